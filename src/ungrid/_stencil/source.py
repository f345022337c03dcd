"""The GPU's walk, which leaves CUDA source. Needs no CuPy.

A thread takes cells of one row, `width` apart; or, along a sum, a warp takes one cell. Every name
in the source is made here, and every number is printed from its value.
"""

import itertools
import re
import struct
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib import resources
from typing import NamedTuple, Self

import numpy as np

from ungrid._backends.cuda.layout import WARP
from ungrid._backends.cuda.source import PASS_THREADS, assemble

from .nest import Nest
from .nodes import Node
from .owners import Loop
from .walk import Walk

_OPERATORS = {"add": "+", "subtract": "-", "times": "*", "divide": "/", "and": "&", "or": "|"}
_OPERATORS |= {"less": "<", "less_equal": "<=", "equal": "==", "not_equal": "!="}
_FORMS = {kind: f"{{0}} {symbol} {{1}}" for kind, symbol in _OPERATORS.items()} | {
    # Never fused with an addition, so that a value has the same bits in every kernel.
    "multiply": "MULTIPLY({0}, {1})",
    "negative": "-{0}",
    "abs": "fabs({0})",
    "detach": "{0}",
    "convert": "real({0})",
    "where": "{0} ? {1} : {2}",
    "maximum": "{0} > {1} || {0} != {0} ? {0} : {1}",
    "minimum": "{0} < {1} || {0} != {0} ? {0} : {1}",
    "floor_divide": "{0} < 0 ? ~(~{0} / {1}) : {0} / {1}",
    "remainder": "{0} < 0 ? {1} - 1 - ~{0} % {1} : {0} < {1} ? {0} : {0} % {1}",
}
_FUNCTIONS = "sqrt exp expm1 log log1p sin cos tan sinh cosh tanh asin acos atan atan2 pow hypot"


@cache
def fixed() -> str:
    own = resources.files(__package__).joinpath("stencil.cu").read_text("utf-8")
    return f'{assemble({"PASS_THREADS": PASS_THREADS})}\n#line 1 "stencil.cu"\n{own}'


@lru_cache(maxsize=256)
def of_nest(nest: Nest, dtypes: tuple[np.dtype, ...], is_narrow: bool) -> tuple[str, list[str]]:
    """For arrays of these dtypes, with the result last. It names each argument, unless it has no
    use for it: the count of threads, the width, the parameters, the arrays.
    """
    parameters = [f"p{number}" for number in range(len(nest.parameters))]
    printer = _Printer(nest, [f"integer({name})" for name in parameters])
    printer.kernel()
    body = "\n".join(printer.lines)
    kinds = dict.fromkeys(["threads", "width", *parameters], "int64")
    for number, dtype in enumerate(dtypes[:-1]):
        kinds[f"a{number}"] = f"const {_element(dtype)}* __restrict__"
    kinds["out"] = f"{_element(dtypes[-1])}* __restrict__"
    used = set(re.findall(r"\w+", body))
    declared = ", ".join(f"{kind} {name}" for name, kind in kinds.items() if name in used)
    is_double = nest.char in "dD"
    constants = {
        "real": "double" if is_double else "float",
        "MULTIPLY": "__dmul_rn" if is_double else "__fmul_rn",
        "integer": "int" if is_narrow else "int64",
        "natural": "uint32" if is_narrow else "uint64",
    }
    text = f"{assemble(constants)}\nKERNEL({PASS_THREADS}) formula({declared}) {{\n{body}\n}}\n"
    return text, [name if name in used else "" for name in kinds]


def _element(dtype: np.dtype) -> str:
    if dtype.kind == "i":
        return "int" if dtype.itemsize == 4 else "int64"
    return "double" if dtype.char in "dD" else "float"


class _Variable(NamedTuple):
    value: str


class _Printer(Walk):
    def __init__(self, nest: Nest, parameters: list[str]) -> None:
        super().__init__(nest, parameters)
        self.lines: list[str] = []
        self._numbers = itertools.count()

    def kernel(self) -> None:
        nest, walk = self.nest, self.fork()
        self.lines.append(f"natural rest = blockIdx.x * natural({PASS_THREADS}) + threadIdx.x;")
        self.lines.append("if (rest >= natural(threads)) return;")
        lane, (first, *others) = self._digit("width"), nest.cells[: None if nest.along else -1]
        for cell in reversed(others):
            walk.known[cell.index] = self._digit(walk.value(cell.stop))
        walk.known[first.index] = self._declare("const integer", "rest")
        if nest.along:
            walk._along(lane)
            return
        walk.hoist(*[own.body for own in nest.sums])
        for inner in walk._lanes(nest.cells[-1], lane):
            totals = inner.totals()
            inner.add(totals, [own.body for own in nest.sums])
            inner._store([total.value for total in totals])

    def _along(self, lane: str) -> None:
        totals = self.totals()
        for own in self.nest.sums:
            for outer in self.enter(own.outer, own.lanes, own.body):
                for inner in outer._lanes(own.lanes, lane):
                    inner.add(totals, [own.body])
        parts = [total.value for total in totals]
        for halving in range(1, WARP.bit_length()):
            shuffles = [f"__shfl_down_sync(ALL_LANES, {part}, {WARP >> halving})" for part in parts]
            parts = self.combine(parts, [self._declare("const auto", each) for each in shuffles])
        for inner in self.guarded(f"{lane} == 0"):
            inner._store(parts)

    def _digit(self, base: str) -> str:
        digit = self._declare("const integer", f"rest % natural({base})")
        self.lines.append(f"rest /= natural({base});")
        return digit

    def _lanes(self, lanes: Loop, lane: str) -> Iterator[Self]:
        start, stop = self.value(lanes.start), self.value(lanes.stop)
        for turn in self.loop(f"{start} + {lane}", stop, "integer(width)"):
            yield self.fork({lanes.index: turn})

    def _store(self, parts: list[str]) -> None:
        at = self.value(self.nest.address)
        self.lines += [f"out[{at} + {number}] = {part};" for number, part in enumerate(parts)]

    def _declare(self, kind: str, value: str) -> str:
        name = f"v{next(self._numbers)}"
        self.lines.append(f"{kind} {name} = {value};")
        return name

    def loop(self, start: str, stop: str, step: str = "1") -> Iterator[str]:
        name = f"v{next(self._numbers)}"
        self.lines.append(f"for (integer {name} = {start}; {name} < {stop}; {name} += {step}) {{")
        yield name
        self.lines.append("}")

    def guarded(self, condition: str) -> Iterator[Self]:
        self.lines.append(f"if ({condition}) {{")
        yield self.fork()
        self.lines.append("}")

    def variable(self, initial: str) -> _Variable:
        return _Variable(self._declare("double" if self.nest.is_long else "auto", initial))

    def assign(self, variable: _Variable, value: str) -> None:
        self.lines.append(f"{variable.value} = {value};")

    def compute(self, node: Node, operands: list[str]) -> str:
        if node.kind == "number":
            (bits,) = struct.unpack("Q", struct.pack("d", node.value))
            value = f"real(__longlong_as_double({bits:#x}ull))"
        elif node.kind == "affine":
            offset, *factors = [f"integer({n:d}ll)" for n in node.value]
            value = " + ".join([*map("{} * {}".format, factors, operands), offset])
        elif node.kind == "load":
            value = f"a{node.value:d}[{operands[0]}]"
            value = f"{operands[1]} ? {value} : 0" if operands[1:] else value
        elif node.kind in _FUNCTIONS.split():
            value = f"{node.kind}({', '.join(operands)})"
        else:
            value = _FORMS[node.kind].format(*operands)
        return self._declare("const integer" if node.type == "int" else "const auto", value)
