"""The drop-in's `spreadinterponly`, against the installed FINUFFT and cuFINUFFT's formula."""

import itertools

import numpy as np
import pytest

from support.checks import assert_same_bytes, assert_within
from support.samples import noise, uniform
from support.semicircle import unit_semicircle
from ungrid.compat import finufft as ours
from ungrid.compat.finufft._window import finufft_width

theirs = pytest.importorskip("finufft", minversion="2.6")

OPTIONS = {"spreadinterponly": 1, "allow_tol_too_small": 1, "showwarn": 0, "nthreads": 1}


def planned(library, kind, shape, columns, dtype, n_trans=1, **options):
    plan = library.Plan(kind, shape, n_trans, dtype=dtype, **OPTIONS | options)
    plan.setpts(*columns)
    return plan


@pytest.mark.parametrize("dim", [1, 2, 3])
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_the_width_is_finuffts(dim, dtype):
    point = np.full((dim, 1), 0.013, np.finfo(dtype).dtype)
    factors = 1.1, 1.175, 1.2, 1.25, 1.3, 1.33, 1.375, 1.4, 1.425, 1.45, 1.5, 2, 3
    for upsampfac, eps in itertools.product(factors, [1, *np.logspace(-1, -17, 13)]):
        plan = planned(theirs, 1, (32,) * dim, point, dtype, eps=eps, upsampfac=upsampfac)
        cells = np.count_nonzero(plan.execute(np.ones(1, dtype)))
        width = finufft_width(eps, upsampfac, dim, dtype)
        assert width == round(cells ** (1 / dim)), (upsampfac, eps)


@pytest.mark.parametrize(
    ("shape", "dtype", "eps", "options", "bound"),
    [
        ((41,), "complex128", 1e-12, {"upsampfac": 2, "modeord": 1, "isign": -1}, 1e-12),
        ((32, 37), "complex128", 1e-9, {"upsampfac": 1.25}, 1e-9),
        ((32, 37), "complex64", 1e-6, {"upsampfac": 2}, 1e-5),  # FINUFFT rounds the points
        ((16, 17, 18), "complex64", 1e-4, {"upsampfac": 1.5}, 1e-4),
    ],
    ids=str,
)
def test_both_directions_are_finuffts(backend, rng, shape, dtype, eps, options, bound):
    columns = 3 * uniform(rng, 300, len(shape)).T.astype(np.finfo(dtype).dtype, order="C")
    values, grid = noise(rng, (2, 300), dtype), noise(rng, (2, *shape), dtype)
    peer = planned(theirs, 1, shape, columns, dtype, 2, eps=eps, **options)
    spread, interp = (
        planned(ours, kind, shape, backend.put(columns), dtype, 2, eps=eps, **options)
        for kind in (1, 2)
    )
    result = backend.call(interp.execute, grid)
    assert result.dtype == dtype
    assert_within(result, peer.execute_adjoint(grid), bound)
    assert_within(backend.call(spread.execute, values), peer.execute(values), bound)
    assert_same_bytes(backend.call(spread.execute_adjoint, grid), result)


def test_no_upsampfac_means_a_factor_of_2(rng):
    x, c = uniform(rng, 50, 1)[:, 0], noise(rng, 50)
    expected = theirs.nufft1d1(x, c, 40, eps=1e-12, upsampfac=2, **OPTIONS)
    assert_within(ours.nufft1d1(x, c, 40, eps=1e-12, spreadinterponly=1), expected, 1e-12)


@pytest.mark.parametrize(
    ("dtype", "eps", "upsampfac", "width", "beta_per_cell"),
    [
        ("complex64", 1e-6, 2, 7, 2.30),
        ("complex64", 1e-3, 0, 4, 2.38),
        ("complex128", 1e-9, 1.25, 15, 0.97 * np.pi * 0.6),
    ],
)
def test_the_gpu_name_has_cufinuffts_window(
    backend, rng, dtype, eps, upsampfac, width, beta_per_cell
):
    columns, shape = uniform(rng, 300, 2).T.astype(np.finfo(dtype).dtype, order="C"), (32, 37)
    first, second = (
        unit_semicircle(x.astype(float), size, width, beta_per_cell * width)
        for x, size in zip(columns, shape, strict=True)
    )
    plan = ours.Plan(1, shape, eps=eps, dtype=dtype, upsampfac=upsampfac, gpu_spreadinterponly=1)
    plan.setpts(*backend.put(columns))
    values, grid = noise(rng, 300, dtype), noise(rng, shape, dtype)
    assert_within(backend.call(plan.execute, values), (first.T * values) @ second, eps)
    assert_within(backend.call(plan.execute_adjoint, grid), (first @ grid * second).sum(1), eps)


def test_type_3_ignores_it_as_finuffts_does(rng):
    x, c = uniform(rng, 5, 1)[:, 0], noise(rng, 5)
    assert_within(ours.nufft1d3(x, c, x, **OPTIONS), theirs.nufft1d3(x, c, x, **OPTIONS), 1e-5)
