"""The named gates, as rows. The bits depend on these expansions, so they never change."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import pi
from typing import Any

from samebits.frontend.circuit.rows import Row, on_zero, row
from samebits.ir.gates import CODES, KINDS, RECIPE_KINDS


@dataclass(frozen=True)
class Gate:
    """`rows` takes the parameters, then the qubits. A gate that `is_one_row` passes them on."""

    parameters: int
    qubits: int
    rows: Callable[..., list[Row]]
    is_one_row: bool = field(default=False, kw_only=True)


def _basic(kind: str, controls: int = 0) -> Gate:
    code = CODES[kind]
    count = KINDS[code].parameters

    def rows(*args: Any) -> list[Row]:
        mask = 0
        for control in args[count:-1]:
            mask |= 1 << control
        return [Row(code, args[-1], mask, args[:count])]

    return Gate(count, controls + 1, rows, is_one_row=True)


def _cx(control: int, target: int) -> Row:
    return row("x", target, on=[control])


def _swap(a: int, b: int) -> list[Row]:
    return [_cx(a, b), _cx(b, a), _cx(a, b)]


def _around(outer: Row, *inner: Row) -> list[Row]:
    return [outer, *inner, outer]


def _r(theta: Any, phi: Any, target: int, *controls: int) -> Row:
    return row("u", target, theta, phi - pi / 2, pi / 2 - phi, on=controls)


def _rxx(theta: Any, a: int, b: int) -> list[Row]:
    return _around(_cx(a, b), row("rx", a, theta))


def _ryy(theta: Any, a: int, b: int) -> list[Row]:
    return _around(row("y", b, on=[a]), row("ry", a, theta))


def _rzz(theta: Any, a: int, b: int) -> list[Row]:
    return _around(_cx(a, b), row("rz", b, theta))


def _rzx(theta: Any, a: int, b: int) -> list[Row]:
    return _around(row("z", b, on=[a]), row("rx", b, theta))


def _rc3x(a: int, b: int, c: int, d: int) -> list[Row]:
    z, x = row("z", d, on=[a, b]), row("x", d, on=[a, b, c])
    return [row("s", b, on=[a]), z, x, row("s", c, on=[a, b])]


def _ms(first: Any, second: Any, theta: Any, a: int, b: int) -> list[Row]:
    before = [row("p", a, -first), row("p", b, -second)]
    return [*before, *_rxx(theta, a, b), row("p", a, first), row("p", b, second)]


def _rxxyyzz(x: Any, y: Any, z: Any, a: int, b: int) -> list[Row]:
    return [*_rxx(x, a, b), *_ryy(y, a, b), *_rzz(z, a, b)]


def _shifted_phase(*zeros: int) -> Gate:
    return Gate(1, 2, lambda t, *q: on_zero([row("p", q[1], t, on=q[:1])], [q[k] for k in zeros]))


_CONTROLLABLE = ("x", "y", "z", "h", "s", "sdg", "sx", "rx", "ry", "rz", "p")

# Qiskit's standard gates, and the other names of qelib1.inc and stdgates.inc.
STANDARD: dict[str, Gate] = {
    **{
        kind.name: _basic(kind.name)
        for kind in KINDS
        if kind.name not in ("gphase", "matrix", *RECIPE_KINDS)
    },
    **{"c" + kind: _basic(kind, 1) for kind in _CONTROLLABLE},
    **dict.fromkeys(("U", "u3"), _basic("u")),
    **dict.fromkeys(("u1", "phase"), _basic("p")),
    **dict.fromkeys(("cu1", "cphase"), _basic("p", 1)),
    **dict.fromkeys(("rc3x", "rcccx"), Gate(0, 4, _rc3x)),
    **dict.fromkeys(("c3sqrtx", "c3sx"), _basic("sx", 3)),
    "CX": _basic("x", 1),
    "ccx": _basic("x", 2),
    "c3x": _basic("x", 3),
    "c4x": _basic("x", 4),
    "ccz": _basic("z", 2),
    "cu3": _basic("u", 1),
    "u0": Gate(1, 1, lambda _, a: [row("id", a)]),
    "u2": Gate(2, 1, lambda f, lam, a: [row("u", a, pi / 2, f, lam)]),
    "r": Gate(2, 1, lambda t, f, a: [_r(t, f, a)]),
    "cu": Gate(4, 2, lambda t, f, lam, g, a, b: [row("p", a, g), row("u", b, t, f, lam, on=[a])]),
    "swap": Gate(0, 2, _swap),
    "cswap": Gate(0, 3, lambda a, b, c: _around(_cx(c, b), row("x", c, on=[a, b]))),
    "iswap": Gate(0, 2, lambda a, b: [*_swap(a, b), row("s", a), row("s", b), row("z", b, on=[a])]),
    "dcx": Gate(0, 2, lambda a, b: [_cx(a, b), _cx(b, a)]),
    "ecr": Gate(0, 2, lambda a, b: [*_rzx(pi / 2, a, b), row("x", a)]),
    "rxx": Gate(1, 2, _rxx),
    "ryy": Gate(1, 2, _ryy),
    "rzz": Gate(1, 2, _rzz),
    "rzx": Gate(1, 2, _rzx),
    "rccx": Gate(
        0, 3, lambda a, b, c: [row("z", c, on=[a]), row("x", c, on=[a, b]), row("s", b, on=[a])]
    ),
    "xx_plus_yy": Gate(2, 2, lambda t, f, a, b: _around(_cx(b, a), _r(t, f, b, a))),
    "xx_minus_yy": Gate(
        2, 2, lambda t, f, a, b: _around(_cx(b, a), *on_zero([_r(t, f, b, a)], [a]))
    ),
}

_BRAKET_SPELLINGS = {
    **{"i": "id", "si": "sdg", "ti": "tdg", "v": "sx", "vi": "sxdg", "cv": "csx", "prx": "r"},
    **{"cnot": "cx", "ccnot": "ccx", "phaseshift": "p", "cphaseshift": "cp"},
    **{"xx": "rxx", "yy": "ryy", "zz": "rzz"},
}
BRAKET: dict[str, Gate] = {
    **{name: STANDARD[standard] for name, standard in _BRAKET_SPELLINGS.items()},
    "cphaseshift00": _shifted_phase(0, 1),
    "cphaseshift01": _shifted_phase(0),
    "cphaseshift10": _shifted_phase(1),
    "xy": Gate(1, 2, lambda t, a, b: _around(_cx(b, a), row("rx", b, -t, on=[a]))),
    "pswap": Gate(1, 2, lambda t, a, b: [*_swap(a, b), *_around(_cx(a, b), row("p", b, t))]),
    "gpi": Gate(1, 1, lambda f, a: [row("p", a, -f), row("x", a), row("p", a, f)]),
    "gpi2": Gate(1, 1, lambda f, a: [_r(pi / 2, f, a)]),
    "ms": Gate(3, 2, _ms),
}

HQSLIB: dict[str, Gate] = {
    "Rz": STANDARD["rz"],
    "U1q": STANDARD["r"],
    "RZZ": STANDARD["rzz"],
    "ZZ": Gate(0, 2, lambda a, b: _rzz(pi / 2, a, b)),
    "Rxxyyzz": Gate(3, 2, _rxxyyzz),
}
