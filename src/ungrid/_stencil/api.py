"""`ungrid.stencil`: check the arguments once, and run their plan."""

from collections.abc import Sequence
from typing import Any

from ungrid._base.operation import Array
from ungrid._frameworks import Namespace, checked

from .call import Call
from .formula import COMBINE
from .keywords import sort_out

_BOUNDARIES = ("valid", "wrap", "clamp", "zero", "reflect")
_REDUCTIONS = tuple(COMBINE)


def stencil(
    expression: str,
    *,
    boundary: str | Sequence[str] = "valid",
    reduce: str = "sum",
    **arrays: Any,
) -> Array:
    """Evaluate an expression in index notation, as one compiled kernel.

    Parameters
    ----------
    expression : str
        One assignment, such as ``"y[i,j] = a[i+p,j+q] * k[p,q]"``. A position is made of
        indices, integers and integer arrays, as in ``2*i+1``, ``i//2`` or ``index[i]``; ``...``
        stands for batch axes. Indices count from 0. The text is parsed, and never run.
    boundary : {"valid", "wrap", "clamp", "zero", "reflect"}, or a tuple with one for each axis
        "valid" keeps the positions at which every access is inside its array, and the result
        starts at the first of them. The others keep the full size, and read outside an array
        periodically, from its nearest edge, as 0, or mirrored about its edge.
    reduce : {"sum", "prod", "max", "min"}
        Combines the whole right side over the indices that are not on the left.
    **arrays : array, number, range or shape
        Each name on the right: NumPy, CuPy, PyTorch, JAX or TensorFlow arrays, or Python numbers.
        An int may be a shift in a position. An index may be given its range, which is otherwise
        inferred. The name on the left may be given the result's shape, which a scatter needs.

    Returns
    -------
    array
        A new array, with one axis for each index on the left, in the library and on the device of
        the inputs. It is real or complex floating point, in the precision of the widest input.

    Raises
    ------
    ValueError
        If the expression is not allowed, or does not fit the arrays. It marks the place. Also
        if an index array points outside an axis; compiled code on a GPU gives NaN instead.

    Examples
    --------
    >>> stencil("d[i] = x[i+1] - x[i]", x=[1.0, 4.0, 9.0])
    array([3., 5.])
    >>> float(stencil("s = abs2(x[i+1] - x[i])", x=[1.0, 4.0, 9.0], boundary="wrap"))
    98.0
    >>> stencil("y[bin[i]] = x[i]", x=[1.0, 4.0, 9.0], bin=[1, 0, 1], y=(3,))
    array([ 4., 10.,  0.])
    """
    if not isinstance(expression, str):
        raise TypeError(f"expression must be a string, not {type(expression).__name__}.")
    if type(boundary) is not str or type(reduce) is not str:  # they must be hashable
        boundary = _choices(boundary, reduce)
    static = expression, boundary, reduce, *arrays
    _, values, call = checked(_prepare, static, *arrays.values())
    return call.run(values)


def _choices(boundary: Any, reduce: Any) -> str | tuple[str, ...]:
    """Check both, and give the boundary."""
    is_many = isinstance(boundary, (tuple, list))
    given = [("boundary", each, _BOUNDARIES) for each in (boundary if is_many else [boundary])]
    for name, value, choices in (*given, ("reduce", reduce, _REDUCTIONS)):
        if not isinstance(value, str) or value not in choices:
            raise ValueError(f"{name} must be one of {choices}, not {value!r}.")
    return tuple(boundary) if is_many else boundary


def _prepare(
    expression: str, boundary: Any, reduce: str, *rest: Any
) -> tuple[Namespace, tuple[Any, ...], Call]:
    """`rest` has the names of the keywords, and then their values."""
    _choices(boundary, reduce)
    keywords = dict(zip(rest[: len(rest) // 2], rest[len(rest) // 2 :], strict=True))
    xp, values, sources, plan = sort_out(expression, boundary, reduce, keywords)
    return xp, values, Call(xp, values, sources, plan, reduce)
