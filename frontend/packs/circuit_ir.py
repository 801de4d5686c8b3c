"""
A circuit's IR in a pack: the bytes of `circuit.encoding`, whose version 1 never changes.

Those bytes have no names or lines, so the pack keeps these beside them, for error messages.
"""

import json
import math
import struct
from array import array
from collections.abc import Iterator
from typing import Any

import numpy as np

from samebits.frontend.circuit import encoding
from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.storage import Event, Storage
from samebits.frontend.classical import expressions
from samebits.frontend.classical.expressions import Bits, Constant, Index, Operation, Pick, Variable
from samebits.frontend.classical.recursion import with_room
from samebits.frontend.classical.types import Type
from samebits.frontend.packs.listings import (
    read_origins,
    read_place,
    short_name,
    shown_name,
    spell_place,
)
from samebits.ir.errors import TraceError
from samebits.ir.gates import KINDS
from samebits.ir.table import MAX_QUBITS, GateTable
from samebits.runtime.allowance import allowed, or_raise
from samebits.runtime.packs.container import Members

_HEAD = struct.Struct("<cQ")
_DEPTHS = {"if": 1, "while": 1, "close": -1}
_INSIDE = ("elif", "else", "close", "break", "continue")
_OTHERS = ("measurement", "reset", "gate", "assign", "end")


def spell_circuit(circuit: Circuit, members: Members) -> dict[str, str]:
    storage = circuit.storage
    names = {
        "registers": list(circuit.registers),
        "files": list(map(short_name, storage.files)),
        "origins": members.add(np.array(storage.origins, "<i8").tobytes()),
        "places": [spell_place(event.place) for event in storage.events],
    }
    text = json.dumps(names, separators=(",", ":")).encode()
    return {"member": members.add(encoding.encode(circuit)), "names": members.add(text)}


def _items(data: memoryview) -> Iterator[Any]:
    start = 0
    while start < len(data):
        tag, length = _HEAD.unpack_from(data, start)
        body, start = data[start + _HEAD.size :][:length], start + _HEAD.size + length
        if tag == b"l":
            yield tuple(_items(body))
        elif tag in b"is":
            yield int(bytes(body), 16) if tag == b"i" else str(body, "utf-8")
        elif tag == b"f":
            yield struct.unpack("<d", body)[0]
        else:
            yield None if tag == b"n" else bool(body[0]) if tag == b"b" else bytes(body)


def _require_allowed(count: int, limit: str, what: str) -> None:
    if count > (most := getattr(allowed(), limit)):
        hint = or_raise(limit, "pack a smaller circuit")
        raise TraceError(f"the circuit has over {most:,} {what}", hint=hint)


def _type(fields: Any) -> Type:
    kind = Type(*fields)
    _require_allowed(kind.bits, "width", "bits in one value")
    _require_allowed(math.prod(kind.shape), "elements", "elements in one array")
    return kind


def _constant(value: Any, kind: Type) -> Any:
    if kind.shape:
        return tuple(_constant(item, kind.item) for item in value)
    return complex(*value) if kind.name == "complex" else value


class _Expressions:
    """An expression is a tuple that starts with its kind. Any other tuple holds expressions."""

    def __init__(self, qubits: int, bits: int):
        self._qubits, self._bits, self._variables = qubits, bits, dict[int, Variable]()

    def _among(self, members: Any, count: int) -> tuple[int, ...]:
        if not all(type(member) is int and 0 <= member < count for member in members):
            raise ValueError("it names a qubit or a bit that does not exist")
        return tuple(members)

    def read(self, item: Any) -> Any:
        match item:
            case ("constant", kind, value):
                return Constant(_constant(value, _type(kind)), _type(kind))
            case ("variable", kind, number):
                return self._variables.setdefault(number, Variable(_type(kind)))
            case ("bits", kind, members):
                return Bits(self._among(members, self._bits), _type(kind))
            case ("index", kind, base, keys):
                return Index(self.read(base), self.read(keys), _type(kind))
            case ("operation", kind, op, args):
                return Operation(op, self.read(args), _type(kind))
            case ("pick", members, index):
                return Pick(self._among(members, self._qubits), self.read(index))
            case tuple():
                return tuple(map(self.read, item))
            case None | int() | float():
                return item
        raise ValueError("it has an unknown kind of expression")

    def event(self, fields: Any, place: Any) -> Event:
        name, position, qubit, bit, operands = fields
        qubit, bit, operands = self.read((qubit, bit, operands))
        chosen = operands[1] if name == "gate" else [qubit] * (name in ("measurement", "reset"))
        self._among([one for one in chosen if not isinstance(one, Pick)], self._qubits)
        self._among([bit] * isinstance(bit, int), self._bits)
        # Folding them afresh checks their types.
        expressions.substitute((qubit, bit, operands), lambda leaf: leaf)
        if name not in (*_DEPTHS, *_INSIDE, *_OTHERS) or (where := read_place(place)) is None:
            raise ValueError("it has an unknown kind of statement")
        return Event(name, position, qubit, bit, where, operands)


def _require_sound(storage: Storage, qubits: int) -> None:
    # The table's bytes would wrap a large target.
    if len({len(storage), len(storage.targets), len(storage.controls)}) > 1 or not (
        0 <= min(storage.targets, default=0) <= max(storage.targets, default=0) < qubits
    ):
        raise ValueError("its columns of gates do not fit")
    GateTable.from_bytes(storage.table(qubits).to_bytes())
    counts = np.array([kind.parameters for kind in KINDS])
    if len(storage.params) != counts[np.array(storage.kinds, np.intp)].sum():
        raise ValueError("its angles do not fit its gates")
    blocks, done = list[str](), 0
    for event in storage.events:
        is_placed = event.name not in _INSIDE or (
            "while" in blocks if event.name in _INSIDE[3:] else blocks
        )
        if not (
            is_placed and type(event.position) is int and done <= event.position <= len(storage)
        ):
            raise ValueError("its statements are out of order")
        done, step = event.position, _DEPTHS.get(event.name, 0)
        blocks = blocks[:-1] if step < 0 else blocks + [event.name] * step
    if blocks:
        raise ValueError("a block is never closed")


@with_room
def read_circuit(ir: dict[str, Any], members: Members) -> Circuit:
    data, names = members[ir["member"]], json.loads(members[ir["names"]])
    if not data.startswith(encoding.HEADER):
        raise ValueError("its circuit is in an unknown encoding")
    (fields,) = _items(memoryview(data)[len(encoding.HEADER) :])
    qubits, widths, kinds, targets, controls, params, events = fields
    if qubits > MAX_QUBITS or min(widths, default=1) < 1:
        raise ValueError("it has too many qubits, or an empty register")
    _require_allowed(sum(widths), "width", "bits")
    _require_allowed(len(kinds), "gates", "gates")
    circuit = Circuit(qubits)
    circuit.registers = dict(zip(map(str, names["registers"]), widths, strict=True))
    storage, reader = circuit.storage, _Expressions(qubits, sum(widths))
    storage.kinds = array("B", kinds)
    storage.targets = array("q", np.frombuffer(targets, "<i8").tolist())
    storage.controls = [int(mask, 16) for mask in controls.split()]
    storage.params = np.frombuffer(params, "<f8").tolist()
    origins = read_origins(names["origins"], len(storage), len(names["files"]), members)
    # Files of two folders may have one name.
    numbers = [
        storage.files.setdefault(shown_name(file), len(storage.files)) for file in names["files"]
    ]
    origins = np.array(numbers, np.int64)[origins >> 32] << 32 | origins & 0xFFFFFFFF
    storage.origins = array("q", origins.tolist())
    storage.events = [reader.event(*pair) for pair in zip(events, names["places"], strict=True)]
    _require_sound(storage, qubits)
    return circuit
