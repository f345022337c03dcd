"""The exact sum from a grid of modes to points, one axis after another and in a fixed order.

On the last two axes each mode is paired with its mirror image about the axis's centre. Their sum
takes a cosine and their difference a sine, both real, which halves the multiplications. A vector
has the real and the imaginary part of a job's points side by side, and a wave stands in both lanes.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ungrid._base.operation import SINGLE_LIMIT, Operation, Shape, is_below

from ..compiler import jit
from ..compiler.trace import (
    FLOAT64,
    Buffer,
    Value,
    Variable,
    constant,
    fma,
    greater,
    lesser,
    loop,
    select,
    when,
)
from ..compiler.vectors import interleave
from ..views import View
from .direct import Results, in_groups
from .lengths import argument, length_of
from .modes import Axis, axes_of
from .prices import MIRRORED_RUN, mirrored_axes, mirrored_time
from .runtime.arguments import Private
from .runtime.steps import Steps
from .runtime.worker import Worker
from .waves import Turns, cos_and_sin, phase, plus_i_times, reduced_turns

# The first pair of a run, and its end.
_Run = tuple[Value, Value]


class _Pairs(NamedTuple):
    """Those of an axis, which go inwards from the indices of its lowest and highest modes."""

    size: Any
    lowest: Any
    highest: Any
    zero: Any  # on an axis of odd size, this mode is its own image
    reach: Any  # from the centre to either end
    centre: Any
    waves: Any  # of a run


def to_points(
    builder: Steps,
    points: View,
    length: View | None,
    modes: View,
    out: View,
    shape: Shape,
    operation: Operation,
) -> None:
    """It has the precision that a fine grid would have. `ungrid.direct` always gets float64."""
    is_double = operation.method != "fast" or is_below(operation.tol, SINGLE_LIMIT)
    dtype = np.promote_types(modes.dtype, "D" if is_double else "F")
    count, lanes = len(points), jit.lanes(np.finfo(dtype).dtype)
    order = mirrored_axes(shape)
    sizes = (1, 1, *[shape[axis] for axis in order])[-3:]
    planes, rows, columns = axes_of(sizes, operation.fft_order)
    waves = Private(2 * MIRRORED_RUN * lanes, dtype)
    item_time = mirrored_time(shape, count) * dtype.itemsize / 8
    builder.share(operation.workers, len(out) * item_time)
    for data, results in in_groups(builder, modes, out, dtype, operation):
        builder.step(
            _sum,
            lanes,
            -(-count // lanes),
            results.items * item_time,
            points=points,
            length=argument(length),
            data=data,
            results=results,
            planes=planes,
            rows=_pairs(rows, waves),
            columns=_pairs(columns, waves),
            coordinates=Private(3 * lanes, np.float64),
            sums=Private(results.items * lanes, np.complex128),
            order=np.array(order, np.int64),
            sign=operation.sign,
            scale=math.prod(shape) ** -0.5 if operation.ortho else 1.0,
        )


def _pairs(axis: Axis, waves: Private) -> _Pairs:
    size, zero, reach = axis.size, -axis.lowest, (axis.size - 1) / 2
    ends = (zero - size // 2) % size, zero + axis.highest
    return _Pairs(size, *ends, zero, reach, axis.highest - reach, waves)


def _sum(
    lanes: int,
    worker: Worker,
    points: Buffer,
    length: Buffer,
    data: Buffer,
    results: Results,
    planes: Axis,
    rows: _Pairs,
    columns: _Pairs,
    coordinates: Buffer,
    sums: Buffer,
    order: Buffer,
    sign: Value,
    scale: Value,
) -> None:
    """A job has `lanes` points."""
    dim, (used, is_bad) = order.size, length_of(length, 0, results.count)
    for job in worker.jobs():
        first = job * lanes
        size = greater(lesser(used - first, lanes), 0)
        coordinates.clear(3 * lanes)
        for p in loop(0, size):
            for axis in loop(0, dim):
                given = points[(first + p) * dim + order[axis]]
                coordinates[(3 - dim + axis) * lanes + p] = given.to(FLOAT64) * sign
        turns = [reduced_turns(coordinates.load(axis * lanes, lanes)) for axis in range(3)]
        sums.clear(sums.size)
        for across in _runs(worker, columns, turns[2], size):
            for down in _runs(worker, rows, turns[1], size):
                for plane in worker.long_loop(0, planes.size):
                    numbers = planes.numbers(plane), rows.centre, columns.centre
                    cos, sin = _wave(numbers, turns, data.element)
                    for item in loop(0, results.items):
                        top = (item * planes.size + plane) * rows.size
                        modes = data.after(2 * top * columns.size)
                        part = _sum_block(lanes, modes, rows, down, columns, across)
                        part, at = plus_i_times(part * cos, part * sin), 2 * lanes * item
                        sums.store(at, sums.load(at, 2 * lanes) + part.to(FLOAT64))
        for item in loop(0, results.items):
            for p in loop(0, lesser(results.count - first, lanes)):
                parts = (sums[2 * (item * lanes + p) + part] * scale for part in (0, 1))
                real, imag = (select(p < size, part, 0) for part in parts)
                results.put(item, first + p, real, imag, is_bad)


def _runs(worker: Worker, axis: _Pairs, turns: Turns, points: Value) -> Iterator[_Run]:
    """Each with its waves written, unless there are no points."""
    pairs = select(points > 0, (axis.size + 1) >> 1, 0)
    for first in worker.long_loop(0, pairs, MIRRORED_RUN):
        end = lesser(first + MIRRORED_RUN, pairs)
        for pair in loop(first, end):
            for n, part in enumerate(_wave([axis.reach - pair], [turns], axis.waves.element)):
                axis.waves.store((2 * (pair - first) + n) * part.lanes, part)
        yield first, end


def _sum_block(
    lanes: int, modes: Buffer, rows: _Pairs, down: _Run, columns: _Pairs, across: _Run
) -> Value:
    """A run of a plane's rows, and a run of their columns, times their waves."""

    def mode(row: Value, column: Value) -> Value:
        return modes.load(2 * (row * columns.size + column), 2).shuffle([0, 1] * lanes)

    zeros, whole = constant(0, modes.element, 2 * lanes), lesser(across[1], columns.size >> 1)
    block = _Sum(zeros)
    for row_pair in loop(*down):
        is_middle = 2 * row_pair + 1 == rows.size
        both = select(is_middle, rows.zero, rows.lowest + row_pair), rows.highest - row_pair
        lines = [_Sum(zeros) for _ in both]
        with when(whole < across[1]):
            for row, line in zip(both, lines, strict=True):
                line.even.value = mode(row, columns.zero)
        for pair in loop(across[0], whole):
            for row, line in zip(both, lines, strict=True):
                low, high = mode(row, columns.lowest + pair), mode(row, columns.highest - pair)
                line.add(low, high, columns.waves, pair - across[0])
        low, high = (line.total() for line in lines)
        block.add(select(is_middle, zeros, low), high, rows.waves, row_pair - down[0])
    return block.total()


class _Sum:
    """Of pairs, times their waves."""

    def __init__(self, zeros: Value) -> None:
        self.even, self.odd = Variable(zeros), Variable(zeros)

    def add(self, low: Value, high: Value, waves: Buffer, number: Value) -> None:
        cos, sin = (waves.load((2 * number + n) * low.lanes, low.lanes) for n in range(2))
        self.even.value = fma(high + low, cos, self.even.value)
        self.odd.value = fma(high - low, sin, self.odd.value)

    def total(self) -> Value:
        return plus_i_times(self.even.value, self.odd.value)


def _wave(numbers: Sequence[Value], turns: Sequence[Turns], element: Any) -> list[Value]:
    """The cosine and the sine, each twice for every point."""
    angle = phase([k.splat(turns[0][0].lanes) for k in numbers], turns).to(element)
    return [interleave([part, part]) for part in cos_and_sin(angle, element == FLOAT64)]
