"""Whole commands, against images whose values come from the dense sums."""

import runpy
import sys
import tomllib
from importlib.metadata import EntryPoint

import numpy as np
import pytest

import ungrid
from support import reference
from support.processes import ROOT
from ungrid._cli import main

SHAPE = (24, 20)
X, Y = np.meshgrid(*map(reference.mode_numbers, SHAPE), indexing="ij")
IMAGE = 7 * np.exp(-((X - 1) ** 2 + (Y + 0.5) ** 2) / 12 + 0.1j * X)
MAPS = np.stack([np.exp(0.05j * X) * (1 + Y / 50), 0.5j - X / 60])
ANGLES, RADII = np.pi * np.arange(48) / 48, np.pi * (np.arange(64) - 31.5) / 32
POINTS = np.stack([np.outer(f(ANGLES), RADII).ravel() for f in (np.cos, np.sin)], axis=-1)


def recon(flags="", image=IMAGE):
    np.save("k.npy", POINTS)
    np.save("v.npy", reference.type2(POINTS, image))
    assert main(f"recon k.npy v.npy --shape 24 20 -o out.npy {flags}".split()) == 0
    return np.load("out.npy")


@pytest.mark.parametrize("device", ["", pytest.param("--device cuda", marks=pytest.mark.gpu)])
def test_no_scale_is_left_over(device):
    assert reference.error(recon(device), IMAGE) < 1e-3
    assert reference.error(recon(f"--method adjoint {device}"), IMAGE) < 5e-3


def test_coils_are_combined_or_kept():
    coils = MAPS * IMAGE
    assert reference.error(recon("", coils), np.linalg.norm(coils, axis=0)) < 1e-3
    assert reference.error(recon("--coils keep", coils), coils) < 1e-3
    np.save("s.npy", np.moveaxis(MAPS, 0, -1))
    assert reference.error(recon("--sensitivities s.npy", coils), IMAGE) < 1e-3
    assert reference.error(recon("--sensitivities s.npy --method adjoint", coils), IMAGE) < 5e-3


def test_weights_are_used_as_given():
    plain = reference.type1(POINTS, reference.type2(POINTS, IMAGE), SHAPE)
    assert reference.error(recon("--method adjoint --weights none"), plain) < 1e-5
    np.save("w.npy", np.full(len(POINTS), 3))
    weighted = recon("--method adjoint --weights w.npy --magnitude")
    assert reference.error(weighted, 3 * abs(plain)) < 1e-5


def test_penalties():
    assert reference.error(recon("--l2 1"), IMAGE / 2) < 1e-2
    smooth = recon("--tv 0.5 --iterations 10")
    assert abs(np.diff(smooth)).sum() < 0.9 * abs(np.diff(IMAGE)).sum()


def test_tv_as_a_share_of_the_peak(capsys):
    wanted = recon("--tv 0.07 --iterations 5")  # the peak is 7, to within the adjoint's error
    assert reference.error(wanted, IMAGE) > 1e-2
    assert reference.error(recon("--tv 1% --iterations 5", 1e-6 * IMAGE), 1e-6 * wanted) < 1e-3
    recon("--tv 10% --iterations 5")
    assert "flattened" not in capsys.readouterr().err


@pytest.mark.parametrize("weights", ["auto", "none"])
def test_tv_that_flattens_gets_one_note(capsys, weights):
    flat = recon(f"--tv 0.01 --iterations 20 --weights {weights}", 1e-9 * IMAGE)
    assert np.ptp(abs(flat)) < 0.1 * 7e-9
    (line,) = capsys.readouterr().err.splitlines()
    assert "flattened" in line
    assert "--tv 1%" in line


def test_points_that_wrap_get_one_note(capsys):
    recon("--units cycles --method adjoint")
    (line,) = capsys.readouterr().err.splitlines()
    assert "--units" in line


def test_what_is_printed(capsys):
    recon("--iterations 1 --rtol 1e-6")
    printed = capsys.readouterr()
    assert "3,072 points, 1 coil: 1 iterations" in printed.out
    assert "Not converged" in printed.err
    assert not recon("--quiet", 0 * IMAGE).any()
    assert capsys.readouterr() == ("", "")


def test_the_note_on_convergence_does_not_advise_a_tv_that_is_given(capsys):
    recon("--iterations 1 --tv 0.1%")
    (line,) = capsys.readouterr().err.splitlines()
    assert "Not converged" in line and "--tv helps" not in line


def test_ctrl_c(monkeypatch, capsys):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("ungrid._cli.recon", interrupt)
    assert main(["recon", "k.npy", "-o", "out.npy"]) == 130
    assert capsys.readouterr().err == "ungrid: interrupted\n"


def test_without_cupy_the_gpu_gives_its_command(refusal, monkeypatch):
    np.save("k.npy", POINTS)
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert "cupy-cuda13x[ctk]" in refusal("k.npy --device cuda")


def test_info_checks_the_transforms(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert main(["info"]) == 0
    printed = capsys.readouterr().out
    assert f"numpy {np.__version__}" in printed
    assert "CPU passed" in printed
    module = sys.modules["ungrid._cli.info"]
    monkeypatch.setattr(module, "type2", lambda *a, **k: 1.001 * ungrid.type2(*a, **k))
    assert main(["info"]) == 1
    assert "CPU FAILED" in capsys.readouterr().out


def test_both_ways_in(monkeypatch, capsys):
    script = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]["ungrid"]
    assert EntryPoint("ungrid", script, "console_scripts").load() is main
    monkeypatch.setattr(sys, "argv", ["ungrid", "recon", "--help"])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_module("ungrid", run_name="__main__")
    assert "--shape" in capsys.readouterr().out
