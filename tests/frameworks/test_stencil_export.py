"""Exported graphs hold a stencil as slices, and so run without ungrid."""

import numpy as np
import pytest

from support.stencils import Case
from ungrid import stencil

N = np.array([3, 0, 3, 1])


def model(x, n):
    y = stencil(
        "y[...,i] = x[...,i+p] * p + x[...,n[i//2]]", x=x, n=n, p=range(3), boundary="reflect"
    )
    return stencil("s[...,n[k]] = abs(y[...,k+1] + 1j)", y=y, n=n, s=4, k=range(4))


@pytest.fixture
def x(rng):
    return rng.standard_normal((3, 8), np.float32)


@pytest.mark.filterwarnings("ignore::ungrid.UsageWarning")
def test_the_slices_of_generated_formulas_agree_with_loops(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr("ungrid._frameworks.torch.namespace._has_kernel", lambda tensor: False)
    monkeypatch.setattr("ungrid._stencil.slices._SMALL", 1)
    for case in (Case(seed, rich=seed % 10 > 4) for seed in range(80)):
        if (expected := case.expected()) is None or (case.target and case.reduce != "sum"):
            continue
        tensors = {name: torch.tensor(a, requires_grad=True) for name, a in case.arrays.items()}
        result = stencil(case.text, **case.keywords, **tensors)
        np.testing.assert_allclose(result.numpy(force=True), expected[0], 1e-9, 1e-12)
        weights = case.like(result.numpy(force=True))
        found = torch.autograd.grad(result, [*tensors.values()], torch.tensor(weights))
        slope = sum(
            np.vdot(g.numpy(force=True), case.moves[n]) for g, n in zip(found, tensors, strict=True)
        )
        assert slope.real == pytest.approx(np.vdot(weights, expected[1]).real, 1e-8, 1e-10)


@pytest.mark.parametrize("strict", [False, True])
def test_torch_export(x, interpreted, strict):
    torch = pytest.importorskip("torch")

    class Model(torch.nn.Module):
        def forward(self, x, n):
            return model(x, n)

    given, batch = (torch.tensor(x), torch.tensor(N)), {0: torch.export.Dim("batch")}
    program = torch.export.export(Model(), given, dynamic_shapes=(batch, None), strict=strict)
    assert not any("ungrid" in str(node.target) for node in program.graph.nodes)
    np.testing.assert_allclose(program.module()(given[0][:2], given[1]), model(x[:2], N), 1e-5)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:Converting a tensor")
def test_torch_jit_trace(x):
    torch = pytest.importorskip("torch")
    traced = torch.jit.trace(
        lambda x: stencil("y[...,i] = x[...,i+1] * 2", x=x), torch.tensor(x), check_trace=False
    )
    np.testing.assert_array_equal(traced(torch.tensor(x[:2])), 2 * x[:2, 1:])


def test_jax_export_with_its_gradient(x):
    jax = pytest.importorskip("jax")

    def step(x):
        return jax.value_and_grad(lambda x: (model(x, N) ** 2).sum())(x)

    export = pytest.importorskip("jax.export")
    kind = jax.ShapeDtypeStruct(export.symbolic_shape("b, 8"), x.dtype)
    exported = export.export(jax.jit(step), platforms=["cpu", "tpu"])(kind)
    assert "custom_call @ungrid" not in exported.mlir_module()
    for found, expected in zip(exported.call(x), step(x), strict=True):
        np.testing.assert_allclose(found, expected, 1e-5, 1e-5)


def test_a_tensorflow_graph_has_stock_ops_and_gives_nan_for_a_bad_index(x, interpreted):
    tf = pytest.importorskip("tensorflow")
    kinds = tf.TensorSpec([None, 8]), tf.TensorSpec([4], tf.int64)
    graph = tf.function(model, autograph=False).get_concrete_function(*kinds)
    assert not any("Ungrid" in op.type for op in graph.graph.get_operations())
    np.testing.assert_allclose(graph(tf.constant(x), tf.constant(N)), model(x, N), 1e-5)
    assert np.isnan(graph(tf.constant(x), tf.constant(N + 1))).any()


def test_jax_slices_give_the_length_of_any_complex_number():
    jax = pytest.importorskip("jax")
    z = np.complex64([0, 3 + 4j, 2e38 + 2e38j, 3e-30j, complex(np.inf, np.nan), np.nan])

    def both(z):
        lengths, backward = jax.vjp(lambda z: stencil("y[i] = abs(z[i])", z=z), z)
        return lengths, backward(np.ones(len(z), np.float32))[0]

    lengths, slopes = pytest.importorskip("jax.export").export(jax.jit(both))(z).call(z)
    np.testing.assert_allclose(lengths, abs(z), 1e-6)
    np.testing.assert_allclose(slopes[:2], [0, 0.6 - 0.8j], 1e-6)
