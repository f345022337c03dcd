// The passes over the points that sum short axes exactly. See _engine/short_axes.py.
//
// They need no lengths: spreading never reads padding, and interpolation gives 0 for it, or NaN
// for all of a bad set.
// Compile-time: those of waves.cuh, and PASS_THREADS. A box has one mode.

// A thread for each point of each transform.
KERNEL(PASS_THREADS)
sum_short_axes(const Modes modes, const Transforms transforms, int64 to_grid) {
  const Transform own = transforms.own();
  const int64 point = int64(own.block) * PASS_THREADS + threadIdx.x, count = own.points.count;
  if (point >= count) return;
  const Turns turns = own.points.turns(point, modes.sign);
  Complex value = to_grid ? own.source[point] : Complex{};
  for (int row = 0; row < modes.rows; row++) {
    const Mode mode = modes.row(row);
    const Complex factor = turns.wave_of(mode) * real(modes.scale);
    const int64 in_parts = modes.entry(mode, {}) * count + point;
    if (to_grid) own.out[in_parts] = value * factor;
    else value = value + own.source[in_parts] * factor;
  }
  if (!to_grid) own.out[point] = value;
}
