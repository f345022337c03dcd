"""Nanoseconds for the ways that sum some axes exactly, and for the grids beside them.

They are fitted to `python -m benchmarks corners`, on one core with AVX2. Needs no Numba.
"""

import math

from ungrid._base.operation import Shape
from ungrid._parameters import Parameters

from .layout import TILE_BITS, grid_time, point_time

# One complex multiply-add in float64, one sine and cosine, and moving one complex number.
TERM_TIME, WAVE_TIME, _MOVE_TIME = 0.25, 3.0, 1.5
# Few points mostly come with several items, which share their waves.
_SHARED_WAVES = 3
# The steps of a gridded transform, and sorting one point.
_STEPS_TIME, _SORT_TIME = 3000, 15
# Starting on a set, and on each of its tiles, however empty.
_SET_TIME, _TILE_TIME = 250, 40
# Sets that read the same modes share an FFT, but nothing of an exact sum, and the choice may not
# look at the batch. So a type 2 is summed only if that would lose at most this factor there.
# Any less, and 40 points would read 16³ modes of their own by an FFT, in four times as long.
_MOST_LOSS = 4
# `mirrors` takes this many points at once: the time for their wave, for a pair of modes in two
# rows, and for the end of those rows.
_LANES, _LANES_WAVE_TIME, _PAIRS_TIME, _ROWS_TIME = 8, 16, 1.9, 5
# It sums this many pairs on their own first, so that a float32 sum keeps its digits.
MIRRORED_RUN = 32


def padded_cells(parameters: Parameters) -> int:
    """Of the fine grid with its margins, which outweigh it where an axis is short."""
    return math.prod([cells + parameters.width for cells in parameters.fine_shape])


def _fft_time(parameters: Parameters) -> float:
    margins = padded_cells(parameters) - math.prod(parameters.fine_shape)
    return grid_time(parameters) + margins * _MOVE_TIME


def gridded_time(parameters: Parameters, count: int) -> float:
    return _STEPS_TIME + count * point_time(parameters) + _fft_time(parameters)


def suits_shared_grid(whole: Parameters, shape: Shape, count: int) -> bool:
    """Whether an exact type 2 beats a grid for each set, and loses little to a shared one."""
    fine = whole.fine_shape
    sides = zip(fine, TILE_BITS[len(fine)][-len(fine) :], strict=True)
    tiles = math.prod([-(-cells >> bits) for cells, bits in sides])
    shared = _SET_TIME + tiles * _TILE_TIME + count * (_SORT_TIME + point_time(whole))
    return mirrored_time(shape, count) < min(shared + _fft_time(whole), _MOST_LOSS * shared)


def exact_time(whole: Parameters, shape: Shape, count: int) -> float:
    """Of a type 1."""
    cells, waves = math.prod(shape), math.prod(shape[:-1]) + shape[-1]
    return cells * _MOVE_TIME + count * (cells * TERM_TIME + waves * WAVE_TIME / _SHARED_WAVES)


def mirrored_axes(shape: Shape) -> list[int]:
    """Only the last two are paired, so those of one mode go first. That moves no mode."""
    return sorted(range(len(shape)), key=lambda axis: shape[axis] > 1)


def mirrored_time(shape: Shape, count: int) -> float:
    """Of the exact sum of a type 2 in single precision, for one set and one item."""
    planes, rows, columns = (1, 1, *[shape[axis] for axis in mirrored_axes(shape)])[-3:]
    row_pairs, pairs = (rows + 1) // 2, (columns + 1) // 2
    runs = -(-pairs // MIRRORED_RUN)
    waves = pairs + runs * (row_pairs + 2 * planes * -(-row_pairs // MIRRORED_RUN))
    sums = planes * row_pairs * (pairs * _PAIRS_TIME + runs * _ROWS_TIME)
    return _SET_TIME + -(-count // _LANES) * (sums + waves * _LANES_WAVE_TIME)


def short_axes_time(rest: Parameters, parts: int, count: int) -> float:
    """For so many `parts`, one for each mode of the summed axes, on grids of the `rest`."""
    passes = count * (WAVE_TIME + _MOVE_TIME) + math.prod(rest.shape) * _MOVE_TIME
    return _STEPS_TIME + parts * (gridded_time(rest, count) - _STEPS_TIME + passes)
