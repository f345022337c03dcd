"""The loops of a formula's kernel, for either device.

A long sum is cut into pieces, which are one more axis of the result.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from .arithmetic import Parts
from .formula import FOLDS, INTEGERS, Formula, Operand, flat_position, rule_of
from .interior import Steps, interior
from .nodes import (
    TRUE,
    Node,
    below,
    index,
    integer,
    is_literal,
    lesser,
    not_negative,
    rewrite,
    size,
)
from .outline import Outline, moved_axis
from .owners import Loop, Share, cells_of, collect

PIECE, PIECES = index("piece"), size("pieces")
# Stands in for the lanes of a result or a term that has no index to give them.
_SPARE = Loop(index("spare"), integer(0), integer(1))


class Body(NamedTuple):
    steps: Steps
    parts: Parts


class Sum(NamedTuple):
    """A term's share of a cell. The lanes run in `lanes`, which lies between `outer` and `body`."""

    outer: Steps
    lanes: Loop
    body: Body
    # From `first` to `stop`, the lanes meet no edge, and `inner` adds the same with fewer tests.
    inner: Body
    first: Node
    stop: Node
    folds: bool  # a boundary moves the lanes' reads, so that at the edges they are not neighbours


class Nest(NamedTuple):
    """Its arrays are the formula's operands, two for each table, then the transposed copies."""

    cells: tuple[Loop, ...]  # unless `along`, the last is every sum's `lanes`
    along: bool
    sums: tuple[Sum, ...]
    reduce: str  # or "set", if each cell has exactly one value
    is_long: bool  # so that it adds in double precision
    char: str  # of the result
    address: Node  # of a cell's first part
    parameters: tuple[Node, ...]  # all that depends on the sizes alone


def piece_length(share: int, place: int) -> Node:
    """How many values a piece takes of the free index at this place."""
    return size(f"length{share}_{place}")


@lru_cache(maxsize=256)
def lower(formula: Formula, plan: Outline, is_long: bool) -> tuple[Nest, list[tuple[int, int]]]:
    """The nest, and for each transposed copy that it reads, the operand and the axis to move."""
    result, positions = formula.result, [PIECE, *cells_of(formula)]
    shape = PIECES, *result.shape
    cells = [Loop(at, integer(0), n) for at, n in zip(positions, shape, strict=True) if at.indices]
    cells.sort(key=lambda cell: cell.index == plan.cell)
    cells += [_SPARE] * (len(cells) == 1 and not plan.along)
    loader = _Loader(formula, len(plan.tables))
    sums = tuple([_sum(formula, plan, n, cells[-1], loader) for n in range(len(plan.shares))])
    is_set = len(sums) == 1 and not plan.along and not sums[0].body.steps
    address = flat_position(positions, shape)[0] * result.part_count
    reduce = "set" if is_set else formula.reduce
    nest = Nest(tuple(cells), plan.along, sums, reduce, is_long, result.char, address, ())
    return nest._replace(parameters=_parameters(nest)), loader.copies


def _sum(formula: Formula, plan: Outline, number: int, lanes: Loop, loader: "_Loader") -> Sum:
    """Of one term. `lanes` is the last of the cells."""
    share = plan.shares[number]
    free = _pieces(formula, number, share.free)
    # Of the pieces that other terms need, a term with no sum takes only the first.
    once = [not_negative(-PIECE)] * (not free and any(each.free for each in plan.shares))
    if plan.along:
        lanes = free[-1] if free else _SPARE
        steps = _in_order([*share.loops, *free[:-1], lanes], [*share.guards, *once])
        at = steps.index(lanes)
        outer, body = steps[:at], Body(steps[at + 1 :], share.parts)
        unfolded = body
    else:
        own = collect(formula, formula.terms[number], plan.by_length, [*plan.tables], lanes.index)
        outer = ()
        body, unfolded = (
            Body(_in_order([*each.loops, *free], [*each.guards, *once]), each.parts)
            for each in (share, own)
        )
    steps, parts, first, stop = interior(lanes, *unfolded)
    moved = [node for node in below(body.parts) if lanes.index in node.indices]
    folds = any(rule_of(node) in FOLDS for node in moved)
    body, simple = (loader.body(each, lanes.index, share) for each in (body, Body(steps, parts)))
    return Sum(outer, lanes, body, simple, first, stop, folds)


def _pieces(formula: Formula, share: int, free: tuple[Node, ...]) -> list[Loop]:
    """The part of each free index's range that a piece takes. Past the last piece, none."""
    loops, rest = [], PIECE
    for place, each in reversed([*enumerate(free)]):
        count, length = formula.counts[each.value], piece_length(share, place)
        parts = (count + length - 1) // length
        start = (rest % parts if place else rest) * length
        loops.append(Loop(each, start, lesser(start + length, count)))
        rest //= parts
    return loops[::-1]


def _in_order(loops: list[Loop], guards: list[Node]) -> Steps:
    """Each guard as far out as it can be."""
    steps: list[Loop | Node] = []
    for place in range(len(loops) + 1):
        later = {loop.index for loop in loops[place:]}
        steps += [guard for guard in guards if not guard.indices & later]
        guards = [guard for guard in guards if guard.indices & later]
        steps += loops[place : place + 1]
    return tuple(steps)


class _Loader:
    """Makes each read a "load" of an address, under a condition if it may have none."""

    def __init__(self, formula: Formula, tables: int) -> None:
        self._arrays = [*formula.operands, *[Operand(INTEGERS, (integer(1),))] * (2 * tables)]
        self.copies: list[tuple[int, int]] = []

    def body(self, body: Body, lanes: Node, share: Share) -> Body:
        def lowered(nodes: Iterable[Node]) -> tuple[Node, ...]:
            return rewrite(nodes, lambda n: self._load(n, lanes, share) if n.kind == "read" else n)

        steps: list[Loop | Node] = []
        for step in body.steps:
            if isinstance(step, Loop):
                steps.append(Loop(*lowered(step)))
            elif steps and isinstance(last := steps[-1], Node) and last.indices == step.indices:
                steps[-1] = last & lowered([step])[0]  # one branch is quicker to compile
            else:
                steps += lowered([step])
        return Body(tuple(steps), lowered(body.parts))

    def _load(self, read: Node, lanes: Node, share: Share) -> Node:
        number, part = read.value
        array, order = self._arrays[number], list(range(len(read.operands)))
        if (axis := moved_axis(read, lanes, share)) is not None:
            self.copies += [(number, axis)] * ((number, axis) not in self.copies)
            number = len(self._arrays) + self.copies.index((number, axis))
            order.append(order.pop(axis))
        positions, shape = ([each[n] for n in order] for each in (read.operands, array.shape))
        at, exists = flat_position(positions, shape)
        condition = [] if exists == TRUE else [exists]
        return Node("load", read.type, at * array.part_count + part, *condition, value=number)


def nodes_of(*parts: object) -> list[Node]:
    """Those in any nesting of tuples, such as a Body."""
    nodes = [part for part in parts if isinstance(part, Node)]
    return nodes + [node for part in parts if isinstance(part, tuple) for node in nodes_of(*part)]


def _parameters(nest: Nest) -> tuple[Node, ...]:
    def is_fixed(node: Node) -> bool:
        return node.type == "int" and not (node.indices or node.reads)

    tops = nodes_of(nest)
    used = [each for node in below(tops) if not is_fixed(node) for each in node.operands]
    return tuple(dict.fromkeys(n for n in (*tops, *used) if is_fixed(n) and not is_literal(n)))
