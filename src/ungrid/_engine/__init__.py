"""The steps of sort, apply and the gradient for the points, for any backend's Builder."""

from .batch import broadcast_shapes, check_broadcast, check_stack
from .gradient import point_gradient, window_derivatives
from .sizes import (
    are_alike,
    output_dtype,
    output_shape,
    parameters,
    routes,
    sorts_in_passing,
    table_size,
)
from .transforms import apply, explain, sort

__all__ = ["apply", "are_alike", "broadcast_shapes", "check_broadcast", "check_stack", "explain"]
__all__ += ["output_dtype", "output_shape", "parameters", "point_gradient", "routes", "sort"]
__all__ += ["sorts_in_passing", "table_size", "window_derivatives"]
