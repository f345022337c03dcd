"""What a SavedModel stores, and processes that start and end."""

# ruff: noqa: F401, F811
import json

import numpy as np
import pytest

pytest.importorskip("tensorflow")

import tensorflow as tf

import ungrid
from support import reference
from support.processes import finish, run_python, start_python
from support.samples import noise, uniform
from support.tensorflow_checks import (
    assert_close,
    compiled,
    constants,
    dense_type2,
    device,
    needs_kernels_under_xla,
    with_gradients,
)
from ungrid._frameworks.tensorflow import c_api

pytestmark = pytest.mark.usefixtures("device")

SHAPE, TOL = (5, 6), 1e-11
LOAD = """
import sys
{imports}
import numpy as np
from support.tensorflow_checks import constants, with_gradients

assert not [finder for finder in sys.meta_path if "ungrid._" in type(finder).__module__]
assert "numba" not in sys.modules
folder = sys.argv[1]
model = tf.saved_model.load(folder)
inputs = constants(*np.load(f"{{folder}}/inputs.npz").values())
results = [with_gradients(f)(*inputs) for f in (model.plain, model.compiled)]
np.savez(sys.argv[2], *tf.nest.flatten(results), model.planned(inputs[1]))

# Leave while the threads of a dataset are inside kernels.
endless = tf.data.Dataset.from_tensors(inputs).repeat().map(model.plain, 4).prefetch(10**6)
next(iter(endless))
iterator = iter(endless)
next(iterator)
"""
# The first stored form. It must run unchanged in every release.
FIRST_CONFIG = (
    '{"format": 1, "operation": {"method": "fast", "to_grid": false, "tol": 1e-11, "sign": -1}, '
    '"operands": ["source", "points", "table"], "shape": [5, null], "points": [null, 2]}'
)


def test_a_saved_model_runs_in_a_new_process_which_then_exits(device, rng, tmp_path):
    inputs = constants(uniform(rng, 11, 2), noise(rng, (3, *SHAPE)))
    signature = tf.TensorSpec([None, 2], tf.float64), tf.TensorSpec([None, *SHAPE], tf.complex128)

    def type2(points, modes):
        return ungrid.type2(points, modes, tol=TOL)

    model, plan = tf.Module(), ungrid.Plan(inputs[0], SHAPE, tol=TOL)
    model.plain = tf.function(type2, signature)
    model.compiled = tf.function(type2, signature, jit_compile=True)
    model.planned = tf.function(lambda modes: plan.forward(modes), signature[1:])
    tf.saved_model.save(model, tmp_path)
    np.savez(tmp_path / "inputs.npz", *inputs)

    orders = "import ungrid, tensorflow as tf", "import tensorflow as tf, ungrid"
    files = [tmp_path / f"results{index}.npz" for index in range(2)]
    hidden = {"CUDA_VISIBLE_DEVICES": -1} if device.device == "cpu" else {}
    processes = [
        start_python("-c", LOAD.format(imports=imports), tmp_path, file, **hidden)
        for imports, file in zip(orders, files, strict=True)
    ]
    expected = with_gradients(dense_type2)(*inputs)
    for process, file in zip(processes, files, strict=True):
        finish(process)
        assert_close(list(np.load(file).values()), [*expected, *expected, expected[0]])


@pytest.mark.parametrize("count", [None, 3])
def test_a_compiled_function_is_stored_in_stock_ops_alone(tmp_path, count):
    model, signature, points = tf.Module(), [tf.TensorSpec([count], tf.float32)], tf.ones(3)
    model.compiled = compiled(lambda x: ungrid.type2(x, tf.ones(8)), signature)
    expected = with_gradients(model.compiled)(points)
    tf.saved_model.save(model, tmp_path)
    stored = (tmp_path / "saved_model.pb").read_bytes()
    assert b"UngridStockApply" in stored
    for name in b"UngridApply", b"UngridSort", b"UngridPoint", b"XlaCallModule":
        assert name not in stored
    assert_close(with_gradients(tf.saved_model.load(tmp_path).compiled)(points), expected, 1e-5)


def test_a_loaded_gradient_is_nan_for_a_set_with_a_bad_point(tmp_path):
    model, points = tf.Module(), tf.constant([1, np.inf, 2])
    model.compiled = compiled(lambda x: ungrid.type2(x, tf.ones(8)), [tf.TensorSpec([None])])
    tf.saved_model.save(model, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    with tf.GradientTape() as tape:
        tape.watch(points)
        total = tf.reduce_sum(tf.math.real(loaded.compiled(points)))
    assert np.isnan(tape.gradient(total, points)).all()


@needs_kernels_under_xla
def test_saving_a_graph_that_calls_the_kernels_from_xla_warns(tmp_path):
    traced = compiled(lambda x: ungrid.type2(x, tf.ones(8))).get_concrete_function(tf.ones(3))
    with pytest.warns(ungrid.UsageWarning, match="save the tf.function"):
        tf.saved_model.save(tf.Module(), tmp_path, signatures=traced)


def run_stored(config, points, modes, table):
    sizes, *operands = constants(np.array(SHAPE), modes, points, table)
    return c_api.call("UngridApply", config, [sizes, *operands], [tf.complex128])[0]


def test_the_first_stored_form_runs_and_a_foreign_table_is_not_read(rng):
    points, modes = uniform(rng, 11, 2), noise(rng, SHAPE)
    for table in np.zeros(0, np.int64), rng.integers(2**62, size=500):
        result = run_stored(FIRST_CONFIG, points, modes, table)
        assert_close(result, reference.type2(points, modes), TOL)


def test_a_table_of_another_release_is_not_read(rng):
    points, others, modes = uniform(rng, 11, 2), uniform(rng, 11, 2), noise(rng, SHAPE)
    table = ungrid.Plan(tf.constant(others), SHAPE, tol=TOL)._table
    assert_close(run_stored(FIRST_CONFIG, points, modes, table), reference.type2(others, modes))
    longer = np.pad(table.numpy(), (0, 8))
    assert_close(run_stored(FIRST_CONFIG, points, modes, longer), reference.type2(points, modes))


@pytest.mark.parametrize("change", [{"format": 2}, {"colour": 1}, {"method": "new"}], ids=str)
def test_an_op_of_a_later_release_asks_for_an_upgrade(change):
    stored = json.loads(FIRST_CONFIG)
    (stored if "format" in change else stored["operation"]).update(change)
    with pytest.raises(ValueError, match="Upgrade"):
        run_stored(json.dumps(stored), np.zeros((1, 2)), np.zeros(SHAPE, complex), np.zeros(0, int))
