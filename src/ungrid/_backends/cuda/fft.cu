// Between the modes and the fine grid's spectrum: padding or truncation, and deconvolution.
// With HALF the grid is real, and was transformed as a complex one with rows of half the length:
// unlike cuFFT's real transforms, that can be pruned and needs no work area. The formulas are in
// cpu/fft/halves.py.
// A thread takes MODE_CELLS cells of one row. blockIdx.y is the transform.
// Compile-time: real, HALF, MODE_THREADS, MODE_CELLS.

// This thread's row, and the first of its cells.
struct Place {
  unsigned z, y;
  int x;

  INLINE Place(int rows_y, int row_size) {
    const unsigned per_block = blockDim.x * MODE_CELLS,
                   blocks = (row_size + per_block - 1) / per_block;
    const unsigned row = blockIdx.x / blocks * blockDim.y + threadIdx.y;
    z = row / rows_y;
    y = row % rows_y;
    x = blockIdx.x % blocks * per_block + threadIdx.x;
  }
};

INLINE int spectrum_row(const Layout& layout) {
  return HALF ? layout.cells[X] / 2 : layout.cells[X];
}

// v = i·exp(sign·2πi·mode/cells), which tells a real grid's odd cells from its even ones.
INLINE Complex odd_twiddle(const Layout& layout, Convention convention, int mode) {
  real sine, cosine;
  sincospi(real(mode * (2.0 * convention.sign / layout.cells[X])), &sine, &cosine);
  return {-sine, cosine};
}

// Write the whole spectrum, zeros too. blockIdx.y runs through (pairs, items): the sets share it.
KERNEL(MODE_THREADS)
pad(const __grid_constant__ Layout layout, Convention convention, Batch batch,
    const Complex* __restrict__ modes, Complex* __restrict__ spectrum) {
  const int row_size = spectrum_row(layout);
  const Place place(layout.cells[Y], row_size);
  if (place.z >= layout.cells[Z]) return;
  const int* table = batch.table();
  spectrum +=
      ((int64(blockIdx.y) * layout.cells[Z] + place.z) * layout.cells[Y] + place.y) * row_size;
  const auto index = [&](int axis, int k) { return convention.index(k, layout.modes[axis]); };
  const auto row_of = [&](int z, int y) -> const Complex* {
    if (!has_mode(z, layout.modes[Z]) || !has_mode(y, layout.modes[Y])) return nullptr;
    const int64 plane = int64(blockIdx.y) * layout.modes[Z] + index(Z, z);
    return modes + (plane * layout.modes[Y] + index(Y, y)) * layout.modes[X];
  };
  const auto load = [&](const Complex* row, int x) {
    return row && has_mode(x, layout.modes[X]) ? row[index(X, x)] : Complex{};
  };

  const int z = mode_at(place.z, layout.cells[Z]), y = mode_at(place.y, layout.cells[Y]);
  const Complex *row = row_of(z, y), *mirrored = HALF ? row_of(-z, -y) : nullptr;
  const double row_factor =
      convention.scale * factor(layout, table, Z, z) * factor(layout, table, Y, y);
  const auto is_used = [&](int x) { return (row || mirrored) && abs(x) <= layout.modes[X] / 2; };
  // The real part of the result comes from the Hermitian part of the modes.
  const auto deconvolved = [&](int x) {
    if (!is_used(x)) return Complex{};
    const Complex value = HALF ? (load(row, x) + load(mirrored, -x).conjugate()) * real(0.5)
                               : load(row, x);
    return value * real(row_factor * factor(layout, table, X, x));
  };
#pragma unroll
  for (int i = 0; i < MODE_CELLS; i++) {
    const int cell = place.x + i * blockDim.x;
    if (cell >= row_size) continue;
    Complex value = {};
    if (!HALF) {
      value = deconvolved(mode_at(cell, row_size));
    } else if (is_used(cell) || is_used(cell - row_size)) {
      const Complex upper = deconvolved(cell), lower = deconvolved(cell - row_size);
      value = upper + lower + (upper - lower) * odd_twiddle(layout, convention, cell);
    }
    spectrum[cell] = value;
  }
}

KERNEL(MODE_THREADS)
truncate_spectrum(const __grid_constant__ Layout layout, Convention convention, Batch batch,
                  const Complex* __restrict__ spectrum, Complex* __restrict__ modes) {
  const Place place(layout.modes[Y], layout.modes[X]);
  if (place.z >= layout.modes[Z]) return;
  const int* table = batch.table();
  modes += ((int64(blockIdx.y) * layout.modes[Z] + place.z) * layout.modes[Y] + place.y) *
           layout.modes[X];
  const auto mode = [&](int axis, int i) { return convention.mode(i, layout.modes[axis]); };
  const auto row_of = [&](int z, int y) {
    const int64 plane = int64(blockIdx.y) * layout.cells[Z] + index_of(z, layout.cells[Z]);
    return spectrum +
           (plane * layout.cells[Y] + index_of(y, layout.cells[Y])) * spectrum_row(layout);
  };

  const int z = mode(Z, place.z), y = mode(Y, place.y);
  const Complex *row = row_of(z, y), *mirrored = row_of(-z, -y);
  const double row_factor =
      convention.scale * factor(layout, table, Z, z) * factor(layout, table, Y, y);
#pragma unroll
  for (int i = 0; i < MODE_CELLS; i++) {
    const int index = place.x + i * blockDim.x, x = mode(X, index);
    if (index >= layout.modes[X]) continue;
    const real weight = row_factor * factor(layout, table, X, x);
    Complex value = row[index_of(x, spectrum_row(layout))];
    if (HALF) {
      const Complex image = mirrored[index_of(-x, spectrum_row(layout))].conjugate();
      value = (value + image - (value - image) * odd_twiddle(layout, convention, x)) * real(0.5);
    }
    modes[index] = value * weight;
  }
}
