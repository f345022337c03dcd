// Between the modes and a complex grid in 2D or 3D, by FFT passes that leave out the zeros.
//
// Towards the grid, the rows that hold modes go first, with the deconvolution. Then each other axis
// is transformed in place, and reads only the lines that an earlier pass wrote. So nothing is
// padded or cleared. Towards the modes, the same passes run in the opposite order, and write only
// what the next one reads. blockIdx.y is the transform.
// Compile-time: those of lines.cuh, and RESIDENT (blocks to leave registers for).

// The FFT of `load(n)` with the exponent's `sign`, into `store(k, value)`.
template <class Load, class Store>
INLINE void transform(const Line& line, int sign, Load load, Store store) {
  const auto signed_as = [&](Complex z) { return Complex{z.re, sign == FORWARD ? z.im : -z.im}; };
  line.enter_whole([&](unsigned n) { return signed_as(load(n)); });
  line.each_last([&](unsigned k, Butterfly& x, Complex* own) {
    finish_forward(x, own);
#pragma unroll
    for (int r = 0; r < LAST; r++) store(k + r * GAP, signed_as(x[r]));
  });
}

#if ALONG

// A row of the modes, and where it lies in the grid.
struct ModeRow {
  const Layout& layout;
  const Convention convention;
  const int* table;
  bool exists;
  int64 in_modes, in_grid;
  double weight;

  INLINE ModeRow(const Layout& layout, Convention convention, Batch batch, const Line& line)
      : layout(layout), convention(convention), table(batch.table()) {
    const unsigned across = layout.modes[Y], rows = layout.modes[Z] * across;
    const unsigned number = blockIdx.x * LINES + line.number, row = min(number, rows - 1);
    const int z = convention.mode(row / across, layout.modes[Z]);
    const int y = convention.mode(row % across, layout.modes[Y]);
    const int64 plane = int64(blockIdx.y) * layout.cells[Z] + index_of(z, layout.cells[Z]);
    exists = number < rows;
    in_modes = (int64(blockIdx.y) * rows + row) * layout.modes[X];
    in_grid = (plane * layout.cells[Y] + index_of(y, layout.cells[Y])) * SIZE;
    weight = convention.scale * factor(layout, table, Z, z) * factor(layout, table, Y, y);
  }

  // Calls `visit(index, deconvolution)` if the spectrum's cell holds a mode.
  template <class Visit> INLINE void mode_in(unsigned cell, Visit visit) const {
    const int x = mode_at(cell, SIZE);
    if (exists && has_mode(x, layout.modes[X]))
      visit(in_modes + convention.index(x, layout.modes[X]),
            real(weight * factor(layout, table, X, x)));
  }
};

KERNEL(LINES * WORKERS)
rows_to_grid(const __grid_constant__ Layout layout, Convention convention, Batch batch,
             const Complex* __restrict__ modes, Complex* __restrict__ spectrum) {
  const Line line;
  const ModeRow row(layout, convention, batch, line);
  const auto load = [&](unsigned cell) {
    Complex value = {};
    row.mode_in(cell, [&](int64 index, real weight) { value = modes[index] * weight; });
    return value;
  };
  transform(line, convention.sign, load, [&](unsigned cell, Complex value) {
    if (row.exists) spectrum[row.in_grid + cell] = value;
  });
}

KERNEL(LINES * WORKERS)
rows_to_modes(const __grid_constant__ Layout layout, Convention convention, Batch batch,
              const Complex* __restrict__ spectrum, Complex* __restrict__ modes) {
  const Line line;
  const ModeRow row(layout, convention, batch, line);
  const auto load = [&](unsigned cell) { return spectrum[row.in_grid + cell]; };
  transform(line, convention.sign, load, [&](unsigned cell, Complex value) {
    row.mode_in(cell, [&](int64 index, real weight) { modes[index] = value * weight; });
  });
}

#else

// Each slab is SIZE cells of this axis, times `stride` cells of the later ones. Of `slabs` in a
// grid, only `used` hold modes. A line's lowest `read` frequencies are read, and `written` written.
KERNEL(LINES * WORKERS, RESIDENT)
columns(int64 slabs, int64 used, int64 stride, int64 read, int64 written, int64 sign,
        Complex* spectrum) {
  const Line line;
  const unsigned tiles = unsigned(stride) / LINES;
  const int slab = index_of(mode_at(blockIdx.x / tiles, used), slabs);
  Complex* first = spectrum + (blockIdx.y * slabs + slab) * SIZE * stride +
                   (blockIdx.x % tiles * LINES + line.number);
  const auto cell = [&](unsigned n) -> Complex& { return first[uint64(n) * unsigned(stride)]; };
  const auto load = [&](unsigned n) {
    return has_mode(mode_at(n, SIZE), read) ? cell(n) : Complex{};
  };
  transform(line, sign, load, [&](unsigned k, Complex value) {
    if (has_mode(mode_at(k, SIZE), written)) cell(k) = value;
  });
}

#endif
