"""Sine, cosine and tangent."""

from fractions import Fraction
from math import factorial

import numpy as np

from samebits.ir.composites import pairs
from samebits.ir.composites.constants import pi
from samebits.ir.composites.pairs import Pair
from samebits.ir.functions import composite
from samebits.ir.types import F64, I64, U64, Data
from samebits.ir.value import Value, call, lookup, where

_SINE = [Fraction((-1) ** k, factorial(2 * k + 1)) for k in range(11)]
_COSINE = [Fraction((-1) ** k, factorial(2 * k)) for k in range(12)]
_DOUBLE = frozenset({F64})


def _two_over_pi() -> Data:
    """Its bits in words of 64, after one word of zeros."""
    bits = int(2 / pi() * 2 ** (64 * 20))
    return np.array([bits >> 64 * word & (1 << 64) - 1 for word in range(20, -1, -1)], U64)


def _quarter_turns(magnitude: Value) -> tuple[Value, Pair]:
    """
    The nearest whole number of quarter turns modulo 4, and the angle left over.

    This is Payne and Hanek's method: earlier bits of 2/pi add only whole turns, so a window of
    192 bits is enough. No float64 is nearer than 2^-62 to a quarter turn, which leaves 74 bits.
    """
    bits = call("maximum", magnitude, 0.5).reinterpret(U64) & (1 << 63) - 1
    mantissa = bits & (1 << 52) - 1 | 1 << 52
    start = (bits >> 52) - (1075 - 62)
    first, shift = (start >> 6).convert(I64), start & 63
    words = [lookup(_two_over_pi(), first + k) for k in range(4)]
    window = [a << shift | b >> 1 >> (63 - shift) for a, b in zip(words, words[1:])]

    low = mantissa * window[2]
    carried = call("mulhi", mantissa, window[2])
    middle = mantissa * window[1] + carried
    top = mantissa * window[0] + call("mulhi", mantissa, window[1])
    top = top + (middle < carried).convert(U64)

    # The top two bits count quarter turns. The rest, read as signed, is cut into exact floats.
    turns = (top + (1 << 61)) >> 62
    pieces = (
        (top << 2).reinterpret(I64) >> 16,
        ((top & (1 << 14) - 1) << 34 | middle >> 30).reinterpret(I64),
        ((middle & (1 << 30) - 1) << 18 | low >> 46).reinterpret(I64),
    )
    a, b, c = (piece.convert(F64) * 2.0 ** (-48 * k) for k, piece in enumerate(pieces, 1))
    head = pairs.two_sum(a, b)
    fraction = pairs.ordered_sum(head.high, head.low + c)
    angle = pairs.multiply(fraction, pairs.constant(magnitude, pi() / 2))
    small = magnitude < 0.78
    return where(small, 0, turns), pairs.choose(small, pairs.exact(magnitude), angle)


def _sine_and_cosine(magnitude: Value) -> tuple[Pair, Pair]:
    turns, angle = _quarter_turns(magnitude)
    square = pairs.multiply(angle, angle)
    sine = pairs.multiply(angle, pairs.polynomial(square, _SINE, precise=4))
    cosine = pairs.polynomial(square, _COSINE, precise=5)
    odd = (turns & 1).ne(0)
    sine, cosine = pairs.choose(odd, cosine, sine), pairs.choose(odd, sine.negated(), cosine)
    opposite = (turns & 2).ne(0)
    return (
        pairs.choose(opposite, sine.negated(), sine),
        pairs.choose(opposite, cosine.negated(), cosine),
    )


def _odd_function(x: Value, of_magnitude: Value) -> Value:
    signed = where(x < 0.0, -of_magnitude, of_magnitude)
    return where(call("isfinite", x), where(x.eq(0.0), x, signed), np.nan)


@composite("sin", _DOUBLE)
def sin(x: Value) -> Value:
    return _odd_function(x, _sine_and_cosine(abs(x))[0].rounded())


@composite("cos", _DOUBLE)
def cos(x: Value) -> Value:
    return where(call("isfinite", x), _sine_and_cosine(abs(x))[1].rounded(), np.nan)


@composite("tan", _DOUBLE)
def tan(x: Value) -> Value:
    sine, cosine = _sine_and_cosine(abs(x))
    return _odd_function(x, pairs.divide(sine, pairs.ordered_sum(*cosine)).rounded())
