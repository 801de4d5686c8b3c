"""Some or all of an array's words, and the first place where two such lists differ."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from samebits.ir.types import COMPLEX, U8, ArrayType, Data, canonical, part_of, unsigned_like
from samebits.runtime.device import Buffer


@dataclass(frozen=True)
class Words:
    """`data` has the elements at the ascending flat `index`, or all of them if that is None."""

    type: ArrayType
    index: Data | None
    data: Data

    @staticmethod
    def joined(type: ArrayType, pieces: list[tuple[Data | None, Data]]) -> Words:
        for index, data in pieces:
            if index is None:
                return Words(type, None, data)
        indices, values = zip(*pieces)
        merged, first = np.unique(np.concatenate(indices), return_index=True)
        return Words(type, merged, np.concatenate(values)[first])

    def at(self, index: Data | None) -> Data:
        if len(self.data) == self.type.size:
            return self.data if index is None else self.data[index]
        if index is None or self.index is None or not np.isin(index, self.index).all():
            raise LookupError("only some of these words are known")
        return self.data[np.searchsorted(self.index, index)]

    def position(self, number: int) -> int:
        return number if self.index is None else int(self.index[number])


def read_words(buffer: Buffer, type: ArrayType, index: Data | None) -> Data:
    if index is None:
        return buffer.read().view(type.dtype)
    return buffer.take(index, type.dtype.itemsize).view(type.dtype)


def first_difference(expected: Data, actual: Data) -> int | None:
    """By bytes, but for the sign and payload of NaN, which nobody can observe."""

    def unequal(a: Data, b: Data) -> Data:
        return np.asarray(np.ascontiguousarray(a).view(U8) != np.ascontiguousarray(b).view(U8))

    expected, actual = expected.reshape(-1), actual.reshape(-1)
    if not unequal(expected, actual).any():
        return None
    differs = unequal(canonical(expected.copy()), canonical(actual.copy()))
    return int(differs.argmax()) // expected.itemsize if differs.any() else None


def in_hex(word: Data) -> str:
    """
    >>> in_hex(np.array(-0.0, np.float32))
    '0x80000000'
    """
    parts = canonical(np.array(word, ndmin=1))
    if parts.dtype in COMPLEX:
        parts = parts.view(part_of(parts.dtype))
    bits = parts.view(unsigned_like(parts.dtype)).tolist()
    return " ".join(f"{part:#0{2 + 2 * parts.itemsize}x}" for part in bits)
