"""The examples of operators and of the open solver improve on what they are compared with."""

import re
import runpy
import sys
from functools import partial

import pytest

from support.processes import ROOT

image = pytest.importorskip("matplotlib.image")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The errors that an example prints, in percent, and all that it prints."""

    def example(name, flags):
        path, picture = str(ROOT / "examples" / f"{name}.py"), tmp_path / "picture.png"
        monkeypatch.setattr(sys, "argv", [path, *flags.split(), "--output", str(picture)])
        runpy.run_path(path, run_name="__main__")
        assert image.imread(picture).std() > 0.1
        printed = capsys.readouterr().out
        return *map(float, re.findall(r"error ([\d.]+)%", printed)), printed

    return example


def test_training_lowers_the_error_and_moves_l2(run, request):
    torch = pytest.importorskip("torch")
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    plain, untrained, trained, printed = run("unrolled", "--size 18 --steps 40")
    assert trained < 0.9 * min(plain, untrained)
    first, last = map(float, re.findall(r"from (\S+) to (\S+)", printed)[0])
    assert abs(last / first - 1) > 0.1


def test_variation_in_time_beats_each_frame_alone(run):
    plain, space, time, _ = run("dynamic", "--size 32 --frames 12")
    assert time < 0.6 * min(plain, space)


def test_gains_fill_the_zeros_of_the_transfer_function(run):
    ignored, flipped, modelled, _ = run("slices", "--size 16 --views 60")
    assert modelled < flipped / 2 < ignored / 2


def test_the_field_map_sharpens_the_spiral_scan(run):
    blurred, corrected, _ = run("spiral_mri", "--size 48")
    assert corrected < 3 < 10 < blurred


def test_the_w_term_restores_the_sources_at_the_edge(run):
    (printed,) = run("radio", "")
    lines = re.findall(r": (.+) Jy", printed)
    true, flat, dirty, fitted = (list(map(float, line.split())) for line in lines)
    assert dirty == pytest.approx(true, abs=0.05)
    assert fitted == pytest.approx(true, abs=0.05)
    assert flat[-2] < true[-2] / 2
