"""
A plan: a circuit's gates, in order, cut into sweeps over the state and stages within a tile.

A sweep loads each tile of the state once. A stage works on a part of the tile that is smaller
still: a thread's registers, or the first-level cache. Only targets have to lie in the tile and
the stage. Controls and diagonal gates may sit on any qubit.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from blake3 import blake3

from samebits.ir.gates import Form
from samebits.ir.table import GateTable
from samebits.ir.types import Data

# One piece of arithmetic, with the words of `gate`. For the diagonal forms, `target` is a mask
# whose parity picks the entry; for the others it is the target qubit's bit.
STEP = np.dtype([(name, "<i8") for name in ("form", "gate", "target", "controls")])
# A step of this form does a recipe's `lead` gate and the `shear` after it. The lead multiplies the
# amplitude whose target is 1 by a phase, and if its word 0 is 0, then exchanges the two. The phase
# is in its words 6 and 7, or else in 2 and 3, and the others of those four are 0.
TURN = len(Form)
# In an adjoint plan, a step whose form is this plus a `gates.Overlap` changes nothing, and sums
# that overlap for `gate`. The parity under `target` picks one of its two sums. For
# `cx; diagonal; cx` it comes before all three, and the parity stands for the first cx.
FIRST_OVERLAP = TURN + 1
STAGE = np.dtype([(name, "<i8") for name in ("first_step", "qubits")])
# Tiles take every value of the qubits in `spread`. The other qubits outside the tile have the bits
# of `fixed`, because all other amplitudes are known to be zero.
SWEEP = np.dtype(
    [(name, "<i8") for name in ("first_stage", "first_gate", "qubits", "spread", "fixed")]
)


class Tiling(NamedTuple):
    """
    Counts of qubits. Every tile has the lowest `tile_low`, and every stage `stage_low`.

    `turns` is 1 if the kernel can do a step of the form `TURN`.
    """

    tile: int
    tile_low: int
    stage: int
    stage_low: int
    turns: int = 0


@dataclass(frozen=True, eq=False)
class Plan:
    """`gates` is the circuit after renaming, with `id` in place of the swaps that that removed."""

    gates: GateTable
    steps: Data
    stages: Data
    sweeps: Data

    def __len__(self) -> int:
        return len(self.sweeps)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plan) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    @cached_property
    def digest(self) -> str:
        return blake3(self.to_bytes()).hexdigest()

    @property
    def stage_of_step(self) -> Data:
        return _owners(self.stages["first_step"], len(self.steps))

    @property
    def step_bounds(self) -> list[int]:
        """Where each sweep's steps start, and where the last one's end."""
        return [*self.stages["first_step"][self.sweeps["first_stage"]].tolist(), len(self.steps)]

    @property
    def sweep_of_stage(self) -> Data:
        return _owners(self.sweeps["first_stage"], len(self.stages))

    def to_bytes(self) -> bytes:
        tables = (self.steps, self.stages, self.sweeps)
        counts = np.array([len(table) for table in tables], "<i8")
        return b"".join(part.tobytes() for part in (counts, *tables)) + self.gates.to_bytes()

    @staticmethod
    def from_bytes(data: bytes) -> "Plan":
        tables, offset = [], 24
        for count, dtype in zip(np.frombuffer(data, "<i8", 3).tolist(), (STEP, STAGE, SWEEP)):
            tables.append(np.frombuffer(data, dtype, count, offset))
            offset += count * dtype.itemsize
        return Plan(GateTable.from_bytes(data[offset:]), *tables)


def _owners(firsts: Data, total: int) -> Data:
    return np.repeat(np.arange(len(firsts)), np.diff(firsts, append=total))
