"""The shots of a dynamic circuit that have finished, in whatever order, and their counts."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from samebits.frontend.checkpoints.saves import Damaged
from samebits.ir.types import BOOL, U8, U64, Data


@dataclass
class Finished:
    """All the shots under `below` have, and shot `below + k` has if `others[k]`."""

    below: int = 0
    others: Data = field(default_factory=lambda: np.zeros(0, BOOL))
    counts: Counter[str] = field(default_factory=Counter)

    @property
    def count(self) -> int:
        return self.below + int(np.count_nonzero(self.others))

    @property
    def end(self) -> int:
        """One past the last of them."""
        return self.below + len(self.others)

    def missing(self, batch: range) -> Data:
        start = min(max(batch.start, self.below), batch.stop)
        shots = np.arange(start, batch.stop, dtype=U64)
        known = self.others[start - self.below :][: len(shots)]
        return np.delete(shots, np.flatnonzero(known))

    def add(self, shots: Data, counts: Mapping[str, int]) -> None:
        others = np.pad(self.others, (0, max(int(shots.max()) + 1 - self.end, 0)))
        others[shots - self.below] = True
        whole = len(others) if others.all() else int(others.argmin())
        self.below, self.others = self.below + whole, others[whole:]
        self.counts.update(counts)

    def to_bytes(self) -> Data:
        others = np.packbits(self.others, bitorder="little").tobytes().hex()
        fields = {"below": self.below, "others": others, "counts": self.counts}
        return np.frombuffer(json.dumps(fields, sort_keys=True).encode(), U8)

    @classmethod
    def from_bytes(cls, data: bytes, count: int) -> "Finished":
        """There must be `count` of them."""
        try:
            fields = json.loads(data)
            bits = np.unpackbits(
                np.frombuffer(bytes.fromhex(fields["others"]), U8), bitorder="little"
            )
            others = np.trim_zeros(bits, "b").astype(BOOL)
            finished = cls(int(fields["below"]), others, Counter(dict(fields["counts"])))
            if finished.count == finished.counts.total() == count:
                return finished
        except (ValueError, LookupError, TypeError, RecursionError):
            pass
        raise Damaged(f"its data is not a tally of {count} shots")
