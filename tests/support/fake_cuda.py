"""A stand-in for the CUDA driver and cuFFT, which records the calls of the runner."""

import ctypes
import struct
from ctypes import c_int, c_int64

from ungrid._backends.cuda import cufft, driver, kernels, runner, steps

CONTEXT, WORK_BYTES = 77, 1000
_ARGUMENT_COUNTS = {
    "cuCtxGetCurrent": 1,
    "cuCtxPushCurrent_v2": 1,
    "cuCtxPopCurrent_v2": 1,
    "cuStreamIsCapturing": 2,
    "cuStreamSynchronize": 1,
    "cuLaunchKernel": 11,
    "cuMemsetD32Async": 4,
    "cufftSetStream": 2,
    "cufftSetWorkArea": 2,
    "cufftExecC2C": 4,
    "cufftExecZ2Z": 4,
}


def word_at(address):
    return c_int64.from_address(address)


class FakeCuda:
    """`calls` lists (name, arguments). A launch has its kernel's name, and the words it is given.

    A name in `results` fails with that number, and a kernel in `refusing` sets its flag.
    """

    def __init__(self, patch):
        self.calls, self.results, self.refusing, self.shapes = [], {}, set(), []
        self.context, self.is_capturing = CONTEXT, False
        self.kernels, self.plans, self.destroyed = [], 0, []
        self.flags = ctypes.create_string_buffer(runner.FLAG_BYTES)
        for name, count in _ARGUMENT_COUNTS.items():
            kind = ctypes.CFUNCTYPE(c_int, *[c_int64] * count)
            setattr(self, name, kind(lambda *words, name=name: self._call(name, *words)))
        patch(driver, "current_card", lambda: driver.Card(0, CONTEXT, 2**36, 227 * 1024))
        patch(driver, "library", lambda: self)
        patch(driver, "functions", driver.functions.__wrapped__)
        patch(driver, "flags", lambda: ctypes.addressof(self.flags))
        patch(cufft, "library", lambda: self)
        patch(cufft, "_plans", type(cufft._plans)())
        patch(cufft, "_retired", [])
        patch(steps, "load", self._load)

    def names(self):
        """Those of the calls since it was last asked."""
        names, self.calls = [name for name, _ in self.calls], []
        return names

    def _load(self, device, text, name, shared_bytes):
        if (name, text) not in self.kernels:
            self.kernels.append((name, text))
        return self.kernels.index((name, text)), kernels.parameters(text, name)

    def _call(self, name, *words):
        if name == "cuCtxGetCurrent":
            word_at(words[0]).value = self.context
        elif name == "cuStreamIsCapturing":
            c_int.from_address(words[1]).value = self.is_capturing
        elif name == "cuLaunchKernel":
            name = self._launch(*words)
        else:
            self.calls.append((name, words))
        return self.results.get(name, 0)

    def _launch(self, function, *others):
        *shape, stream, _, extra = others
        buffer_key, buffer, size_key, size, end = (c_int64 * 5).from_address(extra)
        assert (buffer_key, size_key, end) == (1, 2, 0)
        given = ctypes.string_at(buffer, word_at(size).value)
        name, words = self.kernels[function][0], struct.unpack(f"{len(given) // 8}q", given)
        self.calls.append((name, words))
        self.shapes.append((function, *shape, stream))
        if name in self.refusing and words[-1]:
            word_at(words[-1]).value = 1
        return name

    def cufftCreate(self, handle):
        self.plans += 1
        handle._obj.value = self.plans

    def cufftSetAutoAllocation(self, *_):
        pass

    def cufftMakePlanMany64(self, *arguments):
        arguments[-1]._obj.value = WORK_BYTES
        return self.results.get("cufftMakePlanMany64", 0)

    def cuCtxSynchronize(self):
        self.destroyed.append("wait")
        return self.results.get("cuCtxSynchronize", 0)

    def cufftDestroy(self, handle):
        self.destroyed.append(handle)
