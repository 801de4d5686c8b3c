"""Recipe 1, written from docs/recipes.md and sharing no code with the product."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from fractions import Fraction

DIAGONALS = set("z s sdg t tdg rz p gphase".split())
ROOT = math.sqrt(0.5)


def fma(a, b, c):
    return float(Fraction(a) * Fraction(b) + Fraction(c))


@dataclass(frozen=True)
class Z:
    re: float
    im: float = 0.0

    def __add__(self, other):
        return Z(self.re + other.re, self.im + other.im)

    def __mul__(self, other):
        a, b, c, d = self.re, self.im, other.re, other.im
        return Z(fma(-b, d, a * c), fma(b, c, a * d))

    def __neg__(self):
        return Z(-self.re, -self.im)

    def __abs__(self):
        return math.sqrt(self.re * self.re + self.im * self.im)

    def conj(self):
        return Z(self.re, -self.im)

    def unit(self):
        if self.re * self.re + self.im * self.im < 2.0**-900:
            return ONE
        return Z(self.re / abs(self), self.im / abs(self))


ZERO, ONE = Z(0.0), Z(1.0)
X, H = (ZERO, ONE, ONE, ZERO), (Z(ROOT), Z(ROOT), Z(ROOT), Z(-ROOT))


@dataclass
class Gate:
    kind: str
    target: int
    controls: frozenset
    matrix: tuple
    number: int = 0
    diagonals: list = field(default_factory=list)

    @property
    def qubits(self):
        return self.controls | {self.target}

    @property
    def mixes(self):
        return self.kind not in DIAGONALS and self.kind != "pair"

    @property
    def is_cx(self):
        return self.kind == "x" and len(self.controls) == 1

    @property
    def is_rotation(self):
        return not self.controls and self.mixes and self.kind not in ("x", "y", "matrix")


@dataclass(eq=False)
class Term:
    qubits: frozenset
    after: set
    factors: list = field(default_factory=list)
    only_signs: bool = True


@dataclass(eq=False)
class Mixer:
    target: int
    number: int
    gates: list
    terms: list
    after: set
    scale: Z | None


def tree(items, times=Z.__mul__):
    while len(items) > 1:
        pairs = [times(later, earlier) for earlier, later in zip(items[::2], items[1::2])]
        items = pairs + items[2 * len(pairs) :]
    return items[0]


def matrix_product(x, y):
    return tuple(
        x[row] * y[column] + x[row + 1] * y[column + 2] for row in (0, 2) for column in (0, 1)
    )


def cx(control, target):
    return Gate("x", target, frozenset([control]), X)


def without_swaps(gates, qubits):
    """The swaps that come first, and the other gates."""
    kept, holds, at = [], list(range(qubits)), 0
    while at < len(gates):
        three = gates[at : at + 3]
        a, b = min(three[0].controls, default=0), three[0].target
        if [(g.is_cx, g.qubits, g.target) for g in three] == [(True, {a, b}, t) for t in (b, a, b)]:
            other = {a: b, b: a}
            holds[a], holds[b] = holds[b], holds[a]
            for gate in kept:
                gate.target = other.get(gate.target, gate.target)
                gate.controls = frozenset(other.get(q, q) for q in gate.controls)
            at += 3
        else:
            kept.append(gates[at])
            at += 1
    swaps, now = [], list(range(qubits))
    for p in range(qubits):
        if (r := now.index(holds[p])) != p:
            swaps += [cx(p, r), cx(r, p), cx(p, r)]
            now[p], now[r] = now[r], now[p]
    return swaps, kept


def with_pairs(gates):
    paired, waiting = [], list(gates)
    while waiting:
        paired.append(first := waiting.pop(0))
        inside = []
        for gate in waiting if first.is_cx else ():
            if gate.mixes and gate.target in first.controls:
                break
            if first.target in gate.qubits and (gate.kind != "gphase" or gate.controls):
                inside.append(gate)
                if gate.is_cx and (gate.target, gate.controls) == (first.target, first.controls):
                    first.kind, first.diagonals = "pair", inside[:-1]
                    waiting = [one for one in waiting if all(one is not x for x in inside)]
                if gate.controls or gate.mixes:
                    break
    return paired


class Merging:
    def __init__(self, gates, qubits, is_fixed):
        self.is_fixed, self.mixers, self.terms, self.common = is_fixed, [], {}, []
        self.runs, self.own = defaultdict(list), defaultdict(list)
        for at, gate in enumerate(gates):
            self.later = gates[at + 1 :]
            self.take(gate)
        for qubit in range(qubits):
            self.close(qubit, False)

    def append(self, qubits, factor, is_sign=False):
        if not (qubits := frozenset(qubits)):
            self.common.append(factor)
            return
        if qubits not in self.terms:
            self.terms[qubits] = Term(qubits, {m for m in self.mixers if m.target in qubits})
            for qubit in qubits:
                self.own[qubit].append(self.terms[qubits])
        self.terms[qubits].factors.append(factor)
        self.terms[qubits].only_signs &= is_sign

    def add(self, gate):
        if gate.kind in ("rz", "gphase"):
            self.append(gate.controls, gate.matrix[0])
        if gate.kind != "gphase":
            self.append(gate.qubits, gate.matrix[3] * gate.matrix[0].conj(), gate.kind == "z")

    def remove(self, qubit):
        if term := self.terms.pop(frozenset([qubit]), None):
            self.own[qubit].remove(term)
        return term.factors if term else []

    def mix(self, gates, number, scale=None):
        target, qubits = gates[0].target, gates[0].qubits
        terms = self.own.pop(target, [])
        self.terms = {key: term for key, term in self.terms.items() if target not in key}
        after = {m for m in self.mixers if m.target in qubits or target in m.gates[0].controls}
        after = after.union(*(term.after for term in terms))
        self.mixers.append(Mixer(target, number, gates, terms, after, scale))

    def next_mixing(self, qubit):
        """Whether it is a rotation, and whether no gate with controls comes before it."""
        is_clear = True
        for one in self.later:
            if one.mixes and one.target == qubit:
                return one.is_rotation, is_clear
            is_clear &= not (one.controls and qubit in one.qubits)
        return False, False

    def take(self, gate):
        target, run = gate.target, self.runs[gate.target]
        if not gate.controls and gate.kind != "matrix":
            if gate.mixes or (run and gate.kind != "gphase"):
                run.append(gate)
            else:
                self.add(gate)
            return
        for qubit in sorted(gate.controls):
            self.close(qubit, self.next_mixing(qubit)[0])
        if gate.kind == "x" and self.sort(run) == "dense" and all(self.next_mixing(target)):
            run.append(hadamard := Gate("h", target, frozenset(), H))
            self.close(target, True)
            self.append(gate.qubits, Z(-1.0), True)
            self.runs[target] = [hadamard]
            return
        self.close(target, not gate.mixes and self.next_mixing(target)[0])
        if gate.kind == "pair":
            for one in gate.diagonals:
                if one.kind == "rz":
                    self.common.append(one.matrix[0])
                ratio = one.matrix[3] * one.matrix[0].conj()
                self.append(gate.controls, ratio)
                self.append([target], ratio)
                for _ in range(2):
                    self.append(gate.qubits, ratio.conj())
        elif gate.mixes:
            self.mix([gate], gate.number)
        else:
            self.add(gate)

    @staticmethod
    def rest(run):
        return run[: max((at + 1 for at, gate in enumerate(run) if gate.mixes), default=0)]

    def sort(self, run):
        kinds = {gate.kind for gate in run}
        if kinds <= DIAGONALS | {"x", "y"}:
            return "flips"
        return "cheap" if kinds <= {"x", "z", "h", "ry"} or kinds <= {"z", "y", "rx"} else "dense"

    def close(self, qubit, rotates_next):
        if not (run := self.runs.pop(qubit, None)):
            return
        rest = self.rest(run)
        sort, last = self.sort(rest), max(gate.number for gate in rest)
        a, b, c, d = tree([gate.matrix for gate in rest], matrix_product)

        def gate(*matrix):
            return Gate("matrix", qubit, frozenset(), matrix)

        if sort == "flips":
            if sum(one.mixes for one in rest) % 2:
                self.mix([gate(*X)], rest[0].number)
            if any(one.kind != "x" for one in rest):
                self.common.append(a + b)
                self.append([qubit], (c + d) * (a + b).conj())
        elif rotates_next and (sort == "dense" or frozenset([qubit]) in self.terms):
            turns = abs(a) < abs(b)
            z = tree([*self.remove(qubit), b.unit() * a.unit().conj()])
            scale, lead = a.unit(), gate(ONE, ZERO, ZERO, z)
            if self.is_fixed:
                second = gate(Z(abs(a)), Z(abs(b)), Z(-abs(b)), Z(abs(a)))
            else:
                lesser, greater = sorted([abs(a), abs(b)])
                lead = gate(ZERO, z, ONE, ZERO) if turns else lead
                second = gate(ONE, Z(lesser / greater), Z(-lesser / greater), ONE)
                scale = Z(scale.re * greater, scale.im * greater)
            self.mix([lead, second], last, scale)
            after = c.unit() * a.unit().conj() if turns else d.unit() * b.unit().conj()
            self.append([qubit], -after if turns and self.is_fixed else after)
        else:
            if sort == "dense" and (factors := self.remove(qubit)):
                b, d = b * tree(factors), d * tree(factors)
            self.mix([gate(a, b, c, d)], last)
        for one in run[len(rest) :]:
            self.add(one)


def advance(waiting, qubits):
    """The mixers that are taken, and those that are left."""
    taken, left, count = [], set(waiting), -1
    while count < len(taken):
        count = len(taken)
        for qubit in qubits:
            for mixer in waiting:
                if mixer.target == qubit and mixer in left:
                    if not left.isdisjoint(mixer.after):
                        break
                    taken.append(mixer)
                    left.remove(mixer)
    return taken, [mixer for mixer in waiting if mixer in left]


def blocks(waiting, size, start):
    while waiting:
        qubits = list(start)
        block, waiting = advance(waiting, qubits)
        while len(qubits) < size and waiting:
            ready = [mixer for mixer in waiting if mixer.after.isdisjoint(waiting)]
            best = min(
                ready, key=lambda m: (-len(advance(waiting, [*qubits, m.target])[0]), m.number)
            )
            qubits.append(best.target)
            taken, waiting = advance(waiting, qubits)
            block += taken
        yield block


def rewrite(gates, qubits, format):
    """The new gates. Only their qubits and matrices mean anything."""
    new, gates = without_swaps(gates, qubits)
    gates = [gate for gate in gates if gate.kind != "id"]
    merged = Merging(with_pairs(gates), qubits, format == "q30")
    size, low = (12, 3) if format == "c128" else (13, 4)
    tiles = blocks(merged.mixers, size, range(low)) if qubits > size else [merged.mixers]
    order = [mixer for tile in tiles for block in blocks(tile, 4, []) for mixer in block]
    scaled, done = [mixer for mixer in order if mixer.scale], set()
    each = len(scaled) + 1 if format == "q30" else 64

    def emit_scale(factors):
        if factors:
            new.append(Gate("scale", 0, frozenset(), (tree(factors), ZERO, ZERO, tree(factors))))

    def emit_terms(terms):
        for term in terms:
            if term not in done and not (term.only_signs and len(term.factors) % 2 == 0):
                top, matrix = max(term.qubits), (ONE, ZERO, ZERO, tree(term.factors))
                new.append(Gate("p", top, term.qubits - {top}, matrix))
            done.add(term)

    emit_scale(merged.common + [mixer.scale for mixer in scaled[:each]])
    for mixer in order:
        emit_terms(mixer.terms)
        if mixer in scaled[each::each]:
            emit_scale([one.scale for one in scaled[scaled.index(mixer) :][:each]])
        new += mixer.gates
    emit_terms(merged.terms.values())
    return new
