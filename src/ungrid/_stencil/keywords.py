"""Tell the keywords of a call apart, and bring its arrays to one library. Dynamo traces this."""

import operator
import sys
from typing import Any, NamedTuple

import numpy as np

from ungrid._base.operation import Array
from ungrid._base.warnings import warn_usage
from ungrid._frameworks import Namespace, namespace_for
from ungrid._frameworks.arguments import gather_with_masks

from .names import Names, array_names, classify
from .operands import WEAK_COMPLEX, WEAK_REAL, Given, Request
from .parser import MAX_INTEGER, parse
from .plan import Plan, make_plan

# NumPy's scalars are not among them: those have a precision of their own.
_NUMBERS = (bool, int, float, complex)
_SIZES = (range, tuple, list)


class Source(NamedTuple):
    """Where an array of the plan comes from."""

    place: int  # among the values
    char: str
    is_number: bool = False  # of Python's


def sort_out(
    expression: str, boundary: Any, reduce: str, keywords: dict[str, Any]
) -> tuple[Namespace, tuple[Any, ...], list[Source], Plan]:
    """The values have a place for each keyword, and more if an array is needed in two forms."""
    names, ranges, shifts, shape, wanted = _roles(expression, keywords)
    arrays = [pair for pair in wanted if type(keywords[pair[0]]) not in _NUMBERS]
    data = tuple([_label(name, False) for name, is_lookup in arrays if not is_lookup])
    xp, placed = gather_with_masks(data, {_label(*pair): keywords[pair[0]] for pair in arrays})
    if xp.is_chunked:
        raise TypeError(
            f"stencil does not take {xp.name} arrays. Call .compute() on them first, or call "
            "it within map_overlap."
        )
    values = list(keywords.values())
    remaining, is_symbolic = list(placed), xp.is_symbolic(*placed)
    static = expression, tuple(names), ranges, shifts
    sources, entries = [], []
    taken: list[str] = []
    for name, is_lookup in wanted:
        value, place = keywords[name], list(keywords).index(name)
        if type(value) in _NUMBERS:
            char = WEAK_COMPLEX if isinstance(value, complex) else WEAK_REAL
            if isinstance(value, int) and abs(value) > sys.float_info.max:
                raise ValueError(f"{name} is an integer beyond the largest float. Scale it down.")
            sources.append(Source(place, char, True))
            entries.append((name, is_lookup, (), char))
            continue
        array = xp.convert(remaining.pop(0))
        if name in taken and array is not values[place]:
            place, values = len(values), [*values, None]
        values[place], taken, sizes = array, [*taken, name], xp.known_shape(array)
        if is_symbolic:  # batch sizes stay so, and the graph is specialised on the others
            named = xp.static(_named_axes, *static, name, len(sizes))
            sizes = tuple([n if axis in named else None for axis, n in enumerate(sizes)])
        sources.append(Source(place, _char(xp, array, is_lookup)))
        entries.append((name, is_lookup, sizes, sources[-1].char))
    traits = is_symbolic or xp.has_double, xp.is_differentiable
    plan = xp.static(_planned, *static, boundary, reduce, tuple(entries), shape, *traits)
    return xp, tuple(values), sources, Plan(*plan)


def _roles(
    expression: str, keywords: dict[str, Any]
) -> tuple[Names, tuple, tuple, tuple[int, ...] | None, list[tuple[str, bool]]]:
    """The names, the ranges, the shifts, the result's shape, and each array or scalar with whether
    it is read in a position.
    """
    others = [name for name, value in keywords.items() if type(value) not in (*_NUMBERS, *_SIZES)]
    xp = namespace_for(**{_label(name, False): keywords[name] for name in others})
    ranged = [name for name, value in keywords.items() if type(value) is range]
    data = xp.static(array_names, expression) if ranged else ()  # x=range(3) may serve x[i]
    ranges = tuple([_range(name, keywords[name]) for name in ranged if name not in data])
    given = tuple([name for name in keywords if name not in ranged or name in data])
    integers = tuple(
        [name for name in given if not isinstance(keywords[name], (float, complex, bool))]
    )
    names = Names(*xp.static(_classified, expression, given, integers))
    shifts = tuple([(n, int(keywords[n])) for n in names.shifts if _is_integer(keywords[n])])
    for name in [name for name in names.doubtful if _is_integer(keywords[name])]:
        warn_usage(
            f"{name} is both a scalar and alone in a position, where it is therefore an index and "
            f"not {keywords[name]}. Give the two different names."
        )
    shape = _shape(names.shape, keywords[names.shape]) if names.shape else None
    lookups = [*names.lookups, *[name for name in names.shifts if name not in dict(shifts)]]
    unread = (*lookups, *names.shifts, names.shape)
    numbers = [name for name in given if name in names.values or name not in unread]
    wanted = [(name, False) for name in numbers if name not in dict(shifts)]
    wanted += [(name, True) for name in lookups]
    return names, ranges, shifts, shape, wanted


def _label(name: str, is_lookup: bool) -> str:
    """Quoted, since the namespaces give names such as `points` a meaning."""
    return f"indices '{name}'" if is_lookup else f"'{name}'"


def _is_integer(value: Any) -> bool:
    return isinstance(value, (int, np.integer)) and not isinstance(value, bool)


def _range(name: str, given: range) -> tuple[str, int, int, int]:
    if max(abs(given.start), abs(given.stop), abs(given.step)) > MAX_INTEGER:
        raise ValueError(f"{name} is {given}, but a range is limited to ±{MAX_INTEGER}.")
    return name, given.start, given.stop, given.step


def _shape(name: str, given: Any) -> tuple[int, ...]:
    if hasattr(given, "dtype") and not _is_integer(given):
        raise ValueError(
            f"{name} was given, but expression reads no such array, and the result is always a "
            f"new one. Drop it, or give the result's shape as {name}=(...)."
        )
    try:
        sizes = tuple([operator.index(n) for n in ([given] if _is_integer(given) else given)])
    except TypeError:
        sizes = (-1,)
    if not all(0 <= size <= MAX_INTEGER for size in sizes):
        raise ValueError(f"{name} gives the result's shape, such as (8, 8), but is {given!r}.")
    return sizes


def _char(xp: Namespace, array: Array, is_lookup: bool) -> str:
    if xp.is_number(array) and not is_lookup:
        return WEAK_COMPLEX if xp.is_complex(array) else WEAK_REAL
    return xp.dtype(array).char


# A compiler would look inside a cache. So these three stand before them, and use plain tuples.


def _classified(expression: str, given: tuple[str, ...], integers: tuple[str, ...]) -> tuple:
    return tuple(classify(expression, given, integers))


def _named_axes(
    expression: str, names: tuple, ranges: tuple, shifts: tuple, name: str, rank: int
) -> tuple[int, ...]:
    named: set[int] = set()
    for access in parse(expression, Names(*names), tuple([r[0] for r in ranges]), shifts).accesses:
        if access.name == name:
            at = rank if access.batch_at is None else access.batch_at
            named.update(range(at), range(rank - len(access.axes) + at, rank))
    return tuple(sorted(named))


def _planned(
    expression: str,
    names: tuple,
    ranges: tuple,
    shifts: tuple,
    boundary: Any,
    reduce: str,
    entries: tuple,
    *others: Any,
) -> tuple:
    arrays = tuple([Given(*entry) for entry in entries])
    spans = tuple([(name, range(*ends)) for name, *ends in ranges])
    request = Request(boundary, reduce, arrays, spans, shifts, *others)
    return tuple(make_plan(expression, Names(*names), request))
