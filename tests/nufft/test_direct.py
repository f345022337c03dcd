"""ungrid's exact sums and the tests' own, against mpmath and each other."""

import itertools
import tracemalloc

import mpmath
import numpy as np
import pytest

import ungrid
from support import reference
from support.checks import assert_same_bytes, assert_within
from support.samples import DIMENSIONS, SHAPES, noise, uniform

ROUNDING = 2e-15


def wave(point, numbers):
    """exp(i k·x), correctly rounded."""
    with mpmath.workprec(1200):
        phase = mpmath.fdot(map(float, point), map(int, numbers))
        return complex(mpmath.expj(phase))


def matrix(points, shape):
    """exp(i k·x): (points, flattened modes)."""
    modes = list(itertools.product(*(range(-(n // 2), (n - 1) // 2 + 1) for n in shape)))
    return np.array([[wave(point, numbers) for numbers in modes] for point in points])


@pytest.mark.parametrize("sums", [reference, ungrid.direct], ids=["reference", "direct"])
@pytest.mark.parametrize("shape", [(17,), (4, 5), (3, 2, 4)], ids=str)
def test_against_mpmath(rng, sums, shape):
    points = uniform(rng, 12, len(shape)) * 10.0 ** np.arange(-3, 9)[:, None]
    values, modes, waves = noise(rng, 12), noise(rng, shape), matrix(points, shape)
    assert_within(sums.type1(points, values, shape).ravel(), values @ waves, ROUNDING)
    assert_within(sums.type2(points, modes), waves.conj() @ modes.ravel(), ROUNDING)


def test_reference_phases_at_any_size():
    points = np.array([0.0, -0.0, 5e-324, 1e-9, 0.7, -np.pi, 1e4, -1e30, 1.7e308])
    numbers = np.array([0, 1, -7, 5000, -1_500_000])
    exact = np.array([[wave([x], [k]) for k in numbers] for x in points])
    assert (np.abs(reference.waves(points, numbers) - exact) <= 1e-15 + 1e-18 * abs(numbers)).all()


def test_direct_phases_at_high_modes():
    result = ungrid.direct.type1([2.7], [1.0], 2_000_001)
    picks = np.array([-1_000_000, -333_333, 999_999])
    exact = np.array([wave([2.7], [k]) for k in picks])
    assert_within(result[picks + 1_000_000], exact, ROUNDING)


@pytest.mark.parametrize(
    "keywords", [{}, {"sign": 1, "order": "fft"}, {"sign": -1, "norm": "ortho"}], ids=str
)
@pytest.mark.parametrize("dim", DIMENSIONS)
def test_conventions(backend, rng, dim, keywords):
    # More points, rows and columns than a block has.
    points, shape = uniform(rng, 161, dim), {1: (301,), 2: (131, 130), 3: (12, 11, 9)}[dim]
    values, modes = noise(rng, (2, 161)), noise(rng, (2, *shape))
    first = backend.call(ungrid.direct.type1, points, values, shape, **keywords)
    second = backend.call(ungrid.direct.type2, points, modes, **keywords)
    assert_within(first, reference.type1(points, values, shape, **keywords), ROUNDING)
    assert_within(second, reference.type2(points, modes, **keywords), ROUNDING)


@pytest.mark.parametrize("order", ["centered", "fft"])
@pytest.mark.parametrize("shape", [(70, 1), (70, 1, 1), (1, 70, 1), (6, 1, 5), (5, 6, 1)], ids=str)
def test_axes_of_one_mode_keep_the_others_with_their_coordinates(rng, shape, order):
    points, modes = uniform(rng, 21, len(shape)), noise(rng, shape)
    result = ungrid.direct.type2(points, modes, order=order)
    assert_within(result, reference.type2(points, modes, order=order), ROUNDING)
    live = np.greater(shape, 1)
    assert_same_bytes(result, ungrid.direct.type2(points[:, live], modes.squeeze(), order=order))


@pytest.mark.parametrize("dtype", ["float32", "complex64", "float64", "int16"])
def test_types_are_those_of_the_fast_transforms(rng, dtype):
    points = uniform(rng, 50, 2).astype(np.float32)
    values, modes = noise(rng, 50, dtype), noise(rng, (6, 7), dtype)
    expected = np.dtype("complex64" if dtype in ("float32", "complex64") else "complex128")
    bound = max(np.finfo(expected).eps / 2, ROUNDING)
    first, second = ungrid.direct.type1(points, values, (6, 7)), ungrid.direct.type2(points, modes)
    assert first.dtype == second.dtype == expected
    assert_within(first, reference.type1(points, values, (6, 7)), bound)
    assert_within(second, reference.type2(points, modes), bound)
    assert_same_bytes(ungrid.direct.type2(points, modes, real=True), second.real)


def test_batches_and_padding(backend, rng):
    points, lengths, shape = uniform(rng, 30, 2, (3,)), np.array([30, 0, 11]), (6, 7)
    values, modes = noise(rng, (2, 3, 30)), noise(rng, (2, 1, *shape))
    padding = np.arange(30) >= lengths[:, None]
    points[padding] = values[:, padding] = np.nan
    first = backend.call(ungrid.direct.type1, points, values, shape, lengths=lengths)
    second = backend.call(ungrid.direct.type2, points, modes, lengths=lengths)
    assert not first[:, 1].any()
    assert not second[:, padding].any()
    for index in (0, 2):
        length = lengths[index]
        x, c = points[index, :length], values[:, index, :length]
        assert_within(first[:, index], reference.type1(x, c, shape), ROUNDING)
        assert_within(second[:, index, :length], reference.type2(x, modes[:, 0]), ROUNDING)


@pytest.mark.parametrize("dim", DIMENSIONS)
def test_the_same_bytes_alone_and_in_any_layout(rng, dim):
    points, shape = uniform(rng, 50, dim, (2,)), SHAPES[dim]
    values, modes = noise(rng, (2, 50)), noise(rng, (2, *shape))

    def run(points, values, modes):
        return ungrid.direct.type1(points, values, shape), ungrid.direct.type2(points, modes)

    expected = run(points, values, modes)
    assert_same_bytes(run(points[1], values[1], modes[1]), tuple(x[1] for x in expected))
    assert_same_bytes(run(*map(np.asfortranarray, (points, values, modes))), expected)


@pytest.mark.parametrize("dim", [2, 3])
def test_items_that_share_their_waves_keep_their_bytes(backend, rng, threaded, dim):
    points, shape = uniform(rng, 1100, dim), SHAPES[dim]
    values, modes = noise(rng, (5, 1100)), noise(rng, (5, *shape))

    def run(values, modes, **keywords):
        first = backend.call(ungrid.direct.type1, points, values, shape, **keywords)
        return first, backend.call(ungrid.direct.type2, points, modes, **keywords)

    expected = run(values, modes, workers=1)
    assert_within(expected[0], reference.type1(points, values, shape), 5e-15)
    assert_within(expected[1], reference.type2(points, modes), 5e-15)
    assert_same_bytes(run(values[3], modes[3]), tuple(x[3] for x in expected))
    assert_same_bytes(run(values, modes, workers=3, max_batch=2), expected)


def test_empty_and_non_finite():
    assert_same_bytes(ungrid.direct.type1([], [], 3), np.zeros(3, complex))
    assert_same_bytes(ungrid.direct.type2([1.0], np.ones(0), norm="ortho"), np.zeros(1, complex))
    assert np.isfinite(ungrid.direct.type2([1e30, 1.7e308], np.ones(5))).all()
    with pytest.raises(ValueError, match=r"points\[1, 0\] is nan"):
        ungrid.direct.type1([0.0, np.nan], [1.0, 1.0], 3)


def test_memory_is_bounded(rng):
    points, modes = uniform(rng, 8000, 3), noise(rng, (64, 64, 2))  # a dense matrix of 1 GiB
    tracemalloc.start()
    try:
        ungrid.direct.type1(points, ungrid.direct.type2(points, modes), modes.shape)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100 * 2**20
