"""The transforms in stock ops alone, which XLA can compile: gather, scatter and FFT.

The window and the deconvolution are those of the backends. All arithmetic is in float64, since a
scatter cannot sum in blocks. Any size may be a tensor. Nothing here is meant to be differentiated:
that would differentiate the window, and lose digits with each order.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ungrid import _engine
from ungrid._base.operation import Operation, Shape
from ungrid._base.warnings import warn_accuracy
from ungrid._parameters import Parameters, choose, deconvolution, smooth_size, transform_series
from ungrid._parameters.turns import INVERSE_TWO_PI

from . import private
from .tensors import cast

# A scatter costs far more than an FFT here, so a narrow window is worth a large fine grid.
_OVERSAMPLING = 2.0
# An axis of unknown size takes the window that is chosen for this size.
_TYPICAL_SIZE = 1024
# Few modes would crowd the edge of that window's band, unless the fine grid has this many cells.
_LEAST_CELLS = 64
# Exact sums take this many modes at a time.
_BLOCK = 128
# Multiples of this fraction of a turn have exact products with the size of any axis.
_COARSE_TURN = 2.0**-21
# Clears the low 27 bits of a float64: a product of two such numbers is exact.
_HIGH_BITS = -(1 << 27)
# Before 2.16, XLA's FFT on the CPU errs by about one rounding for each cell of an axis.
HAS_ROUGH_FFT, _ERROR_PER_CELL = private.VERSION < (2, 16), 2.5e-16

_FFTS = {1: tf.signal.fft, 2: tf.signal.fft2d, 3: tf.signal.fft3d}


class _CostModel:
    rounding = 2.5
    term_cost = call_cost = double_cost = 0.0  # type 3 is always the direct sum here

    def fine_shape(self, least: Shape) -> Shape:
        return tuple(smooth_size(max(size, 12)) for size in least)

    def cost(self, parameters: Parameters, count: int) -> float:
        return count * parameters.width ** len(parameters.shape)


_COST_MODEL = _CostModel()


def apply(
    source: tf.Tensor,
    points: tf.Tensor,
    lengths: tf.Tensor | None,
    shape: list[Any],
    operation: Operation,
    frequencies: tf.Tensor | None,
) -> tf.Tensor:
    """`_engine.apply`, for a `shape` of ints and int64 scalars."""
    dtype = tf.as_dtype(_engine.output_dtype(np.dtype(source.dtype.as_numpy_dtype), operation))
    source = tf.cast(source, tf.complex128 if source.dtype.is_complex else tf.float64)
    points = tf.cast(points, tf.float64)
    count = tf.shape(points, tf.int64)[-2]
    lengths = tf.fill(tf.shape(points)[:-2], count) if lengths is None else lengths
    live = tf.range(count) < lengths[..., None]
    points = _keep(live[..., None], points)
    usable = _finite(points) & (lengths >= 0) & (lengths <= count)
    if frequencies is not None:
        usable &= _finite(frequencies)
    if operation.to_grid:
        source = _keep(live, source)

    if any(isinstance(size, int) and size == 0 for size in shape):
        tail = shape if operation.to_grid else [count]
        batch = _batch(source, 1 if operation.to_grid else len(shape), points)
        result = tf.zeros(_joined(batch, tail), dtype)
    elif operation.method == "exact" or frequencies is not None:
        result = _exact(cast(source, tf.complex128), points, shape, operation, frequencies)
    else:
        result = _windowed(source, _keep(usable[..., None, None], points), shape, operation)
    if operation.ortho:
        result *= cast(tf.math.rsqrt(tf.maximum(_float(math.prod(shape)), 1)), result.dtype)
    result = cast(result if dtype.is_complex else tf.math.real(result), dtype)
    if not operation.to_grid:
        result = _keep(live, result)

    # XLA cannot raise. It may also compile what was traced outside it, such as a saved gradient.
    usable = usable[(..., *[None] * (len(shape) if operation.to_grid else 1))]
    result = tf.where(usable, result, tf.constant(math.nan, dtype))
    if private.in_xla():
        return result
    message = "points must be finite, and lengths must lie between 0 and the number of points."
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(usable), [message])]):
        return tf.identity(result)


def _windowed(
    source: tf.Tensor, points: tf.Tensor, shape: list[Any], operation: Operation
) -> tf.Tensor:
    known = [isinstance(size, int) for size in shape]
    typical = tuple(
        n if is_known else _TYPICAL_SIZE for n, is_known in zip(shape, known, strict=True)
    )
    count = (all(known) and points.shape.as_list()[-2]) or 1  # one point asks the widest margin
    fast = operation.method == "fast"
    oversampling = operation.oversampling or (_OVERSAMPLING if fast else None)
    chosen = choose(_COST_MODEL, operation.method, typical, count, operation.tol, oversampling)
    cells = list(chosen.fine_shape if fast else shape)
    for axis, size in enumerate(shape):
        if fast and not known[axis]:
            cells[axis] = tf.maximum(-(-size * cells[axis] // _TYPICAL_SIZE), _LEAST_CELLS)
    halves = operation.method == "semicircle"  # as `chosen.origin`, for sizes that may be unknown
    origins = [0 if fast else _float(size) / 2 if halves else size // 2 for size in shape]
    orders = operation.derivative or (0,) * len(shape)
    footprints = [
        _footprint(points[..., axis], chosen, cells[axis], origins[axis], orders[axis])
        for axis in range(len(shape))
    ]
    if not fast:
        return (_spread if operation.to_grid else _interp)(source, footprints, cells)

    error = _ERROR_PER_CELL * sum(chosen.fine_shape)
    if HAS_ROUGH_FFT and private.in_xla() and error > operation.tol:
        warn_accuracy(
            f"Under jit_compile=True, the FFT of TensorFlow {tf.__version__} may err by "
            f"{error:.0e} here, which is above tol={operation.tol:g}. Use TensorFlow 2.16 or later."
        )
    fft = _FFTS[len(shape)]
    grid = (
        fft(cast(_spread(source, footprints, cells), tf.complex128))
        if operation.to_grid
        else source
    )
    for axis, size in enumerate(shape):
        k, later = _mode_numbers(size, operation.fft_order), len(shape) - 1 - axis
        if known[axis]:
            factors = tf.constant(deconvolution(chosen, axis, False, operation.fft_order) + 0j)
        else:
            factors = cast(_run_time_deconvolution(chosen, axis, k, cells[axis]), tf.complex128)
        factors = factors[(slice(None), *[None] * later)]
        places = (-operation.sign * k) % cells[axis]  # the FFT has the minus sign
        if operation.to_grid:
            grid = tf.gather(grid, places, axis=-1 - later) * factors
        else:  # other cells read a zero that is appended
            padding = tf.zeros_like(tf.gather(grid, [0], axis=-1 - later))
            steps = tf.range(size, dtype=tf.int64) - size
            indices = size + tf.math.unsorted_segment_sum(steps, places, cells[axis])
            grid = tf.concat([grid * factors, padding], -1 - later)
            grid = tf.gather(grid, indices, axis=-1 - later)
    if operation.to_grid:
        return grid
    return _interp(tf.math.real(fft(grid)) if operation.real else fft(grid), footprints, cells)


def _mode_numbers(size: Any, fft_order: bool) -> tf.Tensor:
    index = tf.range(size, dtype=tf.int64)
    return ((index + size // 2) % size if fft_order else index) - size // 2


def _run_time_deconvolution(chosen: Parameters, axis: int, k: tf.Tensor, cells: Any) -> tf.Tensor:
    """The inverse of the window's transform, from its Chebyshev series."""
    highest = (chosen.shape[axis] // 2) / chosen.fine_shape[axis]
    z = 2 * (_float(k) / (_float(cells) * highest)) ** 2 - 1
    series = transform_series(chosen, axis)
    current = previous = tf.zeros_like(z)
    for coefficient in series[:0:-1]:
        current, previous = 2 * z * current - previous + coefficient, current
    return 1 / (z * current - previous + series[0])


def _footprint(
    x: tf.Tensor, chosen: Parameters, cells: Any, origin: Any, order: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """The cells that each point touches on one axis, and their weights: (..., M, width)."""
    coarse, rest = _turns(x)
    size = _float(cells)
    start = coarse * size + (_float(origin) - chosen.width / 2)
    offset = (tf.floor(start) - start) - rest * size
    first = tf.cast(tf.floor(start) - tf.floor(offset), tf.int64)
    t = (2 * (offset - tf.floor(offset)) - 1)[..., None]
    weights = tf.zeros((), tf.float64)
    for row in chosen.window.derivative(order, 1)[::-1]:
        weights = weights * t + row
    indices = (first[..., None] + np.arange(chosen.width)) % cells
    return indices, weights * size**order if order else weights


def _turns(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """x/2π less whole turns, as a coarse part and a tiny rest.

    The products are exact, so it does not matter which of them a compiler fuses.
    """
    high, low = _split(x)
    first = float((np.float64(INVERSE_TWO_PI[0]).view(np.int64) & _HIGH_BITS).view(np.float64))
    second = INVERSE_TWO_PI[0] - first
    terms = [high * first, high * second, low * first, low * second + x * INVERSE_TWO_PI[1]]
    fractions = tf.stack(terms)
    fractions -= tf.math.rint(fractions)
    coarse = tf.math.rint(fractions / _COARSE_TURN) * _COARSE_TURN
    return tf.reduce_sum(coarse, 0), tf.reduce_sum(fractions - coarse, 0)


def _split(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    high = tf.bitcast(tf.bitwise.bitwise_and(tf.bitcast(x, tf.int64), _HIGH_BITS), tf.float64)
    return high, x - high


def _spread(values: tf.Tensor, footprints: list[tuple], cells: list[Any]) -> tf.Tensor:
    batch = _batch(values, 1, footprints[0][0])
    starts, parts = _starts(batch, cells), _as_reals(values)[..., None, :]
    reals = 2 if values.dtype.is_complex else 1

    def add(grid: tf.Tensor, indices: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        updates = tf.reshape(parts * weights[..., None], (-1, reals))
        return tf.tensor_scatter_nd_add(grid, tf.reshape(starts + indices, (-1, 1)), updates)

    grid = tf.zeros(_joined([tf.reduce_prod(batch) * math.prod(cells)], [reals]), tf.float64)
    grid = _each_row(add, grid, footprints, cells)
    return tf.reshape(_from_reals(grid, values.dtype), _joined(batch, cells))


def _interp(grid: tf.Tensor, footprints: list[tuple], cells: list[Any]) -> tf.Tensor:
    starts = _starts(tf.shape(grid, tf.int64)[: -len(cells)], cells)
    parts = _as_reals(tf.reshape(grid, [-1]))

    def add(total: tf.Tensor, indices: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        return total + tf.reduce_sum(tf.gather(parts, starts + indices) * weights[..., None], -2)

    tail = [tf.shape(footprints[0][0], tf.int64)[-2], 2 if grid.dtype.is_complex else 1]
    total = tf.zeros(_joined(_batch(grid, len(cells), footprints[0][0]), tail), tf.float64)
    return _from_reals(_each_row(add, total, footprints, cells), grid.dtype)


def _each_row(add: Callable, total: tf.Tensor, footprints: list[tuple], cells: list[Any]) -> Any:
    """Call `add(total, flat cells, weights)` for each row of the window, which bounds memory."""
    width = footprints[0][0].shape.as_list()[-1]

    def step(row: tf.Tensor, total: tf.Tensor) -> tf.Tensor:
        (indices, weights), stride = footprints[-1], cells[-1]
        for axis in reversed(range(len(cells) - 1)):
            cell, weight = (tf.gather(a, row % width, axis=-1)[..., None] for a in footprints[axis])
            indices, weights = indices + cell * stride, weights * weight
            row, stride = row // width, stride * cells[axis]
        return add(total, indices, weights)

    return _loop(step, width ** (len(cells) - 1), total)


def _exact(
    source: tf.Tensor,
    points: tf.Tensor,
    shape: list[Any],
    operation: Operation,
    frequencies: tf.Tensor | None,
) -> tf.Tensor:
    """The dense sum, a block of modes at a time."""
    if frequencies is None:
        axes = tf.meshgrid(*(_mode_numbers(n, operation.fft_order) for n in shape), indexing="ij")
        frequencies = tf.reshape(tf.stack(axes, -1), (-1, len(shape)))
    k, size = operation.sign * _float(frequencies), math.prod(shape)
    blocks = (size + _BLOCK - 1) // _BLOCK
    batch = _batch(source, 1 if operation.to_grid else len(shape), points)

    def waves(block: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The modes of a block, which of them exist, and exp(i k·x): (..., M, block)."""
        modes = block * _BLOCK + tf.range(_BLOCK, dtype=tf.int64)
        exists, modes = modes < size, tf.minimum(modes, size - 1)
        x, some = points[..., None, :], tf.gather(k, modes, axis=-2)[..., None, :, :]
        (x_high, x_low), (k_high, k_low) = _split(x), _split(some)
        phases = x_high * k_high, x_low * k_high + x * k_low  # the first is exact
        factors = math.prod(tf.complex(tf.cos(phase), tf.sin(phase)) for phase in phases)
        return modes, exists, math.prod(tf.unstack(factors, points.shape[-1], axis=-1))

    def to_grid(block: tf.Tensor, total: tf.Tensor) -> tf.Tensor:
        sums = tf.reduce_sum(waves(block)[2] * source[..., None], -2)
        return tf.tensor_scatter_nd_update(total, [[block]], _as_reals(sums)[None])

    def to_points(block: tf.Tensor, total: tf.Tensor) -> tf.Tensor:
        modes, exists, factors = waves(block)
        some = _keep(exists, tf.gather(flat, modes, axis=-1))
        return total + tf.reduce_sum(factors * some[..., None, :], -1)

    if not operation.to_grid:
        flat = tf.reshape(source, _joined(tf.shape(source, tf.int64)[: -len(shape)], [size]))
        total = tf.zeros(_joined(batch, tf.shape(points, tf.int64)[-2:-1]), tf.complex128)
        return _loop(to_points, blocks, total)
    total = _loop(to_grid, blocks, tf.zeros(_joined([blocks], batch, [_BLOCK, 2]), tf.float64))
    rows = tf.reshape(_from_reals(total, tf.complex128), _joined([blocks, -1, _BLOCK]))
    rows = tf.reshape(tf.transpose(rows, (1, 0, 2)), _joined([-1, blocks * _BLOCK]))
    return tf.reshape(rows[:, :size], _joined(batch, shape))


def _loop(step: Callable, count: Any, total: tf.Tensor) -> tf.Tensor:
    return tf.while_loop(
        lambda index, _: index < count,
        lambda index, total: (index + 1, step(index, total)),
        (tf.zeros((), tf.int64), total),
        (tf.TensorShape([]), tf.TensorShape(None)),
        parallel_iterations=1,
    )[1]


def _batch(source: tf.Tensor, source_rank: int, points: tf.Tensor) -> tf.Tensor:
    return tf.broadcast_dynamic_shape(
        tf.shape(source, tf.int64)[:-source_rank], tf.shape(points, tf.int64)[:-2]
    )


def _starts(batch: tf.Tensor, cells: list[Any]) -> tf.Tensor:
    """Where each item's grid starts in the flat batch: (..., 1, 1)."""
    return tf.reshape(tf.range(tf.reduce_prod(batch)) * math.prod(cells), _joined(batch, [1, 1]))


def _joined(*parts: Any) -> tf.Tensor:
    return tf.concat([tf.convert_to_tensor(part, tf.int64) for part in parts], 0)


def _as_reals(array: tf.Tensor) -> tf.Tensor:
    if array.dtype.is_complex:
        return tf.stack([tf.math.real(array), tf.math.imag(array)], -1)
    return array[..., None]


def _from_reals(parts: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    return tf.complex(parts[..., 0], parts[..., 1]) if dtype.is_complex else parts[..., 0]


def _float(value: Any) -> tf.Tensor:
    return tf.cast(value, tf.float64) if tf.is_tensor(value) else tf.constant(value, tf.float64)


def _keep(mask: tf.Tensor, array: tf.Tensor) -> tf.Tensor:
    return tf.where(mask, array, tf.zeros((), array.dtype))


def _finite(sets: tf.Tensor) -> tf.Tensor:
    return tf.reduce_all(tf.math.is_finite(sets), (-2, -1))
