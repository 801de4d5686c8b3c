"""
A `kernel.reduce` along an `axis` that is not the last, in strips of neighbouring columns.

A processor can follow only a few streams from memory. So a band of eight rows is read along the
whole strip before the next band is, and the bands' totals wait in scratch.
"""

import math
from collections.abc import Callable

from samebits.codegen.iree.lanes import Body
from samebits.codegen.iree.points import arguments_at, coordinates_of, groups_for, lanes_for
from samebits.codegen.iree.processors import Processor
from samebits.codegen.iree.trees import Tree
from samebits.codegen.iree.writer import Index, Writer, type_name
from samebits.codegen.kernels import Bindings, Grid
from samebits.ir.dialects.kernel import ReduceKernelOp

_BAND = 8
_STRIP = 4096


class _Strips:
    def __init__(self, op: ReduceKernelOp, processor: Processor, chains: int):
        self.op, self.axis, self.block = op, op.param("axis"), op.param("block")
        self.length, self.width = op.extents[self.axis], op.extents[-1]
        self.bindings, self.lanes = Bindings(op), lanes_for(op, processor, chains, self.width)
        # The driver adds the scratch as the last buffer.
        self.writer = Writer(processor, self.bindings.count + 1, len(op.scalars))
        self.tree = Tree(op, self.writer, self.lanes)
        self.vector = type_name(self.tree.dtype, self.lanes)
        self.scratch = self.writer.memory(self.bindings.count, self.tree.dtype)
        # A band's total waits at level k while it stands for 2^k bands.
        self.levels = (self.block // _BAND).bit_length() - 1

    def _subtree(self, first: str, size: int, term: Callable[[str], str]) -> str:
        """The total of `size` rows, as nested loops of two trips. They stop at the last row."""
        if size == 1:
            return term(first)
        writer, stop = self.writer, self.writer.index(size)
        if self.length % _BAND:
            stop = writer.arith("minsi", writer.arith("subi", self.length, first), size)
        start = [(self.tree.identity(self.lanes), self.vector)]
        with writer.loop(0, stop, size // 2, start) as loop:
            half = self._subtree(writer.arith("addi", first, loop.counter), size // 2, term)
            loop.following = [self.tree.combine(loop.carried[0], half, self.lanes)]
        return loop.results[0]

    def _waiting(self, level: Index, offset: str) -> str:
        writer = self.writer
        own = writer.arith("addi", writer.arith("muli", writer.group_id(), self.levels), level)
        return writer.arith("addi", writer.arith("muli", own, _STRIP), offset)

    def _joined(self, total: str, levels: str, offset: str) -> str:
        """`total`, with those that wait at the levels whose bits are set in `levels`."""
        writer, vector = self.writer, self.vector
        for level in range(self.levels):
            is_due, joined = (
                writer.compare("ne", writer.arith("andi", levels, 1 << level), 0),
                writer.name(),
            )
            with writer.block(f"{joined} = scf.if {is_due} -> ({vector})"):
                earlier = self.scratch.load(self._waiting(level, offset), self.lanes)
                writer.line(f"scf.yield {self.tree.combine(earlier, total, self.lanes)} : {vector}")
            with writer.block("else"):
                writer.line(f"scf.yield {total} : {vector}")
            total = joined
        return total

    def _band(self, point: list[str], band: str, line: str) -> None:
        """`point` has the block's first row and the strip's first column. `line` is its result."""
        op, writer, lanes = self.op, self.writer, self.lanes
        first = writer.arith("addi", point[self.axis], writer.arith("muli", band, _BAND))
        end = writer.arith("minsi", writer.arith("addi", point[self.axis], self.block), self.length)
        is_last = writer.compare("sge", writer.arith("addi", first, _BAND), end)
        # As in counting, a band joins the levels of its number's low ones. The last joins all.
        ones = writer.arith("andi", band, writer.arith("xori", writer.arith("addi", band, 1), -1))
        due = writer.op(f"arith.select {is_last}, {band}, {ones} : index")
        bits = (writer.arith("shrui", ones, level) for level in range(self.levels))
        level = writer.arith("addi", 0, *(writer.arith("andi", bit, 1) for bit in bits))
        result = writer.memory(self.bindings.of_slot[len(op.operands)], self.tree.dtype)
        count = writer.arith("minsi", writer.arith("subi", self.width, point[-1]), _STRIP)
        with writer.loop(0, count, lanes) as loop:
            column = writer.arith("addi", point[-1], loop.counter)
            active = writer.arith("subi", self.width, column) if self.width % lanes else None

            def term(row: str) -> str:
                at = [*point[: self.axis], row, *point[self.axis + 1 : -1], column]
                body = Body(writer, lanes, self.bindings, active)
                (value,) = body.evaluate(op.body, arguments_at(op, writer, at, len(at) - 1))
                return body.vector(value)

            total = self._joined(self._subtree(first, _BAND, term), due, loop.counter)
            with writer.block(f"scf.if {is_last}"):
                place = writer.arith("addi", writer.arith("muli", line, self.width), column)
                result.store_first(active or writer.index(lanes), total, place, lanes)
            with writer.block("else"):
                self.scratch.store(total, self._waiting(level, loop.counter), lanes)

    def emit(self) -> tuple[str, Grid]:
        op, writer, axis = self.op, self.writer, self.axis
        extents = [*op.extents[:-1], -(-self.width // _STRIP)]
        extents[axis] = -(-self.length // self.block)
        with writer.loop(*writer.share(math.prod(extents))) as item:
            point = coordinates_of(writer, item.counter, extents)
            point[axis] = writer.arith("muli", point[axis], self.block)
            point[-1] = writer.arith("muli", point[-1], _STRIP)
            rows = writer.arith("minsi", writer.arith("subi", self.length, point[axis]), self.block)
            with writer.loop(0, writer.ceil_div(rows, _BAND)) as band:
                self._band(point, band.counter, writer.arith("divui", item.counter, extents[-1]))
        scratch = max(self.levels, 1) * _STRIP * self.tree.dtype.itemsize
        grid = Grid(op.scalars, groups_for(op, math.prod(extents)), scratch=scratch)
        return writer.finish({*self.bindings.written, self.bindings.count}), grid


def columns_kernel(op: ReduceKernelOp, processor: Processor, chains: int) -> tuple[str, Grid]:
    return _Strips(op, processor, chains).emit()
