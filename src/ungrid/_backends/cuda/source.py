"""The CUDA source of each stage, specialised by compile-time constants. Needs no CuPy."""

import math
from collections.abc import Mapping
from functools import cache
from importlib import resources
from typing import NamedTuple

import numpy as np

from ungrid._base.operation import Shape
from ungrid._parameters import SERIES_TERMS
from ungrid._parameters.embedding import BLOCK
from ungrid._parameters.extents import HUGE_PHASE, NEGLIGIBLE
from ungrid._parameters.phase import MOST_TERMS
from ungrid._parameters.turns import INVERSE_TWO_PI

from .layout import CELL_BITS, PIECES, PLANE_WORK, WARP
from .lines import Tile

OPTIONS = ("--std=c++17",)

# 8-bit digits; with 16 points a thread, a block writes runs of about a cache line.
RADIX, SORT_BLOCK = 256, 4096
TABLE_THREADS = 256
# Each of a multiprocessor's schedulers has this many registers in a lane. A warp that spreads needs
# some beside its sums, by whether it is double.
_SCHEDULERS, _LANE_REGISTERS, _MOST_WARPS = 4, 512, 5
_OTHER_REGISTERS = {False: 40, True: 72}
MERGE_THREADS = 128
# Bytes of a carry that a lane merges: enough loads in flight to hide the table's lookups.
_MERGE_BYTES = 32
INTERP_THREADS = 128
# Where only three patches fit on a multiprocessor, more threads hide the waits for shared memory:
# on an H200, 160 were a tenth faster than 128 for complex128 in 3D, and 256 no better.
_LARGE_PATCH_THREADS = 160
# The cells of a 1D chunk: as many as a position can tell apart.
LINE_CELLS = 1 << CELL_BITS
# Dealing points out by memory bank pays once a window reads about this many bytes.
DEAL_BYTES = 384
MODE_THREADS, MODE_CELLS = 256, 4
PASS_THREADS = 256
# A copy with more axes than this, after joining those that lie in line, takes several launches.
COPY_AXES = 6
# An exact sum adds this many terms at a time, so that its rounding grows slowly.
SUM_BLOCK = 256
# The side of a tile in a sum over modes: 16 complex sums a thread still fit in its registers.
SUM_TILE = 64
# The side of a tile in product.cuh: small, so that few points and small grids fill it. A block of
# an exact type 2 has up to so many teams, whose lines fit in 48 KB in float64.
PRODUCT_TILE, MOST_TEAMS = 32, 4
# Exact sums over a batch with more axes than this take several launches.
BATCH_AXES = 6
# For each thread that sums a row: enough loads in flight, and two passes for 2**26 elements.
PIECE_LOADS = 32

_TURNS = {"INVERSE_TWO_PI_HIGH": INVERSE_TWO_PI[0], "INVERSE_TWO_PI_LOW": INVERSE_TWO_PI[1]}
_PASS = {"PASS_THREADS": PASS_THREADS, **_TURNS}
_LIMITS = {"NEGLIGIBLE": NEGLIGIBLE, "ROOT_OF_HUGE_PHASE": math.sqrt(HUGE_PHASE)}
_TYPE3 = {**_PASS, "SERIES_TERMS": SERIES_TERMS, **_LIMITS}
_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long"}


class Variant(NamedTuple):
    """What the spreading and interpolation kernels are compiled for."""

    dim: int
    width: int
    terms: int  # of each polynomial
    wide: bool  # the table's positions have 64 bits
    double: bool  # this and `real` describe the data
    real: bool
    tile: Shape
    windows: int = 1  # one for each axis if they differ, as derivatives do
    items: int = 1  # that a block takes together

    @property
    def value_bytes(self) -> int:
        return (8 if self.double else 4) * (1 if self.real else 2)

    @property
    def cell_bytes(self) -> int:
        """Of interpolation's patch, where the items of a bundle lie side by side."""
        return self.items * self.value_bytes

    @property
    def interp_threads(self) -> int:
        return _LARGE_PATCH_THREADS if self.dim == 3 and self.cell_bytes == 16 else INTERP_THREADS

    @property
    def tensor_sums(self) -> int:
        """The float64 sums that a lane holds for each item, on tensor cores."""
        products = self.width if self.dim == 3 else -(-self.width // 8) * (1 if self.real else 2)
        return 4 * products

    @property
    def depth(self) -> int:
        return self.width if self.dim > 1 else 1

    @property
    def own(self) -> int:
        """The cells of a tile that a lane spreads to. Doubling it pays only in 1D, on an H200."""
        return max(math.prod(self.tile) // WARP, 2 if self.dim == 1 else 1)

    @property
    def carry_cells(self) -> int:
        return self.depth * math.prod(self.tile)

    @property
    def merge_own(self) -> int:
        return min(_MERGE_BYTES // self.value_bytes, -(-self.carry_cells // WARP))

    @property
    def patch_plane(self) -> tuple[int, int, int]:
        """The rows in a plane of interpolation's patch, their cells, and those with padding."""
        _, rows, cells = self.tile
        cells = (LINE_CELLS if self.dim == 1 else cells) + self.width - 1
        if self.dim < 3:
            return rows, cells, cells
        # Rows an odd multiple of this apart put as many of a tile's cells in each memory bank.
        step = 16 // self.cell_bytes
        return (
            rows + self.width - 1,
            cells,
            cells + ((step - cells) % (2 * step) if step > 1 else 0),
        )


@cache
def sort() -> str:
    constants = {
        "RADIX": RADIX,
        "SORT_BLOCK": SORT_BLOCK,
        "TABLE_THREADS": TABLE_THREADS,
        "PLANE_WORK": PLANE_WORK,
        "SERIES_TERMS": SERIES_TERMS,
        **_TURNS,
    }
    return assemble(constants, "fold.cuh", "sort.cu", "table.cu")


@cache
def spread(variant: Variant, tensor: bool = False) -> str:
    constants = {
        "RESIDENT": _resident_warps(variant) if tensor and variant.dim == 3 else 0,
        "OWN": variant.own,
        "MERGE_THREADS": MERGE_THREADS,
        "MERGE_OWN": variant.merge_own,
    }
    planes = ("tensor.cuh", f"tensor_{variant.dim}d.cuh") if tensor else ("plain.cuh",)
    names = "window.cuh", "planes.cuh", *planes, "spread.cu", "merge.cu"
    return assemble({**_window(variant), **constants}, *names)


def _resident_warps(variant: Variant) -> int:
    """Of spreading on tensor cores. The compiler's own choice was up to a tenth slower."""
    needed = 2 * variant.items * variant.tensor_sums + _OTHER_REGISTERS[variant.double]
    return _SCHEDULERS * min(_LANE_REGISTERS // needed, _MOST_WARPS)


@cache
def interp(variant: Variant, staged: bool) -> str:
    constants = {
        **dict(zip(("PATCH_Y", "PATCH_X", "PATCH_ROW"), variant.patch_plane, strict=True)),
        "INTERP_THREADS": variant.interp_threads,
        "MAX_PIECE": PIECES[variant.dim][1],
        "DEAL_BYTES": DEAL_BYTES,
        "STAGED": int(staged),
    }
    return assemble({**_window(variant), **constants}, "window.cuh", "interp.cu")


@cache
def fft(double: bool, half: bool) -> str:
    constants = {
        "real": "double" if double else "float",
        "HALF": int(half),
        "MODE_THREADS": MODE_THREADS,
        "MODE_CELLS": MODE_CELLS,
    }
    return assemble(constants, "complex.cuh", "spectrum.cuh", "fft.cu")


@cache
def pruned(tile: Tile) -> str:
    return assemble(tile.constants(), "complex.cuh", "spectrum.cuh", "lines.cuh", "pruned.cu")


@cache
def convolution(tile: Tile) -> str:
    constants = {**tile.constants(), "BLOCK": BLOCK}
    return assemble(constants, "complex.cuh", "lines.cuh", "convolution.cu")


@cache
def search(double: bool) -> str:
    return assemble({**_PASS, "real": "double" if double else "float"}, "complex.cuh", "search.cu")


@cache
def type3() -> str:
    return assemble(_TYPE3, "numbers.cuh", "type3.cu")


@cache
def phase() -> str:
    return assemble({**_TYPE3, "MOST_TERMS": MOST_TERMS}, "numbers.cuh", "type3.cu", "phase.cu")


@cache
def direct() -> str:
    return assemble({**_PASS, "SUM_BLOCK": SUM_BLOCK}, "numbers.cuh", "direct.cu")


@cache
def modes(dim: int) -> str:
    constants = {**_PASS, "SUM_BLOCK": SUM_BLOCK, "SUM_TILE": SUM_TILE, "DIM": dim}
    return assemble(constants, "numbers.cuh", "direct.cu", "modes.cu")


@cache
def sparse(variant: Variant, lanes: int) -> str:
    constants = {"INTERP_THREADS": INTERP_THREADS, "LANES": lanes}
    return assemble({**_window(variant), **constants}, "window.cuh", "sparse.cu")


@cache
def few_points(dim: int, double: bool) -> str:
    return _with_waves(dim, double, "product.cuh", "few_points.cu")


@cache
def short_axes(dim: int, double: bool) -> str:
    return _with_waves(dim, double, "short_axes.cu")


@cache
def stacks(dim: int, double: bool) -> str:
    return _with_waves(dim, double, "product.cuh", "stacks.cu")


def _with_waves(dim: int, double: bool, *names: str) -> str:
    constants = {"real": "double" if double else "float", "DIM": dim, "BATCH_AXES": BATCH_AXES}
    tiles = {"PRODUCT_TILE": PRODUCT_TILE, "MOST_TEAMS": MOST_TEAMS}
    return assemble({**_PASS, **constants, **tiles}, "complex.cuh", "waves.cuh", *names)


@cache
def arrays() -> str:
    return assemble(_PASS, "numbers.cuh", "arrays.cu")


@cache
def copy(source: np.dtype, target: np.dtype) -> str:
    constants: dict[str, object] = {**_PASS, "COPY_AXES": COPY_AXES}
    constants["Source"], constants["SOURCE_PARTS"] = _parts(source)
    constants["Target"], constants["TARGET_PARTS"] = _parts(target)
    return assemble(constants, "copy.cu")


@cache
def sums(char: str) -> str:
    real, parts = _parts(np.dtype(char))
    return assemble({**_PASS, "real": real, "PARTS": parts, "PIECE_LOADS": PIECE_LOADS}, "sums.cu")


def _parts(dtype: np.dtype) -> tuple[str, int]:
    """The C type of an entry's parts, and how many it has."""
    if dtype.kind in "fc":
        return "double" if dtype.char in "dD" else "float", 1 + (dtype.kind == "c")
    return f"{'signed' if dtype.kind == 'i' else 'unsigned'} {_INTEGERS[dtype.itemsize]}", 1


def _window(variant: Variant) -> dict[str, object]:
    return {
        "real": "double" if variant.double else "float",
        "Position": "uint64" if variant.wide else "uint32",
        "PARTS": 1 if variant.real else 2,
        "DIM": variant.dim,
        "WIDTH": variant.width,
        "TERMS": variant.terms,
        "TILE_Y": variant.tile[1],
        "TILE_X": variant.tile[2],
        "WINDOWS": variant.windows,
        "ITEMS": variant.items,
    }


def assemble(constants: Mapping[str, object], *names: str) -> str:
    """One text with no includes, so that CuPy's cache sees a change to any part of it."""
    lines = [
        f"#define {name} {value}" for name, value in {"CELL_BITS": CELL_BITS, **constants}.items()
    ]
    for name in ("common.cuh", *names):
        lines += [
            f'#line 1 "{name}"',
            resources.files(__package__).joinpath(name).read_text("utf-8"),
        ]
    return "\n".join(lines)
