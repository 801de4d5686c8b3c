"""Ops that only move elements."""

import operator
from collections.abc import Sequence
from typing import Any

from samebits.frontend.array import Array
from samebits.frontend.graph import caller, record
from samebits.ir import ops
from samebits.ir.errors import BoundsError, TraceError
from samebits.ir.types import DType, Shape, c_strides, spell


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


def index(x: Array, key: Any) -> Array:
    """Integers and slices, one for each leading axis."""
    keys = key if isinstance(key, tuple) else (key,)
    if len(keys) > x.ndim:
        raise BoundsError(f"{len(keys)} indices are too many for a {x.node.type}", where=caller())
    keys += (slice(None),) * (x.ndim - len(keys))
    shape, strides, offset = [], [], 0
    for part, extent, stride in zip(keys, x.shape, c_strides(x.shape)):
        try:
            chosen = range(extent)[part if isinstance(part, slice) else operator.index(part)]
        except IndexError:
            message = f"index {part} is out of range for an axis of size {extent}"
            raise BoundsError(message, where=caller()) from None
        except TypeError:
            raise TraceError(f"{part!r} is not an integer or a slice", where=caller()) from None
        if isinstance(chosen, range):
            shape.append(len(chosen))
            strides.append(chosen.step * stride)
        offset += stride * (chosen.start if isinstance(chosen, range) else chosen)
    return view(x, shape, strides, offset)
