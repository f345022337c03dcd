"""The CUDA driver, whose functions the runner calls by address."""

import ctypes
from functools import cache
from typing import Any, NamedTuple

import cupy

from ungrid._base.host import cuda_driver
from ungrid._base.warnings import advise_less_memory

from .runner import FLAG_BYTES, Functions

_OUT_OF_MEMORY = 2
# For cuMemHostAlloc: the kernels of any device may write there.
_PORTABLE, _DEVICE_MAP = 1, 2


class Card(NamedTuple):
    number: int
    context: int
    capacity: int  # this and the next in bytes
    shared_limit: int  # of a block
    # For float64, and as fast as plain float32. Only Hopper's have been run.
    has_tensor_cores: bool = False


def current_card() -> Card:
    """The device in use. This also makes its context current, which a new thread's is not."""
    number = cupy.cuda.runtime.getDevice()
    cupy.cuda.runtime.setDevice(number)
    return _card(number)


@cache
def _card(number: int) -> Card:
    context, device = ctypes.c_void_p(), cupy.cuda.Device(number)
    capacity = device.mem_info[1]
    _check(library().cuCtxGetCurrent(ctypes.byref(context)))
    shared_limit = device.attributes["MaxSharedMemoryPerBlockOptin"]
    is_hopper = device.compute_capability == "90"
    has_tensor_cores = is_hopper and device.attributes["SingleToDoublePrecisionPerfRatio"] <= 2
    return Card(number, context.value or 0, capacity, shared_limit, has_tensor_cores)


@cache
def library() -> Any:
    return cuda_driver()


def address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


@cache
def functions() -> Functions:
    return Functions(*(address(getattr(library(), name)) for name in Functions._fields))


@cache
def flags() -> int:
    """The address of the runner's flags: pinned memory, which lasts as long as the process."""
    memory, size = ctypes.c_void_p(), ctypes.c_size_t(FLAG_BYTES)
    _check(library().cuMemHostAlloc(ctypes.byref(memory), size, _PORTABLE | _DEVICE_MAP))
    ctypes.memset(memory, 0, FLAG_BYTES)
    return memory.value or 0


def error(result: int) -> Exception:
    if result == _OUT_OF_MEMORY:
        return MemoryError(
            f"CUDA has no free bytes left to run a kernel. {advise_less_memory()}, or free other "
            "arrays or the framework's cache."
        )
    return cupy.cuda.driver.CUDADriverError(result)


def _check(result: int) -> None:
    if result:
        raise error(result)
