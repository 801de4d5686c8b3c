"""What emitters share: how a kernel's slots map to buffers, and the form of their output."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from samebits.ir.dialects.array import CheckOp
from samebits.ir.dialects.kernel import UNTIED, GridOp, SweepOp
from samebits.ir.plan import Plan
from samebits.ir.types import I64, Data

# Stands for a kernel's name, which is the digest of its text, so equal kernels are built once.
NAME = "KERNEL_NAME"


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


class Grid(NamedTuple):
    scalars: tuple[int, ...]
    groups: int
    threads: int = 1
    scratch: int = 0


class SweepCode(NamedTuple):
    """
    The kernel takes the state, the words and `table`. There is a grid for each sweep.

    A grid's scalars end with a range of the table's stages and a range of its instructions, so
    that a spot check can run part of a sweep. `marks` has the stage and the first instruction of
    each step of the plan, and one more row for the end.
    """

    text: str
    table: bytes
    grids: list[Grid]
    marks: Data


class Emitter(Protocol):
    def grid_kernel(self, op: GridOp) -> tuple[str, Grid]:
        """The grid's scalars end with the op's own."""

    def sweep_kernel(self, op: SweepOp) -> SweepCode: ...

    def unit(self, kernels: Sequence[str]) -> str:
        """One source file with these kernels."""


class Bindings:
    """A kernel's buffers: its operands, its untied results, and last the status of its checks."""

    def __init__(self, op: GridOp):
        self.kernel = op
        self.of_slot = list(range(len(op.operands)))
        self.count = len(op.operands)
        for tie in op.ties:
            self.of_slot.append(self.count if tie == UNTIED else tie)
            self.count += tie == UNTIED
        self.written = set(self.of_slot[len(op.operands) :])
        self.checks = [inner for inner in op.body.walk() if isinstance(inner, CheckOp)]
        self.status = self.count
        if self.checks:
            self.written.add(self.status)
            self.count += 1


# A position names an amplitude within a sweep. Its low bits are the index within the tile, and
# above them comes the whole index of the tile's first amplitude.
TILE_POSITION_BITS = 16


def pack_bits(masks: Data, selectors: Data) -> Data:
    """Keeps the bits of each mask that its selector has, and closes the gaps between them."""
    packed = np.zeros(len(masks), I64)
    for bit in range(int(np.bitwise_or.reduce(masks & selectors, initial=0)).bit_length()):
        rank = np.bitwise_count(selectors & (1 << bit) - 1).astype(I64)
        packed |= ((masks & selectors) >> bit & 1) << rank
    return packed


class Positions(NamedTuple):
    """A plan's masks of qubits, as masks of position bits."""

    stages: Data
    targets: Data
    controls: Data

    @staticmethod
    def of(plan: Plan) -> "Positions":
        def convert(masks: Data, tiles: Data) -> Data:
            return np.asarray(pack_bits(masks, tiles) | (masks & ~tiles) << TILE_POSITION_BITS)

        stage_tiles = plan.sweeps["qubits"][plan.sweep_of_stage]
        step_tiles = stage_tiles[plan.stage_of_step]
        return Positions(
            convert(plan.stages["qubits"], stage_tiles),
            convert(plan.steps["target"], step_tiles),
            convert(plan.steps["controls"], step_tiles),
        )
