"""The other simulators. Each is prepared once, and gives a call that only simulates."""

import cmath
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.workloads import Gates


def qsim(gates: Gates, qubits: int, fusion: int, threads: int) -> Callable[[], Any]:
    """The call skips Cirq's translation, which is not qsim's work, and returns the amplitudes."""
    import cirq
    import qsimcirq

    def u(theta: float, phi: float, lam: float) -> Any:
        c, s = math.cos(theta / 2), math.sin(theta / 2)
        top = [c, -cmath.rect(s, lam)]
        return cirq.MatrixGate(np.array([top, [cmath.rect(s, phi), cmath.rect(c, phi + lam)]]))

    fixed = {"h": cirq.H, "cx": cirq.CNOT, "cz": cirq.CZ, "swap": cirq.SWAP}
    made = {"u": u, "rx": cirq.rx, "rz": cirq.rz, "cp": lambda angle: cirq.CZ ** (angle / math.pi)}
    # Cirq's first qubit is the highest bit.
    line = cirq.LineQubit.range(qubits)[::-1]
    circuit = qsimcirq.QSimCircuit(
        cirq.Circuit(
            (made[name](*angles) if angles else fixed[name]).on(*(line[q] for q in operands))
            for name, angles, operands in gates
        )
    )
    settings = qsimcirq.QSimOptions(
        max_fused_gate_size=fusion, cpu_threads=threads, denormals_are_zeros=True
    )
    simulator = qsimcirq.QSimSimulator(settings)
    translated, _ = circuit.translate_cirq_to_qsim(cirq.QubitOrder.DEFAULT)
    options = {**simulator.qsim_options, "c": translated, "s": 0}
    return lambda: simulator._sim_module.qsim_simulate_fullstate(options, 0).view(np.complex64)
