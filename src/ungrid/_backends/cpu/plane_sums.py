"""The sum along a stack's last axis, in the precision of the data and in a fixed order.

Modes k and -k share a cosine and a sine. So the sum is a product with a real matrix, planes by
terms: the sines from the highest k down to 1, then the cosines from 0 up. A job copies some pixels
into lines, one for each plane or term, in which they lie side by side as complex numbers.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ungrid._base.operation import Operation

from ..compiler import jit
from ..compiler.trace import (
    FLOAT64,
    Buffer,
    Value,
    Variable,
    constant,
    constants,
    fma,
    lesser,
    loop,
    select,
    when,
)
from ..views import View
from .modes import Axis, axes_of
from .prices import TERM_TIME, WAVE_TIME
from .runtime.arguments import Private
from .runtime.memory import CACHE_LINE
from .runtime.steps import Steps
from .runtime.worker import Worker
from .waves import cos_and_sin, phase, plus_i_times, reduced_turns

# Most bytes of each plane in one job: enough for the processor to fetch ahead.
_LINE_BYTES = 512
# A product sums this many lines of this many vectors, which fill 12 of 16 registers.
_LINES, _VECTORS = 6, 2
# Terms that are summed on their own first, so that a long float32 sum keeps its digits.
_RUN = 64


class _Lines(NamedTuple):
    """The planes or the terms of a job."""

    data: Any
    count: Any
    pitch: Any  # in reals
    wave_step: Any  # from one line to the next, in the matrix


def sum_planes(
    builder: Steps, heights: View, planes: View, modes: View, operation: Operation
) -> None:
    (items, pixels, size), real = modes.shape, modes.real.dtype
    terms, lanes = size | 1, _VECTORS * jit.lanes(real)
    job_pixels = min(_LINE_BYTES // modes.itemsize, pixels + -pixels % (lanes // 2))
    pitch = 2 * job_pixels + CACHE_LINE // real.itemsize  # or lines would share the cache's sets
    time = modes.size * len(heights) * TERM_TIME * real.itemsize / 16
    builder.share(operation.workers, time)

    def lines(count: int, wave_step: int) -> _Lines:
        return _Lines(Private((count + _LINES) * pitch, real), count, pitch, wave_step)

    with builder.temporaries():
        waves = builder.empty((len(heights), terms), real)
        builder.step(
            _find_waves,
            None,
            len(heights),
            waves.size * WAVE_TIME,
            heights=heights,
            waves=waves,
            sign=operation.sign,
            scale=1 / math.sqrt(size) if operation.ortho else 1.0,
        )
        builder.step(
            _sum_planes,
            (lanes, operation.to_grid),
            items * -(-pixels // job_pixels),
            time,
            planes=planes,
            modes=modes,
            waves=waves,
            axis=axes_of((size,), operation.fft_order)[0],
            by_plane=lines(len(heights), terms),
            by_term=lines(terms, 1),
            pixels=pixels,
            job_pixels=job_pixels,
        )


def _find_waves(
    _: None, worker: Worker, heights: Buffer, waves: Buffer, sign: Value, scale: Value
) -> None:
    terms, lanes = waves.size // heights.size, jit.lanes(np.float64)
    for plane in worker.jobs():
        turns, own = reduced_turns(heights[plane] * sign), waves.after(plane * terms)
        for first in loop(0, (terms + 1) >> 1, lanes):
            numbers = constants([*map(float, range(lanes))], FLOAT64) + first
            cos, sin = (part * scale for part in cos_and_sin(phase([numbers], [turns])))
            for lane in range(lanes):
                with when((k := first + lane) <= terms >> 1):
                    own[(terms >> 1) - k] = sin.shuffle([lane]).first()
                    own[(terms >> 1) + k] = cos.shuffle([lane]).first()


def _sum_planes(
    settings: tuple[int, bool],
    worker: Worker,
    planes: Buffer,
    modes: Buffer,
    waves: Buffer,
    axis: Axis,
    by_plane: _Lines,
    by_term: _Lines,
    pixels: Value,
    job_pixels: Value,
) -> None:
    (lanes, to_grid), jobs = settings, (pixels + job_pixels - 1) // job_pixels
    middle, pitch = by_term.count >> 1, by_term.pitch

    def move_planes(item: Value, first: Value, size: Value) -> None:
        for plane in loop(0, by_plane.count):
            given = planes.after(2 * ((item * by_plane.count + plane) * pixels + first))
            source, target = (given, by_plane.data.after(plane * pitch))[:: 1 if to_grid else -1]
            target.copy_from(source, 2 * size)

    def move_modes(item: Value, first: Value, size: Value) -> None:
        for pixel in loop(0, size):
            for index in loop(0, axis.size):
                k = index + axis.lowest
                term = middle + select(k > axis.highest, k - axis.size, k)
                own = by_term.data.after(term * pitch + 2 * pixel)
                given = modes.after(2 * ((item * pixels + first + pixel) * axis.size + index))
                source, target = (own, given)[:: 1 if to_grid else -1]
                target.store(0, source.load(0, 2))

    def pair_terms(size: Value) -> None:
        """Between the sines and cosines, and the modes -k and k."""
        for k in loop(1, middle + 1):
            below, above = (by_term.data.after((middle + n) * pitch) for n in (-k, k))
            for at in loop(0, 2 * size, lanes):
                low, high = below.load(at, lanes), above.load(at, lanes)
                if to_grid:
                    low, high = plus_i_times(high, -low), plus_i_times(high, low)
                else:
                    low, high = (
                        plus_i_times(constant(0, low.element, lanes), high - low),
                        high + low,
                    )
                below.store(at, low)
                above.store(at, high)

    for job in worker.jobs():
        item, first = job // jobs, job % jobs * job_pixels
        size = lesser(pixels - first, job_pixels)
        for lines in (by_plane, by_term):
            lines.data.clear(lines.data.size)
        if to_grid:
            move_planes(item, first, size)
            _multiply(worker, lanes, waves, by_plane, by_term, size)
            pair_terms(size)
            move_modes(item, first, size)
        else:
            move_modes(item, first, size)
            pair_terms(size)
            _multiply(worker, lanes, waves, by_term, by_plane, size)
            move_planes(item, first, size)


def _multiply(
    worker: Worker, lanes: int, waves: Buffer, source: _Lines, target: _Lines, pixels: Value
) -> None:
    """Add to the target. Its spare lines repeat the last."""
    for top in worker.long_loop(0, target.count, _LINES):
        starts = [lesser(top + n, target.count - 1) * target.wave_step for n in range(_LINES)]
        for first in loop(0, source.count, _RUN):
            for at in loop(0, 2 * pixels, lanes):
                sums = [Variable(constant(0, waves.element, lanes)) for _ in starts]
                for line in loop(first, lesser(first + _RUN, source.count)):
                    numbers = source.data.load(line * source.pitch + at, lanes)
                    for start, total in zip(starts, sums, strict=True):
                        total.value = fma(
                            numbers, waves[start + line * source.wave_step], total.value
                        )
                for n, total in enumerate(sums):
                    own = target.data.after((top + n) * target.pitch + at)
                    own.store(0, own.load(0, lanes) + total.value)
