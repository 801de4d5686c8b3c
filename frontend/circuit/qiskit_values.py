"""Qiskit's parameters and classical expressions, evaluated with our own arithmetic."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from qiskit.circuit import Clbit, ParameterExpression, ParameterVector
from qiskit.circuit.classical import expr, types
from qiskit.circuit.parameterexpression import op_code_to_method

from samebits.frontend.array import Array
from samebits.frontend.circuit.circuit import as_angle
from samebits.frontend.classical import arithmetic, expressions
from samebits.frontend.classical.expressions import Expression, Variable, cast, operate
from samebits.frontend.classical.handle import Classical
from samebits.frontend.classical.operations import FUNCTIONS
from samebits.frontend.classical.types import BOOL, FLOAT, Type
from samebits.frontend.graph import caller
from samebits.frontend.numpy import elementwise
from samebits.ir.errors import TraceError, UnsupportedError

_BINARY = {
    **{"add": ("+", operator.add), "sub": ("-", operator.sub), "mul": ("*", operator.mul)},
    **{"truediv": ("/", operator.truediv), "pow": ("**", operator.pow)},
}
_SYMBOLS = {
    **{"BIT_NOT": "~", "LOGIC_NOT": "!", "NEGATE": "neg", "BIT_AND": "&", "BIT_OR": "|"},
    **{"BIT_XOR": "^", "LOGIC_AND": "&&", "LOGIC_OR": "||", "EQUAL": "==", "NOT_EQUAL": "!="},
    **{"LESS": "<", "LESS_EQUAL": "<=", "GREATER": ">", "GREATER_EQUAL": ">="},
    **{"SHIFT_LEFT": "<<", "SHIFT_RIGHT": ">>", "ADD": "+", "SUB": "-", "MUL": "*", "DIV": "/"},
    "POW": "**",
}


def unsupported(what: str, hint: str) -> UnsupportedError:
    return UnsupportedError(f"{what} is not supported", where=caller(), hint=hint)


def _row(values: Any, count: int, what: str) -> list[Any]:
    if isinstance(values, Array) and values.node.trace is None:
        values = np.asarray(values)
    shape = (len(values),) if isinstance(values, list | tuple) else getattr(values, "shape", ())
    if shape != (count,):
        message = f"{what} needs a row of {count} values, got shape {shape}"
        raise TraceError(message, where=caller())
    return values.tolist() if isinstance(values, np.ndarray) else list(values)


def bind(circuit: Any, inputs: Any) -> dict[Any, Any]:
    """The value of each parameter and input variable."""
    parameters = list(circuit.parameters)
    wanted = {item.name: item for item in (*parameters, *circuit.iter_input_vars())}
    vectors = {p.vector.name: p.vector for p in parameters if hasattr(p, "vector")}
    values = {}
    if inputs is not None and not isinstance(inputs, Mapping):
        values = dict(zip(parameters, _row(inputs, len(parameters), "this circuit")))
    for key, value in inputs.items() if isinstance(inputs, Mapping) else ():
        name: Any = getattr(key, "name", key)
        if name in vectors and (isinstance(key, ParameterVector) or name not in wanted):
            values |= zip(vectors[name], _row(value, len(vectors[name]), name))
        elif name in wanted:
            values[wanted[name]] = value
        else:
            hint = f"its inputs are {', '.join(wanted) or 'none'}"
            raise TraceError(f"this circuit has no input {name!r}", where=caller(), hint=hint)
    if missing := [name for name, item in wanted.items() if item not in values]:
        shown = ", ".join(missing[:5]) + ", ..." * (len(missing) > 5)
        hint = "give values with from_qiskit(circuit, inputs=...)"
        raise TraceError(f"this circuit needs a value for {shown}", where=caller(), hint=hint)
    return values | {parameter: as_angle(values[parameter]) for parameter in parameters}


def _function(name: str, x: Any) -> Any:
    if name == "conjugate":
        return x
    if name not in (*FUNCTIONS, "abs", "sign"):
        raise unsupported(f"{name} in a parameter expression", "write the result out")
    if isinstance(x, Array):
        return elementwise.apply(FUNCTIONS.get(name, name), x)
    if not isinstance(x, Classical):
        return arithmetic.function(FUNCTIONS.get(name, name), x)
    if name in FUNCTIONS:
        return Classical(operate(name, x.expression))
    sign = (x > 0.0) - (x < 0.0) + 0.0
    return sign if name == "sign" else sign * x


def angle_of(value: Any, values: Mapping[Any, Any]) -> Any:
    """Each step of the expression as Qiskit holds it is one operation in float64."""
    if not isinstance(value, ParameterExpression):
        return as_angle(value.real if isinstance(value, complex) and not value.imag else value)
    if not value.parameters:
        return angle_of(value.numeric(), values)
    if value.is_symbol():
        (parameter,) = value.parameters
        if parameter not in values:
            message = f"a gate's definition has the parameter {parameter}, but the circuit has not"
            raise TraceError(message, where=caller(), hint="list it in the gate's params")
        return values[parameter]
    stack = []
    # This is the form that QPY files hold. The public one, `sympify`, would reorder the terms.
    for step in value._qpy_replay:
        stack += [angle_of(side, values) for side in (step.lhs, step.rhs) if side is not None]
        name = op_code_to_method(step.op).strip("_")
        if name.removeprefix("r") not in _BINARY:
            stack.append(_function(name, stack.pop()))
            continue
        b, a = stack.pop(), stack.pop()
        a, b = (a, b) if name in _BINARY else (b, a)
        symbol, method = _BINARY[name.removeprefix("r")]
        are_numbers = isinstance(a, float) and isinstance(b, float)
        stack.append(arithmetic.binary(symbol, a, b) if are_numbers else method(a, b))
    return stack.pop()


def type_of(kind: Any) -> Type:
    if kind.kind is types.Uint:
        return Type("uint", kind.width)
    if kind.kind not in (types.Bool, types.Float):
        raise unsupported(f"a value of type {kind}", "nothing takes time in a simulation")
    return BOOL if kind.kind is types.Bool else FLOAT


def expression_of(node: Any, bits: Mapping[Any, int], values: dict[Any, Any]) -> Expression:
    """`bits` numbers the clbits. `values` holds the variables, and gains those that are new."""

    def convert(node: Any) -> Expression:
        if isinstance(node, Clbit):
            return expressions.bits([bits[node]], single=True)
        if not isinstance(node, expr.Expr):
            return expressions.bits([bits[bit] for bit in node])
        kind = type_of(node.type)
        if isinstance(node, expr.Var):
            if not node.standalone:
                return convert(node.var)
            found: Expression = values.setdefault(node, Variable(kind))
            return found
        if isinstance(node, expr.Value):
            return cast(node.value, kind)
        if isinstance(node, expr.Cast):
            return cast(convert(node.operand), kind)
        if isinstance(node, expr.Index):
            return Classical(convert(node.target))[Classical(convert(node.index))].expression
        operands = [node.operand] if isinstance(node, expr.Unary) else [node.left, node.right]
        return cast(operate(_SYMBOLS[node.op.name], *map(convert, operands)), kind)

    return convert(node)
