"""The shape of a table and the cost of a transform. Needs no CuPy.

The kernels see every grid as (z, y, x); common.cuh explains tiles, columns and bins. A table holds,
each section padded to 16 bytes:

    header        a magic word, or 0 if the set cannot be used; the set's length
    starts        for each bin, its first point in the sorted order
    owners        the bin of every `piece`th sorted point, where interpolation may cut a crowd
    first_slices  for each column, its first slice
    slices        equal shares of the work of spreading
    order         for each sorted point, its index as given
    positions     for each axis and sorted point, its cell and offset
    factors       for each axis, the deconvolution of |k|, so that the device keeps no constants
"""

import math
import struct
import zlib
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

from ungrid._base.operation import MAX_COUNT, Shape
from ungrid._parameters import Parameters, smooth_size

from . import rates

WARP = 32
# Tiles by dimension. Narrow ones waste fewer lanes outside the window, but are visited by more of
# their neighbours' points. On an H200, 8 and 32 were slower in 2D, and 16 in 1D.
TILES = {1: (1, 1, 32), 2: (1, 1, 16), 3: (1, 8, 8)}
# A 1D tile with no points still costs a warp its lookups, so sets with this many cells for each
# point take a wider one.
SPARSE_TILE, _SPARSE_CELLS = (1, 1, 128), 4
# The bits of a position that hold its cell: enough for any patch, and 23 are left for the offset.
CELL_BITS = 9
# Writing out a plane of a tile takes about as long as this many candidates.
PLANE_WORK = 4
# Slices and pieces shrink, within these bounds, until there are enough to fill a large card.
_SLICE_WORK, _ENOUGH_SLICES = (128, 2048), 4096
# A larger piece has its points more evenly in the memory banks, which only 3D's windows repay.
PIECES, _ENOUGH_PIECES = {1: (128, 512), 2: (128, 512), 3: (128, 1024)}, 1024
# Kernels count bins, rows, the cells of an axis and the points of a set in 32 bits.
_MAX_BINS = 2**29
_HEADER_WORDS = _SLICE_WORDS = 4
# Fine rows this short stay narrower than a tile, so that a thin grid does not swell.
_SHORT_ROW = 16
# From this size, the planes that pruning skips outweigh its extra launches.
_PRUNED_CELLS = 2**23
# Our own FFT compiles a kernel for each length, which smaller grids would not repay. It needs two
# stages, and on longer axes too few lines fit in shared memory to beat cuFFT.
_OWN_FFT_CELLS, _OWN_FFT_AXES = 2**17, (32, 2048)

# Measured costs. By dimension: of a point, and of each cell of its window.
_POINT_COST = {1: (30, 1.0), 2: (35, 0.235), 3: (100, 0.28)}
# Of a fine cell, outside the FFT.
_CELL_COST = 4
# Of an FFT pass: for a power of two, one with a small odd factor, and any other size.
_PASS_COST, _LONG_PASS_COST, _LINE_COST = (6.2, 6.4, 7.0), (8.3, 9.5, 17.0), (17.6, 21.0, 24.0)
_LONG_AXIS = 2048
# These are reasoned from counts of operations, and matter only where float64 is slow. The cost of a
# float32 multiply-add, halved as every cost of complex128 is; and those of a cell of a window, with
# the lanes that idle beside it, and of a cell of an FFT for each doubling of its size.
_OPERATION_COST, _WINDOW_OPERATIONS, _FFT_OPERATIONS = 0.015, 4, 2
# By those counts, a stage in float64 then takes this share of the ratio longer than in float32.
_RATIO_SHARE = 1 / 6


@dataclass(frozen=True, eq=False)
class Layout:
    """The sizes of one point set's table."""

    dim: int
    count: int
    modes: Shape  # (z, y, x), like `cells` and `tile`
    cells: Shape
    tile: Shape
    columns: int
    bins: int
    slice_count: int
    piece: int
    order: int  # the words at which these sections start
    positions: int
    size: int
    packed: bytes  # struct Layout


def table_size(parameters: Parameters, count: int) -> int:
    """The int32 words in the table of one point set: a multiple of 4."""
    return layout_of(parameters, count).size


def three_axes(values: tuple, absent: object = 1) -> tuple:
    """One value for each axis of a grid, as (z, y, x)."""
    first, second = (*values[:-1], absent, absent)[:2]
    return first, second, values[-1]


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


@lru_cache(maxsize=1024)
def layout_of(parameters: Parameters, count: int) -> Layout:
    dim = len(parameters.shape)
    modes, cells, tile = three_axes(parameters.shape), three_axes(parameters.fine_shape), TILES[dim]
    if dim == 1 and cells[-1] >= _SPARSE_CELLS * count:
        tile = SPARSE_TILE
    tiles = tuple(map(ceil_div, cells, tile))
    widths = three_axes((parameters.width,) * dim)
    reach = (1, *map(_reach, cells[1:], tile[1:], widths[1:]))
    columns, bins = math.prod(tiles[1:]), math.prod(tiles)
    if bins > _MAX_BINS or max(cells) > MAX_COUNT:
        raise MemoryError(
            f"A grid of {parameters.fine_shape} cells needs {8 * math.prod(cells):,} bytes or "
            "more, which is past what the CUDA kernels can index. Use a smaller shape."
        )
    if count > MAX_COUNT:
        raise ValueError(
            f"points has {count:,} in a set, but the CUDA kernels can index {MAX_COUNT:,}. "
            "Split them into several sets."
        )

    work = count * math.prod(reach) + bins * PLANE_WORK
    slice_work = _share(work, _ENOUGH_SLICES, _SLICE_WORK)
    slice_count = work // slice_work + columns
    piece = _share(count, _ENOUGH_PIECES, PIECES[dim])
    pitch = _padded(count)
    has_fft = parameters.fine_shape != parameters.shape
    sections = [
        _HEADER_WORDS,
        bins + 1,
        ceil_div(count, piece),
        columns + 1,
        (slice_count + 1) * _SLICE_WORDS,
        count,
        pitch * dim * (2 if parameters.double else 1),
        *(2 * (size // 2 + 1) * has_fft for size in modes),
    ]
    offsets = list(accumulate(map(_padded, sections)))
    counts = (count, pitch, bins, columns, slice_count, slice_work, piece)
    sizes = (*counts, *modes, *cells, *tile, *tiles, *reach, 0)
    # A table made for other sizes, or by another backend, then fails to match. Never 0.
    magic = zlib.crc32(repr((offsets, sizes, parameters.width)).encode()) >> 2 | 1 << 30
    packed = struct.pack("10q24i", *offsets, magic, *sizes)
    order, positions, size = offsets[4], offsets[5], offsets[-1]
    return Layout(
        dim, count, modes, cells, tile, columns, bins, slice_count, piece, order, positions, size,
        packed,
    )  # fmt: skip


def _reach(cells: int, tile: int, width: int) -> int:
    """How many tiles, going back round the period, can hold points whose windows touch a tile."""
    turns, rest = divmod(width - 1, cells)
    last = (cells - 1) % tile + 1  # the last tile may be short, which makes it the worst start
    partly = 0 if rest == 0 else 1 + max(0, ceil_div(rest - last, tile))
    return 1 + turns * ceil_div(cells, tile) + partly


def _share(total: int, parts: int, bounds: tuple[int, int]) -> int:
    """A power of two near total / parts."""
    return min(max(1 << (total // parts).bit_length(), bounds[0]), bounds[1])


def _padded(words: int) -> int:
    return ceil_div(words, 4) * 4


def is_pruned(fine_shape: Shape) -> bool:
    """Whether cuFFT leaves out the planes of z that hold no modes."""
    return len(fine_shape) > 1 and math.prod(fine_shape) >= _PRUNED_CELLS


def has_own_fft(fine_shape: Shape) -> bool:
    """Whether complex data takes pruned.cu in place of cuFFT."""
    fits = _OWN_FFT_AXES[0] <= min(fine_shape) and max(fine_shape) <= _OWN_FFT_AXES[1]
    return len(fine_shape) > 1 and fits and math.prod(fine_shape) >= _OWN_FFT_CELLS


class _CostModel:
    """Picoseconds on an H100 in complex64, for the mean of type 1 and type 2.

    complex128 takes twice as long in every stage, so it makes the same choice. But on a card with
    slow float64, a tolerance that needs it is bound by arithmetic.
    """

    # cuFFT's noise and that of a crowded slice's float32 sums, together.
    rounding = 2.0
    call_cost = 1e8  # an estimate: a dozen launches

    @property
    def term_cost(self) -> float:
        """An estimate: 75 float64 operations."""
        return 3.0 * rates.double_ratio()

    @property
    def double_cost(self) -> float:
        return max(1.7, _RATIO_SHARE * rates.double_ratio())

    def fine_shape(self, least: Shape, /) -> Shape:
        """Sizes that cuFFT runs well, in whole tiles: a short last tile adds neighbours."""
        tile = TILES[len(least)]
        steps = (*tile[: len(least) - 1], tile[-1] if least[-1] > _SHORT_ROW else _SHORT_ROW // 2)
        return tuple([s * smooth_size(ceil_div(least[axis], s)) for axis, s in enumerate(steps)])

    def cost(self, parameters: Parameters, count: int, /) -> float:
        fine, dim = parameters.fine_shape, len(parameters.shape)
        fixed, per_cell = _POINT_COST[dim]
        first, *later = [_pass_cost(size, dim) for size in fine]
        share = parameters.shape[0] / fine[0] if is_pruned(fine) else 1
        grid = math.prod(fine) * (_CELL_COST + first + share * sum(later))
        width, cells = parameters.width, math.prod(fine)
        point = fixed + per_cell * width**dim
        if parameters.double:
            operation = _OPERATION_COST * rates.double_ratio()
            point = max(point, operation * (_WINDOW_OPERATIONS * width**dim + dim * width**2))
            grid = max(grid, operation * _FFT_OPERATIONS * cells * math.log2(cells))
        return count * point + grid


@lru_cache(maxsize=1024)
def _pass_cost(size: int, dim: int) -> float:
    """The FFT along one axis, for each cell. cuFFT is slower on sizes with many odd factors."""
    odd = size // (size & -size)
    costs = _PASS_COST if size <= _LONG_AXIS else _LINE_COST if dim == 1 else _LONG_PASS_COST
    return costs[0 if odd == 1 else 1 if odd <= 9 else 2]


COST_MODEL = _CostModel()
