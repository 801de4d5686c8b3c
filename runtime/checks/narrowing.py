"""Finds the first op or gate that differs, by running ever smaller parts of the program again."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from xdsl.ir import Operation, SSAValue

from samebits.ir import ops
from samebits.ir.builder import IRBuilder, new_block
from samebits.ir.dialects.attributes import array_type
from samebits.ir.dialects.circuit import ApplyOp, BasisOp
from samebits.ir.errors import Error
from samebits.ir.types import c_strides
from samebits.passes.pipeline import Pipeline
from samebits.runtime.checks.cases import Case, Difference, Wrong, history
from samebits.runtime.checks.words import Words
from samebits.runtime.device import Device


@dataclass(frozen=True)
class Narrowed:
    """`op` is the case's last. `gates` are those of it that the case has, if it is a circuit."""

    case: Case
    op: Operation
    wrong: Wrong | None
    gates: range | None = None


class Search:
    """`misplaced` is the number of the gate that the scan of the plan refused, if it did."""

    def __init__(self, device: Device, pipeline: Pipeline, misplaced: int | None = None):
        self._misplaced = misplaced
        self.device = device
        self.pipeline = pipeline

    def wrong(self, case: Case, pipeline: Pipeline | None = None) -> Wrong | None:
        try:
            return case.wrong(case.computed(self.device, pipeline or self.pipeline))
        except Error:
            # A part of a program, on made-up values, may fail where the whole did not.
            return None

    def _first_stop(
        self, part: Callable[[int, int], Case], length: int
    ) -> tuple[int, Wrong] | None:
        """The shortest beginning that goes wrong."""
        tried = cache(lambda stop: self.wrong(part(0, stop)))
        if tried(length) is None:
            return None
        stop = bisect_left(range(length), True, 1, key=lambda stop: tried(stop) is not None)
        wrong = tried(stop)
        return (stop, wrong) if wrong else None

    def _last_start(
        self, part: Callable[[int, int], Case], stop: int
    ) -> tuple[int, Case, Wrong | None]:
        """A short ending that still goes wrong."""
        length = 1
        while True:
            case = part(start := max(stop - length, 0), stop)
            if (wrong := self.wrong(case)) or not start:
                return start, case, wrong
            length *= 2

    def narrow(self, difference: Difference) -> Narrowed:
        value, inputs = difference.value, difference.inputs
        chain = _Chain(value, difference.positions, inputs)
        if (first := self._first_stop(chain.part, len(chain.ops))) is None:
            return Narrowed(chain.part(0, len(chain.ops)), chain.ops[-1], None)
        stop, wrong = first
        value = chain.results(0, stop)[wrong.result]
        chain = _Chain(value, [wrong.position], inputs)
        _, case, found = self._last_start(chain.part, len(chain.ops))
        narrowed = Narrowed(case, op := chain.ops[-1], found or wrong)
        if isinstance(op, ApplyOp) and len(op.param("gates")):
            return self._narrow_gates(op, wrong.position, chain.known) or narrowed
        return narrowed

    def _narrow_gates(
        self, op: ApplyOp, position: int, known: Mapping[SSAValue, Words]
    ) -> Narrowed | None:
        def part(start: int, stop: int) -> Case:
            return _gates_case(op, start, stop, position, known)

        if (first := self._first_stop(part, len(op.param("gates")))) is None:
            return None
        start, case, wrong = self._last_start(part, first[0])
        numbers = op.param("gates").numbers.tolist()
        if self._misplaced in numbers and self._misplaced not in numbers[start : first[0]]:
            # A pass that goes by position edits another gate in each part.
            whole, row = part(0, len(numbers)), numbers.index(self._misplaced)
            return Narrowed(whole, op, self.wrong(whole), range(row, row + 1))
        return replace(Narrowed(case, op, wrong or first[1]), gates=range(start, first[0]))


class _Chain:
    """The ops between the inputs and some elements of a value, in their order."""

    def __init__(self, value: SSAValue, positions: Sequence[int], inputs: Mapping[SSAValue, Words]):
        self._value = value
        self.known = history(value, positions, inputs)
        block = value.owner.parent if isinstance(value.owner, Operation) else value.owner
        assert block is not None
        owners = {seen.owner for seen in self.known if seen not in inputs}
        self.ops = [op for op in block.ops if op in owners and (op.operands or op is value.owner)]

    def results(self, start: int, stop: int) -> list[SSAValue]:
        """The values of these ops that matter afterwards."""
        later = {self._value, *(operand for op in self.ops[stop:] for operand in op.operands)}
        return [
            one
            for op in self.ops[start:stop]
            for one in op.results
            if one in later and one in self.known
        ]

    def part(self, start: int, stop: int) -> Case:
        return Case.of(self.ops[start:stop], self.results(start, stop), self.known)


def _gates_case(
    op: ApplyOp, start: int, stop: int, position: int, known: Mapping[SSAValue, Words]
) -> Case:
    """Cuts the circuit in three, and takes the middle."""
    gates = op.param("gates")
    builder = IRBuilder(new_block([array_type(value.type) for value in op.args]), loc=op.location)
    inputs: dict[SSAValue, Words] = {
        new: known[old] for new, old in zip(builder.block.args, op.args)
    }
    state, matrices = map(builder.wrap, builder.block.args)
    if isinstance(basis := op.args[0].owner, BasisOp):
        state = builder.apply(ops.BASIS, **basis.params)
    states = []
    for first, last in ((0, start), (start, stop), (stop, len(gates))):
        if first < last:
            shape = (*matrices.shape[:-2], last - first, 8)
            rows = matrices.view(shape, c_strides(matrices.shape), 8 * first)
            state = builder.apply(ops.APPLY, state, rows, gates=gates.rows(slice(first, last)))
        states.append(state.handle)
    return Case.of([states[1].owner], [states[1]], history(states[2], [position], inputs))
