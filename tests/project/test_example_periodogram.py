"""The periodogram example is a least-squares fit, and finds the period."""

import re
import runpy
import sys

import numpy as np
import pytest

from support.processes import ROOT

image = pytest.importorskip("matplotlib.image")

EXAMPLE = str(ROOT / "examples" / "periodogram.py")


@pytest.fixture
def best_period(tmp_path, monkeypatch, capsys):
    def run(*arguments):
        output = ["--output", str(tmp_path / "picture.png")]
        monkeypatch.setattr(sys, "argv", [EXAMPLE, *map(str, arguments), *output])
        runpy.run_path(EXAMPLE, run_name="__main__")
        return float(re.findall(r"Best period: (\S+) hours", capsys.readouterr().out)[0])

    return run


def test_it_finds_the_simulated_period(best_period, tmp_path):
    assert best_period("--shortest", 4) == pytest.approx(7.3125, abs=2e-4)
    assert image.imread(tmp_path / "picture.png").std() > 0.1


@pytest.mark.parametrize("columns", [2, 3])
def test_it_reads_a_file(best_period, tmp_path, rng, columns):
    times, path = rng.uniform(50_000, 50_100, 80), tmp_path / "curve.csv"
    rows = np.c_[times, rng.normal(np.cos(2 * np.pi * times * 24 / 3.7), 0.2), np.full(80, 0.2)]
    np.savetxt(path, rows[:, :columns], delimiter=",", header="t,mag,error")
    assert best_period(path) == pytest.approx(3.7, abs=1e-3)


@pytest.mark.parametrize("row", ["5,nan,1", "5,1,0", "5,1", "five,1,1"])
def test_a_bad_file_is_a_usage_error(best_period, tmp_path, capsys, row):
    path = tmp_path / "curve.csv"
    path.write_text(f"t,mag,error\n1,2,1\n2,3,1\n4,2,1\n{row}\n")
    with pytest.raises(SystemExit):
        best_period(path)
    assert f"cannot use {path}" in capsys.readouterr().err


def test_the_power_is_that_of_a_weighted_fit(rng):
    times, magnitudes, errors = rng.uniform(1, 9, (3, 30))
    frequencies, power = runpy.run_path(EXAMPLE)["periodogram"](times, magnitudes, errors, 3)

    def misfit(*columns):
        return np.linalg.lstsq((np.stack(columns) / errors).T, magnitudes / errors)[1][0]

    ones, phases = np.ones(30), 2 * np.pi * np.outer(frequencies, times)
    expected = [1 - misfit(ones, np.cos(p), np.sin(p)) / misfit(ones) for p in phases]
    np.testing.assert_allclose(power, expected, atol=1e-7)


def test_even_sampling_has_no_false_peak_at_its_own_rate(rng):
    times = np.arange(50.0)
    _, power = runpy.run_path(EXAMPLE)["periodogram"](times, rng.random(50), np.ones(50), 3)
    assert 0 <= power.min() < power.max() < 0.5


def test_the_power_is_that_of_astropy_with_its_defaults(rng):
    timeseries = pytest.importorskip("astropy.timeseries")
    times, magnitudes, errors = rng.uniform(1, 9, (3, 30))
    frequencies, power = runpy.run_path(EXAMPLE)["periodogram"](times, magnitudes, errors, 3)
    expected = timeseries.LombScargle(times, magnitudes, errors).power(frequencies, method="slow")
    np.testing.assert_allclose(power, expected, atol=1e-7)
