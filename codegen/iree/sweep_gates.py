"""The loops of a CPU's sweep kernel: one for each form of gate, and each place of its target."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

from xdsl.ir import Block

from samebits.codegen.iree.lanes import Arithmetic, Lanes
from samebits.codegen.iree.sweep_table import ACROSS_VECTORS
from samebits.codegen.iree.sweep_tiles import Amplitudes, TileKernel
from samebits.codegen.iree.writer import Index, Memory, type_name
from samebits.ir.dialects.kernel import yielded
from samebits.ir.formats import one
from samebits.ir.gates import Form
from samebits.ir.types import BOOL, I32
from samebits.passes.exact.specialize import PAIR_ROWS, ROW_WORDS

Row = Callable[[Amplitudes, Amplitudes], Amplitudes]
# From the vectors that a gate couples, their new values.
Update = Callable[[Sequence[Amplitudes]], Sequence[Amplitudes]]

_WORDS = 1


class GateKernel(TileKernel):
    """`fields` are those of an instruction in `sweep_table`."""

    # Where the words of the batch's entry begin.
    first_word: Index = 0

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

    def _words(self, fields: dict[str, str], at: Index, lanes: int = 0) -> Lanes:
        place = self.writer.arith("addi", fields["words"], self.first_word, at)
        words = self.writer.memory(_WORDS, self.word).load(place, lanes)
        return Lanes(words, self.word, None if lanes else 0)

    def _matrix(self, fields: dict[str, str], first: int = 0) -> list[list[Lanes]]:
        """The words for the amplitude whose target is 0, and for the other."""
        return [[self._words(fields, first + k) for k in order] for order in ROW_WORDS]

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

    def _choose(self, flag: Lanes, yes: Sequence[Lanes], no: Sequence[Lanes]) -> list[Lanes]:
        return [self.math.call("where", flag, a, b) for a, b in zip(yes, no)]

    def _identity(self) -> list[Lanes]:
        return [self.math.constant(units * one(self.word), self.word) for units in (1, 0, 0, 0)]

    def _pair(self, fields: dict[str, str], first: str) -> list[str]:
        return [first, self.writer.arith("addi", first, self._offset(fields["target"]))]

    def _apply(
        self, update: Update, free: str, sources: list[str], twice: bool, ends: Sequence[str] = ()
    ) -> None:
        """Updates the vectors at `sources`, and at every subset of `free` after them."""
        writer, shifts = self.writer, [self.writer.index(0)]
        if twice:
            # Two at a time halve the loop's overhead. With no free bit they are one vector, twice.
            lowest, free = self._lowest(free)
            shifts.append(self._offset(lowest))

        def views(starts: Sequence[str]) -> list[list[Memory]]:
            return [
                [self._from(self.scratch, writer.arith("addi", start, shift)) for start in starts]
                for shift in shifts
            ]

        read = views(sources)
        written = views(ends) if ends else read
        with self._offsets(free) as at:
            loaded = [[self._load(at, view) for view in group] for group in read]
            for group, own in zip(written, loaded):
                for view, new in zip(group, update(own)):
                    self._store(at, new, view)

    def _turn(self, lane: int, fields: dict[str, str], free: str, first: str) -> None:
        """A lead and its shear. The lead's exchange only decides where the results go."""
        writer, math = self.writer, self.math
        (corner, _, *flipped), (*kept, _, _) = self._matrix(fields)
        top, bottom = self._matrix(fields, 8)
        identity = self._identity()
        flips = math.call("eq", corner, identity[1], dtype=BOOL)
        words = [*self._choose(flips, flipped, kept), *identity[2:]]
        if lane == ACROSS_VECTORS:
            phase = self._row(self.bodies["diagonal"], words)
            low = self._row(self.bodies["shear"], self._choose(flips, bottom, top))
            high = self._row(self.bodies["shear"], self._choose(flips, top, bottom))

            def across(own: Sequence[Amplitudes]) -> list[Amplitudes]:
                turned = phase(own[1], own[0])
                return [low(own[0], turned), high(turned, own[0])]

            pair = self._pair(fields, first)
            ends = [self._select(flips.name, *choices) for choices in (pair[::-1], pair)]
            self._apply(across, free, pair, False, ends)
            return
        second = self._odd_lanes(1 << lane, 0)
        phase = self._row(self.bodies["diagonal"], self._choose(second, words, identity))
        shear = self._row(self.bodies["shear"], self._choose(second, bottom, top))

        def within(exchanges: bool, own: Sequence[Amplitudes]) -> list[Amplitudes]:
            turned = phase(own[0], own[0])
            partners = self._partners(turned, lane)
            return [shear(partners, turned) if exchanges else shear(turned, partners)]

        for opening, exchanges in ((f"scf.if {flips.name}", True), ("else", False)):
            with writer.block(opening):
                self._apply(partial(within, exchanges), free, [first], True)

    def _routine(
        self, form: Form, lane: int, prefix: str, fields: dict[str, str], free: str, first: str
    ) -> None:
        """One gate on the vectors at `first` and at every subset of `free` after it."""
        applies, (top, bottom) = self._controlled_lanes(fields), self._matrix(fields)

        def row(name: str, words: Sequence[Lanes]) -> Row:
            # Lanes whose controls are not set get the identity's words, which change nothing.
            idle = self._identity()
            return self._row(self.bodies[prefix + name], self._choose(applies, words, idle))

        def by_parity(name: str, bits: Index, odd: Index) -> Row:
            return row(name, self._choose(self._odd_lanes(bits, odd), bottom, top))

        def only_where_controlled(change: Row) -> Row:
            return lambda own, other: self._choose(applies, change(own, other), own)

        if form == Form.NEGATE:
            rows = [only_where_controlled(self._row(self.bodies["negate"], bottom))]
        elif form == Form.DIAGONAL:
            rows = [by_parity("diagonal", fields["parity"], fields["odd"])]
        elif form == Form.FLIP:
            flip = only_where_controlled(lambda own, other: other)
            rows = [flip] * (2 if lane == ACROSS_VECTORS else 1)
        elif lane == ACROSS_VECTORS:
            rows = [row(name, words) for name, words in zip(PAIR_ROWS[form], (top, bottom))]
        else:
            rows = [by_parity(PAIR_ROWS[form][1], 1 << lane, 0)]

        def update(own: Sequence[Amplitudes]) -> list[Amplitudes]:
            others = own[::-1] if lane == ACROSS_VECTORS else [self._partners(own[0], lane)]
            return [change(mine, other) for change, mine, other in zip(rows, own, others)]

        twice = len(rows) == 1 or form < Form.REAL_CORNER
        self._apply(update, free, self._pair(fields, first)[: len(rows)], twice)

    def _diagonals(
        self, prefix: str, gates: Sequence[dict[str, str]], free: str, first: str
    ) -> None:
        rows = []
        for fields in gates:
            top, bottom = self._matrix(fields)
            words = self._choose(self._odd_lanes(fields["parity"], fields["odd"]), bottom, top)
            rows.append(self._row(self.bodies[prefix + "diagonal"], words))

        def update(own: Sequence[Amplitudes]) -> list[Amplitudes]:
            return [reduce(lambda parts, row: row(parts, parts), rows, own[0])]

        self._apply(update, free, [first], True)

    def _partners(self, own: Amplitudes, lane: int) -> Amplitudes:
        picks, vector = [k ^ 1 << lane for k in range(self.lanes)], type_name(self.work, self.lanes)
        return [Lanes(self.writer.shuffle(x.name, x.name, picks, vector), self.work) for x in own]
