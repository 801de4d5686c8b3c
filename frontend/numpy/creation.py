"""The functions that make arrays. They record ops, so nothing is allocated until it is needed."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from samebits.frontend.array import Array, asarray
from samebits.frontend.graph import caller
from samebits.frontend.numpy import elementwise, maps, views
from samebits.frontend.numpy.arguments import ORDERS, as_device, as_dtype, as_int, as_shape, one_of
from samebits.frontend.numpy.conversion import filling
from samebits.frontend.numpy.manipulation import broadcast_to, diagonal, moveaxis
from samebits.ir.errors import OutOfRangeError, TraceError
from samebits.ir.float_mode import default_rounding
from samebits.ir.types import BOOL, COMPLEX, F32, F64, HALVES, I64, INTEGERS, part_of

__all__ = [
    "arange",
    "array",
    "ascontiguousarray",
    "copy",
    "diag",
    "empty",
    "empty_like",
    "eye",
    "full",
    "full_like",
    "identity",
    "linspace",
    "meshgrid",
    "ones",
    "ones_like",
    "tri",
    "tril",
    "triu",
    "zeros",
    "zeros_like",
]


def array(
    value: Any,
    /,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    ndmin: int = 0,
    device: Any = None,
) -> Array:
    x = asarray(value, dtype, device, copy=copy)
    return views.reshaped(x, as_shape((1,) * (as_int(ndmin, "ndmin") - x.ndim) + x.shape))


def copy(x: Any, /, order: str = "K") -> Array:
    """It costs nothing. An array has no layout, so `order` has no effect."""
    one_of(order, ORDERS, "order")
    return asarray(x)


def ascontiguousarray(x: Any, /, dtype: Any = None) -> Array:
    return array(x, dtype, ndmin=1)


def full(shape: Any, fill_value: Any, dtype: Any = None, *, device: Any = None) -> Array:
    value = filling(fill_value, None if dtype is None else as_dtype(dtype))
    extents = as_shape(shape)
    if value.ndim:
        return asarray(broadcast_to(value, extents), device=device)
    result = views.view(value, extents, [0] * len(extents))
    if value.node.device is not None:
        return asarray(result, device=device)
    result.node.device = as_device(device)
    return result


def zeros(shape: Any, dtype: Any = None, *, device: Any = None) -> Array:
    return full(shape, 0.0, dtype, device=device)


def ones(shape: Any, dtype: Any = None, *, device: Any = None) -> Array:
    return full(shape, 1.0, dtype, device=device)


def empty(shape: Any, dtype: Any = None, *, device: Any = None) -> Array:
    """Zeros, since no result may depend on what memory held before."""
    return zeros(shape, dtype, device=device)


def full_like(
    x: Any, /, fill_value: Any, dtype: Any = None, *, shape: Any = None, device: Any = None
) -> Array:
    x = asarray(x)
    return full(
        x.shape if shape is None else shape,
        fill_value,
        x.dtype if dtype is None else dtype,
        device=x.node.device if device is None else device,
    )


def zeros_like(x: Any, /, dtype: Any = None, *, shape: Any = None, device: Any = None) -> Array:
    return full_like(x, 0, dtype, shape=shape, device=device)


def ones_like(x: Any, /, dtype: Any = None, *, shape: Any = None, device: Any = None) -> Array:
    return full_like(x, 1, dtype, shape=shape, device=device)


def empty_like(x: Any, /, dtype: Any = None, *, shape: Any = None, device: Any = None) -> Array:
    """Zeros, like `empty`."""
    return zeros_like(x, dtype, shape=shape, device=device)


def _real_number(value: Any) -> int | float:
    if isinstance(value, Array | np.ndarray | np.generic) and not value.ndim:
        value = value.item()
    if not isinstance(value, int | float):
        raise TraceError(f"arange takes real numbers, got {value!r}", where=caller())
    return value


def _count(start: float, stop: float, step: float) -> int:
    try:
        if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int):
            return max(-((start - stop) // step), 0)
        # The quotient may underflow to 0 although there is a first element.
        has_first = start != stop and (start < stop) == (step > 0)
        return max(math.ceil((stop - start) / step), int(has_first))
    except (ArithmeticError, ValueError):
        message = f"cannot count from {start} to {stop} in steps of {step}"
        raise TraceError(message, where=caller()) from None


@default_rounding
def arange(
    start: Any = 0, stop: Any = None, step: Any = 1, dtype: Any = None, *, device: Any = None
) -> Array:
    """
    NumPy's formula. The first two elements `a` and `b` are `start` and `start + step`, converted
    to `dtype`. Each later one is `a + i * (b - a)`.
    """
    start, stop = (0, start) if stop is None else (start, stop)
    start, stop, step = map(_real_number, (start, stop, 1 if step is None else step))
    if dtype is None:
        dtype = I64 if isinstance(start + stop + step, int) else F64
    dtype, count = as_dtype(dtype), _count(start, stop, step)
    if dtype == BOOL:
        raise TraceError("arange cannot count in bool", where=caller())
    index = views.iota(*as_shape(count), device=as_device(device))
    if not count or (dtype in INTEGERS and (start, step) == (0, 1)):
        return index.astype(dtype)
    real = part_of(dtype) if dtype in COMPLEX else dtype
    working = F32 if dtype in HALVES else real
    first, second = (
        filling(value, real).astype(working) for value in (start, start + step * (count > 1))
    )
    ramp = first + index.astype(working) * (second - first)
    if dtype not in INTEGERS:
        ramp = elementwise.where(index == 0, first, elementwise.where(index == 1, second, ramp))
    return asarray(ramp, dtype)


def _as_float(number: int) -> float:
    try:
        return float(number)
    except OverflowError:
        message = f"an int of {number.bit_length()} bits is too large for a float"
        raise OutOfRangeError(message, where=caller()) from None


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    """
    NumPy's formula: `i * step + start`, or `i / steps * (stop - start) + start` where `step` is 0.
    With `endpoint`, the last element is `stop`. The ends may be arrays.
    """
    (count,) = as_shape(as_int(num, "num"))
    start, stop = (_as_float(end) if type(end) is int else end for end in (start, stop))
    working = (elementwise.add(start, stop) * 1.0).dtype
    start, stop = filling(start, working), filling(stop, working)
    span, steps = stop - start, count - 1 if endpoint else count
    index = views.iota(count, *(1,) * span.ndim, device=as_device(device))
    position = index.astype(working)
    if steps > 0:
        step = span / steps
        values = elementwise.where(step == 0, position / steps * span, position * step) + start
    else:
        step, values = full((), math.nan), position * span + start
    if endpoint and count > 1:
        values = elementwise.where(index == steps, stop, values)
    if dtype is not None and as_dtype(dtype) in INTEGERS:
        values = elementwise.floor(values)
    values = asarray(moveaxis(values, 0, axis), dtype)
    return (values, step) if retstep else values


def _above_diagonal(rows: Any, columns: Any, k: Any, device: Any = None) -> Array:
    """For each element of a matrix, how far it lies above diagonal `k`."""
    height, width = as_shape((rows, rows if columns is None else columns))
    diagonal_columns = views.iota(height, 1) + max(-height, min(as_int(k, "k"), width))
    return elementwise.subtract(views.iota(1, width, device=as_device(device)), diagonal_columns)


def eye(
    N: int, M: int | None = None, k: int = 0, dtype: Any = None, *, device: Any = None
) -> Array:
    return asarray(_above_diagonal(N, M, k, device) == 0, F64 if dtype is None else dtype)


def identity(n: int, dtype: Any = None, *, device: Any = None) -> Array:
    return eye(n, dtype=dtype, device=device)


def tri(
    N: int, M: int | None = None, k: int = 0, dtype: Any = None, *, device: Any = None
) -> Array:
    return asarray(_above_diagonal(N, M, k, device) <= 0, F64 if dtype is None else dtype)


def _matrix_diagonals(x: Array, k: int) -> Array:
    if not x.ndim:
        raise TraceError(f"a {x.node.type} has no triangle", where=caller())
    return _above_diagonal(x.shape[-2:][0], x.shape[-1], k)


def tril(x: Any, /, k: int = 0) -> Array:
    x = asarray(x)
    return maps.apply("where", _matrix_diagonals(x, k) <= 0, x, views.literal(0, x.dtype))


def triu(x: Any, /, k: int = 0) -> Array:
    x = asarray(x)
    return maps.apply("where", _matrix_diagonals(x, k) >= 0, x, views.literal(0, x.dtype))


def diag(x: Any, /, k: int = 0) -> Array:
    """A matrix's diagonal `k`, or the matrix that has a vector there."""
    x, k = views.as_array(x), as_int(k, "k")
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise TraceError(f"diag takes a vector or a matrix, got a {x.node.type}", where=caller())
    side = len(x) + abs(k)
    return views.update(zeros((side, side), x.dtype), x, (side + 1,), max(k, -k * side))


def meshgrid(
    *arrays: Any, indexing: str = "xy", sparse: bool = False, copy: bool = True
) -> tuple[Array, ...]:
    """The grids are always independent of the operands, whatever `copy` says."""
    axes = list(range(len(arrays)))
    if one_of(indexing, ("xy", "ij"), "indexing") == "xy":
        axes[:2] = axes[:2][::-1]
    vectors = [asarray(x) for x in arrays]
    shape = [vectors[k].size for k in axes]
    grids = []
    for x, axis in zip(vectors, axes):
        strides = [int(k == axis) for k in range(len(shape))]
        alone = [extent if k == axis else 1 for k, extent in enumerate(shape)]
        grids.append(views.view(x, alone if sparse else shape, strides))
    return tuple(grids)
