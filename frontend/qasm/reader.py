"""Runs a program's statements, to build its circuit."""

import os
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

from samebits.frontend.circuit import rows
from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.library import HQSLIB
from samebits.frontend.circuit.rows import Row
from samebits.frontend.circuit.storage import qubits_of
from samebits.frontend.classical import expressions
from samebits.frontend.classical.expressions import (
    Bits,
    Expression,
    Variable,
    operate,
    type_of,
    walk,
)
from samebits.frontend.classical.handle import Classical
from samebits.frontend.classical.types import BIT, BOOL, Type
from samebits.frontend.graph import caller
from samebits.frontend.qasm import limits, syntax
from samebits.frontend.qasm.flow import COUNTER, End
from samebits.frontend.qasm.gates import Expander, Undecided
from samebits.frontend.qasm.operands import resolve
from samebits.frontend.qasm.parser import Parser, version_of
from samebits.frontend.qasm.program import Program
from samebits.frontend.qasm.scope import Location, Register, Scope, Subroutine
from samebits.frontend.qasm.shortcut import Shortcut
from samebits.frontend.qasm.source import Source, decode
from samebits.frontend.qasm.subroutines import Subroutines
from samebits.frontend.qasm.values import has_effects
from samebits.ir.errors import QasmError, TraceError

_BUILT_IN = {"qelib1.inc": {}, "stdgates.inc": {}, "hqslib1.inc": HQSLIB}


class _Reader(Subroutines):
    def __init__(self, program: Program, source: Source):
        super().__init__(program, source)
        self.expander = Expander(self.values, program.gates, program.budget)

    def read(self) -> None:
        parser, scope = Parser(self.source, self.program.version), self.program.scope
        shortcut = Shortcut(self.source, self.storage)
        while parser.token.kind != "end":
            statement = parser.statement()
            try:
                if isinstance(statement, syntax.GateCall) and self._is_gate(statement, scope):
                    if row := self._gate_call(statement, scope):
                        shortcut.learn(statement.offset, row)
                else:
                    self.run(statement, scope)
                if not self._keeps_names(statement):
                    shortcut.forget()
            except End:
                self.program.end = self.program.end or self.storage.mark()
            if (offset := shortcut.read(parser.consumed)) != parser.consumed:
                parser.seek(offset)

    def _is_gate(self, node: syntax.GateCall, scope: Scope) -> bool:
        has_any = self.program.has_subroutines
        return not (has_any and isinstance(scope.get(node.name.text), Subroutine))

    def _keeps_names(self, node: syntax.Statement) -> bool:
        """Whether every name means the same after this statement of the global scope."""
        scope = self.program.scope
        if self.program.has_subroutines and has_effects(node, scope):
            return False
        if isinstance(node, syntax.GateCall):
            return self._is_gate(node, scope)
        if isinstance(node, syntax.Measure):
            return node.bits is None or isinstance(scope.get(node.bits.name), Register)
        return isinstance(node, syntax.Idle | syntax.Reset)

    def _gate_call(self, call: syntax.GateCall, scope: Scope) -> Row | None:
        """Gives the row, if the call is just that, with its own angles."""
        gate = self.expander.find(call)
        for operand in call.operands:
            if operand.name.startswith("$"):
                self._register(operand, scope, "qubit")
        left, events = Undecided(self.program.widths["qubit"]), len(self.storage.events)
        parts = self.expander.expand(call, gate, scope, left)
        for gates in parts:
            if left.powers:
                self._repeat(gates, left, call.offset)
            else:
                self._add(gates, left, call.offset)
        is_fixed = len(self.storage.events) == events
        is_plain = gate.is_one_row and not call.modifiers and len(parts) == 1
        return parts[0][0] if is_fixed and is_plain else None

    def _add(self, gates: list[Row], left: Undecided, offset: int) -> None:
        if not left.picks and not any(Classical in map(type, gate.params) for gate in gates):
            self.storage.add(gates, self.source.name, self.source.line(offset))
            return
        for gate in gates:
            qubits = [left.picks[q - left.first] if q >= left.first else q for q in qubits_of(gate)]
            self.storage.add_gate(gate.kind, qubits, gate.params, self.place(offset))

    def _repeat(self, gates: list[Row], left: Undecided, offset: int) -> None:
        count = Variable(COUNTER)
        self.emit("assign", offset, count, reduce(partial(operate, "*"), left.powers))
        for body, test, step in ((gates, ">", "-"), (rows.inverse(gates), "<", "+")):
            with self.opened("while", offset, operate(test, count, 0)):
                self._add(body, left, offset)
                self.emit("assign", offset, count, operate(step, count, 1))

    def _register(self, node: syntax.Reference, scope: Scope, kind: str | None) -> Register:
        """Physical qubits are declared by their first use."""
        program = self.program
        if node.name.startswith("$") and node.name not in program.scope:
            if program.widths["qubit"] and not program.is_physical:
                message = "physical qubits cannot be mixed with declared ones"
                raise self.source.error(node.offset, message, "use only one kind")
            qubit = int(node.name[1:][:18])
            self._grow("qubit", max(qubit + 1 - program.widths["qubit"], 0), node.offset)
            program.scope[node.name] = Register("qubit", [qubit], single=True)
            program.is_physical = True
        return resolve(self.values, node, scope, kind)

    def qubits(self, node: syntax.Reference, scope: Scope) -> Register:
        register = self._register(node, scope, "qubit")
        if all(isinstance(member, int) for member in register.members):
            return register
        # The index may change while a name still stands for this qubit.
        members = [
            m if isinstance(m, int) else replace(m, index=self.held(m.index, node.offset))
            for m in register.members
        ]
        return register._replace(members=members)

    def _grow(self, kind: str, count: int, offset: int) -> range:
        first = self.program.widths[kind]
        if first + count > limits.REGISTER_WIDTH:
            message = f"this makes over {limits.REGISTER_WIDTH:,} {kind}s"
            raise self.source.error(offset, message, "check the register's size")
        self.program.widths[kind] += count
        return range(first, first + count)

    def run(self, node: syntax.Statement, scope: Scope) -> None:
        if isinstance(node, syntax.GateCall):
            if self._is_gate(node, scope):
                self._gate_call(node, scope)
            elif node.modifiers:
                message = f"{node.name.text} is a subroutine, which takes no modifiers"
                raise self.source.error(node.offset, message, "define it with `gate`")
            else:
                args = [*node.params, *node.operands]
                self.call(syntax.Call(node.offset, node.name.text, args), scope)
        elif isinstance(node, syntax.Idle):
            for operand in node.operands:
                self._register(operand, scope, "qubit")
        elif isinstance(node, syntax.Measure):
            self._measure(node, scope)
        elif isinstance(node, syntax.Reset):
            for qubit in self._event_qubits(node, scope):
                self.storage.add_event("reset", qubit, None, self.place(node.offset))
        elif isinstance(node, syntax.Block):
            inner = ChainMap({}, scope) if node.scoped else scope
            for statement in node.body:
                self.run(statement, inner)
        elif isinstance(node, syntax.Declaration | syntax.Alias | syntax.Subroutine):
            self._name(node, scope)
        elif isinstance(node, syntax.GateDefinition):
            self._require_global(node.offset, scope, "a gate's definition")
            self._define(node)
        elif isinstance(node, syntax.Include):
            self._require_global(node.offset, scope, "an include")
            self._include(node)
        elif isinstance(node, syntax.Assignment):
            self.assignment(node, scope)
        else:
            self.control(node, scope)

    def _name(
        self, node: syntax.Declaration | syntax.Alias | syntax.Subroutine, scope: Scope
    ) -> None:
        if node.name in (scope.maps[0] if isinstance(scope, ChainMap) else scope):
            raise self.source.error(node.offset, f"{node.name!r} is declared twice", "rename it")
        if isinstance(node, syntax.Alias):
            scope[node.name] = self._alias(node, scope)
        elif isinstance(node, syntax.Subroutine):
            self._require_global(node.offset, scope, "a subroutine's definition")
            scope[node.name] = self.subroutine(node)
        elif self._is_register(node, scope):
            scope[node.name] = self._declare_register(node, scope)
        else:
            if node.qualifier == "input":
                self._require_global(node.offset, scope, "an input")
            scope[node.name] = self.declare(node, scope)

    def _require_global(self, offset: int, scope: Scope, what: str) -> None:
        if scope is not self.program.scope:
            raise self.source.error(offset, f"{what} cannot be inside a block", "move it outside")

    def _event_qubits(
        self, node: syntax.Measure | syntax.Measured | syntax.Reset, scope: Scope
    ) -> Sequence[Any]:
        qubits = self._register(node.qubits, scope, "qubit").members
        self.program.budget.spend(len(qubits), self.values, node.offset)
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

    def _measure(self, node: syntax.Measure, scope: Scope) -> None:
        if node.bits is None:
            for qubit in self._event_qubits(node, scope):
                self.storage.add_event("measurement", qubit, None, self.place(node.offset))
            return
        qubits = self._event_qubits(node, scope)
        if not isinstance(scope.get(node.bits.name), Location):
            self._register(replace(node.bits, indices=[]), scope, "bit")
        target = self.target(node.bits, scope)
        if type_of(target).name in ("bit", "bool") and not type_of(target).shape:
            self._measure_into(qubits, target, node.offset)
        else:
            self.assign(target, self._outcome(qubits, node.offset), node.offset)

    def _alias(self, node: syntax.Alias, scope: Scope) -> Register | Location:
        if isinstance(found := scope.get(node.parts[0].name), Location):
            target = self.values.location(node.parts[0], scope)
            if len(node.parts) > 1 or sum(isinstance(x, Variable | Bits) for x in walk(target)) > 1:
                what = "an alias that joins variables, or whose index depends on measurements,"
                raise self.source.refusal(node.offset, what, "copy the value into a variable")
            return replace(found, target=target)
        kind = self._register(replace(node.parts[0], indices=[]), scope, None).kind
        parts = [
            self.qubits(part, scope) if kind == "qubit" else self._register(part, scope, kind)
            for part in node.parts
        ]
        members = [member for part in parts for member in part.members]
        if len(set(members)) < len(members):
            message = f"this alias has a {kind} twice"
            raise self.source.error(node.offset, message, "its parts must not overlap")
        return parts[0] if len(parts) == 1 else Register(kind, members)

    def _is_register(self, node: syntax.Declaration, scope: Scope) -> bool:
        """Bits are the circuit's own, and are counted, if they are ordinary global variables."""
        if node.type.name != "bit" or node.type.shape:
            return node.type.name == "qubit"
        is_fixed = node.qualifier == "input" or (node.qualifier == "const" and node.value)
        return scope is self.program.scope and not is_fixed and not node.is_kept

    def _declare_register(self, node: syntax.Declaration, scope: Scope) -> Register:
        kind, values = node.type.name, self.values
        self._require_global(node.offset, scope, f"a register of {kind}s")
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
        program = self.program
        if node.path in _BUILT_IN:
            for name, gate in _BUILT_IN[node.path].items():
                program.gates.setdefault(name, gate)
            return
        try:
            path = (self.source.folder / node.path).resolve()
            data = path.read_bytes() if path.is_file() else None
        except (OSError, ValueError, RuntimeError):
            data = None
        if data is None:
            hint = f"put it beside this file; {', '.join(_BUILT_IN)} are built in"
            raise self.source.error(node.offset, f"cannot read the include {node.path!r}", hint)
        if path in program.including or len(program.including) > limits.INCLUDE_DEPTH:
            message = (
                f"{node.path!r} includes itself, or includes nest over {limits.INCLUDE_DEPTH} deep"
            )
            raise self.source.error(node.offset, message, "remove one of the includes")
        program.including.append(path)
        name = str(self.source.folder / node.path)
        _Reader(program, Source(decode(data), name, Path(name).parent)).read()
        program.including.pop()


def read_text(
    text: str | bytes,
    name: str = "<qasm>",
    folder: Path = Path(),
    inputs: Mapping[str, Any] | None = None,
) -> Circuit:
    if not isinstance(text, str | bytes):
        hint = "to read a file, use Circuit.load"
        raise QasmError(f"OpenQASM is text, got {type(text).__name__}", hint=hint)
    source = Source(decode(text) if isinstance(text, bytes) else text, name, folder)
    program = Program(version_of(source), inputs)
    try:
        _Reader(program, source).read()
    except RecursionError:
        raise source.error(0, "this program is nested too deeply", "flatten it") from None
    if not program.widths["qubit"]:
        raise source.error(0, "this program has no qubits", "declare some, as in `qubit[2] q;`")
    program.inputs.require_all_used()
    if program.end is not None:
        program.circuit.storage.cut(program.end)
    program.circuit.num_qubits = program.widths["qubit"]
    return program.circuit


def read_file(path: str | os.PathLike[str], inputs: Mapping[str, Any] | None = None) -> Circuit:
    if not isinstance(path, str | os.PathLike):
        hint = "to read text, use Circuit.from_qasm"
        raise TraceError(f"expected a path, got {type(path).__name__}", where=caller(), hint=hint)
    try:
        data = Path(path).read_bytes()
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        kind = _MissingFile if isinstance(error, FileNotFoundError) else QasmError
        raise kind(f"cannot read {os.fspath(path)!r}: {reason}") from None
    return read_text(data, os.fspath(path), Path(path).parent, inputs)


class _MissingFile(QasmError, FileNotFoundError):
    """Callers of a function that opens a file expect to catch FileNotFoundError."""
