"""Writes a circuit as OpenQASM 3, one statement for each of its gates."""

import cmath
import math
import re

import numpy as np

from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.library import STANDARD
from samebits.frontend.circuit.rows import Row
from samebits.frontend.circuit.storage import Event
from samebits.frontend.graph import caller
from samebits.frontend.qasm.parser import MATRIX_ANNOTATION
from samebits.frontend.qasm.values import CONSTANTS
from samebits.ir.errors import TraceError
from samebits.ir.gates import KINDS

_SPELLINGS = {"u": "U", "sxdg": "inv @ sx"}
# Other tools ignore the annotation, so a unitary matrix is also given to them as this gate.
# Qiskit's importer binds a gate's parameters in alphabetical order, so they are named in it.
_UNITARY = "gate matrix(p0, p1, p2, p3) a { U(p0, p1, p2) a; gphase(p3); }"
_RESERVED = {
    *"""q matrix angle array barrier bit bool box break cal case complex const continue creg ctrl
    def default defcal defcalgrammar delay duration durationof else end extern false float for
    gate gphase if im in include input int inv let measure mutable negctrl nop opaque output pow
    pragma qreg qubit readonly reset return stretch switch true uint void while OPENQASM""".split(),
    *STANDARD,
    *CONSTANTS,
}


def _matrix_call(words: tuple[float, ...]) -> str:
    """A matrix that is not unitary gets a gate that nothing defines, so other tools refuse it."""
    matrix = np.array(words).view(complex).reshape(2, 2)
    with np.errstate(all="ignore"):
        if not np.allclose(matrix.conj().T @ matrix, np.eye(2), rtol=0, atol=1e-7):
            return "not_unitary"
    (a, b), (c, d) = matrix.tolist()
    phase = cmath.phase(a)
    phi = cmath.phase(c) - phase
    lam = cmath.phase(-b) - phase if abs(b) > abs(d) else cmath.phase(d) - phase - phi
    angles = (2 * math.atan2(abs(c), abs(a)), phi, lam, phase)
    return f"matrix({', '.join(map(repr, angles))})"


def _gate(gate: Row) -> str:
    name = KINDS[gate.kind].name
    controls = [q for q in range(gate.controls.bit_length()) if gate.controls >> q & 1]
    operands = ", ".join(f"q[{qubit}]" for qubit in (*controls, gate.target))
    modifier = f"ctrl({len(controls)}) @ " if controls else ""
    if name == "matrix":
        words = " ".join(map(repr, gate.params))
        return f"{MATRIX_ANNOTATION} {words}\n{modifier}{_matrix_call(gate.params)} {operands};"
    if not all(map(math.isfinite, gate.params)):
        raise TraceError(f"OpenQASM cannot hold the angles {gate.params}", where=caller())
    params = f"({', '.join(map(repr, gate.params))})" if gate.params else ""
    if name == "gphase":
        return f"gphase{params};"
    short = "c" * len(controls) + name
    if short in ("cx", "cy", "cz", "ch", "cp", "crx", "cry", "crz", "ccx"):
        return f"{short}{params} {operands};"
    return f"{modifier}{_SPELLINGS.get(name, name)}{params} {operands};"


def write(circuit: Circuit) -> str:
    circuit.constant_params()
    declarations, bits, taken = [f"qubit[{circuit.num_qubits}] q;"], [], set(_RESERVED)
    for name, width in circuit.registers.items():
        name = name if re.fullmatch(r"[^\W\d]\w*", name) else "c"
        while name in taken:
            name += "_"
        taken.add(name)
        declarations.append(f"bit[{width}] {name};")
        bits += [f"{name}[{k}] = " for k in range(width)]

    lines = []
    for item, _ in circuit.storage.in_order():
        if not isinstance(item, Event):
            lines.append(_gate(item))
        elif item.name == "reset":
            lines.append(f"reset q[{item.qubit}];")
        else:
            lines.append(f"{'' if item.bit is None else bits[item.bit]}measure q[{item.qubit}];")
    definitions = [_UNITARY] if any(line.startswith("@") for line in lines) else []
    head = ["OPENQASM 3.0;", 'include "stdgates.inc";']
    return "\n".join([*head, *definitions, *declarations, *lines, ""])
