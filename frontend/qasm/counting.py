"""
Counts the steps of statements without running them, and of each definition only once.

What it cannot tell counts as nothing, so a count is never above the truth.
"""

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from samebits.frontend.circuit.library import Gate
from samebits.frontend.classical import expressions
from samebits.frontend.classical.expressions import (
    Expression,
    Variable,
    is_known,
    root_of,
    type_of,
    value_of,
)
from samebits.frontend.classical.handle import Classical
from samebits.frontend.classical.types import BIT, BOOL, FLOAT, INT, Type
from samebits.frontend.qasm import syntax
from samebits.frontend.qasm.gates import GLOBAL_PHASE, Defined, size_of
from samebits.frontend.qasm.intervals import Ranging, fits, interval_of
from samebits.frontend.qasm.lexer import Token
from samebits.frontend.qasm.program import Program
from samebits.frontend.qasm.scope import Location, Register, Scope, Subroutine
from samebits.frontend.qasm.source import Source
from samebits.frontend.qasm.statements import Statements
from samebits.ir.errors import Error

# Counting more closely stops after this many statements, and a share of the reader's own steps.
_CLOSE_WORK, _SHARE = 8000, 16


@dataclass
class Count:
    """
    One that `is_rough` would be higher with more values known.

    `jumps` are those that may have been taken. With `end` among them, nothing later is certain.
    """

    steps: int = 0
    rows: int = 0
    is_rough: bool = False
    jumps: set[str] = field(default_factory=set)


def _lost() -> Count:
    return Count(is_rough=True, jumps={"end"})


@dataclass
class Notes:
    """What the forecasts of one program share: the counts of calls, and the work so far."""

    calls: dict[Hashable, Count] = field(default_factory=dict)
    work: int = 0

    def have_time(self, spent: int) -> bool:
        return self.work < _CLOSE_WORK + spent // _SHARE


class Counting(Statements):
    """It changes only a scratch copy of the program. A value that it lacks is a `Variable`."""

    def __init__(self, program: Program, notes: Notes):
        super().__init__(program.scratch(), Source("", "", Path()))
        self.values.warns = False
        self.count = Count()
        self._notes, self._spent = notes, program.budget.spent
        self._calls = 0
        # Inside a loop, whether no measurement has a bearing on the outermost one.
        self._is_unmeasured: bool | None = None

    def _add(self, count: Count, times: int = 1) -> None:
        total, enough = self.count, self.program.budget.most + 1
        total.steps = min(total.steps + count.steps * times, enough)
        total.rows = min(total.rows + count.rows * times, enough)
        total.is_rough |= count.is_rough
        total.jumps |= count.jumps

    def _apart(self, work: Callable[[], object]) -> Count:
        outer, self.count = self.count, Count()
        try:
            work()
            return self.count
        finally:
            self.count = outer

    def _is_worth_more(self, count: Count) -> bool:
        is_within = count.steps <= self.program.budget.most
        return count.is_rough and is_within and self._notes.have_time(self._spent)

    def run(self, node: syntax.Statement, scope: Scope) -> None:
        if self.count.jumps:
            return
        self._notes.work += 1
        try:
            super().run(node, scope)
        except Error:
            self._add(_lost())

    def emit(self, name: str, offset: int, *operands: Expression) -> None:
        pass

    def held(self, value: Expression, offset: int) -> Expression:
        return value

    def forget(self, node: Any, scope: Scope) -> None:
        """The values of all that a statement may write."""
        for variable in self.written(node, scope):
            if isinstance(variable, Variable):
                self.known[variable] = variable

    def assign(self, target: Expression, value: Expression, offset: int) -> None:
        if not isinstance(root := root_of(target), Variable):
            return
        # A variable that was once left to the shots stays theirs.
        was = self.known.get(root, root)
        self.known[root] = root
        if target is root and not root.type.shape and (was is not root or self._is_unmeasured):
            if is_known(value):
                self.known[root] = expressions.cast(value, root.type)
            elif (interval := interval_of(value)) and fits(interval, root.type):
                self.known[root] = Ranging(interval)

    def guarded(
        self, symbol: Token, left: Expression, right: syntax.Expression, scope: Scope
    ) -> Expression:
        self._add(_lost())
        return Variable(BOOL)

    def register(self, node: syntax.Reference, scope: Scope, kind: str | None) -> Register:
        """A slice whose ends are not known has one member at least."""
        try:
            return super().register(node, scope, kind)
        except Error:
            self.count.is_rough = True
            whole = scope.get(node.name)
            return Register(getattr(whole, "kind", "qubit"), [Variable(INT)], single=True)

    def qubits(self, node: syntax.Reference, scope: Scope) -> Register:
        return self.register(node, scope, "qubit")

    def event(self, node: syntax.Measure | syntax.Reset, scope: Scope) -> None:
        self._add(Count(len(self.qubits(node.qubits, scope).members)))
        self.forget(node, scope)

    def measured(self, node: syntax.Measured, scope: Scope) -> Expression:
        self._add(Count(width := len(self.qubits(node.qubits, scope).members)))
        return Variable(BIT if width == 1 else Type("bit", width))

    def include_file(self, node: syntax.Include) -> None:
        self._add(_lost())

    def _called(
        self, definition: Any, args: Sequence[Any], body: Callable[[Sequence[Any]], None]
    ) -> Count:
        """Of a body with no values for its arguments, and if that is rough with them."""

        def counted(args: Sequence[Any]) -> Count:
            key = id(definition), *map(_signature, args)
            if key not in self._notes.calls:
                self._notes.calls[key] = _lost()
                with self._in_definition():
                    self._notes.calls[key] = self._apart(partial(body, args))
            return self._notes.calls[key]

        count = counted([_blurred(arg) for arg in args])
        return counted(args) if self._is_worth_more(count) else count

    @contextmanager
    def _in_definition(self) -> Iterator[None]:
        """Global variables have no values there, so that its count holds for every call."""
        outer = self.known, self._is_unmeasured
        self.known, self._is_unmeasured = ChainMap(), None
        try:
            yield
        finally:
            self.known, self._is_unmeasured = outer

    def count_call(self, called: Subroutine, args: list[Any]) -> None:
        def body(args: Sequence[Any]) -> None:
            scope = self.parameters(called, args)
            for statement in called.definition.body:
                self.run(statement, scope)
            self.count.jumps.discard("return")

        if self._calls > self.program.allowed.call_depth:
            self._add(_lost())
            return
        self._calls += 1
        self._add(self._called(called.definition, args, body))
        self._calls -= 1

    def inline(self, called: Subroutine, args: list[Any], offset: int) -> Expression | None:
        for arg in args:
            if isinstance(arg, Location) and isinstance(root := root_of(arg.target), Variable):
                self.known[root] = root
        self._add(Count(1))
        self.count_call(called, args)
        return called.result and Variable(called.result)

    def _of_gate(self, gate: Gate, params: Sequence[Any]) -> Count:
        if not isinstance(gate, Defined) or gate.is_even:
            return Count(*size_of(gate))

        def body(args: Sequence[Any]) -> None:
            qubits = range(gate.qubits)
            self.run(gate.body, gate.scope([*args, *qubits], self.program.scope))
            self._add(Count(1))

        return self._called(gate.body, params, body)

    def gate_call(self, call: syntax.GateCall, scope: Scope) -> None:
        gate, params = self.expander.find(call), []
        if self.program.has_subroutines or (isinstance(gate, Defined) and not gate.is_even):
            params = [self.values.angle(param, scope) for param in call.params]
        registers = [self.qubits(operand, scope) for operand in call.operands]
        width = min((len(each.members) for each in registers if not each.single), default=1)
        one = self._of_gate(gate, params)
        steps, rows = one.steps, one.rows
        for modifier in call.modifiers[::-1]:
            if modifier.name == "pow" and modifier.argument is not None:
                rows = self._power(rows, self.values.plain(modifier.argument, scope, real=True))
                steps += rows * (rows > 1)
        width = min(width, 1) if gate is GLOBAL_PHASE else width
        self._add(Count(steps, rows, one.is_rough), width)

    def _power(self, rows: int, power: Expression) -> int:
        if isinstance(number := value_of(power), float):
            return rows * abs(int(number)) if number.is_integer() else 1
        self.count.is_rough |= not is_known(power)
        low, high = interval_of(power) or (0, 0)
        return rows * max(low, -high, 0)


def _blurred(arg: Any) -> Any:
    if isinstance(arg, Register | Location):
        return arg
    return Variable(FLOAT if isinstance(arg, Classical) else type_of(arg))


def _signature(arg: Any) -> Any:
    """All of an argument that a count can depend on."""
    if isinstance(arg, Location):
        return type_of(arg.target)
    return (type(arg), arg) if is_known(arg) and not isinstance(arg, Register) else interval_of(arg)
