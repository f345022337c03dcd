"""Launch stacks.cu: find the planes of stacks, and sum along the last axis."""

from ungrid._base.operation import Operation

from ..views import View
from . import source as sources
from .kernels import Kernel
from .layout import ceil_div
from .passes import launch
from .source import PASS_THREADS, PRODUCT_TILE
from .steps import FLAG, Steps


def find_planes(
    steps: Steps, points: View, length: View | None, lengths: View, heights: View, checks: bool
) -> None:
    text, planes = sources.stacks(points.shape[-1], False), len(lengths)
    stack = _stacks(points, length, planes)
    launch(steps, text, "find_planes", planes, stack=stack, lengths=lengths, heights=heights)
    if checks:
        _check(steps, points[None], stack, lengths)


def check_planes(steps: Steps, points: View, lengths: View | None, planes: int) -> None:
    _check(steps, points, _stacks(points, lengths, planes), None)


def _stacks(points: View, lengths: View | None, planes: int) -> tuple:
    """struct Stacks."""
    count = points.shape[-2]
    return (points, count, points.itemsize == 8), lengths, planes, count // planes


def _check(steps: Steps, points: View, stacks: tuple, lengths: View | None) -> None:
    """A fault goes to the planes' `lengths` or else to the flag, for which the host must wait."""
    (sets, count, dim), refuses = points.shape, lengths is None
    kernel = Kernel(sources.stacks(dim, False), "check_planes", PASS_THREADS, only_checks=refuses)
    blocks, flag = ceil_div(count, PASS_THREADS), FLAG if refuses else None
    steps.launch(kernel, sets * blocks, 1, stacks=stacks, blocks=blocks, lengths=lengths, flag=flag)


def sum_planes(
    steps: Steps, heights: View, planes: View, modes: View, operation: Operation
) -> None:
    items, pixels, size = modes.shape
    sides = (planes, len(heights), 1, pixels, heights), (modes, size, size, 1, None)  # struct Side
    source, target = sides if operation.to_grid else sides[::-1]
    steps.launch(
        # It reads no points, so their axes do not matter.
        Kernel(sources.stacks(3, modes.dtype.char == "D"), "sum_planes", 2 * PRODUCT_TILE),
        items * ceil_div(pixels, PRODUCT_TILE) * ceil_div(target[1], PRODUCT_TILE),
        1,
        source=source,
        target=target,
        pixels=pixels,
        sign=operation.sign,
        fft_order=operation.fft_order,
        scale=size**-0.5 if operation.ortho else 1.0,
    )
