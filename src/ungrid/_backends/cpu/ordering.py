"""Order a tile's records by cell, so that neighbours in a table share rows of the grid."""

from typing import Any, NamedTuple

import numpy as np

from ..compiler import jit
from ..compiler.trace import Buffer, Value, Variable, loop, repeat_while
from .layout import SPARE_RECORDS, TILE_BITS, Geometry
from .records import cells_in_tile
from .runtime.arguments import Private

# A word holds a point's bin in this many bits, and its rank within the bin above them.
_KEY_BITS = 16


class Ordering(NamedTuple):
    """A thread's scratch."""

    records: Any  # those to be ordered
    keys: Any
    bins: Any


def ordering(geometry: Geometry, size: int) -> Ordering:
    """For up to `size` records."""
    room, cells = size + SPARE_RECORDS, 1 << sum(geometry.tile_bits)
    return Ordering(*[Private(n, np.int32) for n in (room * geometry.words, room, cells + 1)])


def order_by_cell(dim: int, words: int, scratch: Ordering, size: Value, out: Buffer) -> None:
    """Inside a kernel. It is stable."""
    records, keys, bins = scratch
    cells, lanes = 1 << sum(TILE_BITS[dim]), jit.lanes(np.int32)
    # Few points get coarse bins: the time then follows the points, not the cells. Two cells
    # along x always share their rows.
    coarse = Variable(1)
    for _ in repeat_while(lambda: cells >> coarse.value > 2 * size + 1):
        coarse.value += 1
    records.after(size * words).clear(lanes * words)
    bins.clear((cells >> coarse.value) + 1)
    for p in loop(0, size, lanes):
        keys.store(p, cells_in_tile(records.after(p * words), words, dim, lanes) >> coarse.value)
    for p in loop(0, size):
        key = keys[p]
        rank = bins[key + 1]
        bins[key + 1], keys[p] = rank + 1, rank << _KEY_BITS | key
    total = Variable(0)
    for i in loop(0, cells >> coarse.value):
        total.value += bins[i]
        bins[i] = total.value
    for p in loop(0, size):
        rank = bins[keys[p] & ((1 << _KEY_BITS) - 1)] + (keys[p] >> _KEY_BITS)
        out.store(rank * words, records.load(p * words, words))
