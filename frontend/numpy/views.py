"""Records the ops that only move elements. These helpers check little, and are not public."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from samebits.frontend.array import Array, asarray
from samebits.frontend.graph import Node, record, record_typed
from samebits.frontend.numpy.aliases import Alias
from samebits.ir import ops
from samebits.ir.layouts import Layout, in_c_order, stretched
from samebits.ir.types import I64, ArrayType, DType, Shape, c_strides, spell

# The constructor of a named tuple takes twice as long.
_new_tuple = tuple.__new__


def view(x: Array, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> Array:
    return Array(
        record(ops.VIEW, x.node, shape=tuple(shape), strides=tuple(strides), offset=offset)
    )


def inside(node: Node, window: Layout) -> Array:
    """Like `view`, for a window that is known to lie inside the array."""
    shape, strides, offset = window
    params = ("shape", shape), ("strides", strides), ("offset", offset)
    result = _new_tuple(ArrayType, (shape, node.type.dtype))
    return Array(record_typed(ops.VIEW, (node,), params, result))


def literal(value: Any, dtype: DType) -> Array:
    """A new constant node, unchecked. A user's number goes through `promotion.constant`."""
    return Array(record(ops.CONSTANT, value=spell(value, dtype), dtype=dtype))


def broadcast(x: Array, shape: Shape) -> Array:
    return x if x.shape == shape else inside(x.node, stretched(x.shape, tuple(shape)))


def update(x: Array, values: Array, strides: Shape, offset: int) -> Array:
    return Array(record(ops.UPDATE, x.node, values.node, strides=strides, offset=offset))


def reshaped(x: Array, shape: Shape) -> Array:
    """A new array, which is not weak, and is no view as far as assignment is concerned."""
    is_ready = x.shape == shape and not x.node.weak
    return Array(x.node) if is_ready else view(x, shape, c_strides(shape))


def iota(*shape: int, device: str | None = None) -> Array:
    """0, 1, 2, ... in C order, as int64."""
    node = record(ops.IOTA, shape=shape, dtype=I64)
    node.device = device
    return Array(node)


def as_array(x: Any) -> Array:
    """Like `asarray`, but an `Array` stays the same object, so that views can be tied to it."""
    return x if isinstance(x, Array) else asarray(x)


def tie(result: Array, base: Array, window: Layout | None = None) -> Array:
    """Notes that NumPy would make `result` a view of `base`."""
    if base.alias is None:
        base.alias = Alias()
    result.alias = Alias(base.alias, window)
    return result


def shared(x: Array, window: Layout) -> Array:
    """A view that is a view in NumPy too."""
    node = x.node
    is_whole = window[0] == node.type.shape and window == in_c_order(window[0]) and not node.weak
    return tie(Array(node) if is_whole else inside(node, window), x, window)
