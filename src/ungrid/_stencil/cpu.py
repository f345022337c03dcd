"""A nest as a traced kernel. A job is a block of cells, and its vectors are those of `lanes.py`."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np

from ungrid._backends.compiler import jit
from ungrid._backends.compiler.trace import (
    FLOAT32,
    FLOAT64,
    Buffer,
    Value,
    Variable,
    greater,
    lesser,
    loop,
    repeat_while,
    select,
    when,
)
from ungrid._backends.cpu.runtime.steps import Steps
from ungrid._backends.cpu.runtime.worker import Worker
from ungrid._backends.program import Status
from ungrid._backends.views import View

from .formula import measure
from .lanes import Lanes
from .nest import Body, Nest, Sum, nodes_of
from .nodes import Node, below, linear, number
from .owners import Loop
from .steps import Sizes, blocks, cut

# In float32, so many additions lose a few units in the last place.
CHAIN = 512
MOST_PARTIALS = 2**22
# The terms in a job: enough to hide the divisions that find its cells.
_JOB = 2**15
# Vectors side by side hide the latency of a sum's additions. So many, for up to so many values.
_ACROSS, _ALONG = {8: 3, 4: 24, 2: 24}, {4: 4}
# Rows whose pitch is a power of 2 share few places in the cache. So many still fit.
_STRIP = 8
# Rough nanoseconds for a byte of a result, for a byte of a value in a term, and for a sorted key.
_WRITE_TIME, _VALUE_TIME, _KEY_TIME = 0.03, 0.004, 4

# An axis of the result, and the ends of a job's part of it.
Span = tuple[Loop, Value, Value]


def lanes(char: str) -> int:
    return jit.lanes(np.float64 if char in "dD" else np.float32)


def launch(
    builder: Steps, nest: Nest, sizes: Sizes, arrays: list[View], out: View, terms: int
) -> None:
    counts = measure([cell.stop for cell in nest.cells], sizes)
    least = 1 if nest.along else _widths(nest)[0]
    room = -(-_JOB // (terms * least)) * least
    if (near := _crossed(nest)) is None or counts[near] < _STRIP:
        sides = cut(counts, room)
    else:  # a strip, so that the lines which it loads are still cached for their next numbers
        last = min(counts[-1], max(_STRIP, least))
        *sides, down = cut([*counts[:near], *counts[near + 1 : -1], counts[near]], room // last)
        sides = [*sides[:near], down, *sides[near:], last]
    time = out.nbytes * (_WRITE_TIME + terms * _value_count(nest) * _VALUE_TIME)
    builder.share(None, time)
    builder.step(
        _formula,
        nest,
        math.prod(blocks(counts, sides)),
        time,
        parameters=tuple(measure(nest.parameters, sizes)),
        sides=tuple(sides),
        arrays=tuple(arrays),
        out=out,
    )


@lru_cache(maxsize=256)
def _value_count(nest: Nest) -> int:
    parts = [part for own in nest.sums for part in own.inner.parts]
    return sum(node.type == "real" for node in below(parts))


@lru_cache(maxsize=256)
def _widths(nest: Nest) -> list[int]:
    """Of the interior's vectors, from the widest. Where lanes are masked or gathered, additions are
    not what takes the time.
    """
    steps = [step for own in nest.sums for step in own.inner.steps]
    moving = {own.lanes.index for own in nest.sums}
    is_masked = any(isinstance(step, Node) and moving & step.indices for step in steps)
    has_chain = nest.along or any(isinstance(step, Loop) for step in steps)
    most = _ALONG if nest.along else _ACROSS
    counts = [count for count in most if _value_count(nest) <= most[count]]
    counts = counts if has_chain and not is_masked else []
    return [count * lanes(nest.char) for count in counts + [1] * (nest.along or not counts)]


@lru_cache(maxsize=256)
def _crossed(nest: Nest) -> int | None:
    """If the lanes read down an array's columns, the axis of the cells that goes along its rows."""
    cells = [cell.index for cell in nest.cells]
    loads = [node for node in below(nodes_of(nest.sums)) if node.kind == "load"]
    for at in [load.operands[0] for load in loads if cells[-1] in load.indices and not nest.along]:
        if cells[-1] not in (atoms := linear(at)[1]) and (near := atoms.keys() & cells):
            return min(map(cells.index, near))
    return None


def _formula(
    nest: Nest, worker: Worker, parameters: tuple, sides: tuple, arrays: tuple, out: Buffer
) -> None:
    element = FLOAT64 if nest.char in "dD" else FLOAT32
    top = Lanes(nest, parameters, arrays, element)
    # A 0 that LLVM cannot see. It would make two instructions of max(x, 0), a fifth slower on AVX2.
    top.known[number(0)] = (sides[0] >> 62).to(element)
    for job in worker.jobs():
        walk = top.fork()
        spans = _block(walk, sides, job)
        for inner in _cells(walk, spans if nest.along else spans[:-1]):
            if nest.along:
                _along(inner, out)
            else:
                _across(inner, out, *spans[-1])


def _block(walk: Lanes, sides: tuple, job: Value) -> list[Span]:
    """Jobs go down the rows before they go along them, so that what rows share stays cached."""
    cells, spans = walk.nest.cells, {}
    for axis in dict.fromkeys([*range(len(cells) - 2, 0, -1), len(cells) - 1, 0]):
        count, side = walk.value(cells[axis].stop), sides[axis]
        parts = (count + side - 1) // side
        start, job = job % parts * side, job // parts
        spans[axis] = cells[axis], start, lesser(start + side, count)
    return [spans[axis] for axis in sorted(spans)]


def _cells(walk: Lanes, spans: list[Span]) -> Iterator[Lanes]:
    if not spans:
        yield walk
        return
    cell, start, stop = spans[0]
    for position in loop(start, stop):
        inner = walk.fork({cell.index: position})
        inner.hoist(walk.nest.sums)
        yield from _cells(inner, spans[1:])


def _across(walk: Lanes, out: Buffer, lane: Loop, start: Value, stop: Value) -> None:
    for vector, bodies in _vectors(walk, walk.nest.sums, lane, start, stop):
        totals = vector.totals()
        vector.add(totals, bodies)
        vector.store(out, [total.value for total in totals])


def _along(walk: Lanes, out: Buffer) -> None:
    """Each lane has a total of its own. They are combined by halves, then with the edges' total."""
    width = lanes(walk.nest.char)
    whole = walk.widened(width)
    edges, totals = walk.totals(), whole.totals()
    for own in walk.nest.sums:
        for inner in walk.enter(own.outer, own):
            ends = inner.value(own.lanes.start), inner.value(own.lanes.stop)
            for vector, bodies in _vectors(inner, [own], own.lanes, *ends):
                if vector.width <= width:
                    vector.add(totals if vector.width else edges, bodies)
                    continue
                vector.add(wide := vector.totals(), bodies)
                sums = whole.combine([total.value for total in totals], _halved(walk, wide, width))
                for total, value in zip(totals, sums, strict=True):
                    total.value = value
    parts = [part.first() for part in _halved(walk, totals, 1)]
    walk.store(out, walk.combine(parts, [total.value for total in edges]))


def _halved(walk: Lanes, totals: list[Variable], width: int) -> list[Value]:
    parts = [total.value for total in totals]
    while (half := parts[0].lanes // 2) >= width:
        halves = [[part.shuffle(range(at, at + half)) for part in parts] for at in (0, half)]
        parts = walk.combine(*halves)
    return parts


def _vectors(
    walk: Lanes, sums: Sequence[Sum], lane: Loop, start: Value, stop: Value
) -> Iterator[tuple[Lanes, list[Body]]]:
    """Whole vectors in the interior. Masked ones at the edges, or single lanes if need be."""
    width, here = lanes(walk.nest.char), Variable(start)
    inner, whole = [own.inner for own in sums], [own.body for own in sums]

    def loops(bodies: list[Body]) -> list[Loop]:
        return [step for body in bodies for step in body.steps if isinstance(step, Loop)]

    def part_ways(bodies: list[Body]) -> bool:
        return any(lane.index in node.indices for node in nodes_of(*loops(bodies)))

    walk.hoist(*sums)
    if part_ways(inner):
        for position in loop(start, stop):
            yield walk.at(lane.index, position, 0), whole
        return
    first = reduce(greater, [walk.value(own.first) for own in sums], start)
    last = reduce(lesser, [walk.value(own.stop) for own in sums], stop)

    def is_room(wide: int) -> Value:
        """Cells may be written twice, so the last vector may overlap the one before it."""
        enough = wide if walk.nest.along else select(last - first >= wide, wide // 2 + 1, wide)
        return (here.value >= first) & (last - here.value >= enough)

    for _ in repeat_while(lambda: here.value < stop):
        for wide in _widths(walk.nest):
            for _ in repeat_while(partial(is_room, wide)):
                here.value = lesser(here.value, last - wide)
                yield walk.at(lane.index, here.value, wide), inner
                here.value += wide
        position = here.value
        if part_ways(whole) or any(own.folds for own in sums):
            is_interior = (position >= first) & (position < last)
            with when(is_interior):
                yield walk.at(lane.index, position, width, last), inner
                here.value = lesser(position + width, last)
            with when(~is_interior & (position < stop)):
                yield walk.at(lane.index, position, 0), whole
                here.value = position + 1
        else:
            with when(position < stop):
                yield walk.at(lane.index, position, width, stop), whole
            here.value = position + width


def sort(builder: Steps, keys: View, starts: View, order: View) -> None:
    time = _KEY_TIME * (keys.size + starts.size)
    builder.step(_count_and_place, None, 1, time, keys=keys, starts=starts, order=order)


def _count_and_place(_: None, worker: Worker, keys: Buffer, starts: Buffer, order: Buffer) -> None:
    for _job in worker.jobs():
        starts.clear(starts.size)
        for point in loop(0, keys.size):
            starts[keys[point]] += 1
        for key in loop(1, starts.size):
            starts[key] += starts[key - 1]
        for done in loop(0, keys.size):  # backwards, which leaves each key's start
            point = keys.size - 1 - done
            key = keys[point]
            starts[key] = place = starts[key] - 1
            order[place] = point


def refuse(builder: Steps, faults: View, out: View) -> None:
    builder.step(_refuse_faults, None, faults.size, faults.size, faults=faults)


def _refuse_faults(_: Any, worker: Worker, faults: Buffer) -> None:
    for job in worker.jobs():
        worker.refuse(faults[job] != 0, Status.BAD_INPUT)
