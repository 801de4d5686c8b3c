"""
What real ranks run for test_mpi.py: `mpiexec -n 4 python -m tests.mpi_cases CASE [ARGUMENT ...]`.

Starting a rank takes a second, so one launch does many things.
"""

import json
import os
import platform
import signal
import sys
import unittest

import numpy as np

import samebits as sb
from samebits.runtime import machine
from tests.helpers import QASM3

# Importing pytest would slow every rank.
CHECKS = unittest.TestCase()
OBSERVABLE = {"Z0 Z6": 0.5, "X6": -1.0, "Y5 X6 Z1": 0.25, "X0 Y1 Y4": 2.0, "Y6 Y0 Y3": 1.5, "I": 1}


def mixed(qubits):
    """Each kind of step, at the ranks' positions and at local ones."""
    circuit, top = sb.Circuit(qubits), qubits - 1
    for qubit in range(qubits):
        circuit.u(0.3 + qubit, 1.1 * qubit, 0.7, qubit).cp(0.4, qubit, (qubit + 3) % qubits)
    circuit.rzz(0.9, 0, top).x(top).swap(1, top - 1).crz(1.3, 2, top).ccx(0, top, top - 1)
    for qubit in range(qubits):
        circuit.rx(0.2 + qubit, qubit).cz(qubit, (qubit + 1) % qubits)
    return circuit.cx(top, top - 1).t(top).x(top - 1)


def dynamic():
    return sb.Circuit.from_qasm(
        QASM3
        + """qubit[4] q; bit[2] m; bit[4] c;
        h q[3]; ry(1.1) q[0]; cx q[3], q[2]; rx(0.8) q[2];
        m[0] = measure q[3]; reset q[2]; m[1] = measure q[0];
        if (m[0]) { h q[1]; rx(uint[2](m) * 0.6) q[3]; }
        c = measure q;"""
    )


def results(comm, device, qubits):
    """With no communicator, these are one process's."""
    circuit, found = mixed(qubits), {}
    for format in ("q30", "c64", "c128"):
        for optimize in (0, 1):
            state = sb.simulate(circuit, format, device, optimize=optimize, comm=comm)
            counts = np.unique(np.asarray(state.sample(200, seed=9)), return_counts=True)
            found[f"{format} {optimize}"] = state.digest(), [part.tolist() for part in counts]
        found[format] = float(state.expectation(OBSERVABLE)).hex()
    found["dynamic"] = sb.sample(dynamic(), 6, device=device, comm=comm)
    try:
        sb.simulate(
            mixed(qubits).gate(np.eye(2) * 1e30, 0).gate(np.eye(2) * 1e30, 6),
            "c64",
            device,
            comm=comm,
        )
    except sb.OutOfRangeError as error:
        found["range"] = error.gate
    return json.loads(json.dumps(found))


def agree(world, device, qubits):
    """Rank 0 prints every rank's results."""
    every = world.gather(results_beside_a_message(world, device, int(qubits)))
    if world.rank == 0:
        print(json.dumps(every))


def results_beside_a_message(comm, device, qubits):
    """The caller's own, under way all the while, must not be taken for one of ours."""
    pending = comm.irecv(source=(comm.rank + 1) % comm.size)
    found = results(comm, device, qubits)
    assert machine.processors() <= max(os.cpu_count() // comm.size, 1)
    comm.send("own", (comm.rank - 1) % comm.size)
    assert pending.wait() == "own"
    return found


def agree_in_parts(world):
    """Eight ranks, and then four, two and one of them at once. MPI's own waits would spin."""
    from samebits.runtime.ranks.mpi import join

    parts = [
        world.Split(colours[world.rank]) for colours in ([0] * 4 + [1, 1, 2, 3], [0] * 3 + [1] * 5)
    ]
    found = [[8, results_beside_a_message(world, "interpreter", 7)]]
    if world.rank < 7:
        found.append([parts[0].size, results(parts[0], "interpreter", 7)])
    with CHECKS.assertRaisesRegex(sb.TraceError, f"number of ranks, got {parts[1].size}"):
        sb.simulate(mixed(7), comm=parts[1])
    # A freed communicator's group ends, and no other. Two qubits are too few to divide.
    parts[0].Free()
    assert sb.sample(sb.Circuit(2).x(1), 3, device="interpreter", comm=world) == {"10": 3}
    every = join(world)[0].gather(found)
    if world.rank == 0:
        print(json.dumps([pair for pairs in every for pair in pairs]))


def on_made_up_cards(world):
    """The real driver's buffers and a card for each rank, with emulated kernels."""
    from tests import made_up_cuda as made_up

    driver = made_up.Driver()
    made_up.cuda_context._bindings = lambda: driver
    arch = made_up.emulation.ARCH_PREFIX + platform.machine()
    made_up.cuda.Target = lambda backend, _: made_up.Target(backend, arch)
    # A spot check reads with a kernel that cannot be emulated.
    with sb.checking("full"):
        state = sb.simulate(mixed(7), device="cuda", comm=world)
        agree(world, "cuda", 7)
    assert state.device == ["cuda", "cuda:1"][world.rank]
    assert state.evidence.coverage["devices"] == ["cuda", "cuda:1"]
    assert not driver.broken_rules


def fail(world, how):
    """The last rank fails while the others wait for it."""
    from samebits.frontend.sharded import exchange

    def die(*_):
        if how == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        raise MemoryError

    is_last = world.rank == world.size - 1
    if is_last and how == "early":
        raise ValueError("a mistake before the first call")
    sb.simulate(sb.Circuit(2), device="interpreter", comm=world)
    if how == "raises":
        if is_last:
            raise ValueError("a mistake of the script's own")
        world.Barrier()
    if is_last:
        exchange.Editor.chunk = die
    if how == "exits":
        # First it runs out of memory in a transfer, which ends only that communicator's group.
        with CHECKS.assertRaises(MemoryError if is_last else sb.TooLargeError):
            sb.simulate(mixed(7), device="interpreter", comm=world.Dup())
        if is_last:
            sys.exit(4)
    sb.simulate(mixed(7), device="interpreter", comm=world)
    print("finished")


if __name__ == "__main__":
    from mpi4py import MPI

    CASES = {"agree": agree, "parts": agree_in_parts, "cards": on_made_up_cards, "fail": fail}
    CASES[sys.argv[1]](MPI.COMM_WORLD, *sys.argv[2:])
