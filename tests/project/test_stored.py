"""What earlier releases stored still opens and is right. What later ones store is refused."""

import copy
import pickle

import numpy as np
import pytest

import ungrid
from support import ctc, models, reference, stored
from support.checks import assert_within
from support.stored import CONVENTIONS, FREQUENCIES, LENGTH, MODES, POINTS, SHAPE, TOL, VALUES
from ungrid.compat import finufft

each_release = pytest.mark.parametrize("release", stored.RELEASES, ids=lambda path: path.name)
since_0_2 = pytest.mark.parametrize("release", stored.RELEASES[1:], ids=lambda path: path.name)
# A later release may append arguments that have defaults.
TORCH_OPERATIONS = {
    "sort": "(Tensor points, Tensor? lengths, Tensor? frequencies, SymInt[] shape, str operation, "
    "bool wait) -> Tensor",
    "apply": "(Tensor source, Tensor points, Tensor? lengths, Tensor? frequencies, Tensor table, "
    "SymInt[] shape, str operation) -> Tensor",
    "ctc_loss": "(Tensor logits, Tensor labels, Tensor logit_lengths, Tensor label_lengths, "
    "int blank, bool zero_infinity, bool wait) -> Tensor",
}


@pytest.fixture
def tf(backend):
    """TensorFlow, on each device."""
    module = pytest.importorskip("tensorflow")
    from support.tensorflow_checks import placed_on

    with placed_on(backend.device):
        yield module


def load(release, name):
    return pickle.loads((release / f"{name}.pickle").read_bytes())


def planned_sums():
    return np.r_[reference.type2(POINTS[:LENGTH], MODES, **CONVENTIONS), [0] * (11 - LENGTH)]


def test_this_release_has_its_files():
    assert stored.FOLDER / ungrid.__version__ in stored.RELEASES


@each_release
def test_a_stored_plan(release):
    assert_within(load(release, "plan").forward(MODES), planned_sums(), TOL)


@each_release
def test_a_stored_type_3_plan(release):
    exact = np.exp(-1j * FREQUENCIES @ POINTS[:LENGTH].T) @ VALUES[:LENGTH]
    assert_within(load(release, "type3_plan").forward(VALUES), exact, TOL)


@each_release
def test_a_stored_model(tf, release):
    from support.tensorflow_checks import assert_close, constants, dense_type2, with_gradients

    model = tf.saved_model.load(release / "model")
    points, values, modes = constants(POINTS, VALUES, MODES)
    assert_close(model.planned(modes), planned_sums(), TOL)
    assert_close(model.type3(points, values), np.exp(1j * FREQUENCIES @ POINTS.T) @ VALUES, TOL)
    assert_close(model.drop_in(points, values), reference.type1(POINTS, VALUES, SHAPE), TOL)
    exact = with_gradients(dense_type2)(points, modes)
    assert_close(with_gradients(model.type2)(points, modes), exact)


def normal_product(matrix, modes):
    weights = np.tile(stored.WEIGHTS, len(matrix) // len(POINTS))
    return (matrix.conj().T @ (weights * (matrix @ modes.ravel()))).reshape(modes.shape)


def exact_newer_calls(points=POINTS):
    whole = models.matrix(points, SHAPE, **stored.FACTORS, **CONVENTIONS)
    coils = models.matrix(points, SHAPE, sensitivities=stored.FACTORS["sensitivities"])
    return (
        (whole @ stored.COEFFICIENTS.ravel()).reshape(2, -1),
        normal_product(coils, MODES),
        reference.type2(stored.STACK, MODES),
        reference.type1(points, VALUES, SHAPE).real,
        VALUES[1:] * VALUES[:-1],
    )


def check_newer_calls(results, gradient):
    """`gradient` is that of the real sum of all results, for the points."""
    for found, exact in zip(results, exact_newer_calls(), strict=True):
        assert_within(found, exact, 10 * TOL)  # the normal operator is two transforms deep
    step = 1e-6 * np.cos(POINTS * 5)
    above, below = (sum(r.real.sum() for r in exact_newer_calls(POINTS + s)) for s in (step, -step))
    assert (gradient * step).sum() == pytest.approx((above - below) / 2, rel=1e-6)


@since_0_2
def test_stored_operators_and_stacks(release):
    whole = models.matrix(POINTS, SHAPE, **stored.FACTORS, **CONVENTIONS)
    plain = models.matrix(POINTS, SHAPE, **CONVENTIONS) * (np.arange(11) < LENGTH)[:, None]
    modes, exact = stored.COEFFICIENTS, exact_newer_calls()
    assert_within(load(release, "operator").forward(modes), exact[0], TOL)
    assert_within(load(release, "stack_plan").forward(MODES), exact[2], TOL)
    assert_within(load(release, "operator_normal")(modes), normal_product(whole, modes), 10 * TOL)
    assert_within(load(release, "plan_normal")(MODES), normal_product(plain, MODES), 10 * TOL)


@since_0_2
def test_a_stored_model_with_the_newer_ops(tf, release):
    model = tf.saved_model.load(release / "newer_model")
    points, *others = map(tf.constant, (POINTS, stored.COEFFICIENTS, stored.STACK, VALUES))
    with tf.GradientTape() as tape:
        tape.watch(points)
        results = model.calls(points, *others)
        total = sum(tf.reduce_sum(tf.math.real(result)) for result in results)
    check_newer_calls([result.numpy() for result in results], tape.gradient(total, points).numpy())


@since_0_2
def test_a_stored_pytorch_program_with_the_newer_ops(release):
    torch = pytest.importorskip("torch")
    points, *others = map(torch.tensor, (POINTS, stored.COEFFICIENTS, stored.STACK, VALUES))
    ungrid.type2(points, others[0])  # this registers the operations
    program = torch.export.load(release / "newer_program.pt2").module()
    results = program(points.requires_grad_(), *others)
    (gradient,) = torch.autograd.grad(sum(result.real.sum() for result in results), points)
    check_newer_calls([result.numpy(force=True) for result in results], gradient.numpy())


def exact_ctc():
    """The stored call's losses, and the gradient of their sum."""
    logits, labels, *_ = stored.SPEECH
    loss, gradient = ctc.enumerated(logits[0], labels[0], blank=2)
    return np.array([loss, 0]), np.stack([gradient, 0 * gradient])


@each_release
def test_a_stored_model_with_the_ctc_loss(tf, release):
    model = tf.saved_model.load(release / "ctc_model")
    logits, *integers = map(tf.constant, stored.SPEECH)
    with tf.GradientTape() as tape:
        tape.watch(logits)
        losses = model.loss(logits, *integers)
    for found, exact in zip((losses, tape.gradient(losses, logits)), exact_ctc(), strict=True):
        assert_within(found.numpy(), exact, 1e-12)


@each_release
def test_a_stored_pytorch_program(release):
    torch = pytest.importorskip("torch")
    arrays = POINTS, VALUES, MODES, FREQUENCIES, *stored.SPEECH
    inputs = [torch.tensor(array, requires_grad=array.dtype.kind != "i") for array in arrays]
    ungrid.type2(inputs[0], inputs[2])  # these two register the operations
    ungrid.ctc_loss(*inputs[4:], **stored.CTC)
    results = torch.export.load(release / "program.pt2").module()(*inputs)
    (by_values,) = torch.autograd.grad(results[2].real.sum(), inputs[1])
    (by_logits,) = torch.autograd.grad(results[3].sum(), inputs[4])
    waves = np.exp(1j * FREQUENCIES @ POINTS.T)
    exact = planned_sums(), reference.type2(POINTS, MODES), waves @ VALUES, *exact_ctc()
    for found, wanted in zip((*results, by_logits), exact, strict=True):
        assert_within(found.numpy(force=True), wanted, TOL)
    assert_within(by_values.numpy(), waves.conj().sum(0), TOL)


def test_the_operations_that_an_exported_pytorch_program_names():
    torch = pytest.importorskip("torch")
    points, modes, one = torch.tensor(POINTS), torch.tensor(MODES), torch.ones(1, dtype=int)
    ungrid.type2(points, modes, tol=TOL)  # these two register them
    ungrid.ctc_loss(torch.zeros(1, 1, 2).double(), one[None], one, one)
    operations = torch.ops.ungrid
    for name, signature in TORCH_OPERATIONS.items():
        assert str(getattr(operations, name).default._schema) == f"ungrid::{name}{signature}"

    text = '{"format":1,"method":"fast","to_grid":false,"tol":1e-11,"sign":-1}'
    table = operations.sort(points, None, None, SHAPE, text, True)
    values = operations.apply(modes, points, None, None, table, SHAPE, text)
    assert_within(values.numpy(), reference.type2(POINTS, MODES), TOL)


def test_nothing_stored_names_a_private_module():
    files = [path for path in stored.FOLDER.rglob("*") if path.is_file()]
    fresh = map(pickle.dumps, stored.objects().values())
    for data in [*fresh, *(path.read_bytes() for path in files)]:
        assert b"ungrid._" not in data
        assert b"tensorflow_nufft._" not in data


def test_a_pickle_holds_the_inputs_and_no_table():
    points = np.linspace(-3, 3, 10_000)
    plan = ungrid.Plan(points, 10_000, tol=TOL)
    assert len(pickle.dumps(plan)) < points.nbytes + 500
    assert len(pickle.dumps(ungrid.Type3Plan(points, points, tol=TOL))) < 2 * points.nbytes + 500


def test_a_later_format_is_refused():
    for thing in stored.objects().values():
        data = pickle.dumps(thing, 0)
        head, mark, tail = data.partition(b"Vformat\n")
        assert mark
        with pytest.raises(ValueError, match=r"format 1000\. Upgrade ungrid"):
            pickle.loads(head + mark + tail.replace(b"\nI1\n", b"\nI1000\n", 1))


def test_a_normal_operator_is_copied_as_itself():
    normal = ungrid.Plan(POINTS[:LENGTH], SHAPE, tol=TOL).normal_operator()
    assert copy.copy(normal) is normal
    assert copy.deepcopy([normal])[0] is normal


def test_the_finufft_plan_is_not_stored():
    with pytest.raises(TypeError, match=r"use ungrid\.Plan"):
        pickle.dumps(finufft.Plan(1, 4))


def test_the_drop_ins_options_pickle_by_their_public_names():
    pytest.importorskip("tensorflow")
    import tensorflow_nufft as tfft

    options = tfft.Options(max_batch_size=3, points_range=tfft.PointsRange.STRICT)
    assert b"tensorflow_nufft._" not in pickle.dumps(options)
    assert pickle.loads(pickle.dumps(options)) == options
