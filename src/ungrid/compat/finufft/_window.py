"""`spreadinterponly`: the window of FINUFFT or cuFINUFFT on the grid of the modes, with no FFT."""

import math

import numpy as np

from ungrid._base.operation import Array, Operation, Shape
from ungrid._frameworks import gather
from ungrid._nufft.checks import check_points
from ungrid._nufft.keywords import check_shape
from ungrid._nufft.plan_base import Planned
from ungrid._parameters import MAX_WIDTH, tol_for_width

from ._options import EPSILONS, Options, wanted_width

# In single precision a window exceeds 8 cells only from this upsampfac, by the dimension, and
# gains a cell for each step beyond it.
_SINGLE_WIDTH, _WIDER_FROM, _WIDER_STEP = 8, (1.175, 1.3, 1.425), 0.075


class WindowPlan(Planned):
    """As `ungrid.Plan`, but `forward` only interpolates, and `adjoint` only spreads."""

    __slots__ = ()

    def __init__(self, points: Array, shape: Shape, dtype: str, options: Options) -> None:
        upsampfac = options.upsampfac or 2.0  # FINUFFT would go by the density of the points
        assert options.window
        if options.window == "prolate":
            width = finufft_width(options.eps, upsampfac, len(shape), dtype)
        else:
            width = cufinufft_width(options.eps, upsampfac, dtype)
        tol = tol_for_width(width)
        self._operation = Operation(options.window, False, tol, upsampfac, **options.limits)
        self._shape, self._extents = check_shape(shape), None
        xp, (points,) = gather(points=points)
        self._sort(xp, check_points(xp, points, shape), None)

    def forward(self, grid: Array) -> Array:
        return self._run("data", grid, False)

    def adjoint(self, values: Array) -> Array:
        return self._run("data", values, True)


def finufft_width(eps: float, upsampfac: float, dim: int, dtype: str) -> int:
    """The cells that FINUFFT 2.6 gives its window."""
    wanted = wanted_width(max(eps, EPSILONS[dtype]), upsampfac, dim)
    most = MAX_WIDTH
    if dtype == "complex64":
        steps = round((upsampfac - _WIDER_FROM[dim - 1]) / _WIDER_STEP, 9)
        most = min(_SINGLE_WIDTH + max(1 + math.floor(steps), 0), most)
    return min(max(wanted, 2), most)


def cufinufft_width(eps: float, upsampfac: float, dtype: str) -> int:
    """The cells that cuFINUFFT 2.5 gives its window. It rounds each step to the data's dtype."""
    real = np.finfo(dtype).dtype.type
    tol = real(max(eps, EPSILONS[dtype]))
    if upsampfac == 2:
        wanted = -real(math.log10(tol / real(10)))
    else:
        wanted = real(-math.log(tol) / (math.pi * math.sqrt(1 - 1 / upsampfac)))
    return min(max(math.ceil(wanted), 2), MAX_WIDTH)
