"""Writes classical expressions as OpenQASM 3 that reads back to the same tree."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Any

from samebits.frontend.classical.expressions import (
    Bits,
    Constant,
    Index,
    Operation,
    Qubit,
    Variable,
    constant,
    is_known,
    type_of,
)
from samebits.frontend.classical.types import BIT
from samebits.frontend.qasm.parser import KEPT_ANNOTATION


def _number(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, complex):
        return f"({_number(value.real)} + {_number(value.imag)} * 1im)"
    if isinstance(value, float) and not math.isfinite(value):
        return f"({0.0 if math.isnan(value) else math.copysign(1.0, value)} / 0.0)"
    # Python refuses to write over 4,300 decimal digits.
    return hex(value) if isinstance(value, int) and value.bit_length() > 4096 else repr(value)


def _positions(positions: Sequence[int]) -> str:
    first, last = positions[0], positions[-1]
    step = positions[1] - first if positions[1:] else 1
    if step and list(positions) == list(range(first, last + step, step)):
        return f"{first}:{last}" if step == 1 else f"{first}:{step}:{last}"
    return f"{{{', '.join(map(str, positions))}}}"


class ExpressionWriter:
    """`declarations` gathers what the expressions so far need. `unused` makes a name unique."""

    def __init__(self, qubits: int, registers: Mapping[str, int], unused: Callable[[str], str]):
        self.declarations: list[str] = []
        self._qubits = tuple(range(qubits))
        self._registers = registers
        self._bits = [(name, k) for name, width in registers.items() for k in range(width)]
        self._unused = unused
        self._names: dict[Any, str] = {}

    def _declared(self, key: Any, before: str, after: str = "") -> str:
        if key not in self._names:
            self._names[key] = self._unused(f"v{len(self._names)}")
            self.declarations.append(f"{before} {self._names[key]}{after};")
        return self._names[key]

    def qubit(self, qubit: Qubit) -> str:
        if isinstance(qubit, int):
            return f"q[{qubit}]"
        part = f"q[{_positions(qubit.members)}]"
        name = "q" if qubit.members == self._qubits else self._declared(part, "let", f" = {part}")
        return f"{name}[{self.of(qubit.index)}]"

    def _of_bits(self, node: Bits) -> str:
        if node.type == BIT:
            return "{}[{}]".format(*self._bits[node.members[0]])
        if not node.members:
            return self._declared(node, "bit[0]")
        parts = []
        for name, group in groupby((self._bits[k] for k in node.members), lambda bit: bit[0]):
            positions = [k for _, k in group]
            is_whole = positions == list(range(self._registers[name]))
            parts.append(name if is_whole else f"{name}[{_positions(positions)}]")
        joined = " ++ ".join(parts)
        if len(set(node.members)) < len(node.members):
            return f"({joined})"
        return self._declared(node, "let", f" = {joined}") if parts[1:] else joined

    def _literal(self, node: Any) -> str:
        if not isinstance(node, Constant):
            return _number(node)
        kind = node.type
        if kind.shape:
            items = (self._literal(constant(item, kind.item)) for item in node.value)
            return f"{{{', '.join(items)}}}"
        if kind.name == "bit" and kind.width:
            return f'"{node.value:0{kind.width}b}"'
        return f"{kind}({_number(node.value)})"

    def _named_constant(self, node: Any) -> str:
        kind, text = type_of(node), self._literal(node)
        return self._declared((kind, text), f"{'const ' * (not kind.shape)}{kind}", f" = {text}")

    def _operand(self, node: Any) -> str:
        text = self.of(node)
        is_infix = isinstance(node, Operation) and not node.op.replace("neg", "-").isalpha()
        return f"({text})" if is_infix or text.startswith("-") else text

    def _operation(self, node: Operation) -> str:
        op, (first, *others) = node.op, node.args
        if op in ("neg", "~", "!"):
            return op.replace("neg", "-") + self._operand(first)
        if op.isalpha():
            args = ", ".join(map(self.of, node.args))
            return (
                f"{{{args}}}" if op == "array" else f"{node.type if op == 'cast' else op}({args})"
            )
        is_chain = isinstance(first, Operation) and first.op == op != "**"
        return (
            f"{self.of(first) if is_chain else self._operand(first)} {op} {self._operand(*others)}"
        )

    def of(self, node: Any) -> str:
        if isinstance(node, Variable):
            return self._declared(node, f"{KEPT_ANNOTATION}\n{node.type}")
        if isinstance(node, Bits):
            return self._of_bits(node)
        if isinstance(node, Operation):
            return self._operation(node)
        if isinstance(node, Index):
            write = self._named_constant if is_known(node.base) else self._operand
            base = write(node.base)
            keys = (
                _positions(key) if isinstance(key, tuple) else self.of(key) for key in node.keys
            )
            return f"{base}[{', '.join(keys)}]"
        return self._named_constant(node) if type_of(node).shape else self._literal(node)
