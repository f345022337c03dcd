"""The direct sum between points and frequencies, in float64 and in a fixed order.

The side that holds the data is the sources, and the other the targets. Sources come in blocks,
copied to one row for each coordinate and two for each item. Each target has one owner.
"""

from collections.abc import Iterator
from math import nan
from operator import add
from typing import NamedTuple

import numpy as np

from ungrid._base.operation import Operation

from ..compiler import jit
from ..compiler.trace import (
    FLOAT64,
    Buffer,
    Number,
    Value,
    Variable,
    constant,
    fma,
    lesser,
    loop,
    select,
    when,
)
from ..compiler.vectors import across, in_vectors
from ..views import View
from .copies import parts_of
from .layout import COST_MODEL
from .lengths import argument, length_of
from .runtime.arguments import Private
from .runtime.steps import Steps
from .runtime.worker import Worker
from .waves import cos_and_sin, in_turns, phase

# The waves of one block stay in the L1 cache.
_BLOCK = 512
# Vectors side by side: one alone is a long chain of dependent steps.
_VECTORS = 2
# Targets in one job: enough to hide the copying of the blocks, unless threads would go without.
_FEWEST_TARGETS, _MOST_TARGETS = 8, 128
# At most this many items share each wave, and their data in complex128 takes this many bytes.
_ITEMS, _DATA_BYTES = 16, 1 << 25


class Results(NamedTuple):
    """Where the sums of some items go."""

    data: Buffer | View
    items: Number
    count: Number  # in each item
    parts: Number  # 1 if only the real parts are wanted

    def put(self, item: Value, at: Value, real: Value, imag: Value, is_bad: Value) -> None:
        """Inside a kernel. A bad length gives NaN."""
        assert isinstance(self.data, Buffer)
        entry = self.data.after((item * self.count + at) * self.parts)
        entry[0] = select(is_bad, nan, real)
        with when(self.parts == 2):
            entry[1] = select(is_bad, nan, imag)


def in_groups(
    builder: Steps, source: View, out: View, dtype: np.dtype, operation: Operation
) -> Iterator[tuple[View, Results]]:
    """The items that share their waves: their data in `dtype`, and their results."""
    items, size = source.shape
    group = min(operation.max_batch or items, items, _ITEMS, max(_DATA_BYTES // (16 * size), 1))
    views = source[None, None], out[None, None]
    for data, sums in builder.each_group((1, 1, items), (1, 1, group), 1, *views):
        results = Results(sums, sums.shape[2], out.shape[1], parts_of(out))
        yield builder.dense(data, dtype), results


def sum_frequencies(
    builder: Steps,
    points: View,
    length: View | None,
    frequencies: View,
    source: View,
    out: View,
    operation: Operation,
) -> None:
    (count, dim), waves_time = points.shape, source.shape[1] * out.shape[1] * COST_MODEL.term_cost
    threads = builder.share(operation.workers, waves_time * (1 + len(out) / 8))
    job_size = min(max(out.shape[1] // (4 * threads), _FEWEST_TARGETS), _MOST_TARGETS)
    with builder.temporaries():
        sides = [builder.dense(side, np.dtype("d")) for side in (points, frequencies)]
        sources, targets = sides if operation.to_grid else sides[::-1]
        for data, results in in_groups(builder, source, out, np.dtype("D"), operation):
            builder.step(
                _sum,
                dim,
                -(-results.count // job_size),
                waves_time * (1 + results.items / 8),
                sources=sources,
                targets=targets,
                length=argument(length),
                data=data,
                results=results,
                rows=Private((dim + 2 * results.items) * _BLOCK, np.float64),
                waves=Private(2 * _BLOCK, np.float64),
                sums=Private(2 * results.items * job_size, np.float64),
                count=count,
                to_grid=operation.to_grid,
                sign=operation.sign,
                job_size=job_size,
            )


def _sum(
    dim: int,
    worker: Worker,
    sources: Buffer,
    targets: Buffer,
    length: Buffer,
    data: Buffer,
    results: Results,
    rows: Buffer,
    waves: Buffer,
    sums: Buffer,
    count: Value,
    to_grid: Value,
    sign: Value,
    job_size: Value,
) -> None:
    lanes, given, (used, is_bad) = _lanes(), sources.size // dim, length_of(length, 0, count)
    source_end = select(to_grid != 0, used, given)
    target_end = select(to_grid != 0, results.count, used)
    for job in worker.jobs():
        start = job * job_size
        sums.clear(sums.size)
        for first in worker.long_loop(0, source_end, _BLOCK):
            size = lesser(source_end - first, _BLOCK)
            _copy_rows(sources.after(first * dim), dim, size, rows)
            for item in loop(0, results.items):
                own = rows.after((dim + 2 * item) * _BLOCK)
                _copy_rows(data.after(2 * (item * given + first)), 2, size, own)
            for target in loop(start, lesser(start + job_size, target_end)):
                rates = [in_turns(targets[target * dim + axis] * sign) for axis in range(dim)]
                for j in loop(0, size, lanes):
                    x = [rows.load(axis * _BLOCK + j, lanes) for axis in range(dim)]
                    for part, wave in enumerate(cos_and_sin(phase(x, rates))):
                        waves.store(part * _BLOCK + j, wave)
                for item in loop(0, results.items):
                    at = 2 * (item * job_size + target - start)
                    real, imag = _dot(rows.after((dim + 2 * item) * _BLOCK), waves, size)
                    sums[at] += real
                    sums[at + 1] += imag
        for item in loop(0, results.items):
            for target in loop(start, lesser(start + job_size, results.count)):
                at = 2 * (item * job_size + target - start)
                results.put(item, target, sums[at], sums[at + 1], is_bad)


def _lanes() -> int:
    return _VECTORS * jit.lanes(np.float64)


def _copy_rows(entries: Buffer, width: int, size: Value, rows: Buffer) -> None:
    """One row for each of the `width` reals of an entry, with zeros to the end of a vector."""
    for row in range(width):
        rows.store(row * _BLOCK + ((size - 1) & -_lanes()), constant(0, FLOAT64, _lanes()))
    for j, count in in_vectors(0, size, _lanes()):
        numbers = entries.load(j * width, count * width)
        for row in range(width):
            rows.store(row * _BLOCK + j, numbers.shuffle(range(row, count * width, width)))


def _dot(data: Buffer, waves: Buffer, size: Value) -> tuple[Value, Value]:
    """The real and the imaginary part."""
    lanes = _lanes()
    real, imag = (Variable(constant(0, FLOAT64, lanes)) for _ in range(2))
    for j in loop(0, size, lanes):
        cos, sin = waves.load(j, lanes), waves.load(_BLOCK + j, lanes)
        a, b = data.load(j, lanes), data.load(_BLOCK + j, lanes)
        real.value += fma(a, cos, -(b * sin))
        imag.value += fma(a, sin, b * cos)
    return across(real.value, add), across(imag.value, add)
