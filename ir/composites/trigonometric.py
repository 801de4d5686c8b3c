"""Sine, cosine and tangent in float64, all from the sine of an angle in half turns."""

from functools import cache

import numpy as np

from samebits.ir.composites import coefficients, pairs
from samebits.ir.composites.constants import pi
from samebits.ir.composites.floats import (
    BIAS,
    DOUBLE,
    FRACTION_BITS,
    ROUNDER,
    negate_if_odd,
)
from samebits.ir.composites.pairs import Pair
from samebits.ir.functions import composite
from samebits.ir.types import F64, I32, U64, Data
from samebits.ir.value import Value, call, fma, lookup, where

_CHUNKS = 4
# Below this, x^2 is too small to show beside 1.
_TINY = 2.0**-28


@cache
def _half_turns_table() -> Data:
    """For each e from 0, 2^e / pi modulo 2, as four floats that hold 52 more bits each."""
    largest = BIAS + 1 - FRACTION_BITS
    bits = int(2 ** (largest + _CHUNKS * FRACTION_BITS) / pi())
    table = []
    for e in range(largest + 1):
        for k in range(1, _CHUNKS + 1):
            digits = bits >> largest - e + (_CHUNKS - k) * FRACTION_BITS
            # Only the first chunk has a bit before the point.
            table.append(digits % 2 ** (FRACTION_BITS + (k == 1)) / 2 ** (k * FRACTION_BITS))
    return np.array(table)


def _half_turns(x: Value, offset: float) -> tuple[Value, Pair]:
    """
    x / pi + offset, as the nearest whole number (modulo 2, plus ROUNDER) and what is left.

    This is Payne and Hanek's method. A large x is m 2^e with a whole m, so the bits of 2^e / pi
    above the units add only whole turns. No float64 is nearer than 2^-63 half turns to a multiple
    of pi/2, and what is left is good to 2^-150.
    """
    field = x.reinterpret(U64) >> FRACTION_BITS & 0x7FF
    e = call("maximum", field.convert(I32) - (BIAS + FRACTION_BITS), 0)
    m = (x.reinterpret(U64) - (e.convert(U64) << FRACTION_BITS)).reinterpret(F64)
    # This makes it NaN for inf and NaN.
    m = fma(x, 0.0, m)
    *chunks, last = (lookup(_half_turns_table(), e * _CHUNKS + k) for k in range(_CHUNKS))
    first, second, third = (pairs.two_product(m, chunk) for chunk in chunks)

    head = fma(call("rint", first.high * 0.5), -2.0, first.high)
    estimate = head + (first.low + second.high)
    shifted = (estimate + offset if offset else estimate) + ROUNDER
    whole = shifted - ROUNDER
    rest = pairs.two_sum(head, offset - whole) if offset else pairs.exact(head - whole)
    # Whenever these sums cancel, they are exact.
    for term in (first.low, second.high, second.low, third.high):
        rest = pairs.add_float(rest, term)
    return shifted, pairs.ordered_sum(rest.high, rest.low + fma(m, last, third.low))


def _sine(x: Value, offset: float, precise: int) -> tuple[Value, Pair]:
    """sin(x + offset pi) is this pair, negated if the whole number is odd."""
    shifted, t = _half_turns(x, offset)
    return shifted, pairs.multiply(t, pairs.polynomial(pairs.square(t), coefficients.SIN, precise))


@composite("sin", DOUBLE)
def sin(x: Value) -> Value:
    shifted, sine = _sine(x, 0.0, precise=5)
    return where(abs(x) < _TINY, x, negate_if_odd(sine.rounded(), shifted))


@composite("cos", DOUBLE)
def cos(x: Value) -> Value:
    shifted, cosine = _sine(x, 0.5, precise=5)
    return negate_if_odd(cosine.rounded(), shifted)


@composite("tan", DOUBLE)
def tan(x: Value) -> Value:
    (first, sine), (second, cosine) = (_sine(x, offset, precise=2) for offset in (0.0, 0.5))
    quotient = pairs.divide(sine, cosine).rounded()
    return where(abs(x) < _TINY, x, negate_if_odd(negate_if_odd(quotient, first), second))
