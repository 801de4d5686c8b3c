"""Philox4x32-10, by Salmon, Moraes, Dror and Shaw."""

from collections.abc import Sequence

import numpy as np

from samebits.ir.types import U64, Data

_LOW = 0xFFFFFFFF


def philox(counter: Sequence[Data | int], seed: int) -> list[Data]:
    """
    Four 32-bit words, each held in a uint64, for a counter of four.

    >>> [hex(word) for word in philox([0, 0, 0, 0], 0)]
    ['0x6627e8d5', '0xe169c58d', '0xbc57ac4c', '0x9b00dbd8']
    """
    x = [np.asarray(word, U64) for word in counter]
    key_low, key_high = seed & _LOW, seed >> 32
    for _ in range(10):
        first, second = x[0] * 0xD2511F53, x[2] * 0xCD9E8D57
        x = [
            (second >> 32) ^ x[1] ^ key_low,
            second & _LOW,
            (first >> 32) ^ x[3] ^ key_high,
            first & _LOW,
        ]
        key_low, key_high = (key_low + 0x9E3779B9) & _LOW, (key_high + 0xBB67AE85) & _LOW
    return x
