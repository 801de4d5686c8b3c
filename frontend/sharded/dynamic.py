"""What a shot can do to a state in shares. Every rank walks the same tree of outcomes."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any

import numpy as np

from samebits.frontend.array import Array
from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.state import State
from samebits.frontend.dynamic.programs import COLLAPSE
from samebits.frontend.dynamic.states import States, rescaling
from samebits.frontend.sharded import readout
from samebits.frontend.sharded.gates import final_gates
from samebits.frontend.sharded.shares import Job, Shares
from samebits.frontend.sharded.state import ShardedState
from samebits.ir.table import GateTable
from samebits.ir.types import F64, I64, Data
from samebits.runtime.evidence import Evidence
from samebits.runtime.ranks.nodes import Node

_REMEMBERED_JOBS = 2048


class ShardedStates(States):
    """Between its calls, every qubit is at its own position."""

    def __init__(self, circuit: Circuit, shares: Shares, node: Node, optimize: int):
        self._shares, self._node = shares, node
        self._job = lru_cache(_REMEMBERED_JOBS)(self._new_job)
        super().__init__(circuit, shares.device, optimize, shares.tally)
        self.group = shares.everyone

    def call(self, program: Hashable, function: Callable[[], Any]) -> Any:
        """The first state's programs have counted themselves."""
        return function() if program == "start" else self._shares.call(program, function)

    def evidence(self) -> Evidence:
        return self._shares.evidence()

    def as_result(self, state: Array) -> State:
        return ShardedState(state, self._shares)

    def may_wait(self, spare: int) -> int:
        is_small = self._shares.type.nbytes <= 1 << 20
        return int(min(self.group.gather(spare if is_small else spare // self._node.ranks)))

    def _new_job(self, matrices: bytes, table: bytes, optimize: int) -> Job:
        words, word = np.frombuffer(matrices, F64).reshape(-1, 8), self._shares.type.dtype
        gates = final_gates(GateTable.from_bytes(table), words, word, optimize)
        return Job(self._shares, gates, None)

    def _after_gates(
        self, state: Array, what: Hashable, operands: tuple[Array, bytes], optimize: int
    ) -> Array:
        return self._job(np.asarray(operands[0]).tobytes(), operands[1], optimize).run(state)

    def halves(self, state: Array, qubit: int) -> tuple[int, int]:
        return readout.halves(self._shares, state, qubit)

    def collapse(self, state: Array, qubit: int, outcome: int, weight: int) -> Array:
        mask, kept = 1 << qubit, outcome << qubit
        if qubit >= self._shares.local:
            # Under an empty mask, every index has 0 and none has 1.
            mask, kept = 0, int(self._shares.rows.start & mask != kept)
        scalars = np.array(mask, I64), np.array(kept, I64), rescaling(weight)
        result: Array = self.call("collapse", lambda: COLLAPSE(state, *scalars))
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
        return readout.sample(self._shares, state, draws())
