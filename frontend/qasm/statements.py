"""Hands each kind of statement to its reader, and keeps the names that statements declare."""

from abc import abstractmethod
from collections import ChainMap

from samebits.frontend.qasm import syntax
from samebits.frontend.qasm.gates import Expander
from samebits.frontend.qasm.includes import BUILT_IN
from samebits.frontend.qasm.program import Program
from samebits.frontend.qasm.registers import Registers
from samebits.frontend.qasm.scope import Scope, Subroutine, inside
from samebits.frontend.qasm.source import Source
from samebits.frontend.qasm.values import FUNCTION_NAMES


class Statements(Registers):
    def __init__(self, program: Program, source: Source):
        super().__init__(program, source)
        self.expander = Expander(self.values, program.gates, program.budget)

    @abstractmethod
    def gate_call(self, call: syntax.GateCall, scope: Scope) -> object: ...

    @abstractmethod
    def include_file(self, node: syntax.Include) -> None: ...

    def is_gate(self, node: syntax.GateCall, scope: Scope) -> bool:
        """A call of a subroutine or a function, or a name alone, parses in the same way."""
        name = node.name.text
        if node.gate is None and self.program.has_subroutines:
            if isinstance(scope.get(name), Subroutine):
                return False
        if node.operands or node.modifiers or name in self.program.gates:
            return True
        is_value = name in FUNCTION_NAMES if node.params else name in scope
        return self.program.version == 2 or not is_value

    def run(self, node: syntax.Statement, scope: Scope) -> None:
        if isinstance(node, syntax.GateCall):
            if self.is_gate(node, scope):
                self.gate_call(node, scope)
            else:
                self._other_call(node, scope)
        elif isinstance(node, syntax.Block):
            inner = inside(scope, {}) if node.scoped else scope
            for statement in node.body:
                self.run(statement, inner)
        elif isinstance(node, syntax.Idle):
            for operand in node.operands:
                self.register(operand, scope, "qubit")
        elif isinstance(node, syntax.Measure | syntax.Reset):
            self.event(node, scope)
        elif isinstance(node, syntax.Assignment):
            self.assign(*self.assigned(node, scope), node.offset)
        elif isinstance(node, syntax.Declaration | syntax.Alias | syntax.Subroutine):
            self._name(node, scope)
        elif isinstance(node, syntax.GateDefinition):
            self._require_global(node.offset, scope, "a gate's definition")
            self._define(node)
        elif isinstance(node, syntax.Include):
            self._require_global(node.offset, scope, "an include")
            self._include(node)
        elif isinstance(node, syntax.Unused):
            self.values.typed(node.value, scope)
        else:
            self.control(node, scope)

    def _other_call(self, node: syntax.GateCall, scope: Scope) -> None:
        name = node.name.text
        if node.modifiers:
            message = f"{name} is a subroutine, which takes no modifiers"
            raise self.source.error(node.offset, message, "define it with `gate`")
        call = syntax.Call(node.offset, name, [*node.params, *node.operands])
        if isinstance(scope.get(name), Subroutine):
            self.call(call, scope)
        else:
            self.values.typed(call if call.args else syntax.Reference(node.offset, name, []), scope)

    def _name(
        self, node: syntax.Declaration | syntax.Alias | syntax.Subroutine, scope: Scope
    ) -> None:
        if node.name in (scope.maps[0] if isinstance(scope, ChainMap) else scope):
            raise self.source.error(node.offset, f"{node.name!r} is declared twice", "rename it")
        if isinstance(node, syntax.Alias):
            scope[node.name] = self.alias(node, scope)
        elif isinstance(node, syntax.Subroutine):
            self._require_global(node.offset, scope, "a subroutine's definition")
            scope[node.name] = self.subroutine(node)
        elif self.is_register(node, scope):
            self._require_global(node.offset, scope, f"a register of {node.type.name}s")
            scope[node.name] = self.declare_register(node, scope)
        else:
            if node.qualifier == "input":
                self._require_global(node.offset, scope, "an input")
            scope[node.name] = self.declare(node, scope)

    def _require_global(self, offset: int, scope: Scope, what: str) -> None:
        if scope is not self.program.scope:
            raise self.source.error(offset, f"{what} cannot be inside a block", "move it outside")

    def _define(self, node: syntax.GateDefinition) -> None:
        """A file's gate takes the place of a built-in one, unless it is only declared opaque."""
        program = self.program
        if node.name in program.defined:
            raise self.source.error(node.offset, f"gate {node.name} is defined twice", "rename one")
        gate, known = self.expander.define(node, program.scope), program.gates.get(node.name)
        same_shape = known and (known.parameters, known.qubits) == (gate.parameters, gate.qubits)
        if node.body is not None or not same_shape:
            program.gates[node.name] = gate
        program.defined.add(node.name)

    def _include(self, node: syntax.Include) -> None:
        if node.path not in BUILT_IN:
            self.include_file(node)
        for name, gate in BUILT_IN.get(node.path, {}).items():
            self.program.gates.setdefault(name, gate)
