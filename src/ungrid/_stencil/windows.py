"""The nodes of a formula as a framework's arrays, over a part of its indices' ranges."""

import functools
import itertools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ungrid._base.operation import Array

from .formula import Formula, batch_positions, is_inside, measure, placed, rule_of
from .nodes import OPERATORS, Node, below, weighted_sum

# A read that a boundary breaks into more slices is gathered.
_MOST_SLICES = 64


class Window:
    """A value has an axis for each index of `layout`, or none at all. `at` narrows some indices,
    and fixes those that are not in the layout. Nothing is read before `after` is made.
    """

    def __init__(
        self,
        xp: Any,
        formula: Formula,
        sizes: Mapping[Any, Any],
        arrays: Sequence[Array],
        layout: list[Node],
        at: dict[Node, range],
        after: Array = None,
    ) -> None:
        self.xp, self.formula, self.sizes, self._arrays = xp, formula, sizes, arrays
        self._layout, self._at, self._after = layout, at, after
        self._location, self._char = xp.location(arrays[0]), formula.result.char.lower()
        self._known: dict[Node, Array] = {}

    def moved(self, layout: list[Node], at: dict[Node, range], after: Array) -> "Window":
        return Window(self.xp, self.formula, self.sizes, self._arrays, layout, at, after)

    def count(self, index: Node) -> Any:
        return measure([self.formula.counts[index.value]], self.sizes)[0]

    def is_batch(self, index: Node) -> bool:
        is_named = isinstance(self.count(index), int)
        return not is_named or any(index in at.indices for at in batch_positions(self.formula))

    def value(self, top: Node) -> Array:
        # A read finds its own positions, which are seldom needed as arrays.
        reads = [node for node in below([top], self._known) if node.kind == "read"]
        for read in reads:
            if read not in self._known:
                self._known[read] = self._part(read)
        for node in below([top], self._known):
            self._known[node] = self._compute(node, [self._known[each] for each in node.operands])
        return self._known[top]

    def filled(self, parts: list[Array], nodes: Sequence[Node]) -> Array:
        """One array, which has the whole of every axis."""
        xp = self.xp
        for number, node in enumerate(nodes):
            for index in self._layout:
                if index not in node.indices or self._may_be_narrow(index):
                    parts[number] = parts[number] + xp.cast(self._values(index) * 0, self._char)
        return xp.complex(*parts) if parts[1:] else parts[0]

    def zeros(self, shape: Sequence[Node], char: str) -> Array:
        xp, result = self.xp, self.xp.full((), 0.0, char, self._location)
        for axis, length in enumerate(shape):
            line = xp.cast(self._steps(length) * 0, char)
            result = result + spaced(line, [n == axis for n in range(len(shape))])
        return result

    def scattered(self, left: Sequence[Node], value: Array) -> Array:
        """The transpose of a read, which the framework knows."""
        xp, result = self.xp, self.formula.result
        for position in left:
            if rule_of(position) == "checked":
                value = self._spoiled(self.value(is_inside(*position.operands)), value)
        zeros = self.zeros(result.shape, result.char)
        return xp.scatter(lambda array: self._read(array, left, False), zeros, value)

    def _may_be_narrow(self, index: Node) -> bool:
        """Whether an array may have length 1 for it, though that is unknown while tracing."""
        return self.count(index) is None and self.formula.counts[index.value].kind == "broadcast"

    def _compute(self, node: Node, operands: list[Array]) -> Array:
        xp, kind = self.xp, node.kind
        if kind == "number":
            with np.errstate(over="ignore"):
                return xp.full((), float(node.value), self._char, self._location)
        if kind == "index":
            return self._values(node)
        if node.type == "int" and not (node.indices or node.reads):
            return xp.arange(1, self._arrays[0])[0] + measure([node], self.sizes)[0]
        if kind == "affine":
            return weighted_sum(node, operands)
        if kind == "convert":
            return xp.cast(operands[0], self._char)
        if kind in ("where", "abs", "hypot", "detach"):
            return getattr(xp, kind)(*operands)
        is_operator = kind in OPERATORS and (node.type != "real" or kind == "negative")
        return (OPERATORS[kind] if is_operator else xp.elementwise(kind))(*operands)

    def _steps(self, length: Node) -> Array:
        """0, 1, 2 and so on. A length that is unknown while tracing is that of some arrays."""
        xp, (count,) = self.xp, measure([length], self.sizes)
        if count is not None:
            return xp.arange(count, self._arrays[0])
        lines = [
            xp.arange(xp.size(array, axis), array) * 0
            for array, operand in zip(self._arrays, self.formula.operands, strict=True)
            for axis, own in enumerate(operand.shape)
            if own in (length, *length.operands)
        ]
        return xp.arange(xp.size(functools.reduce(operator.add, lines), 0), self._arrays[0])

    def _values(self, index: Node) -> Array:
        if index in self._at:
            own = self._at[index]
            line = self.xp.arange(len(own), self._arrays[0]) + own.start
        else:
            line = self._steps(self.formula.counts[index.value])
        return self._spaced(line, [index]) if index in self._layout else line[0]

    def _spaced(self, array: Array, indices: list[Node]) -> Array:
        """From an axis for each of `indices` to those of the layout."""
        order = [indices.index(each) for each in self._layout if each in indices]
        array = array if order == sorted(order) else self.xp.transpose(array, order)
        return spaced(array, [each in indices for each in self._layout]) if order else array

    def _part(self, read: Node) -> Array:
        xp, (number, part) = self.xp, read.value
        array = self._arrays[number]
        array = array if self._after is None else xp.after(array, self._after)
        if xp.is_complex(array):
            array = xp.imag(array) if part else xp.real(array)
        elif read.type == "int":
            array = xp.cast(array, xp.dtype(xp.arange(1, array)))
        return self._read(array, read.operands, read.type == "real")

    def _read(self, array: Array, positions: Sequence[Node], spoils: bool) -> Array:
        moving = [[each for each in at.indices if each in self._layout] for at in positions]
        indices = [each for own in moving for each in own]
        are_apart = len({*indices}) == len(indices) and all(len(own) < 2 for own in moving)
        if are_apart and not any(position.reads for position in positions):
            lines = [*map(self._line, positions)]
            if all(line is None or len(line) <= _MOST_SLICES for line in lines):
                for axis, line in reversed([*enumerate(lines)]):
                    array = array if line is None else self._cut(array, axis, line)
                    array = array if moving[axis] else _along(array, axis, 0)
                return self._spaced(array, indices)
        return self._gathered(array, positions, spoils)

    def _line(self, position: Node) -> list[range | int] | None:
        """The runs of a position's values, with a count for each run of zeros."""
        if rule_of(position) == "batch" and position.indices:
            return None
        own = {i: self._at.get(i) or range(self.count(i)) for i in position.indices}
        known = {**self.sizes, **{i: np.arange(r.start, r.stop) for i, r in own.items()}}
        places = np.atleast_1d(measure([placed(position)], known)[0])
        if rule_of(position) == "zero":
            inside = np.atleast_1d(measure([is_inside(*position.operands)], known)[0])
            places = np.where(inside, places, -1)
        runs: list[range | int] = []
        rest = places
        while len(rest) and len(runs) <= _MOST_SLICES:
            step = int(rest[1] - rest[0]) if len(rest) > 1 and rest[0] >= 0 else 0
            steady = (rest == rest[0] + step * np.arange(len(rest))) & ((rest < 0) == (rest[0] < 0))
            count = int(np.argmin(np.append(steady, False))) if step or rest[0] < 0 else 1
            first, step = int(rest[0]), step if count > 1 else 1
            runs.append(count if first < 0 else range(first, first + count * step, step))
            rest = rest[count:]
        return runs

    def _cut(self, array: Array, axis: int, runs: list[range | int]) -> Array:
        xp, pieces, later = self.xp, [], len(array.shape) - axis - 1
        if isinstance(length := xp.known_shape(array)[axis], int) and runs == [range(length)]:
            return array  # PyTorch cannot take a slice that is the whole of a masked tensor
        for run in runs:
            rising = range(0) if isinstance(run, int) else run[:: 1 if run.step > 0 else -1]
            stop = rising[-1] + 1 if rising else 0
            piece = _along(array, axis, slice(rising.start, stop, rising.step))
            if isinstance(run, int):
                piece = xp.pad(piece, [(0, run), *[(0, 0)] * later])
            elif run.step < 0:
                piece = xp.flip(piece, (axis,))
            pieces.append(piece)
        return xp.concatenate(pieces, -later - 1) if pieces[1:] else pieces[0]

    def _gathered(self, array: Array, positions: Sequence[Node], spoils: bool) -> Array:
        xp, flat, masks = self.xp, None, []
        if 0 in xp.known_shape(array):  # one zero to point at
            array = xp.pad(array, [(0, int(n == 0)) for n in xp.known_shape(array)])
        for axis, position in enumerate(positions):
            at, length, rule = self.value(placed(position)), xp.size(array, axis), rule_of(position)
            if rule in ("zero", "checked"):
                masks.append((self.value(is_inside(*position.operands)), rule))
                at = xp.where(masks[-1][0], at, 0)
            at = at % length if rule == "batch" else at
            flat = at if flat is None else flat * length + at
        value = xp.take(xp.reshape(array, (-1,)), flat)
        for inside, rule in masks:
            if rule == "zero":
                value = xp.where(inside, value, 0)
            elif spoils:
                value = self._spoiled(inside, value)
        return value

    def _spoiled(self, inside: Array, value: Array) -> Array:
        """A graph cannot raise."""
        return self.xp.where(inside, value, float("nan"))


def spaced(array: Array, present: Sequence[bool]) -> Array:
    """With a new axis, among the last, for each that is not present."""
    items = [slice(None) if own else None for own in itertools.dropwhile(bool, present)]
    return array[(..., *items)] if items else array


def _along(array: Array, axis: int, item: int | slice) -> Array:
    """It leaves the batch to `...`: PyTorch 2.6 would bound the size of an axis that is sliced."""
    return array[(..., item, *[slice(None)] * (len(array.shape) - axis - 1))]
