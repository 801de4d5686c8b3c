"""Spot checks of one circuit: the scan of its plan, its first state, and windows of its gates."""

from collections.abc import Callable, Sequence

import numpy as np
from xdsl.ir import SSAValue

from samebits.codegen.sweep_steps import Sweeps
from samebits.ir.dialects.attributes import array_type
from samebits.ir.dialects.circuit import ApplyOp, BasisOp
from samebits.ir.errors import TooLargeError
from samebits.ir.formats import one
from samebits.ir.types import F64, Data
from samebits.passes.pipeline import Pipeline
from samebits.runtime.checks import order
from samebits.runtime.checks.budget import Budget
from samebits.runtime.checks.cases import Difference, Found, found_in_gates, run_once
from samebits.runtime.checks.cones import cube, rows_of, words_of
from samebits.runtime.checks.excerpts import excerpt
from samebits.runtime.checks.windows import Windows
from samebits.runtime.checks.words import Words, first_difference, read_words
from samebits.runtime.device import Buffer, Device

# A difference in order is shown on this many gates or qubits, from the first that is out of place.
_SHOWN_GATES, _SHOWN_QUBITS = 16, 10


class CircuitCheck:
    """
    `op` is the semantic op whose result the step leaves, if the passes have kept one.

    A user's pass may rewrite gates in exact ways that the scan does not know. Then our own passes
    run the circuit too, and the two states are compared whole.
    """

    def __init__(self, step: Sweeps, op: ApplyOp | None, device: Device, budget: Budget):
        self._step, self._op, self._device, self._budget = step, op, device, budget
        self._twin: tuple[Buffer, Difference] | None = None

    def start(
        self,
        buffers: Sequence[Buffer],
        known: dict[SSAValue, Buffer],
        compute: Callable[[SSAValue], Data | None],
        has_other_passes: bool,
    ) -> Windows:
        step, op, covered = self._step, self._op, self._budget.covered
        plan, state = step.plan, buffers[step.state]
        planned = buffers[step.matrices].read(0, 64 * len(plan.gates)).view(F64).reshape(-1, 8)
        run = order.executed(plan)
        covered.update(gates=len(op.param("gates") if op else plan.gates))
        matrices = None
        if op is not None and known.get(op.args[1]) is buffers[step.matrices]:
            matrices = planned if len(op.param("gates")) == len(planned) else None
        if op is not None and matrices is None and (data := compute(op.args[1])) is not None:
            matrices = data.reshape(-1, 8)
        if op is not None and matrices is not None:
            gates = op.param("gates")
            fault, places = order.scan(gates, matrices, plan, run, planned)
            if fault is None and not self._starts_well(op, state, places):
                fault = 0
            if fault is None:
                covered.update(gates_scanned=len(gates))
            elif has_other_passes:
                self._run_twin(op, known, matrices, self._out_of_order(op, matrices, fault))
            else:
                raise Found(self._out_of_order(op, matrices, fault))
        return Windows(step, state, run, planned, self._budget)

    def _starts_well(self, op: ApplyOp, state: Buffer, places: Data) -> bool:
        """Renamed swaps move the bits of a basis state, and cannot apply to any other."""
        if not isinstance(basis := op.args[0].owner, BasisOp):
            return bool((places == np.arange(len(places))).all())
        index = sum((basis.param("index") >> k & 1) << at for k, at in enumerate(places.tolist()))
        return bool(read_words(state, op.type, np.array([2 * index]))[0] == one(op.type.dtype))

    def _out_of_order(self, op: ApplyOp, matrices: Data, fault: int) -> Difference:
        """The gates from the fault on, with a state on which every rounding shows."""
        gates, qubits, stop = op.param("gates"), 0, fault
        while stop < min(len(gates), fault + _SHOWN_GATES):
            more = qubits | 1 << int(gates.targets[stop]) | int(gates.controls[stop])
            if more.bit_count() > _SHOWN_QUBITS and stop > fault:
                break
            qubits, stop = more, stop + 1
        index = words_of(cube(0, qubits))
        values = np.random.default_rng(0).uniform(-1, 1, len(index)) / len(index) ** 0.5
        state = Words(op.type, index, (values * one(op.type.dtype)).astype(op.type.dtype))
        rows = np.arange(fault, stop)
        return found_in_gates(state, rows_of(gates, rows), matrices[rows], rows, index.tolist())

    def _run_twin(
        self, op: ApplyOp, known: dict[SSAValue, Buffer], matrices: Data, difference: Difference
    ) -> None:
        module, arguments = excerpt([op], op.results)
        rows = np.zeros(array_type(op.args[1].type).shape, F64)
        rows[: len(matrices)] = matrices
        given = known | {op.args[1]: self._device.upload(rows)}
        if all(argument in given for argument in arguments):
            try:
                (twin,) = run_once(module, self._device, Pipeline(), [given[a] for a in arguments])
            except TooLargeError:
                return
            self._twin = twin, difference

    def finish(self, buffers: Sequence[Buffer]) -> None:
        if self._twin is not None and self._op is not None:
            (twin, difference), word = self._twin, self._op.type.dtype
            for ours, theirs in zip(twin.chunks(), buffers[self._step.state].chunks()):
                if first_difference(ours.view(word), theirs.view(word)) is not None:
                    raise Found(difference)
            self._budget.covered.update(gates_scanned=len(self._op.param("gates")))
