"""Runs a program's statements, to build its circuit."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial, reduce
from pathlib import Path
from typing import Any

from samebits.frontend.circuit import rows
from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.rows import Row
from samebits.frontend.circuit.storage import qubits_of
from samebits.frontend.classical.expressions import Expression, Variable, operate
from samebits.frontend.classical.handle import Classical
from samebits.frontend.classical.recursion import with_room
from samebits.frontend.graph import caller
from samebits.frontend.qasm import syntax
from samebits.frontend.qasm.counting import Notes
from samebits.frontend.qasm.flow import COUNTER, End
from samebits.frontend.qasm.forecast import Forecast
from samebits.frontend.qasm.gates import Defined, Undecided
from samebits.frontend.qasm.lookahead import look_ahead
from samebits.frontend.qasm.parser import Parser, version_of
from samebits.frontend.qasm.program import Program
from samebits.frontend.qasm.scope import Register, Scope, Subroutine
from samebits.frontend.qasm.shortcut import Shortcut
from samebits.frontend.qasm.source import PastLimit, Source
from samebits.frontend.qasm.statements import Statements
from samebits.frontend.qasm.values import has_effects
from samebits.ir import interrupts
from samebits.ir.errors import QasmError, TraceError
from samebits.ir.float_mode import default_float_mode
from samebits.runtime.allowance import allowed
from samebits.runtime.reading import decode, read_limited, too_long


class _Reader(Statements):
    """Reads one file, which the `outer` one includes. `path` is an include's real path."""

    def __init__(
        self, program: Program, source: Source, outer: "_Reader | None" = None, path: str = ""
    ):
        super().__init__(program, source)
        self._parser = Parser(source, program.version)
        self._parsers: list[Parser] = [*(outer._parsers if outer else ()), self._parser]
        self._paths: list[str] = [*(outer._paths if outer else ()), path]
        self._notes: Notes = outer._notes if outer else Notes()

    def read(self) -> None:
        program, parser, scope = self.program, self._parser, self.program.scope
        shortcut = Shortcut(self.source, self.storage, program.budget)
        while parser.token.kind != "end":
            interrupts.check()
            statement = parser.statement()
            program.budget.look_ahead = partial(look_ahead, program, self._parsers, statement)
            try:
                if isinstance(statement, syntax.GateCall) and self.is_gate(statement, scope):
                    if row := self.gate_call(statement, scope):
                        shortcut.learn(statement.offset, row)
                else:
                    self.run(statement, scope)
                if not self._keeps_names(statement):
                    shortcut.forget()
            except End:
                program.end = program.end or self.storage.mark()
            if (offset := shortcut.read(parser.consumed)) != parser.consumed:
                parser.seek(offset)

    def _keeps_names(self, node: syntax.Statement) -> bool:
        """Whether every name means the same after this statement of the global scope."""
        scope = self.program.scope
        if self.program.has_subroutines and has_effects(node, scope):
            return False
        if isinstance(node, syntax.GateCall):
            return self.is_gate(node, scope)
        if isinstance(node, syntax.Measure):
            return node.bits is None or isinstance(scope.get(node.bits.name), Register)
        return isinstance(node, syntax.Idle | syntax.Reset)

    @contextmanager
    def _foreseen(self, offset: int, count: Callable[[Forecast], object]) -> Iterator[Forecast]:
        """Refuses work that is sure to pass the limit. An exact count needs no others inside."""
        count(forecast := Forecast(self.program, self._notes))
        self.program.budget.require(forecast.count.steps, self.source, offset)
        self.program.is_foreseen = not (forecast.count.is_rough or forecast.count.jumps)
        try:
            yield forecast
        finally:
            self.program.is_foreseen = False

    def control(self, node: syntax.Statement, scope: Scope) -> None:
        program = self.program
        is_due = isinstance(node, syntax.For | syntax.While) and not program.is_foreseen
        if not is_due or (program.frames and not self._notes.have_time(program.budget.spent)):
            return super().control(node, scope)
        with self._foreseen(node.offset, lambda forecast: forecast.run(node, scope)) as forecast:
            if isinstance(node, syntax.While) and forecast.too_long is node:
                raise self.endless(node)
            super().control(node, scope)

    def inline(self, called: Subroutine, args: list[Any], offset: int) -> Expression | None:
        if self.program.is_foreseen:
            return super().inline(called, args, offset)
        with self._foreseen(offset, lambda forecast: forecast.count_call(called, args)):
            return super().inline(called, args, offset)

    def gate_call(self, call: syntax.GateCall, scope: Scope) -> Row | None:
        """Gives the row, if the call is just that, with its own angles."""
        gate = self.expander.find(call)
        for operand in call.operands:
            if operand.name.startswith("$"):
                self.register(operand, scope, "qubit")
        is_even = not isinstance(gate, Defined) or gate.is_even
        if not (self.program.is_foreseen or (is_even and not call.has_power)):
            (forecast := Forecast(self.program, self._notes)).run(call, scope)
            self.program.budget.require(forecast.count.steps, self.source, call.offset)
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

    def include_file(self, node: syntax.Include) -> None:
        path, source = self.program.includes.open(node, self.source, self._paths)
        try:
            _Reader(self.program, source, self, path).read()
        except QasmError:
            # The error names the inner file, as this one spelt it.
            if not self.source.may_be_quoted:
                raise self.source.error(node.offset, "", "") from None
            raise


@with_room
@default_float_mode
def _read(source: Source, inputs: Mapping[str, Any] | None) -> Circuit:
    program = Program(source, version_of(source), inputs)
    _Reader(program, source).read()
    if not program.widths["qubit"]:
        raise source.error(0, "this program has no qubits", "declare some, as in `qubit[2] q;`")
    program.inputs.require_all_used()
    if program.end is not None:
        program.circuit.storage.cut(program.end)
    program.circuit.num_qubits = program.widths["qubit"]
    return program.circuit


def read_text(
    text: str | bytes,
    name: str = "<qasm>",
    folder: Path = Path(),
    inputs: Mapping[str, Any] | None = None,
) -> Circuit:
    if not isinstance(text, str | bytes):
        hint = "to read a file, use Circuit.load"
        raise QasmError(f"OpenQASM is text, got {type(text).__name__}", hint=hint)
    if len(text) > allowed().file_bytes:
        raise too_long(name, PastLimit)
    source = Source(decode(text) if isinstance(text, bytes) else text, name, folder)
    try:
        return _read(source, inputs)
    except RecursionError:
        message = "the blocks, calls and definitions of this program together nest too deeply"
        raise source.error(0, message, "flatten it") from None


def read_file(path: str | os.PathLike[str], inputs: Mapping[str, Any] | None = None) -> Circuit:
    if not isinstance(path, str | os.PathLike):
        hint = "to read text, use Circuit.from_qasm"
        raise TraceError(f"expected a path, got {type(path).__name__}", where=caller(), hint=hint)
    try:
        with open(path, "rb") as file:
            data = read_limited(file, os.fspath(path), PastLimit)
    except PastLimit:
        raise
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        kind = _MissingFile if isinstance(error, FileNotFoundError) else QasmError
        raise kind(f"cannot read {os.fspath(path)!r}: {reason}") from None
    return read_text(data, os.fspath(path), Path(path).parent, inputs)


class _MissingFile(QasmError, FileNotFoundError):
    """Callers of a function that opens a file expect to catch FileNotFoundError."""
