"""
How a CPU's sweep kernel moves a tile between the state and its scratch.

The scratch fits the second-level cache, and holds a vector of real parts and then one of imaginary
parts. Zeros stay zero under any gate, so they are looked for, and neither computed nor stored.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import NamedTuple

from samebits.codegen.iree.lanes import Arithmetic, Lanes
from samebits.codegen.iree.processors import CACHE_LINE, Processor
from samebits.codegen.iree.writer import Index, Loop, Memory, Writer, type_name
from samebits.ir.dialects.attributes import array_type
from samebits.ir.dialects.kernel import SweepOp, yielded
from samebits.ir.table import MAX_QUBITS
from samebits.ir.types import BOOL, I64, signed_like

Amplitudes = Sequence[Lanes]

STATE = 0
# This many neighbouring amplitudes are copied, prefetched or found to be zero at a time.
RUN = 32
# Addresses this many bytes apart share a set of the first-level cache.
_CACHE_PERIOD = 4096


class Piece(NamedTuple):
    """A tile or a part of one: where it begins and what it spans, in the state and in scratch."""

    base: str
    qubits: str
    first: str
    positions: str


class TileKernel:
    """The driver adds the scratch as the last buffer. Scalar 3 is the length of a state."""

    buffers = 4

    def __init__(self, op: SweepOp, processor: Processor, scalars: int):
        self.bodies = op.bodies
        self.word = op.state.dtype
        self.work = array_type(yielded(self.bodies["enter"])[0].type).dtype
        self.lanes = processor.vector_bytes // self.work.itemsize
        self.lane_bits = self.lanes.bit_length() - 1
        self.period = _CACHE_PERIOD // (2 * self.work.itemsize)
        self.writer = Writer(processor, self.buffers, scalars)
        self.math = Arithmetic(self.writer, self.lanes)
        self.scratch = self.writer.memory(self.buffers - 1, self.work)
        self.size = self.writer.scalars[3]
        # The number of the batch's entry that is being worked on.
        self.entry = self.writer.index(0)
        # The next tile's first amplitude, the next of its runs to prefetch, and how many are left.
        self._ahead = self.writer.stack(3, I64)

    def scratch_length(self, amplitudes: int) -> int:
        return 2 * (amplitudes + amplitudes // self.period * self.lanes)

    def _offset(self, position: str) -> str:
        """Scratch has a gap after each period, so that no stage's vectors crowd one cache set."""
        writer = self.writer
        gaps = writer.arith("muli", writer.arith("divui", position, self.period), self.lanes)
        return writer.arith("muli", writer.arith("addi", position, gaps), 2)

    def _from(self, memory: Memory, start: str) -> Memory:
        """A view that begins there. It costs a loop one register, and no arithmetic."""
        memref = f"memref<?x{type_name(memory.dtype)}, strided<[1], offset: ?>>"
        layout = f"offset: [{start}], sizes: [{self.writer.index(self.writer.ample)}], strides: [1]"
        cast = f"memref.reinterpret_cast {memory.name} to {layout} : {memory.memref} to {memref}"
        return Memory(self.writer, self.writer.op(cast), memref, memory.dtype)

    def _load(self, at: Index, view: Memory | None = None) -> Amplitudes:
        places = (at, self.writer.arith("addi", at, self.lanes))
        return [Lanes((view or self.scratch).load(k, self.lanes), self.work) for k in places]

    def _store(self, at: Index, parts: Amplitudes, view: Memory | None = None) -> None:
        for place, part in zip((at, self.writer.arith("addi", at, self.lanes)), parts):
            (view or self.scratch).store(self.math.vector(part), place, self.lanes)

    def _without(self, mask: Index, *removed: Index) -> str:
        writer = self.writer
        return writer.arith("andi", mask, writer.arith("xori", writer.arith("ori", *removed), -1))

    def _popcount(self, mask: str) -> str:
        writer = self.writer
        return writer.to_index(writer.op(f"math.ctpop {writer.from_index(mask, I64)} : i64"), I64)

    def _count(self, mask: str) -> str:
        return self.writer.arith("shli", 1, self._popcount(mask))

    def _lowest(self, mask: str) -> tuple[str, str]:
        """The mask's lowest bit, and the others."""
        lowest = self.writer.arith("andi", mask, self.writer.arith("subi", 0, mask))
        return lowest, self.writer.arith("xori", mask, lowest)

    def _next_subset(self, bits: str, mask: str) -> str:
        return self.writer.arith("andi", self.writer.arith("subi", bits, mask), mask)

    @contextmanager
    def _subsets(self, mask: str, *carried: tuple[str, str]) -> Iterator[tuple[Loop, str]]:
        """Loops over every value of the mask's bits, in order. That is the first carried value."""
        writer = self.writer
        with writer.loop(
            0, self._count(mask), carried=[(writer.index(0), "index"), *carried]
        ) as loop:
            loop.following = [self._next_subset(loop.carried[0], mask)]
            yield loop, loop.carried[0]

    @contextmanager
    def _offsets(self, mask: str) -> Iterator[str]:
        """The offset of every value of the mask's bits, with the least work for a hot loop."""
        writer, shrink = self.writer, self.period // self.lanes
        gaps = writer.arith("divui", self._without(mask, self.period - 1), shrink // 2)
        mask, words = writer.arith("muli", mask, 2), writer.name()
        head = f"{writer.name()} = scf.while ({words} = {writer.index(0)}) : (index) -> index"
        with writer.block(head):
            gap = writer.arith("andi", writer.arith("divui", words, shrink), gaps)
            yield writer.arith("addi", words, gap)
            following = self._next_subset(words, mask)
            writer.line(f"scf.condition({writer.compare('ne', following, 0)}) {following} : index")
        with writer.block("do"):
            writer.line(f"^bb0({(again := writer.name())}: index):")
            writer.line(f"scf.yield {again} : index")

    def _any_subset(self, mask: str, holds: Callable[[str], str]) -> str:
        """Whether a condition holds for some value of the mask's bits. It stops at the first."""
        writer = self.writer
        bits, last, result = (writer.name() for _ in range(3))
        head = f"{last}, {result} = scf.while ({bits} = {writer.index(0)}) : (index) -> (index, i1)"
        with writer.block(head):
            found, following = holds(bits), self._next_subset(bits, mask)
            goes_on = writer.op(
                f"arith.cmpi ult, {found}, {writer.compare('ne', following, 0)} : i1"
            )
            writer.line(f"scf.condition({goes_on}) {following}, {found} : index, i1")
        with writer.block("do"):
            writer.line(f"^bb0({(again := writer.name())}: index, {writer.name()}: i1):")
            writer.line(f"scf.yield {again} : index")
        return result

    def _deposit(self, number: str, mask: str) -> str:
        writer = self.writer
        with writer.loop(
            0, MAX_QUBITS, carried=[(writer.index(0), "index"), (number, "index")]
        ) as loop:
            placed, rest = loop.carried
            used = writer.arith("andi", writer.arith("shrui", mask, loop.counter), 1)
            bit = writer.arith("shli", writer.arith("andi", rest, used), loop.counter)
            loop.following = [writer.arith("ori", placed, bit), writer.arith("shrui", rest, used)]
        return loop.results[0]

    def _convert(self, body: str, value: Lanes) -> Lanes:
        return self.math.evaluate(self.bodies[body], [value])[0]

    def _any_lane(self, flags: Lanes, lanes: int) -> str:
        return self.writer.op(f"vector.reduction <or>, {flags.name} : vector<{lanes}xi1> into i1")

    def _any_bits(self, rows: Sequence[str]) -> str:
        """Of vectors of the state's words. -0.0 counts, as a sweep has to replace it."""
        math, dtype = Arithmetic(self.writer, 2 * self.lanes), signed_like(self.word)
        bits = [math.call("reinterpret", Lanes(row, self.word), dtype=dtype) for row in rows]
        merged = reduce(partial(math.call, "or"), bits)
        return self._any_lane(math.call("convert", merged, dtype=BOOL), math.lanes)

    def _both(self, a: str, b: str) -> str:
        return self.writer.op(f"arith.andi {a}, {b} : i1")

    def _select(self, flag: str, yes: str, no: str) -> str:
        return self.writer.op(f"arith.select {flag}, {yes}, {no} : index")

    def _has_runs(self, qubits: str) -> str:
        """Whether they include those of a run, and none that only pad a short state."""
        writer = self.writer
        has_low = writer.compare("eq", writer.arith("andi", qubits, RUN - 1), RUN - 1)
        return self._both(has_low, writer.compare("ult", qubits, self.size))

    def _in_state(self, buffer: int, base: str, bits: str) -> Memory:
        writer = self.writer
        amplitude = writer.arith("addi", writer.arith("muli", self.entry, self.size), base, bits)
        return self._from(writer.memory(buffer, self.word), writer.arith("muli", amplitude, 2))

    def _load_run(self, run: Memory) -> list[str]:
        return [run.load(at, 2 * self.lanes) for at in range(0, 2 * RUN, 2 * self.lanes)]

    def _tile_has_work(self, base: str, tile: str) -> str:
        writer, result = self.writer, self.writer.name()

        def is_nonzero(bits: str) -> str:
            return self._any_bits(self._load_run(self._in_state(STATE, base, bits)))

        with writer.block(f"{result} = scf.if {self._has_runs(tile)} -> (i1)"):
            found = self._any_subset(self._without(tile, RUN - 1), is_nonzero)
            writer.line(f"scf.yield {found} : i1")
        with writer.block("else"):
            writer.line(f"scf.yield {writer.constant(True, BOOL)} : i1")
        return result

    def _part_has_work(self, first: str, qubits: str) -> str:
        def is_nonzero(bits: str) -> str:
            parts = self._load(self.writer.arith("addi", first, self._offset(bits)))
            flags = [self.math.call("convert", part, dtype=BOOL) for part in parts]
            return self._any_lane(self.math.call("or", *flags), self.lanes)

        return self._any_subset(self._without(qubits, self.lanes - 1), is_nonzero)

    def _entered(self, rows: str) -> Amplitudes:
        vector, count = type_name(self.word, 2 * self.lanes), 2 * self.lanes
        parts = [self.writer.shuffle(rows, rows, range(k, count, 2), vector) for k in (0, 1)]
        return [self._convert("enter", Lanes(part, self.word)) for part in parts]

    def _left(self, parts: Amplitudes) -> str:
        re, im = (self.math.vector(self._convert("leave", part)) for part in parts)
        picks = [k // 2 + k % 2 * self.lanes for k in range(2 * self.lanes)]
        return self.writer.shuffle(re, im, picks, type_name(self.word, self.lanes))

    def _copy_run(self, inward: bool, run: Memory, inside: Memory) -> None:
        writer, places = self.writer, range(0, 2 * RUN, 2 * self.lanes)
        if inward:
            for at, row in zip(places, self._load_run(run)):
                self._store(at, self._entered(row), inside)
            return
        rows, changes = [self._left(self._load(at, inside)) for at in places], writer.name()
        # Zeros that are there already are not written, so a page of them needs no memory.
        with writer.block(f"{changes} = scf.if {self._any_bits(rows)} -> (i1)"):
            writer.line(f"scf.yield {writer.constant(True, BOOL)} : i1")
        with writer.block("else"):
            writer.line(f"scf.yield {self._any_bits(self._load_run(run))} : i1")
        with writer.block(f"scf.if {changes}"):
            for at, row in zip(places, rows):
                run.store(row, at, 2 * self.lanes)

    def _copy(self, inward: bool, piece: Piece, buffer: int = STATE) -> None:
        """A state that is shorter than its tile goes by vectors, and is padded with zeros."""
        writer, lanes = self.writer, self.lanes
        with writer.block(f"scf.if {self._has_runs(piece.qubits)}"):
            for bits, at in self._walk(piece, RUN):
                run = self._in_state(buffer, piece.base, bits)
                self._copy_run(inward, run, self._from(self.scratch, at))
        with writer.block("else"):
            for bits, at in self._walk(piece, lanes):
                state = self._in_state(buffer, piece.base, bits)
                words = writer.arith("muli", writer.arith("subi", self.size, piece.base, bits), 2)
                if inward:
                    self._store(at, self._entered(state.load_first(words, 0, 2 * lanes)))
                else:
                    state.store_first(words, self._left(self._load(at)), 0, 2 * lanes)

    def _walk(self, piece: Piece, length: int) -> Iterator[tuple[str, str]]:
        """Yields within a loop over stretches of that length: their bits, and their offset."""
        writer = self.writer
        outside, inside = (self._without(x, length - 1) for x in (piece.qubits, piece.positions))
        with self._subsets(outside, (writer.index(0), "index")) as (loop, bits):
            loop.following.append(self._next_subset(loop.carried[1], inside))
            yield bits, writer.arith("addi", piece.first, self._offset(loop.carried[1]))

    def _aim_prefetch(self, *fields: Index) -> None:
        for k, value in enumerate(fields, 3 - len(fields)):
            self._ahead.store(self.writer.from_index(value, I64), k)

    def _prefetch(self, tile: str, pace: str, buffers: Sequence[int]) -> None:
        """Asks for the next tile's next `pace` runs, so that they arrive while gates run."""
        writer, mask = self.writer, self._without(tile, RUN - 1)
        first, bits, left = (writer.to_index(self._ahead.load(k), I64) for k in range(3))
        count = writer.arith("minui", pace, left)
        with writer.loop(0, count, carried=[(bits, "index")]) as loop:
            run = writer.arith("muli", writer.arith("addi", first, loop.carried[0]), 2)
            for memory in (writer.memory(buffer, self.word) for buffer in buffers):
                for at in range(0, 2 * RUN, CACHE_LINE // self.word.itemsize):
                    memory.prefetch(writer.arith("addi", run, at), level=2)
            loop.following = [self._next_subset(loop.carried[0], mask)]
        self._aim_prefetch(loop.results[0], writer.arith("subi", left, count))
