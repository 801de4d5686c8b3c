"""Writes a circuit as OpenQASM 3, one statement for each of its gates and events."""

import cmath
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.library import STANDARD
from samebits.frontend.circuit.rows import Row
from samebits.frontend.circuit.storage import Event, qubits_of, target_of
from samebits.frontend.classical.expressions import is_known
from samebits.frontend.classical.recursion import with_room
from samebits.frontend.graph import caller
from samebits.frontend.qasm.expression_writer import ExpressionWriter
from samebits.frontend.qasm.parser import KEPT_ANNOTATION, MATRIX_ANNOTATION
from samebits.frontend.qasm.values import CONSTANTS
from samebits.ir.errors import TraceError
from samebits.ir.gates import CODES, KINDS

_HEADS = {"if": "if", "elif": "} else if", "while": "while"}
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


def _gate(kind: int, qubits: Sequence[Any], angles: Sequence[Any], text: ExpressionWriter) -> str:
    name, controls = KINDS[kind].name, qubits[:-1]
    operands = ", ".join(map(text.qubit, qubits))
    modifier = f"ctrl({len(controls)}) @ " if controls else ""
    if name == "matrix":
        words = " ".join(map(repr, angles))
        return f"{MATRIX_ANNOTATION} {words}\n{modifier}{_matrix_call(tuple(angles))} {operands};"
    if not all(math.isfinite(angle) for angle in angles if isinstance(angle, float)):
        raise TraceError(f"OpenQASM cannot hold the angles {angles}", where=caller())
    params = f"({', '.join(map(text.of, angles))})" if angles else ""
    if name == "gphase":
        return f"gphase{params};"
    short = "c" * len(controls) + name
    if short in ("cx", "cy", "cz", "ch", "cp", "crx", "cry", "crz", "ccx"):
        return f"{short}{params} {operands};"
    return f"{modifier}{_SPELLINGS.get(name, name)}{params} {operands};"


def _simple(item: Row | Event, text: ExpressionWriter) -> str:
    if isinstance(item, Row):
        return _gate(item.kind, qubits_of(item), item.params, text)
    if item.name == "gate":
        kind, qubits, angles = item.operands
        return _gate(kind, qubits, angles, text)
    if item.name == "reset":
        return f"reset {text.qubit(item.qubit)};"
    if item.name == "measurement":
        target = "" if item.bit is None else f"{text.of(target_of(item))} = "
        return f"{target}measure {text.qubit(item.qubit)};"
    return f"{' = '.join(map(text.of, item.operands)) or item.name};"


def _statements(circuit: Circuit, text: ExpressionWriter) -> list[str]:
    lines: list[str] = []
    # Where each block that is still open began.
    starts: list[int] = []
    for item, _ in circuit.storage.in_order():
        name = item.name if isinstance(item, Event) else ""
        if name in ("if", "while"):
            starts.append(len(lines))
        indent = "  " * (len(starts) - (name in (*_HEADS, "else", "close")))
        if isinstance(item, Event) and name in _HEADS:
            lines.append(f"{indent}{_HEADS[name]} ({text.of(*item.operands)}) {{")
            if is_known(*item.operands) and KEPT_ANNOTATION not in lines[starts[-1]]:
                lines[starts[-1]] = f"{indent}{KEPT_ANNOTATION}\n{lines[starts[-1]]}"
        elif name == "close":
            starts.pop()
            lines.append(indent + "}")
        else:
            lines.append(indent + ("} else {" if name == "else" else _simple(item, text)))
    return lines


@with_room
def write(circuit: Circuit) -> str:
    circuit.constant_params()
    taken = set(_RESERVED)

    def unused(name: str) -> str:
        name = name if re.fullmatch(r"[^\W\d]\w*", name) else "c"
        while name in taken:
            name += "_"
        taken.add(name)
        return name

    registers = {unused(name): width for name, width in circuit.registers.items()}
    text = ExpressionWriter(circuit.num_qubits, registers, unused)
    lines = _statements(circuit, text)
    has_matrix = CODES["matrix"] in circuit.storage.kinds or any(
        event.name == "gate" and event.operands[0] == CODES["matrix"]
        for event in circuit.storage.events
    )
    head = ["OPENQASM 3.0;", 'include "stdgates.inc";', *[_UNITARY] * has_matrix]
    head.append(f"qubit[{circuit.num_qubits}] q;")
    head += [f"bit[{width}] {name};" for name, width in registers.items()]
    return "\n".join([*head, *text.declarations, *lines, ""])
