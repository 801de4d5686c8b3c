"""Control flow and variables as methods of a circuit, with Qiskit's spellings."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial, reduce
from itertools import accumulate
from typing import Any, Self

from samebits.frontend.circuit.storage import Mark, Storage
from samebits.frontend.classical import expressions
from samebits.frontend.classical.arithmetic import ClassicalError
from samebits.frontend.classical.expressions import Bits, Expression, Variable, operate, type_of
from samebits.frontend.classical.handle import Classical, at_caller, expression_of
from samebits.frontend.classical.types import BOOL, FLOAT, INT, Type
from samebits.frontend.graph import caller
from samebits.ir.errors import TraceError
from samebits.runtime.allowance import allowed


def any_of(subject: Expression, values: Sequence[Expression]) -> Expression:
    """A balanced tree, so that a long list of labels does not nest deeply."""
    if len(values) < 2:
        return operate("==", subject, values[0]) if values else False
    half = len(values) // 2
    return operate("||", any_of(subject, values[:half]), any_of(subject, values[half:]))


def _jumps(storage: Storage) -> bool:
    """Whether a loop's body leaves that loop, or goes on to its next trip."""
    enclosing = []
    for event in storage.events:
        if event.name in ("if", "while"):
            enclosing.append(event.name)
        elif event.name == "close":
            enclosing.pop()
        elif event.name in ("break", "continue") and "while" not in enclosing:
            return True
    return False


def _bound(variable: Variable, value: Expression, leaf: Variable | Bits) -> Expression:
    return value if leaf is variable else leaf


class _Cases:
    """The `case` of `with circuit.switch(target) as case`."""

    DEFAULT = object()

    def __init__(self, circuit: BlockMethods, subject: Expression):
        self._circuit = circuit
        self._subject = subject
        self._end = circuit.storage.mark()
        self._seen: set[Any] = set()

    def require_nothing_between(self) -> None:
        if self._circuit.storage.mark() != self._end:
            hint = "move the rest into a `with case(...)`, or out of the switch"
            raise TraceError("a switch holds only cases", where=caller(), hint=hint)

    @contextmanager
    def __call__(self, *labels: Any) -> Iterator[None]:
        self.require_nothing_between()
        with at_caller():
            values = [
                expressions.integer(expression_of(v)) for v in labels if v is not self.DEFAULT
            ]
            condition = any_of(self._subject, values)
        if self.DEFAULT in self._seen:
            raise TraceError("no case can follow the default one", where=caller())
        if not labels or len(self._seen.union(values)) < len(self._seen) + len(values):
            message = f"a case needs one or more labels that no other has, got {values}"
            raise TraceError(message, where=caller())
        is_default, is_first = len(values) < len(labels), not self._seen
        self._seen.update([self.DEFAULT] if is_default else values)
        if is_first:
            block = self._circuit._block("if", is_default or condition)
        else:
            arm = ("else",) if is_default else ("elif", condition)
            block = self._circuit._next_arm(self._end, *arm)
        with block:
            yield
        self._end = self._circuit.storage.mark()


class BlockMethods(ABC):
    """
    A condition is a `Classical`, or a pair of bits and the value that they must have.

    Bits are one's number, a list of numbers with the lowest first, a register's name, or any of
    `clbits` and `cregs`.
    """

    num_qubits: int
    registers: dict[str, int]
    storage: Storage
    # The kinds of the `with` blocks that have not ended yet.
    _open: list[str]

    @abstractmethod
    def _bit(self, bit: Any) -> Expression: ...

    @property
    def cregs(self) -> list[Classical]:
        ends = [0, *accumulate(self.registers.values())]
        return [Classical(expressions.bits(range(*span))) for span in zip(ends, ends[1:])]

    @property
    def clbits(self) -> list[Classical]:
        return [bit for register in self.cregs for bit in register]

    def _value(self, value: Any) -> Expression:
        expression, count = expression_of(value), sum(self.registers.values())
        for part in expressions.walk(expression):
            if isinstance(part, Bits) and max(part.members) >= count:
                message = f"this circuit has {count} bits, and so no bit {max(part.members)}"
                raise ClassicalError(message, hint="use its own clbits or cregs")
        return expression

    def _subject(self, subject: Any) -> Expression:
        if isinstance(subject, Classical):
            return self._value(subject)
        if isinstance(subject, str):
            if subject not in self.registers:
                hint = f"the registers are {', '.join(self.registers) or 'none'}"
                raise ClassicalError(f"there is no register called {subject!r}", hint=hint)
            return self.cregs[list(self.registers).index(subject)].expression
        if not isinstance(subject, Iterable):
            return self._bit(subject)
        if not (members := [self._bit(bit) for bit in subject]):
            raise ClassicalError("expected one or more bits, got none")
        return reduce(lambda low, high: operate("++", low, high), members)

    def _target(self, subject: Any) -> Expression:
        target = self._subject(subject)
        if not isinstance(expressions.root_of(target), Variable | Bits):
            raise ClassicalError("only bits and variables can be written", hint="use add_var")
        return target

    def _condition(self, condition: Any) -> Expression:
        with at_caller():
            if isinstance(condition, Classical):
                return expressions.scalar(self._value(condition), "a condition")
            if not (isinstance(condition, tuple | list) and len(condition) == 2):
                hint = "give bits and their value, as in (0, 1), or an expression of clbits"
                raise ClassicalError(f"{condition!r} is not a condition", hint=hint)
            subject, value = self._subject(condition[0]), self._value(condition[1])
            if isinstance(subject, Bits) and isinstance(value, int | float):
                value = expressions.integer(value)
                if not 0 <= expressions.value_of(value) < 1 << len(subject.members):
                    raise ClassicalError(f"a {subject.type} is never {value}")
            return operate("==", subject, value)

    @contextmanager
    def _recording(self, kind: str) -> Iterator[Mark]:
        """A block that raises leaves nothing behind."""
        start = self.storage.mark()
        self._open.append(kind)
        try:
            yield start
        except BaseException:
            self.storage.cut(start)
            raise
        finally:
            self._open.pop()

    @contextmanager
    def _block(self, name: str, *operands: Expression) -> Iterator[None]:
        place = caller()
        with self._recording(name):
            self.storage.add_statement(name, place, *operands)
            yield
        self.storage.add_statement("close", place)

    @contextmanager
    def _next_arm(self, after: Mark | None, name: Any, *operands: Any) -> Iterator[None]:
        if self.storage.mark() != after:
            raise TraceError("an else must come straight after its if, and once", where=caller())
        closing = self.storage.events.pop()
        try:
            with self._recording(name):
                self.storage.add_statement(name, caller(), *operands)
                yield
        finally:
            self.storage.add_statement("close", closing.place)

    @contextmanager
    def _if(self, condition: Expression) -> Iterator[AbstractContextManager[None]]:
        end: Mark | None = None

        @contextmanager
        def otherwise() -> Iterator[None]:
            with self._next_arm(end, "else"):
                yield

        with self._block("if", condition):
            yield otherwise()
        end = self.storage.mark()

    def if_test(self, condition: Any) -> AbstractContextManager[AbstractContextManager[None]]:
        """Use it as `with c.if_test((0, 1)) as else_:`, and then perhaps `with else_:`."""
        return self._if(self._condition(condition))

    def while_loop(self, condition: Any) -> AbstractContextManager[None]:
        return self._block("while", True if condition is True else self._condition(condition))

    @contextmanager
    def switch(self, target: Any) -> Iterator[_Cases]:
        """Use it `as case`, around `with case(0, 1):` and `with case(case.DEFAULT):`."""
        with at_caller():
            cases = _Cases(self, expressions.integer(self._subject(target)))
        with self._recording("switch"):
            yield cases
            cases.require_nothing_between()

    @contextmanager
    def for_loop(self, indexset: Iterable[Any]) -> Iterator[Classical]:
        """Gives the loop's variable. The loop is unrolled, unless it has a break or a continue."""
        if not isinstance(indexset, Iterable):
            message = f"a loop runs over a range or a list, got {indexset!r}"
            raise TraceError(message, where=caller())
        values, place = [expression_of(value) for value in indexset], caller()
        kind = FLOAT if FLOAT in map(type_of, values) else INT
        variable, qubits = Variable(kind), range(self.num_qubits)
        with self._recording("while") as start, at_caller():
            yield Classical(variable)
            body = self.storage.cut(start)
            if any(e.name == "assign" and e.operands[0] is variable for e in body.events):
                raise ClassicalError("a loop's variable cannot be written", hint="use add_var")
            if not (values and _jumps(body)):
                for value in values:
                    bound = partial(_bound, variable, expressions.cast(value, kind))
                    self.storage.extend(body, qubits, bound)
                return
            table, trip = (
                expressions.array(values, kind._replace(shape=(len(values),))),
                Variable(INT),
            )
            add = self.storage.add_statement
            if not expressions.is_known(table):
                table, computed = Variable(type_of(table)), table
                add("assign", place, table, computed)
            add("assign", place, trip, 0)
            add("while", place, operate("<", trip, len(values)))
            add("assign", place, variable, expressions.index(table, trip))
            add("assign", place, trip, operate("+", trip, 1))
            self.storage.extend(body, qubits, lambda leaf: leaf)
            add("close", place)

    def _jump(self, name: str) -> Self:
        if "while" not in self._open:
            hint = "put it in a while_loop or a for_loop"
            raise TraceError(f"{name}_loop is outside any loop", where=caller(), hint=hint)
        self.storage.add_statement(name, caller())
        return self

    def break_loop(self) -> Self:
        return self._jump("break")

    def continue_loop(self) -> Self:
        return self._jump("continue")

    def add_var(self, name: str, initial: Any, *, width: int | None = None) -> Classical:
        """
        A variable of the initial value's type; a list makes an array. The name is only for you.

        With a `width`, it is an unsigned integer of that many bits.
        """
        most = allowed().integer_bits
        if width is not None and not (isinstance(width, int) and 0 < width <= most):
            message = f"{name} must have 1 to {most} bits, got {width!r}"
            raise TraceError(message, where=caller())

        def build(item: Any) -> Expression:
            if isinstance(item, Classical | str) or not isinstance(item, Iterable):
                value = self._value(item)
                return expressions.cast(value, Type("uint", width)) if width else value
            if not (items := [build(part) for part in item]):
                raise ClassicalError(f"the array {name} is empty")
            kind = max(map(type_of, items), key=lambda t: (t.name == "float", t.name != BOOL.name))
            kind = kind._replace(name="uint", width=kind.bits) if kind.name == "bit" else kind
            return expressions.array(items, kind._replace(shape=(len(items), *kind.shape)))

        with at_caller():
            value = build(initial)
        variable = Classical(Variable(type_of(value)))
        self.store(variable, Classical(value))
        return variable

    def store(self, lvalue: Any, rvalue: Any) -> Self:
        """Writes to bits, to a variable, or to a part of one."""
        with at_caller():
            target = self._target(lvalue)
            value = expressions.stored(self._value(rvalue), type_of(target))
        self.storage.add_statement("assign", caller(), target, value)
        return self


def require_closed(circuit: BlockMethods) -> None:
    if circuit._open:
        hint = "use it after the `with` block"
        raise TraceError("this circuit has an unfinished block", where=caller(), hint=hint)
