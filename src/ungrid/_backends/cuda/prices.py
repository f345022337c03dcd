"""Picoseconds for the ways that sum some axes exactly, and for the grids beside them.

Each is for one transform of a large batch, in complex64, and is rounded from times on an H200.
Needs no CuPy.
"""

import itertools
import math

from ungrid._base.operation import Shape
from ungrid._parameters import Parameters

from . import rates
from .layout import COST_MODEL, ceil_div
from .source import PRODUCT_TILE

# One line of a tile in product.cuh, and the lines that a tile costs beside its own.
_LINE_TIME, _TILE_LINES = 350, 12
# A wave and a value in short_axes.cu, and moving one complex number.
_WAVE_TIME, _MOVE_TIME = 8, 6
# The blocks of a gridded transform, and those of its interpolation alone, however small.
_TRANSFORM_TIME, _SET_TIME = 10_000, 4000
# Interpolation takes a block for each chunk of the grid, and copies those that hold points. By
# dimension: the cells of a chunk, and the time of that copy.
_BLOCK_TIME, _CHUNKS = 1000, {1: (512, 2000), 2: (512, 1500), 3: (1024, 10_000)}
# The grids' costs are only estimates, so a sum must win by this factor.
_MARGIN = 1.5
# A lone call waits for one team to go through its lines: all points of a type 1, or a share of the
# rows of a type 2. With more than these, that takes longer than the launches of a gridded call.
_MOST_POINTS, _MOST_ROWS = 128, 448
# waves.cuh counts modes in 32 bits, and holds float64's digits for axes up to this long.
_MOST_MODES, _LONGEST_DOUBLE = 2**30, 2**14
# One team goes through all planes of a stack, or all modes of its last axis, however idle the card
# is. By its count of steps, this many take milliseconds. It is also within _LONGEST_DOUBLE.
_MOST_STACK_LINES = 2**14
# Short axes must save this much, since they add launches. Stacks are launched set by set.
_SHORT_AXES_TIME, _STACK_TIME = 1e6, 3e7
# With this many fine cells for each point, reading every window costs less than copying patches.
# Uniform points gain down to about half as many in 3D, but points on a plane lose there.
SPARSE_CELLS = 128
# Neighbouring threads should store this many modes in a row.
_LEAST_RUN = 8


def box_of(shape: Shape) -> tuple[Shape, int]:
    """The box of PRODUCT_TILE modes that covers `shape` with the fewest copies, and their count."""
    sides = [1 << power for power in range(PRODUCT_TILE.bit_length())]
    counts = {
        box: math.prod(map(ceil_div, shape, box))
        for box in itertools.product(sides, repeat=len(shape))
        if math.prod(box) == PRODUCT_TILE and box[-1] >= min(_LEAST_RUN, shape[-1])
    }
    return min(counts.items(), key=lambda entry: entry[1])


def padded_cells(parameters: Parameters) -> int:
    return math.prod(parameters.fine_shape)


def gridded_time(parameters: Parameters, count: int) -> float:
    return _TRANSFORM_TIME + COST_MODEL.cost(parameters, count)


def exact_time(whole: Parameters, shape: Shape, count: int) -> float:
    """Of a type 1, in place of the grid `whole`."""
    is_too_long = whole.double and max(shape) > _LONGEST_DOUBLE
    if count > _MOST_POINTS or math.prod(shape) > _MOST_MODES or is_too_long:
        return math.inf
    return _MARGIN * _product_time(whole, box_of(shape)[1], count)


def suits_shared_grid(whole: Parameters, shape: Shape, count: int) -> bool:
    """Whether an exact type 2 is no slower for sets that read the same modes, and share an FFT."""
    (cells, copy_time), rows = _CHUNKS[len(whole.shape)], box_of(shape)[1]
    chunks = ceil_div(padded_cells(whole), cells)
    points_time = COST_MODEL.cost(whole, count) - COST_MODEL.cost(whole, 0)
    set_time = _SET_TIME + points_time + chunks * _BLOCK_TIME + min(chunks, count) * copy_time
    return rows <= _MOST_ROWS and _product_time(whole, count, rows) < set_time


def short_axes_time(rest: Parameters, parts: int, count: int) -> float:
    """For so many `parts`, one for each mode of the summed axes, on grids of the `rest`."""
    passes = count * _WAVE_TIME * _slowness(rest) + math.prod(rest.shape) * _MOVE_TIME
    return _SHORT_AXES_TIME + _MARGIN * parts * (gridded_time(rest, count) + passes)


def stack_time(plane: Parameters, planes: int, size: int, count: int) -> float:
    """Of so many `planes` on grids like `plane`, with `size` modes along the last axis."""
    if max(size, planes) > _MOST_STACK_LINES:
        return math.inf
    strips = ceil_div(math.prod(plane.shape), PRODUCT_TILE)
    both_ways = _product_time(plane, size, planes), _product_time(plane, planes, size)
    return _STACK_TIME + planes * gridded_time(plane, count // planes) + strips * max(both_ways)


def _product_time(parameters: Parameters, places: int, lines: int) -> float:
    tiles = ceil_div(places, PRODUCT_TILE)
    return tiles * (lines + _TILE_LINES) * _LINE_TIME * _slowness(parameters)


def _slowness(parameters: Parameters) -> float:
    """Of arithmetic. As in the cost model, all that float64 does counts half."""
    return rates.double_ratio() / rates.MEASURED_RATIO if parameters.double else 1
