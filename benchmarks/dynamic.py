"""
100,000 shots of a 16-qubit circuit with four measurements in the middle, against one shot.

    python -m benchmarks.dynamic [--device cuda]
"""

import argparse
import math
import random
import sys
from collections import Counter
from functools import partial
from typing import Any

import samebits as sb
from benchmarks.circuits import best_times, timed

QUBITS, LAYERS, SHOTS = 16, 4, 100_000
BOUND = 20


def fill(circuit: Any) -> Any:
    """Each layer measures a qubit between its rotations and its cz. All are measured at the end."""
    rng = random.Random(4)
    for layer in range(LAYERS):
        for qubit in range(QUBITS):
            circuit.ry(rng.uniform(0.5, 2.6), qubit)
            circuit.rz(rng.uniform(0, math.tau), qubit)
        circuit.measure(4 * layer, QUBITS + layer)
        for qubit in range(QUBITS - 1):
            circuit.cz(qubit, qubit + 1)
    circuit.measure(range(QUBITS), range(QUBITS))
    return circuit


def shares_of_ones(counts: dict[str, int]) -> list[float]:
    ones: Counter[int] = Counter()
    for key, count in counts.items():
        ones.update({k: count for k, digit in enumerate(key) if digit == "1"})
    return [ones[k] / SHOTS for k in range(QUBITS + LAYERS)]


def aer(shots: int) -> dict[str, int]:
    from qiskit import QuantumCircuit
    from qiskit_aer import AerSimulator

    simulator = AerSimulator(
        method="statevector",
        precision="single",
        shot_branching_enable=True,
        shot_branching_sampling_enable=True,
    )
    circuit = fill(QuantumCircuit(QUBITS, QUBITS + LAYERS))
    return dict(simulator.run(circuit, shots=shots, seed_simulator=1).result().get_counts())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    circuit = fill(sb.Circuit(QUBITS, QUBITS + LAYERS))
    ours = partial(sb.sample, circuit, seed=1, format="c64", device=options.device)

    counts = ours(SHOTS)
    assert ours(1) == ours(1, device="interpreter") and ours(1).keys() <= counts.keys()
    times = best_times({n: partial(ours, n) for n in (1, SHOTS)}, options.repeats)
    theirs: dict[int, dict[str, int]] = {}
    peer = {n: timed(lambda n=n: theirs.setdefault(n, aer(n))) for n in (1, 1, SHOTS)}
    # Five standard deviations of the difference between two samples.
    for a, b in zip(shares_of_ones(counts), shares_of_ones(theirs[SHOTS])):
        assert abs(a - b) < 5 * math.sqrt(0.5 / SHOTS), (a, b)

    ratio = times[SHOTS] / times[1]
    for name, seconds in ((f"samebits on {options.device}", times), ("Aer, shot branching", peer)):
        print(f"{name}: 1 shot {seconds[1] * 1e3:.1f} ms, {SHOTS:,} {seconds[SHOTS] * 1e3:.0f} ms")
    print(f"{len(counts):,} outcomes; ratio {ratio:.1f}, bound {BOUND}")
    return int(ratio >= BOUND)


if __name__ == "__main__":
    sys.exit(main())
