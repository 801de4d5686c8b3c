"""Stable sorting, and searching in what is sorted. The two zeros are equal, and NaN is last."""

from typing import Any

from samebits.frontend.array import Array, asarray
from samebits.frontend.graph import caller, record
from samebits.frontend.numpy import (
    bits,
    elementwise,
    logic,
    rearrange,
    views,
)
from samebits.frontend.numpy.arguments import as_axis, one_of
from samebits.frontend.numpy.maps import apply, checked
from samebits.frontend.numpy.promotion import EXACT, cast, filled, promote, unchanged, widened
from samebits.ir import ops
from samebits.ir.errors import TraceError
from samebits.ir.types import BOOL, COMPLEX, I64, INTEGERS, U64

__all__ = ["argsort", "isin", "searchsorted", "sort"]


def _keys(x: Array, descending: bool = False) -> list[Array]:
    """Real arrays that order `x`, the one that matters least first."""
    if x.dtype in EXACT:
        return [bits.invert(x) if descending else x]
    x = elementwise.negative(widened(x)) if descending else widened(x)
    return [apply("imag", x), apply("real", x), logic.isnan(x)] if x.dtype in COMPLEX else [x]


def _pick(rows: Array, order: Array) -> Array:
    """Each row's elements, at that row's indices."""
    count, length = rows.shape
    starts = elementwise.multiply(views.reshaped(views.iota(count), (count, 1)), length)
    return rearrange.gathered(rows, elementwise.add(starts, order))


def _order(rows: Array, descending: bool) -> Array:
    first, *others = _keys(rows, descending)
    order = Array(record(ops.ARGSORT, first.node))
    for key in others:
        order = _pick(order, Array(record(ops.ARGSORT, _pick(key, order).node)))
    return order


def _sorted(x: Array, axis: Any, kind: Any, descending: bool, as_indices: bool) -> Array:
    if kind is not None:
        one_of(kind, ("quicksort", "mergesort", "heapsort", "stable"), "kind")
    if axis is None:
        x, axis = views.reshaped(x, (x.size,)), 0
    axis = as_axis(axis, x.ndim)
    if not x.size:
        return filled(0, x.shape, I64 if as_indices else x.dtype, x)
    others = rearrange.other_axes(x, [axis])
    rows = rearrange.grouped(x, others, [axis])
    order = _order(rows, descending)
    moved = [*others, axis]
    result = order if as_indices else _pick(rows, order)
    result = views.reshaped(result, tuple(x.shape[index] for index in moved))
    return rearrange.permuted(result, [moved.index(index) for index in range(x.ndim)])


def sort(
    x: Any, /, axis: Any = -1, kind: Any = None, *, descending: bool = False, stable: Any = True
) -> Array:
    """A sorted copy. It is stable and has NaN last, whatever the options."""
    return _sorted(asarray(x), axis, kind, descending, as_indices=False)


def argsort(
    x: Any, /, axis: Any = -1, kind: Any = None, *, descending: bool = False, stable: Any = True
) -> Array:
    """The indices that `sort` takes its elements from."""
    x = asarray(x)
    x = x if x.ndim else views.reshaped(x, (1,))
    return _sorted(x, axis, kind, descending, as_indices=True)


def _sorts_before(a: Array, b: Array) -> Array:
    def before(x: Array, y: Array) -> Array:
        only_y_is_nan = logic.logical_and(logic.isnan(y), logic.equal(x, x))
        return logic.less(x, y) if x.dtype in EXACT else apply("or", x < y, only_y_is_nan)

    (x, y), *others = zip(_keys(a), _keys(b))
    result = before(x, y)
    for x, y in others:
        result = before(x, y) | (logic.logical_not(before(y, x)) & result)
    return result


def _in_order(table: Array, sorter: Array) -> Array:
    if sorter.shape != table.shape or sorter.dtype not in INTEGERS:
        message = f"a {sorter.node.type} cannot be the sorter of a {table.node.type}"
        raise TraceError(message, where=caller())
    inside = logic.greater_equal(sorter, 0) & logic.less(sorter, table.size)
    message = f"sorter index {{}} is out of range for size {table.size}"
    indices = elementwise.clip(
        cast(checked(sorter, inside, message, "bounds"), I64), 0, table.size - 1
    )
    return rearrange.gathered(table, indices) if table.size else table


def searchsorted(x1: Any, x2: Any, /, side: str = "left", sorter: Any = None) -> Array:
    """Where each element of x2 would go in the sorted row x1: before its equals, or after."""
    table, values = promote(unchanged(asarray(x1)), unchanged(asarray(x2)))
    if table.ndim != 1:
        raise TraceError(f"searchsorted needs a row, not a {table.node.type}", where=caller())
    one_of(side, ("left", "right"), "side")
    if sorter is not None:
        table = _in_order(table, asarray(sorter))
    # The answer is one of `count` places from `found` on, so no probe can leave the table.
    found, count = filled(0, values.shape, I64, table, values), table.size + 1
    while count > 1:
        step = count // 2
        probe = rearrange.gathered(table, elementwise.add(found, step - 1))
        if side == "left":
            found = elementwise.where(_sorts_before(probe, values), found + step, found)
        else:
            found = elementwise.where(_sorts_before(values, probe), found, found + step)
        count -= step
    return found


def isin(x1: Any, x2: Any, /, assume_unique: bool = False, invert: bool = False) -> Array:
    """Whether each element of x1 equals some element of x2."""
    values, table = unchanged(asarray(x1)), unchanged(asarray(x2))
    if not table.size:
        return filled(bool(invert), values.shape, BOOL, values, table)
    wanted = values
    if {values.dtype, table.dtype} <= INTEGERS and U64 in (values.dtype, table.dtype):
        # These could promote to float64. Wrapped, a value still finds the one entry that it may be.
        wanted = cast(values, table.dtype)
    table = sort(table, None)
    nearest = elementwise.minimum(searchsorted(table, wanted), table.size - 1)
    compare = logic.not_equal if invert else logic.equal
    return compare(values, rearrange.gathered(table, nearest))
