"""Turn a term round, so that each cell of the result collects what falls on it.

On an axis whose position is a sum of indices, the longest of them is solved for, and the others are
looped over. Any other position is looked up in a table: the values of its indices, stably sorted by
the cell that they reach.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from .arithmetic import Parts
from .formula import FOLDS, INTEGERS, Formula, Operand, Term, flat_position, rule_of, unbounded
from .nodes import (
    TRUE,
    Node,
    compare,
    greater,
    index,
    integer,
    lesser,
    linear,
    not_negative,
    substitute,
    where,
)

_NOUGHT, _ONE = integer(0), integer(1)


class Loop(NamedTuple):
    index: Node  # type: ignore[assignment]
    start: Node
    stop: Node


class Table(NamedTuple):
    """Two arrays, which follow the formula's operands: where each cell starts, and the order."""

    keys: Formula  # the cell of each point, or `cells` if it has none
    cells: Node


class Share(NamedTuple):
    """What a term adds to a cell: its parts, for each turn of the loops that passes the guards."""

    loops: tuple[Loop, ...]  # whose bounds may depend on the cell
    free: tuple[Node, ...]  # indices that take all their values
    guards: tuple[Node, ...]
    parts: Parts


def cells_of(formula: Formula) -> list[Node]:
    """A cell's position on each axis."""
    lengths = enumerate(formula.result.shape)
    return [_NOUGHT if length == _ONE else index(f"cell{axis}") for axis, length in lengths]


def collect(
    formula: Formula,
    term: Term,
    by_length: Sequence[int],
    tables: list[Table],
    unfolded: Node | None = None,
) -> Share:
    """`by_length` lists the indices from the shortest. It adds the `tables` that it needs.

    Along the axis of the cell `unfolded`, guards keep to where no boundary folds anything back.
    """
    solver = _Solver(formula, by_length)
    axes = dict(enumerate(term.left))
    while irregular := [axis for axis in axes if not is_regular(axes[axis])]:
        solver.look_up(_entangled(axes, irregular[0]), axes, tables)
    while axes:
        axis = min(axes, key=lambda axis: len(axes[axis].indices - solver.values.keys()))
        solver.solve(axis, axes.pop(axis), unfolded)
    indices = map(index, range(len(formula.counts)))
    free = tuple([each for each in indices if solver.values.get(each, each) == each])
    guards = tuple([guard for guard in dict.fromkeys(solver.guards) if guard != TRUE])
    return Share(tuple(solver.loops), free, guards, substitute(term.parts, solver.values))


def is_regular(position: Node) -> bool:
    atoms = linear(unbounded(position))[1]
    return all(atom.kind == "index" or not (atom.indices or atom.reads) for atom in atoms)


def _entangled(axes: dict[int, Node], first: int) -> list[int]:
    """The axes that one table must serve, with those that its indices settle anyway."""
    indices = set(axes[first].indices)
    for _ in axes:
        for position in axes.values():
            if not is_regular(position) and indices & position.indices:
                indices |= position.indices
    settled = [axis for axis, at in axes.items() if at.indices and at.indices <= indices]
    return sorted({first, *settled})


class _Solver:
    def __init__(self, formula: Formula, by_length: Sequence[int]) -> None:
        self._formula, self._by_length, self._cells = formula, by_length, cells_of(formula)
        self.values: dict[Node, Node] = {}  # of the indices so far; a free one is its own
        self.loops: list[Loop] = []
        self.guards: list[Node] = []

    def look_up(self, served: list[int], axes: dict[int, Node], tables: list[Table]) -> None:
        formula, positions = self._formula, [axes.pop(axis) for axis in served]
        shape = [formula.result.shape[axis] for axis in served]
        numbers = sorted({each.value for position in positions for each in position.indices})
        table = _table(formula, numbers, positions, shape)
        if table not in tables:
            tables.append(table)
        first = len(formula.operands) + 2 * tables.index(table)

        def entry(array: int, at: Node) -> Node:
            return Operand(INTEGERS, ()).read(first + array, [at])[0]

        cell, _ = flat_position([self._cells[axis] for axis in served], shape)
        turn = index(f"entry{served[0]}")
        self.loops.append(Loop(turn, entry(0, cell), entry(0, cell + 1)))
        point = entry(1, turn)
        for number in reversed(numbers):
            count = formula.counts[number]
            self.values[index(number)] = point if number == numbers[0] else point % count
            point //= count

    def solve(self, axis: int, position: Node, unfolded: Node | None) -> None:
        cell, at = self._cells[axis], unbounded(position)
        target = self._image(axis, position, cell == unfolded)
        unknown = at.indices - self.values.keys()
        if not unknown:
            gap = target - substitute([at], self.values)[0]
            self.guards += not_negative(gap), not_negative(-gap)
            return
        solved = max(unknown, key=lambda each: self._by_length.index(each.value))
        self.values |= {each: each for each in unknown}
        stride, count = linear(at)[1][solved], self._formula.counts[solved.value]
        gap = target - substitute([at - solved * stride], self.values)[0]
        gap, stride = (gap, stride) if stride > 0 else (-gap, -stride)
        self.values[solved] = value = gap // stride
        self.guards.append(compare("equal", gap % stride, 0) if stride > 1 else TRUE)
        if (value, count) != (cell, self._formula.result.shape[axis]):
            self.guards += not_negative(value), not_negative(count - 1 - value)

    def _image(self, axis: int, position: Node, is_unfolded: bool) -> Node:
        """Each position that the axis's rule takes to the cell, in turn."""
        cell, rule = self._cells[axis], rule_of(position)
        if rule not in FOLDS:
            return cell
        at, length = position.operands
        (low, high), last, turn = extremes(self._formula, at), length - 1, index(f"image{axis}")
        if is_unfolded:
            margins = {
                "wrap": (cell + last - high, low + last - cell),
                "clamp": (cell - 1, last - 1 - cell),
                "reflect": (cell + low - 1, last * 2 - 1 - high - cell),
            }
            self.guards += map(not_negative, margins[rule])
            return cell
        if rule == "clamp":
            start = where(compare("equal", cell, 0), low, greater(cell, low))
            end = where(compare("equal", cell, last), high, lesser(cell, high))
            self.loops.append(Loop(turn, start, end + 1))
            return turn
        period = length if rule == "wrap" else greater(last, _ONE)
        self.loops.append(Loop(turn, low // period, high // period + 1))
        if rule == "wrap":
            return cell + turn * period
        within = where(compare("equal", turn % 2, 0), cell, last - cell)
        self.guards.append(compare("less", within, period))  # an edge is not repeated
        return within + turn * period


def extremes(formula: Formula, at: Node) -> tuple[Node, Node]:
    """The lowest and the highest value of a regular position."""
    strides = linear(at)[1]
    ends = {each: formula.counts[each.value] - 1 for each in at.indices}
    low, high = (
        substitute([at], {i: ends[i] if strides[i] * way > 0 else _NOUGHT for i in ends})[0]
        for way in (-1, 1)
    )
    return low, high


def _table(formula: Formula, numbers: list[int], positions: list[Node], shape: list[Node]) -> Table:
    key, exists = flat_position(positions, shape)
    cells = math.prod(shape, start=_ONE)
    return Table(over(formula, numbers, where(exists, key, cells), INTEGERS), cells)


def over(formula: Formula, numbers: list[int], value: Node, char: str) -> Formula:
    """The formula of one value for each point of some of the indices."""
    counts = tuple([formula.counts[number] for number in numbers])
    own = tuple(map(index, range(len(numbers))))
    parts = substitute([value], dict(zip(map(index, numbers), own, strict=True)))
    return Formula(formula.operands, Operand(char, counts), counts, (Term(own, parts),))
