"""What the stages of one kind of call share: the kernels' variant and their constant arguments."""

import math
import struct
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ungrid._base.operation import Operation
from ungrid._parameters import Parameters

from ..views import View
from .layout import Layout, ceil_div, layout_of
from .source import Variant


class Batch(NamedTuple):
    """The kernels' struct."""

    tables: View  # the first
    stride: int
    sets: int
    items: int

    def bundles(self, count: int, size: int) -> int:
        """How many bundles of up to `size` items hold `count` transforms."""
        return count // self.items * ceil_div(self.items, size)


class Stage(NamedTuple):
    parameters: Parameters
    operation: Operation
    layout: Layout
    variant: Variant
    grid_bytes: int  # of one transform
    window: bytes  # struct Window
    strides: bytes  # struct Strides


def make_stage(parameters: Parameters, operation: Operation, count: int, double: bool) -> Stage:
    layout, terms = layout_of(parameters, count), len(parameters.window.coefficients)
    precisions = parameters.double, double
    orders = operation.derivative if any(operation.derivative) else (0,)
    variant = Variant(
        layout.dim, parameters.width, terms, *precisions, operation.real, layout.tile, len(orders)
    )
    planes, rows, row = layout.cells
    return Stage(
        parameters,
        operation,
        layout,
        variant,
        math.prod((planes, rows, row, variant.value_bytes)),
        _window(parameters, orders, double),
        struct.pack("3q", planes * rows * row, rows * row, row),
    )


@lru_cache(maxsize=256)
def _window(parameters: Parameters, orders: tuple[int, ...], double: bool) -> bytes:
    """For each order of derivative, the lower half's polynomials and their mirror's sign."""
    fields = []
    for order, cells in zip(orders, parameters.fine_shape, strict=False):
        table = parameters.window.derivative(order, cells)
        fields += [table.T[: (parameters.width + 1) // 2].ravel(), np.array([(-1) ** order])]
    return np.concatenate(fields).astype(np.float64 if double else np.float32).tobytes()
