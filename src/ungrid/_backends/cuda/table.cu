// Fill in each set's table, once sort.cu has put the order there. blockIdx.y is the set, and
// thread i writes entry i of each section, padding included.
// Compile-time: TABLE_THREADS, PLANE_WORK, SERIES_TERMS.

// The window's Fourier transform on each axis: a Chebyshev series in 2·(k / highest k)² - 1.
struct Spectrum {
  double series[3][SERIES_TERMS];
};

// The first of 0 ... count - 1 that is not `before`, or count.
template <class Test> INLINE int search(int count, Test before) {
  int low = 0;
  while (low < count) {
    const int middle = low + (count - low) / 2;
    if (before(middle)) low = middle + 1;
    else count = middle;
  }
  return low;
}

// The same, by a whole warp that looks in 32 places at once.
template <class Test> INLINE int search_together(int count, Test before) {
  int low = 0;
  while (low < count) {
    const int step = (count - low + WARP - 1) / WARP;
    const int64 probe = low + int64(lane_index() + 1) * step - 1;
    low += step * __popc(__ballot_sync(ALL_LANES, probe < count && before(int(probe))));
    count = low + min(count - low, step - 1);
  }
  return low;
}

INLINE double deconvolution(const double (&series)[SERIES_TERMS], int mode, int highest) {
  const double fraction = double(mode) / max(highest, 1), z = 2 * fraction * fraction - 1;
  double next = 0, later = 0;
#pragma unroll
  for (int n = SERIES_TERMS - 1; n > 0; n--) {
    const double term = 2 * z * next - later + series[n];
    later = next;
    next = term;
  }
  return 1 / (z * next - later + series[0]);
}

KERNEL(TABLE_THREADS)
fill_table(const __grid_constant__ Layout layout, const __grid_constant__ Folding folding,
           const __grid_constant__ Spectrum spectrum, Points points, Words sorted_keys,
           Words tables) {
  const int i = blockIdx.x * TABLE_THREADS + threadIdx.x;
  const int* __restrict__ keys = sorted_keys.of_set();
  int* table = tables.of_set();

  // A row may be longer than the layout.
  for (int64 word = layout.size + i; word < tables.stride; word += gridDim.x * TABLE_THREADS)
    table[word] = 0;
  if (i < layout.pitch) {
    if (i >= layout.count) table[layout.order + i] = 0;
    const bool usable = i < layout.count && keys[i] < layout.bins;
    const int point = table[layout.order + i];
    double radians[3];
#pragma unroll
    for (int axis = 0; axis < 3; axis++)
      radians[axis] =
          usable && folding.uses(axis) ? coordinate(layout, folding, points, point, axis) : 0;
#pragma unroll
    for (int axis = 0; axis < 3; axis++) {
      if (!folding.uses(axis)) continue;
      const Folded folded = fold(layout, folding, radians[axis], axis);
      const int64 at = int64(folding.rank(axis)) * layout.pitch + i;
      if (folding.wide)
        reinterpret_cast<uint64*>(table + layout.positions)[at] = pack<uint64>(folded);
      else reinterpret_cast<unsigned*>(table + layout.positions)[at] = pack<unsigned>(folded);
    }
  }
  if (i < layout.owners - layout.starts)
    table[layout.starts + i] = search(layout.count, [&](int point) { return keys[point] < i; });
  if (i < layout.first_slices - layout.owners) {
    const int64 point = int64(i) * layout.piece;
    table[layout.owners + i] = point < layout.count ? keys[point] : 0;
  }
#pragma unroll
  for (int axis = 0; axis < 3; axis++) {
    const int64 end = axis == X ? layout.size : layout.factors[(axis + 1) % 3];
    const int highest = layout.modes[axis] / 2;
    if (i < (end - layout.factors[axis]) / 2)
      reinterpret_cast<double*>(table + layout.factors[axis])[i] =
          deconvolution(spectrum.series[axis], min(i, highest), highest);
  }
}

// The work of spreading, counted in candidates. A plane costs PLANE_WORK besides its own.
struct Work {
  const Layout& layout;
  const int* starts;

  // The points before the `index`th of `period` runs of `step` columns, going on round the period.
  INLINE int64 points_before(int first_column, int index, int period, int step) const {
    const auto before = [&](int run) {
      return starts[(first_column + run * step) * layout.cells[Z]];
    };
    const Wrapped run = wrap(index, period);
    return before(run.rest) + int64(run.turns) * (before(period) - before(0));
  }

  // Each neighbour shifts the columns round the period, so the sums are differences of starts.
  INLINE int64 before_column(int column) const {
    const int rows = layout.tiles[Y], across = layout.tiles[X];
    const int tile_y = column / across, tile_x = column % across;
    int64 work = int64(column) * layout.cells[Z] * PLANE_WORK;
    for (int y = 0; y < layout.reach[Y]; y++) {
      work += layout.reach[X] *
              (points_before(0, tile_y - y, rows, across) - points_before(0, -y, rows, across));
      const int row = wrap(tile_y - y, rows).rest * across;
      for (int x = 0; x < layout.reach[X]; x++)
        work += points_before(row, tile_x - x, across, 1) - points_before(row, -x, across, 1);
    }
    return work;
  }

  // Every column gets a slice, and one more for each multiple of slice_work that it passes.
  INLINE int first_slice(int column) const {
    return before_column(column) / layout.slice_work + column;
  }

  INLINE const int* starts_of(int column, int number) const {
    const int across = layout.tiles[X];
    return starts +
           neighbour(layout, column / across, column % across, number).column * layout.cells[Z];
  }

  INLINE int64 before_plane(int column, int plane) const {
    int64 work = int64(plane) * PLANE_WORK;
    for (int number = 0; number < layout.reach[Y] * layout.reach[X]; number++) {
      const int* start = starts_of(column, number);
      work += start[plane] - start[0];
    }
    return work;
  }

  INLINE Slice slice(int number, bool together) const {
    const auto last = [&](int count, auto before) {
      return (together ? search_together(count, before) : search(count, before)) - 1;
    };
    const int column = last(layout.columns + 1, [&](int c) { return first_slice(c) <= number; });
    if (column == layout.columns) return {-1, 0, 0, 0};
    const int first = first_slice(column), count = first_slice(column + 1) - first;
    if (number == first) return {column, 0, 0, 0};
    const int64 total = before_plane(column, layout.cells[Z]);
    const int64 before = min((total + count - 1) / count * (number - first), total - 1);
    const int plane =
        last(layout.cells[Z], [&](int z) { return before_plane(column, z) <= before; });
    int64 skip = before - before_plane(column, plane);
    const int neighbours = layout.reach[Y] * layout.reach[X];
    for (int from = 0; from < neighbours; from++) {
      const int* start = starts_of(column, from) + plane;
      if (skip < start[1] - start[0]) return {column, plane, from, int(skip)};
      skip -= start[1] - start[0];
    }
    return {column, plane, neighbours, 0};
  }
};

// Cut the columns into slices of equal work, and write the header. A set is usable if as many
// points fell into bins as its length says. A slice has one thread, or `lanes` that are a warp.
KERNEL(TABLE_THREADS)
slice_columns(const __grid_constant__ Layout layout, int64 lanes, Points points, Words tables,
              Flag flag) {
  const int i = blockIdx.x * TABLE_THREADS + threadIdx.x;
  int* table = tables.of_set();
  const Work work = {layout, table + layout.starts};
  if (i == 0) {
    const int length = work.starts[layout.bins];
    const bool usable = length == points.length(layout);
    *reinterpret_cast<Header*>(table) = {usable ? layout.magic : 0, length, {}};
    if (!usable) flag.refuse();
  }
  if (i < layout.slices - layout.first_slices)
    table[layout.first_slices + i] = work.first_slice(min(i, layout.columns));
  const int number = i / int(lanes);
  if (number > layout.slice_count) return;
  const Slice slice = work.slice(number, lanes > 1);
  if (i % int(lanes) == 0) reinterpret_cast<Slice*>(table + layout.slices)[number] = slice;
}
