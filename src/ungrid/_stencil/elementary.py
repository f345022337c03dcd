"""The real functions of a CPU kernel. A number gives the same bits alone as in a vector's lane.

The common ones are Taylor series on whole vectors, within a few units in the last place. The
others are the C library's.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ungrid._backends.compiler import calls, trace
from ungrid._backends.compiler.masked import is_any
from ungrid._backends.compiler.trace import Value, Variable, fma, greater, lesser, select, when

_LOG_TWO = Fraction("0.69314718055994530941723212145817656807550013436025525412")
_HALF_PI = Fraction("1.57079632679489661923132169163975144209858469968755291049")


class _Format(NamedTuple):
    numpy: Any
    element: Any
    integer: Any  # of the same width
    mantissa: int  # bits
    bias: int  # of the exponent
    # These counts of terms reach its rounding.
    exp_terms: int
    log_terms: int
    sine_terms: int
    largest_angle: float  # that three parts of π/2 reduce well

    def bits(self, number: float) -> int:
        return int(self.numpy(number).view(f"i{self.integer.width // 8}"))


_SINGLE = _Format(np.float32, trace.FLOAT32, trace.INT32, 23, 127, 7, 5, 6, 1e5)
_DOUBLE = _Format(np.float64, trace.FLOAT64, trace.INT64, 52, 1023, 13, 11, 9, 1e9)


def elementary(name: str, *arguments: Value) -> Value:
    return _OWN.get(name, partial(_from_c, name))(*arguments)


def _format(x: Value) -> _Format:
    return _SINGLE if getattr(x.llvm.type, "element", x.llvm.type) == trace.FLOAT32 else _DOUBLE


def _from_c(name: str, *arguments: Value) -> Value:
    lanes, kind = arguments[0].lanes, arguments[0].llvm.type
    if not lanes:
        return trace.call_by_name(name + "f" * (kind == trace.FLOAT32), kind, *arguments)
    rows = [calls.at(calls.stack(lanes), kind.element, lanes) for _ in arguments]
    for row, argument in zip(rows, arguments, strict=True):
        row.store(0, argument)
    for lane in trace.loop(0, lanes):
        rows[0][lane] = _from_c(name, *[row[lane] for row in rows])
    return rows[0].load(0, lanes)


def _series(x: Value, coefficients: Sequence[float]) -> Value:
    total = fma(x, coefficients[-1], coefficients[-2])
    for coefficient in coefficients[-3::-1]:
        total = fma(total, x, coefficient)
    return total


def _reduced(x: Value, period: Fraction, parts: int) -> tuple[Value, Value]:
    """The nearest count of periods, as an integer, and the rest."""
    form = _format(x)
    rounder = 1.5 * 2**form.mantissa  # adding this leaves the nearest integer in the low bits
    shifted = fma(x, float(1 / period), rounder)
    for _ in range(parts):
        part = float(form.numpy(float(period)))
        x, period = trace.math("fma", shifted - rounder, -part, x), period - Fraction(part)
    return shifted.reinterpret(form.integer) - form.bits(rounder), x


def _exponential(x: Value) -> tuple[Value, Value, Value]:
    """exp x = (1 + first)·second·third. The last two are powers of 2 that cannot overflow."""
    form = _format(x)
    limit = (form.bias + form.mantissa + 2) * math.log(2)
    count, rest = _reduced(select(x > limit, limit, select(x < -limit, -limit, x)), _LOG_TWO, 2)
    terms = [1 / math.factorial(n + 2) for n in range(form.exp_terms - 1)]
    both = count + 2 * form.bias
    halves = both >> 1, both - (both >> 1)
    powers = [(half << form.mantissa).reinterpret(form.element) for half in halves]
    return fma(rest * rest, _series(rest, terms), rest), powers[0], powers[1]


def _exp(x: Value) -> Value:
    small, first, second = _exponential(x)
    return fma(small, first, first) * second


def _expm1(x: Value) -> Value:
    small, first, second = _exponential(x)
    power = first * second
    near = trace.math("copysign", fma(small, power, power - 1), x)
    return select(x > 64, fma(small, first, first) * second, near)


def _tanh(x: Value) -> Value:
    size = trace.math("fabs", x)
    grown = _expm1(select(size > 20, 20, size) * 2)  # from there on it is 1
    return trace.math("copysign", grown / (grown + 2), x)


def _log(x: Value) -> Value:
    form = _format(x)
    is_tiny = x < 2.0 ** (1 - form.bias)
    normal = select(is_tiny, x * 2.0**form.mantissa, x)
    # x = mantissa·2^exponent, with the mantissa between √½ and √2.
    lowest, one = form.bits(math.sqrt(0.5)), form.bits(1)
    moved = normal.reinterpret(form.integer) + (one - lowest)
    mantissa = ((moved & (2**form.mantissa - 1)) + lowest).reinterpret(form.element)
    exponent = (moved >> form.mantissa).to(trace.INT32).to(form.element) - form.bias
    exponent = select(is_tiny, exponent - form.mantissa, exponent)
    # log(1 + f) = 2 artanh(s) with s = f / (2 + f), and 2s = f - s·f.
    f = mantissa - 1
    s = f / (f + 2)
    tail = s * s * _series(s * s, [2 / (2 * n + 3) for n in range(form.log_terms)])
    result = fma(exponent, math.log(2), fma(s, tail - f, f))
    special = select(x == 0, -math.inf, trace.math("sqrt", x))  # which keeps inf, and makes NaN
    return select((x > 0) & (x < math.inf), result, special)


def _log1p(x: Value) -> Value:
    rounded = x + 1
    lost = select((rounded > 0) & (rounded < math.inf), (x - (rounded - 1)) / rounded, 0)
    return select(x == 0, x, _log(rounded) + lost)


def _wave(name: str, x: Value) -> Value:
    """The "sin" or the "cos"."""
    form = _format(x)
    quarters, rest = _reduced(x, _HALF_PI, 3)
    quarters, square = quarters + int(name == "cos"), rest * rest
    even, odd = (
        _series(square, [(-1) ** n / math.factorial(2 * n + own) for n in range(form.sine_terms)])
        for own in (0, 1)
    )
    value = select((quarters & 1) == 0, odd * select(x == 0, x, rest), even)
    result = Variable(select((quarters & 2) == 0, value, -value))
    is_large = trace.math("fabs", x) > form.largest_angle
    with when(is_any(is_large)):
        result.value = select(is_large, _from_c(name, x), result.value)
    return result.value


def _hypot(a: Value, b: Value) -> Value:
    a, b = trace.math("fabs", a), trace.math("fabs", b)
    large, small = greater(a, b), select(a > b, b, a)
    ratio = select(large == small, 1, small / large)  # at 0 too
    length = large * trace.math("sqrt", ratio * ratio + 1)
    return select((a == math.inf) | (b == math.inf), math.inf, length)  # even beside a NaN


_OWN: dict[str, Callable[..., Value]] = {
    "detach": lambda x: x,
    "abs": partial(trace.math, "fabs"),
    "sqrt": partial(trace.math, "sqrt"),
    # If b is a literal, as it mostly is, its test for NaN compiles to nothing.
    "maximum": lambda a, b: select(b != b, b, greater(b, a)),
    "minimum": lambda a, b: select(b != b, b, lesser(b, a)),
    "hypot": _hypot,
    "exp": _exp,
    "expm1": _expm1,
    "tanh": _tanh,
    "log": _log,
    "log1p": _log1p,
    "sin": partial(_wave, "sin"),
    "cos": partial(_wave, "cos"),
}
