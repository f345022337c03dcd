// Types 1 and 2 of sets with few points, as exact sums. One launch takes the whole batch.
// Compile-time: those of waves.cuh and product.cuh, and MOST_TEAMS. A box has TILE modes.

// The points that count and the results' scale: none and NaN, if the set is bad.
struct Checked {
  int length;
  real scale;
};

INLINE Checked check(const Transform& own, const Modes& modes) {
  const bool is_in_range = own.length >= 0 && own.length <= own.points.count;
  bool is_bad = !is_in_range;
  for (int point = threadIdx.x; is_in_range && point < own.length; point += TEAM)
    is_bad |= !own.points.is_finite(point);
  if (__syncthreads_or(is_bad)) return {0, __int_as_float(0x7fc00000)};
  return {int(own.length), real(modes.scale)};
}

struct Term {
  Turns turns;
  Complex value;
};

// A block takes TILE rows of the modes. A line is a point.
KERNEL(TEAM) few_to_modes(const Modes modes, const Transforms transforms) {
  __shared__ Mode places[TEAM];
  const Transform own = transforms.own();
  const Mode mode =
      threadIdx.x < TILE ? modes.row(own.block * TILE + place()) : modes.column(place());
  places[threadIdx.x] = mode;
  const Checked set = check(own, modes);
  const Sums sums = multiply<1>(
      set.length,
      [&](int point) { return Term{own.points.turns(point, modes.sign), own.source[point]}; },
      [&](const Term& term) { return term.turns.wave_of(mode) * term.value; },
      [&](const Term& term) { return term.turns.wave_of(mode); });
#pragma unroll
  for (int i = 0; i < OWN; i++)
#pragma unroll
    for (int j = 0; j < OWN; j++) {
      const int entry = modes.entry(places[down(i)], places[TILE + across(j)]);
      if (entry >= 0) own.out[entry] = sums.at[i][j] * set.scale;
    }
}

// A block takes TILE points, and each of its teams a share of the rows. A line is a row.
KERNEL(MOST_TEAMS * TEAM) few_to_points(const Modes modes, const Transforms transforms) {
  __shared__ Turns of_points[TILE];
  __shared__ Mode columns[TILE];
  __shared__ Complex shares[MOST_TEAMS][TILE];
  const Transform own = transforms.own();
  const int point = own.block * TILE + place(), each = (modes.rows - 1) / blockDim.y + 1;
  const bool is_owner = threadIdx.y == 0 && threadIdx.x < TILE;
  const Turns turns = point < own.points.count ? own.points.turns(point, modes.sign) : Turns{};
  const Mode column = modes.column(place());
  if (is_owner) of_points[place()] = turns, columns[place()] = column;
  const Checked set = check(own, modes);
  const Sums sums = multiply<MOST_TEAMS>(
      own.block * TILE < set.length ? each : 0,
      [&](int line) { return modes.row(threadIdx.y * each + line); },
      [&](const Mode& row) { return turns.wave_of(row); },
      [&](const Mode& row) {
        const int entry = modes.entry(row, column);
        return entry < 0 ? Complex{} : own.source[entry];
      });
#pragma unroll
  for (int i = 0; i < OWN; i++) {
    Complex sum = {};
#pragma unroll
    for (int j = 0; j < OWN; j++)
      add_product(sum, sums.at[i][j], of_points[down(i)].wave_of(columns[across(j)]));
#pragma unroll
    for (int step = 1; step < SIDE; step *= 2)
      sum = sum + Complex{__shfl_xor_sync(ALL_LANES, sum.re, step),
                          __shfl_xor_sync(ALL_LANES, sum.im, step)};
    if (across(0) == 0) shares[threadIdx.y][down(i)] = sum;
  }
  __syncthreads();
  if (!is_owner || point >= own.points.count) return;
  Complex total = {};
  for (int team = 0; team < blockDim.y && point < set.length; team++)
    total = total + shares[team][place()];
  own.out[point] = total * set.scale;
}
