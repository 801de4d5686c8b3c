"""
Plans a circuit for a state that is shared out among ranks by the top bits of its index.

Exact: gates that round stay in program order, and everything else only moves amplitudes. A qubit
needs a local position only where a gate mixes its two values. So none is needed by a control, a
diagonal gate, `cx; diagonal; cx`, a swap, or an `x` that involves only ranks' positions. Nor is one
needed by a qubit's first gate after a basis state, where one amplitude of each pair is zero.

The plan is made from the end, where each qubit is at its own position, so a basis state may start
in any arrangement. Each exchange gives the ranks the qubits that can stay there longest. Masks are
Python integers and nothing depends on the state's size, so any number of qubits can be planned.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from samebits.ir.gates import CODES, KINDS, Form
from samebits.ir.recipe.merging import Gate
from samebits.ir.recipe.rewrite import without_swaps
from samebits.ir.table import bits_of

_X = CODES["x"]
_DIAGONALS = frozenset(
    code for code, kind in enumerate(KINDS) if Form.IDENTITY < kind.form < Form.FLIP
)


class Action(IntEnum):
    DIAGONAL = 0  # entry number `entry`, exchanged for each 1 under the mask `target`
    FLIP = 1
    MIX = 2
    OPEN = 3  # the first gate to mix a qubit, which until then had the value `entry`


class Step(NamedTuple):
    """The work of the gate in that `row`. `target` and `controls` are masks."""

    action: Action
    row: int
    kind: int
    target: int
    controls: int
    entry: int = 0


class Leg(NamedTuple):
    """An exchange of pairs of a local position and a rank's one, and then steps on positions."""

    pairs: list[tuple[int, int]]
    steps: list[Step]


@dataclass(frozen=True)
class Route:
    """
    Positions from `local` up choose a rank. The first leg has no exchange.

    `start` is the first basis state, by positions, or None for a state that is given in order.
    """

    local: int
    legs: list[Leg]
    start: int | None

    def relabels(self) -> list[Step]:
        """The flips that only change which rank stands for which top bits."""
        return [step for leg in self.legs for step in leg.steps if self.is_relabel(step)]

    def is_relabel(self, step: Step) -> bool:
        return step.action == Action.FLIP and step.target >> self.local != 0


def _steps(gates: Sequence[Gate]) -> list[Step]:
    steps, row = [], 0
    while row < len(gates):
        kind, target, controls = gate = gates[row]
        if kind in _DIAGONALS:
            steps.append(Step(Action.DIAGONAL, row, kind, 1 << target, controls))
        elif kind == _X:
            if controls.bit_count() == 1 and row + 2 < len(gates) and gates[row + 2] == gate:
                middle, *qubits = gates[row + 1]
                if middle in _DIAGONALS and qubits == [target, 0]:
                    steps.append(Step(Action.DIAGONAL, row + 1, middle, 1 << target | controls, 0))
                    row += 3
                    continue
            steps.append(Step(Action.FLIP, row, kind, 1 << target, controls))
        elif kind != CODES["id"]:
            steps.append(Step(Action.MIX, row, kind, 1 << target, controls))
        row += 1
    return steps


def _from_basis(steps: list[Step], qubits: int, bits: int) -> tuple[list[Step], int]:
    """Steps that name no qubit before it is opened, and the basis state that they start from."""
    known, kept = (1 << qubits) - 1, []
    for step in steps:
        action, row, kind, target, controls, entry = step
        if controls & known & ~bits:
            continue
        if (target | controls) & known:
            controls &= ~known
            if action == Action.DIAGONAL:
                entry, target = (target & known & bits).bit_count() & 1, target & ~known
            elif target & known and action == Action.FLIP and not controls:
                bits ^= target
                continue
            elif target & known:
                action, entry, known = Action.OPEN, int(bits & target != 0), known & ~target
            step = Step(action, row, kind, target, controls, entry)
        kept.append(step)
    return kept, bits


def _moved(mask: int, places: Sequence[int]) -> int:
    return sum(1 << places[qubit] for qubit in bits_of(mask))


def _placed(steps: Iterable[Step], places: Sequence[int]) -> list[Step]:
    move = cache(lambda mask: _moved(mask, places))
    return [Step(*step[:3], move(step.target), move(step.controls), step.entry) for step in steps]


def _may_need(step: Step) -> bool:
    return step.action == Action.MIX or (step.action == Action.FLIP and step.controls != 0)


def _backwards(
    steps: list[Step], qubits: int, local: int, homes: Sequence[int] | None
) -> tuple[list[Leg], list[int]]:
    """The legs, and each qubit's position before them. `homes` has those of a given state."""
    # For each qubit, the steps that may need it. The first number stands for the start.
    needs = [[-2 if homes and homes[qubit] >= local else -1] for qubit in range(qubits)]
    opened = [len(steps)] * qubits
    for number, step in enumerate(steps):
        if _may_need(step):
            needs[step.target.bit_length() - 1].append(number)
        elif step.action == Action.OPEN:
            opened[step.target.bit_length() - 1] = number
    places, away = list(range(qubits)), (1 << qubits) - (1 << local)

    def preference(qubit: int) -> tuple[int, ...]:
        # Ranks share no work over a qubit until it is opened, and high positions are contiguous.
        return needs[qubit][-1], places[qubit] < local, opened[qubit], -places[qubit]

    legs, end = [], len(steps)
    for number in reversed(range(len(steps))):
        if not _may_need(step := steps[number]):
            continue
        if step.target & away and (step.action == Action.MIX or step.controls & ~away):
            later = _placed(steps[number + 1 : end], places)
            chosen = sorted(range(qubits), key=preference)[: qubits - local]
            freed = {places[qubit]: qubit for qubit in bits_of(away) if qubit not in chosen}
            leaving = [qubit for qubit in chosen if places[qubit] < local]
            pairs = []
            for qubit in sorted(leaving, key=lambda q: not homes or homes[q] not in freed):
                position = homes[qubit] if homes and homes[qubit] in freed else min(freed)
                pairs.append((places[qubit], position))
                places[freed.pop(position)], places[qubit] = places[qubit], position
            legs.append(Leg(sorted(pairs), later))
            away, end = sum(1 << qubit for qubit in chosen), number + 1
        needs[step.target.bit_length() - 1].pop()
    return [Leg([], _placed(steps[:end], places)), *legs[::-1]], places


def _arranged(legs: list[Leg], local: int, homes: list[int], wanted: list[int]) -> list[Leg]:
    """The legs, after whatever takes each qubit from its home to the position that they want."""
    places = homes.copy()

    def swap(qubit: int) -> tuple[int, int]:
        here, there = places[qubit], wanted[qubit]
        places[places.index(there)], places[qubit] = here, there
        return here, there

    def flips(qubits: Iterable[int]) -> list[Step]:
        steps = []
        for qubit in qubits:
            if places[qubit] != wanted[qubit]:
                a, b = (1 << position for position in swap(qubit))
                steps += [Step(Action.FLIP, 0, _X, *masks) for masks in ((a, b), (b, a), (a, b))]
        return steps

    away = [qubit for qubit, position in enumerate(wanted) if position >= local]
    among_ranks = flips([qubit for qubit in away if places[qubit] >= local])
    pairs = sorted(swap(qubit) for qubit in away if places[qubit] < local)
    first = flips(range(len(places))) + legs[0].steps
    if not pairs:
        return [Leg([], among_ranks + first), *legs[1:]]
    return [Leg([], among_ranks), Leg(pairs, first), *legs[1:]]


def plan_route(gates: list[Gate], qubits: int, local: int, initial: int | None) -> Route:
    """`initial` is the index of the first state, if that is a basis state. `local` is above 0."""
    gates, names = without_swaps(gates, qubits)
    steps = _steps(gates)
    if initial is not None:
        steps, bits = _from_basis(steps, qubits, _moved(initial, names))
        legs, places = _backwards(steps, qubits, local, None)
        return Route(local, legs, _moved(bits, places))
    homes = sorted(range(qubits), key=names.__getitem__)
    legs, places = _backwards(steps, qubits, local, homes)
    return Route(local, _arranged(legs, local, homes, places), None)
