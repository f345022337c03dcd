"""PyTorch's tensors. Dynamo traces all of this."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ungrid._base.extras import has_backend
from ungrid._base.operation import Array, Device, Shape
from ungrid._base.warnings import advice

from ..differentiable import Differentiable
from ..namespace import last_axes
from ..op import OPS, Op
from . import implicit, ops, private
from .dtypes import TO_NUMPY, TO_TORCH
from .watch import Watch

_USABLE = frozenset(TO_NUMPY)
_HAS_CUDA_BACKEND = has_backend("cuda")
# PyTorch 2.6 cannot tell an export from any other tracing.
_is_exporting = getattr(torch.compiler, "is_exporting", torch.compiler.is_compiling)


class TorchNamespace(Differentiable):
    name = "PyTorch"
    module = functions = torch
    is_mutable = True

    @property
    def traces_numpy(self) -> bool:  # type: ignore[override]
        return torch.compiler.is_dynamo_compiling()

    def place(self, **arrays: Array) -> tuple[Array, ...]:
        if torch.compiler.is_dynamo_compiling():
            from . import tracing  # noqa: F401 (it must load before a check can warn)
        first, device, convert = "", None, False
        for name, array in arrays.items():
            if not isinstance(array, Tensor):
                convert |= array is not None
                continue
            if array.layout != torch.strided or array.is_nested or array.dtype not in _USABLE:
                _check_kind(name, array)
                convert = True
            if not first:
                first, device = name, array.device
            elif array.device != device:
                raise ValueError(
                    f"{first} is on {device} but {name} is on {array.device}. "
                    "Move them to one device."
                )
        if not (arrays[first].is_cuda or arrays[first].is_cpu or arrays[first].is_meta):
            raise ValueError(
                f"{first} is on {device}, but ungrid runs on cpu and cuda. Move it with .cpu()."
            )
        if not convert:
            return tuple(arrays.values())
        tracked = any(isinstance(a, Tensor) and a.requires_grad for a in arrays.values())
        saved = tracked and torch.is_grad_enabled()
        return tuple([None if a is None else _tensor(a, device, saved) for a in arrays.values()])

    def run(self, op: Op, operands: Sequence[Array], settings: Any) -> Sequence[Array]:
        if op.is_portable and not _has_kernel(operands):
            return self.run_portably(op, operands, settings)
        return ops.run(self, op, operands, settings)

    def run_fused(self, op: Op, operands: Sequence[Array], settings: Any) -> Sequence[Array]:
        return ops.run_fused(self, op, operands, settings)

    def run_portably(self, op: Op, operands: Sequence[Array], settings: Any) -> Sequence[Array]:
        if not torch.compiler.is_dynamo_compiling():
            return op.formula(self, operands, settings)
        from . import tracing

        return tracing.portable(op.name, tuple(settings), *operands)

    def static(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if not torch.compiler.is_compiling() and private.is_bare():
            return function(*arguments)
        from . import tracing

        return tracing.static(function, *arguments)

    def not_recorded(self) -> Any:
        return torch.no_grad()

    def pullback(self, function: Callable[[Array], Array], at: Tensor) -> Callable[[Array], Array]:
        backward = torch.func.vjp(function, at)[1]
        return lambda cotangent: backward(cotangent)[0]

    def implicit(
        self, array: Tensor, linear: Callable[[Array, bool], Array], refusal: str
    ) -> Array:
        return implicit.Zeros.apply(array, linear, refusal)

    def signature(self, array: Tensor) -> Hashable:
        if type(array) not in (Tensor, torch.nn.Parameter) or array.is_nested:
            return None
        return array.shape, array.dtype, array.device, array.layout

    def dtype(self, array: Tensor) -> np.dtype:
        return TO_NUMPY[array.dtype]

    def device(self, array: Tensor) -> Device:
        return "cuda" if array.is_cuda else "cpu"

    def gpu_index(self, array: Tensor) -> int | None:
        return array.get_device() if array.is_cuda else None

    def stream(self, index: int) -> int:
        return torch.cuda.current_stream(index).cuda_stream

    def location(self, array: Tensor) -> Any:
        return array.device

    def is_on_host(self, array: Tensor) -> bool:
        return array.is_cpu and not torch.compiler.is_compiling()

    def is_symbolic(self, *arrays: Tensor) -> bool:
        if torch.compiler.is_compiling():
            return True
        return any(isinstance(size, torch.SymInt) for array in arrays for size in array.shape)

    def known_shape(self, array: Tensor) -> tuple[Any, ...]:
        """Under `torch.jit.trace` the sizes are tensors."""
        return tuple(map(int, array.shape) if torch.jit.is_tracing() else array.shape)

    def concrete(self, array: Tensor) -> np.ndarray | None:
        return private.host_copy(array)

    def may_differentiate(self, array: Tensor) -> bool:
        return not private.is_plain(array)

    def snapshot(self, array: Tensor) -> Tensor:
        if not torch.compiler.is_compiling() and torch.is_inference_mode_enabled():
            with torch.inference_mode(False):  # so that the plan still serves training later
                return self.snapshot(array.detach())
        return array.clone(memory_format=torch.contiguous_format)

    def watches(self, *arrays: Tensor | None) -> tuple[Callable[[], bool], ...]:
        if torch.compiler.is_compiling() or not torch.is_grad_enabled():
            return ()
        learned = [array for array in arrays if array is not None and array.requires_grad]
        return (Watch(learned).check,) if learned else ()

    def arange(self, size: Any, like: Tensor) -> Tensor:
        return torch.arange(size, device=like.device)

    def full(self, shape: Shape, number: complex, dtype: str, location: Any) -> Tensor:
        # By way of double precision, so that a number too large gives inf and not an error.
        wide = TO_TORCH["D" if dtype in "FD" else "d"]
        return torch.full(shape, number, dtype=wide, device=location).to(dtype=TO_TORCH[dtype])

    def cast(self, array: Tensor, dtype: Any) -> Tensor:
        return array.to(TO_TORCH[np.dtype(dtype).char])

    def detach(self, array: Tensor) -> Tensor:
        return array.detach()

    def contiguous(self, array: Tensor) -> Tensor:
        return array.contiguous()

    def transpose(self, array: Tensor, order: Shape) -> Tensor:
        return array.permute(order)

    def stack(self, arrays: Sequence[Tensor], axis: int) -> Tensor:
        return torch.stack(tuple(arrays), axis)

    def pad(self, array: Tensor, margins: Sequence[tuple[int, int]]) -> Tensor:
        return torch.nn.functional.pad(array, [n for pair in margins[::-1] for n in pair])

    def imag(self, array: Tensor) -> Tensor:
        if private.IS_OLD and not torch.compiler.is_dynamo_compiling() and array.is_conj():
            return -array.conj().imag  # its Inductor would drop the copy that resolves it
        return array.resolve_conj().imag  # vmap has no rule for a lazy negative

    def conj(self, array: Tensor) -> Tensor:
        """The conjugate of a lazy conjugate would be the memory of the input."""
        if not array.is_complex():
            return array
        if private.IS_OLD and not private.is_bare(array):  # its Inductor would drop the clone
            return torch.complex(array.real, -self.imag(array))
        return array.conj().clone()

    def einsum(self, first: Tensor, second: Tensor, equation: str) -> Tensor:
        with torch.autocast(self.device(first), enabled=False):
            return torch.einsum(equation, first, second)

    def sum_to(self, array: Tensor, like: Tensor) -> Tensor:
        return array.sum_to_size(like.shape)

    def scatter(self, read: Callable[[Array], Array], zeros: Tensor, values: Tensor) -> Tensor:
        """A pullback cannot be exported."""
        places = read(self.arange(zeros.numel(), zeros).view(zeros.shape) + 1).flatten()
        sums = zeros.new_zeros(zeros.numel() + 1).index_add(0, places, values.flatten())
        return sums[1:].view(zeros.shape)

    def _sum_last(self, array: Tensor, dim: int) -> Tensor:
        """A GPU's own sum has a fixed order already."""
        return array.sum(last_axes(dim)) if array.is_cuda else super()._sum_last(array, dim)


def _has_kernel(tensors: Sequence[Tensor]) -> bool:
    """An exported graph must run without ungrid. A subclass that wraps other tensors, as DTensor
    and MaskedTensor do, knows only PyTorch's own functions.
    """
    if _is_exporting() or torch.jit.is_tracing():
        return False
    for tensor in tensors:
        kind = type(tensor)
        if kind is not Tensor and (
            hasattr(kind, "__tensor_flatten__") or hasattr(kind, "get_mask")
        ):
            return False
    return _HAS_CUDA_BACKEND or not tensors[0].is_cuda


def _check_kind(name: str, tensor: Tensor) -> None:
    if tensor.is_nested:
        lengths = advice("lengths", " and pass `lengths`")
        raise TypeError(f"{name} is a nested tensor. Pad it to one size{lengths}.")
    if tensor.layout != torch.strided:
        raise TypeError(f"{name} has layout {tensor.layout}. Convert it with .to_dense().")
    if not (tensor.is_floating_point() or tensor.is_complex()):
        raise TypeError(f"{name} has dtype {tensor.dtype}. Convert it to float32.")


def _tensor(array: Array, device: Any, saved: bool) -> Tensor:
    """A tensor whose dtype NumPy has too, with nothing rounded.

    One that is `saved` for the backward pass shares no memory with NumPy, whose writes autograd
    cannot see.
    """
    if isinstance(array, Tensor):
        if array.dtype in _USABLE:
            return array
        return array.to(torch.complex64 if array.is_complex() else torch.float32)
    exposed = saved and device.type == "cpu"
    if not torch.compiler.is_dynamo_compiling() and (exposed or not _can_share(array)):
        array = array.copy()
    return torch.from_numpy(array).to(device)


def _can_share(array: np.ndarray) -> bool:
    """Tensors are writable, and their strides are whole elements forwards."""
    steps = all(stride >= 0 and stride % array.itemsize == 0 for stride in array.strides)
    return steps and array.flags.writeable and array.flags.aligned


TORCH = TorchNamespace()
for _op in OPS.values():
    ops.register(TORCH, _op)
