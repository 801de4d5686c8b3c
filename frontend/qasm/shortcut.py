"""
Reads plain gate calls without the parser, as they make up nearly all of a long file.

It recognises only text whose meaning the full reader has already worked out once, and plain
decimal angles. Anything else it leaves alone.
"""

import math
import re

from samebits.frontend.circuit.library import Gate
from samebits.frontend.circuit.storage import Storage
from samebits.frontend.qasm.gates import Defined
from samebits.frontend.qasm.lexer import SPACE
from samebits.frontend.qasm.source import Source

_CALL = re.compile(
    SPACE + r"([A-Za-z]\w*+)\s*+(?:\(((?:[\w\s.,+*-]|/(?![/*]))*+)\))?([\w\s\[\],$]*+);"
)
_DECIMAL = re.compile(r"\s*-?[0-9]+\.[0-9]*(?:[eE][+-]?[0-9]+)?\s*")


class Shortcut:
    def __init__(self, source: Source, gates: dict[str, Gate], storage: Storage):
        self.source = source
        self.gates = gates
        self.storage = storage
        self.names: set[str] = set()
        self.angles: dict[str, float] = {}
        self.qubits: dict[str, tuple[int, ...]] = {}

    def learn(self, offset: int, params: list[float], qubits: tuple[int, ...]) -> None:
        """Notes what the call at `offset` turned out to mean."""
        if match := _CALL.match(self.source.text, offset):
            self.names.add(match[1])
            self.angles.update(zip((match[2] or "").split(","), params))
            self.qubits[match[3]] = qubits

    def forget(self) -> None:
        """After a declaration, the same text may mean something else."""
        self.angles, self.qubits = {}, {}

    def _angle(self, text: str) -> float:
        if text in self.angles:
            return self.angles[text]
        return float(text) if _DECIMAL.fullmatch(text) else math.nan

    def read(self, offset: int) -> int:
        """Adds as many calls as it can from `offset`, and gives the offset after the last."""
        source = self.source
        while (match := _CALL.match(source.text, offset)) and match[1] in self.names:
            name, angles, operands = match.groups()
            gate, qubits = self.gates[name], self.qubits.get(operands)
            params = [self._angle(text) for text in angles.split(",")] if angles else []
            fits = qubits and (len(params), len(qubits)) == (gate.parameters, gate.qubits)
            if not (qubits and fits and math.isfinite(sum(params))) or isinstance(gate, Defined):
                break
            self.storage.add(gate.rows(*params, *qubits), source.name, source.line(match.start(1)))
            offset = match.end()
        return offset
