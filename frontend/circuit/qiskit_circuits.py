"""Converts Qiskit's circuits."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from qiskit import circuit as theirs
from qiskit.circuit import library
from qiskit.quantum_info import Clifford

from samebits.frontend.circuit import rows
from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.library import STANDARD
from samebits.frontend.circuit.qiskit_values import (
    angle_of,
    bind,
    expression_of,
    type_of,
    unsupported,
)
from samebits.frontend.circuit.rows import Row
from samebits.frontend.classical import expressions
from samebits.frontend.classical.expressions import Variable
from samebits.frontend.classical.handle import Classical, at_caller
from samebits.frontend.graph import caller
from samebits.ir.errors import TraceError
from samebits.ir.types import C128, F64, I64

_CLASSES = {name: op.base_class for name, op in library.get_standard_gate_name_mapping().items()}
# Qiskit defines these through linear algebra, whose last bits differ between machines.
_SYNTHESISED = (library.UnitaryGate, library.Isometry, library.UCGate, library.HamiltonianGate)
_DECOMPOSE = (
    "Qiskit's synthesis varies by machine, so decompose it once, as with "
    "transpile(circuit, basis_gates=['u', 'cx']), and save that circuit"
)


def _matrix(entries: Any, target: int, on: Sequence[int] = ()) -> Row:
    words = np.array(entries, C128, order="C").view(F64).ravel().tolist()
    return rows.row("matrix", target, *words, on=on)


def _zeros(controls: Sequence[int], state: int) -> list[int]:
    return [control for k, control in enumerate(controls) if not state >> k & 1]


def _diagonal(entries: Sequence[complex], qubits: Sequence[int]) -> list[Row]:
    target, *controls = qubits
    result = []
    for state, pair in enumerate(zip(entries[::2], entries[1::2])):
        if pair != (1, 1):
            gate = _matrix(np.diag(pair), target, controls)
            result += rows.on_zero([gate], _zeros(controls, state))
    return result


def _permutation(pattern: Sequence[int], qubits: Sequence[int]) -> list[Row]:
    held, result = list(range(len(qubits))), []
    for k, wanted in enumerate(pattern):
        if (source := held.index(wanted)) != k:
            held[k], held[source] = wanted, held[k]
            result += STANDARD["swap"].rows(qubits[k], qubits[source])
    return result


def _commute(operator: Any) -> bool:
    """Whether the Pauli strings of an operator, or of a list of them, all commute."""
    parts = operator if isinstance(operator, list) else [operator]
    paulis = [pauli for part in parts for pauli in getattr(part, "paulis", ())]
    x, z = (np.array([getattr(pauli, name) for pauli in paulis], I64, ndmin=2) for name in "xz")
    return not np.any((x @ z.T + z @ x.T) % 2)


def _leaves(body: Any) -> bool:
    """Whether a loop's body has a break or a continue of that loop."""
    return any(
        item.name in ("break_loop", "continue_loop")
        or (
            item.name in ("if_else", "switch_case", "box")
            and any(map(_leaves, item.operation.blocks))
        )
        for item in body.data
    )


class _Converter:
    def __init__(self, circuit: Circuit, values: dict[Any, Any]):
        self.circuit = circuit
        self.values = values

    def _phase(self, source: Any) -> list[Row]:
        phase = source.global_phase
        is_zero = not getattr(phase, "parameters", None) and phase == 0
        return [] if is_zero else [rows.row("gphase", 0, angle_of(phase, self.values))]

    def _standard(self, name: str, params: Sequence[Any], qubits: Sequence[int]) -> list[Row]:
        angles = [angle_of(param, self.values) for param in params]
        if name == "global_phase":
            return [rows.row("gphase", 0, *angles)]
        return STANDARD[name].rows(*angles, *qubits)

    def _controlled(self, op: Any, qubits: Sequence[int]) -> list[Row] | None:
        """None if the base gate does not tell the whole story, as when there are ancillas."""
        base, count = op.base_gate, op.num_ctrl_qubits
        if count + base.num_qubits != len(qubits):
            return None
        if isinstance(base, library.UGate) and len(op.params) == 4:
            closed = count - 1
            gates = self._standard("cu", op.params, qubits[closed:])
        elif type(op) is theirs.ControlledGate and self._is_stale(base):
            return None
        else:
            closed, gates = count, self.gate(base, qubits[count:])
        gates = rows.controlled(gates, qubits[:closed]) if closed else gates
        return rows.on_zero(gates, _zeros(qubits[:count], op.ctrl_state))

    def _is_stale(self, base: Any) -> bool:
        """Qiskit's `assign_parameters` passes over the definition of a controlled gate's base."""
        definition = getattr(base, "_definition", None)
        return definition is not None and any(p not in self.values for p in definition.parameters)

    def _annotated(self, base: Any, modifiers: Sequence[Any], qubits: Sequence[int]) -> list[Row]:
        if not modifiers:
            return self.gate(base, qubits)
        last = modifiers[-1]
        count = getattr(last, "num_ctrl_qubits", 0)
        gates = self._annotated(base, modifiers[:-1], qubits[count:])
        if isinstance(last, theirs.ControlModifier):
            gates = rows.controlled(gates, qubits[:count]) if count else gates
            return rows.on_zero(gates, _zeros(qubits[:count], last.ctrl_state))
        power = angle_of(getattr(last, "power", -1), self.values)
        if isinstance(power, float) and power.is_integer():
            return (gates if power >= 0 else rows.inverse(gates)) * abs(int(power))
        numbers = (power, *(param for gate in gates for param in gate.params))
        if len(qubits) > 1 or not all(isinstance(number, float) for number in numbers):
            what = "a fractional power of a gate with several qubits or a traced angle"
            raise unsupported(what, _DECOMPOSE)
        return [rows.fractional_power(gates, qubits[0], power)]

    def _definition(self, op: Any) -> Any:
        is_prepared = isinstance(op, library.StatePreparation) and len(op.params) > 2
        if isinstance(op, _SYNTHESISED) or (is_prepared and not isinstance(op.params[0], str)):
            raise unsupported(f"a {op.name} on {op.num_qubits} qubits", _DECOMPOSE)
        if isinstance(op, Clifford):
            return op.to_circuit()
        if isinstance(op, library.PauliEvolutionGate) and not _commute(op.operator):
            message = (
                f"{caller()}: this PauliEvolutionGate runs as its product formula, as on hardware. "
                "Its terms do not commute, so Qiskit's Statevector gives another result."
            )
            warnings.warn(message, UserWarning, stacklevel=1)
        if (definition := getattr(op, "definition", None)) is None:
            hint = "give it a definition, or transpile the circuit once and save that"
            raise unsupported(f"the opaque instruction {op.name}", hint)
        return definition

    def gate(self, op: Any, qubits: Sequence[int]) -> list[Row]:
        if isinstance(op, theirs.Barrier | theirs.Delay):
            return []
        if isinstance(op, theirs.AnnotatedOperation):
            return self._annotated(op.base_op, op.modifiers, qubits)
        if isinstance(op, theirs.Gate) and op.base_class is _CLASSES.get(op.name):
            return self._standard(op.name, op.params, qubits)
        if isinstance(op, theirs.ControlledGate):
            if (gates := self._controlled(op, qubits)) is not None:
                return gates
        elif isinstance(op, library.UnitaryGate) and len(qubits) == 1:
            return [_matrix(op.params[0], qubits[0])]
        elif isinstance(op, library.DiagonalGate):
            return _diagonal(op.params, qubits)
        elif isinstance(op, library.PermutationGate):
            return _permutation(list(op.pattern), qubits)
        elif isinstance(op, library.StatePreparation) and len(op.params) == 2 * len(qubits) == 2:
            a, b = map(complex, op.params)
            gates = [_matrix([[a, -b.conjugate()], [b, a.conjugate()]], qubits[0])]
            return rows.inverse(gates) if op.name.endswith("_dg") else gates
        elif type(op).__module__.partition(".")[0] != "qiskit" and len(qubits) == 1:
            if hasattr(op, "__array__") and op.definition is None:
                return [_matrix(op.to_matrix(), qubits[0])]
        definition = self._definition(op)
        numbers, gates = dict(zip(definition.qubits, qubits)), self._phase(definition)
        for item in definition.data:
            gates += self.gate(item.operation, [numbers[qubit] for qubit in item.qubits])
        return gates

    def add(self, source: Any, qubits: Sequence[int], bits: Sequence[int]) -> None:
        numbers, bit_numbers = dict(zip(source.qubits, qubits)), dict(zip(source.clbits, bits))
        gates = self._phase(source)
        for item in source.data:
            on = [numbers[qubit] for qubit in item.qubits]
            if item.is_standard_gate() and item.name in STANDARD:
                gates += self._standard(item.name, item.params, on)
            elif isinstance(op := item.operation, theirs.Gate | theirs.AnnotatedOperation):
                gates += self.gate(op, on)
            else:
                self.circuit._add(gates)
                gates = []
                self._instruction(op, on, [bit_numbers[bit] for bit in item.clbits], bit_numbers)
        self.circuit._add(gates)

    def _instruction(
        self, op: Any, qubits: list[int], bits: list[int], numbers: Mapping[Any, int]
    ) -> None:
        circuit = self.circuit

        def value(node: Any) -> Any:
            if isinstance(node, tuple):
                return value(node[0]) == int(node[1])
            return Classical(expression_of(node, numbers, self.values))

        if isinstance(op, theirs.Measure):
            circuit.measure(qubits, bits)
        elif isinstance(op, theirs.Reset):
            circuit.reset(qubits)
        elif isinstance(op, theirs.Store):
            circuit.store(value(op.lvalue), value(op.rvalue))
        elif isinstance(op, theirs.BreakLoopOp):
            circuit.break_loop()
        elif isinstance(op, theirs.ContinueLoopOp):
            circuit.continue_loop()
        elif isinstance(op, theirs.IfElseOp):
            with circuit.if_test(value(op.condition)) as otherwise:
                self.add(op.blocks[0], qubits, bits)
            if op.blocks[1:]:
                with otherwise:
                    self.add(op.blocks[1], qubits, bits)
        elif isinstance(op, theirs.WhileLoopOp):
            with circuit.while_loop(value(op.condition)):
                self.add(op.blocks[0], qubits, bits)
        elif isinstance(op, theirs.SwitchCaseOp):
            with circuit.switch(value(op.target)) as case:
                for labels, body in op.cases_specifier():
                    with case(*(case.DEFAULT if v is theirs.CASE_DEFAULT else v for v in labels)):
                        self.add(body, qubits, bits)
        elif isinstance(op, theirs.ForLoopOp):
            self._for_loop(op, qubits, bits)
        elif isinstance(op, theirs.BoxOp):
            self.add(op.blocks[0], qubits, bits)
        elif not isinstance(op, theirs.Barrier | theirs.Delay):
            self.add(self._definition(op), qubits, bits)

    def _for_loop(self, op: Any, qubits: list[int], bits: list[int]) -> None:
        indexset, variable, body = op.params
        if not isinstance(indexset, range | tuple | list):
            raise unsupported("a loop whose range is an expression", "use a while_loop")

        def trip(number: Any) -> None:
            if isinstance(variable, theirs.Parameter):
                self.values[variable] = number + 0.0
            elif variable is not None:
                value = number.expression if isinstance(number, Classical) else int(number)
                self.values[variable] = expressions.cast(value, type_of(variable.type))
            self.add(body, qubits, bits)

        if _leaves(body):
            with self.circuit.for_loop(indexset) as counter:
                trip(counter)
        else:
            for number in indexset:
                trip(number)


def convert(source: Any, inputs: Any) -> Circuit:
    if not isinstance(source, theirs.QuantumCircuit):
        raise TraceError(f"expected a QuantumCircuit, got {type(source).__name__}", where=caller())
    circuit = Circuit(source.num_qubits, source.num_clbits)
    if [bit for register in source.cregs for bit in register] == list(source.clbits):
        circuit.registers = {register.name: len(register) for register in source.cregs if register}
    values = bind(source, inputs)
    with at_caller():
        for variable in source.iter_input_vars():
            given, values[variable] = values[variable], Variable(type_of(variable.type))
            circuit.store(Classical(values[variable]), given)
        _Converter(circuit, values).add(source, range(source.num_qubits), range(source.num_clbits))
    return circuit
