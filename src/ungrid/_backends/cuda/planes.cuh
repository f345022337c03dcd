// What all ways of holding the open planes of spread.cu share.
// Compile-time: those of window.cuh.

constexpr int TILE_CELLS = TILE_Y * TILE_X;

// Where complete planes go: a column of the grid, or a carry.
struct Column {
  Value* first;  // the first item's, in the slice's first plane
  Strides strides;
  int items, rows, cells;  // the last tile of an axis can be short

  INLINE Value* at(int plane, int y, int x) const {
    return first + (plane * strides.plane + y * strides.row + x);
  }
};
