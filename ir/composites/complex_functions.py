"""
Roots, exponentials, logarithms and powers of complex numbers, by the formulas of docs/functions.md.

Each works on x + iy as two float64, and complex64 rounds the parts at the end.
"""

from collections.abc import Callable
from math import inf, nan

from samebits.ir.composites import pairs
from samebits.ir.composites.arithmetic import copysign, isfinite
from samebits.ir.composites.complex_arithmetic import parts
from samebits.ir.composites.constants import ln2, ln10
from samebits.ir.composites.floats import power_of_two, with_log_limits
from samebits.ir.composites.logarithmic import in_base, log_of_pair
from samebits.ir.composites.pairs import Pair
from samebits.ir.composites.powers import twos_for_squaring
from samebits.ir.functions import composite
from samebits.ir.types import COMPLEX, F64, I32, DType, part_of
from samebits.ir.value import Value, call, fma, where

Parts = tuple[Value, Value]
Formula = Callable[[Value, Value], Parts]

# A whole exponent with at most this many bits multiplies, which is exact for small whole parts.
_EXPONENT_BITS = 7


def _wide_parts(z: Value) -> Parts:
    x, y = parts(z)
    return x.convert(F64), y.convert(F64)


def _join(result: Parts, dtype: DType) -> Value:
    return call("complex", *(part.convert(part_of(dtype)) for part in result))


def complex_function(name: str) -> Callable[[Formula], Formula]:
    def register(formula: Formula) -> Formula:
        composite(name, COMPLEX)(lambda z: _join(formula(*_wide_parts(z)), z.dtype))
        return formula

    return register


@composite("abs", COMPLEX, part_of)
def modulus(z: Value) -> Value:
    return call("hypot", *parts(z))


@complex_function("sqrt")
def sqrt(x: Value, y: Value) -> Parts:
    twos = twos_for_squaring(x, y)
    a, b = abs(x) * power_of_two(-twos), y * power_of_two(-twos)
    larger = call("sqrt", (a + call("hypot", a, b)) * 0.5) * power_of_two(twos * 0.5)
    smaller = where(larger.eq(0.0), 0.0, abs(y) / (larger * 2.0))
    larger, smaller = (where(abs(y).eq(inf), inf, part) for part in (larger, smaller))
    return where(x < 0.0, smaller, larger), copysign(where(x < 0.0, larger, smaller), y)


def _from_polar(exponential: str, limit: float, x: Value, angle: Value) -> Parts:
    """exponential(x) cis(angle). Beyond `limit`, x enters in halves, as the parts may still fit."""
    large = x > limit
    first = call(exponential, where(large, x * 0.5, x))
    second = where(large, first, 1.0)
    real, imag = (call(fn, angle) * first * second for fn in ("cos", "sin"))
    no_direction = ~isfinite(angle)
    real = where(no_direction & abs(x).eq(inf), first, real)
    imag = where(no_direction & x.eq(-inf), copysign(first, angle), imag)
    return real, where(angle.eq(0.0), angle, imag)


@complex_function("exp")
def exp(x: Value, y: Value) -> Parts:
    return _from_polar("exp", 709.0, x, y)


@complex_function("exp2")
def exp2(x: Value, y: Value) -> Parts:
    return _from_polar("exp2", 1023.0, x, y * float(ln2()))


@complex_function("expm1")
def expm1(x: Value, y: Value) -> Parts:
    real, imag = exp(x, y)
    sine = call("sin", y * 0.5)
    # The standard asks for +0.0 from either zero.
    near_zero = fma(call("expm1", x), call("cos", y), sine * sine * -2.0) + 0.0
    return where(abs(x) < 1.0, near_zero, real - 1.0), imag


def _log_modulus(x: Pair, y: Value, finish: Callable[[Pair], Value] = Pair.rounded) -> Value:
    twos = twos_for_squaring(x.high, y)
    a, b = x.scaled(power_of_two(-twos)), y * power_of_two(-twos)
    square = pairs.add(pairs.square(a), pairs.two_product(b, b))
    ordinary = with_log_limits(square.high, finish(log_of_pair(square, twos * 2.0)) * 0.5)
    return where(abs(x.high).eq(inf) | abs(y).eq(inf), inf, ordinary)


@complex_function("log")
def log(x: Value, y: Value) -> Parts:
    return _log_modulus(pairs.exact(x), y), call("atan2", y, x)


@complex_function("log2")
def log2(x: Value, y: Value) -> Parts:
    real = _log_modulus(pairs.exact(x), y, lambda natural: in_base(natural, ln2()))
    return real, call("atan2", y, x) * float(1 / ln2())


@complex_function("log10")
def log10(x: Value, y: Value) -> Parts:
    real = _log_modulus(pairs.exact(x), y, lambda natural: in_base(natural, ln10()))
    return real, call("atan2", y, x) * float(1 / ln10())


@complex_function("log1p")
def log1p(x: Value, y: Value) -> Parts:
    moved = pairs.two_sum(x.like(1.0), x)
    return _log_modulus(moved, y), call("atan2", y, moved.high)


def _whole_power(z: Value, n: Value) -> Value:
    """For an int32 n other than 0, by squaring. Multiplying by 1 would spoil an infinity."""
    count = call("maximum", n, -n)
    result = square = z
    for bit in range(1, _EXPONENT_BITS):
        square = square * square
        product = where((count & (1 << bit) - 1).eq(0), square, result * square)
        result = where((count & 1 << bit).eq(0), result, product)
    return where(n < 0, 1.0 / result, result)


@composite("pow", COMPLEX)
def power(z: Value, w: Value) -> Value:
    (x, y), (c, d) = _wide_parts(z), _wide_parts(w)

    def is_exponent(number: float | Value) -> Value:
        return c.eq(number) & d.eq(0.0)

    product = call("complex", c, d) * call("complex", *log(x, y))
    result = call("complex", *exp(*parts(product)))
    whole = is_exponent(call("rint", c)) & (abs(c) < 2.0**_EXPONENT_BITS)
    by_squaring = _whole_power(call("complex", x, y), where(whole, c, 1.0).convert(I32))
    result = where(whole, by_squaring, result)
    of_zero = where(c > 0.0, x.like(0.0), nan)
    result = where(x.eq(0.0) & y.eq(0.0), call("complex", of_zero, of_zero), result)

    result = where(is_exponent(0.0), 1.0, _join(parts(result), z.dtype))
    result = where(is_exponent(0.5), call("sqrt", z), result)
    return where(is_exponent(2.0), z * z, where(is_exponent(-1.0), 1.0 / z, result))
