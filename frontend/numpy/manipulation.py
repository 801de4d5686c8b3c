"""The functions that NumPy answers with a view. Each records one view op."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from samebits.frontend.array import Array
from samebits.frontend.graph import caller
from samebits.frontend.numpy.arguments import as_axes, as_axis, as_int, as_ints, as_shape, one_of
from samebits.frontend.numpy.maps import common_shape
from samebits.frontend.numpy.views import as_array, shared, tie
from samebits.ir.errors import TraceError
from samebits.ir.layouts import Layout, in_c_order, transposed
from samebits.ir.types import ArrayType, Shape, c_strides

__all__ = [
    "array_split",
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "broadcast_arrays",
    "broadcast_shapes",
    "broadcast_to",
    "diagonal",
    "dsplit",
    "expand_dims",
    "flip",
    "fliplr",
    "flipud",
    "hsplit",
    "matrix_transpose",
    "moveaxis",
    "ndim",
    "permute_dims",
    "ravel",
    "reshape",
    "rot90",
    "shape",
    "size",
    "split",
    "squeeze",
    "swapaxes",
    "transpose",
    "unstack",
    "vsplit",
]


def shape(x: Any, /) -> Shape:
    return as_array(x).shape


def ndim(x: Any, /) -> int:
    return as_array(x).ndim


def size(x: Any, /, axis: Any = None) -> int:
    x = as_array(x)
    return x.size if axis is None else math.prod(x.shape[k] for k in as_axes(axis, x.ndim))


def _in_c_order(x: Array, extents: Sequence[int]) -> Array:
    return shared(x, in_c_order(tuple(extents)))


@lru_cache(maxsize=1024)
def _new_shape(array: ArrayType, extents: Shape) -> Shape:
    known = math.prod(extent for extent in extents if extent != -1)
    if extents.count(-1) == 1 and known > 0 and array.size % known == 0:
        extents = tuple(array.size // known if extent == -1 else extent for extent in extents)
    if min(extents, default=0) < 0 or math.prod(extents) != array.size:
        raise TraceError(f"cannot reshape a {array} to {extents}", where=caller())
    return as_shape(extents)


def reshape(x: Any, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> Array:
    """One size may be -1. `order` is "C" or "F", since an array has no layout to keep."""
    x = as_array(x)
    extents = _new_shape(x.node.type, as_ints(shape, "a size"))
    if one_of(order, ("C", "F"), "order") == "C":
        result = shared(x, in_c_order(extents))
    else:
        result = tie(_in_c_order(transpose(x), extents[::-1]).T.copy(), x)
    return result.copy() if copy else result


def ravel(x: Any, /, order: str = "C") -> Array:
    return reshape(x, -1, order)


@lru_cache(maxsize=1024)
def _with_axes(array: ArrayType, axes: tuple[int, ...] | None) -> Layout:
    rank = len(array.shape)
    order = tuple(range(rank))[::-1] if axes is None else as_axes(axes, rank)
    if len(order) != rank:
        raise TraceError(f"{axes} does not name every axis of a {array}", where=caller())
    return transposed(array.shape, order)


def permute_dims(x: Any, /, axes: Any = None) -> Array:
    """Without `axes`, it reverses them."""
    x = as_array(x)
    return shared(x, _with_axes(x.node.type, None if axes is None else as_ints(axes, "an axis")))


transpose = permute_dims


def swapaxes(x: Any, /, axis1: int, axis2: int) -> Array:
    x = as_array(x)
    order, first, second = list(range(x.ndim)), as_axis(axis1, x.ndim), as_axis(axis2, x.ndim)
    order[first], order[second] = second, first
    return shared(x, transposed(x.shape, tuple(order)))


def matrix_transpose(x: Any, /) -> Array:
    return swapaxes(x, -2, -1)


def moveaxis(x: Any, /, source: Any, destination: Any) -> Array:
    x = as_array(x)
    sources, destinations = as_axes(source, x.ndim), as_axes(destination, x.ndim)
    if len(sources) != len(destinations):
        raise TraceError(f"cannot move the axes {source} to {destination}", where=caller())
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for position, axis in sorted(zip(destinations, sources)):
        order.insert(position, axis)
    return shared(x, transposed(x.shape, tuple(order)))


def squeeze(x: Any, /, axis: Any = None) -> Array:
    x = as_array(x)
    units = [k for k, extent in enumerate(x.shape) if extent == 1]
    dropped = units if axis is None else as_axes(axis, x.ndim)
    if not set(dropped) <= set(units):
        raise TraceError(f"axis {axis} of a {x.node.type} does not have size 1", where=caller())
    return _in_c_order(x, [extent for k, extent in enumerate(x.shape) if k not in dropped])


def expand_dims(x: Any, /, axis: Any = 0) -> Array:
    x = as_array(x)
    extents = list(x.shape)
    for position in sorted(as_axes(axis, x.ndim + len(as_ints(axis, "an axis")))):
        extents.insert(position, 1)
    return _in_c_order(x, as_shape(extents))


def _at_least(rank: int, arrays: Sequence[Any]) -> Any:
    results = []
    for x in map(as_array, arrays):
        extents = (*x.shape, 1) if rank == 3 and x.ndim < 3 else x.shape
        results.append(_in_c_order(x, (1,) * (rank - len(extents)) + extents))
    return results[0] if len(results) == 1 else tuple(results)


def atleast_1d(*arrays: Any) -> Any:
    return _at_least(1, arrays)


def atleast_2d(*arrays: Any) -> Any:
    return _at_least(2, arrays)


def atleast_3d(*arrays: Any) -> Any:
    return _at_least(3, arrays)


def broadcast_shapes(*shapes: Any) -> Shape:
    return common_shape("broadcast_shapes", [*map(as_shape, shapes)] or [()])


def broadcast_to(x: Any, /, shape: Any) -> Array:
    x, extents = as_array(x), as_shape(shape)
    added = len(extents) - x.ndim
    if added < 0 or any(own not in (1, new) for own, new in zip(x.shape, extents[added:])):
        raise TraceError(f"cannot broadcast a {x.node.type} to {extents}", where=caller())
    own = [
        0 if old != new else s for old, new, s in zip(x.shape, extents[added:], c_strides(x.shape))
    ]
    return shared(x, Layout(extents, (0,) * added + tuple(own), 0))


def broadcast_arrays(*arrays: Any) -> tuple[Array, ...]:
    operands = [as_array(x) for x in arrays]
    extents = common_shape("broadcast_arrays", [x.shape for x in operands] or [()])
    return tuple(broadcast_to(x, extents) for x in operands)


def flip(x: Any, /, axis: Any = None) -> Array:
    x = as_array(x)
    strides, offset = list(c_strides(x.shape)), 0
    for k in range(x.ndim) if axis is None else as_axes(axis, x.ndim):
        offset += max(x.shape[k] - 1, 0) * strides[k]
        strides[k] *= -1
    return shared(x, Layout(x.shape, tuple(strides), offset))


def fliplr(x: Any, /) -> Array:
    return flip(x, 1)


def flipud(x: Any, /) -> Array:
    return flip(x, 0)


def rot90(x: Any, /, k: int = 1, axes: Any = (0, 1)) -> Array:
    x, turns = as_array(x), as_int(k, "k") % 4
    plane = as_axes(axes, x.ndim)
    if len(plane) != 2:
        raise TraceError(f"rot90 needs two axes, got {axes}", where=caller())
    flipped = flip(x, ((), plane[1], plane, plane[0])[turns])
    return tie(swapaxes(flipped, *plane).copy(), x) if turns % 2 else flipped


def diagonal(x: Any, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """The diagonal becomes the last axis."""
    x, offset = as_array(x), as_int(offset, "offset")
    rows, columns = as_axes((axis1, axis2), x.ndim)
    strides, row, column = c_strides(x.shape), max(-offset, 0), max(offset, 0)
    length = max(min(x.shape[rows] - row, x.shape[columns] - column), 0)
    kept = [axis for axis in range(x.ndim) if axis not in (rows, columns)]
    window = Layout(
        (*(x.shape[axis] for axis in kept), length),
        (*(strides[axis] for axis in kept), strides[rows] + strides[columns]),
        row * strides[rows] + column * strides[columns] if length else 0,
    )
    return shared(x, window)


def array_split(x: Any, /, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Cuts at the given indices, or into that many parts, of which the first may be longer."""
    x = as_array(x)
    axis, cuts = as_axis(axis, x.ndim), as_ints(indices_or_sections, "a place to split")
    if not np.iterable(indices_or_sections):
        if cuts[0] < 1:
            raise TraceError(f"cannot split into {cuts[0]} parts", where=caller())
        length, longer = divmod(x.shape[axis], cuts[0])
        cuts = tuple(part * length + min(part, longer) for part in range(1, cuts[0]))
    before = (slice(None),) * axis
    return [x[(*before, slice(*ends))] for ends in zip((None, *cuts), (*cuts, None))]


def split(x: Any, /, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Cuts at the given indices, or into that many equal parts."""
    x = as_array(x)
    parts = array_split(x, indices_or_sections, axis)
    if not np.iterable(indices_or_sections) and parts[0].shape != parts[-1].shape:
        raise TraceError(
            f"axis {axis} of a {x.node.type} does not split into {len(parts)} equal parts",
            where=caller(),
            hint="array_split allows unequal parts",
        )
    return parts


def vsplit(x: Any, /, indices_or_sections: Any) -> list[Array]:
    return split(x, indices_or_sections, 0)


def hsplit(x: Any, /, indices_or_sections: Any) -> list[Array]:
    x = as_array(x)
    return split(x, indices_or_sections, 1 if x.ndim > 1 else 0)


def dsplit(x: Any, /, indices_or_sections: Any) -> list[Array]:
    return split(x, indices_or_sections, 2)


def unstack(x: Any, /, *, axis: int = 0) -> tuple[Array, ...]:
    x = as_array(x)
    axis = as_axis(axis, x.ndim)
    return tuple(x[(*(slice(None),) * axis, index)] for index in range(x.shape[axis]))
