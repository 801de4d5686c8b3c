"""The syntax tree. Each node keeps the `offset` of its text, for errors."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from samebits.frontend.classical.expressions import Constant
from samebits.frontend.qasm.lexer import Token


@dataclass(slots=True)
class Literal:
    offset: int
    value: int | float | bool | Constant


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
class Axes:
    """Selections with commas between them."""

    offset: int
    items: list[Selection]


@dataclass(slots=True)
class Reference:
    """A name, or a physical qubit, and any indices after it."""

    offset: int
    name: str
    indices: list[Selection]


@dataclass(slots=True)
class Indexed:
    """Indices after a value that is not a name."""

    offset: int
    base: Expression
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
    """An array has a `shape`, or as a parameter perhaps only a `rank`."""

    name: str
    width: Expression | None
    shape: list[Expression] = field(default_factory=list)
    rank: Expression | None = None


@dataclass(slots=True)
class Measured:
    offset: int
    qubits: Reference


@dataclass(slots=True)
class Call:
    offset: int
    function: str | Type
    args: list[Expression]


Expression: TypeAlias = Literal | Reference | Indexed | Unary | Chain | Call | Measured | Listed
Selection: TypeAlias = Expression | Range | Axes


@dataclass(slots=True)
class Modifier:
    offset: int
    name: str
    argument: Expression | None


@dataclass(slots=True)
class GateCall:
    """
    `matrix` is the eight words of an annotation, which take the named gate's place.

    In a gate's body, `gate` is what the name meant when that was defined.
    """

    offset: int
    modifiers: list[Modifier]
    name: Token
    params: list[Expression]
    operands: list[Reference]
    matrix: tuple[float, ...] | None = None
    gate: Any = None

    @property
    def has_power(self) -> bool:
        return bool(self.modifiers) and any(each.name == "pow" for each in self.modifiers)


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
    """
    Of qubits, of bits, or of a classical value. The `qualifier` is const, input, output or empty.

    A statement that `is_kept` is left to the shots, even if its values are known.
    """

    offset: int
    type: Type
    name: str
    value: Expression | None = None
    qualifier: str = ""
    is_kept: bool = False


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
    # A dict has no nodes for `walk` to find.
    writes: dict[Write, None] | None = None


@dataclass(slots=True)
class For:
    offset: int
    type: Type | None
    variable: str
    values: Range | Expression
    body: Block


@dataclass(slots=True)
class Assignment:
    """`operator` is that of a form such as `+=`."""

    offset: int
    target: Reference
    operator: Token | None
    value: Expression


@dataclass(slots=True)
class Unused:
    """An expression as a statement."""

    offset: int
    value: Expression


@dataclass(slots=True)
class If:
    """A chain of `else if` is flat. A last `else` has no condition."""

    offset: int
    arms: list[tuple[Expression | None, Statement]]
    is_kept: bool = False


@dataclass(slots=True)
class Switch:
    """The default case comes last, and has no labels."""

    offset: int
    subject: Expression
    cases: list[tuple[list[Expression], Statement]]


@dataclass(slots=True)
class While:
    offset: int
    condition: Expression
    body: Block
    is_kept: bool = False


@dataclass(slots=True)
class Jump:
    """A break, continue, return or end."""

    offset: int
    name: str
    value: Expression | None = None


@dataclass(slots=True)
class Subroutine:
    """An array parameter's qualifier is readonly or mutable."""

    offset: int
    name: str
    params: list[Declaration]
    result: Type | None
    body: list[Statement]


Statement: TypeAlias = (
    GateCall | GateDefinition | Include | Declaration | Alias | Measure | Reset | Idle | Block
) | (For | Assignment | Unused | If | Switch | While | Jump | Subroutine)


# A name, and if it is only passed to a call, what is called and the argument's position.
Write: TypeAlias = tuple[str, str | None, int]


def walk(root: Any, enters_blocks: bool = True) -> Iterator[Any]:
    """A node and all the nodes below it, in the order of their fields."""
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if type(node) in (list, tuple):
            waiting += node[::-1]
        elif type(node).__module__ == __name__:
            yield node
            if enters_blocks or type(node) is not Block:
                waiting += [getattr(node, name) for name in node.__slots__[::-1]]


def holds(root: Any, kinds: Any) -> bool:
    return any(isinstance(node, kinds) for node in walk(root))


def writes(root: Any) -> dict[Write, None]:
    """What a statement may write, in order. Blocks remember it, as each one around them asks."""
    found: dict[Write, None] = {}
    for node in walk(root, enters_blocks=False):
        called, targets = None, list[Any]()
        if isinstance(node, Block):
            node.writes = writes(node.body) if node.writes is None else node.writes
            found |= node.writes
        elif isinstance(node, Assignment | Measure):
            targets = [node.target if isinstance(node, Assignment) else node.bits]
        elif isinstance(node, Alias):
            targets = node.parts
        elif isinstance(node, GateCall):
            called, targets = node.name.text, node.params
        elif isinstance(node, Call) and isinstance(node.function, str):
            called, targets = node.function, node.args
        for position, target in enumerate(targets):
            if isinstance(target, Reference):
                found[target.name, called, position] = None
    return found
