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

from .layout import CELL_BITS, PIECE, PLANE_WORK, WARP

OPTIONS = ("--std=c++17",)

# 8-bit digits; with 16 points a thread, a block writes runs of about a cache line.
RADIX, SORT_BLOCK = 256, 4096
TABLE_THREADS = 256
# Spreading warps are independent: small blocks waste least when their slices end unevenly.
SPREAD_THREADS, MERGE_THREADS = 64, 256
# Bytes of a carry that a lane merges: enough loads in flight to hide the table's lookups.
_MERGE_BYTES = 32
INTERP_THREADS = 128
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
# Warps of a convolution that a multiprocessor must have registers for, by whether they are double.
# On an H200, 24 in place of 16 made its slowest pass a ninth faster. Turing holds 16 blocks.
_RESIDENT_WARPS, _MOST_RESIDENT = {False: 24, True: 16}, 16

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

    @property
    def value_bytes(self) -> int:
        return (8 if self.double else 4) * (1 if self.real else 2)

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
        step = 16 // self.value_bytes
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
def spread(variant: Variant) -> str:
    constants = {
        "SPREAD_THREADS": SPREAD_THREADS,
        "OWN": variant.own,
        "MERGE_THREADS": MERGE_THREADS,
        "MERGE_OWN": variant.merge_own,
    }
    return assemble({**_window(variant), **constants}, "window.cuh", "spread.cu", "merge.cu")


@cache
def interp(variant: Variant, staged: bool) -> str:
    constants = {
        **dict(zip(("PATCH_Y", "PATCH_X", "PATCH_ROW"), variant.patch_plane, strict=True)),
        "INTERP_THREADS": INTERP_THREADS,
        "MAX_PIECE": PIECE[1],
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
    return assemble(constants, "complex.cuh", "fft.cu")


class Tile(NamedTuple):
    """The lines of one axis that a block of convolution.cu transforms."""

    double: bool
    radices: tuple[int, ...]  # the first is even
    along: bool  # the axis is the contiguous one
    lines: int
    workers: int  # threads for each line
    padded: bool  # against bank conflicts

    @property
    def shared_bytes(self) -> int:
        size = math.prod(self.radices)
        cells = size + self.padded * size // self.radices[-1]
        return self.lines * cells * (16 if self.double else 8)


@cache
def convolution(tile: Tile) -> str:
    warps = -(-tile.lines * tile.workers // WARP)
    constants = {
        "real": "double" if tile.double else "float",
        "SIZE": math.prod(tile.radices),
        "FIRST": tile.radices[0],
        "LATER": ", ".join(map(str, tile.radices[1:])),
        "LAST": tile.radices[-1],
        "ALONG": int(tile.along),
        "LINES": tile.lines,
        "WORKERS": tile.workers,
        "PADDED": int(tile.padded),
        "RESIDENT": min(_RESIDENT_WARPS[tile.double] // warps, _MOST_RESIDENT),
        "BLOCK": BLOCK,
        **_PASS,
    }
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
