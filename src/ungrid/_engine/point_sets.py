"""The point sets of a call, and a walk through them for the methods that do not batch them."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ungrid._backends.contract import Builder
from ungrid._backends.views import View
from ungrid._base.operation import Operation, Shape

# Threads share a set that takes more scratch than this; below it, each does better on its own set.
_SMALL_SET_BYTES = 1 << 24
# Most bytes of scratch for the sets in flight.
_FLIGHT_BYTES = 1 << 28
# The items that a backend takes in one group, at the least, unless they are large.
_ITEMS_IN_GROUP = 16


class Sets(NamedTuple):
    """Contiguous views with the same batch axes."""

    points: View  # (..., M, d)
    lengths: View | None  # (...)
    frequencies: Any  # (..., L, d), which stand in for the modes, or None

    def flattened(self, builder: Builder) -> "Sets":
        """With one batch axis, and the lengths as int64."""
        points, lengths, frequencies = self
        total = math.prod(points.shape[:-2])
        return Sets(
            points.reshape(total, *points.shape[-2:]),
            None if lengths is None else builder.dense(lengths.reshape(total), np.int64),
            None if frequencies is None else frequencies.reshape(total, *frequencies.shape[-2:]),
        )

    def with_length_axis(self) -> "Sets":
        """Of flattened sets, so that one set's length is a view (1,)."""
        return self._replace(lengths=_reshaped(self.lengths, -1, 1))


def each_set(
    builder: Builder,
    sets: Sets,
    table: View | None,
    source: View,
    out: View,
    numbers: np.ndarray,
    scratch_bytes: int,
    operation: Operation,
) -> Iterator[tuple[Sets, Any, View, View]]:
    """Repeat the steps added meanwhile for the sets of these `numbers`, as `Builder.each_of` does.

    For `source` (..., N) and `out` (..., K) it yields a set, its row of `table`, the items that go
    with it as (items, N), and the (items, K) to write. All are contiguous. A set's length has an
    axis of 1. One item takes about `scratch_bytes`.
    """
    rank, batch = out.ndim - 1, sets.points.shape[:-2]
    varying = [axis for axis, size in enumerate(batch, rank - len(batch)) if size != 1]
    order = *varying, *[axis for axis in range(rank) if axis not in varying], rank
    sizes, total = [out.shape[axis] for axis in varying], math.prod(batch)
    data = [view.broadcast_to((*out.shape[:-1], view.shape[-1])) for view in (source, out)]
    own = *sets.flattened(builder).with_length_axis(), _reshaped(table, total, -1)
    views = [None if view is None else view.reshape(*sizes, *view.shape[1:]) for view in own]
    views += [view.transpose(*order) for view in data]

    indices = np.transpose(np.unravel_index(numbers, sizes)) if sizes else np.empty((1, 0), int)
    items = math.prod(out.shape[:-1]) // total
    lanes = side_by_side(items * scratch_bytes, operation)
    # A backend repeats either the sets or the groups of their items, and lists the others.
    parts = indices[:, None] if items > _ITEMS_IN_GROUP * len(indices) else [indices]
    for part in parts:
        for *one, row, given, target in builder.each_of(part, lanes, operation.workers, *views):
            with _as_rows(builder, given, target) as rows:
                yield Sets(*one), row, *rows


def each_sum(
    builder: Builder, sets: Sets, source: View, out: View, scratch_bytes: int, operation: Operation
) -> Iterator[tuple[Sets, View, View]]:
    """`each_set` for an exact sum, unless the builder takes all sets at once."""
    if builder.sums_sets_together and operation.method == "fast":
        lengths = None if sets.lengths is None else builder.dense(sets.lengths, np.int64)
        yield sets._replace(lengths=lengths), source, out
        return
    each = np.arange(math.prod(sets.points.shape[:-2])), scratch_bytes, operation
    for own, _, items, results in each_set(builder, sets, None, source, out, *each):
        yield own, items, results


def side_by_side(scratch_bytes: int, operation: Operation) -> int:
    """How many sets may run at once, if each takes about so much scratch."""
    if operation.max_batch or scratch_bytes > _SMALL_SET_BYTES:
        return 1
    return _FLIGHT_BYTES // max(scratch_bytes, 1)


def each_part(
    builder: Builder, source: View, batch: Shape, out: View
) -> Iterator[tuple[Shape, View, View]]:
    """For any `batch` of sets, one by one: each index into it, its items and its results."""
    rank = out.ndim - 1
    source = source[(None,) * (rank + 1 - source.ndim)]
    for index in np.ndindex(batch):
        own = [slice(i, i + 1) if n > 1 else slice(None) for i, n in zip(index, batch, strict=True)]
        cuts = [slice(None)] * (rank - len(batch)) + own
        shared = (cut if n > 1 else slice(None) for cut, n in zip(cuts, source.shape, strict=False))
        with _as_rows(builder, source[tuple(shared)], out[tuple(cuts)]) as rows:
            yield index, *rows


@contextmanager
def _as_rows(builder: Builder, source: View, out: View) -> Iterator[tuple[View, View]]:
    """Both with one batch axis, by way of copies if they must be."""
    with builder.temporaries():
        items = builder.dense(source)
        result = out if out.is_contiguous else builder.empty(out.shape, out.dtype)
        yield items.reshape(-1, items.shape[-1]), result.reshape(-1, out.shape[-1])
        if result is not out:
            builder.copy(result, out)


def _reshaped(view: View | None, *shape: int) -> Any:
    return None if view is None else view.reshape(*shape)
