"""The errors and sizes that the manual quotes. Nothing is timed."""

import argparse
import itertools
import math

import numpy as np

import ungrid

from ..devices import Device
from ..report import Report

_GRIDS = [(100,), (100_000,), (48, 48), (512, 512), (16, 16, 16), (64, 64, 64)]
_COUNTS = 2000, 20_000
# The least `tol`, as a power of ten. Each is tried at three values a decade.
_DECADES = {"complex64": 6, "complex128": 12}
# The manual promises this multiple of `tol` for a corner mode at `oversampling=2`.
_CORNER_BOUND = 4


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tables", nargs="+", choices=_TABLES, default=list(_TABLES))


def run(options: argparse.Namespace, device: Device, report: Report) -> None:
    for name in options.tables:
        _TABLES[name](device, report)


def _corner(device: Device, report: Report) -> None:
    report.text("The worst error of a type 2 of one corner mode, in multiples of `tol`.")
    report.table("`oversampling`", "1D", "2D", "3D")
    for oversampling in None, 2:
        worst = dict.fromkeys((1, 2, 3), 0.0)
        for shape, count in itertools.product(_GRIDS, _COUNTS):
            own = _corner_error(device, shape, count, oversampling)
            worst[len(shape)] = max(worst[len(shape)], own)
        report.row(oversampling or "Default", *(f"{error:.1f}" for error in worst.values()))
        report.record("corner", {"oversampling": oversampling, "worst": list(worst.values())})
        report.failed |= oversampling == 2 and max(worst.values()) > _CORNER_BOUND


def _corner_error(
    device: Device, shape: tuple[int, ...], count: int, oversampling: float | None
) -> float:
    xp, rng = device.xp, np.random.default_rng(0)
    # Multiples of 2⁻³⁰, so that their products with the mode numbers are exact.
    points = np.round(rng.uniform(-np.pi, np.pi, (count, len(shape))) * 2**30) / 2**30
    exact = xp.asarray(np.exp(1j * (points * (np.array(shape) // 2)).sum(axis=1)))
    worst = 0.0
    for dtype, last in _DECADES.items():
        corner = xp.zeros(shape, dtype)
        corner[(0,) * len(shape)] = 1
        for tol in 10 ** -np.linspace(2, last, 3 * (last - 2) + 1):
            result = ungrid.type2(xp.asarray(points), corner, tol=tol, oversampling=oversampling)
            worst = max(worst, float(xp.linalg.norm(result - exact)) / math.sqrt(count) / tol)
    return worst


def _density(device: Device, report: Report) -> None:
    xp, size, widths = device.xp, 128, (0.07, 0.15, 0.2)
    radial, spiral = ungrid.trajectories.radial, ungrid.trajectories.spiral
    trajectories = {
        "radial(202, 256)": radial(202, 256),
        "radial(202, 128)": radial(202, 128),
        "spiral(16, 3216, 8)": spiral(16, 3216, 8),
        "spiral(16, 1608, 4)": spiral(16, 1608, 4),
        "spiral(1, 25736, 64)": spiral(1, 25736, 64),
    }
    report.text(f"The error of a weighted type 1, for Gaussians on {size}².")
    report.table("Trajectory", *(f"σ = {width}" for width in widths))
    squares = ((xp.indices((size, size)) / size - 0.5) ** 2).sum(axis=0)
    images = xp.stack([xp.exp(-squares / (2 * width**2)) for width in widths])
    for name, points in trajectories.items():
        plan = ungrid.Plan(xp.asarray(points), (size, size))
        weights = ungrid.density_weights(xp.asarray(points), plan.shape)
        misses = plan.adjoint(weights * plan.forward(images)) - images
        errors = (
            xp.linalg.norm(misses, axis=(1, 2)) / xp.linalg.norm(images, axis=(1, 2))
        ).tolist()
        report.row(name, *(f"{100 * error:.2g}%" for error in errors))
        report.record("density", {"trajectory": name, "errors": errors})


def _resolution(device: Device, report: Report) -> None:
    xp, size = device.xp, 192
    report.text(f"The point spread's full width at half maximum, in pixels of {size}².")
    report.table("Spokes", "`cap=True`", "`cap=False`")
    radii = xp.linspace(0, 2, 401)
    for spokes in 302, 50:
        points, widths = xp.asarray(ungrid.trajectories.radial(spokes, 2 * size)), []
        for cap in True, False:
            weights = ungrid.density_weights(points, (size, size), cap=cap)
            profile = ungrid.direct.type3(points[:, 0], weights, radii).real
            widths.append(2 * float(radii[(profile < profile[0] / 2).argmax()]))
        report.row(spokes, *(f"{width:.2f}" for width in widths))
        report.record("resolution", {"spokes": spokes, "widths": widths})


def _phase(device: Device, report: Report) -> None:
    # Private, so other releases may lack them.
    from ungrid._parameters.extents import from_widths
    from ungrid._parameters.phase import planes

    tols = 1e-3, 1e-6, 1e-10
    report.text("The transforms that a phase term takes.")
    report.table("Product of the extents", *(f"`tol={tol:g}`" for tol in tols))
    for product in 0, 1, 10, 100, 1000, 10_000:
        rounded = from_widths([product], [1]).products[0]
        counts = [len(list(planes(rounded, tol))) for tol in tols]
        report.row(f"{product:,}", *(f"{count:,}" for count in counts))
        report.record("phase", {"product": product, "counts": counts})


_TABLES = {"corner": _corner, "density": _density, "resolution": _resolution, "phase": _phase}
