"""The functions of the notation, on real nodes. A complex number is a pair of them.

So kernels, derivatives and slices know only reals. Where a formula has branches, each is smooth
wherever it is taken, and its derivatives are then right too.
"""

import math
from collections.abc import Callable

from .nodes import OPERATORS, ZERO, Node, compare, number, real, where

# A real part, and for a complex number an imaginary one.
Parts = tuple[Node, ...]

ONE = number(1)
# Whole powers up to here are products, which are exact at 0 and for complex numbers.
_MAX_PRODUCT_POWER = 64
# From here on tanh is 1 in any precision, and cosh is still finite.
_SATURATED = 40
# Numbers this far from 1 are scaled by it. It is a square, and lifts any subnormal number.
_FAR = 2.0**60


def constant(value: complex) -> Parts:
    if not isinstance(value, complex):
        return (number(value),)
    return tuple([number(part) if part or not value else ZERO for part in (value.real, value.imag)])


def apply(name: str, *arguments: Parts) -> Parts:
    if name == "where":
        condition, *branches = arguments
        pairs = zip(*_alike(branches), strict=True)
        return tuple([where(_truth(condition[0]), a, b) for a, b in pairs])
    if name == "pow" and (simple := _simple_power(*arguments)):
        return simple
    if all(len(parts) == 1 for parts in arguments):
        return (_of_reals(name, *[parts[0] for parts in arguments]),)
    if name == "divide" and len(arguments[1]) == 1:
        return tuple([part / arguments[1][0] for part in arguments[0]])
    return _COMPLEX[name](*[part for parts in _alike(arguments) for part in parts])


def as_number(condition: Node) -> Node:
    return where(condition, ONE, ZERO)


def sign(x: Node) -> Node:
    rest = where(compare("less", x, 0), number(-1), real("detach", x))  # 0 or NaN
    return where(compare("less", ZERO, x), ONE, rest)


def _alike(arguments: tuple[Parts, ...] | list[Parts]) -> list[Parts]:
    count = max(map(len, arguments))
    return [(*parts, ZERO)[:count] for parts in arguments]


def _truth(x: Node) -> Node:
    is_comparison = x.kind == "where" and x.operands[1:] == (ONE, ZERO)
    return x.operands[0] if is_comparison else compare("not_equal", x, 0)


def _of_reals(name: str, x: Node, *others: Node) -> Node:
    if name in ("and", "or"):
        return as_number(Node(name, "bool", _truth(x), _truth(*others)))
    if name in ("less", "less_equal", "equal", "not_equal"):
        return as_number(compare(name, x, *others))
    if name in OPERATORS:
        return OPERATORS[name](x, *others)
    own = {"real": x, "conj": x, "imag": number(0), "abs2": x * x, "sign": sign(x)}
    return own[name] if name in own else real(name, x, *others)


def _simple_power(base: Parts, exponent: Parts) -> Parts | None:
    if len(exponent) > 1 or exponent[0].kind != "number":
        return None
    power = float(exponent[0].value)
    if power == 0.5:
        return apply("sqrt", base)
    if not power.is_integer() or abs(power) > _MAX_PRODUCT_POWER:
        return None
    result = base if power else (ONE, ZERO)[: len(base)]
    for bit in f"{abs(int(power)):b}"[1:]:
        result = apply("multiply", result, result)
        if bit == "1":
            result = apply("multiply", result, base)
    return apply("divide", (ONE,), result) if power < 0 else result


def _is_infinite(x: Node) -> Node:
    return compare("equal", real("abs", x), math.inf)


def _divide(a: Node, b: Node, c: Node, d: Node) -> Parts:
    """By Smith's method, so that no square overflows. By 0 it gives infinities, as in NumPy."""
    is_steep = compare("less", real("abs", c), real("abs", d))
    ratio = where(is_steep, c, d) / where(is_steep, d, where(compare("equal", c, 0), ONE, c))
    p, q = where(is_steep, ratio, ONE), where(is_steep, ONE, ratio)
    norm = c * p + d * q
    return (a * p + b * q) / norm, (b * p - a * q) / norm


def _for_far(a: Node, b: Node, value: Callable[[float], float]) -> Node:
    """The `value` of a scale, times which the length of a + ib cannot overflow or lose digits."""
    size = real("abs", a) + real("abs", b)
    small = where(compare("less", size, 1 / _FAR), number(value(_FAR)), number(value(1)))
    return where(compare("less", number(_FAR), size), number(value(1 / _FAR)), small)


def _sqrt(a: Node, b: Node) -> Parts:
    is_left, scale = compare("less", a, 0), _for_far(a, b, lambda own: own / 2)
    square = real("hypot", a * scale, b * scale) + where(is_left, -a, a) * scale
    root = real("sqrt", square) * _for_far(a, b, lambda own: own**-0.5)
    large = where(_is_infinite(b), number(math.inf), root)
    small = where(_is_infinite(b), b, b / where(compare("equal", root, 0), ONE, root * 2))
    side = where(compare("less", b + ONE / b, 0), number(-1), ONE)  # -0 is below the cut
    return where(is_left, small * side, large), where(is_left, large * side, small)


def _grown(turn: Node, first: Node, second: Node) -> Node:
    """A sine or cosine times the two halves of a factor that might overflow alone. As in C, a 0
    outweighs an infinity or a NaN.
    """
    product = turn * first * second
    has_zero = Node("or", "bool", compare("equal", turn, 0), compare("equal", first, 0))
    return where(has_zero & compare("not_equal", product, product), ZERO, product)


def _exp(a: Node, b: Node) -> Parts:
    turn, half = (real("cos", b), real("sin", b)), real("exp", a * 0.5)
    return turn if a == ZERO else tuple([_grown(part, half, half) for part in turn])


def _expm1(a: Node, b: Node) -> Parts:
    half = real("sin", b * 0.5)
    return real("expm1", a) * real("cos", b) - half * half * 2, _exp(a, b)[1]


def _log(a: Node, b: Node) -> Parts:
    scale = _for_far(a, b, float)
    length = real("hypot", a * scale, b * scale)
    return real("log", length) - _for_far(a, b, math.log), real("atan2", b, a)


def _log1p(a: Node, b: Node) -> Parts:
    far, angle = _log(a + 1, b)
    near = real("log1p", a * (a + 2) + b * b) * 0.5
    return where(compare("less", a * a + b * b, 0.25), near, far), angle


def _pow(a: Node, b: Node, c: Node, d: Node) -> Parts:
    at_zero = compare("equal", a, 0) & compare("equal", b, 0)
    is_first = compare("equal", c, 1) & compare("equal", d, 0)
    is_zeroth = compare("equal", c, 0) & compare("equal", d, 0)
    otherwise = where(compare("less", ZERO, c), ZERO, number(math.nan))
    limits = where(is_zeroth, ONE, where(is_first, a, otherwise)), where(is_first, b, ZERO)
    parts = _exp(*apply("multiply", (c, d), _log(where(at_zero, ONE, a), b)))
    return tuple([where(at_zero, *pair) for pair in zip(limits, parts, strict=True)])


def _hyperbolic(a: Node, first: Node, second: Node) -> Parts:
    """sinh(a)·first and cosh(a)·second."""
    sinh, cosh = real("sinh", a * 0.5), real("cosh", a * 0.5)
    return _grown(first, sinh * 2, cosh), _grown(second, sinh * 2, sinh) + second


def _sinh(a: Node, b: Node) -> Parts:
    return _hyperbolic(a, real("cos", b), real("sin", b))


def _cosh(a: Node, b: Node) -> Parts:
    return _hyperbolic(a, real("sin", b), real("cos", b))[::-1]


def _tanh(a: Node, b: Node) -> Parts:
    bounded = where(compare("less", number(_SATURATED), real("abs", a)), number(_SATURATED), a)
    slope, cosh, b = real("tanh", a), real("cosh", bounded), where(_is_infinite(a), ZERO, b)
    sin, cos = real("sin", b) / cosh, real("cos", b) / cosh
    norm = slope * slope + cos * cos
    return slope / norm, sin * cos / norm


def _turned(hyperbolic: Callable[[Node, Node], Parts]) -> Callable[[Node, Node], Parts]:
    """z ↦ -i·f(i·z), which for an odd f with real coefficients only swaps the parts."""
    return lambda a, b: hyperbolic(b, a)[::-1]


_COMPLEX: dict[str, Callable[..., Parts]] = {
    "add": lambda a, b, c, d: (a + c, b + d),
    "subtract": lambda a, b, c, d: (a - c, b - d),
    "multiply": lambda a, b, c, d: (a * c - b * d, a * d + b * c),
    "divide": _divide,
    "pow": _pow,
    "negative": lambda a, b: (-a, -b),
    "conj": lambda a, b: (a, -b),
    "real": lambda a, b: (number(0) if a == ZERO else a,),
    "imag": lambda a, b: (number(0) if b == ZERO else b,),
    "abs": lambda a, b: (real("hypot", a, b),),
    "abs2": lambda a, b: (a * a + b * b,),
    "sqrt": _sqrt,
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "log1p": _log1p,
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sin": _turned(_sinh),
    "cos": lambda a, b: _cosh(-b, a),
    "tan": _turned(_tanh),
}
