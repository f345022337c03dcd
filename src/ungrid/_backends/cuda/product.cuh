// A tile of a product of matrices, whose entries are made where they are needed and never stored.
//
// The tile is a sum of outer products, one for each line. It belongs to a team of two warps: the
// first makes each line's factors down the tile, and the second those across it. threadIdx.y is the
// team.
// Compile-time: real, PRODUCT_TILE.

constexpr int TILE = PRODUCT_TILE, TEAM = 2 * TILE;
// A thread sums OWN by OWN entries. So many LINES are made at once, for loads in flight.
constexpr int OWN = 4, SIDE = TILE / OWN, LINES = 8;
static_assert(SIDE * SIDE == TEAM);

// The place for which this thread makes factors, and its `i`th place down and across in the sums.
INLINE int place() { return threadIdx.x % TILE; }
INLINE int down(int i) { return threadIdx.x / SIDE + i * SIDE; }
INLINE int across(int i) { return threadIdx.x % SIDE + i * SIDE; }

INLINE void add_product(Complex& sum, Complex a, Complex b) {
  sum = {fma(a.re, b.re, fma(-a.im, b.im, sum.re)), fma(a.re, b.im, fma(a.im, b.re, sum.im))};
}

struct Sums {
  Complex at[OWN][OWN];
};

// `describe(line)` runs once for a line, and the other two make a factor from what it gives. Runs
// of TEAM lines are summed on their own first, so that a long float sum keeps its digits.
template <int TEAMS, class Describe, class Down, class Across>
INLINE Sums multiply(int lines, Describe describe, Down make_down, Across make_across) {
  __shared__ decltype(describe(0)) all_described[TEAMS][TEAM];
  __shared__ Complex all_factors[TEAMS][LINES][TEAM];
  auto& described = all_described[threadIdx.y];
  auto& factors = all_factors[threadIdx.y];
  Sums total = {};
  for (int start = 0; start < lines; start += TEAM) {
    const int size = min(lines - start, TEAM);
    if (int(threadIdx.x) < size) described[threadIdx.x] = describe(start + threadIdx.x);
    __syncthreads();
    Sums run = {};
    for (int first = 0; first < size; first += LINES) {
      const auto write = [&](auto make) {
        Complex made[LINES];
#pragma unroll
        for (int n = 0; n < LINES; n++) made[n] = make(described[min(first + n, size - 1)]);
#pragma unroll
        for (int n = 0; n < LINES; n++)
          factors[n][threadIdx.x] = first + n < size ? made[n] : Complex{};
      };
      if (threadIdx.x < TILE) write(make_down);
      else write(make_across);
      __syncthreads();
#pragma unroll 2
      for (int n = 0; n < LINES; n++)
#pragma unroll
        for (int i = 0; i < OWN; i++)
#pragma unroll
          for (int j = 0; j < OWN; j++)
            add_product(run.at[i][j], factors[n][down(i)], factors[n][TILE + across(j)]);
      __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < OWN; i++)
#pragma unroll
      for (int j = 0; j < OWN; j++) total.at[i][j] = total.at[i][j] + run.at[i][j];
  }
  return total;
}
