// Spreading with no atomics and no clearing: every cell is written by one warp.
//
// A warp takes a slice of a column and moves along z. It holds in registers the planes that the
// current points touch. When the points move on, the lowest planes are complete and go to the grid.
// The DEPTH planes still open at the end of the slice are its carry, which merge.cu adds to the
// grid in a fixed order. Slices are of equal work, however the points crowd.
//
// How points are added is up to `Rows` and `OpenPlanes`, from plain.cuh or a tensor_*.cuh.
// Compile-time: theirs, and RESIDENT (warps to leave registers for; 0 leaves that to the compiler).

// Which carry a slice writes. In 1D the last slice of a column leaves none.
INLINE int64 carry_number(const Layout& layout, int64 transform, int slice, int column) {
  const int unused = DIM == 1 ? layout.columns : 0;
  return transform * (layout.slice_count - unused) + slice - (DIM == 1 ? column : 0);
}

// The first lane whose `running` sum exceeds `ordinal`.
INLINE int lane_holding(int ordinal, int running) {
  int lane = 0;
#pragma unroll
  for (int step = WARP / 2; step > 0; step /= 2)
    if (__shfl_sync(ALL_LANES, running, lane + step - 1) <= ordinal) lane += step;
  return lane;
}

// Where a bin lies: its plane in the slice, and how many cells before this column it starts.
// They share one word, so that one shuffle passes them on.
struct BinPlace {
  enum { X_BITS = 10, Y_BITS = 6 };
  int word;

  static INLINE BinPlace of(int plane, const Neighbour& from) {
    return {plane << (Y_BITS + X_BITS) | from.behind_y << X_BITS | from.behind_x};
  }
  INLINE BinPlace of_lane(int lane) const { return {__shfl_sync(ALL_LANES, word, lane)}; }
  INLINE int plane() const { return word >> (Y_BITS + X_BITS); }
  INLINE int behind_y() const { return word >> X_BITS & ((1 << Y_BITS) - 1); }
  INLINE int behind_x() const { return word & ((1 << X_BITS) - 1); }
};

// A point in a bin that can reach the column.
struct Candidate {
  bool exists;
  BinPlace bin;
  int source;  // its index as given
  Position at[3];

  // Its window's first cell, from the corner of the slice.
  INLINE int3 corner() const {
    return {cell_past(at[X], 0) % TILE_X - bin.behind_x(),
            cell_past(at[Y], 0) % TILE_Y - bin.behind_y(), bin.plane()};
  }
  INLINE bool hits() const { return exists && corner().y > -HEIGHT && corner().x > -WIDTH; }
};

// The candidates of a slice, in order. Each lane looks up one bin, and then the warp goes through
// the points of all 32.
class Walk {
  const Layout& layout;
  const int* __restrict__ table;
  const int first_plane, tile_y, tile_x, first_bin, first_skip, last_bin, last_count;
  int next_bin, done = 0, found = 0;
  // Of this lane's bin: the points up to its end, and what turns such a count into a point.
  int running = 0, to_point = 0;
  BinPlace place = {};

  INLINE int neighbours() const { return layout.reach[Y] * layout.reach[X]; }
  INLINE int end_bin() const { return last_bin + (last_count > 0); }

  INLINE void look_up_bins() {
    const int bin = next_bin + lane_index();
    int first = 0, last = 0;
    if (bin < end_bin()) {
      const Neighbour from = neighbour(layout, tile_y, tile_x, bin % neighbours());
      const int plane = bin / neighbours();
      const int* start =
          table + layout.starts + (from.column * layout.cells[Z] + first_plane + plane);
      first = start[0] + (bin == first_bin ? first_skip : 0);
      last = bin == last_bin ? start[0] + last_count : start[1];
      place = BinPlace::of(plane, from);
    }
    running = running_sum(last - first), to_point = last - running;
    found = __shfl_sync(ALL_LANES, running, WARP - 1), done = 0, next_bin += WARP;
  }

 public:
  INLINE Walk(const Layout& layout, const int* table, Slice slice, Slice end, int y, int x)
      : layout(layout), table(table), first_plane(slice.plane), tile_y(y), tile_x(x),
        first_bin(slice.neighbour), first_skip(slice.skip),
        last_bin((end.plane - slice.plane) * neighbours() + end.neighbour), last_count(end.skip),
        next_bin(slice.neighbour) {}

  // One for each lane. None exists once the slice is done.
  INLINE Candidate next() {
#pragma unroll 1
    while (done >= found && next_bin < end_bin()) look_up_bins();
    const int ordinal = done + lane_index(), holder = lane_holding(ordinal, running);
    const int point = ordinal + __shfl_sync(ALL_LANES, to_point, holder);
    Candidate candidate = {ordinal < found, place.of_lane(holder)};
    if (candidate.exists) {
      candidate.source = table[layout.order + point];
      candidate.at[X] = positions(layout, table, X)[point];
      if (DIM > 1) candidate.at[Z] = positions(layout, table, Z)[point];
      if (DIM > 2) candidate.at[Y] = positions(layout, table, Y)[point];
    }
    done += WARP;
    return candidate;
  }
};

// A block is one warp, so that the compiler keeps what the lanes share in uniform registers.
KERNEL(WARP, RESIDENT)
spread(const __grid_constant__ Layout layout, const __grid_constant__ Window window,
       Strides strides, Batch batch, const Value* __restrict__ values, Value* __restrict__ grid,
       Value* __restrict__ carries) {
  __shared__ Rows rows;
  const Bundle bundle = batch.bundle<ITEMS>();
  const int* __restrict__ table = bundle.table;
  values += bundle.source * layout.count;
  grid += bundle.result * strides.transform;
  if (table[0] != layout.magic) {
    const int64 thread = int64(blockIdx.x) * WARP + threadIdx.x;
    for (int64 i = thread; i < bundle.items * strides.transform; i += int64(gridDim.x) * WARP)
      grid[i] = not_a_number();
    return;
  }

  const int number = blockIdx.x, planes = layout.cells[Z];
  const Slice slice = section<Slice>(table, layout.slices)[number];
  Slice end = section<Slice>(table, layout.slices)[number + 1];
  if (slice.column < 0) return;
  if (end.column != slice.column) end = {slice.column, planes, 0, 0};
  const int tile_y = DIM == 3 ? slice.column / layout.tiles[X] : 0;
  const int tile_x = slice.column - tile_y * layout.tiles[X];
  const int first_y = tile_y * TILE_Y, first_x = tile_x * TILE_X;
  const Column column = {grid + (slice.plane * strides.plane + first_y * strides.row + first_x),
                         strides, bundle.items, layout.cells[Y] - first_y,
                         layout.cells[X] - first_x};
  const auto load_values = [&](const Candidate& candidate) {
    Values loaded = {};
#pragma unroll
    for (int i = 0; i < ITEMS; i++)
      if (candidate.hits() && i < bundle.items)
        loaded.at[i] = values[int64(i) * layout.count + candidate.source];
    return loaded;
  };

  // The next candidates and their values are on their way while the warp works on these.
  OpenPlanes open;
  rows.start();
  int lowest = 0;  // the first open plane, from the start of the slice
  Walk walk(layout, table, slice, end, tile_y, tile_x);
  Candidate now = walk.next();
  Values own = load_values(now);
  while (__any_sync(ALL_LANES, now.exists)) {
    const Candidate later = walk.next();
    const int z = now.corner().z;
    unsigned hits = __ballot_sync(ALL_LANES, now.hits());
    if (now.hits()) rows.fill(lanes_below(hits), window, now.at, now.corner(), own);
    now = later, own = load_values(later);
    __syncwarp();

    for (int done = 0; hits;) {
      const auto in_reach = [&] { return hits & __ballot_sync(ALL_LANES, z < lowest + SPAN); };
      unsigned run = in_reach();
      if (run != hits) {
        const int first = __shfl_sync(ALL_LANES, z, __ffs(hits) - 1);
        open.close(lowest, first, column);
        lowest = first, run = in_reach();
      }
      open.add(rows, done, __popc(run));
      done += __popc(run), hits &= ~run;
    }
    __syncwarp();
  }

  const int last = end.plane - slice.plane;
  open.close(lowest, last, column);
  if (DIM == 1 && end.plane == planes) return;
  const int row = min(TILE_X, layout.cells[X]), plane = min(TILE_Y, layout.cells[Y]) * row;
  const int64 first = carry_number(layout, bundle.result, number, slice.column) * DEPTH - last;
  const Strides apart = {carry_number(layout, 1, 0, 0) * DEPTH * plane, plane, row};
  open.close(last, last + DEPTH,
             {carries + first * plane, apart, bundle.items, column.rows, column.cells});
}
