// Waves exp(i k·x) for whole numbers k, in the precision of the data.
//
// A coordinate is kept in turns, with 64 bits after the point and none before it. Its product with
// a mode's number then drops the whole turns by overflowing, so a large phase loses no digits.
// Compile-time: real, DIM, BATCH_AXES, INVERSE_TWO_PI_HIGH, INVERSE_TWO_PI_LOW.

// What is not finite gives some number, so the caller must look for it.
INLINE uint64 in_turns(double radians) {
  const double high = __dmul_rn(radians, INVERSE_TWO_PI_HIGH);
  const double low = fma(radians, INVERSE_TWO_PI_LOW, fma(radians, INVERSE_TWO_PI_HIGH, -high));
  const auto fixed = [](double x) { return uint64(__double2ll_rn((x - rint(x)) * 0x1p64)); };
  return fixed(high) + fixed(low);
}

INLINE Complex wave(uint64 turns) {
  const real halves =
      sizeof(real) == 4 ? int(turns >> 32) * 0x1p-31f : real(int64(turns) * 0x1p-63);
  Complex z;
  sincospi(halves, &z.im, &z.re);
  return z;
}

struct Mode {
  int k[DIM];
};

struct Turns {
  uint64 at[DIM];

  INLINE Complex wave_of(const Mode& mode) const {
    uint64 phase = 0;
#pragma unroll
    for (int a = 0; a < DIM; a++) phase += at[a] * mode.k[a];
    return wave(phase);
  }
};

// Coordinates (count, DIM), float or double.
struct Points {
  const char* data;
  int64 count, is_double;

  INLINE double coordinate(int64 point, int axis) const {
    const int64 i = point * DIM + axis;
    return is_double ? reinterpret_cast<const double*>(data)[i]
                     : reinterpret_cast<const float*>(data)[i];
  }
  INLINE bool is_finite(int64 point) const {
    bool all = true;
#pragma unroll
    for (int a = 0; a < DIM; a++) all &= bool(isfinite(coordinate(point, a)));
    return all;
  }
  INLINE Turns turns(int64 point, int sign) const {
    Turns x;
#pragma unroll
    for (int a = 0; a < DIM; a++) x.at[a] = in_turns(sign * coordinate(point, a));
    return x;
  }
};

// The modes as a matrix. They are cut into boxes: a row is a box, and a column a place in it. So a
// wave is that of its box's corner times that of its place.
struct Modes {
  double scale;
  int sign, fft_order, rows;
  int sizes[DIM], box[DIM], boxes[DIM];

  INLINE static Mode digits(unsigned index, const int (&bases)[DIM]) {
    Mode mode;
#pragma unroll
    for (int a = DIM - 1; a > 0; a--) {
      mode.k[a] = index % bases[a];
      index /= bases[a];
    }
    mode.k[0] = index;
    return mode;
  }
  INLINE Mode column(int index) const { return digits(index, box); }
  INLINE Mode row(int index) const {
    Mode mode = digits(index, boxes);
#pragma unroll
    for (int a = 0; a < DIM; a++) mode.k[a] = mode.k[a] * box[a] - sizes[a] / 2;
    return mode;
  }
  // Where a mode is stored, or -1 if it is past the edge.
  INLINE int entry(const Mode& row, const Mode& column) const {
    unsigned at = 0;
    bool is_inside = true;
#pragma unroll
    for (int a = 0; a < DIM; a++) {
      const int k = row.k[a] + column.k[a], centred = k + sizes[a] / 2;
      is_inside &= centred < sizes[a];
      at = at * sizes[a] + (!fft_order ? centred : k < 0 ? k + sizes[a] : k);
    }
    return is_inside ? int(at) : -1;
  }
};

// One transform of a batch, and which of its blocks this is.
struct Transform {
  Points points;
  int64 length;
  const Complex* source;
  Complex* out;
  int block;
};

// A batch along which points and data broadcast. The last axis comes first. Strides count bytes.
struct Transforms {
  Points points;
  const char *lengths, *source;  // `lengths` is null if every point counts
  Complex* out;
  int64 out_size, blocks, rank;  // the first two for each transform
  struct {
    int64 size, points, lengths, source;
  } axes[BATCH_AXES];

  INLINE Transform own() const {
    const unsigned number = blockIdx.x / unsigned(blocks);
    Points set = points;
    const char *length = lengths, *given = source;
    unsigned rest = number;
#pragma unroll
    for (int a = 0; a < BATCH_AXES; a++) {
      if (a >= rank) break;
      const unsigned index = rest % unsigned(axes[a].size);
      set.data += index * axes[a].points;
      length += index * axes[a].lengths;
      given += index * axes[a].source;
      rest /= unsigned(axes[a].size);
    }
    return {set, lengths ? *reinterpret_cast<const int64*>(length) : points.count,
            reinterpret_cast<const Complex*>(given), out + number * out_size,
            int(blockIdx.x % unsigned(blocks))};
  }
};
