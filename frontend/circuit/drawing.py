"""Draws a circuit as text: a wire for each qubit, and time from left to right."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.drawing_symbols import Namer, Symbol, clipped, symbols

_WIRE, _LINK, _CROSSING, _FOLD = "─", "│", "┼", "»"
# What a block's edge, and any other statement, look like on a wire and between two.
_EDGE, _STATEMENT = "╫║", "┊┊"
_ASCII = str.maketrans("─│┼»●╳╫║┊→…", "-|+>*x##:>~")


class Drawing(str):
    """Text that a prompt or a notebook shows as it is, with no quotes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


@dataclass
class _Column:
    """`cells` go by line: a wire has an even one, and the gap below it the next."""

    cells: dict[int, str] = field(default_factory=dict)
    heading: str = ""


def _across(symbol: Symbol, lines: int) -> _Column:
    marks = _EDGE if symbol.is_edge else _STATEMENT
    return _Column({line: marks[line % 2] for line in range(lines)}, symbol.heading)


def _cells(symbol: Symbol, wires: dict[int, int]) -> dict[int, str]:
    """A link to a qubit that has no wire hangs below the last one."""
    labels = {2 * wires[q]: label for q, label in symbol.labels.items() if q in wires}
    if not labels:
        return {}
    last = max(labels) if len(labels) == len(symbol.labels) else 2 * len(wires) - 1
    links = {line: _LINK if line % 2 else _CROSSING for line in range(min(labels), last + 1)}
    return links | labels


def _columns(found: Sequence[Symbol], wires: dict[int, int]) -> list[_Column]:
    """Each symbol lies as far left as it can, after all that share its lines or its bit."""
    columns: list[_Column] = []
    free: dict[Any, int] = {}
    floor = 0
    for symbol in found:
        if symbol.heading:
            columns.append(_across(symbol, 2 * len(wires) - 1))
            floor = len(columns)
        elif cells := _cells(symbol, wires):
            used = [*cells, *([] if symbol.bit is None else [("bit", symbol.bit)])]
            place = max(floor, *(free.get(key, 0) for key in used))
            place = len(columns) if symbol.stands_alone else place
            columns += [_Column()] * (place == len(columns))
            columns[place].cells.update(cells)
            free.update(dict.fromkeys(used, place + 1))
            floor = len(columns) if symbol.stands_alone else floor
    return columns


def _folded(columns: Sequence[_Column], names: Sequence[str], width: int) -> Iterator[list[str]]:
    """Pages of at most `width` letters. A heading may hang over the gates that follow it."""
    margin = max(map(len, names)) + 1
    start = [text for name in names for text in (f"{name:{margin}}{_WIRE}", " " * (margin + 1))]
    fills = [_WIRE, " "] * len(names)
    room = max(width - margin - 3, 2)
    heading, lines = "", start
    for column in columns:
        cells = {line: clipped(text, room) for line, text in column.cells.items()}
        title, size = clipped(column.heading, room), max(map(len, cells.values()))
        x = max(len(lines[0]), len(heading) + 2 if title else 0)
        if lines is not start and x + max(size, len(title)) + 2 > width:
            yield [heading, *(line + _FOLD * (fill == _WIRE) for line, fill in zip(lines, fills))]
            heading, lines, x = "", start, margin + 1
        heading = heading.ljust(x) + title if title else heading
        lines = [
            line.ljust(x, fill) + _centred(cells.get(number, ""), size, fill) + fill
            for number, (line, fill) in enumerate(zip(lines, fills))
        ]
    yield [heading, *lines]


def _centred(text: str, size: int, fill: str) -> str:
    """Every text's middle letter falls in one place, so that links meet their gates."""
    return (fill * ((size - 1) // 2 - (len(text) - 1) // 2) + text).ljust(size, fill)


def _for_output(text: str) -> str:
    try:
        text.encode(getattr(sys.stdout, "encoding", None) or "utf-8")
    except (UnicodeError, LookupError):
        return text.translate(_ASCII).encode("ascii", "replace").decode()
    return text


def draw(
    circuit: Circuit, width: int | None, max_gates: int | None, max_qubits: int | None
) -> Drawing:
    width = width or shutil.get_terminal_size((100, 24)).columns
    namer = Namer(circuit)
    found, left_out = symbols(circuit, namer, max_gates)
    notes = [f"… and {left_out:,} more gates and statements; see max_gates"] * bool(left_out)
    qubits: Sequence[int] = range(circuit.num_qubits)
    if max_qubits is not None and circuit.num_qubits > max_qubits:
        used = sorted({qubit for symbol in found for qubit in symbol.labels}) or [0]
        qubits = used[:max_qubits]
        idle = "" if used[max_qubits:] else ", idle here"
        notes.append(
            f"… and {circuit.num_qubits - len(qubits):,} more qubits{idle}; see max_qubits"
        )
    columns = _columns(found, {qubit: wire for wire, qubit in enumerate(qubits)})
    pages = _folded(columns, [f"q{qubit}:" for qubit in qubits], width)
    parts = ["\n".join(line.rstrip() for line in page).strip("\n") for page in pages]
    footer = "\n".join([*(clipped(line, width) for line in namer.legend()), *notes])
    return Drawing(_for_output("\n\n".join(filter(None, [*parts, footer]))))
