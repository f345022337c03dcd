"""Image a wide field from a simulated radio interferometer, with and without the w term.

    python examples/radio.py [--steps 100] [--output radio.png]

With u, v and w in wavelengths, l to the east, m to the north and n = √(1 - l² - m²),

    V(u, v, w) = Σ flux(l, m) · exp(-2πi·(u·l + v·m + w·(n - 1)))

The visibilities are that sum, term by term, so they owe nothing to the operator that images them.
Images are laid out as in FITS files: north along the first axis, and west along the second.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure

import ungrid

LIGHT = 299_792_458  # m/s
SIZE, PIXEL = 128, np.radians(5 / 60)
ANTENNAS, RADIUS, LATITUDE, DECLINATION = 24, 260, np.radians(50), np.radians(20)
HOUR_ANGLES, CHANNELS = np.radians(15 * np.linspace(-4, 4, 16)), np.array([140e6, 150e6, 160e6])
NOISE = 0.5  # Jy, in each part of each visibility
THRESHOLD = 0.02  # Jy per beam: a few times the noise of the dirty image
# Pixels to the north and to the west of the phase centre, and flux in Jy.
SOURCES = [(0, 0, 1), (-6, -24, 0.4), (46, 44, 1), (-50, 36, 0.7), (-42, -48, 1), (40, -30, 0.5)]


def sky() -> np.ndarray:
    """(SIZE, SIZE), in Jy per pixel."""
    image = np.zeros((SIZE, SIZE))
    for north, west, flux in SOURCES:
        image[SIZE // 2 + north, SIZE // 2 + west] = flux
    return image


def baselines(rng: np.random.Generator) -> np.ndarray:
    """(rows, 3): u, v and w in metres, as the Earth turns a flat array under the phase centre."""
    antennas = RADIUS * rng.random(ANTENNAS) ** 0.7 * np.exp(2j * np.pi * rng.random(ANTENNAS))
    first, second = np.triu_indices(ANTENNAS, 1)
    ground = antennas[first] - antennas[second]  # east + i·north
    polar = np.cos(LATITUDE) * ground.imag
    # In the plane of the equator: towards the phase centre's meridian, + i·east of it.
    turned = np.outer(np.exp(1j * HOUR_ANGLES), 1j * ground.real - np.sin(LATITUDE) * ground.imag)
    tilted = (turned.real + 1j * polar) * np.exp(-1j * DECLINATION)  # w + i·v
    return np.stack([turned.imag, tilted.imag, tilted.real], axis=-1).reshape(-1, 3)


def observe() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """uvw (rows, 3) in metres, frequencies (channels,) in Hz, visibilities (rows, channels)."""
    rng = np.random.default_rng(0)
    uvw = baselines(rng)
    north, west, fluxes = np.transpose(SOURCES)
    east, north = -PIXEL * west, PIXEL * north
    paths = uvw @ [east, north, np.sqrt(1 - east**2 - north**2) - 1]  # (rows, sources), in metres
    exact = np.exp(-2j * np.pi * paths[:, None] * CHANNELS[:, None] / LIGHT) @ fluxes
    noise = rng.normal(0, NOISE, (*exact.shape, 2)) @ (1, 1j)
    return uvw, CHANNELS, (exact + noise).astype(np.complex64)


def to_points(
    uvw: np.ndarray, frequencies: np.ndarray, pixel: float
) -> tuple[np.ndarray, np.ndarray]:
    """Points (rows·channels, 2), and their w in wavelengths. `pixel` is in radians."""
    u, v, w = (uvw[:, None] * frequencies[:, None] / LIGHT).reshape(-1, 3).T
    return 2 * np.pi * pixel * np.stack([v, -u], axis=-1), w


def interferometer(
    points: np.ndarray, w: np.ndarray, size: int, pixel: float, sign: int = -1
) -> ungrid.Operator:
    """From an image in Jy per pixel to its visibilities."""
    cosines = pixel * (np.arange(size) - size // 2)
    n = np.sqrt(1 - np.add.outer(cosines**2, cosines**2))
    return ungrid.Operator(points, n.shape, times=2 * np.pi * w, field=n - 1, sign=sign, tol=1e-4)


def dirty_image(model: ungrid.Operator, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """In Jy per beam."""
    return model.adjoint(weights * values).real / weights.sum()


def deconvolve(
    model: ungrid.Operator, values: np.ndarray, weights: np.ndarray, threshold: float, steps: int
) -> np.ndarray:
    """A sparse, positive sky in Jy per pixel, with no residual above `threshold` Jy per beam."""

    def shrink(modes: np.ndarray, step: np.ndarray) -> np.ndarray:
        return np.maximum(modes.real - step * threshold, 0).astype(modes.dtype)

    weights = weights / weights.sum()
    return ungrid.solve(
        model, values, weights=weights, prox=shrink, max_iterations=steps
    ).modes.real


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=100, help="of the solver")
    parser.add_argument("--output", default="radio.png")
    options = parser.parse_args()
    if options.steps < 1:
        parser.error(f"--steps must be at least 1, not {options.steps}")

    uvw, frequencies, visibilities = observe()
    points, w = to_points(uvw, frequencies, PIXEL)
    values, weights = visibilities.ravel(), ungrid.density_weights(points, (SIZE, SIZE))
    model, flat = (interferometer(points, heights, SIZE, PIXEL) for heights in (w, 0 * w))
    images = {
        "Dirty, w ignored": dirty_image(flat, values, weights),
        "Dirty, with the w term": dirty_image(model, values, weights),
        "Deconvolved": deconvolve(model, values, weights, THRESHOLD, options.steps),
    }

    figure = Figure(figsize=(12, 3.1), layout="constrained")
    coverage, *panels = figure.subplots(1, 4)
    coverage.plot(*np.r_[uvw, -uvw].T[:2], ",")
    coverage.set(title="Baselines", xlabel="u (m)", ylabel="v (m)", aspect="equal")
    edges = np.degrees(PIXEL) * (np.array([0, SIZE]) - SIZE // 2 - 0.5)
    style = {
        "origin": "lower",
        "extent": (*-edges, *edges),
        "cmap": "magma",
        "interpolation": "nearest",
    }
    north, west, fluxes = np.transpose(SOURCES)
    print("Simulated:", *(f"{flux:.2f}" for flux in fluxes), "Jy")
    for axes, (name, image) in zip(panels, images.items(), strict=True):
        found = [f"{image[SIZE // 2 + y, SIZE // 2 + x]:.2f}" for y, x, _ in SOURCES]
        print(f"{name}:", *found, "Jy")
        shown = axes.imshow(image, vmin=0, vmax=0.5, **style)
        axes.set(title=name, xlabel="l (degrees east)")
        for flux, place in zip(found, np.degrees(PIXEL) * np.c_[-west, north], strict=True):
            axes.annotate(flux, place, (0, 7), textcoords="offset points", ha="center", color="w")
    panels[0].set(ylabel="m (degrees north)")
    figure.colorbar(shown, label="Jy per beam, or per pixel", extend="max")
    figure.savefig(options.output, dpi=80, bbox_inches="tight")
    print(f"Saved {options.output}")


if __name__ == "__main__":
    main()
