// The open planes of spread.cu in 2D, where a plane is one row of the tile:
//
//   sums[x, plane] += (along x)[x, point] · (value · along z)[point, plane]
//
// The planes take turns in a ring of slots, 8 to a product, so nothing moves when one is complete.
// The left side serves every item of a bundle.
// Compile-time: those of tensor.cuh.

static_assert(TILE_X == 16);
constexpr int BLOCKS = (DEPTH + 7) / 8, SLOTS = 8 * BLOCKS;
// Points that start in this many planes fit in the ring together.
constexpr int SPAN = SLOTS - DEPTH + 1;

// The windows and values of up to 32 points, in shared memory.
struct Rows {
  Value values[ITEMS][NO_POINT + 1];
  Across<SLOTS> z;
  Across<TILE_X> x;

  INLINE void start() {
    if (lane_index() > 0) return;
    z.clear(NO_POINT), x.clear(NO_POINT);
    for (int item = 0; item < ITEMS; item++) values[item][NO_POINT] = {};
  }

  INLINE void fill(int row, const Window& window, const Position (&at)[3], int3 corner,
                   const Values& own) {
    real along[SLOTS] = {};
    evaluate(window[Z], at[Z], along);
#pragma unroll
    for (int i = 0; i < SLOTS; i++) z.weights[(corner.z + i) & (SLOTS - 1)][row] = along[i];
    x.fill(row, window[X], at[X], corner.x);
#pragma unroll
    for (int item = 0; item < ITEMS; item++) values[item][row] = own.at[item];
  }
};

class OpenPlanes {
  double sums[ITEMS][BLOCKS][PARTS][2][2] = {};

 public:
  INLINE void add(const Rows& rows, int first, int count) {
#pragma unroll 2
    for (int step = first; step < first + count; step += STEP_POINTS) {
      const int row = row_of_step(step, first + count);
      const double left[2] = {rows.x.weights[quad()][row], rows.x.weights[quad() + 8][row]};
#pragma unroll
      for (int item = 0; item < ITEMS; item++)
#pragma unroll
        for (int block = 0; block < BLOCKS; block++) {
          const Value right = rows.values[item][row].times(rows.z.weights[8 * block + quad()][row]);
#pragma unroll
          for (int part = 0; part < PARTS; part++)
            multiply_add(sums[item][block][part], left, right.part[part]);
        }
    }
  }

  // Write the planes from `first`, the lowest open one, up to `end`, and clear their slots.
  INLINE void close(int first, int end, const Column& column) {
#pragma unroll 1
    for (; first < end; first += SLOTS) {
#pragma unroll
      for (int own = 0; own < 2 * BLOCKS; own++) {
        const int block = own / 2, slot = 8 * block + 2 * in_quad() + own % 2;
        const int plane = first + ((slot - first) & (SLOTS - 1));
        if (plane >= end) continue;
        Value* target = column.at(plane, 0, quad());
#pragma unroll
        for (int item = 0; item < ITEMS; item++)
#pragma unroll
          for (int half = 0; half < 2; half++) {
            Value value;
#pragma unroll
            for (int part = 0; part < PARTS; part++) {
              double& sum = sums[item][block][part][half][own % 2];
              value.part[part] = narrowed(sum), sum = 0;
            }
            if (item < column.items && quad() + 8 * half < column.cells)
              target[item * column.strides.transform + 8 * half] = value;
          }
      }
    }
  }
};
