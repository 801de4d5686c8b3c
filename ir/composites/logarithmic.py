"""
The logarithms in float64.

With x = 2^k (1 + f) and t = f / (1 + f/2), log x = k ln(2) + 2 atanh(t/2).
"""

from fractions import Fraction
from math import inf

from samebits.ir.composites import coefficients, pairs
from samebits.ir.composites.constants import ln2, ln10
from samebits.ir.composites.exponential import LIMIT, exponential
from samebits.ir.composites.floats import (
    DOUBLE,
    from_exponent,
    interleaved,
    split_any,
    split_exponent,
    with_log_limits,
)
from samebits.ir.composites.pairs import Pair
from samebits.ir.functions import composite
from samebits.ir.value import Value, fma, where


def _ratio(f: Value, f_low: Value | None = None) -> Pair:
    t = f / fma(f, 0.5, 1.0)
    # This is nearly 1 / (1 + f/2), which saves a second division.
    inverse = fma(t, -0.5, 1.0)
    left = fma(t * -0.5, f, f - t)
    return Pair(t, (left if f_low is None else fma(f_low, inverse, left)) * inverse)


def _add_twos(twos: Value, rest: Pair) -> Pair:
    # With 41 bits, the product with any exponent is exact.
    high = Fraction(round(ln2() * 2**41), 2**41)
    head = fma(twos, float(high), rest.high)
    lost = fma(twos, float(high), -head) + rest.high
    return Pair(head, lost + fma(twos, float(ln2() - high), rest.low))


def _series(twos: Value, t: Pair) -> Pair:
    """Good to about 57 bits. The low part may be a hundredth of the high one."""
    square = t.high * t.high
    tail = fma(t.high * square, interleaved(square, coefficients.LOG, serial=1), t.low)
    return _add_twos(twos, Pair(t.high, tail))


def _log(x: Value) -> Pair:
    near_one, twos = split_any(x)
    return _series(twos, _ratio(near_one - 1.0))


def log_of_pair(x: Pair, twos: Value | float = 0.0) -> Pair:
    """log(x * 2^twos), for x in the normal range."""
    parts = split_exponent(x.high)
    # Inverting the exponent field gives 2^(1 - k).
    low = x.low * 0.5 * from_exponent(parts.biased ^ 0x7FF)
    return _series(parts.exponent(twos), _ratio(*pairs.ordered_sum(parts.near_one - 1.0, low)))


def precise_log(x: Value) -> Pair:
    """Good to about 68 bits for finite x > 0, as `pow` multiplies the error by up to 745."""
    near_one, twos = split_any(x)
    t = _ratio(near_one - 1.0)
    square = pairs.square(t)
    series = pairs.polynomial(square, coefficients.LOG_FOR_POW, precise=2)
    tail = pairs.multiply(pairs.multiply(t, square), series)
    head = pairs.ordered_sum(t.high, tail.high)
    return pairs.ordered_sum(*_add_twos(twos, Pair(head.high, head.low + (t.low + tail.low))))


def in_base(natural: Pair, log_of_base: Fraction) -> Value:
    return pairs.multiply(natural, pairs.constant(natural.high, 1 / log_of_base)).rounded()


@composite("log", DOUBLE)
def log(x: Value) -> Value:
    return with_log_limits(x, _log(x).rounded())


@composite("log2", DOUBLE)
def log2(x: Value) -> Value:
    return with_log_limits(x, in_base(_log(x), ln2()))


@composite("log10", DOUBLE)
def log10(x: Value) -> Value:
    return with_log_limits(x, in_base(_log(x), ln10()))


@composite("log1p", DOUBLE)
def log1p(x: Value) -> Value:
    ordinary = log_of_pair(pairs.two_sum(x.like(1.0), x)).rounded()
    return with_log_limits(x, where(abs(x) < 2.0**-54, x, ordinary), pole=-1.0)


@composite("logaddexp", DOUBLE)
def logaddexp(x: Value, y: Value) -> Value:
    """larger + log1p(exp(smaller - larger)), in pairs."""
    larger, smaller = where(x < y, y, x), where(x < y, x, y)
    gap = pairs.two_sum(smaller, -larger)
    power = exponential(gap.high, where(gap.high > -LIMIT, gap.low, 0.0))
    small = Pair(*map(power.scale, pairs.ordered_sum(*power.near_one)))
    # 1 + small.high fills a pair, so small.low enters through the derivative.
    total = pairs.ordered_sum(x.like(1.0), small.high)
    rest = log_of_pair(total)
    rest = Pair(rest.high, rest.low + small.low / total.high)
    result = pairs.add_float(rest, larger).rounded()
    return where(abs(larger) < inf, result, where(smaller.eq(smaller), larger, smaller))
