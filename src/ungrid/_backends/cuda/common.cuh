// What every stage shares. source.py puts the compile-time constants and this file before each.
//
// Axes are (z, y, x) with x contiguous; 2D has no y, and 1D has only x. Tiles cut y and x. A column
// is one tile through all of z, and a bin is one plane of a column: bin = column * planes + z.
// Points are stably sorted by the bin that holds the first cell of their window.

typedef unsigned uint32;
typedef long long int64;
typedef unsigned long long uint64;

constexpr int Z = 0, Y = 1, X = 2;
constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;

#define INLINE __device__ __forceinline__
#define KERNEL(...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__)

// How a kernel tells the host of bad input. The word is null if the host will not wait to read it.
struct Flag {
  int64* word;

  INLINE void refuse() const {
    if (word) *word = 1;
  }
};

// The sizes of one point set's table, and the word at which each section starts. See layout.py.
struct Layout {
  int64 starts, owners, first_slices, slices, order, positions, factors[3], size;
  int magic, count, pitch, bins, columns, slice_count, slice_work, piece;
  int modes[3], cells[3], tile[3], tiles[3], reach[3], unused;
};

// The first words of a table. `magic` is that of the layout only if the set can be used.
struct alignas(16) Header {
  int magic, length, unused[2];
};

// Where a slice starts in its column's candidates: the points of the bins that can reach the
// column, by plane and then by neighbour. It ends where the next one starts.
struct alignas(16) Slice {
  int column, plane, neighbour, skip;
};

// Items of one point set that a block takes together, so that they share the work on the windows.
struct Bundle {
  const int* table;
  int64 source, result;  // of the first item; all sets share the source's (pair, item)
  int items;
};

// The tables of a launch, and the (pairs, sets, items) batch that blockIdx.y runs through.
struct Batch {
  const int* tables;
  int64 stride, sets, items;

  INLINE const int* table() const { return tables + blockIdx.y / unsigned(items) * stride; }

  // For a launch whose blockIdx.y runs through bundles of up to MOST items.
  template <unsigned MOST = 1> INLINE Bundle bundle() const {
    const unsigned all = items, bundles = (all + MOST - 1) / MOST;
    const unsigned set = blockIdx.y / bundles, first = blockIdx.y % bundles * MOST;
    return {tables + set * stride, set / unsigned(sets) * all + first, set * all + first,
            MOST == 1 ? 1 : int(min(MOST, all - first))};
  }
};

template <class T> INLINE const T* section(const int* table, int64 word) {
  return reinterpret_cast<const T*>(table + word);
}

// A position holds the low CELL_BITS of a window's first cell, above its offset in fixed point.
template <class Position> constexpr int OFFSET_BITS = 8 * sizeof(Position) - CELL_BITS;

// index = turns * period + rest, for an index at most a few periods out.
struct Wrapped {
  int turns, rest;
};

INLINE Wrapped wrap(int index, int period) {
  int turns = 0;
  for (; index < 0; index += period) turns--;
  for (; index >= period; index -= period) turns++;
  return {turns, index};
}

// A column whose points can reach another, and how many cells before that one it starts.
struct Neighbour {
  int column, behind_y, behind_x;
};

// Neighbours go on round the period, so an axis shorter than the window meets its own images.
INLINE Neighbour neighbour(const Layout& layout, int tile_y, int tile_x, int number) {
  const Wrapped y = wrap(tile_y - number / layout.reach[X], layout.tiles[Y]);
  const Wrapped x = wrap(tile_x - number % layout.reach[X], layout.tiles[X]);
  return {y.rest * layout.tiles[X] + x.rest,
          (tile_y - y.rest) * layout.tile[Y] - y.turns * layout.cells[Y],
          (tile_x - x.rest) * layout.tile[X] - x.turns * layout.cells[X]};
}

INLINE int lane_index() { return threadIdx.x % WARP; }

INLINE int lanes_below(unsigned lanes) { return __popc(lanes & ((1u << lane_index()) - 1)); }

// The sum of `value` over this lane and those below it.
INLINE int running_sum(int value) {
#pragma unroll
  for (int step = 1; step < WARP; step *= 2) {
    const int below = __shfl_up_sync(ALL_LANES, value, step);
    if (lane_index() >= step) value += below;
  }
  return value;
}
