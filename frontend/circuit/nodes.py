"""Turns a circuit's gates and its first state into graph nodes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from samebits.frontend.array import Array, asarray
from samebits.frontend.circuit.circuit import Circuit, whole_number
from samebits.frontend.circuit.scalars import positions_of_arrays, scalars_as_row
from samebits.frontend.circuit.state import State
from samebits.frontend.circuit.storage import Storage, require_static
from samebits.frontend.evaluate import leaf
from samebits.frontend.graph import Node, caller, record
from samebits.frontend.numpy import maps, views
from samebits.frontend.numpy.promotion import cast
from samebits.ir import ops
from samebits.ir.circuit_types import RECIPES
from samebits.ir.errors import TooLargeError, TraceError, UnsupportedError
from samebits.ir.formats import one, word_type
from samebits.ir.gates import CODES, UNITARY_TOLERANCE, gaps_from_unitary
from samebits.ir.table import MAX_QUBITS, GateTable
from samebits.ir.types import F64, I64, INTEGERS, ArrayType, Data
from samebits.runtime.machine import describe_bytes


def _padded(column: Data, length: int) -> Node:
    return leaf(np.concatenate([column, np.zeros(length - len(column), I64)]).astype(I64))


def matrices_of(circuit: Circuit) -> Node:
    """
    Lengths are rounded up to powers of two, so that most circuits share one program.

    With traced angles, a circuit has a program of its own anyway, and a batch would pay for that.
    """
    storage = circuit.storage
    rows = 1 << max(len(storage) - 1, 15).bit_length()
    length = 1 << max(len(storage.params) + 7, rows).bit_length()
    if positions_of_arrays(storage.params):
        rows, length = len(storage), len(storage.params) + 8
    values = scalars_as_row(storage.params, length)
    kinds, slots = _padded(np.array(storage.kinds), rows), _padded(storage.slots(), rows)
    return record(ops.MATRICES, kinds, slots, values.node)


def state_type(circuit: Any, format: str, optimize: int) -> ArrayType:
    if not isinstance(circuit, Circuit):
        hint = "read OpenQASM with Circuit.load or Circuit.from_qasm"
        raise TraceError(
            f"expected a Circuit, got {type(circuit).__name__}", where=caller(), hint=hint
        )
    if whole_number(optimize, "optimize") not in (0, *RECIPES):
        hint = (
            f"the recipes are {', '.join(map(str, RECIPES))}, and 0 leaves the circuit as written"
        )
        raise UnsupportedError(f"there is no recipe optimize={optimize}", where=caller(), hint=hint)
    return ArrayType((1 << circuit.num_qubits, 2), word_type(format))


def applied(state: Node, matrices: Node, gates: GateTable, optimize: int) -> Node:
    if optimize:
        return record(ops.OPTIMIZED, state, matrices, gates=gates, recipe=int(optimize))
    return record(ops.APPLY, state, matrices, gates=gates)


def _traced_basis(state: ArrayType, index: Array) -> Node:
    last = state.shape[0] - 1
    index = cast(index, I64)
    message = f"the initial basis state must be from 0 to {last}, got {{}}"
    index = maps.checked(index, (index >= 0) & (index <= last), message, "bounds")
    words = (views.literal(word, state.dtype) for word in (one(state.dtype), 0))
    return maps.apply("where", views.iota(*state.shape) == 2 * index, *words).node


def _first_state(state: ArrayType, initial: Any) -> tuple[Node, int | None]:
    """The node, and the index if it is a basis state."""
    if isinstance(initial, int | np.integer):
        index = whole_number(initial, "the initial basis state", limit=state.shape[0])
        return record(ops.BASIS, index=index, shape=state.shape, dtype=state.dtype), index
    words = initial.words if isinstance(initial, State) else initial
    words = asarray(words, None if hasattr(words, "dtype") else state.dtype)
    if words.node.trace is not None and not words.shape and words.dtype in INTEGERS:
        return _traced_basis(state, words), None
    if words.node.type != state:
        raise TraceError(
            f"the initial state must be a {state}, got a {words.node.type}",
            where=caller(),
            hint="give a basis index, an earlier result in the same format, or its words",
        )
    return words.node, None


def _with_gradient_facts(gates: GateTable, storage: Storage) -> GateTable:
    traced, raw = (
        positions_of_arrays(storage.params),
        np.flatnonzero(gates.kinds == CODES["matrix"]),
    )
    if not traced and not raw.size:
        return gates
    slots, varying = storage.slots(), np.zeros(len(gates), bool)
    varying[np.searchsorted(slots, traced, side="right") - 1] = True
    # Nothing is known of a traced matrix, so it does not count as unitary.
    values = np.array([np.nan if isinstance(x, Array) else x for x in storage.params], F64)
    with np.errstate(all="ignore"):
        gaps = np.abs(gaps_from_unitary([values[slots[raw] + k] for k in range(8)]))
    others = raw[~(gaps <= UNITARY_TOLERANCE).all(axis=0)]
    return replace(gates, varying=varying.tobytes(), not_unitary=next(iter(others.tolist()), None))


def start_and_gates(circuit: Circuit, state: ArrayType, initial: Any) -> tuple[Node, GateTable]:
    """The first state and the gates."""
    if circuit.num_qubits > MAX_QUBITS:
        raise TooLargeError(f"{circuit.num_qubits} qubits need {describe_bytes(state.nbytes)}")
    first, index = _first_state(state, initial)
    gates = circuit.storage.table(circuit.num_qubits)
    require_static(circuit.storage, gates, index)
    return first, _with_gradient_facts(gates, circuit.storage)
