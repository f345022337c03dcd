"""The derivatives of a formula, as formulas. Each takes one more operand, the last: the tangent or
the cotangent. Both are linear in it, so that each is the other's transpose.
"""

from collections.abc import Callable, Mapping

from .arithmetic import ONE, Parts, as_number, sign
from .formula import Formula, Term, unbounded
from .nodes import ZERO, Node, below, compare, linear, real, where


def tangent(formula: Formula, number: int) -> Formula:
    """Of a sum, for a change in operand `number`."""
    operand, seed = formula.operands[number], len(formula.operands)
    terms = []
    for left, parts in formula.terms:
        reads = _reads(parts, number)
        seeds = {read: operand.read(seed, read.operands)[read.value[1]] for read in reads}
        terms.append(Term(left, _changes(parts, seeds)))
    return _with_terms(formula._replace(operands=(*formula.operands, operand)), terms)


def cotangent(formula: Formula, number: int, conjugates: bool) -> Formula:
    """Of a sum, for operand `number`: what each read gets back goes to the place that it read.

    With `conjugates` it is the adjoint, and otherwise the transpose.
    """
    operand, result = formula.operands[number], formula.result
    places: dict[tuple[Node, ...], list[Node]] = {}
    for left, parts in formula.terms:
        seeds = result.read(len(formula.operands), left)
        for read in _reads(parts, number):
            totals, own = places.setdefault(read.operands, [ZERO, ZERO]), read.value[1]
            for which, (part, seed) in enumerate(zip(parts, seeds, strict=True)):
                (change,) = _changes((part,), {read: seed})
                totals[own] += change if conjugates or which == own else -change
    # In the order of their shifts, neighbours have the same tests at the edges.
    lefts = sorted(places, key=lambda left: [linear(unbounded(at))[0] for at in left])
    terms = [Term(left, tuple(places[left][: operand.part_count])) for left in lefts]
    operands = *formula.operands, result
    return _with_terms(formula._replace(operands=operands, result=operand), terms)


def ties(formula: Formula) -> Formula:
    """Of a maximum or minimum: how many values reach it. The result is one more operand."""
    ((left, (value,)),) = formula.terms
    (best,) = formula.result.read(len(formula.operands), left)
    term = Term(left, (as_number(compare("equal", value, best)),))
    operands = *formula.operands, formula.result
    return formula._replace(operands=operands, terms=(term,), reduce="sum")


def mean_of_ties(formula: Formula) -> Formula:
    """A sum with the derivatives of a maximum or minimum. It also takes that, and its `ties`."""
    ((left, (value,)),), counted = formula.terms, ties(formula)
    (count,) = formula.result.read(len(counted.operands), left)
    (best,) = formula.result.read(len(formula.operands), left)
    # Nothing equals NaN, whose derivative is NaN too. Nor does a value that falls outside count.
    divisor = where(compare("equal", best, best), real("maximum", count, ONE), best)
    share = where(compare("equal", value, best), value, ZERO) / divisor
    operands = *counted.operands, formula.result
    return counted._replace(operands=operands, terms=(Term(left, (share,)),))


def _with_terms(formula: Formula, terms: list[Term]) -> Formula:
    return formula._replace(terms=tuple([term for term in terms if {*term.parts} != {ZERO}]))


def _reads(parts: Parts, number: int) -> list[Node]:
    return [node for node in below(parts) if node.kind == "read" and node.value[0] == number]


def _changes(parts: Parts, seeds: Mapping[Node, Node]) -> Parts:
    """By the chain rule, forwards: a branch that is not taken then cannot spoil the other."""
    found = dict(seeds)
    for node in below(parts, seeds):
        if node.type == "real" and not found.keys().isdisjoint(node.operands):
            changes = [found.get(each, ZERO) for each in node.operands]
            found[node] = _RULES[node.kind](node, *node.operands, *changes)
    return tuple([found.get(part, ZERO) for part in parts])


def _larger(y: Node, a: Node, b: Node, da: Node, db: Node) -> Node:
    return where(compare("less", b, a), da, where(compare("less", a, b), db, (da + db) * 0.5))


def _power(y: Node, a: Node, b: Node, da: Node, db: Node) -> Node:
    lowered = b - where(compare("equal", b, 0) & compare("equal", a, 0), ZERO, ONE)
    logarithm = real("log", where(compare("equal", a, 0), ONE, a))
    return da * (b * real("pow", a, lowered)) + db * (y * logarithm)


def _length(y: Node, a: Node, b: Node, da: Node, db: Node) -> Node:
    divisor = where(compare("equal", y, 0), ONE, y)
    return where(compare("equal", y, 0), ZERO, da * (a / divisor) + db * (b / divisor))


def _angle(y: Node, a: Node, b: Node, da: Node, db: Node) -> Node:
    length = real("hypot", a, b)
    return (da * (b / length) - db * (a / length)) / length


# Each takes the node, its operands, and their changes.
_RULES: dict[str, Callable[..., Node]] = {
    "add": lambda y, a, b, da, db: da + db,
    "subtract": lambda y, a, b, da, db: da - db,
    "multiply": lambda y, a, b, da, db: da * (a + a) if a == b else da * b + a * db,
    "divide": lambda y, a, b, da, db: (da - y * db) / b,
    "negative": lambda y, a, da: -da,
    "detach": lambda y, a, da: ZERO,
    "where": lambda y, condition, a, b, _, da, db: where(condition, da, db),
    "maximum": _larger,
    "minimum": lambda y, a, b, da, db: _larger(y, b, a, da, db),
    "pow": _power,
    "hypot": _length,
    "atan2": _angle,
    "abs": lambda y, a, da: da * sign(a),
    "sqrt": lambda y, a, da: da / (y + y),
    "exp": lambda y, a, da: da * y,
    "expm1": lambda y, a, da: da * real("exp", a),
    "log": lambda y, a, da: da / a,
    "log1p": lambda y, a, da: da / (a + 1),
    "sin": lambda y, a, da: da * real("cos", a),
    "cos": lambda y, a, da: -(da * real("sin", a)),
    "tan": lambda y, a, da: da * (y * y + 1),
    "sinh": lambda y, a, da: da * real("cosh", a),
    "cosh": lambda y, a, da: da * real("sinh", a),
    "tanh": lambda y, a, da: da * (ONE - y * y),
    "asin": lambda y, a, da: da / real("sqrt", (ONE - a) * (a + 1)),
    "acos": lambda y, a, da: -(da / real("sqrt", (ONE - a) * (a + 1))),
    "atan": lambda y, a, da: da / (a * a + 1),
}
