"""One walk through a nest, for both devices. A subclass emits the code of each thing it meets."""

import copy
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Self

from . import arithmetic
from .formula import COMBINE, IDENTITY, INTEGERS
from .interior import Steps
from .nest import Body, Nest, nodes_of
from .nodes import Node, below, integer, number
from .owners import Loop


class Walk:
    """A place in the kernel, with the values that have been computed on the way to it."""

    def __init__(self, nest: Nest, parameters: Sequence[Any]) -> None:
        self.nest, self.known = nest, dict(zip(nest.parameters, parameters, strict=True))

    def compute(self, node: Node, operands: list[Any]) -> Any:
        raise NotImplementedError

    def loop(self, start: Any, stop: Any) -> Iterator[Any]:
        """Yields the index, while the code goes into the loop."""
        raise NotImplementedError

    def guarded(self, condition: Any) -> Iterator[Self]:
        """Yields a `fork`, while the code goes under the condition."""
        raise NotImplementedError

    def variable(self, initial: Any) -> Any:
        """For a running total. It has `value`, and if the nest `is_long`, double precision."""
        raise NotImplementedError

    def assign(self, variable: Any, value: Any) -> None:
        raise NotImplementedError

    def value(self, top: Node) -> Any:
        for node in below([top], self.known):
            self.known[node] = self.compute(node, [self.known[each] for each in node.operands])
        return self.known[top]

    def fork(self, bound: dict[Node, Any] | None = None) -> Self:
        """For a block of code, whose values are gone after it."""
        inner = copy.copy(self)
        inner.known = self.known | (bound or {})
        return inner

    def hoist(self, *later: object) -> None:
        """Compute the divisions that need no further index. A compiler would not risk it early."""
        for node in below(nodes_of(*later), self.known):
            is_division = node.kind in ("floor_divide", "remainder")
            if is_division and not node.reads and node.indices <= self.known.keys():
                self.value(node)

    def enter(self, steps: Steps, *later: object) -> Iterator[Self]:
        """Yields the place inside these loops and guards. `later` is what will be needed there."""
        if not steps:
            yield self
            return
        step, rest = steps[0], steps[1:]
        if isinstance(step, Loop):
            self.hoist(rest, *later)
            for turn in self.loop(self.value(step.start), self.value(step.stop)):
                yield from self.fork({step.index: turn}).enter(rest, *later)
        else:
            for inner in self.guarded(self.value(step)):
                yield from inner.enter(rest, *later)

    def totals(self) -> list[Any]:
        """A variable for each part of a cell, with nothing in it yet."""
        if self.nest.char == INTEGERS:
            return [self.variable(self.value(integer(0)))]
        empty = IDENTITY.get(self.nest.reduce, 0), 0
        parts = empty[: 2 if self.nest.char in "FD" else 1]
        return [self.variable(self.value(number(part))) for part in parts]

    def add(self, totals: list[Any], bodies: Sequence[Body]) -> None:
        """Neighbours that begin with the same guard share it."""
        for guard, group in itertools.groupby(bodies, _first_guard):
            if guard:
                for inner in self.guarded(self.value(guard)):
                    inner.add(totals, [Body(steps[1:], parts) for steps, parts in group])
            else:
                for body in group:
                    self._add(totals, *body)

    def _add(self, totals: list[Any], steps: Steps, parts: Sequence[Node]) -> None:
        for inner in self.enter(steps, tuple(parts)):
            values = [inner.value(part) for part in parts]
            combined = inner.combine([total.value for total in totals], values)
            for total, value in zip(totals, combined, strict=True):
                inner.assign(total, value)

    def combine(self, first: list[Any], second: list[Any]) -> list[Any]:
        """The reduction of two values, each given by its parts."""
        if self.nest.reduce == "set":
            return second
        parts = [Node("given", "real", value=n) for n in range(2 * len(first))]
        inner = self.fork(dict(zip(parts, first + second, strict=True)))
        halves = tuple(parts[: len(first)]), tuple(parts[len(first) :])
        return [*map(inner.value, arithmetic.apply(COMBINE[self.nest.reduce], *halves))]


def _first_guard(body: Body) -> Node | None:
    return body.steps[0] if body.steps and isinstance(body.steps[0], Node) else None
