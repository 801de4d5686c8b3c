"""What the recipe makes of a circuit: new gates, and how their words come from the old ones."""

from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple

from samebits.ir.table import GateTable

# Stands for the matrix of `h`, among the numbers of a run's gates.
HADAMARD = -1


class Part(IntEnum):
    """The complex numbers that are computed for each run. The first four are its matrix."""

    A, B, C, D = range(4)
    # A factored run is COMMON * diag(1, AFTER) * rotation * diag(1, BEFORE). One that mixes
    # nothing has only the first two.
    COMMON = auto()
    AFTER = auto()
    AFTER_CONJUGATE = auto()
    BEFORE = auto()
    # The rotation is [[COSINE, SINE], [-SINE, COSINE]], after an x if FLIPS is 1 and not STAYS.
    COSINE = auto()
    SINE = auto()
    MINUS_SINE = auto()
    STAYS = auto()
    FLIPS = auto()
    ZERO = auto()
    ONE = auto()
    MINUS_ONE = auto()


Factor = tuple[Part, int]


class Shape(NamedTuple):
    """A matrix's entries by rows, and which of them are multiplied by the gate's phase."""

    entries: tuple[Part, Part, Part, Part]
    phased: tuple[int, ...] = ()


PRODUCT = Shape((Part.A, Part.B, Part.C, Part.D), (1, 3))
PHASE = Shape((Part.ONE, Part.ZERO, Part.ZERO, Part.ONE), (3,))
SCALE = Shape(PHASE.entries, (0, 3))
FLIP = Shape((Part.ZERO, Part.ONE, Part.ONE, Part.ZERO))
LEAD = Shape((Part.STAYS, Part.FLIPS, Part.FLIPS, Part.STAYS), (1, 3))
ROTATION = Shape((Part.COSINE, Part.SINE, Part.MINUS_SINE, Part.COSINE))


class Row(NamedTuple):
    """A new gate. Its phase is the product of `factors`. `source` is an old gate, for its line."""

    kind: str
    target: int
    controls: int
    source: int
    shape: Shape
    run: int = 0
    factors: tuple[Factor, ...] = ()


class Run(NamedTuple):
    """Old gates whose matrices are multiplied, the earliest first."""

    gates: tuple[int, ...]
    is_factored: bool = False


@dataclass(frozen=True)
class Rewritten:
    gates: GateTable
    rows: list[Row]
    runs: list[Run]
