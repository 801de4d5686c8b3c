"""How a grid's points are dealt out: to groups of work, and to the lanes of vectors."""

import math
from collections.abc import Sequence

from xdsl.ir import Block

from samebits.codegen.iree.lanes import Lanes
from samebits.codegen.iree.processors import Processor
from samebits.codegen.iree.writer import Index, Writer
from samebits.codegen.strides import strides
from samebits.ir.dialects.array import ConstantOp, MapOp
from samebits.ir.dialects.attributes import dtype_of
from samebits.ir.dialects.kernel import GridOp, LoopOp

# Waking the worker threads costs about as much as this many ops on one element.
_WORK_OF_A_GROUP = 1 << 20
# Several vectors side by side keep the processor busy while each waits for its last result.
# They take longer to compile, which only a short body on many points repays.
MANY_POINTS = 1 << 16
_MOST_CHAINED_OPS = 200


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


def groups_for(op: GridOp, items: int) -> int:
    return max(1, min(items, math.prod(op.extents) * _work(op.body) // _WORK_OF_A_GROUP))


def lanes_for(op: GridOp, processor: Processor, chains: int, length: int) -> int:
    """How many points run side by side, in runs of `length`."""
    lanes = processor.vector_bytes // 4
    chained = lanes * chains
    if length < chained:
        return lanes
    if "latency_bound" in op.properties:
        return chained
    if math.prod(op.extents) < MANY_POINTS or (length % chained and length < 4 * chained):
        return lanes
    # Where lanes are no neighbours in memory, more of them only make more code.
    stays_even = _even_accesses(op, chained) >= max(_even_accesses(op, lanes), 1)
    is_short = sum(1 for _ in op.body.walk()) <= _MOST_CHAINED_OPS
    return chained if is_short and stays_even else lanes


def _even_accesses(op: GridOp, lanes: int) -> int:
    found = strides(op, lanes)
    places = [inner.operands[0] for inner in op.body.ops if "slot" in inner.properties]
    return sum(place in found and found[place].step in (0, 1) for place in places)


def coordinates_of(writer: Writer, flat: str, extents: Sequence[Index]) -> list[str]:
    coordinates = []
    for extent in extents[:0:-1]:
        coordinates.append(writer.arith("remui", flat, extent))
        flat = writer.arith("divui", flat, extent)
    return [flat, *reversed(coordinates)] if extents else []


def arguments_at(op: GridOp, writer: Writer, point: Sequence[Index], axis: int) -> list[Lanes]:
    """The lanes run from `point` along `axis`."""
    index = dtype_of(op.body.args[0])
    scalars = writer.scalars[len(writer.scalars) - len(op.scalars) :]
    args = [Lanes(writer.from_index(value, index), index, 0) for value in (*point, *scalars)]
    args[axis] = args[axis]._replace(stride=1, aligned=True)
    return args


def fills_lanes(op: GridOp, length: int, lanes: int) -> bool:
    """Small kernels never count on it, so that one binary serves every length."""
    return length % lanes == 0 and math.prod(op.extents) >= MANY_POINTS
