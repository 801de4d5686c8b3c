"""docs/recipes.md says enough to get the same gates, word for word."""

import random

import numpy as np
import pytest

import samebits as sb
from samebits.ir.gates import KINDS
from samebits.ir.reference import circuits
from tests import recipe_page
from tests.test_recipe import mixed


def assorted(qubits, count, seed):
    """What `mixed` lacks: pairs of cx, given matrices, global phases and more controls."""
    draw, lines = random.Random(seed), []
    kinds = [
        *"x y z h s t sx id rx(0.3) ry(2.9) rz(1.1) p(0.7) u3(2,1,4)".split(),
        *["gphase(0.4)", "pow(0.3) @ h", "cx", "cx", "cz", "swap", "ccx", "ctrl @ gphase(0.2)"],
    ]
    kinds = draw.sample(kinds, draw.randint(6, len(kinds)))
    for _ in range(count):
        a, b, c = (f"q[{qubit}]" for qubit in draw.sample(range(qubits), 3))
        operands = {"gphase(0.4)": "", "ccx": f"{a}, {b}, {c}"}
        operands |= dict.fromkeys(["cx", "cz", "swap"], f"{b}, {a}")
        own = [f"{kind} {operands.get(kind, a)};" for kind in draw.choices(kinds, k=2)]
        lines += own if draw.randrange(4) else [f"cx {b}, {a};", *own, f"cx {b}, {a};"]
    header = f'OPENQASM 3; include "stdgates.inc"; qubit[{qubits}] q;'
    return sb.Circuit.from_qasm("\n".join([header, *lines]))


def applied(circuit, format, optimize, monkeypatch):
    """The gates that reach the interpreter, which does not run them."""
    seen = []

    def note(cube, dtype, matrices, gates, at):
        words, mask = matrices[at].tolist(), int(gates.controls[at])
        matrix = tuple(map(recipe_page.Z, words[::2], words[1::2]))
        controls = frozenset(qubit for qubit in range(gates.qubits) if mask >> qubit & 1)
        kind = KINDS[gates.kinds[at]].name
        seen.append(recipe_page.Gate(kind, int(gates.targets[at]), controls, matrix, at))

    monkeypatch.setattr(circuits, "_apply_gate", note)
    start = np.ones((1 << circuit.num_qubits, 2), sb.simulate(sb.Circuit(1), format).words.dtype)
    sb.simulate(circuit, format, "interpreter", initial=start, optimize=optimize).digest()
    return seen


@pytest.mark.parametrize(
    "seed", [0, 5, 13, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(14, 44))]
)
def test_the_page_gives_the_same_gates(seed, monkeypatch):
    format, qubits = ("q30", "c64", "c128")[seed % 3], (3, 15, 5, 4, 16)[seed % 5]
    circuit = assorted(qubits, 200, seed) if seed % 4 else mixed(qubits, 900, seed)
    written, rewritten = (applied(circuit, format, level, monkeypatch) for level in (0, 1))
    ours, theirs = (
        [(gate.target, gate.controls, gate.matrix) for gate in gates]
        for gates in (recipe_page.rewrite(written, qubits, format), rewritten)
    )
    assert ours == theirs and ours
