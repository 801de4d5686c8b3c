"""Replays gates on only those amplitudes that a few outputs depend on."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from samebits.ir.gates import CODES, KINDS, Form
from samebits.ir.reference import circuits
from samebits.ir.table import GateTable, bits_of
from samebits.ir.types import I64, U8, Data, DType
from samebits.runtime import costs

_MIXES = [kind.form >= Form.FLIP for kind in KINDS]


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


def confined(gates: GateTable, qubits: int, anchor: int) -> GateTable | None:
    """The gates as they act on `cube(anchor, qubits)`, unless one of them does not."""
    numbers, rows = bits_of(qubits), list(zip(gates.targets.tolist(), gates.controls.tolist()))
    if any(controls & ~qubits & ~anchor or target not in numbers for target, controls in rows):
        return None
    targets = [numbers.index(target) for target, _ in rows]
    masks = [sum(1 << numbers.index(bit) for bit in bits_of(mask & qubits)) for _, mask in rows]
    return GateTable(len(numbers), gates.kinds, np.array(targets, U8), np.array(masks, I64))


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
        self._gates, self._anchor = gates, anchor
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
            rows = slice(unit.start, unit.stop)
            gates = self._gates.rows(rows)
            acting = np.flatnonzero(gates.controls & ~present & ~self._anchor == 0)
            if (own := confined(gates.rows(acting), present, self._anchor)) is not None:
                state = circuits.apply(state, matrices[rows][acting], gates=own)
            if not unit.live >> target & 1:
                halves = state.reshape(-1, 2, 1 << (present & (1 << target) - 1).bit_count(), 2)
                state = halves[:, self._anchor >> target & 1].reshape(-1, 2)
                present ^= 1 << target
        return state.reshape(-1)
