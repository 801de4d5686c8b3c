"""Sends a cotangent back through a view or a gather, adding where an element was read twice."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from samebits.frontend.array import Array
from samebits.frontend.numpy import reductions, views
from samebits.frontend.numpy.maps import apply
from samebits.frontend.numpy.promotion import cast, constant, filled, widened
from samebits.frontend.numpy.views import reshaped
from samebits.frontend.transforms.patterns import pattern_of
from samebits.frontend.transforms.replay import recorded
from samebits.frontend.transforms.rules import Cotangent, Deferred, total
from samebits.ir import ops
from samebits.ir.layouts import Layout
from samebits.ir.types import HALVES, I64, Shape, c_strides

# Choices fuse and updates do not, so one element of an array up to this size goes back by a choice.
_SHORT = 256


@dataclass(frozen=True)
class _Placed(Deferred):
    """Zeros of some shape, with values in a window. Adding it touches only that window."""

    values: Array
    window: Layout
    shape: Shape

    def _written(self, x: Array, values: Array) -> Array:
        return views.update(x, values, self.window.strides, self.window.offset)

    def total(self) -> Array:
        return self._written(filled(0, self.shape, self.values.dtype), self.values)

    def added_to(self, earlier: Cotangent) -> Cotangent:
        x = total(earlier)
        return self._written(x, apply("add", views.view(x, *self.window), self.values))


@dataclass(frozen=True)
class _Row(Deferred):
    """Zeros, with one row at a traced place. A loop that reads `x[i]` adds one on each trip."""

    g: Array
    indices: Array
    shape: Shape

    def total(self) -> Array:
        return total(_scattered(self.g, self.indices, self.shape))

    def added_to(self, earlier: Cotangent) -> Cotangent:
        width = self.g.size
        row = apply("quot", cast(views.view(self.indices, (1,), (1,)), I64), constant(width, I64))
        rows = reshaped(total(earlier), (math.prod(self.shape) // width, width))
        added = recorded(ops.SCATTER, rows, row, reshaped(self.g, (1, width)), fn="add")
        return reshaped(added, self.shape)


def _are_apart(layout: Layout, axes: Iterable[int]) -> bool:
    """Whether each axis steps over all that the finer ones reach, so that no element repeats."""
    reach = 0
    for step, extent in sorted((abs(layout.strides[k]), layout.shape[k]) for k in axes):
        if extent > 1 and step <= reach:
            return False
        reach += step * (extent - 1)
    return True


def _overlapping(layout: Layout) -> list[int]:
    """The axes to sum over. Long ones are kept first, as the sum's terms are whole arrays."""
    kept: list[int] = []
    for axis in sorted(range(len(layout.shape)), key=lambda k: -layout.shape[k]):
        if _are_apart(layout, [*kept, axis]):
            kept.append(axis)
    return [axis for axis in range(len(layout.shape)) if axis not in kept]


def _inverse(layout: Layout) -> Layout:
    """For a view that has each element once: the view of it that has them in their first order."""
    order = sorted(range(len(layout.shape)), key=lambda k: -abs(layout.strides[k]))
    own = c_strides(layout.shape)
    backward = [k for k in order if layout.strides[k] < 0]
    return Layout(
        tuple(layout.shape[k] for k in order),
        tuple(-own[k] if k in backward else own[k] for k in order),
        sum(own[k] * (layout.shape[k] - 1) for k in backward),
    )


def _without(items: Shape, axes: Sequence[int]) -> Shape:
    return tuple(item for axis, item in enumerate(items) if axis not in axes)


def through_view(g: Array, layout: Layout, shape: Shape) -> Cotangent:
    """The cotangent of an array of this `shape`, from that of a view of it that is not empty."""
    size = math.prod(shape)
    if repeats := [k for k, step in enumerate(layout.strides) if not step and layout.shape[k] > 1]:
        g = reductions.sum(g, repeats)
        layout = Layout(g.shape, _without(layout.strides, repeats), layout.offset)
    if summed := _overlapping(layout):
        extents = tuple(layout.shape[k] for k in summed)
        layer = dict(zip(summed, c_strides((*extents, size))))
        strides = tuple(step + layer.get(k, 0) for k, step in enumerate(layout.strides))
        layers = filled(0, (math.prod(extents), *shape), g.dtype)
        return reductions.sum(views.update(layers, g, strides, layout.offset), 0)
    if g.size == size:
        return reshaped(views.view(g, *_inverse(layout)), shape)
    if g.size == 1 and size <= _SHORT:
        chosen = apply("eq", views.iota(*shape), constant(layout.offset, I64))
        return apply("where", chosen, reshaped(g, ()), constant(0, g.dtype))
    return _Placed(g, layout, shape)


def through_gather(g: Array, indices: Array, shape: Shape) -> Cotangent:
    """Each element adds its terms one by one, in the order of the indices."""
    size = math.prod(shape)
    if size > max(_SHORT, g.size) and g.dtype not in HALVES:
        if pattern_of(indices.node).row_width(indices.shape, size) == g.size:
            return _Row(g, indices, shape)
    return _scattered(g, indices, shape)


def _scattered(g: Array, indices: Array, shape: Shape) -> Cotangent:
    size, pattern = math.prod(shape), pattern_of(indices.node)
    candidates = pattern.candidates(indices.shape)
    if pattern.choices and _are_apart(candidates, range(indices.ndim + 1)):
        # No element has two terms, so each can look for its own.
        g, indices = (reshaped(x, (*x.shape, 1)) for x in (g, cast(indices, I64)))
        chosen = apply("eq", views.view(views.iota(size), *candidates), indices)
        return through_view(apply("where", chosen, g, constant(0, g.dtype)), candidates, shape)
    width, wide = pattern.row_width(indices.shape, size), widened(g)
    count = indices.size // width
    rows = cast(views.view(indices, (count,), (width,)), I64)
    if width > 1:
        rows = apply("quot", rows, constant(width, I64))
    zeros = filled(0, (size // width, width), wide.dtype)
    sums = recorded(ops.SCATTER, zeros, rows, reshaped(wide, (count, width)), fn="add")
    return cast(reshaped(sums, shape), g.dtype)
