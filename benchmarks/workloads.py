"""The three benchmark circuits, as lists of (gate, angles, qubits)."""

import math
import random

import samebits as sb

Gates = list[tuple[str, tuple[float, ...], tuple[int, ...]]]


def _random_layer(qubits: int, rng: random.Random) -> Gates:
    return [
        ("u", tuple(rng.uniform(0, math.tau) for _ in range(3)), (qubit,))
        for qubit in range(qubits)
    ]


def qft(qubits: int) -> Gates:
    """The Fourier transform of a random product state, with its final swaps."""
    gates = _random_layer(qubits, random.Random(1))
    for target in reversed(range(qubits)):
        gates.append(("h", (), (target,)))
        gates += [("cp", (math.pi / 2**k,), (target - k, target)) for k in range(1, target + 1)]
    return gates + [("swap", (), (low, qubits - 1 - low)) for low in range(qubits // 2)]


def brick(qubits: int) -> Gates:
    """Ten layers of random one-qubit gates, each followed by a row of cz."""
    rng, gates = random.Random(2), []
    for layer in range(10):
        gates += _random_layer(qubits, rng)
        gates += [("cz", (), (low, low + 1)) for low in range(layer % 2, qubits - 1, 2)]
    return gates


def _cubic_graph(nodes: int, rng: random.Random) -> list[tuple[int, int]]:
    ends = [*range(nodes)] * 3
    while True:
        rng.shuffle(ends)
        edges = {(min(a, b), max(a, b)) for a, b in zip(ends[::2], ends[1::2]) if a != b}
        if 2 * len(edges) == len(ends):
            return sorted(edges)


def qaoa(qubits: int) -> Gates:
    """Four rounds of MaxCut on a random 3-regular graph. `qubits` is even."""
    rng = random.Random(3)
    edges = _cubic_graph(qubits, rng)
    gates: Gates = [("h", (), (qubit,)) for qubit in range(qubits)]
    for _ in range(4):
        cost, mix = rng.uniform(0.2, 2.9), rng.uniform(0.2, 2.9)
        for edge in edges:
            gates += [("cx", (), edge), ("rz", (cost,), edge[1:]), ("cx", (), edge)]
        gates += [("rx", (mix,), (qubit,)) for qubit in range(qubits)]
    return gates


WORKLOADS = {"QFT": qft, "Brick": brick, "QAOA": qaoa}


def to_circuit(gates: Gates, qubits: int) -> sb.Circuit:
    circuit = sb.Circuit(qubits)
    for name, angles, operands in gates:
        getattr(circuit, name)(*angles, *operands)
    return circuit
