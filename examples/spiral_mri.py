"""Reconstruct a spiral scan with several coils, and correct its blur with a field map.

    python examples/spiral_mri.py [--size 96] [--output spiral_mri.png]

The scan is simulated in a scanner's units: k in cycles per metre, times in seconds and the field
in hertz. The coil maps are not given, but estimated from the scan itself.
"""

import argparse
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

import ungrid

FOV, READOUT, PEAK_HERTZ = 0.24, 0.02, 90
COILS, ARMS, NOISE = 6, 12, 0.005
# Noise limits a scan long before these do.
TOL, STEPS = 1e-4, 15


class Scan(NamedTuple):
    k: np.ndarray  # (arms, samples, 2), in cycles per metre
    raw: np.ndarray  # (coils, arms, samples)
    times: np.ndarray  # (samples,), in seconds
    hertz: np.ndarray  # (size, size), the field map
    fov: float  # in metres


def phantom(size: int) -> np.ndarray:
    """A disc with a grid of holes, in which any blur shows."""
    down, right = (np.indices((size, size)) - size // 2) / size
    disc = 0.5 + 0.5 * np.tanh((0.42 - np.hypot(down, right)) * size)
    holes = (np.cos(7 * np.pi * down) * np.cos(7 * np.pi * right)) ** 6
    return disc * (1 - holes * (down + right < 0.35))


def coil_maps(size: int) -> np.ndarray:
    """Coils on a ring around the phantom, with a root sum of squares of 1."""
    down, right = (np.indices((size, size)) - size // 2) / size
    coils = 0.8 * np.exp(2j * np.pi * np.arange(COILS) / COILS)
    maps = 1 / (down + 1j * right - coils[:, None, None])
    return maps / np.linalg.norm(maps, axis=0)


def simulate(size: int = 96) -> Scan:
    turns = size / 2 / ARMS
    samples = round(np.pi * size * turns)
    points, times = (
        ungrid.trajectories.spiral(ARMS, samples, turns),
        np.linspace(0, READOUT, samples),
    )
    down, right = (np.indices((size, size)) - size // 2) / size
    hertz = PEAK_HERTZ * (np.exp(-((down + 0.2) ** 2 + (right - 0.1) ** 2) / 0.1) - 0.2)

    scanner = ungrid.Operator(
        points, hertz.shape, times=np.tile(times, ARMS), field=2 * np.pi * hertz, tol=TOL
    )
    raw = scanner.forward((coil_maps(size) * phantom(size)).astype(np.complex64))
    raw += np.random.default_rng(0).normal(0, NOISE * size, (*raw.shape, 2)) @ (1, 1j)
    k = points.reshape(ARMS, samples, 2) * size / (2 * np.pi * FOV)
    return Scan(k, raw.reshape(COILS, ARMS, samples), times, hertz, FOV)


def sense(
    points: np.ndarray,
    values: np.ndarray,
    shape: tuple[int, ...],
    times: np.ndarray | None = None,
    field: np.ndarray | None = None,
) -> np.ndarray:
    """One image from values (coils, M). `times` (M,) is in seconds, and `field` in rad/s."""
    weights = ungrid.density_weights(points, shape, cap=False)

    def fit(maps: np.ndarray | None) -> np.ndarray:
        model = ungrid.Operator(
            points, shape, sensitivities=maps, times=times, field=field, tol=TOL
        )
        return ungrid.solve(model, values, weights=weights, max_iterations=STEPS).modes

    # Maps fitted to blurred data are wrong, so take them from a scan of each coil's sharp image.
    sharp = values if field is None else ungrid.type2(points, fit(None), tol=TOL)
    return fit(ungrid.estimate_sensitivities(points, sharp, shape))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=96, help="pixels on a side")
    parser.add_argument("--output", default="spiral_mri.png")
    options = parser.parse_args()
    if options.size < 32:
        parser.error(f"--size must be at least 32, not {options.size}")

    scan, truth = simulate(options.size), phantom(options.size)
    points = scan.k.reshape(-1, 2) * (2 * np.pi * FOV / options.size)
    values, times = scan.raw.reshape(COILS, -1), np.tile(scan.times, ARMS)
    images = {
        "SENSE": sense(points, values, truth.shape),
        "With the field map": sense(points, values, truth.shape, times, 2 * np.pi * scan.hertz),
    }

    figure = Figure(figsize=(11, 2.9), layout="constrained")
    arms, field, *panels = figure.subplots(1, 4)
    arms.plot(*scan.k.T[::-1], color="0.8", linewidth=0.5)
    arms.plot(*scan.k[0].T[::-1])
    arms.set(title=f"{ARMS} arms", xlabel="kx (cycles/m)", ylabel="ky (cycles/m)", aspect="equal")
    place = {"origin": "lower", "extent": 500 * FOV * np.array([-1, 1, -1, 1])}
    figure.colorbar(field.imshow(scan.hertz, **place), label="Hz", shrink=0.7)
    field.set(title="Field map", xlabel="x (mm)", ylabel="y (mm)")
    for axes, (name, image) in zip(panels, images.items(), strict=True):
        error = np.linalg.norm(abs(image) - truth) / np.linalg.norm(truth)
        print(f"{name}: relative error {error:.1%}")
        axes.imshow(abs(image), cmap="gray", vmin=0, vmax=1.2, **place)
        axes.set(title=f"{name}\nerror {error:.1%}", xlabel="x (mm)", yticks=[])
    figure.savefig(options.output, dpi=80, bbox_inches="tight")
    print(f"Saved {options.output}")


if __name__ == "__main__":
    main()
