"""A GPU interpolates sparse sets straight from the grid."""

import numpy as np
import pytest

import ungrid
from support import reference
from support.backends import Backend
from support.checks import assert_same_bytes, assert_within
from support.samples import noise, uniform

pytestmark = pytest.mark.gpu
SHAPES = [(37, 50), (700, 3), (20, 9, 31), (2, 3, 2)]


@pytest.fixture
def gpu(tuning):
    tuning.set("ungrid._backends.cuda.prices.SPARSE_CELLS", 0)
    return Backend("cupy")


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize(("dtype", "tol"), [("F", 1e-2), ("F", 1e-6), ("D", 1e-12)])
def test_sets_that_read_the_same_modes(gpu, rng, shape, dtype, tol):
    points, lengths = uniform(rng, 150, len(shape), (2, 3, 1)), rng.integers(90, 150, (2, 3, 1))
    points[np.arange(150) >= lengths[..., None]] = np.nan
    modes = noise(rng, (2, 1, 2, *shape), dtype)
    values = gpu.type2(points, modes, lengths=lengths, tol=tol)
    for pair, number in np.ndindex(2, 3):
        x, n, own = points[pair, number, 0], lengths[pair, number, 0], values[pair, number]
        assert_within(own[:, :n], reference.type2(x[:n], modes[pair, 0]), tol)
        assert not own[:, n:].any()
    assert_same_bytes(own[1], gpu.type2(x, modes[1, 0, 1], lengths=n, tol=tol))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_real_grid_is_read_as_on_the_cpu(gpu, rng, shape):
    points, grid = uniform(rng, 150, len(shape)), noise(rng, shape, "f")
    assert_within(gpu.interp(points, grid), ungrid.interp(points, grid), 1e-6)
