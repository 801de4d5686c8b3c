"""
Moves x gates, with any controls, into sweeps that have their target anyway.

Exact: such a gate only exchanges amplitudes, so it may pass any gate on other qubits.
"""

from collections import deque

import numpy as np

from samebits.ir.gates import CODES, Form
from samebits.ir.plan import Tiling
from samebits.ir.table import GateTable
from samebits.ir.types import Data
from samebits.passes.exact.planner import count_sweeps, steps_of

# A sweep looks past this many steps that it cannot take, for each qubit.
_LOOKAHEAD = 3


def _order(rows: list[tuple[int, int, bool]], tiling: Tiling, patience: int) -> list[int]:
    """A row has a step's need of the tile, the qubits that it touches, and whether it flips."""
    waiting, order = deque(range(len(rows))), []
    while waiting:
        tile, blocked, may_round, passed = (1 << tiling.tile_low) - 1, 0, True, list[int]()
        while waiting and len(passed) < patience:
            need, touched, flips = rows[step := waiting.popleft()]
            fits = not need & ~tile or tile.bit_count() < tiling.tile
            if fits and not touched & blocked and (flips or may_round):
                order.append(step)
                tile |= need
            else:
                passed.append(step)
                blocked |= touched
                may_round = may_round and flips
        waiting.extendleft(reversed(passed))
    return order


def gather_flips(gates: GateTable, tiling: Tiling) -> Data | None:
    """The rows in a better order, if that saves a sweep. Identities stay where they are."""
    steps, firsts = steps_of(gates)
    flips = steps["form"] == Form.FLIP
    if gates.qubits <= tiling.tile or not flips.any():
        return None
    needs = np.where(steps["form"] >= Form.FLIP, steps["target"], 0)
    touched = steps["target"] | steps["controls"]
    # Qubits have other names on the two sides of a swap that became a renaming.
    swaps = np.flatnonzero((gates.kinds == CODES["id"]) & (gates.controls != 0))
    bounds = [0, *np.unique(np.searchsorted(firsts, swaps)).tolist(), len(steps)]
    rows = list(zip(needs.tolist(), touched.tolist(), flips.tolist()))
    order = [
        first + step
        for first, last in zip(bounds, bounds[1:])
        for step in _order(rows[first:last], tiling, _LOOKAHEAD * gates.qubits)
    ]
    if count_sweeps(needs[order].tolist(), tiling) >= count_sweeps(needs.tolist(), tiling):
        return None
    present = np.flatnonzero(gates.kinds != CODES["id"])
    position = np.argsort(order)[np.searchsorted(firsts, present, side="right") - 1]
    moved = np.arange(len(gates))
    moved[present] = present[np.argsort(position, kind="stable")]
    return moved
