"""The path that every one-shot call takes: check, sort, apply."""

from typing import Any

import numpy as np

from ungrid import _engine
from ungrid._base.operation import Array, Operation, Shape
from ungrid._frameworks import NUMPY, Namespace, checked, gather, namespace_for
from ungrid._frameworks.one_shot import ONE_SHOT
from ungrid._frameworks.transforms import APPLY, Transform

from .checks import check_lengths, check_points, check_source, grid_shape
from .keywords import check_shape, make_operation


def call(
    operation: Operation, points: Any, name: str, source: Any, lengths: Any, shape: Any = None
) -> Array:
    """Run `operation` on the argument `name`. `shape` counts only on the way to the grid."""
    static = operation, name, check_shape(shape) if operation.to_grid else None
    xp, (source, *sets), settings = checked(_check, static, source, points, lengths)
    # In a framework, a backward pass may want the table.
    if xp is NUMPY and lengths is None and _engine.sorts_in_passing(source, sets[0], *settings):
        return xp.run(APPLY, (source, *sets, None, np.empty(0, np.int32)), settings)[0]
    return xp.run_fused(ONE_SHOT, (source, *sets, None), settings)[0]


def real_part(modes: Array, real: Any) -> Array:
    """`modes`, or with the keyword `real` their real part in memory of its own."""
    if real is False or not make_operation("fast", False, real=real).real:
        return modes
    xp = namespace_for(modes=modes)
    return xp.snapshot(xp.real(modes))


def _check(
    operation: Operation, name: str, shape: Shape | None, source: Any, points: Any, lengths: Any
) -> tuple[Namespace, tuple[Array, ...], Transform]:
    xp, (points, source, lengths) = gather(points=points, **{name: source}, lengths=lengths)
    points = check_points(xp, points, shape)
    shape = grid_shape(xp, name, source, points) if shape is None else shape
    check_lengths(xp, lengths, points)
    _engine.check_stack(tuple(points.shape), operation.planes)
    source, operation = check_source(xp, name, source, points, shape, operation)
    return xp, (source, points, lengths), Transform(shape, operation)
