// Interpolation for sets so sparse that a patch would serve only a few points.
//
// Neighbouring lanes take a point, and read the rows of its window from the grid itself.
// Compile-time: those of window.cuh, and INTERP_THREADS, LANES (a power of two, WIDTH or more).

// The bin of a sorted point: the last that starts at it or before.
INLINE int bin_of(const Layout& layout, const int* starts, int point) {
  int low = 0, high = layout.bins;
  while (high - low > 1) {
    const int middle = (low + high) / 2;
    if (starts[middle] <= point) low = middle;
    else high = middle;
  }
  return low;
}

// This lane's share of a sorted point's value: that of one cell in each row.
INLINE Value lane_sum(const Layout& layout, const Window& window, const Strides& strides,
                      const int* table, const Value* grid, int point, int lane) {
  const int bin = bin_of(layout, table + layout.starts, point), column = bin / layout.cells[Z];
  const auto along = [&](int axis, int origin, real(&weights)[WIDTH]) {
    const Position at = positions(layout, table, axis)[point];
    evaluate(window[axis], at, weights);
    return origin + cell_past(at, origin);
  };
  real along_x[WIDTH], along_y[WIDTH] = {1}, weight = 0;
  const int x = along(X, column % layout.tiles[X] * TILE_X, along_x);
  const int y = DIM == 3 ? along(Y, column / layout.tiles[X] * TILE_Y, along_y) : 0;
#pragma unroll
  for (int i = 0; i < WIDTH; i++) weight = i == lane ? along_x[i] : weight;
  grid += wrap(x + lane, layout.cells[X]).rest;
  int64 rows[HEIGHT];
#pragma unroll
  for (int i = 0; i < HEIGHT; i++) rows[i] = wrap(y + i, layout.cells[Y]).rest * strides.row;

  const real t = offset(positions(layout, table, Z)[point]);
  Value sum = {};
  int plane = bin % layout.cells[Z];
#pragma unroll(DIM == 3 ? 1 : DEPTH)
  for (int z = 0; z < DEPTH; z++) {
    Value of_plane = {};
#pragma unroll
    for (int i = 0; i < HEIGHT; i++)
      of_plane.add(grid[plane * strides.plane + rows[i]], along_y[i]);
    real lower, upper;
    weight_pair(window[Z], min(z, DEPTH - 1 - z), t, lower, upper);
    sum.add(of_plane, z < HALF_WIDTH ? lower : upper);
    plane = plane + 1 < layout.cells[Z] ? plane + 1 : 0;
  }
  return sum.times(weight);
}

KERNEL(INTERP_THREADS)
interp_sparse(const __grid_constant__ Layout layout, const __grid_constant__ Window window,
              Strides strides, Batch batch, const Value* __restrict__ grid,
              Value* __restrict__ values) {
  const Bundle bundle = batch.bundle();
  const int* __restrict__ table = bundle.table;
  grid += bundle.source * strides.transform;
  values += bundle.result * layout.count;
  const Header header = *section<Header>(table, 0);
  const bool usable = header.magic == layout.magic;
  const int point = blockIdx.x * (INTERP_THREADS / LANES) + threadIdx.x / LANES;
  const int lane = threadIdx.x % LANES;
  const bool counts = usable && point < header.length;

  Value sum = {};
  if (counts && lane < WIDTH) sum = lane_sum(layout, window, strides, table, grid, point, lane);
#pragma unroll
  for (int step = 1; step < LANES; step *= 2)
#pragma unroll
    for (int i = 0; i < PARTS; i++) sum.part[i] += __shfl_xor_sync(ALL_LANES, sum.part[i], step);
  if (lane == 0 && point < layout.count)
    values[counts ? table[layout.order + point] : point] = usable ? sum : not_a_number();
}
