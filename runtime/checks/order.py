"""
One scan of a plan: do its sweeps hold each gate of the circuit once, and in a legal order?

An order is legal if the gates that round keep theirs, and so do any two gates that share a qubit.
"""

from dataclasses import dataclass, replace

import numpy as np

from samebits.ir.gates import CODES, Form
from samebits.ir.plan import FIRST_OVERLAP, TURN, Plan
from samebits.ir.table import GateTable
from samebits.ir.types import I64, U8, Data

_EXACT = [CODES[name] for name in ("x", "y", "z", "s", "sdg")]


@dataclass(frozen=True)
class Executed:
    """The gates that a plan's steps stand for. Step s has those from `starts[s]`."""

    gates: GateTable
    rows: Data
    starts: Data

    def between(self, first: int, last: int) -> tuple[GateTable, Data]:
        """The gates of these steps, and their rows."""
        span = slice(self.starts[first], self.starts[last])
        return self.gates.rows(span), self.rows[span]


def executed(plan: Plan) -> Executed:
    """`rows` are their numbers in the plan's table. Qubits are those that the steps name."""
    steps, table = plan.steps, plan.gates
    has_parity = (steps["form"] == Form.DIAGONAL) & (np.bitwise_count(steps["target"]) == 2)
    counts = 1 + 2 * has_parity + (steps["form"] == TURN) - (steps["form"] >= FIRST_OVERLAP)
    starts = np.concatenate([[0], np.cumsum(counts)]).astype(I64)
    step = np.repeat(np.arange(len(steps)), counts)
    offset = np.arange(len(step)) - starts[step] - has_parity[step]
    rows = np.clip(steps["gate"][step] + offset, 0, max(len(table) - 1, 0))
    gates = table.rows(rows)

    is_cx = has_parity[step] & (offset != 0)
    masks, controls = steps["target"][step], steps["controls"][step]
    targets = np.where(
        has_parity[step], masks & 1 << table.targets[steps["gate"]][step].astype(I64), masks
    )
    return Executed(
        replace(
            gates,
            kinds=np.where(is_cx, CODES["x"], gates.kinds).astype(U8),
            targets=np.bitwise_count(targets - 1).astype(U8),
            controls=np.where(is_cx, masks ^ targets, controls),
        ),
        rows,
        starts,
    )


def _renamed_swaps(table: GateTable, circuit: GateTable) -> Data:
    """A swap that became a renaming leaves its three rows behind, as identities."""
    left = (table.kinds == CODES["id"]) & (table.controls != 0)
    if len(table) == len(circuit):
        left &= circuit.kinds != CODES["id"]
    rows = np.flatnonzero(left)
    return rows[: len(rows) // 3 * 3].reshape(-1, 3)


def _with_swaps(run: Executed, table: GateTable, swaps: Data) -> tuple[GateTable, Data, Data]:
    """The gates on the circuit's own qubits, their rows, and where its qubits lie at the start."""
    places, frames = list(range(table.qubits)), []
    for a, b in table.targets[swaps[::-1, :2]].tolist():
        frames.append(places.copy())
        places[a], places[b] = places[b], places[a]
    if not frames:
        return run.gates, run.rows, np.array(places)
    names = np.argsort(np.array([places, *frames[::-1]]), axis=1)
    frame = np.searchsorted(swaps[:, 0], run.rows)
    controls = np.zeros(len(frame), I64)
    for place in range(table.qubits):
        controls |= (run.gates.controls >> place & 1) << names[frame, place]
    swapped = swaps.reshape(-1)
    at = np.searchsorted(np.maximum.accumulate(run.rows), swapped)
    gates = GateTable(
        table.qubits,
        np.insert(run.gates.kinds, at, CODES["x"]),
        np.insert(names[frame, run.gates.targets], at, table.targets[swapped]).astype(U8),
        np.insert(controls, at, table.controls[swapped]),
    )
    return gates, np.insert(run.rows, at, swapped), np.array(places)


def _records(gates: GateTable, matrices: Data) -> Data:
    """A row of integers for each gate. The sign of a zero word changes nothing."""
    records = np.empty((len(gates), 10), I64)
    records[:, 0] = gates.kinds.astype(I64) << 8 | gates.targets
    records[:, 1], records[:, 2:] = gates.controls, (matrices + 0.0).view(I64)
    return records


def _first_unequal(wanted: Data, found: Data) -> int | None:
    shared = min(len(wanted), len(found))
    if (differs := (wanted[:shared] != found[:shared]).any(axis=1)).any():
        return int(differs.argmax())
    return None if len(wanted) == len(found) else shared


def scan(
    circuit: GateTable, matrices: Data, plan: Plan, run: Executed, planned_matrices: Data
) -> tuple[int | None, Data]:
    """The first gate that is missing, altered or out of place, and where each qubit first lies."""
    gates, rows, places = _with_swaps(run, plan.gates, _renamed_swaps(plan.gates, circuit))
    numbers = np.flatnonzero(circuit.kinds != CODES["id"])
    wanted = circuit.rows(numbers)
    if wanted == gates and np.array_equal(rows, numbers) and matrices is planned_matrices:
        return None, places

    records = _records(wanted, matrices[numbers]), _records(gates, planned_matrices[rows])
    if _first_unequal(*records) is None:
        return None, places
    touched = [table.controls | 1 << table.targets.astype(I64) for table in (wanted, gates)]
    subsets = [[~np.isin(table.kinds, _EXACT) for table in (wanted, gates)]]
    subsets += [[mask >> qubit & 1 == 1 for mask in touched] for qubit in range(circuit.qubits)]
    faults: list[int] = []
    for ours, theirs in subsets:
        if (at := _first_unequal(records[0][ours], records[1][theirs])) is not None:
            faults += numbers[ours][at : at + 1].tolist() or [max(len(circuit) - 1, 0)]
    return min(faults, default=None), places
