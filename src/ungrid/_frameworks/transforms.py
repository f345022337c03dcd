"""The ops behind every transform: `sort` builds the table, and `apply` uses it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ungrid import _engine
from ungrid._backends.contract import Builder
from ungrid._backends.views import View
from ungrid._base.float_mode import in_default_mode
from ungrid._base.operation import Array, Form, Operation, Shape
from ungrid._engine.bad_input import off_planes
from ungrid._engine.point_sets import Sets
from ungrid._engine.sizes import Maker
from ungrid._engine.type3 import read_bounds
from ungrid._parameters import extents

from . import borrowing, derivatives, shared_grid
from .derivatives import Application, Transform
from .eager import HOST
from .namespace import NUMPY, Namespace
from .op import Call, Op, stretched

_INT32 = np.dtype(np.int32)
_MEASURE = Operation("extents", True)


class _Sort(Op):
    operands = "points", "lengths", "frequencies"
    optional = "lengths", "frequencies"
    settings = Transform
    checks_input, is_differentiable = True, False

    def check(self, operands: Sequence[Any], settings: Transform) -> None:
        (points, lengths, frequencies), shape = operands, settings.shape
        if min(shape) < 0:
            raise ValueError(f"shape must not hold a negative size, but it is {shape}.")
        if frequencies is not None:
            if frequencies.shape != (needed := (*points.shape[:-2], *shape, points.shape[-1])):
                raise ValueError(
                    f"frequencies has shape {frequencies.shape}, but it needs shape {needed}."
                )
        elif len(points.shape) < 2 or points.shape[-1] != len(shape):
            raise ValueError(
                f"points has shape {points.shape}, but it must be (..., M, {len(shape)}) to match "
                f"shape {shape}."
            )
        _engine.check_stack(points.shape, settings.operation.planes)
        if lengths is not None and lengths.shape != points.shape[:-2]:
            raise ValueError(
                f"lengths has shape {lengths.shape}, but it needs one entry for each point set: "
                f"shape {points.shape[:-2]}."
            )

    def results(self, device: Maker, operands: Sequence[Any], settings: Transform) -> list[Form]:
        (*batch, count, _), (shape, operation) = operands[0].shape, settings
        # No formula gives what the cost model will choose for sizes that are not known.
        words: Any = 0 if operation.method == "exact" else None
        if all(isinstance(size, int) for size in (count, *shape)):
            words = _engine.table_size(device, tuple(shape), count, operation)
        return [Form((*batch, words), _INT32)]

    def build(
        self,
        builder: Builder,
        results: Sequence[View],
        operands: Sequence[Any],
        settings: Transform,
    ) -> None:
        _engine.sort(builder, Sets(*operands), results[0], *settings)

    def explain(self, on_host: Callable[[int], Any], settings: Transform) -> None:
        _engine.explain(on_host(0), on_host(1), on_host(2), settings.operation)

    def spoiled(self, operands: Sequence[Any], results: Sequence[Any], settings: Any) -> list[Any]:
        """A table that `apply` refuses in its turn."""
        return [np.full(results[0].shape, -1, _INT32)]

    def borrow(self, operands: Sequence[Any], to_host: Callable[[Any], Any], settings: Any) -> Any:
        table = borrowing.sort(self, operands, to_host, settings)
        return None if table is None else [table]

    def essential(self, settings: Transform) -> Transform:
        names = "tol", "oversampling", "workers", "extents", "planes"
        kept = {name: getattr(settings.operation, name) for name in names}
        return settings._replace(operation=Operation(settings.operation.method, True, **kept))

    def batch(self, xp: Any, operands: Sequence[Array], settings: Any, size: int) -> list[Array]:
        return xp.run(self, stretched(xp, operands, size), settings)


class _Apply(Op):
    operands = "source", "points", "lengths", "frequencies", "table"
    optional = "lengths", "frequencies"
    settings = Transform
    linear_in = "source"

    def check(self, operands: Sequence[Any], settings: Transform) -> None:
        SORT.check(operands[1:4], settings)
        (source, points), to_grid = (a.shape for a in operands[:2]), settings.operation.to_grid
        name, tail = ("values", points[-2:-1]) if to_grid else ("the grid", settings.shape)
        if source[-len(tail) :] != tail:
            raise ValueError(
                f"{name} has shape {source}, but it must end in {tail}, after any batch axes. "
                f"points has shape {points}, read as (..., M, d)."
            )
        _engine.check_broadcast(name, source[: -len(tail)], points[:-2])

    def results(self, device: Maker, operands: Sequence[Any], settings: Transform) -> list[Form]:
        source, points = operands[:2]
        shape = _engine.output_shape(source.shape, points.shape, *settings)
        return [Form(shape, _engine.output_dtype(source.dtype, settings.operation))]

    def build(
        self,
        builder: Builder,
        results: Sequence[View],
        operands: Sequence[Any],
        settings: Transform,
    ) -> None:
        source, *sets, table = operands
        _engine.apply(builder, source, Sets(*sets), table, results[0], *settings)

    def explain(self, on_host: Callable[[int], Any], settings: Transform) -> None:
        """It has sorted again."""
        SORT.explain(lambda number: on_host(number + 1), settings)

    def spoiled(self, operands: Sequence[Any], results: Sequence[Any], settings: Any) -> list[Any]:
        item_rank = len(settings.shape) if settings.operation.to_grid else 1
        return [_with_bad_sets(self, operands, settings, item_rank)]

    def borrow(self, operands: Sequence[Any], to_host: Callable[[Any], Any], settings: Any) -> Any:
        result = borrowing.apply(self, operands, to_host, settings)
        return None if result is None else [result]

    def batch(self, xp: Any, operands: Sequence[Array], settings: Any, size: int) -> list[Array]:
        """Points that are not mapped keep their axis of 1, so that all items share their table."""
        source, *sets = operands
        if any(array is not None and array.shape[0] != 1 for array in sets):
            sets = stretched(xp, sets, size)
        # Batch axes broadcast from the right, so the shorter is padded behind the mapped axis.
        item_rank = 1 if settings.operation.to_grid else len(settings.shape)
        surplus = (source.ndim - item_rank) - (sets[0].ndim - 2)
        source = source[(slice(None), *[None] * -surplus)]
        sets = [a if a is None else a[(slice(None), *[None] * surplus)] for a in sets]
        return xp.run(self, (source, *sets), settings)

    def jvp(self, xp: Any, call: Call, tangents: Sequence[Array | None]) -> Array:
        source, points, _, frequencies, _ = tangents
        application = Application(self, *call.operands, *call.settings)
        return derivatives.jvp(xp, application, source, points, frequencies)

    def vjp(
        self, xp: Any, call: Call, cotangent: Array, wanted: Sequence[bool]
    ) -> Sequence[Array | None]:
        application = Application(self, *call.operands, *call.settings)
        operands, fused = (*call.operands, cotangent), wanted[1] and application.frequencies is None
        joined = shared_grid.joined_axes(xp, application, cotangent) if wanted[0] else []
        if fused and wanted[0] and not joined:
            source, points = xp.run_fused(COTANGENTS, operands, call.settings)
            return xp.sum_to(source, application.source), points, None, None, None
        asked = wanted[0] and not joined, wanted[1] and not fused, wanted[3]
        source, points, frequencies = derivatives.vjp(xp, application, cotangent, asked)
        if joined:
            source = shared_grid.cotangent_of_grid(xp, SORT, application, cotangent, joined)
        if fused:
            (points,) = xp.run_fused(POINT_GRADIENT, operands, call.settings)
        return source, points, None, frequencies, None


class _PointGradient(Op):
    """The cotangent that `apply` gives its points, in one program."""

    operands = *_Apply.operands, "cotangent"
    optional = _Apply.optional
    settings = Transform
    is_fused = True

    def check(self, operands: Sequence[Any], settings: Transform) -> None:
        APPLY.check(operands, settings)
        given, needed = operands[-1].shape, APPLY.results("any", operands, settings)[0].shape
        if tuple(given) != tuple(needed):
            raise ValueError(f"The cotangent has shape {given}, but the result has {needed}.")

    def results(self, device: Maker, operands: Sequence[Any], settings: Transform) -> list[Form]:
        return [Form(tuple(operands[1].shape), operands[1].dtype)]

    def build(
        self,
        builder: Builder,
        results: Sequence[View],
        operands: Sequence[Any],
        settings: Transform,
    ) -> None:
        source, *sets, table, cotangent = operands
        _engine.point_gradient(
            builder, source, Sets(*sets), table, cotangent, results[0], *settings
        )

    def explain(self, on_host: Callable[[int], Any], settings: Transform) -> None:
        APPLY.explain(on_host, settings)

    def spoiled(self, operands: Sequence[Any], results: Sequence[Any], settings: Any) -> list[Any]:
        return [_with_bad_sets(self, operands, settings, 2)]

    def formula(self, xp: Any, operands: Sequence[Array], settings: Any) -> list[Array]:
        *given, cotangent = operands
        application = Application(APPLY, *given, *settings)
        return [derivatives.vjp(xp, application, cotangent, (False, True, False))[1]]


class _Cotangents(Op):
    """Those of the source and of the points, in one program. The first is not yet summed."""

    operands = _PointGradient.operands
    is_fused = is_eager = True

    def results(self, device: Maker, operands: Sequence[Any], settings: Transform) -> list[Form]:
        source = APPLY.results(device, *_backwards(NUMPY, operands, settings))
        return [*source, *POINT_GRADIENT.results(device, operands, settings)]

    def build(
        self,
        builder: Builder,
        results: Sequence[View],
        operands: Sequence[Any],
        settings: Transform,
    ) -> None:
        APPLY.build(builder, results[:1], *_backwards(NUMPY, operands, settings))
        POINT_GRADIENT.build(builder, results[1:], operands, settings)

    def explain(self, on_host: Callable[[int], Any], settings: Transform) -> None:
        APPLY.explain(on_host, settings)

    def formula(self, xp: Any, operands: Sequence[Array], settings: Any) -> list[Array]:
        source = xp.run(APPLY, *_backwards(xp, operands, settings))
        return [*source, *xp.run_fused(POINT_GRADIENT, operands, settings)]


def _backwards(
    xp: Namespace, operands: Sequence[Any], settings: Transform
) -> tuple[list[Any], Transform]:
    """The operands and the settings of the `apply` that takes the cotangent to the source."""
    _, *sets, cotangent = operands
    back = derivatives.source_operation(xp, settings.operation)
    return [cotangent, *sets], Transform(settings.shape, back)


def _with_bad_sets(op: Op, operands: Sequence[Any], settings: Transform, item_rank: int) -> Array:
    """Run an op on NumPy's arrays with the bad sets emptied, and give NaN for those."""
    source, points, lengths, frequencies, table, *rest = operands
    *batch, count, _ = points.shape
    lengths = np.full(batch, count) if lengths is None else lengths
    is_padding = np.arange(count) >= lengths[..., None]
    is_good = (np.isfinite(points).all(-1) | is_padding).all(-1)
    is_good = is_good & (lengths >= 0) & (lengths <= count)
    if planes := settings.operation.planes:
        is_good = is_good & ~off_planes(points, lengths, planes).any(-1)
    if frequencies is not None:
        is_good = is_good & np.isfinite(frequencies).all((-2, -1))
        frequencies = np.where(is_good[..., None, None], frequencies, 0)
    sets = points, np.where(is_good, lengths, 0), frequencies
    (result,) = HOST.run(op, (source, *sets, table[..., :0], *rest), settings)
    return np.where(is_good[(..., *[None] * item_rank)], result, np.nan)


SORT, APPLY, POINT_GRADIENT = _Sort("sort"), _Apply("apply"), _PointGradient("point_gradient")
COTANGENTS = _Cotangents("cotangents")


@in_default_mode
def measure_extents(xp: Namespace, sets: Sequence[Array], shape: Shape) -> tuple[float, ...] | None:
    """`Operation.extents` for the operands of `sort`; None while they are being traced."""
    bounds = xp.concrete(xp.run(SORT, sets, Transform(shape, _MEASURE))[0])
    if bounds is None or not bounds.shape[-1]:
        return None
    found = [extents.from_bounds(own) for own in read_bounds(bounds)]
    return extents.pack(found or [extents.from_widths((), ())])
