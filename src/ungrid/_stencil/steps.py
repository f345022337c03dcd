"""The steps of a formula's program: the check of its index arrays, its tables, its kernel."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from ungrid._backends.views import View
from ungrid._base.operation import MAX_COUNT

from .formula import Formula, Operand, Term, bounded, broadcast, is_inside, measure
from .nest import PIECES, Nest, lower, piece_length
from .nodes import TRUE, ZERO, Node, index, number, size, where
from .outline import Outline, batch_axes, outline
from .owners import Table, over
from .stages import share_out, unfold

# An axis with fewer values leaves most of a vector's lanes idle, or fills only a few vectors.
_SHORT = 12, 48
# A longer chain of additions is made in double precision.
_LONG_CHAIN = 2**13
# From so many pieces on, the lanes share out one cell's pieces.
_MANY_PIECES = 64
# A day's work. With more, one job would keep Ctrl-C waiting.
_MOST_TERMS = 2**50
Sizes = Mapping[Any, int]


class Kernels(Protocol):
    """A device's part: the module `cpu` or `cuda`."""

    CHAIN: int  # a piece gives each lane about this many values to add
    MOST_PARTIALS: int  # but an item's pieces have at most this many cells together

    def lanes(self, char: str) -> int: ...

    def launch(
        self, builder: Any, nest: Nest, sizes: Sizes, arrays: list[View], out: View, terms: int
    ) -> None:
        """Write `out`, each of whose cells takes about this many `terms`."""

    def sort(self, builder: Any, keys: View, starts: View, order: View) -> None:
        """Write the stable `order` of the keys, and where each key starts in it. All are int32."""

    def refuse(self, builder: Any, faults: View, out: View) -> None:
        """Refuse the input unless all `faults` are 0. If that cannot be told, make `out` NaN."""


def add_steps(
    builder: Any, kernels: Kernels, formula: Formula, sizes: Sizes, arrays: list[View], out: View
) -> None:
    program = _Program(builder, kernels, sizes)
    if (terms := math.prod(measure(formula.counts, sizes))) > _MOST_TERMS:
        raise ValueError(
            f"expression has {terms:.1e} terms on these arrays and ranges, and the limit is "
            f"{_MOST_TERMS:.1e}. Check the indices, or split it into smaller sums."
        )
    if not terms:
        program.write(formula._replace(terms=()), arrays, out)
        return
    formula = broadcast(formula, sizes)
    arrays = [builder.dense(a, np.dtype(np.int64)) if _is_narrow(a) else a for a in arrays]
    program.write_in_stages(formula, arrays, out)
    if checks := _checks(formula):
        faults = builder.empty((len(checks),), np.float32)
        for place, check in enumerate(checks):
            program.write(check, arrays, faults[place : place + 1])
        kernels.refuse(builder, faults, out)


def cut(counts: Sequence[int], room: int) -> list[int]:
    """The sides of a block of about `room` points. The last axes are taken whole first."""
    sides = []
    for count in reversed(counts):
        sides.append(min(count, max(room, 1)))
        room //= sides[-1]
    return sides[::-1]


def blocks(counts: Sequence[int], sides: Sequence[int]) -> list[int]:
    return [-(-count // side) for count, side in zip(counts, sides, strict=True)]


def _is_narrow(array: View) -> bool:
    return array.dtype.kind == "u" or (array.dtype.kind == "i" and array.itemsize < 4)


class _Program:
    def __init__(self, builder: Any, kernels: Kernels, sizes: Sizes) -> None:
        self._builder, self._kernels, self._sizes = builder, kernels, sizes

    def write_in_stages(self, formula: Formula, arrays: list[View], out: View) -> None:
        with self._builder.temporaries():
            stored, formula = share_out(formula)
            for each in stored:
                arrays = [*arrays, self._written(each, arrays)]
            if unfolded := unfold(formula, self._sizes):
                wider = _Program(self._builder, self._kernels, unfolded.sizes)
                wider.write(unfolded.fold, [wider._written(unfolded.wide, arrays)], out)
            else:
                self.write(formula, arrays, out)

    def _written(self, formula: Formula, arrays: list[View]) -> View:
        shape = tuple(measure(formula.result.shape, self._sizes))
        self.write(formula, arrays, out := self._builder.empty(shape, formula.result.char))
        return out

    def write(
        self, formula: Formula, arrays: list[View], out: View, of_pieces: bool = False
    ) -> None:
        if not out.size:
            return
        builder, lengths = self._builder, (*formula.counts, *formula.result.shape)
        known = dict(zip(lengths, measure(lengths, self._sizes), strict=True))
        counts = [known[count] for count in formula.counts]
        by_length = tuple(sorted(range(len(counts)), key=counts.__getitem__))
        short, modest = (frozenset([n for n in known if known[n] < top]) for top in _SHORT)
        may_go_along = not of_pieces or counts[0] >= _MANY_PIECES
        plan = outline(formula, by_length, short, modest, may_go_along)
        batch = batch_axes(formula)
        cells = math.prod(known[n] for a, n in enumerate(formula.result.shape) if a not in batch)
        sizes, terms, chain = self._pieces(plan, counts, cells, formula.result.char)
        is_long = formula.reduce == "sum" and (of_pieces or chain > _LONG_CHAIN)
        nest, copies = lower(formula, plan, is_long)
        pieces = sizes[PIECES.value]
        with builder.temporaries():
            partials = builder.empty((pieces, out.size), out.dtype) if pieces > 1 else out
            with builder.temporaries():
                tables = [view for table in plan.tables for view in self._table(table, arrays)]
                moved = [builder.dense(_moved(arrays[number], axis)) for number, axis in copies]
                self._kernels.launch(builder, nest, sizes, arrays + tables + moved, partials, terms)
            if pieces > 1:
                rest = _Program(builder, self._kernels, dict(enumerate(partials.shape)))
                rest.write(_over_pieces(formula.result.char, formula.reduce), [partials], out, True)

    def _pieces(
        self, plan: Outline, counts: list[int], cells: int, char: str
    ) -> tuple[Sizes, int, int]:
        """The sizes with those of the pieces; the terms in a piece; and the most for one lane."""
        lanes = self._kernels.lanes(char) if plan.along else 1
        most = max(self._kernels.MOST_PARTIALS // cells, 1)
        sizes, pieces, volumes = {**self._sizes}, 1, [1]
        for place, share in enumerate(plan.shares):
            own = [counts[each.value] for each in share.free]
            sides = cut(own, max(self._kernels.CHAIN * lanes, math.prod(own) // most))
            sides = own if most == 1 else sides
            sizes |= {piece_length(place, n).value: side for n, side in enumerate(sides)}
            pieces = max(pieces, math.prod(blocks(own, sides)))
            volumes.append(math.prod(sides))
        return sizes | {PIECES.value: pieces}, max(volumes), max(volumes) // lanes

    def _table(self, table: Table, arrays: list[View]) -> tuple[View, View]:
        cells, *shape = measure([table.cells, *table.keys.counts], self._sizes)
        if max(cells, count := math.prod(shape)) > MAX_COUNT:
            raise ValueError(
                f"This scatter, or the gradient of this gather, sorts {count:,} positions into "
                f"{cells:,} cells, and the limit of each is {MAX_COUNT:,}. Split it."
            )
        starts, order = (self._builder.empty((n,), np.int32) for n in (cells + 1, count))
        with self._builder.temporaries():
            keys = self._builder.empty((count,), np.int32)
            self.write(table.keys, arrays, keys)
            self._kernels.sort(self._builder, keys, starts, order)
        return starts, order


def _moved(array: View, axis: int) -> View:
    return array.transpose(*[n for n in range(array.ndim) if n != axis], axis)


@lru_cache(maxsize=256)
def _checks(formula: Formula) -> list[Formula]:
    """The formulas of how often positions that hold an index array are outside. Those with the
    same indices share one, since each is a kernel to compile.
    """
    inside: dict[frozenset[Node], Node] = {}
    for position in formula.checked_positions():
        inside[position.indices] = inside.get(position.indices, TRUE) & is_inside(
            *position.operands
        )
    checks = []
    for indices, is_right in inside.items():
        numbers = sorted(each.value for each in indices)
        each = over(formula, numbers, where(is_right, ZERO, number(1)), "f")
        terms = (Term((), each.terms[0].parts),)
        checks.append(each._replace(result=Operand("f", ()), terms=terms))
    return checks


@lru_cache
def _over_pieces(char: str, reduce: str) -> Formula:
    """Every cell is an item of a batch here, so that their number changes nothing."""
    counts = size(0), size(1)
    partials, cell = Operand(char, counts), bounded("batch", index(1), counts[1])
    term = Term((cell,), partials.read(0, [index(0), cell]))
    return Formula((partials,), Operand(char, counts[1:]), counts, (term,), reduce)
