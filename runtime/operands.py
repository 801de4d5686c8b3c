"""
Operands for the probe and for certificates, from our own Philox and from integer arithmetic.

Stored certificates depend on every bit that this module gives, so it must never change them.
"""

from functools import cache

import numpy as np

from samebits.ir.reference.philox import philox
from samebits.ir.types import (
    BF16,
    BOOL,
    COMPLEX,
    F16,
    F32,
    F64,
    FLOATS,
    INTEGERS,
    U64,
    Data,
    DType,
    canonical,
    part_of,
    unsigned_like,
    width,
)

_SEED = int.from_bytes(b"samebits", "little")
_FRACTION_BITS = {F16: 10, BF16: 7, F32: 23, F64: 52}


def noise(count: int, stream: int) -> Data:
    """Random uint64."""
    low, high, _, _ = philox([np.arange(count, dtype=U64), 0, 0, stream], _SEED)
    return np.asarray(low | high << 32)


def _from_bits(bits: Data, dtype: DType) -> Data:
    return bits.astype(unsigned_like(dtype)).view(dtype)


def _layout(dtype: DType) -> tuple[int, int]:
    """The bits of a float's fraction, and the bias of its exponent."""
    low = _FRACTION_BITS[dtype]
    return low, (1 << width(dtype) - low - 2) - 1


def moderate(count: int, dtype: DType, stream: int, exponent: int = 0, spread: int = 4) -> Data:
    """Floats of either sign, in the `spread` binades below 2^exponent. They may be subnormal."""
    (low, bias), bits = _layout(dtype), noise(count, stream)
    biased = np.maximum(bias + exponent - 1 - (bits >> 53).astype(np.int64) % spread, 0)
    sign = (bits >> 52 & 1) << width(dtype) - 1
    return _from_bits(sign | biased.astype(U64) << low | bits & (1 << low) - 1, dtype)


def _edges(dtype: DType) -> Data:
    top = 1 << width(dtype) - 1
    if dtype in INTEGERS:
        sizes = [1, 2, 3, 7, 9, width(dtype) - 1, width(dtype), 2**15, 2**24 + 1, 2**29, 2**30]
        sizes = [size for size in (*sizes, 2**31, 2**53 + 1) if size < top] + [top // 2, top - 1]
        return _from_bits(np.array([0, top, *sizes, *(2 * top - s for s in sizes)], U64), dtype)
    low, bias = _layout(dtype)
    full, half, infinity = (1 << low) - 1, 1 << low - 1, 2 * bias + 1 << low
    normal = [(1 - bias, 0), (-1, 0), (-1, full), (0, 0), (0, 1), (0, half), (1, half >> 1)]
    normal += [(low - 1, full), (31, 0), (63, 0), (bias, full), (-25, 1), (15, full)]
    # Ties for each narrower float, and the values just above them.
    normal += [(0, half >> k | above) for k in (7, 10, 23) if k < low for above in (0, 1)]
    sizes = [0, 1, half >> 1, full, infinity]
    sizes += [bias + power << low | fraction for power, fraction in normal if -bias < power <= bias]
    return _from_bits(np.array([*sizes, *(top | s for s in sizes), infinity | half], U64), dtype)


def _random(count: int, dtype: DType, stream: int) -> Data:
    """Half are any bits at all. The others are short integers, or floats that lie close."""
    bits = noise(count, stream)
    if dtype in INTEGERS:
        tame = _from_bits(bits, dtype) >> (bits >> 58).astype(dtype) % width(dtype)
    else:
        tame = moderate(count, dtype, stream, exponent=6, spread=12)
    return np.where(np.arange(count) % 2 == 0, tame, _from_bits(bits, dtype))


@cache
def triples(dtype: DType, count: int) -> tuple[Data, Data, Data]:
    """
    The first two start with every pair of edge values, and go on at random.

    For floats, the third cancels a*a in one row of three and a*b in the next. That shows how often
    a product and a sum are rounded.
    """
    if dtype == BOOL:
        a, b, c = (np.arange(count) >> bit & 1 == 1 for bit in range(3))
        return a, b, c
    if dtype in COMPLEX:
        parts = triples(part_of(dtype), count)
        a, b, c = (np.stack([parts[k], parts[k - 1]], 1).view(dtype)[:, 0] for k in range(3))
        return a, b, c
    edges = _edges(dtype)
    rest = count - len(edges) ** 2
    a = np.concatenate([np.repeat(edges, len(edges)), _random(rest, dtype, 1)])
    b = np.concatenate([np.tile(edges, len(edges)), _random(rest, dtype, 2)])
    c = np.concatenate([np.resize(edges[1:], count // 2), _random(count - count // 2, dtype, 3)])
    if dtype in FLOATS:
        with np.errstate(all="ignore"):
            c[0::3], c[1::3] = -(a * a)[0::3], -(a * b)[1::3]
    return canonical(a), canonical(b), canonical(c)
