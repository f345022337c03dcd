"""A formula as an op. Its derivatives run the same op on other formulas."""

from collections.abc import Callable, Iterable, Sequence, Set
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from ungrid._backends.views import View
from ungrid._base.operation import Array, Form, Shape
from ungrid._engine.sizes import Maker
from ungrid._frameworks.op import Call, Op

from . import derivatives, slices
from .formula import (
    INTEGERS,
    Formula,
    Operand,
    Term,
    bounded,
    check_batch,
    decode,
    encode,
    measure,
    pruned,
)
from .nodes import Node, index, size
from .outside import refuse_outside
from .steps import add_steps

# A framework's op has a fixed list of operands.
_MOST_OPERANDS = 32
# A formula as text, the operands that it takes of some list, and whether it checks them.
Step = tuple[str, tuple[int, ...], bool]


class Settings(NamedTuple):
    formula: str
    shape: Shape  # all of its sizes


def run(xp: Any, step: Step, arrays: Sequence[Array], sizes: Shape) -> Array:
    function, op, settings = bound(xp, step, sizes)
    return function(op, [arrays[number] for number in step[1]], settings)[0]


def bound(xp: Any, step: Step, sizes: Shape) -> tuple[Callable[..., Any], Op, Settings]:
    """The function that runs it, and what that takes beside the step's operands."""
    text, numbers, checks = step
    is_too_many = len(numbers) > _MOST_OPERANDS and xp.is_differentiable
    function = xp.run_portably if is_too_many else xp.run
    return function, _INDEXED if checks else _PLAIN, Settings(text, sizes)


def as_step(formula: Formula, kept: Iterable[int]) -> Step:
    """It takes the operands that it reads, and those `kept`: one at least must tell the device."""
    formula, numbers = pruned(formula, kept)
    return encode(formula), numbers, bool(formula.checked_positions())


class _Stencil(Op):
    operands = tuple([f"array{number}" for number in range(_MOST_OPERANDS)])
    optional = operands[1:]
    settings = Settings
    is_portable = True

    def results(self, device: Maker, operands: Sequence[Any], settings: Settings) -> list[Form]:
        result = decode(settings.formula).result
        return [Form(tuple(measure(result.shape, _sizes(settings))), np.dtype(result.char))]

    def build(
        self, builder: Any, results: Sequence[View], operands: Sequence[Any], settings: Settings
    ) -> None:
        if builder.device == "cuda":
            from . import cuda as kernels
        else:
            from . import cpu as kernels  # type: ignore[no-redef]
        formula, sizes = decode(settings.formula), _sizes(settings)
        arrays = [view for view in operands if view is not None]
        for view, (char, shape, name) in zip(arrays, formula.operands, strict=True):
            fits = view.dtype.kind in "iu" if char == INTEGERS else view.dtype.char == char
            if not fits or list(view.shape) != measure(shape, sizes):  # in a stored graph
                raise ValueError(f"{name} is {view.dtype} {view.shape}, but was traced otherwise.")
        check_batch(formula, sizes)
        add_steps(builder, kernels, formula, sizes, arrays, results[0])

    def explain(self, on_host: Callable[[int], Any], settings: Settings) -> None:
        refuse_outside(decode(settings.formula), _sizes(settings), on_host)

    def formula(self, xp: Any, operands: Sequence[Array], settings: Settings) -> list[Array]:
        formula = decode(settings.formula)
        return [slices.evaluate(xp, formula, _sizes(settings), operands[: len(formula.operands)])]

    def batch(self, xp: Any, operands: Sequence[Array], settings: Any, size: int) -> list[Array]:
        arrays = [array for array in operands if array is not None]
        sizes = *settings.shape, size, *[array.shape[0] for array in arrays]
        return [run(xp, _mapped(settings.formula, len(settings.shape)), arrays, sizes)]

    def unread(self, settings: Settings, wanted: tuple[bool, ...]) -> Set[int]:
        return _unread(settings.formula, wanted)

    def jvp(self, xp: Any, call: Call, tangents: Sequence[Array | None]) -> Array:
        text, arrays = _as_sum(xp, call)
        changes = [
            run(xp, _tangent(text, number), [*arrays, tangent], call.settings.shape)
            for number, tangent in enumerate(tangents)
            if tangent is not None and decode(text).operands[number].char != INTEGERS
        ]
        return reduce(lambda a, b: a + b, changes)

    def vjp(
        self, xp: Any, call: Call, cotangent: Array, wanted: Sequence[bool]
    ) -> Sequence[Array | None]:
        text, arrays = _as_sum(xp, call)
        return [
            run(xp, _cotangent(text, n, xp.conjugates), [*arrays, cotangent], call.settings.shape)
            if is_wanted and decode(text).operands[n].char != INTEGERS
            else None
            for n, is_wanted in enumerate(wanted)
        ]


class _IndexedStencil(_Stencil):
    checks_input = True


_PLAIN, _INDEXED = _Stencil("stencil"), _IndexedStencil("indexed_stencil")


def _sizes(settings: Settings) -> dict[int, Any]:
    return dict(enumerate(settings.shape))


def _as_sum(xp: Any, call: Call) -> tuple[str, list[Array]]:
    """A sum that has the derivatives of the call's formula, and its operands."""
    text, sizes = call.settings
    formula = decode(text)
    arrays = list(call.operands[: len(formula.operands)])
    if formula.reduce == "sum":
        return text, arrays
    if formula.reduce == "prod":
        raise NotImplementedError(
            "A scatter with reduce='prod' has no derivative. For positive numbers, scatter the sum "
            "of their logarithms."
        )
    *steps, mean = _ties(text)
    found = [xp.detach(array) for array in arrays]
    for step in steps:
        found.append(run(xp, step, found, sizes))
    return mean, arrays + found[len(arrays) :]


@lru_cache(maxsize=256)
def _ties(text: str) -> tuple[Step, Step, str]:
    formula = decode(text)
    again = as_step(formula, [0])
    counted = as_step(derivatives.ties(formula), [0])
    return again, counted, encode(derivatives.mean_of_ties(formula))


@lru_cache(maxsize=1024)
def _tangent(text: str, number: int) -> Step:
    formula = decode(text)
    return as_step(derivatives.tangent(formula, number), [len(formula.operands)])


@lru_cache(maxsize=1024)
def _cotangent(text: str, number: int, conjugates: bool) -> Step:
    formula = decode(text)
    return as_step(derivatives.cotangent(formula, number, conjugates), [len(formula.operands)])


@lru_cache(maxsize=1024)
def _unread(text: str, wanted: tuple[bool, ...]) -> Set[int]:
    formula = decode(text)
    if formula.reduce != "sum":
        return set()
    steps = [_cotangent(text, n, True) for n, is_wanted in enumerate(wanted) if is_wanted]
    return {*range(len(formula.operands))}.difference(*[step[1] for step in steps])


@lru_cache(maxsize=256)
def _mapped(text: str, first: int) -> Step:
    """With one more batch axis in front. Size `first` is its count, and its lengths follow."""
    formula = decode(text)
    new, count = index(len(formula.counts)), size(first)
    lengths = [size(first + 1 + number) for number in range(len(formula.operands))]

    def led(node: Node) -> Node:
        if node.kind != "read":
            return node
        position = bounded("batch", new, lengths[node.value[0]])
        return Node("read", node.type, position, *node.operands, value=node.value)

    def longer(operand: Operand, length: Node) -> Operand:
        return operand._replace(shape=(length, *operand.shape))

    terms = formula.rewritten(led).terms
    mapped = Formula(
        tuple(map(longer, formula.operands, lengths)),
        longer(formula.result, count),
        (*formula.counts, count),
        tuple([Term((bounded("batch", new, count), *left), parts) for left, parts in terms]),
        formula.reduce,
    )
    return as_step(mapped, range(len(lengths)))
