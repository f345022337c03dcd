"""JAX arrays and tracers.

Without x64 JAX makes no 64-bit array by itself, but it carries one that exists. So points keep
their precision all the way to the kernel, while data and results have single precision.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ungrid._base.host import capacity
from ungrid._base.operation import Array, Device, Shape
from ungrid._base.warnings import advise_less_memory, warn_accuracy

from ..differentiable import Differentiable
from ..namespace import last_axes
from ..native import xla
from ..op import OPS, Op
from . import bridge, checksum, implicit, interpreters, ops
from .versions import NARROWS_CONSTANTS, enable_x64, from_words, reduce_sum, sharding, typeof

# The arguments that say where the data lies, the integers of the CTC loss, and the index
# arrays of a stencil. All others are data.
_GEOMETRY = ("points", "lengths", "frequencies", "table", "times", "field")
_INDICES = ("labels", "logit_lengths", "label_lengths", "indices")
# Results under this size are not worth asking the device about.
_SMALL_BYTES = 1 << 28

# Several times quicker than jax.device_put. The copy lands on the device of the second argument.
_copy = jax.jit(lambda array, beside=None: jnp.copy(array), keep_unused=True)


class JaxNamespace(Differentiable):
    name = "JAX"
    module = functions = jnp
    conjugates = False

    pullback: Any = staticmethod(implicit.pullback)
    implicit: Any = staticmethod(implicit.implicit)
    detach: Any = staticmethod(jax.lax.stop_gradient)
    checksum: Any = staticmethod(checksum.checksum)

    @property
    def has_double(self) -> bool:  # type: ignore[override]
        return jax.config.jax_enable_x64

    def place(self, **arrays: Array) -> tuple[Array, ...]:
        """As in JAX, an array that is not committed to a device follows one that is."""
        owner, devices = "", None
        for name, array in arrays.items():
            if _is_concrete(array) and array.committed:
                if devices is None:
                    owner, devices = name, array.devices()
                elif array.devices() != devices:
                    raise ValueError(
                        f"{owner} is on {_names(devices)} but {name} is on "
                        f"{_names(array.devices())}. Move them to one device with jax.device_put."
                    )
        beside = arrays.get(owner)
        if beside is None and len(ops.devices()) > 1:
            # Outside `jit` a tracer hides an array, and NumPy points must be sorted where that is.
            beside = next((a for a in arrays.values() if isinstance(a, jax.core.Tracer)), None)
        return tuple(self._placed(name, array, beside) for name, array in arrays.items())

    def _placed(self, name: str, array: Array, beside: Array) -> Array:
        if array is None:
            return None
        if not isinstance(array, np.ndarray) and not _holds_numbers(array):
            raise TypeError(f"{name} must be an array of numbers, but its dtype is {array.dtype}.")
        if name.split()[0] not in _GEOMETRY + _INDICES and not jax.config.jax_enable_x64:
            array = _single(name, array)
        if isinstance(array, np.ndarray):
            # JAX would share the memory, and read it after the call has returned.
            return _exact_copy(array.copy(), beside)
        if _is_concrete(beside) and _is_concrete(array) and _platform(array) != _platform(beside):
            return _exact_copy(array, beside)
        return array

    def dtype(self, array: Array) -> np.dtype:
        dtype = array.dtype
        if dtype.isbuiltin == 1:
            return dtype
        # NumPy has no kind for bfloat16 and the narrower types; these are promoted alike.
        return np.dtype(np.float16 if jnp.issubdtype(dtype, jnp.floating) else np.int8)

    def device(self, array: Array) -> Device:
        if not _is_concrete(array):
            return ops.devices()[-1]
        if _platform(array) == "cpu":
            return "cpu"
        if "cuda" not in ops.devices():
            raise bridge.unsupported(_platform(array))
        return "cuda"

    def cast(self, array: Array, dtype: Any) -> Array:
        with enable_x64(True):
            return jax.lax.convert_element_type(array, dtype)

    def broadcast_to(self, array: Array, shape: Shape) -> Array:
        with enable_x64(True):
            return jnp.broadcast_to(array, shape)

    def keeping_double(self) -> Any:
        return enable_x64(True)

    def snapshot(self, array: Array) -> Array:
        """An array cannot be changed, but it can be donated, or share memory with NumPy."""
        return _exact_copy(array, None)

    def concrete(self, array: Array) -> np.ndarray | None:
        if isinstance(array, jax.core.Tracer):
            array = array.to_concrete_value()  # known under a derivative that is not compiled
        return None if array is None else np.asarray(array)

    def storable(self, array: Array) -> Array:
        """JAX would narrow float64 when loading without x64."""
        return self.concrete(array) if array.dtype == np.float64 else array

    def run(self, op: Op, operands: Sequence[Array], settings: Any) -> Sequence[Array]:
        if op.is_portable:
            interpreters.register_sparse()
            if any(map(_is_split, operands)):
                return self.run_portably(op, operands, settings)
        if _is_concrete(operands[0]) and not op.checks_input:
            shape, dtype = op.results("cpu", operands, settings)[0]
            _require(math.prod(shape) * dtype.itemsize, operands[0])
        try:
            return ops.run(op, operands, settings)
        except (ValueError, jax.errors.JaxRuntimeError) as error:
            raised = xla.restored(error)
            if raised is None and "RESOURCE_EXHAUSTED" in str(error):  # the scratch is XLA's too
                raised = MemoryError(f"{error} {advise_less_memory()}.")
            # As a ValueError, a caller's handler could swallow these.
            if not isinstance(raised, (KeyboardInterrupt, MemoryError)):
                raise
            raise raised from None

    def run_portably(self, op: Op, operands: Sequence[Array], settings: Any) -> Sequence[Array]:
        with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            return op.formula(self, operands, settings)

    def repeat(self, step: Callable[[Any], Any], state: Any, count: int) -> Any:
        """Compiled once, whatever the count."""
        return jax.lax.scan(lambda now, _: (step(now), None), state, length=count)[0]

    def is_number(self, array: Array) -> bool:
        return array.weak_type and not array.shape  # as `jit` passes one

    def is_on_host(self, array: Array) -> bool:
        return _is_concrete(array) and _platform(array) == "cpu"

    def known_shape(self, array: Array) -> tuple[Any, ...]:
        """An export's sizes may be symbols."""
        return tuple([size if isinstance(size, int) else None for size in array.shape])

    def may_differentiate(self, array: Array) -> bool:
        return isinstance(array, jax.core.Tracer)

    def abs(self, array: Array) -> Array:
        """JAX's own has slope 1 at a real 0, which would push a flat image about."""
        return jnp.abs(array) if array.dtype.kind == "c" else array * jnp.sign(array)

    def hypot(self, a: Array, b: Array) -> Array:
        """In reals, since `jet` has no rule for a complex `abs`."""
        size = jnp.abs(self.detach(a)) / 2 + jnp.abs(self.detach(b)) / 2
        scale = jnp.where(size == 0, 1, size)
        root = jnp.sqrt(jnp.where(size == 0, 1, (a / scale) ** 2 + (b / scale) ** 2))
        return jnp.where(jnp.isinf(a) | jnp.isinf(b), jnp.inf, size * root)

    def einsum(self, first: Array, second: Array, equation: str) -> Array:
        return jnp.einsum(equation, first, second, precision="highest")

    def sum_to(self, array: Array, like: Array) -> Array:
        if array.shape == like.shape:
            return array
        padded = (1,) * (array.ndim - like.ndim) + like.shape
        axes = [axis for axis, size in enumerate(padded) if size == 1]
        return reduce_sum(array, axes).reshape(like.shape)

    def reduce(self, array: Array, kind: str, dim: int) -> Array:
        if None in self.known_shape(array)[-dim:]:
            return getattr(jnp, kind)(array, last_axes(dim))
        return super().reduce(array, kind, dim)

    def complex(self, real: Array, imag: Array) -> Array:
        return jax.lax.complex(*jnp.broadcast_arrays(real, imag))


def _require(size: int, beside: Array) -> None:
    """Refuse a result that cannot fit. On a GPU, XLA would try for 10 s and fail at its use."""
    if size <= _SMALL_BYTES:
        return
    if _platform(beside) == "cpu":
        limit: float = capacity()
    else:
        device = next(iter(beside.sharding.addressable_devices))
        limit = (device.memory_stats() or {}).get("bytes_limit") or math.inf
    if size > limit:
        raise MemoryError(
            f"The result needs {size:,} bytes, but JAX may use {limit / 2**30:,.1f} GiB there. Use "
            "a smaller shape or batch."
        )


def _is_concrete(array: Array) -> bool:
    return isinstance(array, jax.Array) and not isinstance(array, jax.core.Tracer)


def _is_split(array: Array) -> bool:
    """Whether its type says that it is split between devices. A kernel needs it whole."""
    known = sharding(typeof(array))
    return known is not None and any(known.spec)


def _platform(array: Array) -> str:
    return next(iter(array.devices())).platform


def _holds_numbers(array: Array) -> bool:
    dtype = array.dtype
    return isinstance(dtype, np.dtype) and dtype != jax.dtypes.float0


def _names(devices: set[Any]) -> str:
    return ", ".join(f"{d.platform}:{d.id}" for d in sorted(devices, key=lambda d: d.id))


def _exact_copy(array: Array, beside: Array) -> Array:
    if jax.dtypes.canonicalize_dtype(array.dtype) == array.dtype:
        return _copy(array, beside)
    with enable_x64(True):
        if NARROWS_CONSTANTS and isinstance(array, np.ndarray) and array.dtype.kind != "c":
            return from_words(array.dtype, array[..., None].view(np.uint32), beside)
        return _copy(array, beside)


def _single(name: str, data: Array) -> Array:
    """Data as JAX has it without x64."""
    dtype = data.dtype
    if dtype.char in "fF":
        return data
    if dtype.char in "dD":
        warn_accuracy(
            f"{name} has dtype {dtype}, and is rounded to single precision because JAX's x64 mode "
            "is off. Cast it first, or call jax.config.update('jax_enable_x64', True)."
        )
    return data.astype(np.complex64 if dtype.kind == "c" else np.float32)


JAX = JaxNamespace()
for _op in OPS.values():
    ops.register(JAX, _op)
