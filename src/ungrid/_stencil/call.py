"""Run a plan on arrays. Dynamo traces this."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ungrid._base.float_mode import is_default_mode
from ungrid._base.operation import Array
from ungrid._frameworks import NUMPY, Namespace
from ungrid._frameworks.eager import HOST, run_tiny

from . import op
from .formula import INTEGERS
from .keywords import Source
from .plan import Plan

# A smaller number becomes float32 with no warning to silence.
_SINGLE = 1e38


class Call:
    """It holds no array, since it serves every call with arguments of the same kinds."""

    def __init__(
        self, xp: Namespace, values: Sequence[Any], sources: list[Source], plan: Plan, reduce: str
    ) -> None:
        self._xp, self._plan, self._reduce = xp, plan, reduce
        self._places = [source.place for source in sources]
        arrays = [source.place for source in sources if not source.is_number]
        self._like = arrays[0] if arrays else None
        self._location = xp.location(values[arrays[0]]) if arrays else None
        self._sizes = *[size for place in arrays for size in _shape(xp, values[place])], *plan.sizes
        pairs = enumerate(zip(sources, plan.chars, strict=True))
        unready = [(n, s, char) for n, (s, char) in pairs if char not in (INTEGERS, s.char)]
        self._numbers = [(n, char) for n, source, char in unready if source.is_number]
        self._casts = [(n, char) for n, source, char in unready if not source.is_number]
        self._is_whole = not any((plan.pairings, plan.multiplied, plan.spaced, plan.reduced))
        self._is_in_place = self._places == [*range(len(values))] and not self._numbers
        self._kernel = op.bound(xp, plan.factors[0], self._sizes)
        self._forms: tuple = ()  # of the kernel's operands, once NumPy has run it

    def run(self, values: Sequence[Any]) -> Array:
        """Much of a tiny call's time is spent here, so the commonest one does least."""
        xp, (function, kernel, settings) = self._xp, self._kernel
        arrays: Any = values
        if not self._is_in_place:
            arrays = [values[place] for place in self._places]
            for n, char in self._numbers:
                arrays[n] = self._number(arrays[n], char, values)
        if self._forms and (tiny := run_tiny(kernel, self._forms, arrays, settings)) is not None:
            return tiny if tiny.ndim else tiny[()]
        if self._is_whole and not self._casts:
            self._forms = tuple(map(HOST.form, arrays)) if xp is NUMPY else ()
            return xp.finished(function(kernel, arrays, settings)[0])
        with self._scope(values):
            arrays = [*arrays]
            for n, char in self._casts:
                arrays[n] = xp.cast(arrays[n], char)
            if self._is_whole:
                return xp.finished(function(kernel, arrays, settings)[0])
            return xp.finished(self._combined(arrays))

    def _scope(self, values: Sequence[Any]) -> Any:
        return self._xp.scope(None if self._like is None else values[self._like])

    def _number(self, given: Any, char: str, values: Sequence[Any]) -> Array:
        xp, number = self._xp, float(given) if isinstance(given, int) else given
        if xp is NUMPY and type(number) is float and abs(number) < _SINGLE and is_default_mode():
            return np.array(number, char)
        with self._scope(values):
            return xp.full((), number, char, self._location)

    def _combined(self, arrays: list[Array]) -> Array:
        xp, plan = self._xp, self._plan
        factors = [
            op.run(xp, step, arrays, self._sizes) if step[0] else xp.contiguous(arrays[step[1][0]])
            for step in plan.factors
        ]
        for first, second, equation in plan.pairings:
            b, a = factors.pop(second), factors.pop(first)
            factors.append(xp.einsum(a, b, equation))
        result = xp.reduce(factors[0], "prod", plan.multiplied) if plan.multiplied else factors[0]
        if any(plan.spaced):
            result = result[(..., *[None if is_new else slice(None) for is_new in plan.spaced])]
        result = xp.transpose(result, plan.order) if plan.order else result
        return xp.reduce(result, self._reduce, plan.reduced) if plan.reduced else result


def _shape(xp: Namespace, array: Array) -> list[Any]:
    """In plain integers, but for the sizes that a graph leaves open."""
    pairs = zip(xp.known_shape(array), array.shape, strict=True)
    return [symbol if known is None else known for known, symbol in pairs]
