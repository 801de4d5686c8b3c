"""A reduction as kernels: one for each level of blocks, until a single block is left."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from xdsl.ir import Region, SSAValue

from samebits.ir.dialects import kernel
from samebits.ir.dialects.attributes import array_type
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.kernel_builder import BodyBuilder
from samebits.ir.names import REDUCED, name_part
from samebits.ir.types import BOOL, FLOATS, ArrayType, DType, spell
from samebits.ir.value import Value, call, where
from samebits.passes.exact.frames import Frame
from samebits.passes.exact.grouping import Group
from samebits.passes.exact.indexing import Counter, Index, flat_index
from samebits.passes.hints import Hints

# Rows at least this long are reduced across lanes or threads. Otherwise each point has a loop.
_SHORTEST_ROW = 32
# Where the order is free, this many terms take one loop, and no second level.
_LONGEST_LOOP = 64
# Strips pay only for more terms than a cache holds, in more rows than can stream in together.
_CACHED = 1 << 18
_FEW_STREAMS = 8
_SHORTEST_STRIP = 32


def _identity(fn: str, dtype: DType) -> float:
    """-0.0, not 0.0, is what leaves every float as it is when added."""
    if fn in ("minimum", "maximum") and dtype != BOOL:
        if dtype in FLOATS:
            return math.inf if fn == "minimum" else -math.inf
        return np.iinfo(dtype).max if fn == "minimum" else np.iinfo(dtype).min
    return {"mul": 1, "and": -1, "minimum": 1}.get(fn, -0.0)


def _is_ordered(fn: str, dtype: DType) -> bool:
    return dtype in FLOATS and fn in ("add", "mul")


def combiner_of(op: DefinedOp) -> tuple[Region, dict[str, object]]:
    """How a reduction's terms combine: the region and the parameters of a kernel's op."""
    fn, dtype = op.param("fn"), op.type.dtype
    body = BodyBuilder([dtype] * 2, op.location)
    params = {"identity": spell(_identity(fn, dtype), dtype), "ordered": _is_ordered(fn, dtype)}
    return body.finish([call(fn, *body.args)]), params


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

    def locate(self, outer: Index, along: Index, inner: Index) -> Index:
        return flat_index([outer, along, inner], (self.outer, self.length, self.inner))

    def result(self, block: int) -> ArrayType:
        if block >= self.length:
            return self.group.root.type
        return ArrayType((self.outer, -(-self.length // block), self.inner), self.dtype)

    def across_lanes(self, largest_block: int) -> list[SSAValue]:
        block = min(largest_block, 1 << (self.length - 1).bit_length())
        locate = partial(self.locate, inner=Index())
        built = Frame(self.group, (self.outer, self.length), locate, whole=1)
        (value,) = built.visit(locate(*built.point), 1, self.source)
        combiner, params = combiner_of(self.group.root)
        regions = [built.body.finish([value]), combiner]
        results = [self.result(block)]
        return built.finish(kernel.ReduceKernelOp, results, regions, block=block, **params)

    def in_strips(self, largest_block: int) -> list[SSAValue] | None:
        """Lanes follow the columns. None where a loop for each point is as good."""
        axes = (self.outer, self.length, self.inner)
        if not largest_block or math.prod(axes) <= _CACHED or self.length <= _FEW_STREAMS:
            return None
        built = Frame(self.group, axes, self.locate, whole=1)
        if built.extents[2][-1] < _SHORTEST_STRIP or self.dtype == BOOL:
            return None
        (value,) = built.visit(self.locate(*built.point), 1, self.source)
        combiner, params = combiner_of(self.group.root)
        params |= {"block": largest_block, "axis": sum(n > 1 for n in built.extents[0])}
        regions = [built.body.finish([value]), combiner]
        return built.finish(kernel.ReduceKernelOp, [self.result(largest_block)], regions, **params)

    def in_loops(self, largest_block: int) -> list[SSAValue]:
        """A tree of depth d is d nested loops of two trips, so the body is written only once."""
        if _is_ordered(self.fn, self.dtype):
            trips = [2] * (min(self.length, largest_block) - 1).bit_length()
        else:
            trips = [self.length if self.length <= _LONGEST_LOOP else largest_block]
        block = math.prod(trips)
        axes = (self.outer, -(-self.length // block), self.inner)

        def locate(outer: Index, _: Index, inner: Index) -> Index:
            return self.locate(outer, Index.of(Counter("along", self.length)), inner)

        built = Frame(self.group, axes, locate, whole=1)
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


def reduction_kernels(group: Group, hints: Hints) -> list[SSAValue]:
    """Gives the reduction's result, and then the group's stored values."""
    root, source, stored = group.root, group.root.args[0], None
    shape, axis = group.domain.shape, root.param("axis")
    outer, length, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    block = 1
    while True:
        level = _Reduction(root.param("fn"), outer, length, inner, source, group)
        if inner == 1 and length >= _SHORTEST_ROW:
            results = level.across_lanes(largest := hints.reduce_block)
        else:
            in_strips = level.in_strips(largest := hints.strip_block)
            results = in_strips or level.in_loops(largest := hints.column_block)
        source, *extra = results
        stored = extra if stored is None else stored
        totals = array_type(source.type)
        if totals.size == outer * inner:
            return [source, *stored]
        block *= largest
        name_part(source, root.result, REDUCED, block, shape[axis])
        length, group = totals.shape[1], Group(root, group.position, totals)
