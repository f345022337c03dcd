"""How kernels walk the table: which points a job covers, and where its tile lies."""

from typing import NamedTuple

from ..compiler.trace import Buffer, Number, Value, Variable, lesser, repeat_while, select, when
from ..program import Status
from . import layout
from .layout import HEADER, MAGIC, Geometry
from .runtime.worker import Worker


class Walk(NamedTuple):
    """The numbers that describe a table, as ints outside a kernel and as Values inside."""

    stride: Number  # words for each set
    records: Number  # where they start
    words: Number  # in a record
    tiles: Number
    tiles_y: Number
    tiles_x: Number
    slice_size: Number
    slices: Number  # the most that any set could have
    count: Number  # points in a set, padding included
    stamp: Number

    @property
    def pieces(self) -> Number:
        """The jobs in one set: its crowded slices, then its other tiles."""
        return self.slices + self.tiles


def describe(geometry: Geometry, stride: int, count: int) -> Walk:
    # Each crowded tile has whole slices, and perhaps one that is not full.
    crowded = min(count // (layout.SLICE + 1), geometry.tile_count)
    return Walk(
        stride=stride,
        records=geometry.records,
        words=geometry.words,
        tiles=geometry.tile_count,
        tiles_y=geometry.tiles[1],
        tiles_x=geometry.tiles[2],
        slice_size=layout.SLICE,
        slices=crowded and count // layout.SLICE + crowded,
        count=count,
        stamp=geometry.stamp,
    )


class PointSet:
    """One set's part of the table, inside a kernel."""

    def __init__(self, table: Buffer, walk: Walk, number: Number) -> None:
        self._own, self._walk = table.after(number * walk.stride), walk
        self.length = self._own[1]

    def check(self, worker: Worker) -> None:
        """Refuse a table that was sorted for something else."""
        is_foreign = (self._own[0] != MAGIC) | (self._own[2] != self._walk.stamp)
        worker.refuse(is_foreign | (self.length > self._walk.count), Status.FOREIGN_TABLE)

    def records(self, first: Number) -> Buffer:
        return self._own.after(self._walk.records + first * self._walk.words)

    def points(self, tile: Value) -> tuple[Value, Value]:
        """The first record of a tile, and its end."""
        return self._own[HEADER + tile], self._own[HEADER + tile + 1]

    def slot(self, tile: Value) -> Value:
        """The number of a crowded tile's first slice."""
        return self._own[HEADER + self._walk.tiles + 1 + tile]

    def piece(self, number: Value) -> tuple[Value, Value, Value]:
        """The tile, first record and end of a piece. It may be empty."""
        walk = self._walk
        sliced, found = number < walk.slices, Variable(number - walk.slices)
        with when(sliced):
            found.value, above = 0, Variable(walk.tiles)
            for _ in repeat_while(lambda: above.value - found.value > 1):
                middle = (found.value + above.value) >> 1
                reached = self.slot(middle) <= number
                found.value = select(reached, middle, found.value)
                above.value = select(reached, above.value, middle)
        tile = found.value
        first, end = self.points(tile)
        wanted = (end - first > walk.slice_size) == sliced
        first = lesser(first + select(sliced, (number - self.slot(tile)) * walk.slice_size, 0), end)
        return tile, first, select(wanted, lesser(first + walk.slice_size, end), first)


def tile_index(walk: Walk, tile: Value) -> tuple[Value, ...]:
    """A tile's place among the tiles, (z, y, x)."""
    line = tile // walk.tiles_x
    return line // walk.tiles_y, line % walk.tiles_y, tile % walk.tiles_x


def tile_origin(walk: Walk, tile: Value, bits: tuple[int, ...]) -> tuple[Value, ...]:
    """A tile's first cell."""
    return tuple(i << b for i, b in zip(tile_index(walk, tile), bits, strict=True))
