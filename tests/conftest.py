import gc
import math
import os
import re

# The reference's matrix products would otherwise start a pool of every core in each test process.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# JAX would otherwise take most of a GPU's memory from the other libraries in the process.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")

import numpy as np
import pytest

from support.backends import Backend, why_no_gpu
from support.poison import Poison
from support.stencil_devices import Interpreter
from support.tuning import Tuning

# Those that start processes, compile for other targets, or sweep a framework's derivatives.
SLOW = re.compile(
    r"""backends/test_(cuda_compiling|hazards_compiling|hazards_tiles|portability)
    | cli/test_fuzz
    | gradients/test_(?!gradients.py::test_first_order)
    | frameworks/test_(dask_cluster|jax_arguments|jax_devices|tensorflow_s|torch_compile)
    | stencil/test_stencil_(fuzz|kernels|large) | frameworks/test_stencil_
    | nufft/test_hazards_(everywhere|points)
    | project/test_(benchmarks|docs|example|packaging|soak|torch_example)""",
    re.VERBOSE,
)


@pytest.hookimpl(tryfirst=True)  # before -m picks by the marks
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW.search(item.nodeid):
            item.add_marker(pytest.mark.slow)
        if item.get_closest_marker("gpu") and (reason := why_no_gpu()):
            item.add_marker(pytest.mark.skip(reason=reason))


def pytest_collection_finish():
    # Else the collector spends a tenth of the run walking three frameworks and every test.
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(params=["numpy", pytest.param("cupy", marks=pytest.mark.gpu)])
def backend(request):
    """Runs a test once for each array library."""
    return Backend(request.param)


@pytest.fixture
def cpu():
    return Backend("numpy")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True)
def poison(request, monkeypatch):
    """Every buffer starts as NaN, in every test."""
    poison = Poison()
    poison.install("cuda" if request.node.get_closest_marker("gpu") else "cpu", monkeypatch.setattr)
    return poison


@pytest.fixture(autouse=True)
def no_shortcuts(monkeypatch):
    """Small tests stand for large calls: every axis gets a fine grid, stacks run by plane, and each
    size reaches the kernels as it is, whatever ran before. See also `Tuning.borrow_at_once`.
    """
    monkeypatch.setattr("ungrid._engine.methods.MAY_SUM", False)
    monkeypatch.setattr("ungrid._backends.cuda.prices.stack_time", lambda *_: 0)
    monkeypatch.setattr("ungrid._backends.cuda.prices.SPARSE_CELLS", math.inf)
    monkeypatch.setattr("ungrid._frameworks.borrowing._OWN_SIZES", math.inf)


@pytest.fixture
def tuning():
    """Changes the constants that programs are built from."""
    with Tuning() as tuning:
        yield tuning


@pytest.fixture
def shortcuts(request, no_shortcuts, tuning):
    """Few points and short axes are summed exactly, as they are for users.

    JAX and TensorFlow keep what they have built, so tests of theirs need a `tol` of their own.
    """
    tuning.set("ungrid._engine.methods.MAY_SUM", True)
    if request.node.get_closest_marker("gpu"):
        tuning.sum_what_the_cpu_does()


@pytest.fixture
def threaded(request, tuning):
    """Any input takes the CPU's threaded path. That changes no bytes."""
    if not request.node.get_closest_marker("gpu"):
        tuning.thread_everything()


@pytest.fixture
def interpreted(request, monkeypatch):
    """Eager stencils on the CPU run as Python, for tests of too many formulas to compile."""
    if not request.node.get_closest_marker("gpu"):
        Interpreter().install(monkeypatch.setattr)


@pytest.fixture
def sliced(backend, tuning):
    """The CPU cuts even mildly crowded tiles into slices. That changes the order of additions."""
    if backend.device == "cpu":
        tuning.set("ungrid._backends.cpu.layout.SLICE", 100)
