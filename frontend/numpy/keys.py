"""Reads an index such as `[1:, None, rows]`, and finds the elements that it selects."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from samebits.frontend.array import Array, asarray
from samebits.frontend.graph import caller
from samebits.frontend.numpy import elementwise, maps, views
from samebits.frontend.numpy.arguments import MAX_RANK, as_int
from samebits.frontend.transforms.context import peeked
from samebits.ir.errors import BoundsError, TraceError
from samebits.ir.layouts import Layout, in_c_order
from samebits.ir.types import BOOL, I64, INTEGERS, U64, Data, Shape, c_strides


class Selection(NamedTuple):
    """
    The integers and slices of a key choose a `window`. Its index arrays add `offsets` to that,
    and their axes come before axis `position` of the window.
    """

    window: Layout
    offsets: Array | None = None
    position: int = 0

    @property
    def shape(self) -> Shape:
        shape, inserted = self.window.shape, () if self.offsets is None else self.offsets.shape
        return (*shape[: self.position], *inserted, *shape[self.position :])

    def places(self) -> Array:
        """Where each selected element lies in the array, in C order."""
        assert self.offsets is not None
        (shape, strides, offset), inserted = self.window, self.offsets.shape
        after = len(shape) - self.position
        total = views.reshaped(
            self.offsets + offset if offset else self.offsets, inserted + (1,) * after
        )
        for axis, (extent, stride) in enumerate(zip(shape, strides)):
            if extent != 1:
                later = len(shape) - axis - 1 + (len(inserted) if axis < self.position else 0)
                total = total + views.iota(extent, *(1,) * later) * stride
        return views.broadcast(total, self.shape)


def index_array(item: Any) -> Array | Data:
    """Integers or bools. Those on the host stay there, so that they are checked at once."""
    if not isinstance(item, Array | np.ndarray):
        is_list = isinstance(item, list | tuple | range)
        if not (is_list or isinstance(item, int | np.generic) or hasattr(item, "__array__")):
            raise _not_an_index(repr(item))
        item = asarray(item)
        if item.is_evaluated:
            item = np.asarray(item, I64 if is_list and not item.size else None)
    if item.dtype.kind not in "biu":
        raise _not_an_index(f"an array of {item.dtype}")
    found: Array | Data = item
    return found


def _not_an_index(what: str) -> BoundsError:
    hint = "index with integers, slices, ..., None, and arrays of integers or bools"
    return BoundsError(f"{what} is not an index", where=caller(), hint=hint)


def is_mask(part: Any) -> bool:
    return isinstance(part, Array | np.ndarray) and part.dtype == BOOL


def axes_taken(part: Any) -> int:
    return 0 if part is None or part is ... else part.ndim if is_mask(part) else 1


def parts_of(x: Array, key: Any) -> list[Any]:
    """The key's integers, slices, arrays and None, with one ellipsis among them."""
    parts = []
    for item in key if isinstance(key, tuple) else (key,):
        if not (item is None or item is ... or type(item) in (int, slice)):
            is_array = isinstance(item, Array | np.ndarray | bool | np.bool)
            if not is_array and hasattr(item, "__index__") and not getattr(item, "ndim", 0):
                item = operator.index(item)
            else:
                item = index_array(item)
        parts.append(item)
    ellipses, taken = sum(part is ... for part in parts), sum(map(axes_taken, parts))
    if ellipses > 1:
        raise BoundsError("an index can have only one ellipsis", where=caller())
    if taken > x.ndim:
        raise BoundsError(f"{taken} indices are too many for a {x.node.type}", where=caller())
    return parts if ellipses else [*parts, ...]


def _out_of_range(index: Any, axis: int, extent: int) -> str:
    return f"index {index} is out of range for axis {axis}, of size {extent}"


def checked(index: Array | Data, axis: int, extent: int) -> Array:
    """The indices as int64 from 0 up. One that is out of range raises, now or when it is run."""
    if isinstance(index, np.ndarray):
        outside = (index < -extent) | (index >= extent)
        if outside.any():
            raise BoundsError(_out_of_range(index[outside][0], axis, extent), where=caller())
        wide = index.astype(I64)
        return asarray(np.where(wide < 0, wide + extent, wide))
    assert index.dtype in INTEGERS
    if index.size and not extent:
        raise BoundsError(f"no index is in range for axis {axis}, of size 0", where=caller())
    # Adding a constant also makes a traced Python number an int64 like any other.
    index = index if index.dtype == U64 else index + views.literal(0, I64)
    inside = index < extent if index.dtype == U64 else (index >= -extent) & (index < extent)
    message = _out_of_range("{}", axis, extent)
    index = maps.checked(index, inside, message, "bounds")
    # A kernel goes on after a failed check, so what follows must stay in range.
    index = elementwise.where(inside, index, 0).astype(I64)
    return maps.apply("where", index < 0, index + extent, index)


def require_mask_fits(mask: Array | Data, shape: Shape) -> None:
    if mask.shape != shape:
        message = f"a mask of shape {mask.shape} does not fit axes of shape {shape}"
        raise BoundsError(message, where=caller())


def _true_places(mask: Array | Data) -> Array:
    if isinstance(mask, np.ndarray):
        return asarray(np.flatnonzero(mask))
    mask = Array(peeked(mask.node))
    if mask.node.trace is not None and mask.node.trace.is_open:
        raise TraceError(
            "the shape that a traced mask selects depends on its values",
            where=caller(),
            hint="use sb.where(mask, a, b), which keeps the shape; x[mask] = scalar traces too",
        )
    return asarray(np.flatnonzero(np.asarray(mask)), device=mask.node.device)


def _sliced(part: slice, extent: int) -> range:
    ends = [
        end if end is None or type(end) is int else _slice_end(end)
        for end in (part.start, part.stop, part.step)
    ]
    if ends[2] == 0:
        raise TraceError("a slice's step cannot be 0", where=caller())
    return range(extent)[slice(*ends)]


def _slice_end(end: Any) -> int:
    end = Array(peeked(end.node)) if isinstance(end, Array) else end
    if isinstance(end, Array) and end.node.trace is not None and end.node.trace.is_open:
        raise TraceError(
            "the length of a slice with a traced end depends on its value",
            where=caller(),
            hint="write x[start + sb.arange(length)], or name the argument in static=",
        )
    return as_int(end, "the end of a slice")


def _total(terms: list[Array]) -> Array:
    try:
        maps.common_shape("indexing", [term.shape for term in terms])
    except TraceError:
        shapes = " and ".join(str(term.shape) for term in terms)
        raise BoundsError(f"cannot broadcast indices of shapes {shapes}", where=caller()) from None
    return sum(terms[1:], terms[0])


def select(x: Array, parts: list[Any]) -> Selection:
    extents, own = x.shape, c_strides(x.shape)
    shape: list[int] = []
    strides: list[int] = []
    terms: list[Array] = []
    # For each integer and array: its place in the key, and how many window axes precede it.
    advanced: list[tuple[int, int]] = []
    offset = axis = 0
    for number, part in enumerate(parts):
        taken = x.ndim - sum(map(axes_taken, parts)) if part is ... else axes_taken(part)
        if part is ...:
            shape += extents[axis : axis + taken]
            strides += own[axis : axis + taken]
        elif part is None:
            shape.append(1)
            strides.append(0)
        elif type(part) is slice:
            chosen = _sliced(part, extents[axis])
            shape.append(len(chosen))
            strides.append(own[axis] * (chosen.step if len(chosen) > 1 else 1))
            offset += own[axis] * chosen.start if chosen else 0
        else:
            advanced.append((number, len(shape)))
            if type(part) is int:
                if not -extents[axis] <= part < extents[axis]:
                    raise BoundsError(_out_of_range(part, axis, extents[axis]), where=caller())
                offset += part % extents[axis] * own[axis]
            else:
                if is_mask(part):
                    require_mask_fits(part, extents[axis : axis + taken])
                index = _true_places(part) if is_mask(part) else checked(part, axis, extents[axis])
                stride = own[axis + taken - 1] if taken else 1
                terms.append(index if stride == 1 else index * stride)
        axis += taken
    if len(shape) > MAX_RANK:
        raise BoundsError(f"{len(shape)} axes are more than {MAX_RANK}", where=caller())
    window = Layout(tuple(shape), tuple(strides), offset)
    if not terms:
        return Selection(window)
    are_adjacent = advanced[-1][0] - advanced[0][0] == len(advanced) - 1
    offsets = _total(terms)
    if (rank := len(shape) + offsets.ndim) > MAX_RANK:
        raise BoundsError(f"{rank} axes are more than {MAX_RANK}", where=caller())
    return Selection(window, offsets, advanced[0][1] if are_adjacent else 0)


def basic_window(extents: Shape, items: tuple[Any, ...]) -> Layout | None:
    """
    What `select` finds for a valid key of only ints, slices, None and an ellipsis, in a tenth of
    the time. Any other key gives None.
    """
    own = in_c_order(extents)[1]
    shape: Shape = ()
    strides: Shape = ()
    offset = axis = 0
    try:
        for item in items:
            if type(item) is slice:
                start, stop, step = item.indices(extents[axis])
                count = len(range(start, stop, step))
                shape += (count,)
                strides += (own[axis] * step if count > 1 else own[axis],)
                offset += own[axis] * start if count else 0
                axis += 1
            elif type(item) is int and -extents[axis] <= item < extents[axis]:
                offset += item % extents[axis] * own[axis]
                axis += 1
            elif item is None and len(extents) + len(items) <= MAX_RANK:
                shape += (1,)
                strides += (0,)
            elif item is ...:
                skipped = len(extents) + 1 - len(items) + _count(items, None)
                if skipped < 0 or _count(items, ...) > 1:
                    return None
                shape += extents[axis : axis + skipped]
                strides += own[axis : axis + skipped]
                axis += skipped
            else:
                return None
    except (IndexError, TypeError, ValueError):
        return None
    return tuple.__new__(Layout, (shape + extents[axis:], strides + own[axis:], offset))


def _count(items: tuple[Any, ...], wanted: object) -> int:
    """By identity, since an array among the items would answer `==` with an array."""
    return [*map(id, items)].count(id(wanted))


def along(x: Array, axis: int, index: Array) -> Selection:
    """The selection of int64 indices, known to be in range, along one axis."""
    shape, strides = list(x.shape), list(c_strides(x.shape))
    del shape[axis]
    stride = strides.pop(axis)
    return Selection(Layout(tuple(shape), tuple(strides), 0), index * stride, axis)
