"""A formula of many terms, as a few simpler ones that pass arrays on.

The gradient of a written-out stencil has a term for each read. In one kernel, each would repeat
what they share, and have loops of its own for the boundary.
"""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from .formula import FOLDS, Formula, Term, batch_positions, bounded, measure, rule_of, unbounded
from .nodes import Node, below, index, size, substitute
from .owners import extremes, is_regular, over

# A value is stored if the terms would repeat so many operations for it. Each takes an array.
_DEAR, _MOST_STORED = 100, 4
# With more terms, one more pass over the result is quicker than their loops at the edges.
_FEW_TERMS = 8
# An axis may grow by its own length, and by this.
_MARGIN = 16


@lru_cache(maxsize=256)
def share_out(formula: Formula) -> tuple[list[Formula], Formula]:
    """The formulas of values that many terms need, and the rest, which takes those last."""
    stored, rest = list[Formula](), formula
    batch = {each for position in batch_positions(formula) for each in position.indices}
    while len(stored) < _MOST_STORED and (node := _dearest(rest)):
        numbers = sorted(each.value for each in node.indices)
        stored.append(over(rest, numbers, node, formula.result.char.lower()))
        array = stored[-1].result
        axes = zip(map(index, numbers), array.shape, strict=True)
        positions = [bounded("batch", at, n) if at in batch else at for at, n in axes]
        given = {node: array.read(len(rest.operands), positions)[0]}
        terms = [Term(left, substitute(parts, given)) for left, parts in rest.terms]
        rest = rest._replace(operands=(*rest.operands, array), terms=tuple(terms))
    return stored, rest


def _dearest(formula: Formula) -> Node | None:
    """It has no more indices than one of its reads has axes, so it holds no taps."""
    uses = Counter(node for term in formula.terms for node in below(term.parts))
    best, most = None, _DEAR
    tops = {each: None for node in uses for each in node.operands if uses[each] > uses[node]}
    for node in [node for node in tops if node.type == "real"]:
        needed = [each for each in below([node]) if each.type == "real"]
        reads = [each for each in needed if each.kind == "read" and each.indices == node.indices]
        saved = (uses[node] - 1) * (len(needed) - 1)
        if saved > most and any(len(node.indices) <= len(read.operands) for read in reads):
            best, most = node, saved
    return best


class Unfolded(NamedTuple):
    wide: Formula  # whose result goes on past the edges
    fold: Formula  # adds that result into place
    sizes: dict[Any, int]


def unfold(formula: Formula, sizes: Mapping[Any, int]) -> Unfolded | None:
    """None unless a boundary folds many terms back into the result, from near its edges."""
    if len(formula.terms) <= _FEW_TERMS:
        return None
    sizes, shape, places = {**sizes}, [*formula.result.shape], []
    columns = [*zip(*[term.left for term in formula.terms], strict=True)]
    for axis, (length, positions) in enumerate(zip(formula.result.shape, columns, strict=True)):
        rules, at = {*map(rule_of, positions)} - {"valid"}, index(axis)
        places.append(bounded("batch", at, length) if "batch" in rules else at)
        if len(rules) > 1 or rules.isdisjoint(FOLDS) or not all(map(is_regular, positions)):
            continue
        ends = [end for each in {*positions} for end in extremes(formula, unbounded(each))]
        count, *reached = measure([length, *ends], sizes)
        if (span := max(reached) + 1 - min(reached)) <= 2 * count + _MARGIN:
            low, shape[axis] = size(f"low{axis}"), size(f"span{axis}")
            sizes |= {low.value: min(reached), shape[axis].value: span}
            columns[axis] = tuple([unbounded(each) - low for each in positions])
            places[axis] = bounded(rules.pop(), at + low, length)
    if (wide := formula.result._replace(shape=tuple(shape))) == formula.result:
        return None
    lefts = zip(*columns, strict=True)
    terms = [term._replace(left=left) for term, left in zip(formula.terms, lefts, strict=True)]
    read = wide.read(0, [at if rule_of(at) == "batch" else index(n) for n, at in enumerate(places)])
    fold = Formula(
        (wide,), formula.result, wide.shape, (Term(tuple(places), read),), formula.reduce
    )
    return Unfolded(formula._replace(result=wide, terms=tuple(terms)), fold, sizes)
