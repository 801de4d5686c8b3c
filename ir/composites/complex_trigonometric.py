"""
The circular and hyperbolic functions of complex numbers, and their inverses.

The formulas, which docs/functions.md states, follow Kahan in taking the side of a branch cut from
the sign of zero.
"""

from math import inf

from samebits.ir.composites.arithmetic import copysign, isfinite
from samebits.ir.composites.complex_functions import Formula, Parts, complex_function, log, sqrt
from samebits.ir.composites.constants import ln2, pi
from samebits.ir.value import Value, call, fma, where

# Beyond this, a square could overflow, and 1 no longer counts beside z.
_HUGE = 2.0**500


def _turned(formula: Formula, x: Value, y: Value) -> Parts:
    """-i formula(iz)."""
    real, imag = formula(-y, x)
    return imag, -real


def _hyperbolic_factors(x: Value) -> tuple[Value, Value, Value]:
    """sinh x and cosh x, each over the third result, so that a product that fits stays finite."""
    large = abs(x) > 710.0
    root = call("exp", abs(x) * 0.5)
    odd = where(large, copysign(root * 0.5, x), call("sinh", x))
    return odd, where(large, root * 0.5, call("cosh", x)), where(large, root, 1.0)


@complex_function("sinh")
def sinh(x: Value, y: Value) -> Parts:
    odd, even, rest = _hyperbolic_factors(x)
    keeps_x = ~isfinite(y) & (x.eq(0.0) | abs(x).eq(inf))
    real = where(keeps_x, x, odd * call("cos", y) * rest)
    return real, where(y.eq(0.0), y, even * call("sin", y) * rest)


@complex_function("cosh")
def cosh(x: Value, y: Value) -> Parts:
    odd, even, rest = _hyperbolic_factors(x)
    real = where(~isfinite(y) & abs(x).eq(inf), inf, even * call("cos", y) * rest)
    sine = call("sin", y)
    zero = copysign(x.like(0.0), x) * copysign(x.like(1.0), sine)
    return real, where(x.eq(0.0) | y.eq(0.0), zero, odd * sine * rest)


@complex_function("tanh")
def tanh(x: Value, y: Value) -> Parts:
    t, s = call("tan", y), call("sinh", x)
    secant_squared = fma(t, t, 1.0)
    divisor = fma(secant_squared, s * s, 1.0)
    flat, decay = abs(x) > 22.0, call("exp", -abs(x))
    real = where(flat, copysign(x.like(1.0), x), secant_squared * call("cosh", x) * s / divisor)
    imag = where(flat, t * 4.0 / secant_squared * decay * decay, t / divisor)
    # Here the real part does not depend on y, or y is 0. Elsewhere y may spoil it.
    plain = x.eq(0.0) | abs(x).eq(inf) | y.eq(0.0)
    real = where(plain, call("tanh", x), where(isfinite(y), real, t))
    return real, where(abs(x).eq(inf) | y.eq(0.0), copysign(y.like(0.0), y), imag)


@complex_function("sin")
def sin(x: Value, y: Value) -> Parts:
    return _turned(sinh, x, y)


@complex_function("cos")
def cos(x: Value, y: Value) -> Parts:
    return cosh(-y, x)


@complex_function("tan")
def tan(x: Value, y: Value) -> Parts:
    return _turned(tanh, x, y)


def _is_huge(x: Value, y: Value) -> Value:
    return (abs(x) > _HUGE) | (abs(y) > _HUGE)


def _roots_and_height(x: Value, y: Value) -> tuple[Parts, Parts, Value]:
    """sqrt(1 - z), sqrt(1 + z) and the imaginary part of asin z, for z = x + i|y|."""
    (a, b), (c, d) = sqrt(1.0 - x, -abs(y)), sqrt(1.0 + x, abs(y))
    far = log(x * 0.5, y * 0.5)[0] + float(2 * ln2())
    return (a, b), (c, d), where(_is_huge(x, y), far, call("asinh", fma(a, d, -b * c)))


@complex_function("asin")
def asin(x: Value, y: Value) -> Parts:
    (a, b), (c, d), height = _roots_and_height(x, y)
    angle = call("atan2", x, where(_is_huge(x, y), abs(y), fma(a, c, -b * d)))
    return where(x.eq(0.0), x, angle), copysign(height, y)


@complex_function("acos")
def acos(x: Value, y: Value) -> Parts:
    (a, _), (c, _), height = _roots_and_height(x, y)
    huge = _is_huge(x, y)
    angle = call("atan2", where(huge, abs(y), a), where(huge, x, c))
    angle = where(x.eq(0.0), float(pi() / 2), where(huge, angle, angle * 2.0))
    return angle, -copysign(height, y)


@complex_function("asinh")
def asinh(x: Value, y: Value) -> Parts:
    imag, real = asin(y, x)
    return real, imag


@complex_function("acosh")
def acosh(x: Value, y: Value) -> Parts:
    angle, height = acos(x, y)
    return abs(height), copysign(angle, y)


@complex_function("atanh")
def atanh(x: Value, y: Value) -> Parts:
    size, huge = abs(x), _is_huge(x, y)
    below = 1.0 - size
    real = call("log1p", size * 4.0 / fma(below, below, y * y)) * 0.25
    at_pole = below.eq(0.0) & (abs(y) < 1 / _HUGE)
    real = where(at_pole, (float(ln2()) - call("log", abs(y))) * 0.5, real)
    half_modulus = call("hypot", x * 0.5, y * 0.5)
    real = where(huge, size * 0.25 / half_modulus / half_modulus, real)
    real = where(half_modulus.eq(inf) | x.eq(0.0), 0.0, real)

    imag = call("atan2", y * 2.0, fma(-y, y, below * (1.0 + size))) * 0.5
    upright = (huge & x.eq(x) & y.eq(y)) | abs(y).eq(inf)
    return copysign(real, x), where(upright, copysign(y.like(float(pi() / 2)), y), imag)


@complex_function("atan")
def atan(x: Value, y: Value) -> Parts:
    return _turned(atanh, x, y)
