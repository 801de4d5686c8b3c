"""A row is one gate of a circuit. These are the modifiers: inverse, controls and powers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from samebits.ir import ops
from samebits.ir.gates import CODES, KINDS
from samebits.ir.types import F64, I64, Data
from samebits.ir.value import EagerBuilder, Value, call, where


class Row(NamedTuple):
    """`controls` is a mask of qubits. A parameter is a float, or a traced scalar."""

    kind: int
    target: int
    controls: int = 0
    params: tuple[Any, ...] = ()


def row(name: str, target: int, *params: Any, on: Sequence[int] = ()) -> Row:
    return Row(CODES[name], target, sum(1 << control for control in on), params)


def _inverse(gate: Row) -> Row:
    kind, m = KINDS[gate.kind], gate.params
    if kind.name == "matrix":
        return gate._replace(params=(m[0], -m[1], m[4], -m[5], m[2], -m[3], m[6], -m[7]))
    params = tuple(-m[position] for position in kind.inverse_order)
    return gate._replace(kind=CODES[kind.inverse], params=params)


def inverse(rows: Sequence[Row]) -> list[Row]:
    """Sine is odd and cosine is even to the last bit, so this is each conjugate transpose."""
    return [_inverse(gate) for gate in reversed(rows)]


def controlled(rows: Sequence[Row], controls: Sequence[int]) -> list[Row]:
    """A controlled global phase is `p` on its last control."""
    mask = sum(1 << control for control in controls)
    return [
        Row(CODES["p"], controls[-1], mask ^ 1 << controls[-1], gate.params)
        if gate.kind == CODES["gphase"]
        else gate._replace(controls=gate.controls | mask)
        for gate in rows
    ]


def on_zero(rows: Sequence[Row], controls: Sequence[int]) -> list[Row]:
    """Makes these controls, which the rows already have, fire on 0."""
    flips = [row("x", control) for control in controls]
    return [*flips, *rows, *flips]


def _matrices(rows: Sequence[Row]) -> Data:
    builder = EagerBuilder()
    counts = [0, *(len(gate.params) for gate in rows[:-1])]
    values = np.array([*(param for gate in rows for param in gate.params), *[0.0] * 8], F64)
    columns = (np.array([gate.kind for gate in rows], I64), np.cumsum(counts, dtype=I64), values)
    result: Data = builder.apply(ops.MATRICES, *map(builder.wrap, columns)).handle
    return result


class _Complex(NamedTuple):
    """Each product and sum rounds by itself. Python's own complex may fuse them."""

    re: float
    im: float

    def plus(self, other: "_Complex", sign: float = 1.0) -> "_Complex":
        return _Complex(self.re + sign * other.re, self.im + sign * other.im)

    def times(self, other: "_Complex") -> "_Complex":
        return _Complex(
            self.re * other.re - self.im * other.im, self.re * other.im + self.im * other.re
        )


def _function(fn: str, x: float) -> float:
    return float(call(fn, EagerBuilder().wrap(np.array(x))).handle)


def _angle(y: float, x: float) -> float:
    """The angle of the point (x, y), from -pi to pi."""
    rise, run = (EagerBuilder().wrap(np.array(abs(side))) for side in (y, x))
    slope: Value = where(rise.eq(0.0), 0.0, rise / run)
    acute = float(call("atan", slope).handle)
    angle = np.pi - acute if x < 0 else acute
    return -angle if y < 0 else angle


# An eigenvalue this close below -1's angle of pi counts as -1, so rounding cannot flip a root.
_BRANCH_MARGIN = 2.0**-40


def fractional_power(rows: Sequence[Row], target: int, exponent: float) -> Row:
    """The principal power of a unitary one-qubit gate. See docs/numerics-circuits.md."""
    m = [_Complex(1.0, 0.0), _Complex(0.0, 0.0), _Complex(0.0, 0.0), _Complex(1.0, 0.0)]
    for words in _matrices(rows).tolist() if rows else ():
        g = [_Complex(*words[k : k + 2]) for k in range(0, 8, 2)]
        m = [g[r].times(m[c]).plus(g[r + 1].times(m[c + 2])) for r in (0, 2) for c in (0, 1)]

    # m is exp(i phase) (cos(turn) + i sin(turn) (x X + y Y + z Z)), with a unit axis (x, y, z).
    determinant = m[0].times(m[3]).plus(m[1].times(m[2]), -1.0)
    phase = _angle(determinant.im, determinant.re) / 2
    undo = _Complex(_function("cos", phase), -_function("sin", phase))
    corner, side = undo.times(m[0]), undo.times(m[1])
    x, y, z = side.im, side.re, corner.im
    length = _function("sqrt", x * x + y * y + z * z)
    x, y, z = (x / length, y / length, z / length) if length else (0.0, 0.0, 1.0)
    turn = _angle(length, corner.re)

    def eigenvalue(angle: float) -> _Complex:
        if angle > np.pi + _BRANCH_MARGIN:
            angle -= 2 * np.pi
        elif angle <= _BRANCH_MARGIN - np.pi:
            angle += 2 * np.pi
        return _Complex(*(_function(fn, exponent * angle) / 2 for fn in ("cos", "sin")))

    up, down = eigenvalue(phase + turn), eigenvalue(phase - turn)
    mean, spread = up.plus(down), up.plus(down, -1.0)
    entries = (
        mean.plus(spread, z),
        spread.times(_Complex(x, -y)),
        spread.times(_Complex(x, y)),
        mean.plus(spread, -z),
    )
    return row("matrix", target, *(part for entry in entries for part in entry))
