"""Reads elements by index."""

from __future__ import annotations

from typing import Any

from samebits.frontend.array import Array, asarray
from samebits.frontend.graph import caller
from samebits.frontend.numpy import elementwise, keys, views
from samebits.frontend.numpy.arguments import as_axis, one_of
from samebits.frontend.numpy.rearrange import gathered
from samebits.ir.errors import BoundsError
from samebits.ir.types import BOOL, I64, U64, c_strides

__all__ = ["take", "take_along_axis"]


def gather(x: Array, selection: keys.Selection) -> Array:
    if selection.offsets is None:
        return views.view(x, *selection.window)
    return gathered(x, selection.places())


def get_item(x: Array, key: Any) -> Array:
    items = key if isinstance(key, tuple) else (key,)
    node = x.node
    if (window := keys.basic_window(node.type.shape, items)) is not None:
        is_view = window[0] or ... in items
        return views.shared(x, window) if is_view else views.inside(node, window)
    selection = keys.select(x, keys.parts_of(x, key))
    # NumPy gives a view unless there is an index array, or the result is one of its scalars.
    is_scalar = not selection.shape and not any(item is ... for item in items)
    if is_scalar or (selection.offsets is not None and selection.offsets.ndim):
        return gather(x, selection)
    if selection.offsets is None:
        return views.shared(x, selection.window)
    result = views.tie(gather(x, selection), x)
    assert result.alias is not None
    result.alias.key = key
    return result


def take(x: Any, /, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Array:
    """An index out of range raises, or with another `mode` it wraps around or is clipped."""
    x, index = asarray(x), keys.index_array(indices)
    if axis is None or not x.ndim:
        x = views.reshaped(x, (x.size,))
    axis = as_axis(0 if axis is None else axis, x.ndim)
    extent = x.shape[axis]
    if index.dtype == BOOL:
        index = index.astype(I64)
    if one_of(mode, ("raise", "wrap", "clip"), "mode") == "raise" or not extent:
        return gather(x, keys.along(x, axis, keys.checked(index, axis, extent)))
    index = asarray(index, U64 if index.dtype == U64 else I64)
    if mode == "wrap":
        index = elementwise.remainder(index, extent)
    else:
        index = elementwise.minimum(elementwise.maximum(index, 0), extent - 1)
    return gather(x, keys.along(x, axis, index.astype(I64)))


def take_along_axis(x: Any, /, indices: Any, axis: int | None = -1) -> Array:
    x, index = asarray(x), keys.index_array(indices)
    if axis is None:
        x, axis = views.reshaped(x, (x.size,)), 0
    axis = as_axis(axis, x.ndim)
    if index.dtype == BOOL:
        raise BoundsError("take_along_axis takes integers, not a mask", where=caller())
    others = [(a, b) for k, (a, b) in enumerate(zip(x.shape, index.shape)) if k != axis]
    if index.ndim != x.ndim or any(a != b and 1 not in (a, b) for a, b in others):
        message = f"indices of shape {index.shape} do not fit a {x.node.type} along axis {axis}"
        raise BoundsError(message, where=caller())
    strides = c_strides(x.shape)
    places = keys.checked(index, axis, x.shape[axis]) * strides[axis]
    for k, extent in enumerate(x.shape):
        if k != axis and extent != 1:
            places = places + views.iota(extent, *(1,) * (x.ndim - k - 1)) * strides[k]
    return gathered(x, places)
