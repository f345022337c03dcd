// A zero-padded convolution in 2D or 3D, with coil maps, by pruned FFT passes.
//
// A member is one coil of one item. Its grid is (modes of z, frequencies of y, frequencies of x).
// The rows go there first, while they are few, and then y in place. One kernel transforms z,
// multiplies and transforms back, so the padded grid never exists in full. Neighbouring blocks take
// the same lines of different members, and so find the modes or the spectrum in the cache.
// Compile-time: those of lines.cuh, RESIDENT, BLOCK.

struct Grids {
  Complex* data;
  int64 items, coils, planes, rows, columns, row_size;

  INLINE unsigned members() const { return items * coils; }
  INLINE Complex* plane(int64 member, int64 z) const {
    return data + (member * planes + z) * columns * row_size;
  }
  INLINE Complex* row(int64 member, unsigned number) const {
    return plane(member, number / unsigned(rows)) + number % unsigned(rows) * row_size;
  }
};

// An array for each member. Strides count bytes.
struct Strided {
  char* data;
  int64 item, coil;

  template <class T> INLINE T* at(unsigned i, unsigned c) const {
    return reinterpret_cast<T*>(data + i * item + c * coil);
  }
};

struct Axis {
  int64 modes, shift;  // the lowest mode is at index `shift`

  INLINE bool has(unsigned n) const { return n < unsigned(modes); }
  INLINE unsigned index(unsigned n) const {
    const unsigned moved = n + unsigned(shift);
    return has(moved) ? moved : moved - unsigned(modes);
  }
};

#if ALONG

KERNEL(LINES * WORKERS) rows_there(Axis axis, Grids grids, Strided modes, Strided maps) {
  const Line line;
  const unsigned member = blockIdx.x % grids.members(), coils = grids.coils;
  const unsigned row = blockIdx.x / grids.members() * LINES + line.number;
  const bool is_live = row < grids.planes * grids.rows;
  const Complex* source = modes.at<Complex>(member / coils, 0) + row * axis.modes;
  const Complex* map = maps.at<Complex>(member / coils, member % coils) + row * axis.modes;
  const auto load = [&](const Complex* from, unsigned n) {
    return is_live && axis.has(n) ? from[axis.index(n)] : Complex{};
  };
  if (maps.data) line.enter([&](unsigned n) { return load(source, n) * load(map, n); });
  else line.enter([&](unsigned n) { return load(source, n); });
  if (!is_live) return;
  Complex* target = grids.row(member, row);
  line.each_last([&](unsigned k, Butterfly& x, Complex* own) {
    finish_forward(x, own);
#pragma unroll
    for (int r = 0; r < LAST; r++) target[k + r * GAP] = x[r];
  });
}

// A block takes `share` coils of each of its rows at once, and adds them in order through shared
// memory. `out` already holds the sum of `done` coils.
KERNEL(LINES * WORKERS)
rows_back(Axis axis, Grids grids, Strided out, Strided maps, int64 done, int64 share) {
  constexpr int THREADS = LINES * WORKERS, LOADS = 4;
  const Line line;
  const unsigned items = grids.items, item = blockIdx.x % items, coils = grids.coils;
  const unsigned together = share, first_row = blockIdx.x / items * (LINES / together);
  const unsigned rows = min(LINES / together, unsigned(grids.planes * grids.rows) - first_row);
  const Complex* tile = line.cells - line.number * padded(SIZE);
  Complex* target = out.at<Complex>(item, 0) + first_row * axis.modes;
#pragma unroll 1
  for (unsigned first = 0; first < coils; first += together) {
    // Spare lines repeat the last row or coil, and are not added.
    const unsigned row = first_row + min(line.number / together, rows - 1);
    const unsigned coil = min(first + line.number % together, coils - 1);
    const Complex* source = grids.row(item * coils + coil, row);
    const Complex* map = maps.at<Complex>(item, coil) + row * axis.modes;
    line.each_last([&](unsigned k, Butterfly& x, Complex* own) {
#pragma unroll
      for (int r = 0; r < LAST; r++) x[r] = source[k + r * GAP];
      start_backward(x, own);
    });
    line.leave([&](unsigned j, Complex(&x)[HALF]) {
      if (maps.data) {
#pragma unroll
        for (int r = 0; r < HALF; r++)
          x[r] = x[r] * map[axis.index(min(j + r * STEP, unsigned(axis.modes) - 1))].conjugate();
      }
#pragma unroll
      for (int r = 0; r < HALF; r++) line.cells[apart(j) + r * apart(STEP)] = x[r];
    });
    __syncthreads();
    const unsigned count = min(together, coils - first);
    for (unsigned start = threadIdx.x; start < rows * (SIZE / 2); start += LOADS * THREADS) {
      const auto each = [&](auto body) {
#pragma unroll
        for (int i = 0; i < LOADS; i++) {
          const unsigned at = start + i * THREADS, own = at / (SIZE / 2), n = at % (SIZE / 2);
          if (own < rows && axis.has(n))
            body(i, target[own * axis.modes + axis.index(n)],
                 tile + own * together * padded(SIZE) + padded(n));
        }
      };
      Complex sums[LOADS] = {};  // loaded before any is stored, so that the loads overlap
      if (done + first) each([&](int i, Complex& sum, const Complex*) { sums[i] = sum; });
      each([&](int i, Complex& sum, const Complex* terms) {
        for (unsigned c = 0; c < count; c++) sums[i] = sums[i] + terms[c * padded(SIZE)];
        sum = sums[i];
      });
    }
    __syncthreads();
  }
}

#else

INLINE void read_modes(const Line& line, Axis axis, const Complex* start, int64 stride) {
  line.enter([&](unsigned n) { return axis.has(n) ? start[axis.index(n) * stride] : Complex{}; });
}

INLINE void write_modes(const Line& line, Axis axis, Complex* start, int64 stride) {
  line.leave([&](unsigned j, Complex(&x)[HALF]) {
#pragma unroll
    for (int r = 0; r < HALF; r++)
      if (axis.has(j + r * STEP)) start[axis.index(j + r * STEP) * stride] = x[r];
  });
}

// The blocks run through x, and then through the planes of all members.
INLINE Complex* column(const Line& line, const Grids& grids) {
  const unsigned tiles = unsigned(grids.row_size) / LINES;
  return grids.plane(0, blockIdx.x / tiles) + blockIdx.x % tiles * LINES + line.number;
}

KERNEL(LINES * WORKERS, RESIDENT) columns_there(Axis axis, Grids grids) {
  const Line line;
  Complex* start = column(line, grids);
  const unsigned stride = grids.row_size;
  read_modes(line, axis, start, stride);
  line.each_last([&](unsigned k, Butterfly& x, Complex* own) {
    finish_forward(x, own);
#pragma unroll
    for (int r = 0; r < LAST; r++) start[(k + r * GAP) * stride] = x[r];
  });
}

KERNEL(LINES * WORKERS, RESIDENT) columns_back(Axis axis, Grids grids) {
  const Line line;
  Complex* start = column(line, grids);
  const unsigned stride = grids.row_size;
  line.each_last([&](unsigned k, Butterfly& x, Complex* own) {
#pragma unroll
    for (int r = 0; r < LAST; r++) x[r] = start[(k + r * GAP) * stride];
    start_backward(x, own);
  });
  write_modes(line, axis, start, stride);
}

template <class Factor> INLINE void filter(Axis axis, Grids grids, Strided spectra, real scale) {
  const Line line;
  const unsigned member = blockIdx.x % grids.members(), coils = grids.coils;
  const unsigned flat = blockIdx.x / grids.members() * LINES + line.number;
  const unsigned stride = grids.columns * grids.row_size;
  const Factor* spectrum = spectra.at<Factor>(member / coils, member % coils) +
                           int64(flat / BLOCK) * (SIZE * BLOCK) + flat % BLOCK;
  Complex* start = grids.plane(member, 0) + flat;
  read_modes(line, axis, start, stride);
  line.each_last([&](unsigned k, Butterfly& x, Complex* own) {
    Factor factors[LAST];
#pragma unroll
    for (int r = 0; r < LAST; r++) factors[r] = spectrum[(k + r * GAP) * BLOCK];
    finish_forward(x, own);
#pragma unroll
    for (int r = 0; r < LAST; r++) x[r] = x[r] * (factors[r] * scale);
    start_backward(x, own);
  });
  write_modes(line, axis, start, stride);
}

KERNEL(LINES * WORKERS, RESIDENT)
filter_real(Axis axis, Grids grids, Strided spectra, double scale) {
  filter<real>(axis, grids, spectra, scale);
}

KERNEL(LINES * WORKERS, RESIDENT)
filter_complex(Axis axis, Grids grids, Strided spectra, double scale) {
  filter<Complex>(axis, grids, spectra, scale);
}

#endif
