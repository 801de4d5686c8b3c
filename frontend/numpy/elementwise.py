"""Exact elementwise arithmetic, with NumPy's promotion and broadcasting."""

from collections.abc import Callable
from math import inf
from typing import Any

from samebits.frontend.array import Array, asarray
from samebits.frontend.graph import caller
from samebits.frontend.numpy.arguments import as_int
from samebits.frontend.numpy.maps import apply as apply
from samebits.frontend.numpy.maps import checked
from samebits.frontend.numpy.promotion import (
    EXACT,
    RANGES,
    REAL_FLOATS,
    cast,
    common_dtype,
    constant,
    filled,
    finfo,
    kind_of,
    operand,
    promote,
    unchanged,
    weakened,
    widened,
)
from samebits.frontend.numpy.promotion import astype as astype
from samebits.frontend.numpy.ufuncs import (
    at_least_int8,
    binary,
    inexact,
    true_division,
    unary,
    unsupported,
)
from samebits.frontend.transforms.context import DIFFERENTIATING
from samebits.ir.errors import TraceError
from samebits.ir.float_mode import default_rounding
from samebits.ir.types import BOOL, COMPLEX, F64, INTEGERS, U64

__all__ = """
    abs absolute add around ceil clip conj conjugate copysign deg2rad degrees divide divmod fabs
    float_power floor floor_divide fma fmax fmin fmod frexp gcd heaviside imag lcm ldexp maximum
    minimum mod modf multiply nan_to_num negative nextafter positive pow power rad2deg radians real
    reciprocal relu remainder rint round sign sqrt square subtract true_divide trunc where
""".split()

add = binary("add", "add", common_dtype, "x1 + x2.")
subtract = binary("subtract", "sub", common_dtype, "x1 - x2.")
multiply = binary("multiply", "mul", common_dtype, "x1 * x2.")
divide = binary("divide", "div", true_division, "x1 / x2. Integers divide as float64.")
floor_divide = binary("floor_divide", "floor_divide", at_least_int8, "x1 // x2.")
remainder = binary("remainder", "remainder", at_least_int8, "x1 % x2, with the sign of x2.")
fmod = binary("fmod", "fmod", at_least_int8, "The exact remainder, with the sign of x1.")
gcd = binary("gcd", "gcd", common_dtype, "The greatest common divisor of abs(x1) and abs(x2).")
lcm = binary("lcm", "lcm", common_dtype, "The least common multiple of abs(x1) and abs(x2).")
minimum = binary("minimum", "minimum", common_dtype, "NaN wins, and -0.0 is below 0.0.")
maximum = binary("maximum", "maximum", common_dtype, "NaN wins, and -0.0 is below 0.0.")
copysign = binary("copysign", "copysign", inexact, "x1 with the sign of x2. NaN is positive.")
nextafter = binary("nextafter", "nextafter", inexact, "The float next to x1 on the side of x2.")
heaviside = binary("heaviside", "heaviside", inexact, "0 below zero, 1 above, and x2 at zero.")
negative = unary("negative", "neg", common_dtype, "-x.")
abs = unary("abs", "abs", common_dtype, "The absolute value, or the modulus.")
sign = unary("sign", "sign", common_dtype, "-1, 0, 1 or NaN, and x / abs(x) for complex numbers.")
sqrt = unary("sqrt", "sqrt", inexact, "The square root.")
rint = unary("rint", "rint", inexact, "The nearest whole number, ties to even, as a float.")
deg2rad = unary("deg2rad", "deg2rad", inexact, "Degrees as radians.")
rad2deg = unary("rad2deg", "rad2deg", inexact, "Radians as degrees.")
_power = binary("pow", "pow", at_least_int8, "")


def _converted(x: Any, rule: Callable[..., Any]) -> Array:
    x = operand(x)
    return cast(x, rule(kind_of(x)))


def positive(x: Any, /) -> Array:
    """+x."""
    array = asarray(x)
    if array.dtype == BOOL:
        raise unsupported("positive", [BOOL])
    return unchanged(array)


def fabs(x: Any, /) -> Array:
    """The absolute value of a real number, as a float."""
    array = _converted(x, inexact)
    if array.dtype in COMPLEX:
        raise unsupported("fabs", [array.dtype])
    return abs(array)


def square(x: Any, /) -> Array:
    """x * x."""
    array = _converted(x, at_least_int8)
    return multiply(array, array)


def reciprocal(x: Any, /) -> Array:
    """1 / x. For integers it is truncated, and 0 gives 0."""
    array = _converted(x, at_least_int8)
    return apply("reciprocal", array) if array.dtype in INTEGERS else divide(1, array)


def fma(x1: Any, x2: Any, x3: Any, /) -> Array:
    """x1 * x2 + x3, rounded once."""
    operands = [operand(x) for x in (x1, x2, x3)]
    dtype = inexact(*map(kind_of, operands))
    return apply("fma", *(cast(x, dtype) for x in operands))


def divmod(x1: Any, x2: Any, /) -> tuple[Array, Array]:
    """x1 // x2 and x1 % x2."""
    return floor_divide(x1, x2), remainder(x1, x2)


def _integer_power(x: Array, exponent: int) -> Array:
    if exponent < 0:
        message = f"cannot raise {x.dtype} to the negative power {exponent}"
        raise TraceError(message, where=caller(), hint="convert the base to a float type")
    result = add(multiply(x, 0), 1)
    for digit in f"{exponent:b}":
        result = multiply(square(result), x) if digit == "1" else square(result)
    return result


def pow(x1: Any, x2: Any, /) -> Array:
    """x1 ** x2. Python exponents take shortcuts, which have the bits of the general case."""
    if type(x1) is Array and not x1.node.weak:
        if type(x2) is int and x2 == 2 and x1.dtype.kind != "b":
            return multiply(x1, x1)
        if x1.dtype not in EXACT and (type(x2) not in (int, float) or x2 not in (2, -1, 0.5)):
            return _power(x1, x2)
    kinds = kind_of(x1 := operand(x1)), kind_of(x2 := operand(x2))
    if isinstance(x2, Array) and kinds[1] is int and common_dtype(*kinds) in INTEGERS:
        # Python would give a float here, and NumPy would raise.
        is_natural = apply("le", constant(0, x2.dtype), x2)
        x2 = weakened(checked(x2, is_natural, "cannot raise an integer to the negative power {}"))
    if type(x2) not in (int, float):
        return _power(x1, x2)
    x, y = promote(x1, x2)
    if x2 == 2:
        return square(x)
    if x.dtype in INTEGERS:
        return _integer_power(x, x2)
    if DIFFERENTIATING.get():
        # The derivatives of the next two would not have the bits of a traced exponent's.
        return _power(x, y)
    if x2 == -1:
        return reciprocal(x)
    if x2 == 0.5 and x.dtype not in COMPLEX:
        return apply("where", apply("eq", x, constant(-inf, x.dtype)), abs(x), abs(sqrt(x)))
    return _power(x, y)


def float_power(x1: Any, x2: Any, /) -> Array:
    """x1 ** x2 in float64 or complex128."""
    x1, x2 = operand(x1), operand(x2)
    return pow(unchanged(cast(x1, common_dtype(kind_of(x1), kind_of(x2), F64))), x2)


def _to_whole(fn: str, x: Any) -> Array:
    array = asarray(x)
    return unchanged(array) if array.dtype in EXACT else apply(fn, array)


def floor(x: Any, /) -> Array:
    """The whole number at or below x."""
    return _to_whole("floor", x)


def ceil(x: Any, /) -> Array:
    """The whole number at or above x."""
    return _to_whole("ceil", x)


def trunc(x: Any, /) -> Array:
    """x without its fraction."""
    return _to_whole("trunc", x)


def _round_integer(x: Array, unit: int) -> Array:
    if unit not in RANGES[U64]:
        return multiply(x, 0)
    signs = cast(sign(x), U64)
    units, left = divmod(multiply(cast(x, U64), signs), unit)
    up = apply("lt", constant(unit // 2, U64), add(left, remainder(units, 2)))
    return cast(multiply(multiply(add(units, up), unit), signs), x.dtype)


@default_rounding
def round(x: Any, /, decimals: int = 0) -> Array:
    """Rounds to a number of decimal places, ties to even."""
    array, decimals = asarray(x), as_int(decimals, "decimals")
    if array.dtype in INTEGERS:
        return (
            unchanged(array) if decimals >= 0 else _round_integer(array, 10 ** min(-decimals, 20))
        )
    if decimals == 0:
        return rint(array)
    if array.dtype in COMPLEX:
        return apply("complex", round(real(array), decimals), round(imag(array), decimals))
    array, scale = _converted(array, inexact), float(f"1e{max(decimals, -decimals)}")
    if decimals > 0:
        whole = rint(multiply(array, scale))
        return apply("where", apply("isfinite", whole), divide(whole, scale), array)
    whole = rint(divide(array, scale))
    scaled = apply("where", cast(whole, BOOL), multiply(whole, scale), whole)
    return apply("where", apply("isfinite", array), scaled, array)


def modf(x: Any, /) -> tuple[Array, Array]:
    """The fraction and the whole part, each with the sign of x."""
    array = _converted(x, inexact)
    whole = trunc(array)
    fraction = apply("where", apply("isinf", array), constant(0, array.dtype), array - whole)
    return copysign(fraction, array), whole


def frexp(x: Any, /) -> tuple[Array, Array]:
    """A fraction of magnitude in [0.5, 1), and the int32 exponent of 2 that makes it x."""
    array = _converted(x, inexact)
    return apply("frexp_fraction", array), apply("frexp_exponent", array)


def ldexp(x1: Any, x2: Any, /) -> Array:
    """x1 * 2**x2 for an integer x2, rounded once."""
    array, twos = _converted(x1, inexact), asarray(x2)
    if array.dtype in COMPLEX or twos.dtype not in EXACT - {U64}:
        raise unsupported("ldexp", [array.dtype, twos.dtype])
    wide = widened(array)
    return cast(apply("ldexp", wide, cast(twos, wide.dtype)), array.dtype)


def where(condition: Any, x1: Any = None, x2: Any = None, /) -> Any:
    """x1 where the condition holds, and x2 elsewhere. With neither, `nonzero(condition)`."""
    if x1 is None and x2 is None:
        # The functions that search are written over this module.
        from samebits.frontend.numpy.sets import nonzero

        return nonzero(condition)
    if x1 is None or x2 is None:
        raise TraceError("where takes both choices or neither", where=caller())
    chosen, x1, x2 = cast(operand(condition), BOOL), operand(x1), operand(x2)
    dtype = common_dtype(kind_of(x1), kind_of(x2))
    return apply("where", chosen, cast(x1, dtype), cast(x2, dtype))


def _unless_nan(choose: Callable[[Any, Any], Array], x1: Any, x2: Any) -> Array:
    a, b = promote(x1, x2)
    chosen = choose(a, b)
    if a.dtype in EXACT:
        return chosen
    return apply("where", apply("isnan", b), a, apply("where", apply("isnan", a), b, chosen))


def fmin(x1: Any, x2: Any, /) -> Array:
    """Like `minimum`, but NaN loses."""
    return _unless_nan(minimum, x1, x2)


def fmax(x1: Any, x2: Any, /) -> Array:
    """Like `maximum`, but NaN loses."""
    return _unless_nan(maximum, x1, x2)


def clip(
    x: Any, /, min: Any = None, max: Any = None, *, a_min: Any = None, a_max: Any = None
) -> Array:
    """minimum(maximum(x, min), max). A Python int that x's type cannot reach is no bound."""
    array = unchanged(asarray(x))
    low, high = a_min if min is None else min, a_max if max is None else max
    if array.dtype in INTEGERS:
        low = None if type(low) is int and low < RANGES[array.dtype][0] else low
        high = None if type(high) is int and high > RANGES[array.dtype][-1] else high
    steps = [(fn, operand(b)) for fn, b in (("maximum", low), ("minimum", high)) if b is not None]
    dtype = common_dtype(array.dtype, *(kind_of(bound) for _, bound in steps))
    for fn, bound in steps:
        array = apply(fn, cast(array, dtype), cast(bound, dtype))
    return array


def relu(x: Any, /) -> Array:
    """maximum(x, 0)."""
    x = operand(x)
    if isinstance(x, Array) and x.dtype in REAL_FLOATS:
        return apply("relu", x)
    return maximum(x, False)


def real(x: Any, /) -> Array:
    """The real part."""
    array = asarray(x)
    return apply("real", array) if array.dtype in COMPLEX else unchanged(array)


def imag(x: Any, /) -> Array:
    """The imaginary part, which is zero for a real type."""
    array = asarray(x)
    return (
        apply("imag", array)
        if array.dtype in COMPLEX
        else filled(0, array.shape, array.dtype, array)
    )


def conj(x: Any, /) -> Array:
    """The complex conjugate."""
    array = _converted(x, at_least_int8)
    return apply("conj", array) if array.dtype in COMPLEX else unchanged(array)


def nan_to_num(
    x: Any, /, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Array:
    """Replaces NaN and the infinities; the latter by the largest floats, unless told otherwise."""
    array = asarray(x)
    if not copy:
        hint = "leave out copy=False, and use the result"
        raise TraceError("nan_to_num cannot change its argument", where=caller(), hint=hint)
    if array.dtype in EXACT:
        return unchanged(array)
    if array.dtype in COMPLEX:
        parts = (nan_to_num(part(array), True, nan, posinf, neginf) for part in (real, imag))
        return apply("complex", *parts)
    dtype, limits = array.dtype, finfo(array)
    result = apply("where", apply("isnan", array), cast(operand(nan), dtype), array)
    for infinity, given, default in ((inf, posinf, limits.max), (-inf, neginf, limits.min)):
        replacement = cast(operand(default if given is None else given), dtype)
        result = apply("where", apply("eq", array, constant(infinity, dtype)), replacement, result)
    return result


absolute, around, conjugate, mod, power = abs, round, conj, remainder, pow
degrees, radians, true_divide = rad2deg, deg2rad, divide
