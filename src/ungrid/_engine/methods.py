"""Which axes of a type 1 or 2 get a fine grid, by the sizes of one item. The others are summed.

With few points none does, and an axis that is shorter than the window may not. Wherever
`oversampling` is given, every axis with more than one mode does.
"""

from functools import lru_cache
from typing import Any, NamedTuple

from ungrid._backends.cpu import prices as cpu_prices
from ungrid._backends.cuda import prices as cuda_prices
from ungrid._base.operation import Device, Operation, Shape
from ungrid._parameters import Parameters, choose
from ungrid._parameters.similar import choose_similar

from .backends import LAYOUTS

_PRICES: dict[Device, Any] = {"cpu": cpu_prices, "cuda": cuda_prices}
# Tests turn this off, so that small calls stand for large ones.
MAY_SUM = True
# The values for all modes of the short axes may outnumber the cells that they save, up to this.
_FEW_VALUES = 1 << 16


class Method(NamedTuple):
    axes: tuple[int, ...]  # those with a fine grid
    parameters: Parameters | None  # of those axes; None if there is none

    def summed_shape(self, shape: Shape) -> Shape:
        """`shape`, with 1 for each axis that has a fine grid."""
        return tuple([1 if axis in self.axes else size for axis, size in enumerate(shape)])

    def sums(self, shape: Shape) -> bool:
        """Whether any axis is summed, for which the points are read."""
        return self.parameters is None or max(self.summed_shape(shape)) > 1


EXACT = Method((), None)


def choose_method(device: Device, shape: Shape, count: int, operation: Operation) -> Method:
    """For sizes that are not 0. The way to the grid is the way back, or else the exact sum."""
    if not MAY_SUM or operation.oversampling:
        return all_gridded(device, shape, count, operation.tol, operation.oversampling)
    return _cheapest(device, shape, count, operation.tol)[operation.to_grid]


def are_planes_cheaper(device: Device, shape: Shape, count: int, operation: Operation) -> bool:
    """For a stack, than one grid. On a GPU it must be large, since each set has its launches."""
    if device == "cpu":
        return True
    planes, accuracy = operation.planes, (operation.tol, operation.oversampling)
    whole = all_gridded(device, shape, count, *accuracy).parameters
    plane = all_gridded(device, shape[:-1], count // planes, *accuracy).parameters
    prices = _PRICES[device]
    return prices.stack_time(plane, planes, shape[-1], count) < prices.gridded_time(whole, count)


def all_gridded(
    device: Device, shape: Shape, count: int, tol: float, oversampling: float | None
) -> Method:
    """An axis with mode 0 alone does not depend on its coordinate, so it needs no fine grid."""
    axes = tuple([axis for axis, size in enumerate(shape) if size > 1]) or (0,)
    live, model = tuple([shape[axis] for axis in axes]), LAYOUTS[device].COST_MODEL
    if device == "cpu":
        return Method(axes, choose_similar(model, live, count, tol, oversampling))
    return Method(axes, choose(model, "fast", live, count, tol, oversampling))


@lru_cache(maxsize=1024)
def _cheapest(device: Device, shape: Shape, count: int, tol: float) -> tuple[Method, Method]:
    """To the points, and to the grid."""
    prices, best = _PRICES[device], all_gridded(device, shape, count, tol, None)
    whole = best.parameters
    assert whole
    time, exact = prices.gridded_time(whole, count), prices.exact_time(whole, shape, count)
    if exact < time and prices.suits_shared_grid(whole, shape, count):
        time, best = exact, EXACT

    rest, parts = list(shape), 1
    for axis in sorted(range(len(shape)), key=shape.__getitem__)[:-1]:
        if 1 < shape[axis] <= whole.width:
            rest[axis], parts = 1, parts * shape[axis]
            method = all_gridded(device, tuple(rest), count, tol, None)
            assert method.parameters
            own = prices.short_axes_time(method.parameters, parts, count)
            if own < time and parts * count <= max(prices.padded_cells(whole), _FEW_VALUES):
                time, best = own, method
    return best, EXACT if exact < time else best
