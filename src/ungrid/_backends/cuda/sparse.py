"""Launch sparse.cu: a grid to values at a few points, far apart."""

import math

from ..views import View
from . import prices, source
from .kernels import Kernel
from .layout import ceil_div
from .source import INTERP_THREADS
from .stage import Batch, Stage
from .steps import Steps


def is_sparse(stage: Stage) -> bool:
    layout = stage.layout
    return layout.dim > 1 and math.prod(layout.cells) >= prices.SPARSE_CELLS * layout.count


def interpolate(
    steps: Steps, stage: Stage, count: int, batch: Batch, grid: View, values: View
) -> None:
    """For `count` transforms, whose arrays start at these views."""
    layout, lanes = stage.layout, 1 << (stage.variant.width - 1).bit_length()
    steps.launch(
        Kernel(source.sparse(stage.variant, lanes), "interp_sparse", INTERP_THREADS),
        ceil_div(layout.count * lanes, INTERP_THREADS),
        count,
        layout=layout.packed,
        window=stage.window,
        strides=stage.strides,
        batch=batch,
        grid=grid,
        values=values,
    )
