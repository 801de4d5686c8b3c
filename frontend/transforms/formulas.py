"""
The derivative of each elementwise function. Users pin digests, so no formula ever changes.

A formula takes the cotangent `g`, the result `y` and the operands. There is one for each operand,
or None where the derivative is zero. A complex cotangent is d/d(re) - i d/d(im), so holomorphic
functions need no conjugates.
"""

from collections.abc import Callable
from typing import TypeAlias

from samebits.ir import ops
from samebits.ir.types import COMPLEX, F64, DType, read_scalar
from samebits.ir.value import Value, call, where

Formula: TypeAlias = Callable[..., Value]

_LN_2 = 0.6931471805599453
_LOG2_E = 1.4426950408889634
_LOG10_E = 0.4342944819032518
_TWO_OVER_ROOT_PI = 1.1283791670955126


def _unless_zero(x: Value) -> Value:
    """A divisor for a numerator that is zero whenever it is."""
    return where(x.eq(0), 1, x)


def _bell(x: Value) -> Value:
    """The slope of the sigmoid. From the sigmoid's own value, one tail would lose all digits."""
    small = call("exp", -abs(x))
    above_one = 1 + small
    return small / (above_one * above_one)


def _tanh(g: Value, y: Value, x: Value) -> Value:
    return g * ((1 - y) * (1 + y) if x.dtype in COMPLEX else 4 * _bell(2 * x))


def _asinh(g: Value, y: Value, x: Value) -> Value:
    return g / (call("sqrt", 1 + x * x) if x.dtype in COMPLEX else call("hypot", x, 1))


def _asin(g: Value, y: Value, x: Value) -> Value:
    return g / call("sqrt", (1 - x) * (1 + x))


def _abs(g: Value, y: Value, x: Value) -> Value:
    if x.dtype not in COMPLEX:
        return where(x >= 0, g, -g)
    modulus = _unless_zero(y)
    return call("complex", g * (call("real", x) / modulus), -(g * (call("imag", x) / modulus)))


def _complex_sign(g: Value, y: Value, x: Value) -> Value:
    turn = call("complex", 0, call("imag", g * y))
    return turn / _unless_zero(x)


def _share(g: Value, y: Value, own: Value, other: Value) -> Value:
    return where(wins(own, y), where(wins(other, y), g * 0.5, g), 0)


def wins(x: Value, extreme: Value) -> Value:
    return x.eq(extreme) | x.ne(x)


def _known(x: Value) -> complex | None:
    node = x.handle
    if node.op is not ops.CONSTANT:
        return None
    return complex(read_scalar(dict(node.params)["value"], x.dtype))


def _power_base(g: Value, y: Value, a: Value, b: Value) -> Value:
    # These two only save time: they have the bits of the last line, and so do their derivatives.
    if _known(b) == 2:
        return g * (b * a)
    if _known(b) == 3:
        return g * (b * (a * a))
    if not _known(b):
        a = where(b.eq(0) & ~call("isfinite", 1 / a), 1, a)
    return g * (b * call("pow", a, b - 1))


def _over_squares(g: Value, x: Value, a: Value, b: Value) -> Value:
    length = _unless_zero(call("hypot", a, b))
    return g * (x / length / length)


def _lead(own: Value, other: Value) -> Value:
    return where(own.eq(other) & call("isinf", own), 0, own - other)


def _quotient(g: Value, y: Value, a: Value, b: Value) -> Value:
    return -(g * call("rint", (a - y) / b))


def _as_type(x: Value, dtype: DType) -> Value:
    return x if x.dtype == dtype else call("astype", x, dtype=dtype)


def _same(g: Value, *_: Value) -> Value:
    return g


def _negated(g: Value, *_: Value) -> Value:
    return -g


def _converted(g: Value, y: Value, x: Value) -> Value:
    return _as_type(g, x.dtype)


def square(g: Value, x: Value) -> Value:
    """For a value that is both factors of one product."""
    return g * (2 * x)


FORMULAS: dict[str, tuple[Formula | None, ...]] = {
    "add": (_same, _same),
    "sub": (_same, _negated),
    "neg": (_negated,),
    "mul": (lambda g, y, a, b: g * b, lambda g, y, a, b: g * a),
    "div": (lambda g, y, a, b: g / b, lambda g, y, a, b: -(g / b * y)),
    "fma": (lambda g, y, a, b, c: g * b, lambda g, y, a, b, c: g * a, _same),
    "sqrt": (lambda g, y, x: g / (2 * y),),
    "cbrt": (lambda g, y, x: g / (3 * (y * y)),),
    "pow": (_power_base, lambda g, y, a, b: g * (y * call("log", _unless_zero(a)))),
    "hypot": (
        lambda g, y, a, b: g * (a / _unless_zero(y)),
        lambda g, y, a, b: g * (b / _unless_zero(y)),
    ),
    "abs": (_abs,),
    "sign": (_complex_sign,),
    "relu": (lambda g, y, x: where(x <= 0, 0, g),),
    "minimum": (_share, lambda g, y, a, b: _share(g, y, b, a)),
    "maximum": (_share, lambda g, y, a, b: _share(g, y, b, a)),
    "where": (None, lambda g, y, c, a, b: where(c, g, 0), lambda g, y, c, a, b: where(c, 0, g)),
    "copysign": (lambda g, y, a, b: where(call("signbit", a) ^ call("signbit", b), -g, g), None),
    "heaviside": (None, lambda g, y, a, b: where(a.eq(0), g, 0)),
    "nextafter": (_same, None),
    "fmod": (_same, _quotient),
    "remainder": (_same, _quotient),
    "ldexp": (lambda g, y, a, b: call("ldexp", g, b), None),
    "frexp_fraction": (
        lambda g, y, x: call("ldexp", g, -call("frexp_exponent", x).convert(x.dtype)),
    ),
    "deg2rad": (lambda g, y, x: call("deg2rad", g),),
    "rad2deg": (lambda g, y, x: call("rad2deg", g),),
    "exp": (lambda g, y, x: g * y,),
    "exp2": (lambda g, y, x: g * (y * _LN_2),),
    "expm1": (lambda g, y, x: g * call("exp", x),),
    "log": (lambda g, y, x: g / x,),
    "log2": (lambda g, y, x: g / x * _LOG2_E,),
    "log10": (lambda g, y, x: g / x * _LOG10_E,),
    "log1p": (lambda g, y, x: g / (1 + x),),
    "logaddexp": (
        lambda g, y, a, b: g * call("sigmoid", _lead(a, b)),
        lambda g, y, a, b: g * call("sigmoid", _lead(b, a)),
    ),
    "logaddexp2": (
        lambda g, y, a, b: g * call("sigmoid", _lead(a, b) * _LN_2),
        lambda g, y, a, b: g * call("sigmoid", _lead(b, a) * _LN_2),
    ),
    "sigmoid": (lambda g, y, x: g * _bell(x),),
    "erf": (lambda g, y, x: g * (_TWO_OVER_ROOT_PI * call("exp", -(x * x))),),
    "sin": (lambda g, y, x: g * call("cos", x),),
    "cos": (lambda g, y, x: -(g * call("sin", x)),),
    "tan": (lambda g, y, x: g * (1 + y * y),),
    "sinh": (lambda g, y, x: g * call("cosh", x),),
    "cosh": (lambda g, y, x: g * call("sinh", x),),
    "tanh": (_tanh,),
    "asin": (_asin,),
    "acos": (lambda g, y, x: -_asin(g, y, x),),
    "atan": (lambda g, y, x: g / (1 + x * x),),
    "asinh": (_asinh,),
    "acosh": (lambda g, y, x: g / (call("sqrt", x - 1) * call("sqrt", x + 1)),),
    "atanh": (lambda g, y, x: g / ((1 - x) * (1 + x)),),
    "atan2": (
        lambda g, y, a, b: _over_squares(g, b, a, b),
        lambda g, y, a, b: -_over_squares(g, a, a, b),
    ),
    "astype": (_converted,),
    "convert": (_converted,),
    "real": (lambda g, y, x: call("complex", g, 0),),
    "imag": (lambda g, y, x: call("complex", 0, -g),),
    "conj": (lambda g, y, x: call("conj", g),),
    "complex": (lambda g, y, a, b: call("real", g), lambda g, y, a, b: -call("imag", g)),
    "probability": (
        lambda g, y, a, b: _as_type(g * (2 * _as_type(a, F64)), a.dtype),
        lambda g, y, a, b: _as_type(g * (2 * _as_type(b, F64)), b.dtype),
    ),
    **dict.fromkeys(("floor", "ceil", "trunc", "rint", "stop_gradient"), (None,)),
    **dict.fromkeys(("bitcast", "reinterpret"), (None,)),
    "floor_divide": (None, None),
}


def formulas_of(fn: str, dtype: DType) -> tuple[Formula | None, ...] | None:
    """`dtype` is that of the last operand."""
    return (None,) if fn == "sign" and dtype not in COMPLEX else FORMULAS.get(fn)
