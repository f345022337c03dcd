"""Reconstruct a cryo-EM map from particle images whose poses are known.

    python examples/slices.py [--size 32] [--views 150] [--output slices.png]

The spectrum of each image is a central slice of the map's, times a contrast transfer function (CTF)
that changes sign. Its zeros cannot be divided out, but they move with the defocus. So one fit to
all the images, with the CTF as the operator's `gains`, fills them in. Angles, origins and the CTF
follow RELION. Images are indexed (y, x) and maps (z, y, x), as in MRC files.
"""

import argparse
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

import ungrid

# The microscope, in Å: the electrons' wavelength at 300 kV, and a spherical aberration of 2.7 mm.
WAVELENGTH, ABERRATION, AMPLITUDE_CONTRAST = 0.019687, 2.7e7, 0.1
PIXEL = 4.0  # Å
BEADS, WIDTH = 14, 1.1  # the molecule's Gaussians, and their width in pixels
NOISE, L2 = 0.02, 0.001


class Particles(NamedTuple):
    images: np.ndarray  # (views, size, size)
    angles: np.ndarray  # (views, 3): rot, tilt and psi, in degrees
    origins: np.ndarray  # (views, 2): x and y, in Å
    defocus: np.ndarray  # (views, 3): U and V in Å, and the angle of U in degrees
    pixel: float  # Å


def rotations(angles: np.ndarray) -> np.ndarray:
    """(views, 3, 3). Its rows are the image's x and y and the beam, in the map's x, y and z."""
    matrices = np.tile(np.eye(3), (len(angles), 1, 1))
    for angle, (a, b) in zip(np.radians(angles).T, [(0, 1), (2, 0), (0, 1)], strict=True):
        turned = (matrices[:, a] + 1j * matrices[:, b]) * np.exp(-1j * angle[:, None])
        matrices[:, a], matrices[:, b] = turned.real, turned.imag
    return matrices


def ctf(frequencies: np.ndarray, defocus: np.ndarray) -> np.ndarray:
    """(views, M), at frequencies (M, 2): x and y, in cycles per Å."""
    u, v, angle = defocus.T[..., None]
    squares, azimuth = (frequencies**2).sum(axis=-1), np.arctan2(*frequencies.T[::-1])
    focus = (u + v + (u - v) * np.cos(2 * (azimuth - np.radians(angle)))) / 2
    phase = np.pi * WAVELENGTH * squares * (focus - ABERRATION * WAVELENGTH**2 * squares / 2)
    return np.sin(phase + np.arcsin(AMPLITUDE_CONTRAST))


def fft_frequencies(size: int, pixel: float) -> np.ndarray:
    """(size², 2): x and y in cycles per Å, in the order of a flattened `fft2`."""
    return np.stack(np.meshgrid(*[np.fft.fftfreq(size, pixel)] * 2), axis=-1).reshape(-1, 2)


def central_slices(particles: Particles) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points (views, M, 3), and the CTF and the centred particles' spectra there, (views, M)."""
    images, angles, origins, defocus, pixel = particles
    frequencies = fft_frequencies(images.shape[-1], pixel)
    spectra = np.fft.fft2(np.fft.ifftshift(images, axes=(1, 2))).reshape(len(images), -1)
    # The corners, from Nyquist on, would be rotated out of the map's band and wrap around.
    inside = np.hypot(*frequencies.T) * pixel < 0.499
    frequencies, spectra = frequencies[inside], spectra[:, inside]

    points = 2 * np.pi * pixel * frequencies @ rotations(angles)[:, :2, ::-1]
    values = spectra * np.exp(-2j * np.pi * origins @ frequencies.T)
    return points, ctf(frequencies, defocus).astype(np.float32), values.astype(np.complex64)


def reconstruct(
    points: np.ndarray, gains: np.ndarray, values: np.ndarray, size: int, l2: float = L2
) -> np.ndarray:
    """One map from all the slices, which are flattened into one set of points."""
    points, shape = points.reshape(-1, 3), (size,) * 3
    model = ungrid.Operator(points, shape, gains=gains.ravel(), tol=1e-4)
    weights = ungrid.density_weights(points, shape)
    return ungrid.solve(model, values.ravel(), weights=weights, l2=l2, rtol=1e-3).modes.real


def beads(size: int) -> np.ndarray:
    """(BEADS, 3): x, y and z in pixels from the centre, on a helix that widens as it rises."""
    along = np.linspace(0, 1, BEADS)
    around = (0.08 + 0.2 * along) * np.exp(9j * along**0.7)
    return size * np.stack([around.real, around.imag, 0.3 * (along - 0.5)], axis=-1)


def gaussians(centres: np.ndarray, size: int) -> np.ndarray:
    """(..., size): a profile around each centre."""
    return np.exp(-((np.arange(size) - size // 2 - centres[..., None]) ** 2) / (2 * WIDTH**2))


def molecule(size: int) -> np.ndarray:
    return np.einsum("bx,by,bz->zyx", *gaussians(beads(size).T, size))


def simulate(size: int = 32, views: int = 150) -> Particles:
    """The beads are projected in real space, so the images owe nothing to the operator."""
    rng = np.random.default_rng(0)
    angles = rng.uniform(-180, 180, (views, 3))
    angles[:, 1] = np.degrees(np.arccos(rng.uniform(-1, 1, views)))
    origins = rng.uniform(-PIXEL, PIXEL, (views, 2))
    defocus = rng.uniform(8e3, 20e3, (views, 1)) + rng.uniform(-500, 500, (views, 2))
    defocus = np.c_[defocus, rng.uniform(0, 180, views)]

    centres = rotations(angles)[:, :2] @ beads(size).T - origins[..., None] / PIXEL
    x, y = gaussians(centres, size).swapaxes(0, 1)
    projections = np.sqrt(2 * np.pi) * WIDTH * np.einsum("vbx,vby->vyx", x, y)
    transfer = ctf(fft_frequencies(size, PIXEL), defocus).reshape(projections.shape)
    images = np.fft.ifft2(transfer * np.fft.fft2(projections)).real
    return Particles(rng.normal(images, NOISE), angles, origins, defocus, PIXEL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=32, help="pixels on a side")
    parser.add_argument("--views", type=int, default=150)
    parser.add_argument("--output", default="slices.png")
    options = parser.parse_args()
    if options.size < 16 or options.views < 1:
        parser.error("--size must be at least 16, and --views at least 1")

    particles, truth = simulate(options.size, options.views), molecule(options.size)
    points, transfer, values = central_slices(particles)
    models = {
        "CTF ignored": np.ones_like(transfer),
        "Phases flipped": np.sign(transfer),
        "CTF as gains": transfer,
    }
    panels = {"One particle": particles.images[0], "Molecule, along z": truth.sum(axis=0)}
    for name, gains in models.items():
        volume = reconstruct(points, gains, values, options.size)
        error = np.linalg.norm(volume - truth) / np.linalg.norm(truth)
        print(f"{name}: relative error {error:.1%}")
        panels[f"{name}\nerror {error:.1%}"] = volume.sum(axis=0)

    figure = Figure(figsize=(12, 3), layout="constrained")
    edges = PIXEL * (np.array([0, options.size]) - options.size // 2 - 0.5)
    row = figure.subplots(1, len(panels), sharey=True)
    for axes, (title, image) in zip(row, panels.items(), strict=True):
        axes.imshow(image, cmap="gray", vmin=-1.5, vmax=3, origin="lower", extent=(*edges, *edges))
        axes.set(title=title, xlabel="x (Å)")
    row[0].set(ylabel="y (Å)")
    figure.savefig(options.output, dpi=80, bbox_inches="tight")
    print(f"Saved {options.output}")


if __name__ == "__main__":
    main()
