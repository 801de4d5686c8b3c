"""A circuit's gates and measurements, in columns that grow."""

from array import array
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from samebits.frontend.circuit.rows import Row
from samebits.ir.errors import Place, UnsupportedError
from samebits.ir.gates import CODES, KINDS
from samebits.ir.table import GateTable
from samebits.ir.types import I64, U8, Data

_PARAMETER_COUNTS = np.array([kind.parameters for kind in KINDS], I64)


class Event(NamedTuple):
    """A measurement into `bit`, or with no bit a reset. It comes before gate number `position`."""

    name: str
    position: int
    qubit: int
    bit: int | None
    place: Place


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

    def add_columns(self, rows: list[Row], params: list[float], file: str, lines: Data) -> None:
        """Like `add`, for many lines at once. `params` takes the place of the rows' own."""
        self.kinds.extend(map(itemgetter(0), rows))
        self.targets.extend(map(itemgetter(1), rows))
        self.controls += map(itemgetter(2), rows)
        self.params += params
        origins = self.files.setdefault(file, len(self.files)) << 32 | lines.astype(I64)
        self.origins.frombytes(origins.tobytes())

    def add_event(self, name: str, qubit: int, bit: int | None, place: Place) -> None:
        self.events.append(Event(name, len(self), qubit, bit, place))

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


def require_static(storage: Storage, gates: GateTable, initial: int | None) -> None:
    """
    Refuses a measurement that is not final, and a reset that cannot be dropped.

    A reset is dropped if nothing has touched its qubit, and `initial` has that qubit at 0.
    """
    touched = np.where(
        gates.kinds == CODES["gphase"], 0, gates.controls | 1 << gates.targets.astype(I64)
    )
    before = np.bitwise_or.accumulate(np.append(0, touched))
    after = np.bitwise_or.accumulate(np.append(touched, 0)[::-1])[::-1]
    measured: dict[int, Event] = {}
    writers: dict[int, Event] = {}
    for event in storage.events:
        if event.name == "reset":
            dirty = initial is None or (initial | int(before[event.position])) >> event.qubit & 1
            problem = event if dirty or event.qubit in measured else None
        else:
            problem = event if int(after[event.position]) >> event.qubit & 1 else None
            problem = problem or measured.get(event.qubit)
            measured[event.qubit] = event
            if event.bit is not None:
                problem = problem or writers.get(event.bit)
                writers[event.bit] = event
        if problem:
            raise UnsupportedError(
                f"this {problem.name} is in the middle of the circuit, "
                "and dynamic circuits are not supported",
                where=problem.place,
                hint="measure each qubit once, after its last gate, and reset only unused qubits",
            )
