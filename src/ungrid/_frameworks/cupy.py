"""CuPy arrays go to the kernels on their own device, and on its current stream."""

import contextlib
from collections.abc import Hashable, Sequence
from typing import Any

import cupy
import numpy as np

from ungrid._backends.cuda import memory
from ungrid._backends.cuda.sums import sum_rows
from ungrid._backends.views import View
from ungrid._base.operation import Array, Device, Form, Shape

from .eager import BYTE, Memory
from .namespace import Namespace
from .op import Op


class _Memory(Memory):
    device: Device = "cuda"

    def dense(self, array: Array) -> tuple[Array, int]:
        if not array.flags.c_contiguous:
            array, given = memory.empty(array.shape, array.dtype), array
            array[...] = given
        return array, array.data.ptr

    def empty(self, shape: Shape, dtype: np.dtype, index: int) -> tuple[Array, int]:
        array = memory.empty(shape, dtype)
        return array, array.data.ptr

    def scratch(self, size: int, index: int) -> tuple[Any, int]:
        """The pool hands a freed block only to later work on the same stream."""
        return self.empty((size,), BYTE, index) if size else (None, 0)

    def to_host(self, array: Array) -> np.ndarray:
        return array.get()


class _SumLast(Op):
    """The sum over as many last axes as the settings say."""

    is_eager = True

    def results(self, device: Any, operands: Sequence[Any], settings: int) -> list[Form]:
        return [Form(operands[0].shape[:-settings], operands[0].dtype)]

    def build(
        self, builder: Any, results: Sequence[View], operands: Sequence[Any], settings: int
    ) -> None:
        (array,), (out,) = operands, results
        if array.size:
            sum_rows(builder, array.reshape(out.size, -1), out.reshape(-1))
        else:
            builder.fill(out, 0)


_MEMORY, _SUM_LAST = _Memory(), _SumLast("sum_last")


class CuPyNamespace(Namespace):
    name = "CuPy"
    module = cupy
    is_mutable = True

    def place(self, **arrays: Array) -> tuple[Array, ...]:
        first, on_host = "", False
        for name, array in arrays.items():
            if not isinstance(array, cupy.ndarray):
                on_host |= array is not None
                continue
            if array.data.ptr % array.itemsize:
                with array.device:
                    arrays[name] = _aligned(array)
            if not first:
                first, device = name, array.data.device_id
            elif array.data.device_id != device:
                raise ValueError(
                    f"{first} is on cuda:{device} but {name} is on cuda:{array.data.device_id}. "
                    "Move them to one device."
                )
        if not on_host:
            return tuple(arrays.values())
        with arrays[first].device:
            return tuple(None if a is None else cupy.asarray(a) for a in arrays.values())

    def run(self, op: Op, operands: Sequence[Array], settings: Any) -> Sequence[Array]:
        with self.scope(operands[0]):
            index, stream = operands[0].data.device_id, cupy.cuda.get_current_stream().ptr
            return _MEMORY.run(op, operands, settings, True, index, stream)

    def scope(self, array: Array) -> Any:
        """Switching devices costs microseconds."""
        is_current = array.data.device_id == cupy.cuda.runtime.getDevice()
        return contextlib.nullcontext() if is_current else array.device

    def signature(self, array: Array) -> Hashable:
        return array.shape, array.dtype, array.data.device_id, array.data.ptr % array.itemsize

    def device(self, array: Array) -> Device:
        return "cuda"

    def gpu_index(self, array: Array) -> int:
        return array.data.device_id

    def stream(self, index: int) -> int:
        return cupy.cuda.get_current_stream(index).ptr

    def is_on_host(self, array: Array) -> bool:
        return False

    def concrete(self, array: Array) -> np.ndarray:
        return array.get()

    def snapshot(self, array: Array) -> Array:
        with self.scope(array):
            return array.copy()

    def cast(self, array: Array, dtype: Any) -> Array:
        with self.scope(array):
            return array.astype(dtype, copy=False)

    def finished(self, array: Array) -> Array:
        return array

    def roll(self, array: Array, shifts: Shape, axes: Shape) -> Array:
        """CuPy's own spends longer in Python than in its two copies."""
        for shift, axis in zip(shifts, axes, strict=True):
            out, later = cupy.empty_like(array), (slice(None),) * (-axis - 1)
            head = shift % max(array.shape[axis], 1)
            cut = array.shape[axis] - head
            out[..., head:, *later] = array[..., :cut, *later]
            out[..., :head, *later] = array[..., cut:, *later]
            array = out
        return array

    def einsum(self, first: Array, second: Array, equation: str) -> Array:
        return cupy.einsum(equation, first, second)

    def _sum_last(self, array: Array, dim: int) -> Array:
        return self.run(_SUM_LAST, (array,), dim)[0]


def _aligned(array: Array) -> Array:
    """A copy, byte by byte. Any kernel that read such a view whole would end the CUDA context."""
    copy, size = memory.empty(array.shape, array.dtype), array.itemsize

    def as_bytes(a: Array) -> Array:
        return cupy.ndarray((*a.shape, size), np.uint8, a.data, (*a.strides, 1))

    if array.size:
        as_bytes(copy)[...] = as_bytes(array)
    return copy


CUPY = CuPyNamespace()
