"""Functions whose result's shape depends on values. They evaluate, and cannot be traced."""

from typing import Any, NamedTuple

import numpy as np

from samebits.frontend.array import Array, asarray
from samebits.frontend.graph import caller
from samebits.frontend.numpy import indexing, logic, rearrange, sorting, views
from samebits.frontend.numpy.arguments import as_axis
from samebits.frontend.numpy.promotion import cast, filled
from samebits.ir.errors import TraceError
from samebits.ir.types import BOOL, I64, Data

__all__ = """
    argwhere flatnonzero nonzero unique unique_all unique_counts unique_inverse unique_values
""".split()


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


def _concrete(name: str, x: Any) -> Array:
    array = asarray(x)
    if (trace := array.node.trace) is not None and trace.is_open:
        raise TraceError(
            f"the shape of {name}'s result depends on values, which {trace.name} does not have "
            "while it is traced",
            where=caller(),
            hint=f"keep the shape and mask with sb.where, or call {name} outside the function",
        )
    return array


def _beside(x: Array, indices: Data) -> Array:
    return asarray(indices, I64, device=x.node.device)


def _mask(x: Array) -> Data:
    return np.asarray(cast(x, BOOL))


def nonzero(x: Any, /) -> tuple[Array, ...]:
    """For each axis, the indices of the elements that are not zero, in C order."""
    array = _concrete("nonzero", x)
    if not array.ndim:
        raise TraceError("nonzero needs an array with at least one axis", where=caller())
    return tuple(_beside(array, indices) for indices in np.nonzero(_mask(array)))


def flatnonzero(x: Any, /) -> Array:
    """The indices of the elements that are not zero, in the flattened array."""
    array = _concrete("flatnonzero", x)
    return _beside(array, np.flatnonzero(_mask(array)))


def argwhere(x: Any, /) -> Array:
    """One row of indices for each element that is not zero."""
    array = _concrete("argwhere", x)
    return _beside(array, np.argwhere(_mask(array)))


def _unique(name: str, x: Any, equal_nan: bool = False) -> UniqueAll:
    """The device sorts and compares. The host only counts."""
    array = _concrete(name, x)
    if not array.size:
        none, inverse = filled(0, (0,), I64, array), filled(0, array.shape, I64, array)
        return UniqueAll(views.reshaped(array, (0,)), none, inverse, Array(none.node))
    sorter = sorting.argsort(array, None)
    order, ascending = np.asarray(sorter), rearrange.gathered(array, sorter)
    earlier, later = (rearrange.window(ascending, 0, start, array.size - 1) for start in (0, 1))
    differs = logic.not_equal(earlier, later)
    if equal_nan:
        differs = differs & logic.logical_not(logic.isnan(earlier))
    is_first = np.append(True, np.asarray(differs))
    starts, inverse_indices = np.flatnonzero(is_first), np.empty_like(order)
    inverse_indices[order] = np.cumsum(is_first) - 1
    indices = _beside(array, order[starts])
    return UniqueAll(
        rearrange.gathered(array, indices),
        indices,
        _beside(array, inverse_indices.reshape(array.shape)),
        _beside(array, np.diff(starts, append=array.size)),
    )


def _unique_slices(x: Any, axis: Any, equal_nan: bool) -> UniqueAll:
    """Slices compare as the ranks of their elements do, and those are integers."""
    array = _concrete("unique", x)
    axis = as_axis(axis, array.ndim)
    rows = rearrange.grouped(array, [axis], rearrange.other_axes(array, [axis]))
    ranks = np.asarray(_unique("unique", rows, equal_nan=True).inverse_indices)
    if not equal_nan:
        has_nan = _mask(logic.isnan(rows)).any(axis=1)
        ranks = np.column_stack([ranks, has_nan * np.arange(1, len(ranks) + 1)])
    _, first, inverse, counts = np.unique(ranks, True, True, True, axis=0)
    values = indexing.take(array, first, axis)
    return UniqueAll(values, *(_beside(array, one.ravel()) for one in (first, inverse, counts)))


def unique_all(x: Any, /) -> UniqueAll:
    """
    The distinct values in order, the first index of each, each element's place among them, and
    their counts. Every NaN is distinct.
    """
    return _unique("unique_all", x)


def unique_counts(x: Any, /) -> UniqueCounts:
    """Two of the results of `unique_all`."""
    found = _unique("unique_counts", x)
    return UniqueCounts(found.values, found.counts)


def unique_inverse(x: Any, /) -> UniqueInverse:
    """Two of the results of `unique_all`."""
    found = _unique("unique_inverse", x)
    return UniqueInverse(found.values, found.inverse_indices)


def unique_values(x: Any, /) -> Array:
    """The first of the results of `unique_all`."""
    return _unique("unique_values", x).values


def unique(
    x: Any,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> Any:
    """
    The chosen results of `unique_all`. With `equal_nan`, all NaNs count as one value. With an
    `axis`, the slices along it take the place of elements.
    """
    found = _unique("unique", x, equal_nan) if axis is None else _unique_slices(x, axis, equal_nan)
    values, *others = found
    wanted = (return_index, return_inverse, return_counts)
    extras = [result for result, is_wanted in zip(others, wanted) if is_wanted]
    return (values, *extras) if extras else values
