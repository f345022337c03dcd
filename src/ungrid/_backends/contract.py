"""What the engine asks of a backend: a Builder, whose methods add steps to a program.

Unless a method says otherwise, its views are contiguous and not empty. Steps take effect in order.
The three batch axes are those along which both the points and the data vary (`pairs`), only the
points (`sets`), and only the data (`items`).
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ungrid._base.operation import Device, Operation, Shape
from ungrid._parameters import Parameters
from ungrid._parameters.extents import Extents
from ungrid._parameters.phase import Plane
from ungrid._parameters.type3 import Stages

from .program import SCRATCH, Program
from .views import View

# Bytes to which the runner aligns the scratch, and `empty` each view of it.
ALIGNMENT = 256


class Builder(ABC):
    """Where a method refuses its input, the program ends with BAD_INPUT. But a GPU that may not
    wait goes on, and gives NaN for that set.
    """

    device: Device
    # If so, `sum_short_axes` and a fast `sum_modes` also take many sets at once, with batch axes
    # that broadcast. That `sum_modes` gives NaN for all of a bad set.
    sums_sets_together = False

    def __init__(self) -> None:
        self.warnings: list[str] = []  # of accuracy, for each call
        self.peak_bytes = self._used_bytes = 0

    def empty(self, shape: Shape, dtype: Any) -> View:
        """Unwritten scratch, which lasts to the end of the innermost `temporaries`."""
        view = View.dense(SCRATCH, self._used_bytes, shape, np.dtype(dtype))
        self._used_bytes += view.nbytes + -view.nbytes % ALIGNMENT
        if self._used_bytes > self.peak_bytes:
            self.peak_bytes = self._used_bytes
            self.require(self.peak_bytes)
        return view

    @contextmanager
    def temporaries(self) -> Iterator[None]:
        before = self._used_bytes
        yield
        self._used_bytes = before

    def dense(self, view: View, dtype: Any = None) -> View:
        """`view` in this dtype and contiguous, copied only if it must be."""
        dtype = view.dtype if dtype is None else dtype
        if view.dtype == dtype and view.is_contiguous:
            return view
        copy = self.empty(view.shape, dtype)
        if view.size:
            self.copy(view, copy)
        return copy

    def each_of(
        self, indices: np.ndarray, lanes: int, workers: int | None, *views: View | None
    ) -> Iterator[list[Any]]:
        """Repeat the steps added meanwhile for each row of `indices` into the views' first axes.

        It yields the views' parts: for each row, or once for all. Up to `lanes` rows may run side
        by side, and `empty` gives each its own memory.
        """
        for index in indices.tolist():
            with self.temporaries():
                yield [None if view is None else view[tuple(index)] for view in views]

    @abstractmethod
    def capacity(self) -> int:
        """The most bytes that the device could give."""

    @abstractmethod
    def require(self, size: int) -> None:
        """Raise a MemoryError that gives the bytes, if the device could never have this many."""

    @abstractmethod
    def finish(self) -> Program:
        """The program, which may have no steps."""

    def wait(self) -> None:  # noqa: B027 (the CPU stops at once)
        """Report here what earlier steps have refused. Otherwise that is done at the end."""

    @abstractmethod
    def fill(self, out: View, word: int) -> None:
        """Set every four bytes to `word`."""

    @abstractmethod
    def copy(self, source: View, out: View) -> None:
        """For views of one shape, with any strides. It turns any integer into int64, and any of
        float32, float64, complex64 and complex128 into any other, but for complex into real.
        """

    # Types 1 and 2, spread and interp

    @abstractmethod
    def pick_axes(self, points: View, axes: Sequence[int], out: View) -> None:
        """Some columns of `points` (count, d); NaN for a point that is not finite in any."""

    @abstractmethod
    def sort(
        self,
        points: View,
        lengths: View | None,
        table: View,
        parameters: Parameters,
        operation: Operation,
    ) -> None:
        """Write every word of `table`, int32 (sets, table_size or more), for `points` (sets, M, d).

        `points` is float32 or float64, and `lengths` int64 (sets,). It refuses a length out of
        range, and a point within its length that is not finite.
        """

    @abstractmethod
    def to_grid(
        self, table: View, values: View, out: View, parameters: Parameters, operation: Operation
    ) -> None:
        """Write `out` (pairs, sets, items, *shape): type 1, or spread.

        `table` is (pairs, sets, words) and `values` (pairs, items, M). Both data arrays have the
        precision to compute in. With `operation.real` the values are real, and so is `out` if
        there is no FFT. Values past a set's length are never used. A table that `sort` did not make
        for these parameters gives FOREIGN_TABLE on the CPU, and NaN on a GPU.
        """

    @abstractmethod
    def to_points(
        self, table: View, grid: View, out: View, parameters: Parameters, operation: Operation
    ) -> None:
        """Write `out` (pairs, sets, items, M) from `grid` (pairs, items, *shape): type 2 or interp.

        With `operation.real`, `out` is real, and so is `grid` if there is no FFT. Past a set's
        length `out` is 0.
        """

    def transform_once(
        self, points: View, source: View, out: View, parameters: Parameters, operation: Operation
    ) -> None:
        """`sort`, then a type 1 or 2 of one item on one set (M, d), with the same bytes in less
        memory. Only the CPU is asked.
        """
        raise NotImplementedError

    # The gradient for the points

    @abstractmethod
    def differentiate_modes(
        self, modes: View, out: View, conjugate: bool, operation: Operation
    ) -> None:
        """Write `out` (d, items, *shape): the complex `modes` (items, *shape), or their conjugates,
        times sign·i·k for each axis. Only `sign` and `fft_order` of the operation count.
        """

    @abstractmethod
    def sum_products(
        self, values: View, slopes: View, lengths: View | None, out: View, conjugate: bool
    ) -> None:
        """Write the float `out` (sets, M, d): the sum over the items of Re(values · slopes).

        `values` (sets, items, M), which `conjugate` conjugates, and `slopes` (d, sets, items, M)
        have one dtype, real or complex. Each product is rounded to it, with no fused multiply-add,
        and the items are added in order in float64. Past a set's length `out` is 0, whatever the
        values hold.
        """

    # The normal operator and conjugate gradients

    @abstractmethod
    def convolve(
        self, modes: View, spectra: View, maps: View | None, out: View, operation: Operation
    ) -> None:
        """Write `out` like the complex `modes` (items, *shape), for 2 or 3 axes: the sum over the
        coils, in order, of conj(map) · the zero-padded convolution of map · modes.

        `maps` is (items, coils, *shape); None is 1. `spectra` (items, coils, ...) is real or
        complex, as _parameters/embedding.py lays it out. Items and coils may have any strides.
        """

    @abstractmethod
    def inner_products(self, first: View, second: View, out: View) -> None:
        """Write `out` (items,): Re Σ conj(first) · second, of complex arrays (items, count)."""

    @abstractmethod
    def advance_search(
        self, vectors: View, response: View, numbers: View, out: View, rules: "Rules"
    ) -> None:
        """The step of _linear/least_squares.py, given `response` (items, count) to the direction.

        It updates `vectors` (4, items, count) in place: modes, latest, residual and direction. The
        next `numbers` (5, items) go to `out`: error, steps, active, energy and reference.
        """

    # Exact sums, in float64 whatever the data. A set has `points` (M, d) and an int64 `length`
    # (1,). Either data array may be real. A length out of range gives NaN.

    @abstractmethod
    def sum_modes(
        self,
        points: View,
        length: View | None,
        source: View,
        out: View,
        shape: Shape,
        operation: Operation,
    ) -> None:
        """Write `out` (items, K) from `source` (items, N): type 1 or 2, the modes flattened.

        For the method "fast" it may compute in the precision that a fine grid would have.
        """

    @abstractmethod
    def sum_frequencies(
        self,
        points: View,
        length: View | None,
        frequencies: View,
        source: View,
        out: View,
        operation: Operation,
    ) -> None:
        """The same, with `frequencies` (L, d) in place of the modes."""

    # Short axes and stacks, each for one set

    @abstractmethod
    def sum_short_axes(
        self,
        points: View,
        length: View | None,
        values: View,
        parts: View,
        shape: Shape,
        operation: Operation,
    ) -> None:
        """Towards the grid, write `parts` (items, modes · M): `values` (items, M) times the wave of
        each mode of `shape`. The other way, write `values`: the sum of the parts times their waves.

        Both are complex, of one dtype. Past the length, parts that are 0 give values of 0.
        """

    @abstractmethod
    def find_planes(
        self, points: View, length: View | None, lengths: View, heights: View, checks: bool
    ) -> None:
        """Write each plane's int64 length and float64 height. It refuses a bad length, and if it
        `checks`, a point that is off its plane or on one that is not finite. A GPU gives
        every plane a length of -1 instead, which their sort refuses.
        """

    def check_planes(self, points: View, lengths: View | None, planes: int) -> None:
        """Refuse the same of `points` (sets, M, d). Only a GPU runs some stacks on one grid."""
        raise NotImplementedError

    @abstractmethod
    def sum_planes(self, heights: View, planes: View, modes: View, operation: Operation) -> None:
        """Write `modes` (items, pixels, N) from `planes` (items, planes, pixels), of one complex
        dtype, or the other way: a type 1 or 2 for each pixel, with `heights` as its points.
        """

    # Type 3: see _engine/type3.py. There a set may have no points or no frequencies.

    @abstractmethod
    def find_bounds(
        self, points: View, lengths: View | None, frequencies: View, table: View
    ) -> None:
        """Start each row of `table` with its set's bounds: not all finite if the set is bad."""

    @abstractmethod
    def check_bounds(self, table: View, extents: Extents | None) -> None:
        """Refuse the sets (rows of `table`) unless their bounds pass `_parameters.extents.fits`.

        A GPU that may not wait does nothing.
        """

    @abstractmethod
    def expect(self, word: View, value: int) -> None:
        """End with FOREIGN_TABLE unless this int32 (1,) holds `value`. A GPU does nothing."""

    @abstractmethod
    def place(
        self,
        coordinates: View,
        length: View | None,
        table: View,
        side: int,
        stages: Stages,
        placed: View,
        factors: View,
        operation: Operation,
    ) -> None:
        """Centre and scale the points (`side` 0) or frequencies (1), by the bounds in `table`.

        Writes float64 `placed` (count, live axes) in radians, and every word of the section
        `factors`. On a GPU, a set that is bad or beyond its extents is placed at NaN.
        """

    @abstractmethod
    def multiply(
        self, data: View, factors: View, double: bool, out: View, operation: Operation
    ) -> None:
        """Write `out` (items, count): `data` times a section of factors, conjugated for sign -1.

        Either array may be real, and they may be the same.
        """

    # The phase term: see _engine/phase.py.

    @abstractmethod
    def modulate(
        self,
        data: View,
        numbers: View,
        length: View | None,
        bounds: View,
        side: int,
        plane: Plane,
        out: View,
        adds: bool,
        operation: Operation,
    ) -> None:
        """Write or add to the complex `out` (items, count): `data` times a plane's factors.

        `numbers` (count,) are the times (`side` 0) or the field (1), and `bounds` those of both, as
        points and frequencies. Past `length` a factor is 0. On a GPU it is NaN if the bounds are
        bad or beyond the plane's product. `out` may be wider than `data`.
        """


class Rules(NamedTuple):
    """When a search keeps an iterate and when it ends, for squared relative residuals."""

    goal: Any
    near: Any  # below this, only a better iterate is kept
    rebound: Any  # this many times the error that was kept ends it
    damping: Any = 0.0  # this times the direction is yet to be added to the response


class Group(NamedTuple):
    """A block of a (pairs, sets, items) batch that is contiguous in memory."""

    pairs: slice
    sets: slice
    items: slice


def groups(pairs: int, sets: int, items: int, limit: int) -> Iterator[Group]:
    """Cut a batch into blocks of at most `limit` transforms."""
    item_step = min(items, limit)
    set_step = min(sets, max(limit // items, 1))
    pair_step = max(limit // (sets * items), 1)
    for pair in _cuts(pairs, pair_step):
        for item in _cuts(items, item_step):  # outside the sets, which can then share an FFT
            for point_set in _cuts(sets, set_step):
                yield Group(pair, point_set, item)


def _cuts(size: int, step: int) -> Iterator[slice]:
    return (slice(first, min(first + step, size)) for first in range(0, size, step))
