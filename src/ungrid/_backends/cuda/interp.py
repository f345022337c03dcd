"""Launch interp.cu: a grid to values at the points."""

from ..views import View
from . import source
from .kernels import Kernel
from .layout import ceil_div
from .source import Variant
from .stage import Batch, Stage
from .steps import Steps

# The bins of a chunk in 2D and 3D, best first. Deep chunks copy their halo less often.
_CHUNK_BINS = {2: (32,), 3: (16, 8, 4)}
# So many blocks should share a multiprocessor, so that some compute while others wait for their
# patch. Its shared memory is a block's limit plus the bytes that are reserved for each block.
_BLOCKS, _RESERVED_BYTES = 3, 1024
# More than the kernel's own shared arrays take.
_STATIC_BYTES = 5 * 1024
# Items share a block in twos, if one load from shared memory then gets both.
_LOAD_BYTES, _MOST_ITEMS = 16, 2


def interpolate(
    steps: Steps, stage: Stage, count: int, batch: Batch, grid: View, values: View
) -> None:
    """For `count` transforms, whose arrays start at these views."""
    layout, shared_limit = stage.layout, steps.card.shared_limit
    variant = _bundled(stage.variant, batch.items, shared_limit)
    bins, patch_bytes = chunk(variant, shared_limit)
    lines = layout.columns if layout.dim > 1 else 1
    text = source.interp(variant, staged=patch_bytes > 0)
    steps.launch(
        Kernel(text, "interp", variant.interp_threads, shared_bytes=patch_bytes),
        ceil_div(layout.count, layout.piece) + lines * ceil_div(layout.bins // lines, bins),
        batch.bundles(count, variant.items),
        layout=layout.packed,
        window=stage.window,
        strides=stage.strides,
        chunk_bins=bins,
        batch=batch,
        grid=grid,
        values=values,
    )


def _bundled(variant: Variant, items: int, shared_limit: int) -> Variant:
    """With several items to a block, if that leaves the chunks as deep. The result is the same."""
    bundled = variant._replace(items=min(items, _MOST_ITEMS, _LOAD_BYTES // variant.value_bytes))
    bins, patch_bytes = chunk(bundled, shared_limit)
    fits = bins == _options(variant)[0] and 0 < patch_bytes <= _share(shared_limit)
    return bundled if fits else variant


def _options(variant: Variant) -> tuple[int, ...]:
    return _CHUNK_BINS.get(variant.dim, (source.LINE_CELLS // variant.tile[-1],))


def _share(shared_limit: int) -> int:
    """The bytes of a patch that leave room for _BLOCKS blocks."""
    return (shared_limit + _RESERVED_BYTES) // _BLOCKS - _RESERVED_BYTES - _STATIC_BYTES


def chunk(variant: Variant, shared_limit: int) -> tuple[int, int]:
    """The bins of a chunk and the bytes of its patch; 0 bytes if no patch fits."""
    rows, _, row = variant.patch_plane
    for room in (_share(shared_limit), shared_limit - _STATIC_BYTES):
        for bins in _options(variant):
            planes = bins + variant.width - 1 if variant.dim > 1 else 1
            if (patch_bytes := planes * rows * row * variant.cell_bytes) <= room:
                return bins, patch_bytes
    return _options(variant)[0], 0
