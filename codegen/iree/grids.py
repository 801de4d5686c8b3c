"""`kernel.map` and `kernel.reduce` as loops over vectors."""

import math
from collections.abc import Sequence

from xdsl.ir import Block

from samebits.codegen.iree.lanes import Arithmetic, Body, Lanes
from samebits.codegen.iree.processors import Processor
from samebits.codegen.iree.writer import Index, Writer, type_name
from samebits.codegen.kernels import Bindings, Grid
from samebits.ir.dialects.array import ConstantOp, MapOp
from samebits.ir.dialects.attributes import array_type
from samebits.ir.dialects.kernel import GridOp, LoopOp, ReduceKernelOp
from samebits.ir.types import BOOL, U8

# Waking the worker threads costs about as much as this many ops on one element.
_WORK_OF_A_GROUP = 1 << 20
_CHAINS = 4


def _work(block: Block) -> int:
    """The ops that one point runs. A trip count that comes at launch is guessed, or its bound."""
    work = 0
    for op in block.ops:
        if isinstance(op, LoopOp):
            count = op.args[0].owner
            if isinstance(count, MapOp) and count.fn == "minimum":
                count = count.args[1].owner
            work += _work(op.body) * (int(count.value) if isinstance(count, ConstantOp) else 16)
        work += 1
    return work


def _groups(op: GridOp, items: int) -> int:
    return max(1, min(items, math.prod(op.extents) * _work(op.body) // _WORK_OF_A_GROUP))


def _coordinates(writer: Writer, flat: str, extents: Sequence[Index]) -> list[str]:
    coordinates = []
    for extent in extents[:0:-1]:
        coordinates.append(writer.arith("remui", flat, extent))
        flat = writer.arith("divui", flat, extent)
    return [flat, *reversed(coordinates)] if extents else []


def _run_body(
    op: GridOp, writer: Writer, lanes: int, point: list[str], axis: int, extent: Index
) -> tuple[Body, list[Lanes]]:
    """Runs the body on the lanes from `point` along `axis`, up to its `extent`."""
    index = array_type(op.body.args[0].type).dtype
    scalars = writer.scalars[len(writer.scalars) - len(op.scalars) :]
    args = [Lanes(writer.from_index(value, index), index, 0) for value in (*point, *scalars)]
    args[axis] = args[axis]._replace(stride=1, aligned=True)
    body = Body(writer, lanes, Bindings(op), writer.arith("subi", extent, point[axis]))
    return body, body.evaluate(op.body, args)


def map_kernel(op: GridOp, processor: Processor) -> tuple[str, Grid]:
    bindings, lanes = Bindings(op), processor.vector_bytes // 4
    # Several vectors side by side keep the processor busy while each waits for its last result.
    if "latency_bound" in op.properties and op.extents[-1] >= _CHAINS * lanes:
        lanes *= _CHAINS
    writer = Writer(processor, bindings.count, 1 + len(op.scalars))
    # Along a very short last extent, most lanes would be idle.
    axis = len(op.extents) - 1
    if op.extents[axis] < lanes // 2:
        axis = op.extents.index(max(op.extents))
    extents: list[Index] = [writer.scalars[0], *op.extents[1:]]
    length, others = extents[axis], extents[:axis] + extents[axis + 1 :]

    per_row = writer.ceil_div(length, lanes)
    first, last = writer.share(writer.arith("muli", per_row, *others))
    last_row = writer.arith("divui", writer.arith("addi", last, per_row, -1), per_row)
    with writer.loop(writer.arith("divui", first, per_row), last_row) as row:
        point = _coordinates(writer, row.counter, others)
        before = writer.arith("muli", row.counter, per_row)
        start = writer.arith("maxsi", writer.arith("subi", first, before), 0)
        stop = writer.arith("minsi", writer.arith("subi", last, before), per_row)
        with writer.loop(start, stop) as vector:
            point.insert(axis, writer.arith("muli", vector.counter, lanes))
            _run_body(op, writer, lanes, point, axis, length)
    items = -(-math.prod(op.extents) // lanes)
    return writer.finish(bindings.written), Grid((op.extents[0], *op.scalars), _groups(op, items))


class _Tree:
    """Combines vectors of neighbouring elements as adjacent pairs."""

    def __init__(self, op: ReduceKernelOp, writer: Writer, lanes: int):
        self.writer, self.lanes = writer, lanes
        self.combiner = op.regions[1].block
        self.dtype = op.identity.dtype
        self.vector = type_name(self.dtype, lanes)
        self.identity = writer.constant(op.identity, self.dtype, lanes)

    def combine(self, a: str, b: str) -> str:
        arithmetic = Arithmetic(self.writer, self.lanes)
        (result,) = arithmetic.evaluate(self.combiner, [Lanes(a, self.dtype), Lanes(b, self.dtype)])
        return arithmetic.vector(result)

    def pairs(self, a: str, b: str) -> str:
        picks = (range(parity, 2 * self.lanes, 2) for parity in (0, 1))
        return self.combine(*(self.writer.shuffle(a, b, half, self.vector) for half in picks))

    def total(self, vector: str) -> str:
        for _ in range(self.lanes.bit_length() - 1):
            vector = self.pairs(vector, vector)
        element = type_name(self.dtype)
        return self.writer.op(f"vector.extract {vector}[0] : {element} from {self.vector}")


def reduce_kernel(op: ReduceKernelOp, processor: Processor) -> tuple[str, Grid]:
    bindings, lanes, block = Bindings(op), processor.vector_bytes // 4, op.param("block")
    writer = Writer(processor, bindings.count, 2 + len(op.scalars))
    rows: list[Index] = [writer.scalars[0], *op.extents[1:-1]]
    length, tree = writer.scalars[1], _Tree(op, writer, lanes)
    blocks = writer.ceil_div(length, block)

    with writer.loop(*writer.share(writer.arith("muli", blocks, *rows))) as item:
        *point, number = _coordinates(writer, item.counter, [*rows, blocks])
        start = writer.arith("muli", number, block)
        count = writer.arith("minsi", writer.arith("subi", length, start), block)

        def element(offset: str) -> str:
            at = [*point, writer.arith("addi", start, offset)]
            body, (value,) = _run_body(op, writer, lanes, at, len(point), length)
            padding = Lanes(tree.identity, tree.dtype)
            return body.call("where", Lanes(body.mask, BOOL), value, padding).name

        if op.param("ordered"):
            level = writer.stack(block + lanes, tree.dtype)
            with writer.loop(0, count, lanes) as loop:
                level.store(element(loop.counter), loop.counter, lanes)
            vectors = writer.ceil_div(count, lanes)
            for _ in range((block // lanes).bit_length() - 1):
                level.store(tree.identity, writer.arith("muli", vectors, lanes), lanes)
                vectors = writer.ceil_div(vectors, 2)
                with writer.loop(0, writer.arith("muli", vectors, lanes), lanes) as loop:
                    left = writer.arith("muli", loop.counter, 2)
                    halves = (
                        level.load(at, lanes) for at in (left, writer.arith("addi", left, lanes))
                    )
                    level.store(tree.pairs(*halves), loop.counter, lanes)
            total = tree.total(level.load(0, lanes))
        else:
            with writer.loop(0, count, lanes, [(tree.identity, tree.vector)]) as loop:
                loop.following = [tree.combine(loop.carried[0], element(loop.counter))]
            total = tree.total(loop.results[0])

        if tree.dtype == BOOL:
            total = writer.op(f"arith.extui {total} : i1 to i8")
        stored = U8 if tree.dtype == BOOL else tree.dtype
        writer.memory(bindings.of_slot[len(op.operands)], stored).store(total, item.counter)

    items = math.prod(op.extents[:-1]) * -(-op.extents[-1] // block)
    scalars = (op.extents[0], op.extents[-1], *op.scalars)
    return writer.finish(bindings.written), Grid(scalars, _groups(op, items))
