"""Interpolate the fine grid at the points. Each value has one owner, so any order will do."""

from typing import Any, NamedTuple

from ..compiler.trace import Buffer, Value, Variable, constant, fma, lesser, loop, when
from ..compiler.vectors import totals
from ..views import View
from . import layout, merging
from .copies import touch
from .grid import Footprint
from .runtime.arguments import Private
from .runtime.steps import Steps
from .runtime.worker import Worker
from .stage import Stage
from .tiles import PointSet, Walk, describe, tile_origin
from .window import BLOCK, BURST, Block, Memory, prefetch_rows


class _Reading(NamedTuple):
    """Views and ints outside a kernel, and Buffers and Values inside."""

    table: Any
    walk: Walk
    grids: Any
    pitches: tuple[Any, ...]
    out: Any
    window: Memory
    products: Any
    sets: Any
    items: Any
    all_items: Any


def interp(
    builder: Steps, stage: Stage, table: View, grids: View, out: View, all_items: int
) -> None:
    """Write `out` (pairs, sets, items, M), a part of `all_items`, from grids (pairs, items)."""
    (pairs, sets, items, count), f = out.shape, stage.footprint
    geometry, time = layout.geometry(stage.parameters, count), out.size * stage.point_time
    walk = describe(geometry, table.shape[-1], count)
    products, pitches = Private(_together(f) * f.lanes, f.dtype), stage.storage.pitches
    call = _Reading(
        table, walk, grids, pitches, out, stage.window, products, sets, items, all_items
    )
    touch(builder, out)
    if merger := merging.merger(geometry, sets, count, all_items):
        constants, jobs = (f, geometry.words), pairs * walk.tiles * -(-sets // merging.SETS)
        builder.step(_interp_merged, constants, jobs, time, uneven=True, call=call, merger=merger)
    else:
        builder.step(_interp, f, pairs * sets * walk.pieces, time, uneven=True, call=call)


def _interp(f: Footprint, worker: Worker, call: _Reading) -> None:
    walk, sets = call.walk, call.sets
    call.products.clear(call.products.size)
    for job in worker.jobs():
        # Sets that read one grid take each tile together, while it is in the cache.
        number, piece = job // (walk.pieces * sets) * sets + job % sets, job // sets % walk.pieces
        points = PointSet(call.table, walk, number)
        points.check(worker)
        with when(piece == 0):
            _clear_padding(f, call, number)
        _read_tile(f, call, number, points, *points.piece(piece))


def _interp_merged(
    constants: tuple[Footprint, int], worker: Worker, call: _Reading, merger: merging.Merger
) -> None:
    """A job is one tile of a run of sets."""
    (f, words), walk = constants, call.walk
    runs = (call.sets + (merging.SETS - 1)) // merging.SETS
    call.products.clear(call.products.size)
    for job in worker.jobs():
        tile, pair, run = job % walk.tiles, job // walk.tiles // runs, job // walk.tiles % runs
        lead = pair * call.sets + run * merging.SETS
        sets = lead, lesser(lead + merging.SETS, (pair + 1) * call.sets)
        for points in merging.merged(f.dim, words, worker, merger, call.table, walk, sets, tile):
            _read_tile(f, call, lead, points, tile, 0, points.length)
        with when(tile == 0):
            for number in loop(*sets):
                _clear_padding(f, call, number)


def _clear_padding(f: Footprint, call: _Reading, number: Value) -> None:
    length, count = PointSet(call.table, call.walk, number).length, call.walk.count
    for row in loop(number * call.all_items, number * call.all_items + call.items):
        call.out.after((row * count + length) * f.parts).clear((count - length) * f.parts)


def _read_tile(
    f: Footprint,
    call: _Reading,
    number: Value,
    points: PointSet,
    tile: Value,
    first: Any,
    end: Value,
) -> None:
    """Write the values of some records of a tile, in the set of this `number`."""
    (pitch, plane, grid_size), walk, products = call.pitches, call.walk, call.products
    own = call.out.after(number * call.all_items * walk.count * f.parts)
    z, y, x = tile_origin(walk, tile, layout.TILE_BITS[f.dim])
    corner = number // call.sets * call.items * grid_size + z * plane + y * pitch + x * f.parts
    for start in loop(first, end, BLOCK):
        block = Block(f, call.window, points, walk, start, end)
        block.evaluate()
        block.locate(pitch, plane)
        for item in block.items(own, call.items):
            grid = call.grids.after(corner + item.number * grid_size)
            for lead in loop(0, block.size, _together(f)):
                for burst in range(0, _together(f), BURST):
                    item.prefetch(lead + burst)
                for p in loop(lead, lesser(lead + _together(f), block.size)):
                    rows = grid.after(block.at(p))
                    prefetch_rows(f, rows, pitch, plane)
                    product = _weigh(f, block, p, rows, pitch, plane)
                    products.store((p - lead) * f.lanes, product)
                _store_totals(f, block, lead, products, item.values)


def _together(f: Footprint) -> int:
    """Points whose vectors are summed across together."""
    return max(BURST, f.cells)


def _store_totals(f: Footprint, block: Block, lead: Value, products: Buffer, out: Buffer) -> None:
    """Points past the block's end go first, so that its last point overwrites them."""
    for first in reversed(range(0, _together(f), f.cells)):
        sums = totals([products.load((first + n) * f.lanes, f.lanes) for n in range(f.cells)])
        for n in reversed(range(f.cells)):
            value = sums.shuffle(range(n * f.parts, (n + 1) * f.parts))
            out.store(block.index(lead + first + n) * f.parts, value)


def _weigh(f: Footprint, block: Block, p: Value, rows: Buffer, pitch: Value, plane: Value) -> Value:
    """The footprint times its weights, summed to one vector."""

    def along(axis: int, first: Buffer) -> list[Value]:
        """A row: the sum over this axis and the next, short of x."""
        if axis == f.dim - 1:
            return [first.load(i * f.lanes, f.lanes) for i in range(f.vectors)]
        is_y = axis == f.dim - 2
        # Adding to -0 changes no bit, so the first term needs only a multiplication.
        sums = [Variable(constant(-0.0, rows.element, f.lanes)) for _ in range(f.vectors)]
        for cell in f.each_row() if is_y else loop(0, f.width):
            terms = along(axis + 1, first.after(cell * (pitch if is_y else plane)))
            for total, term in zip(sums, terms, strict=True):
                total.value = fma(term, block.weight(p, axis, cell), total.value)
        return [total.value for total in sums]

    product = constant(-0.0, rows.element, f.lanes)
    for term, weights in zip(along(0, rows), block.row(p), strict=True):
        product = fma(term, weights, product)
    return product
