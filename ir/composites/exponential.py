"""The exponentials in float64."""

from typing import NamedTuple

from samebits.ir.composites import coefficients, pairs
from samebits.ir.composites.constants import ln2
from samebits.ir.composites.floats import (
    BIAS,
    DOUBLE,
    ROUNDER,
    clamp,
    from_exponent,
    interleaved,
    power_of_two,
)
from samebits.ir.composites.pairs import Pair
from samebits.ir.functions import composite
from samebits.ir.types import U64
from samebits.ir.value import Value, fma, where

# Beyond this, the exponential is 0 or inf.
LIMIT = 800.0


class Exponential(NamedTuple):
    """`near_one` * 2^k, where `shifted` is k + _SHIFT."""

    near_one: Pair
    shifted: Value

    def scale(self, x: Value, twos: int = 0) -> Value:
        """x * 2^(k + twos), by two factors, as one could not reach either end of the range."""
        biased = self.shifted.reinterpret(U64)
        half = biased >> 1
        rest = biased - half + twos if twos else biased - half
        return x * from_exponent(half) * from_exponent(rest)

    def rounded(self, twos: int = 0) -> Value:
        return self.scale(self.near_one.rounded(), twos)


_SHIFT = ROUNDER + 2 * BIAS


def _reduce(x: Value) -> tuple[Value, Value, Value]:
    """k + _SHIFT and k for the nearest k ln(2), and exactly x - k times the high part of ln(2)."""
    shifted = fma(x, float(1 / ln2()), _SHIFT)
    twos = shifted - _SHIFT
    return shifted, twos, fma(twos, -float(ln2()), x)


def _near_one(r: Pair) -> Pair:
    whole = r.rounded()
    tail = fma(whole * whole, interleaved(whole, coefficients.EXP, serial=1), r.low)
    head = pairs.ordered_sum(whole.like(1.0), r.high)
    return Pair(head.high, head.low + tail)


def exponential(x: Value, low: Value | None = None) -> Exponential:
    """Of x + low. Where `x` is beyond LIMIT, `low` must still be small."""
    shifted, twos, rest = _reduce(clamp(x, -LIMIT, LIMIT))
    ln2_low = pairs.split(ln2())[1]
    rest_low = twos * -ln2_low if low is None else fma(twos, -ln2_low, low)
    return Exponential(_near_one(Pair(rest, rest_low)), shifted)


def half_expm1(x: Value) -> Pair:
    """(exp(x) - 1) / 2 for x from -40 to 710. Halving keeps the last 2^k finite."""
    _, twos, rest = _reduce(x)
    ln2_low = pairs.split(ln2())[1]
    r = fma(twos, -ln2_low, rest)
    r_low = fma(twos, -ln2_low, rest - r)

    head = fma(r * 0.5, r, r)
    low = fma(r * 0.5, r, r - head) + fma(r_low, head, r_low)
    tail = fma(r * r * r, interleaved(r, coefficients.EXPM1, serial=1), low)

    scale = power_of_two(twos - 1.0)
    constant = pairs.two_sum(scale, x.like(-0.5))
    total = pairs.ordered_sum(constant.high, scale * head)
    return Pair(total.high, fma(scale, tail, total.low + constant.low))


@composite("exp", DOUBLE)
def exp(x: Value) -> Value:
    return exponential(x).rounded()


@composite("exp2", DOUBLE)
def exp2(x: Value) -> Value:
    x = clamp(x, -1100.0, 1100.0)
    shifted = x + _SHIFT
    fraction = x - (shifted - _SHIFT)
    return Exponential(
        _near_one(pairs.times(pairs.constant(x, ln2()), fraction)), shifted
    ).rounded()


@composite("expm1", DOUBLE)
def expm1(x: Value) -> Value:
    return where(abs(x) < 2.0**-54, x, half_expm1(clamp(x, -40.0, 710.0)).rounded() * 2.0)
