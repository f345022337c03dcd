"""A formula: what an op computes, with no sizes in it and nothing left to infer.

For every value of the indices, each term's parts are combined into the result at its `left`. So a
scatter is the general case, and the derivative of a formula is a formula over the same indices.

A "read" node has a position for each axis of an operand. A position that may leave its axis is
inside a "bounded" node, which names the rule. Two rules are ours: "checked" for a position that
holds an index array, and "batch" for an axis that has length 1 if it is broadcast.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from .arithmetic import Parts
from .nodes import (
    OPERATORS,
    TRUE,
    Node,
    below,
    compare,
    greater,
    integer,
    lesser,
    not_negative,
    rewrite,
    weighted_sum,
)

COMBINE = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}
IDENTITY = {"sum": 0.0, "prod": 1.0, "max": float("-inf"), "min": float("inf")}
INTEGERS = "i"
# The rules that take a position from outside to a place inside.
FOLDS = "wrap", "clamp", "reflect"


class Operand(NamedTuple):
    char: str  # of its dtype, or INTEGERS for those of any width
    shape: tuple[Node, ...]
    name: str = ""  # for errors

    @property
    def part_count(self) -> int:
        return 2 if self.char in "FD" else 1

    def read(self, number: int, positions: Sequence[Node]) -> Parts:
        """As operand `number` of a formula."""
        kind: Any = "int" if self.char == INTEGERS else "real"
        parts = range(self.part_count)
        return tuple([Node("read", kind, *positions, value=(number, part)) for part in parts])


class Term(NamedTuple):
    left: tuple[Node, ...]
    parts: Parts


class Formula(NamedTuple):
    operands: tuple[Operand, ...]
    result: Operand
    counts: tuple[Node, ...]  # `index(n)` runs from 0 to counts[n]
    terms: tuple[Term, ...]
    reduce: str = "sum"

    def nodes(self) -> list[Node]:
        return below([node for term in self.terms for node in (*term.left, *term.parts)])

    def rewritten(self, change: Callable[[Node], Node]) -> "Formula":
        terms = [Term(rewrite(left, change), rewrite(parts, change)) for left, parts in self.terms]
        return self._replace(terms=tuple(terms))

    def checked_positions(self) -> list[Node]:
        return [node for node in self.nodes() if rule_of(node) == "checked"]


def bounded(rule: str, position: Node, length: Node) -> Node:
    return Node("bounded", "int", position, length, value=rule)


def rule_of(position: Node) -> str:
    return position.value if position.kind == "bounded" else "valid"


def unbounded(position: Node) -> Node:
    return position.operands[0] if position.kind == "bounded" else position


def is_inside(position: Node, length: Node) -> Node:
    return not_negative(position) & compare("less", position, length)


def flat_position(positions: Sequence[Node], shape: Sequence[Node]) -> tuple[Node, Node]:
    """The place in C order, with the rules applied; and whether there is one."""
    flat, stride, exists = integer(0), integer(1), TRUE
    for position, length in zip(reversed(positions), reversed(shape), strict=True):
        flat, stride = flat + placed(position) * stride, stride * length
        if rule_of(position) in ("zero", "checked"):
            exists &= is_inside(*position.operands)
    return flat, exists


def placed(position: Node) -> Node:
    """Where its rule puts a position. The rules that put it nowhere leave it as it is."""
    rule, at = rule_of(position), unbounded(position)
    if rule not in FOLDS:
        return at
    length = position.operands[1]
    if rule == "wrap":
        return at % length
    if rule == "clamp":
        return lesser(greater(at, integer(0)), length - 1)
    period = greater(length * 2 - 2, integer(1))
    return lesser(at % period, period - at % period)


def check_batch(formula: Formula, sizes: Mapping[Any, Any]) -> None:
    """A graph leaves the sizes under `...` open, so its plan could not compare them."""
    for position in batch_positions(formula):
        at, length = position.operands
        own, count = measure([length, formula.counts[at.value]], sizes)
        if isinstance(own, int) and isinstance(count, int) and own not in (1, count):
            raise ValueError(
                f"the batch axes of {owner(formula, position)} do not broadcast with the others: "
                f"one of length {own} meets one of {count}."
            )


def owner(formula: Formula, position: Node) -> str:
    """The name of an array that has this position."""
    reads = [node for node in formula.nodes() if node.kind == "read" and position in node.operands]
    return formula.operands[reads[0].value[0]].name if reads else formula.result.name


def broadcast(formula: Formula, sizes: Mapping[Any, Any]) -> Formula:
    """With position 0 on each batch axis of length 1 that meets a longer one."""
    stretched = []
    for position in batch_positions(formula):
        at, length = position.operands
        own, count = measure([length, formula.counts[at.value]], sizes)
        if own == 1 and count != 1:
            stretched.append(position)
    return _stretched(formula, frozenset(stretched)) if stretched else formula


@lru_cache(maxsize=256)
def batch_positions(formula: Formula) -> list[Node]:
    return [node for node in formula.nodes() if rule_of(node) == "batch"]


@lru_cache(maxsize=256)
def _stretched(formula: Formula, positions: frozenset[Node]) -> Formula:
    first = {position: bounded("batch", integer(0), position.operands[1]) for position in positions}
    return formula.rewritten(lambda node: first.get(node, node))


def pruned(formula: Formula, kept: Iterable[int]) -> tuple[Formula, tuple[int, ...]]:
    """With only the operands that it reads and those `kept`; and the numbers that these had."""
    used = {node.value[0] for node in formula.nodes() if node.kind == "read"}
    numbers = tuple(sorted(used.union(kept)))

    def renumbered(node: Node) -> Node:
        if node.kind != "read":
            return node
        value = numbers.index(node.value[0]), node.value[1]
        return Node("read", node.type, *node.operands, value=value)

    operands = tuple([formula.operands[number] for number in numbers])
    return formula.rewritten(renumbered)._replace(operands=operands), numbers


def measure(tops: Iterable[Node], sizes: Mapping[Any, Any]) -> list[Any]:
    """Integers that read no array. `sizes` has the sizes by name, and any index by its node.

    A size of a batch may be a symbol, or None. An index may be a NumPy array.
    """
    tops = tuple(tops)
    known: dict[Node, Any] = {}
    for node in _order(tops):
        given = [known[each] for each in node.operands]
        if node.kind == "size":
            known[node] = sizes[node.value]
        elif node.kind == "broadcast":
            others = [n for n in given if n is not None and n != 1]
            known[node] = others[0] if others else None if None in given else 1
        elif node.kind == "affine":
            known[node] = weighted_sum(node, given)
        elif node.kind == "where":
            known[node] = given[2] + given[0] * (given[1] - given[2])
        elif node.kind == "index":
            known[node] = sizes[node]
        else:
            known[node] = OPERATORS[node.kind](*given)
    return [known[top] for top in tops]


_order = lru_cache(maxsize=1024)(below)


def encode(formula: Formula) -> str:
    """Graphs store this text."""
    shapes = [node for each in (*formula.operands, formula.result) for node in each.shape]
    nodes = below([*shapes, *formula.counts, *formula.nodes()])
    numbers = {node: number for number, node in enumerate(nodes)}
    rows = [(node.kind, node.type, node.value, *node.operands) for node in nodes]
    return json.dumps([rows, *formula], default=numbers.get, separators=(",", ":"))


@lru_cache(maxsize=1024)
def decode(text: str) -> Formula:
    rows, operands, result, counts, terms, reduce = json.loads(text)
    nodes: list[Node] = []

    def named(numbers: list[int]) -> tuple[Node, ...]:
        return tuple([nodes[number] for number in numbers])

    for kind, type, value, *numbers in rows:
        value = tuple(value) if isinstance(value, list) else value
        nodes.append(Node(kind, type, *named(numbers), value=value))
    arrays = [Operand(char, named(shape), name) for char, shape, name in (*operands, result)]
    terms = tuple([Term(*map(named, term)) for term in terms])
    return Formula(tuple(arrays[:-1]), arrays[-1], named(counts), terms, reduce)
