"""
The float32 functions that are correctly rounded.

Each computes 49 to 52 good bits in float64 and rounds them. That is right for all but the few
inputs in `_EXCEPTIONS`, which only trying all 2^32 can show: after any change here, run
`python -m tools.exhaustive`.
"""

from fractions import Fraction

from samebits.ir.composites import coefficients, pairs
from samebits.ir.composites.constants import ln2, ln10, pi
from samebits.ir.composites.floats import (
    BIAS,
    ROUNDER,
    SINGLE,
    clamp,
    from_exponent,
    horner,
    interleaved,
    negate_if_odd,
    split_exponent,
    times_sign,
    with_log_limits,
)
from samebits.ir.functions import composite
from samebits.ir.types import F32, F64, U64
from samebits.ir.value import Value, fma, where

# Inputs whose result lies too near the middle of two float32 for float64 to tell, and that result.
# The circular functions look at the input's magnitude.
_EXCEPTIONS = {
    "exp2": {"0x1.853a6ep-9": "0x1.00870ap+0", "-0x1.e7526ep-6": "0x1.f58d62p-1"},
    "log": {
        "0x1.827a74p-7": "-0x1.1c2b1ep+2",
        "0x1.2f1fd6p+3": "0x1.1fcbcep+1",
        "0x1.bacb4ap+25": "0x1.1e0696p+4",
        "0x1.b121a6p+76": "0x1.a9a3f2p+5",
        "0x1.6351d8p+95": "0x1.08b512p+6",
    },
    "log10": {"0x1.fddcf4p-98": "-0x1.d33a46p+4"},
    "log1p": {
        "-0x1.1d9188p-9": "-0x1.1de14ap-9",
        "-0x1.1fffcap-17": "-0x1.20001ap-17",
        "-0x1.7ffffap-21": "-0x1.800002p-21",
        "0x1.800006p-21": "0x1.7ffffep-21",
        "0x1.200036p-17": "0x1.1fffe6p-17",
        "0x1.0f1fd6p+3": "0x1.1fcbcep+1",
        "0x1.b121a6p+76": "0x1.a9a3f2p+5",
        "0x1.6351d8p+95": "0x1.08b512p+6",
    },
    "sin": {"0x1.33333p+13": "-0x1.63f4bap-2"},
    "cos": {"0x1.3170fp+63": "0x1.fe2976p-1"},
    "tan": {"0x1.b0e75cp+59": "0x1.4d7fdap-2"},
}

_SHIFT = ROUNDER + BIAS


def _rounded(name: str, x: Value, wide: Value) -> Value:
    result = wide.convert(F32)
    for hard, right in _EXCEPTIONS.get(name, {}).items():
        result = where(x.eq(float.fromhex(hard)), float.fromhex(right), result)
    return result


def _nearest_power(x: Value, step: Fraction, offset: int = 0) -> tuple[Value, Value]:
    """The k for which k * step is nearest to x, and 2^(k + offset)."""
    shifted = fma(x, float(1 / step), _SHIFT + offset)
    return shifted - (_SHIFT + offset), from_exponent(shifted.reinterpret(U64))


@composite("exp", SINGLE)
def exp(x: Value) -> Value:
    """2^(x / ln(2)). One float64 holds that factor well enough, as all 2^32 inputs show."""
    wide = clamp(x, -110.0, 90.0).convert(F64)
    twos, scale = _nearest_power(wide, ln2())
    r = fma(wide, float(1 / ln2()), -twos)
    return _rounded("exp", x, horner(r, (1.0, *coefficients.EXP2_32)) * scale)


@composite("expm1", SINGLE)
def expm1(x: Value) -> Value:
    wide = clamp(x, -110.0, 90.0).convert(F64)
    twos, scale = _nearest_power(wide, ln2())
    high, low = pairs.split(ln2())
    r = fma(twos, -low, fma(twos, -high, wide))
    rest = fma(r * r, interleaved(r, coefficients.EXP_32), r)
    return where(x.eq(0.0), x, _rounded("expm1", x, fma(scale, rest, scale - 1.0)))


def wide_exp2(x: Value) -> Value:
    """Of a float64 between -1022 and 1023. The frozen bits of `pow` depend on it too."""
    shifted = x + _SHIFT
    r, scale = x - (shifted - _SHIFT), from_exponent(shifted.reinterpret(U64))
    return fma(scale * r, interleaved(r, coefficients.EXP2_32), scale)


@composite("exp2", SINGLE)
def exp2(x: Value) -> Value:
    return _rounded("exp2", x, wide_exp2(clamp(x, -160.0, 160.0).convert(F64)))


@composite("tanh", SINGLE)
def tanh(x: Value) -> Value:
    """
    The addition formula, for tanh(k ln(2) / 2) = (2^k - 1) / (2^k + 1) and a small rest.

    With tanh(t) = odd / even and m = (2^k - 1) / 2, both its parts start with m (odd + even).
    """
    wide = clamp(x, -10.0, 10.0).convert(F64)
    twos, half_scale = _nearest_power(wide, ln2() / 2, -1)
    t = fma(twos, -float(ln2() / 2), wide)
    z = t * t
    odd, even = t * horner(z, coefficients.TANH_32_P), horner(z, coefficients.TANH_32_Q)
    # Written so, m is -0.0 when k is 0, which keeps the sign of a zero.
    m, both = -(0.5 - half_scale), odd + even
    return _rounded("tanh", x, fma(m, both, odd) / fma(m, both, even))


def _log_series(twos: Value, f: Value, log_of_base: Fraction) -> Value:
    """The logarithm of 2^twos (1 + f)."""
    t = f / fma(f, 0.5, 1.0)
    series = [float(Fraction(c) / log_of_base) for c in (1, *coefficients.LOG_32)]
    return fma(twos, float(ln2() / log_of_base), t * interleaved(t * t, series, serial=1))


def wide_log(x: Value, log_of_base: Fraction) -> Value:
    """Of a finite float32 above 0, as a float64. The frozen bits of `pow` depend on it too."""
    parts = split_exponent(x)
    return _log_series(parts.exponent(), parts.near_one - 1.0, log_of_base)


@composite("log", SINGLE)
def log(x: Value) -> Value:
    return with_log_limits(x, _rounded("log", x, wide_log(x.convert(F64), Fraction(1))))


@composite("log2", SINGLE)
def log2(x: Value) -> Value:
    return with_log_limits(x, _rounded("log2", x, wide_log(x.convert(F64), ln2())))


@composite("log10", SINGLE)
def log10(x: Value) -> Value:
    return with_log_limits(x, _rounded("log10", x, wide_log(x.convert(F64), ln10())))


@composite("log1p", SINGLE)
def log1p(x: Value) -> Value:
    wide = x.convert(F64)
    parts = split_exponent(wide + 1.0)
    # The sum drops the last bits of a tiny x.
    f = where(parts.biased.eq(BIAS), wide, parts.near_one - 1.0)
    ordinary = _rounded("log1p", x, _log_series(parts.exponent(), f, Fraction(1)))
    return with_log_limits(x, where(x.eq(0.0), x, ordinary), pole=-1.0)


def _count(size: Value, unit: Fraction, offset: float = 0.0) -> tuple[Value, Value]:
    """
    size / unit + offset, as a whole number (modulo 2, plus ROUNDER) and a rest below 0.57.

    A float32 from 2^e up is a multiple of 2^(e - 23), so the bits of 1 / unit from 2^(24 - e) up
    add only even numbers. Leaving them out keeps the product below 2^49, in four ranges of size.
    """
    wide = size.convert(F64)
    high, low = pairs.constant(wide, 1 / unit)
    for e in (50, 76, 102):
        period = Fraction(2) ** (24 - e)
        factor = pairs.constant(wide, (1 / unit + period / 2) % period - period / 2)
        high, low = pairs.choose(wide >= 2.0**e, factor, pairs.Pair(high, low))
    shifted = fma(wide, high, offset) + ROUNDER if offset else fma(wide, high, ROUNDER)
    minus_whole = ROUNDER - shifted
    return shifted, fma(wide, low, fma(wide, high, minus_whole + offset if offset else minus_whole))


def _sine(size: Value, offset: float) -> Value:
    shifted, t = _count(size, pi(), offset)
    return negate_if_odd(t, shifted) * interleaved(t * t, coefficients.SIN_32, serial=2)


@composite("sin", SINGLE)
def sin(x: Value) -> Value:
    return times_sign(_rounded("sin", abs(x), _sine(abs(x), 0.0)), x)


@composite("cos", SINGLE)
def cos(x: Value) -> Value:
    return _rounded("cos", abs(x), _sine(abs(x), 0.5))


@composite("tan", SINGLE)
def tan(x: Value) -> Value:
    shifted, t = _count(abs(x), pi() / 2)
    odd, even = t * horner(t * t, coefficients.TAN_32_P), horner(t * t, coefficients.TAN_32_Q)
    turned = (shifted.reinterpret(U64) & 1).ne(0)
    quotient = where(turned, -even, odd) / where(turned, odd, even)
    return times_sign(_rounded("tan", abs(x), quotient), x)
