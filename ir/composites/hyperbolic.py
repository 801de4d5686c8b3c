"""The hyperbolic functions and their inverses in float64."""

from math import inf, nan

from samebits.ir.composites import coefficients, pairs
from samebits.ir.composites.exponential import exponential, half_expm1
from samebits.ir.composites.floats import DOUBLE, at_most, horner, times_sign
from samebits.ir.composites.logarithmic import log_of_pair
from samebits.ir.functions import composite
from samebits.ir.value import Value, fma, where

# Below this, x^2 is too small to show beside 1.
_TINY = 2.0**-28


def _half_exp(x: Value) -> Value:
    return exponential(abs(x)).rounded(twos=-1)


@composite("sinh", DOUBLE)
def sinh(x: Value) -> Value:
    half, square = _half_exp(x), x * x
    small = fma(x * square, horner(square, coefficients.SINH), x)
    return where(abs(x) < 1.0, small, times_sign(half - 0.25 / half, x))


@composite("cosh", DOUBLE)
def cosh(x: Value) -> Value:
    half = _half_exp(x)
    return half + 0.25 / half


@composite("tanh", DOUBLE)
def tanh(x: Value) -> Value:
    """h / (h + 1), with h = expm1(2x) / 2."""
    h = pairs.ordered_sum(*half_expm1(at_most(abs(x), 20.0) * 2.0))
    quotient = pairs.divide(h, pairs.add_float(h, x.like(1.0))).rounded()
    return where(abs(x) < _TINY, x, times_sign(quotient, x))


def _log_with_root(x: Value, one: float) -> Value:
    """log(x + sqrt(x^2 + one)) for x >= 0, which is log(2x) for large x."""
    radicand = pairs.ordered_sum(*pairs.add_float(pairs.two_product(x, x), x.like(one)))
    total = pairs.add_float(pairs.square_root(radicand), x)
    large = x > 1 / _TINY
    twos = where(large, x.like(1.0), 0.0)
    return where(
        x < inf, log_of_pair(pairs.choose(large, pairs.exact(x), total), twos).rounded(), x
    )


@composite("asinh", DOUBLE)
def asinh(x: Value) -> Value:
    return where(abs(x) < _TINY, x, times_sign(_log_with_root(abs(x), 1.0), x))


@composite("acosh", DOUBLE)
def acosh(x: Value) -> Value:
    return where(x < 1.0, nan, _log_with_root(x, -1.0))


@composite("atanh", DOUBLE)
def atanh(x: Value) -> Value:
    one, size = x.like(1.0), abs(x)
    ratio = pairs.divide(pairs.ordered_sum(one, size), pairs.ordered_sum(one, -size))
    limit = where(size.eq(1.0), x.like(inf), nan)
    result = where(size < 1.0, log_of_pair(ratio).rounded() * 0.5, limit)
    return where(size < _TINY, x, times_sign(result, x))
