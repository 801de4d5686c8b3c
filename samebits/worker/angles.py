"""
Gives a circuit new values of its float64 inputs, without reading its text again.

The text is read once with those inputs left to the shots. That serves only if they then reach
nothing but angles, through + - * and /, which the reader and a shot compute with one function.
"""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.storage import Event, Storage, row_on
from samebits.frontend.classical.expressions import Index, Operation, Variable
from samebits.frontend.classical.memory import Memory
from samebits.frontend.classical.types import FLOAT, Type
from samebits.frontend.qasm.inputs import Open
from samebits.ir.errors import Error
from samebits.ir.types import F64
from samebits.worker.protocol import Fields

_EXACT = ("+", "-", "*", "/", "neg")


def _is_plain(node: Any) -> bool:
    if isinstance(node, Operation):
        return node.type == FLOAT and node.op in _EXACT and all(map(_is_plain, node.args))
    if isinstance(node, Index):
        return all(type(key) is int for key in node.keys) and _is_plain(node.base)
    if isinstance(node, Variable):
        return node.type._replace(shape=()) == FLOAT
    return type(node) in (int, float)


def _is_plain_event(event: Event) -> bool:
    if event.name == "gate":
        _, qubits, angles = event.operands
        return all(type(qubit) is int for qubit in qubits) and all(map(_is_plain, angles))
    if event.name == "assign":
        return isinstance(event.operands[0], Variable) and all(map(_is_plain, event.operands))
    return type(event.qubit) is int and isinstance(event.bit, int | None)


def _floats(given: Any, kind: Type) -> Any:
    """Raises ValueError for all that takes the reader to judge."""
    if kind.shape and type(given) is list and len(given) == kind.shape[0]:
        return tuple(_floats(item, kind.item) for item in given)
    if kind.shape or type(given) not in (int, float):
        raise ValueError
    return float(given)


def _bits(params: list[float]) -> bytes:
    return np.array(params, F64).tobytes()


class _AnyInputs(dict[str, Open]):
    """It has each input that the reader asks for."""

    def __bool__(self) -> bool:
        return True

    def __contains__(self, name: object) -> bool:
        return True

    def __missing__(self, name: str) -> Open:
        return self.setdefault(name, Open(1))


def stand_ins(read: Callable[[Fields], Circuit]) -> Fields:
    """Ones for the program's inputs. The code for these serves all angles."""
    asked = _AnyInputs()
    with contextlib.suppress(Error):
        read(asked)
    return {
        name: np.ones(one.variable.type.shape).tolist() if one.variable else one.value
        for name, one in asked.items()
    }


class Angles:
    def __init__(self, opened: Circuit, inputs: dict[str, Open]):
        self._names = inputs.keys()
        self._variables = {name: one.variable for name, one in inputs.items() if one.variable}
        self._fixed = {name: repr(one.value) for name, one in inputs.items() if not one.variable}
        # Assignments as their target and value, and angles as their slot and value.
        self._steps: list[tuple[Any, Any]] = []
        self._gates = gates = Storage()
        for item, place in opened.storage.in_order():
            if not isinstance(item, Event):
                gates.add([item], place.file, place.line)
            elif item.name == "assign":
                self._steps.append((item.operands[0], item.operands[1]))
            elif item.name == "gate":
                kind, qubits, angles = item.operands
                self._steps += enumerate(angles, len(gates.params))
                gates.add([row_on(kind, qubits, [0.0] * len(angles))], place.file, place.line)

    def __len__(self) -> int:
        return len(self._steps)

    @staticmethod
    def of(read: Callable[[Fields], Circuit], inputs: Fields, circuit: Circuit) -> "Angles | None":
        """`circuit` is what `read` gave for `inputs`. None unless that comes out again."""
        opening = {name: Open(value) for name, value in inputs.items()}
        try:
            opened = read(opening)
            if not all(map(_is_plain_event, opened.storage.events)):
                return None
        except (Error, RecursionError):
            return None
        angles, theirs = Angles(opened, opening), circuit.storage
        ours, params = angles._gates, angles.params(inputs)
        columns = ("kinds", "targets", "controls")
        is_same = all(getattr(ours, name) == getattr(theirs, name) for name in columns)
        is_same = is_same and params is not None and _bits(params) == _bits(theirs.params)
        return angles if is_same and angles._variables else None

    def params(self, inputs: Fields) -> list[float] | None:
        """The circuit's parameters, or None if the text must be read for these inputs."""
        if inputs.keys() != self._names:
            return None
        if any(repr(inputs[name]) != value for name, value in self._fixed.items()):
            return None
        params = self._gates.params.copy()
        try:
            variables = self._variables.items()
            memory = Memory(0, {one: _floats(inputs[name], one.type) for name, one in variables})
            for target, value in self._steps:
                if type(target) is not int:
                    memory.assign(target, value)
                    continue
                params[target] = angle = float(memory.read(value))
                if not math.isfinite(angle):
                    return None
        except (ValueError, OverflowError, RecursionError):
            return None
        return params
