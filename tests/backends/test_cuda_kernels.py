"""The GPU's kernels that small calls on this card would not reach, or only for some items."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import reference
from support.backends import Backend
from support.checks import assert_accurate, assert_same_bytes, assert_within
from support.samples import SHAPES, noise, uniform
from support.tuning import Tuning

pytestmark = pytest.mark.gpu

CUDA = "ungrid._backends.cuda"
# Narrow windows, the widest whose planes fit one product, and wider ones.
TOLS = [("complex64", 1e-2), ("complex64", 1e-6), ("complex128", 1e-7), ("complex128", 1e-13)]


@pytest.fixture
def gpu():
    return Backend("cupy")


@pytest.mark.parametrize(("dtype", "tol"), TOLS)
@pytest.mark.parametrize("dim", [2, 3])
def test_spreading_without_tensor_cores(gpu, rng, tuning, dim, dtype, tol):
    tuning.set(f"{CUDA}.spread.suits_tensor_cores", lambda variant: False)
    points = uniform(rng, 6000, dim)
    points[::2] *= 0.01
    assert_accurate(gpu, rng, points, SHAPES[dim], dtype, tol=tol, batch=(2,))


@pytest.mark.parametrize(("dtype", "tol"), TOLS)
@pytest.mark.parametrize("dim", [1, 2, 3])
def test_items_of_a_bundle_have_their_own_bytes_and_their_own_nan(gpu, rng, dim, dtype, tol):
    plan = gpu.plan(uniform(rng, 3000, dim, (2,)), SHAPES[dim], tol=tol)
    for apply, shape in (plan.adjoint, (3000,)), (plan.forward, SHAPES[dim]):
        data = gpu.put(noise(rng, (7, 1, *shape), dtype))
        data[1] = np.nan
        alone = np.stack([apply(item).get() for item in data])
        for items in 3, 7:  # the last bundle is short
            together = apply(data[:items]).get()
            assert np.isnan(together[1]).all()
            assert_same_bytes(np.delete(together, 1, 0), np.delete(alone[:items], 1, 0))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("dim", [2, 3])
@settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(data=st.data())
def test_our_own_fft_of_any_shape(dim, dtype, data):
    shape = data.draw(st.tuples(*[st.integers(16, 70 if dim == 2 else 27)] * dim))
    keywords = {
        "sign": data.draw(st.sampled_from([-1, 1])),
        "order": data.draw(st.sampled_from(["centered", "fft"])),
        "norm": data.draw(st.sampled_from([None, "ortho"])),
    }
    rng = np.random.default_rng(0)
    with Tuning() as tuning:
        tuning.set(f"{CUDA}.layout._OWN_FFT_CELLS", 0)
        tuning.set(f"{CUDA}.steps.Steps.transform", None)  # cuFFT
        points, gpu = uniform(rng, 300, dim), Backend("cupy")
        assert_accurate(gpu, rng, points, shape, dtype, batch=(2,), oversampling=2, **keywords)


@pytest.mark.parametrize("shape", [(335, 128), (1000, 37), (40, 1024), (50, 31, 35)], ids=str)
@pytest.mark.parametrize(("dtype", "tol"), [("complex64", 1e-6), ("complex128", 1e-13)])
def test_our_own_fft_of_long_axes_alone_and_in_a_batch(gpu, rng, tuning, shape, dtype, tol):
    tuning.set(f"{CUDA}.steps.Steps.transform", None)
    points, values = uniform(rng, 200, len(shape)), noise(rng, (9, 200), dtype)
    plan = gpu.plan(points, shape, tol=tol, oversampling=2)
    modes = plan.adjoint(gpu.put(values))
    assert_within(modes[8].get(), reference.type1(points, values[8], shape), tol)
    assert_same_bytes(plan.adjoint(gpu.put(values[8])).get(), modes[8].get())
    back = plan.forward(modes)[8].get()
    assert_within(back, reference.type2(points, modes[8].get()), tol)
    assert_same_bytes(plan.forward(modes[8]).get(), back)


@pytest.mark.parametrize(("dim", "count"), [(1, 40_000), (2, 701), (3, 90_000)])
def test_a_warp_cuts_the_slices_that_a_thread_does(gpu, rng, tuning, dim, count):
    points, tables = uniform(rng, count, dim) ** 3 / 10, []
    for few in 0, 2**30:
        tuning.set(f"{CUDA}.sort._FEW_SLICES", few)
        tables.append(gpu.plan(points, SHAPES[dim])._table.get())
    assert_same_bytes(*tables)
