"""Writes elements: `x.at[key]` gives a new array, while `x[key] = v` and `+=` rebind one."""

from __future__ import annotations

from typing import Any

import numpy as np

from samebits.frontend.array import Array, asarray
from samebits.frontend.graph import Node, caller, record
from samebits.frontend.numpy import elementwise, keys, maps, promotion, views
from samebits.frontend.numpy.aliases import Alias
from samebits.frontend.numpy.conversion import filling
from samebits.frontend.numpy.indexing import gather
from samebits.ir import ops
from samebits.ir.errors import TraceError
from samebits.ir.layouts import Layout
from samebits.ir.types import BOOL, COMPLEX, INTEGERS, DType, Shape


def _fitted(value: Array, shape: Shape) -> Array:
    own = value.shape
    while len(own) > len(shape) and own[0] == 1:
        own = own[1:]
    if len(own) > len(shape) or any(a not in (1, b) for a, b in zip(own[::-1], shape[::-1])):
        message = f"cannot write a {value.node.type} to elements of shape {shape}"
        raise TraceError(message, where=caller())
    return views.broadcast(views.reshaped(value, own), shape)


def _require_same_kind(source: DType, target: DType) -> None:
    """NumPy's rule for writing a result in place."""
    kinds = [
        3 if dtype in COMPLEX else 1 if dtype in INTEGERS else 0 if dtype == BOOL else 2
        for dtype in (source, target)
    ]
    if kinds[0] > kinds[1] or (source.kind, target.kind) == ("i", "u"):
        raise TraceError(
            f"cannot write a {source} result into an array of {target}",
            where=caller(),
            hint="convert one of them with astype",
        )


def _scatter(x: Array, selection: keys.Selection, values: Array, fn: str) -> Array:
    # Trailing axes that are taken whole move together, as rows.
    (shape, strides, offset), width, whole = selection.window, 1, 0
    while len(shape) > selection.position and x.size and whole < x.ndim:
        if (shape[-1], strides[-1]) != (x.shape[-1 - whole], width) or shape[-1] == 1:
            break
        shape, strides, width, whole = shape[:-1], strides[:-1], width * shape[-1], whole + 1
    rows = selection._replace(window=Layout(shape, strides, offset)).places()
    if width > 1:
        rows = maps.apply("quot", rows, views.literal(width, rows.dtype))
    node = record(
        ops.SCATTER,
        views.reshaped(x, (x.size // width, width)).node,
        views.reshaped(rows, (rows.size,)).node,
        views.reshaped(values, (rows.size, width)).node,
        fn="or" if (fn, x.dtype) == ("add", BOOL) else fn,
    )
    return views.reshaped(Array(node), x.shape)


def _written(x: Array, selection: keys.Selection, value: Array, fn: str) -> Array:
    values = _fitted(value, selection.shape)
    if selection.offsets is not None:
        return _scatter(x, selection, values, fn)
    if fn != "set":
        values = maps.apply(fn, gather(x, selection), values)
    return views.update(x, values, selection.window.strides, selection.window.offset)


def _masked(x: Array, parts: list[Any], value: Array, fn: str) -> Array | None:
    """The result through `where`, if the value is the same for each element of the key's mask."""
    found = [k for k, part in enumerate(parts) if isinstance(part, Array | np.ndarray)]
    if len(found) != 1 or not keys.is_mask(mask := parts[found[0]]):
        return None
    before, after = parts[: found[0]], parts[found[0] + 1 :]
    unnamed = x.ndim - sum(map(keys.axes_taken, parts))
    later = sum(unnamed if part is ... else type(part) is not int for part in after)
    if any(extent != 1 for extent in value.shape[: max(value.ndim - later, 0)]):
        return None
    region = keys.select(x, [*before, *[slice(None)] * mask.ndim, *after])
    start = len(region.shape) - later - mask.ndim
    keys.require_mask_fits(mask, region.shape[start : start + mask.ndim])
    old, value = gather(x, region), _fitted(value, region.shape[start + mask.ndim :])
    chosen = views.reshaped(asarray(mask), mask.shape + (1,) * later)
    new = elementwise.where(chosen, value if fn == "set" else maps.apply(fn, old, value), old)
    return new if region.shape == x.shape and len(parts) == 2 else _written(x, region, new, "set")


def _updated(x: Array, key: Any, value: Any, fn: str) -> tuple[Array, Layout | None]:
    """The new array, and the window that was written, if it is one."""
    parts, value = keys.parts_of(x, key), filling(value, x.dtype)
    if (result := _masked(x, parts, value, fn)) is not None:
        return result, None
    selection = keys.select(x, parts)
    window = selection.window if selection.offsets is None else None
    return _written(x, selection, value, fn), window


def combined(x: Array, key: Any, value: Any, fn: str) -> Array:
    """`x`, with `fn` of each element of `x[key]` and of the value in that element's place."""
    operand = promotion.operand(value)
    dtype = promotion.result_type(x.dtype, operand)
    if not {dtype, x.dtype} <= INTEGERS:
        _require_same_kind(dtype, x.dtype)
    return _updated(x, key, operand, fn)[0]


class At:
    """`x.at`. Index it, and call a method of that. Repeated indices apply in index order."""

    __slots__ = ("_array",)
    # Python would otherwise try every index in turn, without end.
    __iter__ = None

    def __init__(self, array: Array):
        self._array = array

    def __getitem__(self, key: Any) -> Elements:
        return Elements(self._array, key)


class Elements:
    """`x.at[key]`."""

    __slots__ = ("_array", "_key")

    def __init__(self, array: Array, key: Any):
        self._array = array
        self._key = key

    def set(self, value: Any) -> Array:
        """A new array with these elements replaced by `value`, converted to the array's dtype."""
        return _updated(self._array, self._key, value, "set")[0]

    def add(self, value: Any) -> Array:
        """A new array with `value`, converted to the array's dtype, added to these elements."""
        return combined(self._array, self._key, value, "add")

    def max(self, value: Any) -> Array:
        """Like `add`, with `maximum`."""
        return combined(self._array, self._key, value, "maximum")

    def min(self, value: Any) -> Array:
        """Like `add`, with `minimum`."""
        return combined(self._array, self._key, value, "minimum")


def _rebind(x: Array, node: Node, window: Layout | None, source: Alias | None = None) -> None:
    x.node = node
    if x.alias is not None:
        x.alias.overwritten = x.alias.writer = None
        x.alias.wrote(window, source)


def set_item(x: Array, key: Any, value: Any) -> None:
    alias, source = x.alias, value.alias if isinstance(value, Array) else None
    if alias is None:
        _rebind(x, _updated(x, key, value, "set")[0].node, None)
        return
    # Python runs `x[key] += v` as `t = x[key]; t += v; x[key] = t`. The second step leaves `x`
    # stale, and this one makes it right again.
    result, window = _updated(x.ignoring_writes(), key, value, "set")
    if source is not None and not source.was_cut(alias, key, window):
        source = None
    if alias.overwritten is not None and (source is None or alias.writer is not source.token):
        raise alias.stale_error()
    # While tracing, an argument is alive even if it is never used again, so only a read raises.
    if result.node.trace is None and alias.has_base():
        raise TraceError(
            "in NumPy this would write through a view, but samebits arrays share no memory",
            where=caller(),
            hint="index the base once, as in x[i, j] = v, or give the view its own .copy()",
        )
    _rebind(x, result.node, window, source)


def store(target: Array, result: Array) -> Array:
    """Writes a result to `target`, for `+=` and `out=`."""
    _require_same_kind(result.dtype, target.dtype)
    if result.ndim > target.ndim:
        message = f"cannot write a {result.node.type} result into a {target.node.type}"
        raise TraceError(message, where=caller())
    _rebind(target, _fitted(asarray(result, target.dtype), target.shape).node, None)
    return target
