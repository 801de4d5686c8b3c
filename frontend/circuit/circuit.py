"""`Circuit`: a list of gates on numbered qubits."""

from __future__ import annotations

import math
import operator
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from blake3 import blake3

from samebits.frontend.array import Array
from samebits.frontend.circuit import rows
from samebits.frontend.circuit.blocks import BlockMethods, require_closed
from samebits.frontend.circuit.library import STANDARD
from samebits.frontend.circuit.methods import Angle, GateMethods, Qubits
from samebits.frontend.circuit.rows import Row
from samebits.frontend.circuit.storage import Storage, first_dynamic, qubits_of
from samebits.frontend.classical import expressions
from samebits.frontend.classical.expressions import Bits, Expression, Variable
from samebits.frontend.classical.handle import Classical, at_caller
from samebits.frontend.classical.types import BIT, FLOAT
from samebits.frontend.graph import caller
from samebits.ir.errors import BoundsError, QasmError, TraceError
from samebits.ir.float_mode import default_float_mode, default_rounding
from samebits.ir.internals import internal
from samebits.ir.types import C128, COMPLEX, F64


def whole_number(value: Any, what: str, lowest: int = 0, limit: int | None = None) -> int:
    """`value` as an int, from `lowest` up to but not including `limit`."""
    is_row = getattr(value, "ndim", 0) > 0
    is_other = isinstance(value, np.ndarray) and value.dtype.kind not in "iu"
    if isinstance(value, bool) or not hasattr(value, "__index__") or is_row or is_other:
        raise TraceError(f"{what} must be a whole number, got {value!r}", where=caller())
    number = operator.index(value)
    if number < lowest or (limit is not None and number >= limit):
        allowed = f"at least {lowest}" if limit is None else f"from {lowest} to {limit - 1}"
        raise BoundsError(f"{what} must be {allowed}, got {number}", where=caller())
    return number


def _several(value: Any) -> list[Any]:
    if isinstance(value, Classical):
        return (
            list(value) if expressions.extents(expressions.type_of(value.expression)) else [value]
        )
    return list(value) if isinstance(value, Iterable) and getattr(value, "ndim", 1) > 0 else [value]


def as_angle(value: Angle) -> Any:
    if isinstance(value, Classical):
        with at_caller():
            return Classical(expressions.cast(value.expression, FLOAT))
    if isinstance(value, Array | np.ndarray) and value.shape == () and value.dtype not in COMPLEX:
        traced = isinstance(value, Array) and value.node.trace is not None
        return value.astype(F64) if traced else float(value)
    if not isinstance(value, Real):
        shown = f"a {value.node.type}" if isinstance(value, Array) else repr(value)
        raise TraceError(f"an angle must be one real number, got {shown}", where=caller())
    try:
        return float(value)
    except OverflowError:
        return math.inf


@internal("storage", "constant_params")
class Circuit(GateMethods, BlockMethods):
    """
    Gates, measurements and control flow. Qubit 0 is the lowest bit of an amplitude's index.

    >>> len(Circuit(2).h(0).swap(0, 1))
    4
    """

    def __init__(self, num_qubits: int, num_clbits: int = 0):
        self.num_qubits = whole_number(num_qubits, "the number of qubits", lowest=1)
        bits = whole_number(num_clbits, "the number of bits")
        # The classical registers and their widths. Bits are numbered through them in order.
        self.registers: dict[str, int] = {"c": bits} if bits else {}
        self.storage = Storage()
        self._open = []

    @staticmethod
    @default_rounding
    def load(path: str | os.PathLike[str], inputs: Mapping[str, Any] | None = None) -> Circuit:
        """Reads an OpenQASM 2 or 3 file. `inputs` has a value for each `input` that it declares."""
        from samebits.frontend.qasm.reader import read_file

        return read_file(path, inputs)

    @staticmethod
    @default_rounding
    def from_qasm(text: str, inputs: Mapping[str, Any] | None = None) -> Circuit:
        """Like `load`, from the program's text."""
        from samebits.frontend.qasm.reader import read_text

        if isinstance(text, str) and re.fullmatch(r"(?!//)[\w./\\:~-]+\.qasm3?", text):
            message = f"from_qasm takes a program's text, got the file name {text!r}"
            raise QasmError(message, where=caller(), hint="read a file with Circuit.load")
        return read_text(text, inputs=inputs)

    @staticmethod
    @default_rounding
    def from_qiskit(circuit: Any, inputs: Any = None) -> Circuit:
        """
        Converts a `QuantumCircuit`.

        `inputs` maps its parameters and input variables, or their names, to values. It may also be
        a row in the order of `circuit.parameters`. A parameter's value may be traced.
        """
        from samebits.ir.extras import require

        require("qiskit", "qiskit", "Qiskit")
        from samebits.frontend.circuit.qiskit_circuits import convert

        return convert(circuit, inputs)

    @default_rounding
    def to_qasm(self) -> str:
        """OpenQASM 3 that reads back to the same digest."""
        from samebits.frontend.qasm.writer import write

        return write(self)

    @property
    def num_clbits(self) -> int:
        return sum(self.registers.values())

    @property
    def is_dynamic(self) -> bool:
        """Whether it does more than gates, first resets and final measurements, from all zeros."""
        return first_dynamic(self.storage, 0) is not None

    def __len__(self) -> int:
        """The number of gates, after expansion."""
        return len(self.storage)

    def __repr__(self) -> str:
        return f"<Circuit of {self.num_qubits} qubits and {len(self)} gates>"

    def __str__(self) -> str:
        return str(self.draw())

    def draw(
        self, *, width: int | None = None, max_gates: int | None = 500, max_qubits: int | None = 32
    ) -> str:
        """
        The circuit as text, folded at `width` letters or at the terminal's edge.

        It says what the two limits leave out. None lifts a limit.
        """
        from samebits.frontend.circuit.drawing import draw

        return draw(
            self,
            None if width is None else whole_number(width, "width", lowest=20),
            None if max_gates is None else whole_number(max_gates, "max_gates", limit=1 << 63),
            None if max_qubits is None else whole_number(max_qubits, "max_qubits", lowest=1),
        )

    def constant_params(self) -> list[float]:
        require_closed(self)
        if any(isinstance(param, Array) for param in self.storage.params):
            raise TraceError("this circuit has traced angles, with no values", where=caller())
        return self.storage.params

    @default_rounding
    def digest(self) -> str:
        """Covers the gates, angles, measurements and classical program, and no names or lines."""
        storage = self.storage
        if not all(
            isinstance(e.qubit, int) and isinstance(e.bit, int | None) for e in storage.events
        ):
            from samebits.frontend.circuit.encoding import encode

            return blake3(encode(self)).hexdigest()
        events = [event[:4] for event in storage.events]
        head = (self.num_qubits, len(self), list(self.registers.values()), events)
        hasher = blake3(f"samebits circuit 1 {head}".encode())
        hasher.update(storage.kinds.tobytes()).update(storage.targets.tobytes())
        hasher.update(" ".join(map(hex, storage.controls)).encode())
        # Adding zero merges the two zeros, which give the same state.
        return hasher.update((np.array(self.constant_params(), F64) + 0.0).tobytes()).hexdigest()

    def _qubits(self, name: str, qubits: Iterable[Any]) -> list[int]:
        numbers = [whole_number(qubit, "a qubit", limit=self.num_qubits) for qubit in qubits]
        if len(set(numbers)) < len(numbers):
            repeated = next(qubit for qubit in numbers if numbers.count(qubit) > 1)
            raise TraceError(f"{name} needs different qubits, got {repeated} twice", where=caller())
        return numbers

    def _add(self, gates: Iterable[Row]) -> Self:
        place = caller()
        for gate in gates:
            if Classical in map(type, gate.params):
                self.storage.add_gate(gate.kind, qubits_of(gate), gate.params, place)
            else:
                self.storage.add((gate,), place.file, place.line)
        return self

    @default_rounding
    def _named(self, name: str, *args: Any) -> Self:
        gate = STANDARD[name]
        params = [as_angle(arg) for arg in args[: gate.parameters]]
        groups = [_several(arg) for arg in args[gate.parameters :]]
        lengths = {len(group) for group in groups} - {1}
        if len(lengths) > 1:
            raise TraceError(f"{name} got lists of {sorted(lengths)} qubits", where=caller())
        count = lengths.pop() if lengths else 1
        calls = zip(*(group * count if len(group) == 1 else group for group in groups))
        return self._add(
            [r for each in calls for r in gate.rows(*params, *self._qubits(name, each))]
        )

    @default_rounding
    def _controlled(self, name: str, controls: Qubits, target: int, *params: Angle) -> Self:
        *on, target = self._qubits(f"a controlled {name}", [*_several(controls), target])
        return self._add([rows.row(name, target, *map(as_angle, params), on=on)])

    @default_float_mode
    def gate(self, matrix: Any, target: int, controls: Qubits = ()) -> Self:
        """Applies any 2x2 matrix, unitary or not, where all the controls are 1."""
        try:
            entries = np.array(matrix, C128, order="C")
        except (TypeError, ValueError, OverflowError) as error:
            raise TraceError(f"the matrix is not of numbers: {error}", where=caller()) from None
        if entries.shape != (2, 2):
            raise TraceError(f"a gate's matrix is 2x2, got shape {entries.shape}", where=caller())
        return self._controlled("matrix", controls, target, *entries.view(F64).ravel().tolist())

    @default_rounding
    def gphase(self, theta: Angle) -> Self:
        """Multiplies every amplitude by exp(i theta)."""
        return self._add([rows.row("gphase", 0, as_angle(theta))])

    def barrier(self, *qubits: Qubits) -> Self:
        """Does nothing, as gates never move."""
        for group in qubits:
            for qubit in _several(group):
                whole_number(qubit, "a qubit", limit=self.num_qubits)
        return self

    def _bit(self, bit: Any) -> Expression:
        if isinstance(bit, Classical):
            with at_caller():
                target = self._target(bit)
            if expressions.type_of(target) != BIT:
                raise TraceError(f"expected a bit, got {bit!r}", where=caller())
            return target
        if not self.registers:
            hint = "use Circuit(qubits, bits), or measure_all"
            raise TraceError("this circuit has no classical bits", where=caller(), hint=hint)
        return expressions.bits([whole_number(bit, "a bit", limit=self.num_clbits)], single=True)

    def add_register(self, name: str, size: int) -> Classical:
        """Adds classical bits, which get a part of their own in the keys of counts."""
        if not isinstance(name, str) or name in self.registers:
            raise TraceError(f"a register needs a new name, got {name!r}", where=caller())
        self.registers[name] = whole_number(size, "a register's size", lowest=1)
        return self.cregs[-1]

    def measure(self, qubit: Qubits, cbit: Any) -> Self:
        """Measures a qubit into a bit, or several into as many."""
        qubits = self._qubits("measure", _several(qubit))
        bits = [self._bit(bit) for bit in _several(cbit)]
        if len(bits) != len(qubits):
            raise TraceError(
                f"cannot measure {len(qubits)} qubits into {len(bits)} bits", where=caller()
            )
        for source, destination in zip(qubits, bits):
            self.storage.add_event("measurement", source, destination, caller())
        return self

    def measure_all(self) -> Self:
        """Measures every qubit, into a new register."""
        first, name = self.num_clbits, "meas"
        while name in self.registers:
            name += "_"
        self.registers[name] = self.num_qubits
        return self.measure(range(self.num_qubits), range(first, self.num_clbits))

    def reset(self, qubit: Qubits) -> Self:
        """Measures, and flips a qubit that gave 1."""
        for number in self._qubits("reset", _several(qubit)):
            self.storage.add_event("reset", number, None, caller())
        return self

    def _empty_copy(self) -> Circuit:
        copy = Circuit(self.num_qubits)
        copy.registers = dict(self.registers)
        return copy

    def _extend(self, other: Circuit, qubits: Sequence[int], bits: Sequence[int]) -> None:
        require_closed(other)

        def moved(leaf: Variable | Bits) -> Expression:
            if isinstance(leaf, Variable):
                return leaf
            return Bits(tuple(bits[member] for member in leaf.members), leaf.type)

        self.storage.extend(other.storage, qubits, moved)

    def copy(self) -> Circuit:
        copy = self._empty_copy()
        copy._extend(self, range(self.num_qubits), range(self.num_clbits))
        return copy

    def compose(
        self,
        other: Circuit,
        qubits: Qubits | None = None,
        clbits: int | Sequence[int] | None = None,
        *,
        inplace: bool = False,
    ) -> Circuit:
        """This circuit, then `other` with its qubit k on `qubits[k]`. New, unless `inplace`."""
        if not isinstance(other, Circuit):
            raise TraceError(f"compose takes a Circuit, got {other!r}", where=caller())
        qubit_map = self._qubits(
            "compose", _several(range(other.num_qubits) if qubits is None else qubits)
        )
        # A circuit with no bits of its own takes over the other's.
        registers = self.registers or dict(other.registers)
        wanted = _several(range(other.num_clbits) if clbits is None else clbits)
        bit_map = [whole_number(bit, "a bit", limit=sum(registers.values())) for bit in wanted]
        if (len(qubit_map), len(bit_map)) != (other.num_qubits, other.num_clbits):
            raise TraceError(
                f"the other circuit has {other.num_qubits} qubits and {other.num_clbits} bits, "
                f"but {len(qubit_map)} and {len(bit_map)} were named",
                where=caller(),
            )
        if len(set(bit_map)) < len(bit_map):
            raise TraceError(f"compose needs different bits, got {bit_map}", where=caller())
        result = self if inplace else self.copy()
        result.registers = dict(registers)
        result._extend(other, qubit_map, bit_map)
        return result

    def _unitary_items(self, wanted: str) -> list[tuple[Any, Any]]:
        if self.storage.events:
            first = self.storage.events[0]
            name = "classical program" if first.qubit is None else first.name
            raise TraceError(f"a circuit with a {name} has no {wanted}", where=caller())
        return list(self.storage.in_order())

    @default_float_mode
    def inverse(self) -> Circuit:
        """The gates in reverse, each as its conjugate transpose."""
        result = self._empty_copy()
        for gate, place in reversed(self._unitary_items("inverse")):
            result.storage.add(rows.inverse([gate]), place.file, place.line)
        return result

    @default_float_mode
    def control(self, num_ctrl_qubits: int = 1) -> Circuit:
        """A wider circuit, which applies this one where its first qubits are all 1."""
        count = whole_number(num_ctrl_qubits, "the number of controls", lowest=1)
        result = Circuit(self.num_qubits + count)
        for gate, place in self._unitary_items("controlled form"):
            moved = gate._replace(target=gate.target + count, controls=gate.controls << count)
            result.storage.add(rows.controlled([moved], range(count)), place.file, place.line)
        return result
