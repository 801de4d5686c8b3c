"""A circuit's gates as they finally apply: after the recipe, and with their matrices at hand."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from samebits.ir import ops
from samebits.ir.float_mode import default_float_mode
from samebits.ir.table import GateTable
from samebits.ir.types import ArrayType, Data, DType
from samebits.ir.value import EagerBuilder, Value


@dataclass(frozen=True)
class FinalGates:
    """`matrices` has eight float64 for each row of `table`. `host_work` is for the evidence."""

    table: GateTable
    matrices: Data
    host_work: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.table)

    def part(self, start: int, stop: int) -> "FinalGates":
        rows = slice(start, stop)
        return FinalGates(self.table.rows(rows), self.matrices[rows], self.host_work)


class _UpToTheState(EagerBuilder):
    """Computes what a recipe hands to `circuit.apply`, and keeps that in place of applying it."""

    gates: FinalGates

    def record(self, op: ops.OpDef, operands: Sequence[Value], params: dict[str, Any]) -> Value:
        if op is not ops.APPLY:
            return super().record(op, operands, params)
        table = params["gates"]
        matrices = np.ascontiguousarray(operands[1].handle[: len(table)])
        self.gates = FinalGates(table, matrices, ("the matrices of the recipe's gates",))
        return operands[0]


@default_float_mode
def final_gates(table: GateTable, matrices: Data, word: DType, optimize: int) -> FinalGates:
    if not optimize:
        return FinalGates(table, matrices[: len(table)])
    builder = _UpToTheState()
    state = Value(builder, None, ArrayType((1 << table.qubits, 2), word))
    builder.apply(ops.OPTIMIZED, state, builder.wrap(matrices), gates=table, recipe=int(optimize))
    return builder.gates
