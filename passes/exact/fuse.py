"""Array ops into kernels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from samebits.ir.builder import IRBuilder, functions_of
from samebits.ir.dialects import array, kernel
from samebits.ir.dialects.attributes import array_type
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.dialects.control import blocks_within
from samebits.ir.kernel_builder import BodyBuilder, index_type, zeros
from samebits.ir.names import REDUCED, name_part
from samebits.ir.types import BOOL, FLOATS, ArrayType, DType, Shape, spell
from samebits.ir.value import Value, call, where
from samebits.passes.exact.bodies import Elements, Parts
from samebits.passes.exact.grouping import Group, group_ops, is_alias, underlying
from samebits.passes.exact.indexing import Counter, Index, Split, flat_index
from samebits.passes.hints import Hints

# Rows at least this long are reduced across lanes or threads. Otherwise each point has a loop.
_SHORTEST_ROW = 32
_LOOP_BLOCK = 16


class _Kernel:
    """
    One kernel under construction. Its grid has one or more counters for each of `axes`.

    `locate` maps an index for each axis to a position in the group's domain. It is tried first
    against every view in the group, and counters split until those views need no division.
    """

    def __init__(
        self,
        group: Group,
        axes: Shape,
        locate: Callable[..., Index],
        whole: int | None = None,
        tied: SSAValue | None = None,
    ):
        self.group = group
        self.extents = [[extent] for extent in axes]
        self.whole = whole
        while split := self._wanted_split(locate):
            assert isinstance(split.counter.name, tuple)
            axis, k = split.counter.name
            self.extents[axis][k : k + 1] = [split.counter.extent // split.factor, split.factor]

        counters = [c for axis in self._counters() for c in axis if c.extent > 1]
        if len(counters) < (1 if whole is None or whole < len(axes) - 1 else 2):
            counters.insert(0, Counter(None, 1))
        self.grid = tuple(counter.extent for counter in counters)
        touched = [v for op in (group.root, *group.inlined) for v in (*op.operands, *op.results)]
        index = index_type(*(array_type(value.type).size for value in touched), math.prod(axes))
        self.body = BodyBuilder([index] * len(counters), group.root.location)
        self.elements = Elements(group.inlined, self.body, [] if tied is None else [tied])
        self.elements.counters.update(zip((counter.name for counter in counters), self.body.args))
        self.point = self._point()
        self.stores: list[kernel.StoreOp] = []

    def _counters(self) -> list[list[Counter]]:
        return [
            [Counter((axis, k), extent, axis != self.whole) for k, extent in enumerate(extents)]
            for axis, extents in enumerate(self.extents)
        ]

    def _point(self) -> list[Index]:
        return [
            flat_index([Index.of(counter) for counter in counters], tuple(extents))
            for counters, extents in zip(self._counters(), self.extents)
        ]

    def _wanted_split(self, locate: Callable[..., Index]) -> Split | None:
        try:
            start = locate(*self._point())
            for path in self.group.paths:
                index = start
                for op in path:
                    if not isinstance(op, array.ViewOp):
                        break
                    index = index.through(**op.params)
        except Split as split:
            return split
        return None

    def store(self, result: int, index: Index, parts: Parts) -> None:
        self.body.store(result, self.elements.address(index), *parts)
        assert isinstance(self.body.block.last_op, kernel.StoreOp)
        self.stores.append(self.body.block.last_op)

    def visit(self, index: Index, first_result: int, root_operand: SSAValue | None) -> Parts:
        """Computes everything at one position. All loads come before the first store."""
        parts = () if root_operand is None else self.elements.at(root_operand, index)
        stored = [self.elements.at(value, index) for value in self.group.stored]
        for result, value in enumerate(stored, first_result):
            self.store(result, index, value)
        return parts

    def finish(
        self,
        kind: type[kernel.GridOp],
        own: Sequence[ArrayType],
        regions: Sequence[Region],
        **params: object,
    ) -> list[SSAValue]:
        """Inserts the kernel. Its results are `own`, then the group's stored values."""
        inputs = self.elements.inputs
        for store in self.stores:
            store.set_param("slot", store.slot + len(inputs))
        results = [*own, *(array_type(value.type) for value in self.group.stored)]
        params = {"ties": (kernel.UNTIED,) * len(results)} | params
        scalars = tuple(self.elements.scalars)
        op = kind.make(inputs, results, regions, extents=self.grid, scalars=scalars, **params)
        IRBuilder.ahead_of(self.group.root).insert(op)
        return list(op.results)


def _map(group: Group) -> list[SSAValue]:
    built = _Kernel(group, (group.domain.size,), lambda index: index)
    built.visit(built.point[0], 0, None)
    inputs = built.elements.inputs
    in_step = [slot for slot, seen in built.elements.loads.items() if seen == {built.point[0]}]
    in_step = [slot for slot in in_step if array_type(inputs[slot].type).size == group.domain.size]
    in_step += range(len(inputs), len(inputs) + len(group.stored))
    return built.finish(kernel.MapKernelOp, [], [built.body.finish()], in_step=tuple(in_step))


def _update(group: Group) -> list[SSAValue]:
    base, values = group.root.args

    def destination(index: Index) -> Index:
        return index.through(group.domain.shape, **group.root.params)

    def locate(index: Index) -> Index:
        destination(index)
        return index

    built = _Kernel(group, (group.domain.size,), locate, tied=base)
    parts = built.visit(built.point[0], 1, values)
    built.store(0, destination(built.point[0]), parts)
    ties = (0, *(kernel.UNTIED for _ in group.stored))
    regions = [built.body.finish()]
    return built.finish(kernel.MapKernelOp, [group.root.type], regions, ties=ties, in_step=())


def _identity(fn: str, dtype: DType) -> float:
    """-0.0, not 0.0, is what leaves every float as it is when added."""
    if fn in ("minimum", "maximum") and dtype != BOOL:
        if dtype in FLOATS:
            return math.inf if fn == "minimum" else -math.inf
        return np.iinfo(dtype).max if fn == "minimum" else np.iinfo(dtype).min
    return {"mul": 1, "and": -1, "minimum": 1}.get(fn, -0.0)


@dataclass(frozen=True)
class _Reduction:
    """One level of a reduction, from (outer, length, inner) to (outer, blocks, inner)."""

    fn: str
    outer: int
    length: int
    inner: int
    source: SSAValue
    group: Group

    @property
    def dtype(self) -> DType:
        return self.group.root.type.dtype

    @property
    def ordered(self) -> bool:
        return self.dtype in FLOATS and self.fn in ("add", "mul")

    def locate(self, outer: Index, along: Index, inner: Index) -> Index:
        return flat_index([outer, along, inner], (self.outer, self.length, self.inner))

    def result(self, block: int) -> ArrayType:
        if block >= self.length:
            return self.group.root.type
        return ArrayType((self.outer, -(-self.length // block), self.inner), self.dtype)

    def across_lanes(self, largest_block: int) -> list[SSAValue]:
        block = min(largest_block, 1 << (self.length - 1).bit_length())
        locate = partial(self.locate, inner=Index())
        built = _Kernel(self.group, (self.outer, self.length), locate, whole=1)
        (value,) = built.visit(locate(*built.point), 1, self.source)
        combine = BodyBuilder([self.dtype] * 2, self.group.root.location)
        return built.finish(
            kernel.ReduceKernelOp,
            [self.result(block)],
            [built.body.finish([value]), combine.finish([call(self.fn, *combine.args)])],
            block=block,
            identity=spell(_identity(self.fn, self.dtype), self.dtype),
            ordered=self.ordered,
        )

    def in_loops(self) -> list[SSAValue]:
        """A tree of depth d is d nested loops of two trips, so the body is written only once."""
        if self.ordered:
            trips = [2] * (min(self.length, _LOOP_BLOCK) - 1).bit_length()
        else:
            trips = [self.length if self.length <= 4 * _LOOP_BLOCK else _LOOP_BLOCK]
        block = math.prod(trips)
        axes = (self.outer, -(-self.length // block), self.inner)

        def locate(outer: Index, _: Index, inner: Index) -> Index:
            return self.locate(outer, Index.of(Counter("along", self.length)), inner)

        built = _Kernel(self.group, axes, locate, whole=1)
        body, elements = built.body, built.elements
        identity = body.constant(_identity(self.fn, self.dtype), self.dtype)

        def leaf(along: Index) -> Value:
            position = elements.position(along)
            # One opaque counter, as in `locate`, so that no view asks for another split.
            inside = call("minimum", position, self.length - 1) if self.length % block else position
            index = self.locate(
                built.point[0], elements.opaque(inside, self.length), built.point[2]
            )
            (value,) = built.visit(index, 1, self.source)
            return where(position < self.length, value, identity) if self.length % block else value

        def subtree(depth: int, along: Index) -> Value:
            if depth == len(trips):
                return leaf(along)

            def step(counter: Value, total: Value) -> list[Value]:
                child = elements.opaque(counter, trips[depth]).plus(along, trips[depth])
                return [call(self.fn, total, subtree(depth + 1, child))]

            return body.loop(body.args[0].like(trips[depth]), [identity], step)[0]

        built.store(0, flat_index(built.point, axes), (subtree(0, built.point[1]),))
        return built.finish(kernel.MapKernelOp, [self.result(block)], [body.finish()], in_step=())


def _reduce(group: Group, hints: Hints) -> list[SSAValue]:
    root, source, stored = group.root, group.root.args[0], None
    shape, axis = group.domain.shape, root.param("axis")
    outer, length, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    block = 1
    while True:
        level = _Reduction(root.param("fn"), outer, length, inner, source, group)
        wide = inner == 1 and length >= _SHORTEST_ROW
        source, *extra = level.across_lanes(hints.reduce_block) if wide else level.in_loops()
        stored = extra if stored is None else stored
        totals = array_type(source.type)
        if totals.size == outer * inner:
            return [source, *stored]
        block *= hints.reduce_block if wide else _LOOP_BLOCK
        name_part(source, root.result, REDUCED, block, shape[axis])
        length, group = totals.shape[1], Group(root, group.position, totals)


def _fuse(block: Block, hints: Hints) -> None:
    originals = [op for op in block.ops if isinstance(op, DefinedOp)]
    replacements: dict[SSAValue, SSAValue] = {}
    for group in group_ops(block):
        if isinstance(group.root, array.ReduceOp):
            replacements.update(zip([group.root.result, *group.stored], _reduce(group, hints)))
        elif isinstance(group.root, array.UpdateOp):
            replacements.update(zip([group.root.result, *group.stored], _update(group)))
        else:
            replacements.update(zip(group.stored, _map(group)))

    for op in reversed(originals):
        if is_alias(op):
            op.args[0].name_hint = op.args[0].name_hint or op.result.name_hint
    for old, stored in replacements.items():
        stored.name_hint = old.name_hint
    for op in originals:
        if op.type.size == 0:
            replacements[op.result] = zeros(IRBuilder.ahead_of(op), op.type).handle
    # A stored value may now appear later than its reshapes did, so each is made again at its use.
    for user in list(block.ops):
        if not isinstance(user, DefinedOp):
            builder = IRBuilder.ahead_of(user)
            for number, operand in enumerate(user.operands):
                old = operand if operand in replacements else underlying(operand)
                new = builder.wrap(replacements.get(old, old))
                user.operands[number] = new.reshape(*array_type(operand.type).shape).handle
    for op in reversed(originals):
        if op.result.first_use is None:
            Rewriter.erase_op(op)


@dataclass(frozen=True)
class Fuse(ModulePass):
    """
    Exact: each element is computed by the same ops, whether or not it passes through memory.

    A reduction is cut into aligned blocks of a power of two, which are subtrees of its tree.
    """

    name = "fuse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_of(op):
            for block in blocks_within(function.body.block):
                _fuse(block, Hints.of(op))
