"""Other libraries' windows, for the drop-ins: their spread and interp give them away.

Each drop-in finds the width by its library's own rule, and its operation's `tol` stands for that.
"""

import math
from functools import lru_cache

import numpy as np

from ungrid._base.operation import Method

from .window import OFFSETS, Prolate, Window, distances, fit

# The semicircle's β for each cell of width: the narrowest windows have their own.
_BANDWIDTHS, _BANDWIDTH = {2: 2.20, 3: 2.26, 4: 2.38}, 2.30
# At another oversampling than 2, it is this share of the textbook bandwidth.
_BANDWIDTH_SHARE = 0.97
# tensorflow-nufft divides it by its integral, by the trapezium rule in this many steps.
_STEPS = 100
# FINUFFT lowers the prolate's textbook bandwidth by this much.
_PROLATE_SHIFT = 0.05
# Enough to reach rounding, and few enough for the table to fit among a CUDA kernel's arguments.
_MOST_TERMS = 16


def tol_for_width(width: int) -> float:
    """The `tol` of an operation that stands for this width."""
    return 10.0 ** (1 - width)


def width_for_tol(tol: float) -> int:
    return 1 - round(math.log10(tol))


@lru_cache(maxsize=64)
def foreign_window(method: Method, width: int, oversampling: float) -> Window:
    """That of FINUFFT 2.6 or cuFINUFFT 2.5, whose peaks are 1, or that of tensorflow-nufft."""
    if method == "prolate":
        weights = Prolate(width, oversampling, _PROLATE_SHIFT).heights(OFFSETS)
    else:
        bandwidth = _semicircle_bandwidth(width, oversampling)
        weights = _semicircle(bandwidth, distances(width, OFFSETS) * (2 / width))
        if method == "semicircle":
            heights = _semicircle(bandwidth, np.linspace(-1, 1, _STEPS + 1)[1:])
            weights /= width / _STEPS * heights.sum()
    return Window(fit(weights, min(width + width % 2 + 4, _MOST_TERMS)))


def _semicircle_bandwidth(width: int, oversampling: float) -> float:
    if oversampling == 2:
        return _BANDWIDTHS.get(width, _BANDWIDTH) * width
    return _BANDWIDTH_SHARE * math.pi * (1 - 0.5 / oversampling) * width


def _semicircle(bandwidth: float, z: np.ndarray) -> np.ndarray:
    """The exponential of a semicircle, with a peak of 1."""
    return np.exp(bandwidth * (np.sqrt(1 - z * z) - 1))
