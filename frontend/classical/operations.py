"""The type and the value of each classical operation, after the OpenQASM 3 specification."""

from collections.abc import Sequence
from math import prod
from typing import Any

from samebits.frontend.classical import arithmetic
from samebits.frontend.classical.arithmetic import BIT_OPERATORS, COMPARISONS, ClassicalError
from samebits.frontend.classical.types import (
    BOOL,
    COMPLEX,
    FLOAT,
    INT,
    INTEGERS,
    Type,
    convert,
    from_bits,
    to_bits,
)
from samebits.runtime.allowance import allowed, or_raise

# OpenQASM's names, and ours.
FUNCTIONS = {
    **{name: name for name in ("sin", "cos", "tan", "exp", "log", "sqrt", "floor")},
    **{"ceiling": "ceil", "arcsin": "asin", "arccos": "acos", "arctan": "atan"},
}
_UNSIGNED = ("bool", "bit", "uint", "angle")
_ROTATIONS = ("rotl", "rotr")


def _refuse(op: str, types: Sequence[Type], hint: str) -> ClassicalError:
    shown = "-" if op == "neg" else op
    return ClassicalError(f"{shown} cannot take {' and '.join(map(str, types))}", hint=hint)


def _joined(a: Type, b: Type) -> Type:
    if a.shape and b.shape and a.item == b.item:
        if prod(a.shape) + prod(b.shape) > (most := 2 * allowed().elements):
            hint = or_raise("elements", "join fewer")
            raise ClassicalError(f"this joins over {most:,} elements", hint=hint)
        return a._replace(shape=(a.shape[0] + b.shape[0], *a.shape[1:]))
    if a.name == b.name == "bit":
        return Type("bit", a.bits + b.bits)
    raise _refuse("++", (a, b), "it joins bits, or arrays of one type")


def _bitwise(op: str, types: Sequence[Type]) -> Type:
    if any(kind.name not in (*INTEGERS, "angle") for kind in types):
        hint = "in OpenQASM 3, a power is written **" if op == "^" else "use an int"
        raise _refuse(op, types, hint)
    if op in ("~", "<<", ">>", *_ROTATIONS):
        if types[1:] and types[1].name == "angle":
            raise _refuse(op, types, "the distance is an integer")
        if op in _ROTATIONS and types[0] == INT:
            raise _refuse(op, types, "cast it to a uint of the width you mean")
        if types[0].name == "bool" and op != "~":
            return INT
        return types[0] if types[0].name in _UNSIGNED or op in _ROTATIONS else INT
    if all(kind.name in _UNSIGNED for kind in types):
        return max(types, key=lambda kind: (kind.name == "angle", kind.bits))
    return INT


def _of_angles(op: str, a: Type, b: Type) -> Type | None:
    """The operations that stay on the circle. Any other takes an angle as a float."""
    if a.name == b.name:
        wider = max(a, b, key=lambda kind: kind.bits)
        return wider if op in ("+", "-") else Type("uint", wider.width) if op == "/" else None
    if op in ("*", "/") and b.name in INTEGERS:
        return a
    return b if op == "*" and a.name in INTEGERS else None


def result_type(op: str, types: Sequence[Type]) -> Type:
    if op == "++":
        return _joined(*types)
    if any(kind.shape for kind in types):
        raise _refuse(op, types, "index the array")
    names = [kind.name for kind in types]
    if op in COMPARISONS or op == "!":
        return BOOL
    if op in ("real", "imag"):
        return FLOAT
    if op in BIT_OPERATORS or op in ("~", *_ROTATIONS):
        return _bitwise(op, types)
    if "complex" in names:
        if op not in ("+", "-", "*", "/", "**", "neg", "exp", "sqrt"):
            raise _refuse(op, types, "take real(z) or imag(z)")
        return COMPLEX
    if op in FUNCTIONS:
        return FLOAT
    if "angle" in names and op != "popcount":
        return types[0] if op == "neg" else _of_angles(op, *types) or FLOAT
    return FLOAT if "float" in names and op != "popcount" else INT


def _on_bits(op: str, values: Sequence[Any], types: Sequence[Type], result: Type) -> Any:
    width, angle = result.bits, result._replace(name="angle")
    a, *others = (to_bits(v, angle) if t.name == "angle" else v for v, t in zip(values, types))
    if op == "~":
        return from_bits(~a, result)
    (b,) = others
    if op in _ROTATIONS:
        a, left = a % (1 << width), (b if op == "rotl" else -b) % width
        return from_bits(a << left | a >> width - left, result)
    if op in ("<<", ">>") and b >= 0:
        b = min(b, width)
    elif op not in ("&", "|", "^"):
        return from_bits(arithmetic.binary(op, a, b), result)
    return from_bits(BIT_OPERATORS[op](a, b), result)


def _compared(op: str, values: Sequence[Any], types: Sequence[Type]) -> bool:
    angles = [kind for kind in types if kind.name == "angle"]
    if angles and op in ("==", "!=") and all(kind.name in ("angle", "float") for kind in types):
        common = max(angles, key=lambda kind: kind.bits)
        values = [convert(value, kind, common) for value, kind in zip(values, types)]
    return bool(arithmetic.binary(op, *values))


def compute(op: str, values: Sequence[Any], types: Sequence[Type], result: Type) -> Any:
    if op == "array":
        return tuple(convert(value, kind, result.item) for value, kind in zip(values, types))
    first = values[0]
    if op in COMPARISONS:
        return _compared(op, values, types)
    if op == "cast":
        return convert(first, types[0], result)
    if op == "!":
        return not first
    if op == "++":
        return first + values[1] if result.shape else first | values[1] << types[0].bits
    if op in FUNCTIONS:
        return arithmetic.function(FUNCTIONS[op], first)
    if op in ("real", "imag"):
        return arithmetic.as_float(getattr(first, op))
    if op == "popcount":
        bits = to_bits(first, types[0]) if types[0].name == "angle" else first
        if bits < 0:
            hint = "cast it to a uint of the width you mean"
            raise ClassicalError("popcount of a negative number", hint=hint)
        return arithmetic.whole(bits).bit_count()
    if op == "neg":
        return from_bits(-to_bits(first, result), result) if result.name == "angle" else -first
    if result not in (INT, FLOAT, COMPLEX):
        return _on_bits(op, values, types, result)
    if op == "~":
        return ~int(first)
    value = arithmetic.binary(op, *values)
    if result == INT and isinstance(value, float):
        message = f"the integer {arithmetic.shown(first)} has no negative power"
        raise ClassicalError(message, hint="cast it to a float")
    return value
