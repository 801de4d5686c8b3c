"""
`kernel.sweep` for a CPU: one kernel for each format, which reads its gates from a table.

A workgroup copies a tile into scratch that fits the second-level cache, as a vector of real parts
and then one of imaginary parts. Each stage runs its gates on one first-level-sized part of the
tile after another. This file only moves data: the arithmetic is the op's.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce

import numpy as np
from xdsl.ir import Block

from samebits.codegen.iree.lanes import Arithmetic, Lanes
from samebits.codegen.iree.processors import Processor
from samebits.codegen.iree.sweep_table import ACROSS_VECTORS, FIELDS, STAGE_FIELDS, encode, routines
from samebits.codegen.iree.writer import Index, Loop, Writer, type_name
from samebits.codegen.kernels import TILE_POSITION_BITS, Grid, SweepCode
from samebits.codegen.sweep_plans import batch_scalars, kernel_plan
from samebits.ir.dialects.attributes import array_type
from samebits.ir.dialects.kernel import AdjointOp, SweepOp, yielded
from samebits.ir.formats import one
from samebits.ir.gates import Form
from samebits.ir.table import MAX_QUBITS
from samebits.ir.types import BOOL, F64, I32, I64
from samebits.passes.exact.float_products import SMALL
from samebits.passes.exact.specialize import PAIR_ROWS, ROW_WORDS

Amplitudes = Sequence[Lanes]
Row = Callable[[Amplitudes, Amplitudes], Amplitudes]

# The driver adds the scratch as the last buffer.
_STATE, _WORDS, _TABLE = range(3)
# Addresses this many bytes apart share a set of the first-level cache.
_CACHE_PERIOD = 4096
# Rounding in one gate adds less than this to the norm of a stage's part, in units of a q30 word.
_DRIFT = 512.0


class SweepKernel:
    """Its scalars are a tile's geometry, those of `batch_scalars`, and the window."""

    buffers = 4

    def __init__(self, op: SweepOp, processor: Processor):
        self.bodies = op.bodies
        self.has_small_rows = "reach" in self.bodies
        self.word = op.state.dtype
        self.work = array_type(yielded(self.bodies["enter"])[0].type).dtype
        self.lanes = processor.vector_bytes // self.work.itemsize
        self.lane_bits = self.lanes.bit_length() - 1
        self.period = _CACHE_PERIOD // (2 * self.work.itemsize)
        self.writer = Writer(processor, self.buffers, scalars=9 + len(batch_scalars(op)))
        self.math = Arithmetic(self.writer, self.lanes)
        self.table = self.writer.memory(_TABLE, I64)
        self.scratch = self.writer.memory(self.buffers - 1, self.work)
        self.size = self.writer.scalars[3]
        # The number of the batch's entry that is being worked on, and where its words begin.
        self.entry = self.first_word = self.writer.index(0)

    def scratch_length(self, amplitudes: int) -> int:
        return 2 * (amplitudes + amplitudes // self.period * self.lanes)

    def _offset(self, position: str) -> str:
        """Scratch has a gap after each period, so that no stage's vectors crowd one cache set."""
        writer = self.writer
        gaps = writer.arith("muli", writer.arith("divui", position, self.period), self.lanes)
        return writer.arith("muli", writer.arith("addi", position, gaps), 2)

    def _load(self, at: str) -> Amplitudes:
        places = (at, self.writer.arith("addi", at, self.lanes))
        return [Lanes(self.scratch.load(place, self.lanes), self.work) for place in places]

    def _store(self, at: str, parts: Amplitudes) -> None:
        for place, part in zip((at, self.writer.arith("addi", at, self.lanes)), parts):
            self.scratch.store(self.math.vector(part), place, self.lanes)

    def _fields(self, at: str, names: Sequence[str]) -> dict[str, str]:
        writer = self.writer
        return {
            name: writer.to_index(self.table.load(writer.arith("addi", at, k)), I64)
            for k, name in enumerate(names)
        }

    def _without(self, mask: Index, *removed: Index) -> str:
        writer = self.writer
        return writer.arith("andi", mask, writer.arith("xori", writer.arith("ori", *removed), -1))

    def _count(self, mask: str) -> str:
        writer = self.writer
        bits = writer.op(f"math.ctpop {writer.from_index(mask, I64)} : i64")
        return writer.arith("shli", 1, writer.to_index(bits, I64))

    @contextmanager
    def _subsets(self, mask: str, *carried: tuple[str, str]) -> Iterator[tuple[Loop, str]]:
        """Loops over every value of the mask's bits, in order. That is the first carried value."""
        writer = self.writer
        with writer.loop(
            0, self._count(mask), carried=[(writer.index(0), "index"), *carried]
        ) as loop:
            following = writer.arith("andi", writer.arith("subi", loop.carried[0], mask), mask)
            loop.following = [following]
            yield loop, loop.carried[0]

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

    def _copy(self, inward: bool, origin: str, base: str, tile: str, buffer: int = _STATE) -> None:
        """A state shorter than a vector is padded with zeros."""
        writer, lanes = self.writer, self.lanes
        state = writer.memory(buffer, self.word)
        first = writer.arith("muli", self.entry, self.size, 2)
        with self._subsets(self._without(tile, lanes - 1)) as (loop, bits):
            outside = writer.arith("muli", writer.arith("ori", base, bits), 2)
            words = writer.arith("subi", writer.arith("muli", self.size, 2), outside)
            outside = writer.arith("addi", outside, first)
            inside = writer.arith(
                "addi", origin, self._offset(writer.arith("muli", loop.counter, lanes))
            )
            if inward:
                rows, vector = (
                    state.load_first(words, outside, 2 * lanes),
                    type_name(self.word, 2 * lanes),
                )
                parts = [writer.shuffle(rows, rows, range(k, 2 * lanes, 2), vector) for k in (0, 1)]
                entered = [self._convert("enter", Lanes(part, self.word)) for part in parts]
                self._store(inside, entered)
            else:
                re, im = (self.math.vector(self._convert("leave", x)) for x in self._load(inside))
                picks = [k // 2 + k % 2 * lanes for k in range(2 * lanes)]
                rows = writer.shuffle(re, im, picks, type_name(self.word, lanes))
                state.store_first(words, rows, outside, 2 * lanes)

    def _convert(self, body: str, value: Lanes) -> Lanes:
        return self.math.evaluate(self.bodies[body], [value])[0]

    def _row(self, block: Block, words: Sequence[Lanes]) -> Row:
        """Computes now whatever depends on the words alone, and leaves the rest for the loop."""
        math = Arithmetic(self.writer, self.lanes)
        math.values.update(zip(block.args[4:], words))
        remaining = []
        for op in block.ops:
            if all(operand in math.values for operand in op.operands):
                math.run(op)
            else:
                remaining.append(op)

        def row(own: Amplitudes, other: Amplitudes) -> Amplitudes:
            math.values.update(zip(block.args, [*own, *other]))
            for op in remaining:
                math.run(op)
            return [math.values[part] for part in yielded(block)]

        return row

    def _matrix(self, fields: dict[str, str]) -> list[Lanes]:
        memory = self.writer.memory(_WORDS, self.word)
        first = self.writer.arith("addi", fields["words"], self.first_word)
        places = (self.writer.arith("addi", first, k) for k in range(8))
        return [Lanes(memory.load(place), self.word, 0) for place in places]

    def _uniform(self, value: Index) -> Lanes:
        return Lanes(self.writer.from_index(value, I32), I32, 0)

    def _lane_bits(self, mask: Lanes) -> Lanes:
        numbers = self.writer.constant(list(range(self.lanes)), I32, self.lanes)
        return self.math.call("and", Lanes(numbers, I32), mask)

    def _controlled_lanes(self, fields: dict[str, str]) -> Lanes:
        controls = self._uniform(fields["lane_controls"])
        return self.math.call("eq", self._lane_bits(controls), controls, dtype=BOOL)

    def _odd_lanes(self, bits: Index, odd: Index) -> Lanes:
        math = self.math
        count = math.call("popcount", self._lane_bits(self._uniform(bits)))
        parity = math.call("and", math.call("xor", count, self._uniform(odd)), self._uniform(1))
        return math.call("convert", parity, dtype=BOOL)

    def _routine(
        self, form: Form, lane: int, prefix: str, fields: dict[str, str], free: str, first: str
    ) -> None:
        """One gate on the vectors at `first` and at every subset of `free` after it."""
        writer, math = self.writer, self.math
        applies, matrix = self._controlled_lanes(fields), self._matrix(fields)
        top, bottom = ([matrix[k] for k in order] for order in ROW_WORDS)

        def row(name: str, words: Sequence[Lanes]) -> Row:
            # Lanes whose controls are not set get the identity's words, which change nothing.
            idle = [math.constant(units * one(self.word), self.word) for units in (1, 0, 0, 0)]
            chosen = [math.call("where", applies, a, b) for a, b in zip(words, idle)]
            return self._row(self.bodies[prefix + name], chosen)

        def by_parity(name: str, bits: Index, odd: Index) -> Row:
            second = self._odd_lanes(bits, odd)
            return row(name, [math.call("where", second, b, a) for a, b in zip(top, bottom)])

        def only_where_controlled(change: Row) -> Row:
            return lambda own, other: [
                math.call("where", applies, new, old) for new, old in zip(change(own, other), own)
            ]

        if form == Form.NEGATE:
            rows = [only_where_controlled(self._row(self.bodies["negate"], bottom))]
        elif form == Form.DIAGONAL:
            rows = [by_parity("diagonal", fields["lane_parity"], fields["odd"])]
        elif form == Form.FLIP:
            flip = only_where_controlled(lambda own, other: other)
            rows = [flip] * (2 if lane == ACROSS_VECTORS else 1)
        elif lane == ACROSS_VECTORS:
            rows = [row(name, words) for name, words in zip(PAIR_ROWS[form], (top, bottom))]
        else:
            rows = [by_parity(PAIR_ROWS[form][1], 1 << lane, 0)]

        starts = [first, writer.arith("addi", first, self._offset(fields["target"]))][: len(rows)]
        groups = [starts]
        if len(rows) == 1 or form < Form.REAL_CORNER:
            # Two at a time halve the loop's overhead. With no free bit they are one vector, twice.
            lowest = writer.arith("andi", free, writer.arith("subi", 0, free))
            groups.append([writer.arith("addi", start, self._offset(lowest)) for start in starts])
            free = writer.arith("xori", free, lowest)
        with self._subsets(free) as (_, bits):
            offset = self._offset(bits)
            places = [[writer.arith("addi", start, offset) for start in group] for group in groups]
            loaded = [[self._load(place) for place in group] for group in places]
            for group, own in zip(places, loaded):
                others = own[::-1] if lane == ACROSS_VECTORS else [self._partners(own[0], lane)]
                for place, update, mine, other in zip(group, rows, own, others):
                    self._store(place, update(mine, other))

    def _partners(self, own: Amplitudes, lane: int) -> Amplitudes:
        picks, vector = [k ^ 1 << lane for k in range(self.lanes)], type_name(self.work, self.lanes)
        return [Lanes(self.writer.shuffle(x.name, x.name, picks, vector), self.work) for x in own]

    def _norm(self, stage: dict[str, str], first: str) -> Lanes:
        """Of one part of the tile. No word there exceeds it, and unitary gates keep it."""
        writer, math, lanes = self.writer, self.math, self.lanes
        vector, free = type_name(F64, lanes), self._without(stage["qubits"], lanes - 1)
        zeros = (writer.constant(0.0, F64, lanes), vector)
        with self._subsets(free, zeros, zeros) as (loop, bits):
            parts = self._load(writer.arith("addi", first, self._offset(bits)))
            for part, total in zip(parts, loop.carried[1:]):
                loop.following.append(math.call("fma", part, part, Lanes(total, F64)).name)
        squares = math.call("add", *(Lanes(total, F64) for total in loop.results[1:])).name
        total = writer.op(f"vector.reduction <add>, {squares} : {vector} into f64")
        return math.call("sqrt", Lanes(total, F64, 0))

    def _is_small(self, fields: dict[str, str], norm: Lanes) -> str:
        reaches = [self._convert("reach", word) for word in self._matrix(fields)]
        below = [self.math.call("lt", norm, reach, dtype=BOOL) for reach in reaches]
        return reduce(partial(self.math.call, "and"), below).name

    def _instruction(
        self, stage: dict[str, str], fields: dict[str, str], origin: str, position: str, norm: Lanes
    ) -> None:
        writer = self.writer
        free = self._without(stage["qubits"], fields["care"], fields["target"], self.lanes - 1)
        local = writer.arith("ori", position, fields["want"])
        local = writer.arith("andi", local, (1 << TILE_POSITION_BITS) - 1)
        first = writer.arith("addi", origin, self._offset(local))
        writer.line(f"scf.index_switch {fields['routine']}")
        self._cases(fields, free, first, norm)
        writer.line("default { scf.yield }")

    def _cases(self, fields: dict[str, str], free: str, first: str, norm: Lanes) -> None:
        writer, where = self.writer, (fields, free, first)
        for number, (form, lane) in enumerate(routines(self.lane_bits)):
            with writer.block(f"case {number}"):
                if self.has_small_rows and form not in (Form.NEGATE, Form.FLIP):
                    with writer.block(f"scf.if {self._is_small(fields, norm)}"):
                        self._routine(form, lane, SMALL, *where)
                    with writer.block("else"):
                        self._routine(form, lane, "", *where)
                else:
                    self._routine(form, lane, "", *where)
                writer.line("scf.yield")

    def _stage(self, stage: dict[str, str], origin: str, part: str, above: str) -> None:
        writer, math = self.writer, self.math
        position, norm = writer.arith("ori", above, part), math.constant(0.0, F64)
        if self.has_small_rows:
            norm = self._norm(stage, writer.arith("addi", origin, self._offset(part)))
        with writer.loop(stage["first"], stage["last"], len(FIELDS), [(norm.name, "f64")]) as loop:
            fields = self._fields(loop.counter, FIELDS)
            norm = math.call("add", Lanes(loop.carried[0], F64, 0), math.constant(_DRIFT, F64))
            wrong = writer.arith("xori", position, fields["want"])
            wrong = self._without(writer.arith("andi", wrong, fields["care"]), stage["qubits"])
            with writer.block(f"scf.if {writer.compare('eq', wrong, 0)}"):
                self._instruction(stage, fields, origin, position, norm)
            stretch = Lanes(writer.from_index(fields["stretch"], I32), I32, 0)
            loop.following = [math.call("mul", norm, math.call("convert", stretch, dtype=F64)).name]

    def write(self) -> str:
        writer = self.writer
        tile, spread, fixed, _, scratch_length, entries, matrix_rows = writer.scalars[:7]
        first_stage, last_stage, *window = writer.scalars[-4:]
        origin = writer.arith("muli", writer.group_id(), scratch_length)
        whole_tile = writer.arith("subi", self._count(tile), 1)
        each = self._count(spread)
        with writer.loop(*writer.share(writer.arith("muli", each, entries))) as tiles:
            self.entry = writer.arith("divui", tiles.counter, each)
            self.first_word = writer.arith("muli", self.entry, matrix_rows, 8)
            base = writer.arith("ori", self._deposit(tiles.counter, spread), fixed)
            above = writer.arith("shli", base, TILE_POSITION_BITS)
            self._copy(True, origin, base, tile)
            with writer.loop(first_stage, last_stage) as stages:
                record = writer.arith("muli", stages.counter, len(STAGE_FIELDS))
                stage = self._fields(record, STAGE_FIELDS)
                stage["first"] = writer.arith("maxui", stage["first"], window[0])
                stage["last"] = writer.arith("minui", stage["last"], window[1])
                with self._subsets(self._without(whole_tile, stage["qubits"])) as (_, part):
                    self._stage(stage, origin, part, above)
            self._copy(False, origin, base, tile)
        return writer.finish({_STATE, *range(_TABLE + 1, self.buffers)})


def sweep_kernel(op: SweepOp, processor: Processor) -> SweepCode:
    # That module builds on this one.
    from samebits.codegen.iree.sweep_adjoint import AdjointKernel

    kernel = (AdjointKernel if isinstance(op, AdjointOp) else SweepKernel)(op, processor)
    plan = kernel_plan(op)
    last_stages = np.append(plan.sweeps["first_stage"][1:], len(plan.stages)).tolist()
    table, marks = encode(plan, kernel.lane_bits)
    grids = []
    for (first_stage, _, tile, spread, fixed), last_stage in zip(plan.sweeps.tolist(), last_stages):
        length = kernel.scratch_length(1 << tile.bit_count())
        window = (first_stage, last_stage, 0, len(table))
        scalars = (tile, spread, fixed, op.amplitudes, length, *batch_scalars(op), *window)
        tiles = op.entries << spread.bit_count()
        grids.append(Grid(scalars, tiles, scratch=length * kernel.work.itemsize))
    return SweepCode(kernel.write(), table.tobytes(), grids, marks)
