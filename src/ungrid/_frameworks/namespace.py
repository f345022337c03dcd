"""All that ungrid asks of an array library. This class serves NumPy, and the others extend it.

The operands of an operator have one dtype, or one is a Python number: TensorFlow promotes nothing.
`dim` counts axes from the end.
"""

import contextlib
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from ungrid import _engine
from ungrid._base.float_mode import default_mode, is_default_mode
from ungrid._base.operation import Array, Device, Shape, is_single

from .eager import HOST
from .einsum import contract
from .op import Op

# A library splits a long sum by its threads and by the batch, but gives a short row one owner.
_ROW = 512


class Namespace:
    name = "NumPy"
    module: Any = np
    has_double = True
    conjugates = True  # reverse mode gives the adjoint, and not the transpose
    is_differentiable = False
    is_mutable = False  # its arrays can be written to, and shared with another GPU library
    is_chunked = False  # only the transforms take its arrays
    traces_numpy = False  # a compiler is tracing NumPy's arrays as its own

    # Taking arrays in, and running ops

    def place(self, **arrays: Array) -> tuple[Array, ...]:
        """The arrays, on one device. Those of no library are NumPy's, or None.

        Raises ValueError, naming both, if two are on different devices.
        """
        return tuple(arrays.values())

    def convert(self, array: Array) -> Array:
        """A placed array as this library's own."""
        return array

    def padded_rows(self, rows: Any, padding: int) -> tuple[Array, Array | None]:
        """A ragged array as a dense one, and the lengths of its rows. Any other, and None."""
        return rows, None

    def run(self, op: Op, operands: Sequence[Array], settings: Any) -> Sequence[Array]:
        """The results of an op, which a framework can trace and differentiate."""
        return HOST.run(op, operands, settings)

    def run_fused(self, op: Op, operands: Sequence[Array], settings: Any) -> Sequence[Array]:
        """One program where the library can do without the op's formula, and else that."""
        return op.formula(self, operands, settings)

    def run_portably(self, op: Op, operands: Sequence[Array], settings: Any) -> Sequence[Array]:
        """Those of a portable op, from the library's own functions."""
        return op.formula(self, operands, settings)

    def static(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """A pure function of Python's own values, which a compiler must not trace."""
        return function(*arguments)

    def scope(self, array: Array) -> Any:
        """The context for arithmetic on `array`."""
        return np.errstate(all="ignore") if is_default_mode() else _in_default_mode()

    def keeping_double(self) -> Any:
        """A context in which float64 points are not narrowed."""
        return contextlib.nullcontext()

    def not_recorded(self) -> Any:
        """A context in which reverse mode keeps nothing."""
        return contextlib.nullcontext()

    def pullback(self, function: Callable[[Array], Array], at: Array) -> Callable[[Array], Array]:
        """The adjoint of the derivative of `function`."""
        raise NotImplementedError

    def implicit(self, array: Array, linear: Callable[[Array, bool], Array], refusal: str) -> Array:
        """Zeros, whose derivative in `array` is `linear(·, False)`, with the adjoint `linear(·,
        True)`. A second derivative raises `refusal`.
        """
        raise NotImplementedError

    def repeat(self, step: Callable[[Any], Any], state: Any, count: int) -> Any:
        """`step` applied `count` times to a nested tuple of arrays that are being traced."""
        for _ in range(count):
            state = step(state)
        return state

    # What an array is

    def signature(self, array: Array) -> Hashable:
        """All that the checks of an argument depend on; None if they must run every time."""
        return None

    def dtype(self, array: Array) -> np.dtype:
        return array.dtype

    def is_double(self, array: Array) -> bool:
        return self.has_double and not is_single(self.dtype(array))

    def is_complex(self, array: Array) -> bool:
        return self.dtype(array).kind == "c"

    def is_number(self, array: Array) -> bool:
        """Whether it stands for a Python number, which has no precision of its own."""
        return False

    def device(self, array: Array) -> Device:
        return "cpu"

    def gpu_index(self, array: Array) -> int | None:
        """For a library that `is_mutable`, as `stream` is."""

    def stream(self, index: Any) -> int:
        raise NotImplementedError

    def location(self, array: Array) -> Any:
        """What `full` needs, to make an array beside this one."""

    def is_on_host(self, array: Array) -> bool:
        """False too while tracing, since a compiler may never store the array."""
        return True

    def is_symbolic(self, *arrays: Array) -> bool:
        """Whether their sizes may be symbols, which only `static` can make numbers of."""
        return False

    def has_rank(self, *arrays: Array) -> bool:
        """False if a graph has forgotten how many axes any of them has."""
        return True

    def known_shape(self, array: Array) -> tuple[Any, ...]:
        """With None for each size that is unknown until a graph runs."""
        return tuple(array.shape)

    def last_sizes(self, array: Array, dim: int) -> Shape:
        """As the `shape` of an op."""
        return tuple(array.shape[-dim:])

    def size(self, array: Array, axis: int) -> Any:
        """The length of an axis, which may be symbolic; if chunked, of its longest chunk."""
        return array.shape[axis]

    def concrete(self, array: Array) -> np.ndarray | None:
        """The numbers on the host, not to be written to; None while they are being traced."""
        return array

    def may_differentiate(self, array: Array) -> bool:
        """False if no derivative of `array` can be asked for."""
        return False

    # For plans

    def snapshot(self, array: Array) -> Array:
        """An array that later changes to `array` do not reach."""
        return array.copy()

    def storable(self, array: Array) -> Array:
        """An array that comes back from a pickle with every bit."""
        return array

    def checksum(self, arrays: Sequence[Array]) -> Array:
        """If the library can swap the arrays in a plan: a number for each set, to notice it by."""

    def watches(self, *arrays: Array) -> tuple[Callable[[], bool], ...]:
        """If optimisers write in place: functions that warn, and say so, once these have moved."""
        return ()

    # Making and converting

    def constant(self, host: np.ndarray, like: Array) -> Array:
        """A NumPy array on the device of `like`. As a table, it keeps its dtype."""
        return self.convert(self.place(points=like, table=host)[1])

    def arange(self, size: Any, like: Array) -> Array:
        return self.module.arange(size)

    def full(self, shape: Shape, number: complex, dtype: str, location: Any) -> Array:
        return self.module.full(shape, number, dtype)

    def zeros_like(self, array: Array) -> Array:
        return self.module.zeros_like(array)

    def cast(self, array: Array, dtype: Any) -> Array:
        """Never from complex to real."""
        return array.astype(dtype, copy=False)

    def in_precision(self, array: Array, double: bool, *, complex: bool = False) -> Array:
        kinds = "FD" if complex or self.is_complex(array) else "fd"
        return self.cast(array, kinds[1 if double else 0])

    def detach(self, array: Array) -> Array:
        return array

    def contiguous(self, array: Array) -> Array:
        return array if array.flags.c_contiguous else array.copy()

    def after(self, array: Array, earlier: Array) -> Array:
        """`array`, once `earlier` is made."""
        return array

    def finished(self, array: Array) -> Array:
        """As the library's own sums give it: in NumPy, a scalar if it has no axes."""
        return array if array.shape else array[()]

    # Rearranging

    def take(self, vector: Array, places: Array) -> Array:
        return vector[places]

    def reshape(self, array: Array, shape: Shape) -> Array:
        return self.module.reshape(array, shape)

    def flat(self, array: Array, dim: int) -> Array:
        """With the last axes as one."""
        return self.reshape(array, (*array.shape[:-dim], math.prod(array.shape[-dim:])))

    def transpose(self, array: Array, order: Shape) -> Array:
        return self.module.transpose(array, order)

    def broadcast_to(self, array: Array, shape: Shape) -> Array:
        return self.module.broadcast_to(array, shape)

    def broadcast_with(self, array: Array, rank: int, sets: Array) -> Array:
        """`array`, but for its last `rank` axes, broadcast with the batch of `sets` (..., M, d)."""
        batch = *sets.shape[:-2], *[1] * rank
        return self.broadcast_to(array, _engine.broadcast_shapes(tuple(array.shape), batch))

    def stack(self, arrays: Sequence[Array], axis: int) -> Array:
        return self.module.stack(arrays, axis)

    def concatenate(self, arrays: Sequence[Array], axis: int) -> Array:
        return self.module.concatenate(arrays, axis)

    def flip(self, array: Array, axes: Shape) -> Array:
        return self.module.flip(array, axes)

    def roll(self, array: Array, shifts: Shape, axes: Shape) -> Array:
        return self.module.roll(array, shifts, tuple([len(array.shape) + axis for axis in axes]))

    def pad(self, array: Array, margins: Sequence[tuple[int, int]]) -> Array:
        """With zeros before and after the last axes."""
        return self.module.pad(array, [(0, 0)] * (len(array.shape) - len(margins)) + [*margins])

    # Arithmetic

    def times(self, factor: Array, array: Array) -> Array:
        """In the dtype of `array`. NumPy's `*` swaps large operands, which changes the rounding."""
        return self.module.multiply(factor, array)

    def where(self, mask: Array, array: Array, other: Any) -> Array:
        return self.module.where(mask, array, other)

    def real(self, array: Array) -> Array:
        return array.real

    def imag(self, array: Array) -> Array:
        return array.imag

    def conj(self, array: Array) -> Array:
        """The conjugate; a real array as it is."""
        return array.conj()

    def abs(self, array: Array) -> Array:
        return self.module.abs(array)

    def einsum(self, first: Array, second: Array, equation: str) -> Array:
        return contract(equation, first, second)

    def fft(self, array: Array, sizes: Shape) -> Array:
        """Over the last axes, padded to `sizes`."""
        return _as_precise(self.module.fft.fftn(array, sizes, last_axes(len(sizes))), array)

    def inverse_fft(self, array: Array, dim: int) -> Array:
        return _as_precise(self.module.fft.ifftn(array, None, last_axes(dim)), array)

    # Reducing

    def sum(self, array: Array, axis: int) -> Array:
        return array.sum(axis)

    def largest(self, array: Array) -> Array:
        return self.reduce(array, "max", len(array.shape))

    def running_sum(self, vector: Array) -> Array:
        return self.module.cumsum(vector, 0)

    def sum_to(self, array: Array, like: Array) -> Array:
        """`array` summed over the axes along which `like` was broadcast."""
        raise NotImplementedError

    def reduce(self, array: Array, kind: str, dim: int) -> Array:
        """The "sum", "prod", "max" or "min" of the last axes, in an order that their sizes fix."""
        if kind in ("max", "min"):
            return getattr(self.module, f"a{kind}")(array, last_axes(dim))
        if kind == "sum":
            return self._sum_last(self.contiguous(array), dim)
        array = self.flat(array, dim)
        count = array.shape[-1]
        # By halves: the libraries' own products divide in their gradients.
        while count > 1:
            half = count // 2
            pairs = array[..., :half] * array[..., half : 2 * half]
            array = self.concatenate([pairs, array[..., -1:]], -1) if count % 2 else pairs
            count -= half
        return self.sum(array, -1) if count else self.sum(array, -1) + 1

    def total(self, array: Array, dim: int) -> Array:
        """The sum over the last axes, which are kept. Nor does the batch change its order."""
        array = self.flat(array, dim)
        *batch, count = array.shape
        while count > _ROW:
            array = self.pad(array, [(0, -count % _ROW)]) if count % _ROW else array
            count = array.shape[-1] // _ROW
            array = self.sum(self.reshape(array, (*batch, count, _ROW)), -1)
        return self.reshape(self.sum(array, -1), (*batch, *[1] * dim))

    def _sum_last(self, array: Array, dim: int) -> Array:
        """NumPy adds a contiguous row pairwise, on one thread."""
        return self.flat(array, dim).sum(-1)


def _as_precise(result: Array, array: Array) -> Array:
    """The FFT of NumPy 1.26 always gives complex128."""
    if not isinstance(result, np.ndarray):
        return result
    return result.astype(np.result_type(array, np.complex64), copy=False)


def last_axes(dim: int) -> Shape:
    return tuple(range(-dim, 0))


@contextlib.contextmanager
def _in_default_mode() -> Iterator[None]:
    with np.errstate(all="ignore"), default_mode():
        yield


NUMPY = Namespace()
