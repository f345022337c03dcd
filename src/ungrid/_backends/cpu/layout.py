"""The table of sorted points, and what each stage costs. Needs no Numba.

The table of one point set, in int32 words:

    header    MAGIC, the number of points that count, the stamp of the layout, and an unused word
    starts    tiles + 1 words: the first record of each tile
    slots     tiles + 1 words: how many slices the crowded tiles before each tile have
    records   one for each point (see `records`), sorted by tile, and most tiles by first cell
    zeros     so that a vector of records can be read from any one
"""

import math
import zlib
from functools import lru_cache
from typing import NamedTuple

from ungrid._base.operation import Shape
from ungrid._parameters import Parameters, smooth_size
from ungrid._parameters.similar import rounded_count

MAGIC = 0x55435032
HEADER = 4
# A tile with more points is crowded, and is cut into slices of this many. A slice is about a
# millisecond of work in 3D, and has more points than its patch has cells.
SLICE = 16384
# Tile sides as powers of two, by dimension. A side is at least the widest window, so that only
# neighbours overlap, and a tile with its margin stays in the L2 cache.
TILE_BITS = {1: (0, 0, 10), 2: (0, 5, 6), 3: (4, 4, 4)}
# The most lanes that a vector has.
SPARE_RECORDS = 16
# The most cells that margins and alignment add to an axis.
_MOST_PADDING = 96
# Small sets keep every bit of their offsets, which finite-difference checks can see.
_SMALL_SET = 8192
# The cost model is fitted to a Zen 3 core at 2.6 GHz, whose last cache is this large.
_CACHE_BYTES = 1 << 25
# The radices that the FFT has butterflies for.
_PRIMES = (2, 3, 5, 7)


class Geometry(NamedTuple):
    """Tiles and table. Shapes have three axes, (z, y, x); unused leading ones have length 1."""

    dim: int
    cells: Shape
    tile_bits: Shape
    tiles: Shape
    tile_count: int
    words: int  # in a record
    records: int  # where they start
    stamp: int  # of all that gives the words their meaning


def offset_bits(dim: int) -> int:
    return 32 - max(TILE_BITS[dim])


def record_sizes(dim: int) -> list[int]:
    """In words: with no more bits of the offsets, with one word of them, and with one for each."""
    return sorted({1 + dim, 2 + dim, 1 + 2 * dim})


def _record_words(parameters: Parameters, count: int) -> int:
    dim, sigma = len(parameters.shape), parameters.oversampling
    if count <= _SMALL_SET:
        return 1 + 2 * dim
    if not parameters.double:
        return 1 + dim
    # No window of this width is more exact than so many bits.
    useful = math.pi * parameters.width * math.sqrt(1 - 1 / sigma if sigma > 1 else 1) / math.log(2)
    return 2 + dim if useful <= offset_bits(dim) + 32 // dim else 1 + 2 * dim


@lru_cache(maxsize=256)
def geometry(parameters: Parameters, count: int) -> Geometry:
    dim, count = len(parameters.shape), rounded_count(count)  # similar counts share a layout
    cells, bits = (1,) * (3 - dim) + parameters.fine_shape, TILE_BITS[dim]
    tiles = tuple(-(-n >> b) for n, b in zip(cells, bits, strict=True))
    _check_strides(parameters, cells)
    tile_count = math.prod(tiles)
    words = _record_words(parameters, count)
    listed = HEADER + 2 * (tile_count + 1)
    stamp = zlib.crc32(repr((cells, parameters.origin, parameters.width, count, words)).encode())
    return Geometry(dim, cells, bits, tiles, tile_count, words, listed + -listed % 4, stamp >> 1)


def _check_strides(parameters: Parameters, cells: Shape) -> None:
    """Kernels count the cells of an axis, and the reals within a tile, in 32 bits."""
    dim = len(parameters.shape)
    row = cells[2] + _MOST_PADDING
    stride = (row // 2, row << TILE_BITS[2][1], row * (cells[1] + _MOST_PADDING) << TILE_BITS[3][0])
    if 2 * max(stride[dim - 1], max(cells) // 2) >= 2**31:
        raise MemoryError(
            f"A fine grid of {parameters.fine_shape} cells needs {8 * math.prod(cells):,} bytes or "
            "more, and is past what the CPU kernels can index. Use a smaller shape, or put its "
            "longest axis first."
        )


def table_size(parameters: Parameters, count: int) -> int:
    layout = geometry(parameters, count)
    return (layout.records + (rounded_count(count) + SPARE_RECORDS) * layout.words + 3) & ~3


def point_time(parameters: Parameters) -> float:
    """Nanoseconds to spread or interpolate one point."""
    dim, width = len(parameters.shape), parameters.width
    cells = 2 if parameters.double else 4  # in a vector
    vectors = -(-(width + 1) // cells)
    return 7 + 0.06 * dim * width**2 / cells + 0.4 * vectors * width ** (dim - 1)


def grid_time(parameters: Parameters) -> float:
    """Nanoseconds to clear one fine grid and transform it."""
    cells, precision = math.prod(parameters.fine_shape), 2 if parameters.double else 1
    lines, time = cells, 0.0
    for axis, fine in enumerate(parameters.fine_shape):
        time += lines * (0.5 + 0.11 * math.log2(fine))
        lines = lines * parameters.shape[axis] // fine
    # A grid that outgrows the cache costs page faults, and a trip to memory in every stage.
    outside = min(cells * precision * 8 / _CACHE_BYTES, 1)
    return (time + cells * (0.2 + 4 * outside)) * precision


class _CostModel:
    rounding, double_cost = 2.5, 1.7
    term_cost, call_cost = 2.5, 250_000.0

    def fine_shape(self, least: Shape) -> Shape:
        # Even sizes, so that a real grid packs into a complex one. On a tiny axis a little more
        # costs less than the wider window that the outermost mode would need.
        return tuple([2 * smooth_size((n + 1) // 2 if n > 12 else 6, _PRIMES) for n in least])

    def cost(self, parameters: Parameters, count: int) -> float:
        return count * point_time(parameters) + grid_time(parameters)


COST_MODEL = _CostModel()
