"""`simulate` and `sample` with `comm=`. Everything, even a check of arguments, is done together."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from blake3 import blake3

from samebits.frontend.array import Array, asarray
from samebits.frontend.circuit.blocks import require_closed
from samebits.frontend.circuit.circuit import Circuit, whole_number
from samebits.frontend.circuit.encoding import encode
from samebits.frontend.circuit.nodes import matrices_of, state_type
from samebits.frontend.circuit.simulate import basis_index, is_dynamic_from
from samebits.frontend.circuit.state import State, settled
from samebits.frontend.circuit.storage import require_static
from samebits.frontend.dynamic.shots import Shots
from samebits.frontend.evaluate import buffer_of
from samebits.frontend.graph import caller
from samebits.frontend.sharded.chunks import from_pieces
from samebits.frontend.sharded.dynamic import ShardedStates
from samebits.frontend.sharded.gates import FinalGates, final_gates
from samebits.frontend.sharded.shares import Job, Shares, count_shares
from samebits.frontend.sharded.state import ShardedState
from samebits.frontend.tracing import ENTERED
from samebits.ir.errors import OutOfRangeError, TooLargeError, TraceError, UnsupportedError
from samebits.ir.table import MAX_QUBITS
from samebits.ir.types import I32, U8, ArrayType, Data
from samebits.runtime.device import CHUNK_BYTES
from samebits.runtime.evidence import LEVEL, checking
from samebits.runtime.machine import describe_bytes
from samebits.runtime.ranks.group import Group
from samebits.runtime.ranks.mpi import join
from samebits.runtime.ranks.nodes import Node, device_for


def shares_for(
    circuit: Circuit,
    format: str,
    device: str | None,
    optimize: int,
    joined: tuple[Group, Node],
    **facts: Any,
) -> Shares:
    """Once the ranks are found to agree on the circuit, its options and the other `facts`."""
    whole, (group, node) = state_type(circuit, format, optimize), joined
    qubits = circuit.num_qubits
    require_closed(circuit)
    if ENTERED.get():
        hint = "ranks meet on the host, so call it outside compile, vmap and grad"
        raise UnsupportedError(
            "a simulation with comm= cannot be traced", where=caller(), hint=hint
        )
    if group.size > 1:
        own = {"the circuit's digest": blake3(encode(circuit)).hexdigest(8), "format": format}
        group.require_same(
            own | {"optimize": int(optimize), "check": LEVEL.get()} | facts, caller()
        )
    if qubits > MAX_QUBITS:
        raise TooLargeError(
            f"{qubits} qubits need {describe_bytes(whole.nbytes)}",
            hint=f"samebits runs at most {MAX_QUBITS}",
        )
    count = count_shares(1 << qubits, group.size)
    what = f"{'a share of ' * (count > 1)}a state of {qubits} qubits in {format}"
    shares = Shares(group, whole, device_for(device, node, whole.nbytes // count, what))
    # No rank takes its memory before all have seen that there is enough.
    group.gather(None)
    return shares


def gates_of(circuit: Circuit, shares: Shares, optimize: int, initial: int | None) -> FinalGates:
    table = circuit.storage.table(circuit.num_qubits)
    require_static(circuit.storage, table, initial)
    node = matrices_of(circuit)
    node.device = shares.device
    return final_gates(table, np.asarray(settled(Array(node))), shares.type.dtype, optimize)


def _checked_pieces(words: Array | Data, rows: range) -> Iterator[Data]:
    size = 2 * words.dtype.itemsize
    for start in range(rows.start, rows.stop, CHUNK_BYTES // size):
        stop = min(start + CHUNK_BYTES // size, rows.stop)
        if isinstance(words, Array):
            piece = buffer_of(words.node).read(start * size, stop * size).view(words.dtype)
        else:
            piece = words[start:stop].reshape(-1)
        if words.dtype != I32 and not np.isfinite(piece).all():
            raise OutOfRangeError("a word of the initial state is not finite", where=caller())
        # Adding zero turns -0.0 into 0.0.
        yield (piece + 0).view(U8)


def _given_share(shares: Shares, initial: Any) -> Array:
    """A copy of this rank's words, from those or from the whole state's, which may be a memmap."""
    words = initial.words if isinstance(initial, State) else initial
    if not isinstance(words, np.ndarray):
        words = asarray(words, None if hasattr(words, "dtype") else shares.type.dtype)
    given = ArrayType(words.shape, words.dtype)
    if isinstance(initial, ShardedState):
        fits = (initial.shares.whole, initial.rows) == (shares.whole, shares.rows)
    else:
        fits = given == shares.whole or (given == shares.type and not isinstance(initial, State))
    if not fits:
        raise TraceError(
            f"the initial state must be a {shares.whole}, or this rank's {shares.type} of one, "
            f"got {initial if isinstance(initial, State) else f'a {given}'}",
            where=caller(),
            hint="give a basis index, an earlier result of the same ranks and format, or words",
        )
    rows = range(len(words)) if len(words) == len(shares.rows) else shares.rows
    return from_pieces(shares.type, shares.device, _checked_pieces(words, rows))


def _start_of(shares: Shares, initial: Any) -> int | None:
    if basis_index(initial) is None:
        return None
    return whole_number(initial, "the initial basis state", limit=shares.whole.shape[0])


def _after(circuit: Circuit, shares: Shares, optimize: int, initial: Any) -> Array:
    start = _start_of(shares, initial)
    job = Job(shares, gates_of(circuit, shares, optimize, start), start)
    return job.run(_given_share(shares, initial) if start is None else None)


def _device_of(device: str | None, initial: Any) -> str | None:
    words = initial.words if isinstance(initial, State) else initial
    return words.node.device if device is None and isinstance(words, Array) else device


def shots_of(
    circuit: Circuit,
    format: str,
    device: str | None,
    initial: Any,
    optimize: int,
    seed: int,
    max_trips: int,
    comm: Any,
) -> Shots:
    """Use the result inside `group.together()`."""
    group, node = joined = join(comm, caller())
    with group.together():
        seed = whole_number(seed, "the seed", limit=1 << 64)
        max_trips = whole_number(max_trips, "max_trips")
        facts = {"initial": basis_index(initial), "seed": seed, "max_trips": max_trips}
        shares = shares_for(circuit, format, _device_of(device, initial), optimize, joined, **facts)
        states, empty = ShardedStates(circuit, shares, node, optimize), Circuit(circuit.num_qubits)
        first = _start_of(shares, initial)
        return Shots(
            circuit, states, lambda: _after(empty, shares, 0, initial), first, seed, max_trips
        )


def simulate(
    circuit: Circuit,
    format: str,
    device: str | None,
    initial: Any,
    optimize: int,
    check: str | None,
    seed: int | None,
    shot: int,
    max_trips: int,
    comm: Any,
) -> State:
    group, _ = joined = join(comm, caller())
    with group.together(), checking(check):
        shot = whole_number(shot, "the shot", limit=1 << 63)
        seed = None if seed is None else whole_number(seed, "the seed", limit=1 << 64)
        group.require_same({"the call": "simulate", "seed": seed, "shot": shot}, caller())
        if seed is not None and is_dynamic_from(circuit, format, initial, optimize):
            runs = shots_of(circuit, format, device, initial, optimize, seed, max_trips, comm)
            return runs.last_state(shot)
        device = _device_of(device, initial)
        shares = shares_for(circuit, format, device, optimize, joined, initial=basis_index(initial))
        return ShardedState(_after(circuit, shares, optimize, initial), shares)
