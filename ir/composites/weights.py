"""Weights and probabilities of amplitudes."""

import numpy as np

from samebits.ir.formats import WEIGHT_BITS
from samebits.ir.functions import composite
from samebits.ir.types import F32, F64, I32, I64, U64
from samebits.ir.value import Value, call, fma

_WORDS = frozenset({I32, F32, F64})
_SPLIT = 30
_FINE = 1.5 * 2.0 ** (52 - WEIGHT_BITS)
# Its low bits are chosen so that the bits of the two constants cancel in `dot`.
_CANCELLING = -int(np.float64(_FINE).view(U64)) % 2**64 >> _SPLIT
_COARSE = (1.5 * 2.0**52 + _CANCELLING) * 2.0 ** (_SPLIT - WEIGHT_BITS)


def widen(word: Value) -> Value:
    return word.convert(I64 if word.dtype == I32 else F64)


def dot(a_re: Value, a_im: Value, b_re: Value, b_im: Value) -> Value:
    """
    Of widened words, as a wrapping int64. For floats, the product must be below 2^20.

    Many processors cannot convert a vector of float64 to int64. So two additions round the
    product: to a multiple of 2^-30, and what that leaves to one of 2^-60. The first part is an even
    number of units, so ties go as for the whole. Both integers are then read from the sums' bits.
    """
    if a_re.dtype == I64:
        return a_re * b_re + a_im * b_im
    product = fma(a_im, b_im, a_re * b_re)
    coarse = product + _COARSE
    fine = product - (coarse - (_COARSE + _FINE))
    return (coarse.reinterpret(I64) << _SPLIT) + fine.reinterpret(I64)


def _own_dot(re: Value, im: Value) -> Value:
    """For floats, a whole float64 of any size."""
    re, im = widen(re), widen(im)
    if re.dtype == I64:
        return dot(re, im, re, im).reinterpret(U64)
    return call("rint", fma(im, im, re * re) * 2.0**WEIGHT_BITS)


@composite("weight", _WORDS, lambda word: U64)
def weight(re: Value, im: Value) -> Value:
    """Saturates, and gives the largest value for NaN too, so that the total is out of range."""
    product = _own_dot(re, im)
    if product.dtype == U64:
        return product
    fits = product < 2.0**63
    return call("where", fits, call("where", fits, product, 0.0).convert(I64).reinterpret(U64), -1)


@composite("probability", _WORDS, lambda word: F64)
def probability(re: Value, im: Value) -> Value:
    return _own_dot(re, im).convert(F64) * 2.0**-WEIGHT_BITS
