"""Exact functions of floats: signs, whole numbers, neighbours and exponents."""

from math import inf

import ml_dtypes

from samebits.ir.functions import composite
from samebits.ir.primitives import boolean
from samebits.ir.types import FLOATS, HALVES, I32, UNSIGNED, DType, signed_like, width
from samebits.ir.value import Value, call, where


def fraction_bits(dtype: DType) -> int:
    return int(ml_dtypes.finfo(dtype).nmant)  # type: ignore[no-untyped-call]


def exponent_bias(dtype: DType) -> int:
    return (1 << width(dtype) - fraction_bits(dtype) - 2) - 1


@composite("isnan", FLOATS, boolean)
def isnan(x: Value) -> Value:
    return x.ne(x)


@composite("isinf", FLOATS, boolean)
def isinf(x: Value) -> Value:
    return abs(x).eq(inf)


@composite("isfinite", FLOATS, boolean)
def isfinite(x: Value) -> Value:
    return abs(x) < inf


@composite("signbit", FLOATS, boolean)
def signbit(x: Value) -> Value:
    return (x.reinterpret(signed_like(x.dtype)) < 0) & x.eq(x)


@composite("copysign", FLOATS)
def copysign(magnitude: Value, sign: Value) -> Value:
    return where(signbit(sign), -abs(magnitude), abs(magnitude))


@composite("sign", FLOATS)
def sign(x: Value) -> Value:
    return where(x > 0.0, 1.0, where(x < 0.0, -1.0, abs(x)))


@composite("heaviside", FLOATS)
def heaviside(x: Value, at_zero: Value) -> Value:
    return where(x.eq(0.0), at_zero, call("maximum", sign(x), 0.0))


@composite("ceil", FLOATS)
def ceil(x: Value) -> Value:
    return -call("floor", -x)


@composite("trunc", FLOATS)
def trunc(x: Value) -> Value:
    return copysign(call("floor", abs(x)), x)


@composite("nextafter", FLOATS | HALVES)
def nextafter(x: Value, toward: Value) -> Value:
    bits = x.reinterpret(signed_like(x.dtype))
    grows = (x < toward) ^ (x < 0.0)
    neighbour = where(grows, bits + 1, bits - 1).reinterpret(x.dtype)
    smallest = call("copysign", bits.like(1).reinterpret(x.dtype), toward)
    moved = where(x.eq(0.0), smallest, neighbour)
    return where((x < toward) | (x > toward), moved, where(x.eq(x), toward, x))


def _is_ordinary(x: Value) -> Value:
    return isfinite(x) & x.ne(0.0)


def _normalised(x: Value) -> tuple[Value, Value]:
    """x as a fraction of magnitude in [0.5, 1) and an exponent, if it is finite and not zero."""
    low, bias = fraction_bits(x.dtype), exponent_bias(x.dtype)
    subnormal = abs(x) < 2.0 ** (1 - bias)
    bits = where(subnormal, x * 2.0**low, x).reinterpret(signed_like(x.dtype))
    exponent = ((bits >> low) & 2 * bias + 1) - (bias - 1)
    fraction = (bits - (exponent << low)).reinterpret(x.dtype)
    return fraction, where(subnormal, exponent - low, exponent)


@composite("frexp_fraction", FLOATS)
def frexp_fraction(x: Value) -> Value:
    return where(_is_ordinary(x), _normalised(x)[0], x)


@composite("frexp_exponent", FLOATS, lambda dtype: I32)
def frexp_exponent(x: Value) -> Value:
    return where(_is_ordinary(x), _normalised(x)[1], 0).convert(I32)


@composite("ldexp", FLOATS)
def ldexp(x: Value, twos: Value) -> Value:
    """`twos` is a whole number. Of the two scalings, only the second can round."""
    low, bias = fraction_bits(x.dtype), exponent_bias(x.dtype)
    result, own = _normalised(x)
    total = call("maximum", own.convert(x.dtype) + twos, -bias - low - 2)
    exponent = call("minimum", total, bias + 2).convert(own.dtype)
    for part in (exponent >> 1, exponent - (exponent >> 1)):
        result = result * ((part + bias) << low).reinterpret(x.dtype)
    return where(_is_ordinary(x), result, x)


@composite("add_saturating", UNSIGNED)
def add_saturating(a: Value, b: Value) -> Value:
    total = a + b
    return where(total < a, -1, total)
