"""Arctangent, arcsine and arccosine."""

from fractions import Fraction

import numpy as np

from samebits.ir.composites import pairs
from samebits.ir.composites.constants import arctangent, pi
from samebits.ir.composites.pairs import Pair
from samebits.ir.functions import composite
from samebits.ir.types import F64, I32
from samebits.ir.value import Value, call, lookup, where

_DOUBLE = frozenset({F64})
_STEPS = 8
_ATAN = [Fraction((-1) ** k, 2 * k + 1) for k in range(9)]


def _angle(rise: Pair, run: Pair) -> Pair:
    """atan(rise / run) in the first quadrant, as a tabulated angle plus a small one."""
    steep = rise.high > run.high
    slope = pairs.divide(pairs.choose(steep, run, rise), pairs.choose(steep, rise, run))
    step = call("rint", where(slope.high <= 1.0, slope.high, 0.0) * _STEPS)
    anchor = pairs.exact(step / _STEPS)
    rest = pairs.divide(
        pairs.add(slope, anchor.negated()),
        pairs.add(pairs.exact(step.like(1.0)), pairs.multiply(slope, anchor)),
    )
    small = pairs.multiply(rest, pairs.polynomial(pairs.multiply(rest, rest), _ATAN, precise=1))
    table = np.array([pairs.split(arctangent(Fraction(k, _STEPS))) for k in range(_STEPS + 1)])
    known = Pair(*(lookup(column, step.convert(I32)) for column in table.T))
    angle = pairs.add(known, small)
    return pairs.choose(steep, pairs.add(pairs.constant(step, pi() / 2), angle.negated()), angle)


def _other_side(x: Value) -> Pair:
    """The root of 1 - x^2."""
    one = x.like(1.0)
    return pairs.square_root(pairs.multiply(pairs.two_sum(one, -x), pairs.two_sum(one, x)))


@composite("atan", _DOUBLE)
def atan(x: Value) -> Value:
    rise = pairs.exact(call("minimum", abs(x), 2.0**100))
    return call("copysign", _angle(rise, pairs.exact(x.like(1.0))).rounded(), x)


@composite("asin", _DOUBLE)
def asin(x: Value) -> Value:
    return call("copysign", _angle(pairs.exact(abs(x)), _other_side(x)).rounded(), x)


@composite("acos", _DOUBLE)
def acos(x: Value) -> Value:
    angle = _angle(_other_side(x), pairs.exact(abs(x)))
    obtuse = pairs.add(pairs.constant(x, pi()), angle.negated())
    return pairs.choose(x < 0.0, obtuse, angle).rounded()
