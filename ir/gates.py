"""The kinds of one-qubit gate. Every gate of a circuit is one of these, with controls."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any


class Form(IntEnum):
    """Which words are known to be 0, 1 or -1 at any angle. Kernels skip that arithmetic."""

    IDENTITY = 0
    NEGATE = 1  # diag(1, -1)
    PHASE = 2  # diag(1, z)
    DIAGONAL = 3
    FLIP = 4  # x
    REAL = 5
    CROSS = 6  # real on the diagonal, imaginary off it
    REAL_CORNER = 7  # dense, but for a real first entry
    DENSE = 8


class Overlap(IntEnum):
    """What a gradient multiplies an amplitude of the cotangent by, in `dot`."""

    OWN = 0  # i times the state's amplitude at the same index
    TURNED = 1  # i times that amplitude's partner
    PARTNER = 2  # the partner itself


# A unitary matrix that keeps its form can only move in the directions that these measure.
OVERLAPS_OF: dict[Form, tuple[Overlap, ...]] = {
    Form.PHASE: (Overlap.OWN,),
    Form.DIAGONAL: (Overlap.OWN,),
    Form.REAL: (Overlap.PARTNER,),
    Form.CROSS: (Overlap.TURNED,),
    Form.REAL_CORNER: tuple(Overlap),
    Form.DENSE: tuple(Overlap),
}
# The most by which an entry of M*M may differ from the identity's, if M is to count as unitary.
UNITARY_TOLERANCE = 2.0**-20


def gaps_from_unitary(m: Sequence[Any]) -> list[Any]:
    """The four real numbers of M*M - 1, from arrays of M's eight words."""
    return [
        m[0] * m[0] + m[1] * m[1] + m[4] * m[4] + m[5] * m[5] - 1.0,
        m[2] * m[2] + m[3] * m[3] + m[6] * m[6] + m[7] * m[7] - 1.0,
        m[0] * m[2] + m[1] * m[3] + m[4] * m[6] + m[5] * m[7],
        m[0] * m[3] - m[1] * m[2] + m[4] * m[7] - m[5] * m[6],
    ]


@dataclass(frozen=True)
class GateKind:
    """
    `words` spells the matrix by rows, re then im, each word a signed product of `FACTORS`.

    `inverse` names the conjugate transpose, whose angles are the negated ones at `inverse_order`.
    """

    name: str
    parameters: int
    form: Form
    words: str
    inverse: str
    inverse_order: tuple[int, ...] = ()


# With parameters (t, f, l): c and s are of t/2, ct and st of t, and cfl and sfl of f + l.
FACTORS = ("c", "ct", "cf", "cl", "cfl", "s", "st", "sf", "sl", "sfl", "0", "1", "half", "root")

# A kind's position here is its code in gate tables and digests, so new kinds go at the end.
KINDS = (
    GateKind("id", 0, Form.IDENTITY, "1 0 0 0 0 0 1 0", "id"),
    GateKind("x", 0, Form.FLIP, "0 0 1 0 1 0 0 0", "x"),
    GateKind("y", 0, Form.CROSS, "0 0 0 -1 0 1 0 0", "y"),
    GateKind("z", 0, Form.NEGATE, "1 0 0 0 0 0 -1 0", "z"),
    GateKind("h", 0, Form.REAL, "root 0 root 0 root 0 -root 0", "h"),
    GateKind("s", 0, Form.PHASE, "1 0 0 0 0 0 0 1", "sdg"),
    GateKind("sdg", 0, Form.PHASE, "1 0 0 0 0 0 0 -1", "s"),
    GateKind("t", 0, Form.PHASE, "1 0 0 0 0 0 root root", "tdg"),
    GateKind("tdg", 0, Form.PHASE, "1 0 0 0 0 0 root -root", "t"),
    GateKind("sx", 0, Form.DENSE, "half half half -half half -half half half", "sxdg"),
    GateKind("sxdg", 0, Form.DENSE, "half -half half half half half half -half", "sx"),
    GateKind("rx", 1, Form.CROSS, "c 0 0 -s 0 -s c 0", "rx", (0,)),
    GateKind("ry", 1, Form.REAL, "c 0 -s 0 s 0 c 0", "ry", (0,)),
    GateKind("rz", 1, Form.DIAGONAL, "c -s 0 0 0 0 c s", "rz", (0,)),
    GateKind("p", 1, Form.PHASE, "1 0 0 0 0 0 ct st", "p", (0,)),
    GateKind("u", 3, Form.REAL_CORNER, "c 0 -cl*s -sl*s cf*s sf*s cfl*c sfl*c", "u", (0, 2, 1)),
    GateKind("gphase", 1, Form.DIAGONAL, "ct st 0 0 0 0 ct st", "gphase", (0,)),
    # Its parameters are its words.
    GateKind("matrix", 8, Form.DENSE, "0 0 0 0 0 0 0 0", "matrix"),
    # Only a recipe makes these, and computes their words. A scale and a shear are not unitary.
    GateKind("merged", 0, Form.DENSE, "0 0 0 0 0 0 0 0", "merged"),
    GateKind("scale", 0, Form.DIAGONAL, "0 0 0 0 0 0 0 0", "scale"),
    GateKind("lead", 0, Form.DENSE, "0 0 0 0 0 0 0 0", "lead"),
    GateKind("shear", 0, Form.REAL, "0 0 0 0 0 0 0 0", "shear"),
)
RECIPE_KINDS = ("merged", "scale", "lead", "shear")
CODES = {kind.name: code for code, kind in enumerate(KINDS)}
