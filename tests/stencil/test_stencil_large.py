"""Formulas that get other loops than small ones: long stencils, filter banks and transposes."""

import numpy as np
import pytest

from ungrid import stencil
from ungrid._frameworks import NUMPY
from ungrid._frameworks.op import Call
from ungrid._stencil import cpu
from ungrid._stencil.api import _prepare
from ungrid._stencil.nest import nodes_of
from ungrid._stencil.nodes import below
from ungrid._stencil.owners import Loop


def _gradient(text, x, cotangent, boundary):
    """By the op's own rule, with no framework to load."""
    call = _prepare(text, boundary, "sum", "x", x)[2]
    _, op, settings = call._kernel
    return op.vjp(NUMPY, Call([x], settings), cotangent, [True])[0]


def _check_long_gradient(rng, boundary, shape):
    shifts = [(a, b) for a in (2, -1, 0, 1) for b in (0, -3, 1)]
    weights, x = rng.integers(1, 99, len(shifts)) / 400, rng.standard_normal(shape)
    mode = {"clamp": "edge", "zero": "constant"}.get(boundary, boundary)
    # Of each cell that is read, from 1. The boundary of zeros reads number 0.
    numbers = np.arange(1, x.size + 1).reshape(shape)
    numbers = np.pad(numbers, [(0, 0), (3, 3), (3, 3)], mode)
    reads = [numbers[:, 3 + a :, 3 + b :][:, : shape[1], : shape[2]] for a, b in shifts]
    y = np.tanh(sum(w * np.append(0, x)[at] for w, at in zip(weights, reads, strict=True)))
    cotangent, expected = rng.standard_normal(shape), np.zeros(x.size + 1)
    for w, at in zip(weights, reads, strict=True):
        np.add.at(expected, at, w * cotangent * (1 - y * y))
    sums = [f"{w}*x[...,i{a:+},j{b:+}]" for (a, b), w in zip(shifts, weights, strict=True)]
    text = f"y[...,i,j] = tanh({'+'.join(sums)})"
    found = _gradient(text, x, cotangent, boundary)
    np.testing.assert_allclose(found.ravel(), expected[1:], 1e-10, 1e-12)
    assert _gradient(text, x[1:], cotangent[1:], boundary).tobytes() == found[1:].tobytes()


@pytest.mark.parametrize("boundary", ["wrap", "clamp", "reflect", "zero"])
def test_the_gradient_of_a_long_stencil(rng, interpreted, boundary):
    for shape in (2, 5, 7), (2, 1, 2):
        _check_long_gradient(rng, boundary, shape)


def test_a_long_gradient_repeats_no_function_and_no_boundary(rng, monkeypatch):
    """Either would take a compiler many seconds."""
    nests, launch = [], cpu.launch
    monkeypatch.setattr(cpu, "launch", lambda *given: nests.append(given[1]) or launch(*given))
    _check_long_gradient(rng, "reflect", (2, 13, 50))
    for nest in {*nests}:
        steps = [step for own in nest.sums for step in own.body.steps]
        assert sum(isinstance(step, Loop) for step in steps) <= 2
        assert sum(node.kind == "tanh" for node in below(nodes_of(nest))) <= 2  # edge and interior


@pytest.mark.parametrize(
    ("text", "equation"),
    [
        ("y[o,i] = x[c,i+p] * k[o,c,p]", "cip,ocp->oi"),
        ("y[o,c,p] = x[c,i+p] * g[o,i]", "cip,oi->ocp"),
    ],
)
def test_a_filter_bank_on_rows_of_any_length(backend, rng, text, equation):
    for count, length in (3, 13), (3, 37), (3, 61), (20, 101), (50, 20):
        x = rng.standard_normal((14, length + 2), np.float32)
        name, shape = ("k", (count, 14, 3)) if "k" in text else ("g", (count, length))
        other = rng.standard_normal(shape, np.float32)
        windows = np.lib.stride_tricks.sliding_window_view(x.astype(float), 3, 1)
        found = backend.call(stencil, text, x=x, **{name: other})
        np.testing.assert_allclose(found, np.einsum(equation, windows, other), 0, 3e-5)


def test_a_transpose_of_several_strips(backend, rng):
    x = rng.standard_normal((21, 3, 4500), np.float32)
    np.testing.assert_array_equal(backend.call(stencil, "y[i,j,k] = x[k,j,i]", x=x), x.T)


def test_the_gradient_in_a_fixed_entry_is_summed_once(rng):
    """Summed for every cell, it would take hours."""
    x, cotangent = rng.standard_normal((2, 3_000_000))
    found = _gradient("y[i] = x[i] - x[0]", x, cotangent, "valid")
    np.testing.assert_array_equal(found[1:], cotangent[1:])
    assert found[0] == pytest.approx(-cotangent[1:].sum())
