"""The arithmetic and the order of complex numbers, part by part."""

from math import nan

from samebits.ir.composites.arithmetic import copysign, isfinite, isinf, isnan
from samebits.ir.functions import composite
from samebits.ir.primitives import boolean
from samebits.ir.types import COMPLEX
from samebits.ir.value import Value, call, fma, where


def parts(z: Value) -> tuple[Value, Value]:
    return call("real", z), call("imag", z)


@composite("add", COMPLEX)
def add(z: Value, w: Value) -> Value:
    (a, b), (c, d) = parts(z), parts(w)
    return call("complex", a + c, b + d)


@composite("sub", COMPLEX)
def subtract(z: Value, w: Value) -> Value:
    (a, b), (c, d) = parts(z), parts(w)
    return call("complex", a - c, b - d)


@composite("mul", COMPLEX)
def multiply(z: Value, w: Value) -> Value:
    (a, b), (c, d) = parts(z), parts(w)
    return call("complex", fma(-b, d, a * c), fma(b, c, a * d))


@composite("div", COMPLEX)
def divide(z: Value, w: Value) -> Value:
    """Smith's method, which squares nothing. A real divisor divides each part once."""
    (a, b), (c, d) = parts(z), parts(w)
    # Turning both numbers by -i makes the divisor's real part the larger.
    turn = abs(c) < abs(d)
    a, b, c, d = where(turn, b, a), where(turn, -a, b), where(turn, d, c), where(turn, -c, d)
    is_zero = c.eq(0.0) & d.eq(0.0)
    ratio = d / c
    scale = where(is_zero, 0.0, fma(d, ratio, c))
    real, imag = where(is_zero, a, fma(b, ratio, a)), where(is_zero, b, fma(-a, ratio, b))
    return call("complex", real / scale, imag / scale)


@composite("neg", COMPLEX)
def negative(z: Value) -> Value:
    a, b = parts(z)
    return call("complex", -a, -b)


@composite("conj", COMPLEX)
def conjugate(z: Value) -> Value:
    a, b = parts(z)
    return call("complex", a, -b)


@composite("rint", COMPLEX)
def rint(z: Value) -> Value:
    return call("complex", *(call("rint", part) for part in parts(z)))


@composite("sign", COMPLEX)
def sign(z: Value) -> Value:
    a, b = parts(z)
    # Scaled, the modulus neither overflows nor loses digits among the subnormals.
    larger = call("maximum", abs(a), abs(b))
    scale = where(larger > 2.0**64, 0.5, where(larger < 2.0**-64, 2.0**64, a.like(1.0)))
    modulus = call("hypot", a * scale, b * scale)

    def direction(own: Value, other: Value) -> Value:
        on_axis = where(isinf(own), copysign(own.like(1.0), own), 0.0)
        at_infinity = where(isinf(own) & isinf(other), nan, on_axis)
        ordinary = where(larger.eq(0.0), 0.0, own * scale / modulus)
        return where(isinf(own) | isinf(other), at_infinity, ordinary)

    return call("complex", direction(a, b), direction(b, a))


@composite("isnan", COMPLEX, boolean)
def has_nan(z: Value) -> Value:
    a, b = parts(z)
    return isnan(a) | isnan(b)


@composite("isinf", COMPLEX, boolean)
def has_infinity(z: Value) -> Value:
    a, b = parts(z)
    return isinf(a) | isinf(b)


@composite("isfinite", COMPLEX, boolean)
def is_finite(z: Value) -> Value:
    a, b = parts(z)
    return isfinite(a) & isfinite(b)


@composite("eq", COMPLEX, boolean)
def equal(z: Value, w: Value) -> Value:
    (a, b), (c, d) = parts(z), parts(w)
    return a.eq(c) & b.eq(d)


@composite("ne", COMPLEX, boolean)
def not_equal(z: Value, w: Value) -> Value:
    return ~equal(z, w)


@composite("lt", COMPLEX, boolean)
def less(z: Value, w: Value) -> Value:
    """By real part, then by imaginary part. It is false if any part is NaN."""
    (a, b), (c, d) = parts(z), parts(w)
    return ((a < c) & b.eq(b) & d.eq(d)) | (a.eq(c) & (b < d))


@composite("le", COMPLEX, boolean)
def less_equal(z: Value, w: Value) -> Value:
    return less(z, w) | equal(z, w)


@composite("minimum", COMPLEX)
def minimum(z: Value, w: Value) -> Value:
    return where(has_nan(z) | less_equal(z, w), z, w)


@composite("maximum", COMPLEX)
def maximum(z: Value, w: Value) -> Value:
    return where(has_nan(z) | less_equal(w, z), z, w)
