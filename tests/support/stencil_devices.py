"""Two stand-ins for a device, which run a stencil's steps at once on NumPy arrays.

`Interpreter` turns each nest into Python, which is far quicker to compile, and checks every
access. `Emulator` compiles the CUDA source with g++, and runs its threads one after another.
"""

import contextlib
import ctypes
import itertools
import shutil
import struct
import subprocess
from functools import cache

import numpy as np
import pytest

from ungrid._backends.cuda import source as cuda_source
from ungrid._backends.cuda.source import SORT_BLOCK
from ungrid._frameworks.eager import Memory
from ungrid._stencil import op, steps
from ungrid._stencil.formula import decode, measure
from ungrid._stencil.nodes import OPERATORS
from ungrid._stencil.parser import IN_NUMPY
from ungrid._stencil.walk import Walk


class _Host:
    """A builder whose views are the arrays themselves."""

    temporaries = staticmethod(contextlib.nullcontext)
    waits, is_refused = True, False

    def install(self, patch):
        """Every eager stencil on the CPU comes here, with its derivatives."""

        def run(memory, kind, operands, settings, *_):
            arrays = [np.array(memory.to_host(a), order="C") for a in operands if a is not None]
            (form,), sizes = kind.results("cpu", arrays, settings), dict(enumerate(settings.shape))
            out, self.is_refused = self.empty(*form), False
            with np.errstate(all="ignore"):
                steps.add_steps(self, self.kernels, decode(settings.formula), sizes, arrays, out)
            if self.is_refused:
                kind.explain(arrays.__getitem__, settings)
            result, _ = memory.empty(*form, 0)
            memory.to_host(result)[...] = out
            return [result]

        def routed(memory, kind, *arguments, original=Memory.run):
            return (run if isinstance(kind, op._Stencil) else original)(memory, kind, *arguments)

        patch(Memory, "run", routed)
        patch("ungrid._stencil.call.run_tiny", lambda *_: None)
        return self

    def empty(self, shape, dtype):
        return np.full(shape, -(2**31) if np.dtype(dtype).kind == "i" else np.nan, dtype)

    def dense(self, array, dtype=None):
        return np.ascontiguousarray(array, dtype)


class Interpreter(_Host):
    """Its pieces are tiny, so that short sums are cut too."""

    CHAIN, MOST_PARTIALS = 5, 200

    @property
    def kernels(self):
        return self

    def lanes(self, char):
        return 1

    def launch(self, builder, nest, sizes, arrays, out, terms):
        flat = [_Checked(array.reshape(-1).view(array.real.dtype)) for array in (*arrays, out)]
        _as_python(nest)(measure(nest.parameters, sizes), flat[:-1], flat[-1])

    def sort(self, builder, keys, starts, order):
        order[...] = np.argsort(keys, kind="stable")
        starts[...] = np.searchsorted(keys[order], np.arange(starts.size))

    def refuse(self, builder, faults, out):
        self.is_refused = faults.any()


class _Checked:
    def __init__(self, array):
        self._array = array

    def __getitem__(self, at):
        assert at >= 0
        return int(self._array[at]) if self._array.dtype.kind == "i" else self._array[at]

    def __setitem__(self, at, value):
        assert at >= 0
        self._array[at] = value


_FUNCTIONS = {**vars(np), **OPERATORS, "detach": lambda x: x, "convert": np.float64}
_FUNCTIONS |= {name: getattr(np, own) for name, own in IN_NUMPY.items()}
_FUNCTIONS["where"] = lambda condition, a, b: a if condition else b


@cache
def _as_python(nest):
    walk = _Python(nest, [f"p[{n}]" for n in range(len(nest.parameters))])
    walk.lines, walk.depth, walk.numbers = ["def kernel(p, a, out):"], [1], itertools.count()
    for cell in walk.enter(nest.cells):
        totals = cell.totals()
        for own in nest.sums:
            for lane in cell.enter((*own.outer, own.lanes) if nest.along else ()):
                first, at, stop = map(lane.value, (own.first, own.lanes.index, own.stop))
                for negation, body in ("", own.inner), ("not ", own.body):
                    for branch in lane.guarded(f"{negation}{first} <= {at} < {stop}"):
                        branch.add(totals, [body])
        for part, total in enumerate(totals):
            cell.write(f"out[{cell.value(nest.address)} + {part}] = {total.value}")
    scope = {"f": _FUNCTIONS, "inf": np.inf, "nan": np.nan}
    exec("\n".join(walk.lines), scope)
    return scope["kernel"]


class _Python(Walk):
    def write(self, line):
        self.lines.append(" " * self.depth[0] + line)

    def _block(self, head, given):
        self.write(head)
        self.depth[0] += 1
        yield given
        self.depth[0] -= 1

    def _named(self, value):
        self.write(f"{(name := f'v{next(self.numbers)}')} = {value}")
        return name

    def loop(self, start, stop):
        name = f"v{next(self.numbers)}"
        return self._block(f"for {name} in range({start}, {stop}):", name)

    def guarded(self, condition):
        return self._block(f"if {condition}:", self.fork())

    def variable(self, initial):
        return type("Variable", (), {"value": self._named(initial)})

    def assign(self, variable, value):
        self.write(f"{variable.value} = {value}")

    def compute(self, node, operands):
        if node.kind == "number":
            return self._named(f"f['float64']({node.value})")
        if node.kind == "affine":
            return self._named("+".join(map("{}*{}".format, node.value, [1, *operands])))
        if node.kind == "load":
            nothing = 0 if node.type == "int" else "f['float64'](0)"
            condition = f" if {operands[1]} else {nothing}" if operands[1:] else ""
            return self._named(f"a[{node.value}][{operands[0]}]{condition}")
        return self._named(f"f['{node.kind}']({', '.join(operands)})")


# A warp's lanes run from the last to the first, so what a shuffle asks for has been posted.
_PRELUDE = """
#include <math.h>
#include <string.h>
typedef unsigned uint32; typedef long long int64; typedef unsigned long long uint64;
struct { unsigned x; } blockIdx, threadIdx, gridDim;
struct Flag { int64* word; void refuse() const { if (word) *word = 1; } };
double posted[32][16]; int shuffles;
template <class T> T __shfl_down_sync(unsigned, T value, int step) {
  const int lane = threadIdx.x % 32, turn = shuffles++;
  posted[lane][turn] = value;
  return lane + step < 32 ? T(posted[lane + step][turn]) : value;
}
double __longlong_as_double(int64 bits) { double x; memcpy(&x, &bits, 8); return x; }
float __fmul_rn(float a, float b) { return a * b; }
double __dmul_rn(double a, double b) { return a * b; }
#define ALL_LANES 0
#define KERNEL(threads) void
template <class T> T next(const int64*& words) { T x; memcpy(&x, words++, 8); return x; }
template <class... T> void run(void (*kernel)(T...), int blocks, int threads, const int64* given) {
  struct Call { Call(void (*kernel)(T...), T... arguments) { kernel(arguments...); } };
  for (gridDim.x = blockIdx.x = blocks; blockIdx.x--;)
    for (threadIdx.x = threads; threadIdx.x--; shuffles = 0) {
      const int64* words = given;
      Call{kernel, next<T>(words)...};
    }
}
"""


class Emulator(_Host):
    """The radix sort's kernels are the transforms', and NumPy does what they promise."""

    def __init__(self, folder):
        pytest.importorskip("cupy")
        if not shutil.which("g++"):
            pytest.skip("needs g++")
        from ungrid._stencil import cuda

        self.kernels, self.texts, self._folder, self._functions = cuda, {}, folder, {}

    def launch(self, kernel, blocks, batch, /, **arguments):
        from ungrid._backends.cuda.kernels import parameters
        from ungrid._backends.cuda.steps import FLAG

        assert batch == 1 and tuple(arguments) == parameters(kernel.text, kernel.name)
        self.texts[kernel.text] = None
        if kernel.text == cuda_source.sort():
            return self._sort_pass(kernel.name, blocks, **arguments)
        flag = np.zeros(1, np.int64)
        given = [(flag if self.waits else 0) if a is FLAG else a for a in arguments.values()]
        words = [a.ctypes.data if isinstance(a, np.ndarray) else a for a in given]
        self._compiled(kernel)(blocks, kernel.across, struct.pack(f"{len(words)}q", *words))
        self.is_refused |= bool(flag[0])

    def _sort_pass(self, name, launched, /, counts, count=0, digit=(), keys=(), **others):
        if name != "scatter":
            return
        assert counts.shape[1] - 1 == launched == -(-count // SORT_BLOCK) and digit[1] <= 8
        moved = np.argsort(keys[0] >> digit[0] & (1 << digit[1]) - 1, kind="stable")
        order = np.arange(count) if others["order"][0] is None else others["order"][0]
        others["new_keys"][0][...], others["new_order"][0][...] = keys[0][moved], order[moved]

    def _compiled(self, kernel):
        if (key := kernel[:2]) not in self._functions:
            common = cuda_source.assemble({}).partition("\n")[2]
            door = (
                f'extern "C" void door(int b, int t, int64* w) {{ run({kernel.name}, b, t, w); }}'
            )
            path = self._folder / f"{len(self._functions)}.so"
            text = _PRELUDE + kernel.text.replace(common, "") + door
            command = ["g++", "-std=c++17", "-shared", "-fPIC", "-xc++", "-", "-o", path]
            subprocess.run(command, input=text.encode(), check=True)
            self._functions[key] = ctypes.CDLL(str(path)).door
        return self._functions[key]
