"""The primitives on integers and bools that SPIR-V lacks, or that drivers are free to get wrong."""

from collections.abc import Sequence

from samebits.ir.types import BOOL, I32, I64, SIGNED, U32, U64, unsigned_like, width
from samebits.ir.value import Value, call, where

_LOW_HALF = (1 << 32) - 1


def _high_product(a: Value, b: Value) -> Value:
    """Of two 64-bit numbers, from the four products of their 32-bit halves."""
    x, y = a.convert(U64), b.convert(U64)
    x_low, x_high, y_low, y_high = x & _LOW_HALF, x >> 32, y & _LOW_HALF, y >> 32
    first = x_high * y_low + (x_low * y_low >> 32)
    second = x_low * y_high + (first & _LOW_HALF)
    high = (x_high * y_high + (first >> 32) + (second >> 32)).convert(a.dtype)
    return high - (a >> 63 & b) - (b >> 63 & a) if a.dtype in SIGNED else high


def _popcount(a: Value) -> Value:
    """Vulkan counts the bits of 32-bit numbers only."""
    bits = a.convert(unsigned_like(a.dtype))
    count = call("popcount", bits.convert(U32))
    if width(a.dtype) == 64:
        count = count + call("popcount", (bits >> 32).convert(U32))
    return count.convert(a.dtype)


def on_integers(fn: str, args: Sequence[Value]) -> Value:
    a, b, dtype = args[0], args[-1], args[-1].dtype
    if dtype == BOOL and fn in ("eq", "ne", "lt", "le"):
        return call(fn, a.convert(I32), b.convert(I32))
    if fn == "mulhi" and width(dtype) == 64:
        return _high_product(a, b)
    if fn == "mulhi":
        wide = I64 if dtype in SIGNED else U64
        return (a.convert(wide) * b.convert(wide) >> width(dtype)).convert(dtype)
    if fn == "rem" and dtype in SIGNED:
        # Vulkan leaves the remainder of a negative number undefined.
        return a - call("quot", a, b) * b
    if fn == "popcount":
        return _popcount(a)
    if fn in ("minimum", "maximum") and width(dtype) != 32:
        return where(a < b, a, b) if fn == "minimum" else where(a < b, b, a)
    return call(fn, *args)
