"""Tensors as arguments, and PyTorch's eager modes. Derivatives are in gradients/."""

import copy
import pickle

import numpy as np
import pytest

pytest.importorskip("torch")

import torch

import ungrid
from support import models
from support.processes import run_python
from support.samples import noise
from support.spy import record_runs
from support.torch_checks import (
    SHAPE,
    assert_close,
    assert_same_bytes,
    dense_type2,
    host,
    on_each_device,
    sample,
)
from ungrid._backends.program import Program
from ungrid._base.operation import Operation
from ungrid._base.serialise import decode, encode
from ungrid._frameworks.torch import bridge, private
from ungrid._frameworks.torch.namespace import TORCH

TOL = 1e-11


def type2(points, modes):
    return ungrid.type2(points, modes, tol=TOL)


@pytest.fixture
def calls(monkeypatch):
    return record_runs(bridge, monkeypatch.setattr)


@pytest.mark.parametrize("grad", [False, True])
def test_tensors_give_the_bytes_of_arrays(backend, rng, grad):
    points, values, modes = tensors = sample(rng, backend.device, grad=grad)
    results = (
        ungrid.type1(points, values, SHAPE, tol=TOL),
        type2(points, modes),
        ungrid.spread(points, values, SHAPE, tol=TOL),
        ungrid.interp(points, modes, tol=TOL),
    )
    for result in results:
        assert (type(result), result.device) == (torch.Tensor, points.device)
        assert result.requires_grad == grad
    assert_same_bytes(results, backend.everything(*host(tensors), tol=TOL))


@on_each_device
def test_nothing_is_copied(rng, device, monkeypatch):
    points, _, modes = sample(rng, device, grad=True)
    addresses = set()

    def run(self, stream, wait, slots, run=Program.run):
        addresses.update(slots)
        return run(self, stream, wait, slots)

    monkeypatch.setattr(Program, "run", run)
    result = type2(points, modes)
    assert {modes.data_ptr(), result.data_ptr()} <= addresses


@pytest.mark.parametrize(
    ("wanted", "name"), [((0,), "point_gradient"), ((2,), "apply"), ((0, 2), "cotangents")], ids=str
)
def test_each_pass_is_one_program_which_computes_only_what_is_asked(rng, calls, wanted, name):
    points, _, modes = tensors = sample(rng, count=300)
    for index in wanted:
        tensors[index].requires_grad_()
    ungrid.interp(points, modes).abs().sum().backward()
    assert {name for name, runs in calls.items() if runs} == {"one_shot", name}
    (forward,), (backward,) = calls["one_shot"], calls[name]
    assert backward.operands[4] is forward.results[1]  # the table


def test_real_data_stays_real_in_the_derivatives(rng, calls):
    points, values, _ = sample(rng, dtype="float64", grad=True)
    ungrid.type1(points, values, SHAPE, tol=TOL).abs().sum().backward()
    assert [call.operation.real for call in calls["one_shot"] + calls["cotangents"]] == [True] * 2


@on_each_device
@pytest.mark.parametrize("to_grid", [True, False])
def test_a_call_and_its_two_gradients_have_the_bytes_of_a_plan_and_of_each_alone(
    rng, device, to_grid
):
    shape, lengths = (40, 36), torch.tensor([3000, 2000], device=device)
    sizes = (3000,) if to_grid else (2, *shape)
    arrays = rng.uniform(-4, 4, (2, 3000, 2)), noise(rng, sizes, "complex64")

    def results(function, *wanted):
        inputs = [torch.tensor(array, device=device) for array in arrays]
        leaves = [inputs[index].requires_grad_() for index in wanted]
        result = function(*inputs)
        return result, *torch.autograd.grad(result, leaves, result.detach())

    def at_once(points, source):
        if to_grid:
            return ungrid.type1(points, source, shape, lengths=lengths)
        return ungrid.type2(points, source, lengths=lengths)

    def planned(points, source):
        plan = ungrid.Plan(points, shape, lengths=lengths)
        return plan.adjoint(source) if to_grid else plan.forward(source)

    assert_same_bytes(results(at_once, 0, 1), (*results(planned, 0), results(planned, 1)[1]))


def test_a_call_in_inference_mode_that_enables_gradients_runs(rng):
    points, _, modes = sample(rng, grad=True)
    with torch.inference_mode(), torch.enable_grad():
        result = type2(points, modes)
    assert_same_bytes(result, type2(points, modes))


@on_each_device
def test_gradcheck(rng, device):
    points, _, modes = sample(rng, device, count=4, grad=True)
    options = {"fast_mode": True, "check_batched_grad": True}
    assert torch.autograd.gradcheck(type2, (points, modes), check_forward_ad=True, **options)
    assert torch.autograd.gradgradcheck(type2, (points, modes), check_fwd_over_rev=True, **options)


@on_each_device
def test_hessians_and_jacobians(rng, device):
    points, _, modes = sample(rng, device, count=4)

    def results(transform):
        def loss(points):
            return transform(points, modes).abs().pow(4).sum()

        func = torch.func
        twice = func.hessian(loss), func.jacfwd(func.jacfwd(loss)), func.jacrev(func.jacfwd(loss))
        return [function(points) for function in (func.grad(loss), *twice)]

    assert_close(results(type2), results(dense_type2))


def test_vmap_over_inner_axes_and_over_lengths(rng):
    points, _, modes = sample(rng)
    sets, lengths = torch.stack([points, -points], 1), torch.tensor([3, 11, 0])

    def function(points, lengths):
        return ungrid.type2(points, modes, lengths=lengths, tol=TOL)

    mapped = torch.vmap(torch.vmap(function, (None, 0)), (1, None))(sets, lengths)
    for i, j in np.ndindex(2, 3):
        assert_same_bytes(mapped[i, j], function(sets[:, i], lengths[j]))


@on_each_device
def test_lazy_and_strided_views_equal_their_copies(rng, device):
    points, _, modes = sample(rng, device)
    negated = torch.complex(points, points).conj().imag
    assert negated.is_neg()
    for views in [(negated, modes.conj()), (points.T.contiguous().T, modes[0].expand(SHAPE))]:
        copies = [torch.tensor(host(view).copy(), device=device) for view in views]
        assert_same_bytes(type2(*views), type2(*copies))


@pytest.mark.parametrize(
    ("given", "promoted"),
    [
        (torch.bool, torch.float64),
        (torch.int32, torch.float64),
        (torch.float16, torch.float32),
        (torch.bfloat16, torch.float32),
    ],
)
def test_narrow_dtypes_are_promoted(rng, given, promoted):
    points, _, modes = (tensor.to(given) for tensor in sample(rng, dtype="float64"))
    if given.is_floating_point:
        ungrid.direct.type2(points.requires_grad_(), modes).abs().sum().backward()
        assert points.grad.dtype == given
    expected = ungrid.direct.type2(points.to(promoted), modes.to(promoted))
    assert_same_bytes(ungrid.direct.type2(points, modes), expected)


@on_each_device
def test_autocast_changes_nothing(rng, device):
    points, _, modes = sample(rng, device, dtype="float32", grad=True)

    def results():
        values = ungrid.type2(points.float(), modes, real=True)
        return values, *torch.autograd.grad(values.sum(), (points, modes))

    with torch.autocast(device, torch.bfloat16):
        inside = results()
    assert_same_bytes(inside, results())


@on_each_device
def test_a_plan_from_inference_mode_serves_training(rng, device):
    points, _, modes = sample(rng, device, grad=True)
    with torch.inference_mode():
        plan = ungrid.Plan(points * 1, SHAPE, tol=TOL)
        inferred = plan.forward(modes)
    trained = plan.forward(modes)
    assert_same_bytes(inferred, trained)
    trained.abs().sum().backward()
    assert points.grad is None
    assert_close([modes.grad], torch.autograd.grad(dense_type2(points, modes).abs().sum(), modes))


@on_each_device
def test_a_plan_keeps_its_points_yet_passes_gradients_to_them(rng, device):
    points, _, modes = sample(rng, device, grad=True)
    (expected,) = torch.autograd.grad(dense_type2(points, modes).abs().sum(), points)
    plan = ungrid.Plan(points, SHAPE, tol=TOL)
    with torch.no_grad():
        points += 1
    for _ in range(2):
        with pytest.warns(ungrid.UsageWarning):
            plan.forward(modes).abs().sum().backward()
    assert_close([points.grad], [2 * expected])


def test_a_plan_of_tensors_can_be_copied(rng):
    points, _, modes = sample(rng)
    plan = ungrid.Plan(points, SHAPE, tol=TOL)
    for other in (copy.deepcopy(plan), pickle.loads(pickle.dumps(plan))):
        assert_same_bytes(other.forward(modes), plan.forward(modes))
    assert "backend='cpu'" in repr(plan)


@on_each_device
def test_numpy_arrays_mix_with_tensors_at_their_own_precision(rng, device, calls):
    points, _, modes = sample(rng, device, dtype="complex64")
    points += 1e4  # float32 would lose most of the phase
    backwards = host(points.flip(0))[::-1]
    backwards.flags.writeable = False
    expected = ungrid.type2(points, modes)
    assert_same_bytes(ungrid.type2(backwards, modes), expected)
    assert_same_bytes(ungrid.type2(points, host(modes)), expected)
    plan = ungrid.Plan(backwards, SHAPE)
    calls.clear()
    assert_same_bytes(plan.forward(modes), expected)
    assert len(calls.get("sort", ())) == (device == "cuda")


def test_a_numpy_buffer_may_be_reused_before_the_backward_pass(rng):
    points, _, modes = sample(rng)
    buffer = host(modes).copy()
    points.requires_grad_()
    result, expected = (ungrid.type2(points, data).real.sum() for data in (buffer, modes))
    buffer[:] = 0
    assert_same_bytes(torch.autograd.grad(result, points), torch.autograd.grad(expected, points))


@on_each_device
@pytest.mark.parametrize(("count", "batch"), [(0, 2), (3, 0)])
def test_empty_inputs_have_gradients(device, count, batch):
    points = torch.zeros(count, 2, device=device, requires_grad=True)
    values = torch.ones(batch, count, device=device, requires_grad=True)
    modes = ungrid.type1(points, values, SHAPE)
    assert modes.shape == (batch, *SHAPE)
    modes.real.sum().backward()
    assert_same_bytes((points.grad, values.grad), (0 * points, 0 * values))


@on_each_device
def test_bad_tensors_get_clear_errors(rng, device):
    points, values, modes = sample(rng, device, grad=True)
    with pytest.raises(ValueError, match=f"points is on {device}.* but modes is on meta"):
        ungrid.type2(points, modes.to("meta"))
    with pytest.raises(TypeError, match=r"modes has layout.*to_dense"):
        ungrid.type2(points, modes.detach().to_sparse())
    with pytest.raises(ValueError, match=r"points\[0, 0\] is -?inf"):
        ungrid.type2(points / 0, modes)
    with pytest.raises(MemoryError, match="bytes"):
        ungrid.spread(points, values, (10**6, 10**6))


def test_an_unsupported_device_is_named():
    with torch._subclasses.FakeTensorMode(), pytest.raises(ValueError, match=r"on mps.*\.cpu"):
        ungrid.type2(torch.empty(3, device="mps"), torch.empty(4, device="mps"))


def test_meta_tensors_give_the_shape():
    result = ungrid.type2(torch.empty(4, 1, 9, 2, device="meta"), np.ones((3, *SHAPE)))
    assert (result.shape, result.dtype, result.is_meta) == ((4, 3, 9), torch.complex128, True)


def test_concrete_gives_numbers_unless_they_are_unknown():
    tensor, seen = torch.arange(3.0), []

    def look(tensor):
        seen.append(TORCH.concrete(tensor))
        return tensor.sum()

    for function in (look, torch.func.grad(look), torch.vmap(look)):
        function(tensor)
    assert seen[0].tolist() == seen[1].tolist() == [0, 1, 2]
    assert seen[2] is None


def test_a_private_name_that_moved_gives_the_tested_versions():
    with pytest.raises(ImportError, match=r"needs torch\._C\._gone.*tested with PyTorch 2\.6"):
        private.find("torch._C:_gone")


def test_operations_are_stored_by_name():
    operation = Operation("window", True, 1e-3, derivative=(0, 1), extents=(0.1,))
    assert decode(encode(operation), Operation) == (operation,)
    first = '{"format":1,"method":"fast","to_grid":false}'
    assert decode(first, Operation) == (Operation("fast", False),)
    for later in ('"format":99', '"format":1,"unknown":1'):
        with pytest.raises(ValueError, match="Upgrade ungrid"):
            decode(f'{{{later},"method":"fast","to_grid":false}}', Operation)


WORKERS = """
import sys, torch, ungrid

points, modes = torch.rand(50_000, 2), torch.randn(4, 40, 53, dtype=torch.complex64)
plan = ungrid.Plan(points, (40, 53), workers=2)
expected = plan.forward(modes)  # starts threads, which a fork does not inherit
assert "torch._dynamo" not in sys.modules
loader = torch.utils.data.DataLoader(
    modes, None, collate_fn=plan.forward, num_workers=2, multiprocessing_context="fork", timeout=300
)
assert torch.equal(torch.stack(list(loader)), expected)
"""


def test_forked_data_loader_workers():
    run_python("-c", WORKERS)


@pytest.mark.parametrize(
    "parts", [models.PARTS, ("sensitivities", "basis")], ids=["both ways", "Toeplitz"]
)
def test_l2_is_learned_implicitly_with_an_operator_of_numpy_arrays(rng, monkeypatch, parts):
    monkeypatch.setattr("ungrid._nufft.toeplitz._CELL_TIME", 0)
    points, keywords = models.sample(rng, parts)
    matrix, values = models.matrix(points, models.SHAPE, **keywords), noise(rng, (3, models.COUNT))
    model = ungrid.Operator(points, models.SHAPE, tol=1e-11, **keywords)
    l2 = torch.tensor(500.0, dtype=torch.float64, requires_grad=True)
    solution = ungrid.solve(
        model, torch.tensor(values), l2=l2, implicit=True, rtol=1e-10, max_iterations=200
    )
    solution.modes.real.sum().backward()
    inverse = np.linalg.inv(matrix.conj().T @ matrix + 500 * np.eye(40))
    slope = -inverse @ inverse @ matrix.conj().T @ values.ravel()
    assert l2.grad.item() == pytest.approx(slope.real.sum(), rel=1e-6)
