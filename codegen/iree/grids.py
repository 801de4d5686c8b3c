"""`kernel.map`, `kernel.reduce` and `kernel.rows` as loops over vectors."""

import math
from collections.abc import Callable
from functools import partial

from xdsl.ir import SSAValue

from samebits.codegen.iree.columns import columns_kernel
from samebits.codegen.iree.lanes import Body, Lanes, stored_as
from samebits.codegen.iree.points import (
    arguments_at,
    coordinates_of,
    fills_lanes,
    groups_for,
    lanes_for,
)
from samebits.codegen.iree.processors import CACHE_LINE, Processor
from samebits.codegen.iree.trees import Tree
from samebits.codegen.iree.writer import Index, Memory, Writer, type_name
from samebits.codegen.kernels import Bindings, Grid
from samebits.codegen.phases import Phase, phases_of
from samebits.codegen.strides import strides
from samebits.ir.dialects.attributes import dtype_of
from samebits.ir.dialects.kernel import GridOp, LoadOp, LoopOp, ReduceKernelOp, RowsKernelOp
from samebits.ir.types import BOOL, DType

_FEW_POINTS = 3
# A row of this many float32 stays in the second-level cache.
LONGEST_ROW = 1 << 16


def _map_kernel(op: GridOp, processor: Processor, chains: int) -> tuple[str, Grid]:
    bindings, lanes = Bindings(op), lanes_for(op, processor, chains, op.extents[-1])
    # A loop on so few points would spend its time on masks.
    if math.prod(op.extents) <= _FEW_POINTS and any(isinstance(x, LoopOp) for x in op.body.ops):
        lanes = 1
    writer = Writer(processor, bindings.count, 1 + len(op.scalars))
    # Along a very short last extent, most lanes would be idle.
    axis = len(op.extents) - 1
    if op.extents[axis] < lanes // 2:
        axis = op.extents.index(max(op.extents))
    extents: list[Index] = [writer.scalars[0], *op.extents[1:]]
    length, others = extents[axis], extents[:axis] + extents[axis + 1 :]
    is_full = lanes == 1 or fills_lanes(op, op.extents[axis], lanes)

    per_row = writer.ceil_div(length, lanes)
    first, last = writer.share(writer.arith("muli", per_row, *others))
    last_row = writer.arith("divui", writer.arith("addi", last, per_row, -1), per_row)
    with writer.loop(writer.arith("divui", first, per_row), last_row) as row:
        point = coordinates_of(writer, row.counter, others)
        before = writer.arith("muli", row.counter, per_row)
        start = writer.arith("maxsi", writer.arith("subi", first, before), 0)
        stop = writer.arith("minsi", writer.arith("subi", last, before), per_row)
        with writer.loop(start, stop) as vector:
            point.insert(axis, writer.arith("muli", vector.counter, lanes))
            active = None if is_full else writer.arith("subi", length, point[axis])
            body = Body(writer, lanes, bindings, active)
            body.evaluate(op.body, arguments_at(op, writer, point, axis))
    items = -(-math.prod(op.extents) // lanes)
    return writer.finish(bindings.written), Grid(
        (op.extents[0], *op.scalars), groups_for(op, items)
    )


Place = tuple[Memory, Callable[[Index], str]]


def _sweep(
    writer: Writer,
    lanes: int,
    length: Index,
    longest: int,
    trees: dict[Tree, Place | None],
    visit: Callable[[str], tuple[Body, list[Lanes]]],
) -> list[Lanes]:
    """`visit(offset)` gives a term for each tree. An ordered one has a place for partial totals."""
    free = [tree for tree, place in trees.items() if place is None]
    first = [(tree.identity(lanes), type_name(tree.dtype, lanes)) for tree in free]
    with writer.loop(0, length, lanes, first) as loop:
        body, terms = visit(loop.counter)
        for (tree, place), term in zip(trees.items(), terms):
            if body.active is not None:
                padding = Lanes(tree.identity(lanes), tree.dtype)
                term = body.call("where", Lanes(body.mask, BOOL), term, padding)
            if place is None:
                so_far = loop.carried[free.index(tree)]
                loop.following.append(tree.combine(so_far, body.vector(term), lanes))
            else:
                at = place[1](writer.arith("divui", loop.counter, lanes // tree.width))
                place[0].store(tree.narrowed(body.vector(term)), at, tree.width)
    totals = [
        tree.total(tree.narrowed(loop.results[free.index(tree)]))
        if place is None
        else tree.finish(*place, length, longest)
        for tree, place in trees.items()
    ]
    return [Lanes(total, tree.dtype, 0) for total, tree in zip(totals, trees)]


def _reduce_kernel(op: ReduceKernelOp, processor: Processor, chains: int) -> tuple[str, Grid]:
    bindings, block = Bindings(op), op.param("block")
    lanes = lanes_for(op, processor, chains, min(block, op.extents[-1]))
    writer = Writer(processor, bindings.count, 2 + len(op.scalars))
    rows: list[Index] = [writer.scalars[0], *op.extents[1:-1]]
    length, tree = writer.scalars[1], Tree(op, writer, lanes)
    blocks, is_full = writer.ceil_div(length, block), fills_lanes(op, op.extents[-1], lanes)
    place = (writer.stack(tree.room(block), tree.dtype), writer.index) if tree.is_ordered else None

    with writer.loop(*writer.share(writer.arith("muli", blocks, *rows))) as item:
        *point, number = coordinates_of(writer, item.counter, [*rows, blocks])
        start = writer.arith("muli", number, block)
        count = writer.arith("minsi", writer.arith("subi", length, start), block)

        def visit(offset: str) -> tuple[Body, list[Lanes]]:
            active = None if is_full else writer.arith("subi", count, offset)
            at, body = writer.arith("addi", start, offset), Body(writer, lanes, bindings, active)
            return body, body.evaluate(op.body, arguments_at(op, writer, [*point, at], len(point)))

        total = _sweep(writer, lanes, count, block, {tree: place}, visit)[0].name
        if tree.dtype == BOOL:
            total = writer.op(f"arith.extui {total} : i1 to i8")
        memory = writer.memory(bindings.of_slot[len(op.operands)], stored_as(tree.dtype))
        memory.store(total, item.counter)

    items = math.prod(op.extents[:-1]) * -(-op.extents[-1] // block)
    scalars = (op.extents[0], op.extents[-1], *op.scalars)
    return writer.finish(bindings.written), Grid(scalars, groups_for(op, items))


class _Rows:
    """What one phase keeps for a later one lies in the group's scratch, which the cache holds."""

    def __init__(self, op: RowsKernelOp, processor: Processor, chains: int):
        self.op, self.length = op, op.extents[-1]
        self.bindings, self.lanes = Bindings(op), lanes_for(op, processor, chains, self.length)
        # The driver adds the scratch as the last buffer.
        self.writer = Writer(processor, self.bindings.count + 1, 2 + len(op.scalars))
        self.scratch_bytes = CACHE_LINE
        self.origin = self.writer.arith("muli", self.writer.group_id(), self.writer.scalars[1])
        self.kept: dict[SSAValue, Place] = {}

    def _reserve(self, length: int, dtype: DType) -> Place:
        writer, dtype = self.writer, stored_as(dtype)
        start = writer.arith("addi", self.origin, self.scratch_bytes)
        self.scratch_bytes += -(-length * dtype.itemsize // CACHE_LINE) * CACHE_LINE
        at = partial(writer.arith, "addi", writer.arith("divui", start, dtype.itemsize))
        return writer.memory(self.bindings.count, dtype), at

    def _run(self, phase: Phase, once: Body) -> None:
        writer, lanes, op = self.writer, self.lanes, self.op
        for inner in phase.once:
            once.run(inner)
        for value in phase.kept:
            self.kept[value] = self._reserve(self.length + lanes, dtype_of(value))

        def visit(offset: str) -> tuple[Body, list[Lanes]]:
            active = writer.arith("subi", self.length, offset) if self.length % lanes else None
            body, column = Body(writer, lanes, self.bindings, active), len(op.extents) - 1
            body.values |= once.values
            argument = once.values[op.body.args[column]]
            name = writer.from_index(offset, argument.dtype)
            body.values[op.body.args[column]] = argument._replace(name=name)
            for value in phase.recalled:
                memory, at = self.kept[value]
                loaded = Lanes(memory.load(at(offset), lanes), memory.dtype)
                body.values[value] = body.call("convert", loaded, dtype=dtype_of(value))
            for inner in phase.each:
                body.run(inner)
            for value in phase.kept:
                memory, at = self.kept[value]
                stored = body.call("convert", body.values[value], dtype=memory.dtype)
                memory.store(body.vector(stored), at(offset), lanes)
            return body, [body.values[total.args[0]] for total in phase.totals]

        trees = {
            tree: self._reserve(tree.room(self.length), tree.dtype) if tree.is_ordered else None
            for tree in (Tree(total, writer, lanes) for total in phase.totals)
        }
        if phase.each or trees:
            totals = _sweep(writer, lanes, self.length, self.length, trees, visit)
            once.values.update(zip((total.results[0] for total in phase.totals), totals))

    def emit(self) -> tuple[str, Grid]:
        op, writer, found = self.op, self.writer, strides(self.op, self.lanes)
        loads = [inner for inner in op.body.ops if isinstance(inner, LoadOp)]
        cheap = {load for load in loads if load.args[0] in found and found[load.args[0]].step == 1}
        rows: list[Index] = [writer.scalars[0], *op.extents[1:-1]]
        with writer.loop(*writer.share(writer.arith("muli", *rows))) as row:
            point: list[Index] = [*coordinates_of(writer, row.counter, rows), 0]
            once = Body(writer, self.lanes, self.bindings, None)
            once.values.update(zip(op.body.args, arguments_at(op, writer, point, len(rows))))
            for phase in phases_of(op, cheap):
                self._run(phase, once)
        scalars = (op.extents[0], self.scratch_bytes, *op.scalars)
        grid = Grid(scalars, groups_for(op, math.prod(op.extents[:-1])), scratch=self.scratch_bytes)
        return writer.finish({*self.bindings.written, self.bindings.count}), grid


def grid_kernel(op: GridOp, processor: Processor, chains: int) -> tuple[str, Grid]:
    if isinstance(op, RowsKernelOp):
        return _Rows(op, processor, chains).emit()
    if isinstance(op, ReduceKernelOp) and "axis" in op.properties:
        return columns_kernel(op, processor, chains)
    if isinstance(op, ReduceKernelOp):
        return _reduce_kernel(op, processor, chains)
    return _map_kernel(op, processor, chains)
