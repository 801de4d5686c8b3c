"""Gate definitions, and the expansion of calls into rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from samebits.frontend.circuit import rows
from samebits.frontend.circuit.library import Gate
from samebits.frontend.circuit.rows import Row
from samebits.frontend.classical import expressions
from samebits.frontend.classical.expressions import Expression, Pick, is_known, type_of
from samebits.frontend.classical.handle import Classical
from samebits.frontend.classical.types import INTEGERS
from samebits.frontend.qasm import syntax
from samebits.frontend.qasm.budget import Budget
from samebits.frontend.qasm.operands import resolve
from samebits.frontend.qasm.parser import KEYWORDS
from samebits.frontend.qasm.scope import Register, Scope, inside
from samebits.frontend.qasm.spelling import suggestion
from samebits.frontend.qasm.values import Evaluator
from samebits.ir.gates import CODES
from samebits.runtime.allowance import allowed

GLOBAL_PHASE = Gate(1, 0, lambda angle: [rows.row("gphase", 0, angle)])


@dataclass(frozen=True)
class Defined(Gate):
    """
    A file's own gate, which nests `depth` calls. `scope` gives its body's, for some arguments.

    One that `is_even` has no loops or powers, and always takes `steps` steps to make `size` rows.
    """

    body: syntax.Block
    scope: Callable[[Sequence[Any], Scope], Scope]
    depth: int
    is_even: bool
    steps: int
    size: int


def size_of(gate: Gate) -> tuple[int, int]:
    """The steps and the rows that any call of it makes at least."""
    return (gate.steps, gate.size) if isinstance(gate, Defined) else (1, 1)


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


@dataclass
class Undecided:
    """
    What a call leaves to the shots.

    In its rows, qubit `first + k` stands for `picks[k]`. The rows are repeated by the `powers`.
    """

    first: int
    picks: list[Pick] = field(default_factory=list)
    powers: list[Expression] = field(default_factory=list)

    def number(self, qubit: int | Pick) -> int:
        if isinstance(qubit, int):
            return qubit
        if qubit not in self.picks:
            self.picks.append(qubit)
        return self.first + self.picks.index(qubit)


def _trips(values: Evaluator, loop: syntax.For, scope: Scope, budget: Budget) -> Iterator[Scope]:
    """The scope of each trip of a loop in a gate's body."""
    kind = values.type(loop.type, scope, loop.offset) if loop.type else None
    numbers: Sequence[Expression]
    if isinstance(loop.values, syntax.Listed):
        numbers = [values.initial(item, kind, scope, False) for item in loop.values.items]
    elif isinstance(loop.values, syntax.Range):
        numbers = values.span(loop.values, scope)
    else:
        hint = "write [first:last] or {a, b, c}"
        raise values.source.error(loop.offset, "a gate's loop runs over a range or a set", hint)
    budget.spend(len(numbers[: budget.most + 1]), values.source, loop.offset)
    for number in numbers:
        value = values.at(loop.offset, expressions.cast, number, kind) if kind else number
        yield inside(scope, {loop.variable: value})


class Expander:
    """Expands the gate calls of one source. `gates` and `budget` are shared by all."""

    def __init__(self, values: Evaluator, gates: MutableMapping[str, Gate], budget: Budget):
        self.values = values
        self.error = values.source.error
        self.gates = gates
        self.budget = budget

    def find(self, call: syntax.GateCall) -> Gate:
        if isinstance(call.gate, Gate):
            return call.gate
        if (matrix := call.matrix) is not None:
            return Gate(len(call.params), 1, lambda *args: [rows.row("matrix", args[-1], *matrix)])
        name, offset = call.name.text, call.name.offset
        if name not in self.gates:
            hint = suggestion(name, self.gates, "define it with `gate` before its first use")
            if name.lower() not in self.gates:
                hint = suggestion(name, KEYWORDS - {name}, hint, close=False)
            raise self.error(offset, f"there is no gate called {name!r}", hint)
        gate = self.gates[name]
        if len(call.params) != gate.parameters:
            message = (
                f"{name} takes {_plural(gate.parameters, 'parameter')}, got {len(call.params)}"
            )
            raise self.error(offset, message, "parameters go in parentheses after the name")
        if not call.modifiers:
            self._require_operands(call, gate, 0)
        return gate

    def _require_operands(self, call: syntax.GateCall, gate: Gate, controls: int) -> None:
        # The qubits of a global phase, if it names any, make no difference.
        wanted, got = gate.qubits + controls, len(call.operands)
        if got != wanted and not (gate is GLOBAL_PHASE and got > wanted):
            message = f"{call.name.text} needs {_plural(wanted, 'qubit')} here, got {got}"
            raise self.error(call.name.offset, message, "list the controls first, with commas")

    def _broadcast(self, call: syntax.GateCall, scope: Scope) -> list[tuple[Any, ...]]:
        registers = [resolve(self.values, operand, scope, "qubit") for operand in call.operands]
        widths = {len(register.members) for register in registers if not register.single}
        if len(widths) > 1:
            message = f"these registers differ in size: {', '.join(map(str, sorted(widths)))}"
            raise self.error(call.operands[0].offset, message, "index them, or make them equal")
        calls = [
            tuple(register.members[0 if register.single else k] for register in registers)
            for k in range(widths.pop() if widths else 1)
        ]
        for qubits in calls:
            if len(set(qubits)) < len(qubits):
                second = next(k for k, qubit in enumerate(qubits) if qubit in qubits[:k])
                message = f"{call.name.text} is given the same qubit twice"
                raise self.error(call.operands[second].offset, message, "its qubits must differ")
        return calls

    def _argument(self, modifier: syntax.Modifier, scope: Scope, left: Undecided | None) -> Any:
        if modifier.argument is None:
            return 1
        if modifier.name == "pow":
            power = self.values.plain(modifier.argument, scope, real=True)
            if is_known(power):
                return self.values.as_angle(power, modifier.argument.offset)
            if left is None or type_of(power).name not in INTEGERS:
                what = "a power that depends on measurements, and is a float or inside a gate,"
                raise self.values.source.refusal(modifier.offset, what, "use a loop")
            left.powers.append(self.values.at(modifier.offset, expressions.integer, power))
            return 1.0
        count = self.values.integer(modifier.argument, scope)
        if not 0 < count < 1 << 62:
            raise self.error(modifier.offset, "bad number of controls", "use 1 or more")
        return count

    def _power(self, gates: list[Row], qubits: Sequence[int], k: float, offset: int) -> list[Row]:
        if k.is_integer():
            self.budget.spend(len(gates) * abs(int(k)), self.values.source, offset)
            return (gates if k >= 0 else rows.inverse(gates)) * abs(int(k)) if gates else []
        # The power of a controlled gate is that power under the same controls.
        places = {(gate.target, gate.controls, gate.kind == CODES["gphase"]) for gate in gates}
        target, controls, is_phase = min(places, default=(0, 0, True))
        if len(qubits) == 1:
            target, controls = qubits[0], 0
        elif len(places) > 1 or is_phase:
            what = "a fractional power of a gate with several targets"
            raise self.values.source.refusal(offset, what, "give the power a gate of its own")
        if any(isinstance(param, Classical) for gate in gates for param in gate.params):
            what = "a fractional power of a gate whose angle depends on measurements"
            raise self.values.source.refusal(offset, what, "scale the angle")
        return [rows.fractional_power(gates, target, k)._replace(controls=controls)]

    def expand(
        self, call: syntax.GateCall, gate: Gate, scope: Scope, left: Undecided | None = None
    ) -> list[list[Row]]:
        """The rows of each call in the broadcast."""
        params = [self.values.angle(param, scope) for param in call.params]
        arguments = [self._argument(modifier, scope, left) for modifier in call.modifiers]
        counts = [n if "ctrl" in m.name else 0 for m, n in zip(call.modifiers, arguments)]
        self._require_operands(call, gate, sum(counts))
        calls = self._broadcast(call, scope)
        if left is not None:
            calls = [tuple(map(left.number, qubits)) for qubits in calls]
            if left.powers and not all(float(argument).is_integer() for argument in arguments):
                what = "a fractional power beside one that depends on measurements"
                raise self.values.source.refusal(call.offset, what, "define a gate for the first")
        if gate is GLOBAL_PHASE and not any(counts):
            calls = calls[:1]
        self.budget.require(size_of(gate)[0] * len(calls), self.values.source, call.offset)

        result = []
        for qubits in calls:
            self.budget.spent += 1
            first = sum(counts)
            gates = gate.rows(*params, *qubits[first : first + gate.qubits])
            for modifier, argument, count in zip(
                call.modifiers[::-1], arguments[::-1], counts[::-1]
            ):
                controls, first = qubits[first - count : first], first - count
                if modifier.name == "inv":
                    gates = rows.inverse(gates)
                elif modifier.name != "pow":
                    gates = rows.controlled(gates, controls)
                    gates = rows.on_zero(gates, controls) if modifier.name == "negctrl" else gates
                elif gate is GLOBAL_PHASE and first == sum(counts) and not argument.is_integer():
                    gates = [each._replace(params=(each.params[0] * argument,)) for each in gates]
                else:
                    gates = self._power(gates, qubits[first:], argument, modifier.offset)
            result.append(gates)
        return result

    def define(self, definition: syntax.GateDefinition, outer: Scope) -> Gate:
        """The body's gates are looked up now, so a definition cannot call itself."""
        names = [token.text for token in (*definition.params, *definition.qubits)]
        if len(set(names)) < len(names) or not definition.qubits:
            message = f"gate {definition.name} needs one or more qubits, and distinct names"
            raise self.error(definition.offset, message, "rename or add an argument")
        shape = (len(definition.params), len(definition.qubits))
        body = syntax.Block(definition.offset, definition.body or [])
        self._bind(body, dict.fromkeys(names), outer)
        calls = [node for node in syntax.walk(body) if isinstance(node, syntax.GateCall)]
        inner = [call.gate for call in calls if isinstance(call.gate, Defined)]
        depth = 1 + max((gate.depth for gate in inner), default=0)
        if depth > (most := allowed().nesting):
            message = f"gates call each other over {most:,} deep"
            raise self.values.source.past("nesting", definition.offset, message, "flatten them")
        varies = syntax.holds(body, syntax.For) or any(call.has_power for call in calls)
        is_even = not varies and all(gate.is_even for gate in inner)
        sizes = [size_of(call.gate) for call in calls if is_even]
        steps, size = (min(sum(each[k] for each in sizes), 1 << 64) for k in (0, 1))

        def scope_of(args: Sequence[Any], outer: Scope) -> Scope:
            qubits = [Register("qubit", [qubit], single=True) for qubit in args[shape[0] :]]
            return inside(outer, dict(zip(names, [*args[: shape[0]], *qubits])))

        def expand(*args: Any) -> list[Row]:
            return self._run(body.body, scope_of(args, outer))

        rows_of = self._opaque(definition) if definition.body is None else expand
        return Defined(*shape, rows_of, body, scope_of, depth, is_even, 1 + steps, size)

    def _opaque(self, definition: syntax.GateDefinition) -> Callable[..., list[Row]]:
        def expand(*_: Any) -> list[Row]:
            # Qiskit writes its delays so.
            if definition.name == "delay":
                return []
            what = f"using the opaque gate {definition.name}"
            raise self.values.source.refusal(definition.offset, what, "give it a body with `gate`")

        return expand

    def _bind(self, node: syntax.Statement, own: dict[str, Any], outer: Scope) -> None:
        if isinstance(node, syntax.GateCall | syntax.Idle | syntax.Alias):
            for operand in node.parts if isinstance(node, syntax.Alias) else node.operands:
                if operand.name not in own:
                    message = f"{operand.name!r} is not one of this gate's qubits"
                    raise self.error(operand.offset, message, "a gate acts only on its arguments")
            if isinstance(node, syntax.Alias):
                if node.parts[1:]:
                    what = "an alias that joins qubits inside a gate"
                    raise self.values.source.refusal(node.offset, what, "name each by itself")
                own[node.name] = None
            elif isinstance(node, syntax.GateCall):
                node.gate = self.find(node)
                for param in node.params:
                    self.values.require_defined(param, inside(outer, own))
        elif isinstance(node, syntax.Block):
            own = dict(own)
            for inner in node.body:
                self._bind(inner, own, outer)
        elif isinstance(node, syntax.For):
            self._bind(node.body, {**own, node.variable: None}, outer)
        else:
            hint = "move it outside the definition"
            raise self.error(node.offset, "a gate's body can only apply gates", hint)

    def _run(self, body: list[syntax.Statement], scope: Scope) -> list[Row]:
        gates: list[Row] = []
        for node in body:
            if isinstance(node, syntax.GateCall):
                for part in self.expand(node, node.gate, scope):
                    gates += part
            elif isinstance(node, syntax.Block):
                gates += self._run(node.body, inside(scope, {}))
            elif isinstance(node, syntax.For):
                for trip in _trips(self.values, node, scope, self.budget):
                    gates += self._run(node.body.body, trip)
            elif isinstance(node, syntax.Alias):
                scope[node.name] = resolve(self.values, node.parts[0], scope, "qubit")
        return gates
