"""Inlines subroutines."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from samebits.frontend.classical import expressions
from samebits.frontend.classical.expressions import (
    Expression,
    Variable,
    root_of,
    type_of,
)
from samebits.frontend.classical.types import BOOL, Type, zero
from samebits.frontend.qasm import syntax
from samebits.frontend.qasm.flow import Flow, KnownJump
from samebits.frontend.qasm.program import Frame
from samebits.frontend.qasm.scope import Location, Register, Scope, Subroutine, inside
from samebits.runtime.allowance import or_raise


class Subroutines(Flow):
    @abstractmethod
    def qubits(self, node: syntax.Reference, scope: Scope) -> Register: ...

    def subroutine(self, node: syntax.Subroutine) -> Subroutine:
        scope, self.program.has_subroutines = self.program.scope, True
        jumps = (part.name for part in syntax.walk(node) if isinstance(part, syntax.Jump))
        self.program.has_end_in_subroutine |= "end" in jumps
        types = [self.values.type(param.type, scope, param.offset) for param in node.params]
        result = self.values.type(node.result, scope, node.offset) if node.result else None
        return Subroutine(node, types, self._inline, result)

    def _argument(self, arg: Any, param: syntax.Declaration, kind: Type, scope: Scope) -> Any:
        """Qubits, a reference to an array, or a value."""
        if kind.name != "qubit" and not kind.shape:
            value = self.values.initial(arg, kind, scope, True)
            return self.held(self.values.at(arg.offset, expressions.cast, value, kind), arg.offset)
        found: Any = "a value"
        if isinstance(arg, syntax.Reference) and kind.name == "qubit":
            members = self.qubits(arg, scope).members
            if len(members) == (kind.width or 1):
                return Register("qubit", members, single=kind.width is None)
            found = f"qubit[{len(members)}]"
        elif isinstance(arg, syntax.Reference):
            is_mutable = param.qualifier == "mutable"
            target = self.target(arg, scope) if is_mutable else self.values.location(arg, scope)
            found = type_of(target)
            fits = all(wanted in (-1, size) for wanted, size in zip(kind.shape, found.shape))
            if fits and found[:2] == kind[:2] and len(found.shape) == len(kind.shape):
                return Location(target, is_readonly=not is_mutable, is_lent=True)
        message = f"{param.name!r} must be {str(kind).replace('-1', '_')}, got {found}"
        raise self.source.error(arg.offset, message, "check the order of the arguments")

    def call(self, node: syntax.Call, scope: Scope) -> Expression | None:
        called: Subroutine = scope[str(node.function)]
        params, name = called.definition.params, called.definition.name
        if len(node.args) != len(params):
            message = f"{name} takes {len(params)} arguments, got {len(node.args)}"
            raise self.source.error(node.offset, message, "qubits go in the parentheses too")
        args = [self._argument(*each, scope) for each in zip(node.args, params, called.types)]
        qubits = [qubit for arg in args if isinstance(arg, Register) for qubit in arg.members]
        if len(set(qubits)) < len(qubits):
            message = f"{name} is given the same qubit twice"
            raise self.source.error(node.offset, message, "its qubits must differ")
        return self.inline(called, args, node.offset)

    def inline(self, called: Subroutine, args: list[Any], offset: int) -> Expression | None:
        most = self.program.allowed.call_depth
        if sum(frame.kind == "def" for frame in self.program.frames) >= most:
            what = f"a chain of over {most} calls, or recursion on measurements,"
            raise self.source.refusal(offset, what, or_raise("call_depth", "use a loop"))
        self.program.budget.spend(1, self.source, offset)
        return called.inline(called, args)

    def parameters(self, called: Subroutine, args: Sequence[Any]) -> Scope:
        """The scope in which a subroutine's body starts."""
        scope = inside(self.program.scope, {})
        for param, wanted, arg in zip(called.definition.params, called.types, args):
            is_value = not isinstance(arg, Register | Location)
            scope[param.name] = self.variable(wanted, arg, param.offset) if is_value else arg
        return scope

    def _inline(self, called: Subroutine, args: list[Any]) -> Expression | None:
        node, kind = called.definition, called.result

        def run_body() -> Expression | None:
            scope = self.parameters(called, args)
            try:
                for statement in node.body:
                    self.run(statement, scope)
            except KnownJump as jump:
                return jump.value
            return None

        def decided(_: Frame) -> Expression | None:
            if (value := run_body()) is None and kind is not None:
                message = f"{node.name} ends without returning its {kind}"
                raise self.source.error(node.offset, message, "add a return")
            return None if value is None else self.held(value, node.offset)

        def kept() -> Expression | None:
            # A return is a break from a loop of one trip.
            result, returned = kind and Variable(kind), Variable(BOOL)
            for variable in filter(None, (result, returned)):
                self.assign(
                    variable, expressions.constant(zero(variable.type), variable.type), node.offset
                )
            with self.opened("while", node.offset, True):
                with self._entered(Frame("def", self.program.depth, True, kind, result, returned)):
                    run_body()
                self.emit("break", node.offset)
            return result

        lent = [root_of(a.target) for a in args if isinstance(a, Location) and not a.is_readonly]
        frame = Frame("def", self.program.depth, result_type=kind)
        return self._either(frame, lent, node.offset, decided, kept)
