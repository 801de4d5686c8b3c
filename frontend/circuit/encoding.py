"""
A circuit's whole meaning as bytes, with no names, files or lines. docs/dynamic.md gives the layout.

Signatures cover these bytes, so version 1 never changes.
"""

import struct
from typing import Any

import numpy as np

from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.classical.expressions import (
    Bits,
    Constant,
    Index,
    Operation,
    Pick,
    Variable,
)
from samebits.frontend.classical.recursion import with_room
from samebits.frontend.classical.types import Type
from samebits.ir.float_mode import default_float_mode
from samebits.ir.types import F64, canonical

HEADER = b"samebits circuit encoding 1\n"


def _sized(tag: bytes, data: bytes) -> bytes:
    return tag + struct.pack("<Q", len(data)) + data


class _Encoder:
    def __init__(self) -> None:
        self._numbers: dict[Variable, int] = {}

    def _fields(self, item: Any) -> tuple[Any, ...]:
        if isinstance(item, Type):
            return item.name, item.width, item.shape
        if isinstance(item, complex):
            return item.real, item.imag
        if isinstance(item, Constant):
            return "constant", item.type, item.value
        if isinstance(item, Variable):
            return "variable", item.type, self._numbers.setdefault(item, len(self._numbers))
        if isinstance(item, Bits):
            return "bits", item.type, item.members
        if isinstance(item, Index):
            return "index", item.type, item.base, item.keys
        if isinstance(item, Operation):
            return "operation", item.type, item.op, item.args
        if isinstance(item, Pick):
            return "pick", item.members, item.index
        return tuple(item)

    def encode(self, item: Any) -> bytes:
        if item is None:
            return _sized(b"n", b"")
        if isinstance(item, bool):
            return _sized(b"b", bytes([item]))
        if isinstance(item, int):
            return _sized(b"i", format(item, "x").encode())
        if isinstance(item, float):
            return _sized(b"f", canonical(np.array([item], F64)).astype("<f8").tobytes())
        if isinstance(item, str):
            return _sized(b"s", item.encode())
        if isinstance(item, bytes):
            return _sized(b"r", item)
        return _sized(b"l", b"".join(map(self.encode, self._fields(item))))


@default_float_mode
@with_room
def encode(circuit: Circuit) -> bytes:
    storage = circuit.storage
    # Adding zero merges the two zeros, which give the same state.
    params = canonical(np.array(circuit.constant_params(), F64) + 0.0)
    fields = (
        circuit.num_qubits,
        tuple(circuit.registers.values()),
        storage.kinds.tobytes(),
        np.array(storage.targets, "<i8").tobytes(),
        " ".join([format(mask, "x") for mask in storage.controls]),
        params.astype("<f8").tobytes(),
        [(e.name, e.position, e.qubit, e.bit, e.operands) for e in storage.events],
    )
    return HEADER + _Encoder().encode(fields)
