"""What the namespaces of PyTorch, JAX and TensorFlow share."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

from ungrid._base.operation import Array

from .namespace import Namespace

# Neither PyTorch nor Eigen splits a sum of this size between threads.
ONE_THREAD = 4096
# Shorter rows would leave the vector units idle.
_SHORTEST_ROW = 32


class Differentiable(Namespace):
    is_differentiable = True
    functions: Any  # the module that has the elementwise ones

    def scope(self, array: Array) -> Any:
        return contextlib.nullcontext()

    def contiguous(self, array: Array) -> Array:
        return array

    def finished(self, array: Array) -> Array:
        return array

    def elementwise(self, name: str) -> Callable[..., Array]:
        """The function that NumPy has by this name."""
        return getattr(self.functions, name)

    def complex(self, real: Array, imag: Array) -> Array:
        return self.module.complex(real, imag)

    def hypot(self, a: Array, b: Array) -> Array:
        """With gradient 0 at 0."""
        return self.abs(self.complex(a, b))

    def scatter(self, read: Callable[[Array], Array], zeros: Array, values: Array) -> Array:
        """`values`, added into `zeros` at the places that `read` picks. It may also give 0s."""
        return self.pullback(read, zeros)(values)

    def _sum_last(self, array: Array, dim: int) -> Array:
        """If the last axes fall into a few short rows, no padding is needed."""
        count, row = math.prod(array.shape[-dim:]), array.shape[-1]
        if count <= ONE_THREAD:
            return self.sum(self.flat(array, dim), -1)
        if _SHORTEST_ROW <= row <= ONE_THREAD and count // row <= ONE_THREAD:
            rows = self.sum(array, -1)
            return self.sum(rows if dim == 2 else self.flat(rows, dim - 1), -1)
        return self.reshape(self.total(array, dim), tuple(array.shape[:-dim]))
