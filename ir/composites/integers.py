"""Functions of integers and bools that have a result for every input."""

from samebits.ir.functions import composite
from samebits.ir.types import BOOLS, INTEGERS, SIGNED, UNSIGNED, unsigned_like, width
from samebits.ir.value import Value, call, where


@composite("add", BOOLS)
@composite("maximum", BOOLS)
def either(a: Value, b: Value) -> Value:
    return a | b


@composite("mul", BOOLS)
@composite("minimum", BOOLS)
def both(a: Value, b: Value) -> Value:
    return a & b


@composite("abs", BOOLS | INTEGERS)
def absolute(x: Value) -> Value:
    return where(x < 0, -x, x) if x.dtype in SIGNED else x


@composite("sign", INTEGERS)
def sign(x: Value) -> Value:
    return (x > 0).convert(x.dtype) - (x < 0).convert(x.dtype)


@composite("reciprocal", INTEGERS)
def reciprocal(x: Value) -> Value:
    return where(x.eq(1) | x.eq(-1) if x.dtype in SIGNED else x.eq(1), x, 0)


def _safe_divisor(b: Value) -> Value:
    """1 in place of the divisors that can trap. Like them, it leaves no remainder."""
    return where(b.eq(0) | b.eq(-1) if b.dtype in SIGNED else b.eq(0), 1, b)


def _overshoots(left: Value, b: Value) -> Value:
    """Whether the truncated quotient that leaves `left` is above the true one."""
    return left.ne(0) & ((left ^ b) < 0)


@composite("fmod", INTEGERS)
def fmod(a: Value, b: Value) -> Value:
    return call("rem", a, _safe_divisor(b))


@composite("remainder", INTEGERS)
def remainder(a: Value, b: Value) -> Value:
    left = fmod(a, b)
    return left if a.dtype in UNSIGNED else where(_overshoots(left, b), left + b, left)


@composite("floor_divide", INTEGERS)
def floor_divide(a: Value, b: Value) -> Value:
    divisor = _safe_divisor(b)
    quotient = call("quot", a, divisor)
    if a.dtype in SIGNED:
        floored = where(_overshoots(a - quotient * divisor, b), quotient - 1, quotient)
        quotient = where(b.eq(-1), -a, floored)
    return where(b.eq(0), 0, quotient)


def _within_width(count: Value) -> Value:
    return (count & -width(count.dtype)).eq(0)


@composite("shift_left", INTEGERS)
def shift_left(x: Value, count: Value) -> Value:
    return where(_within_width(count), x << (count & width(x.dtype) - 1), 0)


@composite("shift_right", INTEGERS)
def shift_right(x: Value, count: Value) -> Value:
    last = width(x.dtype) - 1
    if x.dtype in SIGNED:
        return x >> where(_within_width(count), count, last)
    return where(_within_width(count), x >> (count & last), 0)


@composite("rotl", INTEGERS)
def rotl(x: Value, count: Value) -> Value:
    bits, turn = (value.convert(unsigned_like(x.dtype)) for value in (x, count))
    last = width(x.dtype) - 1
    return ((bits << (turn & last)) | (bits >> (-turn & last))).convert(x.dtype)


@composite("pow", INTEGERS)
def power(x: Value, y: Value) -> Value:
    """A negative exponent raises the truncated reciprocal, which is 0 unless x is 1 or -1."""
    square = where(y < 0, reciprocal(x), x)
    result = where((y & 1).ne(0), square, 1)
    for bit in range(1, width(x.dtype)):
        square = square * square
        result = where((y & 1 << bit).ne(0), result * square, result)
    return result


def _magnitude(x: Value) -> Value:
    return absolute(x).convert(unsigned_like(x.dtype))


def _common_divisor(a: Value, b: Value) -> Value:
    """Euclid's algorithm with the remainder nearest to zero, which at least halves `b`."""
    for _ in range(width(a.dtype)):
        left = fmod(a, b)
        a, b = where(b.eq(0), a, b), call("minimum", left, b - left)
    return a


@composite("gcd", INTEGERS)
def gcd(x: Value, y: Value) -> Value:
    return _common_divisor(_magnitude(x), _magnitude(y)).convert(x.dtype)


@composite("lcm", INTEGERS)
def lcm(x: Value, y: Value) -> Value:
    a, b = _magnitude(x), _magnitude(y)
    return (floor_divide(a, _common_divisor(a, b)) * b).convert(x.dtype)
