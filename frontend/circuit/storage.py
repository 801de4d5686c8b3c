"""A circuit's gates, in columns that grow, and the events between them."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from operator import itemgetter, or_
from typing import Any, NamedTuple

import numpy as np

from samebits.frontend.circuit.rows import Row
from samebits.frontend.classical import expressions
from samebits.frontend.classical.arithmetic import as_float
from samebits.frontend.classical.expressions import Bits, Expression, Qubit, Variable
from samebits.frontend.classical.handle import Classical, expression_of
from samebits.frontend.classical.recursion import with_room
from samebits.frontend.classical.types import FLOAT
from samebits.ir.errors import Place, UnsupportedError
from samebits.ir.gates import CODES, KINDS
from samebits.ir.table import GateTable
from samebits.ir.types import I64, U8, Data

_PARAMETER_COUNTS = np.array([kind.parameters for kind in KINDS], I64)
_substitute = with_room(expressions.substitute)


class Event(NamedTuple):
    """
    Anything but a fixed gate. It comes before gate number `position`.

    | `name`                                 | Holds                                            |
    | measurement                            | `qubit`, and a `bit`: a number, a target or None |
    | reset                                  | `qubit`                                          |
    | gate, where a shot decides part of it  | operands: kind, controls then target, angles     |
    | assign                                 | operands: target, value                          |
    | if, elif, while                        | operands: condition                              |
    | else, close, break, continue, end      | nothing; `close` ends an `if` or a `while`       |
    """

    name: str
    position: int
    qubit: Any
    bit: Any
    place: Place
    operands: tuple[Any, ...] = ()


class Mark(NamedTuple):
    """How much a storage held at some time."""

    gates: int
    params: int
    events: int


def target_of(event: Event) -> Expression | None:
    """Where a measurement's outcome goes."""
    bit: Expression | None = event.bit
    return expressions.bits([bit], single=True) if isinstance(bit, int) else bit


def qubits_of(gate: Row) -> list[int]:
    """The controls in order, then the target. A global phase has none."""
    if gate.kind == CODES["gphase"]:
        return []
    return [*(q for q in range(gate.controls.bit_length()) if gate.controls >> q & 1), gate.target]


def row_on(kind: int, qubits: Sequence[Any], params: Sequence[Any]) -> Row:
    controls = sum(1 << qubit for qubit in qubits[:-1])
    return Row(kind, qubits[-1] if qubits else 0, controls, tuple(params))


def _real(value: Expression) -> Expression:
    if expressions.is_known(value):
        return as_float(expressions.value_of(value))
    return expressions.cast(value, FLOAT)


class Storage:
    def __init__(self) -> None:
        self.kinds = array("B")
        self.targets = array("q")
        self.controls: list[int] = []
        self.params: list[Any] = []
        self.origins = array("q")
        self.files: dict[str, int] = {}
        self.events: list[Event] = []

    def __len__(self) -> int:
        return len(self.kinds)

    def add(self, rows: Iterable[Row], file: str, line: int) -> None:
        origin = self.files.setdefault(file, len(self.files)) << 32 | line
        for kind, target, controls, params in rows:
            self.kinds.append(kind)
            self.targets.append(target)
            self.controls.append(controls)
            self.params += params
            self.origins.append(origin)

    def add_columns(
        self, rows: list[Row], params: list[float], file: str, lines: list[int]
    ) -> None:
        """Like `add`, for many lines at once. `params` takes the place of the rows' own."""
        self.kinds.extend(map(itemgetter(0), rows))
        self.targets.extend(map(itemgetter(1), rows))
        self.controls += map(itemgetter(2), rows)
        self.params += params
        origins = self.files.setdefault(file, len(self.files)) << 32 | np.array(lines, I64)
        self.origins.frombytes(origins.tobytes())

    def add_gate(
        self, kind: int, qubits: Sequence[Qubit], params: Sequence[Any], place: Place
    ) -> None:
        """Qubits may be picked, and angles `Classical`. If none is, it is an ordinary gate."""
        is_fixed = all(isinstance(qubit, int) for qubit in qubits)
        if not is_fixed or any(isinstance(param, Classical) for param in params):
            params = [_real(expression_of(param)) for param in params]
            if not (is_fixed and all(map(expressions.is_known, params))):
                self.add_statement("gate", place, kind, tuple(qubits), tuple(params))
                return
        self.add([row_on(kind, qubits, params)], place.file, place.line)

    def add_event(self, name: str, qubit: Qubit, bit: Expression | None, place: Place) -> None:
        number = bit.members[0] if isinstance(bit, Bits) else bit
        self.events.append(Event(name, len(self), qubit, number, place))

    def add_statement(self, name: str, place: Place, *operands: Any) -> None:
        self.events.append(Event(name, len(self), None, None, place, operands))

    def mark(self) -> Mark:
        return Mark(len(self), len(self.params), len(self.events))

    def cut(self, mark: Mark) -> "Storage":
        """Removes all that came after the mark, and returns it."""
        tail = Storage()
        for name in ("kinds", "targets", "controls", "origins", "params"):
            column, start = getattr(self, name), mark.params if name == "params" else mark.gates
            setattr(tail, name, column[start:])
            del column[start:]
        tail.files = dict(self.files)
        moved = self.events[mark.events :]
        tail.events = [event._replace(position=event.position - mark.gates) for event in moved]
        del self.events[mark.events :]
        return tail

    def extend(
        self,
        other: "Storage",
        qubits: Sequence[int],
        replace: Callable[[Variable | Bits], Expression],
    ) -> None:
        """Adds the other's contents on these qubits, with its bits and variables replaced."""

        def moved(qubit: Qubit) -> Qubit:
            if isinstance(qubit, int):
                return qubits[qubit]
            index = _substitute(qubit.index, replace)
            return expressions.pick([qubits[member] for member in qubit.members], index)

        for item, place in list(other.in_order()):
            if isinstance(item, Row):
                on = [qubits[qubit] for qubit in qubits_of(item)]
                self.add([row_on(item.kind, on, item.params)], place.file, place.line)
            elif item.name == "gate":
                kind, chosen, params = item.operands
                angles = list(map(Classical, _substitute(params, replace)))
                self.add_gate(kind, list(map(moved, chosen)), angles, place)
            elif item.qubit is not None:
                bit = _substitute(target_of(item), replace)
                self.add_event(item.name, moved(item.qubit), bit, place)
            elif item.name == "assign":
                target, value = _substitute(item.operands, replace)
                self.add_statement("assign", place, target, expressions.stored(value, target.type))
            else:
                operands = _substitute(item.operands, replace)
                self.add_statement(item.name, place, *operands)

    def touched(self, start: int, stop: int) -> int:
        """The mask of the qubits that a range of gates touches."""
        mask, phase = 0, CODES["gphase"]
        part = slice(start, stop)
        for kind, target in set(zip(self.kinds[part], self.targets[part])):
            mask |= (kind != phase) << target
        return reduce(or_, set(self.controls[part]), mask)

    def rows(self) -> Iterator[Row]:
        slot = 0
        for kind, target, controls in zip(self.kinds, self.targets, self.controls):
            start, slot = slot, slot + KINDS[kind].parameters
            yield Row(kind, target, controls, tuple(self.params[start:slot]))

    def in_order(self) -> Iterator[tuple[Row | Event, Place]]:
        events, files = self.events[::-1], list(self.files)
        for position, (gate, origin) in enumerate(zip(self.rows(), self.origins)):
            while events and events[-1].position == position:
                yield events[-1], events.pop().place
            yield gate, Place(files[origin >> 32], origin & 0xFFFFFFFF)
        yield from ((event, event.place) for event in reversed(events))

    def slots(self) -> Data:
        """For each gate, the position of its first parameter."""
        counts = _PARAMETER_COUNTS[np.array(self.kinds, U8)]
        return np.asarray(np.cumsum(counts) - counts)

    def table(self, qubits: int) -> GateTable:
        columns = (
            np.array(self.kinds, U8),
            np.array(self.targets, U8),
            np.array(self.controls, I64),
        )
        return GateTable(qubits, *columns, np.array(self.origins, I64), tuple(self.files))


def first_dynamic(storage: Storage, initial: int | None) -> Event | None:
    """
    The first event found that is neither a final measurement nor a reset that is dropped.

    A reset is dropped if nothing has touched its qubit, and `initial` has that qubit at 0.
    """
    dirty, done, pending = -1 if initial is None else initial, 0, 0
    measured: dict[int, Event] = {}
    writers: dict[int | None, Event] = {}
    for event in (*storage.events, None) if storage.events else ():
        position = len(storage) if event is None else event.position
        touched, done = storage.touched(done, position), position
        dirty |= touched
        if touched & pending:
            return measured[(touched & pending).bit_length() - 1]
        if event is None:
            break
        if not (isinstance(event.qubit, int) and isinstance(event.bit, int | None)):
            return event
        if earlier := measured.get(event.qubit) or writers.get(event.bit):
            return earlier
        if event.name == "measurement":
            measured[event.qubit] = event
            pending |= 1 << event.qubit
            if event.bit is not None:
                writers[event.bit] = event
        elif dirty >> event.qubit & 1:
            return event
    return None


def require_static(storage: Storage, gates: GateTable, initial: int | None) -> None:
    if event := first_dynamic(storage, initial):
        what = {"assign": "assignment", "if": "condition", "while": "loop"}.get(event.name)
        raise UnsupportedError(
            f"this {what or event.name} makes the circuit dynamic, so it has no single state",
            where=event.place,
            hint="sample it, or take the last state of one shot with simulate(c, seed=, shot=)",
        )
