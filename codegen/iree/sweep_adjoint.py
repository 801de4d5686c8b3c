"""`kernel.adjoint` for a CPU: the sweep kernel, with the cotangent as its tile's upper half."""

from samebits.codegen.iree.lanes import Arithmetic, Lanes
from samebits.codegen.iree.sweep import SweepKernel
from samebits.codegen.iree.sweep_table import ACROSS_VECTORS, overlap_routines, routines
from samebits.codegen.iree.sweep_tiles import Piece
from samebits.codegen.iree.writer import type_name
from samebits.codegen.sweep_plans import DOTS
from samebits.ir.gates import Overlap
from samebits.ir.types import BOOL, I64

_STATE, _COTANGENT, _SUMS = 0, 3, 4


class AdjointKernel(SweepKernel):
    buffers = 6
    states = (_STATE, _COTANGENT)

    def _tile_has_work(self, base: str, tile: str) -> str:
        return self.writer.constant(True, BOOL)

    def _half(self) -> str:
        """The bit of a position that tells the cotangent from the state."""
        return self.writer.arith("shrui", self._count(self.writer.scalars[0]), 1)

    def _copy(self, inward: bool, piece: Piece, buffer: int = _STATE) -> None:
        piece = piece._replace(positions=self._without(piece.positions, self._half()))
        upper = self.writer.arith("addi", piece.first, self._offset(self._half()))
        super()._copy(inward, piece, _STATE)
        super()._copy(inward, piece._replace(first=upper), _COTANGENT)

    def _cases(self, fields: dict[str, str], free: str, first: str, is_small: str | None) -> None:
        super()._cases(fields, free, first, is_small)
        gates = len(routines(self.lane_bits, self.has_turns))
        for number, (overlap, lane) in enumerate(overlap_routines(self.lane_bits), gates):
            with self.writer.block(f"case {number}"):
                self._add(self._overlap(overlap, lane, fields, free, first), fields)
                self.writer.line("scf.yield")

    def _overlap(
        self, overlap: Overlap, lane: int, fields: dict[str, str], free: str, first: str
    ) -> Lanes:
        """Lane by lane, the sum over the vectors at `first` and every subset of `free` after it."""
        writer, half = self.writer, self._half()
        left = writer.arith("addi", first, self._offset(half))
        # An instruction's vectors all have the same value of a target outside the lanes.
        is_set = writer.arith("andi", fields["want"], fields["target"])
        right = writer.arith("subi", first, self._offset(is_set), self._offset(is_set))
        right = writer.arith("addi", right, self._offset(fields["target"]))
        zeros = (writer.constant(0, I64, self.lanes), type_name(I64, self.lanes))
        with self._subsets(self._without(free, half), zeros) as (loop, bits):
            offset = self._offset(bits)
            own, other = (self._load(writer.arith("addi", at, offset)) for at in (left, right))
            other = other if lane == ACROSS_VECTORS else self._partners(other, lane)
            math = Arithmetic(writer, self.lanes)
            (product,) = math.evaluate(self.bodies[DOTS[overlap]], [*own, *other])
            loop.following.append(math.call("add", Lanes(loop.carried[1], I64), product).name)
        return Lanes(loop.results[1], I64)

    def _add(self, totals: Lanes, fields: dict[str, str]) -> None:
        writer, math = self.writer, self.math
        shards, length = writer.scalars[7:9]
        shard = writer.arith("remui", writer.group_id(), shards)
        shard = writer.arith("addi", writer.arith("muli", self.entry, shards), shard)
        first = writer.arith("addi", writer.arith("muli", shard, length), fields["words"])
        zero, sums = math.constant(0, I64), writer.memory(_SUMS, I64)
        totals = math.call("where", self._controlled_lanes(fields), totals, zero)
        odd = self._odd_lanes(fields["parity"], fields["odd"])
        for bit, choices in enumerate(((zero, totals), (totals, zero))):
            part, vector = math.call("where", odd, *choices).name, type_name(I64, self.lanes)
            total = writer.op(f"vector.reduction <add>, {part} : {vector} into i64")
            place = sums.at(writer.arith("addi", first, bit))
            writer.op(f"memref.atomic_rmw addi {total}, {place} : (i64, {sums.memref}) -> i64")
