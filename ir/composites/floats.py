"""Steps that the maths functions share: polynomials, signs, and the exponent of a float64."""

from collections.abc import Sequence
from math import inf, nan
from typing import NamedTuple

from samebits.ir.types import F32, F64, U64, unsigned_like, width
from samebits.ir.value import Value, fma, where

SINGLE = frozenset({F32})
DOUBLE = frozenset({F64})

BIAS = 1023
FRACTION_BITS = 52
FRACTION_MASK = (1 << FRACTION_BITS) - 1
# Adding this to a small float64 rounds it to a whole number, and leaves that in the low bits.
ROUNDER = 1.5 * 2.0**FRACTION_BITS
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD


def horner(x: Value, coefficients: Sequence[float]) -> Value:
    """The polynomial with these coefficients, the constant one first."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def interleaved(x: Value, coefficients: Sequence[float], serial: int = 0) -> Value:
    """
    Like `horner`, with the even and the odd terms in two chains that a processor can overlap.

    That rounds worse, so the first `serial` terms stay in one chain.
    """
    square, rest = x * x, coefficients[serial:]
    total = fma(horner(square, rest[1::2]), x, horner(square, rest[::2]))
    for coefficient in reversed(coefficients[:serial]):
        total = fma(total, x, coefficient)
    return total


def at_most(x: Value, limit: float) -> Value:
    """Keeps NaN. It is one instruction, where `minimum` needs several to order the zeros."""
    return where(x > limit, limit, x)


def clamp(x: Value, low: float, high: float) -> Value:
    return at_most(where(x < low, low, x), high)


def _flip(x: Value, sign_bit: Value) -> Value:
    return (x.reinterpret(sign_bit.dtype) ^ sign_bit).reinterpret(x.dtype)


def times_sign(x: Value, sign: Value) -> Value:
    """Negates `x` where `sign` has its sign bit. Where `sign` is NaN, `x` must be NaN too."""
    return _flip(x, sign.reinterpret(unsigned_like(x.dtype)) & 1 << width(x.dtype) - 1)


def negate_if_odd(x: Value, shifted: Value) -> Value:
    """`shifted` is a whole number plus ROUNDER."""
    return _flip(x, shifted.reinterpret(U64) << 63)


def from_exponent(biased: Value) -> Value:
    """The power of two whose exponent field is the low bits of a uint64."""
    return (biased << FRACTION_BITS).reinterpret(F64)


def power_of_two(whole: Value) -> Value:
    return from_exponent((whole + (ROUNDER + BIAS)).reinterpret(U64))


class Split(NamedTuple):
    """A number as `near_one` * 2^k, with `near_one` between the roots of 1/2 and 2."""

    near_one: Value
    biased: Value

    def exponent(self, offset: Value | float = 0.0) -> Value:
        """k + offset, as a float64. Few processors convert vectors of int64, so this does not."""
        shifted = (self.biased | (BIAS + FRACTION_BITS) << FRACTION_BITS).reinterpret(F64)
        return shifted - (2.0**FRACTION_BITS + BIAS - offset)


def split_exponent(x: Value) -> Split:
    """For a normal float64 above 0."""
    bits = x.reinterpret(U64) + ((BIAS << FRACTION_BITS) - _ROOT_HALF_BITS)
    near_one = ((bits & FRACTION_MASK) + _ROOT_HALF_BITS).reinterpret(F64)
    return Split(near_one, bits >> FRACTION_BITS)


def split_any(x: Value) -> tuple[Value, Value]:
    """`near_one` and k for a finite float64 above 0, which may be subnormal."""
    subnormal = x < 2.0**-1022
    parts = split_exponent(where(subnormal, x * 2.0**64, x))
    return parts.near_one, parts.exponent(where(subnormal, x.like(-64.0), 0.0))


def with_log_limits(x: Value, ordinary: Value, pole: float = 0.0) -> Value:
    """A logarithm is -inf at its pole and NaN below, and passes inf and NaN on."""
    above = where(x < inf, ordinary, x)
    return where(x > pole, above, where(x.eq(pole), x.like(-inf), nan))
