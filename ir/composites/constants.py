"""Mathematical constants as fractions, from integer series, so no maths library has a say."""

from fractions import Fraction
from functools import cache

# Reducing the largest float64 modulo pi reads 1,180 bits of 1/pi.
PRECISION = 1400
# The float64 nearest to the root of 1/2.
ROOT_HALF = 0.7071067811865476


def _odd_series(x: Fraction, sign: int) -> Fraction:
    """The sum of sign^k x^(2k+1) / (2k+1): atanh(x) for sign 1, and atan(x) for sign -1."""
    power, total, k = (x.numerator << PRECISION) // x.denominator, 0, 0
    while power:
        total += sign**k * (power // (2 * k + 1))
        power = power * x.numerator**2 // x.denominator**2
        k += 1
    return Fraction(total, 1 << PRECISION)


@cache
def pi() -> Fraction:
    """
    >>> float(pi())
    3.141592653589793
    """
    return 16 * _odd_series(Fraction(1, 5), -1) - 4 * _odd_series(Fraction(1, 239), -1)


@cache
def ln2() -> Fraction:
    return 2 * _odd_series(Fraction(1, 3), 1)


@cache
def ln10() -> Fraction:
    """
    >>> float(ln10())
    2.302585092994046
    """
    return 3 * ln2() + 2 * _odd_series(Fraction(1, 9), 1)
