"""
Reads branches, loops and jumps.

What is known is decided here: branches are chosen and loops unrolled. A loop or a subroutine
that turns out to depend on measurements is taken back, and read again as a loop for the shots.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar

from samebits.frontend.circuit.blocks import any_of
from samebits.frontend.classical import expressions
from samebits.frontend.classical.arithmetic import shown
from samebits.frontend.classical.expressions import (
    Expression,
    Variable,
    is_known,
    operate,
    type_of,
    value_of,
)
from samebits.frontend.classical.types import BOOL, FLOAT, INT, Type
from samebits.frontend.qasm import syntax
from samebits.frontend.qasm.program import Frame
from samebits.frontend.qasm.scope import Scope, inside
from samebits.frontend.qasm.values import has_effects
from samebits.frontend.qasm.variables import Variables, written_names
from samebits.ir import interrupts
from samebits.ir.errors import QasmError

Result = TypeVar("Result")
# It counts past the end of any range of 64-bit integers.
COUNTER = Type("int", 128)


class End(Exception):
    """Every shot has reached an `end`."""


class KnownJump(Exception):
    """A break, continue or return that does not depend on measurements."""

    def __init__(self, name: str, value: Expression | None = None):
        self.name = name
        self.value = value


class _Undecided(Exception):
    """This frame depends on measurements."""

    def __init__(self, frame: Frame):
        self.frame = frame


class Flow(Variables):
    @abstractmethod
    def run(self, node: syntax.Statement, scope: Scope) -> None: ...

    def control(self, node: syntax.Statement, scope: Scope) -> None:
        if isinstance(node, syntax.If):
            self._branches(node, node.arms, scope)
        elif isinstance(node, syntax.Switch):
            self._branches(node, self.arms(node, scope), scope)
        elif isinstance(node, syntax.While):
            self._while(node, scope)
        elif isinstance(node, syntax.For):
            self._for(node, scope)
        else:
            assert isinstance(node, syntax.Jump)
            self._jump(node, scope)

    def condition(self, test: Any, scope: Scope) -> Expression:
        """A test is syntax, a function that gives the condition, or None."""
        return test is None or (test() if callable(test) else self.values.condition(test, scope))

    def _branches(
        self, node: syntax.If | syntax.Switch, arms: Iterable[tuple[Any, Any]], scope: Scope
    ) -> None:
        is_kept, in_chain = isinstance(node, syntax.If) and node.is_kept, False
        with ExitStack() as blocks:
            for test, body in arms:
                if in_chain and (test is None or has_effects(test, scope)):
                    self.emit("else", body.offset)
                    in_chain = False
                condition = self.condition(test, scope)
                if test is None or (is_known(condition) and not is_kept):
                    if value_of(condition):
                        if in_chain:
                            self.emit("else", body.offset)
                        self.run(body, scope)
                        return
                    continue
                if in_chain:
                    self.emit("elif", body.offset, condition)
                else:
                    for variable in self.written(node, scope):
                        self.leave_to_shots(variable, node.offset)
                    blocks.enter_context(self.opened("if", node.offset, condition))
                    in_chain = True
                self.run(body, scope)

    def arms(self, node: syntax.Switch, scope: Scope) -> list[tuple[Any, Any]]:
        subject = self.values.typed(node.subject, scope)
        subject = self.values.at(node.subject.offset, expressions.integer, subject)
        arms, seen = [], set()
        for labels, body in node.cases:
            numbers = [self.values.integer(label, scope) for label in labels]
            for label, number in zip(labels, numbers):
                if number in seen:
                    message = f"the label {shown(number)} appears twice"
                    raise self.source.error(label.offset, message, "remove one")
                seen.add(number)
            arms.append((partial(any_of, subject, numbers) if labels else None, body))
        return arms

    @contextmanager
    def _entered(self, frame: Frame) -> Iterator[Frame]:
        self.program.frames.append(frame)
        try:
            yield frame
        finally:
            self.program.frames.pop()

    def _either(
        self,
        frame: Frame,
        written: Sequence[Expression],
        offset: int,
        decided: Callable[[Frame], Result] | None,
        kept: Callable[[], Result],
    ) -> Result:
        """Reads it as decided, and failing that takes it all back and keeps it for the shots."""
        mark = self.storage.mark()
        before = {v: self.known[v] for v in written if isinstance(v, Variable) and v in self.known}
        try:
            if decided is not None:
                with self._entered(frame):
                    return decided(frame)
        except _Undecided as undecided:
            if undecided.frame is not frame:
                raise
        self.storage.cut(mark)
        self.known.update(before)
        for variable in written:
            self.leave_to_shots(variable, offset)
        return kept()

    def _loop(
        self,
        node: syntax.For | syntax.While,
        written: Sequence[Expression],
        unrolled: Callable[[Frame], None] | None,
        kept: Callable[[Frame], None],
    ) -> None:
        """
        A loop that is read again knows less than before, so one inside that was kept is kept again.

        Trying each anew would take twice as long for every level of nesting.
        """
        frame = Frame("for" if isinstance(node, syntax.For) else "while", self.program.depth)
        outer = self.program.frames[-1] if self.program.frames else Frame("", 0)
        if outer.is_kept and id(node) in outer.undecided:
            frame.undecided, unrolled = outer.undecided[id(node)], None

        def again() -> None:
            outer.undecided[id(node)] = frame.undecided
            kept(Frame("while", frame.depth + 1, is_kept=True, undecided=frame.undecided))

        self._either(frame, written, node.offset, unrolled, again)

    def _trip(self, body: syntax.Statement, scope: Scope) -> bool:
        """Whether the loop goes on."""
        interrupts.check()
        try:
            self.run(body, scope)
        except KnownJump as jump:
            if jump.name == "return":
                raise
            return jump.name == "continue"
        return True

    @contextmanager
    def _kept_loop(self, frame: Frame, offset: int, condition: Expression) -> Iterator[None]:
        with self.opened("while", offset, condition), self._entered(frame):
            yield
        if frame.has_return:
            called = next(each for each in self.program.frames[::-1] if each.kind == "def")
            assert called.returned is not None
            with self.opened("if", offset, called.returned):
                self.emit("break", offset)

    def endless(self, node: syntax.While) -> QasmError:
        message = f"this loop has not ended after {self.program.allowed.trips:,} trips"
        return self.source.past("trips", node.offset, message, "check its condition")

    def _while(self, node: syntax.While, scope: Scope) -> None:
        def unrolled(frame: Frame) -> None:
            for trip in range((most := self.program.allowed.trips) + 1):
                self.program.budget.spend(1, self.source, node.offset)
                if not is_known(condition := self.values.condition(node.condition, scope)):
                    raise _Undecided(frame)
                if not value_of(condition):
                    return
                if trip < most and not self._trip(node.body, scope):
                    return
            raise self.endless(node)

        def kept(frame: Frame) -> None:
            is_inside = has_effects(node.condition, scope)
            head = is_inside or self.values.condition(node.condition, scope)
            with self._kept_loop(frame, node.offset, head):
                if is_inside:
                    is_over = operate("!", self.values.condition(node.condition, scope))
                    with self.opened("if", node.offset, is_over):
                        self.emit("break", node.offset)
                self.run(node.body, scope)

        self._loop(node, self.written(node, scope), None if node.is_kept else unrolled, kept)

    def items(self, node: syntax.For, kind: Type | None, scope: Scope) -> list[Expression]:
        assert not isinstance(node.values, syntax.Range)
        if isinstance(node.values, syntax.Listed):
            items = [self.values.initial(item, kind, scope, False) for item in node.values.items]
            return [self.held(item, node.offset) for item in items]
        whole = self.held(self.values.typed(node.values, scope), node.offset)
        source = type_of(whole)
        if len(source.shape) != 1 and not (source.name == "bit" and source.width):
            message = "a loop runs over a range or a set, or over bits or an array of one axis"
            raise self.source.error(node.values.offset, message, "write [first:last] or {a, b}")
        return [expressions.index(whole, k) for k in range(expressions.extents(source)[0])]

    def _for(self, node: syntax.For, scope: Scope) -> None:
        offset, values = node.offset, self.values
        kind = values.type(node.type, scope, offset) if node.type else None
        items: Sequence[Expression] | None
        if isinstance(node.values, syntax.Range):
            ends: list[Any] = list(values.ends(node.values, scope, values.index))
            start, step, stop = ends = [self.held(end, offset) for end in ends]
            is_fixed = all(map(is_known, ends))
            items = range(start, stop + (1 if step > 0 else -1), step) if is_fixed else None
        else:
            items = self.items(node, kind, scope)
            start, step, stop = 0, 1, len(items) - 1
        is_written = node.variable in written_names(node.body, scope)

        def inner(item: Expression, is_variable: bool) -> Scope:
            if is_variable:
                variable = self.variable(kind or type_of(item), item, offset)
                return inside(scope, {node.variable: variable})
            item = values.at(offset, expressions.cast, item, kind) if kind else item
            return inside(scope, {node.variable: item})

        def unrolled(_: Frame) -> None:
            assert items is not None
            budget = self.program.budget
            budget.spend(len(items[: budget.most + 1]), self.source, offset)
            for item in items:
                if not self._trip(node.body, inner(item, is_written)):
                    break

        def kept(frame: Frame) -> None:
            item: Expression
            item = counter = Variable(COUNTER)
            if isinstance(items, list):
                element = kind or (FLOAT if FLOAT in map(type_of, items) else INT)
                element = BOOL if element.name == "bit" and not element.width else element
                table = values.at(
                    offset, expressions.array, items, element._replace(shape=(len(items),))
                )
                item = expressions.index(self.held(table, offset), counter)
            self.emit("assign", offset, counter, expressions.stored(start, COUNTER))
            if is_known(step):
                goes_on = operate("<=" if step > 0 else ">=", counter, stop)
            else:
                goes_on = operate(">=", operate("*", operate("-", stop, counter), step), 0)
            with self._kept_loop(frame, offset, goes_on):
                trip = inner(item, True)
                self.emit("assign", offset, counter, operate("+", counter, step))
                self.run(node.body, trip)

        self._loop(node, self.written(node.body, scope), None if items is None else unrolled, kept)

    def _jump(self, node: syntax.Jump, scope: Scope) -> None:
        frames, depth = self.program.frames, self.program.depth
        if node.name == "return":
            self._return(node, scope)
        elif node.name == "end":
            if not depth:
                raise End
            self._require_kept(frames)
            self.emit("end", node.offset)
        elif not frames or frames[-1].kind == "def":
            message = f"this {node.name} is outside any loop"
            raise self.source.error(node.offset, message, "to stop the program, use `end`")
        elif frames[-1].is_kept:
            self.emit(node.name, node.offset)
        else:
            raise KnownJump(node.name) if depth == frames[-1].depth else _Undecided(frames[-1])

    def _require_kept(self, frames: Sequence[Frame]) -> None:
        """A `while` that only some shots leave has no number of trips to unroll."""
        for frame in frames:
            if frame.kind == "while" and not frame.is_kept:
                raise _Undecided(frame)

    def _return(self, node: syntax.Jump, scope: Scope) -> None:
        frames, offset = self.program.frames, node.offset
        calls = [k for k, frame in enumerate(frames) if frame.kind == "def"]
        if not calls:
            hint = "to stop the program, use `end`"
            raise self.source.error(offset, "this return is outside any subroutine", hint)
        frame, *loops = frames[calls[-1] :]
        kind, value = frame.result_type, None
        if (kind is None) != (node.value is None):
            message = f"this subroutine returns {kind or 'nothing'}"
            raise self.source.error(offset, message, "make the two agree")
        is_certain = self.program.depth == frame.depth
        if not is_certain:
            if not frame.is_kept:
                raise _Undecided(frame)
            self._require_kept(loops)
        if kind is not None and node.value is not None:
            value = self.values.initial(node.value, kind, scope, True)
            value = self.values.at(offset, expressions.cast, value, kind)
        if frame.result is not None and value is not None:
            self.assign(frame.result, value, offset)
        if is_certain:
            raise KnownJump("return", value)
        for loop in loops:
            loop.has_return = True
        if frame.returned is not None and any(loop.is_kept for loop in loops):
            self.emit("assign", offset, frame.returned, True)
        self.emit("break", offset)
