"""Conversions that are defined for every input."""

import numpy as np

from samebits.ir.functions import composite
from samebits.ir.types import FLOATS, INTEGERS, NATIVE, DType
from samebits.ir.value import Value, where


@composite("astype", NATIVE, None)
def astype(x: Value, dtype: DType) -> Value:
    """A float becomes an integer by truncating and saturating, and NaN becomes 0."""
    if not (x.dtype in FLOATS and dtype in INTEGERS):
        return x.convert(dtype)
    limits = np.iinfo(dtype)
    # Both bounds are 0 or powers of two, so every float type holds them.
    low, high = float(limits.min), float(limits.max + 1)
    inside = where((x >= low) & (x < high), x, 0.0).convert(dtype)
    return where(x >= high, int(limits.max), where(x < low, int(limits.min), inside))
