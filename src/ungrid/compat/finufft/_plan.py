"""FINUFFT's plan: made, then given points, then executed."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import DTypeLike

import ungrid
from ungrid._base.operation import Array, Shape
from ungrid._base.warnings import muted

from . import _arrays
from ._address import columns_at
from ._arrays import Place
from ._options import ArgumentError, alias, integer, sizes, translate
from ._window import WindowPlan

# The dtype of the data that goes with each dtype of points.
COMPLEX = {"float32": "complex64", "float64": "complex128"}
_REAL = {data: points for points, data in COMPLEX.items()}


class _Map(NamedTuple):
    """One direction of a plan, with the shapes of a single transform."""

    apply: Callable[[Array], Array]
    source: Shape
    target: Shape


class _Sorted(NamedTuple):
    """All that `setpts` decides."""

    forward: _Map
    adjoint: _Map
    dtype: str
    place: Place


class Plan:
    """Transforms that share their points, as ``finufft.Plan`` and ``cufinufft.Plan``.

    Parameters
    ----------
    nufft_type : {1, 2, 3}
    n_modes_or_dim : int or sequence of ints
        The number of modes on each axis; for type 3, the number of axes. Also called `n_modes`.
    n_trans : int
        The transforms in each call, stacked on the first axis.
    eps : float
        Bound on the relative L2 error.
    isign : int, optional
        The exponent is negative if this is. By default -1 for type 2, and otherwise +1.
    dtype : {"complex64", "complex128"}, optional
        By default complex128, as in FINUFFT; but complex64, as in cuFINUFFT, once `setpts` is
        given float32 points on a GPU.
    **kwargs
        `modeord`, `nthreads`, `upsampfac`, `maxbatchsize`, `spreadinterponly`, `showwarn`,
        `allow_tol_too_small`, `gpu_device_id` and `gpu_stream` have their effect, by either
        library's name. `gpu_spreadinterponly` has cuFINUFFT's window, which is not FINUFFT's.
        The other options of both are accepted, and unknown ones warn.

    Examples
    --------
    >>> import numpy as np
    >>> plan = Plan(2, (32, 16), n_trans=4)
    >>> plan.setpts(np.zeros(100), np.zeros(100))
    >>> plan.execute(np.ones((4, 32, 16), complex)).shape
    (4, 100)
    """

    _plan = None  # cuFINUFFT's handle, which is passed to `_setpts`

    @alias("n_modes_or_dim", "n_modes")
    def __init__(
        self,
        nufft_type: int,
        n_modes_or_dim: int | Iterable[int],
        n_trans: int = 1,
        eps: float = 1e-6,
        isign: int | None = None,
        dtype: DTypeLike | None = None,
        **kwargs: Any,
    ) -> None:
        self._type, self._n_trans = integer("nufft_type", nufft_type), integer("n_trans", n_trans)
        if self._type not in (1, 2, 3):
            raise ArgumentError(f"nufft_type must be 1, 2 or 3, not {nufft_type!r}.")
        if self._n_trans < 1:
            raise ArgumentError(f"n_trans must be at least 1, not {n_trans!r}.")
        self._n_modes = sizes("n_modes_or_dim", n_modes_or_dim)
        if self._type == 3:
            if self._n_modes not in ((1,), (2,), (3,)):
                raise ArgumentError(
                    f"For type 3, n_modes_or_dim is the dimension: 1, 2 or 3, not {n_modes_or_dim}."
                )
            self._n_modes = (1,) * self._n_modes[0]
        self._dtype = None if dtype is None else _arrays.dtype_name(np.dtype(dtype))
        if self._dtype not in (None, *_REAL):
            raise ArgumentError(f"dtype must be complex64 or complex128, not {self._dtype}.")
        negative = self._type == 2 if isign is None else integer("isign", isign) < 0
        self._sign = -1 if negative else 1
        self._options = translate(eps, kwargs)
        self._sorted: _Sorted | None = None

    @property
    def type(self) -> int:
        """1, 2 or 3."""
        return self._type

    @property
    def dtype(self) -> np.dtype:
        """Of the data and the results."""
        return np.dtype(self._sorted.dtype if self._sorted else self._dtype or "complex128")

    @property
    def dim(self) -> int:
        """The number of coordinates of a point."""
        return len(self._n_modes)

    @property
    def n_modes(self) -> Shape:
        """The number of modes on each axis: ones, for type 3."""
        return self._n_modes

    @property
    def n_trans(self) -> int:
        """The transforms in each call."""
        return self._n_trans

    def setpts(
        self,
        x: Array = None,
        y: Array = None,
        z: Array = None,
        s: Array = None,
        t: Array = None,
        u: Array = None,
    ) -> None:
        """Copy and sort the points, in place of any earlier ones.

        Parameters
        ----------
        x, y, z : (M,) arrays
            The coordinates that pair with the first, second and third axis of the modes.
        s, t, u : (N,) arrays
            For type 3, those of the frequencies.
        """
        self._sorted = None  # after an error here, the old points must not be used unnoticed
        first = _arrays.view("x", x)
        place = _arrays.place_of(first)
        on_gpu = place.device is not None
        if on_gpu and self._options.device not in (None, place.device):
            raise ArgumentError(
                f"gpu_device_id is {self._options.device}, but x is {place}. Move the arrays, or "
                "leave the option out."
            )
        single = on_gpu and _arrays.dtype_name(first.dtype) == "float32"
        dtype = self._dtype or ("complex64" if single else "complex128")
        self._options.warn_if_unreachable(dtype, self.dim)
        with _arrays.working(place, self._options.stream), muted():
            points = self._stack(_REAL[dtype], place, x=first, y=y, z=z)
            count = (len(points),)
            if self._type == 3:
                frequencies = self._stack(_REAL[dtype], place, s=s, t=t, u=u)
                keywords = self._options.keywords()
                plan: Any = ungrid.Type3Plan(points, frequencies, sign=self._sign, **keywords)
                source, target = count, (len(frequencies),)
                maps = _Map(plan.forward, source, target), _Map(plan.adjoint, target, source)
            else:
                plan = self._second_type(points, dtype)
                first_type = _Map(plan.adjoint, count, self._n_modes)
                second_type = _Map(plan.forward, self._n_modes, count)
                maps = (first_type, second_type) if self._type == 1 else (second_type, first_type)
        self._sorted = _Sorted(*maps, dtype, place)

    def execute(self, data: Array, out: Array = None) -> Array:
        """The transform of `data`, written to `out` if that is given.

        Parameters
        ----------
        data : (M,) or (n_trans, M) array
            For type 2, ``n_modes`` or ``(n_trans, *n_modes)``.
        out : array, optional
            Contiguous, and of the result's shape and dtype.

        Returns
        -------
        array
            Of shape ``n_modes``, ``(M,)`` or ``(N,)`` by the type, after `n_trans` if `data` has
            that axis.
        """
        return self._execute(data, out, adjoint=False)

    def execute_adjoint(self, data: Array, out: Array = None) -> Array:
        """The adjoint of `execute`: from the shape of its result to that of its data."""
        return self._execute(data, out, adjoint=True)

    def __getstate__(self) -> NoReturn:
        raise TypeError(
            "This plan cannot be pickled or copied, as FINUFFT's cannot. Store its arguments, or "
            "use ungrid.Plan, which can."
        )

    def _setpts(self, handle: None, count: int, *rest: Any) -> int:
        """cuFINUFFT's C function, which mri-nufft calls itself. The last axis comes first."""
        coordinates, frequency_count, frequencies = rest[:3], rest[3], rest[4:]
        self.setpts(
            *columns_at(coordinates, self.dim, count),
            *columns_at(frequencies, self.dim, frequency_count),
        )
        return 0

    def _second_type(self, points: Array, dtype: str) -> ungrid.Plan | WindowPlan:
        """Type 1 is the adjoint of the type 2 that has the other sign."""
        if self._options.window:
            return WindowPlan(points, self._n_modes, dtype, self._options)
        return ungrid.Plan(
            points,
            self._n_modes,
            sign=self._sign if self._type == 2 else -self._sign,
            order="fft" if self._options.fft_order else "centered",
            **self._options.keywords(),
        )

    def _stack(self, dtype: str, place: Place, **coordinates: Array) -> Array:
        names = list(coordinates)
        columns = []
        for name in names[: self.dim]:
            if coordinates[name] is None:
                raise ArgumentError(f"A {self.dim}D plan of type {self._type} needs {name}.")
            columns.append(_arrays.bring(name, coordinates[name], dtype, place))
            if columns[-1].ndim != 1 or columns[-1].shape != columns[0].shape:
                need = "a vector" if name == names[0] else f"a vector as long as {names[0]}"
                raise ArgumentError(f"{name} has shape {tuple(columns[-1].shape)}, not {need}.")
        for name in names[self.dim :]:  # FINUFFT ignores these, and cuFINUFFT does not
            unused = coordinates[name]
            if place.device is not None and unused is not None and 0 not in unused.shape:
                raise ArgumentError(f"A {self.dim}D plan takes no {name}. Leave it out.")
        return _arrays.stack(columns)

    def _execute(self, data: Array, out: Array, *, adjoint: bool) -> Array:
        if (state := self._sorted) is None:
            raise RuntimeError("This plan has no points. Call setpts first.")
        direction = state.adjoint if adjoint else state.forward
        with _arrays.working(state.place, self._options.stream), muted():
            source = _arrays.bring("data", data, state.dtype, state.place)
            self._check_shape("data", source, direction.source, state.place)
            if out is None:
                return _arrays.like(direction.apply(source), data)
            target = _arrays.bring("out", out, state.dtype, state.place)
            self._check_shape("out", target, direction.target, state.place)
            _arrays.check_writable(target)
            _arrays.write(direction.apply(source), target, out)
            return out

    def _check_shape(self, name: str, array: Array, tail: Shape, place: Place) -> None:
        shape = tuple(array.shape)
        batch = shape[: -len(tail)]
        # cuFINUFFT lets the transforms lie on several axes.
        counted = math.prod(batch) == self._n_trans and (len(batch) < 2 or place.device is not None)
        if shape[-len(tail) :] != tail or not counted:
            wanted = tail if self._n_trans == 1 else (self._n_trans, *tail)
            raise ArgumentError(
                f"{name} has shape {shape}, but with these points, modes and "
                f"n_trans={self._n_trans} it must be {wanted}."
            )
