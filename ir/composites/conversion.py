"""Conversions that are defined for every input, and round once."""

import numpy as np

from samebits.ir.composites.arithmetic import fraction_bits
from samebits.ir.composites.pairs import two_sum
from samebits.ir.functions import composite
from samebits.ir.types import (
    ALL,
    BOOL,
    BOOLS,
    COMPLEX,
    F32,
    F64,
    FLOATS,
    HALVES,
    INTEGERS,
    DType,
    part_of,
    signed_like,
    width,
)
from samebits.ir.value import Value, call, where


@composite("astype", ALL, None)
def astype(x: Value, dtype: DType) -> Value:
    """A complex number keeps its real part alone, unless it becomes a bool or stays complex."""
    if x.dtype == dtype:
        return x
    if dtype in COMPLEX:
        if x.dtype in COMPLEX:
            return call("complex", *(call(p, x).convert(part_of(dtype)) for p in ("real", "imag")))
        return call("complex", astype(x, part_of(dtype)), 0.0)
    if x.dtype in COMPLEX:
        return x.ne(0) if dtype == BOOL else astype(call("real", x), dtype)
    if x.dtype in HALVES:
        return astype(x.convert(F32), dtype)
    if dtype in HALVES:
        return _to_odd_float32(x).convert(dtype)
    if x.dtype in FLOATS and dtype in INTEGERS:
        return _saturated(x, dtype)
    return x.convert(dtype)


def _saturated(x: Value, dtype: DType) -> Value:
    """A float becomes an integer by truncating and saturating, and NaN becomes 0."""
    limits = np.iinfo(dtype)
    # Both bounds are 0 or powers of two, so every float type holds them.
    low, high = float(limits.min), float(limits.max + 1)
    inside = where((x >= low) & (x < high), x, 0.0).convert(dtype)
    return where(x >= high, int(limits.max), where(x < low, int(limits.min), inside))


def _made_odd(nearest: Value, too_high: Value, too_low: Value) -> Value:
    """An inexact float gets an odd last bit, so it cannot pass for a tie when it rounds again."""
    bits = nearest.reinterpret(signed_like(nearest.dtype))
    truncated = bits - where(bits < 0, too_low, too_high).convert(bits.dtype)
    return (truncated | (too_high | too_low).convert(bits.dtype)).reinterpret(nearest.dtype)


def _to_odd_float32(x: Value) -> Value:
    nearest = x.convert(F32)
    if x.dtype == F32 or width(x.dtype) <= 16:
        return nearest
    back = astype(nearest, x.dtype)
    return _made_odd(nearest, back > x, back < x)


@composite("fma", HALVES)
def fma(a: Value, b: Value, c: Value) -> Value:
    """The product is exact in float64, and so is the error of the sum."""
    total, error = two_sum(astype(a, F64) * astype(b, F64), astype(c, F64))
    return astype(_made_odd(total, error < 0.0, error > 0.0), a.dtype)


@composite("bitcast", ALL - COMPLEX - BOOLS, None)
def bitcast(x: Value, dtype: DType) -> Value:
    """NaN is found among the integer bits: a compiler may drop a choice between two NaNs."""
    if x.dtype in INTEGERS:
        return x.reinterpret(dtype)
    bits, low = x.reinterpret(signed_like(x.dtype)), fraction_bits(x.dtype)
    magnitude = (1 << width(x.dtype) - 1) - 1
    infinity = magnitude >> low << low
    return where((bits & magnitude) > infinity, infinity | 1 << low - 1, bits).reinterpret(dtype)
