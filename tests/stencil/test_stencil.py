"""Stencils on NumPy and CuPy: values, ranges, types, memory and errors."""

import inspect
import itertools
import os
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.processes import run_python
from support.stencils import BOUNDARIES
from ungrid import stencil

X = np.array([1.0, 2.0, 4.0, 8.0, 16.0])
K = np.array([1.0, 10.0, 100.0])


def assert_alike(result, expected):
    result, expected = np.asarray(result), np.asarray(expected)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(result, expected)


@pytest.mark.parametrize(
    ("text", "boundary", "expected"),
    [
        ("y[i] = x[i+1]", "valid", X[1:]),
        ("y[i] = x[i-1] + x[i+1]", "valid", X[:-2] + X[2:]),
        ("y[i] = x[4-i]", "valid", X[::-1]),
        ("y[i] = x[-i]", "wrap", X[[0, 4, 3, 2, 1]]),
        ("y[i] = (x[i+1] - 1) * x[i+1] + x[i+5]", "wrap", np.roll((X - 1) * X, -1) + X),
        ("y[i] = x[2*i+1]", "clamp", X[[1, 3, 4]]),
        ("y[i] = x[i] - x[-1] * x[0]", "zero", X - 16),
        ("y[i] = x[i+10000000001] + x[i-1]", "wrap", np.roll(X, -1) + np.roll(X, 1)),
        ("y[i] = x[i+p] * k[p]", "valid", np.correlate(X, K)),
        ("y[i] = x[i-p] * k[p]", "valid", np.convolve(X, K, "valid")),
        ("y[i] = x[i+p-1] * k[p]", "zero", np.correlate(X, K, "same")),
        ("y[i] = x[i+p] * k[p] * x[i]", "valid", np.correlate(X, K) * X[:3]),
        ("s = x[i+p] * k[p] * x[i]", "valid", np.correlate(X, K) @ X[:3]),
        ("y[p] = x[i+p] * k[p] * x[i]", "valid", np.correlate(X, X[:3]) * K),
        ("y[i] = x[i+9] * x[i]", "valid", X[:0]),
        ("y[i] = 2**x[i] * x[i]**-2 + x[i]**0.5 * pi", "valid", 2**X / X**2 + X**0.5 * np.pi),
    ],
)
def test_conventions(interpreted, text, boundary, expected):
    arrays = {"x": X, "k": K} if "k[" in text else {"x": X}
    assert_alike(stencil(text, boundary=boundary, **arrays), expected)


@pytest.mark.parametrize(
    ("text", "equation", "shapes"),
    [
        ("y[i,j] = a[i,k] * b[k,j]", "ik,kj->ij", [(3, 4), (4, 5)]),
        ("y[...,j,i] = a[...,i,k] * b[k,j]", "...ik,kj->...ji", [(2, 3, 4), (4, 5)]),
        ("y[...,i] = a[...,i,k] * b[...,k]", "...ik,...k->...i", [(2, 1, 3, 4), (5, 4)]),
        ("y = a[i,j] * b[j,k] * c[k,i]", "ij,jk,ki->", [(3, 4), (4, 5), (5, 3)]),
        ("y[i,j] = a[i] * b[j] * c", "i,j,->ij", [(3,), (4,), ()]),
        ("y[i] = a[i,i,j]", "iij->i", [(3, 3, 2)]),
        ("y[i,j] = a[i,k] * b[k,j]", "ik,kj->ij", [(3, 0), (0, 5)]),
    ],
)
def test_contractions(backend, interpreted, rng, text, equation, shapes):
    arrays = dict(zip("abc", map(rng.standard_normal, shapes), strict=False))
    arrays["a"] = arrays["a"] * (1 + 2j)
    result = stencil(text, **{name: backend.put(np.asarray(a)) for name, a in arrays.items()})
    expected = np.einsum(equation, *arrays.values())
    assert_alike(backend.get(backend.xp.asarray(result)), expected)


@pytest.mark.parametrize("dtype", ["f4", "c16"])
@pytest.mark.parametrize("equation", ["ik,kj->ij", "ik,jk->ji", "ki,k->i", "ik,kj->", "ikj,jk->i"])
def test_a_contraction_has_the_same_bytes_alone_and_in_a_batch(rng, monkeypatch, equation, dtype):
    monkeypatch.setattr("ungrid._frameworks.einsum._PIECE", 2**13)
    terms = equation.replace("->", ",").split(",")
    text = "c[{2}] = a[{0}] * b[{1}]".format(*[",".join(["...", *term]) for term in terms])
    for sizes in itertools.product([1, 13], [1, 5], [1, 7, 60, 9000]):
        shapes = [
            [40 if max(sizes) < 99 else 2, *[sizes["ijk".index(n)] for n in t]] for t in terms
        ]
        a, b = (rng.random((*shape, 2)).view(complex)[..., 0] for shape in shapes[:2])
        a, b = (x.astype(dtype) if dtype == "c16" else x.real.astype(dtype) for x in (a, b))
        whole, alone = stencil(text, a=a, b=b), stencil(text, a=a[1], b=b[1])
        assert whole[1].tobytes() == alone.tobytes() == stencil(text, a=a, b=b[1])[1].tobytes()
        expected = np.einsum("z{},z{}->z{}".format(*terms), a, b, dtype=complex)
        np.testing.assert_allclose(whole, expected, rtol=200 * np.finfo(dtype).eps)


@pytest.mark.skipif(os.name != "posix", reason="needs interval timers")
def test_ctrl_c_stops_a_contraction_of_an_hour():
    script = """
import signal, numpy as np, ungrid
a = np.zeros((20_000, 20_000), np.float32)
signal.signal(signal.SIGALRM, signal.default_int_handler)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    ungrid.stencil("c[i,j] = a[i,k] * a[k,j]", a=a)
except KeyboardInterrupt:
    print("stopped")
"""
    assert run_python("-c", script) == "stopped"


def test_a_contraction_of_hundreds_of_factors():
    group = "(" + "*".join(["x[i]", "x[j]"] * 10) + ")"
    x = 1 + X / 1000
    assert stencil("s = " + "*".join([group] * 30), x=x) == pytest.approx((x**300).sum() ** 2)


def test_a_short_output_of_a_long_sum(rng):
    a, d = rng.standard_normal(50_002), rng.standard_normal(50_000)
    np.testing.assert_allclose(stencil("g[p] = a[i+p] * d[i]", a=a, d=d), np.correlate(a, d))


@pytest.mark.parametrize(
    "text",
    ["y[i,j] = x[i,j]", "y[j,i] = real(x[i,j+1])", "y[i] = x[0,1-i]**1", "y[...] = imag(x[...])"],
)
def test_the_result_is_a_new_array(text):
    for x in (np.ones((2, 3)), np.ones((2, 3), complex)):
        assert not np.shares_memory(stencil(text, x=x), x)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("shape", [(9, 71, 131), (50, 1, 3), (3, 1, 1), (20, 13, 11), (2, 9, 8193)])
def test_an_item_has_the_same_sum_alone_and_in_a_batch(backend, rng, shape, dtype):
    real, imag = rng.random((2, *shape))
    x = (real + 1j * imag if dtype[0] == "c" else real).astype(dtype)
    text, placed = "s[...] = x[...,i,j]", backend.put(x)
    whole = backend.get(stencil(text, x=placed))
    np.testing.assert_allclose(whole, x.sum((1, 2), complex), rtol=20 * np.finfo(dtype).eps)
    assert whole.tolist() == [stencil(text, x=item).item() for item in placed]
    assert stencil(text, x=placed[:0]).shape == (0,)
    assert stencil("s = x[...,i,j]", x=placed[:0]) == 0


@pytest.mark.parametrize(
    "text", ["s[...] = abs2(x[...,i,j] - x[...,i,j+1])", "y[...,i] = x[...,i,j] * x[...,0,j]"]
)
def test_any_layout_gives_the_same_bytes(rng, text):
    x = rng.standard_normal((3, 70, 90), np.float32)
    expected, backwards = stencil(text, x=x).tobytes(), np.flip(np.flip(x).copy())
    for given in (np.asfortranarray(x), x.astype(">f4"), backwards, x.repeat(2, 2)[..., ::2]):
        assert stencil(text, x=given).tobytes() == expected


@pytest.mark.parametrize("shift", [1, -2, 4, 20])
def test_a_periodic_shift_along_one_axis(backend, interpreted, shift):
    x = np.arange(40.0).reshape(2, 4, 5)
    for axis, place in [(1, f"i+{shift},j"), (2, f"i,j+{shift}")]:
        result = stencil(f"y[...,i,j] = x[...,{place}]", x=backend.put(x), boundary="wrap")
        np.testing.assert_array_equal(backend.get(result), np.roll(x, -shift, axis))


def test_a_repeated_call_sees_what_has_changed(backend):
    calls = [(X, 2.0), (2 * X, 3.0), (X, 2j), (K, 2.0), (X.astype("f4"), 2.0), (X, 2**70)]
    for x, c in calls * 2:
        for boundary, moved in [("valid", x[1:]), ("wrap", np.roll(x, -1))]:
            result = stencil("y[i] = x[i+1] * c", x=backend.put(x), c=c, boundary=boundary)
            np.testing.assert_array_equal(backend.get(result), moved * (1.0 * c), strict=True)
    for names in ("ab", "ba"):
        arrays = {name: backend.put({"a": X, "b": 2 * X}[name]) for name in names}
        np.testing.assert_array_equal(backend.get(stencil("y[i] = b[i] - a[i]", **arrays)), X)


def test_many_sizes_from_eight_threads(backend):
    def run(size):
        return stencil("s = x[i+1] - x[i]", x=backend.xp.arange(size + 1.0)).item()

    sizes = [*range(150)] * 2  # more than the caches hold
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(run, sizes)) == sizes


def peak(text, **keywords):
    stencil(text, **keywords)
    tracemalloc.start()
    try:
        return stencil(text, **keywords), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_does_not_grow_with_the_taps(rng):
    a = rng.standard_normal((200, 200))
    for boundary in BOUNDARIES[:2]:
        text = "y[i,j] = abs(a[i+p,j+q] - k[p,q])"
        assert peak(text, a=a, k=np.ones((11, 11)), boundary=boundary)[1] < 5 * a.nbytes
    u, v = rng.standard_normal((2, 2000))
    nearest, used = peak("y[i] = abs(u[i] - v[j])", u=u, v=v, reduce="min")
    assert used < u.nbytes * v.size / 4
    np.testing.assert_array_equal(nearest, np.abs(u[:, None] - v).min(1))


@pytest.mark.parametrize(
    ("text", "marked", "words"),
    [
        ("y[i] = x[i] + __import__(x)", "__import__", "no function"),
        ("y[i] = x[i].real", "x[i].real", "only arrays"),
        ("é[i] = x[i] + w[i]", "w[i]", "not given"),
        ("y[i] = x[i] * reduce[i]", "reduce[i]", "another name"),
        ("y[i] = x[i*i]", "i*i", "sum of integers"),
        ("y[i] = x[i+0.5]", "0.5", "sum of integers"),
        ("y[i] = x[1:]", "1:", "sum of integers"),
        ("y[i] = x[i] # + 1", "#", "not allowed"),
        ("y[i] = x[i] * 9**9**9", "9**9**9", "finite"),
        ("y[i] = x[i] + 1/0", "1/0", "finite"),
        ("y[i] = sin(x[i], 1)", "sin(x[i], 1)", "one argument"),
        ("y[i] = max(1j * x[i], 0)", "max(1j * x[i], 0)", "real numbers"),
        ("y[i+1] = x[i]", "y[i+1]", "bare"),
        ("y[i,i] = x[i]", "y[i,i]", "distinct"),
        ("y[i,j] = x[i]", "y[i,j]", "no range"),
        ("y[i] += x[i]", "y[i] += x[i]", "one assignment"),
        ("y[i] = x[i,j]", "x[i,j]", "shape"),
        ("y[i] = x[i] + x[5]", "x[5]", "outside"),
        ("y[i] = x[i+p]", "x[i+p]", "told apart"),
        ("y[i] = x[i] * k[i]", "k[i]", "5 values in x but 3 in k"),
        ("y[...] = x[...] * k[...]", "k[...]", "broadcast"),
    ],
)
def test_errors_mark_the_place(text, marked, words):
    with pytest.raises(ValueError, match=words) as caught:
        stencil(text, **({"x": X, "k": K} if "k[" in text else {"x": X}))
    *_, shown, marks = str(caught.value).splitlines()
    assert shown[marks.index("^") : len(marks)] == marked


@pytest.mark.parametrize(
    ("text", "keywords", "words"),
    [
        ("y[i] = x[i]" + " + x[i]" * 1000, {}, "characters"),
        ("y[i] = " + "-" * 4000 + "x[i]", {}, "nested"),
        ("y[i] = x[" + "-" * 200 + "i]", {}, "nested"),
        ("y[i] = " + "(" * 1000 + "x[i]" + ")" * 1000, {}, "nested"),
        ("y[i] = x[i] * " + "9" * 400, {}, "finite"),
        ("y[i] = x[i+" + "9" * 400 + "]", {}, "limited"),
        ("y[i] = x[i] + x[1000000000*i]", {"boundary": "wrap"}, "smaller stride"),
        ("y[i] = x[i]", {"boundry": 1}, "boundry was given"),
        ("y[i] = x[i]", {"boundary": "same"}, "boundary must be"),
        ("y[i] = x[i]", {"reduce": None}, "reduce must be"),
        ("y = 1j * x[i]", {"reduce": "max"}, "real numbers"),
    ],
    ids=range(11),
)
def test_limits_and_bad_keywords(text, keywords, words):
    with pytest.raises(ValueError, match=words):
        stencil(text, **{"x": X} | keywords)


def test_wrong_types():
    with pytest.raises(TypeError, match="expression must be a string"):
        stencil(b"y[i] = x[i]", x=X)
    with pytest.raises(TypeError, match="'x' must be an array of numbers"):
        stencil("y[i] = x[i]", x=None)
    with pytest.raises(ValueError, match="c is an integer beyond"):
        stencil("y[i] = x[i] * c", x=X, c=10**400)


def test_a_caller_deep_in_the_stack_gets_no_recursion_error():
    def descend(levels):
        return descend(levels - 1) if levels else stencil("y[i] = " + "-" * 149 + "x[i]", x=X)

    with pytest.raises(ValueError, match="nested too deeply"):
        descend(sys.getrecursionlimit() - len(inspect.stack(0)) - 100)


@pytest.mark.parametrize("char", "fD")
def test_the_cuda_sum_compiles(char):
    from backends.test_cuda_compiling import compile_for

    from ungrid._backends.cuda import source

    assert set(compile_for(75, source.sums(char))) == {"sum_pieces"}


def test_a_repeated_call_heeds_what_its_signature_does_not_hold(rng):
    x, n = rng.random((5, 4), np.float32), np.array([2, 0])
    for given, c in (
        (x, 0.5),
        (x + 1, 3.0),
        (np.asfortranarray(x), -2.0),
        (x, 1e300),
        (x, 2),
        (x, 3),
    ):
        with np.errstate(over="ignore"):
            expected = given[n] * np.float32(c)
        np.testing.assert_array_equal(
            stencil("y[k,j] = x[n[k],j] * c", x=given, n=n, c=c), expected
        )
    with pytest.raises(ValueError, match=r"n\[0\] is 5"):
        stencil("y[k,j] = x[n[k],j] * c", x=x, n=n + 3, c=0.5)
    assert [type(stencil("s = x[i,j]", x=x)) for _ in range(2)] == [np.float32] * 2
