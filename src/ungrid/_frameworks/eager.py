"""Run an op at once: one block of scratch, and one native call."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ungrid._backends.cpu.runtime import memory
from ungrid._base.operation import Array, Device, Shape
from ungrid._base.warnings import warn_accuracy

from .op import Op
from .programs import fail, find, prepare

BYTE = np.dtype(np.uint8)
# Bytes of scratch. A call that takes more does not notice Python.
_TINY = 1 << 16


class Memory:
    """How a library's arrays lie on one kind of device. This class serves NumPy."""

    device: Device = "cpu"

    def form(self, array: Array) -> tuple[Shape, np.dtype]:
        return array.shape, array.dtype

    def dense(self, array: Array) -> tuple[Array, int]:
        """`array` or a copy that is contiguous and aligned, and its address."""
        flags = array.flags
        if not (flags.c_contiguous and flags.aligned):
            array, given = memory.empty(array.shape, array.dtype), array
            array[...] = given
        return array, memory.address(array)

    def empty(self, shape: Shape, dtype: np.dtype, index: int) -> tuple[Array, int]:
        """An unwritten array, and its address."""
        array = memory.empty(shape, dtype)
        return array, memory.address(array)

    def scratch(self, size: int, index: int) -> tuple[Any, int]:
        if self.device == "cpu":
            return memory.scratch(size)
        return self.empty((size,), BYTE, index)

    def to_host(self, array: Array) -> np.ndarray:
        return array

    def from_host(self, array: np.ndarray) -> Array:
        """On the CPU."""
        return array

    def run(
        self,
        op: Op,
        operands: Sequence[Array],
        settings: Any,
        wait: bool = True,
        index: int = 0,
        stream: int = 0,
    ) -> list[Array]:
        """On a GPU, the one of this `index` is current, and the work is queued on `stream`."""
        # Plain loops: this is a third of a tiny call, and each comprehension adds to it.
        forms = []
        for array in operands:
            forms.append(None if array is None else self.form(array))
        found = find(op, self.device, index, tuple(forms), settings)
        if found is None and self.device == "cpu":
            borrowed = op.borrow(operands, self.to_host, settings)
            if borrowed is not None:
                return [*map(self.from_host, borrowed)]
        wanted, program = found or prepare(op, self.device, index, tuple(forms), settings)
        for message in program.warnings:
            warn_accuracy(message)
        scratch, address = self.scratch(program.scratch_bytes, index)
        held, results, addresses = [scratch], [], [address]
        for array in operands:
            array, address = self.dense(array) if len(addresses) in program.slots else (None, 0)
            held.append(array)
            addresses.append(address)
        for shape, dtype in wanted:
            array, address = self.empty(shape, dtype, index)
            results.append(array)
            addresses.append(address)
        if status := program.run(stream, wait, addresses):
            fail(program, status, op, settings, partial(self._on_host, operands))
        return results

    def _on_host(self, operands: Sequence[Array], number: int) -> np.ndarray | None:
        return None if operands[number] is None else self.to_host(operands[number])


HOST = Memory()


def run_tiny(op: Op, forms: tuple, operands: Sequence[np.ndarray], settings: Any) -> Array | None:
    """The one result of `HOST.run`, in two thirds of its time, for operands of these `forms`.

    None unless the program is built and small, and the operands need no copy.
    """
    found = find(op, "cpu", 0, forms, settings)
    if found is None or (program := found[1]).scratch_bytes > _TINY or program.warnings:
        return None
    scratch, result = memory.empty(program.scratch_bytes, BYTE), memory.empty(*found[0][0])
    addresses = [memory.address(scratch)]
    for array in operands:
        if not ((flags := array.flags).c_contiguous and flags.aligned):
            return None
        addresses.append(memory.address(array))
    addresses.append(memory.address(result))
    if status := program.run(0, True, addresses):
        fail(program, status, op, settings, operands.__getitem__)
    return result
