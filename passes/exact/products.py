"""Matrix products into `kernel.dot`, for backends that have such a kernel."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from samebits.ir import ops
from samebits.ir.builder import IRBuilder, rewrite
from samebits.ir.dialects.array import DotOp, ViewOp
from samebits.ir.dialects.attributes import array_type
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.dialects.kernel import UNTIED
from samebits.ir.dialects.products import RUN, THIN, Axis, DotKernelOp, Factor
from samebits.ir.kernel_builder import BodyBuilder, index_type, map_kernel
from samebits.ir.types import FLOATS, ArrayType, Shape, c_strides, merged_axes
from samebits.ir.value import Value, fma
from samebits.passes.exact.grouping import POINTWISE
from samebits.passes.exact.indexing import Counter, Index, Split, flat_index
from samebits.passes.hints import Hints

# A smaller thin product would leave most lanes or threads idle, so it gets the general kernel.
_NARROWEST = 4
_SHALLOWEST = 32
# To be read in place, a computed array is stored whole. That pays if this share of it is read.
_LEAST_SHARE = 1 / 4
# A thin kernel has several runs in flight by itself.
_RUNS_OF_A_THIN_PRODUCT = 16
_FEW_THIN_OUTPUTS = 256
_FEWEST_TERMS_TO_SPLIT = 1 << 19
_MOST_PARTIAL_SUMS = 1 << 25
_MOST_UNROLLED_RUNS = 20


def term(left: Value, right: Value, so_far: Value) -> Value:
    return fma(left, right, so_far) if so_far.dtype in FLOATS else left * right + so_far


def _layout(shape: Shape, views: Sequence[ViewOp]) -> tuple[int, list[Axis]] | None:
    """The offset and the axes of an array that is made by `views`, if strides can tell them."""
    extents = [[extent] for extent in shape]
    while True:
        counters = [
            [Counter((axis, k), extent, True) for k, extent in enumerate(levels)]
            for axis, levels in enumerate(extents)
        ]
        flat = [*itertools.chain(*counters)]
        index = flat_index([*map(Index.of, flat)], tuple(counter.extent for counter in flat))
        try:
            for view in views:
                index = index.through(**view.params)
            break
        except Split as split:
            split.apply(extents)
    strides = dict(index.terms)
    if not all(isinstance(atom, Counter) for atom in strides):
        return None
    return index.offset, [
        Axis(tuple(merged_axes(tuple(levels), tuple(strides.get(one, 0) for one in own))))
        for levels, own in zip(extents, counters)
    ]


def _in_place(x: Value) -> tuple[SSAValue, int, list[Axis]]:
    """The earliest array that `x` can be read from, and where it lies in that."""
    views: list[ViewOp] = []
    source = x.handle
    while isinstance(source.owner, ViewOp):
        views.append(source.owner)
        source = source.owner.args[0]
    is_computed = isinstance(source.owner, POINTWISE)
    while True:
        pays = not is_computed or x.type.size >= _LEAST_SHARE * array_type(source.type).size
        if pays and (layout := _layout(x.shape, views)):
            return source, *layout
        source, is_computed = views.pop().result, True


def _has_kernel(a: Value, b: Value) -> bool:
    (matrices, rows, depth), columns = a.shape, b.shape[2]
    side = matrices if rows == columns == 1 else max(rows, columns)
    is_large = min(rows, columns) > THIN or (side >= _NARROWEST and depth >= _SHALLOWEST)
    return is_large and a.dtype.itemsize >= 4


def _product(builder: IRBuilder, a: Value, b: Value) -> Value:
    if not _has_kernel(a, b):
        return builder.apply(ops.DOT, a, b)
    left, left_offset, left_axes = _in_place(a)
    right, right_offset, (batch, depth, columns) = _in_place(b)
    result = ArrayType((*a.shape[:2], b.shape[2]), a.dtype)

    store = BodyBuilder([*[index_type(result.size)] * 3, a.dtype], builder.location)
    matrix, row, column, total = store.args
    store.store(2, (matrix * result.shape[1] + row) * result.shape[2] + column, total)
    step, gather = (BodyBuilder([a.dtype] * arity, builder.location) for arity in (3, 2))
    regions = [
        store.finish(),
        step.finish([term(*step.args)]),
        gather.finish([gather.args[0] + gather.args[1]]),
    ]
    kernel = DotKernelOp.make(
        [left, right],
        [result],
        regions,
        extents=result.shape,
        scalars=(),
        ties=(UNTIED,),
        left=Factor(left_offset, *left_axes).encoded(),
        right=Factor(right_offset, batch, columns, depth).encoded(),
    )
    return builder.insert(kernel)[0]


def _runs(x: Value, axis: int, first: int, count: int, length: int) -> Value:
    """`count` runs along `axis` of a stack of matrices, as a stack `count` times as high."""
    strides = c_strides(x.shape)
    shape = (*x.shape[:axis], length, *x.shape[axis + 1 :])
    runs = x.view((count, *shape), (RUN * strides[axis], *strides), first * RUN * strides[axis])
    return runs.reshape(count * shape[0], *shape[1:])


def _added_in_order(builder: IRBuilder, sums: Value, count: int, result: ArrayType) -> Value:
    if count <= _MOST_UNROLLED_RUNS:
        # These are plain array ops, so they fuse with whatever reads the product.
        total = builder.constant(0, result.dtype)
        for run in range(count):
            total = total + sums.view(result.shape, c_strides(result.shape), run * result.size)
        return total

    def body(inner: BodyBuilder, at: Value) -> None:
        def step(run: Value, total: Value) -> list[Value]:
            return [total + inner.load(0, run * result.size + at, result.dtype)]

        inner.store(1, at, *inner.loop(at.like(count), [inner.constant(0, result.dtype)], step))

    return map_kernel(builder, (result.size,), [sums], [result], body)[0]


def _run_by_run(builder: IRBuilder, a: Value, b: Value, result: ArrayType) -> Value:
    """All runs side by side, for a product with too few outputs to keep a device busy."""

    def sums(first: int, count: int, length: int) -> Value:
        span = (first, count, length)
        return _product(builder, _runs(a, 2, *span), _runs(b, 1, *span))

    whole, rest = divmod(a.shape[2], RUN)
    total = _added_in_order(builder, sums(0, whole, RUN), whole, result)
    return total + sums(whole, 1, rest) if rest else total


def _pays_to_split(a: Value, b: Value, result: ArrayType, busy: int) -> bool:
    runs = a.shape[2] // RUN
    if runs < 2 or runs * result.size > _MOST_PARTIAL_SUMS:
        return False
    if not (_in_place(a)[2][2].is_linear_in(RUN) and _in_place(b)[2][1].is_linear_in(RUN)):
        return False
    if min(result.shape[1:]) <= THIN:
        return runs > _RUNS_OF_A_THIN_PRODUCT and result.size < _FEW_THIN_OUTPUTS
    return result.size < busy and result.size * a.shape[2] >= _FEWEST_TERMS_TO_SPLIT


@dataclass(frozen=True)
class Products(ModulePass):
    """
    Exact: a kernel does each output's terms and runs in order, wherever its factors lie.

    Runs may be products of their own. That adds +0.0 to each run's sum, which changes only -0.0,
    and a total that starts from +0.0 is the same after either zero.
    """

    name = "products"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        busy = Hints.of(op).product_outputs

        def lower(op: DefinedOp, builder: IRBuilder) -> Value | None:
            if not isinstance(op, DotOp) or not op.type.size:
                return None
            a, b = map(builder.wrap, op.args)
            if _pays_to_split(a, b, op.type, busy):
                return _run_by_run(builder, a, b, op.type)
            return _product(builder, a, b) if _has_kernel(a, b) else None

        if busy:
            rewrite(op, lower)
