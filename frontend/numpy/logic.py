"""Comparisons, tests, logical functions and `where`."""

from collections.abc import Callable
from typing import Any

from samebits.frontend.array import Array, asarray
from samebits.frontend.numpy import elementwise
from samebits.frontend.numpy.maps import apply, common_shape
from samebits.frontend.numpy.promotion import (
    EXACT,
    RANGES,
    Operand,
    cast,
    common_dtype,
    constant,
    filled,
    operand,
    unchanged,
)
from samebits.frontend.numpy.ufuncs import binary, inexact, named, unary
from samebits.ir.types import BOOL, F64, I64, INTEGERS, SIGNED, U64

__all__ = """
    equal greater greater_equal isclose isfinite isinf isnan isneginf isposinf less less_equal
    logical_and logical_not logical_or logical_xor not_equal signbit
""".split()

signbit = unary("signbit", "signbit", inexact, "Whether the sign bit is set. NaN is positive.")
logical_and = binary("logical_and", "and", lambda *kinds: BOOL, "Whether both are not zero.")
logical_or = binary("logical_or", "or", lambda *kinds: BOOL, "Whether either is not zero.")
logical_xor = binary("logical_xor", "xor", lambda *kinds: BOOL, "Whether just one is not zero.")


def logical_not(x: Any, /) -> Array:
    """Whether x is zero."""
    return logical_xor(x, True)


def _holds(fn: str, a: int, b: int) -> bool:
    return {"eq": a == b, "ne": a != b, "lt": a < b, "le": a <= b}[fn]


def _is_integer(x: Operand) -> bool:
    return x.dtype in EXACT if isinstance(x, Array) else isinstance(x, int)


def _compare_integers(fn: str, x1: Operand, x2: Operand) -> Array:
    """Exact, even where no dtype holds both operands."""
    if isinstance(x1, Array) and isinstance(x2, Array):
        common_shape("a comparison", [x1.shape, x2.shape])
        dtype = common_dtype(x1.dtype, x2.dtype)
        if dtype in EXACT:
            return apply(fn, cast(unchanged(x1), dtype), cast(unchanged(x2), dtype))
        signed, if_negative = (x1, (-1, 0)) if x1.dtype in SIGNED else (x2, (0, -1))
        as_unsigned = apply(fn, cast(unchanged(x1), U64), cast(unchanged(x2), U64))
        return apply(
            "where", less(signed, 0), constant(_holds(fn, *if_negative), BOOL), as_unsigned
        )
    a, b = (0 if isinstance(x, Array) else int(x.real) for x in (x1, x2))
    array = x1 if isinstance(x1, Array) else x2
    if not isinstance(array, Array):
        return constant(_holds(fn, a, b), BOOL)
    dtype = array.dtype if array.dtype in INTEGERS else I64
    if a + b in RANGES[dtype]:
        return apply(fn, cast(x1, dtype), cast(x2, dtype))
    # Every element is on the same side of such a number as zero is.
    return filled(_holds(fn, a, b), array.shape, BOOL, array)


def _compares_plainly(x: Any, other: Any) -> bool:
    """Whether x is an array, and promotion keeps the comparison exact without more care."""
    if type(x) is not Array or (node := x.node).weak:
        return False
    dtype = node.type.dtype
    if dtype not in EXACT:
        return True
    if type(other) is Array:
        return other.dtype is dtype and not other.node.weak
    return type(other) is int and other in RANGES.get(dtype, ())


def _comparison(name: str, fn: str, doc: str) -> Callable[[Any, Any], Array]:
    promoted = binary("a comparison", fn, common_dtype, "")

    def function(x1: Any, x2: Any, /) -> Array:
        if not (_compares_plainly(x1, x2) or _compares_plainly(x2, x1)):
            x1, x2 = operand(x1), operand(x2)
            if _is_integer(x1) and _is_integer(x2):
                return _compare_integers(fn, x1, x2)
        return promoted(x1, x2)

    return named(function, name, doc)


equal = _comparison("equal", "eq", "x1 == x2.")
not_equal = _comparison("not_equal", "ne", "x1 != x2.")
less = _comparison("less", "lt", "x1 < x2.")
less_equal = _comparison("less_equal", "le", "x1 <= x2.")


def greater(x1: Any, x2: Any, /) -> Array:
    """x1 > x2."""
    return less(x2, x1)


def greater_equal(x1: Any, x2: Any, /) -> Array:
    """x1 >= x2."""
    return less_equal(x2, x1)


def _test(fn: str, x: Any, for_integers: bool) -> Array:
    array = asarray(x)
    if array.dtype in EXACT:
        return filled(for_integers, array.shape, BOOL, array)
    return apply(fn, array)


def isnan(x: Any, /) -> Array:
    """Whether x, or a part of it, is NaN."""
    return _test("isnan", x, False)


def isinf(x: Any, /) -> Array:
    """Whether x, or a part of it, is infinite."""
    return _test("isinf", x, False)


def isfinite(x: Any, /) -> Array:
    """Whether x is neither NaN nor infinite."""
    return _test("isfinite", x, True)


def isposinf(x: Any, /) -> Array:
    """x == inf."""
    return logical_and(isinf(x), logical_not(signbit(x)))


def isneginf(x: Any, /) -> Array:
    """x == -inf."""
    return logical_and(isinf(x), signbit(x))


def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Array:
    """Whether abs(a - b) <= atol + rtol * abs(b) for a finite b, or else a == b."""
    a, b, rtol, atol = map(operand, (a, b, rtol, atol))
    if isinstance(b, Array) and not b.node.weak:
        b = cast(b, F64) if b.dtype in EXACT else b
        allowed = elementwise.add(atol, elementwise.multiply(rtol, elementwise.abs(b)))
    else:
        b = b * 1.0
        allowed = atol + rtol * abs(b)
    near = less_equal(elementwise.abs(elementwise.subtract(a, b)), allowed)
    close = logical_or(logical_and(near, isfinite(b)), equal(a, b))
    return logical_or(close, logical_and(isnan(a), isnan(b))) if equal_nan else close
