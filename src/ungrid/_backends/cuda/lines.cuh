// The FFT of LINES lines in shared memory, and its inverse.
//
// Forward is decimation in frequency, in place, with one butterfly in a thread's registers. The
// inverse runs the same stages backwards, so nothing is reordered. The first stage reads global
// memory, and the last writes it. WORKERS threads share a line.
// Compile-time: SIZE; the radices FIRST and LATER, which end in LAST; ALONG, if a line is
// contiguous in global memory; LINES, WORKERS, PADDED, ROOT_LIST.

constexpr int FORWARD = -1, BACKWARD = 1;
constexpr int HALF = FIRST / 2, STEP = SIZE / FIRST;
constexpr int GAP = SIZE / LAST;  // between the frequencies of a last butterfly

// exp(-2πi·n/STEP) for each n, and then the first stage's own in the order that it reads them.
__device__ const Complex ROOTS[STEP + SIZE] = {ROOT_LIST};

// exp(2πi·k/n) for 0 <= k < n: its real part, or with `power` 1 its imaginary part.
__device__ constexpr double root_part(int k, int n, int power) {
  const double x = 6.283185307179586 * (2 * k > n ? k - n : k) / n;
  double sum = 1;
  for (int term = 40 + power; term > 1; term -= 2) sum = 1 - sum * x * x / (term * (term - 1));
  return power ? sum * x : sum;
}

template <int N> struct Number {
  static constexpr int value = N;
};

// A loop whose index is a constant expression.
template <int END, int N = 0, class Body> INLINE void unrolled(Body body) {
  if constexpr (N < END) {
    body(Number<N>{});
    unrolled<END, N + 1>(body);
  }
}

template <int SIGN, int K, int N> INLINE Complex rotated(Complex z) {
  constexpr real re = root_part(K, N, 0), im = SIGN * root_part(K, N, 1);
  if constexpr (K == 0) return z;
  else if constexpr (4 * K == N) return SIGN > 0 ? Complex{-z.im, z.re} : Complex{z.im, -z.re};
  else return z * Complex{re, im};
}

template <int SIGN, int N> INLINE void dft(Complex (&x)[N]) {
  constexpr int H = N / 2;
  if constexpr (N % 2 == 0) {
    Complex even[H], odd[H];
    unrolled<H>([&](auto number) {
      constexpr int j = decltype(number)::value;
      even[j] = x[j] + x[j + H];
      odd[j] = rotated<SIGN, j, N>(x[j] - x[j + H]);
    });
    dft<SIGN>(even), dft<SIGN>(odd);
#pragma unroll
    for (int k = 0; k < H; k++) x[2 * k] = even[k], x[2 * k + 1] = odd[k];
  } else if constexpr (N > 1) {
    const Complex first = x[0];
    Complex sums[H], differences[H];
#pragma unroll
    for (int j = 0; j < H; j++) {
      sums[j] = x[j + 1] + x[N - 1 - j], differences[j] = x[j + 1] - x[N - 1 - j];
      x[0] = x[0] + sums[j];
    }
    unrolled<H>([&](auto outer) {
      Complex cosines = first, sines = {};
      unrolled<H>([&](auto inner) {
        constexpr int j = decltype(inner)::value, turn = (j + 1) * (decltype(outer)::value + 1) % N;
        constexpr real cosine = root_part(turn, N, 0), sine = root_part(turn, N, 1);
        cosines = cosines + sums[j] * cosine, sines = sines + differences[j] * sine;
      });
      constexpr int k = decltype(outer)::value + 1;
      sines = rotated<SIGN, 1, 4>(sines);
      x[k] = cosines + sines, x[N - k] = cosines - sines;
    });
  }
}

// A spare cell after each butterfly of the last stage keeps those in different memory banks.
__device__ constexpr unsigned padded(unsigned cells) { return cells + PADDED * (cells / LAST); }
__device__ constexpr unsigned apart(unsigned cells) { return padded(cells) * (ALONG ? 1 : LINES); }

// Where the last stage leaves a frequency below SIZE / LAST.
template <int SPAN, int RADIX, int... REST> INLINE unsigned position(unsigned k) {
  if constexpr (sizeof...(REST) == 0) return 0;
  else return k % RADIX * (SPAN / RADIX) + position<SPAN / RADIX, REST...>(k / RADIX);
}

// One thread's share of its line. Every thread of the block must make the same calls.
struct Line {
  unsigned number, worker;
  Complex* cells;

  INLINE Line() {
    extern __shared__ Complex tile[];
    number = ALONG ? threadIdx.x / WORKERS : threadIdx.x % LINES;
    worker = ALONG ? threadIdx.x % WORKERS : threadIdx.x / LINES;
    cells = tile + number * (ALONG ? padded(SIZE) : 1);
  }

  // All but the last stage, from `load(n)`.
  template <class Load> INLINE void enter_whole(Load load) const {
    for (unsigned j = worker; j < STEP; j += WORKERS) {
      Complex x[FIRST], *own = cells + apart(j);
#pragma unroll
      for (int r = 0; r < FIRST; r++) x[r] = load(j + r * STEP);
      dft<FORWARD>(x);
#pragma unroll
      for (int k = 0; k < FIRST; k++)
        own[k * apart(STEP)] = k ? x[k] * ROOTS[STEP + k * STEP + j] : x[k];
    }
    __syncthreads();
    middle<FORWARD, STEP, LATER>();
  }

  // The same for a line whose second half is zeros. FIRST must be even.
  template <class Load> INLINE void enter(Load load) const {
    for (unsigned j = worker; j < STEP; j += WORKERS) {
      Complex even[HALF], odd[HALF], *own = cells + apart(j);
#pragma unroll
      for (int r = 0; r < HALF; r++) even[r] = load(j + r * STEP);
      unrolled<HALF>([&](auto number) {
        constexpr int r = decltype(number)::value;
        odd[r] = rotated<FORWARD, r, FIRST>(even[r]);
      });
      const auto store = [&](Complex(&x)[HALF], int parity) {
        dft<FORWARD>(x);
#pragma unroll
        for (int r = 0; r < HALF; r++) {
          const int k = 2 * r + parity;
          own[k * apart(STEP)] = k ? x[r] * ROOTS[STEP + k * STEP + j] : x[r];
        }
      };
      store(even, 0), store(odd, 1);
    }
    __syncthreads();
    middle<FORWARD, STEP, LATER>();
  }

  // Calls `body(k, x, own)` for each butterfly of the last stage. Its frequencies are
  // k + r·SIZE/LAST, its cells own[r·apart(1)], and x is room for them.
  template <class Body> INLINE void each_last(Body body) const {
    for (unsigned k = worker; k < SIZE / LAST; k += WORKERS) {
      Complex x[LAST];
      body(k, x, cells + apart(position<SIZE, FIRST, LATER>(k)));
    }
  }

  // The inverse of `enter`: `store(j, x)` gets the first half's cells j + r·STEP.
  template <class Store> INLINE void leave(Store store) const {
    __syncthreads();
    middle<BACKWARD, STEP, LATER>();
    for (unsigned j = worker; j < STEP; j += WORKERS) {
      Complex even[HALF], odd[HALF], *own = cells + apart(j);
      const auto load = [&](Complex(&x)[HALF], int parity) {
#pragma unroll
        for (int r = 0; r < HALF; r++) {
          const int k = 2 * r + parity;
          x[r] = own[k * apart(STEP)];
          if (k) x[r] = x[r] * ROOTS[STEP + k * STEP + j].conjugate();
        }
        dft<BACKWARD>(x);
      };
      load(even, 0), load(odd, 1);
      unrolled<HALF>([&](auto number) {
        constexpr int r = decltype(number)::value;
        even[r] = even[r] + rotated<BACKWARD, r, FIRST>(odd[r]);
      });
      store(j, even);
    }
  }

  // The stages between the first and the last.
  template <int SIGN, int SPAN, int RADIX, int... REST> INLINE void middle() const {
    if constexpr (sizeof...(REST) > 0) {
      constexpr int PART = SPAN / RADIX;
      if (SIGN == BACKWARD) middle<SIGN, PART, REST...>();
      for (unsigned b = worker; b < SIZE / RADIX; b += WORKERS) {
        Complex x[RADIX], *own = cells + apart(b / PART * SPAN + b % PART);
        const unsigned turn = b % PART * (STEP / SPAN);
#pragma unroll
        for (int r = 0; r < RADIX; r++) {
          x[r] = own[r * apart(PART)];
          if (SIGN == BACKWARD && r) x[r] = x[r] * ROOTS[r * turn].conjugate();
        }
        dft<SIGN>(x);
#pragma unroll
        for (int r = 0; r < RADIX; r++)
          own[r * apart(PART)] = SIGN == FORWARD && r ? x[r] * ROOTS[r * turn] : x[r];
      }
      __syncthreads();
      if (SIGN == FORWARD) middle<SIGN, PART, REST...>();
    }
  }
};

using Butterfly = Complex[LAST];

INLINE void finish_forward(Butterfly& x, const Complex* own) {
#pragma unroll
  for (int r = 0; r < LAST; r++) x[r] = own[r * apart(1)];
  dft<FORWARD>(x);
}

INLINE void start_backward(Butterfly& x, Complex* own) {
  dft<BACKWARD>(x);
#pragma unroll
  for (int r = 0; r < LAST; r++) own[r * apart(1)] = x[r];
}
