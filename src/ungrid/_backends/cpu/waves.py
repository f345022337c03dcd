"""exp(i s·x) inside a kernel, with the phase exact however large it is."""

import math as numbers
from collections.abc import Sequence

from ungrid._parameters.turns import INVERSE_TWO_PI

from ..compiler.trace import Value, constants, fma, math, select

# Terms of each Taylor series that reach the rounding of float64, and of float32, at a quarter turn.
_TERMS = {True: 11, False: 8}
# Past this, a float64 has no fraction of a turn left to find, and its products could overflow.
_HUGE = 1e290

Turns = tuple[Value, Value]


def in_turns(radians: Value) -> Turns:
    """radians/2π, as a sum of two float64 numbers."""
    high = radians * INVERSE_TWO_PI[0]
    return high, fma(radians, INVERSE_TWO_PI[1], math("fma", radians, INVERSE_TWO_PI[0], -high))


def reduced_turns(radians: Value) -> Turns:
    """The same less whole turns, for a product with a mode's number."""
    high, low = in_turns(select(math("fabs", radians) > _HUGE, radians - radians, radians))
    return high - math("rint", high), low - math("rint", low)


def phase(coordinates: Sequence[Value], rates: Sequence[Turns]) -> Value:
    """The dot product in turns, less whole turns: between -1/2 and 1/2."""
    total = None
    for x, (high, low) in zip(coordinates, rates, strict=True):
        product = x * high
        part = (product - math("rint", product)) + fma(x, low, math("fma", x, high, -product))
        total = part if total is None else total + part
    assert total is not None
    return total - math("rint", total)


def cos_and_sin(turns: Value, double: bool = True) -> tuple[Value, Value]:
    """Of an angle of at most half a turn."""
    halves = math("rint", turns + turns)
    rest = fma(halves, -0.5, turns)
    sign, square = fma(halves * halves, -2, 1), rest * rest

    def series(first: int) -> Value:
        powers = range(first, 2 * _TERMS[double], 2)
        terms = [(-1) ** (n // 2) * (2 * numbers.pi) ** n / numbers.factorial(n) for n in powers]
        total = fma(square, terms.pop(), terms.pop())
        while terms:
            total = fma(total, square, terms.pop())
        return total

    return series(0) * sign, series(1) * (rest * sign)


def plus_i_times(a: Value, b: Value) -> Value:
    """a + ib, for vectors of complex numbers."""
    swapped = b.shuffle([lane ^ 1 for lane in range(b.lanes)])
    return fma(swapped, constants([-1.0, 1.0] * (b.lanes // 2), b.element), a)
