"""Exact functions of signs, whole numbers and bits."""

from samebits.ir.functions import composite
from samebits.ir.primitives import boolean
from samebits.ir.types import FLOATS, UNSIGNED, signed_like
from samebits.ir.value import Value, call, where


@composite("isnan", FLOATS, boolean)
def isnan(x: Value) -> Value:
    return x.ne(x)


@composite("isfinite", FLOATS, boolean)
def isfinite(x: Value) -> Value:
    return abs(x) < float("inf")


@composite("signbit", FLOATS, boolean)
def signbit(x: Value) -> Value:
    return (x.reinterpret(signed_like(x.dtype)) < 0) & x.eq(x)


@composite("copysign", FLOATS)
def copysign(magnitude: Value, sign: Value) -> Value:
    return where(signbit(sign), -abs(magnitude), abs(magnitude))


@composite("ceil", FLOATS)
def ceil(x: Value) -> Value:
    return -call("floor", -x)


@composite("trunc", FLOATS)
def trunc(x: Value) -> Value:
    return copysign(call("floor", abs(x)), x)


@composite("add_saturating", UNSIGNED)
def add_saturating(a: Value, b: Value) -> Value:
    total = a + b
    return where(total < a, -1, total)
