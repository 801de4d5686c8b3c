"""
Counts the steps that statements will take at least, without running them.

It visits a loop's body once, with the loop's variable as an interval, and each definition once.
What it cannot tell counts as nothing, so it never refuses a program that is within the limits.
"""

from bisect import bisect_left
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from samebits.frontend.circuit.library import Gate
from samebits.frontend.classical import expressions
from samebits.frontend.classical.expressions import (
    Bits,
    Expression,
    Operation,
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
from samebits.frontend.qasm.intervals import Ranging, fits, interval_of, truth_of
from samebits.frontend.qasm.lexer import Token
from samebits.frontend.qasm.program import Program
from samebits.frontend.qasm.scope import Location, Register, Scope, Subroutine, inside
from samebits.frontend.qasm.source import Source
from samebits.frontend.qasm.statements import Statements
from samebits.frontend.qasm.values import has_effects
from samebits.ir.errors import Error

# A loop whose trips differ is counted in this many parts, and such a loop inside it in fewer.
_PARTS, _INNER_PARTS = 64, 4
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


class Forecast(Statements):
    """It changes only a scratch copy of the program. A value that it lacks is a `Variable`."""

    def __init__(self, program: Program, notes: Notes):
        super().__init__(program.scratch(), Source("", "", Path()))
        self.values.warns = False
        self.count = Count()
        # The last `while` found to make too many trips, if it is reached.
        self.endless: syntax.While | None = None
        self._notes, self._spent = notes, program.budget.spent
        self._parts, self._calls = _PARTS, 0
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

    def control(self, node: syntax.Statement, scope: Scope) -> None:
        if isinstance(node, syntax.Jump):
            if node.value is not None:
                self.values.typed(node.value, scope)
            self.count.jumps.add(node.name)
        elif isinstance(node, syntax.If):
            self._count_arms(node, node.arms, scope)
        elif isinstance(node, syntax.Switch):
            self._count_arms(node, self.arms(node, scope), scope)
        else:
            assert isinstance(node, syntax.For | syntax.While)
            outer = self._is_unmeasured
            self._is_unmeasured = self._lacks_measurements(node, scope) if outer is None else outer
            try:
                if isinstance(node, syntax.For):
                    self._count_for(node, scope)
                else:
                    self._count_while(node, scope)
            finally:
                self._is_unmeasured = outer
            self.forget(node, scope)

    def _lacks_measurements(self, loop: syntax.Statement, scope: Scope) -> bool:
        def is_open(found: Any) -> bool:
            if isinstance(found, Register):
                return found.kind == "bit"
            value = self.values.current(found.target) if isinstance(found, Location) else found
            return value is not None and not is_known(value)

        return not any(
            isinstance(node, syntax.Measure | syntax.Measured)
            or getattr(node, "is_kept", False)
            or (isinstance(node, syntax.Reference) and is_open(scope.get(node.name)))
            or (isinstance(node, syntax.Call) and is_open(scope.get(str(node.function))))
            for node in syntax.walk(loop)
        )

    def _count_arms(self, node: Any, arms: Sequence[tuple[Any, Any]], scope: Scope) -> None:
        """The reader takes one arm, or every one if the circuit's bits decide among them."""
        is_sure, is_kept = True, getattr(node, "is_kept", False)
        for test, body in arms:
            steps, condition = self.count.steps, self.condition(test, scope)
            # A call in a later condition may never be made.
            self.count.steps = self.count.steps if is_sure else steps
            if (truth := None if is_kept else truth_of(condition)) is False:
                continue
            if truth and is_sure:
                self.run(body, scope)
                return
            self.forget(node, scope)
            is_read = is_sure and _is_of_bits(condition)
            self._add(self._apart(partial(self.run, body, scope)), int(is_read))
            self.count.is_rough |= not is_read
            self.forget(node, scope)
            is_sure = False

    def _count_trips(
        self, body: Any, numbers: range, enter: Callable[[Expression], Scope], scope: Scope
    ) -> bool:
        """Whether all are certain. `enter` gives a trip's scope for the loop variable's value."""

        def trip(part: range) -> Count:
            self.forget(body, scope)
            low, high = sorted((part[0], part[-1]))
            item = low if low == high else Ranging((low, high))
            count = self._apart(lambda: self.run(body, enter(item)))
            count.jumps.discard("continue")
            return count

        whole, total, parts = trip(numbers), len(numbers), self._parts
        if total == 1 or not self._is_worth_more(whole):
            parts = 1
        outer, self._parts = self._parts, _INNER_PARTS if parts > 1 else self._parts
        for start, stop in pairwise(sorted({total * k // parts for k in range(parts + 1)})):
            is_close = parts > 1 and self._notes.have_time(self._spent)
            count = trip(numbers[start:stop]) if is_close else whole
            self._add(count, 1 if count.jumps else stop - start)
            if count.jumps or self.count.steps > self.program.budget.most:
                break
        self._parts = outer
        self.count.jumps.discard("break")
        return not count.jumps

    def _count_for(self, node: syntax.For, scope: Scope) -> None:
        kind = self.values.type(node.type, scope, node.offset) if node.type else None

        def enter(item: Expression) -> Scope:
            is_index = isinstance(node.values, syntax.Range)
            value = item if is_index else Variable(kind or FLOAT)
            return inside(scope, {node.variable: self.variable(kind or type_of(value), value, 0)})

        numbers, is_whole = self._numbers(node, kind, scope)
        self._add(Count(len(numbers), is_rough=not is_whole))
        if not is_whole and self._may_jump(node.body):
            self.count.jumps.add("end")
        elif numbers:
            self._count_trips(node.body, numbers, enter, scope)

    def _numbers(self, node: syntax.For, kind: Type | None, scope: Scope) -> tuple[range, bool]:
        """The values that a loop is sure to take, or their positions, and whether that is all."""
        if not isinstance(node.values, syntax.Range):
            return range(len(self.items(node, kind, scope))), True
        ends = self.values.ends(node.values, scope, self.values.index)
        start, step, stop = map(interval_of, ends)
        if not (start and stop and isinstance(by := ends[1], int)):
            return range(0), False
        first, last = (start[1], stop[0] + 1) if by > 0 else (start[0], stop[1] - 1)
        numbers = range(first, last, by)[: self.program.budget.most + 1]
        return numbers if is_known(ends[0]) or abs(by) == 1 else range(0), all(map(is_known, ends))

    def _may_jump(self, body: syntax.Statement) -> bool:
        return self.program.has_end_in_subroutine or syntax.holds(body, syntax.Jump)

    def _count_while(self, node: syntax.While, scope: Scope) -> None:
        self.count.is_rough = True
        is_entered = truth_of(self.condition(node.condition, scope)) and not node.is_kept
        before = {variable: self.values.current(variable) for variable in self.written(node, scope)}
        self.forget(node, scope)
        if not is_entered or has_effects(node.condition, scope):
            self.count.jumps |= {"end"} if self._may_jump(node.body) else set()
            return
        counter, step = self._counter(node, scope) or (Variable(INT), 1)
        if not isinstance(first := value_of(before.get(counter, 0)), int):
            counter, first = Variable(INT), 0

        def enter(item: Expression) -> Scope:
            self.known[counter] = expressions.cast(item, counter.type) if is_known(item) else item
            return scope

        def may_have_ended(trips: int) -> bool:
            low, high = sorted((first, first + trips * step))
            self.known[counter] = Ranging((low, high))
            holds = truth_of(self.condition(node.condition, scope))
            return not (holds and fits((low, high), counter.type))

        trips = max(bisect_left(range(self.program.allowed.trips + 1), True, key=may_have_ended), 1)
        self._notes.work += trips.bit_length()
        numbers = range(first, first + trips * step, step)
        if self._count_trips(node.body, numbers, enter, scope):
            self._add(Count(trips))
            self.endless = node if trips > self.program.allowed.trips else None

    def _counter(self, node: syntax.While, scope: Scope) -> tuple[Variable, int] | None:
        """An integer in the condition, to which just one statement adds a constant."""
        body, tested = node.body.body, _names(node.condition, syntax.Reference)
        local = _names(body, syntax.Declaration | syntax.Alias)
        for k, step in enumerate(body):
            if not isinstance(step, syntax.Assignment) or step.target.name not in tested:
                continue
            if has_effects(step, scope) or local & _names(step, syntax.Reference):
                continue
            counter, value = self.assigned(step, scope)
            is_sum = isinstance(value, Operation) and value.op in "+-" and value.args[0] is counter
            if is_sum and isinstance(counter, Variable) and fits((0, 0), counter.type):
                assert isinstance(value, Operation)
                amount, others = value_of(value.args[1]), [body[:k], body[k + 1 :]]
                if (
                    amount
                    and isinstance(amount, int)
                    and counter not in self.written(others, scope)
                ):
                    return counter, amount if value.op == "+" else -amount
        return None


def _names(root: Any, kinds: Any) -> set[str]:
    return {node.name for node in syntax.walk(root) if isinstance(node, kinds)}


def _is_of_bits(condition: Expression) -> bool:
    parts = list(expressions.walk(condition))
    return Bits in map(type, parts) and not any(isinstance(part, Variable) for part in parts)


def _blurred(arg: Any) -> Any:
    if isinstance(arg, Register | Location):
        return arg
    return Variable(FLOAT if isinstance(arg, Classical) else type_of(arg))


def _signature(arg: Any) -> Hashable:
    """All of an argument that a count can depend on."""
    if isinstance(arg, Location):
        return type_of(arg.target)
    return (type(arg), arg) if is_known(arg) and not isinstance(arg, Register) else interval_of(arg)
