"""Gather, scatter, ranges, shifts, comparisons and boundaries, against NumPy."""

import re
import tracemalloc

import numpy as np
import pytest

from support.processes import ROOT
from ungrid import UsageWarning, stencil

X = np.array([1.0, -2.0, 4.0, -8.0, 16.0])
FAR = range(2**30, 2**30 + 2)
M = np.arange(15.0).reshape(3, 5) ** 2
N = np.array([3, 0, 3, 1])
R = np.arange(5)


@pytest.mark.parametrize(
    ("text", "keywords", "expected"),
    [
        ("y[k] = x[n[k]]", {"x": X, "n": N}, X[N]),
        ("y[k] = x[n[n[k]]] * n[k]", {"x": X, "n": N.astype("u1")}, X[N[N]] * N),
        ("y[i] = m[i,n[k]] * x[k+1]", {"m": M, "x": X, "n": N}, M[:, N] @ X[1:]),
        ("y[...] = m[...,n[...]]", {"m": M, "n": N[:3]}, M[R[:3], N[:3]]),
        ("y[i,k] = x[i+n[k]]", {"x": X, "n": N, "i": range(2)}, X[R[:2, None] + N]),
        ("y[i] = x[i+n]", {"x": X, "n": np.array(2), "boundary": "wrap"}, np.roll(X, -2)),
        ("y[n[k]] = x[k+1]", {"x": X, "n": N, "y": (6,)}, np.bincount(N, X[1:], 6)),
        ("y[n[k]] = 1", {"n": N, "y": 5}, np.bincount(N, None, 5) * 1.0),
        ("y[n[k]] = x[k+1]", {"x": X, "n": N, "y": 4, "reduce": "max"}, [4, 16, -np.inf, -2]),
        ("y[n[k]] = x[k+1]", {"x": X, "n": N, "y": 4, "reduce": "prod"}, [4.0, 16, 1, 16]),
        ("y[n[k]] = x[k+1]", {"x": X, "n": N, "y": 2, "boundary": "zero"}, [4.0, 16]),
        ("y[i+p] = x[i] * n[p]", {"x": X, "n": N, "y": 8}, np.convolve(X, N)),
        ("y[i,i] = x[i]", {"x": X, "y": (5, 5)}, np.diag(X)),
        ("y[0,j] = m[i,j]", {"m": M}, M.sum(0, keepdims=True)),
        ("y[i,0] = m[i,j] * x[j]", {"m": M, "x": X}, M @ X[:, None]),
        ("y[i,j] = x[i+j]", {"x": X, "j": range(4)}, X[R[:2, None] + R[:4]]),
        ("y[i] = x[i+p] * p", {"x": X, "p": range(-1, 2)}, X[2:] - X[:-2]),
        ("y[i] = x[i]", {"x": X, "i": range(4, -1, -2)}, X[::-2]),
        ("y[i,j] = 1 / (1 + i**2)", {"i": range(-1, 2), "j": range(1)}, [[0.5], [1], [0.5]]),
        ("y[k] = x[t] * exp(-2j*pi*k*t/5)", {"x": X, "k": range(5)}, np.fft.fft(X)),
        ("y[i] = x[i//2]", {"x": X}, X.repeat(2)),
        ("y[i] = x[(7-i)//2]", {"x": X}, X[:4].repeat(2)[::-1]),
        ("y[i] = x[i//n] * (i%n)", {"x": X, "n": 2}, np.kron(X, [0, 1])),
        ("y[i] = x[(i+3)%5] + x[i]", {"x": X}, np.roll(X, -3) + X),
        ("y[i] = x[i] * (i%n < n-1)", {"x": X, "n": 3}, X * [1, 1, 0, 1, 1]),
        ("y[i] = x[i] * r[i]", {"x": X, "r": range(5)}, X * R),
        ("y[i] = x[i+n] * n", {"x": X, "n": 2}, X[2:] * 2),
        ("y[i] = x[n*i] - x[-n]", {"x": X, "n": np.int64(2)}, X[::2] - X[-2]),
        ("y[k] = k[k] * x[i] * i", {"x": X, "k": X, "i": 2.0}, X * X.sum() * 2),
        ("y[i] = where(x[i] > 0, x[i+n], x[i//2])", {"x": X, "n": 2}, [4.0, 1, 16]),
        (
            "y[i] = where((x[i] >= 1) & (i != 2), 1j, sqrt(-x[i]))",
            {"x": X},
            [1j, 2**0.5, np.nan, 8**0.5, 1j],
        ),
        ("y = (x[i] < 0) | (x[i] == 4)", {"x": X}, 3.0),
        ("y[i] = i == 16777217", {"i": range(2**24, 2**24 + 2)}, [0.0, 1]),
        ("y[i] = x[i-7]", {"x": X, "boundary": "reflect"}, np.pad(X, (7, 0), "reflect")[:5]),
        ("y[i] = x[i+3]", {"x": X[:1], "boundary": "reflect"}, X[:1]),
        (
            "y[i,j] = m[i+1,j+1] * x[j]",
            {"m": M, "x": X, "boundary": ("wrap", "reflect")},
            np.roll(M, -1, 0)[:, [1, 2, 3, 4, 3]] * X,
        ),
        ("y[i,j] = m[i+1,j-1]", {"m": M, "boundary": ["valid", "clamp"]}, M[1:, [0, 0, 1, 2, 3]]),
    ],
)
def test_the_notation(backend, interpreted, text, keywords, expected):
    placed = {name: backend.put(value) for name, value in keywords.items()}
    result = backend.get(backend.xp.asarray(stencil(text, **placed)))
    assert (result.shape, result.dtype) == (np.shape(expected), np.asarray(expected).dtype)
    np.testing.assert_allclose(result, expected, 1e-13, 1e-13)


@pytest.mark.parametrize(
    ("text", "keywords", "words"),
    [
        ("y[k] = x[n[k]+2]", {}, r"n\[0\] is 3, which gives position 5 on an axis of x of size 5"),
        ("y[k] = x[n[k]-1]", {}, r"n\[1\] is 0, which gives position -1"),
        ("y[n[k]] = x[k+1]", {"y": 3}, r"n\[0\] is 3, .* of y of size 3"),
        ("y[n[k]] = x[k+1]", {"y": 0}, r"n\[0\] is 3, .* of y of size 0"),
        ("y[k] = x[n[n[k]+1]]", {}, r"n\[0\] is 3, .* of n of size 4"),
        ("y[k] = x[n[k]]", {"n": np.array([1, 2**40])}, r"n\[1\] is 1099511627776"),
        ("y[k] = x[n[k]]", {"x": X[:0]}, "of size 0"),
        ("y[k] = x[n[k]] + x[n[k]+2] + x[n[k]+1]", {}, "gives position 5"),
        ("y[k] = x[k] * x[n[0]+2]", {}, r"n\[0\] is 3, which gives position 5"),
    ],
)
def test_an_index_out_of_range_gives_its_place(backend, text, keywords, words):
    with pytest.raises(ValueError, match=words):
        stencil(text, **{n: backend.put(a) for n, a in ({"x": X, "n": N} | keywords).items()})


def test_the_place_is_found_without_storing_every_position():
    x, n = np.ones(20_000), np.zeros(1000, int)
    n[700] = 1
    with pytest.raises(ValueError):  # which compiles
        stencil("y[i] = x[i+n[p]]", x=x[:50], n=n, i=range(50))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"n\[700\] is 1, which gives position 20000"):
            stencil("y[i] = x[i+n[p]]", x=x, n=n, i=range(len(x)))
        assert tracemalloc.get_traced_memory()[1] < x.size * n.size
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("text", "keywords", "words"),
    [
        ("y[i] = x[n[i]]", {"n": X}, "must hold integers"),
        ("y[i] = x[n[i]]", {}, "n was not given"),
        ("y[i] = x[i+n]", {"n": 0.5}, "must hold integers, not float"),
        ("y[i] = x[i+n[k]]", {"n": N}, "no axis bounds i"),
        ("y[i] = x[i+1]", {"i": range(5)}, "from position 1 to 5"),
        ("y[i] = x[i]", {"j": range(5)}, "no such index"),
        ("y[i] = x[i]", {"i": range(2**50)}, "limited"),
        ("y = x[0] * i * j", {"i": range(2**30), "j": range(2**30)}, "1.2e.18 terms"),
        ("y[i] = x[n*i//(n+1) - m]", {"n": 2**39, "m": 2**30 - 1, "i": FAR}, "reaches 5.9e.20"),
        ("y[i] = x[n*i % 5]", {"n": 2**39, "i": FAR}, "reaches 5.9e.20"),
        ("y[i] = x[0] * (549755813888*i > 0)", {"i": FAR}, "reaches 5.9e.20"),
        ("y[i] = x[i//0]", {}, "positive integer"),
        ("y[i] = x[i] // 2", {}, "take indices and integers"),
        ("y[i] = 0 < x[i] < 1", {}, "join comparisons"),
        ("y[i] = 1j * x[i] > 0", {}, "real numbers"),
        ("y[n[i]] = x[i+1]", {"n": N}, "give the result's shape"),
        ("y[i] = x[i]", {"y": (5, 5)}, "Give a size for each"),
        ("y[i] = x[i]", {"y": -1}, "gives the result's shape"),
        ("y[i] = x[i]", {"y": X}, "always a new one"),
        ("y[i] = x[i+1]", {"boundary": ("wrap", "zero")}, "boundary has 2 entries"),
        ("y[i] = x[i+1]", {"boundary": ("wrap", [])}, "boundary must be"),
    ],
)
def test_what_is_refused(text, keywords, words):
    with pytest.raises(ValueError, match=words):
        stencil(text, x=X, **keywords)


def test_a_name_for_both_an_index_and_an_int_gives_a_warning(interpreted):
    with pytest.warns(UsageWarning, match="different names"):
        assert stencil("s = x[n] * n", x=X, n=2) == 2 * X.sum()


def test_the_forms_beside_those_of_tullio_are_accepted(interpreted):
    page = (ROOT / "docs" / "stencil.md").read_text("utf-8")
    rows = re.findall(r"^\| `.*:=.* \| `(.*)` \|(?: `(.*)`)? \|$", page, re.MULTILINE)
    for text, keywords in rows:
        reads = re.findall(r"(\w+)\[(?=((?:[^][]|\[.*?\])*))", text.partition("=")[2])
        sides = {"K": 5, "A": 21}
        arrays = {n: np.ones([sides.get(n, 8)] * (at.count(",") + 1), int) for n, at in reads}
        assert stencil(text, **arrays, **eval(f"dict({keywords})")).size
    assert len(rows) == 15


def test_a_scatter_adds_in_the_order_of_its_input(backend, rng):
    x, n = rng.standard_normal(70_000, np.float32), rng.integers(0, 300, 70_000, np.int32)
    expected = np.zeros(301, np.float32)
    np.add.at(expected, n, x)
    result = backend.call(lambda **given: stencil("y[n[i]] = x[i]", y=301, **given), x=x, n=n)
    assert result.tobytes() == expected.tobytes()
