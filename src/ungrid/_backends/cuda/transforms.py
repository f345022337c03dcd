"""The stages of either direction in order, for each group of a batch."""

from collections.abc import Iterable

import numpy as np

from ungrid._base.operation import Operation
from ungrid._parameters import Parameters

from ..contract import Group, groups
from ..views import View
from . import fft, sparse
from .interp import interpolate
from .layout import ceil_div
from .spread import carry_bytes, spread
from .stage import Batch, make_stage
from .steps import MAX_BATCH, Steps

# Without `max_batch`, transforms run together up to this much scratch: enough to fill any card.
_SCRATCH_BYTES = 48 * 2**20
# Up to this much, two items still run together, since they share the work on the windows.
_PAIR_BYTES = 2**29


def to_grid(
    steps: Steps, table: View, values: View, out: View, parameters: Parameters, operation: Operation
) -> None:
    stage = make_stage(parameters, operation, values.shape[-1], out.dtype.char in "dD")
    has_fft = operation.method == "fast"
    for group in _groups(out, has_fft * stage.grid_bytes + carry_bytes(stage), operation):
        (pair, point_set, item), (pairs, sets, items) = _firsts(group), _sizes(group)
        batch = Batch(table[pair, point_set], table.shape[-1], sets, items)
        count, result = pairs * sets * items, out[pair, point_set, item]
        with steps.temporaries():
            grids = steps.empty((count, stage.grid_bytes), np.uint8) if has_fft else result
            spread(steps, stage, count, batch, values[pair, item], grids)
            if has_fft:
                fft.to_modes(steps, stage, batch, grids, result)


def to_points(
    steps: Steps, table: View, grid: View, out: View, parameters: Parameters, operation: Operation
) -> None:
    stage = make_stage(parameters, operation, out.shape[-1], out.dtype.char in "dD")
    has_fft, words = operation.method == "fast", table.shape[-1]
    read = sparse.interpolate if sparse.is_sparse(stage) else interpolate
    for group in _groups(out, has_fft * stage.grid_bytes, operation):
        (pair, point_set, item), (pairs, sets, items) = _firsts(group), _sizes(group)
        tables, given = table[pair, point_set], grid[pair, item]
        with steps.temporaries():
            grids = steps.empty((pairs * items, stage.grid_bytes), np.uint8) if has_fft else given
            if has_fft and point_set == 0:  # later sets find the same grids there
                fft.to_grid(steps, stage, Batch(tables, words * sets, 1, items), given, grids)
            batch, result = Batch(tables, words, sets, items), out[pair, point_set, item]
            read(steps, stage, pairs * sets * items, batch, grids, result)


def _groups(out: View, scratch_bytes: int, operation: Operation) -> Iterable[Group]:
    """`scratch_bytes` are those of one transform."""
    pairs, sets, items = out.shape[:3]
    least = 2 if items > 1 and 2 * scratch_bytes <= _PAIR_BYTES else 1
    fitting = max(_SCRATCH_BYTES // max(scratch_bytes, 1), least)
    limit = min(operation.max_batch or fitting, MAX_BATCH)
    if items > limit:  # even groups, which share one FFT plan
        limit = ceil_div(items, ceil_div(items, limit))
    elif not operation.to_grid:  # sets share their grids, so they cost no scratch
        limit = min(limit // items * items * sets, MAX_BATCH)
    return groups(pairs, sets, items, limit)


def _firsts(group: Group) -> list[int]:
    return [cut.start for cut in group]


def _sizes(group: Group) -> list[int]:
    return [cut.stop - cut.start for cut in group]
