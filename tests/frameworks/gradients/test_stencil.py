"""Stencils in each framework: values, types, derivatives and tracing."""

import numpy as np
import pytest

from support.stencils import Case
from ungrid import stencil

ROUGHNESS = "r[i,j] = abs2(x[i,j] - x[i,j+1]) + abs2(x[i,j] - x[i+1,j])"
FILTER = "y[...,i,j] = a[...,i+p-1,j-q] * k[p,q] * c"


def roughness_by_hand(x):
    return (x[:-1, :-1] - x[:-1, 1:]) ** 2 + (x[:-1, :-1] - x[1:, :-1]) ** 2


def assert_alike(found, expected, **bounds):
    """NumPy 1.26's assert_allclose has no `strict`."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(found, expected, **bounds)


def check_derivatives(harness, rng, text, arrays, **keywords):
    """The value against NumPy's, and the gradient against NumPy's central differences."""

    def function(*values):
        return stencil(text, **keywords, **dict(zip(arrays, values, strict=True)))

    def like(array):
        real, imag = rng.standard_normal((2, *array.shape))
        return np.asarray(real + 1j * imag if array.dtype.kind == "c" else real)

    expected = np.asarray(function(*arrays.values()))
    weights, moves = like(expected), [like(array) for array in arrays.values()]
    both = harness.quickest(lambda w, *v: (function(*v), harness.vjp(function, v, w)))
    result, gradients = both(*map(harness.put, [weights, *arrays.values()]))
    assert_alike(harness.get(result), expected, rtol=1e-10, atol=1e-12, err_msg=text)

    dual = np.asarray if harness.xp.name == "JAX" else np.conj
    ends = [
        function(*[a + step * move for a, move in zip(arrays.values(), moves, strict=True)])
        for step in (1e-6, -1e-6)
    ]
    slope = np.sum(dual(weights) * (ends[0] - ends[1])).real / 2e-6
    pairs = zip(gradients, moves, strict=True)
    found = sum(np.sum(dual(harness.get(gradient)) * move).real for gradient, move in pairs)
    assert found == pytest.approx(slope, rel=1e-5, abs=1e-7), text


@pytest.mark.filterwarnings("ignore::ungrid.UsageWarning")
def test_generated_formulas_have_the_derivatives_of_loops(harness, request):
    """Eager PyTorch has most of them, since there the interpreter can stand in for the compiler."""
    is_torch, dual = (
        harness.xp.name == "PyTorch",
        np.asarray if harness.xp.name == "JAX" else np.conj,
    )
    if is_torch:
        request.getfixturevalue("interpreted")
    for seed in range(30) if is_torch else (15, 16):
        case = Case(seed, rich=seed % 10 > 4)
        if (expected := case.expected()) is None:
            continue

        def function(*values, case=case):
            return stencil(
                case.text, **case.keywords, **dict(zip(case.arrays, values, strict=True))
            )

        arrays, moves = ([*map(harness.put, each.values())] for each in (case.arrays, case.moves))
        result = harness.get(function(*arrays))
        np.testing.assert_allclose(result, expected[0], 1e-9, 1e-12, err_msg=case.text)
        weights = case.like(result)
        pairs = zip(
            harness.vjp(function, arrays, harness.put(weights)), case.moves.values(), strict=True
        )
        slope = sum(np.sum(dual(harness.get(gradient)) * move).real for gradient, move in pairs)
        assert slope == pytest.approx(np.sum(dual(weights) * expected[1]).real, 1e-8, 1e-10), seed
        if is_torch:
            tangent = harness.get(harness.jvp(function, arrays, moves))
            np.testing.assert_allclose(tangent, expected[1], 1e-8, 1e-10, err_msg=case.text)


def test_higher_derivatives_through_gather_scatter_and_reductions(interpreted, rng):
    torch = pytest.importorskip("torch")
    n, z = torch.tensor([2, 0, 2, 1]), torch.tensor(rng.random((4, 2)).view(complex)[:, 0])

    def function(z):
        y = stencil("y[n[i]] = z[i+1] * sin(z[n[i]])", z=z, n=n, y=3, boundary="reflect")
        return stencil("s = abs(y[i] * y[i//2])", y=y, reduce="max")

    assert torch.autograd.gradcheck(function, [z.requires_grad_()], check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, [z], check_fwd_over_rev=True)
    zeros = torch.tensor([0.0, 0.0, 3.0])
    hessian = torch.func.hessian(lambda x: stencil("s = x[i]", x=x, reduce="prod"))(zeros)
    assert hessian.tolist() == [[0, 3, 0], [3, 0, 0], [0, 0, 0]]
    with pytest.raises(NotImplementedError, match="no derivative"):
        stencil("y[n[i]] = z[i]", z=z, n=n, y=3, reduce="prod").real.sum().backward()


def test_a_branch_that_is_not_taken_leaves_the_gradient_alone(interpreted):
    torch = pytest.importorskip("torch")
    x = torch.tensor([-1.0, 0.0, 4.0], requires_grad=True)
    stencil("s = where(x[i] > 0, sqrt(x[i]), 0)", x=x).backward()
    assert x.grad.tolist() == [0, 0, 0.25]


def test_a_gather_maps_compiles_and_refuses(harness, request):
    x, n = np.arange(12.0).reshape(3, 4), np.array([[3, 0], [1, 1], [2, 3]], np.int32)

    def function(x, n):
        return stencil("y[k] = x[n[k]+h]", x=x, n=n, h=0)

    put, expected = harness.put, np.take_along_axis(x, n, 1)
    assert harness.get(harness.vmap(function, [0, 0])(put(x), put(n))).tolist() == expected.tolist()
    assert harness.get(harness.compile(function)(put(x[0]), put(n[0]))).tolist() == [3, 0]
    with pytest.raises(ValueError, match=r"n\[0\] is 4"):
        function(put(x[0]), put(n[0] + 1))
    if request.node.get_closest_marker("gpu"):
        assert np.isnan(harness.get(harness.compile(function)(put(x[0]), put(n[0] + 1)))[0])


def test_jax_transposes_a_linear_formula():
    jax = pytest.importorskip("jax")
    x = jax.numpy.ones(3)
    (found,) = jax.linear_transpose(lambda x: stencil("y[i] = x[i+1] - x[i]", x=x), x)(x[1:])
    assert found.tolist() == [-1, 0, 1]
    with pytest.raises(TypeError, match="not linear"):
        jax.linear_transpose(lambda x: stencil("y[i] = x[i+1] * x[i]", x=x), x)(x[1:])


def test_more_arrays_than_an_op_takes(rng):
    torch = pytest.importorskip("torch")
    arrays = {f"a{n}": torch.full((2,), float(n), requires_grad=True) for n in range(40)}
    stencil("s = " + " + ".join(f"abs2({name}[i])" for name in arrays), **arrays).backward()
    assert arrays["a39"].grad.tolist() == [78, 78]


def test_every_function(harness, rng):
    x, z = rng.uniform(0.1, 0.9, 4), rng.standard_normal(4) + 1j * rng.standard_normal(4)
    names = "abs abs2 sqrt exp expm1 log log1p sin cos tan sinh cosh tanh real imag conj"
    terms = [f"{name}(x[i]) + 0.1 * {name}(z[i])" for name in names.split()]
    terms += ["asin(x[i]) - acos(x[i]) + atan(x[i]) + sign(x[i]) * atan2(x[i], 2) + min(x[i], .5)"]
    terms += ["z[i]**1.5 + 0.1**x[i] + x[i]**z[i] + 0.1j / z[i]**-3 + 0.1 / x[i] + (0.1 - z[i])"]
    check_derivatives(harness, rng, "y[i] = " + " + ".join(terms), {"x": x, "z": z})


def test_periodic_shifts(harness, rng):
    text = "y[i,j] = x[i-1,j] * x[i,j+2] - x[i,j]"
    check_derivatives(harness, rng, text, {"x": rng.standard_normal((3, 4)) * 1j}, boundary="wrap")


def test_a_long_stencil_whose_gradient_has_stages(harness, rng):
    reads = [f"{a + 3 * b + 5}*x[i{a:+},j{b:+}]" for a in (-1, 0, 1) for b in (-1, 0, 1)]
    text = f"y[i,j] = tanh(({'+'.join(reads)}) / 30)"
    check_derivatives(harness, rng, text, {"x": rng.standard_normal((5, 6))}, boundary="wrap")


def test_contractions_and_empty_ranges(harness, rng):
    arrays = {"a": rng.standard_normal((2, 3, 6)) * (1 + 2j), "k": rng.standard_normal((4, 3, 2))}
    check_derivatives(harness, rng, "y[...,o,i] = 0.1 * a[...,c,i+p] * k[o,c,p]", arrays)
    check_derivatives(harness, rng, "y[...,o] = a[...,c,i+9] * k[o,c,0]", arrays, reduce="prod")


def test_the_gradient_is_that_of_the_hand_sliced_form(harness, rng):
    x, weights = map(harness.put, (rng.standard_normal((9, 8)), rng.standard_normal((8, 7))))

    def orders(function):
        def gradient(x):
            return harness.vjp(function, [x], weights)[0]

        return harness.quickest(lambda x: (gradient(x), harness.jvp(gradient, [x], [x * x])))(x)

    ours, theirs = orders(lambda x: stencil(ROUGHNESS, x=x)), orders(roughness_by_hand)
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(harness.get(a), harness.get(b), atol=1e-13)


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_a_flat_image_has_no_gradient(harness, dtype):
    def penalty(x):
        return stencil("s = abs(x[i+1] - x[i]) + abs2(x[i+1] - x[i])", x=x)

    gradient = harness.quickest(lambda x: harness.vjp(penalty, [x], harness.put(np.array(1.0)))[0])
    assert not harness.get(gradient(harness.put(np.ones(4, dtype)))).any()


def test_types_are_promoted_alike(harness):
    for first, second, wanted in [
        ("f4", "f8", "f8"),
        ("c8", "f8", "c16"),
        ("f2", "f2", "f4"),
        ("f4", "?", "f4"),
        ("f4", "i4", "f8"),
        ("u1", "u1", "f8"),
    ]:
        a, b = np.zeros(2, first), np.ones(2, second)
        for put, get in [(np.asarray, np.asarray), (harness.put, harness.get)]:
            result = stencil("y[i] = (points[i] - b[i]) * c", points=put(a), b=b, c=0.1)
            np.testing.assert_array_equal(get(result), np.full(2, -0.1, wanted), strict=True)


def test_nan_large_numbers_and_empty_results(harness):
    x = harness.put(np.float32([np.nan, -2]))
    np.testing.assert_array_equal(harness.get(stencil("y[i] = sign(x[i])", x=x)), [np.nan, -1])
    assert harness.get(stencil("y[i] = x[i] * c", x=x, c=2**70))[1] == -(2.0**71)
    with np.errstate(over="ignore"):
        assert harness.get(stencil("y[i] = min(x[i], 1e300)", x=x))[1] == -2
    nothing = harness.put(np.zeros((0, 0)))
    assert stencil("y[i] = x[...,i]", x=nothing, reduce="max").shape == (0,)


@pytest.mark.parametrize("factor", [1, 1j])
def test_the_power_0_has_no_gradient(harness, factor):
    def power(x):
        return stencil("y[i] = x[i]**0", x=x)

    x = np.array([0, 2, np.nan]) * factor
    np.testing.assert_array_equal(harness.get(power(harness.put(x))), power(x), strict=True)
    assert power(x).tolist() == [1, 1, 1]
    assert not harness.get(harness.vjp(power, [harness.put(x)], harness.put(power(x)))[0]).any()


def test_a_result_beyond_the_memory(request, harness):
    if request.node.get_closest_marker("gpu"):
        pytest.skip("a GPU's library refuses by itself")
    x = np.ones(10**4, np.float32)
    for given in (x, harness.put(x)):
        with pytest.raises(MemoryError, match="40,000,000,000,000,000 bytes"):
            stencil("y[i,j,k,l] = c * x[i] * x[j] * x[k] * x[l]", c=2, x=given)


def test_jax_takes_strict_promotion_and_a_symbolic_batch(rng):
    jax = pytest.importorskip("jax")
    a, k = rng.standard_normal((3, 6, 5), np.float32), rng.standard_normal((2, 5), np.float32)

    def function(a):
        y = stencil("y[...,i,j] = 1j * a[...,i+p,j] * k[p,j] / a[...,0,j]", a=a, k=k)
        return stencil("s = abs2(y[...,i,j])", y=y)

    export = pytest.importorskip("jax.export")
    kind = jax.ShapeDtypeStruct(export.symbolic_shape("b, 6, 5"), a.dtype)
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        exported = export.export(jax.jit(function))(kind)
    assert exported.call(a) == pytest.approx(function(a), rel=1e-5)
    with pytest.raises(ValueError, match="may be unknown"):
        jax.eval_shape(lambda a: stencil("s = a[i,j,k]", a=a), kind)


@pytest.mark.parametrize("counts", [(50, 3), (3, 50), (0, 3)])
def test_torch_compile_refuses_batches_that_do_not_broadcast(counts):
    torch = pytest.importorskip("torch")

    def product(x, w):
        return stencil("y[...,i] = x[...,i+1] * w[...,i]", x=x, w=w)

    # PyTorch 2.6 gets slices, and wraps what is raised while it traces them.
    error = RuntimeError if torch.__version__ < "2.7" else ValueError
    compiled = torch.compile(product, backend="eager", dynamic=False)
    with pytest.raises(error, match="batch axes of w do not broadcast"):
        compiled(*[torch.ones(count, 9) for count in counts])


def test_torch_traces_a_symbolic_batch(rng):
    torch = pytest.importorskip("torch")
    from torch.fx.experimental.proxy_tensor import make_fx

    x = torch.tensor(rng.random((3, 5)))
    trace = make_fx(lambda x: stencil("y[...,i] = x[...,i+1]", x=x), tracing_mode="symbolic")
    assert torch.equal(trace(x[:2].clone())(x), x[:, 1:])


def test_it_compiles_and_maps(harness, rng):
    taps = (6, 3) if harness.xp.name == "TensorFlow" else (2, 2)  # past 16, they take turns
    a, k = rng.standard_normal((3, 6, 5), np.float32), rng.standard_normal(taps, np.float32)

    def function(a, k):
        y = stencil(FILTER, a=a, k=k, c=0.5, boundary="clamp")
        return stencil("s[...] = abs2(y[...,i,j] - 1j * y[...,i+1,j])", y=y, boundary="zero")

    compiled = harness.compile(function)
    for run, batch in [(compiled, a), (compiled, a[:2]), (harness.vmap(function, [0, None]), a)]:
        result = harness.get(run(harness.put(batch), harness.put(k)))
        assert_alike(result, function(batch, k), rtol=1e-5)


def test_tensorflow_takes_variables_and_an_unknown_batch(rng):
    tf = pytest.importorskip("tensorflow")
    a, k = rng.standard_normal((3, 6, 5)), rng.standard_normal((2, 2))
    kernel = tf.Variable(k)

    def function(a, k=kernel):
        return stencil("s = y[...,i,j]", y=stencil(FILTER, a=a, k=k, c=2, boundary="wrap"))

    traced = tf.function(function, input_signature=[tf.TensorSpec([None, 6, 5], tf.float64)])
    assert traced(a).numpy() == pytest.approx(2 * a.sum() * k.sum())
    with pytest.raises(ValueError, match="may be unknown"):
        tf.function(function).get_concrete_function(tf.TensorSpec([3, None, 5], tf.float64))


def on_thread_counts(torch, function):
    """The distinct bytes of the tensors that `function` gives."""
    before, seen = torch.get_num_threads(), set()
    try:
        for threads in (1, 2, 3):
            torch.set_num_threads(threads)
            seen.add(b"".join(result.numpy(force=True).tobytes() for result in function()))
    finally:
        torch.set_num_threads(before)
    return seen


@pytest.mark.parametrize(
    ("text", "by_hand"),
    [
        ("y[j] = x[i,j] + w[0]", lambda x, w: (x + w[0]).sum(0)),
        ("y[j,i] = x[i,j] * w[0]", lambda x, w: x.T * w[0]),
        ("y[i,j] = x[i,0] - w[j]", lambda x, w: x[:, :1] - w),
    ],
)
@pytest.mark.parametrize("shape", [(3000, 37), (37, 3000)])
def test_torch_sums_and_broadcasts_alike_on_any_thread_count(rng, shape, text, by_hand):
    torch = pytest.importorskip("torch")
    x, w = (torch.tensor(rng.random(n, np.float32), requires_grad=True) for n in (shape, shape[1]))

    def results(y):
        cotangent = y.detach().t().contiguous().t()
        return y, *torch.autograd.grad(y, (x, w), cotangent)

    def ours(given=x):
        return results(stencil(text, x=given, w=w))

    seen = on_thread_counts(torch, ours) | on_thread_counts(torch, lambda: ours(x.T.contiguous().T))
    assert len(seen) == 1
    torch.testing.assert_close(ours(), results(by_hand(x, w)), rtol=1e-4, atol=1e-2)


@pytest.mark.parametrize("left", ["i,j", "j,i"])
def test_torch_gives_a_tap_the_same_gradient_for_any_layout_of_the_cotangent(rng, left):
    torch = pytest.importorskip("torch")
    x, k = (torch.tensor(rng.standard_normal(n, np.float32)) for n in [(200, 210), 6])
    y = stencil(f"y[{left}] = x[i,j+p] * k[p]", x=x, k=k.requires_grad_())
    rows = torch.tensor(rng.standard_normal(y.shape, np.float32))
    gradients = [
        torch.autograd.grad(y, k, cotangent, retain_graph=True)[0]
        for cotangent in (rows, rows.T.contiguous().T)
    ]
    assert torch.equal(*gradients)


def test_torch_keeps_only_the_inputs_for_the_backward_pass(interpreted, rng):
    torch = pytest.importorskip("torch")
    x, k = (torch.tensor(rng.random(shape), requires_grad=True) for shape in [(9, 9), (5, 6)])
    y = stencil("y[i,j] = abs(x[i+p,j+q] - k[p,q])", x=x, k=k)
    assert [each.data_ptr() for each in y.grad_fn.saved_tensors] == [x.data_ptr(), k.data_ptr()]


def test_torch_autocast_narrows_nothing(rng):
    torch = pytest.importorskip("torch")
    a = torch.tensor(rng.random((3, 4), np.float32))
    with torch.autocast("cpu"):
        result = stencil("c[i,j] = a[i,k] * a[j,k]", a=a)
    torch.testing.assert_close(result, a @ a.T)


@pytest.mark.parametrize(("shape", "factor"), [((300, 301), 0.6 + 0.8j), ((1, 90_001), 1)])
def test_torch_gives_the_same_bytes_on_any_thread_count(rng, shape, factor):
    torch = pytest.importorskip("torch")
    a, k = (torch.tensor(rng.standard_normal(n, np.float32)) for n in (shape, (2, 2)))
    inputs = a.requires_grad_(), k.requires_grad_()

    def results():
        y = stencil(FILTER, a=a, k=k, c=factor, boundary="wrap")
        loss = stencil("s = abs(y[i,j] * y[i,j+1])", y=y)
        return loss, *torch.autograd.grad(loss, inputs)

    assert len(on_thread_counts(torch, results)) == 1
    loss, _, gradient = results()  # the loss is quadratic in the kernel
    assert (gradient * k).sum().item() == pytest.approx(2 * loss.item(), rel=1e-4)


@pytest.mark.parametrize(
    ("text", "image", "kernel"),
    [
        ("y[i,j] = x[c,i+p,j+q] * k[c,p,q]", (3, 200, 210), (3, 3, 3)),
        ("y[i,j] = x[i+p,j+q,c] * k[p,q,c]", (200, 210, 3), (3, 3, 3)),
        ("y[i,j] = x[i+p,j+q] * k[p,q]", (5, 40_001), (5, 3)),
    ],
)
def test_a_filter_with_one_kernel_is_no_matrix_product(rng, monkeypatch, text, image, kernel):
    """A BLAS splits the kernel's gradient between threads on some processors, and not on others."""
    torch = pytest.importorskip("torch")
    monkeypatch.delattr(torch, "einsum")
    x, k = (rng.standard_normal(shape, np.float32) for shape in (image, kernel))
    inputs = [torch.tensor(array, requires_grad=True) for array in (x, k)]

    def results():
        y = stencil(text, x=inputs[0], k=inputs[1])
        return y, *torch.autograd.grad(y, inputs, y.detach())

    assert len(on_thread_counts(torch, results)) == 1
    y, _, gradient = (result.numpy(force=True) for result in results())
    np.testing.assert_allclose(y, stencil(text, x=x, k=k), atol=1e-4)
    assert (gradient * k).sum() == pytest.approx((y * y).sum(), rel=1e-4)  # y is linear in k


@pytest.mark.gpu
@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_the_gradient_agrees_between_cpu_and_gpu_in_every_pixel(rng, framework):
    pytest.importorskip(framework)
    harness_of = pytest.importorskip(f"frameworks.gradients.{framework}_harness").Harness
    x, ones = rng.random((512, 512), np.float32), np.ones((511, 511), np.float32)

    def gradient(harness):
        found = harness.vjp(lambda x: stencil(ROUGHNESS, x=x), [harness.put(x)], harness.put(ones))
        return harness.get(found[0])

    on_gpu = gradient(harness_of("cuda"))
    assert_alike(on_gpu, gradient(harness_of("cpu")), rtol=0, atol=1e-6)
    assert on_gpu.tobytes() == gradient(harness_of("cuda")).tobytes()
