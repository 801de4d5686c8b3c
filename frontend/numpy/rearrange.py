"""Brings operands into the layouts that the structural ops take, by views alone."""

import math
from collections.abc import Sequence

from samebits.frontend.array import Array
from samebits.frontend.graph import record
from samebits.frontend.numpy import views
from samebits.ir import ops
from samebits.ir.layouts import transposed
from samebits.ir.types import Shape, c_strides


def permuted(x: Array, order: Sequence[int]) -> Array:
    if list(order) == list(range(x.ndim)):
        return views.reshaped(x, x.shape)
    return views.inside(x.node, transposed(x.shape, tuple(order)))


def grouped(x: Array, *groups: Sequence[int]) -> Array:
    """One axis for each group of axes, which is flattened in C order."""
    shape = tuple(math.prod(x.shape[axis] for axis in group) for group in groups)
    return views.reshaped(permuted(x, [axis for group in groups for axis in group]), shape)


def other_axes(x: Array, axes: Sequence[int]) -> list[int]:
    return [axis for axis in range(x.ndim) if axis not in axes]


def with_extent(shape: Shape, axis: int, extent: int) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])


def window(x: Array, axis: int, start: int, count: int) -> Array:
    """`count` elements along an axis."""
    strides = c_strides(x.shape)
    return views.view(x, with_extent(x.shape, axis, count), strides, start * strides[axis])


def gathered(x: Array, indices: Array) -> Array:
    """Elements of `x` in C order, at indices that are known to be in range."""
    return Array(record(ops.GATHER, x.node, indices.node))
