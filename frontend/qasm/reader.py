"""Runs a program's statements, to build its circuit."""

import os
from collections import ChainMap
from collections.abc import Sequence
from pathlib import Path

from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.library import BRAKET, HQSLIB, STANDARD, Gate
from samebits.frontend.circuit.rows import Row
from samebits.frontend.graph import caller
from samebits.frontend.qasm import limits, syntax
from samebits.frontend.qasm.gates import GLOBAL_PHASE, Budget, Expander, loop_values
from samebits.frontend.qasm.operands import Register, resolve
from samebits.frontend.qasm.parser import Parser, version_of
from samebits.frontend.qasm.shortcut import Shortcut
from samebits.frontend.qasm.source import Source, decode
from samebits.frontend.qasm.values import Evaluator, Scope
from samebits.ir.errors import Place, QasmError, TraceError

_BUILT_IN = {"qelib1.inc": {}, "stdgates.inc": {}, "hqslib1.inc": HQSLIB}


class _Program:
    """What the main file and its includes share."""

    def __init__(self, version: int):
        self.version = version
        self.circuit = Circuit(1)
        self.widths = {"qubit": 0, "bit": 0}
        self.is_physical = False
        self.scope: Scope = {}
        self.gates = STANDARD | (BRAKET | {"gphase": GLOBAL_PHASE} if version == 3 else {})
        self.defined: set[str] = set()
        self.budget = Budget()
        self.including: list[Path] = []


class _Reader:
    def __init__(self, program: _Program, source: Source):
        self.program = program
        self.source = source
        self.storage = program.circuit.storage
        self.values = Evaluator(source, program.version)
        self.expander = Expander(self.values, program.gates, program.budget)

    def read(self) -> None:
        parser = Parser(self.source, self.program.version)
        shortcut = Shortcut(self.source, self.storage)
        while parser.token.kind != "end":
            statement = parser.statement()
            if isinstance(statement, syntax.GateCall):
                gate, rows = self._call(statement, self.program.scope)
                if gate.is_one_row and not statement.modifiers and len(rows) == 1:
                    shortcut.learn(statement.offset, rows[0])
            else:
                self._run(statement, self.program.scope)
                if not isinstance(statement, syntax.Measure | syntax.Idle | syntax.Reset):
                    shortcut.forget()
            if (offset := shortcut.read(parser.consumed)) != parser.consumed:
                parser.seek(offset)

    def _call(self, call: syntax.GateCall, scope: Scope) -> tuple[Gate, list[Row]]:
        gate = self.expander.find(call)
        for operand in call.operands:
            if operand.name.startswith("$"):
                self._register(operand, scope, "qubit")
        rows = self.expander.expand(call, gate, scope)
        self.storage.add(rows, self.source.name, self.source.line(call.offset))
        return gate, rows

    def _place(self, offset: int) -> Place:
        return Place(self.source.name, self.source.line(offset))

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

    def _grow(self, kind: str, count: int, offset: int) -> range:
        first = self.program.widths[kind]
        if first + count > limits.REGISTER_WIDTH:
            message = f"this makes over {limits.REGISTER_WIDTH:,} {kind}s"
            raise self.source.error(offset, message, "check the register's size")
        self.program.widths[kind] += count
        return range(first, first + count)

    def _run(self, node: syntax.Statement, scope: Scope) -> None:
        if isinstance(node, syntax.GateCall):
            self._call(node, scope)
        elif isinstance(node, syntax.Idle):
            for operand in node.operands:
                self._register(operand, scope, "qubit")
        elif isinstance(node, syntax.Measure):
            self._measure(node, scope)
        elif isinstance(node, syntax.Reset):
            for qubit in self._event_qubits(node, scope):
                self.storage.add_event("reset", qubit, None, self._place(node.offset))
        elif isinstance(node, syntax.Block):
            inner = ChainMap({}, scope) if node.scoped else scope
            for statement in node.body:
                self._run(statement, inner)
        elif isinstance(node, syntax.For):
            for trip in loop_values(self.values, node, scope, self.program.budget):
                self._run(node.body, trip)
        elif isinstance(node, syntax.Declaration | syntax.Alias):
            if node.name in (scope.maps[0] if isinstance(scope, ChainMap) else scope):
                raise self.source.error(
                    node.offset, f"{node.name!r} is declared twice", "rename it"
                )
            if isinstance(node, syntax.Alias):
                scope[node.name] = self._alias(node, scope)
            else:
                scope[node.name] = self._declare(node, scope)
        elif isinstance(node, syntax.GateDefinition):
            self._require_global(node.offset, scope, "a gate's definition")
            self._define(node)
        else:
            self._require_global(node.offset, scope, "an include")
            self._include(node)

    def _require_global(self, offset: int, scope: Scope, what: str) -> None:
        if scope is not self.program.scope:
            raise self.source.error(offset, f"{what} cannot be inside a block", "move it outside")

    def _event_qubits(self, node: syntax.Measure | syntax.Reset, scope: Scope) -> Sequence[int]:
        qubits = self._register(node.qubits, scope, "qubit").members
        self.program.budget.spend(len(qubits), self.values, node.offset)
        return qubits

    def _measure(self, node: syntax.Measure, scope: Scope) -> None:
        qubits = self._event_qubits(node, scope)
        bits = self._register(node.bits, scope, "bit").members if node.bits else None
        if bits is not None and len(bits) != len(qubits):
            message = f"cannot measure {len(qubits)} qubits into {len(bits)} bits"
            raise self.source.error(node.offset, message, "the two sides must have one size")
        for k, qubit in enumerate(qubits):
            bit = None if bits is None else bits[k]
            self.storage.add_event("measurement", qubit, bit, self._place(node.offset))

    def _alias(self, node: syntax.Alias, scope: Scope) -> Register:
        first = self._register(node.parts[0], scope, None)
        parts = [self._register(part, scope, first.kind) for part in node.parts]
        members = [member for part in parts for member in part.members]
        if len(set(members)) < len(members):
            message = f"this alias has a {first.kind} twice"
            raise self.source.error(node.offset, message, "its parts must not overlap")
        return first if len(parts) == 1 else Register(first.kind, members)

    def _declare(self, node: syntax.Declaration, scope: Scope) -> Register | float | None:
        kind, values = node.type.name, self.values
        if kind not in ("qubit", "bit"):
            if node.value is None:
                return None
            value = values.initial(node.value, node.type, scope)
            return values.cast(value, node.type, scope, node.offset)
        self._require_global(node.offset, scope, f"a register of {kind}s")
        if kind == "qubit" and self.program.is_physical:
            message = "declared qubits cannot be mixed with physical ones"
            raise self.source.error(node.offset, message, "use only one kind")
        size = 1 if node.type.width is None else values.integer(node.type.width, scope)
        if size < 0:
            raise self.source.error(node.offset, "a register's size is negative", "use 1 or more")
        members = self._grow(kind, size, node.offset)
        if kind == "bit" and size:
            self.program.circuit.registers[node.name] = size
        return Register(kind, members, single=node.type.width is None)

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


def read_text(text: str | bytes, name: str = "<qasm>", folder: Path = Path()) -> Circuit:
    if not isinstance(text, str | bytes):
        hint = "to read a file, use Circuit.load"
        raise QasmError(f"OpenQASM is text, got {type(text).__name__}", hint=hint)
    source = Source(decode(text) if isinstance(text, bytes) else text, name, folder)
    program = _Program(version_of(source))
    try:
        _Reader(program, source).read()
    except RecursionError:
        raise source.error(0, "this program is nested too deeply", "flatten it") from None
    if not program.widths["qubit"]:
        raise source.error(0, "this program has no qubits", "declare some, as in `qubit[2] q;`")
    program.circuit.num_qubits = program.widths["qubit"]
    return program.circuit


def read_file(path: str | os.PathLike[str]) -> Circuit:
    if not isinstance(path, str | os.PathLike):
        hint = "to read text, use Circuit.from_qasm"
        raise TraceError(f"expected a path, got {type(path).__name__}", where=caller(), hint=hint)
    try:
        data = Path(path).read_bytes()
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        kind = _MissingFile if isinstance(error, FileNotFoundError) else QasmError
        raise kind(f"cannot read {os.fspath(path)!r}: {reason}") from None
    return read_text(data, os.fspath(path), Path(path).parent)


class _MissingFile(QasmError, FileNotFoundError):
    """Callers of a function that opens a file expect to catch FileNotFoundError."""
