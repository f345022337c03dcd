"""Plans for in-place cuFFT transforms, which programs share and keep alive.

CuPy's plans each own a work area. These do not: theirs is scratch, and belongs to the call.
"""

import ctypes
import struct
import threading
import weakref
from ctypes import POINTER, byref, c_int, c_longlong, c_size_t, c_void_p
from functools import cache
from typing import Any, NamedTuple

import cupy

from ungrid._base.operation import Shape

from . import driver

_ALLOCATION_FAILED, _INTERNAL_ERROR = 2, 5
# The driver's errors that stay with a context. cuFFT reports them as its own internal error.
_KERNEL_FAULTS = {
    700: "an illegal address",
    702: "a time-out",
    710: "a failed assertion",
    714: "a stack error",
    715: "an illegal instruction",
    716: "a misaligned address",
    717: "an invalid address space",
    718: "an invalid program counter",
    719: "an unspecified failure",
}
_TYPES = {"C2C": 0x29, "Z2Z": 0x69}

# Python's own locks sleep, and need no GIL.
_new_lock = ctypes.PYFUNCTYPE(c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_free_lock = ctypes.PYFUNCTYPE(None, c_void_p)(("PyThread_free_lock", ctypes.pythonapi))
_LOCKING = ctypes.pythonapi.PyThread_acquire_lock, ctypes.pythonapi.PyThread_release_lock


class Signature(NamedTuple):
    kind: str  # a key of _TYPES
    shape: Shape
    transforms: int
    interleaved: bool = False  # the transforms lie side by side, not one after another


class _Parts(NamedTuple):
    """What is left to free when a plan has gone."""

    device: int
    handle: int
    lock: int
    captured: ctypes.c_int64


class Plan:
    """For any stream. It holds only its twiddle factors."""

    def __init__(self, device: int, signature: Signature) -> None:
        kind, shape, count, interleaved = signature
        cufft, handle, work = library(), c_int(), c_size_t()
        _check(cufft.cufftCreate(byref(handle)))
        sizes = (c_longlong * len(shape))(*shape)
        embedding = (sizes, count, 1) if interleaved else (None, 1, 0)
        try:
            _check(cufft.cufftSetAutoAllocation(handle, 0))
            arguments = (len(shape), sizes, *embedding, *embedding, _TYPES[kind], count)
            status = cufft.cufftMakePlanMany64(handle, *arguments, byref(work))
            # Planning can report a lack of memory as an internal error.
            _check(_ALLOCATION_FAILED if status == _INTERNAL_ERROR else status)
        except BaseException:
            cufft.cufftDestroy(handle)
            raise
        self.work_bytes = work.value
        parts = _Parts(device, handle.value, _new_lock(), ctypes.c_int64())
        weakref.finalize(self, _retired.append, parts)
        execute = getattr(cufft, f"cufftExec{kind}")
        functions = *_LOCKING, cufft.cufftSetStream, cufft.cufftSetWorkArea, execute
        own = parts.handle, parts.lock, ctypes.addressof(parts.captured)
        # The fields of runner.Fft, up to the grid.
        self.constants = struct.pack("8q", *map(driver.address, functions), *own)


_plans: weakref.WeakValueDictionary[tuple[int, Signature], Plan] = weakref.WeakValueDictionary()
# A plan can go at any time, even while a stream is being captured, when nothing may wait.
_retired: list[_Parts] = []
_planning = threading.Lock()


def find_plan(device: int, signature: Signature) -> tuple[Plan, bool]:
    """A plan on the current device, and whether it is new."""
    with _planning:
        if plan := _plans.get((device, signature)):
            return plan, False
        _destroy_retired(device)
        try:
            plan = Plan(device, signature)
        except MemoryError:  # cuFFT cannot use what CuPy's pool holds idle
            cupy.get_default_memory_pool().free_all_blocks()
            plan = Plan(device, signature)
        _plans[device, signature] = plan
        return plan, True


def _destroy_retired(device: int) -> None:
    """Once their queued work is done. But a CUDA graph reads the factors at every replay."""
    retired = [parts for parts in _retired if parts.device == device]
    if not retired or driver.library().cuCtxSynchronize():
        return
    for parts in retired:
        _retired.remove(parts)
        _free_lock(parts.lock)
        if not parts.captured.value:
            library().cufftDestroy(parts.handle)


@cache
def library() -> Any:
    """The copy of cuFFT that CuPy uses."""
    from cuda.pathfinder import load_nvidia_dynamic_lib

    cufft = ctypes.CDLL(load_nvidia_dynamic_lib("cufft").abs_path)
    sizes = POINTER(c_longlong)
    embedding = sizes, c_longlong, c_longlong
    types = c_int, c_int, sizes, *embedding, *embedding, c_int, c_longlong, POINTER(c_size_t)
    cufft.cufftMakePlanMany64.argtypes = types
    return cufft


def error(status: int) -> Exception:
    if (fault := driver.library().cuCtxSynchronize()) in _KERNEL_FAULTS:
        return RuntimeError(
            f"cuFFT failed because an earlier kernel, of any library, ended in CUDA error {fault} "
            f"({_KERNEL_FAULTS[fault]}). This process can no longer use the device: restart it. "
            "To find that kernel, set CUDA_LAUNCH_BLOCKING=1."
        )
    if status == _ALLOCATION_FAILED:
        return MemoryError(
            "cuFFT could not make or run a plan, most likely for lack of free bytes on the device. "
            "Free other arrays or the framework's cache, or use a smaller shape."
        )
    return RuntimeError(f"cuFFT failed with status {status}.")


def _check(status: int) -> None:
    if status:
        raise error(status)
