"""Make a JAX primitive of a call to XLA's handler. It knows no operator."""

import ctypes
import math
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import jax
import numpy as np
from jax.interpreters import mlir
from jax.sharding import NamedSharding, PartitionSpec

from ungrid._base.extras import CUDA, has_backend, import_extra
from ungrid._base.operation import Array, Device, Form, Shape

from ..native import xla
from . import versions
from .versions import Primitive, ffi_lowering, pycapsule, register_ffi_target, typeof


def define(
    name: str, text: Callable[..., str], describe: Callable[..., Any], portable: Any
) -> Primitive:
    """A primitive with a list of results, to be applied with `bind`.

    `text(errors, **parameters)` names the call, and `describe(*types, **parameters)` gives the
    shape and dtype of each result. Outside `jit`, the kernel's exceptions reach the caller. Rules
    for derivatives and `vmap` are the caller's. Unless it is None, `portable(*operands,
    **parameters)` stands in for the kernel where that cannot run.
    """
    traced = _primitive(name, partial(text, "compiled"), describe, portable)
    # One more result, which is never read: XLA would drop a call whose results are all empty.
    eager = _primitive(
        f"{name}_eager",
        partial(text, "raise"),
        lambda *types, **parameters: [*describe(*types, **parameters), ((), np.uint8)],
        portable and (lambda *arrays, **others: [*portable(*arrays, **others), np.uint8(0)]),
    )

    @lru_cache(maxsize=1024)
    def compiled(**parameters: Any) -> Callable[..., Any]:
        return jax.jit(partial(eager.bind, **parameters))

    def run(*operands: Array, **parameters: Any) -> list[Array]:
        try:
            with jax.disable_jit(False):
                *results, last = compiled(**parameters)(*operands)
            last.block_until_ready()
        except (ValueError, jax.errors.JaxRuntimeError) as error:
            if raised := xla.restored(error):
                raise raised from None
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            sizes = describe(*map(typeof, operands), **parameters)
            size = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in sizes)
            raise MemoryError(
                f"This call needs at least {size:,} more bytes, which are not free. Use a smaller "
                "problem or batch, or free other arrays."
            ) from error
        return results

    traced.def_impl(run)
    return traced


def bind(primitive: Primitive, *operands: Array, **parameters: Any) -> list[Array]:
    """Apply `primitive` to operands that are whole, and vary over the same axes of a `shard_map`.

    These casts must stay outside the primitive: their transposes are the gradient's collectives.
    """
    types = [typeof(operand) for operand in operands]
    varying = frozenset().union(*map(versions.varying, types))
    alike = []
    for operand, kind in zip(operands, types, strict=True):
        if (sharding := versions.sharding(kind)) and any(sharding.spec):
            operand = versions.reshard(operand, _whole(sharding, kind.ndim))
        if missing := varying - versions.varying(kind):
            operand = versions.vary(operand, tuple(sorted(missing, key=str)))
        alike.append(operand)
    return primitive.bind(*alike, **parameters)


def unsupported(platform: str) -> ValueError:
    return ValueError(
        f"ungrid runs on cpu and cuda, not on {platform}. Move the arrays with "
        "jax.device_put(array, jax.devices('cpu')[0])."
    )


def _primitive(
    name: str, text: Callable[..., str], describe: Callable[..., Any], portable: Any
) -> Primitive:
    def result_types(*types: Any, **parameters: Any) -> list[Any]:
        return [_like(types[0], *result) for result in describe(*types, **parameters)]

    primitive = Primitive(name)
    primitive.multiple_results = True
    primitive.def_abstract_eval(result_types)
    mlir.register_lowering(primitive, partial(_lower, text, portable))
    return primitive


def _whole(sharding: NamedSharding, rank: int) -> NamedSharding:
    spec = PartitionSpec(*[None] * rank)
    return NamedSharding(sharding.mesh, spec, memory_kind=sharding.memory_kind)


def _like(kind: Any, shape: Shape, dtype: Any) -> Any:
    sharding = versions.sharding(kind)
    whole = sharding and _whole(sharding, len(shape))
    return kind.update(shape=shape, dtype=np.dtype(dtype), weak_type=False, sharding=whole)


def _lower(
    text: Callable[..., str], portable: Any, context: Any, *operands: Any, **parameters: Any
) -> Any:
    platforms = context.platforms or context.module_context.platforms
    is_export = context.module_context.lowering_parameters.for_export
    # XLA can split its own functions between devices, but would gather the operands of a kernel.
    is_split = getattr(context.module_context.axis_context, "num_devices", 1) > 1
    if portable and (is_export or is_split or not all(map(has_backend, platforms))):
        return mlir.lower_fun(portable)(context, *operands, **parameters)
    call, types = text(**parameters), (*context.avals_in, *context.avals_out)
    forms, size = tuple(Form(kind.shape, kind.dtype) for kind in types), 1
    for platform in platforms:
        if (index := _register(platform)) is not None:
            size = max(size, xla.scratch_bytes(platform, index, call, forms))
    scratch = _like(context.avals_out[0], (size,), np.uint8)
    whole = context.replace(avals_out=[*context.avals_out, scratch])
    attributes = xla.attributes(call)
    attributes["digest"] = np.int64(attributes["digest"])
    return ffi_lowering(xla.TARGET)(whole, *operands, **attributes)[:-1]


@cache
def _register(platform: Device) -> int | None:
    """Give XLA the handler. It returns the first such device's ordinal, if this machine has one."""
    if platform == "cuda":
        import_extra("cupy", "A JAX array on a GPU", *CUDA)
    elif platform != "cpu":
        raise unsupported(platform)
    try:
        first = jax.local_devices(backend=platform)[0]
    except RuntimeError:
        return None
    capsule = pycapsule(ctypes.c_void_p(xla.handler(platform)))
    register_ffi_target(xla.TARGET, capsule, platform="CUDA" if platform == "cuda" else "cpu")
    return first.local_hardware_id if platform == "cuda" else 0
