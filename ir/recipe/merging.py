"""Merges gates into those that mix a qubit's two values, and the phases between them."""

from collections import defaultdict
from dataclasses import dataclass, field

from samebits.ir.gates import CODES, KINDS, Form
from samebits.ir.recipe import rows
from samebits.ir.recipe.rows import HADAMARD, Factor, Part, Row, Run
from samebits.ir.table import bits_of

# A kind's code, its target and the mask of its controls.
Gate = tuple[int, int, int]

_IDENTITY, _X, _Z, _H = (CODES[name] for name in ("id", "x", "z", "h"))
_GLOBAL, _MATRIX = CODES["gphase"], CODES["matrix"]
_FLIPS = (_X, CODES["y"])
_REAL = (_X, _Z, _H, CODES["ry"])
_CROSS = (_Z, CODES["y"], CODES["rx"])
_MIXES = [kind.form >= Form.FLIP for kind in KINDS]


@dataclass(eq=False)
class Term:
    """A phase on the amplitudes that have every qubit of `mask` set."""

    mask: int
    source: int
    # How many mixers on each of its qubits come before it.
    needs: list[tuple[int, int]]
    factors: list[Factor] = field(default_factory=list)
    is_sign: bool = True
    is_placed: bool = False

    @property
    def rows(self) -> list[Row]:
        if self.is_sign and len(self.factors) % 2 == 0:
            return []
        target, kind = self.mask.bit_length() - 1, "z" if self.is_sign else "p"
        controls = self.mask ^ 1 << target
        return [Row(kind, target, controls, self.source, rows.PHASE, 0, tuple(self.factors))]


@dataclass(frozen=True)
class Mixer:
    """New gates with one target. They follow their `terms`, and all that those and they need."""

    rows: list[Row]
    terms: list[Term]
    needs: list[tuple[int, int]]
    common: Factor | None = None


def _parities(gates: list[Gate]) -> dict[int, list[int]]:
    """For each cx that is undone after only diagonals on its target: those, and the undoing."""
    found: dict[int, list[int]] = {}
    begun: dict[int, list[int]] = {}
    for number, gate in enumerate(gates):
        kind, target, controls = gate
        if kind == _IDENTITY or (kind == _GLOBAL and not controls):
            continue
        if not controls and not _MIXES[kind]:
            begun.get(target, []).append(number)
            continue
        earlier = begun.pop(target, None)
        for qubit, (first, *_) in list(begun.items()):
            if controls >> qubit & 1 or (_MIXES[kind] and gates[first][2] == 1 << target):
                del begun[qubit]
        if earlier and gates[earlier[0]] == gate:
            found[earlier[0]] = [*earlier[1:], number]
        elif kind == _X and controls.bit_count() == 1:
            begun[target] = [number]
    return found


def _rotations_ahead(gates: list[Gate], qubits: int) -> list[tuple[bool, bool]]:
    """
    For each gate: is the next that mixes its target a rotation? And do only gates on that one
    qubit come before it?
    """
    ahead, state = [], [(False, False)] * qubits
    for kind, target, controls in reversed(gates):
        ahead.append(state[target])
        for qubit in bits_of(controls | 1 << target) if controls and kind != _IDENTITY else ():
            state[qubit] = state[qubit][0], False
        if _MIXES[kind]:
            state[target] = (rotates := not controls and kind not in (*_FLIPS, _MATRIX)), rotates
    return ahead[::-1]


class Merged:
    """
    `mixers` has a list for each qubit. `last_terms` follow them all, and `common` are factors of
    the whole state. Floats factor a rotation's cosine out; q30 has no room for that.
    """

    def __init__(self, gates: list[Gate], qubits: int, is_float: bool):
        self._gates, self._is_float, self._parities = gates, is_float, _parities(gates)
        left = gates.copy()
        for first, others in self._parities.items():
            left[first] = _Z, *gates[first][1:]
            for number in others:
                left[number] = _IDENTITY, 0, 0
        self._ahead = _rotations_ahead(left, qubits)
        self.runs: list[Run] = []
        self.mixers: list[list[Mixer]] = [[] for _ in range(qubits)]
        self.common: list[Factor] = []
        self._open: list[list[int]] = [[] for _ in range(qubits)]
        self._terms: dict[int, Term] = {}
        # For each qubit, since its last mixer: the terms on it, and the mixers that it controls.
        self._terms_on: list[list[Term]] = [[] for _ in range(qubits)]
        self._controlled: list[dict[int, int]] = [defaultdict(int) for _ in range(qubits)]
        for number, (kind, _, _) in enumerate(left):
            if kind != _IDENTITY:
                self._add(number)
        for qubit in range(qubits):
            self._close(qubit)
        self.last_terms = list(self._terms.values())

    def _kind(self, number: int) -> int:
        return _H if number == HADAMARD else self._gates[number][0]

    def _run(self, numbers: list[int], is_factored: bool = False) -> int:
        self.runs.append(Run(tuple(numbers), is_factored))
        return len(self.runs) - 1

    def _multiply(self, mask: int, factor: Factor, source: int, is_sign: bool = False) -> None:
        if not mask:
            self.common.append(factor)
            return
        if mask not in self._terms:
            qubits = bits_of(mask)
            self._terms[mask] = Term(mask, source, [(q, len(self.mixers[q])) for q in qubits])
            for qubit in qubits:
                self._terms_on[qubit].append(self._terms[mask])
        self._terms[mask].factors.append(factor)
        self._terms[mask].is_sign &= is_sign

    def _add_diagonal(self, number: int) -> None:
        (kind, target, controls), run = self._gates[number], self._run([number])
        if KINDS[kind].form == Form.DIAGONAL:
            self._multiply(controls, (Part.COMMON, run), number)
        if kind != _GLOBAL:
            self._multiply(controls | 1 << target, (Part.AFTER, run), number, kind == _Z)

    def _add_mixer(self, target: int, own: list[Row], common: Factor | None = None) -> None:
        terms, controls = self._terms_on[target], bits_of(own[0].controls)
        needs = dict(self._controlled[target])
        for qubit, count in (
            *((q, len(self.mixers[q])) for q in controls),
            *(n for t in terms for n in t.needs),
        ):
            needs[qubit] = max(needs.get(qubit, 0), count)
        for term in terms:
            if self._terms.get(term.mask) is term:
                del self._terms[term.mask]
        self.mixers[target].append(Mixer(own, terms, list(needs.items()), common))
        self._terms_on[target], self._controlled[target] = [], defaultdict(int)
        for qubit in controls:
            self._controlled[qubit][target] = len(self.mixers[target])

    def _own_phase(self, qubit: int) -> tuple[Factor, ...]:
        """Takes the term on this qubit alone, for a gate that has it built in."""
        if (term := self._terms.pop(1 << qubit, None)) is None:
            return ()
        self._terms_on[qubit].remove(term)
        return tuple(term.factors)

    def _cheap_kind(self, numbers: list[int]) -> str | None:
        """A kind that has the zeros of these gates' product, if that has any."""
        kinds = set(map(self._kind, numbers))
        return "ry" if kinds.issubset(_REAL) else "rx" if kinds.issubset(_CROSS) else None

    def _only_flips(self, numbers: list[int]) -> bool:
        return all(kind in _FLIPS or not _MIXES[kind] for kind in map(self._kind, numbers))

    def _add_flips(self, qubit: int, numbers: list[int]) -> None:
        kinds = list(map(self._kind, numbers))
        if sum(kind in _FLIPS for kind in kinds) % 2:
            self._add_mixer(qubit, [Row("x", qubit, 0, numbers[0], rows.FLIP)])
        if set(kinds) != {_X}:
            run = self._run(numbers)
            self._multiply(0, (Part.COMMON, run), numbers[0])
            self._multiply(1 << qubit, (Part.AFTER, run), numbers[0])

    def _add_factored(self, qubit: int, numbers: list[int], source: int) -> None:
        run = self._run(numbers, is_factored=True)
        factors = (*self._own_phase(qubit), (Part.BEFORE, run))
        first, shape, second = (
            ("lead", rows.LEAD, "shear") if self._is_float else ("p", rows.PHASE, "ry")
        )
        own = [
            Row(first, qubit, 0, source, shape, run, factors),
            Row(second, qubit, 0, source, rows.ROTATION, run),
        ]
        self._add_mixer(qubit, own, (Part.COMMON, run))
        self._multiply(1 << qubit, (Part.AFTER, run), source)

    def _close(self, qubit: int, rotates_next: bool = False) -> None:
        """Ends the run of one-qubit gates on this qubit. Diagonals at its end become terms."""
        numbers, self._open[qubit] = self._open[qubit], []
        if not numbers:
            return
        end = max(at for at, number in enumerate(numbers) if _MIXES[self._kind(number)]) + 1
        numbers, trailing = numbers[:end], numbers[end:]
        source, cheap = max(numbers), self._cheap_kind(numbers)
        rotates_next = rotates_next or self._ahead[source][0]
        if self._only_flips(numbers):
            self._add_flips(qubit, numbers)
        elif rotates_next and (not cheap or 1 << qubit in self._terms):
            self._add_factored(qubit, numbers, source)
        else:
            factors = () if cheap else self._own_phase(qubit)
            kind = KINDS[self._kind(source)].name if len(numbers) == 1 and not factors else cheap
            row = Row(kind or "merged", qubit, 0, source, rows.PRODUCT, self._run(numbers), factors)
            self._add_mixer(qubit, [row])
        for number in trailing:
            self._add_diagonal(number)

    def _add_parity(self, diagonals: list[int], target: int, control: int) -> None:
        """The parity of a and b is a + b - 2ab."""
        for number in diagonals:
            run = self._run([number])
            if KINDS[self._gates[number][0]].form == Form.DIAGONAL:
                self._multiply(0, (Part.COMMON, run), number)
            for mask in (control, 1 << target):
                self._multiply(mask, (Part.AFTER, run), number)
            for _ in range(2):
                self._multiply(control | 1 << target, (Part.AFTER_CONJUGATE, run), number)

    def _add(self, number: int) -> None:
        kind, target, controls = self._gates[number]
        if not controls and kind != _MATRIX:
            if _MIXES[kind] or (self._open[target] and kind != _GLOBAL):
                self._open[target].append(number)
            else:
                self._add_diagonal(number)
            return
        for qubit in bits_of(controls):
            self._close(qubit)
        before = self._open[target]
        if number in self._parities:
            self._close(target)
            self._add_parity(self._parities[number][:-1], target, controls)
        elif (
            kind == _X
            and self._ahead[number][1]
            and not (self._only_flips(before) or self._cheap_kind(before))
        ):
            # An x is a z between two h, which the runs on either side take in at no cost.
            before.append(HADAMARD)
            self._close(target, True)
            self._multiply(controls | 1 << target, (Part.MINUS_ONE, 0), number, is_sign=True)
            self._open[target] = [HADAMARD]
        elif _MIXES[kind]:
            self._close(target)
            row = Row(KINDS[kind].name, target, controls, number, rows.PRODUCT, self._run([number]))
            self._add_mixer(target, [row])
        else:
            self._close(target)
            self._add_diagonal(number)
