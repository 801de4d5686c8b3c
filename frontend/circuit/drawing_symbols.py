"""What stands for each gate, measurement and statement in a drawing."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import islice
from typing import Any, NamedTuple

from samebits.frontend.array import Array
from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.rows import Row, row
from samebits.frontend.circuit.storage import Event, qubits_of, target_of
from samebits.frontend.qasm.expression_writer import ExpressionWriter
from samebits.ir.gates import KINDS

_CONTROL, _SWAP = "●", "╳"


class Symbol(NamedTuple):
    """
    A label on each of some qubits, or a `heading` over a line across all wires.

    One that `stands_alone` reads bits or variables, so nothing may pass it.
    """

    labels: dict[int, str]
    heading: str = ""
    is_edge: bool = False
    bit: int | None = None
    stands_alone: bool = False


def clipped(text: str, length: int) -> str:
    """Names are users' text, and must not steer the terminal."""
    text = text if len(text) <= length else text[: length - 1] + "…"
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def _angle(value: float) -> str:
    """
    >>> [_angle(value) for value in (math.pi, -3 * math.pi / 4, 0.0, 1 / 3)]
    ['pi', '-3pi/4', '0', '0.3333']
    """
    if 0 < abs(value) < 100:
        turns = Fraction(value / math.pi).limit_denominator(1024)
        if math.isclose(turns * math.pi, value, rel_tol=1e-14):
            factor = {1: "", -1: "-"}.get(turns.numerator, str(turns.numerator))
            return f"{factor}pi" + f"/{turns.denominator}" * (turns.denominator > 1)
    return f"{value:.4g}"


def _entry(re: float, im: float) -> str:
    return f"{re:.4g}{im:+.4g}j" if re and im else f"{im:.4g}j" if im else f"{re + 0.0:.4g}"


class Namer:
    """Spells values as OpenQASM does, and names the matrices and variables that it meets."""

    def __init__(self, circuit: Circuit):
        taken = set(circuit.registers)

        def unused(name: str) -> str:
            while name in taken:
                name += "_"
            return name

        self.writer = ExpressionWriter(circuit.num_qubits, circuit.registers, unused)
        self._matrices: dict[str, str] = {}

    def _parameter(self, value: Any) -> str:
        if isinstance(value, Array):
            return "?"
        return _angle(value) if isinstance(value, float) else self.writer.of(value)

    def gate(self, kind: int, params: Sequence[Any]) -> str:
        name = KINDS[kind].name
        if name == "matrix":
            entries = "[[{}, {}], [{}, {}]]".format(*map(_entry, params[::2], params[1::2]))
            return self._matrices.setdefault(entries, f"matrix{len(self._matrices)}")
        return f"{name.upper()}({','.join(map(self._parameter, params))})".removesuffix("()")

    def legend(self) -> list[str]:
        declared = [text.rpartition("\n")[2].rstrip(";") for text in self.writer.declarations]
        return [*(f"{name} = {entries}" for entries, name in self._matrices.items()), *declared]


def _gate(kind: int, qubits: Sequence[Any], params: Sequence[Any], namer: Namer) -> Symbol:
    label = namer.gate(kind, params)
    if qubits and all(isinstance(qubit, int) for qubit in qubits):
        return Symbol(dict.fromkeys(qubits[:-1], _CONTROL) | {qubits[-1]: label})
    operands = ", ".join(map(namer.writer.qubit, qubits))
    return Symbol({}, f"{'C' * len(qubits[:-1])}{label} {operands}".rstrip())


def _on_a_qubit(event: Event, namer: Namer) -> Symbol:
    label = "|0>" if event.name == "reset" else "M"
    goal = "" if event.bit is None else f"→{namer.writer.of(target_of(event))}"
    if not isinstance(event.qubit, int):
        return Symbol({}, f"{label} {namer.writer.qubit(event.qubit)}{goal}")
    if isinstance(event.bit, int | None):
        return Symbol({event.qubit: label + goal}, bit=event.bit)
    return Symbol({event.qubit: label + goal}, stands_alone=True)


def _event(event: Event, namer: Namer, blocks: list[str]) -> Symbol:
    """`blocks` has the kinds of those that are open."""
    if event.name == "gate":
        kind, qubits, params = event.operands
        return _gate(kind, qubits, params, namer)._replace(stands_alone=True)
    if event.qubit is not None:
        return _on_a_qubit(event, namer)
    if event.name == "close":
        return Symbol({}, f"end {blocks.pop()}", is_edge=True)
    operands = " = ".join(map(namer.writer.of, event.operands))
    if event.name in ("if", "while"):
        blocks.append(event.name)
    if event.name in ("if", "elif", "else", "while"):
        return Symbol({}, f"{event.name} {operands}".rstrip(), is_edge=True)
    return Symbol({}, operands or event.name.replace("end", "end shot"))


def _swapped(items: Sequence[Row | Event]) -> list[int] | None:
    """The two qubits, if these are the three `cx` that a swap is."""
    if isinstance(items[0], Row) and len(qubits := qubits_of(items[0])) == 2:
        a, b = qubits
        if list(items) == [row("x", b, on=[a]), row("x", a, on=[b]), row("x", b, on=[a])]:
            return qubits
    return None


def _each(items: Sequence[Row | Event], namer: Namer) -> Iterator[Symbol]:
    blocks: list[str] = []
    position = 0
    while position < len(items):
        item, pair = items[position], _swapped(items[position : position + 3])
        position += 3 if pair else 1
        if pair:
            yield Symbol(dict.fromkeys(pair, _SWAP))
        elif isinstance(item, Row):
            yield _gate(item.kind, qubits_of(item), item.params, namer)
        else:
            yield _event(item, namer, blocks)


def symbols(circuit: Circuit, namer: Namer, most: int | None) -> tuple[list[Symbol], int]:
    """Those of the first gates and events, and the number of the others."""
    storage = circuit.storage
    items = [item for item, _ in islice(storage.in_order(), most)]
    return list(_each(items, namer)), len(storage) + len(storage.events) - len(items)
