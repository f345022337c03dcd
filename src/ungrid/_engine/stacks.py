"""Types 1 and 2 of a stack: points in equal runs, each of which shares its last coordinate.

Each run is a plane, with a transform of its own on the leading axes. The last axis is then an exact
sum between its modes and the planes' heights. A set's table holds those of its planes in order.
"""

import math
from collections.abc import Callable

import numpy as np

from ungrid._backends.contract import Builder
from ungrid._backends.views import View
from ungrid._base.operation import SINGLE_LIMIT, Operation, Shape, is_below

from . import sizes
from .point_sets import Sets, each_set

# Without `max_batch`, items run together up to this many modes of their planes.
_FLIGHT = 1 << 22
# A longer sum along the last axis may round by more than SINGLE_LIMIT in float32.
_MOST_SINGLE_TERMS = 1024


def sort(
    builder: Builder,
    sets: Sets,
    table: View,
    shape: Shape,
    operation: Operation,
    sort_planes: Callable[..., None],
) -> None:
    """For flattened sets, and their `table` (sets, words)."""
    numbers, views = np.arange(len(table))[:, None], (*sets.with_length_axis(), table)
    for *own, row in builder.each_of(numbers, 1, operation.workers, *views):
        planes, _ = _cut(builder, Sets(*own), operation.planes, True)
        tables = _tables(builder, planes, row, shape, operation)
        sort_planes(builder, planes, tables, shape[:-1], operation._replace(planes=0))
        builder.fill(row[tables.size :], 0)


def apply(
    builder: Builder,
    source: View,
    sets: Sets,
    table: View,
    out: View,
    shape: Shape,
    operation: Operation,
    apply_planes: Callable[..., None],
) -> None:
    """The modes are flattened into one axis."""
    count, pixels, flat = operation.planes, math.prod(shape[:-1]), operation._replace(planes=0)
    modes_dtype = (out if operation.to_grid else source).dtype
    is_long = (count if operation.to_grid else shape[-1]) > _MOST_SINGLE_TERMS
    dtype = np.dtype("D") if is_long or is_below(operation.tol, SINGLE_LIMIT) else modes_dtype
    method = sizes.method(builder.device, shape[:-1], sets.points.shape[-2] // count, flat)
    step = operation.max_batch or max(_FLIGHT // (count * pixels), 1)
    each = np.arange(math.prod(sets.points.shape[:-2])), 16 * count * pixels, operation
    for own, row, items, results in each_set(builder, sets, table, source, out, *each):
        planes, heights = _cut(builder, own, count, method.sums(shape[:-1]))
        tables = _tables(builder, planes, row, shape, operation)
        for first in range(0, len(items), step):
            given, wanted = items[first : first + step], results[first : first + step]
            size = len(given)
            with builder.temporaries():
                grids = builder.empty((size, count, *shape[:-1]), modes_dtype)
                if operation.to_grid:
                    values = given.reshape(size, count, -1)
                    apply_planes(builder, values, planes, tables, grids, shape[:-1], flat)
                    _sum_planes(builder, heights, grids, wanted, dtype, operation)
                else:
                    _sum_planes(builder, heights, given, grids, dtype, operation)
                    values = wanted.reshape(size, count, -1)
                    apply_planes(builder, grids, planes, tables, values, shape[:-1], flat)


def _sum_planes(
    builder: Builder, heights: View, source: View, out: View, dtype: np.dtype, operation: Operation
) -> None:
    """Between the planes' modes and the stack's, in this `dtype`."""
    result = out if out.dtype == dtype else builder.empty(out.shape, dtype)
    planes, modes = (builder.dense(source, dtype), result)[:: 1 if operation.to_grid else -1]
    planes = planes.reshape(len(out), len(heights), -1)
    builder.sum_planes(heights, planes, modes.reshape(len(out), planes.shape[-1], -1), operation)
    if result is not out:
        builder.copy(result, out)


def _cut(builder: Builder, stack: Sets, planes: int, are_read: bool) -> tuple[Sets, View]:
    """The planes of one set, as sets of the leading axes, and their heights.

    Only points that `are_read` are checked and made contiguous. Otherwise a table stands for them.
    """
    lengths, heights = builder.empty((planes,), np.int64), builder.empty((planes,), np.float64)
    builder.find_planes(stack.points, stack.lengths, lengths, heights, are_read)
    dim = stack.points.shape[-1]
    points = stack.points.reshape(planes, -1, dim)[..., :-1]
    if are_read:
        points = builder.empty(points.shape, points.dtype)
        builder.pick_axes(stack.points, range(dim - 1), points.reshape(-1, dim - 1))
    return Sets(points, lengths, None), heights


def _tables(builder: Builder, planes: Sets, row: View, shape: Shape, operation: Operation) -> View:
    count, plain = planes.points.shape[1], operation._replace(planes=0)
    words = sizes.table_size(builder.device, shape[:-1], count, plain)
    return row[: operation.planes * words].reshape(operation.planes, words)
