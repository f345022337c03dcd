"""Few points and short axes are summed exactly, where the sizes of one item make that cheaper."""

import numpy as np
import pytest

import ungrid
from support import reference, samples
from support.checks import assert_accurate, assert_same_bytes, assert_within
from support.programs import run
from support.samples import TOLS, noise
from ungrid._base.operation import Form, Operation
from ungrid._engine import methods, sizes
from ungrid._frameworks import programs
from ungrid._frameworks.eager import HOST
from ungrid._frameworks.transforms import APPLY, SORT, Transform

pytestmark = pytest.mark.usefixtures("shortcuts")

# A shape and a count, and the axes that get a fine grid on the way to it and on the way back.
CASES = [
    ((9, 8, 7), 12, (), ()),
    ((40, 40, 40), 6, (), (0, 1, 2)),
    ((3000, 3, 2), 700, (0,), (0,)),
    ((2, 4001), 601, (1,), (1,)),
    ((90, 2, 101), 603, (0, 2), (0, 2)),
    ((3, 1, 5000), 500, (2,), (2,)),
]
# A GPU's own choices. In the tests that run on one, it sums what the CPU does.
GPU_CASES = [
    ((16, 16, 16), 40, (), ()),
    ((64, 64, 64), 20, (), (0, 1, 2)),
    ((16, 16, 16), 1000, (0, 1, 2), (0, 1, 2)),
    ((80_000, 3, 2), 10**5, (0,), (0,)),
    ((10**6, 2), 10**5, (0,), (0,)),
]
# A type 2 keeps its grid where sets that share one would lose much by a sum.
SHARED_CASES = [
    ((1000,), 1, (), (0,)),
    ((128, 128), 4, (), (0, 1)),
    ((24, 24, 24), 40, (), (0, 1, 2)),
    ((16, 16, 16), 40, (), ()),
]
each_case = pytest.mark.parametrize(("shape", "count"), [case[:2] for case in CASES], ids=str)


@pytest.mark.parametrize(
    ("device", "shape", "count", "there", "back"),
    [*[("cpu", *case) for case in CASES + SHARED_CASES], *[("cuda", *case) for case in GPU_CASES]],
    ids=str,
)
def test_the_cases_take_the_ways_that_they_stand_for(device, shape, count, there, back):
    def gridded(count, to_grid, **keywords):
        return sizes.method(device, shape, count, Operation("fast", to_grid, **keywords)).axes

    assert (gridded(count, True), gridded(count, False)) == (there, back)
    every = tuple(axis for axis, size in enumerate(shape) if size > 1)
    assert gridded(count, True, oversampling=2.0) == gridded(10**8, True) == every


@pytest.mark.parametrize("order", ["centered", "fft"])
def test_a_summed_type_2_pairs_the_modes_of_any_shape(rng, tuning, order):
    tuning.set("ungrid._engine.methods._cheapest", lambda *_: (methods.EXACT, methods.EXACT))
    for dim in (1, 2, 3) * 8:
        plane = rng.choice([1, 2, 3, 8, 63, 64, 65, 66, 131], 2).tolist()
        shape = (int(rng.integers(1, 6)), *plane)[-dim:]
        points = samples.uniform(rng, 21, dim) * 3
        for dtype, bound in (("F", 5e-7), ("D", 1e-13)):
            for modes in (noise(rng, shape, dtype), np.full(shape, 0.7, dtype)):
                points[0] = 1e-3  # where equal terms all round one way
                exact = reference.type2(points, modes, order=order)
                assert_within(ungrid.type2(points, modes, order=order), exact, bound)


@each_case
def test_the_tolerance_holds(backend, rng, shape, count):
    points = samples.uniform(rng, count, len(shape)) * 5
    assert_accurate(backend, rng, points.astype("f"), shape, "complex64", batch=(3,))
    conventions = {"sign": -1, "norm": "ortho", "order": "fft"}
    assert_accurate(backend, rng, points, shape, "complex128", batch=(2,), **conventions)


@pytest.mark.parametrize(
    ("shape", "count"),
    [((16, 16, 16), 40), ((21, 23, 19), 70), ((3, 1, 2), 1), ((65, 31), 5), ((9001,), 2)],
    ids=str,
)
@pytest.mark.parametrize("order", ["centered", "fft"])
def test_few_points_far_from_the_origin(backend, rng, tuning, shape, count, order):
    """Whatever the sums cost. They are near the rounding of the data."""
    tuning.set("ungrid._engine.methods._cheapest", lambda *_: (methods.EXACT, methods.EXACT))
    points = samples.uniform(rng, count, len(shape)) * 1000
    assert_accurate(backend, rng, points, shape, "complex64", batch=(9,), order=order)
    assert_accurate(backend, rng, points, shape, "complex128", tol=1e-13, batch=(9,), order=order)


@pytest.mark.parametrize(("shape", "count"), [CASES[0][:2], CASES[2][:2]], ids=str)
@pytest.mark.parametrize("tol", [1e-6, 1e-11])
@pytest.mark.filterwarnings("ignore::ungrid.AccuracyWarning")
def test_real_data_in_single_precision(backend, rng, shape, count, tol):
    points = samples.uniform(rng, count, len(shape))
    values, modes = noise(rng, count, "f"), noise(rng, shape, "F")
    first = backend.type1(points, values, shape, tol=tol)
    second = backend.type2(points, modes, real=True, tol=tol)
    assert (first.dtype, second.dtype) == (np.complex64, np.float32)
    assert_within(first, reference.type1(points, values, shape), 1e-6)
    assert_within(second, reference.type2(points, modes).real, 1e-6)


@each_case
@pytest.mark.parametrize(("sets", "items"), [((3,), ()), ((2, 1), (1, 3)), ((3,), (2, 3))])
def test_an_item_has_its_own_bytes_in_any_batch(backend, rng, tuning, shape, count, sets, items):
    tuning.thread_everything()
    tuning.set("ungrid._engine.short_axes._FLIGHT", 50_000)
    points, lengths = samples.uniform(rng, count, len(shape), sets), rng.integers(1, count, sets)
    points[np.arange(count) >= lengths[..., None]] = np.nan
    values, modes = noise(rng, (*items, count), "F"), noise(rng, (*items, *shape), "F")
    first, second = backend.transforms(points, values, modes, lengths=lengths, workers=3)
    limited = backend.transforms(points, values, modes, lengths=lengths, max_batch=2)
    assert_same_bytes(limited, (first, second))
    batch = np.broadcast_shapes(sets, items)
    for index in np.ndindex(batch):
        x, c, f, n = (
            np.broadcast_to(array, (*batch, *array.shape[len(own) :]))[index]
            for array, own in ((points, sets), (values, items), (modes, items), (lengths, sets))
        )
        assert_same_bytes((first[index], second[index]), backend.transforms(x, c, f, lengths=n))
    assert_within(first[index], reference.type1(x[:n], c[:n], shape), 2 * TOLS["complex64"])
    assert not second[index][n:].any()


@each_case
def test_a_plan_and_a_borrowed_program_give_the_same_bytes(backend, rng, tuning, shape, count):
    points = samples.uniform(rng, count, len(shape))
    values, modes = noise(rng, count, "F"), noise(rng, shape, "F")
    expected, plan = backend.transforms(points, values, modes), backend.plan(points, shape)
    planned = backend.call(plan.adjoint, values), backend.call(plan.forward, modes)
    assert_same_bytes(planned, expected)
    tuning.borrow_at_once()
    assert_same_bytes(backend.transforms(points, values, modes), expected)


@pytest.mark.parametrize(("shape", "count"), [CASES[0][:2], CASES[2][:2]], ids=str)
@pytest.mark.parametrize("planes", [0, 2])
def test_a_table_with_room_for_any_device_serves_too(rng, shape, count, planes):
    """As under TensorFlow's XLA, and in JAX beside a GPU."""
    points, modes = samples.uniform(rng, count, 3, (2,)), noise(rng, shape, "F")
    points[..., -1] = np.repeat(points[:, :2, -1], count // 2, -1)
    settings = Transform(shape, Operation("fast", False, sign=-1, planes=planes))
    sets = Form(points.shape, points.dtype), None, None
    (form,) = SORT.results("any", sets, settings)
    program = programs.build(SORT, "cpu", sets, settings, [form]).program
    unused, tables = np.empty(0), [np.full(form.shape, word, form.dtype) for word in (0, -1)]
    assert not any(run(program, points, unused, unused, table) for table in tables)
    assert_same_bytes(*tables)
    (values,) = HOST.run(APPLY, (modes, points, None, None, tables[0]), settings)
    assert_same_bytes(values, ungrid.type2(points, modes, planes=planes or None))


@each_case
def test_a_bad_point_is_named_on_any_axis(backend, rng, shape, count):
    for axis in range(len(shape)):
        points = samples.uniform(rng, count, len(shape))
        points[3, axis] = np.inf
        with pytest.raises(ValueError, match=rf"points\[3, {axis}\] is inf"):
            backend.type1(points, np.ones(count), shape)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "count", "planes"),
    [
        ((9, 8, 7), 40, None),
        ((40, 40, 40), 30, None),
        ((3000, 3, 2), 700, None),
        ((9, 8, 4), 12, 4),
        ((9, 8, 4), 900, 3),
    ],
    ids=str,
)
@pytest.mark.parametrize("to_grid", [True, False])
def test_a_gpu_that_may_not_wait_gives_nan_for_all_of_a_bad_set(
    rng, tuning, shape, count, planes, to_grid
):
    import cupy

    tuning.set("ungrid._backends.cuda.prices.SPARSE_CELLS", 128)
    points, lengths = samples.uniform(rng, count, 3, (4,)), np.array([count, count - 2, -1, 5])
    points[..., -1] = points[..., :1, -1]
    points[1, 3, 0] = points[3, 7, 2] = np.inf
    data = noise(rng, count if to_grid else shape, "F")
    x, given, n = map(cupy.asarray, (points, data, lengths))

    def transform(x, n):
        if to_grid:
            return ungrid.type1(x, given, shape, lengths=n, planes=planes)
        return ungrid.type2(x, given, lengths=n, planes=planes)

    good = transform(x[[0, 0, 0, 3]], n[[0, 0, 0, 3]]).get()
    with cupy.cuda.Stream() as stream:
        stream.begin_capture()
        result = transform(x, n)
        stream.end_capture().launch(stream)
        found = result.get()
    assert np.isnan(found[1:3]).all()
    assert_same_bytes(found[::3], good[::3])


def test_a_plan_says_that_it_sums(backend, rng):
    assert "method='direct'" in repr(backend.plan(samples.uniform(rng, 12, 3), (9, 8, 7)))


def test_short_axes_take_memory_in_proportion_to_the_result(backend, rng):
    modes = backend.type1(samples.uniform(rng, 1000, 3), noise(rng, 1000, "F"), (80_000, 3, 2))
    assert (
        max(each.program.scratch_bytes for each in programs._prepared.values()) < 6 * modes.nbytes
    )


def test_a_batch_with_many_axes(backend, rng):
    sets, items = (2, 1, 2, 1, 2, 1, 1, 2), (2, 1, 2, 1, 2, 1, 2)
    points, values = samples.uniform(rng, 3, 2, sets), noise(rng, (*items, 3), "F")
    each = np.broadcast_to(points, (*np.broadcast_shapes(sets, items), 3, 2))
    flat = each.reshape(-1, 3, 2), np.broadcast_to(values, each.shape[:-1]).reshape(-1, 3)
    exact = [reference.type1(x, c, (5, 4)) for x, c in zip(*flat, strict=True)]
    assert_within(backend.type1(points, values, (5, 4)).reshape(-1, 5, 4), np.array(exact), 1e-6)


def test_the_steps_for_small_sets_are_laid_out_once(backend, rng):
    points, values = samples.uniform(rng, 12, 3, (500,)), noise(rng, (500, 12), "F")
    modes = backend.type1(points, values, (9, 8, 7))
    bound = 1e-7 if backend.device == "cpu" else 3e-7  # a GPU sums in the precision of the data
    assert_within(modes[-1], reference.type1(points[-1], values[-1], (9, 8, 7)), bound)
    assert max(len(each.program.words) for each in programs._prepared.values()) < 500
