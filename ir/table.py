"""The gates of a circuit as immutable columns. One IR op for each gate would be 100x slower."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from blake3 import blake3

from samebits.ir.errors import Place
from samebits.ir.gates import CODES, KINDS
from samebits.ir.types import I64, U8, Data

# Control masks and amplitude indices are int64, and kernels keep 16 more bits beside an index.
MAX_QUBITS = 46
_INVERSES = np.array([CODES[kind.inverse] for kind in KINDS], U8)


def bits_of(mask: int) -> list[int]:
    """The positions of its ones, from the lowest."""
    bits = []
    while mask > 0:
        bits.append(bit := mask.bit_length() - 1)
        mask ^= 1 << bit
    return bits[::-1]


@dataclass(frozen=True, eq=False)
class GateTable:
    """
    Row g is gate g's kind code, target qubit and mask of control qubits.

    `origins[g]` is the line that made it, plus 2^32 times that file's position in `files`. The
    digest leaves both out, and what only gradients ask: `varying` has a byte for each gate, 1 if
    it has a traced angle (None if that is unknown), and `not_unitary` is the first such gate.
    """

    qubits: int
    kinds: Data
    targets: Data
    controls: Data
    origins: Data | None = None
    files: tuple[str, ...] = ()
    varying: bytes | None = None
    not_unitary: int | None = None
    # Once gates have been moved or merged, the number of the gate as written that each came from.
    sources: Data | None = None

    def __len__(self) -> int:
        return len(self.kinds)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, GateTable)
            and self.digest == other.digest
            and (self.varying, self.not_unitary) == (other.varying, other.not_unitary)
        )

    def __hash__(self) -> int:
        return hash(self.digest)

    @cached_property
    def digest(self) -> str:
        return blake3(self.to_bytes()).hexdigest()

    @cached_property
    def numbers(self) -> Data:
        """Those that errors give."""
        return np.arange(len(self)) if self.sources is None else self.sources

    def number(self, gate: int) -> int:
        return int(self.numbers[gate])

    def place(self, gate: int) -> Place | None:
        if self.origins is None:
            return None
        file, line = divmod(int(self.origins[gate]), 1 << 32)
        return Place(self.files[file], line)

    def rows(self, chosen: slice | Data | list[int]) -> "GateTable":
        """These gates, which keep their lines and their numbers."""
        columns = (self.kinds[chosen], self.targets[chosen], self.controls[chosen])
        origins = None if self.origins is None else self.origins[chosen]
        sources = self.numbers[chosen]
        return GateTable(self.qubits, *columns, origins, self.files, sources=sources)

    def as_tuples(self) -> list[tuple[int, int, int]]:
        """Each gate's kind, target and controls."""
        return list(zip(self.kinds.tolist(), self.targets.tolist(), self.controls.tolist()))

    def inverse(self, first: int = 0) -> "GateTable":
        """The gates that undo those from `first` on."""
        columns = (_INVERSES[self.kinds], self.targets, self.controls)
        kinds, targets, controls = (column[first:][::-1] for column in columns)
        return GateTable(self.qubits, kinds, targets, controls)

    def to_bytes(self) -> bytes:
        columns = (self.controls.astype("<i8"), self.kinds.astype(U8), self.targets.astype(U8))
        return bytes([self.qubits]) + b"".join(column.tobytes() for column in columns)

    @staticmethod
    def from_bytes(data: bytes) -> "GateTable":
        if len(data) % 10 != 1:
            raise ValueError("the gate table is cut short")
        rows = len(data) // 10
        controls = np.frombuffer(data, "<i8", rows, 1).astype(I64)
        kinds, targets = np.frombuffer(data, U8, 2 * rows, 1 + 8 * rows).reshape(2, rows)
        if data[0] > MAX_QUBITS or np.any(
            (kinds >= len(KINDS))
            | (targets >= data[0])
            | (controls >> data[0] != 0)
            | (controls >> targets & 1 != 0)
        ):
            raise ValueError("the gate table names a gate or a qubit that does not exist")
        return GateTable(data[0], kinds, targets, controls)
