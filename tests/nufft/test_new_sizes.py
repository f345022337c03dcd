"""Sizes that keep changing borrow the programs of similar ones. Nobody may be able to tell."""

import numpy as np
import pytest

import ungrid
from support import reference, samples
from support.checks import assert_same_bytes, assert_within
from support.samples import noise
from ungrid._frameworks import programs
from ungrid._frameworks.one_shot import ONE_SHOT
from ungrid._frameworks.transforms import APPLY

TOL = 1e-5


def both_types(points, values, modes, **keywords):
    plan = ungrid.Plan(points, modes.shape[-points.shape[-1] :], tol=TOL, **keywords)
    return plan.adjoint(values), plan.forward(modes, real=values.dtype.kind == "f")


def problem(rng, shape, count, dtype="complex64"):
    points = samples.uniform(rng, count, len(shape))
    return points, noise(rng, (2, count), dtype), noise(rng, (2, *shape), "complex64")


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("keywords", [{}, {"order": "fft"}, {"norm": "ortho"}])
def test_a_borrowed_program_gives_the_bytes_of_a_calls_own(rng, tuning, dtype, keywords):
    sizes = [((int(rng.integers(250, 5000)),), int(rng.integers(9, 900))) for _ in range(8)]
    sizes += [((1023,), 640), ((1024,), 641), ((300,), 8191), ((20, 15), 77), ((1, 333), 99)]
    problems = [problem(rng, shape, count, dtype) for shape, count in sizes]
    own = [both_types(*each, **keywords) for each in problems]
    tuning.borrow_at_once()
    for each, expected in zip(problems, own, strict=True):
        assert_same_bytes(both_types(*each, **keywords), expected)
    assert any(key[3][2] is not None for key in programs._prepared if key[0] is APPLY)  # lengths


@pytest.mark.parametrize("size", [257, 1001, 4097, 4352])
def test_rounded_sizes_meet_the_tolerance(rng, tuning, size):
    tuning.borrow_at_once()
    points, values, modes = problem(rng, (size,), 201)
    found = both_types(points, values, modes)
    assert_within(found[0], reference.type1(points, values, (size,)), TOL)
    assert_within(found[1], reference.type2(points, modes), TOL)


def test_changing_sizes_share_programs_until_one_keeps_coming(rng, tuning):
    tuning.borrow_at_once()
    points, values, _ = problem(rng, (1,), 512)
    for count in range(449, 512):
        ungrid.type1(points[:count], values[:, :count], count + 512 + 32, tol=TOL)
    assert len(programs._prepared) == 2 * 2  # two sizes, each with a sort and a transform
    for _ in range(20):
        ungrid.type1(points[:500], values[:, :500], 1000, tol=TOL)
    assert len(programs._prepared) == 2 * 3


def test_more_sizes_than_the_cache_would_hold_go_on_borrowing(rng, tuning):
    tuning.borrow_at_once()
    tuning.set("ungrid._frameworks.borrowing._MOST_COUNTED", 16)
    points, values, _ = problem(rng, (1,), 512)
    for count in [*range(490, 510)] * 20:
        ungrid.type1(points[:count], values[:, :count], 1000, tol=TOL)
    assert len(programs._prepared) == 2


def test_a_bad_point_is_named_by_a_borrowed_program(rng, tuning):
    tuning.borrow_at_once()
    points, values, _ = problem(rng, (1,), 99)
    points[98] = np.nan
    with pytest.raises(ValueError, match=r"points\[98, 0\] is nan"):
        ungrid.type1(points, values, 999)


def test_pytorch_borrows_too(rng, tuning):
    torch = pytest.importorskip("torch")
    points, _, modes = problem(rng, (999,), 99)

    def gradients():
        x, f = (torch.tensor(array, requires_grad=True) for array in (points, modes))
        values = ungrid.type2(x, f, tol=TOL)
        found = values, *torch.autograd.grad(values, (x, f), values)
        return tuple(tensor.numpy(force=True) for tensor in found)

    own = gradients()
    tuning.borrow_at_once()
    assert_same_bytes(gradients(), own)
    assert not any(key[0] is ONE_SHOT for key in programs._prepared)
