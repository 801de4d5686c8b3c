"""The syntax tree. Each node keeps the `offset` of its text, for errors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from samebits.frontend.qasm.lexer import Token


@dataclass(slots=True)
class Literal:
    offset: int
    value: int | float | bool


@dataclass(slots=True)
class Range:
    """Both ends are included."""

    offset: int
    start: Expression | None
    step: Expression | None
    stop: Expression | None


@dataclass(slots=True)
class Listed:
    offset: int
    items: list[Expression]


@dataclass(slots=True)
class Reference:
    """A name, or a physical qubit, and any indices after it."""

    offset: int
    name: str
    indices: list[Selection]


@dataclass(slots=True)
class Unary:
    offset: int
    operator: str
    operand: Expression


@dataclass(slots=True)
class Chain:
    """Operators applied from left to right. A long sum is one flat node, not a deep tree."""

    offset: int
    first: Expression
    rest: list[tuple[Token, Expression]]


@dataclass(slots=True)
class Type:
    name: str
    width: Expression | None


@dataclass(slots=True)
class Call:
    offset: int
    function: str | Type
    args: list[Expression]


Expression: TypeAlias = Literal | Reference | Unary | Chain | Call
Selection: TypeAlias = Expression | Range | Listed


@dataclass(slots=True)
class Modifier:
    offset: int
    name: str
    argument: Expression | None


@dataclass(slots=True)
class GateCall:
    """`matrix` is the eight words of an annotation, which take the named gate's place."""

    offset: int
    modifiers: list[Modifier]
    name: Token
    params: list[Expression]
    operands: list[Reference]
    matrix: tuple[float, ...] | None = None


@dataclass(slots=True)
class GateDefinition:
    """An opaque gate has no body."""

    offset: int
    name: str
    params: list[Token]
    qubits: list[Token]
    body: list[Statement] | None


@dataclass(slots=True)
class Include:
    offset: int
    path: str


@dataclass(slots=True)
class Declaration:
    """Of qubits, of bits, or of a classical value."""

    offset: int
    type: Type
    name: str
    value: Expression | None = None


@dataclass(slots=True)
class Alias:
    offset: int
    name: str
    parts: list[Reference]


@dataclass(slots=True)
class Measure:
    offset: int
    qubits: Reference
    bits: Reference | None


@dataclass(slots=True)
class Reset:
    offset: int
    qubits: Reference


@dataclass(slots=True)
class Idle:
    """A barrier or a delay, which only has to name qubits that exist."""

    offset: int
    operands: list[Reference]


@dataclass(slots=True)
class Block:
    """Braces and `box` have a scope of their own. A declaration with a measurement has none."""

    offset: int
    body: list[Statement]
    scoped: bool = True


@dataclass(slots=True)
class For:
    offset: int
    type: Type | None
    variable: str
    values: Range | Listed
    body: Statement


Statement: TypeAlias = (
    GateCall | GateDefinition | Include | Declaration | Alias | Measure | Reset | Idle | Block | For
)
