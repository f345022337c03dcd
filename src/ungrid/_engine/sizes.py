"""What follows from the shapes of a call alone: its parameters, its table and its result."""

import math
from typing import Any, Literal

import numpy as np

from ungrid._backends.cuda import rates
from ungrid._base.operation import Device, Operation, Shape, is_window
from ungrid._parameters import Parameters, choose
from ungrid._parameters.extents import BOUNDS_WORDS

from . import type3
from .backends import LAYOUTS
from .batch import broadcast_shapes
from .methods import EXACT, Method, are_planes_cheaper, choose_method

# "any" is for a table that is made wherever it is used, but whose length must be known before.
Maker = Device | Literal["any"]

# A stored graph may hold a table of another device or release, and reading a GPU's words to find
# that out would mean waiting for it. So a table's length says who made it: it is this many words
# past a multiple of _PERIOD. Take new numbers when a layout or the choice of parameters changes.
_MARKS: dict[Maker, int] = {"cpu": 20, "cuda": 16, "any": 24}
_PERIOD = 64
# Added for cards with slow float64, whose cost model makes other choices. It is past every
# mark, so that a mark can still be read beside it.
_SLOW_MARK = _PERIOD // 2
# A smaller table is in memory that the C library reuses, which is quicker than fresh pages.
_MANY_POINTS = 1 << 21
# Past the first, the modes of a type 1 weigh little beside its table. Past the second, the table of
# a type 2 weighs little beside its grid.
_POINTS_A_MODE, _MODES_A_POINT = 4, 2


def method(device: Device, shape: Shape, count: int, operation: Operation) -> Method:
    """What runs `operation` on `count` points, unless they are a stack. A type 3 has none."""
    if operation.method in ("exact", "extents") or operation.extents or 0 in shape or count == 0:
        return EXACT
    if operation.method == "fast":
        return choose_method(device, shape, count, operation)
    sizes = shape, count, operation.tol, operation.oversampling
    return Method(
        (*range(len(shape)),), choose(LAYOUTS[device].COST_MODEL, operation.method, *sizes)
    )


def tabled(device: Device, shape: Shape, count: int, operation: Operation) -> Method:
    """The method that the table is made for. Both ways share it, or do without."""
    return method(device, shape, count, operation._replace(to_grid=False))


def parameters(device: Device, shape: Shape, count: int, operation: Operation) -> Parameters | None:
    """Those of the table, or of a stack's planes; None if there is no grid, or for a type 3."""
    if is_stack(device, shape, count, operation):
        shape, count = shape[:-1], count // operation.planes
    return tabled(device, shape, count, operation).parameters


def is_stack(device: Device, shape: Shape, count: int, operation: Operation) -> bool:
    """Whether the planes run one by one. Elsewhere the points of a stack run as any others do."""
    has_planes = bool(operation.planes and count and 0 not in shape)
    return has_planes and are_planes_cheaper(device, shape, count, operation)


def sorts_in_passing(source: Any, points: Any, shape: Shape, operation: Operation) -> bool:
    """Whether the CPU saves memory on these arrays, or their views, if it is given no table."""
    if points.ndim != 2 or (count := points.shape[0]) < _MANY_POINTS:
        return False
    is_one_item = source.ndim == (1 if operation.to_grid else len(shape))
    if not is_one_item or operation.method != "fast" or operation.planes or operation.extents:
        return False
    axes, chosen = method("cpu", shape, count, operation)
    if chosen is None or len(axes) < len(shape) or (chosen.double and source.real.itemsize < 8):
        return False
    modes = math.prod(shape)
    return count <= _POINTS_A_MODE * modes if operation.to_grid else modes <= _MODES_A_POINT * count


def are_alike(first: tuple[Shape, int], second: tuple[Shape, int], operation: Operation) -> bool:
    """Whether the CPU runs two pairs of a shape and a count in the same way, to the byte."""
    for find in (method, tabled):
        one, other = (find("cpu", *sizes, operation) for sizes in (first, second))
        chosen = [each and (each.wider or each) for each in (one.parameters, other.parameters)]
        is_same_sum = chosen[0] is not None or first[0] == second[0]
        if one.axes != other.axes or chosen[0] is not chosen[1] or not is_same_sum:
            return False
    return True


def routes(device: Device, shape: Shape, count: int, operation: Operation) -> list[type3.Route]:
    """What runs a fast type 3: one for all sets, or one for each."""
    return type3.routes(LAYOUTS[device], (count, shape[0]), operation)


def table_size(maker: Maker, shape: Shape, count: int, operation: Operation) -> int:
    """The int32 words in the table of one point set."""
    if operation.method == "extents":
        return BOUNDS_WORDS
    devices = list(LAYOUTS) if maker == "any" else [maker]
    words = max(_words(device, shape, count, operation) for device in devices)
    is_slow = maker != "cpu" and rates.double_ratio() > rates.MEASURED_RATIO
    return words and words + -words % _PERIOD + _MARKS[maker] + is_slow * _SLOW_MARK


def is_own_table(
    words: int, device: Device, shape: Shape, count: int, operation: Operation
) -> bool:
    maker: Maker = "any" if words % _SLOW_MARK == _MARKS["any"] else device
    return words == table_size(maker, shape, count, operation)


def output_shape(source: Shape, points: Shape, shape: Shape, operation: Operation) -> Shape:
    """The shape of the result, from those of the data and the points."""
    if operation.to_grid:
        return (*broadcast_shapes(source[:-1], points[:-2]), *shape)
    return (*broadcast_shapes(source[: -len(shape)], points[:-2]), points[-2])


def output_dtype(source: np.dtype, operation: Operation) -> np.dtype:
    """The dtype of the result, from that of the data."""
    real = operation.real and (is_window(operation) or not operation.to_grid)
    single = source in (np.float32, np.complex64)
    return np.dtype(("f" if single else "d") if real else ("F" if single else "D"))


def _words(device: Device, shape: Shape, count: int, operation: Operation) -> int:
    if operation.extents:
        return max(route.size for route in routes(device, shape, count, operation))
    if is_stack(device, shape, count, operation):
        plane = shape[:-1], count // operation.planes, operation._replace(planes=0)
        return operation.planes * table_size(device, *plane)
    chosen = parameters(device, shape, count, operation)
    return LAYOUTS[device].table_size(chosen, count) if chosen else 0
