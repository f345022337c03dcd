"""The path of a type 3 call: check the frequencies, find the extents, sort, apply."""

import math
import numbers
from typing import Any

import numpy as np

from ungrid import _engine
from ungrid._base.operation import MAX_COUNT, Array, Operation, Shape
from ungrid._frameworks import NUMPY, Namespace, gather, namespace_for
from ungrid._frameworks.meaning import check_meaning
from ungrid._frameworks.one_shot import ONE_SHOT
from ungrid._frameworks.transforms import Transform, measure_extents
from ungrid._parameters import extents as sizes

from .checks import as_floats, check_lengths, check_points, check_source, grid_shape


def call(
    operation: Operation, points: Any, values: Any, frequencies: Any, lengths: Any, extents: Any
) -> Array:
    given = points, lengths, frequencies
    xp, (points, values, frequencies, lengths) = gather(
        points=points, values=values, frequencies=frequencies, lengths=lengths
    )
    points, _, frequencies = sets = check_sets(xp, points, lengths, frequencies)
    shape = shape_of(xp, frequencies)
    values, operation = check_source(xp, "values", values, points, shape, operation)
    if operation.method == "fast" or extents is not None:
        found = find_extents(xp, extents, sets, given)
        operation = operation._replace(extents=found if operation.method == "fast" else ())
    return xp.run_fused(ONE_SHOT, (values, *sets), Transform(shape, operation))[0]


def check_sets(
    xp: Namespace, points: Array, lengths: Array | None, frequencies: Array
) -> tuple[Array, Array | None, Array]:
    """Float points (..., M, d), their lengths, and float frequencies (..., L, d), of one batch."""
    points = check_points(xp, points)
    check_lengths(xp, lengths, points)
    frequencies = _check_frequencies(xp, frequencies, tuple(points.shape))
    first, second = tuple(points.shape[:-2]), tuple(frequencies.shape[:-2])
    if first == second and not any(size is None for size in first):
        return points, lengths, frequencies
    _engine.check_broadcast("frequencies", second, first)
    return (
        xp.broadcast_with(points, 2, frequencies),
        None if lengths is None else xp.broadcast_with(lengths, 0, frequencies),
        xp.broadcast_with(frequencies, 2, points),
    )


def shape_of(xp: Namespace, frequencies: Array) -> Shape:
    """(L,): the shape of the array at the frequencies."""
    count = frequencies.shape[-2]
    if count is None:
        return grid_shape(xp, "frequencies", frequencies[..., 0], frequencies[..., :1])
    return (count,)


def find_extents(
    xp: Namespace, extents: Any, sets: tuple[Array, ...], given: tuple[Any, ...]
) -> tuple[float, ...]:
    """`Operation.extents`, as stated or else as measured.

    `sets` is from `check_sets`, and `given` holds the same three arguments as the user passed them.
    """
    points, _, frequencies = sets
    if extents is not None:
        return sizes.pack([sizes.from_widths(*check_extents(extents, points.shape[-1]))])
    if xp.is_chunked:  # each task measures its own
        return ()
    if not xp.traces_numpy:
        if found := measure_extents(xp, sets, shape_of(xp, frequencies)):
            return found
        # The call is traced, but these arguments may still be constants.
        known = [None if a is None else namespace_for(array=a).concrete(a) for a in given]
        if all(a is None or b is not None for a, b in zip(given, known, strict=True)):
            _, hosted = gather(points=known[0], lengths=known[1], frequencies=known[2])
            return find_extents(NUMPY, None, check_sets(NUMPY, *hosted), ())
    raise ValueError(
        "The grids of type 3 depend on how far points and frequencies extend, which is unknown "
        "while they are traced (under jit, compile, vmap or tf.function). Pass "
        "extents=(points_extent, frequencies_extent): each at least the highest coordinate less "
        "the lowest, as one number or one for each axis. Or make a Type3Plan outside the trace."
    )


def check_extents(
    extents: Any, dim: int, names: tuple[str, str] = ("points", "frequencies")
) -> tuple[tuple[float, ...], ...]:
    """The extent of the points on each axis, and that of the frequencies."""
    pair = _as_list(extents)
    rows = [_as_list(row) for row in pair] if isinstance(pair, list) else []
    rows = [row if isinstance(row, list) else [row] * dim for row in rows]
    entries = [_as_list(entry) for row in rows for entry in row]
    if not all(isinstance(n, numbers.Real) and not isinstance(n, bool) for n in entries):
        raise TypeError(
            f"extents must hold Python or NumPy numbers, which are known while tracing, not "
            f"{extents!r}."
        )
    if [len(row) for row in rows] != [dim, dim] or not all(0 <= n < math.inf for n in entries):
        several = f", or {dim} of them, one for each axis" if dim > 1 else ""
        raise ValueError(
            f"extents must be a pair ({names[0]}_extent, {names[1]}_extent), each a finite number "
            f"that is not negative{several}. It is {extents!r}."
        )
    return tuple([float(n) for n in entries[:dim]]), tuple([float(n) for n in entries[dim:]])


def _as_list(value: Any) -> Any:
    if isinstance(value, (tuple, list)):
        return list(value)
    if not isinstance(value, np.ndarray):
        return value
    check_meaning("extents", value)
    return value.tolist()


def _check_frequencies(xp: Namespace, frequencies: Array, points: Shape) -> Array:
    dtype, given = xp.dtype(frequencies), tuple(frequencies.shape)
    if dtype.kind == "c":
        raise TypeError(f"frequencies must be real, not {dtype}. Pass one column for each axis.")
    if len(given) == 1:
        frequencies = frequencies[:, None]
    if not given or frequencies.shape[-1] != points[-1]:
        transposed = len(given) > 1 and given[-2] == points[-1]
        raise ValueError(
            f"frequencies has shape {given}, but it must be (..., L, {points[-1]}) to match points "
            f"of shape {points}.{' It looks like (d, L): transpose it.' if transposed else ''}"
        )
    count = frequencies.shape[-2]
    if count is not None and count > MAX_COUNT:
        raise ValueError(
            f"frequencies holds {count} in a set, and the limit is {MAX_COUNT}. Split the set."
        )
    return as_floats(xp, frequencies, dtype)
