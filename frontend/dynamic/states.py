"""
What a shot can do to its state.

A state is overwritten if its `Array` is the only one, so whoever keeps a state hands on `shared`.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from samebits.frontend.array import Array
from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.nodes import matrices_of
from samebits.frontend.circuit.state import State, settled
from samebits.frontend.circuit.storage import row_on
from samebits.frontend.dynamic import programs
from samebits.frontend.dynamic.plan import Stretch
from samebits.frontend.dynamic.tally import Tally
from samebits.frontend.evaluate import leaf
from samebits.ir.errors import MismatchError, OutOfRangeError, Place
from samebits.ir.formats import WEIGHT_BITS, bad_weight
from samebits.ir.gates import CODES
from samebits.ir.reference.scalars import mulhi
from samebits.ir.table import GateTable
from samebits.ir.types import F64, I64, U64, Data
from samebits.runtime.evidence import Evidence
from samebits.runtime.ranks.group import Group

# Small states come back again and again, after resets and in loops, so their results are kept.
_LARGEST_REMEMBERED = 4096
_MOST_REMEMBERED = 2048
# Up to this size, reading the weights takes less time than a program for each number of shots.
_ALWAYS_READ = 1 << 16
# Reading the weights of this many amplitudes takes as long as a device takes to sample one shot.
_AMPLITUDES_FOR_A_SHOT = 16
_HOST_WORK = "the classical program, and the draws and scale factors of measurements"


def shared(state: Array) -> Array:
    return Array(state.node)


def part_of(gates: GateTable, stretch: Stretch) -> GateTable:
    part = slice(stretch.start, stretch.stop)
    return GateTable(gates.qubits, gates.kinds[part], gates.targets[part], gates.controls[part])


def padded_rows(gates: int) -> int:
    """A power of two, so that stretches share their kernels."""
    return 1 << max(gates - 1, 15).bit_length()


def require_weight(total: int) -> None:
    if not 0 < total < 1 << 63:
        raise bad_weight()


def running_sums(weights: Data) -> tuple[Data, int]:
    """With their total, or else some number from 2^63 up."""
    running = np.cumsum(weights)
    # A sum of numbers below 2^63 cannot wrap without first reaching that.
    return running, max(int(weights.max()), int(running.max()))


def rescaling(weight: int) -> Data:
    """Conversion, division and the root are each correctly rounded on every host."""
    return np.array(math.sqrt(2.0**WEIGHT_BITS / float(weight)))


def renumber(error: OutOfRangeError | MismatchError, gate: int, place: Place | None) -> None:
    error.message = error.message.replace(f"gate {error.gate}", f"gate {gate}", 1)
    error.gate, error.args, error.where = gate, (error.message,), place


class States:
    def __init__(self, circuit: Circuit, device: str | None, optimize: int, tally: Tally):
        self._optimize = optimize
        self.group = Group()
        self.tally = tally
        self.tally.host_work[_HOST_WORK] = None
        self._device = device
        self._gates = circuit.storage.table(circuit.num_qubits)
        self._matrices = self._matrices_of(circuit)
        self._stretches: dict[Stretch, tuple[Array, bytes]] = {}
        self._single_gates: dict[Hashable, Array] = {}
        self._remembered: dict[Hashable, Any] = {}

    def call(self, program: Hashable, function: Callable[[], Any]) -> Any:
        return self.tally.call(program, function)

    def _matrices_of(self, circuit: Circuit) -> Data:
        node = matrices_of(circuit)
        node.device = self._device
        return np.asarray(self.call(("matrices", node.type), lambda: settled(Array(node))))

    def _run(self, state: Array, what: Hashable, program: Hashable, call: Callable[[], Any]) -> Any:
        key = None
        if state.node.type.nbytes <= _LARGEST_REMEMBERED:
            key = what, np.asarray(state).tobytes()
        if (result := self._remembered.get(key)) is None:
            result = self.call(program, call)
            if key is not None:
                if len(self._remembered) >= _MOST_REMEMBERED:
                    self._remembered.clear()
                self._remembered[key] = result
        return shared(result) if key is not None and isinstance(result, Array) else result

    def evidence(self) -> Evidence:
        return self.tally.total()

    def as_result(self, state: Array) -> State:
        state.node.evidence = self.evidence()
        return State(state)

    def may_wait(self, spare: int) -> int:
        """How many states may wait, if there is room for that many."""
        return spare

    def _after_gates(
        self, state: Array, what: Hashable, operands: tuple[Array, bytes], optimize: int
    ) -> Array:
        result: Array = self._run(
            state, what, operands[1], lambda: programs.APPLY.get()(state, *operands, optimize)
        )
        return result

    def _apply(
        self,
        state: Array,
        what: Hashable,
        operands: tuple[Array, bytes],
        first: int,
        place: Place | None,
        optimize: int = 0,
    ) -> Array:
        """Errors count gates as the circuit has them, from `first`."""
        try:
            return self._after_gates(state, what, operands, optimize)
        except (OutOfRangeError, MismatchError) as error:
            if (own := error.gate) is not None:
                renumber(error, first + own, place or self._gates.place(first + own))
            raise

    def stretch(self, state: Array, stretch: Stretch) -> Array:
        if stretch not in self._stretches:
            table = part_of(self._gates, stretch)
            matrices = np.zeros((padded_rows(len(table)), 8), F64)
            matrices[: len(table)] = self._matrices[stretch.start : stretch.stop]
            self._stretches[stretch] = Array(leaf(matrices, self._device)), table.to_bytes()
        return self._apply(
            state, stretch, self._stretches[stretch], stretch.start, None, self._optimize
        )

    def gate(
        self,
        state: Array,
        kind: int,
        qubits: Sequence[int],
        angles: Sequence[float],
        first: int,
        place: Place,
    ) -> Array:
        alone = Circuit(self._gates.qubits)
        alone.storage.add([row_on(kind, qubits, angles)], place.file, place.line)
        if (key := (kind, np.array(angles, F64).tobytes())) not in self._single_gates:
            if len(self._single_gates) >= _MOST_REMEMBERED:
                self._single_gates.clear()
            self._single_gates[key] = Array(leaf(self._matrices_of(alone), self._device))
        table = alone.storage.table(alone.num_qubits).to_bytes()
        return self._apply(state, (key, table), (self._single_gates[key], table), first, place)

    def flip(self, state: Array, qubit: int, place: Place) -> Array:
        return self.gate(state, CODES["x"], [qubit], [], 0, place)

    def halves(self, state: Array, qubit: int) -> tuple[int, int]:
        """The weights where the qubit is 0, and where it is 1."""
        mask = np.array(1 << qubit, I64)
        sums = self._run(state, qubit, "halves", lambda: programs.HALVES(state, mask))
        zeros, ones = (int(np.asarray(half)) for half in sums)
        require_weight(zeros + ones)
        return zeros, ones

    def collapse(self, state: Array, qubit: int, outcome: int, weight: int) -> Array:
        factor = rescaling(weight)
        mask, kept = np.array(1 << qubit, I64), np.array(outcome << qubit, I64)
        result: Array = self._run(
            state,
            (qubit, outcome),
            "collapse",
            lambda: programs.COLLAPSE(state, mask, kept, factor),
        )
        return result

    def sample(
        self,
        state: Array,
        seed: int,
        batch: range,
        shots: Data,
        draw: int,
        draws: Callable[[], Data],
    ) -> Data:
        """A basis index for each of these shots of the batch. `draws` gives their numbers."""
        if len(state) > max(_ALWAYS_READ, _AMPLITUDES_FOR_A_SHOT * len(batch)):
            stream = np.array([seed, batch.start, draw], U64)
            indices = self.call("sample", lambda: programs.SAMPLE(state, stream, len(batch)))
            return np.asarray(np.asarray(indices)[shots - np.uint64(batch.start)])
        # These shots are a few among many, so the device gives only the weights.
        weights = np.asarray(
            self._run(state, "weights", "weights", lambda: programs.WEIGHTS(state))
        )
        running, total = running_sums(weights)
        require_weight(total)
        thresholds = mulhi(draws(), np.asarray(running[-1]))
        return np.searchsorted(running, thresholds, side="right")
