"""
Counts the steps that branches and loops will take at least, so that a runaway is refused at once.

It visits a loop's body once, or a few times, with the loop's variable as an interval.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from samebits.frontend.classical import expressions
from samebits.frontend.classical.expressions import (
    Bits,
    Expression,
    Operation,
    Variable,
    is_known,
    type_of,
    value_of,
)
from samebits.frontend.classical.types import FLOAT, INT, Type
from samebits.frontend.qasm import syntax
from samebits.frontend.qasm.counting import Count, Counting, Notes
from samebits.frontend.qasm.intervals import Ranging, fits, interval_of, truth_of
from samebits.frontend.qasm.program import Program
from samebits.frontend.qasm.scope import Location, Register, Scope, inside
from samebits.frontend.qasm.values import has_effects

# A loop whose trips differ is counted in this many parts, and such a loop inside it in fewer.
_PARTS, _INNER_PARTS = 64, 4


class Forecast(Counting):
    def __init__(self, program: Program, notes: Notes):
        super().__init__(program, notes)
        # The last `while` that was found to make too many trips, if it is reached.
        self.too_long: syntax.While | None = None
        self._parts = _PARTS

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
            self.too_long = node if trips > self.program.allowed.trips else None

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
