"""Operands that are the same on every machine and under every NumPy."""

from functools import cache

import ml_dtypes
import numpy as np
from blake3 import blake3

from samebits.ir import types


def noise(dtype, count, seed):
    return np.frombuffer(blake3(b"%d" % seed).digest(count * np.dtype(dtype).itemsize), dtype)


def _joined(real, imag):
    return np.stack([real, imag], -1).view(types.complex_of(real.dtype))[..., 0]


@cache
def tame(dtype, shape, seed):
    """From -4 to 4, or for integers 16 times that, so that sums round and stay finite."""
    if dtype in types.COMPLEX:
        return _joined(*(tame(types.part_of(dtype), shape, seed + k) for k in (0, 100)))
    words = (noise(np.int64, int(np.prod(shape)), seed) >> 11).reshape(shape)
    if dtype == types.BOOL:
        return words > 0
    if dtype in types.INTEGERS:
        return (words >> 46).astype(dtype)
    values = words * 2.0**-50
    return (
        values.astype(np.float32).astype(dtype) if dtype in types.HALVES else values.astype(dtype)
    )


def _edges(dtype):
    if dtype == types.BOOL:
        return np.array([False, True])
    if dtype in types.INTEGERS:
        info = np.iinfo(dtype)
        values = [0, 1, 2, 7, -1, -2, info.bits - 1, info.bits, info.min, info.max]
        return np.array([value for value in values if value >= info.min], dtype)
    info = ml_dtypes.finfo(dtype)
    values = [0, 0.5, 1, 2, 2.5, float(info.max), float(info.smallest_subnormal), np.inf]
    return np.array([*values, *(-float(value) for value in values), np.nan]).astype(dtype)


@cache
def wild(dtype, position):
    """Operands 0 and 1 meet in every pair of edge values. Random bits and tame values follow."""
    if dtype in types.COMPLEX:
        part = types.part_of(dtype)
        return _joined(wild(part, position), np.roll(wild(part, position + 1), 37 * position))
    edges = _edges(dtype)
    counter = np.arange(len(edges) ** 2)
    picks = (counter + position * (counter // len(edges))) % len(edges)
    bits = tame(dtype, (64,), 9) if dtype == types.BOOL else noise(dtype, 64, position)
    return np.concatenate([edges[picks], bits, tame(dtype, (128,), position)])
