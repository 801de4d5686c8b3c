"""The values of `input` variables, which are bound as the program is read."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Complex, Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from samebits.frontend.array import Array
from samebits.frontend.classical import expressions
from samebits.frontend.classical.arithmetic import ClassicalError, as_float, shown
from samebits.frontend.classical.expressions import Constant, Expression, Variable, value_of
from samebits.frontend.classical.types import COMPLEX, FLOAT, INTEGERS, Type
from samebits.frontend.graph import caller
from samebits.frontend.qasm import syntax
from samebits.frontend.qasm.expression_parser import ExpressionParser
from samebits.frontend.qasm.source import Source
from samebits.frontend.qasm.spelling import suggestion
from samebits.frontend.qasm.values import Evaluator
from samebits.ir.errors import QasmError, TraceError


def _exactly(value: Expression, kind: Type) -> Expression:
    """An integer that would wrap or be cut off is a mistake."""
    result = expressions.cast(value, kind)
    if kind.name in INTEGERS and value_of(result) != value_of(value):
        raise ClassicalError(f"{kind} cannot hold {shown(value_of(value))}")
    return result


def _from_syntax(node: syntax.Expression, kind: Type, values: Evaluator) -> Expression:
    if isinstance(node, syntax.Listed):
        return expressions.array([_from_syntax(x, kind.item, values) for x in node.items], kind)
    if syntax.holds(node, syntax.Measured):
        raise ClassicalError("an input cannot measure")
    return _exactly(values.initial(node, kind, {}, False), kind)


def _from_text(text: str, kind: Type, name: str, effects: Any) -> Expression:
    if kind.name == "bit" and not kind.shape and re.fullmatch(r"[01_]+", text.strip()):
        text = f'"{text.strip()}"'
    source = Source(text, f"<input {name}>", Path())
    parser = ExpressionParser(source, 3)
    node = parser.expression()
    if parser.token.kind != "end":
        hint = "write one value, such as 0.5, pi/2, true or {1, 2}"
        raise parser.expected("the end of the value", hint)
    return _from_syntax(node, kind, Evaluator(source, 3, effects))


def _from_python(given: Any, kind: Type) -> Expression:
    if isinstance(given, Array | np.ndarray | np.generic):
        given = np.asarray(given).tolist()
    if isinstance(given, list | tuple):
        return expressions.array([_from_python(item, kind.item) for item in given], kind)
    if isinstance(given, Real):
        return _exactly(int(given) if isinstance(given, Integral) else as_float(given), kind)  # type: ignore[arg-type]
    if isinstance(given, Complex):
        return expressions.cast(Constant(complex(given), COMPLEX), kind)
    raise ClassicalError(f"expected a number, a list or a string, got {type(given).__name__}")


@dataclass
class Open:
    """An input of float64 is left to the shots, as `variable`. Any other gets the `value`."""

    value: Any
    variable: Variable | None = None


class Inputs:
    def __init__(self, given: Mapping[str, Any] | None):
        if not isinstance(given, Mapping | None):
            message = f"inputs map names to values, got {type(given).__name__}"
            raise TraceError(message, where=caller())
        self._given = given or {}
        self._declared: dict[str, None] = {}

    def value(self, node: syntax.Declaration, kind: Type, source: Source, effects: Any) -> Any:
        """A string is read as an expression, and for bits it may be bare zeros and ones."""
        name = node.name
        self._declared[name] = None
        hint = f"give it with --input {name}=VALUE, or with inputs={{{name!r}: value}}"
        if name not in self._given:
            raise source.error(node.offset, f"the input {name!r} has no value", hint)
        if isinstance(given := self._given[name], Open):
            if kind._replace(shape=()) == FLOAT:
                given.variable = Variable(kind)
                return given.variable
            given = given.value
        try:
            if isinstance(given, str):
                return _from_text(given, kind, name, effects)
            return _from_python(given, kind)
        except ClassicalError as error:
            message = f"bad value for the input {name!r}: {error.message}"
            raise source.error(node.offset, message, error.hint or hint) from None

    def require_all_used(self) -> None:
        for name in self._given:
            if name not in self._declared:
                listed = f"its inputs are {', '.join(self._declared) or 'none'}"
                hint = suggestion(str(name), self._declared, listed)
                raise QasmError(f"this program has no input {name!r}", hint=hint)
