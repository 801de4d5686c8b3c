"""Evaluates classical expressions, with our own functions and never a maths library."""

import math
import operator
import warnings
from collections.abc import Callable, MutableMapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from samebits.frontend.qasm import limits, syntax
from samebits.frontend.qasm.lexer import Token
from samebits.frontend.qasm.source import Source
from samebits.frontend.qasm.spelling import suggestion
from samebits.ir.errors import QasmWarning
from samebits.ir.value import evaluate

Number: TypeAlias = int | float
# Registers share this namespace with numbers.
Scope: TypeAlias = MutableMapping[str, Any]

CONSTANTS = {
    **dict.fromkeys(("pi", "π"), math.pi),
    **dict.fromkeys(("tau", "τ"), math.tau),
    **dict.fromkeys(("euler", "ℇ"), math.e),
}
_FUNCTIONS = {
    **{name: name for name in ("sin", "cos", "tan", "exp", "log", "sqrt", "floor")},
    **{name: name for name in ("asin", "acos", "atan")},
    **{"ln": "log", "ceiling": "ceil", "arcsin": "asin", "arccos": "acos", "arctan": "atan"},
}
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul},
    **{"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le},
    **{">": operator.gt, ">=": operator.ge},
    **{"&&": lambda a, b: bool(a and b), "||": lambda a, b: bool(a or b)},
}
_BIT_OPERATORS: dict[str, Callable[[int, int], int]] = {
    **{"&": operator.and_, "|": operator.or_, "^": operator.xor},
    **{"<<": operator.lshift, ">>": operator.rshift},
}
_INTEGER_OPERATORS = _OPERATORS | _BIT_OPERATORS | {"**": operator.pow}


def as_float(value: Number) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


@lru_cache(maxsize=1 << 16)
def _computed(fn: str, *args: str) -> float:
    return float(evaluate(fn, *(np.array(float.fromhex(arg)) for arg in args)))


def _function(fn: str, *args: Number) -> float:
    return _computed(fn, *(as_float(arg).hex() for arg in args))


class Evaluator:
    """Evaluates the expressions of one source."""

    def __init__(self, source: Source, version: int):
        self.source = source
        self.version = version
        self._warned: set[int] = set()
        # In an index, 5/2 is meant as 2. In an angle, it hardly ever is.
        self._wants_float = False

    def number(self, node: syntax.Expression, scope: Scope) -> Number:
        if isinstance(node, syntax.Literal):
            return node.value
        if isinstance(node, syntax.Reference):
            return self._variable(node, scope)
        if isinstance(node, syntax.Chain):
            value = self.number(node.first, scope)
            for symbol, operand in node.rest:
                value = self._binary(symbol, value, self.number(operand, scope))
            return value
        if isinstance(node, syntax.Call):
            return self._call(node, [self.number(arg, scope) for arg in node.args], scope)
        value = self.number(node.operand, scope)
        if node.operator == "~":
            return ~self._whole(value, node.offset)
        return -value if node.operator == "-" else not value if node.operator == "!" else value

    def integer(self, node: syntax.Expression, scope: Scope) -> int:
        return self._whole(self.number(node, scope), node.offset)

    def real(self, node: syntax.Expression, scope: Scope) -> float:
        self._wants_float = True
        try:
            return as_float(self.number(node, scope))
        finally:
            self._wants_float = False

    def initial(self, node: syntax.Expression, kind: syntax.Type | None, scope: Scope) -> Number:
        """The value for a variable of this type, before its cast."""
        is_real = kind is not None and kind.name in ("float", "angle")
        return self.real(node, scope) if is_real else self.number(node, scope)

    def angle(self, node: syntax.Expression, scope: Scope) -> float:
        value = self.real(node, scope)
        if not math.isfinite(value):
            hint = "look for a division by zero, an overflow, or a function outside its domain"
            raise self.source.error(node.offset, f"this angle is {value}, not finite", hint)
        return value

    def _whole(self, value: Number, offset: int) -> int:
        if isinstance(value, float) and not value.is_integer():
            raise self.source.error(offset, f"expected a whole number, got {value}", "use an int")
        return int(value)

    def require_defined(self, node: syntax.Expression, scope: Scope) -> None:
        """Checks the names in an expression that may never be evaluated."""
        if isinstance(node, syntax.Reference) and not (
            node.name in scope or node.name in CONSTANTS
        ):
            hint = suggestion(node.name, [*scope, *CONSTANTS], "declare it before its first use")
            raise self.source.error(node.offset, f"{node.name!r} is not defined", hint)
        inner = node.args if isinstance(node, syntax.Call) else []
        if isinstance(node, syntax.Unary):
            inner = [node.operand]
        elif isinstance(node, syntax.Chain):
            inner = [node.first, *(operand for _, operand in node.rest)]
        for operand in inner:
            self.require_defined(operand, scope)

    def _variable(self, node: syntax.Reference, scope: Scope) -> Number:
        self.require_defined(node, scope)
        value: object = scope.get(node.name, CONSTANTS.get(node.name))
        if not isinstance(value, int | float):
            hint = "angles and indices can use only constants, parameters and loop variables"
            raise self.source.error(node.offset, f"{node.name!r} has no constant value", hint)
        for index in node.indices:
            if isinstance(index, syntax.Range | syntax.Listed):
                raise self.source.refusal(index.offset, "a slice of a number", "take single bits")
            value = self._binary(Token("", ">>", node.offset), value, self.integer(index, scope))
            value = int(value) & 1
        return value

    def _binary(self, symbol: Token, a: Number, b: Number) -> Number:
        text = symbol.text
        if text in _BIT_OPERATORS and (isinstance(a, float) or isinstance(b, float)):
            hint = "in OpenQASM 3, a power is written **" if text == "^" else "use an int"
            raise self.source.error(symbol.offset, f"{text} needs two integers", hint)
        if isinstance(a, float) or isinstance(b, float) or (text == "**" and b < 0):
            return self._float_binary(text, as_float(a), as_float(b))
        grows = {"**": (abs(a).bit_length() - 1) * b, "<<": b}.get(text, 0)
        if text in ("<<", ">>") and b < 0:
            raise self.source.error(symbol.offset, f"cannot shift by {b}", "shift by 0 or more")
        if grows <= limits.INTEGER_BITS:
            result = self._integer_binary(symbol, a, b)
            if result.bit_length() <= limits.INTEGER_BITS:
                return result
        message = f"this integer has over {limits.INTEGER_BITS} bits"
        raise self.source.error(symbol.offset, message, "use floats")

    def _float_binary(self, text: str, a: float, b: float) -> Number:
        if text == "/":
            return a / b if b else _function("div", a, b)
        if text == "%":
            # The remainder is exact, so any correct fmod gives the same bits.
            return math.fmod(a, b) if b and math.isfinite(a) else math.nan
        result: Number = _function("pow", a, b) if text == "**" else _OPERATORS[text](a, b)
        return result

    def _integer_binary(self, symbol: Token, a: int, b: int) -> int:
        if symbol.text not in ("/", "%"):
            return int(_INTEGER_OPERATORS[symbol.text](a, b))
        if b == 0:
            raise self.source.error(symbol.offset, "division by zero", "check the divisor")
        quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
        if symbol.text == "/" and a % b and self._wants_float:
            self._warn_of_division(symbol.offset, a, b, quotient)
        return a - quotient * b if symbol.text == "%" else quotient

    def _warn_of_division(self, offset: int, a: int, b: int, quotient: int) -> None:
        if offset not in self._warned:
            self._warned.add(offset)
            message = f"{a}/{b} is {quotient}, because OpenQASM 3 divides integers as integers"
            text = str(self.source.error(offset, message, f"write {a}.0/{b} for the fraction"))
            warnings.warn(text, QasmWarning, stacklevel=1)

    def cast(self, value: Number, kind: syntax.Type, scope: Scope, offset: int) -> Number:
        width = None if kind.width is None else self.integer(kind.width, scope)
        if width is not None and not 0 < width <= limits.INTEGER_BITS:
            hint = f"use 1 to {limits.INTEGER_BITS}"
            raise self.source.error(offset, f"a number cannot have {width} bits", hint)
        if kind.name == "bool":
            return bool(value)
        if kind.name == "float":
            with np.errstate(over="ignore"):
                narrow = {16: "f2", 32: "f4"}.get(width or 64, "f8")
                return float(np.array(as_float(value), narrow))
        if isinstance(value, float) and not math.isfinite(value):
            raise self.source.error(offset, f"{value} is not finite", f"an {kind.name} must be")
        if kind.name == "angle":
            angle = as_float(value) % math.tau
            if width is None or width > 52:
                return angle
            return round(angle / math.tau * (1 << width)) % (1 << width) / (1 << width) * math.tau
        width = width or 64
        lowest = -(1 << width - 1) if kind.name == "int" else 0
        return (int(value) - lowest) % (1 << width) + lowest

    def _call(self, node: syntax.Call, args: Sequence[Number], scope: Scope) -> Number:
        name = node.function
        binary = {"mod": "%", "pow": "**"}
        if isinstance(name, str) and name not in (*_FUNCTIONS, *binary, "popcount"):
            hint = suggestion(name, _FUNCTIONS, f"the functions are {', '.join(_FUNCTIONS)}")
            raise self.source.error(node.offset, f"there is no function {name!r}", hint)
        wanted = 2 if isinstance(name, str) and name in binary else 1
        if len(args) != wanted:
            raise self.source.error(node.offset, f"got {len(args)} arguments", f"give it {wanted}")
        if isinstance(name, syntax.Type):
            return self.cast(args[0], name, scope, node.offset)
        if name in binary:
            return self._binary(Token("", binary[name], node.offset), *args)
        if name == "popcount":
            if args[0] < 0:
                hint = "cast it to a uint of the width you mean"
                raise self.source.error(node.offset, "popcount of a negative number", hint)
            return self._whole(args[0], node.offset).bit_count()
        return _function(_FUNCTIONS[name], args[0])
