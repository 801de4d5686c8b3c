"""Evaluates classical expressions as far as they are known, and keeps the rest for the shots."""

import math
import warnings
from collections.abc import Callable, MutableMapping, Sequence
from typing import Any, Protocol, TypeVar

from samebits.frontend.classical import arithmetic, expressions
from samebits.frontend.classical.arithmetic import BIT_OPERATORS, ClassicalError
from samebits.frontend.classical.expressions import (
    Bits,
    Expression,
    Key,
    Variable,
    is_known,
    operate,
    type_of,
    value_of,
)
from samebits.frontend.classical.handle import Classical
from samebits.frontend.classical.operations import FUNCTIONS
from samebits.frontend.classical.types import FLOAT, Type
from samebits.frontend.qasm import syntax
from samebits.frontend.qasm.lexer import Token
from samebits.frontend.qasm.scope import Location, Register, Scope, Subroutine
from samebits.frontend.qasm.source import Source
from samebits.frontend.qasm.spelling import suggestion
from samebits.ir.errors import QasmWarning
from samebits.runtime.allowance import allowed

Result = TypeVar("Result")

CONSTANTS = {
    **dict.fromkeys(("pi", "π"), math.pi),
    **dict.fromkeys(("tau", "τ"), math.tau),
    **dict.fromkeys(("euler", "ℇ"), math.e),
}
_SYNONYMS = {"ln": "log", "asin": "arcsin", "acos": "arccos", "atan": "arctan"}
_BINARY = {"mod": "%", "pow": "**", "rotl": "rotl", "rotr": "rotr"}
_UNARY = (*FUNCTIONS, *_SYNONYMS, "popcount", "real", "imag")
FUNCTION_NAMES = (*_UNARY, *_BINARY, "sizeof")
_PLAIN_UNARY: dict[str, Callable[[Any], Expression]] = {
    "-": lambda x: -x,
    "!": lambda x: not x,
    "~": lambda x: ~arithmetic.whole(x),
}


class Effects(Protocol):
    """The expressions that add to the circuit."""

    known: MutableMapping[Variable, Expression]

    def call(self, node: syntax.Call, scope: Scope) -> Expression | None: ...

    def measured(self, node: syntax.Measured, scope: Scope) -> Expression: ...

    def guarded(
        self, symbol: Token, left: Expression, right: syntax.Expression, scope: Scope
    ) -> Expression: ...


def has_effects(node: syntax.Expression | syntax.Statement, scope: Scope) -> bool:
    return any(
        isinstance(part, syntax.Measured)
        or (
            isinstance(part, syntax.Call)
            and isinstance(part.function, str)
            and isinstance(scope.get(part.function), Subroutine)
        )
        for part in syntax.walk(node)
    )


class Evaluator:
    """
    Evaluates the expressions of one source.

    `typed` follows the widths of uints and angles at each step. The other methods, which serve
    gate calls, indices and declarations, take the known ones as plain numbers.
    """

    def __init__(self, source: Source, version: int, effects: Effects):
        self.source = source
        self.version = version
        self._effects = effects
        self._allowed = allowed()
        self.warns = True
        self._warned: set[int] = set()
        # In an index, 5/2 is meant as 2. In an angle, it hardly ever is.
        self._wants_float = False
        self._is_typed = False

    def at(self, offset: int, function: Callable[..., Result], *args: Any) -> Result:
        """Calls a function, and places its complaint in the file."""
        try:
            return function(*args)
        except ClassicalError as error:
            raise self.source.error(offset, error.message, error.hint or "change it") from None

    def _evaluate(self, node: syntax.Expression, scope: Scope, typed: bool, real: bool) -> Any:
        outer = self._is_typed, self._wants_float
        self._is_typed, self._wants_float = typed, real
        try:
            return self._value(node, scope)
        finally:
            self._is_typed, self._wants_float = outer

    def plain(self, node: syntax.Expression, scope: Scope, real: bool = False) -> Any:
        return self._evaluate(node, scope, False, real)

    def typed(self, node: syntax.Expression, scope: Scope) -> Any:
        return self._evaluate(node, scope, True, False)

    def condition(self, node: syntax.Expression, scope: Scope) -> Expression:
        return self.at(node.offset, expressions.scalar, self.typed(node, scope), "a condition")

    def index(self, node: syntax.Expression, scope: Scope) -> Any:
        """An int, or an expression of an integer type."""
        if isinstance(node, syntax.Literal) and type(node.value) is int:
            return node.value
        value = self._evaluate(node, scope, self._is_typed, False)
        return self.at(node.offset, expressions.integer, value)

    def integer(self, node: syntax.Expression, scope: Scope) -> int:
        if not isinstance(value := self.index(node, scope), int):
            what = "a size, a slice or a label that depends on measurements"
            raise self.source.refusal(node.offset, what, "only a single index can")
        return value

    def as_angle(self, value: Expression, offset: int) -> Any:
        """A float, or a `Classical` one."""
        if is_known(self.at(offset, expressions.scalar, value, "an angle")):
            return self.at(offset, arithmetic.finite_angle, value_of(value))
        return Classical(expressions.cast(value, FLOAT))

    def angle(self, node: syntax.Expression, scope: Scope) -> Any:
        return self.as_angle(self.plain(node, scope, real=True), node.offset)

    def initial(self, node: syntax.Expression, kind: Type | None, scope: Scope, typed: bool) -> Any:
        """The value for a variable of this type, before its cast."""
        if isinstance(node, syntax.Listed) and kind is not None:
            items = [self.initial(item, kind.item, scope, typed) for item in node.items]
            return self.at(node.offset, expressions.array, items, kind)
        is_real = kind is not None and kind.name in ("float", "angle", "complex")
        return self._evaluate(node, scope, typed, is_real)

    def type(self, node: syntax.Type, scope: Scope, offset: int) -> Type:
        width = None if node.width is None else self.integer(node.width, scope)
        limit = "width" if node.name in ("bit", "qubit") else "integer_bits"
        if width is not None and width > (most := getattr(self._allowed, limit)):
            raise self.source.past(limit, offset, f"this has over {most:,} bits", "use fewer")
        if width is not None and width < 1:
            raise self.source.error(offset, "a number cannot have so few bits", "use 1 or more")
        if node.name == "bool" or (node.name in ("float", "complex") and width == 64):
            width = None
        shape = tuple(self.integer(extent, scope) for extent in node.shape)
        rank = len(shape) if node.rank is None else self.integer(node.rank, scope)
        if min(shape, default=0) < 0 or not 0 <= rank <= 7:
            hint = "an array has up to 7 axes, of sizes from 0"
            raise self.source.error(offset, "an array cannot have this shape", hint)
        if math.prod(max(extent, 1) for extent in shape) > (most := self._allowed.elements):
            message = f"an array cannot have this shape, of over {most:,} elements"
            raise self.source.past("elements", offset, message, "use a smaller one")
        return Type(node.name, width, shape or (-1,) * rank)

    def span(self, node: syntax.Range, scope: Scope, size: int | None = None) -> range:
        """A range with both ends. Given a `size`, ends may be left out, or count from the back."""
        start, step, stop = self.ends(node, scope, self.integer, size)
        return range(start, stop + (1 if step > 0 else -1), step)

    def ends(
        self, node: syntax.Range, scope: Scope, read: Callable[..., Any], size: int | None = None
    ) -> tuple[Any, Any, Any]:
        step = 1 if node.step is None else read(node.step, scope)
        if step == 0:
            raise self.source.error(node.offset, "a range's step cannot be 0", "use 1 or -1")
        ends: list[Any] = []
        for end, default in zip((node.start, node.stop), (-1, 0) if size and step < 0 else (0, -1)):
            if size is None and end is None:
                raise self.source.error(
                    node.offset, "this range lacks an end", "write [first:last]"
                )
            number = default if end is None else read(end, scope)
            if ends and size and step > 0 and number >= size:
                # Only the members of a slice must exist, and its end need not be one.
                number -= (number - ends[0]) % step
            ends.append(number if size is None else self.position(number, size, node.offset))
        return ends[0], step, ends[1]

    def position(self, index: int, size: int, offset: int) -> int:
        if index < 0 and self.version == 2:
            message = f"index {max(index, -(1 << 63))} is outside a register of {size}"
            raise self.source.error(offset, message, f"indices run from 0 to {size - 1}")
        return self.at(offset, expressions.position, index, size)

    def key(self, node: syntax.Selection, scope: Scope, size: int, what: str = "element") -> Key:
        if isinstance(node, syntax.Range):
            positions = tuple(self.span(node, scope, size))
        elif isinstance(node, syntax.Listed):
            positions = tuple(
                self.position(self.integer(item, scope), size, item.offset) for item in node.items
            )
        elif isinstance(node, syntax.Axes):
            raise self.source.error(node.offset, "only an array has several axes", "use {a, b}")
        else:
            number: Expression = self.index(node, scope)
            return self.position(number, size, node.offset) if isinstance(number, int) else number
        if not positions and (isinstance(node, syntax.Range) or what == "element"):
            hint = "a slice is [first:last] or [first:step:last], with both ends included"
            raise self.source.error(node.offset, f"this slice has no {what}s", hint)
        return positions

    def _indexed(self, base: Expression, node: syntax.Selection, scope: Scope) -> Expression:
        parts = node.items if isinstance(node, syntax.Axes) else [node]
        sizes = expressions.extents(type_of(base))
        if len(parts) > len(sizes):
            return self.at(node.offset, expressions.index, base, *[0] * len(parts))
        keys = [self.key(part, scope, size) for part, size in zip(parts, sizes)]
        return self.at(node.offset, expressions.index, base, *keys)

    def require_defined(self, node: syntax.Expression, scope: Scope) -> None:
        """Checks the names in an expression that may never be evaluated."""
        for part in syntax.walk(node):
            if isinstance(part, syntax.Reference):
                self._lookup(part, scope)

    def _lookup(self, node: syntax.Reference, scope: Scope) -> Any:
        if node.name in scope:
            return scope[node.name]
        if node.name not in CONSTANTS:
            hint = suggestion(node.name, [*scope, *CONSTANTS], "declare it before its first use")
            raise self.source.error(node.offset, f"{node.name!r} is not defined", hint)
        return CONSTANTS[node.name]

    def _named(self, node: syntax.Reference, scope: Scope) -> Any:
        found = self._lookup(node, scope)
        if isinstance(found, Register) and found.kind == "bit":
            return expressions.bits(found.members, found.single)
        if isinstance(found, Register | Subroutine):
            hint = "measure qubits, and call subroutines, to get one"
            raise self.source.error(node.offset, f"{node.name!r} has no classical value", hint)
        if isinstance(found, Location):
            return found.target
        return found.expression if isinstance(found, Classical) else found

    def location(self, node: syntax.Reference, scope: Scope) -> Any:
        """What a reference names, even where its value is known."""
        result = self._named(node, scope)
        for selection in node.indices:
            result = self._indexed(result, selection, scope)
        return result

    def _current(self, leaf: Variable | Bits) -> Expression:
        return self._effects.known.get(leaf, leaf) if isinstance(leaf, Variable) else leaf

    def current(self, value: Expression) -> Expression:
        """With the values of the variables that are known."""
        result: Expression = expressions.substitute(value, self._current)
        return result

    def _variable(self, node: syntax.Reference | syntax.Indexed, scope: Scope) -> Expression:
        if isinstance(node, syntax.Indexed):
            value: Expression = self.typed(node.base, scope)
        else:
            value = self.current(self._named(node, scope))
        for selection in node.indices:
            is_one = not isinstance(selection, syntax.Range | syntax.Listed | syntax.Axes)
            if not (is_one and self._is_plain(value) and isinstance(value_of(value), int)):
                value = self._indexed(value, selection, scope)
            elif isinstance(key := self.index(selection, scope), int) and key >= 0:  # type: ignore[arg-type]
                value = value_of(value) >> key & 1
            else:
                value = self.at(selection.offset, expressions.index, value, key)
        return value

    def _is_plain(self, value: Expression) -> bool:
        if self._is_typed or not is_known(value):
            return False
        kind = type_of(value)
        return kind.name not in ("bit", "complex") and not kind.shape

    def _value(self, node: syntax.Expression, scope: Scope) -> Expression:
        if isinstance(node, syntax.Literal):
            return node.value
        if isinstance(node, syntax.Reference | syntax.Indexed):
            return self._variable(node, scope)
        if isinstance(node, syntax.Chain):
            return self._chain(node, scope)
        if isinstance(node, syntax.Call):
            return self._call(node, scope)
        if isinstance(node, syntax.Measured):
            return self._effects.measured(node, scope)
        if isinstance(node, syntax.Listed):
            hint = "it can be an array's value, a set of indices or a loop's values"
            raise self.source.error(node.offset, "a list cannot stand here", hint)
        value = self._value(node.operand, scope)
        if node.operator == "+":
            return value
        if self._is_plain(value):
            return self.at(node.offset, _PLAIN_UNARY[node.operator], value_of(value))
        return self.at(
            node.offset, operate, "neg" if node.operator == "-" else node.operator, value
        )

    def _chain(self, node: syntax.Chain, scope: Scope) -> Expression:
        value = self._value(node.first, scope)
        for symbol, operand in node.rest:
            is_logical = symbol.text in ("&&", "||")
            if is_logical and is_known(value) and bool(value_of(value)) == (symbol.text == "||"):
                self.require_defined(operand, scope)
                value = symbol.text == "||"
            elif is_logical and not is_known(value) and has_effects(operand, scope):
                value = self._effects.guarded(symbol, value, operand, scope)
            else:
                value = self.binary(symbol, value, self._value(operand, scope))
            if expressions.depth_of(value) > (most := self._allowed.nesting):
                message = f"this has over {most:,} operations in a row that depend on measurements"
                raise self.source.past("nesting", symbol.offset, message, "use a variable")
        return value

    def binary(self, symbol: Token, a: Any, b: Any, typed: bool = False) -> Any:
        op = symbol.text
        if op == "/" and self._wants_float and self.warns:
            self._warn_of_division(symbol.offset, value_of(a), value_of(b))
        on_bits = op in ("++", "rotl", "rotr") or (
            op in BIT_OPERATORS and "angle" in (type_of(a).name, type_of(b).name)
        )
        if not (typed or on_bits) and self._is_plain(a) and self._is_plain(b):
            return self.at(symbol.offset, arithmetic.binary, op, value_of(a), value_of(b))
        return self.at(symbol.offset, operate, op, a, b)

    def _warn_of_division(self, offset: int, a: Any, b: Any) -> None:
        is_small = all(isinstance(x, int) and x.bit_length() <= 4096 for x in (a, b))
        if is_small and b and a % b and offset not in self._warned:
            self._warned.add(offset)
            quotient = arithmetic.binary("/", a, b)
            message = f"{a}/{b} is {quotient}, because OpenQASM 3 divides integers as integers"
            text = str(self.source.error(offset, message, f"write {a}.0/{b} for the fraction"))
            warnings.warn(text, QasmWarning, stacklevel=1)

    def _size(self, node: syntax.Call, args: Sequence[Expression]) -> int:
        shape = type_of(args[0]).shape
        axis = value_of(args[1]) if args[1:] else 0
        if not (isinstance(axis, int) and 0 <= axis < len(shape)):
            message = f"{type_of(args[0])} has no such axis"
            raise self.source.error(node.offset, message, "give an array and a constant axis")
        return shape[axis]

    def _call(self, node: syntax.Call, scope: Scope) -> Expression:
        name = node.function
        if isinstance(name, str) and isinstance(scope.get(name), Subroutine):
            if (result := self._effects.call(node, scope)) is None:
                hint = "declare its result, as in `def f() -> bit`"
                raise self.source.error(node.offset, f"{name} returns nothing", hint)
            return result
        args = [self._value(arg, scope) for arg in node.args]
        if name == "sizeof" and len(args) in (1, 2):
            return self._size(node, args)
        if isinstance(name, str) and name not in FUNCTION_NAMES:
            hint = suggestion(name, [*_UNARY, *scope], f"the functions are {', '.join(FUNCTIONS)}")
            raise self.source.error(node.offset, f"there is no function {name!r}", hint)
        wanted = 2 if isinstance(name, str) and name in _BINARY else 1
        if len(args) != wanted:
            raise self.source.error(node.offset, f"got {len(args)} arguments", f"give it {wanted}")
        if isinstance(name, syntax.Type):
            kind = self.type(name, scope, node.offset)
            return self.at(node.offset, expressions.cast, args[0], kind)
        if name in _BINARY:
            joined: Expression = self.binary(
                Token("", _BINARY[name], node.offset), args[0], args[1]
            )
            return joined
        return self.at(node.offset, operate, _SYNONYMS.get(name, name), args[0])
