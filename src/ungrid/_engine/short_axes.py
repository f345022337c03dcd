"""Types 1 and 2 whose short axes are summed exactly, with no window and no fine grid.

A wave is a factor for the short axes times one for the others. So each mode of the short axes is a
transform on the others, of the values times that mode's factor: a part. Parts share one table.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ungrid._backends.contract import Builder
from ungrid._backends.views import View
from ungrid._base.operation import Operation, Shape

from .methods import Method
from .point_sets import Sets, each_sum
from .tabled import apply_table

# Items and sets run together up to this many values and modes in their parts.
_FLIGHT = 1 << 22


def apply(
    builder: Builder,
    source: View,
    sets: Sets,
    table: View,
    out: View,
    shape: Shape,
    method: Method,
    operation: Operation,
) -> None:
    dim, count = len(shape), sets.points.shape[-2]
    tails = (1, dim) if operation.to_grid else (dim, 1)
    batch = out.shape[: -tails[1]]
    # Sets that read the same modes share their parts.
    modes = (out if operation.to_grid else source).size / math.prod(batch)
    most = max(int(_FLIGHT / (count * math.prod(method.summed_shape(shape)) + modes)), 1)
    for cuts in _blocks(batch, most):
        own = Sets(_cut(sets.points, cuts, 2), _cut(sets.lengths, cuts, 0), None)
        data = _cut(source, cuts, tails[0]), _cut(out, cuts, tails[1])
        values, grid = data if operation.to_grid else data[::-1]
        with builder.temporaries():
            _apply_block(builder, values, own, _cut(table, cuts, 1), grid, shape, method, operation)


def _apply_block(
    builder: Builder,
    values: View,
    sets: Sets,
    table: View,
    grid: View,
    shape: Shape,
    method: Method,
    operation: Operation,
) -> None:
    """It writes `grid` or `values`, by the direction."""
    chosen, short, count = method.parameters, method.summed_shape(shape), values.shape[-1]
    assert chosen
    dtype = np.dtype("D") if chosen.double else grid.dtype
    rank, modes = grid.ndim - len(shape), math.prod(short)
    order = sorted(range(len(shape)), key=lambda axis: axis in method.axes)
    grid = grid.transpose(*range(rank), *[rank + axis for axis in order])
    batch = grid.shape[:rank] if operation.to_grid else values.shape[:-1]
    parts = builder.empty((*batch, modes, count), dtype)

    def transform(source: View, out: View) -> None:
        plain = operation._replace(real=False)
        apply_table(
            builder, source, table[..., None, :], out, count, len(method.axes), chosen, plain
        )

    def pass_over_points(source: View, out: View) -> None:
        for own, *rows in each_sum(builder, sets, source, out, 0, operation):
            whole, split = rows if operation.to_grid else rows[::-1]
            builder.sum_short_axes(own.points, own.lengths, whole, split, short, operation)

    in_parts = *grid.shape[:rank], modes, *chosen.shape
    if operation.to_grid:
        pass_over_points(builder.dense(values, dtype), parts.reshape(*batch, -1))
        result = (
            grid if grid.is_contiguous and grid.dtype == dtype else builder.empty(grid.shape, dtype)
        )
        transform(parts, result.reshape(*in_parts))
        if result is not grid:
            builder.copy(result, grid)
    else:
        transform(builder.dense(grid, dtype).reshape(*in_parts), parts)
        result = values if values.dtype == dtype else builder.empty(values.shape, dtype)
        pass_over_points(parts.reshape(*batch, -1), result)
        if result is not values:
            builder.copy(result.real if operation.real else result, values)


def _blocks(batch: Shape, most: int) -> Iterator[tuple[slice, ...]]:
    """Cut a batch into blocks of at most so many entries, each contiguous in memory."""
    steps = [min(max(most // math.prod(batch[axis + 1 :]), 1), n) for axis, n in enumerate(batch)]
    starts = [range(0, size, step) for size, step in zip(batch, steps, strict=True)]
    for firsts in itertools.product(*starts):
        yield tuple([slice(at, at + step) for at, step in zip(firsts, steps, strict=True)])


def _cut(view: View | None, cuts: tuple[slice, ...], tail: int) -> Any:
    """The block of a view whose batch axes, all but its last `tail`, broadcast."""
    if view is None:
        return None
    sizes = view.shape[: view.ndim - tail]
    own = zip(cuts[len(cuts) - len(sizes) :], sizes, strict=True)
    return view[tuple([cut if size > 1 else slice(None) for cut, size in own])]
