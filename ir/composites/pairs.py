"""Arithmetic on the unevaluated sum of two float64, which carries about 104 bits."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from samebits.ir.composites.floats import horner
from samebits.ir.value import Value, call, fma, where


class Pair(NamedTuple):
    high: Value
    low: Value

    def scaled(self, power_of_two: Value | float) -> "Pair":
        return Pair(self.high * power_of_two, self.low * power_of_two)

    def rounded(self) -> Value:
        return self.high + self.low


def split(number: Fraction) -> tuple[float, float]:
    high = float(number)
    return high, float(number - Fraction(high))


def constant(model: Value, number: Fraction) -> Pair:
    return Pair(*map(model.like, split(number)))


def exact(x: Value) -> Pair:
    return Pair(x, x.like(0.0))


def choose(condition: Value, a: Pair, b: Pair) -> Pair:
    return Pair(where(condition, a.high, b.high), where(condition, a.low, b.low))


def two_sum(a: Value, b: Value) -> Pair:
    total = a + b
    from_b = total - a
    return Pair(total, (a - (total - from_b)) + (b - from_b))


def ordered_sum(larger: Value, smaller: Value) -> Pair:
    total = larger + smaller
    return Pair(total, smaller - (total - larger))


def two_product(a: Value, b: Value) -> Pair:
    product = a * b
    return Pair(product, fma(a, b, -product))


def add(a: Pair, b: Pair) -> Pair:
    total = two_sum(a.high, b.high)
    return ordered_sum(total.high, total.low + (a.low + b.low))


def add_float(a: Pair, b: Value) -> Pair:
    """Leaves the low part as large as it comes."""
    total = two_sum(a.high, b)
    return Pair(total.high, total.low + a.low)


def multiply(a: Pair, b: Pair) -> Pair:
    product = two_product(a.high, b.high)
    return Pair(product.high, fma(a.high, b.low, fma(a.low, b.high, product.low)))


def square(a: Pair) -> Pair:
    product = two_product(a.high, a.high)
    return Pair(product.high, fma(a.high + a.high, a.low, product.low))


def times(a: Pair, b: Value) -> Pair:
    product = two_product(a.high, b)
    return Pair(product.high, fma(a.low, b, product.low))


def divide(a: Pair, b: Pair) -> Pair:
    quotient = a.high / b.high
    left = fma(-quotient, b.low, fma(-quotient, b.high, a.high) + a.low)
    return Pair(quotient, left / b.high)


def square_root(a: Pair) -> Pair:
    root = call("sqrt", a.high)
    left = fma(-root, root, a.high) + a.low
    return Pair(root, where(root.eq(0.0), 0.0, left / (root + root)))


def polynomial(x: Pair, coefficients: Sequence[tuple[float, float]], precise: int) -> Pair:
    """
    Like `horner`, in pairs for the first `precise` terms.

    Each of those must be at least twice the sum of the later ones.
    """
    total = exact(horner(x.high, [high for high, _ in coefficients[precise:]]))
    for high, low in reversed(coefficients[:precise]):
        # `high - head` is exact, so the second fma finds what the first one rounded away.
        head = fma(total.high, x.high, high)
        lost = fma(total.high, x.high, high - head)
        total = Pair(head, fma(total.low, x.high, fma(total.high, x.low, lost + low)))
    return total
