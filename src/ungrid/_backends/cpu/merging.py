"""Sparse sets that read one grid, taken tile by tile as if they were one set.

Alone, each leaves its blocks half empty, and finds no rows of the grid in the L1 cache. Merged
records keep their bits, so the values do too.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..compiler.trace import Buffer, Value, Variable, lesser, loop, repeat_while, select, when
from .layout import HEADER, SPARE_RECORDS, Geometry
from .ordering import Ordering, order_by_cell, ordering
from .runtime.arguments import Private
from .runtime.worker import Worker
from .tiles import PointSet, Walk

# Merging pays for so many sets, with fewer points than this in a mean tile, by dimension.
_LEAST_SETS, _SPARSE = 16, {1: 16, 2: 24, 3: 64}
# The most sets in a job.
SETS = 512
# Records that are merged at once: one for each cell of a 3D tile.
_RECORDS = 4096
# Sets ahead whose records are prefetched. Where those start is fetched as far ahead again.
_AHEAD = 4


class Merger(NamedTuple):
    table: Any  # a header, and the records of one tile
    ordering: Ordering
    set_values: Any  # from one set's values to the next one's


def merger(geometry: Geometry, sets: int, count: int, items: int) -> Merger | None:
    """None if it would not pay, or an index would pass 32 bits."""
    is_sparse = count < _SPARSE[geometry.dim] * geometry.tile_count
    if sets < _LEAST_SETS or not is_sparse or SETS * items * count >= 2**31:
        return None
    size = min(_RECORDS, sets * count)
    table = Private(HEADER + (size + SPARE_RECORDS) * geometry.words, np.int32)
    return Merger(table, ordering(geometry, size), items * count)


def merged(
    dim: int,
    words: int,
    worker: Worker,
    own: Merger,
    table: Buffer,
    walk: Walk,
    sets: tuple[Value, Value],
    tile: Value,
) -> Iterator[PointSet]:
    """Inside a kernel: all that a range of sets has in a tile, in parts that are ordered by cell.

    The indices count from the first set's values.
    """
    lead, end = sets
    number, taken, held = Variable(lead), Variable(0), Variable(0)
    for _ in repeat_while(lambda: number.value < end):
        points = PointSet(table, walk, number.value)
        points.check(worker)
        later = PointSet(table, walk, lesser(number.value + _AHEAD, end - 1))
        later.records(later.points(tile)[0]).prefetch(0)
        table.prefetch((number.value + 2 * _AHEAD) * walk.stride + HEADER + tile)

        first, last = points.points(tile)
        left = last - first - taken.value
        size, records = lesser(left, _RECORDS - held.value), points.records(last - left)
        for p in loop(0, size):
            record = own.ordering.records.after((held.value + p) * words)
            record.store(0, records.load(p * words, words))
            record[0] = records[p * words] + (number.value - lead) * own.set_values
        held.value += size
        taken.value = select(size == left, 0, taken.value + size)
        number.value += size == left

        with when((held.value == _RECORDS) | ((number.value == end) & (held.value > 0))):
            own.table[1] = held.value
            together = PointSet(own.table, walk._replace(records=HEADER), 0)
            order_by_cell(dim, words, own.ordering, held.value, together.records(0))
            together.records(held.value).clear(SPARE_RECORDS * words)
            yield together
            held.value = 0
            worker.carry_on()
