"""Records the ops that only move elements. These helpers check little, and are not public."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from samebits.frontend.array import Array, asarray
from samebits.frontend.graph import record
from samebits.frontend.numpy.aliases import Alias
from samebits.frontend.strides import Layout
from samebits.ir import ops
from samebits.ir.types import I64, DType, Shape, c_strides, spell


def view(x: Array, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> Array:
    return Array(
        record(ops.VIEW, x.node, shape=tuple(shape), strides=tuple(strides), offset=offset)
    )


def constant(value: Any, dtype: DType) -> Array:
    return Array(record(ops.CONSTANT, value=spell(value, dtype), dtype=dtype))


def broadcast(x: Array, shape: Shape) -> Array:
    if x.shape == shape:
        return x
    own = [0 if extent == 1 else stride for extent, stride in zip(x.shape, c_strides(x.shape))]
    return view(x, shape, [0] * (len(shape) - x.ndim) + own)


def update(x: Array, values: Array, strides: Shape, offset: int) -> Array:
    return Array(record(ops.UPDATE, x.node, values.node, strides=strides, offset=offset))


def reshaped(x: Array, shape: Shape) -> Array:
    return x if x.shape == shape else view(x, shape, c_strides(shape))


def iota(*shape: int, device: str | None = None) -> Array:
    """0, 1, 2, ... in C order, as int64."""
    node = record(ops.IOTA, shape=shape, dtype=I64)
    node.device = device
    return Array(node)


def operand(x: Any) -> Array:
    """Like `asarray`, but an `Array` stays the same object, so that views can be tied to it."""
    return x if isinstance(x, Array) else asarray(x)


def tie(result: Array, base: Array, window: Layout | None = None) -> Array:
    """Notes that NumPy would make `result` a view of `base`."""
    if base.alias is None:
        base.alias = Alias()
    result.alias = Alias(base.alias, window)
    return result


def shared(x: Array, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> Array:
    """A view that is a view in NumPy too."""
    window = Layout(tuple(shape), tuple(strides), offset)
    is_whole = window.shape == x.shape and window.strides == c_strides(x.shape) and not offset
    return tie(Array(x.node) if is_whole and not x.node.weak else view(x, *window), x, window)
