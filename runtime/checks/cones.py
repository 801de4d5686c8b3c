"""Replays gates on only those amplitudes that a few outputs depend on."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from samebits.ir.gates import CODES, KINDS, Form
from samebits.ir.reference import circuits
from samebits.ir.table import GateTable
from samebits.ir.types import I64, U8, Data, DType
from samebits.runtime import costs

_MIXES = [kind.form >= Form.FLIP for kind in KINDS]


def bits_of(mask: int) -> list[int]:
    return [bit for bit in range(mask.bit_length()) if mask >> bit & 1]


def cube(anchor: int, qubits: int) -> Data:
    """
    The indices that differ from `anchor` only in `qubits`, in order.

    >>> cube(0b1010, 0b0110).tolist()
    [8, 10, 12, 14]
    """
    indices = np.array([anchor & ~qubits], I64)
    for bit in bits_of(qubits):
        indices = np.concatenate([indices, indices | 1 << bit])
    return indices


def words_of(amplitudes: Data) -> Data:
    return np.asarray(2 * amplitudes[:, None] + (0, 1)).reshape(-1)


def rows_of(gates: GateTable, rows: slice | Data) -> GateTable:
    columns = (gates.kinds[rows], gates.targets[rows], gates.controls[rows])
    origins = None if gates.origins is None else gates.origins[rows]
    return GateTable(gates.qubits, *columns, origins, gates.files)


@dataclass(frozen=True)
class _Unit:
    """The gates from `start` to `stop` share a target. After them, only `live` qubits matter."""

    start: int
    stop: int
    live: int


class Cone:
    """The outputs are `cube(anchor, watched)`, and the inputs `cube(anchor, self.needed)`."""

    def __init__(self, gates: GateTable, anchor: int, watched: int):
        self._rows = list(zip(*(c.tolist() for c in (gates.kinds, gates.targets, gates.controls))))
        self._anchor = anchor
        self._units: list[_Unit] = []
        self.needed = watched
        for start, stop in self._backwards():
            kind, target, controls = self._rows[start]
            is_idle = stop - start == 1 and controls & ~self.needed & ~anchor
            if kind != CODES["id"] and not is_idle:
                self._units.append(_Unit(start, stop, self.needed))
                self.needed |= (stop - start == 1 and _MIXES[kind]) << target

    def _backwards(self) -> Iterator[tuple[int, int]]:
        """A diagonal between two equal flips of its target mixes nothing, so they go together."""
        rows, stop = self._rows, len(self._rows)
        while stop:
            last = rows[stop - 1]
            together = stop >= 3 and last[0] == CODES["x"] and rows[stop - 3] == last
            together = together and rows[stop - 2][1] == last[1] and not _MIXES[rows[stop - 2][0]]
            start = stop - (3 if together else 1)
            yield start, stop
            stop = start

    def seconds(self, word: DType) -> float:
        return sum(
            (unit.stop - unit.start) * costs.gate_seconds(word, 2 << unit.live.bit_count())
            for unit in self._units
        )

    def replay(self, words: Data, matrices: Data) -> Data:
        state, present = words.reshape(-1, 2), self.needed
        for unit in reversed(self._units):
            target = self._rows[unit.start][1]
            if not present >> target & 1:
                # The other half cannot reach the outputs, so it may be anything.
                halves = state.reshape(-1, 1, 1 << (present & (1 << target) - 1).bit_count(), 2)
                state = np.repeat(halves, 2, axis=1).reshape(-1, 2)
                present |= 1 << target
            state = self._apply(state, present, unit, matrices)
            if not unit.live >> target & 1:
                halves = state.reshape(-1, 2, 1 << (present & (1 << target) - 1).bit_count(), 2)
                state = halves[:, self._anchor >> target & 1].reshape(-1, 2)
                present ^= 1 << target
        return state.reshape(-1)

    def _apply(self, state: Data, present: int, unit: _Unit, matrices: Data) -> Data:
        qubits = bits_of(present)
        numbers, kinds, targets, masks = [], [], [], []
        for number in range(unit.start, unit.stop):
            kind, target, controls = self._rows[number]
            if not controls & ~present & ~self._anchor:
                numbers.append(number)
                kinds.append(kind)
                targets.append(qubits.index(target))
                masks.append(sum(1 << qubits.index(q) for q in bits_of(controls & present)))
        table = GateTable(len(qubits), np.array(kinds, U8), np.array(targets, U8), np.array(masks))
        return circuits.apply(state, matrices[numbers], gates=table)
