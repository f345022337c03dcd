"""A formula in a framework's own functions, for graphs and devices that our kernels cannot serve.

A kernel's taps are taken one after another, so that each read is a slice. Every other index is an
axis of the values: first those on the left, then the reduced ones. What no slice reaches is
gathered.
"""

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ungrid._base.operation import Array

from .derivatives import tangent
from .formula import (
    COMBINE,
    IDENTITY,
    INTEGERS,
    Formula,
    Term,
    broadcast,
    check_batch,
    measure,
    rule_of,
    unbounded,
)
from .nodes import Node, below, index, integer
from .steps import cut
from .windows import Window, spaced

# A 128×128 kernel. More taps are gathered, in blocks.
_MOST_TAPS = 2**14
# Up to here a graph may run the taps side by side; past it, each waits for the one before.
_FEW_TAPS = 16
# Elements that a temporary may have whatever the operands.
_SMALL = 2**22


def evaluate(xp: Any, formula: Formula, sizes: Mapping[Any, Any], arrays: Sequence[Array]) -> Array:
    check_batch(formula, sizes)
    formula = broadcast(formula, sizes)
    if any(count == 0 for count in measure(formula.counts, sizes) if isinstance(count, int)):
        formula = formula._replace(terms=())
    whole = Window(xp, formula, sizes, arrays, [], {})
    shares = [_term(whole, term) for term in formula.terms]
    result = functools.reduce(operator.add, shares) if shares else None
    if result is None:
        result = whole.zeros(formula.result.shape, formula.result.char) + IDENTITY[formula.reduce]
    for number, array in enumerate(arrays):  # so that every gradient exists, if only as zeros
        if formula.operands[number].char != INTEGERS and not tangent(formula, number).terms:
            nothing = xp.sum(xp.real(xp.reshape(array, (-1,))[:0]), 0)
            result = result + xp.cast(nothing, formula.result.char)
    return result


def _term(whole: Window, term: Term) -> Array:
    xp, formula = whole.xp, whole.formula
    on_left = [node for node in below(term.left) if node.kind == "index"]
    others = [each for each in map(index, range(len(formula.counts))) if each not in on_left]
    is_plain = _is_plain(formula, term)
    if not is_plain and formula.reduce != "sum":
        raise NotImplementedError(
            f"A scatter with reduce={formula.reduce!r} needs ungrid's kernels, so it cannot be "
            "exported, be in a TensorFlow graph, or be split between devices. Run it outside, on "
            "one device."
        )
    taps = _taps(whole, term, others if is_plain else on_left + others)
    kept, reduced = ([i for i in group if i not in taps] for group in (on_left, others))
    turns = list(_turns(whole, taps, kept, reduced))
    result = None
    for at in turns:
        window = whole.moved(kept + reduced, at, result if len(turns) > _FEW_TAPS else None)
        value = window.filled([window.value(part) for part in term.parts], term.parts)
        value = xp.reduce(value, formula.reduce, len(reduced)) if reduced else value
        if is_plain:
            value = spaced(value, [bool(position.indices) for position in term.left])
        else:
            value = window.moved(kept, at, None).scattered(term.left, value)
        result = value if result is None else xp.elementwise(COMBINE[formula.reduce])(result, value)
    is_view = len(term.parts) == 1 and term.parts[0].kind == "read" and not others
    return xp.snapshot(result) if is_view else result


def _is_plain(formula: Formula, term: Term) -> bool:
    """Whether each cell has exactly one value of the indices on the left."""
    moving = [unbounded(at) for at in term.left if at.indices]
    lengths = [
        formula.counts[at.value] if at.kind == "index" else integer(1) if at == integer(0) else None
        for at in map(unbounded, term.left)
    ]
    return len({*moving}) == len(moving) and tuple(lengths) == formula.result.shape


def _taps(whole: Window, term: Term, candidates: list[Node]) -> list[Node]:
    """Indices to take one value at a time: all but the longest of each position."""
    taps: dict[Node, None] = {}
    reads = [node for node in below(term.parts) if node.kind == "read"]
    for position in (*term.left, *[at for read in reads for at in read.operands]):
        if rule_of(position) != "batch" and not position.reads:
            free = sorted(position.indices - taps.keys(), key=lambda i: (whole.count(i), -i.value))
            taps |= dict.fromkeys(each for each in free[:-1] if each in candidates)
    return list(taps) if math.prod(map(whole.count, taps)) <= _MOST_TAPS else []


def _turns(
    whole: Window, taps: list[Node], kept: list[Node], reduced: list[Node]
) -> Iterator[dict[Node, range]]:
    """Each tap, and blocks of the reduced indices such that no temporary dwarfs the operands."""
    reduced = [each for each in reduced if not whole.is_batch(each)]
    cells = math.prod(whole.count(each) for each in kept if not whole.is_batch(each))
    shapes = [measure(operand.shape, whole.sizes) for operand in whole.formula.operands]
    largest = [math.prod(n for n in shape if isinstance(n, int)) for shape in shapes]
    counts = [*map(whole.count, taps + reduced)]
    sides = [1] * len(taps) + cut(counts[len(taps) :], max(_SMALL, *largest) // cells)
    blocks = [
        [range(count)[start : start + side] for start in range(0, count, side)]
        for count, side in zip(counts, sides, strict=True)
    ]
    for block in itertools.product(*blocks):
        yield dict(zip(taps + reduced, block, strict=True))
