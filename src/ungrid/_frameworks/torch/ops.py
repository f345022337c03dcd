"""Each op in PyTorch's dispatcher: its kernel, its shapes, and its rules for autograd and vmap.

The arguments are the operands, the fields of the settings, and `wait` if the op checks its input.
A field that is a record travels as text, which is also what an exported program stores.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ungrid._base.operation import Form, Shape
from ungrid._base.serialise import decode, encode, is_record

from ..namespace import Namespace
from ..one_shot import ONE_SHOT
from ..op import Call, Op
from ..transforms import APPLY
from . import bridge, private, stamp
from .dtypes import TO_NUMPY, TO_TORCH

_LIBRARY = torch.library.Library("ungrid", "FRAGMENT")
_TYPES = {Shape: "SymInt[]", int: "int", bool: "bool"}
_OVERLOADS: dict[str, Any] = {}


def register(xp: Namespace, op: Op) -> None:
    tensors = [f"Tensor{'?' * (name in op.optional)} {name}" for name in op.operands]
    fields = [f"{_TYPES.get(kind, 'str')} {name}" for name, kind in _fields(op).items()]
    arguments = ", ".join([*tensors, *fields, *["bool wait"] * op.checks_input])
    overload = _define(op.name, f"({arguments}) -> ({', '.join(['Tensor'] * op.result_count)})")
    for device in ("CPU", "CUDA"):
        _LIBRARY.impl(overload, partial(_kernel, op), device)
    torch.library.register_fake(overload, partial(_fake, op), lib=_LIBRARY)
    torch.library.register_vmap(overload, partial(_vmap, xp, op), lib=_LIBRARY)
    if op.is_differentiable:
        _LIBRARY.impl(overload, partial(_autograd, xp, op), "Autograd")
    if op.barrier:
        _register_barrier(op)


def run(xp: Namespace, op: Op, operands: Sequence[Tensor], settings: Any) -> Sequence[Tensor]:
    """The dispatcher takes longer than a small kernel, so plain tensors go round it."""
    is_eager = not torch.compiler.is_compiling()
    if not op.is_differentiable:
        if is_eager and torch.is_inference_mode_enabled():  # the result may be saved for backward
            with torch.inference_mode(False):
                return run(xp, op, operands, settings)
        operands = [None if tensor is None else tensor.detach() for tensor in operands]
    if not private.is_bare(*operands):
        fields = [_text(xp, value) if is_record(value) else value for value in settings]
        arguments = *op.padded(operands), *fields, *[is_eager] * op.checks_input
        return _listed(_OVERLOADS[op.name](*arguments))
    if private.is_recorded(*operands):
        return _Rules.apply((xp, op.saving or op, settings, None), *operands)[: op.result_count]
    return bridge.run(op, operands, settings, True)


def run_fused(xp: Namespace, op: Op, operands: Sequence[Tensor], settings: Any) -> Sequence[Tensor]:
    if private.is_bare(*operands):
        if not private.is_recorded(*operands):
            return bridge.run(op, operands, settings, True)
        if op is ONE_SHOT and not torch.is_inference_mode_enabled():
            return [_OneShotRules.apply((xp, settings), *operands, None)]
    return op.formula(xp, operands, settings)


def _define(name: str, schema: str) -> Any:
    _LIBRARY.define(name + schema)
    _OVERLOADS[name] = getattr(torch.ops.ungrid, name).default
    return _OVERLOADS[name]


def _fields(op: Op) -> dict[str, Any]:
    return op.settings.__annotations__


def _text(xp: Namespace, record: Any) -> str:
    return xp.static(_encoded, type(record), *record)


def _encoded(kind: Any, *fields: Any) -> str:
    return encode(kind(*fields))


def _parsed(op: Op, arguments: Sequence[Any]) -> tuple[Sequence[Any], Any]:
    """The operands and the settings among the dispatcher's arguments."""
    operands, others = arguments[: len(op.operands)], arguments[len(op.operands) :]
    fields = [
        decode(value, kind)[0] if is_record(kind) else tuple(value) if kind == Shape else value
        for kind, value in zip(_fields(op).values(), others, strict=False)
    ]
    return operands, op.settings(*fields)


def _listed(results: Any) -> Sequence[Tensor]:
    return results if isinstance(results, (tuple, list)) else (results,)


def _returned(results: Sequence[Any]) -> Any:
    return tuple(results) if len(results) > 1 else results[0]


def _kernel(op: Op, *arguments: Any) -> Any:
    return _returned(bridge.run(op, *_parsed(op, arguments), op.checks_input and arguments[-1]))


def _fake(op: Op, *arguments: Any) -> Any:
    stamp.stamp_cache_keys()
    operands, settings = _parsed(op, arguments)
    forms = [None if t is None else Form(tuple(t.shape), TO_NUMPY[t.dtype]) for t in operands]
    results = []
    for shape, dtype in op.results("cuda" if operands[0].is_cuda else "cpu", forms, settings):
        sizes = [torch.library.get_ctx().new_dynamic_size() if n is None else n for n in shape]
        results.append(operands[0].new_empty(sizes, dtype=TO_TORCH[dtype.char]))
    return _returned(results)


def _vmap(xp: Namespace, op: Op, info: Any, axes: Sequence[Any], *arguments: Any) -> Any:
    operands, settings = _parsed(op, arguments)
    mapped = [
        t if t is None else t[None] if axis is None else t.movedim(axis, 0)
        for t, axis in zip(operands, axes, strict=False)
    ]
    results = op.batch(xp, mapped, settings, info.batch_size)
    return _returned(results), _returned([0] * len(results))


def _autograd(xp: Namespace, op: Op, *arguments: Any) -> Any:
    operands, settings = _parsed(op, arguments)
    if op.saving is None:
        rest = arguments[len(operands) :], private.modes()
        return _returned(private.record(_Rules, (xp, op, settings, rest), *operands))
    if private.is_recorded(operands[0]) or private.has_tangent(operands[0]):
        return _OVERLOADS[op.saving.name](*arguments)[0]
    with private.below_autograd():
        return _OVERLOADS[op.name](*arguments)


class _Rules(private.SingleLevelFunction):
    """Before the operands come the namespace, the op, its settings, and what the dispatcher needs
    to go on: its other arguments and its modes, or None if the call has gone round it.
    """

    @staticmethod
    def forward(ctx: Any, static: tuple[Any, ...], *operands: Tensor) -> tuple[Tensor, ...]:
        ctx.xp, op, ctx.settings, rest = static
        if rest is None:
            result, *saved = bridge.run(op, operands, ctx.settings, True)
        else:
            results = private.redispatch(_OVERLOADS[op.name], rest[1], *operands, *rest[0])
            result, *saved = _listed(results)
        kept: list[Any] = [operands[0], *[None] * (len(operands) - 1)] if saved else [*operands]
        if rest is not None:  # else forward mode is off
            ctx.save_for_forward(*kept, *saved)
        _save_for_backward(ctx, op, [*kept, *saved])
        ctx.mark_non_differentiable(*saved)
        return result, *saved

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
        if torch.compiler.is_dynamo_compiling():  # an eager call, met again after a graph break
            from . import tracing

            return tracing.untraced(_Rules.backward, ctx, cotangent)
        op, kept = ctx.op, ctx.saved_tensors
        if cotangent is None:
            return (None,) * len(ctx.needs_input_grad)
        if op.barrier and not private.is_plain(kept[0]):
            cotangent = cotangent * _OVERLOADS[op.barrier](kept[0])
        if ctx.dropped:
            kept = [*map(ctx.dropped.get, range(len(kept)), kept)]
        return None, *op.vjp(ctx.xp, _call(ctx, kept), cotangent, ctx.needs_input_grad[1:])

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        with private.primals(ctx.saved_tensors) as kept:
            tangent = ctx.op.jvp(ctx.xp, _call(ctx, kept), tangents)
            if ctx.op.barrier:
                tangent = tangent * _OVERLOADS[ctx.op.barrier](kept[0])
        return tangent, *[None] * (ctx.op.result_count - 1)


class _OneShotRules(_Rules):
    """The rules of `apply`, with None for its table. That is made in the same program."""

    @staticmethod
    def forward(ctx: Any, static: tuple[Any, ...], *operands: Tensor) -> Any:
        (ctx.xp, ctx.settings), given = static, operands[:-1]
        result, table = bridge.run(ONE_SHOT, given, ctx.settings, True)
        _save_for_backward(ctx, APPLY, [*given, table])
        return result


def _save_for_backward(ctx: Any, op: Op, kept: list[Any]) -> None:
    ctx.op, ctx.dropped = op, {}
    for n in op.unread(ctx.settings, ctx.needs_input_grad[1:]):  # so these may be overwritten
        ctx.dropped[n], kept[n] = Form(tuple(kept[n].shape), TO_NUMPY[kept[n].dtype]), None
    ctx.save_for_backward(*kept)
    ctx.set_materialize_grads(False)


def _call(ctx: Any, kept: Sequence[Any]) -> Call:
    count = len(kept) - (ctx.op.result_count - 1)
    return Call(kept[:count], ctx.settings, kept[count:])


def _register_barrier(op: Op) -> None:
    """The number 1, as a function of the first operand whose derivative raises.

    Saved results are constants to autograd. Times this, a second derivative is not silently zero.
    """
    one = _define(op.barrier, f"(Tensor {op.operands[0]}) -> Tensor")

    class Rules(private.SingleLevelFunction):
        @staticmethod
        def forward(ctx: Any, modes: private.Modes, tensor: Tensor) -> Tensor:
            return private.redispatch(one, modes, tensor)

        @staticmethod
        def backward(ctx: Any, *_: Any) -> Any:
            raise NotImplementedError(op.refusal)

        jvp = backward

    _LIBRARY.impl(one, lambda tensor: tensor.new_ones(()), "CompositeExplicitAutograd")
    _LIBRARY.impl(one, lambda tensor: private.record(Rules, private.modes(), tensor), "Autograd")
    torch.library.register_vmap(one, lambda info, axes, tensor: (one(tensor), None), lib=_LIBRARY)
