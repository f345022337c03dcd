"""The verdicts of the benchmark: errors, repeated bytes, ratios, exit status. Never a speed."""

import itertools
import json
import math
import sys
from dataclasses import replace

import mpmath
import numpy as np
import pytest

import ungrid
from benchmarks import trajectories
from benchmarks.__main__ import main
from benchmarks.cases import SIGN, Case, extra_cases, find_case, make_problem, standard_cases
from benchmarks.contestants import MODES, load_contestants
from benchmarks.contestants.ours import Ungrid
from benchmarks.devices import Cpu
from benchmarks.error import Reference
from benchmarks.peaks import peak_bytes
from benchmarks.race import Result, Row, race
from benchmarks.suites import errors

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
SMALL = ["--cases", "learned", "--scale", "0.02"]


@pytest.fixture(autouse=True)
def short_turns(monkeypatch):
    monkeypatch.setattr(Cpu, "turn_seconds", 0)
    monkeypatch.setattr(Cpu, "row_seconds", 0)


@pytest.fixture
def peers():
    pytest.importorskip("finufft")
    pytest.importorskip("ducc0")
    return load_contestants("cpu", ["finufft", "ducc0"])


def problem_of(type, shape=(12, 9), count=300, dtype="complex128", tol=1e-6, **batching):
    case = Case("small", trajectories.uniform, dtype, tol, shape, count, **batching)
    return make_problem(Cpu(), case, type)


def exact(problem):
    if problem.type == 1:
        return ungrid.direct.type1(problem.points, problem.source, problem.case.shape, sign=SIGN)
    return ungrid.direct.type2(problem.points, problem.source, sign=SIGN)


def run(tmp_path, *arguments):
    path = tmp_path / "results.json"
    return main([*arguments, "--json", str(path)]), json.loads(path.read_text())


class Scripted(Ungrid):
    """Returns the exact output, as changed by a function for each variant."""

    def __init__(self, name, **changes):
        self.name, self.changes = name, changes

    def variants(self, problem, threads):
        return list(self.changes)

    def prepare(self, problem, mode, threads, variant):
        output = exact(problem)
        return lambda: self.changes[variant](output)


@pytest.mark.parametrize("case", standard_cases("cpu") + extra_cases("cpu"), ids=lambda c: c.name)
def test_problems_match_their_cases(case):
    case = case.scaled(0.003)
    problem = make_problem(Cpu(), case, 1)
    sets = (case.batch,) if case.own_points else ()
    assert problem.points.shape == (*sets, case.count, len(case.shape))
    assert (problem.source.size, problem.source.dtype) == (case.batch * case.count, case.dtype)
    assert 0 < np.abs(problem.points).max() <= np.float32(np.pi)
    assert problem.points.tobytes() == make_problem(Cpu(), case, 2).points.tobytes()


def test_slices_are_rotated_images():
    points = trajectories.slices(np, np.random.RandomState(0), 2000, (16, 16, 16))
    pixels = [i * i + j * j for i in range(-8, 8) for j in range(-8, 8) if i * i + j * j < 64]
    first, second = points[: 2 * len(pixels)].reshape(2, -1, 3) * (16 / (2 * np.pi))
    np.testing.assert_allclose((second**2).sum(axis=1), pixels, atol=1e-12)
    assert np.linalg.matrix_rank(first) == np.linalg.matrix_rank(second) == 2
    assert np.linalg.matrix_rank(np.concatenate([first, second])) == 3


@pytest.mark.parametrize("type", [1, 2])
@pytest.mark.parametrize("shape", [(7,), (2501,), (70, 33), (9, 25, 6)])
@pytest.mark.parametrize("batching", [{}, {"batch": 4}, {"batch": 4, "own_points": True}])
def test_reference_is_exact(type, shape, batching):
    problem = problem_of(type, shape, 60, **batching)
    reference, output = Reference(problem), exact(problem)
    assert reference.error(output) < 1e-13
    assert reference.error(output * 1.001) == pytest.approx(1e-3)


def test_reference_keeps_its_digits_on_the_highest_of_millions_of_modes():
    modes = 2**22
    problem = problem_of(2, (modes,), 5)
    problem.source[:] = 0
    problem.source[-1] = 1
    with mpmath.workdps(40):
        k = SIGN * (modes // 2 - 1)
        values = [complex(mpmath.expj(k * mpmath.mpf(x))) for x in problem.points.ravel().tolist()]
    assert Reference(problem).error(np.array(values)) < 1e-11


@pytest.mark.parametrize("type", [1, 2])
@pytest.mark.parametrize("shape", [(20_000,), (200, 150), (40, 40, 40)])
def test_sampled_error_is_close_to_the_whole(peers, type, shape):
    problem = problem_of(type, shape, 10_000, tol=1e-4)
    sharp = replace(problem, case=replace(problem.case, tol=1e-10))
    output, truth = (peers[0].prepare(p, "one-shot", 1, "")() for p in (problem, sharp))
    whole = np.linalg.norm(output - truth) / np.linalg.norm(truth)
    assert Reference(problem).error(output) == pytest.approx(whole, rel=0.15)


@pytest.mark.parametrize("type", [1, 2])
@pytest.mark.parametrize("batching", [{}, {"batch": 3}, {"batch": 3, "own_points": True}])
def test_every_way_to_call_a_contestant_gives_the_transform(peers, type, batching):
    problem = problem_of(type, **batching)
    truth = exact(problem)
    for contestant, mode in itertools.product([Ungrid(), *peers], MODES):
        for variant in contestant.variants(problem, 2):
            output = contestant.prepare(problem, mode, 2, variant)()
            np.testing.assert_allclose(output, truth, atol=1e-4 * np.abs(truth).max())


def test_a_refused_tolerance_is_replaced_and_marked(peers):
    problem = problem_of(2, dtype="complex64", tol=1e-8)
    row = race(problem, Reference(problem), peers, "one-shot", 1)
    assert row.results["finufft"].tol == 1e-8 < row.results["ducc0"].tol < 1e-6


def test_peers_that_fail_are_skipped_and_changing_bytes_are_seen():
    problem, calls = problem_of(1), itertools.count(1)
    field = [
        Scripted("ungrid", only=np.copy),
        Scripted("broken", raises=lambda out: 1 / 0, zeros=np.zeros_like, nan=lambda o: o * np.nan),
        Scripted("noisy", only=lambda out: out * (1 + 1e-3 * next(calls))),
    ]
    row = race(problem, Reference(problem), field, "planned", 1)
    assert {name: r.repeats for name, r in row.results.items()} == {"ungrid": True, "noisy": False}
    assert row.results["noisy"].error == pytest.approx(1e-3 * (next(calls) - 1))
    assert len(row.skipped) == 3
    assert not row.failed


def test_ratio_is_against_the_fastest_peer():
    seconds = {"ungrid": 2, "slow": 9, "fast": 3}
    results = {name: Result("", 1e-6, 0, seconds=s) for name, s in seconds.items()}
    assert Row("case", 1, "planned", 1, 1e-6, results).ratio == 1.5


@pytest.mark.parametrize(
    "change", [lambda o: o * (1 + 2e-6), lambda o: o * np.nan, lambda o: 1 / 0]
)
def test_a_wrong_result_of_ours_fails_the_run(tmp_path, monkeypatch, capsys, change):
    monkeypatch.setattr(Ungrid, "prepare", lambda self, problem, *_: lambda: change(exact(problem)))
    status, results = run(tmp_path, *SMALL, "--contestants", "ungrid", "--threads", "1")
    assert status == 1
    assert [row["failed"] for row in results["rows"]] == [True] * 4
    assert "**FAILED**" in capsys.readouterr().out


def test_headlines_follow_from_the_rows(tmp_path, peers):
    status, results = run(tmp_path, *SMALL, "--threads", "1", "2", "--modes", "one-shot")
    assert status == 0
    fields = {
        "the fastest": ("finufft", "ducc0"),
        "finufft alone": ["finufft"],
        "ducc0 alone": ["ducc0"],
    }
    listed = [(headline["threads"], headline["over"]) for headline in results["headlines"]]
    assert listed == list(itertools.product((1, 2), fields))
    for headline in results["headlines"]:
        rows = [row["results"] for row in results["rows"] if row["threads"] == headline["threads"]]
        a, b = (
            min(row[peer]["seconds"] for peer in fields[headline["over"]])
            / row["ungrid"]["seconds"]
            for row in rows
        )
        assert headline["geometric_mean"] == pytest.approx(math.sqrt(a * b))
        assert headline["worst_ratio"] == min(a, b)


@pytest.mark.parametrize(("error_over_tol", "asked"), [(0.1, 4e-6), (1, 5e-7), (100, 1e-6)])
def test_at_equal_error_a_peer_gets_the_loosest_tolerance_that_matches(error_over_tol, asked):
    class Peer(Scripted):
        def prepare(self, problem, *_):
            return lambda: exact(problem) * (1 + error_over_tol * problem.case.tol)

    problem = problem_of(1)
    field = [Scripted("ungrid", only=lambda out: out * (1 + 5e-7)), Peer("peer", only=None)]
    row = race(problem, Reference(problem), field, "planned", 1, equal_error=True)
    assert (row.results["ungrid"].tol, row.results["peer"].tol) == (1e-6, asked)


def test_unknown_names_list_the_choices():
    with pytest.raises(SystemExit, match="learned, coils"):
        find_case("cpu", "lerned")
    with pytest.raises(SystemExit, match="finufft, ducc0"):
        load_contestants("cpu", ["cufinufft"])


@linux_only
def test_peak_memory_sees_a_freed_array_but_not_an_earlier_peak():
    np.ones(30_000_000)
    assert peak_bytes(Cpu(), lambda: np.ones(10_000_000))["peak"] == pytest.approx(8e7, rel=0.1)


@linux_only
def test_growth_measures_each_size_in_a_fresh_process(tmp_path, monkeypatch):
    # One process for each measurement: the first of ungrid's only fills the kernel cache.
    monkeypatch.setattr("benchmarks.suites.memory.OURS", None)
    arguments = "--cases", "learned", "--types", "2", "--contestants", "ungrid"
    _, results = run(tmp_path, "growth", *arguments)
    rows = {row["tenfold"]: row for row in results["rows"]}
    added = {name: row["after"]["inputs"] - row["before"]["inputs"] for name, row in rows.items()}
    assert added == {
        "points": 9 * 16_384 * 8,
        "modes": (1012**2 - 320**2) * 8,
        "batch": 9 * 320**2 * 8,
    }
    assert rows["points"]["after"]["peak"] >= 10 * 16_384 * 8  # the output
    assert rows["batch"]["model"] == pytest.approx(10)
    assert 1 < rows["points"]["model"] < rows["points"]["limit"] == 10
    assert 1 < rows["modes"]["model"] < rows["modes"]["limit"] < 12


@linux_only
def test_an_item_of_a_batch_is_timed_beside_one_alone(tmp_path):
    status, results = run(tmp_path, "batch", *SMALL, "--items", "3")
    assert status == 0
    assert {row["type"] for row in results["rows"]} == {1, 2}
    assert all(row["alone"] > 0 and row["one"] > 0 for row in results["rows"])


def test_real_suite_checks_both_paths(tmp_path, monkeypatch):
    status, results = run(tmp_path, "real", *SMALL)
    assert status == 0
    for row in results["rows"]:
        assert row["speedup"] == row["complex"]["seconds"] / row["real"]["seconds"]
    forward = ungrid.Plan.forward
    monkeypatch.setattr(
        ungrid.Plan, "forward", lambda *a, real=False: forward(*a, real=real) * (1 + 1e-5 * real)
    )
    status, results = run(tmp_path, "real", *SMALL)
    assert (status, [row["failed"] for row in results["rows"]]) == (1, [False, True])


@linux_only
def test_phase_suite_reaches_the_error_of_the_exact_sum(tmp_path, peers):
    status, results = run(tmp_path, "phase", "--cases", "w-term", "--scale", "0.001")
    assert status == 0 and [row["name"] for row in results["rows"]] == ["ungrid", "ducc0"] * 2


def test_threads_suite_measures_and_simulates(tmp_path):
    options = "--cases", "mid-2d", "--types", "1", "--modes", "one-shot", "--simulate", "4"
    _, results = run(tmp_path, "threads", *options)
    assert set(results["rows"][0]["ratios"]) == {"2", "4"}


def test_the_simulation_follows_steps_and_waits():
    from benchmarks import journal
    from ungrid._backends.cpu.runtime.words import Event

    def seconds(threads, *steps):
        lanes = {0: [journal.Step(print, 0.0, claims) for claims in steps]}
        return journal.Recording(0.0, [(threads, [journal.Block(threads, lanes)])]).simulate()

    free = [[(1.0, Event.CLAIM, 0)]] * 6
    chained = [[(1.0, Event.SIGNAL, 7)], [(0.0, Event.WAIT, 7), (2.0, Event.CLAIM, 0)]]
    found = seconds(1, free), seconds(4, free), seconds(64, chained), seconds(6, free, chained)
    assert found == pytest.approx((6, 2, 3, 4), abs=1e-3)


def test_chart_has_a_row_for_each_tolerance(tmp_path, peers):
    pytest.importorskip("matplotlib")
    picture = tmp_path / "chart.png"
    options = ["--contestants", "ducc0", "--types", "2", "--output", str(picture)]
    _, results = run(tmp_path, "chart", *SMALL, *options)
    errors = [row["results"]["ducc0"]["error"] for row in results["rows"]]
    assert len(errors) == 5
    assert errors[0] > 100 * errors[-1]
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_errors_suite_fails_if_a_corner_mode_passes_its_bound(tmp_path, monkeypatch):
    monkeypatch.setattr(errors, "_GRIDS", [(100,)])
    monkeypatch.setattr(errors, "_DECADES", {"complex64": 3})
    status, results = run(tmp_path, "errors", "--tables", "corner")
    assert status == 0
    assert all(0.1 < row["worst"][0] < 4 for row in results["corner"])
    monkeypatch.setattr(ungrid, "type2", lambda points, *_, **__: np.zeros(len(points)))
    assert run(tmp_path, "errors", "--tables", "corner")[0] == 1
