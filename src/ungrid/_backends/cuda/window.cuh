// Values and window weights, for spread.cu, interp.cu and sparse.cu.
// Compile-time: real, Position, PARTS (1 for real data, 2 for complex), DIM, WIDTH, TERMS,
// TILE_Y, TILE_X, ITEMS (of a bundle), WINDOWS (1 if all axes have the same).

// The cells that a window covers in z and in y.
constexpr int DEPTH = DIM > 1 ? WIDTH : 1, HEIGHT = DIM > 2 ? WIDTH : 1;
constexpr int HALF_WIDTH = (WIDTH + 1) / 2;

struct alignas(PARTS * sizeof(real)) Value {
  real part[PARTS];

  INLINE void add(const Value& other) {
#pragma unroll
    for (int i = 0; i < PARTS; i++) part[i] += other.part[i];
  }
  INLINE void add(const Value& other, real weight) {
#pragma unroll
    for (int i = 0; i < PARTS; i++) part[i] = fma(other.part[i], weight, part[i]);
  }
  INLINE Value times(real weight) const {
    Value product;
#pragma unroll
    for (int i = 0; i < PARTS; i++) product.part[i] = part[i] * weight;
    return product;
  }
};

// The greatest power of two, up to 16, that divides BYTES.
template <int BYTES> constexpr int ALIGNMENT = (BYTES | 16) & -(BYTES | 16);

template <class T, int N> struct alignas(ALIGNMENT<N * sizeof(T)>) Vector {
  T at[N];
};

// One point's or one cell's, for each item of a bundle.
struct Values : Vector<Value, ITEMS> {
  INLINE void add(const Values& other, real weight) {
#pragma unroll
    for (int i = 0; i < ITEMS; i++) at[i].add(other.at[i], weight);
  }
  INLINE Values times(real weight) const {
    Values product;
#pragma unroll
    for (int i = 0; i < ITEMS; i++) product.at[i] = at[i].times(weight);
    return product;
  }
};

INLINE Value not_a_number() {
  Value value;
  for (int i = 0; i < PARTS; i++) value.part[i] = __int_as_float(0x7fc00000);
  return value;
}

// In cells.
struct Strides {
  int64 transform, plane, row;
};

// The polynomials of the lower half of the cells. The others are their mirror images, times
// `mirror`, which is -1 for an odd derivative.
struct Polynomials {
  real coefficients[HALF_WIDTH][TERMS], mirror;
};

struct Window {
  Polynomials axes[WINDOWS];

  INLINE const Polynomials& operator[](int axis) const {
    return axes[WINDOWS == 1 ? 0 : axis == X ? DIM - 1 : axis];
  }
};

// The positions of the sorted points on one axis.
INLINE const Position* positions(const Layout& layout, const int* table, int axis) {
  return section<Position>(table, layout.positions) +
         int64(axis == X ? DIM - 1 : axis) * layout.pitch;
}

// How far the window's first cell lies past `origin`, which is near.
INLINE int cell_past(Position position, int origin) {
  return (int(position >> OFFSET_BITS<Position>) - origin) & ((1 << CELL_BITS) - 1);
}

// The polynomials' argument in (-1, 1): the middle of the interval that the bits stand for.
INLINE real offset(unsigned position) {
  constexpr int ONE = 1 << OFFSET_BITS<unsigned>;
  return real(int(position % ONE) * 2 + 1 - ONE) * (real(1) / ONE);
}

INLINE real offset(uint64 position) {
  constexpr int64 ONE = 1ll << OFFSET_BITS<uint64>;
  return real(int64(position % ONE) * 2 + 1 - ONE) * (real(1) / ONE);
}

// A cell's weight and its mirror image's, which share their even and odd parts.
INLINE void weight_pair(const Polynomials& window, int cell, real t, real& lower, real& upper) {
  real even = window.coefficients[cell][TERMS - 2], odd = window.coefficients[cell][TERMS - 1];
#pragma unroll
  for (int power = TERMS - 4; power >= 0; power -= 2) {
    even = fma(even, t * t, window.coefficients[cell][power]);
    odd = fma(odd, t * t, window.coefficients[cell][power + 1]);
  }
  upper = window.mirror * fma(-t, odd, even);
  lower = fma(t, odd, even);
}

template <int CELLS>
INLINE void evaluate(const Polynomials& window, Position position, real (&weights)[CELLS]) {
  const real t = offset(position);
#pragma unroll
  for (int i = 0; i < HALF_WIDTH; i++)
    weight_pair(window, i, t, weights[i], weights[WIDTH - 1 - i]);
}
