// Find the planes of stacks, and sum along the last axis. See _engine/stacks.py.
// Compile-time: those of waves.cuh and product.cuh, and PASS_THREADS.

// The points of all sets, as one run of `each` for every plane.
struct Stacks {
  Points points;
  const int64* lengths;  // of the sets; null if every point counts
  int64 planes, each;

  INLINE double height(int64 plane) const { return points.coordinate(plane * each, DIM - 1); }
  // -1 if it is out of range.
  INLINE int64 length(int64 set) const {
    const int64 given = lengths ? lengths[set] : points.count;
    return given < 0 || given > points.count ? -1 : given;
  }
};

// A thread for each plane of one set.
KERNEL(PASS_THREADS) find_planes(const Stacks stack, int64* lengths, double* heights) {
  const int64 plane = int64(blockIdx.x) * PASS_THREADS + threadIdx.x;
  if (plane >= stack.planes) return;
  const int64 left = stack.length(0) - plane * stack.each;
  lengths[plane] = left > 0 ? min(left, stack.each) : 0;
  heights[plane] = left > 0 ? stack.height(plane) : 0;
}

// A thread for each point, in so many `blocks` for each set. If there are `lengths`, those of one
// set's planes, a fault puts them all out of range.
KERNEL(PASS_THREADS) check_planes(const Stacks stacks, int64 blocks, int64* lengths, Flag flag) {
  const int64 set = blockIdx.x / blocks, own = blockIdx.x % blocks * PASS_THREADS + threadIdx.x;
  const int64 point = set * stacks.points.count + own, length = stacks.length(set);
  bool is_bad = length < 0;
  if (own < length)
    is_bad = !stacks.points.is_finite(point) ||
             stacks.points.coordinate(point, DIM - 1) != stacks.height(point / stacks.each);
  if (!__syncthreads_or(is_bad)) return;
  if (threadIdx.x == 0) flag.refuse();
  for (int64 plane = threadIdx.x; lengths && plane < stacks.planes; plane += PASS_THREADS)
    lengths[plane] = -1;
}

// The planes or the modes: (items, pixels, size), with these strides.
struct Side {
  Complex* data;
  int64 size, pixel_stride, entry_stride;
  const double* heights;  // null for the modes

  INLINE Complex* of_pixel(int64 item, int64 pixels, int64 pixel) const {
    return data + item * pixels * size + pixel * pixel_stride;
  }
  // A height in turns, or a mode's number. A phase is one side's times the other's.
  INLINE uint64 number(int64 entry, int64 sign, bool fft_order) const {
    if (heights) return in_turns(sign * heights[entry]);
    return !fft_order ? entry - size / 2 : entry < size - size / 2 ? entry : entry - size;
  }
};

struct Entry {
  uint64 number;
  int64 offset;
};

// A block takes TILE pixels and TILE entries of the target. A line is an entry of the source.
KERNEL(TEAM)
sum_planes(const Side source, const Side target, int64 pixels, int64 sign, int64 fft_order,
           double scale) {
  const unsigned wide = (target.size - 1) / TILE + 1, high = (pixels - 1) / TILE + 1;
  const int64 item = blockIdx.x / wide / high;
  const int64 top = int64(blockIdx.x / wide % high) * TILE, left = int64(blockIdx.x % wide) * TILE;
  // Places past the edge repeat the last.
  const Complex* given = source.of_pixel(item, pixels, min(top + place(), pixels - 1));
  const uint64 number = target.number(min(left + place(), target.size - 1), sign, fft_order);
  const Sums sums = multiply<1>(
      source.size,
      [&](int line) {
        return Entry{source.number(line, sign, fft_order), line * source.entry_stride};
      },
      [&](const Entry& entry) { return given[entry.offset]; },
      [&](const Entry& entry) { return wave(entry.number * number); });
#pragma unroll
  for (int i = 0; i < OWN; i++)
#pragma unroll
    for (int j = 0; j < OWN; j++)
      if (top + down(i) < pixels && left + across(j) < target.size)
        target.of_pixel(item, pixels, top + down(i))[(left + across(j)) * target.entry_stride] =
            sums.at[i][j] * real(scale);
}
