"""From a problem's samples to its images, one after another."""

from argparse import Namespace
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from ungrid import density_weights, solve

from .errors import UserError, note
from .layout import Samples
from .problem import DENSITIES, Problem
from .series import Series, grouped, joined, with_own_maps

_ITERATIONS = 50
# An image counts as flattened once --tv has taken this part of its contrast. Below this share of
# the peak none is, not even a single bright pixel, so the check is spared.
_FLATTENED, _HARMLESS = 0.5, 0.05


class Share(float):
    """A penalty given as a part of the peak."""


class _Outcome(NamedTuple):
    """Ordered so that the greatest is the worst."""

    flattened: float = 0  # --tv as a share of the peak, if it did that
    unconverged: bool = False
    residual: float = 0
    iterations: int = 0
    misfit: float = 0  # the data residual


def reconstruct(
    xp: ModuleType, problem: Problem, options: Namespace, show: Callable[..., None]
) -> tuple[np.ndarray, str]:
    """The images as (*frames, *shape) or (*frames, coils, *shape), and how it went."""
    shape, grid = problem.geometry.shape, problem.grid
    corner = np.floor_divide(grid, 2) - np.floor_divide(shape, 2)
    centre: tuple = (..., *map(slice, corner, corner + shape))
    accuracy = {} if options.tol is None else {"tol": options.tol}
    groups = grouped(problem.geometry.frames, options)
    frames = groups.shape[1:]
    images: dict[int, np.ndarray] = {}
    outcomes = []
    density, weighted_points = None, np.empty(0)

    def report(stage: str, *steps: int) -> None:
        count = len(problem.images)
        show(f"{stage} image {len(images) + 1} of {count}" if len(groups) > 1 else stage, *steps)

    def weighted(image: Samples) -> Samples:
        nonlocal density, weighted_points
        if not np.array_equal(image.points, weighted_points):
            report("weighting")
            cap, weighted_points = options.weights == "auto", image.points
            density = on_host(density_weights(xp.asarray(image.points), grid, cap=cap, **accuracy))
        return image._replace(weights=density)

    def on_host(array: Any) -> np.ndarray:
        return array if xp is np else array.get()

    for numbers in groups.reshape(len(groups), -1).tolist():
        members = [problem.images[number] for number in numbers]
        if options.weights in DENSITIES:
            members = list(map(weighted, members))
        if options.sensitivities == "auto":
            report("finding the coil maps")
            members = with_own_maps(members, grid)
        series = joined(xp, members, frames, grid, options)
        if options.method == "adjoint":
            report("transforming")
            modes = _adjoint(series)
            if (maps := series.sensitivities) is not None:  # least squares; 0 where no coil sees
                power = (abs(maps) ** 2).sum(axis=0)
                modes = modes / xp.where(power > 0, power, 1)
        else:
            modes, outcome = _solved(series, options, report)
            outcomes.append(outcome)
        each = on_host(modes).reshape(len(numbers), -1, *grid)[centre]
        images |= {n: _combined(own, options) for n, own in zip(numbers, each, strict=True)}

    array = np.stack([images[number] for number in sorted(images)])
    array = array.reshape(*problem.geometry.frames.values(), *images[0].shape)
    if options.method == "adjoint":
        return array, "plain sum" if options.weights == "none" else "weighted adjoint"
    misfit = max(outcome.misfit for outcome in outcomes)
    return array, f"{_told(max(outcomes), options)}, data residual {misfit:.3g}"


def _adjoint(series: Series) -> Any:
    """(*frames, coils, *grid), without the coils if sensitivities combine them."""
    operator, values, weights, _ = series
    return operator.adjoint(values if weights is None else weights * values)


def _solved(series: Series, options: Namespace, report: Callable) -> tuple[Any, _Outcome]:
    """As `_adjoint`, by least squares."""
    operator, values, weights, _ = series
    most, tv, grid = options.iterations or _ITERATIONS, options.tv or 0.0, operator.shape
    report("solving", 0, most)
    # The penalty pulls against the adjoint, whose peak is the image's under density weights.
    peak = float(abs(_adjoint(series)).max()) if tv else 0.0
    tv = tv * peak if isinstance(tv, Share) else tv
    frames, space = tuple(range(values.ndim - 2)), tuple(range(-len(grid), 0))
    axes = frames if options.tv_along == "frames" else frames + space
    keywords = {"weights": weights, "l2": options.l2 or 0.0}
    keywords |= {} if options.rtol is None else {"rtol": options.rtol}
    solution = solve(
        operator,
        values,
        tv=tv,
        tv_axes=axes,
        max_iterations=most,
        callback=lambda step: report("solving", step.iterations, most),
        **keywords,
    )
    flattened = 0.0
    if tv > _HARMLESS * peak > 0:
        unpenalised = solve(operator, values, max_iterations=1, **keywords).modes
        if _contrast(solution.modes, axes) < _FLATTENED * _contrast(unpenalised, axes):
            flattened = tv / peak
    misfit = _misfit(operator.forward(solution.modes), values)
    ending = not solution.converged, solution.residual, solution.iterations
    return solution.modes, _Outcome(flattened, *ending, misfit)


def _misfit(predicted: Any, values: Any) -> float:
    """‖predicted - values‖/‖values‖, scaled so that no square overflows."""
    if not (peak := abs(values).max()):
        return 0.0
    error, size = (float(((abs(a) / peak) ** 2).sum()) for a in (predicted - values, values))
    return (error / size) ** 0.5


def _contrast(modes: Any, axes: tuple[int, ...]) -> float:
    mean = modes.mean(axis=axes, keepdims=True)
    return float(abs(modes - mean).max())


def _told(worst: _Outcome, options: Namespace) -> str:
    outcome = f"{worst.iterations} iterations, residual {worst.residual:.1e}"
    if worst.flattened:
        note(
            f"--tv is {worst.flattened:,.0%} of the image's peak, and has flattened it. Give a "
            "small share of the peak, as in --tv 1%."
        )
    elif worst.unconverged and options.tv:
        note(
            f"Not converged after {outcome}. With --tv that is usual, since the image settles long "
            "before the residual does. To check, raise --iterations."
        )
    elif worst.unconverged:
        note(
            f"Not converged after {outcome}. With noisy or sparse samples that is usual, and --l2 "
            "or --tv helps; with clean ones, raise --iterations."
        )
    return outcome


def _combined(modes: np.ndarray, options: Namespace) -> np.ndarray:
    if not np.isfinite(modes).all():
        raise UserError("The image overflowed. Scale the values down, or use --precision double.")
    if options.coils == "keep":
        return np.abs(modes) if options.magnitude else modes
    if len(modes) == 1 and not options.magnitude:
        return modes[0]
    return np.hypot.reduce(np.abs(modes), axis=0)
