"""Runs, samples or lowers a circuit."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from samebits.frontend.array import Array, asarray
from samebits.frontend.circuit.circuit import Circuit, whole_number
from samebits.frontend.circuit.nodes import matrices_of, start_and_gates, state_type
from samebits.frontend.circuit.state import State, settled
from samebits.frontend.graph import count_uses, list_graph, record
from samebits.ir import ops
from samebits.ir.errors import OutOfRangeError
from samebits.ir.types import I64
from samebits.runtime.devices import device_name
from samebits.runtime.evidence import checking
from samebits.runtime.placement import fastest

if TYPE_CHECKING:
    from samebits.passes.pipeline import Pipeline
    from samebits.runtime.lowering import Lowered

# Shots are drawn in batches, so that counting them takes little memory.
_SHOTS_AT_ONCE = 1 << 20


def simulate(
    circuit: Circuit,
    format: str = "q30",
    device: str | None = None,
    initial: Any = 0,
    optimize: int = 0,
    *,
    check: str | None = None,
) -> State:
    """
    The state after the circuit's gates. Final measurements are left out.

    `initial` is a basis index, an earlier result, or an array of words.

    >>> simulate(Circuit(1).h(0)).words.tolist()
    [[759250125, 0], [759250125, 0]]
    """
    state = state_type(circuit, format, optimize)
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
    first, gates = start_and_gates(circuit, state, initial)

    matrices = matrices_of(circuit)
    matrices.device = device
    try:
        with checking(check):
            result = record(ops.APPLY, first, settled(Array(matrices)).node, gates=gates)
            return State(settled(Array(result)))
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
    *,
    check: str | None = None,
) -> dict[str, int]:
    """
    How often each outcome came up. With no measurements, every qubit is measured.

    >>> sample(Circuit(3).x(0), shots=10)
    {'001': 10}
    """
    whole_number(shots, "shots")
    whole_number(seed, "the seed", limit=1 << 64)
    with checking(check):
        state = simulate(circuit, format, device, initial, optimize)
        return count_outcomes(circuit, state, shots, seed)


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

    first, gates = start_and_gates(circuit, state_type(circuit, format, optimize), 0)
    circuit.constant_params()
    result = record(ops.APPLY, first, matrices_of(circuit), gates=gates)
    listing, _ = list_graph([result], count_uses([result]))
    return inspect(to_module(listing), target, pipeline)
