"""
The `kernel` dialect: a few structured forms, whose bodies are primitives at rank 0.

There are no threads or vectors here. Each backend picks its own.
"""

from typing import ClassVar

from xdsl.ir import Block, Dialect, SSAValue
from xdsl.irdl import traits_def
from xdsl.traits import IsolatedFromAbove, IsTerminator, Pure

from samebits.ir.dialects.attributes import array_type, dtype_of
from samebits.ir.dialects.base import Op, require
from samebits.ir.formats import FORMATS
from samebits.ir.gates import Overlap
from samebits.ir.plan import Plan
from samebits.ir.types import F64, I32, I64, ArrayType, Data, read_scalar

UNTIED = -1
# Every backend lays its lanes along a last extent of this length.
WIDE = 32
_INDEX_TYPES = (ArrayType((), I32), ArrayType((), I64))


def yielded(block: Block) -> tuple[SSAValue, ...]:
    assert isinstance(block.last_op, YieldOp)
    return block.last_op.args


class YieldOp(Op):
    name = "kernel.yield"
    traits = traits_def(IsTerminator())


class ZerosOp(Op):
    """A buffer of zero bytes. Devices have cheaper ways to make one than a kernel."""

    name = "kernel.zeros"
    traits = traits_def(Pure())

    def check(self) -> None:
        require(not self.operands and len(self.results) == 1, "zeros has only one result")


class KernelOp(Op):
    """An op that a device runs. Result i overwrites operand `ties[i]`, unless that is UNTIED."""

    traits = traits_def(IsolatedFromAbove())

    @property
    def ties(self) -> tuple[int, ...]:
        return tuple(self.param("ties"))

    def check(self) -> None:
        require(len(self.ties) == len(self.results), "each result needs an entry in ties")
        for result, tie in zip(self.results, self.ties):
            if tie != UNTIED:
                sizes = {array_type(value.type).nbytes for value in (result, self.operands[tie])}
                require(tie >= 0 and len(sizes) == 1, "a result is tied to an operand of its size")
        for region in self.regions:
            require(isinstance(region.block.last_op, YieldOp), "a body ends in kernel.yield")
            for op in region.walk():
                scalar = all(array_type(result.type).shape == () for result in op.results)
                require(scalar, f"{op.name} in a kernel body must have rank 0")


class GridOp(KernelOp):
    """
    Runs its body once for each point of `extents`, in any order.

    The body's arguments are the point, then the `scalars`. Scalars and the first extent reach the
    device at launch, so they do not change a kernel's source. Loads and stores name a `slot`:
    the operands come first, then the results.
    """

    @property
    def body(self) -> Block:
        return self.regions[0].block

    @property
    def extents(self) -> tuple[int, ...]:
        return tuple(self.param("extents"))

    @property
    def scalars(self) -> tuple[int, ...]:
        return tuple(self.param("scalars"))

    def check(self) -> None:
        super().check()
        require(min(self.extents, default=0) > 0, "extents are one or more positive numbers")
        arguments = [array_type(arg.type) for arg in self.body.args]
        count = len(self.extents) + len(self.scalars)
        require(
            any(arguments == [index] * count for index in _INDEX_TYPES),
            f"the body takes {count} indices of one type",
        )
        for op in self.body.walk():
            if isinstance(op, LoadOp | StoreOp):
                first = len(self.operands) if isinstance(op, StoreOp) else 0
                last = len(self.operands) + len(self.results)
                require(first <= op.slot < last, f"{op.name} cannot use slot {op.slot}")


class MapKernelOp(GridOp):
    """
    The general kernel. `in_step` lists the operands and results that each point touches only at
    its own position, so that such a result may overwrite such an operand.
    """

    name = "kernel.map"


class ReduceKernelOp(GridOp):
    """
    Combines the last extent in aligned runs of `block`, and writes them to the first result.

    The body yields a value, and the second region combines two. Short runs are padded with
    `identity`. If `ordered`, the order is the tree of adjacent pairs; otherwise it cannot matter.
    A backend whose hints give a `strip_block` may also get an earlier extent, named by `axis`.
    """

    name = "kernel.reduce"

    @property
    def identity(self) -> Data:
        return read_scalar(self.param("identity"), array_type(self.results[0].type).dtype)

    def check(self) -> None:
        super().check()
        require(len(self.regions) == 2 and len(yielded(self.body)) == 1, "needs a combiner")
        require(dtype_of(yielded(self.body)[0]) == self.identity.dtype, "yields the wrong type")
        require(self.param("block").bit_count() == 1, "the block is a power of two")
        require(len(self.extents) >= 2 and self.param("ordered") in (0, 1), "needs rows")


class RowsKernelOp(GridOp):
    """
    Like `kernel.map`, but the points along the last extent are a row, which may take totals.

    Its body has no loops. Only a backend whose hints give a `longest_row` meets this op.
    """

    name = "kernel.rows"

    def check(self) -> None:
        super().check()
        require(len(self.extents) >= 2, "needs rows")
        require(not any(isinstance(op, LoopOp) for op in self.body.ops), "cannot hold a loop")


class TotalOp(Op):
    """Combines a value from every point of the row, as `kernel.reduce` would. All get the total."""

    name = "kernel.total"

    @property
    def identity(self) -> Data:
        return read_scalar(self.param("identity"), dtype_of(self.results[0]))

    def check(self) -> None:
        require(isinstance(self.parent_op(), RowsKernelOp), "belongs in a kernel.rows")
        (term,), (total,), (combiner,) = self.args, self.results, self.regions
        values = (term, *combiner.block.args, *yielded(combiner.block))
        types = [dtype_of(value) for value in values]
        require(types == [dtype_of(total)] * 4, "combines two values of its own type")
        require(self.identity.shape == () and self.param("ordered") in (0, 1), "ordered is 0 or 1")


class LoadOp(Op):
    """Element `index` of a slot, read as an array of the result's type."""

    name = "kernel.load"

    @property
    def slot(self) -> int:
        return int(self.param("slot"))

    def check(self) -> None:
        (index,), _ = self.operand_types, self.results[0]
        require(array_type(index) in _INDEX_TYPES, "an index is an int32 or an int64")


class StoreOp(Op):
    """Writes its n values side by side, from element `index * n` of a slot."""

    name = "kernel.store"

    @property
    def slot(self) -> int:
        return int(self.param("slot"))

    def check(self) -> None:
        index, *values = self.operand_types
        require(array_type(index) in _INDEX_TYPES, "an index is an int32 or an int64")
        require(len(set(values)) == 1 and len(values) <= 2, "stores one value, or two alike")


class LoopOp(Op):
    """
    A sequential loop. The operands are the trip count, which is the same at every point, and
    the first carried values. The body takes the counter and the carried values. If the last
    extent is at least `WIDE`, the count need only be the same along that one. For a backend
    whose hints give `sorted_updates`, each point may have its own.
    """

    name = "kernel.loop"

    @property
    def body(self) -> Block:
        return self.regions[0].block

    def check(self) -> None:
        carried = tuple(self.operand_types[1:])
        require(array_type(self.operand_types[0]) in _INDEX_TYPES, "the count is an index")
        require(tuple(self.body.arg_types) == tuple(self.operand_types), "wrong loop arguments")
        require(isinstance(self.body.last_op, YieldOp), "a loop ends in kernel.yield")
        passed_on = tuple(value.type for value in yielded(self.body))
        require(carried == passed_on == tuple(self.result_types), "carried types must not change")


class SweepOp(KernelOp):
    """
    Applies a plan to a state. The operands are the state, the gates' words and their matrices.

    `bodies` names the regions. `row` is all of a gate's arithmetic: from an amplitude, its
    partner and four words, it yields the new amplitude, wide enough to see an overflow. The
    `specialize` pass derives the other regions from it. `unit_norm` says that the first state is
    known to have norm 1.
    """

    name = "kernel.sweep"
    tied: ClassVar[tuple[int, ...]] = (0,)
    # The regions that it is made with. They come first, and the others are derived from them.
    written: ClassVar[tuple[str, ...]] = ("row",)

    @property
    def plan(self) -> Plan:
        plan: Plan = self.param("plan")
        return plan

    @property
    def bodies(self) -> dict[str, Block]:
        return {name: region.block for name, region in zip(self.param("bodies"), self.regions)}

    @property
    def state(self) -> ArrayType:
        return array_type(self.results[0].type)

    @property
    def amplitudes(self) -> int:
        """Of one entry. A batch's entries lie side by side."""
        return self.state.shape[-2]

    @property
    def entries(self) -> int:
        return self.state.size // (2 * self.amplitudes)

    @property
    def matrix_rows(self) -> int:
        """How far each entry's matrices lie from those of the one before. 0 if all share them."""
        shape = array_type(self.operands[2].type).shape
        return shape[-2] if len(shape) > 2 else 0

    def check(self) -> None:
        super().check()
        state, words, matrices = map(array_type, self.operand_types[:3])
        require(isinstance(self.plan, Plan) and self.ties == self.tied, "needs a plan, and a tie")
        require(len(self.operands) == 2 + len(self.tied), "has the wrong number of operands")
        require(state == self.state and state.dtype in FORMATS.values(), "changes the format")
        qubits, gates = self.plan.gates.qubits, len(self.plan.gates)
        require(state.shape[-2:] == (1 << qubits, 2), "the plan is for another state")
        require((words.dtype, matrices.dtype) == (state.dtype, F64), "wrong type of words")
        require(words.size == matrices.size and matrices.shape[-2] >= gates, "too few words")
        require(matrices.shape[:-2] in ((), state.shape[:-2]), "the words are of another batch")
        require(len(self.param("bodies")) == len(self.regions), "each region needs a name")
        require(self.param("unit_norm") in (0, 1), "unit_norm is 0 or 1")
        row = self.bodies["row"]
        require(len(row.args) == 8 and len(yielded(row)) == 2, "a row maps 8 values to 2")


class AdjointOp(SweepOp):
    """
    Applies a plan of unitary gates to a state and to its cotangent, tile by tile.

    Two more operands follow: the cotangent, and int64 sums of the shape (entries, shards, gates,
    overlaps, 2). The plan's overlap steps add to those, in any shard. The regions `dot` and
    `turned_dot` give what they add, from an amplitude of the cotangent and one of the state.
    """

    name = "kernel.adjoint"
    tied = (0, 3, 4)
    written = ("row", "dot", "turned_dot")

    @property
    def sums(self) -> ArrayType:
        return array_type(self.results[2].type)

    def check(self) -> None:
        super().check()
        require(array_type(self.operands[3].type) == self.state, "the cotangent does not fit")
        shape = (self.entries, self.sums.shape[1], len(self.plan.gates), len(Overlap), 2)
        require(self.sums == ArrayType(shape, I64), "the sums do not fit")
        for body in map(self.bodies.__getitem__, self.written[1:]):
            gives = [dtype_of(value) for value in yielded(body)]
            require(len(body.args) == 4 and gives == [I64], "a dot maps 4 words to an int64")


KERNEL = Dialect(
    "kernel",
    [
        *(ZerosOp, MapKernelOp, ReduceKernelOp, RowsKernelOp, SweepOp, AdjointOp),
        *(YieldOp, LoadOp, StoreOp, LoopOp, TotalOp),
    ],
)
