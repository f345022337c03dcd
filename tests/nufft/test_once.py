"""A large one-shot call of one item sorts in passing, and holds less of its table."""

import sys

import numpy as np
import pytest

import ungrid
from support import samples
from support.checks import assert_same_bytes
from support.processes import run_python
from support.samples import TOLS, noise
from ungrid._frameworks import programs
from ungrid._frameworks.transforms import SORT

# Odd, and large enough that its halves have the records of a large set.
COUNT = 20_001


@pytest.fixture
def in_passing(tuning):
    tuning.set("ungrid._engine.sizes._MANY_POINTS", COUNT)
    tuning.thread_everything()


@pytest.mark.usefixtures("in_passing")
@pytest.mark.parametrize(
    ("shape", "dtype", "real"),
    [
        ((9001,), "complex128", False),
        ((9001,), "complex64", True),
        ((80, 75), "complex128", False),
        ((20, 17, 18), "complex64", False),
    ],
    ids=str,
)
def test_it_gives_the_bytes_of_a_plan(rng, shape, dtype, real):
    points, tol = samples.mixed(rng, COUNT, len(shape)), TOLS[dtype]
    values, modes = noise(rng, COUNT, dtype), noise(rng, shape, dtype)
    values = values.real if real else values
    first = ungrid.type1(points, values, shape, tol=tol, workers=3)
    second = ungrid.type2(points, modes, real=real, tol=tol, workers=3)
    assert all(key[0] is not SORT for key in programs._prepared)
    plan = ungrid.Plan(points, shape, tol=tol)
    assert_same_bytes((first, second), (plan.adjoint(values), plan.forward(modes, real=real)))


@pytest.mark.usefixtures("in_passing")
def test_it_names_a_bad_point_and_gives_the_sort_s_warning(rng):
    points, modes = samples.uniform(rng, COUNT, 2), noise(rng, (80, 75))
    with pytest.warns(ungrid.AccuracyWarning, match="cannot reach"):
        ungrid.type2(points, modes, tol=1e-13, oversampling=1.1)
    points[-2, 1] = np.nan
    with pytest.raises(ValueError, match=rf"points\[{COUNT - 2}, 1\] is nan"):
        ungrid.type2(points, modes)
    with pytest.raises(ValueError, match=rf"points\[{COUNT - 2}, 1\] is nan"):
        ungrid.type1(points, np.ones(COUNT), modes.shape)


PEAKS = """
import functools, re, numpy as np, ungrid

def peak(work):
    work()
    ungrid._backends.cpu.runtime.memory.drop_spare()
    open("/proc/self/clear_refs", "w").write("5")
    mark = lambda: int(re.findall(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[0])
    before = mark()
    work()
    return mark() - before

points = np.random.default_rng(0).uniform(-3, 3, (1 << 22, 1))
values = np.ones(len(points), np.complex64)
for call in (ungrid.type2, functools.partial(ungrid.type1, shape=len(points))):
    print(*[peak(lambda: call(x, values, tol=1e-3, workers=1)) for x in (points, points[None])])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It reads the peak from /proc.")
def test_it_takes_less_memory_than_with_a_table():
    """The table has 32 MiB. Sets with a batch axis keep theirs."""
    for line in run_python("-c", PEAKS).splitlines():
        in_passing, tabled = map(int, line.split())  # KiB
        assert in_passing < tabled - 12 * 1024
