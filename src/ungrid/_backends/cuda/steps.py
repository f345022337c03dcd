"""Lay out a program for runner.py: launches, fills and FFTs."""

import struct
from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np

from ungrid._base.warnings import advise_less_memory

from ..contract import ALIGNMENT, Builder
from ..program import Program
from ..views import View
from . import cufft, driver, runner
from .kernels import Kernel, load
from .runner import CUFFT_ERROR, DRIVER_ERROR, FLAG_SLOT, Fill, Header, Kind, Launch

# The most blocks that a launch can have in y, which runs through the batch.
MAX_BATCH = 65535
# As a kernel's argument: its `Flag`.
FLAG = View(FLAG_SLOT, 0, (), (), np.dtype(np.int64))
# What a new cuFFT plan counts for in the cache of programs, which so bounds their number.
_PLAN_BYTES = 1 << 21


class CudaProgram(Program):
    def error(self, status: int) -> BaseException:
        if status >= CUFFT_ERROR:
            return cufft.error(status - CUFFT_ERROR)
        return driver.error(status - DRIVER_ERROR)


class Steps(Builder):
    """The part of the builder that knows no kernel. It builds for the current device."""

    device = "cuda"

    def __init__(self) -> None:
        super().__init__()
        self.card = driver.current_card()
        self._steps, self._constants = array("q"), bytearray()
        self._positions: dict[bytes, int] = {}  # of the constants, which steps share
        self._slots: set[int] = set()
        self._plans: dict[cufft.Signature, cufft.Plan] = {}
        self._plan_bytes, self._is_unchecked = 0, False

    def capacity(self) -> int:
        return self.card.capacity

    def require(self, size: int) -> None:
        if size > self.card.capacity:
            raise MemoryError(
                f"This call needs {size:,} bytes on cuda:{self.card.number}, which has "
                f"{self.card.capacity / 2**30:,.1f} GiB. {advise_less_memory()}."
            )

    def launch(self, kernel: Kernel, blocks: int, batch: int, /, **arguments: Any) -> None:
        """The arguments have the names and the order of the kernel's declaration.

        Leading ones may be bytes. The others are made of 64-bit words: an int, a float, a View for
        its address, None for a null one, or a tuple of these for a struct.
        """
        if not blocks:
            return
        function, names = load(self.card.number, kernel.text, kernel.name, kernel.shared_bytes)
        if tuple(arguments) != names:
            raise TypeError(f"{kernel.name} takes {names}, but was given {tuple(arguments)}.")
        shape = Launch(function, blocks, batch, kernel.across, kernel.down, kernel.shared_bytes)
        constants, own = struct.pack("6q", *shape), list(arguments.values())
        while isinstance(own[0], bytes):
            constants += own.pop(0)
            constants += bytes(-len(constants) % 8)
        self._add(Kind.CHECK if kernel.only_checks else Kind.LAUNCH, constants, own)

    def fill(self, out: View, word: int) -> None:
        if out.size:
            self._add(Kind.FILL, b"", Fill(out, word, out.nbytes // 4))

    def transform(self, signature: cufft.Signature, grid: View, sign: int) -> None:
        """An FFT in place, of the memory that starts at `grid`."""
        if signature not in self._plans:
            self._plans[signature], is_new = cufft.find_plan(self.card.number, signature)
            self._plan_bytes += is_new * _PLAN_BYTES
        plan = self._plans[signature]
        with self.temporaries():
            work_area = self.empty((plan.work_bytes,), np.uint8) if plan.work_bytes else None
            self._add(Kind.FFT, plan.constants, (grid, work_area, sign))

    def wait(self) -> None:
        self._add(Kind.WAIT, b"", ())
        self._is_unchecked = False

    def finish(self) -> Program:
        if self._is_unchecked:
            self.wait()
        flags = driver.flags() if FLAG_SLOT in self._slots else 0
        first = runner.HEADER_WORDS + len(self._constants) // 8
        header = Header(runner.address(), self.card.context, flags, first, first + len(self._steps))
        parts = array("q", (*header, *driver.functions())), self._constants, self._steps
        return CudaProgram(
            np.concatenate([np.frombuffer(part, np.int64) for part in parts]),
            self.peak_bytes and self.peak_bytes + ALIGNMENT,
            sorted(self._slots - {FLAG_SLOT}),
            self._plans,
            self._plan_bytes,
            self.warnings,
        )

    def _add(self, kind: Kind, constants: bytes, own: Sequence[Any]) -> None:
        if constants not in self._positions:
            self._positions[constants] = runner.HEADER_WORDS + len(self._constants) // 8
            self._constants += constants
        words: list[int] = []
        pairs: list[int] = []
        _flatten(own, words, pairs)
        assert len(constants) // 8 + len(words) <= runner.MOST_WORDS
        counts = len(constants) // 8, len(words), len(pairs) // 2
        self._steps.extend(
            [*runner.Step(kind, self._positions[constants], *counts), *words, *pairs]
        )
        self._slots.update(slots := pairs[1::2])
        self._is_unchecked |= FLAG_SLOT in slots


def _flatten(values: Sequence[Any], words: list[int], pairs: list[int]) -> None:
    for value in values:
        if isinstance(value, View):
            pairs += len(words), value.slot
            words.append(value.offset)
        elif isinstance(value, tuple):
            _flatten(value, words, pairs)
        elif isinstance(value, float):
            words += struct.unpack("q", struct.pack("d", value))
        else:
            words.append(0 if value is None else int(value))
