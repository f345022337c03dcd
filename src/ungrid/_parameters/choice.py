"""The cheapest window and fine grid that meet a tolerance.

The choice depends on the sizes of one item and on nothing else: not on the batch, the threads or
the precision of the data. So an item gives the same bytes anywhere, and one plan serves both
precisions.
"""

import heapq
import math
import operator
from bisect import bisect_left
from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from ungrid._base.float_mode import in_default_mode
from ungrid._base.operation import FOREIGN_WINDOWS, SINGLE_LIMIT, Method, Shape, is_below

from .accuracy import predict_error
from .curves import curves
from .foreign import foreign_window, width_for_tol
from .window import Window, blank_window, spreading_window, transform_window

MIN_WIDTH, MAX_WIDTH = 2, 16
# The oversampling factors that the cost model chooses among.
_OVERSAMPLINGS = (1.2, 1.25, 1.33, 1.4, 1.5, 1.6, 1.7, 1.75, 1.87, 2.0, 2.1, 2.25, 2.5)
# Windows are designed for multiples of this step, up to a factor past which nothing is gained.
_DESIGN_STEP, _DESIGN_LIMIT = 1 / 32, 3.0
# Rounding that deconvolution does not amplify (offsets, weights, factors), in machine epsilons.
PLAIN_ROUNDING = 1.3
# Double precision gives no less than this, so a lower tolerance asks for the same.
FLOOR = 1e-14
# Machine epsilon, by whether the arithmetic is double.
EPSILONS = {False: float(np.finfo(np.float32).eps), True: float(np.finfo(np.float64).eps)}


@dataclass(frozen=True, eq=False)
class Parameters:
    """The static half of a plan. A point x lands at cell x·fine/2π + origin on each axis."""

    shape: Shape
    fine_shape: Shape  # equal to `shape` when there is no FFT
    origin: tuple[float, ...]
    window: Window
    double: bool  # only float64 arithmetic meets tol, whatever the precision of the data
    oversampling_rose: bool = False  # the factor asked for could not reach tol
    wider: "Parameters | None" = None  # the same for a few more modes, whose factors it shares

    @property
    def width(self) -> int:
        return self.window.width

    @property
    def oversampling(self) -> float:
        return min(fine / size for fine, size in zip(self.fine_shape, self.shape, strict=True))


class CostModel(Hashable, Protocol):
    """What the choice needs to know of a backend."""

    # White rounding noise from summing and the FFT at their worst, in machine epsilons.
    rounding: float
    # In the unit of `cost`: the calls that type 3's grids add.
    call_cost: float

    @property
    def term_cost(self) -> float:
        """Of one term of a direct sum."""

    @property
    def double_cost(self) -> float:
        """How many times as long a stage takes in float64 as in float32."""

    def fine_shape(self, least: Shape, /) -> Shape:
        """The smallest fine grid that the backend runs well, no smaller than `least`."""

    def cost(self, parameters: Parameters, count: int, /) -> float:
        """Expected time, in any unit, of one transform of `count` points.

        Of the window it reads only the width, and a wider one never costs less.
        """


class _Grid(NamedTuple):
    fine_shape: Shape
    design: float  # the oversampling that its windows are designed for


@lru_cache(maxsize=1024)
@in_default_mode
def choose(
    model: CostModel,
    method: Method,
    shape: Shape,
    count: int,
    tol: float,
    oversampling: float | None,
) -> Parameters:
    """Parameters for `count` points on a grid of `shape`, which has no empty axis.

    An `oversampling` too low to reach `tol` is raised until it does.
    """
    if method in FOREIGN_WINDOWS:
        return _for_foreign(method, shape, tol, oversampling or 2.0)
    tol = max(tol, FLOOR)
    if method == "window":
        return _for_spreading(shape, tol, oversampling or 2.0)
    margin = safety_margin(min(count, math.prod(shape)))
    double = is_below(tol, SINGLE_LIMIT)
    if oversampling is None:
        if found := _search(model, shape, tol, margin, double).cheapest(count):
            return _parameters(shape, *found, double, False)
    else:
        for factor in (oversampling, *(s for s in _OVERSAMPLINGS if s > oversampling)):
            grid = _grid(model, shape, factor)
            for precise in (double, True):
                if width := _search(model, shape, tol, margin, precise).narrowest(grid):
                    return _parameters(shape, grid, width, precise, factor > oversampling)
    grid = _grid(model, shape, max(oversampling or 0, _OVERSAMPLINGS[-1]))
    rose = (oversampling or math.inf) < _OVERSAMPLINGS[-1]
    return _parameters(shape, grid, MAX_WIDTH, True, rose)


@lru_cache(maxsize=4096)
def smooth_size(least: int, primes: tuple[int, ...] = (2, 3, 5)) -> int:
    """The smallest product of `primes`, which start with 2, that is at least `least`."""
    sizes = _smooth_octave((least - 1).bit_length(), primes)
    return sizes[bisect_left(sizes, least)]


@lru_cache
def _smooth_octave(bits: int, primes: tuple[int, ...]) -> list[int]:
    """The products above 2^(bits - 1) and up to 2^bits, in order."""
    top, products = 1 << bits, [1]
    for prime in primes[1:]:
        for product in products:  # grows while it is read
            if product * prime <= top:
                products.append(product * prime)
    return sorted(odd << ((top // odd).bit_length() - 1) for odd in products)


def safety_margin(samples: int) -> float:
    """By how much to undercut tol: the error on few samples scatters widely about its mean.

    Stepped by powers of 4, so that similar calls share their candidates.
    """
    return 1.15 + 8 / 2 ** (max(samples, 1).bit_length() // 2)


class _Search:
    """Which windows meet a tolerance on the fine grids of one shape. Any count may ask."""

    def __init__(
        self, model: CostModel, shape: Shape, tol: float, margin: float, double: bool
    ) -> None:
        self._model, self._shape, self._double = model, shape, double
        self._tol, self._margin, self._epsilon = tol, margin, EPSILONS[double]
        self._rounding_margin = min(margin, 2)
        # An amplification whose rounding alone misses tol. Wider windows amplify more.
        self._hopeless = tol / (self._epsilon * model.rounding)
        # What is known so far, which only saves work: no narrower window meets tol; these do.
        self._least_widths: dict[_Grid, int] = {}
        self._passed: set[tuple[_Grid, int]] = set()

    def cheapest(self, count: int) -> tuple[_Grid, int] | None:
        """Try grids and widths in order of cost, so that the dearer ones are never looked at."""
        grids = _grids(self._model, self._shape)
        heap = [
            (self._cost(grid, width, count), index, width)
            for index, grid in enumerate(grids)
            if (width := self._least_width(grid)) <= MAX_WIDTH
        ]
        heapq.heapify(heap)
        while heap:
            _, index, width = heapq.heappop(heap)
            grid = grids[index]
            wider = self._first_plausible(grid, width)
            if wider == width:
                if self._meets(grid, width):
                    return grid, width
                wider = self._first_plausible(grid, width + 1)
            self._least_widths[grid] = wider
            if wider <= MAX_WIDTH:
                heapq.heappush(heap, (self._cost(grid, wider, count), index, wider))
        return None

    def narrowest(self, grid: _Grid) -> int | None:
        width = self._least_width(grid)
        while (width := self._first_plausible(grid, width)) <= MAX_WIDTH:
            if self._meets(grid, width):
                return width
            width += 1
        return None

    def _cost(self, grid: _Grid, width: int, count: int) -> float:
        window = blank_window(width)
        outline = Parameters(self._shape, grid.fine_shape, (), window, self._double)
        return self._model.cost(outline, count)

    def _least_width(self, grid: _Grid) -> int:
        if width := self._least_widths.get(grid):
            return width
        decay = math.pi * math.sqrt(1 - 1 / grid.design)  # no window's error falls faster
        return max(MIN_WIDTH, int(math.log(self._margin / self._tol) / decay))

    def _first_plausible(self, grid: _Grid, least: int) -> int:
        """The first width from `least` that its floor does not rule out, or one past the widest."""
        for width in range(least, MAX_WIDTH + 1):
            aliasing, amplification = curves(width, grid.design).floor(self._shape, grid.fine_shape)
            if self._is_within(aliasing, amplification):
                return width
            if amplification > self._hopeless:
                break
        return MAX_WIDTH + 1

    def _meets(self, grid: _Grid, width: int) -> bool:
        if (grid, width) not in self._passed:
            table = curves(width, grid.design)
            low, high = table.bounds(self._shape, grid.fine_shape)
            if not self._is_within(*high):
                if not self._is_within(*low):
                    return False
                if not self._is_within(*predict_error(table.window, self._shape, grid.fine_shape)):
                    return False
            self._passed.add((grid, width))
        return True

    def _is_within(self, aliasing: float, amplification: float) -> bool:
        rounding = self._epsilon * math.hypot(PLAIN_ROUNDING, self._model.rounding * amplification)
        return math.hypot(self._margin * aliasing, self._rounding_margin * rounding) <= self._tol


_search = lru_cache(maxsize=256)(_Search)


@lru_cache(maxsize=256)
def _grids(model: CostModel, shape: Shape) -> list[_Grid]:
    """Those to choose among, each once. The earlier wins a tie."""
    return list(dict.fromkeys([_grid(model, shape, factor) for factor in _OVERSAMPLINGS]))


def _grid(model: CostModel, shape: Shape, oversampling: float) -> _Grid:
    fine_shape = model.fine_shape(tuple([math.ceil(size * oversampling) for size in shape]))
    least = min(map(operator.truediv, fine_shape, shape))
    return _Grid(fine_shape, min(math.floor(least / _DESIGN_STEP) * _DESIGN_STEP, _DESIGN_LIMIT))


@lru_cache(maxsize=4096)
def _parameters(shape: Shape, grid: _Grid, width: int, double: bool, rose: bool) -> Parameters:
    """One object for every count that makes this choice, since the backends cache by it."""
    window = transform_window(width, grid.design)
    return Parameters(shape, grid.fine_shape, (0.0,) * len(shape), window, double, rose)


def _for_spreading(shape: Shape, tol: float, oversampling: float) -> Parameters:
    """A window whose aliasing is about `tol` for signals that the grid oversamples so."""
    decay = math.pi * math.sqrt(1 - 1 / oversampling)
    width = min(max(math.ceil(math.log(5 / tol) / decay), MIN_WIDTH), MAX_WIDTH)
    origin = tuple(float(size // 2) for size in shape)
    window = spreading_window(width, oversampling)
    return Parameters(shape, shape, origin, window, is_below(tol, SINGLE_LIMIT))


def _for_foreign(method: Method, shape: Shape, tol: float, oversampling: float) -> Parameters:
    width = min(max(width_for_tol(tol), MIN_WIDTH), MAX_WIDTH)
    window = foreign_window(method, width, oversampling)
    origin = tuple(size / 2 for size in shape)
    return Parameters(shape, shape, origin, window, is_below(tol, SINGLE_LIMIT))
