"""What the kernels for `kernel.dot` share: reading factors in any layout, and the arithmetic."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from xdsl.ir import Block

from samebits.codegen.iree.lanes import Arithmetic, Body, Lanes
from samebits.codegen.iree.processors import CACHE_LINE
from samebits.codegen.iree.writer import Index, Memory, Writer, type_name
from samebits.codegen.kernels import Bindings, ceil_div
from samebits.codegen.poses import Pose
from samebits.ir.dialects.attributes import dtype_of
from samebits.ir.dialects.products import RUN, Axis, DotKernelOp, Factor

# Shuffles are cheapest within this many bytes of a vector.
_HALF_BYTES = 16


def even(total: int, most: int) -> int:
    """The size of the fewest equal parts of at most `most` that cover `total`."""
    return ceil_div(total, ceil_div(total, most))


@contextmanager
def shared(writer: Writer, lines: int, length: int, most: int) -> Iterator[tuple[str, str, str]]:
    """Loops over this group's share of `lines` of items: a line, and a range of at most `most`."""
    first, last = writer.share(lines * length)
    with writer.loop(writer.arith("divui", first, length), writer.ceil_div(last, length)) as line:
        before = writer.arith("muli", line.counter, length)
        start = writer.arith("maxsi", writer.arith("subi", first, before), 0)
        stop = writer.arith("minsi", writer.arith("subi", last, before), length)
        with writer.loop(start, stop, most) as part:
            end = writer.arith("minui", writer.arith("addi", part.counter, most), stop)
            yield line.counter, part.counter, end


class Reader:
    """One matrix of a factor. Its free axis is read in vectors of `lanes`."""

    def __init__(self, memory: Memory, factor: Factor, lanes: int, start: Index, matrix: Index):
        self.memory, self.factor, self.lanes = memory, factor, lanes
        self.writer = memory.writer
        self.start = self.writer.arith("addi", start, self._offset(factor.batch, matrix))
        self.is_contiguous = factor.free.is_contiguous_in(lanes)
        # How many depths a transposition yields at once.
        side = _HALF_BYTES // memory.dtype.itemsize
        self.side = side if not self.is_contiguous and factor.depth.is_contiguous_in(side) else 1

    def _offset(self, axis: Axis, index: Index) -> str:
        writer, terms = self.writer, []
        for extent, stride in axis.levels[:0:-1]:
            terms.append(writer.arith("muli", writer.arith("remui", index, extent), stride))
            index = writer.arith("divui", index, extent)
        outermost = writer.arith("muli", index, axis.levels[0][1] if axis.levels else 0)
        return writer.arith("addi", outermost, *terms)

    def line(self, free: Index) -> str:
        """Where a row or column starts. One past the end stands for the last."""
        return self.line_inside(self.writer.arith("minui", free, self.factor.free.extent - 1))

    def line_inside(self, free: Index) -> str:
        return self.writer.arith("addi", self.start, self._offset(self.factor.free, free))

    def lines(self, first: Index, count: int) -> list[str]:
        return [self.line(self.writer.arith("addi", first, k)) for k in range(count)]

    def at(self, line: str, depth: Index) -> str:
        return self.writer.arith("addi", line, self._offset(self.factor.depth, depth))

    def vectors(self, first: Index, depth: Index, count: int) -> list[str]:
        """The vector from `first` at each of `count` depths. Later lanes may be past the end."""
        writer, lanes, memory = self.writer, self.lanes, self.memory
        depths = [writer.arith("addi", depth, k) for k in range(count)]
        if self.is_contiguous:
            extent = self.factor.free.extent
            line = self.line_inside(first)
            if extent % lanes == 0:
                return [memory.load(self.at(line, k), lanes) for k in depths]
            left = writer.arith("subi", extent, first)
            return [memory.load_first(left, self.at(line, k), lanes) for k in depths]
        lines = self.lines(first, lanes)
        if self.side > 1 and count % self.side == 0:
            return [one for k in depths[:: self.side] for one in self._transposed(lines, k)]
        gathered = [", ".join(memory.load(self.at(line, k)) for line in lines) for k in depths]
        vector = type_name(memory.dtype, lanes)
        return [writer.op(f"vector.from_elements {parts} : {vector}") for parts in gathered]

    def _transposed(self, lines: Sequence[str], depth: Index) -> list[str]:
        """Loads put the short pieces in their halves, so no shuffle crosses from one to another."""
        writer, side, dtype = self.writer, self.side, self.memory.dtype
        pieces, width = [self.memory.load(self.at(line, depth), side) for line in lines], side
        while width < self.lanes:
            pieces = [
                writer.shuffle(a, b, range(2 * width), type_name(dtype, width))
                for k in range(0, len(pieces), 2 * side)
                for a, b in zip(pieces[k : k + side], pieces[k + side : k + 2 * side])
            ]
            width *= 2
        low = [k - k % side + k % side // 2 + k % 2 * width for k in range(width)]
        for _ in range(side.bit_length() - 1):
            pieces = [
                writer.shuffle(a, b, [k + shift for k in low], type_name(dtype, width))
                for a, b in zip(pieces, pieces[side // 2 :])
                for shift in (0, side // 2)
            ]
        return pieces


class Product:
    """A kernel under construction, whose vectors lie along the columns of its `pose`."""

    def __init__(self, op: DotKernelOp, writer: Writer):
        self.op, self.writer, self.pose = op, writer, Pose.of(op)
        self.bindings = Bindings(op)
        self.dtype, self.depth = op.dtype, op.depth
        self.lanes = writer.processor.vector_bytes // op.dtype.itemsize
        self.line = CACHE_LINE // op.dtype.itemsize
        self.matrices, self.rows, self.columns = self.pose[:3]
        self.last_vector = (self.columns - 1) // self.lanes * self.lanes
        self.vector = type_name(self.dtype, self.lanes)
        self.zero = writer.constant(0, self.dtype, self.lanes)
        self.scratch = writer.memory(self.bindings.count, self.dtype)
        self.scratch_size = 0

    def reserve(self, size: int) -> int:
        """Where in a group's scratch these elements start."""
        start = self.scratch_size
        self.scratch_size += -(-size // self.line) * self.line
        return start

    def own(self, start: int) -> str:
        """A place in this group's scratch. Nothing may be reserved afterwards."""
        return self.writer.linear(start, (self.writer.group_id(), self.scratch_size))

    def readers(self, matrix: Index) -> list[Reader]:
        writer, pose = self.writer, self.pose
        return [
            Reader(writer.memory(k, self.dtype), factor, self.lanes, writer.scalars[k], matrix)
            for k, factor in zip(pose.pair(0, 1), (pose.left, pose.right))
        ]

    def splat(self, memory: Memory, index: Index) -> str:
        return self.writer.splat(memory.load(index), self.dtype, self.lanes)

    def _evaluate(self, block: Block, *vectors: str) -> str:
        arithmetic = Arithmetic(self.writer, self.lanes)
        (result,) = arithmetic.evaluate(block, [Lanes(name, self.dtype) for name in vectors])
        return arithmetic.vector(result)

    def term(self, left: str, right: str, so_far: str) -> str:
        return self._evaluate(self.op.term, *self.pose.pair(left, right), so_far)

    def gather(self, total: str, run: str) -> str:
        return self._evaluate(self.op.gather, total, run)

    def run_length(self, start: str) -> Index:
        if self.depth <= RUN or self.depth % RUN == 0:
            return min(self.depth, RUN)
        return self.writer.arith("minui", self.writer.arith("subi", self.depth, start), RUN)

    def along_run(
        self,
        length: Index,
        stride: int,
        step: Callable[[str, int, list[str]], list[str]],
        carried: Sequence[str] = (),
    ) -> list[str]:
        """Calls `step(depth in the run, count, vectors)` for `stride` depths, and then for one."""
        writer, vectors = self.writer, list(carried)
        whole = writer.arith("subi", length, writer.arith("remui", length, stride))
        parts: list[tuple[Index, Index, int]] = [(0, whole, stride)] * (self.depth >= stride)
        for first, last, count in parts + [(whole, length, 1)] * bool(self.depth % stride):
            with writer.loop(first, last, count, [(one, self.vector) for one in vectors]) as loop:
                loop.following = step(loop.counter, count, loop.carried)
            vectors = loop.results
        return vectors

    def finish(self, matrix: Index, row: Index, column: Index, total: str) -> None:
        """Runs the epilogue on the lanes from `column`, which is a multiple of their count."""
        writer, index = self.writer, dtype_of(self.op.body.args[0])
        args = [
            Lanes(writer.from_index(value, index), index, 0)
            for value in (matrix, row, column, *writer.scalars[2:])
        ]
        args[2] = args[2]._replace(stride=1, aligned=True)
        args[:3] = self.pose.point(*args[:3])
        active = writer.arith("subi", self.columns, column) if self.columns % self.lanes else None
        body = Body(writer, self.lanes, self.bindings, active)
        body.evaluate(self.op.body, [*args, Lanes(total, self.dtype)])
