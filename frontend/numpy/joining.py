"""The functions that build a larger array from copies of their operands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from samebits.frontend.array import Array, asarray
from samebits.frontend.graph import caller
from samebits.frontend.numpy import elementwise, promotion, views
from samebits.frontend.numpy.arguments import as_axis, as_dtype, as_ints, as_shape, one_of
from samebits.frontend.numpy.conversion import filling
from samebits.frontend.numpy.indexing import take
from samebits.frontend.numpy.manipulation import (
    atleast_1d,
    atleast_2d,
    atleast_3d,
    broadcast_to,
    expand_dims,
)
from samebits.frontend.numpy.rearrange import with_extent
from samebits.ir.errors import TraceError
from samebits.ir.types import I64, INTEGERS, U64, Shape, c_strides
from samebits.runtime.devices import open_device

__all__ = [
    "append",
    "column_stack",
    "concat",
    "concatenate",
    "dstack",
    "hstack",
    "pad",
    "repeat",
    "roll",
    "stack",
    "tile",
    "vstack",
]

# An update may copy its whole operand, so many parts are joined as a tree.
_PARTS_AT_ONCE = 16
_STATISTICS = ("maximum", "minimum", "mean")


def _operands(arrays: Any) -> list[Array]:
    if not np.iterable(arrays) or not (parts := [asarray(x) for x in arrays]):
        raise TraceError("there must be a sequence of at least one array to join", where=caller())
    return parts


def _joined(parts: Sequence[Array], axis: int) -> Array:
    if len(parts) > _PARTS_AT_ONCE:
        starts = range(0, len(parts), _PARTS_AT_ONCE)
        return _joined([_joined(parts[k : k + _PARTS_AT_ONCE], axis) for k in starts], axis)
    shape = with_extent(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
    result = views.broadcast(views.literal(0, parts[0].dtype), shape)
    strides, offset = c_strides(shape), 0
    for part in parts:
        result = views.update(result, part, strides, offset)
        offset += part.shape[axis] * strides[axis]
    return result


def concat(arrays: Any, /, axis: int | None = 0, *, dtype: Any = None) -> Array:
    """With `axis=None`, the arrays are flattened first."""
    parts = _operands(arrays)
    if axis is None:
        parts, axis = [views.reshaped(part, (part.size,)) for part in parts], 0
    first = parts[0]
    axis = as_axis(axis, first.ndim)
    for part in parts:
        if part.ndim != first.ndim or with_extent(part.shape, axis, 0) != with_extent(
            first.shape, axis, 0
        ):
            message = f"cannot join the shapes {first.shape} and {part.shape} along axis {axis}"
            raise TraceError(message, where=caller())
    if dtype is None:
        dtype = promotion.result_type(*dict.fromkeys(part.dtype for part in parts))
    parts = [asarray(part, as_dtype(dtype)) for part in parts]
    return parts[0] if len(parts) == 1 else _joined(parts, axis)


concatenate = concat


def stack(arrays: Any, /, axis: int = 0, *, dtype: Any = None) -> Array:
    parts = _operands(arrays)
    if len(shapes := dict.fromkeys(part.shape for part in parts)) > 1:
        listed = " and ".join(map(str, list(shapes)[:2]))
        raise TraceError(f"cannot stack arrays of the shapes {listed}", where=caller())
    axis = as_axis(axis, parts[0].ndim + 1)
    return concat([expand_dims(part, axis) for part in parts], axis, dtype=dtype)


def vstack(arrays: Any, /, *, dtype: Any = None) -> Array:
    return concat([atleast_2d(part) for part in _operands(arrays)], 0, dtype=dtype)


def hstack(arrays: Any, /, *, dtype: Any = None) -> Array:
    parts = [atleast_1d(part) for part in _operands(arrays)]
    return concat(parts, 1 if parts[0].ndim > 1 else 0, dtype=dtype)


def dstack(arrays: Any, /) -> Array:
    return concat([atleast_3d(part) for part in _operands(arrays)], 2)


def column_stack(arrays: Any, /) -> Array:
    return concat([x if x.ndim > 1 else x.reshape(x.size, 1) for x in _operands(arrays)], 1)


def append(x: Any, /, values: Any, axis: int | None = None) -> Array:
    return concat((x, values), axis)


def _repeated(x: Array, position: int, count: int) -> Array:
    """`x` with a new axis, along which it is the same."""
    shape, strides = list(x.shape), list(c_strides(x.shape))
    shape.insert(position, count)
    strides.insert(position, 0)
    return views.view(x, shape, strides)


def tile(x: Any, /, reps: Any) -> Array:
    x, counts = asarray(x), as_shape(reps)
    shape = (1,) * (len(counts) - x.ndim) + x.shape
    counts = (1,) * (x.ndim - len(counts)) + counts
    axes = [
        axis
        for count, extent, stride in zip(counts, shape, c_strides(shape))
        for axis in ((count, 0), (extent, stride))
        if axis[0] != 1
    ]
    interleaved = views.view(x, [extent for extent, _ in axes], [stride for _, stride in axes])
    return views.reshaped(interleaved, as_shape([a * b for a, b in zip(counts, shape)]))


def repeat(x: Any, /, repeats: Any, axis: int | None = None) -> Array:
    """`repeats` is one count, or one for each element along the axis. It cannot be traced."""
    x = asarray(x)
    if axis is None or not x.ndim:
        x = views.reshaped(x, (x.size,))
    axis = as_axis(0 if axis is None else axis, x.ndim)
    counts = as_ints(repeats.tolist() if isinstance(repeats, Array) else repeats, "a count")
    if len(counts) not in (1, x.shape[axis]) or min(counts, default=0) < 0:
        message = f"cannot repeat {x.shape[axis]} elements by the counts {np.array(counts)}"
        raise TraceError(message, where=caller())
    length = x.shape[axis] * counts[0] if len(counts) == 1 else sum(counts)
    shape = as_shape(with_extent(x.shape, axis, length))
    if len(counts) != 1:
        open_device("interpreter").require_memory(3 * I64.itemsize * length, "repeat's indices")
        return take(x, np.repeat(np.arange(len(counts)), np.array(counts, int)), axis)
    return views.reshaped(_repeated(x, axis + 1, counts[0]), shape)


def _within(shift: Array, extent: int) -> Array:
    """A traced shift as an int64 below `extent`, which cannot wrap when it is subtracted."""
    if shift.dtype not in promotion.EXACT:
        raise TraceError(f"a shift must be an integer, got a {shift.node.type}", where=caller())
    wide = asarray(shift, U64 if shift.dtype == U64 else I64)
    return elementwise.remainder(wide, extent).astype(I64)


def roll(array: Any, /, shift: Any, axis: Any = None) -> Array:
    """Without `axis`, it rolls the flattened array. A single shift may be traced."""
    x = asarray(array)
    if axis is None:
        return views.reshaped(roll(views.reshaped(x, (x.size,)), shift, 0), x.shape)
    axes = [as_axis(item, x.ndim) for item in as_ints(axis, "an axis")]
    is_traced = isinstance(shift, Array) and not shift.ndim and shift.node.trace is not None
    shifts: Sequence[Any] = [shift] if is_traced else as_ints(shift, "a shift")
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise TraceError(f"cannot roll the axes {axis} by {shift}", where=caller())
    for k in range(max(len(shifts), len(axes)) if axes and shifts else 0):
        along, by = axes[k % len(axes)], shifts[k % len(shifts)]
        extent = x.shape[along]
        if is_traced:
            x = take(x, views.iota(extent) - _within(by, extent), along, mode="wrap")
        elif extent and by % extent:
            twice = views.reshaped(_repeated(x, along, 2), with_extent(x.shape, along, 2 * extent))
            strides = c_strides(twice.shape)
            x = views.view(twice, x.shape, strides, -by % extent * strides[along])
    return x


def _pad_sources(mode: str, extent: int, before: int, after: int) -> Array:
    """For each element of the padded axis, the index that it copies."""
    index = views.iota(before + extent + after) - before
    if mode == "edge" or extent == 1:
        return elementwise.minimum(elementwise.maximum(index, 0), extent - 1)
    if mode == "wrap":
        return elementwise.remainder(index, extent)
    period = 2 * extent - (2 if mode == "reflect" else 0)
    phase = elementwise.remainder(index, period)
    return elementwise.minimum(phase, period - (mode == "symmetric") - phase)


def _statistic(mode: str, x: Array, axis: int) -> Array:
    if mode != "mean":
        value: Array = (x.max if mode == "maximum" else x.min)(axis, keepdims=True)
        return value
    mean = x.mean(axis, keepdims=True)
    return asarray(elementwise.rint(mean) if x.dtype in INTEGERS else mean, x.dtype)


def _bordered(x: Array, axis: int, widths: Shape, *values: Array) -> Array:
    first, last = (
        views.broadcast(value, with_extent(x.shape, axis, width))
        for value, width in zip(values, widths)
    )
    return _joined([first, x, last], axis)


def pad(
    array: Any, /, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0
) -> Array:
    """Axes are padded in order, so a later one pads the borders of the earlier ones too."""
    x = asarray(array)
    one_of(mode, ("constant", "edge", "reflect", "symmetric", "wrap", *_STATISTICS), "mode")
    try:
        pairs = np.broadcast_to(np.asarray(pad_width), (x.ndim, 2)).tolist()
    except ValueError:
        raise TraceError(f"cannot pad a {x.node.type} by {pad_width}", where=caller()) from None
    widths = [as_shape(before) + as_shape(after) for before, after in pairs]
    shape = as_shape([extent + sum(pair) for extent, pair in zip(x.shape, widths)])
    values = filling(constant_values, x.dtype)
    if mode == "constant" and not values.ndim:
        strides = c_strides(shape)
        offset = sum(pair[0] * stride for pair, stride in zip(widths, strides))
        return views.update(views.broadcast(values, shape), x, strides, offset)
    for axis, pair in enumerate(widths):
        if mode == "constant":
            x = _bordered(x, axis, pair, *broadcast_to(values, (x.ndim, 2))[axis])
        elif not any(pair):
            continue
        elif not x.shape[axis]:
            raise TraceError(f"cannot {mode}-pad the empty axis {axis}", where=caller())
        elif mode in _STATISTICS:
            x = _bordered(x, axis, pair, *[_statistic(mode, x, axis)] * 2)
        else:
            x = take(x, _pad_sources(mode, x.shape[axis], *pair), axis, mode="clip")
    return x
