"""Mathematical constants as fractions, from integer series, so no maths library has a say."""

from fractions import Fraction
from functools import cache

# Reducing the largest float64 modulo pi/2 reads 1,216 bits of 2/pi.
PRECISION = 1400


def _odd_series(x: Fraction, sign: int) -> Fraction:
    """The sum of sign^k x^(2k+1) / (2k+1): atanh(x) for sign 1, and atan(x) for sign -1."""
    power, total, k = (x.numerator << PRECISION) // x.denominator, 0, 0
    while power:
        total += sign**k * (power // (2 * k + 1))
        power = power * x.numerator**2 // x.denominator**2
        k += 1
    return Fraction(total, 1 << PRECISION)


@cache
def arctangent(x: Fraction) -> Fraction:
    """For x from 0 to 1."""
    if x > Fraction(1, 2):
        return pi() / 4 - _odd_series((1 - x) / (1 + x), -1)
    return _odd_series(x, -1)


@cache
def pi() -> Fraction:
    """
    >>> float(pi())
    3.141592653589793
    """
    return 16 * arctangent(Fraction(1, 5)) - 4 * arctangent(Fraction(1, 239))


@cache
def ln2() -> Fraction:
    return 2 * _odd_series(Fraction(1, 3), 1)
