"""Between the modes and the fine grid: by pruned.cu where it can, and else by fft.cu and cuFFT.

`grids` is bytes, with a row for each transform.
"""

import math
import struct
from typing import Any

from ungrid._base.operation import Shape

from ..views import View
from . import source
from .cufft import Signature
from .kernels import Kernel
from .layout import ceil_div, has_own_fft, is_pruned
from .lines import choose_tile, factors
from .stage import Batch, Stage
from .steps import Steps

# A small FFT gives its blocks fewer columns, down to a sector of memory, so as to fill the card.
_ENOUGH_BLOCKS, _LEAST_COLUMNS = 256, 4


def to_modes(steps: Steps, stage: Stage, batch: Batch, grids: View, modes: View) -> None:
    arrays = {"batch": batch, "spectrum": grids, "modes": modes}
    if _is_own(stage):
        for axis in range(stage.layout.dim - 1):
            _own_columns(steps, stage, axis, grids)
        _own_rows(steps, stage, "rows_to_modes", len(grids), arrays)
    else:
        _transform(steps, stage, grids)
        _launch(steps, stage, "truncate_spectrum", stage.layout.modes, len(grids), arrays)


def to_grid(steps: Steps, stage: Stage, batch: Batch, modes: View, grids: View) -> None:
    arrays = {"batch": batch, "modes": modes, "spectrum": grids}
    if _is_own(stage):
        _own_rows(steps, stage, "rows_to_grid", len(grids), arrays)
        for axis in reversed(range(stage.layout.dim - 1)):
            _own_columns(steps, stage, axis, grids)
    else:
        written = *stage.layout.cells[:-1], _spectrum_row(stage)
        _launch(steps, stage, "pad", written, len(grids), arrays)
        _transform(steps, stage, grids)


def _is_own(stage: Stage) -> bool:
    return not stage.operation.real and has_own_fft(stage.parameters.fine_shape)


def _own_kernel(steps: Steps, stage: Stage, axis: int, name: str, total: int) -> tuple[Kernel, int]:
    """For a `total` of lines, with how many a block takes. Columns of a block lie in one row."""
    double, cells = stage.variant.double, stage.parameters.fine_shape
    share = max(1 << (total // _ENOUGH_BLOCKS).bit_length(), _LEAST_COLUMNS)
    radices, along = factors(cells[axis], double), axis == len(cells) - 1
    tile = choose_tile(radices, double, along, steps.card.shared_limit, math.gcd(share, cells[-1]))
    return Kernel(source.pruned(tile), name, tile.threads, 1, tile.shared_bytes), tile.lines


def _own_rows(steps: Steps, stage: Stage, name: str, count: int, arrays: dict[str, Any]) -> None:
    rows = math.prod(stage.parameters.shape[:-1])
    kernel, lines = _own_kernel(steps, stage, stage.layout.dim - 1, name, count * rows)
    constants = {"layout": stage.layout.packed, "convention": _convention(stage)}
    steps.launch(kernel, ceil_div(rows, lines), count, **constants, **arrays)


def _own_columns(steps: Steps, stage: Stage, axis: int, grids: View) -> None:
    modes, cells = stage.parameters.shape, stage.parameters.fine_shape
    used, stride = math.prod(modes[:axis]), math.prod(cells[axis + 1 :])
    kernel, lines = _own_kernel(steps, stage, axis, "columns", len(grids) * used * stride)
    sizes = cells[axis], modes[axis]
    read, written = sizes if stage.operation.to_grid else sizes[::-1]
    steps.launch(
        kernel,
        used * stride // lines,
        len(grids),
        slabs=math.prod(cells[:axis]),
        used=used,
        stride=stride,
        read=read,
        written=written,
        sign=stage.operation.sign,
        spectrum=grids,
    )


def _convention(stage: Stage) -> bytes:
    operation = stage.operation
    scale = math.prod(stage.parameters.shape) ** -0.5 if operation.ortho else 1
    return struct.pack("d2i", scale, bool(operation.fft_order), operation.sign)


def _spectrum_row(stage: Stage) -> int:
    return stage.layout.cells[-1] // (2 if stage.operation.real else 1)


def _transform(steps: Steps, stage: Stage, grids: View) -> None:
    kind, operation = "Z2Z" if stage.variant.double else "C2C", stage.operation
    shape = *stage.parameters.fine_shape[:-1], _spectrum_row(stage)
    if not is_pruned(shape):
        steps.transform(Signature(kind, shape, len(grids)), grids, operation.sign)
        return
    # With real data, mode -N/2 needs its mirror image.
    kept, planes, plane = stage.layout.modes[0] | operation.real, shape[0], shape[1:]
    lower, upper = kept - kept // 2, kept // 2
    # Towards the modes: along z, then the planes at each end of it. Each with its first plane.
    passes = [
        (Signature(kind, (planes,), math.prod(plane), interleaved=True), 0),
        (Signature(kind, plane, lower), 0),
        (Signature(kind, plane, upper), planes - upper),
    ]
    by_plane = grids.reshape(len(grids), planes, -1)
    for number in range(len(grids)):
        for signature, first in passes if operation.to_grid else passes[::-1]:
            steps.transform(signature, by_plane[number, first:], operation.sign)


def _launch(
    steps: Steps, stage: Stage, name: str, written: Shape, count: int, arrays: dict[str, Any]
) -> None:
    """The blocks cover the (z, y, x) array that is `written`, as struct Place reads them."""
    per_row = ceil_div(written[-1], source.MODE_CELLS)
    across = min(1 << (per_row - 1).bit_length(), source.MODE_THREADS)
    down = source.MODE_THREADS // across
    steps.launch(
        Kernel(source.fft(stage.variant.double, stage.operation.real), name, across, down),
        ceil_div(per_row, across) * ceil_div(written[0] * written[1], down),
        count,
        layout=stage.layout.packed,
        convention=_convention(stage),
        **arrays,
    )
