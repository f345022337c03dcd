"""Launch spread.cu and merge.cu: values at the points to a grid."""

import numpy as np

from ..views import View
from . import source
from .kernels import Kernel
from .layout import WARP, ceil_div
from .source import MERGE_THREADS, Variant
from .stage import Batch, Stage
from .steps import Steps

# On tensor cores, a warp takes as many items as leave it this many float64 sums in each lane, by
# dimension. More would cost the registers that keep enough warps running.
_MOST_SUMS, _MOST_ITEMS = {2: 32, 3: 64}, {2: 4, 3: 2}


def spread(steps: Steps, stage: Stage, count: int, batch: Batch, values: View, grid: View) -> None:
    """For `count` transforms, whose arrays start at these views."""
    layout, variant = stage.layout, stage.variant
    tensor = steps.card.has_tensor_cores and suits_tensor_cores(variant)
    if tensor:
        variant = variant._replace(items=bundle_items(variant, batch.items))
    text = source.spread(variant, tensor)
    with steps.temporaries():
        carries = steps.empty((count, carry_bytes(stage)), np.uint8)
        steps.launch(
            Kernel(text, "spread", WARP),
            layout.slice_count,
            batch.bundles(count, variant.items),
            layout=layout.packed,
            window=stage.window,
            strides=stage.strides,
            batch=batch,
            values=values,
            grid=grid,
            carries=carries,
        )
        if carries.size:
            parts = ceil_div(variant.carry_cells, variant.merge_own * WARP)
            steps.launch(
                Kernel(text, "merge", MERGE_THREADS),
                ceil_div(layout.slice_count * WARP, MERGE_THREADS) * parts,
                count,
                layout=layout.packed,
                strides=stage.strides,
                batch=batch,
                carries=carries,
                grid=grid,
            )


def suits_tensor_cores(variant: Variant) -> bool:
    """In 3D, real data would leave half of each product empty. 1D waits for its values anyway."""
    return variant.dim == 2 or (variant.dim == 3 and not variant.real)


def bundle_items(variant: Variant, items: int) -> int:
    """A power of two, so that few variants are compiled. It does not bear on the result."""
    most = min(items, _MOST_ITEMS[variant.dim], _MOST_SUMS[variant.dim] // variant.tensor_sums)
    return 1 << (most.bit_length() - 1)


def carry_bytes(stage: Stage) -> int:
    """Of one transform."""
    layout, variant = stage.layout, stage.variant
    carries = layout.slice_count - (layout.columns if layout.dim == 1 else 0)
    _, rows, row = map(min, layout.tile, layout.cells)
    return carries * variant.depth * rows * row * variant.value_bytes
