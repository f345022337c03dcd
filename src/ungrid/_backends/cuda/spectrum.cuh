// Where the modes lie in the caller's array and in the fine grid's spectrum.

// The mode at an index of an axis in FFT order.
INLINE int mode_at(int index, int size) { return index < size - size / 2 ? index : index - size; }

INLINE int index_of(int mode, int size) { return mode < 0 ? mode + size : mode; }

INLINE bool has_mode(int mode, int size) { return unsigned(mode + size / 2) < unsigned(size); }

struct Convention {
  double scale;
  int fft_order, sign;

  // Between a mode and its index in the caller's array.
  INLINE int index(int mode, int size) const {
    return fft_order ? index_of(mode, size) : mode + size / 2;
  }
  INLINE int mode(int index, int size) const {
    return fft_order ? mode_at(index, size) : index - size / 2;
  }
};

// A mode's deconvolution on one axis.
INLINE double factor(const Layout& layout, const int* table, int axis, int mode) {
  return section<double>(table, layout.factors[axis])[min(abs(mode), layout.modes[axis] / 2)];
}
