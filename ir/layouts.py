"""Arithmetic on views: which elements they reach, and a view of a view as one view."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from samebits.ir.types import Shape, c_strides, merged_axes


class Layout(NamedTuple):
    """The parameters of `array.view`."""

    shape: Shape
    strides: Shape
    offset: int

    def span(self) -> range:
        """From the lowest element that the view reaches to the highest."""
        if 0 in self.shape:
            return range(0)
        reaches = [(extent - 1) * stride for extent, stride in zip(self.shape, self.strides)]
        lowest = self.offset + sum(reach for reach in reaches if reach < 0)
        return range(lowest, lowest + sum(map(abs, reaches)) + 1)

    def fits(self, size: int) -> bool:
        """Whether it stays inside an array of this many elements."""
        span = self.span()
        return 0 <= span.start and span.stop <= size


@lru_cache(maxsize=1024)
def in_c_order(shape: Shape) -> Layout:
    return Layout(shape, c_strides(shape), 0)


@lru_cache(maxsize=1024)
def transposed(shape: Shape, order: tuple[int, ...]) -> Layout:
    strides = c_strides(shape)
    return Layout(tuple(shape[k] for k in order), tuple(strides[k] for k in order), 0)


@lru_cache(maxsize=1024)
def stretched(own: Shape, shape: Shape) -> Layout:
    """An array of the shape `own`, broadcast to `shape`."""
    strides = [0 if extent == 1 else stride for extent, stride in zip(own, c_strides(own))]
    return Layout(shape, (0,) * (len(shape) - len(own)) + tuple(strides), 0)


def _unravel(position: int, axes: Sequence[tuple[int, int]]) -> list[int]:
    index = []
    for extent, _ in axes:
        position, along = divmod(position, extent)
        index.append(along)
    return index


@lru_cache(maxsize=1024)
def compose(inner: Layout, outer: Layout) -> Layout | None:
    """
    The `outer` view of the `inner` one. It exists if no step carries from one axis to the next.

    >>> transposed = Layout((3, 2), (1, 3), 0)
    >>> compose(transposed, Layout((2,), (1,), 4)), compose(transposed, Layout((6,), (1,), 0))
    (Layout(shape=(2,), strides=(3,), offset=2), None)
    """
    if 0 in outer.shape:
        return outer
    axes = merged_axes(inner.shape, inner.strides)[::-1]
    first = _unravel(outer.offset, axes)
    lowest, highest, strides = list(first), list(first), []
    for extent, stride in zip(outer.shape, outer.strides):
        second = _unravel(outer.offset + stride, axes) if extent > 1 else first
        moves = [after - before for before, after in zip(first, second)]
        strides.append(sum(move * step for move, (_, step) in zip(moves, axes)))
        for axis, move in enumerate(moves):
            (lowest if move < 0 else highest)[axis] += move * (extent - 1)
    if any(low < 0 or high >= extent for low, high, (extent, _) in zip(lowest, highest, axes)):
        return None
    offset = inner.offset + sum(along * step for along, (_, step) in zip(first, axes))
    return Layout(outer.shape, tuple(strides), offset)
