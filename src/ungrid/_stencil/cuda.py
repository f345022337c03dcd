"""The steps that launch a nest's kernel, and those of stencil.cu."""

import math

import numpy as np

from ungrid._backends.cuda import source as sources
from ungrid._backends.cuda.kernels import Kernel
from ungrid._backends.cuda.layout import WARP, ceil_div
from ungrid._backends.cuda.passes import launch as launch_threads
from ungrid._backends.cuda.source import RADIX, SORT_BLOCK
from ungrid._backends.cuda.steps import FLAG, Steps
from ungrid._backends.views import View

from . import source
from .formula import measure
from .nest import Nest, nodes_of
from .nodes import Node, below
from .steps import Sizes

# Short chains, so that a sum of a million values has a warp for each of a large card's slots.
CHAIN = 64
MOST_PARTIALS = 2**19
# From so many cells on, a thread takes several, which share the divisions that find their row.
_MANY_CELLS, _CELLS_EACH = 2**20, 4
# A kernel's arguments have room for 512 words.
_MOST_ARGUMENTS = 500
# Integers of 32 bits are about twice as quick. This leaves room for the two parts of a number.
_NARROW = 2**29


def lanes(char: str) -> int:
    return WARP


def launch(
    builder: Steps, nest: Nest, sizes: Sizes, arrays: list[View], out: View, terms: int
) -> None:
    counts = measure([cell.stop for cell in nest.cells], sizes)
    rows, width = math.prod(counts), WARP
    if not nest.along:
        rows, width = math.prod(counts[:-1]), counts[-1]
        if out.size >= _MANY_CELLS and width >= _CELLS_EACH * WARP:
            width = ceil_div(width, _CELLS_EACH * WARP) * WARP
    parameters = dict(zip(nest.parameters, measure(nest.parameters, sizes), strict=True))
    largest = max(rows * width, *[view.size for view in (*arrays, out)], _reach(nest, parameters))
    dtypes = tuple([view.dtype for view in (*arrays, out)])
    text, names = source.of_nest(nest, dtypes, largest < _NARROW)
    given = rows * width, width, *parameters.values(), *arrays, out
    arguments = {name: value for name, value in zip(names, given, strict=True) if name}
    if len(arguments) > _MOST_ARGUMENTS:
        raise ValueError("expression has too many arrays and axes for one GPU kernel. Split it.")
    launch_threads(builder, text, "formula", rows * width, **arguments)


def _reach(nest: Nest, parameters: dict[Node, int]) -> float:
    """A bound on the integers in a kernel, but for the addresses, which the arrays' sizes bound."""
    largest = max(map(abs, parameters.values()))
    bounds: dict[Node, float] = {node: abs(value) for node, value in parameters.items()}
    for node in below(nodes_of(nest), parameters):
        given = [bounds[each] for each in node.operands]
        if node.kind == "affine":
            terms = zip(node.value, (1, *given), strict=True)
            bounds[node] = sum(abs(coefficient) * bound for coefficient, bound in terms)
        elif node.type == "int" and node.kind == "load":
            return math.inf
        else:
            bounds[node] = largest if node.kind in ("index", "times") else max(given, default=0)
    return max(bounds.values())


def sort(builder: Steps, keys: View, starts: View, order: View) -> None:
    """By the radix sort of the points, to and fro between two pairs of keys and order."""
    count, blocks = keys.size, ceil_div(keys.size, SORT_BLOCK)
    key_bits = (starts.size - 1).bit_length()
    passes = ceil_div(key_bits, RADIX.bit_length() - 1)
    bits = ceil_div(key_bits, passes)
    counts = builder.empty((RADIX, blocks + 1), np.int32)
    spare_keys, spare_order = (builder.empty((count,), np.int32) for _ in range(2))
    orders = (spare_order, order) if passes % 2 else (order, spare_order)
    here, there = (keys, orders[0]), (spare_keys, orders[1])

    def run(name: str, own_blocks: int, /, **arguments: object) -> None:
        builder.launch(Kernel(sources.sort(), name, RADIX), own_blocks, 1, **arguments)

    for number in range(passes):
        digit = bits * number, bits
        run("count_digits", blocks, count=count, digit=digit, keys=(here[0], 0), counts=counts)
        run("sum_counts", 1 << bits, blocks=blocks, counts=counts)
        moves = {"keys": (here[0], 0), "order": (here[1] if number else None, 0)}
        moves |= {"new_keys": (there[0], 0), "new_order": (there[1], 0)}
        run("scatter", blocks, count=count, digit=digit, summed=True, counts=counts, **moves)
        here, there = there, here
    found = {"keys": here[0], "count": count, "starts": starts, "size": starts.size}
    launch_threads(builder, source.fixed(), "find_starts", starts.size, **found)


def refuse(builder: Steps, faults: View, out: View) -> None:
    words = out.nbytes // 4
    arguments = {"faults": faults, "count": faults.size, "out": out, "words": words, "flag": FLAG}
    launch_threads(builder, source.fixed(), "refuse", min(words + 1, _MANY_CELLS), **arguments)
