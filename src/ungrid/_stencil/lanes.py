"""The CPU's walk. A value is one number, unless it differs between the lanes of a vector."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

from ungrid._backends.compiler import masked, trace
from ungrid._backends.compiler.trace import FLOAT64, INT64, Buffer, Value, Variable, select, when
from ungrid._backends.compiler.vectors import interleave

from .elementary import elementary
from .nest import Nest
from .nodes import OPERATORS, Node, weighted_sum
from .walk import Walk

# Numbers up to this far apart are loaded with those between them, and not one by one.
_NEAR = 4


class _Ramp(NamedTuple):
    """Integers that rise by a literal step from lane to lane."""

    first: Value
    step: int


class Lanes(Walk):
    def __init__(
        self, nest: Nest, parameters: Sequence[Value], arrays: Sequence[Buffer], element: Any
    ) -> None:
        super().__init__(nest, parameters)
        self._arrays, self._element = arrays, element
        self.width = 0  # of a vector; 0 outside the lanes' loop
        self._mask: Value | None = None  # at least one lane is on
        self._unstored: Value | None = None  # a mask that the store will apply anyway

    def widened(self, width: int) -> Self:
        inner = self.fork()
        inner.width = width
        return inner

    def at(self, index: Node, first: Value, width: int, stop: Value | None = None) -> Self:
        """With `index` running through the lanes from `first`. Those from `stop` on are off."""
        inner = self.widened(width)
        inner.known[index] = _Ramp(first, 1) if width else first
        if stop is not None:
            inner._mask = masked.first_lanes(stop - first, width)
            inner._unstored = None if self.nest.along else inner._mask
        return inner

    def loop(self, start: Value, stop: Value) -> Iterator[Value]:
        return trace.loop(start, stop)

    def guarded(self, condition: Value) -> Iterator[Self]:
        inner = self.fork()
        if condition.lanes:
            inner._mask = condition = self._on() & condition
        with when(masked.is_any(condition)):
            yield inner

    def variable(self, initial: Value) -> Variable:
        return Variable(self._spread(initial.to(FLOAT64) if self.nest.is_long else initial))

    def assign(self, variable: Variable, value: Any) -> None:
        value = self._spread(value)
        if self._mask is not None and self._mask is not self._unstored:
            value = select(self._mask, value, variable.value)
        variable.value = value

    def store(self, out: Buffer, parts: list[Value]) -> None:
        at, parts = self.value(self.nest.address), [part.to(out.element) for part in parts]
        if not self.width:
            for number, part in enumerate(parts):
                out[at + number] = part
        elif not isinstance(at, _Ramp):
            for number, part in enumerate(parts):
                masked.scatter(out, self._spread(at) + number, part, self._on())
        elif self._mask is None:
            out.store(at.first, interleave(parts))
        else:
            masked.store(out, at.first, interleave(parts), interleave([self._mask] * len(parts)))

    def compute(self, node: Node, operands: list[Any]) -> Any:
        kind = node.kind
        if kind == "number":
            return trace.constant(node.value, self._element)
        if kind == "load":
            loaded = self._load(self._arrays[node.value], *operands)
            return loaded.to(INT64) if node.type == "int" else loaded
        if kind == "affine" and not any(isinstance(x, Value) and x.lanes for x in operands):
            return _ramp(node, operands)
        if any(isinstance(x, _Ramp) or x.lanes for x in operands) and self.width:
            operands = [*map(self._spread, operands)]
        if kind == "affine":
            return weighted_sum(node, operands)
        if kind in ("floor_divide", "remainder"):
            return _divided(kind == "floor_divide", *operands)
        if kind == "convert":
            return operands[0].to(self._element)
        if kind == "where":
            return select(*operands)
        return OPERATORS[kind](*operands) if kind in OPERATORS else elementary(kind, *operands)

    def _spread(self, value: Any) -> Value:
        """With a number for each lane."""
        if isinstance(value, _Ramp):
            steps = [lane * value.step for lane in range(self.width)]
            return trace.constants(steps, INT64) + value.first
        return value.splat(self.width) if self.width and not value.lanes else value

    def _on(self) -> Value:
        return masked.first_lanes(self.width, self.width) if self._mask is None else self._mask

    def _load(self, array: Buffer, at: Any, exists: Value | None = None) -> Value:
        is_one = isinstance(at, Value) and not at.lanes
        if exists is not None and not exists.lanes:
            loaded = Variable(trace.constant(0, array.element, 0 if is_one else self.width))
            with when(exists):
                loaded.value = self._load(array, at)
            return loaded.value
        if is_one and exists is None:
            return array.load(at, 1).first()
        mask, width = self._on() if exists is None else self._on() & exists, self.width
        if not isinstance(at, _Ramp) or abs(at.step) > _NEAR:
            return masked.gather(array, self._spread(at), mask)
        if exists is not None or self._mask is not None or abs(at.step) > 2:
            return masked.load(array, at.first, at.step, mask)
        # Two loads, which may overlap, cover all from the lowest number to the highest.
        reach = (width - 1) * abs(at.step) + 1
        lowest = at.first + min(at.step, 0) * (width - 1)
        low, high = array.load(lowest, width), array.load(lowest + (reach - width), width)
        places = range(0, reach, abs(at.step))[:: 1 if at.step > 0 else -1]
        return low.shuffle([n if n < width else n + 2 * width - reach for n in places], high)


def _ramp(node: Node, operands: list[Any]) -> Any:
    if not operands:
        return trace.constant(node.value[0], INT64)
    ramps = [x if isinstance(x, _Ramp) else _Ramp(x, 0) for x in operands]
    first = weighted_sum(node, [ramp.first for ramp in ramps])
    step = sum(c * ramp.step for c, ramp in zip(node.value[1:], ramps, strict=True))
    return _Ramp(first, step) if step else first


def _divided(is_quotient: bool, a: Value, b: Value) -> Value:
    """As in Python, for b > 0. The tracer's own division takes its operands as unsigned."""
    is_negative = a < 0
    if is_quotient:
        quotient = select(is_negative, ~a, a) // b
        return select(is_negative, ~quotient, quotient)
    rest, is_outside = Variable(a), is_negative | (a >= b)
    with when(masked.is_any(is_outside)):
        positive = select(is_negative, ~a, a) % b
        rest.value = select(is_negative, b - 1 - positive, positive)
    return rest.value
