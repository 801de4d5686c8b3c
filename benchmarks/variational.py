"""
Variational circuits in c64 on `cpu`, beside PennyLane's lightning.qubit and Aer's Estimator.

    python -m benchmarks.variational [gradient] [estimator]

The circuit has four layers of ry, rz and a chain of cz. The energy is a transverse-field Ising one.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import samebits as sb
from benchmarks.circuits import best_times, timed

LAYERS = 4
# The least ratio of the peer's time to ours.
BOUNDS = {"gradient": 3, "estimator": 10}
# The most by which two results in single precision may differ.
TOLERANCE = 1e-3


def add_layers(circuit: Any, theta: Any, qubits: int) -> Any:
    """`circuit` has Qiskit's methods, and `theta` is a row."""
    for layer in range(LAYERS):
        for q in range(qubits):
            circuit.ry(theta[2 * (layer * qubits + q)], q)
            circuit.rz(theta[2 * (layer * qubits + q) + 1], q)
        for q in range(qubits - 1):
            circuit.cz(q, q + 1)
    return circuit


def ising(qubits: int) -> Iterator[tuple[str, list[int], float]]:
    yield from (("ZZ", [q, q + 1], -1.0) for q in range(qubits - 1))
    yield from (("X", [q], -0.7) for q in range(qubits))


def random_angles(*batch: int, qubits: int) -> Any:
    return np.random.default_rng(0).uniform(-np.pi, np.pi, (*batch, 2 * LAYERS * qubits))


def gradient(qubits: int = 20) -> tuple[Callable[[], Any], Callable[[], Any]]:
    """Each call gives the value, then the gradient. The peer's skips its tracing, as ours does."""
    import pennylane as qml

    theta = random_angles(qubits=qubits)
    terms = {" ".join(map("{}{}".format, name, on)): c for name, on, c in ising(qubits)}

    @sb.compile(device="cpu")
    @sb.value_and_grad
    def ours(theta: Any) -> Any:
        return sb.simulate(add_layers(sb.Circuit(qubits), theta, qubits), "c64").expectation(terms)

    class Recorder:
        ry, rz = staticmethod(qml.RY), staticmethod(qml.RZ)
        cz = staticmethod(lambda a, b: qml.CZ([a, b]))

    strings = [qml.Z(on[0]) @ qml.Z(on[1]) if on[1:] else qml.X(*on) for _, on, _ in ising(qubits)]
    observable = qml.Hamiltonian(list(terms.values()), strings)
    with qml.queuing.AnnotatedQueue() as queue:
        add_layers(Recorder, theta, qubits)
        qml.expval(observable)
    tape = qml.tape.QuantumScript.from_queue(queue)
    tape.trainable_params = list(range(len(theta)))
    device = qml.device("lightning.qubit", wires=qubits, c_dtype=np.complex64)
    config = qml.devices.ExecutionConfig(gradient_method="adjoint")
    config = device.setup_execution_config(config)

    def theirs() -> Any:
        (value,), (slopes,) = device.execute_and_compute_derivatives([tape], config)
        return np.append(value, slopes)

    return lambda: np.append(*map(np.asarray, ours(theta))), theirs


def estimator(qubits: int = 8, sets: int = 1024) -> tuple[Callable[[], Any], Callable[[], Any]]:
    """Each call goes from Qiskit's circuit to the values."""
    from qiskit import QuantumCircuit
    from qiskit.circuit import ParameterVector
    from qiskit.quantum_info import SparsePauliOp
    from qiskit_aer.primitives import EstimatorV2

    from samebits.qiskit import Estimator

    angles = random_angles(sets, qubits=qubits)
    circuit = add_layers(QuantumCircuit(qubits), ParameterVector("theta", angles.shape[1]), qubits)
    pub = circuit, SparsePauliOp.from_sparse_list(ising(qubits), qubits), angles
    ours = Estimator(format="c64", device="cpu")
    options = {"method": "statevector", "precision": "single", "max_parallel_experiments": 0}
    theirs = EstimatorV2(options={"backend_options": options})
    return (
        lambda: ours.run([pub]).result()[0].data.evs,
        lambda: theirs.run([pub]).result()[0].data.evs,
    )


CASES = {"gradient": (gradient, "lightning.qubit"), "estimator": (estimator, "Aer")}


def holds(name: str, repeats: int) -> bool:
    prepare, peer = CASES[name]
    ours, theirs = prepare()
    first = timed(ours)
    difference = np.abs(ours() - theirs()).max()
    times = best_times({"ours": ours, "theirs": theirs}, repeats)
    ratio = times["theirs"] / times["ours"]
    print(
        f"{name:10}{times['ours'] * 1e3:6.1f} ms  {peer} {times['theirs'] * 1e3:.0f} ms  "
        f"{ratio:.1f} times as fast (bound {BOUNDS[name]})  first run {first:.2f} s  "
        f"difference {difference:.1e}"
    )
    return bool(ratio >= BOUNDS[name] and difference < TOLERANCE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=" or ".join(CASES))
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"there is no case called {unknown.pop()}")
    print(*(f"{d.name}: {d.detail}" for d in sb.devices() if d.name == "cpu"))
    held = [holds(name, args.repeats) for name in args.cases or CASES]
    sys.exit(0 if all(held) else "a bound or a check failed")


if __name__ == "__main__":
    main()
