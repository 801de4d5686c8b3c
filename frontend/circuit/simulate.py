"""Runs, samples or lowers a circuit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from samebits.frontend.array import Array, asarray
from samebits.frontend.charts.api import Counts
from samebits.frontend.circuit.blocks import require_closed
from samebits.frontend.circuit.circuit import Circuit, whole_number
from samebits.frontend.circuit.nodes import (
    applied,
    matrices_of,
    start_and_gates,
    state_type,
)
from samebits.frontend.circuit.state import State, settled
from samebits.frontend.circuit.storage import first_dynamic
from samebits.frontend.graph import caller, count_uses, list_graph
from samebits.ir.errors import MismatchError, OutOfRangeError, TraceError, UnsupportedError
from samebits.ir.float_mode import default_float_mode
from samebits.ir.table import MAX_QUBITS
from samebits.ir.types import U8, Data
from samebits.runtime.allowance import require_shots
from samebits.runtime.devices import device_name
from samebits.runtime.evidence import checking
from samebits.runtime.placement import fastest

if TYPE_CHECKING:
    from samebits.frontend.dynamic.shots import Shots
    from samebits.passes.pipeline import Pipeline
    from samebits.runtime.lowering import Lowered

# Shots are drawn in batches, so that counting them takes little memory.
_SHOTS_AT_ONCE = 1 << 20
# Of one run of a loop, in one shot.
MAX_TRIPS = 100_000


def basis_index(initial: Any) -> int | None:
    return int(initial) if isinstance(initial, int | np.integer) else None


def is_dynamic_from(circuit: Circuit, format: str, initial: Any, optimize: int) -> bool:
    state_type(circuit, format, optimize)
    require_closed(circuit)
    return first_dynamic(circuit.storage, basis_index(initial)) is not None


def _placed(circuit: Circuit, format: str, device: str | None, initial: Any) -> tuple[Any, Any]:
    """The device that was asked for, and the initial state on it. The state must fit there."""
    state = state_type(circuit, format, 0)
    given = initial.words if isinstance(initial, State) else initial
    if isinstance(initial, State) and len(given) != 1 << initial.num_qubits:
        hint = "give the comm= that made it"
        raise TraceError("this rank holds only a share of the state", where=caller(), hint=hint)
    if device is not None:
        device = device_name(device)
    elif isinstance(given, Array):
        device = given.node.device
    if state.nbytes > 1 << 20:
        what = f"a state of {circuit.num_qubits} qubits in {format}"
        fastest(device_name(device), state.nbytes, what)
    return device, asarray(given, device=device) if isinstance(given, Array) else initial


def shots_of(
    circuit: Circuit,
    format: str,
    device: str | None,
    initial: Any,
    optimize: int,
    seed: int,
    max_trips: int,
    comm: Any = None,
) -> Shots:
    """Of a dynamic circuit."""
    from samebits.frontend.dynamic.shots import Shots
    from samebits.frontend.dynamic.states import States
    from samebits.frontend.dynamic.tally import Tally

    if comm is not None:
        from samebits.frontend.sharded import calls

        return calls.shots_of(circuit, format, device, initial, optimize, seed, max_trips, comm)
    state_type(circuit, format, optimize)
    require_closed(circuit)
    device, initial = _placed(circuit, format, device, initial)
    if any(isinstance(x, Array) and x.node.trace for x in (initial, *circuit.storage.params)):
        raise UnsupportedError(
            "a dynamic circuit cannot have traced angles or a traced initial state",
            where=caller(),
            hint="its outcomes are decided on the host, so run it outside compile, vmap and grad",
        )

    def start() -> Array:
        return simulate(Circuit(circuit.num_qubits), format, device, initial).words

    seed = whole_number(seed, "the seed", limit=1 << 64)
    max_trips = whole_number(max_trips, "max_trips")
    states = States(circuit, device, optimize, Tally())
    return Shots(circuit, states, start, basis_index(initial), seed, max_trips)


@default_float_mode
def simulate(
    circuit: Circuit,
    format: str = "q30",
    device: str | None = None,
    initial: Any = 0,
    optimize: int = 0,
    *,
    check: str | None = None,
    seed: int | None = None,
    shot: int = 0,
    max_trips: int = MAX_TRIPS,
    comm: Any = None,
) -> State:
    """
    The state after the circuit's gates. Final measurements are left out.

    `initial` is a basis index, an earlier result, or an array of words. A dynamic circuit needs a
    `seed`, and gives the last state of that `shot` of `sample`. With `comm`, an mpi4py
    communicator, every rank makes this call and holds one share of the state.

    >>> simulate(Circuit(1).h(0)).words.tolist()
    [[759250125, 0], [759250125, 0]]
    """
    if comm is not None:
        from samebits.frontend.sharded import calls

        options = (optimize, check, seed, shot, max_trips)
        return calls.simulate(circuit, format, device, initial, *options, comm)
    state = state_type(circuit, format, optimize)
    require_closed(circuit)
    shot = whole_number(shot, "the shot", limit=1 << 63)
    if seed is not None:
        seed = whole_number(seed, "the seed", limit=1 << 64)
        if is_dynamic_from(circuit, format, initial, optimize):
            with checking(check):
                runs = shots_of(circuit, format, device, initial, optimize, seed, max_trips)
                return runs.last_state(shot)
    device, initial = _placed(circuit, format, device, initial)
    first, gates = start_and_gates(circuit, state, initial)

    matrices = matrices_of(circuit)
    matrices.device = device
    try:
        with checking(check):
            result = applied(first, settled(Array(matrices)).node, gates, optimize)
            return State(settled(Array(result)))
    except (OutOfRangeError, MismatchError) as error:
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

    found = np.array(list(outcomes), "<i8").view(U8).reshape(-1, 8)
    # Each character of a key is a column here: a qubit's digit, a zero, or a space.
    digits = np.unpackbits(found, axis=1, count=circuit.num_qubits + 2, bitorder="little")
    digits += np.uint8(ord("0"))
    digits[:, -2:] = ord("0"), ord(" ")
    columns: list[int] = []
    for number, width in enumerate(widths):
        first = len(columns) - number
        columns += [*(sources.get(bit, -2) for bit in range(first, first + width)), -1]
    text, length = digits.take(columns[-2::-1], axis=1).tobytes().decode(), len(columns) - 1
    keys = [text[start : start + length] for start in range(0, len(text), length)]
    return dict(sorted(zip(keys, outcomes.values())))


@contextmanager
def _together(comm: Any) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Gives a check that all ranks have the same facts. One process needs neither."""
    if comm is None:
        yield lambda facts: None
        return
    from samebits.runtime.ranks.mpi import join

    group, _ = join(comm, where := caller())
    with group.together():
        yield lambda facts: group.require_same(facts, where)


@default_float_mode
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
    max_trips: int = MAX_TRIPS,
    comm: Any = None,
) -> dict[str, int]:
    """
    How often each outcome came up. With no measurements, every qubit is measured.

    With `comm`, an mpi4py communicator, every rank makes this call and gets all the counts.

    >>> sample(Circuit(3).x(0), shots=10)
    {'001': 10}
    """
    with _together(comm) as require_same, checking(check):
        shots = require_shots(whole_number(shots, "shots"), caller())
        seed = whole_number(seed, "the seed", limit=1 << 64)
        require_same({"the call": "sample", "shots": shots, "seed": seed})
        if is_dynamic_from(circuit, format, initial, optimize):
            runs = shots_of(circuit, format, device, initial, optimize, seed, max_trips, comm)
            return Counts(runs.counts(shots))
        state = simulate(circuit, format, device, initial, optimize, comm=comm)
        return Counts(count_outcomes(circuit, state, shots, seed))


@default_float_mode
def measured_bits(
    circuit: Circuit, shots: int, seed: int, format: str, device: str | None, optimize: int = 0
) -> Data:
    """The shots of `sample` in order: a row for each, with a column for each classical bit."""
    require_shots(shots, caller())
    if circuit.is_dynamic:
        runs = shots_of(circuit, format, device, 0, optimize, seed, MAX_TRIPS)
        return runs.bits(shots, circuit.num_clbits)
    bits = np.zeros((shots, circuit.num_clbits), U8)
    indices = np.asarray(simulate(circuit, format, device, 0, optimize).sample(shots, seed))
    for event in circuit.storage.events:
        if event.bit is not None:
            bits[:, event.bit] = indices >> event.qubit & 1
    return bits


@default_float_mode
def lower(
    circuit: Circuit,
    target: str = "cpu",
    format: str = "q30",
    *,
    optimize: int = 0,
    pipeline: Pipeline | None = None,
) -> Lowered:
    """
    Every stage of the compiler for this circuit. It needs no device.

    For a dynamic circuit it shows, side by side, the programs that its shots choose among.
    """
    from samebits.frontend.compile import check_pipeline
    from samebits.frontend.modules import to_module
    from samebits.runtime.lowering import inspect

    check_pipeline(pipeline)
    state = state_type(circuit, format, optimize)
    circuit.constant_params()
    if circuit.num_qubits <= MAX_QUBITS and circuit.is_dynamic:
        from samebits.frontend.dynamic.lowering import programs_of

        results = programs_of(circuit, state, optimize)
    else:
        first, gates = start_and_gates(circuit, state, 0)
        results = [applied(first, matrices_of(circuit), gates, optimize)]
    listing, _ = list_graph(results, count_uses(results))
    return inspect(to_module(listing), target, pipeline)
