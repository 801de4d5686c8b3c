"""
One rank's part of a route: ordinary gates on its local qubits, and its partners in each exchange.

Exact: a gate that multiplies each of a rank's amplitudes by one entry of its matrix rounds as a
diagonal gate with that entry does, since the products with a zero add nothing.

A rank's *label* is the value of the top bits that it stands for. It ends as the rank's number.
Where a qubit is opened at a rank's position, the ranks that would hold zeros until then hold a copy
of the other half instead, which is just what that gate would have had to fetch.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from samebits.ir.gates import CODES, KINDS, Form
from samebits.ir.table import GateTable, bits_of
from samebits.ir.types import I64, U8, Data
from samebits.passes.exact.exchanges import Action, Leg, Route, Step

# A local gate's words are picked from the eight of the gate as written, followed by these two.
_ZERO, _ONE = 8, 9
_NOTHING = (_ZERO, _ZERO)
_Picks = tuple[int, ...]
# Bounds on a state's norm go by these kinds, so what is made of one keeps it.
_NOT_UNITARY = (CODES["matrix"], CODES["scale"])


def _diagonal(first: _Picks, second: _Picks) -> _Picks:
    return (*first, *_NOTHING, *_NOTHING, *second)


_AS_WRITTEN = tuple(range(8))
_FLIP = (*_NOTHING, _ONE, _ZERO, _ONE, _ZERO, *_NOTHING)


class _Gate(NamedTuple):
    row: int
    kind: int
    target: int
    controls: int
    picks: _Picks


class Exchange(NamedTuple):
    """
    The amplitudes whose bits at `positions` spell v trade places with some of rank `partners[v]`.

    Those that spell `own` stay.
    """

    positions: list[int]
    partners: list[int]
    own: int


@dataclass(frozen=True)
class Part:
    """An exchange, and then gates. Gate g does work of `rows[g]` in the whole circuit."""

    exchange: Exchange | None
    gates: GateTable
    rows: Data
    picks: Data | None = None

    def matrices(self, whole: Data) -> Data:
        if self.picks is None:
            return np.asarray(whole[self.rows])
        words = np.zeros((len(self.rows), 10))
        words[:, _ONE] = 1
        if len(whole):
            words[:, :8] = whole[self.rows]
        return np.take_along_axis(words, self.picks, axis=1)


@dataclass(frozen=True)
class Itinerary:
    """
    `start` is a local basis index. Without one, the rank first gives the share that it has to rank
    `gives_to`, and takes that of rank `takes_from`. `moves` is whether any rank does.
    """

    parts: list[Part]
    start: int | None
    moves: bool = False
    gives_to: int = 0
    takes_from: int = 0


def _scaled(row: int, kind: int, controls: int, entry: _Picks) -> _Gate:
    """Multiplies the amplitudes whose controls are all 1."""
    if kind not in _NOT_UNITARY:
        kind = CODES["p"] if controls else CODES["gphase"]
    if not controls:
        return _Gate(row, kind, 0, 0, _diagonal(entry, entry))
    target = controls.bit_length() - 1
    return _Gate(row, kind, target, controls ^ 1 << target, _diagonal((_ONE, _ZERO), entry))


def _diagonal_gates(step: Step, own: int, mask: int, controls: int) -> Iterator[_Gate]:
    row, kind = step.row, step.kind
    entry = step.entry ^ (step.target & own).bit_count() & 1
    if not mask:
        if entry or KINDS[kind].form == Form.DIAGONAL:
            gate = _scaled(row, kind, controls, (6, 7) if entry else (0, 1))
            yield gate._replace(kind=kind) if controls and kind == CODES["z"] else gate
        return
    target = mask.bit_length() - 1
    flips = [_Gate(row, CODES["x"], target, mask ^ 1 << target, _FLIP)] * (mask.bit_count() - 1)
    kind, picks = (CODES["rz"], _diagonal((6, 7), (0, 1))) if entry else (kind, _AS_WRITTEN)
    yield from (*flips, _Gate(row, kind, target, controls, picks), *flips)


def _opening_gates(step: Step, own: int, controls: int, applies: bool) -> Iterator[_Gate]:
    """Where the gate does not apply, a copy has to become the zeros that it stood in for."""
    bit, row = int(step.target & own != 0), step.row
    if bit != step.entry and not applies:
        yield _scaled(row, step.kind, 0, _NOTHING)
    elif applies:
        for control in bits_of(controls) if bit != step.entry else ():
            yield _Gate(row, CODES["rz"], control, 0, _diagonal(_NOTHING, (_ONE, _ZERO)))
        first = 4 * bit + 2 * step.entry
        yield _scaled(row, step.kind, controls, (first, first + 1))


def _relabel(labels: Data, step: Step, local: int) -> None:
    controls = step.controls >> local
    labels[labels & controls == controls] ^= step.target >> local


def _gates_of(leg: Leg, route: Route, labels: Data, rank: int) -> Iterator[_Gate]:
    inside, own = (1 << route.local) - 1, int(labels[rank]) << route.local
    for step in leg.steps:
        action, row, kind, target, controls, _ = step
        applies, controls = not controls & ~inside & ~own, controls & inside
        if action == Action.DIAGONAL:
            if applies:
                yield from _diagonal_gates(step, own, target & inside, controls)
        elif target & inside:
            if applies:
                picks = _FLIP if action == Action.FLIP else _AS_WRITTEN
                yield _Gate(row, kind, target.bit_length() - 1, controls, picks)
        elif action == Action.OPEN:
            yield from _opening_gates(step, own, controls, applies)
        else:
            _relabel(labels, step, route.local)
            own = int(labels[rank]) << route.local


def _exchange(leg: Leg, local: int, labels: Data, rank: int) -> Exchange | None:
    if not leg.pairs:
        return None
    values, label = np.arange(1 << len(leg.pairs)), int(labels[rank])
    others, own = np.full_like(values, label), 0
    for number, (_, position) in enumerate(leg.pairs):
        shift = position - local
        others = others & ~(1 << shift) | (values >> number & 1) << shift
        own |= (label >> shift & 1) << number
    return Exchange([inner for inner, _ in leg.pairs], np.argsort(labels)[others].tolist(), own)


def _part(exchange: Exchange | None, gates: list[_Gate], local: int) -> Part:
    rows, kinds, targets, controls = np.array([gate[:4] for gate in gates], I64).reshape(-1, 4).T
    table = GateTable(local, kinds.astype(U8), targets.astype(U8), controls.copy())
    return Part(exchange, table, rows, np.array([gate.picks for gate in gates], U8).reshape(-1, 8))


def itinerary_of(route: Route, rank: int, ranks: int) -> Itinerary:
    local, labels = route.local, np.arange(ranks)
    for step in reversed(route.relabels()):
        _relabel(labels, step, local)
    first_labels, label = labels.copy(), int(labels[rank])

    gates = []
    if route.start is not None:
        opened = (step for leg in route.legs for step in leg.steps if step.action == Action.OPEN)
        copied = sum(step.target >> local for step in opened)
        if (label ^ route.start >> local) & ~copied:
            gates.append(_scaled(0, CODES["gphase"], 0, _NOTHING))
    parts = []
    for leg in route.legs:
        exchange = _exchange(leg, local, labels, rank)
        parts.append(_part(exchange, [*gates, *_gates_of(leg, route, labels, rank)], local))
        gates = []
    if route.start is not None:
        return Itinerary(parts, route.start & (1 << local) - 1)
    moves = bool((first_labels != labels).any())
    return Itinerary(parts, None, moves, int(np.argsort(first_labels)[rank]), label)
