"""Which index the lanes of a vector, or the threads of a warp, run through.

They take neighbouring cells of the result. Where that would scatter their reads, or leave most of
them idle, they go along one cell's sum instead. That sets the order of additions, so the batch has
no say in it.
"""

from functools import lru_cache, partial
from typing import NamedTuple

from .formula import Formula, rule_of, unbounded
from .nodes import Node, below, linear
from .owners import Share, Table, cells_of, collect


class Outline(NamedTuple):
    along: bool  # then each share's last free index is the lanes'
    cell: Node | None  # or else this is, if the result has an axis
    shares: tuple[Share, ...]
    tables: tuple[Table, ...]
    by_length: tuple[int, ...]


def batch_axes(formula: Formula) -> set[int]:
    lefts = [term.left for term in formula.terms]
    return {axis for left in lefts for axis, at in enumerate(left) if rule_of(at) == "batch"}


class _Cost(NamedTuple):
    """Of a choice of lanes. The worst comes first."""

    is_short: bool
    scattered: int  # reads and stores
    is_cramped: bool  # too few for vectors side by side
    has_edges: bool  # and few


@lru_cache(maxsize=256)
def outline(
    formula: Formula,
    by_length: tuple[int, ...],
    short: frozenset[Node],
    modest: frozenset[Node],
    may_go_along: bool,
) -> Outline:
    """`short` holds the counts and lengths that would leave most lanes idle, and `modest` those
    that fill only a few vectors.
    """
    tables: list[Table] = []
    shares = tuple([collect(formula, term, by_length, tables) for term in formula.terms])
    cells, batch = cells_of(formula), batch_axes(formula)
    axes = [axis for axis, cell in enumerate(cells) if cell.indices]
    named = {cells[axis]: formula.result.shape[axis] for axis in axes if axis not in batch}

    def cost(share: Share, lanes: Node) -> _Cost:
        lengths = named | {each: formula.counts[each.value] for each in share.free}
        long = {each for each, length in lengths.items() if length not in short}
        # A transposed copy costs next to nothing if a long index reads it again and again.
        apart = [read for read in below(share.parts) if _is_apart(read, lanes)]
        dear = [r for r in apart if moved_axis(r, lanes, share) is None or long <= r.indices]
        is_cramped = lengths[lanes] in modest and not long.isdisjoint(share.free)
        has_edges = is_cramped and any(lanes in guard.indices for guard in share.guards)
        return _Cost(lanes not in long, len(dear), is_cramped, has_edges)

    def across(cell: Node) -> _Cost:
        total = _total([cost(share, cell) for share in shares])
        has_sum = any(share.free for share in shares)  # which hides a scattered store
        scattered = total.scattered + (cell != [*named][-1] and not has_sum)
        # As in the gradient of k[0]*a + k[1]*b: each term would have one lane.
        is_pinned = not any(term.left[cells.index(cell)].indices for term in formula.terms)
        return total._replace(is_short=total.is_short or is_pinned, scattered=scattered)

    best = min(reversed(named), key=across, default=None)
    if may_go_along and not tables and any(share.free for share in shares):
        turned = []
        for share in shares:
            lanes = [min(reversed(share.free), key=partial(cost, share))] if share.free else []
            turned.append(share._replace(free=(*[i for i in share.free if i not in lanes], *lanes)))
        along = _total([cost(share, share.free[-1]) for share in turned if share.free])
        if best is None or along < across(best):
            return Outline(True, None, tuple(turned), (), by_length)
    if axes and (best is None or axes[-1] in batch):
        best = cells[axes[-1]]
    return Outline(False, best, shares, tuple(tables), by_length)


def _total(costs: list[_Cost]) -> _Cost:
    short, scattered, cramped, edges = zip(_Cost(False, 0, False, False), *costs, strict=True)
    return _Cost(any(short), sum(scattered), any(cramped), any(edges))


def _named(read: Node) -> list[Node]:
    return [position for position in read.operands if rule_of(position) != "batch"]


def _is_apart(node: Node, lanes: Node) -> bool:
    """Whether this is a read whose lanes differ on another axis than the last."""
    return node.kind == "read" and any(lanes in position.indices for position in _named(node)[:-1])


def moved_axis(read: Node, lanes: Node, share: Share) -> int | None:
    """The axis that a copy should have last, if a sum reads each number several times."""
    axes = [axis for axis, position in enumerate(read.operands) if lanes in position.indices]
    if read.type == "int" or len(axes) != 1 or not _is_apart(read, lanes):
        return None
    is_steady = lanes in linear(unbounded(read.operands[axes[0]]))[1]
    return axes[0] if is_steady and _index_count(share.parts) > len(_named(read)) else None


@lru_cache(maxsize=16)
def _index_count(parts: tuple[Node, ...]) -> int:
    reads = [node for node in below(parts) if node.kind == "read"]
    return len({each for read in reads for position in _named(read) for each in position.indices})
