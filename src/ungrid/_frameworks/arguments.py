"""Bring a call's arguments to one library, and remember which kinds of call pass their checks."""

import operator
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from ungrid._base.operation import Array
from ungrid._base.warnings import advice, warn_accuracy, warnings_given

from .libraries import is_compiling, namespace_for, namespace_of
from .meaning import check_meaning, special_parts
from .namespace import NUMPY, Namespace

Outcome = TypeVar("Outcome")
# The namespace of some arrays, the arrays as it takes them, and what else their check worked out.
Checked = tuple[Namespace, tuple[Array, ...], Outcome]

_MOST_SIGNATURES = 512
_passed: dict[Hashable, tuple[Namespace, Any]] = {}


def checked(check: Callable[..., Checked], static: tuple, *arrays: Array) -> Checked:
    """`check(*static, *arrays)`, which takes longer than a small kernel does.

    So it is skipped if arrays of the same signature have passed it unchanged, with no warning.
    """
    if is_compiling():
        return check(*static, *arrays)
    key = (check, static, *map(_signature, arrays))
    if known := _passed.get(key):
        return known[0], arrays, known[1]
    before = warnings_given()
    xp, taken, outcome = check(*static, *arrays)
    if None not in key and warnings_given() == before and all(map(operator.is_, taken, arrays)):
        if len(_passed) >= _MOST_SIGNATURES:
            _passed.clear()
        _passed[key] = xp, outcome
    return xp, taken, outcome


def gather(**arrays: Any) -> tuple[Namespace, tuple[Array, ...]]:
    """The namespace for these arguments, and each as an array. `lengths` may be None."""
    return gather_with_masks((), arrays)


def gather_with_masks(
    may_be_masked: tuple[str, ...], arrays: dict[str, Any]
) -> tuple[Namespace, tuple[Array, ...]]:
    """As `gather`, for a portable op: PyTorch's own functions carry a tensor's mask along."""
    xp = namespace_for(**arrays)
    for name, array in arrays.items():
        if array is None and name == "lengths":
            continue
        # Dynamo traces a NumPy array as a tensor, and cannot read its dtype.
        if isinstance(array, np.ndarray) and xp.traces_numpy:
            continue
        if namespace_of(array) is NUMPY:
            arrays[name] = _to_numpy(name, array)
        elif name not in may_be_masked and hasattr(type(array), "get_mask"):
            check_meaning(name, array)  # no other array of a framework means more
    return xp, xp.place(**arrays)


def gather_whole(**arrays: Any) -> tuple[Namespace, tuple[Array, ...]]:
    """As `gather`, for arithmetic: the library's own arrays, of known sizes. Any may be None."""
    given = {name: array for name, array in arrays.items() if array is not None or name == "points"}
    xp, placed = gather(**given)
    if xp.is_chunked:
        raise TypeError(
            f"Density weights, coil maps, the normal operator and the solver do not take {xp.name} "
            "arrays. Call .compute() on them first, or use map_blocks over the batch."
        )
    for name, array in zip(given, placed, strict=True):
        arrays[name] = xp.convert(array)
        if any(size is None for size in xp.known_shape(arrays[name])):
            raise ValueError(
                f"{name} has shape {array.shape}, but this function needs every size while "
                "tracing. Give them in the signature, or in TensorFlow with tf.ensure_shape."
            )
    return xp, tuple(arrays.values())


def _signature(array: Any) -> Hashable:
    kind = type(array)
    if kind is np.ndarray:
        return array.shape, array.dtype
    if array is None or kind is float or kind is complex:
        return kind.__name__
    if kind is int or kind is range or (kind is tuple and all(type(n) is int for n in array)):
        return kind.__name__, array  # a stencil's shifts, ranges and shapes
    return namespace_of(array).signature(array)


def _to_numpy(name: str, value: Any) -> np.ndarray:
    array = value if type(value) is np.ndarray else _bare_numbers(name, value)
    dtype = array.dtype
    if dtype.kind not in "biufc":
        raise TypeError(
            f"{name} must be an array of numbers, but it is {type(value).__name__} "
            f"with dtype {dtype}."
        )
    if dtype.itemsize > (16 if dtype.kind == "c" else 8):
        warn_accuracy(
            f"{name} has dtype {dtype}, and is rounded to double precision. Cast it first to "
            "silence this warning."
        )
        return array.astype(np.complex128 if dtype.kind == "c" else np.float64)
    return array if dtype.isnative else array.astype(dtype.newbyteorder("="))


def _bare_numbers(name: str, value: Any) -> np.ndarray:
    parts = list(special_parts(value))
    check_meaning(name, parts)
    try:
        array = np.asanyarray(value)
    except ValueError as error:
        lengths = advice("lengths", " and pass `lengths`")
        raise ValueError(
            f"{name} is not a rectangular array. Pad ragged sets to one size{lengths}."
        ) from error
    check_meaning(name, array)  # a variable in a file shows its mask only when it is read
    for part in parts if array.dtype.kind in "fc" else ():
        # NumPy has read them as constants, and their gradients would be lost without a word.
        if (xp := namespace_of(part)) is not NUMPY:
            raise TypeError(
                f"{name} is a list that holds {xp.name} arrays. Stack them into one array."
            )
    return np.asarray(array)
