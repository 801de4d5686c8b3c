"""
What real ranks run for test_mpi.py: `mpiexec -n 4 python -m tests.mpi_cases CASE [ARGUMENT ...]`.

Starting a rank takes a second, so one launch does many things.
"""

import json
import os
import platform
import signal
import sys

import numpy as np

import samebits as sb
from samebits.runtime import machine
from tests.helpers import QASM3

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
    from samebits.runtime.ranks.mpi import join

    # A message of the caller's own, under way all the while, must not be taken for one of ours.
    pending = world.irecv(source=(world.rank + 1) % world.size)
    every = join(world)[0].gather(results(world, device, int(qubits)))
    world.send("own", (world.rank - 1) % world.size)
    assert pending.wait() == "own"
    assert machine.processors() <= max(os.cpu_count() // world.size, 1)
    if world.size == 2:
        for _ in range(3):
            comm = world.Dup()
            assert sb.sample(sb.Circuit(2).x(1), 3, device=device, comm=comm) == {"10": 3}
            comm.Free()
    if world.rank == 0:
        print(json.dumps(every))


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

    sb.simulate(sb.Circuit(2), device="interpreter", comm=world)
    if world.rank == world.size - 1:
        if how == "raises":
            raise ValueError("a mistake of the script's own")
        if how == "exits":
            sys.exit(4)
        exchange.Editor.chunk = die
    if how == "raises":
        world.Barrier()
    sb.simulate(mixed(7), device="interpreter", comm=world)
    print("finished")


if __name__ == "__main__":
    from mpi4py import MPI

    {"agree": agree, "cards": on_made_up_cards, "fail": fail}[sys.argv[1]](
        MPI.COMM_WORLD, *sys.argv[2:]
    )
