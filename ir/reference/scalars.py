"""The primitives that NumPy lacks, or defines differently."""

from fractions import Fraction

import numpy as np

from samebits.ir.types import (
    F32,
    F64,
    FLOATS,
    I64,
    INTEGERS,
    SIGNED,
    U64,
    Data,
    DType,
    Shape,
    complex_of,
    unsigned_like,
    width,
)

# The temporaries of this many elements stay in the processor's cache.
_FMA_PIECE = 8192


def _common_shape(*operands: Data) -> Shape:
    """`np.broadcast` takes only 32 axes, where an array may have 64."""
    shapes = [np.shape(x) for x in operands]
    if len(longest := max(shapes, key=len)) > 32:
        # Only the operands of a map have that many, and they have one shape or none.
        return longest
    return np.broadcast(*operands).shape


def _flat(x: Data, shape: Shape) -> Data:
    return np.reshape(x if np.shape(x) == shape else np.broadcast_to(x, shape), -1)


def fma(a: Data, b: Data, c: Data) -> Data:
    """a*b + c, rounded once. Going through a wider float alone would round twice."""
    shape = _common_shape(a, b, c)
    a, b, c = (_flat(x, shape) for x in (a, b, c))
    exact = _fma32 if a.dtype == F32 else _fma64
    if a.size <= _FMA_PIECE:
        return exact(a, b, c).reshape(shape)
    pieces = (slice(start, start + _FMA_PIECE) for start in range(0, a.size, _FMA_PIECE))
    return np.concatenate([exact(a[piece], b[piece], c[piece]) for piece in pieces]).reshape(shape)


def _sum_and_error(a: Data, b: Data) -> tuple[Data, Data]:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _sum_rounded_to_odd(a: Data, b: Data) -> Data:
    """An inexact sum gets an odd last bit, so that it cannot pass for a tie when rounded again."""
    total, error = _sum_and_error(a, b)
    move = (error != 0) & np.isfinite(total) & (total.view(I64) & 1 == 0)
    # The next float away from zero has the next bit pattern.
    step = move * (1 | (total.view(I64) ^ error.view(I64)) >> 63)
    return np.asarray(total.view(I64) + step).view(F64)


def _fma32(a: Data, b: Data, c: Data) -> Data:
    product = a.astype(F64) * b
    total: Data = product + c
    result = total.astype(F32)
    # A tie between two float32 is no float32 itself, and its low bits are all zero.
    doubtful = np.flatnonzero((total.view(I64) & (1 << 28) - 1 == 0) & (result != total))
    if doubtful.size:
        result[doubtful] = _sum_rounded_to_odd(product[doubtful], c[doubtful].astype(F64))
    return result


def _halves(x: Data) -> tuple[Data, Data]:
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    return high, x - high


def _fma64(a: Data, b: Data, c: Data) -> Data:
    """Boldo and Melquiond's method, with fractions wherever a step could overflow or underflow."""
    product = a * b
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    error = ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
    high, low = _sum_and_error(product, c)
    result = high + _sum_rounded_to_odd(low, error)

    finite_factors = np.isfinite(a) & np.isfinite(b)
    plain = (a == 0) | (b == 0) | ~finite_factors
    result = np.where(plain, product + c, np.where(np.isfinite(c), result, c))
    safe = (abs(product) > 2.0**-900) & np.isfinite(result)
    for i in np.flatnonzero(~plain & np.isfinite(c) & ~safe):
        exact = Fraction(a[i]) * Fraction(b[i]) + Fraction(c[i])
        try:
            result[i] = float(exact)
        except OverflowError:
            result[i] = np.inf if exact > 0 else -np.inf
    return result


def minimum(a: Data, b: Data) -> Data:
    if a.dtype in FLOATS:
        return np.where(a == b, np.where(np.signbit(a), a, b), np.minimum(a, b))
    return np.asarray(np.minimum(a, b))


def maximum(a: Data, b: Data) -> Data:
    if a.dtype in FLOATS:
        return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))
    return np.asarray(np.maximum(a, b))


def rem(a: Data, b: Data) -> Data:
    assert np.all(b != 0), "integer division by zero"
    assert a.dtype not in SIGNED or not np.any((a == np.iinfo(a.dtype).min) & (b == -1))
    return np.asarray(np.fmod(a, b))


def quot(a: Data, b: Data) -> Data:
    return np.asarray((a - rem(a, b)) // b)


def mulhi(a: Data, b: Data) -> Data:
    bits = width(a.dtype)
    if bits < 64:
        wide = I64 if a.dtype in SIGNED else U64
        return np.asarray(a.astype(wide) * b.astype(wide) >> bits).astype(a.dtype)
    return np.asarray(a.astype(object) * b.astype(object) >> 64, a.dtype)


def shl(a: Data, count: Data) -> Data:
    assert np.all((count >= 0) & (count < width(a.dtype))), "shift count out of range"
    return np.asarray(a << count)


def shr(a: Data, count: Data) -> Data:
    assert np.all((count >= 0) & (count < width(a.dtype))), "shift count out of range"
    return np.asarray(a >> count)


def popcount(a: Data) -> Data:
    return np.asarray(np.bitwise_count(a.view(unsigned_like(a.dtype)))).astype(a.dtype)


def convert(a: Data, dtype: DType) -> Data:
    if a.dtype in FLOATS and dtype in INTEGERS:
        limits, whole = np.iinfo(dtype), np.trunc(a)
        assert np.all((whole >= limits.min) & (whole < float(limits.max + 1))), "does not fit"
    return a.astype(dtype)


def reinterpret(a: Data, dtype: DType) -> Data:
    return a.view(dtype)


def join(real: Data, imag: Data) -> Data:
    result = np.empty(_common_shape(real, imag), complex_of(real.dtype))
    result.real, result.imag = real, imag
    return result
