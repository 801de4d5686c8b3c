"""The shots of a dynamic circuit: their bits, their counts, and the last state of one."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from samebits.frontend.array import Array
from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.state import State
from samebits.frontend.dynamic.plan import plan_of
from samebits.frontend.dynamic.states import States
from samebits.frontend.dynamic.tree import Branch, Walk
from samebits.ir.types import U8, U64, Data
from samebits.runtime.evidence import Evidence
from samebits.runtime.progress import counting_shots

# Shots run in batches, so that their bits take little memory.
_SHOTS_AT_ONCE = 1 << 20
_BITS_AT_ONCE = 1 << 27


def unpacked(records: Data, count: int) -> Data:
    """A column of zeros and ones for each of the first bits of rows of uint64."""
    data = np.ascontiguousarray(records, "<u8").view(U8)
    return np.unpackbits(data, axis=1, count=count, bitorder="little")


def _keys(records: Data, widths: Sequence[int]) -> list[str]:
    digits = (unpacked(records, sum(widths)) + np.uint8(ord("0")))[:, ::-1]
    digits = np.insert(digits, np.cumsum(widths[::-1])[:-1], ord(" "), axis=1)
    lines = np.insert(digits, digits.shape[1], ord("\n"), axis=1)
    return lines.tobytes().decode().splitlines()


def _distinct(records: Data) -> tuple[Data, Data]:
    """The rows in ascending order, and how often each occurs."""
    if records.shape[1] == 1:
        found, counts = np.unique(records, return_counts=True)
        return found[:, None], counts
    found, counts = np.unique(records[:, ::-1], return_counts=True, axis=0)
    return found[:, ::-1], counts


class Shots:
    """`start` makes the first state. `initial` is its basis index, if it has one."""

    def __init__(
        self,
        circuit: Circuit,
        states: States,
        start: Callable[[], Array],
        initial: int | None,
        seed: int,
        max_trips: int,
    ):
        self._started = time.perf_counter() - states.tally.seconds
        self._plan, self._states, self._seed = plan_of(circuit), states, seed
        self.group = states.group
        self._words = -(-sum(self._plan.widths) // 64)
        dirty = -1 if initial is None else initial
        self._walk = Walk(self._plan, self._states, start, dirty, seed, max_trips)

    @property
    def evidence(self) -> Evidence:
        """Of all that has run so far."""
        return self._states.evidence()

    @property
    def host_seconds(self) -> float:
        """Since this was made, outside the programs."""
        return time.perf_counter() - self._started - self._states.tally.seconds

    def last_state(self, shot: int) -> State:
        words = next(self._walk.leaves(np.array([shot], U64))).state
        assert words is not None
        return self._states.as_result(words)

    def _read_out(self, leaf: Branch, batch: range, records: Data, indices: Data) -> Data:
        """Fills the leaf's rows with its bits and its last sample, and gives those rows."""
        plan, rows = self._plan, (leaf.shots - np.uint64(batch.start)).astype(np.intp)
        bits = leaf.memory.bits & ~sum(1 << bit for bit in plan.final)
        records[rows] = np.frombuffer(bits.to_bytes(8 * self._words, "little"), "<u8")
        if plan.final:
            assert leaf.state is not None
            draws = partial(leaf.take_draw, self._seed)
            indices[rows] = self._states.sample(
                leaf.state, self._seed, batch, leaf.shots, leaf.draw, draws
            )
        return rows

    def _with_final_bits(self, records: Data, indices: Data) -> Data:
        # Bits that are as far from their qubits move together.
        masks: Counter[tuple[int, int]] = Counter()
        for bit, qubit in self._plan.final.items():
            masks[bit // 64, bit % 64 - qubit] |= 1 << qubit
        for (word, distance), mask in masks.items():
            chosen = indices & np.uint64(mask)
            records[:, word] |= chosen << distance if distance > 0 else chosen >> -distance
        return records

    def _batch(self, batch: range, advance: Callable[[int], None]) -> Data:
        records, indices = np.zeros((len(batch), self._words), U64), np.zeros(len(batch), U64)
        done = batch.start
        for leaf in self._walk.leaves(np.arange(batch.start, batch.stop, dtype=U64)):
            advance(done := done + len(self._read_out(leaf, batch, records, indices)))
        return self._with_final_bits(records, indices)

    def _counted(self, records: Data) -> dict[str, int]:
        found, counts = _distinct(records)
        return dict(zip(_keys(found, self._plan.widths), counts.tolist()))

    def batches(self, shots: int) -> Iterator[range]:
        size = min(_SHOTS_AT_ONCE, _BITS_AT_ONCE // 64 // self._words)
        return (range(start, min(start + size, shots)) for start in range(0, shots, size))

    def instalments(
        self, batch: range, shots: Data, pause: Callable[[int], bool]
    ) -> Iterator[tuple[Data, dict[str, int]]]:
        """
        Runs some shots of a batch. `pause` is told how many more have finished. If it says so, and
        at the end, this gives the shots that have finished since the last time, and their counts.
        """
        records, indices = np.zeros((len(batch), self._words), U64), np.zeros(len(batch), U64)
        finished, left = [], len(shots)
        for leaf in self._walk.leaves(shots):
            finished.append(self._read_out(leaf, batch, records, indices))
            left -= len(leaf.shots)
            if pause(len(leaf.shots)) or not left:
                rows, finished = np.concatenate(finished), []
                counts = self._counted(self._with_final_bits(records[rows], indices[rows]))
                yield rows + batch.start, counts

    def records(self, shots: int) -> Iterator[Data]:
        """For each batch, a row of uint64 for each shot, with bit 0 lowest in the first."""
        with counting_shots() as advance:
            for batch in self.batches(shots):
                yield self._batch(batch, lambda done: advance(done, shots))

    def bits(self, shots: int, count: int) -> Data:
        """A row for each shot, and a column for each of the circuit's `count` bits."""
        if self._plan.counts_qubits or not shots:
            return np.zeros((shots, count), U8)
        return np.concatenate([unpacked(records, count) for records in self.records(shots)])

    def counts(self, shots: int) -> dict[str, int]:
        total: dict[str, int] = {}
        for records in self.records(shots):
            more = self._counted(records)
            total = dict(sorted((Counter(total) + Counter(more)).items())) if total else more
        return total
