"""What JAX has moved or added since the oldest version that ungrid runs on."""

import pkgutil
from functools import partial
from typing import Any

import jax
from jax.interpreters import mlir

from ungrid._base.operation import Array


def _find(*names: str) -> Any:
    """The first that this JAX has, of the names `module:attribute`."""
    for name in names:
        try:
            return pkgutil.resolve_name(name)
        except (ImportError, AttributeError):
            continue
    raise ImportError(
        f"ungrid needs {names[0].replace(':', '.')}, which JAX {jax.__version__} lacks. It is "
        "tested with JAX 0.5 to 0.11: install one of those, or upgrade ungrid."
    )


ffi_lowering, pycapsule = _find("jax.ffi:ffi_lowering"), _find("jax.ffi:pycapsule")
register_ffi_target = _find("jax.ffi:register_ffi_target")
Primitive = _find("jax.extend.core:Primitive")
typeof = _find("jax:typeof", "jax.core:get_aval")
reduce_sum = _find("jax.lax:reduce_sum", "jax.numpy:sum")
enable_x64 = _find("jax:enable_x64", "jax.experimental:enable_x64")
error_checks = _find("jax._src.checkify:error_checks")
nan_error_check = _find("jax._src.checkify:nan_error_check")
# Without x64, whether a traced function's 64-bit NumPy constants are lowered as 32 bits.
NARROWS_CONSTANTS = jax.__version_info__ < (0, 8)


def sharding(kind: Any) -> Any:
    """Of a type. None in JAX 0.5.0, whose types have none."""
    return getattr(kind, "sharding", None)


def reshard(array: Array, target: Any) -> Array:
    return _find("jax.sharding:reshard", "jax.experimental.shard:reshard")(array, target)


def varying(kind: Any) -> frozenset[Any]:
    """The axes of a `shard_map` that a type varies over. Before JAX 0.6, types do not say."""
    if hasattr(kind, "manual_axis_type"):
        return kind.manual_axis_type.varying
    return kind.vma if jax.__version_info__ >= (0, 6) else frozenset()


def vary(array: Array, axes: tuple[Any, ...]) -> Array:
    if hasattr(jax.lax, "pcast"):
        return jax.lax.pcast(array, axes, to="varying")
    return jax.lax.pvary(array, axes)


@partial(jax.jit, static_argnums=0, keep_unused=True)
def from_words(dtype: Any, words: Array, beside: Array) -> Array:
    """64-bit numbers from pairs of uint32, on the device of `beside`."""
    return _join.bind(words, dtype=dtype)


def _joined(words: Array, dtype: Any) -> Array:
    """The barrier keeps XLA from folding a large constant."""
    with enable_x64(True):
        return jax.lax.bitcast_convert_type(jax.lax.optimization_barrier(words), dtype)


def _lower_join(context: Any, words: Any, dtype: Any) -> Any:
    with enable_x64(True):
        return mlir.lower_fun(partial(_joined, dtype=dtype), False)(context, words)


# A bare bitcast would be narrowed when a derivative traces it again, with x64 off.
_join = Primitive("ungrid_join_words")
_join.def_impl(_joined)
_join.def_abstract_eval(lambda words, dtype: jax.core.ShapedArray(words.shape[:-1], dtype))
mlir.register_lowering(_join, _lower_join)
