"""Nanoseconds for the ways that sum some axes exactly, and for the grids beside them.

They are fitted to `python -m benchmarks corners`, on one core with AVX2. Needs no Numba.
"""

import math

from ungrid._base.operation import Shape
from ungrid._parameters import Parameters

from .layout import COST_MODEL

# One complex multiply-add in float64, one sine and cosine, and moving one complex number.
TERM_TIME, WAVE_TIME, _MOVE_TIME = 0.25, 3.0, 1.5
# Few points mostly come with several items, which share their waves.
_SHARED_WAVES = 3
# The steps of a gridded transform, and the walk through one set's table, however small.
_STEPS_TIME, _SET_TIME = 3000, 2500
# Sets that read the same modes share an FFT, but nothing of an exact sum, and the choice may not
# look at the batch. So a type 2 is summed only if that would lose at most this factor there.
_MOST_LOSS = 32


def padded_cells(parameters: Parameters) -> int:
    """Of the fine grid with its margins, which outweigh it where an axis is short."""
    return math.prod([cells + parameters.width for cells in parameters.fine_shape])


def gridded_time(parameters: Parameters, count: int) -> float:
    margins = padded_cells(parameters) - math.prod(parameters.fine_shape)
    return _STEPS_TIME + COST_MODEL.cost(parameters, count) + margins * _MOVE_TIME


def suits_shared_grid(whole: Parameters, shape: Shape, count: int) -> bool:
    """Whether an exact type 2 is quick enough for sets that read the same modes."""
    set_time = _SET_TIME + COST_MODEL.cost(whole, count) - COST_MODEL.cost(whole, 0)
    return exact_time(whole, shape, count) < _MOST_LOSS * set_time


def exact_time(whole: Parameters, shape: Shape, count: int) -> float:
    cells, waves = math.prod(shape), math.prod(shape[:-1]) + shape[-1]
    return cells * _MOVE_TIME + count * (cells * TERM_TIME + waves * WAVE_TIME / _SHARED_WAVES)


def short_axes_time(rest: Parameters, parts: int, count: int) -> float:
    """For so many `parts`, one for each mode of the summed axes, on grids of the `rest`."""
    passes = count * (WAVE_TIME + _MOVE_TIME) + math.prod(rest.shape) * _MOVE_TIME
    return _STEPS_TIME + parts * (gridded_time(rest, count) - _STEPS_TIME + passes)
