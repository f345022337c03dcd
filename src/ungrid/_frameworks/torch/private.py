"""Every private name of PyTorch that ungrid relies on, and what is built directly on them.

The public routes each lose something. `custom_op` has no forward mode, so `torch.func.jvp` gives
zeros. Dynamo rejects an `autograd.Function` with a `jvp`, and nested `jvp` through one is wrong. A
single-level Function inside the Autograd kernel of an operation has none of these faults.
"""

import contextlib
import pkgutil
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

TESTED_VERSIONS = "2.6 to 2.13"
# Whether to take the ways round what the compiler of PyTorch 2.6 lacks.
IS_OLD = torch.__version__ < "2.11"


def find(name: str) -> Any:
    """The object that `module:attribute` names, or an ImportError that says what to install."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise ImportError(
            f"ungrid needs {name.replace(':', '.')}, which PyTorch {torch.__version__} does not "
            f"have. It is tested with PyTorch {TESTED_VERSIONS}: install one of those, or upgrade "
            "ungrid."
        ) from error


SingleLevelFunction = find("torch.autograd.function:_SingleLevelFunction")
_allow_single_level = find("torch._functorch.utils:enable_single_level_autograd_function")
below_autograd = find("torch._C:_AutoDispatchBelowAutograd")
_set_forward_mode = find("torch.autograd.forward_ad:_set_fwd_grad_enabled")
_is_forward_mode = find("torch._C:_is_fwd_grad_enabled")
_unpack_dual = find("torch:_unpack_dual")
_tensor_keys = find("torch._C:_dispatch_keys")
_thread_keys = find("torch._C:_dispatch_tls_local_include_set")
_is_wrapped = find("torch._C._functorch:is_functorch_wrapped_tensor")
_is_batched = find("torch._C._functorch:is_batchedtensor")
_unwrapped = find("torch._C._functorch:get_unwrapped")
_no_transforms = find("torch._C:_DisableFuncTorch")
_Key, _KeySet = find("torch._C:DispatchKey"), find("torch._C:DispatchKeySet")
find("torch._C:DispatchKeySet.raw_repr")
find("torch.autograd.forward_ad:_current_level")

# Any other dispatch key stands for a transform, a tracer, a subclass or a lazy view.
_PLAIN_KEYS = ["BackendSelect", "ADInplaceOrView"]
_PLAIN_KEYS += [kind + name for kind in ("", "Autograd", "Autocast") for name in ("CPU", "CUDA")]
_SPECIAL = -1
for _name in _PLAIN_KEYS:
    _SPECIAL &= ~_KeySet(getattr(_Key, _name)).raw_repr()

Modes = tuple[bool, bool]  # whether reverse and forward mode are on


def is_bare(*tensors: Tensor | None) -> bool:
    """Whether the dispatcher would at most record a call for reverse mode, and run the kernel."""
    if torch.compiler.is_compiling() or forward_ad._current_level >= 0:
        return False
    keys = _thread_keys().raw_repr()
    for tensor in tensors:
        if tensor is not None:
            keys |= _tensor_keys(tensor).raw_repr()
    return not keys & _SPECIAL and not torch.overrides.has_torch_function(tensors)


def is_recorded(*tensors: Tensor | None) -> bool:
    for tensor in tensors:  # a generator would take three times as long
        if tensor is not None and tensor.requires_grad:
            return torch.is_grad_enabled()
    return False


def is_plain(*tensors: Tensor | None) -> bool:
    return is_bare(*tensors) and not is_recorded(*tensors)


def has_tangent(tensor: Tensor) -> bool:
    return _unpack_dual(tensor, 0).tangent is not None


def modes() -> Modes:
    return torch.is_grad_enabled(), _is_forward_mode()


def record(rules: Any, *arguments: Any) -> Any:
    """An Autograd kernel: apply a SingleLevelFunction."""
    with _allow_single_level():
        return rules.apply(*arguments)


def redispatch(operation: Callable[..., Any], modes: Modes, *arguments: Any) -> Any:
    """The body of `forward`. Both modes are off there, and outer torch.func levels need them."""
    with torch.set_grad_enabled(modes[0]), _set_forward_mode(modes[1]), below_autograd():
        return operation(*arguments)


@contextlib.contextmanager
def primals(saved: tuple[Tensor | None, ...]) -> Iterator[list[Any]]:
    """Around the body of `jvp`: the saved tensors, with the tangents of outer levels alone."""
    with _set_forward_mode(True):
        yield [None if tensor is None else _unpack_dual(tensor, 0).primal for tensor in saved]


def version(tensor: Tensor) -> int:
    """It rises with each write in place. A tensor made in inference mode keeps no count."""
    return 0 if tensor.is_inference() else tensor._version


def stream_reader() -> Callable[[int], int]:
    """From a CUDA device's index to its current stream. The public way takes microseconds."""
    return find("torch._C:_cuda_getCurrentRawStream")


def host_copy(tensor: Tensor) -> np.ndarray | None:
    """The numbers in a tensor; None in a graph, or where `vmap` gives each item its own."""
    if torch.compiler.is_compiling():
        return None
    while _is_wrapped(tensor):
        if _is_batched(tensor):
            return None
        tensor = _unwrapped(tensor)
    if tensor.is_meta or _tensor_keys(tensor).has(_Key.Python):
        return None
    with _no_transforms():
        return tensor.numpy(force=True)
