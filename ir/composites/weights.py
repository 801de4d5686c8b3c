"""Weights and probabilities of amplitudes."""

from samebits.ir.formats import WEIGHT_BITS
from samebits.ir.functions import composite
from samebits.ir.types import F32, F64, I32, I64, U64
from samebits.ir.value import Value, call, fma

_WORDS = frozenset({I32, F32, F64})


def widen(word: Value) -> Value:
    return word.convert(I64 if word.dtype == I32 else F64)


def dot(a_re: Value, a_im: Value, b_re: Value, b_im: Value) -> Value:
    """Of widened words: a wrapping int64 for q30, and a whole float64 otherwise."""
    if a_re.dtype == I64:
        return a_re * b_re + a_im * b_im
    return call("rint", fma(a_im, b_im, a_re * b_re) * 2.0**WEIGHT_BITS)


def _own_dot(re: Value, im: Value) -> Value:
    product = dot(widen(re), widen(im), widen(re), widen(im))
    return product.reinterpret(U64) if product.dtype == I64 else product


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
