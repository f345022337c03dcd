"""The exact sum to a grid of modes, in float64 and in a fixed order. `mirrors` has the way back.

A wave is a factor for its row, from the leading axes, times one for its column. So a block of
points and of modes is a product of matrices. The items share the factors, and each has a product
of its own, and so the bytes that it gives alone.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ungrid._base.operation import Operation, Shape

from ..compiler import jit, trace
from ..compiler.trace import FLOAT64, Buffer, Value, Variable, constant, fma, lesser, loop
from ..compiler.vectors import interleave
from ..views import View
from . import mirrors
from .direct import Results, in_groups
from .fft.butterflies import Complex
from .layout import COST_MODEL
from .lengths import argument, length_of
from .modes import Axis, axes_of, row_numbers
from .prices import TERM_TIME
from .runtime.arguments import Private
from .runtime.steps import Steps
from .runtime.worker import Worker
from .waves import Turns, cos_and_sin, phase, reduced_turns

# The side of a block, whose factors stay in the L2 cache. A wave costs as much as 15 products.
_SIDE = 128
# A product sums this many rows of this many complex vectors, which fill half of 16 registers.
_ROWS, _VECTORS = 2, 2


class _Problem(NamedTuple):
    points: Any
    length: Any
    count: Any
    axes: tuple[Axis, ...]
    rows: Any
    sign: Any
    scale: Any
    turns: Any  # of a block of points: a row of high parts for each axis, and one of low parts


def sum_modes(
    builder: Steps,
    points: View,
    length: View | None,
    source: View,
    out: View,
    shape: Shape,
    operation: Operation,
) -> None:
    if not operation.to_grid:
        mirrors.to_points(builder, points, length, source, out, shape, operation)
        return
    (count, dim), rows, columns, lanes = points.shape, math.prod(shape[:-1]), shape[-1], _lanes()
    waves_time = count * columns * (1 + rows / min(columns, _SIDE // 2)) * COST_MODEL.term_cost
    item_time = count * (rows + 1) * columns * TERM_TIME
    threads = builder.share(operation.workers, waves_time + len(out) * item_time)
    across, width = -(-columns // _SIDE), min(columns + -columns % lanes, _SIDE)
    job_rows = _ROWS * min(-(-rows * across // (threads * _ROWS)), -(-min(rows, _SIDE) // _ROWS))
    with builder.temporaries():
        problem = _Problem(
            points=builder.dense(points, np.dtype("d")),
            length=argument(length),
            count=count,
            axes=axes_of(shape, operation.fft_order),
            rows=rows,
            sign=operation.sign,
            scale=(rows * columns) ** -0.5 if operation.ortho else 1.0,
            turns=Private(2 * dim * _SIDE, np.float64),
        )
        for data, results in in_groups(builder, source, out, np.dtype("D"), operation):
            builder.step(
                _to_modes,
                None,
                -(-rows // job_rows) * across,
                waves_time + results.items * item_time,
                problem=problem,
                data=data,
                results=results,
                column_waves=Private(width * _SIDE, np.complex128),
                row_waves=Private(job_rows * _SIDE, np.complex128),
                values=Private(_SIDE, np.complex128),
                weighted=Private(job_rows * _SIDE, np.complex128),
                sums=Private(results.items * job_rows * width, np.complex128),
                job_rows=job_rows,
                width=width,
            )


def _to_modes(
    _: None,
    worker: Worker,
    problem: _Problem,
    data: Buffer,
    results: Results,
    column_waves: Buffer,
    row_waves: Buffer,
    values: Buffer,
    weighted: Buffer,
    sums: Buffer,
    job_rows: Value,
    width: Value,
) -> None:
    """A job is a block of modes, with one column in each lane."""
    (*leading, last), lanes = problem.axes, _lanes()
    used, is_bad = length_of(problem.length, 0, problem.count)
    across = (last.size + (_SIDE - 1)) // _SIDE
    for job in worker.jobs():
        top, left = job // across * job_rows, job % across * _SIDE
        rows, columns = lesser(problem.rows - top, job_rows), lesser(last.size - left, _SIDE)
        sums.clear(sums.size)
        for first in worker.long_loop(0, used, _SIDE):
            size = lesser(used - first, _SIDE)
            _find_turns(problem, first, size)
            for column in loop(0, columns, lanes):
                k = last.numbers(left + column, lanes)
                for p in loop(0, size):
                    turns = [tuple(t.first() for t in _turns(problem, p, 1)[-1])]
                    _wave([k], turns, lanes).store(column_waves, 2 * (column * _SIDE + p * lanes))
            for row in loop(0, rows):
                numbers = row_numbers(leading, top + row)
                for p in loop(0, size, lanes):
                    wave = _wave(numbers, _turns(problem, p, lanes)[:-1], lanes)
                    wave.store(row_waves, 2 * (row * _SIDE + p))

            for item in loop(0, results.items):
                values.clear(values.size)
                values.copy_from(data.after(2 * (item * problem.count + first)), 2 * size)
                _weigh(row_waves, values, rows, size, weighted)
                for column in loop(0, columns, lanes):
                    for row in loop(0, rows, _ROWS):
                        starts = [2 * _SIDE * lesser(row + n, rows - 1) for n in range(_ROWS)]
                        waves = column_waves.after(2 * column * _SIDE)
                        for n, z in enumerate(_product(weighted, starts, waves, size, lanes)):
                            at = 2 * ((item * job_rows + row + n) * width + column)
                            (Complex.load(sums, at, lanes) + z).store(sums, at)

        for item in loop(0, results.items):
            for row in loop(0, rows):
                own = sums.after(2 * (item * job_rows + row) * width)
                for column in loop(0, columns):
                    at = 2 * (column & -lanes) + (column & (lanes - 1))
                    real, imag = own[at] * problem.scale, own[at + lanes] * problem.scale
                    results.put(item, (top + row) * last.size + left + column, real, imag, is_bad)


def _lanes() -> int:
    return _VECTORS * jit.lanes(np.float64)


def _find_turns(problem: _Problem, first: Value, size: Value) -> None:
    """Those of `size` points, signed and less whole turns, with zeros to the end of a vector."""
    dim, last = len(problem.axes), trace.greater(size - 1, 0) & -_lanes()
    for row in range(2 * dim):
        problem.turns.store(row * _SIDE + last, constant(0, FLOAT64, _lanes()))
    for p in loop(0, size):
        for axis in range(dim):
            x = problem.points[(first + p) * dim + axis] * problem.sign
            for part, turns in enumerate(reduced_turns(x)):
                problem.turns[(2 * axis + part) * _SIDE + p] = turns


def _turns(problem: _Problem, p: Value | int, lanes: int) -> list[Turns]:
    rows = [problem.turns.load(row * _SIDE + p, lanes) for row in range(2 * len(problem.axes))]
    return list(zip(rows[::2], rows[1::2], strict=True))


def _wave(numbers: Sequence[Value], turns: Sequence[Any], lanes: int) -> Complex:
    if not numbers:
        return Complex(constant(1, FLOAT64, lanes), constant(0, FLOAT64, lanes))
    return Complex(*cos_and_sin(phase([k if k.lanes else k.splat(lanes) for k in numbers], turns)))


def _weigh(row_waves: Buffer, values: Buffer, rows: Value, size: Value, weighted: Buffer) -> None:
    """Each point's value times its factor for each row, as plain complex numbers."""
    lanes = _lanes()
    for p in loop(0, size, lanes):
        pairs = values.load(2 * p, 2 * lanes)
        value = Complex(*(pairs.shuffle(range(part, 2 * lanes, 2)) for part in (0, 1)))
        for row in loop(0, rows):
            z = value * Complex.load(row_waves, 2 * (row * _SIDE + p), lanes)
            weighted.store(2 * (row * _SIDE + p), interleave([z.re, z.im]))


def _product(
    matrix: Buffer, starts: list[Value], waves: Buffer, depth: Value, lanes: int
) -> list[Complex]:
    """For each start: the sum of the complex numbers from there on, each times its waves."""
    sums = [[Variable(constant(0, waves.element, lanes)) for _ in range(2)] for _ in starts]
    for step in loop(0, depth):
        wave = Complex.load(waves, 2 * lanes * step, lanes)
        for start, (real, imag) in zip(starts, sums, strict=True):
            a, b = matrix[start + 2 * step], matrix[start + 2 * step + 1]
            real.value = fma(wave.re, a, fma(-wave.im, b, real.value))
            imag.value = fma(wave.im, a, fma(wave.re, b, imag.value))
    return [Complex(real.value, imag.value) for real, imag in sums]
