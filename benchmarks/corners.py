"""Awkward inputs, each with what a user would do instead. All run on one CPU thread.

A corner's builder takes a scale for its sizes, and imports its peers.
"""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import ungrid

from .contestants import OURS, Call

_ONE: Any = {"workers": 1}
# Exact sums are compared at this many outputs.
_SAMPLES = 64


class Corner(NamedTuple):
    calls: dict[str, Call]  # ours, and the others by name
    error: Callable[[Any], float]  # of the result of any of them
    tol: float = 1e-6
    warm_up: int = 1  # calls before the clock starts


def _rng() -> np.random.Generator:
    return np.random.default_rng(0)


def _noise(*shape: int, dtype: str = "complex64") -> np.ndarray:
    return _rng().standard_normal((*shape, 2)).view(complex)[..., 0].astype(dtype)


def _uniform(*shape: int, dtype: str = "float32") -> np.ndarray:
    return np.random.default_rng(1).uniform(-np.pi, np.pi, shape).astype(dtype)


def _error(result: Any, exact: np.ndarray) -> float:
    return float(np.linalg.norm(np.asarray(result) - exact) / np.linalg.norm(exact))


def _type1_error(points: np.ndarray, values: np.ndarray, modes: Any) -> float:
    """At sampled modes, for one set and one item."""
    modes = np.asarray(modes)
    index = _rng().integers(modes.shape, size=(_SAMPLES, modes.ndim))
    numbers = (index - np.array(modes.shape) // 2).astype(float)
    exact = ungrid.direct.type3(points, values.astype(complex), numbers)
    return _error(modes[tuple(index.T)], exact)


def _step(forward: Callable[..., Any], cotangent: np.ndarray, *inputs: np.ndarray) -> Call:
    """Forward and backward in PyTorch. It gives the gradient of the first input."""
    import torch

    torch.set_num_threads(1)
    leaves, weights = [torch.tensor(a, requires_grad=True) for a in inputs], torch.tensor(cotangent)

    def step() -> Any:
        result = forward(*leaves)
        return torch.autograd.grad(result, leaves, weights.reshape(result.shape))[0]

    return step


def shared_grid(scale: float, by_points: bool) -> Corner:
    import torch

    points, volume = _uniform(max(round(400 * scale), 2), 1800, 3), _noise(48, 48, 48)
    cotangent, flat = _noise(*points.shape[:-1]), points.reshape(-1, 3)

    def step(points: np.ndarray) -> Call:
        def forward(modes: Any, given: Any = torch.tensor(points)) -> Any:  # noqa: B008
            return ungrid.type2(given, modes, **_ONE)

        return _step(forward, cotangent, volume, *[points] * by_points)

    calls = {OURS: step(points), "ungrid, points flattened": step(flat)}
    return Corner(calls, partial(_type1_error, flat, cotangent.ravel()))


def tiny_readers(scale: float, count: int, shape: tuple[int, ...]) -> Corner:
    points, modes = _uniform(max(round(5000 * scale), 2), count, len(shape)), _noise(*shape)
    ours = partial(ungrid.type2, points, modes, **_ONE)
    calls = {OURS: ours, "ungrid with oversampling=2": partial(ours, oversampling=2)}
    exact = ungrid.direct.type2(points[:_SAMPLES], modes.astype(complex))
    return Corner(calls, lambda values: _error(values[:_SAMPLES], exact))


def few_points(scale: float) -> Corner:
    import torch

    molecules, shape = max(round(64 * scale), 2), (16, 16, 16)
    points, values = _uniform(molecules, 1, 40, 3), _noise(molecules, 32, 40)
    cotangent = _noise(molecules, 32, *shape)
    numbers = torch.cartesian_prod(*[torch.arange(-8.0, 8)] * 3).T

    def dense(values: Any, points: Any) -> Any:
        angles = points[:, 0] @ numbers
        return values @ torch.complex(angles.cos(), angles.sin())

    forwards = {OURS: lambda c, x: ungrid.type1(x, c, shape, **_ONE), "a matrix product": dense}
    exact = ungrid.direct.type2(points[0], cotangent[0].astype(complex))
    calls = {name: _step(forward, cotangent, values, points) for name, forward in forwards.items()}
    return Corner(calls, lambda gradient: _error(gradient[0], exact))


def short_axes(scale: float, shape: tuple[int, ...]) -> Corner:
    import finufft

    (size, *short), count = (round(shape[0] * scale), *shape[1:]), round(100_000 * scale)
    points, values = _uniform(count, len(shape), dtype="d"), _noise(count, dtype="D")
    numbers = np.array([*np.ndindex(*short)]) - np.array(short) // 2

    def by_hand() -> np.ndarray:
        parts = values * np.exp(1j * (numbers @ points[:, 1:].T))
        modes = finufft.nufft1d1(points[:, 0].copy(), parts, size, eps=1e-6, nthreads=1)
        return modes.T.reshape(size, *short)

    ours = partial(ungrid.type1, points, values, (size, *short), **_ONE)
    calls = {
        OURS: ours,
        "ungrid with oversampling=1.5": partial(ours, oversampling=1.5),
        "phases and FINUFFT in 1D": by_hand,
    }
    return Corner(calls, partial(_type1_error, points, values))


def stack_of_stars(scale: float) -> Corner:
    import finufft
    import scipy.fft

    planes, side = 2 * max(round(32 * scale), 2), 128
    star = ungrid.trajectories.radial(100, 2 * side)
    heights = 2 * np.pi * np.fft.fftfreq(planes)
    points = np.c_[np.tile(star, (planes, 1)), np.repeat(heights, len(star))]
    values, shape = _noise(len(points)), (side, side, planes)
    stack = ungrid.Plan(points, shape, planes=planes, tol=1e-4, **_ONE)
    plain = ungrid.Plan(points, shape, tol=1e-4, **_ONE)
    peer = finufft.Plan(1, shape[:2], planes, eps=1e-4, dtype="complex64", nthreads=1)
    peer.setpts(*star.T.astype("f", order="C"))

    def by_hand(transform: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        modes = scipy.fft.ifft(transform(values.reshape(planes, -1)), axis=0, norm="forward")
        return np.moveaxis(np.fft.fftshift(modes, 0), 0, -1)

    calls = {
        OURS: partial(stack.adjoint, values),
        "ungrid in 3D": partial(plain.adjoint, values),
        "an FFT and FINUFFT in 2D": partial(by_hand, peer.execute),
        "an FFT and ungrid in 2D": partial(
            by_hand, ungrid.Plan(star, shape[:2], tol=1e-4, **_ONE).adjoint
        ),
    }
    return Corner(calls, partial(_type1_error, points, values), 1e-4)


def small_sets(scale: float, dim: int) -> Corner:
    """The extents differ threefold among the sets, and are dealt anew for every call."""
    import finufft

    sets, rng = max(round(200 * scale), 2), _rng()
    points, values = _uniform(sets, 1000, dim, dtype="d"), _noise(sets, 1000, dtype="D")
    frequencies = rng.uniform(-3 / dim, 3 / dim, points.shape)
    peer = finufft.nufft1d3, finufft.nufft2d3, finufft.nufft3d3
    columns = frequencies.transpose(0, 2, 1).copy()

    def stretched() -> np.ndarray:
        factors = rng.uniform(1, 3, (sets, 1, 1))
        factors[0] = 1
        return points * factors

    def loop() -> list[np.ndarray]:
        each = zip(stretched().transpose(0, 2, 1).copy(), values, columns, strict=True)
        return [peer[dim - 1](*x, c, *s, eps=1e-6, nthreads=1) for x, c, s in each]

    exact = ungrid.direct.type3(points[0], values[0], frequencies[0])
    calls = {
        OURS: lambda: ungrid.type3(stretched(), values, frequencies, **_ONE),
        "a loop over FINUFFT": loop,
    }
    return Corner(calls, lambda sums: _error(sums[0], exact))


def _changing(least: int, most: int) -> Iterator[int]:
    return itertools.cycle(_rng().permutation(range(least, most)).tolist())


def light_curves(scale: float) -> Corner:
    """The count follows from the size, so that a result tells both."""
    import finufft

    times, values = _uniform(800, dtype="d"), _noise(800, dtype="D")

    def curve(size: int) -> tuple[np.ndarray, np.ndarray]:
        return times[: 100 + size % 701], values[: 100 + size % 701]

    def survey(transform: Callable[..., np.ndarray]) -> Call:
        sizes = _changing(4000, 16_000)
        return lambda: transform(*curve(size := next(sizes)), size)

    calls = {
        OURS: survey(partial(ungrid.type1, tol=1e-9, **_ONE)),
        "FINUFFT": survey(partial(finufft.nufft1d1, eps=1e-9, nthreads=1)),
    }
    return Corner(calls, lambda f: _type1_error(*curve(len(f)), f), 1e-9, round(1000 * scale))


def changing_count(scale: float) -> Corner:
    import finufft

    points, modes = _uniform(5000, 2, dtype="d"), _noise(64, 64, dtype="D")
    columns, ours, theirs = points.T.copy(), _changing(500, 5000), _changing(500, 5000)
    exact = ungrid.direct.type2(points, modes)
    calls = {
        OURS: lambda: ungrid.type2(points[: next(ours)], modes, **_ONE),
        "FINUFFT": lambda: finufft.nufft2d2(*columns[:, : next(theirs)], modes, nthreads=1),
    }
    return Corner(calls, lambda c: _error(c, exact[: len(c)]), warm_up=round(100 * scale))


def small_step(scale: float) -> Corner:
    from pytorch_finufft.functional import finufft_type2

    points, modes, cotangent = _uniform(1000, 2), _noise(32, 32), _noise(1000)
    peer = partial(finufft_type2, modeord=0, isign=-1, eps=1e-4, nthreads=1)
    calls = {
        OURS: _step(lambda f, x: ungrid.type2(x, f, tol=1e-4, **_ONE), cotangent, modes, points),
        "pytorch-finufft": _step(lambda f, x: peer(x, f), cotangent, modes, points.T.copy()),
    }
    return Corner(calls, partial(_type1_error, points, cotangent), 1e-4)


# By name: what it is, and its builder.
CORNERS: dict[str, tuple[str, Callable[[float], Corner]]] = {
    "shared-grid": (
        "400 sets of 1,800 points read one 48³ volume: a PyTorch step with its gradient",
        partial(shared_grid, by_points=False),
    ),
    "shared-grid-poses": ("the same with the points' too", partial(shared_grid, by_points=True)),
    "tiny-readers-2d": (
        "5,000 sets of 4 points read one 64² image",
        partial(tiny_readers, count=4, shape=(64, 64)),
    ),
    "tiny-readers": (
        "5,000 sets of 40 points read one 16³ volume, about the worst case for the exact sum",
        partial(tiny_readers, count=40, shape=(16, 16, 16)),
    ),
    "few-points": ("64 sets of 40 points, 32 channels, 16³: a PyTorch step", few_points),
    "short-axes": ("10⁵ points to (80000, 3, 2)", partial(short_axes, shape=(80_000, 3, 2))),
    "short-axis": ("10⁵ points to (10⁶, 2)", partial(short_axes, shape=(1_000_000, 2))),
    "stack": ("64 stars of 25,600 points to 128 × 128 × 64, planned, at 1e-4", stack_of_stars),
    "sets-1d": ("200 type 3 sets of 1,000 points and frequencies", partial(small_sets, dim=1)),
    "sets-2d": ("the same in 2D", partial(small_sets, dim=2)),
    "sets-3d": ("the same in 3D", partial(small_sets, dim=3)),
    "new-size": ("100 to 800 points to 4,000 to 16,000 modes, at 1e-9", light_curves),
    "new-count": ("64² modes to 500 to 5,000 points", changing_count),
    "small-step": (
        "32² modes to 1,000 points at 1e-4: a PyTorch step with both gradients",
        small_step,
    ),
}
