"""The static description of one linear map between points and a grid."""

from typing import Any, Literal, NamedTuple

# An array of any supported library. They share no base class.
Array = Any
Shape = tuple[int, ...]
Device = Literal["cpu", "cuda"]

# "fast" is the NUFFT, "exact" the direct sum, "window" the spreading window with no FFT.
# "extents" has only a table, which holds the bounds of the points and the frequencies.
Method = Literal["fast", "exact", "window", "semicircle", "prolate", "unit_semicircle", "extents"]
# These are "window" with the tables of tensorflow-nufft, FINUFFT and cuFINUFFT.
FOREIGN_WINDOWS = "semicircle", "prolate", "unit_semicircle"

# The least tolerance that each precision reaches.
SINGLE_LIMIT = 1e-6
DOUBLE_LIMIT = 1e-13
# The most that kernels count in 32 bits: they step a little past the end.
MAX_COUNT = 2**31 - 2**16


class Form(NamedTuple):
    """An array without its numbers."""

    shape: Shape
    dtype: Any


class RunTimeShape(tuple):
    """A grid shape in a TensorFlow graph: None for each size that only the tensor `sizes` holds."""

    sizes: Array

    def __new__(cls, known: Any, sizes: Array) -> "RunTimeShape":
        shape = super().__new__(cls, known)
        shape.sizes = sizes
        return shape


class AccuracyWarning(UserWarning):
    """The tolerance cannot be met as asked; the message says what was done instead."""


class UsageWarning(UserWarning):
    """The call is valid but is probably not what was meant; the message gives the remedy."""


class Operation(NamedTuple):
    """Everything about a call but its arrays and its grid shape. Hashable, and already checked.

    The sorted table depends on `method`, `tol`, `oversampling`, `extents` and `planes` alone.
    """

    method: Method
    to_grid: bool  # type 1 or spread; otherwise type 2 or interp
    tol: float = SINGLE_LIMIT
    oversampling: float | None = None
    sign: int = 1
    ortho: bool = False
    fft_order: bool = False
    real: bool = False  # the array at the points is real
    derivative: tuple[int, ...] = ()  # of the window, by each coordinate; () is none
    max_batch: int | None = None
    workers: int | None = None
    extents: tuple[float, ...] = ()  # of a fast type 3, or of a phase term: see extents.py
    planes: int = 0  # of a stack: see _engine/stacks.py


def is_window(operation: Operation) -> bool:
    """Whether this is a spread or an interp: real weights, and no FFT."""
    return operation.method == "window" or operation.method in FOREIGN_WINDOWS


def is_below(tol: float, limit: float) -> bool:
    """Whether `tol` is under `limit` by more than rounding: float32(1e-6) still means 1e-6."""
    return tol < 0.999 * limit


def is_single(dtype: Any) -> bool:
    """Whether data of this NumPy dtype is transformed in single precision."""
    return dtype.kind in "fc" and dtype.itemsize <= (8 if dtype.kind == "c" else 4)
