"""Generated formulas on each device, against loops; and what the kernels promise."""

import os

import numpy as np
import pytest

from support.processes import run_python
from support.stencil_devices import Emulator
from support.stencils import Case, check_case, check_transposes
from ungrid import stencil
from ungrid._backends.compiler import jit

COMPLEX = [
    "sqrt",
    "exp",
    "expm1",
    "log",
    "log1p",
    "sin",
    "cos",
    "tan",
    "sinh",
    "cosh",
    "tanh",
    "abs",
]
pytestmark = pytest.mark.filterwarnings("ignore::ungrid.UsageWarning")  # reads may be outside


def test_generated_formulas_agree_with_loops(backend, interpreted):
    seeds = range(200 if backend.device == "cpu" else 60)
    cases = [Case(seed, rich=seed % 10 > 4) for seed in seeds]
    assert sum(check_case(case, backend) for case in cases) > 0.8 * len(cases)


def test_compiled_kernels_and_their_gradients_stay_in_bounds():
    """UNGRID_FUZZ multiplies the number of formulas."""
    script = f"""
import warnings
from support.stencils import Case, check_transposes
warnings.simplefilter("ignore")
for seed in range({2 * int(os.environ.get("UNGRID_FUZZ", 1))}):
    check_transposes(Case(seed, rich=seed % 2, long=True))
print("done")
"""
    assert run_python("-c", script, NUMBA_BOUNDSCHECK="1") == "done"


@pytest.fixture
def emulator(tmp_path, monkeypatch):
    return Emulator(tmp_path).install(monkeypatch.setattr)


def test_the_cuda_source_compiles_and_agrees_with_loops(emulator):
    from backends.test_cuda_compiling import compile_for

    for seed in range(3 * int(os.environ.get("UNGRID_FUZZ", 1))):
        check_transposes(Case(seed, rich=seed % 2 == 0, long=seed > 1))
    names = [*COMPLEX, "arcsin", "arccos", "arctan", "sign"]
    x = np.float32([0.3, 0.6])
    text = "y[i] = atan2(x[i], 2) + x[i]**1.5 + abs(x[i] + 1j) + min(x[i], 0.5) + i%2 + "
    expected = np.arctan2(x, 2) + x**1.5 + abs(x + 1j) + np.minimum(x, 0.5) + [0, 1]
    result = stencil(text + " + ".join(f"{name}(x[i])" for name in names), x=x)
    np.testing.assert_allclose(result, expected + sum(getattr(np, n)(x) for n in names), 1e-6)
    for text in [*emulator.texts][::-3]:
        assert compile_for(90, text)


def test_cuda_threads_take_several_cells_and_sums_take_several_passes(emulator, rng):
    x, n = rng.random((1030, 1040), np.float32), rng.integers(0, 70_000, 5000, np.int32)
    np.testing.assert_array_equal(stencil("y[i,j] = x[i+1,j] - x[i,j]", x=x), np.diff(x, axis=0))
    assert stencil("s = x[i,j]", x=x) == pytest.approx(x.sum(dtype=float), rel=3e-7)
    np.testing.assert_array_equal(
        stencil("y[n[i]] = 1", n=n, y=70_000), np.bincount(n, None, 70_000)
    )
    for size in 0, 5:
        with pytest.raises(ValueError, match=r"n\[0\] is"):
            stencil("y[n[i]] = 1", n=n, y=size)
    emulator.waits = False
    assert np.isnan(stencil("y[n[i]] = 1", n=n, y=5)).all()


def test_no_text_of_the_user_reaches_the_source(emulator):
    stencil("zebra[yak] = walrus[yak+vole] * 0.123", walrus=np.ones(3), vole=1)
    assert not any(
        w in t for t in emulator.texts for w in ("zebra", "yak", "walrus", "vole", ".123")
    )


def test_cuda_programs_are_laid_out(monkeypatch):
    """By the real builder, which checks each kernel's arguments against its declaration."""
    pytest.importorskip("cupy")
    from support.fake_cuda import FakeCuda
    from ungrid._frameworks import eager, programs

    driver = FakeCuda(monkeypatch.setattr)

    def run(memory, op, operands, settings):
        results, program = programs.build(op, "cuda", [*map(memory.form, operands)], settings)
        assert program.run(0, True, [256] * (len(operands) + 2)) == 0
        return [np.zeros(*results[0])]

    monkeypatch.setattr(eager.Memory, "run", run)
    stencil("y[n[i],j] = x[j,i]", x=np.ones((40, 50)), n=np.zeros(50, "i1"), y=(300, 40))
    passes = ["count_digits", "sum_counts", "scatter"] * 2
    launched = [name for name in driver.names() if not name.startswith("cu")]
    assert launched == ["copy", "formula", *passes, "find_starts", "formula", "formula", "refuse"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_vector_functions_are_within_three_units_in_the_last_place(rng, dtype):
    names, limits = ["exp", "expm1", "tanh", "log", "log1p", "sin", "cos"], np.finfo(dtype)
    edges = [0, -0.0, np.inf, -np.inf, np.nan, -1, 88.7, 709.7, -100, -740, limits.max]
    spread = [
        rng.standard_normal(9000) * 10 ** rng.uniform(*ends, 9000) for ends in [(-4, 3), (-45, 37)]
    ]
    x = np.concatenate([edges, *spread, np.arange(3000) * np.pi / 2]).astype(dtype)
    choice = "".join(f"where(f == {n}, {name}(x[i]), " for n, name in enumerate(names))
    results = stencil(f"y[f,i] = {choice}0{')' * len(names)}", x=x, f=range(len(names)))
    for name, result in zip(names, results, strict=True):
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(x.astype(np.longdouble)).astype(dtype)
        finite = np.isfinite(expected)
        np.testing.assert_array_equal(result[~finite], expected[~finite], name)
        np.testing.assert_array_max_ulp(result[finite], expected[finite], 3)


def test_complex_functions_agree_with_numpy(backend, interpreted):
    parts = [-30, -2, -0.4, -1e-3, 0, 1e-3, 0.4, 2, 30]
    z = np.add.outer(parts, 1j * np.array(parts)).ravel()
    z = np.concatenate([z, z.conj()])[np.tile(z != 0, 2)]
    forms = {f"{name}(z[i])": getattr(np, name) for name in COMPLEX}
    forms |= {
        "z[i]**(0.3-1j)": lambda z: z ** (0.3 - 1j),
        "1 / (1e200 * z[i])": lambda z: 1e-200 / z,
    }
    for text, function in forms.items():
        result = backend.call(stencil, f"y[i] = {text}", z=z)
        np.testing.assert_allclose(result, function(z), 1e-12, err_msg=text)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_functions_agree_with_numpy_at_the_ends_of_the_range(backend, dtype):
    """Unless it gives NaN, on which the libraries differ."""
    limits = np.finfo(dtype)
    edge = np.log(float(limits.max)) + 0.2
    parts = [0, 1, -2, 4 * edge, edge, -edge, 0.9 * limits.max, limits.tiny * 4, np.inf, -np.inf]
    z = np.array([complex(a, b) for a in [*parts, np.nan] for b in [*parts, np.nan]], dtype)
    forms = {f"{name}(z[i])": getattr(np, name) for name in COMPLEX if "1" not in name}
    forms["(1+2j) / z[i]"] = lambda z: (1 + 2j) / z
    if dtype == np.complex64:  # each is a kernel to compile
        forms = {text: forms[text] for text in ("exp(z[i])", "sqrt(z[i])")}
    for text, function in forms.items():
        with np.errstate(all="ignore"):
            expected = function(z)
        result, known = backend.call(stencil, f"y[i] = {text}", z=z), ~np.isnan(expected)
        known &= ~(
            np.isinf(expected) & (abs(z.imag) == limits.tiny * 4)
        )  # a finite part may be lost
        for part in np.real, np.imag:
            found, wanted = part(result[known]), part(expected[known])
            np.testing.assert_allclose(found, wanted, 30 * limits.eps, 1e-30, err_msg=text)


@pytest.mark.parametrize(
    "text", ["s = x[i,j] * x[i,j+1]", "y[j] = exp(x[i,j])", "y[i,j] = x[i+p,j-p] * x[0,p]"]
)
def test_the_bytes_are_the_same_on_any_thread_count(rng, tuning, text):
    x, seen = rng.standard_normal((1500, 130), np.float32), set()
    tuning.thread_everything()
    for count in (1, 2, 5):
        tuning.set("ungrid._backends.cpu.runtime.threads.default_workers", lambda n=count: n)
        seen.add(stencil(text, x=x, boundary="wrap").tobytes())
    assert len(seen) == 1


def test_new_sizes_and_shifts_compile_nothing():
    def call(rows, columns, taps, shift):
        x, k = np.ones((rows, columns)), np.ones(taps)
        assert stencil("y[i,j] = x[i+n,j-p] * k[p]", x=x, k=k, n=shift).max() == taps

    call(20, 30, 3, 1)
    before = jit.native.cache_info().currsize
    for sizes in (2, 40, 5, 0), (33, 17, 1, -4), (9, 99, 40, 7):
        call(*sizes)
    assert jit.native.cache_info().currsize == before


def test_a_long_sum_in_single_precision_keeps_its_digits(backend, tuning):
    x = backend.put(np.full((2**18, 16), 0.1, np.float32))
    tuning.set(f"ungrid._stencil.{backend.device}.MOST_PARTIALS", 16)  # as if it had many cells
    np.testing.assert_allclose(backend.get(stencil("y[j] = x[i,j]", x=x)), 0.1 * 2**18, 1e-6)
