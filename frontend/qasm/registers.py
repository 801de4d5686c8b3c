"""Declares qubits and bits, gives them other names, and measures and resets them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from samebits.frontend.classical import expressions
from samebits.frontend.classical.expressions import Bits, Expression, Variable, type_of, walk
from samebits.frontend.classical.types import BIT, BOOL, Type
from samebits.frontend.qasm import syntax
from samebits.frontend.qasm.operands import are_fixed, resolve
from samebits.frontend.qasm.scope import Location, Register, Scope
from samebits.frontend.qasm.subroutines import Subroutines


class Registers(Subroutines):
    def register(self, node: syntax.Reference, scope: Scope, kind: str | None) -> Register:
        """Physical qubits are declared by their first use."""
        program = self.program
        if node.name.startswith("$") and node.name not in program.scope:
            if program.widths["qubit"] and not program.is_physical:
                message = "physical qubits cannot be mixed with declared ones"
                raise self.source.error(node.offset, message, "use only one kind")
            qubit = int(node.name[1:].lstrip("0")[:20] or 0)
            self._grow("qubit", max(qubit + 1 - program.widths["qubit"], 0), node.offset)
            program.scope[node.name] = Register("qubit", [qubit], single=True)
            program.is_physical = True
        return resolve(self.values, node, scope, kind)

    def qubits(self, node: syntax.Reference, scope: Scope) -> Register:
        register = self.register(node, scope, "qubit")
        if are_fixed(register.members):
            return register
        # The index may change while a name still stands for this qubit.
        members = [
            m if isinstance(m, int) else replace(m, index=self.held(m.index, node.offset))
            for m in register.members
        ]
        return register._replace(members=members)

    def _grow(self, kind: str, count: int, offset: int) -> range:
        first = self.program.widths[kind]
        if first + count > (most := self.program.allowed.width):
            message = f"this makes over {most:,} {kind}s"
            raise self.source.past("width", offset, message, "check the register's size")
        self.program.widths[kind] += count
        return range(first, first + count)

    def _event_qubits(
        self, node: syntax.Measure | syntax.Measured | syntax.Reset, scope: Scope
    ) -> Sequence[Any]:
        qubits = self.register(node.qubits, scope, "qubit").members
        self.program.budget.spend(len(qubits), self.source, node.offset)
        return qubits

    def _measure_into(self, qubits: Sequence[Any], target: Expression, offset: int) -> None:
        kind = type_of(target)
        if (size := 1 if kind.width is None else kind.width) != len(qubits):
            message = f"cannot measure {len(qubits)} qubits into {size} bits"
            raise self.source.error(offset, message, "the two sides must have one size")
        self.leave_to_shots(target, offset, is_overwritten=True)
        for k, qubit in enumerate(qubits):
            bit = target if kind in (BIT, BOOL) else expressions.index(target, k)
            self.storage.add_event("measurement", qubit, bit, self.place(offset))

    def _outcome(self, qubits: Sequence[Any], offset: int) -> Expression:
        result = Variable(BIT if len(qubits) == 1 else Type("bit", len(qubits)))
        self._measure_into(qubits, result, offset)
        return result

    def measured(self, node: syntax.Measured, scope: Scope) -> Expression:
        return self._outcome(self._event_qubits(node, scope), node.offset)

    def event(self, node: syntax.Measure | syntax.Reset, scope: Scope) -> None:
        qubits = self._event_qubits(node, scope)
        if isinstance(node, syntax.Reset) or node.bits is None:
            name = "reset" if isinstance(node, syntax.Reset) else "measurement"
            for qubit in qubits:
                self.storage.add_event(name, qubit, None, self.place(node.offset))
            return
        if not isinstance(scope.get(node.bits.name), Location):
            self.register(replace(node.bits, indices=[]), scope, "bit")
        target = self.target(node.bits, scope)
        if type_of(target).name in ("bit", "bool") and not type_of(target).shape:
            self._measure_into(qubits, target, node.offset)
        else:
            self.assign(target, self._outcome(qubits, node.offset), node.offset)

    def alias(self, node: syntax.Alias, scope: Scope) -> Register | Location:
        if isinstance(found := scope.get(node.parts[0].name), Location):
            target = self.values.location(node.parts[0], scope)
            if len(node.parts) > 1 or sum(isinstance(x, Variable | Bits) for x in walk(target)) > 1:
                what = "an alias that joins variables, or whose index depends on measurements,"
                raise self.source.refusal(node.offset, what, "copy the value into a variable")
            return replace(found, target=target)
        kind = self.register(replace(node.parts[0], indices=[]), scope, None).kind
        parts = [
            self.qubits(part, scope) if kind == "qubit" else self.register(part, scope, kind)
            for part in node.parts
        ]
        members = [member for part in parts for member in part.members]
        if len(set(members)) < len(members):
            message = f"this alias has a {kind} twice"
            raise self.source.error(node.offset, message, "its parts must not overlap")
        return parts[0] if len(parts) == 1 else Register(kind, members)

    def is_register(self, node: syntax.Declaration, scope: Scope) -> bool:
        """Bits are the circuit's own, and are counted, if they are ordinary global variables."""
        if node.type.name != "bit" or node.type.shape:
            return node.type.name == "qubit"
        is_fixed = node.qualifier == "input" or (node.qualifier == "const" and node.value)
        return scope is self.program.scope and not is_fixed and not node.is_kept

    def declare_register(self, node: syntax.Declaration, scope: Scope) -> Register:
        kind, values = node.type.name, self.values
        if kind == "qubit" and self.program.is_physical:
            message = "declared qubits cannot be mixed with physical ones"
            raise self.source.error(node.offset, message, "use only one kind")
        size = 1 if node.type.width is None else values.integer(node.type.width, scope)
        if size < 0:
            raise self.source.error(node.offset, "a register's size is negative", "use 1 or more")
        register = Register(kind, self._grow(kind, size, node.offset), node.type.width is None)
        if kind == "bit" and size:
            self.program.circuit.registers[node.name] = size
        if node.value is not None:
            target, value = expressions.bits(*register[1:]), values.typed(node.value, scope)
            value = values.at(node.offset, expressions.stored, value, target.type)
            if value != expressions.cast(0, target.type):
                self.assign(target, value, node.offset)
        return register
