"""Find the planes of a stack. See _engine/stacks.py."""

from ..compiler.trace import FLOAT64, Buffer, Value, Variable, greater, lesser, loop, select, when
from ..program import Status
from ..views import View
from .copies import BYTE_TIME
from .lengths import argument, length_of
from .runtime.steps import Steps
from .runtime.worker import Worker


def find_planes(
    builder: Steps, points: View, length: View | None, lengths: View, heights: View, checks: bool
) -> None:
    builder.step(
        _find_planes,
        points.shape[-1],
        len(heights),
        (points if checks else heights).nbytes * BYTE_TIME,
        points=points,
        length=argument(length),
        lengths=lengths,
        heights=heights,
        checks=checks,
    )


def _find_planes(
    dim: int,
    worker: Worker,
    points: Buffer,
    length: Buffer,
    lengths: Buffer,
    heights: Buffer,
    checks: Value,
) -> None:
    count = points.size // dim
    each, (used, is_bad) = count // heights.size, length_of(length, 0, count)

    def last_coordinate(point: Value) -> Value:
        return points[point * dim + (dim - 1)].to(FLOAT64)

    for plane in worker.jobs():
        first, strays = plane * each, Variable(0)
        size = lesser(greater(used - first, 0), each)
        height = select(size > 0, last_coordinate(first), 0)
        lengths[plane], heights[plane] = size, height
        for p in loop(first, first + size * checks):
            # The difference of infinities is NaN, which equals nothing.
            with when(~(last_coordinate(p) - height == 0)):
                strays.value += 1
        worker.refuse(is_bad | (strays.value > 0), Status.BAD_INPUT)
