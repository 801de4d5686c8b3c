"""
Floats in a shader.

Vulkan lets float32 flush subnormals, split an fma and divide roughly, and drivers do. So there a
float32 is held in a float64, where it is never subnormal, and is rounded after each op. With 53
bits against 24, rounding a sum, product, quotient or root twice is the same as rounding it once.
Vulkan does not promise that float64 rounds correctly either, so the probe looks.
"""

from collections.abc import Sequence

from samebits.ir.types import F32, F64, I64, SIGNED, U32, U64, DType, unsigned_like, width
from samebits.ir.value import Value, call, where

_SIGN = 1 << 31
_EXPONENT32, _EXPONENT64 = 0xFF << 23, 0x7FF << 20
_BIAS = 1023


def _bits(x: Value) -> Value:
    return x.reinterpret(unsigned_like(x.dtype))


def _sign_mask(x: Value) -> int:
    return 1 << width(x.dtype) - 1


def _magnitude(x: Value) -> Value:
    return (_bits(x) & _sign_mask(x) - 1).reinterpret(x.dtype)


def _with_sign_of(x: Value, positive: Value) -> Value:
    return (_bits(positive) | _bits(x) & _sign_mask(x)).reinterpret(x.dtype)


def _upper_word(x: Value) -> Value:
    return (_bits(x) >> 32).convert(U32)


def widened(bits: Value) -> Value:
    """From a float32's bits, its value."""
    tiny = _bits((bits & (1 << 23) - 1).convert(F64) * 2.0**-149)
    tiny = (tiny | (bits & _SIGN).convert(U64) << 32).reinterpret(F64)
    return where((bits & _EXPONENT32).eq(0), tiny, bits.reinterpret(F32).convert(F64))


def narrowed(x: Value) -> Value:
    """The inverse of `widened`."""
    is_tiny = (size := _magnitude(x)) < 2.0**-126
    tiny = (where(is_tiny, size, 0.0) * 2.0**149).convert(U32) | _upper_word(x) & _SIGN
    return where(is_tiny, tiny, _bits(x.convert(F32)))


def rounded(x: Value) -> Value:
    """The nearest float32. Adding a number whose last place is the float32's does the rounding."""
    exponent = call("maximum", _upper_word(x) & _EXPONENT64, _BIAS - 126 << 20)
    exponent = call("minimum", exponent, _BIAS + 128 << 20) + (52 - 23 << 20)
    shifter = (exponent.convert(U64) << 32).reinterpret(F64)
    size = _magnitude(x) + shifter - shifter
    return _with_sign_of(x, where(size >= 2.0**128, float("inf"), size))


def sticky_fma(a: Value, b: Value, c: Value) -> Value:
    """Of widened float32. An inexact sum gets an odd last bit, so it cannot look like a tie."""
    product = a * b
    total = product + c
    part = total - product
    error = (product - (total - part)) + (c - part)
    bits = _bits(total)
    odd = bits - ((bits ^ _bits(error)) >> 63) | 1
    return where(_magnitude(error) > 0.0, odd.reinterpret(F64), total)


def from_integer(whole: Value, result: DType) -> Value:
    """As a float64. For a float32 `result`, it is one that `rounded` takes the right way."""
    if width(whole.dtype) < 64:
        return whole.convert(F64)
    if result == F32:
        top = whole.convert(I64) >> 53
        is_exact = top.eq(0) | top.eq(-1) if whole.dtype in SIGNED else top.eq(0)
        whole = where(is_exact, whole, (whole | (whole & 0x7FF) + 0x7FF) >> 11 << 11)
    # Both halves convert exactly, which leaves one rounding, and none to the driver's choice.
    return (whole >> 32).convert(F64) * 2.0**32 + whole.convert(U32).convert(F64)


def on_floats(fn: str, args: Sequence[Value]) -> Value:
    """In their own type. Signs of zeros and NaN are spelled out, as shaders do not define them."""
    a, b = args[0], args[-1]
    if fn == "neg":
        return (_bits(a) ^ _sign_mask(a)).reinterpret(a.dtype)
    if fn == "abs":
        return _magnitude(a)
    if fn == "rint":
        size, shifter = _magnitude(a), 2.0 ** (23 if a.dtype == F32 else 52)
        return where(size < shifter, _with_sign_of(a, size + shifter - shifter), a)
    if fn in ("minimum", "maximum"):
        joined = call("or" if fn == "minimum" else "and", _bits(a), _bits(b)).reinterpret(a.dtype)
        wins = a < b if fn == "minimum" else b < a
        return where(wins | a.ne(a), a, where(a.eq(b), joined, b))
    return call(fn, *args)
