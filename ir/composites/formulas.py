"""Functions that a short formula defines. The 16-bit floats round only at its end."""

from math import inf, pi

from samebits.ir.functions import composite
from samebits.ir.types import FLOATS
from samebits.ir.value import Value, call, where

_LN2 = 0.6931471805599453


@composite("deg2rad", FLOATS)
def deg2rad(x: Value) -> Value:
    return x * (pi / 180)


@composite("rad2deg", FLOATS)
def rad2deg(x: Value) -> Value:
    return x * (180 / pi)


@composite("sigmoid", FLOATS)
def sigmoid(x: Value) -> Value:
    """The exponential is at most 1, so it cannot overflow and the lower tail keeps its digits."""
    small = call("exp", -abs(x))
    return where(x < 0.0, small, 1.0) / (1.0 + small)


@composite("logaddexp2", FLOATS)
def logaddexp2(x: Value, y: Value) -> Value:
    larger, smaller = where(x < y, y, x), where(x < y, x, y)
    result = larger + call("log1p", call("exp2", smaller - larger)) / _LN2
    return where(abs(larger) < inf, result, where(smaller.eq(smaller), larger, smaller))
