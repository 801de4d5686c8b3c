"""Remainders of floats, without a loop, and the floor division that goes with them."""

from math import nan

from samebits.ir.composites.arithmetic import (
    copysign,
    exponent_bias,
    fraction_bits,
    isfinite,
)
from samebits.ir.functions import composite
from samebits.ir.types import FLOATS, signed_like, width
from samebits.ir.value import Value, call, where


def _decoded(x: Value) -> tuple[Value, Value]:
    """The significand as an integer, and the biased exponent, which is 1 for subnormals."""
    low = fraction_bits(x.dtype)
    bits = x.reinterpret(signed_like(x.dtype)) & (1 << width(x.dtype) - 1) - 1
    exponent = call("maximum", bits >> low, 1)
    return bits - ((exponent - 1) << low), exponent


@composite("fmod", FLOATS)
def fmod(x: Value, y: Value) -> Value:
    """Exact. With significands a and m whose exponents are d apart, it is a * 2^d mod m."""
    dtype, low = x.dtype, fraction_bits(x.dtype)
    (significand, x_exponent), (modulus, y_exponent) = _decoded(x), _decoded(y)
    modulus = call("maximum", modulus, 1)
    distance = call("maximum", x_exponent - y_exponent, 0)
    inverse = 1.0 / modulus.convert(dtype)

    def product(a: Value, b: Value) -> Value:
        # The estimated quotient is off by at most 4, so the wrapped difference is the true one.
        estimate = a.convert(dtype) * b.convert(dtype) * inverse
        return a * b - estimate.convert(modulus.dtype) * modulus

    # One shift covers the distance's top bits. Each lower bit takes a squaring.
    squarings = 4 if width(dtype) == 32 else 6
    power = call("rem", 1 << (distance >> squarings), modulus)
    for bit in reversed(range(squarings)):
        power = call("rem", product(power, power) << ((distance >> bit) & 1), modulus)
    left = call("rem", product(significand, power), modulus)
    left = where(left < 0, left + modulus, left)

    unit = (call("minimum", y_exponent, 2 * exponent_bias(dtype)) << low).reinterpret(dtype)
    result = where(abs(x) < abs(y), x, copysign(left.convert(dtype) * 2.0**-low * unit, x))
    return where(isfinite(x) & (abs(y) > 0.0), result, nan)


def _has_wrong_sign(left: Value, y: Value) -> Value:
    return left.ne(0.0) & ((left < 0.0) ^ (y < 0.0))


@composite("remainder", FLOATS)
def remainder(x: Value, y: Value) -> Value:
    left = fmod(x, y)
    return copysign(where(_has_wrong_sign(left, y), left + y, left), y)


@composite("floor_divide", FLOATS)
def floor_divide(x: Value, y: Value) -> Value:
    """The steps are Python's and NumPy's, and so are the bits."""
    left = fmod(x, y)
    quotient = (x - left) / y
    quotient = where(_has_wrong_sign(left, y), quotient - 1.0, quotient)
    whole = call("floor", quotient)
    whole = where(quotient - whole > 0.5, whole + 1.0, whole)
    return where(y.eq(0.0), x / y, copysign(whole, x / y))
