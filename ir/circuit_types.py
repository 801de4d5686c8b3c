"""The type rules of the circuit ops. A state's leading axes, if it has any, are its batch."""

from samebits.ir.formats import FORMATS
from samebits.ir.gates import Overlap
from samebits.ir.rules import require
from samebits.ir.table import GateTable
from samebits.ir.types import F64, FLOATS, I64, U64, ArrayType, DType, Shape

RECIPES = (1,)


def is_state(array: ArrayType) -> bool:
    shape = array.shape
    has_rows = len(shape) >= 2 and shape[-1] == 2 and shape[-2].bit_count() == 1
    return has_rows and array.dtype in FORMATS.values()


def batch_of(state: ArrayType) -> Shape:
    require(is_state(state) and state.size > 0, f"a {state} is not a state")
    return state.shape[:-2]


def basis(*, index: int, shape: Shape, dtype: DType) -> ArrayType:
    state = ArrayType(shape, dtype)
    batch_of(state)
    require(0 <= index < shape[-2], f"there is no basis state {index} among {shape[-2]}")
    return state


def matrices(kinds: ArrayType, slots: ArrayType, values: ArrayType) -> ArrayType:
    require(kinds == slots == ArrayType(kinds.shape[:1], I64), "kinds and slots are int64 rows")
    require(len(values.shape) >= 1 and values.dtype == F64, "parameters are rows of float64")
    return ArrayType((*values.shape[:-1], *kinds.shape, 8), F64)


def apply(state: ArrayType, matrices: ArrayType, *, gates: GateTable) -> ArrayType:
    batch, shape = batch_of(state), matrices.shape
    require(state.shape[-2] == 1 << gates.qubits, f"a {state} has not {gates.qubits} qubits")
    require(
        matrices.dtype == F64 and len(shape) >= 2 and shape[-1] == 8 and shape[-2] >= len(gates),
        f"a {matrices} does not hold {len(gates)} matrices",
    )
    require(shape[:-2] in ((), batch), f"a {matrices} and a {state} are of different batches")
    return state


def optimized(state: ArrayType, matrices: ArrayType, *, gates: GateTable, recipe: int) -> ArrayType:
    require(recipe in RECIPES, f"there is no recipe {recipe}")
    return apply(state, matrices, gates=gates)


def sample(state: ArrayType, stream: ArrayType, *, shape: Shape) -> ArrayType:
    batch = batch_of(state)
    is_stream = stream.dtype == U64 and stream.shape in ((3,), (*batch, 3))
    require(is_stream, "a stream is three uint64")
    require(len(shape) > 0 and shape[:-1] == batch, f"a {state} has no shots of shape {shape}")
    return ArrayType(shape, I64)


def expect(state: ArrayType, paulis: ArrayType) -> ArrayType:
    batch = batch_of(state)
    require(paulis.dtype == I64 and paulis.shape[1:] == (2,), "a Pauli string is two int64")
    return ArrayType((*batch, paulis.shape[0]), F64)


def _require_floats(state: ArrayType) -> None:
    require(state.dtype in FLOATS, f"a {state} has no cotangent")


def pauli_sum(state: ArrayType, paulis: ArrayType, weights: ArrayType) -> ArrayType:
    _require_floats(state)
    require(weights == expect(state, paulis), f"a {weights} is not a weight for each string")
    return state


def state_cotangent(cotangent: ArrayType, matrices: ArrayType, *, gates: GateTable) -> ArrayType:
    _require_floats(cotangent)
    return apply(cotangent, matrices, gates=gates)


def overlaps(
    state: ArrayType, cotangent: ArrayType, matrices: ArrayType, *, gates: GateTable, marked: bytes
) -> ArrayType:
    fits = state == state_cotangent(cotangent, matrices, gates=gates)
    require(fits, f"a {cotangent} is not the cotangent of a {state}")
    require(len(marked) == len(gates) and 1 in marked, "each gate has a mark, and one is set")
    return ArrayType((*batch_of(state), len(gates), len(Overlap), 2), I64)


def matrix_cotangents(
    state: ArrayType, cotangent: ArrayType, matrices: ArrayType, *, gates: GateTable, marked: bytes
) -> ArrayType:
    overlaps(state, cotangent, matrices, gates=gates, marked=marked)
    return ArrayType((*batch_of(state), *matrices.shape[-2:]), F64)


def angle_cotangents(
    kinds: ArrayType, slots: ArrayType, values: ArrayType, cotangent: ArrayType
) -> ArrayType:
    require(cotangent == matrices(kinds, slots, values), f"a {cotangent} does not fit")
    return values
