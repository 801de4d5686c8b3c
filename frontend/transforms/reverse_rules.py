"""The cotangents of each array op's inputs. Users pin digests, so their bits never change."""

from collections.abc import Sequence
from dataclasses import dataclass

from samebits.frontend.array import Array
from samebits.frontend.builder import GraphBuilder
from samebits.frontend.numpy import joining, reductions, views
from samebits.frontend.numpy.maps import apply
from samebits.frontend.numpy.promotion import cast, constant, filled, widened
from samebits.frontend.numpy.rearrange import gathered, permuted, window, with_extent
from samebits.frontend.numpy.views import reshaped
from samebits.frontend.transforms import formulas, transposes
from samebits.frontend.transforms.replay import recorded, zeros_like
from samebits.frontend.transforms.rules import (
    Applied,
    Cotangent,
    Deferred,
    no_derivative,
    total,
    vjp_rule,
)
from samebits.ir import ops
from samebits.ir.layouts import Layout
from samebits.ir.types import COMPLEX, HALVES, I64, Shape, c_strides, part_of
from samebits.ir.value import call

Cotangents = Sequence[Cotangent | None]

_REMEMBERED_WINDOWS = 16
# These round nothing, so the 16-bit floats need no wider type.
_MOVES = frozenset({"add", "sub", "neg", "where", "astype", "convert", "nextafter"})


@vjp_rule(ops.MAP)
def _map(step: Applied, g: Array) -> Cotangents:
    fn, inputs, builder = step.params["fn"], step.inputs, GraphBuilder()
    found = formulas.formulas_of(fn, inputs[-1].dtype)
    if found is None:
        raise no_derivative(fn)
    widens = inputs[-1].dtype in HALVES and fn not in _MOVES
    cotangent, *operands = (builder.wrap(widened(x) if widens else x) for x in (g, *inputs))
    result = call(fn, *operands) if widens else builder.wrap(step.result)
    if fn == "mul" and step.sources[0] is step.sources[1]:
        terms = [formulas.square(cotangent, operands[0]), None]
    else:
        terms = [
            formula(cotangent, result, *operands) if formula and is_active else None
            for formula, is_active in zip(found, step.active)
        ]

    def fitted(term: Array, x: Array) -> Array:
        term = cast(term, x.dtype)
        return term if term.shape == x.shape else reductions.sum(term)

    return [None if t is None else fitted(Array(t.handle), x) for t, x in zip(terms, inputs)]


@vjp_rule(ops.VIEW)
def _view(step: Applied, g: Array) -> Cotangents:
    return [transposes.through_view(g, Layout(**step.params), step.inputs[0].shape)]


@vjp_rule(ops.GATHER)
def _gather(step: Applied, g: Array) -> Cotangents:
    x, indices = step.inputs
    return [transposes.through_gather(g, indices, x.shape), None]


def _are_disjoint(first: Layout, second: Layout, shape: Shape) -> bool:
    """Whether it is plain that two windows of an array of this shape share no element."""
    spans = first.span(), second.span()
    if spans[0].stop <= spans[1].start or spans[1].stop <= spans[0].start:
        return True
    if not first.strides == second.strides == c_strides(shape):
        return False
    boxes = [
        [(start := part.offset // step % n, start + extent) for step, n, extent in axes]
        for part in (first, second)
        for axes in [zip(part.strides, shape, part.shape)]
    ]
    fit = all(stop <= n for box in boxes for (_, stop), n in zip(box, shape))
    return fit and any(a[1] <= b[0] or b[1] <= a[0] for a, b in zip(*boxes))


@dataclass(frozen=True)
class _Cleared(Deferred):
    """An array with zeros in some windows. The parts of a `concat` never need it written out."""

    array: Array
    windows: tuple[Layout, ...] = ()

    def total(self) -> Array:
        x = self.array
        for shape, strides, offset in self.windows:
            x = views.update(x, filled(0, shape, x.dtype), strides, offset)
        return x


@vjp_rule(ops.UPDATE, deferred=True)
def _update(step: Applied, g: Cotangent) -> Cotangents:
    x, values = step.inputs
    written = Layout(values.shape, **step.params)
    if not values.size:
        return [g, None]
    if not (
        isinstance(g, _Cleared)
        and len(g.windows) < _REMEMBERED_WINDOWS
        and all(_are_disjoint(written, other, x.shape) for other in g.windows)
    ):
        g = _Cleared(total(g))
    return [_Cleared(g.array, (*g.windows, written)), views.view(g.array, *written)]


def _wins(x: Array, extreme: Array) -> Array:
    builder = GraphBuilder()
    return Array(formulas.wins(builder.wrap(x), builder.wrap(extreme)).handle)


def _among_winners(step: Applied, g: Array, places: Array) -> Cotangents:
    """An element and its updates share as the terms of `max` do."""
    x, rows, values = step.inputs
    stays, comes = _wins(x, step.result), _wins(values, gathered(step.result, places))
    counts = recorded(ops.SCATTER, cast(stays, I64), rows, cast(comes, I64), fn="add")
    wide, zero = widened(g), constant(0, g.dtype)
    share = cast(apply("div", wide, cast(counts, wide.dtype)), g.dtype)
    return [
        apply("where", stays, share, zero),
        None,
        apply("where", comes, gathered(share, places), zero),
    ]


@vjp_rule(ops.SCATTER)
def _scatter(step: Applied, g: Array) -> Cotangents:
    (x, rows, values), fn = step.inputs, step.params["fn"]
    count, width = values.shape
    starts = apply("mul", reshaped(rows, (count, 1)), constant(width, I64))
    places = apply("add", starts, views.iota(width))
    if fn in ("maximum", "minimum"):
        return _among_winners(step, g, places)
    taken = gathered(g, places)
    if fn == "add":
        return [g, None, taken]
    if fn != "set":
        raise no_derivative(f"a scatter with {fn}")
    kept = recorded(ops.SCATTER, g, rows, zeros_like(values), fn="set")
    if count == 1:
        return [kept, None, taken]
    numbers = views.iota(count, 1)
    writers = recorded(ops.SCATTER, filled(0, (x.shape[0], 1), I64), rows, numbers, fn="set")
    is_last = apply("eq", gathered(writers, reshaped(rows, (count, 1))), numbers)
    return [kept, None, apply("where", is_last, taken, constant(0, g.dtype))]


def _flipped(x: Array, axis: int) -> Array:
    strides = c_strides(x.shape)
    start = strides[axis] * (x.shape[axis] - 1)
    return views.view(x, x.shape, with_extent(strides, axis, -strides[axis]), start)


def _earlier(products: Array, axis: int) -> Array:
    """Running products, moved on by one place, so that each leaves out its own element."""
    one = filled(1, with_extent(products.shape, axis, 1), products.dtype)
    return joining.concat([one, window(products, axis, 0, products.shape[axis] - 1)], axis)


def _product_before(x: Array, axis: int) -> Array:
    return _earlier(recorded(ops.SCAN, x, fn="mul", axis=axis), axis)


@vjp_rule(ops.REDUCE)
def _reduce(step: Applied, g: Array) -> Cotangents:
    (x,), fn, axis = step.inputs, step.params["fn"], step.params["axis"]

    def spread(reduced: Array) -> Array:
        return views.broadcast(reshaped(reduced, with_extent(x.shape, axis, 1)), x.shape)

    if fn == "add":
        return [spread(g)]
    if fn == "mul":
        after = _flipped(_product_before(_flipped(x, axis), axis), axis)
        return [apply("mul", spread(g), apply("mul", _product_before(x, axis), after))]
    wins = _wins(x, spread(step.result))
    counts = reductions.sum(wins, axis, part_of(x.dtype) if x.dtype in COMPLEX else x.dtype)
    share = apply("div", g, cast(counts, x.dtype))
    return [apply("where", wins, spread(share), constant(0, x.dtype))]


@vjp_rule(ops.SCAN)
def _scan(step: Applied, g: Array) -> Cotangents:
    (x,), axis = step.inputs, step.params["axis"]
    if step.params["fn"] == "add":
        return [_flipped(recorded(ops.SCAN, _flipped(g, axis), fn="add", axis=axis), axis)]
    # Solves s[i] = g[i] + x[i + 1] * s[i + 1] by doubling. It divides by nothing, so x may be 0.
    length, reach = x.shape[axis], 1
    factors = window(x, axis, 1, length - 1)
    while (count := length - reach) > 0:
        later = apply("mul", factors, window(g, axis, reach, count))
        g = views.update(g, apply("add", window(g, axis, 0, count), later), c_strides(g.shape), 0)
        if count > reach:
            factors = apply("mul", *(window(factors, axis, k, count - reach) for k in (0, reach)))
        reach *= 2
    return [apply("mul", g, _earlier(step.result, axis))]


@vjp_rule(ops.DOT)
def _dot(step: Applied, g: Array) -> Cotangents:
    a, b = (permuted(x, (0, 2, 1)) for x in step.inputs)
    return [recorded(ops.DOT, g, b), recorded(ops.DOT, a, g)]
