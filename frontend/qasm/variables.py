"""
Declares and assigns variables.

A variable stays with the reader for as long as its value is known. It is left to the shots once
it gets a value that is not, or before a block that they decide and that may write it.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from samebits.frontend.classical import expressions
from samebits.frontend.classical.expressions import Expression, Variable, is_known, root_of, type_of
from samebits.frontend.classical.memory import Memory
from samebits.frontend.classical.types import Type, zero
from samebits.frontend.qasm import syntax
from samebits.frontend.qasm.lexer import Token
from samebits.frontend.qasm.program import Program
from samebits.frontend.qasm.scope import Location, Register, Scope, Subroutine
from samebits.frontend.qasm.source import Source
from samebits.frontend.qasm.values import Evaluator
from samebits.ir.errors import Place

# All arrays together may be as large as this many of the largest size.
_LARGEST_ARRAYS = 16


def written_names(root: Any, scope: Scope) -> list[str]:
    """The names that a statement may write, judged by its text alone."""

    def is_mutable(called: Any, position: int) -> bool:
        params = called.definition.params if isinstance(called, Subroutine) else []
        return position < len(params) and params[position].qualifier == "mutable"

    return [
        name
        for name, called, position in syntax.writes(root)
        if called is None or is_mutable(scope.get(called), position)
    ]


class Variables(ABC):
    def __init__(self, program: Program, source: Source):
        self.program = program
        self.source = source
        self.storage = program.circuit.storage
        self.known = program.known
        self.values = Evaluator(source, program.version, self)

    @abstractmethod
    def call(self, node: syntax.Call, scope: Scope) -> Expression | None: ...

    @abstractmethod
    def measured(self, node: syntax.Measured, scope: Scope) -> Expression: ...

    def guarded(
        self, symbol: Token, left: Expression, right: syntax.Expression, scope: Scope
    ) -> Expression:
        """`left && right` or `left || right`, where the right side must run only if needed."""
        offset, result = symbol.offset, Variable(Type("bool"))
        self.assign(result, left, offset)
        for variable in self.written(right, scope):
            self.leave_to_shots(variable, offset)
        needed = result if symbol.text == "&&" else expressions.operate("!", result)
        with self.opened("if", offset, needed):
            self.assign(result, self.values.condition(right, scope), offset)
        return result

    def place(self, offset: int) -> Place:
        return Place(self.source.name, self.source.line(offset))

    def emit(self, name: str, offset: int, *operands: Expression) -> None:
        self.program.budget.spend(1, self.source, offset)
        self.storage.add_statement(name, self.place(offset), *operands)

    @contextmanager
    def opened(self, name: str, offset: int, condition: Expression) -> Iterator[None]:
        self.emit(name, offset, condition)
        self.program.depth += 1
        try:
            yield
        finally:
            self.program.depth -= 1
        self.emit("close", offset)

    def written(self, node: Any, scope: Scope) -> list[Expression]:
        found = (scope.get(name) for name in written_names(node, scope))
        return [root_of(each.target) for each in found if isinstance(each, Location)]

    def leave_to_shots(self, target: Expression, offset: int, is_overwritten: bool = False) -> None:
        if isinstance(variable := root_of(target), Variable) and variable in self.known:
            value = self.known.pop(variable)
            if not (is_overwritten and target is variable):
                self.emit("assign", offset, variable, value)

    def held(self, value: Expression, offset: int) -> Expression:
        """The value as it is now, whatever is written later."""
        if is_known(value):
            return value
        self.emit("assign", offset, copy := Variable(type_of(value)), value)
        return copy

    def assign(self, target: Expression, value: Expression, offset: int) -> None:
        value = self.values.at(offset, expressions.stored, value, type_of(target))
        root, is_fixed, part = root_of(target), is_known(value), target
        while isinstance(part, expressions.Index):
            is_fixed, part = is_fixed and all(map(is_known, part.keys)), part.base
        if is_fixed and isinstance(root, Variable) and root in self.known:
            memory = Memory(0, {root: expressions.value_of(self.known[root])})
            memory.assign(target, value)
            self.known[root] = expressions.constant(memory.variables[root], root.type)
        else:
            self.leave_to_shots(target, offset, is_overwritten=True)
            self.emit("assign", offset, target, value)

    def variable(self, kind: Type, value: Expression | None, offset: int) -> Location:
        variable = Variable(kind)
        self.known[variable] = expressions.constant(zero(kind), kind)
        if value is not None:
            self.assign(variable, value, offset)
        return Location(variable)

    def declare(self, node: syntax.Declaration, scope: Scope) -> Location | Expression:
        kind, value = self.values.type(node.type, scope, node.offset), None
        if node.type.rank is not None:
            hint = "give the size of each axis"
            raise self.source.error(node.offset, "only a parameter can have #dim", hint)
        if kind.shape:
            self._count_array(math.prod(kind.shape), node.offset)
        if node.qualifier == "input":
            value = self.program.inputs.value(node, kind, self.source, self)
        elif node.value is not None:
            is_typed = kind.name == "bit" or bool(kind.shape)
            value = self.values.initial(node.value, kind, scope, is_typed)
        if node.qualifier == "const" and value is not None:
            if not is_known(value):
                message = f"the constant {node.name!r} depends on measurements"
                raise self.source.error(node.offset, message, "leave out `const`")
            return self.values.at(node.offset, expressions.cast, value, kind)
        if node.is_kept and value is None and scope is self.program.scope:
            return Location(Variable(kind))
        return self.variable(kind, value, node.offset)

    def _count_array(self, size: int, offset: int) -> None:
        program, most = self.program, _LARGEST_ARRAYS * self.program.allowed.elements
        program.elements += size - program.arrays.get((self.source, offset), 0)
        program.arrays[self.source, offset] = size
        if program.elements > most:
            message = f"this makes over {most:,} elements in all arrays together"
            raise self.source.past("elements", offset, message, "use fewer arrays")

    def target(self, node: syntax.Reference, scope: Scope) -> Expression:
        target: Expression = self.values.location(node, scope)
        found = scope.get(node.name)
        if not isinstance(found, Location | Register) or getattr(found, "is_readonly", False):
            hint = "constants and readonly arrays keep their values"
            raise self.source.error(node.offset, f"{node.name!r} cannot be assigned to", hint)
        in_subroutine = any(frame.kind == "def" for frame in self.program.frames)
        is_global = isinstance(found, Location) and any(
            isinstance(outer, Location) and outer.target is root_of(target)
            for outer in (self.program.scope.values() if in_subroutine else ())
        )
        if is_global and not getattr(found, "is_lent", False):
            message = f"a subroutine cannot write the global variable {node.name!r}"
            raise self.source.error(node.offset, message, "return the value, or pass an array")
        return target

    def assigned(self, node: syntax.Assignment, scope: Scope) -> tuple[Expression, Expression]:
        """The target and its new value."""
        target = self.target(node.target, scope)
        value = self.values.initial(node.value, type_of(target), scope, True)
        if node.operator is not None:
            value = self.values.binary(node.operator, self.values.current(target), value, True)
        return target, value
