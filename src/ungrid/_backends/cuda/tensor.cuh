// What the open planes of spread.cu need on float64 tensor cores, in 2D and in 3D.
//
// One instruction multiplies 16 by 4 numbers with 4 by 8, where the 4 are points. Lanes come in
// quads: each lane of a quad stands for one of the points, and gives it rows `quad` and `quad` + 8
// on the left, and column `quad` on the right. It holds the sums of the same two rows, in column
// 2·`in_quad` and the next. Float32 data is summed in float64 too: on an H200 that is as fast as
// plain float32, in fewer instructions.
// Compile-time: those of planes.cuh.

constexpr int STEP_POINTS = 4;
// A row of zeros follows those of the points, and fills the last step of a run.
constexpr int NO_POINT = WARP;
// With this many rows, the lanes of a step read different memory banks.
constexpr int ROWS = WARP + STEP_POINTS;

INLINE int quad() { return lane_index() / 4; }
INLINE int in_quad() { return lane_index() % 4; }

// This lane's row in the step that starts at `step`, of a run that stops at `end`.
INLINE int row_of_step(int step, int end) {
  return step + in_quad() < end ? step + in_quad() : NO_POINT;
}

INLINE void multiply_add(double (&sums)[2][2], const double (&left)[2], double right) {
  asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3},{%4,%5},{%6},{%0,%1,%2,%3};"
      : "+d"(sums[0][0]), "+d"(sums[0][1]), "+d"(sums[1][0]), "+d"(sums[1][1])
      : "d"(left[0]), "d"(left[1]), "d"(right));
}

// A plain cast would flush tiny numbers, by more instructions and a branch round each store.
INLINE real narrowed(double sum) {
  if constexpr (sizeof(real) == sizeof(double)) return sum;
  float single;
  asm volatile("cvt.rn.f32.f64 %0, %1;" : "=f"(single) : "d"(sum));
  return single;
}

// The points' windows along one axis of the tile, with zeros where they do not reach.
template <int CELLS> struct Across {
  real weights[CELLS][ROWS];

  INLINE void clear(int row) {
#pragma unroll
    for (int i = 0; i < CELLS; i++) weights[i][row] = 0;
  }

  INLINE void fill(int row, const Polynomials& window, Position position, int first) {
    real own[WIDTH];
    evaluate(window, position, own);
    clear(row);
#pragma unroll
    for (int i = 0; i < WIDTH; i++)
      if (unsigned(first + i) < CELLS) weights[first + i][row] = own[i];
  }
};
