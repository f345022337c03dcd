"""The CTC loss in TensorFlow."""

# ruff: noqa: F401, F811
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytest.importorskip("tensorflow")

import tensorflow as tf

import ungrid
from support.ctc import loss_and_gradient, sample
from support.tensorflow_checks import compiled, device, needs_kernels_under_xla
from ungrid._frameworks.tensorflow import custom_call, private

pytestmark = pytest.mark.usefixtures("device")

SIGNATURE = [
    tf.TensorSpec([None] * rank, dtype)
    for rank, dtype in ((3, tf.float64), (2, tf.int64), (1, tf.int64), (1, tf.int64))
]


def taped(function, logits, *others, weights=None):
    logits = tf.convert_to_tensor(logits)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(logits)
        loss = function(logits, *others)
    return loss, tape.gradient(loss, logits, weights)


def test_agrees_with_tensorflows_own_on_any_kind_of_labels(rng):
    logits, labels, frames, lengths = sample(rng, 8, 128, 27, 30, "float32", blank=-1)
    ragged = tf.RaggedTensor.from_tensor(labels.astype(np.int32), lengths)
    sparse, frames = ragged.to_sparse(), frames.astype(np.int32)
    options = {"logits_time_major": False, "blank_index": -1}
    with tf.device("CPU:0"):  # on a GPU it takes no float64
        expected = taped(
            lambda x: tf.nn.ctc_loss(sparse, x, None, frames, **options),
            np.nan_to_num(logits).astype(np.float64),
        )
    for given, counts in ((labels, lengths), (ragged, None), (sparse, None), (ragged, lengths)):
        results = taped(lambda *a: ungrid.ctc_loss(*a, blank=-1), logits, given, frames, counts)
        assert_allclose(results[0], expected[0], rtol=1e-6)
        assert_allclose(results[1], expected[1], atol=1e-4)
        assert_array_equal(results[1].numpy()[np.isnan(logits)], 0)
    with pytest.raises(ValueError, match=r"labels\[\d, \d+\] is -1"):
        ungrid.ctc_loss(logits, ragged, frames, np.full(8, 30), blank=-1)


def test_graphs_of_unknown_sizes_and_saved_models(rng, cpu, tmp_path):
    arrays, weights = sample(rng), tf.constant([2, np.nan, -1], tf.float64)
    loss, gradient = loss_and_gradient(cpu, *arrays)
    gradient = np.where(np.isnan(arrays[0]), 0, gradient * weights.numpy()[:, None, None])
    module = tf.Module()
    module.loss = tf.function(lambda *a: ungrid.ctc_loss(*a), SIGNATURE, autograph=False)
    tf.saved_model.save(module, str(tmp_path))
    inside = tf.function(
        lambda *a: taped(ungrid.ctc_loss, *a, weights=weights), SIGNATURE, autograph=False
    )
    for results in (
        inside(*arrays),
        taped(module.loss, *arrays, weights=weights),
        taped(tf.saved_model.load(str(tmp_path)).loss, *arrays, weights=weights),
    ):
        assert_allclose(results[0], loss, atol=1e-12)
        assert_allclose(results[1], gradient, atol=1e-12)
    with pytest.raises(tf.errors.InvalidArgumentError, match="labels has shape"):
        module.loss(arrays[0][:2], *arrays[1:])


def test_forward_mode(rng, cpu):
    logits, *integers = arrays = sample(rng)
    x = tf.constant(logits)
    with tf.autodiff.ForwardAccumulator(x, x) as accumulator:
        loss = ungrid.ctc_loss(x, *integers)
    expected = np.nansum(loss_and_gradient(cpu, *arrays)[1] * logits, (1, 2))
    assert_allclose(accumulator.jvp(loss), expected, atol=1e-12)


def test_second_derivatives_raise(rng):
    logits, *integers = sample(rng)
    x = tf.constant(logits)

    def forward(function, x):
        with tf.autodiff.ForwardAccumulator(x, x) as accumulator:
            result = function(x)
        return result, accumulator.jvp(result)

    def loss(x):
        return ungrid.ctc_loss(x, *integers)

    cases = [(outer, inner, loss) for outer in (taped, forward) for inner in (taped, forward)]
    for outer, inner, function in [*cases, (taped, taped, tf.function(loss, autograph=False))]:
        with pytest.raises(LookupError, match="no second derivative"):
            outer(lambda x, inner=inner, function=function: inner(function, x)[1], x)


@pytest.mark.parametrize("inside", [True, False], ids=["tape inside", "tape outside"])
@needs_kernels_under_xla
def test_under_xla(rng, cpu, inside):
    arrays = sample(rng)
    if inside:
        results = compiled(lambda *a: taped(ungrid.ctc_loss, *a))(*arrays)
    else:
        results = taped(compiled(lambda *a: ungrid.ctc_loss(*a)), *arrays)
    for result, expected in zip(results, loss_and_gradient(cpu, *arrays), strict=True):
        assert_allclose(result, expected, atol=1e-12)


@needs_kernels_under_xla
def test_under_xla_a_bad_label_raises_on_the_cpu_and_is_nan_on_a_gpu(rng, device):
    arrays, loss = sample(rng), compiled(lambda *a: ungrid.ctc_loss(*a))
    arrays[1][0, 1] = 5
    if device.device == "cuda":
        assert np.isnan(loss(*arrays)).tolist() == [True, False, False]
    else:
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"labels\[0, 1\] is 5"):
            loss(*arrays)


def test_xla_is_refused_for_unknown_sizes(rng):
    with pytest.raises(NotImplementedError, match="jit_compile=False"):
        compiled(lambda *a: ungrid.ctc_loss(*a), SIGNATURE)(*sample(rng))


def test_an_older_tensorflow_is_named_under_xla(rng, monkeypatch):
    monkeypatch.setattr(private, "VERSION", (2, 20))
    monkeypatch.setattr(custom_call, "is_available", custom_call.is_available.__wrapped__)
    with pytest.raises(NotImplementedError, match=r"only from TensorFlow 2\.21 on"):
        compiled(lambda *a: ungrid.ctc_loss(*a))(*sample(rng))


def test_an_op_of_a_later_release_asks_for_an_upgrade():
    from ungrid._frameworks.native.nodes import read

    text = 'ctc_loss {"blank": -1, "zero_infinity": true, "derive": false}'
    assert read(text, [None] * 4).settings.blank == -1
    for later in text.replace("}", ', "colour": 1}'), text.replace("ctc_loss", "new"):
        with pytest.raises(ValueError, match="Upgrade ungrid"):
            read(later, [None] * 4)
