"""TensorFlow's tensors, whose sizes may be unknown. Importing this registers the ops."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import tensorflow as tf

from ungrid._base.operation import Array, Device, RunTimeShape, Shape
from ungrid._base.warnings import advice

from ..differentiable import ONE_THREAD, Differentiable
from ..namespace import last_axes
from ..op import OPS, Op
from . import implicit, ops, private
from .library import has_gpu_kernels
from .stock import HAS_ROUGH_FFT
from .tensors import as_tensor, cast

# NumPy has no bfloat16, and the callers only promote it.
_STAND_INS = {tf.bfloat16: np.dtype(np.float16)}


class TensorFlowNamespace(Differentiable):
    name = "TensorFlow"
    module, functions = tf, tf.math
    has_ops = False  # without them, the transforms are made of stock ops

    convert = snapshot = staticmethod(as_tensor)  # a tensor never changes
    detach, flip, take = map(staticmethod, (tf.stop_gradient, tf.reverse, tf.gather))
    real, imag, conj = map(staticmethod, (tf.math.real, tf.math.imag, tf.math.conj))
    sum = staticmethod(tf.reduce_sum)
    not_recorded = staticmethod(private.record.stop_recording)
    pullback: Any = staticmethod(implicit.pullback)
    implicit: Any = staticmethod(implicit.implicit)

    def place(self, **arrays: Array) -> tuple[Array, ...]:
        """TensorFlow itself moves tensors to the device of an op.

        NumPy arrays are converted only by `run`, so a plan of them keeps its table.
        """
        return tuple(
            array if array is None or isinstance(array, np.ndarray) else _checked(name, array)
            for name, array in arrays.items()
        )

    def padded_rows(self, rows: Any, padding: int) -> tuple[Array, Array | None]:
        if not isinstance(rows, (tf.RaggedTensor, tf.SparseTensor)):
            return rows, None
        if not (rows.dtype.is_integer or rows.dtype.is_floating):
            raise TypeError(f"labels must be integers, not {rows.dtype.name}. Cast it to int32.")
        if rows.shape.rank not in (2, None):
            raise ValueError(f"labels has shape {rows.shape}, but it must be (batch, longest).")
        rows = tf.cast(rows, tf.int64) if rows.dtype.is_integer else rows
        if isinstance(rows, tf.RaggedTensor):
            return rows.to_tensor(padding), rows.row_lengths()
        dense, owners = tf.sparse.to_dense(tf.sparse.reorder(rows), padding), rows.indices[:, 0]
        dense.set_shape([None, None])
        return dense, tf.math.unsorted_segment_sum(
            tf.ones_like(owners), owners, rows.dense_shape[0]
        )

    def run(self, op: Op, operands: Sequence[Array], settings: Any) -> Sequence[Array]:
        if op.is_portable and not self._has_kernel(operands[0]):
            return self.run_portably(op, operands, settings)
        if self.has_ops and not private.in_xla():
            return ops.run(self, op, op.padded(operands), settings)
        return ops.run_in_stock_ops(_STOCK, op, operands, settings, TENSORFLOW.has_ops)

    def run_fused(self, op: Op, operands: Sequence[Array], settings: Any) -> Sequence[Array]:
        """A registered one is differentiated through its formula."""
        if op.is_eager:
            return op.formula(self, operands, settings)
        return self.run(op, operands, settings)

    def _has_kernel(self, array: Array) -> bool:
        """Any graph may be saved later, and must then run without ungrid."""
        is_eager = self.has_ops and tf.executing_eagerly()
        return is_eager and ("GPU" not in array.device or has_gpu_kernels())

    def dtype(self, array: Array) -> np.dtype:
        return array.dtype if isinstance(array, np.ndarray) else _numpy_dtype(array.dtype)

    def device(self, array: Array) -> Device:
        return "cuda" if "GPU" in array.device and has_gpu_kernels() else "cpu"

    def is_on_host(self, array: Array) -> bool:
        return tf.executing_eagerly() and "CPU" in array.device

    def has_rank(self, *arrays: Array) -> bool:
        return all(array.shape.rank is not None for array in arrays)

    def known_shape(self, array: Array) -> tuple[Any, ...]:
        return tuple(array.shape if isinstance(array, np.ndarray) else array.shape.as_list())

    def last_sizes(self, array: Array, dim: int) -> Shape:
        known = self.known_shape(array)[-dim:]
        return RunTimeShape(known, tf.shape(array, tf.int64)[-dim:]) if None in known else known

    def size(self, array: Array, axis: int) -> Any:
        known = None if array.shape.rank is None else array.shape.as_list()[axis]
        return tf.shape(array, tf.int64)[axis] if known is None else known

    def concrete(self, array: Array) -> np.ndarray | None:
        value = tf.get_static_value(array)
        return None if value is None else np.asarray(value)

    def may_differentiate(self, array: Array) -> bool:
        return not tf.executing_eagerly() or private.record.could_possibly_record()

    def arange(self, size: Any, like: Array) -> Array:
        return tf.range(size, dtype=tf.int64)

    def full(self, shape: Shape, number: complex, dtype: str, location: Any) -> Array:
        return tf.constant(np.full(shape, number, dtype))

    def cast(self, array: Array, dtype: Any) -> Array:
        if isinstance(array, np.ndarray):
            return array.astype(dtype, copy=False)
        return cast(array, tf.as_dtype(np.dtype(dtype)))

    def after(self, array: Array, earlier: Array) -> Array:
        """A graph would otherwise make every tap's slice at the start."""
        if tf.executing_eagerly():
            return array
        with tf.control_dependencies([earlier]):
            return tf.identity(array)

    def broadcast_with(self, array: Array, rank: int, sets: Array) -> Array:
        array, sets, ones = as_tensor(array), as_tensor(sets), tf.ones([rank], tf.int32)
        batch = tf.concat([tf.shape(sets)[:-2], ones], 0)
        result = tf.broadcast_to(array, tf.broadcast_dynamic_shape(tf.shape(array), batch))
        result.set_shape(tf.broadcast_static_shape(array.shape, sets.shape[:-2] + [1] * rank))
        return result

    def concatenate(self, arrays: Sequence[Array], axis: int) -> Array:
        return tf.concat(arrays, len(arrays[0].shape) + axis)

    def times(self, factor: Array, array: Array) -> Array:
        return cast(factor, array.dtype) * array

    def where(self, mask: Array, array: Array, other: Any) -> Array:
        return tf.where(mask, array, tf.convert_to_tensor(other, array.dtype))

    def einsum(self, first: Array, second: Array, equation: str) -> Array:
        return tf.einsum(equation, first, second)

    def fft(self, array: Array, sizes: Shape) -> Array:
        margins = [(0, n - now) for n, now in zip(sizes, array.shape[-len(sizes) :], strict=True)]
        forward = (tf.signal.fft, tf.signal.fft2d, tf.signal.fft3d)[len(sizes) - 1]
        padded = self.pad(array, margins)
        if self._may_meet_rough_fft():
            return cast(forward(cast(padded, tf.complex128)), array.dtype)
        return forward(padded)

    def inverse_fft(self, array: Array, dim: int) -> Array:
        if self._may_meet_rough_fft():  # that XLA has no inverse in double precision
            sizes = tuple(array.shape[-dim:])
            return self.conj(self.fft(self.conj(array), sizes)) / math.prod(sizes)
        return (tf.signal.ifft, tf.signal.ifft2d, tf.signal.ifft3d)[dim - 1](array)

    def _may_meet_rough_fft(self) -> bool:
        return HAS_ROUGH_FFT and (private.in_xla() or not self.has_ops)

    def sum_to(self, array: Array, like: Array) -> Array:
        if like.shape.is_fully_defined() and array.shape == like.shape:
            return array
        shape = tf.shape(like)
        axes, _ = tf.raw_ops.BroadcastGradientArgs(s0=shape, s1=tf.shape(array))
        return tf.reshape(tf.reduce_sum(array, axes), shape)

    def reduce(self, array: Array, kind: str, dim: int) -> Array:
        if kind in ("sum", "prod") and array.shape.is_fully_defined():
            return super().reduce(array, kind, dim)
        return getattr(tf, f"reduce_{kind}")(array, last_axes(dim))

    def elementwise(self, name: str) -> Callable[..., Array]:
        function = getattr(tf.math, name)

        def binary(a: Array, b: Array) -> Array:
            return function(self._stretched(a, b), self._stretched(b, a))

        return lambda *arrays: binary(*arrays) if arrays[1:] else function(*arrays)

    def _stretched(self, small: Array, large: Array) -> Array:
        """`small`, broadcast so that the sum in its gradient does not change with the threads.

        Each contiguous row has one owner. So a lone number is broadcast in two stages, and its
        gradient is a sum for each row and then a short sum.
        """
        if small.shape.num_elements() != 1 or not self.may_differentiate(small):
            return small
        count = large.shape.num_elements()
        if count is None or count <= ONE_THREAD:
            return small
        shape = (1,) * (len(small.shape) - len(large.shape)) + tuple(large.shape)
        if 1 < count // shape[-1] <= ONE_THREAD:
            return tf.broadcast_to(small, (*shape[:-1], 1))
        rows = tf.broadcast_to(tf.reshape(small, ()), (ONE_THREAD, 1))
        rows = tf.broadcast_to(rows, (ONE_THREAD, -(-count // ONE_THREAD)))
        return tf.reshape(tf.reshape(rows, [-1])[:count], shape)


def _checked(name: str, array: Any) -> tf.Tensor:
    if isinstance(array, (tf.RaggedTensor, tf.SparseTensor)):
        lengths = advice("lengths", " and pass `lengths`")
        raise TypeError(
            f"{name} must be a dense tensor, not a {type(array).__name__}. Pad ragged sets to one "
            f"size{lengths}."
        )
    tensor = as_tensor(array)
    if not (tensor.dtype.is_numeric or tensor.dtype.is_bool):
        raise TypeError(f"{name} must be a tensor of numbers, not of {tensor.dtype.name}.")
    if tf.executing_eagerly():
        return tensor
    shape = tensor.shape
    if shape.rank is None or (name == "points" and shape.rank > 1 and shape.as_list()[-1] is None):
        what = "rank" if shape.rank is None else "last size, d,"
        raise ValueError(
            f"{name} has shape {shape}, but its {what} must be known while tracing. Give it in "
            "the signature, or with tf.ensure_shape."
        )
    return tensor


@lru_cache
def _numpy_dtype(dtype: tf.DType) -> np.dtype:
    return _STAND_INS.get(dtype) or np.dtype(dtype.as_numpy_dtype)


# The second serves XLA, whose gradients may be traced outside it.
TENSORFLOW, _STOCK = TensorFlowNamespace(), TensorFlowNamespace()
_registered = [ops.register(TENSORFLOW, _STOCK, op) for op in OPS.values()]
TENSORFLOW.has_ops = all(_registered)
private.hide_from_autograph("ungrid")
