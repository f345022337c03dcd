"""The same inputs give the same bytes."""

import numpy as np
import pytest

import ungrid
from support import probe, reference, samples
from support.checks import assert_same_bytes, assert_within
from support.processes import run_python
from support.samples import DIMENSIONS, PRECISIONS, SHAPES, TOLS, noise
from ungrid._frameworks.eager import HOST

COUNT = 3000
# Grids of many tiles, with odd counts of them too.
TILED_SHAPES = {1: (20_011,), 2: (150, 210), 3: (36, 45, 50)}
# The batch axes of the points and of the data.
BROADCASTS = [
    ((), (5,)),
    ((5,), ()),
    ((5,), (5,)),
    ((1,), (3,)),
    ((3,), (1,)),
    ((), (2, 3)),
    ((2, 1), (3,)),
    ((3,), (2, 1)),
    ((2, 1), (2, 3)),
    ((3,), (2, 3)),
    ((2, 3), (2, 1)),
    ((2, 3), (3,)),
    ((2, 3, 1), (2, 1, 2)),
    ((1, 3, 2), (2, 1, 2)),
    ((2, 1, 2, 1), (1, 2, 1, 2)),
]


def problem(rng, shape, dtype, batch=(), layout=samples.mixed):
    data = noise(rng, (*batch, COUNT), dtype), noise(rng, (*batch, *shape), dtype)
    return layout(rng, COUNT, len(shape)), *data


def test_results_come_from_poisoned_memory(backend, rng, poison):
    backend.transforms(*problem(rng, SHAPES[2], "complex64"))
    assert poison.buffers >= 4  # a table and a result for each type
    memory = HOST
    if backend.device == "cuda":
        from ungrid._frameworks.cupy import _MEMORY as memory
    assert np.isnan(backend.get(memory.empty((3,), np.dtype(np.float32), 0)[0])).all()


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize("dim", DIMENSIONS)
def test_whatever_memory_held(backend, rng, poison, dim, dtype):
    inputs = problem(rng, TILED_SHAPES[dim], dtype)
    expected = backend.everything(*inputs, tol=TOLS[dtype])
    for poison.byte in (0xFF, 0x00, 0x7F, 0x01):
        assert_same_bytes(backend.everything(*inputs, tol=TOLS[dtype]), expected, hex(poison.byte))


@pytest.mark.parametrize("slice_size", [None, 100])
@pytest.mark.parametrize("layout", [samples.uniform, samples.radial, samples.mixed, samples.equal])
@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize("dim", DIMENSIONS)
def test_one_to_eight_workers(cpu, rng, tuning, dim, dtype, layout, slice_size):
    if slice_size:
        tuning.set("ungrid._backends.cpu.layout.SLICE", slice_size)
    inputs = problem(rng, TILED_SHAPES[dim], dtype, layout=layout)
    expected = cpu.everything(*inputs, tol=TOLS[dtype], workers=1)
    tuning.thread_everything()
    for workers in range(1, 9):
        results = cpu.everything(*inputs, tol=TOLS[dtype], workers=workers)
        assert_same_bytes(results, expected, f"with {workers} workers")


@pytest.mark.parametrize("dim", DIMENSIONS)
def test_workers_at_the_shipped_thresholds(backend, rng, dim):
    shape = TILED_SHAPES[dim]
    points, values = samples.mixed(rng, 300_000, dim), noise(rng, 300_000, "complex64")
    inputs = points, values, noise(rng, shape, "complex64")
    expected = backend.transforms(*inputs, workers=1)
    for workers in (None, 3, 64):
        assert_same_bytes(backend.transforms(*inputs, workers=workers), expected, f"{workers=}")


@pytest.mark.usefixtures("threaded", "sliced")
@pytest.mark.parametrize("dim", DIMENSIONS)
def test_real_paths_on_any_workers_and_batch(backend, rng, dim):
    shape = SHAPES[dim]
    points, values, modes = problem(rng, shape, "complex64", (5,))

    def run(values, modes, **keywords):
        return (
            backend.type1(points, values.real, shape, **keywords),
            backend.type2(points, modes, real=True, **keywords),
            backend.spread(points, values.real, shape, **keywords),
            backend.interp(points, modes.real, **keywords),
        )

    expected = run(values, modes, workers=1)
    for workers, max_batch in ((2, None), (3, 1), (5, 2), (8, 3)):
        assert_same_bytes(run(values, modes, workers=workers, max_batch=max_batch), expected)
    for item in range(5):
        assert_same_bytes(run(values[item], modes[item]), tuple(x[item] for x in expected))


@pytest.mark.usefixtures("threaded", "sliced")
@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize("dim", DIMENSIONS)
def test_any_max_batch_and_alone(backend, rng, dim, dtype):
    points, values, modes = problem(rng, SHAPES[dim], dtype, (11,))
    tol = TOLS[dtype]
    expected = backend.everything(points, values, modes, tol=tol)
    for max_batch in (1, 2, 3, 4, 8, 11, 10**12):
        results = backend.everything(points, values, modes, tol=tol, max_batch=max_batch)
        assert_same_bytes(results, expected, f"{max_batch=}")
    for item in range(11):
        alone = backend.everything(points, values[item], modes[item], tol=tol)
        assert_same_bytes(alone, tuple(x[item] for x in expected), f"{item=}")


@pytest.mark.usefixtures("threaded", "sliced")
@pytest.mark.parametrize(("sets", "items"), BROADCASTS, ids=str)
@pytest.mark.parametrize("dim", DIMENSIONS)
def test_broadcast_items_are_as_alone(backend, rng, dim, sets, items):
    shape, batch, count = SHAPES[dim], np.broadcast_shapes(sets, items), 400
    points = samples.uniform(rng, count, dim, sets) * rng.choice([1, 0.01], (*sets, 1, 1))
    values, modes = (noise(rng, items + tail, "complex64") for tail in ((count,), shape))
    expected = backend.everything(points, values, modes)
    assert [x.shape for x in expected] == [(*batch, *shape), (*batch, count)] * 2
    for keywords in ({"max_batch": 1}, {"max_batch": 2, "workers": 3}, {"max_batch": 5}):
        assert_same_bytes(backend.everything(points, values, modes, **keywords), expected)

    inputs = ((points, (count, dim)), (values, (count,)), (modes, shape))
    for index in np.ndindex(batch):
        x, c, f = (np.broadcast_to(array, batch + tail)[index].copy() for array, tail in inputs)
        assert_same_bytes(backend.everything(x, c, f), tuple(y[index] for y in expected), index)
    assert_within(expected[0][index], reference.type1(x, c, shape), 1e-6)


@pytest.mark.parametrize("dim", DIMENSIONS)
def test_a_plan_gives_the_bytes_of_one_shot_calls(backend, rng, dim):
    shape, keywords = SHAPES[dim], {"norm": "ortho", "order": "fft"}
    points = samples.mixed(rng, COUNT, dim)
    plan = backend.plan(points, shape, sign=1, **keywords)
    for dtype in ("complex64", "complex128", "float32", "complex64"):
        _, values, modes = problem(rng, shape, dtype, (2,))
        expected = backend.type1(points, values, shape, sign=-1, **keywords)
        assert_same_bytes(backend.call(plan.adjoint, values), expected, dtype)
        real = dtype == "float32"
        expected = backend.type2(points, modes, sign=1, real=real, **keywords)
        assert_same_bytes(backend.call(plan.forward, modes, real=real), expected, dtype)


def test_another_process(backend):
    cases = ["1:complex64", "2:complex128", "3:complex64"]
    expected = [f"{case} {probe.digest(backend, case)}" for case in cases]
    arguments = "-m", "support.probe", backend.xp.__name__, *cases
    assert run_python(*arguments, PYTHONHASHSEED=1, UNGRID_NUM_THREADS=1).splitlines() == expected


@pytest.mark.parametrize(("dim", "dtype"), [(1, "complex64"), (2, "complex128"), (3, "complex64")])
def test_sparse_sets_that_read_one_grid(rng, dim, dtype):
    """They are merged: here in two runs of sets, whose first tile holds several merges."""
    shape, sets, count = TILED_SHAPES[dim], (2, 600, 1), 40
    points, lengths = samples.uniform(rng, count, dim, sets), rng.integers(0, count + 1, sets)
    points[..., ::2, :] = 0.01 + points[..., ::2, :] / 1e4
    points[np.arange(count) >= lengths[..., None]] = np.nan
    modes, tol = noise(rng, (2, 1, 3, *shape), dtype), TOLS[dtype]
    together = ungrid.type2(points, modes, lengths=lengths, tol=tol, workers=3)
    limited = ungrid.type2(points, modes, lengths=lengths, tol=tol, max_batch=2)
    assert_same_bytes(limited, together)
    for first in range(0, 600, 15):  # too few to be merged
        part = np.s_[:, first : first + 15]
        apart = ungrid.type2(points[part], modes, lengths=lengths[part], tol=tol, max_batch=1)
        assert_same_bytes(together[part], apart)
    length = lengths[1, -1, 0]
    exact = reference.type2(points[1, -1, 0, :length], modes[1, 0])
    assert_within(together[1, -1, :, :length], exact, 2 * tol)
