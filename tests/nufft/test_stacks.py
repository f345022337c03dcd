"""`planes`: points in runs that each share their last coordinate."""

import pickle

import numpy as np
import pytest

import ungrid
from support import reference, samples
from support.checks import assert_accurate, assert_same_bytes, assert_within
from support.samples import noise

SHAPE, PLANES, EACH = (20, 15, 6), 5, 101


def stack(rng, planes=PLANES, each=EACH, dim=3, sets=()):
    points = samples.uniform(rng, each, dim, (*sets, planes))
    points[..., -1] = points[..., :1, -1]
    return points.reshape(*sets, planes * each, dim)


@pytest.mark.parametrize(
    ("shape", "planes", "each"),
    [(SHAPE, PLANES, EACH), ((33, 37), 150, 7), ((9, 1, 140), 1, 200), ((5, 4, 1), 3, 1)],
    ids=str,
)
def test_the_tolerance_holds(backend, rng, shape, planes, each):
    points = stack(rng, planes, each, len(shape)) * 3
    assert_accurate(backend, rng, points.astype("f"), shape, "complex64", batch=(3,), planes=planes)
    conventions = {"sign": -1, "norm": "ortho", "order": "fft", "planes": planes}
    assert_accurate(backend, rng, points, shape, "complex128", batch=(2,), **conventions)


@pytest.mark.usefixtures("shortcuts")
def test_a_long_sum_of_equal_terms_keeps_its_digits():
    terms, term = 30_000, np.complex64(0.7 + 0.3j)
    first = ungrid.type1(np.zeros((terms, 2)), np.full(terms, term), (2, 2), planes=terms)
    second = ungrid.type2(np.zeros((2, 2)), np.full((2, terms // 2), term), planes=2)
    for result in (first, second):
        assert result.dtype == np.complex64
        assert_within(result, np.full(result.shape, terms * complex(term)), 1e-6)


@pytest.mark.usefixtures("shortcuts")
@pytest.mark.parametrize(("shape", "each"), [((8, 9, 4), 3), ((3000, 2, 4), 300)], ids=str)
def test_planes_that_are_summed_exactly(backend, rng, shape, each):
    points = stack(rng, 3, each, sets=(2,))
    assert_accurate(backend, rng, points[0], shape, "complex64", batch=(3,), planes=3)
    data = noise(rng, 3 * each, "F"), noise(rng, shape, "F")
    together, alone = (backend.transforms(x, *data, planes=3) for x in (points, points[1]))
    assert_same_bytes(tuple(result[1] for result in together), alone)


@pytest.mark.parametrize("tol", [1e-6, 1e-11])
@pytest.mark.filterwarnings("ignore::ungrid.AccuracyWarning")
def test_real_data_in_single_precision(backend, rng, tol):
    points, values, modes = stack(rng), noise(rng, PLANES * EACH, "f"), noise(rng, SHAPE, "F")
    first = backend.type1(points, values, SHAPE, planes=PLANES, tol=tol)
    second = backend.type2(points, modes, real=True, planes=PLANES, tol=tol)
    assert (first.dtype, second.dtype) == (np.complex64, np.float32)
    assert_within(first, reference.type1(points, values, SHAPE), 1e-6)
    assert_within(second, reference.type2(points, modes).real, 1e-6)


@pytest.mark.usefixtures("threaded")
def test_an_item_has_its_own_bytes_in_any_batch(backend, rng):
    points, lengths = stack(rng, sets=(3, 1)), np.array([[505], [150], [202]])
    points[np.arange(PLANES * EACH) >= lengths[..., None]] = np.nan
    values, modes = noise(rng, (2, PLANES * EACH), "F"), noise(rng, (2, *SHAPE), "F")
    found = backend.transforms(points, values, modes, lengths=lengths, planes=PLANES, workers=3)
    limited = backend.transforms(points, values, modes, lengths=lengths, planes=PLANES, max_batch=1)
    assert_same_bytes(limited, found)
    for number, item in np.ndindex(3, 2):
        x, n = points[number, 0], lengths[number, 0]
        first, second = backend.transforms(x, values[item], modes[item], lengths=n, planes=PLANES)
        assert_same_bytes((first, second), tuple(each[number, item] for each in found))
        assert_within(first, reference.type1(x[:n], values[item, :n], SHAPE), 1e-6)
        assert_within(second[:n], reference.type2(x[:n], modes[item]), 1e-6)
        assert not second[n:].any()


def test_a_plan_keeps_its_planes(backend, rng):
    points, values, modes = stack(rng), noise(rng, PLANES * EACH, "F"), noise(rng, SHAPE, "F")
    plan = pickle.loads(pickle.dumps(backend.plan(points, SHAPE, planes=PLANES)))
    assert "planes=5" in repr(plan)
    expected = backend.transforms(points, values, modes, planes=PLANES)
    planned = backend.call(plan.adjoint, values), backend.call(plan.forward, modes)
    assert_same_bytes(planned, expected)
    exact = reference.type1(points, reference.type2(points, modes), SHAPE)
    assert_within(backend.call(plan.normal, modes), exact, 2e-6)


@pytest.mark.parametrize("has_field", [False, True])
def test_an_operator_keeps_its_planes(rng, has_field):
    points, maps, modes = stack(rng), noise(rng, (2, *SHAPE), "F"), noise(rng, SHAPE, "F")
    phase = {"times": rng.random(len(points)), "field": rng.random(SHAPE)} if has_field else {}
    plain = ungrid.Operator(points, SHAPE, sensitivities=maps, **phase)
    model = ungrid.Operator(points, SHAPE, sensitivities=maps, planes=PLANES, **phase)
    model, values = pickle.loads(pickle.dumps(model)), plain.forward(modes)
    assert "planes=5" in repr(model)
    assert_within(model.forward(modes), values, 2e-6)
    assert_within(model.adjoint(values), plain.adjoint(values), 2e-6)
    assert_within(model.normal_operator()(modes), plain.adjoint(values), 4e-6)


def test_dask_may_cut_through_planes(rng):
    dask = pytest.importorskip("dask.array")
    points, values = stack(rng), noise(rng, PLANES * EACH, "F")
    modes = ungrid.type1(points, dask.from_array(values, 253), SHAPE, planes=PLANES).compute()
    assert_within(modes, reference.type1(points, values, SHAPE), 1e-6)


@pytest.mark.parametrize("gpu_time", [0, np.inf], ids=["by-plane", "on-one-grid"])
def test_a_point_off_its_plane_is_named(backend, rng, tuning, gpu_time):
    tuning.set("ungrid._backends.cuda.prices.stack_time", lambda *_: gpu_time)
    points = stack(rng, sets=(2,))
    points[1, 205, 2] = np.nextafter(points[1, 205, 2], 9)
    with pytest.raises(ValueError, match=r"points\[1, 205, 2\] is .*, but its plane lies at"):
        backend.plan(points, SHAPE, planes=PLANES)
    backend.plan(points, SHAPE, planes=PLANES, lengths=np.array([505, 205]))


@pytest.mark.parametrize("axis", [0, 2])
def test_a_plane_that_is_not_finite_is_named(backend, rng, axis):
    points = stack(rng)
    points[101:202, axis] = np.inf
    with pytest.raises(ValueError, match=rf"points\[101, {axis}\] is inf"):
        backend.type2(points, np.ones(SHAPE), planes=PLANES)


@pytest.mark.parametrize(
    ("points", "keywords", "error", "message"),
    [
        ((10, 2), {"planes": 3}, ValueError, "planes=3 does not divide"),
        ((10, 1), {"planes": 2}, ValueError, "2 or 3 axes"),
        ((10, 2), {"planes": 0}, ValueError, "planes must be at least 1"),
        ((10, 2), {"planes": True}, TypeError, "planes must be an int"),
        ((10, 2), {"planes": 2, "lengths": 11}, ValueError, "lengths is 11"),
    ],
)
def test_what_is_no_stack_is_refused(backend, points, keywords, error, message):
    shape = (4,) * points[1]
    with pytest.raises(error, match=message):
        backend.type1(np.zeros(points), np.ones(10), shape, **keywords)
    with pytest.raises(error, match=message):
        backend.plan(np.zeros(points), shape, **keywords)


def test_exact_sums_take_the_keyword_and_need_no_planes(rng):
    points, modes = samples.uniform(rng, 7, 3), noise(rng, SHAPE)
    assert_within(
        ungrid.direct.type2(points, modes, planes=2), reference.type2(points, modes), 1e-14
    )


def test_empty_stacks():
    assert not ungrid.type1(np.zeros((0, 3)), np.ones(0), SHAPE, planes=4).any()
    assert not ungrid.type2(np.zeros((8, 2)), np.ones((3, 0)), planes=4).any()
    assert ungrid.type2(np.zeros((0, 8, 2)), np.ones((3, 3)), planes=4).shape == (0, 8)
