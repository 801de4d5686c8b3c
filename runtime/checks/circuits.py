"""Spot checks of one circuit: the scan of its plan, its first state, and windows of its gates."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from xdsl.ir import SSAValue

from samebits.codegen.sweep_steps import Sweeps
from samebits.ir.dialects.array import ViewOp
from samebits.ir.dialects.attributes import array_type
from samebits.ir.dialects.circuit import ApplyOp, BasisOp, OverlapsOp
from samebits.ir.errors import TooLargeError
from samebits.ir.formats import FORMATS, one
from samebits.ir.types import F64, ArrayType, Data
from samebits.passes.pipeline import Pipeline
from samebits.runtime.checks import order
from samebits.runtime.checks.budget import Budget
from samebits.runtime.checks.cases import Difference, Found, found_in_gates, run_once
from samebits.runtime.checks.cones import cube, words_of
from samebits.runtime.checks.excerpts import excerpt
from samebits.runtime.checks.windows import Windows
from samebits.runtime.checks.words import Words, first_difference, read_words
from samebits.runtime.device import Buffer, Device

# Elements of a semantic value, unless they take too long.
Compute = Callable[[SSAValue, Data | None], Data | None]

# A difference in order is shown on this many gates or qubits, from the first that is out of place.
_SHOWN_GATES, _SHOWN_QUBITS = 16, 10


class CircuitCheck:
    """
    `op` is the semantic op that the step stands for, if the passes have kept one.

    A user's pass may rewrite gates in exact ways that the scan does not know. Then our own passes
    run the circuit too, and the two states are compared whole.
    """

    def __init__(
        self, step: Sweeps, op: ApplyOp | OverlapsOp | None, device: Device, budget: Budget
    ):
        self._step, self._op, self._device, self._budget = step, op, device, budget
        self._type = ArrayType((1 << step.plan.gates.qubits, 2), FORMATS[step.format])
        self._entry = int(budget.random.integers(step.entries))
        self._twin: tuple[Buffer, Difference] | None = None

    def start(
        self,
        buffers: Sequence[Buffer],
        known: Mapping[SSAValue, Buffer],
        compute: Compute,
        has_other_passes: bool,
    ) -> Windows:
        step, op, covered = self._step, self._op, self._budget.covered
        plan, first = step.plan, 64 * self._entry * step.matrix_rows
        planned = buffers[step.matrices].read(first, first + 64 * len(plan.gates))
        planned, run = planned.view(F64).reshape(-1, 8), order.executed(plan)
        gates = op.param("gates") if op else plan.gates
        covered.update(gates=len(gates))
        matrices = None
        if op and known.get(op.args[-1]) is buffers[step.matrices] and len(gates) == len(planned):
            matrices = planned
        elif op and (rows := array_type(op.args[-1].type)).size:
            start = self._entry * 8 * rows.shape[-2] % rows.size
            matrices = compute(op.args[-1], start + np.arange(8 * len(gates)))
            matrices = None if matrices is None else matrices.reshape(-1, 8)
        if op and matrices is not None:
            fault, places = order.scan(gates, matrices, plan, run, planned)
            if fault is None and not self._starts_well(op.args[0], buffers[step.state], places):
                fault = 0
            if fault is None:
                covered.update(gates_scanned=len(gates))
            elif not has_other_passes:
                raise Found(self._out_of_order(op, matrices, fault))
            elif isinstance(op, ApplyOp):
                self._run_twin(op, known, compute, self._out_of_order(op, matrices, fault))
        return Windows(step, buffers, self._entry, run, planned, self._budget)

    def _starts_well(self, first: SSAValue, state: Buffer, places: Data) -> bool:
        """Renamed swaps move the bits of a basis state, and cannot apply to any other."""
        is_renamed, source = (places != np.arange(len(places))).any(), first.owner
        while is_renamed and isinstance(source, ViewOp):
            source = source.args[0].owner
        if not isinstance(source, BasisOp):
            return not is_renamed
        index = sum((source.param("index") >> k & 1) << at for k, at in enumerate(places.tolist()))
        word = np.array([self._entry * self._type.size + 2 * index])
        return bool(read_words(state, self._type, word)[0] == one(self._type.dtype))

    def _out_of_order(self, op: ApplyOp | OverlapsOp, matrices: Data, fault: int) -> Difference:
        """The gates from the fault on, with a state on which every rounding shows."""
        gates, word, qubits, stop = op.param("gates"), self._type.dtype, 0, fault
        while stop < min(len(gates), fault + _SHOWN_GATES):
            more = qubits | 1 << int(gates.targets[stop]) | int(gates.controls[stop])
            if more.bit_count() > _SHOWN_QUBITS and stop > fault:
                break
            qubits, stop = more, stop + 1
        index = words_of(cube(0, qubits))
        values = np.random.default_rng(0).uniform(-1, 1, len(index)) / len(index) ** 0.5
        state = Words(self._type, index, (values * one(word)).astype(word))
        rows = np.arange(fault, stop)
        return found_in_gates(state, gates.rows(rows), matrices[rows], index.tolist())

    def _run_twin(
        self, op: ApplyOp, known: Mapping[SSAValue, Buffer], compute: Compute, shown: Difference
    ) -> None:
        module, arguments = excerpt([op], op.results)
        buffers = []
        for argument in arguments:
            if argument in known:
                buffers.append(known[argument])
            elif (data := compute(argument, None)) is not None:
                buffers.append(self._device.upload(data))
            else:
                return
        try:
            self._twin = run_once(module, self._device, Pipeline(), buffers)[0], shown
        except TooLargeError:
            return

    def finish(self, buffers: Sequence[Buffer]) -> None:
        if self._twin is not None and self._op is not None:
            (twin, difference), word = self._twin, self._type.dtype
            for ours, theirs in zip(twin.chunks(), buffers[self._step.state].chunks()):
                if first_difference(ours.view(word), theirs.view(word)) is not None:
                    raise Found(difference)
            self._budget.covered.update(gates_scanned=len(self._op.param("gates")))
