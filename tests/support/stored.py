"""What each release stored, in data/stored/RELEASE/, and the inputs that it was made from.

`python -m support.stored`, run in tests/, writes this release's files. Those of a published release
are never written again, and these inputs never change.
"""

import pickle
from pathlib import Path

import numpy as np

import ungrid

FOLDER = Path(__file__).parents[1] / "data" / "stored"
RELEASES = sorted(path for path in FOLDER.iterdir() if path.is_dir())

SHAPE, LENGTH, TOL = (5, 6), 9, 1e-11
# Formulas, since NumPy's random streams may change.
POINTS = (np.arange(22.0).reshape(11, 2) ** 2 * 0.37) % 6 - 3
FREQUENCIES = (np.arange(14.0).reshape(7, 2) ** 2 * 1.3) % 9 - 2
VALUES = np.exp(1j * np.arange(11.0) ** 2)
MODES = np.exp(1j * np.arange(30.0) ** 2).reshape(SHAPE)
# None is at its default, so that a keyword lost in storage shows.
CONVENTIONS = {"sign": 1, "norm": "ortho", "order": "fft"}
COMMON = {"tol": TOL, "lengths": LENGTH, "oversampling": 2.0, "max_batch": 3, "workers": 1}
# Logits, labels and both lengths. The last class is the blank, and item 1 has no alignment.
SPEECH = (
    np.sin(np.arange(24.0) ** 2).reshape(2, 4, 3),
    np.array([[0, 1], [1, 1]]),
    np.array([4, 2]),
    np.array([2, 2]),
)
CTC = {"blank": -1, "zero_infinity": True}
# Since 0.2.0: an operator's factors, with two coils and a rank of two, and a stack of three planes.
FACTORS = {
    "sensitivities": np.stack([MODES**2, MODES.conj() + 1]),
    "gains": VALUES**3 + 0.5,
    "times": np.linspace(0, 1, 11),
    "field": 3 * MODES.imag,
    "basis": np.stack([VALUES, VALUES.real]),
}
COEFFICIENTS, WEIGHTS = np.stack([MODES, MODES**3]), 1.5 + VALUES.real
STACK = np.c_[POINTS[:LENGTH, 0], np.repeat([-2.0, 0.5, 1.0], 3)]
SMOOTHING = "y[i] = x[i+1] * x[i]"


def objects():
    plan = ungrid.Plan(POINTS, SHAPE, **CONVENTIONS, **COMMON)
    operator = ungrid.Operator(POINTS, SHAPE, **FACTORS, **CONVENTIONS, tol=TOL)
    return {
        "plan": plan,
        "plan_normal": plan.normal_operator(WEIGHTS),
        "stack_plan": ungrid.Plan(STACK, SHAPE, planes=3, tol=TOL),
        "operator": operator,
        "operator_normal": operator.normal_operator(WEIGHTS),
        "type3_plan": ungrid.Type3Plan(POINTS, FREQUENCIES, sign=-1, extents=(6, 9), **COMMON),
    }


def newer_calls(points, coefficients, stack, values):
    """The ops and keywords that 0.2.0 added, on any framework's arrays."""
    operator = ungrid.Operator(points, SHAPE, **FACTORS, **CONVENTIONS, extents=(1, 6), tol=TOL)
    coils = ungrid.Operator(points, SHAPE, sensitivities=FACTORS["sensitivities"], tol=TOL)
    return (
        operator.forward(coefficients),
        coils.normal_operator(WEIGHTS)(coefficients[0]),
        ungrid.type2(stack, coefficients[0], planes=3, tol=TOL),
        ungrid.type1(points, values, SHAPE, real=True, tol=TOL),
        ungrid.stencil(SMOOTHING, x=values),
    )


def save_newer_model(folder):
    import tensorflow as tf

    model, arrays = tf.Module(), (POINTS, COEFFICIENTS, STACK, VALUES)
    model.calls = tf.function(newer_calls, [tf.TensorSpec(a.shape, a.dtype) for a in arrays])
    tf.saved_model.save(model, folder)


def save_model(folder):
    import tensorflow as tf

    import tensorflow_nufft as tfft

    points, values = tf.TensorSpec([None, 2], tf.float64), tf.TensorSpec([None], tf.complex128)
    modes, model = tf.TensorSpec(SHAPE, tf.complex128), tf.Module()
    plan = ungrid.Plan(tf.constant(POINTS), SHAPE, **CONVENTIONS, **COMMON)
    model.planned = tf.function(lambda f: plan.forward(f), [modes])
    model.type2 = tf.function(lambda x, f: ungrid.type2(x, f, tol=TOL), [points, modes])
    model.type3 = tf.function(
        lambda x, c: ungrid.type3(x, c, FREQUENCIES, extents=(6, 9), tol=TOL), [points, values]
    )
    model.drop_in = tf.function(
        lambda x, c: tfft.nufft(c, x, SHAPE, "type_1", "backward", TOL), [points, values]
    )
    tf.saved_model.save(model, folder)


def save_ctc_model(folder):
    import tensorflow as tf

    model, specs = tf.Module(), [tf.TensorSpec([None] * a.ndim, a.dtype) for a in SPEECH]
    model.loss = tf.function(lambda *arrays: ungrid.ctc_loss(*arrays, **CTC), specs)
    tf.saved_model.save(model, folder)


def save_program(path):
    import torch

    plan = ungrid.Plan(torch.tensor(POINTS), SHAPE, **CONVENTIONS, **COMMON)

    class Program(torch.nn.Module):
        def forward(self, points, values, modes, frequencies, *speech):
            return (
                plan.forward(modes),
                ungrid.type2(points, modes, tol=TOL),
                ungrid.type3(points, values, frequencies, extents=(6, 9), tol=TOL),
                ungrid.ctc_loss(*speech, **CTC),
            )

    export(Program(), (POINTS, VALUES, MODES, FREQUENCIES, *SPEECH), path)


def save_newer_program(path):
    import torch

    class Program(torch.nn.Module):
        def forward(self, *arrays):
            return newer_calls(*arrays)

    export(Program(), (POINTS, COEFFICIENTS, STACK, VALUES), path)


def export(module, arrays, path):
    import torch

    program = torch.export.export(module, tuple(map(torch.tensor, arrays)))
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it holds the paths of the sources
    torch.export.save(program, path)


def main():
    folder = FOLDER / ungrid.__version__
    folder.mkdir(exist_ok=True)
    for name, thing in objects().items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(thing, 4))
    # A table's layout may still change before the release, so the stored one must not pass as ours.
    ungrid.__version__ += "+stored"
    save_model(folder / "model")
    save_ctc_model(folder / "ctc_model")
    save_program(folder / "program.pt2")
    save_newer_model(folder / "newer_model")
    save_newer_program(folder / "newer_program.pt2")


if __name__ == "__main__":
    main()
