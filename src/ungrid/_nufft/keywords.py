"""Check the static arguments of a call, and gather them into an Operation."""

import math
import numbers
import operator
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from ungrid._base.operation import Method, Operation, Shape
from ungrid._frameworks import run_time_shape
from ungrid._frameworks.meaning import check_meaning, is_masked

# Below the first no window reaches a useful tolerance; past the second only memory grows.
OVERSAMPLING_RANGE = (1.1, 8.0)
# No machine holds a larger grid, and its sizes could overflow before memory is even asked for.
_MAX_CELLS = 2**52
# The usual types come first, since asking the abstract one is slow.
_REAL = float, int, numbers.Real


def make_operation(
    method: Method,
    to_grid: bool,
    *,
    sign: Any = 1,
    tol: Any = 1e-6,
    norm: Any = None,
    order: Any = "centered",
    real: Any = False,
    oversampling: Any = None,
    max_batch: Any = None,
    workers: Any = None,
    planes: Any = None,
) -> Operation:
    sign = _unwrapped("sign", sign)
    if isinstance(sign, bool) or not isinstance(sign, _REAL) or sign not in (1, -1):
        raise ValueError(f"sign must be +1 or -1, not {sign!r}.")
    tol = _number("tol", tol)
    if not 0 < tol < 1:
        raise ValueError(f"tol must lie between 0 and 1, such as 1e-6, not {tol!r}.")
    if norm is not None and not (isinstance(norm, str) and norm == "ortho"):
        raise ValueError(f"norm must be None or 'ortho', not {norm!r}.")
    if not isinstance(order, str) or order not in ("centered", "fft"):
        raise ValueError(f"order must be 'centered' or 'fft', not {order!r}.")
    if not isinstance(real, (bool, np.bool_)):
        raise TypeError(f"real must be True or False, not {real!r}.")
    if oversampling is not None:
        oversampling = _number("oversampling", oversampling)
        least, most = OVERSAMPLING_RANGE
        if not least <= oversampling <= most:
            raise ValueError(
                f"oversampling must lie between {least} and {most}, not {oversampling!r}. "
                "Leave it out to have it chosen."
            )
    planes = _positive("planes", planes)
    return Operation(
        method,
        to_grid,
        float(tol),
        None if oversampling is None else float(oversampling),
        1 if sign == 1 else -1,
        norm is not None,
        order == "fft",
        bool(real),
        (),
        _positive("max_batch", max_batch),
        _positive("workers", workers),
        planes=planes if planes and method == "fast" else 0,
    )


def check_shape(shape: Any) -> Shape:
    """`shape` as a tuple of ints."""
    try:
        is_sequence = isinstance(shape, (tuple, list)) or (  # Dynamo cannot trace np.iterable
            not isinstance(shape, (int, str, bytes, Set, Mapping)) and np.iterable(shape)
        )
        sizes = tuple(map(_integer, shape if is_sequence else (shape,)))
    except (TypeError, NotImplementedError):
        if (traced := run_time_shape(shape)) is None:
            raise TypeError(
                f"shape must be an int or a sequence of ints, such as (256, 256), not {shape!r}."
            ) from None
        check_shape([1 if size is None else size for size in traced])
        return traced
    if not 1 <= len(sizes) <= 3:
        raise ValueError(f"shape must have 1, 2 or 3 sizes, but {sizes} has {len(sizes)}.")
    if min(sizes) < 0:
        raise ValueError(f"shape must not hold a negative size, but it is {sizes}.")
    if (cells := math.prod([size or 1 for size in sizes])) > _MAX_CELLS:
        raise MemoryError(
            f"A grid of shape {sizes} needs at least {4 * cells:,} bytes. Use a smaller shape."
        )
    return sizes


def _integer(value: Any) -> int:
    if isinstance(value, bool) or (isinstance(value, np.ndarray) and is_masked(value)):
        raise TypeError
    return operator.index(value)


def _unwrapped(name: str, value: Any) -> Any:
    if not isinstance(value, np.ndarray) or value.ndim:
        return value
    check_meaning(name, value)
    return value.item()


def _number(name: str, value: Any) -> Any:
    """`value` as it is, since an int may be too large for a float until its range is checked."""
    value = _unwrapped(name, value)
    if isinstance(value, bool) or not isinstance(value, _REAL):
        raise TypeError(f"{name} must be a real number, not {value!r}.")
    return value


def _positive(name: str, value: Any) -> int | None:
    if value is None:
        return None
    try:
        count = _integer(value)
    except TypeError:
        raise TypeError(f"{name} must be an int or None, not {value!r}.") from None
    if count < 1:
        raise ValueError(f"{name} must be at least 1, or None for the default, not {count}.")
    return count
