"""The steps that build a table, and those that apply it. The caller has checked the shapes."""

import math

import numpy as np

from ungrid._backends.contract import Builder
from ungrid._backends.views import View
from ungrid._base.operation import Operation, Shape
from ungrid._parameters import Parameters
from ungrid._parameters.extents import BOUNDS_WORDS

from . import bad_input, short_axes, sizes, stacks, type3
from .backends import LAYOUTS
from .point_sets import Sets, each_sum
from .tabled import apply_table


def sort(builder: Builder, sets: Sets, table: View, shape: Shape, operation: Operation) -> None:
    """Write `table`, int32 (..., table_size). With frequencies, `shape` is (L,)."""
    *batch, count, dim = sets.points.shape
    if not (total := math.prod(batch)):
        return
    problem = builder.device, shape, count, operation
    with builder.temporaries():
        points, lengths, _ = flat = sets.flattened(builder)
        table = table.reshape(total, -1)
        if operation.planes and count and 0 not in shape and not sizes.is_stack(*problem):
            builder.check_planes(points, lengths, operation.planes)
        if operation.extents:
            type3.sort(builder, LAYOUTS[builder.device], flat, table, operation)
        elif sizes.is_stack(*problem):
            stacks.sort(builder, flat, table, shape, operation, sort)
        elif operation.method == "extents":
            _check_sets(builder, flat, table)
        elif (chosen := sizes.parameters(*problem)) is None:
            _check_sets(builder, flat)
            builder.fill(table, 0)  # it has room for what another device would put there
        else:
            if len(axes := sizes.tabled(*problem).axes) < dim:
                live = builder.empty((total, count, len(axes)), points.dtype)
                builder.pick_axes(points.reshape(-1, dim), axes, live.reshape(-1, len(axes)))
                points = live
            builder.sort(points, lengths, table, chosen, operation)
            _warn_if_oversampling_rose(builder, chosen, operation)


def _check_sets(builder: Builder, sets: Sets, bounds: View | None = None) -> None:
    """With nothing to sort, the bounds of flattened sets show if they are sound."""
    (total, _, dim), frequencies = sets.points.shape, sets.frequencies
    bounds = builder.empty((total, BOUNDS_WORDS), np.int32) if bounds is None else bounds
    if frequencies is None:
        frequencies = builder.empty((total, 0, dim), sets.points.dtype)
    builder.find_bounds(sets.points, sets.lengths, frequencies, bounds)
    builder.check_bounds(bounds, None)


def explain(
    points: np.ndarray,
    lengths: np.ndarray | None,
    frequencies: np.ndarray | None,
    operation: Operation,
) -> None:
    """Raise for the sets that `sort` has refused."""
    bad_input.check_finite_points(points, lengths)
    if operation.planes:
        bad_input.check_planes(points, lengths, operation.planes)
    if frequencies is not None:
        bad_input.check_finite_frequencies(frequencies)
        bad_input.check_extents(points, lengths, frequencies, operation.extents)
        raise ValueError("points and frequencies differ too much in scale. Rescale them.")


def apply(
    builder: Builder,
    source: View,
    sets: Sets,
    table: View,
    out: View,
    shape: Shape,
    operation: Operation,
) -> None:
    """Run `operation` on `source`: values (..., M) if it goes to the grid, else (..., *shape).

    `source` is real where `operation.real` says so and complex elsewhere. What has a fine grid
    reads `table`, and what is summed exactly reads the sets.
    """
    if not (out.size and source.size):
        if out.size:
            builder.fill(out, 0)
        return
    count = sets.points.shape[-2]
    problem = builder.device, shape, count, operation
    with builder.temporaries():
        has_no_table = builder.device == "cpu" and not table.size and sets.lengths is None
        if has_no_table and sizes.sorts_in_passing(source, sets.points, shape, operation):
            chosen = sizes.parameters(*problem)
            assert chosen
            builder.transform_once(sets.points, source, out, chosen, operation)
            _warn_if_oversampling_rose(builder, chosen, operation)
            return
        table = own_table(builder, sets, table, shape, operation)
        if sets.frequencies is not None:
            type3.apply(builder, LAYOUTS[builder.device], source, sets, table, out, operation)
        elif sizes.is_stack(*problem):
            source, out = _with_flat_modes(source, out, shape, operation)
            stacks.apply(builder, source, sets, table, out, shape, operation, apply)
        elif (method := sizes.method(*problem)).parameters is None:
            _sum_modes(builder, source, sets, out, shape, operation)
        elif method.sums(shape):
            short_axes.apply(builder, source, sets, table, out, shape, method, operation)
        else:
            apply_table(
                builder, source, table, out, count, len(shape), method.parameters, operation
            )


def own_table(
    builder: Builder, sets: Sets, table: View, shape: Shape, operation: Operation
) -> View:
    """A table is only a cache: one of another device or release is sorted again, into scratch."""
    *batch, count, _ = sets.points.shape
    problem = builder.device, shape, count, operation
    if table.shape[:-1] == tuple(batch) and sizes.is_own_table(table.shape[-1], *problem):
        return table
    table = builder.empty((*batch, sizes.table_size(*problem)), np.int32)
    sort(builder, sets, table, shape, operation)
    return table


def _sum_modes(
    builder: Builder, source: View, sets: Sets, out: View, shape: Shape, operation: Operation
) -> None:
    # A graph goes on past a bad point, and no table tells of it.
    if operation.method == "fast" and not builder.sums_sets_together:
        _check_sets(builder, sets.flattened(builder))
    source, out = _with_flat_modes(source, out, shape, operation)
    each = source, out, 16 * source.shape[-1], operation
    for own, items, results in each_sum(builder, sets, *each):
        builder.sum_modes(own.points, own.lengths, items, results, shape, operation)


def _with_flat_modes(
    source: View, out: View, shape: Shape, operation: Operation
) -> tuple[View, View]:
    if operation.to_grid:
        return source, out.reshape(*out.shape[: -len(shape)], -1)
    return source.reshape(*source.shape[: -len(shape)], -1), out


def _warn_if_oversampling_rose(builder: Builder, chosen: Parameters, operation: Operation) -> None:
    if chosen.oversampling_rose:
        builder.warnings.append(
            f"oversampling={operation.oversampling} cannot reach tol={operation.tol:g}, so "
            f"{chosen.oversampling:.3g} is used. Leave oversampling out, or raise it or tol."
        )
