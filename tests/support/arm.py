"""Compile every CPU kernel to AArch64 machine code, on any processor.

`python -m support.arm` needs an empty kernel cache, since only then are the kernels traced. It
prints each kernel's name and the mnemonics of its instructions. LLVM ends the process if it cannot
translate one.
"""

import numpy as np
from llvmlite import binding

import ungrid
from ungrid._backends.compiler import jit, trace
from ungrid._backends.cpu.runtime import threads
from ungrid._engine import methods, sizes
from ungrid._frameworks import NUMPY
from ungrid._frameworks.transforms import POINT_GRADIENT, Transform

from . import ctc

TRIPLE = "aarch64-unknown-linux-gnu"


def use_every_kernel():
    rng = np.random.default_rng(0)
    points, values = rng.uniform(-3, 3, (50, 2)), rng.standard_normal(50)
    threads.GRAIN = 0
    ungrid.type1(points, values, (4000, 2), tol=1e-3)  # a short axis
    ungrid.type1(points * [1, 0], values, (8, 8), planes=1)
    methods.MAY_SUM = False  # from here on, few points reach the grids too
    plan = ungrid.Plan(points, (8, 8), workers=2)
    plan.normal(plan.adjoint(values.astype(np.float32)))
    ungrid.solve(rng.uniform(-3, 3, (5000, 3)), np.ones(5000), (2, 2, 8), max_iterations=1)
    plan.forward(np.ones((8, 8), np.float32), real=True)
    operands = np.ones((8, 8), complex), points, None, None, plan._table, values + 0j
    NUMPY.run(POINT_GRADIENT, operands, Transform((8, 8), plan._operation))
    many = rng.uniform(-3, 3, 400_000)  # enough to have their table paged in
    ungrid.type3(many, many + 0j, points[:, 1], tol=1e-9, oversampling=2, workers=2)
    ungrid.type2(points.reshape(25, 2, 2), np.ones((8, 8), np.float32))  # sets that are merged
    sizes._MANY_POINTS = 0
    ungrid.type1(points, values.astype(np.float32), (8, 8))  # it hands its table back
    ungrid.Plan(points, (8, 1))
    ungrid.Operator(points, (8, 8), times=values, field=np.eye(8)).adjoint(
        values.astype(np.float32)
    )
    ungrid.interp(points, ungrid.spread(points, values, (8, 8)))
    ungrid.direct.type3(points, values, points)
    ungrid.direct.type2(points, ungrid.direct.type1(points, values, (8, 8)))
    ungrid.stencil("y[n[i]] = sin(x[n[i+p]]) * x[2*p]", x=values, n=[0, 1, 1], y=2, p=range(2))
    ungrid.stencil("y[i] = exp(x[i+1])", x=values + 0j, boundary="zero")
    ungrid.ctc_loss(*ctc.sample(rng))


def main():
    traced, native, record = [], jit.native, trace.record

    def noting_name(function, *arguments):
        traced.append([f"{function.__module__}.{function.__name__}", None])
        return native(function, *arguments)

    def noting_module(context, builder, function):
        traced[-1][1] = builder.module
        return record(context, builder, function)

    jit.native, trace.record = noting_name, noting_module
    use_every_kernel()

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple(TRIPLE).create_target_machine(features="+neon", opt=1)
    for name, source in {name: source for name, source in traced if source}.items():
        module = binding.parse_assembly(str(source))
        module.triple, module.data_layout = TRIPLE, str(machine.target_data)
        lines = machine.emit_assembly(module.clone()).splitlines()
        assert machine.emit_object(module)[18] == 183  # the ELF header's number for AArch64
        print(name, *{line.split()[0] for line in lines if line.startswith("\t")})


if __name__ == "__main__":
    main()
