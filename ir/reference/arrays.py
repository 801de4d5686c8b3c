"""The structural array ops."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from samebits.ir.errors import TooLargeError
from samebits.ir.primitives import PRIMITIVES, is_primitive
from samebits.ir.reference.philox import philox
from samebits.ir.reference.scalars import fma
from samebits.ir.types import FLOATS, I64, U8, U32, U64, ArrayType, Data, DType, Shape, read_scalar

DOT_RUN = 256


def _function(fn: str, dtype: DType) -> Callable[[Data, Data], Data]:
    if is_primitive(fn, dtype):
        return PRIMITIVES[fn].reference
    # Composites are written over this module's ops.
    from samebits.ir.value import evaluate

    return partial(evaluate, fn)


def constant(*, value: str, dtype: DType) -> Data:
    return read_scalar(value, dtype)


def table(*, data: bytes, shape: Shape, dtype: DType) -> Data:
    return np.frombuffer(data, dtype).reshape(shape)


def iota(*, shape: Shape, dtype: DType) -> Data:
    return np.arange(math.prod(shape), dtype=dtype).reshape(shape)


def require_addressable(array: ArrayType) -> None:
    """NumPy counts the bytes of a view in an int64, although a broadcast stores few of them."""
    if math.prod(filter(None, array.shape)) * array.dtype.itemsize >> 63:
        raise TooLargeError(f"a {array} has more bytes than an int64 can count")


def view(x: Data, *, shape: Shape, strides: Shape, offset: int) -> Data:
    require_addressable(ArrayType(shape, x.dtype))
    if 0 in shape:
        return np.empty(shape, x.dtype)
    memory = np.ascontiguousarray(x).reshape(-1).view(U8)
    byte_strides = [stride * x.itemsize for stride in strides]
    return np.ndarray(shape, x.dtype, memory.data, offset * x.itemsize, byte_strides)


def update(x: Data, values: Data, *, strides: Shape, offset: int) -> Data:
    result = np.array(x, order="C")
    view(result, shape=values.shape, strides=strides, offset=offset)[...] = values
    return result


def gather(x: Data, indices: Data) -> Data:
    assert np.all(indices >= 0), "unchecked negative index"
    return np.asarray(x.reshape(-1)[indices])


def reduce(x: Data, *, fn: str, axis: int) -> Data:
    """Adjacent pairs, level by level. An odd last element is carried over unchanged."""
    combine = _function(fn, x.dtype)
    x = np.moveaxis(x, axis, 0)
    while len(x) > 1:
        pairs = combine(x[0:-1:2], x[1::2])
        x = np.concatenate([pairs, x[-1:]]) if len(x) % 2 else pairs
    return np.asarray(x[0])


def scan(x: Data, *, fn: str, axis: int) -> Data:
    """Sklansky's scan: in blocks of doubling size, the first half's total joins the second half."""
    combine = _function(fn, x.dtype)
    x = np.moveaxis(x, axis, 0).copy()
    index, half = np.arange(len(x)), 1
    while half < len(x):
        second = index[index & half != 0]
        x[second] = combine(x[(second & -half) - 1], x[second])
        half *= 2
    return np.moveaxis(x, 0, axis)


def dot(a: Data, b: Data) -> Data:
    if a.dtype not in FLOATS:
        return np.asarray(np.matmul(a, b))
    total = np.zeros((*a.shape[:2], b.shape[2]), a.dtype)
    for start in range(0, a.shape[2], DOT_RUN):
        run = np.zeros_like(total)
        for k in range(start, min(start + DOT_RUN, a.shape[2])):
            run = fma(a[:, :, k, None], b[:, None, k, :], run)
        total = total + run
    return total


def argsort(keys: Data) -> Data:
    return np.argsort(keys, axis=1, kind="stable").astype(I64)


def scatter(x: Data, rows: Data, values: Data, *, fn: str) -> Data:
    """Each round applies the first update that every row still has waiting."""
    assert np.all(rows >= 0), "unchecked negative index"
    result, waiting = np.array(x, order="C"), np.arange(len(rows))
    if fn == "set":
        waiting = waiting[::-1]
    while len(waiting):
        chosen, first = np.unique(rows[waiting], return_index=True)
        if fn == "set":
            result[chosen] = values[waiting[first]]
            break
        result[chosen] = _function(fn, x.dtype)(result[chosen], values[waiting[first]])
        waiting = np.delete(waiting, first)
    return result


def random_bits(key: Data, *, shape: Shape, stream: int) -> Data:
    row = np.arange(shape[0], dtype=U64)
    return np.stack(philox([row & 0xFFFFFFFF, row >> 32, 0, stream], int(key)), 1).astype(U32)
