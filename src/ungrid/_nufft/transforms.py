"""The public transforms."""

from collections.abc import Sequence
from typing import Any, Literal

from ungrid._base.operation import Array

from . import type3_call
from .call import call, real_part
from .keywords import make_operation

Norm = Literal["ortho"] | None
Order = Literal["centered", "fft"]


def type1(
    points: Array,
    values: Array,
    shape: int | Sequence[int],
    *,
    sign: int = 1,
    real: bool = False,
    tol: float = 1e-6,
    norm: Norm = None,
    order: Order = "centered",
    lengths: Array | None = None,
    planes: int | None = None,
    oversampling: float | None = None,
    max_batch: int | None = None,
    workers: int | None = None,
) -> Array:
    """Non-uniform points to uniform modes: ``f_k = Σ_j c_j exp(sign·i k·x_j)``.

    On an axis of length N the modes are ``k = -(N//2) ... (N-1)//2``.

    Parameters
    ----------
    points : (..., M, d) or (M,) array
        Coordinates in radians, with period 2π. Column a pairs with axis a of `shape`.
    values : (..., M) array
        Real or complex. Single precision gives complex64, anything wider complex128. Batch axes
        broadcast with those of `points`.
    shape : int or sequence of d ints
        The number of modes on each axis.
    sign : {+1, -1}
        The sign in the exponent.
    real : bool
        Return only the real part.
    tol : float
        Bound on the relative L2 error for random data. At least 1e-6 in single precision and
        1e-13 in double.
    norm : {None, "ortho"}
        "ortho" divides by the square root of the number of modes.
    order : {"centered", "fft"}
        "fft" puts mode 0 first, as `numpy.fft` does.
    lengths : (...) int array, optional
        How many points of each set count. The rest are ignored, whatever they hold.
    planes : int, optional
        For a stack of stars or spirals: the points are so many equal runs, each of which has one
        last coordinate. That is checked, and makes a large stack faster.
    oversampling : float, optional
        Least size of the fine grid over that of the modes. If left out it is chosen by cost, and so
        is an exact sum, for few points or along short axes.
    max_batch : int, optional
        Most transforms in flight at once. It bounds memory and does not change the result.
    workers : int, optional
        CPU threads. It does not change the result. The default is the cores that this process may
        use, capped by ``UNGRID_NUM_THREADS`` or else ``OMP_NUM_THREADS``.

    Returns
    -------
    (..., *shape) array
        Of the library and device of the inputs.

    Examples
    --------
    >>> import numpy as np, ungrid
    >>> modes = ungrid.type1([0.5], [2.0], 4)
    >>> np.allclose(modes, 2 * np.exp(0.5j * np.arange(-2, 2)))
    True
    """
    operation = make_operation(
        "fast",
        True,
        sign=sign,
        tol=tol,
        norm=norm,
        order=order,
        planes=planes,
        oversampling=oversampling,
        max_batch=max_batch,
        workers=workers,
    )
    return real_part(call(operation, points, "values", values, lengths, shape), real)


def type2(
    points: Array,
    modes: Array,
    *,
    sign: int = -1,
    real: bool = False,
    tol: float = 1e-6,
    norm: Norm = None,
    order: Order = "centered",
    lengths: Array | None = None,
    planes: int | None = None,
    oversampling: float | None = None,
    max_batch: int | None = None,
    workers: int | None = None,
) -> Array:
    """Uniform modes to non-uniform points: ``c_j = Σ_k f_k exp(sign·i k·x_j)``.

    Parameters
    ----------
    points : (..., M, d) or (M,) array
        Coordinates in radians.
    modes : (..., *shape) array
        The last d axes are the grid.
    real : bool
        Return only the real part, for about half the work.
    sign, tol, norm, order, lengths, planes, oversampling, max_batch, workers
        As in `type1`.

    Returns
    -------
    (..., M) array
        Exactly 0 past `lengths`.

    Examples
    --------
    >>> import numpy as np, ungrid
    >>> np.allclose(ungrid.type2([0.5], [0, 0, 0, 1.0]), np.exp(-0.5j))
    True
    """
    operation = make_operation(
        "fast",
        False,
        sign=sign,
        real=real,
        tol=tol,
        norm=norm,
        order=order,
        planes=planes,
        oversampling=oversampling,
        max_batch=max_batch,
        workers=workers,
    )
    return call(operation, points, "modes", modes, lengths)


def type3(
    points: Array,
    values: Array,
    frequencies: Array,
    *,
    sign: int = 1,
    tol: float = 1e-6,
    lengths: Array | None = None,
    extents: Any = None,
    oversampling: float | None = None,
    max_batch: int | None = None,
    workers: int | None = None,
) -> Array:
    """Non-uniform points to non-uniform frequencies: ``f_l = Σ_j c_j exp(sign·i s_l·x_j)``.

    Nothing is periodic. Time and memory grow with the extent of the points times that of the
    frequencies, on each axis, and not with their distance from the origin. Where the direct sum is
    cheaper, it is used.

    Parameters
    ----------
    points : (..., M, d) or (M,) array
        Coordinates in any unit.
    values : (..., M) array
        Real or complex. Single precision gives complex64, anything wider complex128.
    frequencies : (..., L, d) or (L,) array
        In radians per unit. The batch axes of all three arrays broadcast.
    extents : (points_extent, frequencies_extent), optional
        Each at least the highest coordinate less the lowest: one number, or one for each axis.
        Measured if left out, which cannot be done while the points or frequencies are traced.
    oversampling : float, optional
        Of both stages. If left out, each is chosen by cost, and so is the direct sum.
    sign, tol, lengths, max_batch, workers
        As in `type1`.

    Returns
    -------
    (..., L) array
        Of the library and device of the inputs.

    Examples
    --------
    >>> import numpy as np, ungrid
    >>> sums = ungrid.type3([0.5], [2.0], [0.1, 40.0])
    >>> np.allclose(sums, 2 * np.exp(0.5j * np.array([0.1, 40.0])))
    True
    """
    operation = make_operation(
        "fast",
        True,
        sign=sign,
        tol=tol,
        oversampling=oversampling,
        max_batch=max_batch,
        workers=workers,
    )
    return type3_call.call(operation, points, values, frequencies, lengths, extents)


def spread(
    points: Array,
    values: Array,
    shape: int | Sequence[int],
    *,
    tol: float = 1e-6,
    lengths: Array | None = None,
    oversampling: float | None = None,
    max_batch: int | None = None,
    workers: int | None = None,
) -> Array:
    """Smear values onto a periodic grid with the window alone, keeping their sum.

    On an axis of length N, x lands at index ``x·N/2π + N//2``.

    Parameters
    ----------
    points, values, shape, lengths, max_batch, workers
        As in `type1`. Real values give a real grid.
    tol, oversampling : float
        They set the window: it aliases by about `tol` on a grid that oversamples its signal by
        `oversampling`, 2 if left out. It is 7 cells wide by default.

    Returns
    -------
    (..., *shape) array

    Examples
    --------
    >>> import ungrid
    >>> grid = ungrid.spread([0.0], [3.0], 16)
    >>> int(grid.argmax()), round(float(grid.sum()), 6)
    (8, 3.0)
    """
    operation = make_operation(
        "window", True, tol=tol, oversampling=oversampling, max_batch=max_batch, workers=workers
    )
    return call(operation, points, "values", values, lengths, shape)


def interp(
    points: Array,
    grid: Array,
    *,
    tol: float = 1e-6,
    lengths: Array | None = None,
    oversampling: float | None = None,
    max_batch: int | None = None,
    workers: int | None = None,
) -> Array:
    """Average a periodic grid around each point with the window: the transpose of `spread`.

    Parameters
    ----------
    points : (..., M, d) or (M,) array
        Coordinates in radians.
    grid : (..., *shape) array
        A real grid gives real values.
    tol, lengths, oversampling, max_batch, workers
        As in `spread`.

    Returns
    -------
    (..., M) array

    Examples
    --------
    >>> import numpy as np, ungrid
    >>> np.allclose(ungrid.interp([0.3, 2.0], np.ones(16)), 1)
    True
    """
    operation = make_operation(
        "window", False, tol=tol, oversampling=oversampling, max_batch=max_batch, workers=workers
    )
    return call(operation, points, "grid", grid, lengths)
