"""
Finds the ground state of a transverse-field Ising chain, and prints a digest of the last angles.

The digest is the same on every device: python examples/vqe.py [--device cuda]
"""

import argparse

import numpy as np

import samebits as sb

QUBITS, LAYERS, STEPS, FIELD = 8, 4, 200, 1.2
ISING = {f"Z{q} Z{q + 1}": -1.0 for q in range(QUBITS - 1)}
ISING |= {f"X{q}": -FIELD for q in range(QUBITS)}


def energy(theta):
    circuit = sb.Circuit(QUBITS)
    for number, layer in enumerate(theta):
        if number:
            circuit.cz(range(QUBITS - 1), range(1, QUBITS))
        for q in range(QUBITS):
            circuit.ry(layer[q, 0], q).rz(layer[q, 1], q)
    return sb.simulate(circuit, format="c64").expectation(ISING)


def step(theta, mean, square, number):
    """One step of Adam."""
    value, gradient = sb.value_and_grad(energy)(theta)
    mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
    spread = sb.sqrt(square / (1 - 0.99**number)) + 1e-8
    return value, theta - 0.05 * mean / (1 - 0.9**number) / spread, mean, square


def exact_energy():
    """The chain is one of free fermions, whose energies are these singular values."""
    couplings = FIELD * np.eye(QUBITS) + np.eye(QUBITS, k=1)
    return -np.linalg.svd(couplings, compute_uv=False).sum()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="by default, SAMEBITS_DEVICE or auto")
    advance = sb.compile(step, device=parser.parse_args(arguments).device)

    theta = np.asarray(sb.random.uniform(sb.random.key(0), (LAYERS, QUBITS, 2), maxval=0.5))
    mean = square = np.zeros_like(theta)
    for number in range(1, STEPS + 1):
        value, theta, mean, square = advance(theta, mean, square, np.float64(number))
        if number == 1 or number % 50 == 0:
            print(f"step {number:3}  energy {float(value):.6f}")
    print(f"exact     energy {exact_energy():.6f}")
    print("device", theta.device)
    print("digest", sb.digest(theta))


if __name__ == "__main__":
    main()
