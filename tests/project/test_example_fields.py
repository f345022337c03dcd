"""The examples of MRI, cryo-EM and radio keep their fields' own units, axes and signs."""

import numpy as np
import pytest

pytest.importorskip("matplotlib")
Rotation = pytest.importorskip("scipy.spatial.transform").Rotation

from examples import radio, slices, spiral_mri  # noqa: E402


def error(ours, exact):
    return np.linalg.norm(ours - exact) / np.linalg.norm(exact)


def test_the_spiral_scan_is_the_signal_equation_in_metres_and_seconds(monkeypatch):
    monkeypatch.setattr(spiral_mri, "NOISE", 0)
    k, raw, times, hertz, fov = spiral_mri.simulate(33)
    metres = (np.indices((33, 33)).reshape(2, -1) - 16) * fov / 33
    waves = np.exp(-2j * np.pi * (k[5] @ metres + np.outer(times, hertz)))
    seen = (spiral_mri.coil_maps(33) * spiral_mri.phantom(33)).reshape(len(raw), -1)
    assert error(raw[:, 5], seen @ waves.T) < 2e-4


def test_euler_angles_turn_the_axes_about_z_then_y_then_z(rng):
    angles = rng.uniform(-180, 180, (20, 3))
    expected = Rotation.from_euler("ZYZ", angles, degrees=True).inv().as_matrix()
    np.testing.assert_allclose(slices.rotations(angles), expected, atol=1e-12)


def test_the_ctf_has_its_first_zero_where_the_defocus_of_that_direction_puts_it():
    directions = np.radians([30, 120])
    wavelength, aberration, contrast = 0.019687, 2.7e7, 0.1
    for direction, focus in zip(directions, (12_000, 9_000), strict=True):
        terms = -aberration * wavelength**3 / 2, wavelength * focus, np.arcsin(contrast) / np.pi - 1
        zero = np.sqrt(np.roots(terms).min()) * np.array([np.cos(direction), np.sin(direction)])
        found = slices.ctf(np.outer([0, 1], zero), np.array([[12_000, 9_000, 30]]))
        np.testing.assert_allclose(found, [[contrast, 0]], atol=1e-9)


@pytest.mark.parametrize("size", [20, 21])
def test_a_particle_is_the_ctf_times_a_central_slice(size, monkeypatch):
    monkeypatch.setattr(slices, "NOISE", 0)
    points, ctf, values = slices.central_slices(slices.simulate(size, 2))
    voxels = np.indices((size,) * 3).reshape(3, -1) - size // 2
    exact = np.exp(-1j * points @ voxels) @ slices.molecule(size).ravel()
    assert error(values, ctf * exact) < 5e-3  # the Gaussians are not quite band-limited


@pytest.mark.parametrize(("size", "sign"), [(24, -1), (25, 1)])
def test_the_interferometer_is_the_measurement_equation_on_a_fits_image(size, sign, rng):
    uvw, frequencies, pixel = rng.uniform(-40, 40, (150, 3)), np.array([1.2e8, 2e8]), 0.015
    row, column = np.indices((size, size)).reshape(2, -1) - size // 2
    east, north = -pixel * column, pixel * row
    metres = uvw @ [east, north, np.sqrt(1 - east**2 - north**2) - 1]
    turns = np.stack([metres * frequency / 299_792_458 for frequency in frequencies], axis=1)
    matrix = np.exp(sign * 2j * np.pi * turns).reshape(300, -1)

    model = radio.interferometer(*radio.to_points(uvw, frequencies, pixel), size, pixel, sign)
    image, weights = rng.normal(size=(size, size)), rng.random(300)
    values = matrix @ image.ravel()
    dirty = ((weights * values) @ matrix.conj()).real / weights.sum()
    assert error(model.forward(image), values) < 1e-4
    assert error(radio.dirty_image(model, values, weights).ravel(), dirty) < 1e-4


def test_the_baselines_are_those_of_a_flat_array_seen_from_the_phase_centre(rng):
    uvw = radio.baselines(rng).reshape(len(radio.HOUR_ANGLES), -1, 3)
    hours, dec, lat = radio.HOUR_ANGLES, radio.DECLINATION, radio.LATITUDE
    zenith = [
        np.cos(lat) * np.sin(hours),
        np.sin(lat) * np.cos(dec) - np.cos(lat) * np.sin(dec) * np.cos(hours),
        np.sin(lat) * np.sin(dec) + np.cos(lat) * np.cos(dec) * np.cos(hours),
    ]
    np.testing.assert_allclose(np.einsum("hbi,ih->hb", uvw, zenith), 0, atol=1e-9)
    assert np.ptp(np.linalg.norm(uvw, axis=-1), axis=0).max() < 1e-9
