"""Build tables on the device: sort the points by bin, then fill in the sections."""

import struct
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ungrid._base.operation import Operation
from ungrid._parameters import SERIES_TERMS, Parameters, transform_series

from ..views import View
from . import source
from .kernels import Kernel
from .layout import WARP, Layout, ceil_div, layout_of, three_axes
from .source import RADIX, SORT_BLOCK, TABLE_THREADS
from .steps import FLAG, Steps

# Up to this many blocks, each sums the digit counts itself, which saves a launch.
_FEW_BLOCKS = 32
# Sets are sorted together up to this many points, which bounds the scratch.
_POINTS_AT_ONCE = 2**24
# Up to this many slices, a whole warp looks for each: more work, but fewer waits for memory.
_FEW_SLICES = 4096


class _Points(NamedTuple):
    """This and the next are the kernels' structs."""

    coordinates: View
    lengths: View | None
    is_double: bool


class _Words(NamedTuple):
    first: View | None
    stride: int


def sort(
    steps: Steps,
    points: View,
    lengths: View | None,
    table: View,
    parameters: Parameters,
    operation: Operation,
) -> None:
    sets, count, _ = points.shape
    layout, text = layout_of(parameters, count), source.sort()
    folding = _folding(parameters, layout)
    entries = max(count, layout.bins + 1, max(layout.modes) // 2 + 1)
    step = _POINTS_AT_ONCE // max(count, SORT_BLOCK) or 1
    for first in range(0, sets, step):
        part = slice(first, first + step)
        given = _Points(
            points[part], None if lengths is None else lengths[part], points.itemsize == 8
        )
        rows = table[part]
        tables = _Words(rows, rows.shape[1])
        with steps.temporaries():
            keys = _sort_by_bin(steps, layout, folding, given, rows)
            steps.launch(
                Kernel(text, "fill_table", TABLE_THREADS),
                ceil_div(entries, TABLE_THREADS),
                len(rows),
                layout=layout.packed,
                folding=folding,
                spectrum=_spectrum(parameters),
                points=given,
                sorted_keys=keys,
                tables=tables,
            )
        lanes = WARP if len(rows) * layout.slice_count <= _FEW_SLICES else 1
        steps.launch(
            Kernel(text, "slice_columns", TABLE_THREADS),
            ceil_div((layout.slice_count + 1) * lanes, TABLE_THREADS),
            len(rows),
            layout=layout.packed,
            lanes=lanes,
            points=given,
            tables=tables,
            flag=FLAG,
        )


def _sort_by_bin(
    steps: Steps, layout: Layout, folding: bytes, points: _Points, table: View
) -> _Words:
    """Put the order in the table, and give the sorted keys."""
    (sets, stride), count = table.shape, layout.count
    blocks = ceil_div(count, SORT_BLOCK)
    counts = steps.empty((sets, RADIX, blocks + 1), np.int32)
    spares = [_Words(steps.empty((sets, count), np.int32), count) for _ in range(2)]
    key_bits = layout.bins.bit_length()  # unusable points get the key `bins`
    passes = ceil_div(key_bits, RADIX.bit_length() - 1)
    bits, summed = ceil_div(key_bits, passes), blocks > _FEW_BLOCKS

    def launch(name: str, own_blocks: int = blocks, /, **arguments: object) -> None:
        steps.launch(Kernel(source.sort(), name, RADIX), own_blocks, sets, **arguments)

    # Passes go to and fro between two pairs of keys and order. The last one ends with the order in
    # its place in the table; until then the positions' section is free to hold keys.
    final = spares[0], _Words(table[0, layout.order :], stride)
    other = _Words(table[0, layout.positions :], stride), spares[1]
    here, there = (other, final) if passes % 2 else (final, other)
    for number in range(passes):
        (keys, order), digit = here, (bits * number, bits)
        if number == 0:
            order = _Words(None, 0)
            given = {"layout": layout.packed, "folding": folding, "points": points}
            launch("find_bins", **given, digit=digit, keys=keys, counts=counts)
        else:
            launch("count_digits", count=count, digit=digit, keys=keys, counts=counts)
        if summed:
            launch("sum_counts", 1 << bits, blocks=blocks, counts=counts)
        moves = {"keys": keys, "order": order, "new_keys": there[0], "new_order": there[1]}
        launch("scatter", count=count, digit=digit, summed=summed, counts=counts, **moves)
        here, there = there, here
    return final[0]


def _folding(parameters: Parameters, layout: Layout) -> bytes:
    """struct Folding."""
    shifts = three_axes(tuple(at - parameters.width / 2 for at in parameters.origin), 0)
    inverses = (1 / cells for cells in layout.cells)
    return struct.pack("6d2i", *shifts, *inverses, layout.dim, bool(parameters.double))


@lru_cache(maxsize=256)
def _spectrum(parameters: Parameters) -> bytes:
    """struct Spectrum. An axis that the grid lacks has the factor 1."""
    one, axes = np.eye(SERIES_TERMS)[0], range(len(parameters.shape))
    if parameters.fine_shape == parameters.shape:
        return np.stack([one] * 3).tobytes()
    series = tuple(transform_series(parameters, axis) for axis in axes)
    return np.stack(three_axes(series, one)).tobytes()
