"""Philox4x32-10 over the primitives."""

from collections.abc import Sequence

from samebits.ir.types import U32
from samebits.ir.value import Value, call

_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)


def philox(counter: Sequence[Value], seed: Value) -> list[Value]:
    """Four uint32 from a counter of four uint32 and a uint64 seed."""
    a, b, c, d = counter
    keys = [seed.convert(U32), (seed >> 32).convert(U32)]
    for _ in range(10):
        a, b, c, d = (
            call("mulhi", c, _MULTIPLIERS[1]) ^ b ^ keys[0],
            c * _MULTIPLIERS[1],
            call("mulhi", a, _MULTIPLIERS[0]) ^ d ^ keys[1],
            a * _MULTIPLIERS[0],
        )
        keys = [key + step for key, step in zip(keys, _KEY_STEPS)]
    return [a, b, c, d]
