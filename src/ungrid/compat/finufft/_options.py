"""FINUFFT's and cuFINUFFT's static arguments, as ungrid's keywords."""

import ctypes
import functools
import math
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from ungrid._base.operation import DOUBLE_LIMIT, AccuracyWarning, Method, Shape
from ungrid._base.warnings import warn
from ungrid._frameworks.meaning import check_meaning
from ungrid._nufft.keywords import OVERSAMPLING_RANGE
from ungrid._parameters import MAX_WIDTH

_Function = TypeVar("_Function", bound=Callable[..., Any])

# They steer the originals' kernels and messages, and mean nothing here.
_IGNORED = frozenset(
    {
        *("debug", "fftw", "spread_debug", "spread_kerevalmeth", "spread_kerformula"),
        *("spread_kerpad", "spread_max_sp_size", "spread_nthr_atomic", "spread_sort"),
        *("spread_thread", "gpu_kerevalmeth", "gpu_maxsubprobsize", "gpu_method", "gpu_np"),
        *("gpu_sort", "gpu_binsizex", "gpu_binsizey", "gpu_binsizez"),
        *("gpu_obinsizex", "gpu_obinsizey", "gpu_obinsizez"),
    }
)
# FINUFFT takes an eps of 1 and more, for its narrowest window. This gives ungrid's.
_LOOSEST_TOL = 0.5
# FINUFFT raises a lower eps to these, and says so.
EPSILONS = {dtype: float(np.finfo(dtype).eps) for dtype in ("complex64", "complex128")}


class ArgumentError(RuntimeError, TypeError, ValueError):
    """FINUFFT raises the first for a bad size or option, and cuFINUFFT any of the three."""


class Options(NamedTuple):
    eps: float
    upsampfac: float | None
    limits: dict[str, Any]  # workers and max_batch
    fft_order: bool
    window: Method | None  # the one to only spread and interpolate with
    warns_of_eps: bool
    device: int | None
    stream: int | None

    def keywords(self) -> dict[str, Any]:
        """Those that Plan and Type3Plan both take."""
        return {
            "tol": min(self.eps, _LOOSEST_TOL),
            "oversampling": self.upsampfac and max(self.upsampfac, OVERSAMPLING_RANGE[0]),
            **self.limits,
        }

    def warn_if_unreachable(self, dtype: str, dim: int) -> None:
        """Where FINUFFT 2.5 warns. There, and in more places, 2.6 raises."""
        if not self.warns_of_eps:
            return
        sure = max(EPSILONS[dtype], DOUBLE_LIMIT)  # below 1e-6, complex64 is computed in double
        if self.eps < 0.99 * EPSILONS[dtype]:  # 1.19e-7 still means single precision's own
            message = f"is below the rounding of {dtype}, and only {sure:.3g} is sure. Raise eps."
        elif self.upsampfac and wanted_width(max(self.eps, sure), self.upsampfac, dim) > MAX_WIDTH:
            outcome = "it is missed" if self.window else "a finer grid is used"
            message = f"needs more than upsampfac={self.upsampfac:g}, so {outcome}. Raise either."
        else:
            return
        warn(f"eps={self.eps:g} {message}", AccuracyWarning)


def wanted_width(eps: float, upsampfac: float, dim: int) -> int:
    """The cells that FINUFFT's window needs, by its own model of the error."""
    error_of_one_cell = 0.18 * 1.4 ** (dim - 1)
    decay = math.pi * math.sqrt(1 - 1 / upsampfac)
    return math.ceil(1 + math.log(error_of_one_cell / eps) / decay)


def translate(eps: Any, given: dict[str, Any]) -> Options:
    rest = {name: value for name, value in given.items() if name not in _IGNORED}

    def take(*names: str, default: int = 0) -> int:
        """The largest of those given, among some names for one option."""
        if rest.keys().isdisjoint(names):
            return default
        return max([integer(name, rest.pop(name)) for name in names if name in rest])

    if (modeord := take("modeord")) not in (0, 1):
        raise ArgumentError(f"modeord must be 0 (centered) or 1 (FFT order), not {modeord}.")
    warns = take("showwarn", default=1) != 0
    allows_too_small = take("allow_tol_too_small", "allow_eps_too_small") != 0
    only_as_finufft, only_as_cufinufft = take("spreadinterponly"), take("gpu_spreadinterponly")
    options = Options(
        eps=_eps(eps, allows_too_small),
        upsampfac=_upsampfac(rest.pop("upsampfac", 0)),
        limits={
            "workers": max(take("nthreads"), 0) or None,
            "max_batch": max(take("maxbatchsize", "gpu_maxbatchsize"), 0) or None,
        },
        fft_order=modeord == 1,
        window="unit_semicircle" if only_as_cufinufft else "prolate" if only_as_finufft else None,
        warns_of_eps=warns and not allows_too_small,
        device=take("gpu_device_id") if "gpu_device_id" in rest else None,
        stream=_stream(rest.pop("gpu_stream", None)),
    )
    for name in rest:
        if name.startswith("fftw_lock_") or name == "fftw_unlock_fun":
            raise TypeError(f"{name} is not an option in Python. Leave it out.")
        if warns:
            hint = " The tolerance is called eps." if name == "tol" else ""
            message = f"{name} is not an option of FINUFFT or cuFINUFFT, and is ignored.{hint}"
            warn(message, UserWarning)
    return options


def integer(name: str, value: Any) -> int:
    if type(value) is int:
        return value
    check_meaning(name, value)
    array = np.asarray(value)
    if array.ndim or not _is_whole(array):
        raise ArgumentError(f"{name} must be an integer, not {value!r}.")
    return int(array)


def sizes(name: str, value: Any) -> Shape:
    """An int or a sequence of them, as a tuple."""
    is_plain = type(value) is tuple and all(type(size) is int and size >= 0 for size in value)
    if is_plain and 1 <= len(value) <= 3:
        return value
    check_meaning(name, value)
    array = np.asarray(value).reshape(-1)
    if not (1 <= array.size <= 3 and _is_whole(array)) or array.min() < 0:
        raise ArgumentError(f"{name} must be 1, 2 or 3 integers, none negative, not {value!r}.")
    return tuple(int(size) for size in array)


def alias(name: str, other: str) -> Callable[[_Function], _Function]:
    """Let the parameter `name` be passed as `other`, which is what cuFINUFFT calls it."""

    def decorate(function: _Function) -> _Function:
        @functools.wraps(function)
        def renaming(*arguments: Any, **keywords: Any) -> Any:
            if other in keywords:
                if name in keywords:
                    raise TypeError(f"{name} and {other} are one argument. Pass only one of them.")
                keywords[name] = keywords.pop(other)
            return function(*arguments, **keywords)

        return cast(_Function, renaming)

    return decorate


def _is_whole(array: np.ndarray) -> bool:
    """FINUFFT takes a size written as 1e3."""
    if array.dtype.kind == "f":
        return bool(np.all(np.isfinite(array) & (array == np.rint(array))))
    return array.dtype.kind in "biu"


def _real(name: str, value: Any) -> float:
    if type(value) in (float, int):
        return float(value)
    check_meaning(name, value)
    if not isinstance(np.asarray(value)[()], numbers.Real):
        raise TypeError(f"{name} must be a real number, not {value!r}.")
    return float(value)


def _eps(eps: Any, allow_too_small: bool) -> float:
    tol = _real("eps", eps)
    if allow_too_small and tol == 0:
        return EPSILONS["complex128"]
    if not tol > 0:
        raise ArgumentError(f"eps must be positive, such as 1e-6, not {eps!r}.")
    return min(tol, 1.0)


def _upsampfac(upsampfac: Any) -> float | None:
    factor = _real("upsampfac", upsampfac)
    if factor == 0:
        return None
    if not factor > 1:
        raise ArgumentError(f"upsampfac must exceed 1, or be 0 to be chosen, not {upsampfac!r}.")
    return min(factor, OVERSAMPLING_RANGE[1])


def _stream(stream: Any) -> int | None:
    if isinstance(stream, ctypes.c_void_p):
        return stream.value or 0
    if stream is None:
        return None
    if not isinstance(stream, numbers.Integral):
        raise TypeError(
            f"gpu_stream must be a stream's address, not {stream!r}. Pass stream.ptr from CuPy, "
            "or stream.cuda_stream from PyTorch."
        )
    return int(stream)
