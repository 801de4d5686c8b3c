"""Powers, cube roots and hypotenuses."""

from math import inf, nan

from samebits.ir.composites import coefficients, correctly_rounded, pairs
from samebits.ir.composites.constants import ln2
from samebits.ir.composites.exponential import LIMIT, exponential
from samebits.ir.composites.floats import (
    DOUBLE,
    SINGLE,
    clamp,
    horner,
    power_of_two,
    split_any,
    times_sign,
    with_log_limits,
)
from samebits.ir.composites.logarithmic import precise_log
from samebits.ir.functions import composite
from samebits.ir.types import F32, F64, FLOATS
from samebits.ir.value import Value, call, fma, where


def _power_of_magnitude(x: Value, y: Value) -> Value:
    if x.dtype == F32:
        logarithm = correctly_rounded.wide_log(x.convert(F64), ln2())
        product = with_log_limits(x.convert(F64), logarithm) * y.convert(F64)
        return correctly_rounded.wide_exp2(clamp(product, -160.0, 160.0)).convert(F32)
    high, low = precise_log(x)
    high, low = pairs.times(pairs.Pair(with_log_limits(x, high), low), y)
    return exponential(high, where(abs(high) < LIMIT, low, 0.0)).rounded()


@composite("pow", FLOATS)
def power(x: Value, y: Value) -> Value:
    result = where(abs(x).eq(1.0) & y.eq(y), 1.0, _power_of_magnitude(abs(x), y))
    whole = call("floor", y).eq(y)
    odd = whole & call("floor", y * 0.5).ne(y * 0.5)
    result = where(odd, times_sign(result, x), result)
    result = where((x < 0.0) & (x > -inf) & ~whole, nan, result)
    result = where(y.eq(0.0) | x.eq(1.0), 1.0, result)
    result = where(y.eq(0.5) & (x > 0.0), call("sqrt", x), result)
    return where(y.eq(2.0), x * x, where(y.eq(-1.0), 1.0 / x, result))


@composite("cbrt", DOUBLE)
def cbrt(x: Value) -> Value:
    """Newton's method on the inverse root, which needs no division, then one step on the root."""
    near_one, twos = split_any(abs(x))
    third = call("rint", twos * (1 / 3))
    left = fma(third, -3.0, twos)
    cube = near_one * power_of_two(left)
    # This parabola is 2^(-left/3) at -1, 0 and 1, to seven digits.
    inverse = horner(near_one, coefficients.INVERSE_CBRT) * horner(left, (1, -0.2331103, 0.0268108))
    inverse = fma(inverse * (1 / 3), fma(-cube * inverse, inverse * inverse, 1.0), inverse)

    root = cube * (inverse * inverse)
    square = pairs.two_product(root, root)
    excess = fma(square.low, root, fma(square.high, root, -cube))
    root = fma(excess, inverse * inverse * (-1 / 3), root) * power_of_two(third)
    return where((abs(x) > 0.0) & (abs(x) < inf), times_sign(root, x), x)


def twos_for_squaring(x: Value, y: Value) -> Value:
    """A k such that the squares of x / 2^k and y / 2^k add up without leaving the range."""
    size = abs(x) + abs(y)
    return where(size > 2.0**400, 600.0, where(size < 2.0**-400, x.like(-600.0), 0.0))


def _infinity_wins(x: Value, y: Value, ordinary: Value) -> Value:
    return where(abs(x).eq(inf) | abs(y).eq(inf), inf, ordinary)


@composite("hypot", DOUBLE)
def hypot(x: Value, y: Value) -> Value:
    twos = twos_for_squaring(x, y)
    a, b = x * power_of_two(-twos), y * power_of_two(-twos)
    root = pairs.square_root(pairs.add(pairs.two_product(a, a), pairs.two_product(b, b)))
    return _infinity_wins(x, y, root.rounded() * power_of_two(twos))


@composite("hypot", SINGLE)
def hypot32(x: Value, y: Value) -> Value:
    a, b = x.convert(F64), y.convert(F64)
    return _infinity_wins(x, y, call("sqrt", fma(a, a, b * b)).convert(F32))
