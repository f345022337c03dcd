"""Awkward inputs on a GPU, each beside another way to the same result.

Giving `oversampling` puts every axis on a fine grid, so it shows what the exact sums replace.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import cupy
import numpy as np

import ungrid

from .contestants import OURS, Call
from .corners import Corner, _error, _noise, _type1_error, _uniform

_GRIDDED = "ungrid with oversampling=2"
_MOLECULE = 16, 16, 16


def _with_gridded(call: Callable[..., Any]) -> dict[str, Call]:
    return {OURS: call, _GRIDDED: partial(call, oversampling=2)}


def _step(forward: Callable[..., Any], cotangent: np.ndarray, *inputs: np.ndarray) -> Call:
    """Forward and backward in PyTorch. It gives the gradient of the first input."""
    import torch

    leaves = [torch.tensor(array, device="cuda", requires_grad=True) for array in inputs]
    weights = torch.tensor(cotangent, device="cuda")
    return lambda: torch.autograd.grad(y := forward(*leaves), leaves, weights.view(y.shape))[0]


def shared_grid(scale: float) -> Corner:
    points, volume = _uniform(max(round(400 * scale), 2), 1800, 3), _noise(48, 48, 48)
    cotangent, flat = _noise(*points.shape[:-1]), points.reshape(-1, 3)
    step = partial(_step, lambda modes, x: ungrid.type2(x, modes), cotangent, volume)
    calls = {OURS: step(points), "ungrid, points flattened": step(flat)}
    return Corner(calls, lambda gradient: _type1_error(flat, cotangent.ravel(), gradient.cpu()))


def few_points(scale: float) -> Corner:
    import torch

    molecules = max(round(64 * scale), 2)
    points, values = _uniform(molecules, 1, 40, 3), _noise(molecules, 32, 40)
    cotangent = _noise(molecules, 32, *_MOLECULE)
    numbers = torch.cartesian_prod(*[torch.arange(-8.0, 8, device="cuda")] * 3).T

    def dense(values: Any, points: Any) -> Any:
        angles = points[:, 0] @ numbers
        return values @ torch.complex(angles.cos(), angles.sin())

    forwards = _with_gridded(lambda c, x, **keywords: ungrid.type1(x, c, _MOLECULE, **keywords))
    forwards["a matrix product"] = dense  # type: ignore[assignment]
    exact = ungrid.direct.type2(points[0], cotangent[0].astype(complex))
    calls = {name: _step(forward, cotangent, values, points) for name, forward in forwards.items()}
    return Corner(calls, lambda gradient: _error(gradient[0].cpu(), exact))


def tiny_sets(scale: float) -> Corner:
    sets = max(round(4000 * scale), 2)
    points, values = _uniform(sets, 40, 3), _noise(sets, 40)
    calls = _with_gridded(partial(ungrid.type1, *map(cupy.asarray, (points, values)), _MOLECULE))
    return Corner(calls, lambda modes: _type1_error(points[-1], values[-1], modes[-1].get()))


def tiny_readers(scale: float) -> Corner:
    points, modes = _uniform(max(round(4000 * scale), 2), 40, 3), _noise(*_MOLECULE)
    exact, on_gpu = ungrid.direct.type2(points[-1], modes.astype(complex)), cupy.asarray(points)
    calls = _with_gridded(partial(ungrid.type2, on_gpu, given := cupy.asarray(modes)))
    calls["ungrid, points flattened"] = partial(ungrid.type2, on_gpu.reshape(-1, 3), given)
    return Corner(calls, lambda values: _error(values.ravel()[-40:].get(), exact))


def short_axes(scale: float, shape: tuple[int, ...]) -> Corner:
    shape, count = (round(shape[0] * scale), *shape[1:]), round(100_000 * scale)
    points, values = _uniform(count, len(shape), dtype="d"), _noise(count, dtype="D")
    ours = partial(ungrid.type1, cupy.asarray(points), cupy.asarray(values), shape)
    calls = {OURS: ours, "ungrid with oversampling=1.5": partial(ours, oversampling=1.5)}
    return Corner(calls, lambda modes: _type1_error(points, values, modes.get()))


def stack_of_stars(scale: float) -> Corner:
    planes, side = 2 * max(round(32 * scale), 2), 128
    star = ungrid.trajectories.radial(100, 2 * side)
    heights = 2 * np.pi * np.fft.fftfreq(planes)
    points = np.c_[np.tile(star, (planes, 1)), np.repeat(heights, len(star))]
    values, shape = _noise(len(points)), (side, side, planes)
    plan, given = partial(ungrid.Plan, cupy.asarray(points), shape, tol=1e-4), cupy.asarray(values)
    flat = ungrid.Plan(cupy.asarray(star), shape[:2], tol=1e-4)

    def by_hand() -> Any:
        modes = cupy.fft.ifft(flat.adjoint(given.reshape(planes, -1)), axis=0, norm="forward")
        return cupy.moveaxis(cupy.fft.fftshift(modes, 0), 0, -1)

    calls = {
        OURS: partial(plan(planes=planes).adjoint, given),
        "ungrid in 3D": partial(plan().adjoint, given),
        "an FFT and ungrid in 2D": by_hand,
    }
    return Corner(calls, lambda modes: _type1_error(points, values, modes.get()), 1e-4)


# By name: what it is, and its builder.
CORNERS: dict[str, tuple[str, Callable[[float], Corner]]] = {
    "shared-grid": (
        "400 sets of 1,800 points read one 48³ volume: a PyTorch step with both gradients",
        shared_grid,
    ),
    "few-points": ("64 sets of 40 points, 32 channels, 16³: a PyTorch step", few_points),
    "tiny-sets": ("4,000 sets of 40 points, each to its own 16³", tiny_sets),
    "tiny-readers": ("4,000 sets of 40 points read one 16³ volume", tiny_readers),
    "short-axes": ("10⁵ points to (80000, 3, 2)", partial(short_axes, shape=(80_000, 3, 2))),
    "short-axis": ("10⁵ points to (10⁶, 2)", partial(short_axes, shape=(1_000_000, 2))),
    "stack": ("64 stars of 25,600 points to 128 × 128 × 64, planned, at 1e-4", stack_of_stars),
}
