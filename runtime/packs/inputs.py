"""Small inputs for a pack's exercises. Each repeats a pattern, so its size does not matter."""

import numpy as np

from samebits.codegen.known_answers import Pattern
from samebits.ir.types import (
    BF16,
    BOOL,
    COMPLEX,
    F32,
    I32,
    INTEGERS,
    ArrayType,
    Data,
    DType,
    part_of,
)
from samebits.runtime.operands import moderate, noise

# A prime, so that no row of an array is like the next.
PERIOD = 1021
_FIRST_STREAM = 100


def pattern_of(data: Data) -> Pattern:
    return Pattern(np.ravel(data), data.size)


def _floats(count: int, dtype: DType, stream: int, tiny: bool) -> Data:
    if dtype in COMPLEX:
        return _floats(2 * count, part_of(dtype), stream, tiny).view(dtype)
    words = moderate(count, dtype, stream)
    if tiny:
        # Some stay as they are, so that products land among the subnormals as well as sums.
        small = moderate(count, dtype, stream, np.finfo(F32 if dtype == BF16 else dtype).minexp + 1)
        return np.where(noise(count, stream) >> 60 < 12, small, words)
    return words


def is_whole(dtype: DType) -> bool:
    return dtype == BOOL or dtype in INTEGERS


def made_up(type: ArrayType, number: int, tiny: bool = False) -> Pattern:
    """Floats below 1, or near the subnormals if `tiny`, or integers of any bits."""
    count, stream = min(type.size, PERIOD), _FIRST_STREAM + number
    if not is_whole(type.dtype):
        return Pattern(_floats(count, type.dtype, stream, tiny), type.size)
    bits = noise(count, stream)
    return Pattern(bits >> 63 == 1 if type.dtype == BOOL else bits.astype(type.dtype), type.size)


def state_words(type: ArrayType, exponent: int | None = None, stream: int = 0) -> Pattern:
    """Words below 2^exponent. By default the state's norm is near 1."""
    if exponent is None:
        exponent = -((type.shape[-2].bit_length() - 1) // 2)
    count, stream = min(type.size, PERIOD), _FIRST_STREAM + stream
    if type.dtype == I32:
        return Pattern(noise(count, stream).astype(I32) >> 1 - exponent, type.size)
    return Pattern(moderate(count, type.dtype, stream, exponent), type.size)
