"""Launch convolution.cu."""

import math
from typing import Any, NamedTuple

from ungrid._base.operation import Operation
from ungrid._parameters.embedding import padded_shape

from ..contract import groups
from ..views import View
from . import source
from .kernels import Kernel
from .layout import ceil_div
from .lines import Tile, choose_tile, factors
from .steps import Steps

# The figures are of an H200 at 256³. Members run together up to this many bytes of grid, which stay
# in the cache from pass to pass.
_CACHED_BYTES = 1 << 24
# Larger ones still share the modes and the spectrum: 4 were 5% faster than 1, and 6 no better.
_LEAST_GROUP, _GROUP_BYTES = 4, 1 << 31


class _Axis(NamedTuple):
    tile: Tile
    modes: int
    shift: int


def convolve(
    steps: Steps, modes: View, spectra: View, maps: View | None, out: View, operation: Operation
) -> None:
    shape, (items, coils) = modes.shape[1:], spectra.shape[:2]
    sizes, double = padded_shape(shape), modes.dtype.char == "D"
    axes = []
    for number, (count, size) in enumerate(zip(shape, sizes, strict=True), 1):
        along = number == len(shape)
        tile = choose_tile(radices(size, double), double, along, steps.card.shared_limit)
        shift = count - count // 2 if operation.fft_order else 0
        axes.append(_Axis(tile, count, shift))
    first, *middle, last = axes

    rows, columns = math.prod(shape[1:-1]), math.prod(sizes[1:-1])
    cells, row_tiles = shape[0] * columns * sizes[-1], ceil_div(shape[0] * rows, last.tile.lines)
    name = "filter_complex" if spectra.dtype.kind == "c" else "filter_real"
    for _, some, own in groups(1, items, coils, _group_size(cells * modes.itemsize, operation)):
        with steps.temporaries():
            counts = spectra[some, own].shape[:2]
            members = math.prod(counts)
            data = steps.empty((members, cells), modes.dtype)
            grids = data, *counts, shape[0], rows, columns, sizes[-1]
            own_maps = (None, 0, 0) if maps is None else _strided(maps[some, own])
            there = {"modes": _strided(modes[some, None]), "maps": own_maps}
            product = {"spectra": _strided(spectra[some, own]), "scale": 1 / math.prod(sizes)}
            back = {"out": _strided(out[some, None]), "maps": own_maps, "done": own.start}
            lines = members * sizes[-1]

            _launch(steps, "rows_there", last, members * row_tiles, grids, **there)
            for axis in middle:
                _launch(steps, "columns_there", axis, lines * shape[0] // axis.tile.lines, grids)
            _launch(steps, name, first, lines * columns // first.tile.lines, grids, **product)
            for axis in middle:
                _launch(steps, "columns_back", axis, lines * shape[0] // axis.tile.lines, grids)
            share = min(counts[1], last.tile.lines)
            blocks = counts[0] * ceil_div(shape[0] * rows, last.tile.lines // share)
            _launch(steps, "rows_back", last, blocks, grids, **back, share=share)


def radices(size: int, double: bool) -> tuple[int, ...]:
    """The first is even, since its stage also skips the half of a line that is zeros."""
    halved = factors(size // 2, double)
    half, *later = halved if len(halved) > 1 else (1, *halved)
    return 2 * half, *later


def _group_size(grid_bytes: int, operation: Operation) -> int:
    wanted = max(_CACHED_BYTES // grid_bytes, _LEAST_GROUP)
    return max(min(wanted, _GROUP_BYTES // grid_bytes, operation.max_batch or wanted), 1)


def _strided(view: View) -> tuple[Any, ...]:
    return view, *view.strides[:2]


def _launch(steps: Steps, name: str, axis: _Axis, blocks: int, grids: Any, **more: Any) -> None:
    tile = axis.tile
    kernel = Kernel(source.convolution(tile), name, tile.threads, 1, tile.shared_bytes)
    steps.launch(kernel, blocks, 1, axis=axis[1:], grids=grids, **more)
