"""A large transform whose table serves only once, so that not all of it need be held at the peak.

A value does not depend on the other points, so a type 2 sorts and reads them part by part. A type 1
needs all its table for the order of its additions, but hands it back before the modes are paged in.
"""

import mmap

import numpy as np

from ungrid._base.operation import Operation
from ungrid._parameters import Parameters

from ..compiler.calls import address_of, call
from ..compiler.trace import Buffer, Value, when
from ..views import View
from . import layout
from .fft import routes
from .interp import interp
from .runtime.steps import Steps
from .runtime.worker import Worker
from .sort import sort
from .spread import spread
from .stage import make_stage

# Half a table takes what an index of the points would. Each part walks the whole grid.
_PARTS = 2


def transform_once(
    builder: Steps,
    points: View,
    source: View,
    out: View,
    parameters: Parameters,
    operation: Operation,
) -> None:
    stage, count = make_stage(parameters, source.dtype, operation), len(points)
    grid = builder.empty((1, 1, 1, stage.storage.size), stage.footprint.dtype)

    def share() -> None:
        builder.share(operation.workers, count * stage.point_time + stage.grid_time)

    def table_of(part: View) -> View:
        table = builder.empty((1, layout.table_size(parameters, len(part))), np.int32)
        sort(builder, part[None], None, table, parameters, operation)
        share()
        return table

    if operation.to_grid:
        with builder.temporaries():
            table = table_of(points)
            spread(builder, stage, table, source, grid, operation.tol)
            advice = getattr(mmap, "MADV_DONTNEED", 0)
            builder.step(_hand_back, None, 1, 1, data=table, page=mmap.PAGESIZE, advice=advice)
        routes.to_modes(builder, stage, operation, grid, out)
        return
    share()
    with builder.temporaries():
        routes.to_grid(builder, stage, operation, source, grid)
    for part in range(_PARTS):
        own = slice(count * part // _PARTS, count * (part + 1) // _PARTS)
        with builder.temporaries():
            interp(builder, stage, table_of(points[own]), grid, out[None, None, None, own], 1)


def _hand_back(_: None, worker: Worker, data: Buffer, page: Value, advice: Value) -> None:
    """Let the system have the whole pages of some scratch, whose content is then lost."""
    first, end = (address_of(data) + page - 1) & -page, address_of(data.after(data.size)) & -page
    for _job in worker.jobs():
        with when(end > first):
            call(worker.system.advise, first, end - first, advice)
