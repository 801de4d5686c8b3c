"""Arctangent, arcsine and arccosine in float64."""

from collections.abc import Sequence

from samebits.ir.composites import coefficients, pairs
from samebits.ir.composites.constants import pi
from samebits.ir.composites.floats import DOUBLE, interleaved, times_sign
from samebits.ir.functions import composite
from samebits.ir.value import Value, call, fma, where


def _angle(quarter_turns: Value, t: Value, z: Value, series: Sequence[float]) -> Value:
    """0, 1 or 2 quarter turns, plus t + t z P(z)."""
    known = pairs.constant(t, pi() / 2).scaled(quarter_turns)
    head = pairs.ordered_sum(known.high, t)
    return head.high + fma(t * z, interleaved(z, series, serial=3), head.low + known.low)


@composite("atan", DOUBLE)
def atan(x: Value) -> Value:
    steep = abs(x) > 1.0
    t = where(steep, -1.0 / abs(x), abs(x))
    return times_sign(_angle(where(steep, x.like(1.0), 0.0), t, t * t, coefficients.ATAN), x)


@composite("atan2", DOUBLE)
def atan2(y: Value, x: Value) -> Value:
    rise, run = abs(y), abs(x)
    steep = rise > run
    slope = where(steep, -run, rise) / where(steep, rise, run)
    # Two zeros, or two infinities, have no quotient.
    slope = where(rise.eq(run), where(run.eq(0.0), run, 1.0), slope)
    turns = where(steep, 1.0, 1.0 - times_sign(x.like(1.0), x))
    t = times_sign(slope, x)
    return times_sign(_angle(turns, t, t * t, coefficients.ATAN), y)


def _halve(x: Value) -> tuple[Value, Value, Value]:
    """Whether |x| > 1/2, z, and 2 sqrt(z). Beyond 1/2, acos|x| is 2 asin(sqrt(z))."""
    outer = abs(x) > 0.5
    z = where(outer, fma(abs(x), -0.5, 0.5), x * x)
    return outer, z, call("sqrt", z) * 2.0


@composite("asin", DOUBLE)
def asin(x: Value) -> Value:
    outer, z, chord = _halve(x)
    turns = where(outer, x.like(1.0), 0.0)
    return times_sign(_angle(turns, where(outer, -chord, abs(x)), z, coefficients.ASIN), x)


@composite("acos", DOUBLE)
def acos(x: Value) -> Value:
    outer, z, chord = _halve(x)
    turns = where(outer, where(x < 0.0, x.like(2.0), 0.0), 1.0)
    return _angle(turns, where(outer, times_sign(chord, x), -x), z, coefficients.ASIN)
