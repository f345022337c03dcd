"""Launch few_points.cu and short_axes.cu: types 1 and 2 that sum all axes exactly, or some.

The batch axes of the sets and of the source broadcast to those of the result.
"""

import math
import struct
from typing import Any

import numpy as np

from ungrid._base.operation import SINGLE_LIMIT, Operation, Shape, is_below

from ..views import View
from . import direct
from . import source as sources
from .kernels import Kernel
from .layout import ceil_div
from .prices import box_of
from .source import BATCH_AXES, MOST_TEAMS, PASS_THREADS, PRODUCT_TILE
from .steps import Steps

_MOST_BLOCKS = 2**31 - 1
# A team takes at least this many rows, which outweigh the waves of its columns.
_TEAM_ROWS = 32


def sum_modes(
    steps: Steps,
    points: View,
    length: View | None,
    source: View,
    out: View,
    shape: Shape,
    operation: Operation,
) -> None:
    if operation.method != "fast":
        direct.sum_modes(steps, points, length, source, out, shape, operation)
        return
    double = out.dtype.char in "dD" or is_below(operation.tol, SINGLE_LIMIT)
    dtype, text = np.dtype("D" if double else "F"), sources.few_points(len(shape), double)
    box, rows = box_of(shape)
    if operation.to_grid:
        kernel, places = Kernel(text, "few_to_modes", 2 * PRODUCT_TILE), rows
    else:
        teams = min(max(rows // _TEAM_ROWS, 1), MOST_TEAMS)
        kernel, places = Kernel(text, "few_to_points", 2 * PRODUCT_TILE, teams), out.shape[-1]
    with steps.temporaries():
        result = out if out.dtype == dtype else steps.empty(out.shape, dtype)
        views = points, length, steps.dense(source, dtype), result
        _launch(steps, kernel, ceil_div(places, PRODUCT_TILE), _modes(shape, box, operation), views)
        if result is not out:
            steps.copy(result if out.dtype.kind == "c" else result.real, out)


def sum_short_axes(
    steps: Steps,
    points: View,
    length: View | None,
    values: View,
    parts: View,
    shape: Shape,
    operation: Operation,
) -> None:
    text = sources.short_axes(len(shape), values.dtype.char == "D")
    source, out = (values, parts) if operation.to_grid else (parts, values)
    _launch(
        steps,
        Kernel(text, "sum_short_axes", PASS_THREADS),
        ceil_div(values.shape[-1], PASS_THREADS),
        _modes(shape, (1,) * len(shape), operation),
        (points, None, source, out),
        to_grid=operation.to_grid,
    )


def _modes(shape: Shape, box: Shape, operation: Operation) -> bytes:
    """struct Modes."""
    boxes, scale = [*map(ceil_div, shape, box)], math.prod(shape) ** -0.5 if operation.ortho else 1
    numbers = operation.sign, bool(operation.fft_order), math.prod(boxes), *shape, *box, *boxes
    return struct.pack(f"d{len(numbers)}i", scale, *numbers)


def _launch(
    steps: Steps, kernel: Kernel, blocks: int, modes: bytes, views: tuple, **others: Any
) -> None:
    """So many `blocks` for each transform. The `views` are points, lengths, source and result."""
    batch = views[-1].shape[:-1]
    whole: list[Any] = [
        None if view is None else view.broadcast_to((*batch, *view.shape[view.ndim - tail :]))
        for view, tail in zip(views, (2, 0, 1, 1), strict=True)
    ]
    points, lengths, source, out = whole
    strides = [(0,) * len(batch) if view is None else view.strides for view in whole[:-1]]
    axes = [axis for axis in zip(batch, *strides, strict=False) if axis[0] > 1][::-1]
    if len(axes) > BATCH_AXES or blocks * math.prod(batch) > _MOST_BLOCKS:
        middle = len(out) // 2
        for cut in (slice(middle), slice(middle, None)) if middle else (0,):
            part = tuple([None if view is None else view[cut] for view in whole])
            _launch(steps, kernel, blocks, modes, part, **others)
        return
    arrays = (points, points.shape[-2], points.itemsize == 8), lengths, source, out
    walk = len(axes), *axes, *[(1, 0, 0, 0)] * (BATCH_AXES - len(axes))
    transforms = *arrays, out.shape[-1], blocks, *walk
    steps.launch(kernel, blocks * math.prod(batch), 1, modes=modes, transforms=transforms, **others)
