"""The verdicts of the benchmarks of jobs, of adapters and of gradients. Never a speed."""

import json
import re
from pathlib import Path

import pytest

import ungrid
from benchmarks import jobs, steps
from benchmarks.__main__ import main
from benchmarks.devices import Cpu

SMALL = ["--cases", "learned", "--scale", "0.02", "--threads", "1", "--gradients", "both"]


@pytest.fixture(autouse=True)
def short_turns(monkeypatch):
    monkeypatch.setattr(Cpu, "turn_seconds", 0)
    monkeypatch.setattr(Cpu, "row_seconds", 0)


def run(tmp_path, *arguments):
    path = tmp_path / "results.json"
    return main([*arguments, "--json", str(path)]), json.loads(path.read_text())["rows"]


def test_adapters_are_timed_beside_numpy(tmp_path):
    pytest.importorskip("jax")
    status, rows = run(tmp_path, "adapters", "--frameworks", "jax")
    assert (status, [row["arrays"] for row in rows]) == (0, ["NumPy", "JAX", "JAX, jit"])


def test_our_error_is_no_larger_than_the_peers(tmp_path):
    pytest.importorskip("pytorch_finufft")
    status, (row,) = run(tmp_path, "gradients", *SMALL, "--peers", "pytorch-finufft")
    assert status == 0
    assert row["asked"]["error"] <= row["equal"]["error"] <= row["peer"]["error"] < 1e-4
    assert row["ratio"] == row["peer"]["seconds"] / row["equal"]["seconds"]


def test_a_wrong_gradient_of_the_points_fails_the_run(tmp_path, monkeypatch):
    pytest.importorskip("pytorch_finufft")
    ours = steps.OURS["torch"]

    def make(task, tol):
        values, modes, points = ours.make(task, task.problem.case.tol)()
        return lambda: (values, modes, 1.001 * points)

    monkeypatch.setitem(steps.OURS, "torch", ours._replace(make=make))
    assert run(tmp_path, "gradients", *SMALL, "--peers", "pytorch-finufft")[0] == 1


@pytest.mark.parametrize(
    ("framework", "ways", "ratios"),
    [("numpy", 4, 2), ("torch", 2, 1), ("jax", 3, 1), ("tensorflow", 9, 3)],
)
def test_every_job_gives_the_right_result(tmp_path, framework, ways, ratios):
    pytest.importorskip(framework)
    status, rows = run(tmp_path, "jobs", "--frameworks", framework, "--scale", "0.01")
    assert (status, len(rows)) == (0, ways)
    assert sum(row["ratio"] is not None for row in rows) == ratios


@pytest.mark.parametrize(
    ("change", "verdicts"),
    [(lambda modes: modes * (1 + 1e-8), [True, True]), (lambda modes: 1 // 0, [])],
)
def test_a_bad_job_fails_the_run_and_spares_the_others(tmp_path, monkeypatch, change, verdicts):
    type1 = ungrid.type1
    monkeypatch.setattr(ungrid, "type1", lambda *a, **k: change(type1(*a, **k)))
    status, rows = run(tmp_path, "jobs", "--frameworks", "numpy", "--scale", "0.01")
    assert (status, [row["failed"] for row in rows]) == (1, [*verdicts, False, False])


def test_jobs_use_only_public_names():
    for path in Path(jobs.__file__).parent.glob("*.py"):
        assert not re.search(r"\b(ungrid|tfft)(\.| import )_", path.read_text("utf-8"))


def test_every_way_round_a_corner_computes_the_same(tmp_path):
    for peer in ("pytorch_finufft", "scipy"):
        pytest.importorskip(peer)
    cases = "shared-grid", "few-points", "short-axes", "stack", "sets-1d", "new-size", "small-step"
    cases += ("tiny-readers",)
    status, rows = run(tmp_path, "corners", "--scale", "0.005", "--cases", *cases)
    assert status == 0 and {row["case"] for row in rows} == set(cases)
    assert all(row["error"] < 2e-4 for row in rows)


@pytest.mark.gpu
def test_every_way_round_a_corner_computes_the_same_on_a_gpu(tmp_path):
    cases = "tiny-sets", "tiny-readers", "short-axes", "stack"
    status, rows = run(tmp_path, "corners", "--device=cuda", "--scale=0.05", "--cases", *cases)
    assert status == 0 and {row["case"] for row in rows} == set(cases)
    assert all(row["error"] < 2e-4 for row in rows)
