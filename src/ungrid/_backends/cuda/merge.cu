// Add the carries that spread.cu leaves to the grid, in float64 and in a fixed order.
//
// A plane belongs to the last carry that covers it. A warp takes a part of one carry, and adds up
// the chain of carries that reach it. Where points crowd, a chain is long, and the block shares it.
// Compile-time: those of spread.cu, and MERGE_THREADS, MERGE_OWN (values for each lane).

constexpr int MERGE_WARPS = MERGE_THREADS / WARP, PART = MERGE_OWN * WARP;
constexpr int CARRY_PARTS = (DEPTH * TILE_CELLS + PART - 1) / PART;
// Carries whose loads are in flight at once. More would cost the registers that keep the usual
// short chains running side by side.
constexpr int AHEAD = 2;

struct Sums {
  double at[MERGE_OWN][PARTS];

  INLINE void add(const Vector<Value, MERGE_OWN>& cells) {
#pragma unroll
    for (int i = 0; i < MERGE_OWN; i++)
#pragma unroll
      for (int part = 0; part < PARTS; part++) at[i][part] += cells.at[i].part[part];
  }
};

// One part of one carry, and the carries before it in its column.
class Chain {
  const Layout& layout;
  const Slice* slices;  // the column's
  const Value* carries;
  int column, count, own, start, part, plane_size;
  int in_carry[MERGE_OWN];  // past any carry's end for a cell that is not this chain's

  // The plane at which a carry starts. The column's slices repeat with the period of z.
  INLINE int64 start_of(Wrapped slice) const {
    const int next = slice.rest + 1, planes = layout.cells[Z];
    return (next < count ? slices[next].plane : planes) + int64(slice.turns) * planes;
  }

  // Where this lane's `i`th cell lies: in the carry along z, and in the grid along y and x.
  INLINE int3 place(int i) const {
    const int cell = part * PART + i * WARP + lane_index();
    const int tile_y = DIM == 3 ? column / layout.tiles[X] : 0;
    const int tile_x = column - tile_y * layout.tiles[X];
    return {tile_x * TILE_X + cell % TILE_X, tile_y * TILE_Y + cell / TILE_X % TILE_Y,
            cell / TILE_CELLS};
  }

 public:
  bool active = false;

  INLINE Chain(const Layout& layout, const int* table, const Value* all, int number, int part)
      : layout(layout), part(part) {
    if (number >= layout.slice_count) return;
    slices = section<Slice>(table, layout.slices);
    column = slices[number].column;
    if (column < 0 || (DIM == 1 && slices[number + 1].column != column)) return;
    const int first = table[layout.first_slices + column];
    count = table[layout.first_slices + column + 1] - first;
    slices += first;
    own = number - first;
    start = start_of({0, own});
    const int planes = min(start_of(wrap(own + 1, count)) - start, int64(DEPTH));
    active = part * PART < planes * TILE_CELLS;

    const int row = min(TILE_X, layout.cells[X]);
    plane_size = min(TILE_Y, layout.cells[Y]) * row;
    carries = all + carry_number(layout, blockIdx.y, first, column) * DEPTH * plane_size;
#pragma unroll
    for (int i = 0; i < MERGE_OWN; i++) {
      const int3 cell = place(i);
      const bool inside = cell.z < planes && cell.y < layout.cells[Y] && cell.x < layout.cells[X];
      in_carry[i] = inside ? cell.z * plane_size + cell.y % TILE_Y * row + cell.x % TILE_X
                           : DEPTH * plane_size;
    }
  }

  // The carry of `back` slices ago, times DEPTH, plus how many planes earlier it starts.
  // Negative if it ends before this part.
  INLINE int link(int back) const {
    const Wrapped slice = wrap(own - back, count);
    const int64 shift = start - start_of(slice);
    const bool reaches = shift + part * PART / TILE_CELLS < DEPTH && (DIM > 1 || slice.turns == 0);
    return reaches ? slice.rest * DEPTH + int(shift) : -1;
  }

  // Add the carries of one link from each lane. False if the chain ends among them.
  INLINE bool add(int links, Sums& sums) const {
    const int found = __popc(__ballot_sync(ALL_LANES, links >= 0));
    const auto load = [&](int lane) {
      const int link = __shfl_sync(ALL_LANES, links, lane);
      const Value* carry = carries + int64(link) * plane_size;
      const int size = (DEPTH - link % DEPTH) * plane_size;
      Vector<Value, MERGE_OWN> cells = {};
#pragma unroll
      for (int i = 0; i < MERGE_OWN; i++)
        if (in_carry[i] < size) cells.at[i] = carry[in_carry[i]];
      return cells;
    };
    int done = 0;
    for (; done + AHEAD <= found; done += AHEAD) {
      Vector<Value, MERGE_OWN> loaded[AHEAD];
#pragma unroll
      for (int i = 0; i < AHEAD; i++) loaded[i] = load(done + i);
#pragma unroll
      for (int i = 0; i < AHEAD; i++) sums.add(loaded[i]);
    }
#pragma unroll 1
    for (; done < found; done++) sums.add(load(done));
    return found == WARP;
  }

  // Call `visit(i, cell)` on each of this lane's cells of the grid.
  template <class Visit> INLINE void each(Value* grid, const Strides& strides, Visit visit) const {
#pragma unroll
    for (int i = 0; i < MERGE_OWN; i++) {
      if (in_carry[i] >= DEPTH * plane_size) continue;
      const int3 cell = place(i);
      const int plane = wrap(start + cell.z, layout.cells[Z]).rest;
      visit(i, grid[plane * strides.plane + cell.y * strides.row + cell.x]);
    }
  }

  INLINE void finish(Value* grid, const Strides& strides, Sums sums) const {
    Vector<Value, MERGE_OWN> before = {};
    each(grid, strides, [&](int i, const Value& cell) { before.at[i] = cell; });
    sums.add(before);
    each(grid, strides, [&](int i, Value& cell) {
      Value total;
#pragma unroll
      for (int part = 0; part < PARTS; part++) total.part[part] = sums.at[i][part];
      cell = total;
    });
  }
};

KERNEL(MERGE_THREADS)
merge(const __grid_constant__ Layout layout, Strides strides, Batch batch,
      const Value* __restrict__ carries, Value* __restrict__ grid) {
  __shared__ bool is_long[MERGE_WARPS];
  __shared__ Sums totals[WARP];
  const int* __restrict__ table = batch.table();
  if (table[0] != layout.magic) return;
  grid += blockIdx.y * strides.transform;
  // The long chains of one crowd end at neighbouring slices, so those go to different blocks.
  const auto chain_of = [&](int warp) {
    const int number = blockIdx.x / CARRY_PARTS + warp * (gridDim.x / CARRY_PARTS);
    return Chain(layout, table, carries, number, blockIdx.x % CARRY_PARTS);
  };

  const int warp = threadIdx.x / WARP;
  bool shared = false;
  if (const Chain chain = chain_of(warp); chain.active) {
    const int links = chain.link(lane_index());
    shared = __all_sync(ALL_LANES, links >= 0);
    if (!shared) {
      Sums sums = {};
      chain.add(links, sums);
      chain.finish(grid, strides, sums);
    }
  }
  if (lane_index() == 0) is_long[warp] = shared;
  if (!__syncthreads_or(shared)) return;

#pragma unroll 1
  for (int owner = 0; owner < MERGE_WARPS; owner++) {
    if (!is_long[owner]) continue;
    const Chain chain = chain_of(owner);
    Sums sums = {};
    for (int back = threadIdx.x; chain.add(chain.link(back), sums);) back += MERGE_THREADS;
#pragma unroll 1
    for (int turn = 0; turn < MERGE_WARPS; turn++) {
      if (warp == turn) {
        Sums& total = totals[lane_index()];
#pragma unroll
        for (int i = 0; i < MERGE_OWN; i++)
#pragma unroll
          for (int part = 0; part < PARTS; part++)
            total.at[i][part] = sums.at[i][part] += turn ? total.at[i][part] : 0;
      }
      __syncthreads();
    }
    if (warp == MERGE_WARPS - 1) chain.finish(grid, strides, sums);
  }
}
