"""The window of tensorflow-nufft, as a table and in the backends. Needs no TensorFlow."""

import numpy as np
import pytest

from support.checks import assert_within
from support.samples import noise, uniform
from support.semicircle import semicircle
from ungrid._base.operation import Operation
from ungrid._nufft.call import call
from ungrid._parameters.foreign import foreign_window, tol_for_width


@pytest.mark.parametrize("width", range(2, 17))
def test_the_table_is_far_closer_to_the_formula_than_its_tolerance(width):
    offsets = np.linspace(-1, 1, 201)[1:-1]
    # On 32 cells, these points have cell 0 as their first.
    points = (width / 2 - (offsets + 1) / 2) * np.pi / 16 - np.pi
    expected = semicircle(points, 32, width)[:, :width]
    bound = max(tol_for_width(width) / 100, 1e-14)
    assert_within(foreign_window("semicircle", width, 2).weights(offsets), expected, bound)


@pytest.mark.parametrize("to_grid", [True, False])
def test_the_largest_table_on_odd_and_small_axes(backend, rng, to_grid):
    shape, points = (5, 18, 21), uniform(rng, 40, 3)
    axes = [semicircle(points[:, axis], size, 16) for axis, size in enumerate(shape)]
    source = noise(rng, 40 if to_grid else shape)
    expected = np.einsum(f"ja,jb,jc,{'j->abc' if to_grid else 'abc->j'}", *axes, source)
    operation = Operation("semicircle", to_grid, tol_for_width(16))
    result = backend.call(lambda x, s: call(operation, x, "source", s, None, shape), points, source)
    assert_within(result, expected, 1e-13)
