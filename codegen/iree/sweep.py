"""
`kernel.sweep` for a CPU: one kernel for each format, which reads its gates from a table.

A workgroup copies a tile into scratch. Each stage runs its gates on one first-level-sized part of
the tile after another. This file only moves data: the arithmetic is the op's.
"""

from collections.abc import Iterator, Sequence
from functools import partial, reduce

from samebits.codegen.iree.lanes import Arithmetic, Lanes
from samebits.codegen.iree.processors import Processor
from samebits.codegen.iree.sweep_gates import GateKernel
from samebits.codegen.iree.sweep_table import FIELDS, STAGE_FIELDS, routines
from samebits.codegen.iree.sweep_tiles import RUN, STATE, Piece
from samebits.codegen.iree.writer import Index, type_name
from samebits.codegen.kernels import TILE_POSITION_BITS
from samebits.codegen.sweep_plans import COTANGENT, batch_scalars
from samebits.ir.dialects.kernel import AdjointOp, SweepOp
from samebits.ir.gates import Form
from samebits.ir.plan import TURN
from samebits.ir.types import BOOL, F64, I32, I64
from samebits.passes.exact.float_products import SMALL

_TABLE = 2
_EXACT = (Form.NEGATE, Form.FLIP)
# Rounding in one gate adds less than this to the norm of a stage's part, in units of a q30 word.
# It is added before the gate, so it covers the first of two twins as well.
_DRIFT = 512.0


class SweepKernel(GateKernel):
    """Its scalars are a tile's geometry, those of `batch_scalars`, the pace, and the window."""

    states: tuple[int, ...] = (STATE,)

    def __init__(self, op: SweepOp, processor: Processor):
        super().__init__(op, processor, scalars=10 + len(batch_scalars(op)))
        self.has_small_rows = "reach" in self.bodies
        self.has_turns = "shear" in self.bodies and not isinstance(op, AdjointOp)
        self.table = self.writer.memory(_TABLE, I64)

    def _fields(self, at: str, names: Sequence[str]) -> dict[str, str]:
        writer = self.writer
        return {
            name: writer.to_index(self.table.load(writer.arith("addi", at, k)), I64)
            for k, name in enumerate(names)
        }

    def _norm(self, stage: dict[str, str], first: str) -> Lanes:
        """Of one part of the tile. No word there exceeds it, and unitary gates keep it."""
        writer, math, lanes = self.writer, self.math, self.lanes
        vector, free = type_name(F64, lanes), self._without(stage["qubits"], lanes - 1)
        # Four vectors at a time hide the latency. A smaller stage counts some twice, which is safe.
        shifts = [writer.index(0)]
        for _ in range(2):
            lowest, free = self._lowest(free)
            shifts += [writer.arith("addi", shift, self._offset(lowest)) for shift in shifts]
        views = [self._from(self.scratch, writer.arith("addi", first, shift)) for shift in shifts]
        zeros = [(writer.constant(0.0, F64, lanes), vector)] * (2 * len(views))
        with self._subsets(free, *zeros) as (loop, bits):
            at = self._offset(bits)
            parts = [part for view in views for part in self._load(at, view)]
            for part, total in zip(parts, loop.carried[1:]):
                loop.following.append(math.call("fma", part, part, Lanes(total, F64)).name)
        squares = reduce(partial(math.call, "add"), (Lanes(x, F64) for x in loop.results[1:])).name
        total = writer.op(f"vector.reduction <add>, {squares} : {vector} into f64")
        return math.call("sqrt", Lanes(total, F64, 0))

    def _is_small(self, gates: Sequence[dict[str, str]], norm: Lanes) -> str | None:
        if not self.has_small_rows:
            return None
        math = Arithmetic(self.writer, 8)
        words = (self._words(fields, 0, math.lanes) for fields in gates)
        reaches = (math.evaluate(self.bodies["reach"], [eight])[0] for eight in words)
        below = [math.call("lt", norm, reach, dtype=BOOL) for reach in reaches]
        everywhere = reduce(partial(math.call, "and"), below).name
        return self.writer.op(f"vector.reduction <and>, {everywhere} : vector<8xi1> into i1")

    def _placed(self, fields: dict[str, str], position: str) -> dict[str, str]:
        """The fields, with the parity of this position counted in `odd`."""
        set_bits = self._popcount(self.writer.arith("andi", position, fields["parity"]))
        return fields | {"odd": self.writer.arith("xori", fields["odd"], set_bits)}

    def _instruction(
        self, stage: dict[str, str], at: str, origin: str, position: str, norm: Lanes
    ) -> None:
        writer, fields = self.writer, self._fields(at, FIELDS)
        free = self._without(stage["qubits"], fields["care"], fields["target"], self.lanes - 1)
        position = writer.arith("ori", position, fields["want"])
        local = writer.arith("andi", position, (1 << TILE_POSITION_BITS) - 1)
        first = writer.arith("addi", origin, self._offset(local))
        fields, twin = self._placed(fields, position), writer.arith("addi", at, fields["twin"])
        follows = (writer.compare("slt", a, b) for a, b in ((at, twin), (twin, stage["last"])))
        with writer.block(f"scf.if {self._both(*follows)}"):
            gates = [fields, self._placed(self._fields(twin, FIELDS), position)]
            for prefix in self._row_prefixes(self._is_small(gates, norm)):
                self._diagonals(prefix, gates, free, first)
        with writer.block("else"):
            is_small = self._is_small([fields], norm)
            writer.line(f"scf.index_switch {fields['routine']}")
            self._cases(fields, free, first, is_small)
            writer.line("default { scf.yield }")

    def _row_prefixes(self, is_small: str | None) -> Iterator[str]:
        """Yields within a branch for each set of rows."""
        if is_small is None:
            yield ""
            return
        for opening, prefix in ((f"scf.if {is_small}", SMALL), ("else", "")):
            with self.writer.block(opening):
                yield prefix

    def _cases(self, fields: dict[str, str], free: str, first: str, is_small: str | None) -> None:
        writer, where = self.writer, (fields, free, first)
        for number, (form, lane) in enumerate(routines(self.lane_bits, self.has_turns)):
            with writer.block(f"case {number}"):
                if form == TURN:
                    self._turn(lane, *where)
                else:
                    for prefix in self._row_prefixes(None if form in _EXACT else is_small):
                        self._routine(Form(form), lane, prefix, *where)
                writer.line("scf.yield")

    def _stage(self, stage: dict[str, str], origin: str, part: str, above: str) -> None:
        writer, math = self.writer, self.math
        position, norm = writer.arith("ori", above, part), math.constant(0.0, F64)
        tile = self._without(writer.scalars[0], COTANGENT)
        if self.has_small_rows:
            norm = self._norm(stage, writer.arith("addi", origin, self._offset(part)))
        with writer.loop(stage["first"], stage["last"], len(FIELDS), [(norm.name, "f64")]) as loop:
            self._prefetch(tile, writer.scalars[-5], self.states)
            fields = self._fields(loop.counter, FIELDS)
            norm = math.call("add", Lanes(loop.carried[0], F64, 0), math.constant(_DRIFT, F64))
            wrong = writer.arith("xori", position, fields["want"])
            wrong = self._without(writer.arith("andi", wrong, fields["care"]), stage["qubits"])
            # A twin that came earlier in the window has done this one's work.
            twin = writer.arith("addi", loop.counter, fields["twin"])
            done = writer.arith("subi", loop.counter, stage["first"])
            is_left = writer.compare("uge", writer.arith("subi", twin, stage["first"]), done)
            with writer.block(f"scf.if {self._both(writer.compare('eq', wrong, 0), is_left)}"):
                self._instruction(stage, loop.counter, origin, position, norm)
            stretch = Lanes(writer.from_index(fields["stretch"], I32), I32, 0)
            loop.following = [math.call("mul", norm, math.call("convert", stretch, dtype=F64)).name]

    def _tile(self, origin: str, base: str) -> None:
        writer, tile = self.writer, self.writer.scalars[0]
        first_stage, last_stage, *window = writer.scalars[-4:]
        positions = writer.arith("subi", self._count(tile), 1)
        whole = Piece(base, self._without(tile, COTANGENT), origin, positions)
        with writer.loop(first_stage, last_stage) as stages:
            record = writer.arith("muli", stages.counter, len(STAGE_FIELDS))
            stage = self._fields(record, STAGE_FIELDS)
            stage["first"] = writer.arith("maxui", stage["first"], window[0])
            stage["last"] = writer.arith("minui", stage["last"], window[1])
            ends = (first_stage, writer.arith("subi", last_stage, 1))
            self._parts(stage, whole, *(writer.compare("eq", stages.counter, k) for k in ends))

    def _parts(self, stage: dict[str, str], whole: Piece, is_first: str, is_last: str) -> None:
        """
        The first stage copies the tile in, and the last one out. If their parts consist of runs,
        they copy each part beside its gates, which saves a trip to the second-level cache.
        """
        writer, qubits = self.writer, self._deposit(stage["qubits"], whole.qubits)
        parts = self._without(whole.positions, stage["qubits"])
        above = writer.arith("shli", whole.base, TILE_POSITION_BITS)
        by_parts, outer = self._has_runs(qubits), self._without(whole.qubits, qubits)
        with self._subsets(parts, (writer.index(0), "index")) as (loop, part):
            loop.following.append(self._next_subset(loop.carried[1], outer))
            first = writer.arith("addi", whole.first, self._offset(part))
            own = (writer.arith("ori", whole.base, loop.carried[1]), qubits, first, stage["qubits"])
            piece = Piece(*map(partial(self._select, by_parts), own, whole))

            def copy(inward: bool, is_end: str, end: Index) -> None:
                is_due = writer.op(f"arith.ori {by_parts}, {writer.compare('eq', part, end)} : i1")
                with writer.block(f"scf.if {self._both(is_end, is_due)}"):
                    self._copy(inward, piece)

            copy(True, is_first, 0)
            with writer.block(f"scf.if {self._part_has_work(first, stage['qubits'])}"):
                self._stage(stage, whole.first, part, above)
            copy(False, is_last, parts)

    def write(self) -> str:
        writer = self.writer
        tile, spread, fixed, _, scratch_length, entries, matrix_rows = writer.scalars[:7]
        origin = writer.arith("muli", writer.group_id(), scratch_length)
        each, runs = self._count(spread), self._count(self._without(tile, COTANGENT | RUN - 1))
        start, stop = writer.share(writer.arith("muli", each, entries))
        with writer.loop(start, stop, carried=[(self._deposit(start, spread), "index")]) as tiles:
            self.entry = writer.arith("divui", tiles.counter, each)
            self.first_word = writer.arith("muli", self.entry, matrix_rows, 8)
            base = writer.arith("ori", tiles.carried[0], fixed)
            tiles.following = [self._next_subset(tiles.carried[0], spread)]
            with writer.block(f"scf.if {self._tile_has_work(base, tile)}"):
                entry = writer.arith("divui", writer.arith("addi", tiles.counter, 1), each)
                ahead = writer.arith("muli", entry, self.size)
                self._aim_prefetch(writer.arith("addi", ahead, *tiles.following, fixed), 0, runs)
                self._tile(origin, base)
        return writer.finish({STATE, *range(_TABLE + 1, self.buffers)})
