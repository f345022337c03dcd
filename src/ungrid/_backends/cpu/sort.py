"""A stable sort of the points into tiles, and by cell within each tile that has enough.

Chunks of points are counted, then placed, by any thread. A stable sort has one result, so the
number of chunks does not matter.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ungrid._base.operation import Operation
from ungrid._parameters import Parameters

from ..compiler import jit
from ..compiler.trace import (
    FLOAT64,
    INT32,
    Buffer,
    Value,
    Variable,
    constant,
    constants,
    fma,
    lesser,
    loop,
    select,
    when,
)
from ..compiler.vectors import in_vectors, interleave
from ..program import Status
from ..views import View
from . import layout
from .copies import touch
from .layout import HEADER, MAGIC, TILE_BITS
from .lengths import argument, length_of
from .ordering import Ordering, order_by_cell, ordering
from .records import Axis, encode, fold, make_axis
from .runtime.arguments import Private
from .runtime.steps import Steps
from .runtime.worker import Worker
from .tiles import PointSet, Walk, describe

# Points that are folded, in vectors, before they are counted or placed one by one.
_BLOCK = 128
# Most points in a chunk, so that Ctrl-C is heard.
_CHUNK = 1 << 20
# Chunks for each thread, so that one that comes late holds up nobody.
_SLACK = 4
# Tiles whose counts one job adds up.
_TILES = 128
# Nanoseconds for one point in one pass.
_POINT_TIME = 5
# Words ahead of a tile's latest record that are prefetched: its next cache line.
_AHEAD = 24
# Fewer points in a tile share too few rows to repay their ordering.
_LEAST_ORDERED = 32


class _Record(NamedTuple):
    dim: int
    words: int


class _Block(NamedTuple):
    """A thread's scratch. Each loop over it has a short chain of steps, so that turns overlap."""

    last_points: Any  # those of a block that is not full, since whole vectors are read
    coordinates: Any  # a row for each axis
    folded: Any  # for each axis, the three rows that `fold` gives
    tiles: Any
    records: Any


class _Chunks(NamedTuple):
    """Each chunk has a row of `counts`, with a word for each tile."""

    lengths: Any
    counts: Any
    each: Any  # in a set


def sort(
    builder: Steps,
    points: View,
    lengths: View | None,
    table: View,
    parameters: Parameters,
    operation: Operation,
) -> None:
    sets, count, dim = points.shape
    builder.require(4 * math.prod(parameters.fine_shape))
    geometry, time = layout.geometry(parameters, count), sets * count * _POINT_TIME
    record, walk = _Record(dim, geometry.words), describe(geometry, table.shape[1], count)
    threads = builder.share(operation.workers, 3 * time)
    # No chunk should have fewer points than there are tiles.
    wanted = min(-(-_SLACK * threads // sets), count // walk.tiles) if threads > 1 else 1
    each = max(wanted, -(-count // _CHUNK))
    sides = zip(parameters.fine_shape, parameters.origin, strict=True)
    axes = [make_axis(n, origin, parameters.width, dim) for n, origin in sides]
    touch(builder, table)
    with builder.temporaries():
        counts = builder.empty((sets * each * walk.tiles,), np.int32)
        shared: Any = {"table": table, "walk": walk}
        chunks = _Chunks(argument(lengths), counts, each)
        binning = shared | {
            "chunks": chunks,
            "points": points,
            "axes": tuple(axes),
            "block": _Block(
                last_points=Private(_BLOCK * dim, points.dtype),
                coordinates=Private(_BLOCK * dim, np.float64),
                folded=Private(_BLOCK * 3 * dim, np.int32),
                tiles=Private(_BLOCK, np.int32),
                records=Private(_BLOCK * _padded(record), np.int32),
            ),
        }
        builder.step(_bin, record, sets * each, time, placing=False, **binning)
        if each > 1:
            jobs = sets * -(-walk.tiles // _TILES)
            builder.step(_accumulate, None, jobs, counts.size, chunks=chunks, tiles=walk.tiles)
        builder.step(_list_tiles, None, sets, sets * walk.records, chunks=chunks, **shared)
        builder.step(_bin, record, sets * each, time, placing=True, **binning)
    scratch = ordering(geometry, min(count, layout.SLICE))
    builder.step(_order, record, sets * walk.pieces, time, uneven=True, scratch=scratch, **shared)


def _bin(
    record: _Record,
    worker: Worker,
    table: Buffer,
    walk: Walk,
    chunks: _Chunks,
    points: Buffer,
    axes: tuple[Axis, ...],
    block: _Block,
    placing: Value,
) -> None:
    """Count a chunk's points in each tile, or write its records."""
    for job in worker.jobs():
        point_set, chunk = job // chunks.each, job % chunks.each
        length, is_bad = length_of(chunks.lengths, point_set, walk.count)
        worker.refuse(is_bad, Status.BAD_INPUT)
        own = table.after(point_set * walk.stride)
        records = own.after(walk.records)
        # By now the row before a chunk's counts all earlier chunks, and the last row is zeros.
        before = select(chunk == 0, job + chunks.each, job) - 1
        ranks = chunks.counts.after(select(placing != 0, before, job) * walk.tiles)
        with when(placing == 0):
            ranks.clear(walk.tiles)
        with when(placing != 0):
            _add_row(ranks, own.after(HEADER), 0, walk.tiles)
            used = length * record.words
            first, end = _part(walk.stride - walk.records - used, chunk, chunks.each)
            records.after(used + first).clear(end - first)

        start, end = _part(length, chunk, chunks.each)
        for first in loop(start, end, _BLOCK):
            size = lesser(end - first, _BLOCK)
            own_points = points.after((point_set * walk.count + first) * record.dim)
            worker.refuse(_read_block(record.dim, own_points, size, block), Status.BAD_INPUT)
            later = own_points.after(2 * _BLOCK * record.dim)
            with when(placing == 0):
                _fold_block(record.dim, size, axes, block, later, rows=1)
                _find_tiles(record.dim, walk, size, block)
                for p in loop(0, size):
                    ranks[block.tiles[p]] += 1
            with when(placing != 0):
                has_low_bits = record.words > 1 + record.dim
                _fold_block(record.dim, size, axes, block, later, rows=2 + has_low_bits)
                _find_tiles(record.dim, walk, size, block)
                _make_records(record, first, size, block)
                _place_block(record, size, block, ranks, records)


def _read_block(dim: int, points: Buffer, size: Value, block: _Block) -> Value:
    """Write the coordinates. Gives whether any is not finite."""
    with when(size < _BLOCK):
        block.last_points.clear(_BLOCK * dim)
        block.last_points.copy_from(points, size * dim)
    points, lanes = points.unless(size < _BLOCK, block.last_points), jit.lanes(np.int32)
    probes = [Variable(constant(0, points.element, lanes)) for _ in range(dim)]
    for p in loop(0, size, lanes):
        coordinates = points.load(p * dim, lanes * dim)
        for axis, probe in enumerate(probes):
            x = coordinates.shuffle(range(axis, lanes * dim, dim))
            probe.value = fma(x, 0, probe.value)
            block.coordinates.store(axis * _BLOCK + p, x.to(FLOAT64))
    first, *others = (probe.value for probe in probes)
    return (sum(others, first) != 0).reduce("or") != 0


def _fold_block(
    dim: int, size: Value, axes: tuple[Axis, ...], block: _Block, later: Buffer, rows: int
) -> None:
    """Write the first `rows` of each axis, while a block of `later` points is fetched."""
    lanes = jit.lanes(np.int32)
    for number, axis in enumerate(axes):
        for p in loop(0, size, lanes):
            later.prefetch(number * _BLOCK + p)
            x = block.coordinates.load(number * _BLOCK + p, lanes)
            for row, part in enumerate(fold(x, axis, dim)[:rows]):
                block.folded.store((3 * number + row) * _BLOCK + p, part)


def _find_tiles(dim: int, walk: Walk, size: Value, block: _Block) -> None:
    lanes, sides = jit.lanes(np.int32), (0, walk.tiles_y, walk.tiles_x)[-dim:]
    for p in loop(0, size, lanes):
        tile = constant(0, INT32, lanes)
        for axis, (side, bits) in enumerate(zip(sides, TILE_BITS[dim][-dim:], strict=True)):
            tile = tile * side + (block.folded.load(3 * axis * _BLOCK + p, lanes) >> bits)
        block.tiles.store(p, tile)


def _make_records(record: _Record, first: Value, size: Value, block: _Block) -> None:
    lanes, padded = jit.lanes(np.int32), _padded(record)
    for p in loop(0, size, lanes):
        rows = [block.folded.load(row * _BLOCK + p, lanes) for row in range(3 * record.dim)]
        axes = list(zip(rows[::3], rows[1::3], rows[2::3], strict=True))
        words = encode(record.words, constants(range(lanes), INT32) + (first + p), axes)
        block.records.store(p * padded, interleave((words * 2)[:padded]))


def _place_block(record: _Record, size: Value, block: _Block, ranks: Buffer, out: Buffer) -> None:
    """In one loop, each rank would wait for the address of the record before it."""
    for p in loop(0, size):
        tile = block.tiles[p]
        rank = ranks[tile]
        ranks[tile], block.tiles[p] = rank + 1, rank
        out.prefetch(rank * record.words + _AHEAD)
    for p in loop(0, size):
        at = block.tiles[p] * record.words
        out.store(at, block.records.load(p * _padded(record), record.words))


def _padded(record: _Record) -> int:
    """The words that a record takes in a block: a power of two, which vectors interleave to."""
    return 1 << (record.words - 1).bit_length()


def _part(size: Value, number: Value, parts: Value) -> tuple[Value, Value]:
    return size * number // parts, size * (number + 1) // parts


def _add_row(row: Buffer, other: Buffer, first: Value | int, end: Value) -> None:
    for tile, count in in_vectors(first, end, jit.lanes(np.int32)):
        row.store(tile, row.load(tile, count) + other.load(tile, count))


def _accumulate(_: None, worker: Worker, chunks: _Chunks, tiles: Value) -> None:
    """Add to each chunk's counts those of the chunks before it."""
    jobs = (tiles + (_TILES - 1)) // _TILES
    for job in worker.jobs():
        rows, first = chunks.counts.after(job // jobs * chunks.each * tiles), job % jobs * _TILES
        for at in loop(tiles, chunks.each * tiles, tiles):
            _add_row(rows.after(at), rows.after(at - tiles), first, lesser(first + _TILES, tiles))


def _list_tiles(_: None, worker: Worker, table: Buffer, walk: Walk, chunks: _Chunks) -> None:
    """Write a set's header, starts and slots from its last row of counts, and clear that."""
    for point_set in worker.jobs():
        own, placed, cut = table.after(point_set * walk.stride), Variable(0), Variable(0)
        own.clear(walk.records)
        starts, slots = own.after(HEADER), own.after(HEADER + walk.tiles + 1)
        sizes = chunks.counts.after(((point_set + 1) * chunks.each - 1) * walk.tiles)
        for tile in loop(0, walk.tiles):
            size = sizes[tile]
            placed.value += size
            with when(size > walk.slice_size):
                cut.value += (size + walk.slice_size - 1) // walk.slice_size
            starts[tile + 1], slots[tile + 1] = placed.value, cut.value
        sizes.clear(walk.tiles)
        own[0], own[1], own[2] = MAGIC, placed.value, walk.stamp


def _order(record: _Record, worker: Worker, table: Buffer, walk: Walk, scratch: Ordering) -> None:
    for job in worker.jobs():
        point_set = PointSet(table, walk, job // walk.pieces)
        _, first, end = point_set.piece(job % walk.pieces)
        size, records = end - first, point_set.records(first)
        with when(size >= _LEAST_ORDERED):
            scratch.records.copy_from(records, size * record.words)
            order_by_cell(*record, scratch, size, records)
