"""The other simulators. Each is prepared once, and gives a call that only simulates."""

import cmath
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.workloads import Gates


def to_cirq(gates: Gates, qubits: int) -> Any:
    import cirq

    def u(theta: float, phi: float, lam: float) -> Any:
        c, s = math.cos(theta / 2), math.sin(theta / 2)
        top = [c, -cmath.rect(s, lam)]
        return cirq.MatrixGate(np.array([top, [cmath.rect(s, phi), cmath.rect(c, phi + lam)]]))

    fixed = {"h": cirq.H, "x": cirq.X, "sx": cirq.X**0.5, "cx": cirq.CNOT, "cz": cirq.CZ}
    fixed |= {"swap": cirq.SWAP, "ccx": cirq.CCX, "cswap": cirq.CSWAP}
    made = {"u": u, "rx": cirq.rx, "ry": cirq.ry, "rz": cirq.rz}
    made["cp"] = lambda angle: cirq.CZ ** (angle / math.pi)
    # Cirq's first qubit is the highest bit.
    line = cirq.LineQubit.range(qubits)[::-1]
    used = {qubit for _, _, operands in gates for qubit in operands}
    return cirq.Circuit(
        *(cirq.I(line[qubit]) for qubit in range(qubits) if qubit not in used),
        *(
            (made[name](*angles) if angles else fixed[name]).on(*(line[q] for q in operands))
            for name, angles, operands in gates
        ),
    )


def read_gates(file: Path) -> Gates:
    """An OpenQASM 2 file's gates, as Qiskit reads them. Measurements are left out."""
    from qiskit import qasm2

    circuit = qasm2.load(file, custom_instructions=qasm2.LEGACY_CUSTOM_INSTRUCTIONS)
    return [
        (
            step.name,
            tuple(map(float, step.params)),
            tuple(circuit.find_bit(q).index for q in step.qubits),
        )
        for step in circuit.data
        if step.name not in ("measure", "barrier")
    ]


def qsim(gates: Gates, qubits: int, fusion: int, threads: int) -> Callable[[], Any]:
    """The call skips Cirq's translation, which is not qsim's work, and returns the amplitudes."""
    import cirq
    import qsimcirq

    circuit = qsimcirq.QSimCircuit(to_cirq(gates, qubits))
    settings = qsimcirq.QSimOptions(
        max_fused_gate_size=fusion, cpu_threads=threads, denormals_are_zeros=True
    )
    simulator = qsimcirq.QSimSimulator(settings)
    translated, _ = circuit.translate_cirq_to_qsim(cirq.QubitOrder.DEFAULT)
    options = {**simulator.qsim_options, "c": translated, "s": 0}
    return lambda: simulator._sim_module.qsim_simulate_fullstate(options, 0).view(np.complex64)


def aer(gates: Gates, qubits: int, fusion: int, threads: int) -> Callable[[], Any]:
    """In double precision."""
    from qiskit import QuantumCircuit
    from qiskit_aer import AerSimulator

    circuit = QuantumCircuit(qubits)
    for name, angles, operands in gates:
        getattr(circuit, name)(*angles, *operands)
    circuit.save_statevector()
    simulator = AerSimulator(
        method="statevector",
        precision="double",
        max_parallel_threads=threads,
        fusion_max_qubit=fusion,
    )
    return lambda: np.asarray(simulator.run(circuit, shots=1).result().get_statevector())
