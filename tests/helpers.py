import json
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np

import samebits as sb
from samebits.frontend.circuit.library import STANDARD
from samebits.ir import types

# Known answers, from an implementation that shares no code with ours.
VECTORS = json.loads((Path(__file__).parent / "data" / "vectors.json").read_text())
QASM2 = 'OPENQASM 2.0;\ninclude "qelib1.inc";\n'
QASM3 = 'OPENQASM 3.0;\ninclude "stdgates.inc";\n'


def assert_same_bits(actual, expected, *inputs):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if actual.tobytes() != expected.tobytes():
        pairs = enumerate(zip(actual.ravel(), expected.ravel()))
        index = next(k for k, (a, b) in pairs if a.tobytes() != b.tobytes())
        found, wanted, *operands = (
            f"{item!r} (0x{item.tobytes()[::-1].hex()})"
            for item in (np.ravel(array)[index] for array in (actual, expected, *inputs))
        )
        raise AssertionError(f"element {index} is {found}, not {wanted}; operands: {operands}")


def edge_values(dtype):
    """Zeros, extremes, subnormals, ties and NaN."""
    if dtype == types.BOOL:
        return np.array([False, True])
    if dtype in types.INTEGERS:
        info = np.iinfo(dtype)
        values = [0, 1, 2, 3, 7, -1, -2, -9, info.bits - 1, info.bits, info.min, info.min + 1]
        values += [info.max, info.max - 1, info.max // 2 + 1, 2**24 + 1, 2**53 + 1]
        return np.array([v for v in values if info.min <= v <= info.max], dtype)
    info = np.finfo(dtype)
    values = [0, 0.5, 1, 1 + info.eps, 1.5, 2.5, 3, 0.1, 128, 2**31, 2**63, info.max, np.inf]
    values += [info.tiny, info.smallest_subnormal, info.tiny / 4]
    return np.array([*values, *np.negative(values, dtype=float), np.nan], dtype)


def operands(dtype, arity, random_count=300):
    """Every combination of edge values (a sample of them for three), then random bits."""
    rng, edges = np.random.default_rng(arity), edge_values(dtype)
    grids = [grid.ravel() for grid in np.meshgrid(*[edges] * arity)]
    chosen = rng.permutation(len(grids[0]))[:3000]
    noise = rng.integers(0, 256, (arity, random_count * dtype.itemsize), np.uint8)
    noise = noise > 127 if dtype == types.BOOL else noise.view(dtype)
    return [np.concatenate([grid[chosen], extra]) for grid, extra in zip(grids, noise)]


def random_unitary(rng):
    parts = np.random.default_rng(rng.getrandbits(32)).standard_normal((2, 2, 2))
    return np.linalg.qr(parts[0] + 1j * parts[1])[0]


def random_circuit(qubits, gates, seed):
    """Draws from every method of Circuit that adds a gate."""
    rng, circuit = random.Random(seed), sb.Circuit(qubits)
    names = [name for name, gate in STANDARD.items() if gate.qubits <= qubits]
    names = [name for name in names if hasattr(circuit, name)]
    for _ in range(gates):
        name = rng.choice([*names, "mcx", "mcp", "mcrx", "mcry", "mcrz", "gate", "gphase"])
        angles = [rng.uniform(-7, 7) for _ in range(4)]
        target, *controls = rng.sample(range(qubits), min(qubits, rng.randint(1, 5)))
        if name == "gate":
            circuit.gate(random_unitary(rng), target, controls)
        elif name == "gphase":
            circuit.gphase(angles[0])
        elif name.startswith("mc"):
            getattr(circuit, name)(*angles[: name != "mcx"], controls, target)
        else:
            gate = STANDARD[name]
            on = rng.sample(range(qubits), gate.qubits)
            getattr(circuit, name)(*angles[: gate.parameters], *on)
    return circuit


def amplitudes(circuit, device="interpreter", **options):
    if isinstance(circuit, str):
        circuit = sb.Circuit.from_qasm(circuit)
    return np.asarray(sb.simulate(circuit, "c128", device, **options).amplitudes)


def unitary(circuit):
    if isinstance(circuit, str):
        circuit = sb.Circuit.from_qasm(circuit)
    return np.stack([amplitudes(circuit, initial=k) for k in range(1 << circuit.num_qubits)], 1)


def python(*args, stdin=None, **environment):
    """Runs another Python, with more variables in its environment."""
    return subprocess.run(
        [sys.executable, *map(str, args)],
        input=stdin,
        capture_output=True,
        text=True,
        timeout=300,
        cwd=Path(__file__).parent.parent,
        env=os.environ | {name: str(value) for name, value in environment.items()},
    )


def samebits(*args, stdin=None, **environment):
    done = python("-m", "samebits", *args, stdin=stdin, **environment)
    assert "Traceback" not in done.stderr
    return done
