"""The core assumes neither x86 nor Linux. test_hazards_compiling.py runs its 128-bit vectors."""

import re
from pathlib import Path

import pytest
from llvmlite import binding

import ungrid
from support import probe
from support.processes import run_python

PACKAGE = Path(ungrid.__file__).parent
CASE = "1:complex64"
KERNEL = re.compile(r"^def (\w+)\(\s*\w+: \w+(?:\[[^]]+\])?,\s*worker: Worker", re.MULTILINE)
# Other libraries look at the system as they load, so they go first and see the true one.
AS_ON_WINDOWS = f"""
import concurrent.futures.thread, ctypes.util, os, sys
import numba, numpy.random, mpmath
numba.njit(lambda: 0)()

# Windows's C library, with a harmless function in place of the one that only it has.
ucrt, load = ctypes.PyDLL(ctypes.util.find_library("m")), ctypes.PyDLL
ucrt._controlfp = ucrt.fegetround
ctypes.PyDLL = lambda name: ucrt if name == "ucrtbase" else load(name)

for name in "fork", "register_at_fork", "sched_getaffinity", "sysconf":
    if hasattr(os, name):
        delattr(os, name)
sys.modules["resource"], sys.platform = None, "win32"

import ungrid
from support import probe

probe.main("numpy", {CASE!r})
assert ungrid.type1([0.0], [1.0], 2**21).shape == (2**21,)  # enough to ask for the memory's size
"""


def test_every_kernel_compiles_for_arm(tmp_path):
    binding.initialize_all_targets()
    try:
        binding.Target.from_triple("aarch64-unknown-linux-gnu")
    except RuntimeError:
        pytest.skip("this llvmlite has no AArch64 target")
    target = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_OPT": 0}
    output = run_python("-m", "support.arm", NUMBA_CACHE_DIR=tmp_path, **target)
    kernels = {name: set(mnemonics) for name, *mnemonics in map(str.split, output.splitlines())}

    # A kernel is a function whose second parameter is the worker.
    written = {
        ".".join((*path.relative_to(PACKAGE.parent).with_suffix("").parts, name))
        for path in PACKAGE.rglob("*.py")
        for name in KERNEL.findall(path.read_text(encoding="utf-8"))
    }
    assert len(written) > 20 and not written - set(kernels), "see support.arm.use_every_kernel"
    # The runner's counters have acquire and release ordering.
    assert "ldar" in kernels["ungrid._backends.cpu.runtime.worker.wait"]
    assert "fmla" in kernels["ungrid._backends.cpu.spread._spread"]  # NEON's fused multiply-add


def test_a_transform_needs_no_posix_call(cpu):
    assert run_python("-c", AS_ON_WINDOWS) == f"{CASE} {probe.digest(cpu, CASE)}"
