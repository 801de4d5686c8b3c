"""The programs of a dynamic circuit as one graph, to look at."""

from samebits.frontend.array import Array
from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.storage import Event
from samebits.frontend.dynamic import programs
from samebits.frontend.dynamic.plan import Stretch, plan_of
from samebits.frontend.dynamic.states import padded_rows, part_of
from samebits.frontend.graph import Node
from samebits.ir.types import F64, I64, ArrayType, DType


def _argument(dtype: DType, *shape: int) -> Array:
    return Array(Node(ArrayType(shape, dtype)))


def programs_of(circuit: Circuit, state: ArrayType, optimize: int) -> list[Node]:
    """The results of each distinct stretch of fixed gates, and of the programs that measure."""
    steps, gates = plan_of(circuit).steps, circuit.storage.table(circuit.num_qubits)
    words, results = Array(Node(state)), []
    for table in dict.fromkeys(part_of(gates, s) for s in steps if isinstance(s, Stretch)):
        matrices = _argument(F64, padded_rows(len(table)), 8)
        results.append(programs.apply(words, matrices, table.to_bytes(), optimize))
    if any(isinstance(step, Event) and step.qubit is not None for step in steps):
        mask = _argument(I64)
        results += programs.halves(words, mask)
        results.append(programs.collapse(words, mask, _argument(I64), _argument(F64)))
    return [result.node for result in (*results, programs.weights(words))]
