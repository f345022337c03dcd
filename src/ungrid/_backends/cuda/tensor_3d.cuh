// The open planes of spread.cu in 3D, for complex data. Each plane is one matrix product:
//
//   sums[part and y, x] += (value · along y)[part and y, point] · (along x · along z)[point, x]
//
// The right side serves every item of a bundle.
// Compile-time: those of tensor.cuh.

static_assert(PARTS == 2 && TILE_Y == 8 && TILE_X == 8);
// Points are added plane by plane.
constexpr int SPAN = 1;

// The windows and values of up to 32 points, in shared memory.
struct Rows {
  // An odd number of 16-byte words, so that lanes filling their rows use different banks.
  using Along = Vector<real, ((DEPTH * sizeof(real) + 15) / 16 | 1) * 16 / sizeof(real)>;
  Along z[NO_POINT + 1];
  Value values[ITEMS][NO_POINT + 1];
  Across<TILE_Y> y;
  Across<TILE_X> x;

  INLINE void start() {
    if (lane_index() > 0) return;
    z[NO_POINT] = {}, y.clear(NO_POINT), x.clear(NO_POINT);
    for (int item = 0; item < ITEMS; item++) values[item][NO_POINT] = {};
  }

  INLINE void fill(int row, const Window& window, const Position (&at)[3], int3 corner,
                   const Values& own) {
    Along along = {};
    evaluate(window[Z], at[Z], along.at);
    z[row] = along;
    y.fill(row, window[Y], at[Y], corner.y);
    x.fill(row, window[X], at[X], corner.x);
#pragma unroll
    for (int item = 0; item < ITEMS; item++) values[item][row] = own.at[item];
  }
};

class OpenPlanes {
  double sums[ITEMS][DEPTH][PARTS][2] = {};

 public:
  INLINE void add(const Rows& rows, int first, int count) {
#pragma unroll 1
    for (int step = first; step < first + count; step += STEP_POINTS) {
      const int row = row_of_step(step, first + count);
      const Rows::Along along = rows.z[row];
      const real x = rows.x.weights[quad()][row];
      double left[ITEMS][PARTS];
#pragma unroll
      for (int item = 0; item < ITEMS; item++) {
        const Value value = rows.values[item][row].times(rows.y.weights[quad()][row]);
        left[item][0] = value.part[0], left[item][1] = value.part[1];
      }
#pragma unroll
      for (int z = 0; z < DEPTH; z++)
#pragma unroll
        for (int item = 0; item < ITEMS; item++)
          multiply_add(sums[item][z], left[item], x * along.at[z]);
    }
  }

  // Write the planes from `first`, the lowest open one, up to `end`, and move the others down.
  INLINE void close(int first, int end, const Column& column) {
    const int cells = quad() < column.rows ? column.cells - 2 * in_quad() : 0;
    Value* target = column.at(first, quad(), 2 * in_quad());
#pragma unroll 1
    for (int plane = first; plane < end; plane++, target += column.strides.plane) {
#pragma unroll
      for (int item = 0; item < ITEMS; item++)
#pragma unroll
        for (int x = 0; x < 2; x++) {
          auto& own = sums[item];
          const Value value = {narrowed(own[0][0][x]), narrowed(own[0][1][x])};
          if (item < column.items && x < cells) target[item * column.strides.transform + x] = value;
#pragma unroll
          for (int z = 0; z < DEPTH; z++)
#pragma unroll
            for (int part = 0; part < PARTS; part++)
              own[z][part][x] = z + 1 < DEPTH ? own[(z + 1) % DEPTH][part][x] : 0;
        }
    }
  }
};
