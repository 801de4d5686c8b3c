"""Random keys made from other keys."""

from samebits.ir.composites.philox import philox
from samebits.ir.functions import composite
from samebits.ir.types import U32, U64
from samebits.ir.value import Value

# Shots have stream 0, random bits 1, and the keys of `split` 2.
_STREAM = 3


@composite("fold_in", frozenset({U64}))
def fold_in(key: Value, data: Value) -> Value:
    low, high = data.convert(U32), (data >> 32).convert(U32)
    words = philox([low, high, low.like(0), low.like(_STREAM)], key)
    return words[0].convert(U64) | (words[1].convert(U64) << 32)
