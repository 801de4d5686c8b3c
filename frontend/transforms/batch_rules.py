"""How each array op takes a batch. Every example gets the roundings that it would get alone."""

from typing import Any

from samebits.frontend.array import Array
from samebits.frontend.builder import GraphBuilder
from samebits.frontend.numpy import joining, views
from samebits.frontend.numpy.maps import apply
from samebits.frontend.numpy.promotion import cast, constant
from samebits.frontend.numpy.rearrange import gathered, permuted, window
from samebits.frontend.numpy.views import reshaped
from samebits.frontend.transforms.replay import recorded
from samebits.frontend.transforms.rules import stacked, vmap_rule
from samebits.ir import ops
from samebits.ir.composites.philox import philox
from samebits.ir.types import I64, U32, U64, Shape

Mapped = tuple[bool, ...]

# A scatter takes its rows one after another. Up to this many for each example are chosen instead.
_CHOSEN_ROWS = 4


def _spread(x: Array, shape: Shape) -> Array:
    """One number for each example, repeated over the other axes."""
    return views.view(x, shape, (1,) + (0,) * (len(shape) - 1))


def _offset(indices: Array, step: int) -> Array:
    """Indices into each example, as indices into the whole batch."""
    starts = apply("mul", views.iota(indices.shape[0]), constant(step, I64))
    return apply("add", cast(indices, I64), _spread(starts, indices.shape))


@vmap_rule(ops.MAP)
def _map(size: int, mapped: Mapped, *inputs: Array, **params: Any) -> Array:
    shape = (size, *max((x.shape[skip:] for x, skip in zip(inputs, mapped)), key=len))

    def fitted(x: Array, is_mapped: bool) -> Array:
        if is_mapped:
            return x if x.shape == shape else _spread(x, shape)
        return stacked(x, False, size) if x.shape else x

    return recorded(ops.MAP, *map(fitted, inputs, mapped), **params)


@vmap_rule(ops.VIEW)
def _view(
    size: int, mapped: Mapped, x: Array, *, shape: Shape, strides: Shape, offset: int
) -> Array:
    return views.view(x, (size, *shape), (x.size // size, *strides), offset)


@vmap_rule(ops.UPDATE)
def _update(size: int, mapped: Mapped, *inputs: Array, strides: Shape, offset: int) -> Array:
    x, values = (stacked(x, is_mapped, size) for x, is_mapped in zip(inputs, mapped))
    return views.update(x, values, (x.size // size, *strides), offset)


@vmap_rule(ops.GATHER)
def _gather(size: int, mapped: Mapped, x: Array, indices: Array) -> Array:
    if mapped[0]:
        indices = _offset(stacked(indices, mapped[1], size), x.size // size)
    return gathered(x, indices)


@vmap_rule(ops.CHECK)
def _check(size: int, mapped: Mapped, *inputs: Array, **params: Any) -> Array:
    operands = (stacked(x, is_mapped, size) for x, is_mapped in zip(inputs, mapped))
    return recorded(ops.CHECK, *operands, **params)


@vmap_rule(ops.REDUCE)
def _reduce(size: int, mapped: Mapped, x: Array, *, fn: str, axis: int) -> Array:
    return recorded(ops.REDUCE, x, fn=fn, axis=axis + 1)


@vmap_rule(ops.SCAN)
def _scan(size: int, mapped: Mapped, x: Array, *, fn: str, axis: int) -> Array:
    return recorded(ops.SCAN, x, fn=fn, axis=axis + 1)


@vmap_rule(ops.DOT)
def _dot(size: int, mapped: Mapped, a: Array, b: Array) -> Array:
    """Beside a factor that they share, the examples are more rows or columns of one product."""
    (count, rows, depth), columns = a.shape[-3:], b.shape[-1]
    if all(mapped):
        a, b = (reshaped(x, (size * count, *x.shape[-2:])) for x in (a, b))
        return reshaped(recorded(ops.DOT, a, b), (size, count, rows, columns))
    if mapped[0]:
        a = reshaped(permuted(a, (1, 0, 2, 3)), (count, size * rows, depth))
        product = reshaped(recorded(ops.DOT, a, b), (count, size, rows, columns))
        return permuted(product, (1, 0, 2, 3))
    b = reshaped(permuted(b, (1, 2, 0, 3)), (count, depth, size * columns))
    product = reshaped(recorded(ops.DOT, a, b), (count, rows, size, columns))
    return permuted(product, (2, 0, 1, 3))


@vmap_rule(ops.ARGSORT)
def _argsort(size: int, mapped: Mapped, keys: Array) -> Array:
    rows = reshaped(keys, (size * keys.shape[1], keys.shape[2]))
    return reshaped(recorded(ops.ARGSORT, rows), keys.shape)


@vmap_rule(ops.SCATTER)
def _scatter(size: int, mapped: Mapped, x: Array, rows: Array, values: Array, *, fn: str) -> Array:
    x, values = stacked(x, mapped[0], size), stacked(values, mapped[2], size)
    (_, height, width), count = x.shape, values.shape[1]
    if not mapped[1]:
        # Columns run in parallel, so the examples go side by side.
        x, values = (
            reshaped(permuted(part, (1, 0, 2)), (part.shape[1], size * width))
            for part in (x, values)
        )
        result = recorded(ops.SCATTER, x, rows, values, fn=fn)
        return permuted(reshaped(result, (height, size, width)), (1, 0, 2))
    if count <= _CHOSEN_ROWS:
        numbers = views.view(views.iota(height), x.shape, (0, 1, 0))
        for k in range(count):
            chosen = apply("eq", numbers, views.view(rows, x.shape, (count, 0, 0), k))
            value = window(values, 1, k, 1)
            x = apply("where", chosen, value if fn == "set" else apply(fn, x, value), x)
        return x
    flat = (
        reshaped(x, (size * height, width)),
        reshaped(_offset(rows, height), (size * count,)),
        reshaped(values, (size * count, width)),
    )
    return reshaped(recorded(ops.SCATTER, *flat, fn=fn), x.shape)


@vmap_rule(ops.PHILOX)
def _philox(size: int, mapped: Mapped, keys: Array, *, shape: Shape, stream: int) -> Array:
    builder, grid = GraphBuilder(), (size, shape[0], 1)
    row = builder.iota(shape[:1]).view(grid, (0, 1, 0)).convert(U64)
    low, high = row.convert(U32), (row >> 32).convert(U32)
    words = philox([low, high, low.like(0), low.like(stream)], builder.wrap(_spread(keys, grid)))
    return joining.concat([Array(word.handle) for word in words], 2)
