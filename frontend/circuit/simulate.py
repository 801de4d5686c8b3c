"""Turns a circuit into graph nodes, and runs or lowers them."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from samebits.frontend.array import Array, asarray
from samebits.frontend.circuit.circuit import Circuit, whole_number
from samebits.frontend.circuit.scalars import scalars_as_row
from samebits.frontend.circuit.state import State, settled
from samebits.frontend.circuit.storage import require_static
from samebits.frontend.evaluate import leaf
from samebits.frontend.graph import Node, caller, count_uses, list_graph, record
from samebits.ir import ops
from samebits.ir.errors import OutOfRangeError, TooLargeError, TraceError, UnsupportedError
from samebits.ir.formats import word_type
from samebits.ir.table import MAX_QUBITS, GateTable
from samebits.ir.types import I64, ArrayType, Data
from samebits.runtime.devices import device_name
from samebits.runtime.machine import describe_bytes
from samebits.runtime.placement import fastest

if TYPE_CHECKING:
    from samebits.passes.pipeline import Pipeline
    from samebits.runtime.lowering import Lowered

# Shots are drawn in batches, so that counting them takes little memory.
_SHOTS_AT_ONCE = 1 << 20


def _padded(column: Data, length: int) -> Node:
    return leaf(np.concatenate([column, np.zeros(length - len(column), I64)]).astype(I64))


def _matrices(circuit: Circuit) -> Node:
    """Lengths are rounded up to powers of two, so that most circuits share one program."""
    storage = circuit.storage
    rows = 1 << max(len(storage) - 1, 15).bit_length()
    values = scalars_as_row(storage.params, 1 << max(len(storage.params) + 7, rows).bit_length())
    kinds, slots = _padded(np.array(storage.kinds), rows), _padded(storage.slots(), rows)
    return record(ops.MATRICES, kinds, slots, values.node)


def _state_type(circuit: Any, format: str, optimize: int) -> ArrayType:
    if not isinstance(circuit, Circuit):
        hint = "read OpenQASM with Circuit.load or Circuit.from_qasm"
        raise TraceError(
            f"expected a Circuit, got {type(circuit).__name__}", where=caller(), hint=hint
        )
    if whole_number(optimize, "optimize"):
        raise UnsupportedError(f"there is no recipe optimize={optimize}", where=caller())
    return ArrayType((1 << circuit.num_qubits, 2), word_type(format))


def _first_state(state: ArrayType, initial: Any) -> tuple[Node, int | None]:
    """The node, and the index if it is a basis state."""
    if isinstance(initial, int | np.integer):
        index = whole_number(initial, "the initial basis state", limit=state.shape[0])
        return record(ops.BASIS, index=index, shape=state.shape, dtype=state.dtype), index
    words = initial.words if isinstance(initial, State) else initial
    words = asarray(words, None if hasattr(words, "dtype") else state.dtype)
    if words.node.type != state:
        raise TraceError(
            f"the initial state must be a {state}, got a {words.node.type}",
            where=caller(),
            hint="give a basis index, an earlier result in the same format, or its words",
        )
    return words.node, None


def _graph(circuit: Circuit, state: ArrayType, initial: Any) -> tuple[Node, GateTable]:
    """The first state and the gates."""
    if circuit.num_qubits > MAX_QUBITS:
        raise TooLargeError(f"{circuit.num_qubits} qubits need {describe_bytes(state.nbytes)}")
    first, index = _first_state(state, initial)
    gates = circuit.storage.table(circuit.num_qubits)
    require_static(circuit.storage, gates, index)
    return first, gates


def simulate(
    circuit: Circuit,
    format: str = "q30",
    device: str | None = None,
    initial: Any = 0,
    optimize: int = 0,
) -> State:
    """
    The state after the circuit's gates. Final measurements are left out.

    `initial` is a basis index, an earlier result, or an array of words.

    >>> simulate(Circuit(1).h(0)).words.tolist()
    [[759250125, 0], [759250125, 0]]
    """
    state = _state_type(circuit, format, optimize)
    given = initial.words if isinstance(initial, State) else initial
    if device is not None:
        device = device_name(device)
    elif isinstance(given, Array):
        device = given.node.device
    if state.nbytes > 1 << 20:
        what = f"a state of {circuit.num_qubits} qubits in {format}"
        fastest(device_name(device), state.nbytes, what)
    if isinstance(given, Array):
        initial = asarray(given, device=device)
    first, gates = _graph(circuit, state, initial)

    matrices = _matrices(circuit)
    matrices.device = device
    result = Array(record(ops.APPLY, first, settled(Array(matrices)).node, gates=gates))
    try:
        return State(settled(result))
    except OutOfRangeError as error:
        # The program may have been built for an equal circuit, from other lines.
        error.where = error.where if error.gate is None else gates.place(error.gate)
        raise


def count_outcomes(circuit: Circuit, state: State, shots: int, seed: int) -> dict[str, int]:
    """Keys are Qiskit's: bit 0 is last, and registers are in reverse with spaces between."""
    events = [event for event in circuit.storage.events if event.bit is not None]
    sources = {event.bit: event.qubit for event in events}
    widths = list(circuit.registers.values())
    if not events:
        sources, widths = {k: k for k in range(circuit.num_qubits)}, [circuit.num_qubits]
    mask = sum(1 << qubit for qubit in sources.values())

    outcomes: Counter[int] = Counter()
    for start in range(0, whole_number(shots, "shots"), _SHOTS_AT_ONCE):
        indices = np.asarray(state.sample_range(start, min(start + _SHOTS_AT_ONCE, shots), seed))
        found, counts = np.unique(indices & mask, return_counts=True)
        outcomes.update(dict(zip(found.tolist(), counts.tolist())))

    found = np.array(list(outcomes), I64)
    columns = np.full((len(found), sum(widths) + len(widths) - 1), ord("0"), np.uint8)
    ends = np.cumsum(widths)
    columns[:, ends[:-1] + np.arange(len(widths) - 1)] = ord(" ")
    for bit, qubit in sources.items():
        assert bit is not None
        columns[:, bit + np.searchsorted(ends, bit, side="right")] = ord("0") + (found >> qubit & 1)
    keys = (row.tobytes().decode() for row in columns[:, ::-1])
    return dict(sorted(zip(keys, outcomes.values())))


def sample(
    circuit: Circuit,
    shots: int = 1024,
    seed: int = 0,
    format: str = "q30",
    device: str | None = None,
    initial: Any = 0,
    optimize: int = 0,
) -> dict[str, int]:
    """
    How often each outcome came up. With no measurements, every qubit is measured.

    >>> sample(Circuit(3).x(0), shots=10)
    {'001': 10}
    """
    whole_number(shots, "shots")
    whole_number(seed, "the seed", limit=1 << 64)
    return count_outcomes(
        circuit, simulate(circuit, format, device, initial, optimize), shots, seed
    )


def lower(
    circuit: Circuit,
    target: str = "cpu",
    format: str = "q30",
    *,
    optimize: int = 0,
    pipeline: Pipeline | None = None,
) -> Lowered:
    """Every stage of the compiler for this circuit. It needs no device."""
    from samebits.frontend.modules import to_module
    from samebits.runtime.lowering import inspect

    first, gates = _graph(circuit, _state_type(circuit, format, optimize), 0)
    circuit.constant_params()
    result = record(ops.APPLY, first, _matrices(circuit), gates=gates)
    listing, _ = list_graph([result], count_uses([result]))
    return inspect(to_module(listing), target, pipeline)
