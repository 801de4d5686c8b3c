"""The exponential, the logarithm and powers."""

from fractions import Fraction
from math import factorial, inf, nan

from samebits.ir.composites import pairs
from samebits.ir.composites.constants import ln2
from samebits.ir.composites.pairs import Pair
from samebits.ir.functions import composite
from samebits.ir.types import F64, I64
from samebits.ir.value import Value, call, fma, where

_DOUBLE = frozenset({F64})
_EXP = [Fraction(1, factorial(k)) for k in range(15)]
_ATANH = [Fraction(1, 2 * k + 1) for k in range(14)]
# Adding this to a small float rounds it to a whole number, and leaves that in the low bits.
_ROUNDER = 1.5 * 2.0**52
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD


def _exp(x: Pair) -> Value:
    inside = abs(x.high) < 800.0
    high = call("minimum", call("maximum", x.high, -800.0), 800.0)
    shifted = fma(high, float(1 / ln2()), _ROUNDER)
    twos = shifted - _ROUNDER
    ln2_high, ln2_low = pairs.split(ln2())
    rest = pairs.two_sum(fma(twos, -ln2_high, high), fma(twos, -ln2_low, where(inside, x.low, 0.0)))
    result = pairs.polynomial(rest, _EXP, precise=2).rounded()
    # Two factors, as one could not reach the subnormals or the largest floats.
    exponent = shifted.reinterpret(I64) << 32 >> 32
    for part in (exponent >> 1, exponent - (exponent >> 1)):
        result = result * ((part + 1023) << 52).reinterpret(F64)
    return result


def _log(x: Value) -> Pair:
    """For finite x > 0: x = 2^k m with m near 1, and log m = 2 atanh((m - 1) / (m + 1))."""
    subnormal = x < 2.0**-1022
    bits = where(subnormal, x * 2.0**64, x).reinterpret(I64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    near_one = (bits - (exponent << 52)).reinterpret(F64)
    twos = where(subnormal, exponent - 64, exponent).convert(F64)
    ratio = pairs.divide(pairs.exact(near_one - 1.0), pairs.two_sum(near_one, x.like(1.0)))
    series = pairs.polynomial(pairs.multiply(ratio, ratio), _ATANH, precise=3)
    half = pairs.multiply(ratio, series)
    whole = pairs.multiply(pairs.exact(twos), pairs.constant(x, ln2()))
    return pairs.add(whole, Pair(half.high * 2.0, half.low * 2.0))


def _log_with_limits(x: Value, ordinary: Value) -> Value:
    limit = where(x.eq(0.0), -inf, where(x < 0.0, nan, x))
    return where((x > 0.0) & (x < inf), ordinary, limit)


@composite("exp", _DOUBLE)
def exp(x: Value) -> Value:
    return _exp(pairs.exact(x))


@composite("log", _DOUBLE)
def log(x: Value) -> Value:
    return _log_with_limits(x, _log(x).rounded())


@composite("pow", _DOUBLE)
def power(x: Value, y: Value) -> Value:
    logarithm = _log(abs(x))
    logarithm = Pair(_log_with_limits(abs(x), logarithm.high), logarithm.low)
    result = _exp(pairs.multiply(logarithm, pairs.exact(y)))

    whole = call("floor", y).eq(y)
    odd = whole & call("floor", y * 0.5).ne(y * 0.5)
    result = where(odd & call("signbit", x), -result, result)
    result = where((x < 0.0) & (x > -inf) & ~whole, nan, result)
    result = where(y.eq(0.0) | x.eq(1.0) | (x.eq(-1.0) & abs(y).eq(inf)), 1.0, result)
    result = where(y.eq(0.5) & (x > 0.0), call("sqrt", x), result)
    return where(y.eq(2.0), x * x, where(y.eq(-1.0), 1.0 / x, result))
