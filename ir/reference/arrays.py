"""The structural array ops."""

import math

import numpy as np
from numpy.lib.stride_tricks import as_strided

from samebits.ir.reference import scalars
from samebits.ir.types import Data, DType, Shape, read_scalar

_COMBINE = {
    "add": np.add,
    "mul": np.multiply,
    "minimum": scalars.minimum,
    "maximum": scalars.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
}


def constant(*, value: str, dtype: DType) -> Data:
    return read_scalar(value, dtype)


def table(*, data: bytes, shape: Shape, dtype: DType) -> Data:
    return np.frombuffer(data, dtype).reshape(shape)


def iota(*, shape: Shape, dtype: DType) -> Data:
    return np.arange(math.prod(shape), dtype=dtype).reshape(shape)


def view(x: Data, *, shape: Shape, strides: Shape, offset: int) -> Data:
    if 0 in shape:
        return np.empty(shape, x.dtype)
    # NumPy cannot restride bfloat16, so the bytes travel as an opaque type.
    flat = np.ascontiguousarray(x).reshape(-1).view(f"V{x.itemsize}")
    byte_strides = [stride * x.itemsize for stride in strides]
    return as_strided(flat[offset:], shape, byte_strides).view(x.dtype)


def update(x: Data, values: Data, *, strides: Shape, offset: int) -> Data:
    result = np.array(x, order="C")
    view(result, shape=values.shape, strides=strides, offset=offset)[...] = values
    return result


def gather(x: Data, indices: Data) -> Data:
    assert np.all(indices >= 0), "unchecked negative index"
    return np.asarray(x.reshape(-1)[indices])


def reduce(x: Data, *, fn: str, axis: int) -> Data:
    """Adjacent pairs, level by level. An odd last element is carried over unchanged."""
    combine = _COMBINE[fn]
    x = np.moveaxis(x, axis, 0)
    while len(x) > 1:
        pairs = combine(x[0:-1:2], x[1::2])  # type: ignore[operator]
        x = np.concatenate([pairs, x[-1:]]) if len(x) % 2 else pairs
    return np.asarray(x[0])
