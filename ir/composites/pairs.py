"""Arithmetic on the unevaluated sum of two float64, which carries about 104 bits."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from samebits.ir.value import Value, call, fma, where


class Pair(NamedTuple):
    high: Value
    low: Value

    def negated(self) -> "Pair":
        return Pair(-self.high, -self.low)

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


def multiply(a: Pair, b: Pair) -> Pair:
    product = two_product(a.high, b.high)
    return Pair(product.high, fma(a.high, b.low, fma(a.low, b.high, product.low)))


def divide(a: Pair, b: Pair) -> Pair:
    quotient = a.high / b.high
    left = fma(-quotient, b.low, fma(-quotient, b.high, a.high) + a.low)
    return Pair(quotient, left / b.high)


def square_root(a: Pair) -> Pair:
    root = call("sqrt", a.high)
    left = fma(-root, root, a.high) + a.low
    return Pair(root, where(root.eq(0.0), 0.0, left / (root + root)))


def horner(x: Value, coefficients: Sequence[Fraction | float]) -> Value:
    """The polynomial with these coefficients, the constant one first."""
    total = x.like(float(coefficients[-1]))
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, float(coefficient))
    return total


def polynomial(x: Pair, coefficients: Sequence[Fraction], precise: int) -> Pair:
    """Like `horner`, in pairs for the first `precise` terms. Each must outweigh the later ones."""
    total = exact(horner(x.high, coefficients[precise:]))
    for coefficient in reversed(coefficients[:precise]):
        term, product = constant(x.high, coefficient), multiply(total, x)
        head = ordered_sum(term.high, product.high)
        total = Pair(head.high, head.low + (product.low + term.low))
    return total
