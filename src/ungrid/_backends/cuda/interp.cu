// Interpolation: a block copies a patch of the grid to shared memory, and a thread takes a point.
//
// A chunk is `chunk_bins` consecutive bins of a column; in 1D, of the whole line. A crowded chunk
// is cut into pieces at multiples of `layout.piece` in the sorted order. The first blocks take the
// pieces that start at those multiples, and the others the head of each chunk. The items of a
// bundle lie side by side in each cell of the patch.
// Compile-time: those of window.cuh, and INTERP_THREADS, MAX_PIECE, DEAL_BYTES, PATCH_Y, PATCH_X,
// PATCH_ROW (PATCH_X with padding), STAGED (0 if no patch fits, so that threads read the grid).

static_assert(STAGED || ITEMS == 1);
constexpr int PATCH_PLANE = PATCH_Y * PATCH_ROW;
// Shared memory serves this many lanes at once, if their cells differ modulo this number.
constexpr int BANKS = 128 / sizeof(Values);
constexpr bool DEALT = STAGED && DEPTH * HEIGHT * WIDTH * sizeof(Values) >= DEAL_BYTES;

INLINE void start_copy(Value* shared, const Value* global) {
#if __CUDA_ARCH__ >= 800
  const unsigned target = __cvta_generic_to_shared(shared);
  if constexpr (sizeof(Value) == 16)  // only this size can go past the L1 cache
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(target), "l"(global) : "memory");
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(target), "l"(global),
                 "n"(sizeof(Value))
                 : "memory");
#else
  *shared = *global;
#endif
}

INLINE void finish_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
  __syncthreads();
}

// A thread keeps its place in the plane and goes along z, which leaves little index arithmetic.
INLINE void stage(Values* patch, const Value* grid, const Layout& layout, const Strides& strides,
                  const int (&origin)[3], int planes, int items) {
  constexpr int CELLS = PATCH_Y * PATCH_X * ITEMS;
  constexpr int TEAMS = INTERP_THREADS > CELLS ? INTERP_THREADS / CELLS : 1;
  for (int i = threadIdx.x; i < TEAMS * CELLS; i += INTERP_THREADS) {
    const int item = i % ITEMS, x = i / ITEMS % PATCH_X, y = i % CELLS / ITEMS / PATCH_X;
    const int cell = y * PATCH_ROW + x;
    const Value* line = grid + min(item, items - 1) * strides.transform +
                        wrap(origin[Y] + y, layout.cells[Y]).rest * strides.row +
                        wrap(origin[X] + x, layout.cells[X]).rest;
    if (origin[Z] + planes <= layout.cells[Z]) {
#pragma unroll 4
      for (int z = i / CELLS; z < planes; z += TEAMS)
        start_copy(patch[z * PATCH_PLANE + cell].at + item, line + (origin[Z] + z) * strides.plane);
    } else {
      for (int z = i / CELLS; z < planes; z += TEAMS)
        start_copy(patch[z * PATCH_PLANE + cell].at + item,
                   line + wrap(origin[Z] + z, layout.cells[Z]).rest * strides.plane);
    }
  }
}

// Order the points so that neighbouring lanes start in different banks: one from each bank, round
// after round. Which thread gets a point may vary from run to run; the point's result cannot.
template <class Corner> INLINE void deal(unsigned short* turn, int count, Corner corner) {
  __shared__ int in_bank[BANKS];
  unsigned short tickets[(2 * MAX_PIECE + INTERP_THREADS - 1) / INTERP_THREADS];
  if (threadIdx.x < BANKS) in_bank[threadIdx.x] = 0;
  __syncthreads();
  for (int i = threadIdx.x; i < count; i += INTERP_THREADS) {
    const int bank = corner(i) % BANKS;
    tickets[i / INTERP_THREADS] = atomicAdd(in_bank + bank, 1) * BANKS + bank;
  }
  __syncthreads();
  for (int i = threadIdx.x; i < count; i += INTERP_THREADS) {
    const int ticket = tickets[i / INTERP_THREADS], round = ticket / BANKS, bank = ticket % BANKS;
    int earlier = 0;
#pragma unroll
    for (int other = 0; other < BANKS; other++)
      earlier += min(in_bank[other], round + (other < bank));
    turn[earlier] = i;
  }
}

// The weighted sum of cell(z, y, x) over a window.
template <class Cell>
INLINE Values gather(const Window& window, const Position (&at)[3], Cell cell) {
  real along_x[WIDTH], along_y[WIDTH];
  evaluate(window[X], at[X], along_x);
  if constexpr (DIM == 3) evaluate(window[Y], at[Y], along_y);
  const auto plane_sum = [&](int z) {
    Values plane = {};
#pragma unroll
    for (int y = 0; y < HEIGHT; y++) {
      Values row = cell(z, y, 0).times(along_x[0]);
#pragma unroll
      for (int x = 1; x < WIDTH; x++) row.add(cell(z, y, x), along_x[x]);
      if constexpr (DIM == 3) plane.add(row, along_y[y]);
      else plane = row;
    }
    return plane;
  };
  if constexpr (DIM == 1) return plane_sum(0);

  Values sum = {};
  const real t = offset(at[Z]);
  if constexpr (DIM == 2) {
    real along_z[WIDTH];
    evaluate(window[Z], at[Z], along_z);
#pragma unroll
    for (int z = 0; z < DEPTH; z++) sum.add(plane_sum(z), along_z[z]);
  } else {  // a rolled loop keeps the code small, and it compiles quickly
#pragma unroll 1
    for (int z = 0; z < DEPTH; z++) {
      real lower, upper;
      weight_pair(window[Z], min(z, DEPTH - 1 - z), t, lower, upper);
      sum.add(plane_sum(z), z < HALF_WIDTH ? lower : upper);
    }
  }
  return sum;
}

KERNEL(INTERP_THREADS)
interp(const __grid_constant__ Layout layout, const __grid_constant__ Window window,
       Strides strides, int64 chunk_bins, Batch batch, const Value* __restrict__ grid,
       Value* __restrict__ values) {
  extern __shared__ Values patch[];
  const Bundle bundle = batch.bundle<ITEMS>();
  const int* __restrict__ table = bundle.table;
  grid += bundle.source * strides.transform;
  values += bundle.result * layout.count;
  const auto store = [&](int point, const Values& own) {
#pragma unroll
    for (int i = 0; i < ITEMS; i++)
      if (i < bundle.items) values[int64(i) * layout.count + point] = own.at[i];
  };
  const Header header = *section<Header>(table, 0);
  const bool usable = header.magic == layout.magic;
  const int piece = layout.piece, pieces = (layout.count + piece - 1) / piece;
  const int line_bins = DIM == 1 ? layout.bins : layout.cells[Z], span = chunk_bins;
  const int lines = DIM == 1 ? 1 : layout.columns;

  const bool head = blockIdx.x >= pieces;
  int line, along, first = 0;
  if (head) {
    if (!usable) return;
    line = (blockIdx.x - pieces) % lines;
    along = (blockIdx.x - pieces) / lines * span;
  } else {
    first = blockIdx.x * piece;
    const int length = usable ? header.length : 0;
    for (int i = max(first, length) + threadIdx.x; i < min(first + piece, layout.count);
         i += INTERP_THREADS)
      store(i, Values{}.times(usable ? 0 : not_a_number().part[0]));
    if (first >= length) return;
    const int bin = table[layout.owners + blockIdx.x];
    line = bin / line_bins;
    along = bin % line_bins / span * span;
  }
  const int* starts = table + layout.starts + (line * line_bins + along);
  const int bins = min(span, line_bins - along), start = starts[0], end = starts[bins];

  // No cut is made within half a piece of either end of the chunk.
  if (head) first = start;
  else if (first - start < piece / 2 || end - first < piece / 2) return;
  const int cut = (first + piece / 2 + piece - 1) / piece * piece;
  const int count = (end - cut < piece / 2 ? end : cut) - first;
  if (count == 0) return;

  const Position* sorted[3] = {positions(layout, table, Z) + first,
                               positions(layout, table, Y) + first,
                               positions(layout, table, X) + first};
  const int tile_y = DIM == 3 ? line / layout.tiles[X] : 0;
  const int tile_x = DIM == 1 ? along : line - tile_y * layout.tiles[X];
  int origin[3] = {DIM == 1 ? 0 : along, tile_y * TILE_Y, tile_x * TILE_X};
  int planes = DIM == 1 ? 1 : bins + DEPTH - 1;
  if (DIM > 1 && count < end - start) {  // a piece needs only the planes of its own points
    origin[Z] += cell_past(sorted[Z][0], origin[Z]);
    planes = cell_past(sorted[Z][count - 1], origin[Z]) + DEPTH;
  }
  const auto load = [&](int i, Position(&at)[3], int (&cell)[3]) {
#pragma unroll
    for (int axis = 0; axis < 3; axis++) {
      const bool used = axis == X || DIM > axis + 1;
      at[axis] = used ? sorted[axis][i] : 0;
      cell[axis] = used ? cell_past(at[axis], origin[axis]) : 0;
    }
    return cell[Z] * PATCH_PLANE + cell[Y] * PATCH_ROW + cell[X];
  };

  __shared__ unsigned short turn[DEALT ? 2 * MAX_PIECE : 1];
  if constexpr (STAGED) stage(patch, grid, layout, strides, origin, planes, bundle.items);
  if constexpr (DEALT) {
    deal(turn, count, [&](int i) {
      Position at[3];
      int cell[3];
      return load(i, at, cell);
    });
  }
  finish_copies();

  for (int next = threadIdx.x; next < count; next += INTERP_THREADS) {
    const int i = DEALT ? turn[next] : next, target = table[layout.order + first + i];
    Position at[3];
    int cell[3];
    const Values* corner = patch + load(i, at, cell);
    store(target, gather(window, at, [&](int z, int y, int x) -> Values {
      if constexpr (STAGED) return corner[z * PATCH_PLANE + y * PATCH_ROW + x];
      const auto index = [&](int axis, int step) {
        return unsigned(origin[axis] + cell[axis] + step) % unsigned(layout.cells[axis]);
      };
      return {{{grid[index(Z, z) * strides.plane + index(Y, y) * strides.row + index(X, x)]}}};
    }));
  }
}
