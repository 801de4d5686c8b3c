"""Arithmetic on plain numbers, with our own functions and never a maths library."""

import math
import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from samebits.ir.errors import TraceError
from samebits.ir.types import C128, F64, DType
from samebits.ir.value import evaluate
from samebits.runtime.allowance import allowed, or_raise

# Looking up the limit would take as long as the arithmetic on integers of up to this many bits.
_ALWAYS_ALLOWED = 64

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    **{"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le},
    **{">": operator.gt, ">=": operator.ge},
    **{"&&": lambda a, b: bool(a and b), "||": lambda a, b: bool(a or b)},
}
BIT_OPERATORS: dict[str, Callable[[int, int], int]] = {
    **{"&": operator.and_, "|": operator.or_, "^": operator.xor},
    **{"<<": operator.lshift, ">>": operator.rshift},
}
_OPERATORS = COMPARISONS | {"+": operator.add, "-": operator.sub, "*": operator.mul}
_INTEGER_OPERATORS = _OPERATORS | BIT_OPERATORS | {"**": operator.pow}
_COMPLEX_FUNCTIONS = {"*": "mul", "/": "div", "**": "pow"}


class ClassicalError(TraceError):
    """It is raised with no place, which whoever knows the user's line then gives it."""


def as_float(value: int | float) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def shown(number: Any) -> str:
    """For a message. Python refuses to write an integer of over 4,300 digits."""
    is_long = isinstance(number, int) and number.bit_length() > 128
    return f"an integer of {number.bit_length():,} bits" if is_long else str(number)


def whole(value: Any) -> int:
    if not (isinstance(value, int) or (isinstance(value, float) and value.is_integer())):
        raise ClassicalError(f"expected a whole number, got {value}", hint="use an int")
    return int(value)


def finite_angle(value: int | float) -> float:
    angle = as_float(value)
    if not math.isfinite(angle):
        hint = "look for a division by zero, an overflow, or a function outside its domain"
        raise ClassicalError(f"this angle is {angle}, not finite", hint=hint)
    return angle


@lru_cache(maxsize=1 << 16)
def _computed(fn: str, dtype: DType, *args: bytes) -> Any:
    return evaluate(fn, *(np.frombuffer(arg, dtype).reshape(()) for arg in args)).item()


def function(fn: str, *args: Any) -> Any:
    """One of samebits' elementwise functions, in float64 or complex128."""
    dtype = C128 if any(isinstance(arg, complex) for arg in args) else F64
    numbers = (arg if isinstance(arg, complex) else as_float(arg) for arg in args)
    return _computed(fn, dtype, *(np.array(number, dtype).tobytes() for number in numbers))


def binary(symbol: str, a: Any, b: Any) -> Any:
    """Integers do not wrap, and divide toward zero."""
    if isinstance(a, int) and isinstance(b, int):
        if symbol != "**" or b >= 0:
            return _integer_binary(symbol, a, b)
    elif symbol in BIT_OPERATORS:
        hint = "in OpenQASM 3, a power is written **" if symbol == "^" else "use an int"
        raise ClassicalError(f"{symbol} needs two integers", hint=hint)
    elif isinstance(a, complex) or isinstance(b, complex):
        return _complex_binary(symbol, a, b)
    return _float_binary(symbol, as_float(a), as_float(b))


def _complex_binary(symbol: str, a: Any, b: Any) -> Any:
    if symbol in _COMPLEX_FUNCTIONS:
        return function(_COMPLEX_FUNCTIONS[symbol], a, b)
    if symbol not in ("+", "-", "==", "!="):
        raise ClassicalError(f"{symbol} needs real numbers", hint="take real(z) or imag(z)")
    return _OPERATORS[symbol](*(complex(as_float(x.real), x.imag) for x in (a, b)))


def _float_binary(symbol: str, a: float, b: float) -> Any:
    if symbol == "/":
        return a / b if b else function("div", a, b)
    if symbol == "%":
        # The remainder is exact, so any correct fmod gives the same bits.
        return math.fmod(a, b) if b and math.isfinite(a) else math.nan
    return function("pow", a, b) if symbol == "**" else _OPERATORS[symbol](a, b)


def _integer_binary(symbol: str, a: int, b: int) -> int:
    if symbol in ("/", "%"):
        if b == 0:
            raise ClassicalError("division by zero", hint="check the divisor")
        quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
        return a - quotient * b if symbol == "%" else quotient
    if symbol in ("<<", ">>") and b < 0:
        raise ClassicalError(f"cannot shift by {shown(b)}", hint="shift by 0 or more")
    grows = (abs(a).bit_length() - 1) * b if symbol == "**" else b if symbol == "<<" else 0
    if grows > _ALWAYS_ALLOWED:
        _require_bits(grows)
    result = int(_INTEGER_OPERATORS[symbol](a, b))
    if result.bit_length() > _ALWAYS_ALLOWED:
        _require_bits(result.bit_length())
    return result


def _require_bits(count: int) -> None:
    if count > (most := allowed().integer_bits):
        hint = or_raise("integer_bits", "use floats")
        raise ClassicalError(f"this integer has over {most:,} bits", hint=hint)
