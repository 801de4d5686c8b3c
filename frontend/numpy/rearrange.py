"""Brings operands into the layouts that the structural ops take, by views alone."""

import math
import operator
from collections.abc import Sequence
from typing import Any

from samebits.frontend.array import Array
from samebits.frontend.graph import caller, record
from samebits.frontend.numpy import views
from samebits.ir import ops
from samebits.ir.errors import BoundsError, TraceError
from samebits.ir.types import I64, Shape, c_strides


def whole_number(value: Any, what: str) -> int:
    try:
        return operator.index(value)
    except TraceError:
        raise
    except TypeError:
        raise TraceError(f"{what} must be an int, not {value!r}", where=caller()) from None


def one_axis(axis: Any, x: Array) -> int:
    index = whole_number(axis, "an axis")
    if not -x.ndim <= index < x.ndim:
        raise BoundsError(f"axis {index} is out of range for a {x.node.type}", where=caller())
    return index % x.ndim


def some_axes(axis: Any, x: Array) -> list[int]:
    """The axes that an int, a sequence or None names, in the order given."""
    if axis is None:
        return list(range(x.ndim))
    axes = [one_axis(one, x) for one in (axis if isinstance(axis, Sequence) else [axis])]
    if len(set(axes)) < len(axes):
        raise TraceError(f"the axes {axis} name one axis twice", where=caller())
    return axes


def positions(count: int) -> Array:
    return Array(record(ops.IOTA, shape=(count,), dtype=I64))


def reshaped(x: Array, shape: Shape) -> Array:
    """Always a new array, which is no view as far as assignment is concerned."""
    is_ready = x.shape == shape and not x.node.weak
    return Array((x if is_ready else views.view(x, shape, c_strides(shape))).node)


def permuted(x: Array, order: Sequence[int]) -> Array:
    if list(order) == list(range(x.ndim)):
        return reshaped(x, x.shape)
    strides = c_strides(x.shape)
    return Array(views.view(x, [x.shape[i] for i in order], [strides[i] for i in order]).node)


def grouped(x: Array, *groups: Sequence[int]) -> Array:
    """One axis for each group of axes, which is flattened in C order."""
    shape = tuple(math.prod(x.shape[axis] for axis in group) for group in groups)
    return reshaped(permuted(x, [axis for group in groups for axis in group]), shape)


def other_axes(x: Array, axes: Sequence[int]) -> list[int]:
    return [axis for axis in range(x.ndim) if axis not in axes]


def with_extent(shape: Shape, axis: int, extent: int) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])


def window(x: Array, axis: int, start: int, count: int) -> Array:
    """`count` elements along an axis."""
    strides = c_strides(x.shape)
    return views.view(x, with_extent(x.shape, axis, count), strides, start * strides[axis])


def column(x: Array, columns: int, index: int) -> Array:
    """One column of `x`, read as rows of the given length."""
    return views.view(x, (x.size // columns,), (columns,), index)


def placed(base: Array, values: Array, corner: Sequence[int]) -> Array:
    """`base` with a block of `values` written at the index `corner`."""
    strides = c_strides(base.shape)
    offset = sum(map(operator.mul, corner, strides))
    return views.update(base, values, strides, offset) if values.size else base


def gathered(x: Array, indices: Array) -> Array:
    """Elements of `x` in C order, at indices that are known to be in range."""
    return Array(record(ops.GATHER, x.node, indices.node))
