"""Each op as a JAX primitive, with its rules for derivatives and for `vmap`.

Reverse mode comes from transposing the tangent. A primitive's operands cannot be None, so `given`
says which of them are there.
"""

from collections.abc import Sequence
from functools import cache, partial
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import ad, batching

from ungrid._base.operation import Array, Device, Form
from ungrid._base.serialise import encode
from ungrid._engine.sizes import Maker

from ..namespace import Namespace
from ..native.nodes import Errors, Node, named
from ..op import Call, Op
from . import bridge, interpreters
from .versions import typeof

Given = tuple[bool, ...]

_PRIMITIVES: dict[Op, Any] = {}


def register(xp: Namespace, op: Op) -> None:
    portable = partial(_portable, xp, op) if op.is_portable else None
    primitive = bridge.define(
        f"ungrid_{op.name}", partial(_text, op), partial(_types, op), portable
    )
    ad.primitive_jvps[primitive] = partial(_jvp, xp, op)
    batching.primitive_batchers[primitive] = partial(_batch, xp, op)
    if op.linear_in or op.is_portable:
        ad.primitive_transposes[primitive] = partial(_transpose, xp, op)
    if portable:
        interpreters.register(primitive, portable)
    _PRIMITIVES[op] = primitive


def run(op: Op, operands: Sequence[Array], settings: Any) -> list[Array]:
    """Under `jit` an eager call takes JAX's fastest way, but its kernel cannot raise."""
    return (_bind if op.checks_input else _compiled)(op, settings, *operands)


@cache
def devices() -> tuple[Device, ...]:
    """Where a traced computation could run, the likeliest last."""
    try:
        jax.devices("cuda")
    except RuntimeError:
        return ("cpu",)
    return "cpu", "cuda"


def maker() -> Maker:
    """One for every table, traced or not, so that a plan can be the carry of a loop."""
    return "cpu" if devices() == ("cpu",) else "any"


def _bind(op: Op, settings: Any, *operands: Array) -> list[Array]:
    given = tuple(operand is not None for operand in operands)
    arrays = [operand for operand in operands if operand is not None]
    return bridge.bind(_PRIMITIVES[op], *arrays, given=given, settings=settings)


_compiled = jax.jit(_bind, static_argnums=(0, 1))


def _restored(arrays: Sequence[Any], given: Given) -> list[Any]:
    remaining = iter(arrays)
    return [next(remaining) if present else None for present in given]


def _text(op: Op, errors: Errors, given: Given, settings: Any) -> str:
    names = tuple(compress(op.operands, given))
    return named(op, encode(op.essential(settings), Node(names, errors=errors)))


def _types(op: Op, *types: Any, given: Given, settings: Any) -> list[Form]:
    return op.results(maker(), _restored(types, given), settings)


def _portable(
    xp: Namespace, op: Op, *arrays: Array, given: Given, settings: Any
) -> Sequence[Array]:
    return xp.run_portably(op, _restored(arrays, given), settings)


def _jvp(
    xp: Namespace, op: Op, arrays: Sequence[Array], tangents: Any, given: Given, settings: Any
) -> Any:
    operands = _restored(arrays, given)
    moving = [None if isinstance(t, ad.Zero) or t.dtype == jax.float0 else t for t in tangents]
    if not op.is_differentiable or all(tangent is None for tangent in moving):
        results = run(op, operands, settings)
        return results, [ad.Zero(typeof(result).to_tangent_aval()) for result in results]
    if op.refusal:
        raise NotImplementedError(op.refusal)
    result, *saved = run(op.saving or op, operands, settings)
    # The rules broadcast, and mix dtypes with Python numbers, whatever the user has forbidden.
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        return [result], [op.jvp(xp, Call(operands, settings, saved), _restored(moving, given))]


def _transpose(
    xp: Namespace, op: Op, cotangents: Sequence[Any], *arrays: Any, given: Given, settings: Any
) -> list[Any]:
    operands = _restored(arrays, given)
    wanted = [*map(ad.is_undefined_primal, operands)]
    if not {*compress(range(len(wanted)), wanted)} <= op.unread(settings, tuple(wanted)):
        name = next(each for each in compress(op.operands, wanted) if each != op.linear_in)
        what = f"is linear in its data, but not in its {name}" if op.linear_in else "is not linear"
        raise TypeError(f"This call {what}, so it has no transpose there. Use jax.vjp.")
    if isinstance(cotangents[0], ad.Zero):
        return [None] * len(arrays)
    known = [a.aval if ad.is_undefined_primal(a) else a for a in operands]
    found = op.vjp(xp, Call(known, settings), cotangents[0], wanted)
    return [cotangent for cotangent, present in zip(found, given, strict=True) if present]


def _batch(
    xp: Namespace, op: Op, arrays: Sequence[Array], axes: Any, given: Given, settings: Any
) -> Any:
    pairs = list(zip(arrays, axes, strict=True))
    size = next(array.shape[axis] for array, axis in pairs if axis is not None)
    mapped = [a[None] if axis is None else jnp.moveaxis(a, axis, 0) for a, axis in pairs]
    return op.batch(xp, _restored(mapped, given), settings, size), [0] * op.result_count
