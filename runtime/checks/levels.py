"""A program on a device, run at a level of checking."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from samebits.codegen.hosting import host_work
from samebits.codegen.program import Program
from samebits.ir.builder import main_of
from samebits.ir.dialects.attributes import array_type
from samebits.ir.dialects.circuit import ApplyOp
from samebits.ir.dialects.control import handed_on
from samebits.ir.errors import BoundsError, Error, MismatchError, OutOfRangeError
from samebits.ir.reference.interpreter import Interpreter
from samebits.ir.types import I64, U8, Data
from samebits.passes.pipeline import Pipeline
from samebits.runtime import costs, host
from samebits.runtime.checks import records
from samebits.runtime.checks.budget import Budget
from samebits.runtime.checks.cases import Difference, Found
from samebits.runtime.checks.words import Words, first_difference
from samebits.runtime.device import Buffer, Device
from samebits.runtime.devices import open_device
from samebits.runtime.evidence import FULL, PROBE, SPOT, Evidence
from samebits.runtime.execute import Executor, Inspector
from samebits.runtime.progress import WATCHER

Overwriting = Callable[[], None] | None
_COPIED_BYTES_A_SECOND = 2e9
_PROGRAMS_OWN = (BoundsError, OutOfRangeError)


class Checked:
    """
    `module` is the semantic one. `seconds` were spent on making the program, and so count towards
    its first run. A level in `settled` needs no more checking, and that is its record.
    """

    def __init__(
        self,
        module: ModuleOp,
        program: Program,
        device: Device,
        pipeline: Pipeline,
        donated: tuple[int, ...],
        seconds: float,
    ):
        self._module, self._program, self._pipeline = module, program, pipeline
        self._donated, self._seconds = donated, seconds
        self._executor = Executor(program, device, donated)
        self._interpreter: Interpreter | None = None
        self.device = device
        self.run_unchecked = self._executor.run
        self.settled = {PROBE: self._evidence(PROBE, {"method": "none"})}

    def _evidence(self, level: str, coverage: dict[str, Any]) -> Evidence:
        device = self.device
        coverage = coverage | {"probe": dict(device.probed)}
        program = self._program
        work = (*device.host_work, *program.schedule.host_work, *host_work(program.binaries))
        return Evidence(device.name, device.provenance, level, coverage, (), work)

    def _timed(
        self, arguments: Sequence[Buffer], overwriting: Overwriting, spot: Inspector | None = None
    ) -> list[Buffer]:
        if (watcher := WATCHER.get()) is None:
            return self._executor.run(arguments, overwriting, spot)
        started = time.perf_counter()
        results = self._executor.run(arguments, overwriting, spot)
        self.device.synchronize()
        watcher.running += time.perf_counter() - started
        return results

    def run(
        self, level: str, arguments: Sequence[Buffer], overwriting: Overwriting
    ) -> tuple[list[Buffer], Evidence]:
        if level in self.settled:
            return self._timed(arguments, overwriting), self.settled[level]
        try:
            if level == FULL:
                results, coverage = self._compare_whole(arguments, overwriting)
                return results, self._evidence(FULL, coverage)
            return self._spot(arguments, overwriting)
        except Found as found:
            difference = found.difference
        from samebits.runtime.checks.mismatch import explain

        misplaced = None if difference.is_window else self._misplaced_gate(arguments)
        raise explain(difference, self.device, self._pipeline, misplaced)

    @property
    def _has_other_passes(self) -> bool:
        return self._pipeline.exact != Pipeline().exact

    def _misplaced_gate(self, arguments: Sequence[Buffer]) -> int | None:
        """The first that a user's pass has changed in a program's only circuit, by the scan."""
        circuits = sum(isinstance(op, ApplyOp) for op in self._module.walk())
        if circuits != 1 or self._donated or not self._has_other_passes:
            return None
        try:
            self._compare_slices(arguments, None, Budget(self.device, 0))
        except Found as found:
            op, is_scanned = found.difference.value.owner, found.difference.actual is None
            if is_scanned and isinstance(op, ApplyOp):
                return int(op.param("gates").number(0))
        except Error:
            pass
        return None

    def _is_small(self, budget: Budget) -> bool:
        """A whole comparison copies the arguments that are on a card, or will be overwritten."""
        block, is_card = main_of(self._module).body.block, self.device.space != host.SPACE
        copied = [arg for arg in block.args if is_card or arg.index in self._donated]
        seconds = sum(array_type(arg.type).nbytes for arg in copied) / _COPIED_BYTES_A_SECOND
        return costs.block_seconds(block) + seconds <= budget.left

    def _spot(
        self, arguments: Sequence[Buffer], overwriting: Overwriting
    ) -> tuple[list[Buffer], Evidence]:
        budget = Budget(self.device, self._seconds)
        key = records.key_of(self._module, self._program, self.device)
        if is_cited := (coverage := records.load(key)) is not None:
            results = self._timed(arguments, overwriting)
        elif self._is_small(budget):
            results, coverage = self._compare_whole(arguments, overwriting)
        else:
            results, coverage = self._compare_slices(arguments, overwriting, budget)
        assert coverage is not None
        if not is_cited:
            records.store(key, coverage)
        self.settled[SPOT] = self._evidence(SPOT, coverage | {"cited": True})
        return results, self._evidence(SPOT, coverage | {"cited": is_cited})

    def _compare_slices(
        self, arguments: Sequence[Buffer], overwriting: Overwriting, budget: Budget
    ) -> tuple[list[Buffer], dict[str, Any]]:
        from samebits.runtime.checks.spot import Spot

        # A card compiles the kernel for scattered reads at the first, which is not checking.
        self.device.upload(np.zeros(1, U8)).take(np.zeros(1, I64), 1)
        schedule, module = self._program.schedule, self._module.clone()
        spot = Spot(module, schedule, arguments, self.device, budget, self._has_other_passes)
        results = self._timed(arguments, overwriting, spot)
        if watcher := WATCHER.get():
            watcher.running -= budget.own_seconds
        return results, {"method": "sampled", "words": 0, **budget.covered}

    def _compare_whole(
        self, arguments: Sequence[Buffer], overwriting: Overwriting
    ) -> tuple[list[Buffer], dict[str, Any]]:
        block = main_of(self._module).body.block
        needed = costs.interpreter_bytes(costs.defined_ops(block))
        open_device("interpreter").require_memory(needed, "checking every word")
        inputs: dict[SSAValue, Words] = {}
        for number, (argument, buffer) in enumerate(zip(block.args, arguments)):
            data, type = buffer.read(), array_type(argument.type)
            data = data.copy() if number in self._donated else data
            inputs[argument] = Words(type, None, data.view(type.dtype))

        self._interpreter = self._interpreter or Interpreter(self._module)
        expected: list[Data] = []
        failure: Error | None = None
        try:
            expected = self._interpreter([x.data.reshape(x.type.shape) for x in inputs.values()])
        except _PROGRAMS_OWN as error:
            failure = error
        try:
            results = self._timed(arguments, overwriting)
        except _PROGRAMS_OWN as error:
            if failure is None:
                raise self._disagreement(error, self.device.name, "the interpreter") from None
            raise
        if failure is not None:
            raise self._disagreement(failure, "the interpreter", self.device.name) from None

        for value, wanted, buffer in zip(handed_on(block), expected, results):
            wanted, actual = wanted.reshape(-1), buffer.read().view(wanted.dtype)
            if (at := first_difference(wanted, actual)) is not None:
                raise Found(Difference(value, [at], wanted[at], actual[at], inputs))
        return results, {"method": "whole", "words": sum(data.size for data in expected)}

    def _disagreement(self, error: Error, failed: str, passed: str) -> MismatchError:
        from samebits.runtime.checks.blame import suspect

        fault = suspect(self.device, self._pipeline)
        mismatch = MismatchError(
            f"{failed} fails here, but {passed} does not: {error.message}\n"
            f"  at fault: {fault.phrase}",
            where=error.where,
        )
        mismatch.device, mismatch.culprit = self.device.name, fault.culprit
        return mismatch
