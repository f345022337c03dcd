// The open planes of spread.cu, by plain multiply-adds. For one item.
//
// The lanes share out the tile, and each holds its cells of the DEPTH planes.
// Compile-time: those of planes.cuh, and OWN.

// A lane owns OWN cells of a plane, side by side in x. If that takes fewer lanes than the warp has,
// they form teams that each sum a share of the points.
constexpr int TEAM = TILE_CELLS / OWN, LANES_X = TILE_X / OWN;
// Points are added plane by plane.
constexpr int SPAN = 1;

// One point's window, laid out in shared memory by one lane for all lanes to read.
#if DIM == 3
struct alignas(16) Row {
  struct alignas(16) Common {
    real z[DEPTH];
  } common;
  // Across the whole tile, zero outside the window. The value is folded into y.
  struct alignas(16) Across {
    real x[TILE_X];
    Value y[TILE_Y];
  } across;

  INLINE void fill(const Window& window, const Position (&at)[3], int y, int x, Value value) {
    Common along = {};
    evaluate(window[Z], at[Z], along.z);
    common = along;
    across = {};
    real weights[WIDTH];
    evaluate(window[Y], at[Y], weights);
#pragma unroll
    for (int i = 0; i < WIDTH; i++)
      if (unsigned(y + i) < TILE_Y) across.y[y + i] = value.times(weights[i]);
    evaluate(window[X], at[X], weights);
#pragma unroll
    for (int i = 0; i < WIDTH; i++)
      if (unsigned(x + i) < TILE_X) across.x[x + i] = weights[i];
  }

  INLINE void add_to(Value (&sums)[DEPTH][OWN]) const {
    const Common along = common;
    const Value value = across.y[lane_index() % TEAM / LANES_X];
    const auto x = reinterpret_cast<const Vector<real, OWN>*>(across.x)[lane_index() % LANES_X];
#pragma unroll
    for (int i = 0; i < OWN; i++) {
      const Value term = value.times(x.at[i]);
#pragma unroll
      for (int z = 0; z < DEPTH; z++) sums[z][i].add(term, along.z[z]);
    }
  }
};
#else
struct alignas(16) Row {
  struct alignas(16) Common {
    Value value;
#if DIM == 2
    real z[DEPTH];
#endif
    int x;
  } common;
  // The tile is much wider than the window, so lanes outside it share one zero at the end.
  struct alignas(16) Across {
    real x[WIDTH + 1];
  } across;

  INLINE void fill(const Window& window, const Position (&at)[3], int, int x, Value value) {
    Common along = {value};
    along.x = x;
#if DIM == 2
    evaluate(window[Z], at[Z], along.z);
#endif
    common = along;
    Across weights = {};
    evaluate(window[X], at[X], weights.x);
    across = weights;
  }

  INLINE void add_to(Value (&sums)[DEPTH][OWN]) const {
    const Common along = common;
#pragma unroll
    for (int i = 0; i < OWN; i++) {
      const unsigned cell = lane_index() % TEAM * OWN + i - along.x;
      const real weight = across.x[min(cell, unsigned(WIDTH))];
#if DIM == 2
      const Value term = along.value.times(weight);
#pragma unroll
      for (int z = 0; z < DEPTH; z++) sums[z][i].add(term, along.z[z]);
#else
      sums[0][i].add(along.value, weight);
#endif
    }
  }
};
#endif

// The windows of up to 32 points. Each takes an odd number of 16-byte words, so that lanes filling
// their rows use different banks.
struct Rows {
  union {
    Row row;
    char bytes[(sizeof(Row) / 16 | 1) * 16];
  } padded[WARP];

  INLINE void start() {}

  INLINE void fill(int row, const Window& window, const Position (&at)[3], int3 corner,
                   const Values& own) {
    padded[row].row.fill(window, at, corner.y, corner.x, own.at[0]);
  }
};

class OpenPlanes {
  Value sums[DEPTH][OWN] = {};

  // Leave the first team with the sum of all teams' cells.
  static INLINE void join_teams(Value (&cells)[OWN]) {
#pragma unroll
    for (int step = TEAM; step < WARP; step *= 2)
#pragma unroll
      for (int i = 0; i < OWN; i++)
#pragma unroll
        for (int part = 0; part < PARTS; part++)
          cells[i].part[part] += __shfl_xor_sync(ALL_LANES, cells[i].part[part], step);
  }

  static INLINE void store(const Value (&cells)[OWN], int plane, const Column& column) {
    using Cells = Vector<Value, OWN>;
    const int y = lane_index() / LANES_X, x = lane_index() % LANES_X * OWN;
    const int count = y < TILE_Y && y < column.rows ? column.cells - x : 0;
    Value* first = column.at(plane, y, x);
    if (count >= OWN && uint64(first) % alignof(Cells) == 0) {
      Cells all;
#pragma unroll
      for (int i = 0; i < OWN; i++) all.at[i] = cells[i];
      *reinterpret_cast<Cells*>(first) = all;
    } else {
#pragma unroll
      for (int i = 0; i < OWN; i++)
        if (i < count) first[i] = cells[i];
    }
  }

 public:
  INLINE void add(const Rows& rows, int first, int count) {
    const auto* own = rows.padded + first;
    if constexpr (sizeof(real) == sizeof(double)) {
#pragma unroll 2
      for (int i = lane_index() / TEAM; i < count; i += WARP / TEAM) own[i].row.add_to(sums);
    } else {  // a sum of its own keeps float32 from drifting where points crowd
      Value run[DEPTH][OWN] = {};
#pragma unroll 1
      for (int i = lane_index() / TEAM; i < count; i += WARP / TEAM) own[i].row.add_to(run);
#pragma unroll
      for (int z = 0; z < DEPTH; z++)
#pragma unroll
        for (int i = 0; i < OWN; i++) sums[z][i].add(run[z][i]);
    }
  }

  // Write the planes from `first`, the lowest open one, up to `end`, and move the others down.
  INLINE void close(int first, int end, const Column& column) {
#pragma unroll 1
    for (int plane = first; plane < end; plane++) {
      join_teams(sums[0]);
      store(sums[0], plane, column);
#pragma unroll
      for (int z = 0; z < DEPTH; z++)
#pragma unroll
        for (int i = 0; i < OWN; i++)
          sums[z][i] = z + 1 < DEPTH ? sums[(z + 1) % DEPTH][i] : Value{};
    }
  }
};
