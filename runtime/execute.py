"""Walks a program's steps on a device."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Protocol, cast

import numpy as np

from samebits.codegen.control_steps import Clear, Control, walk
from samebits.codegen.program import Launch, Program, Step
from samebits.codegen.sweep_steps import Sweeps
from samebits.ir import interrupts
from samebits.ir.float_mode import default_rounding, is_default
from samebits.ir.types import U8
from samebits.runtime.device import ALWAYS_FITS, Buffer, Device, Kernel
from samebits.runtime.regions import Steering
from samebits.runtime.replay import Recorder, Replay, raise_failed_check
from samebits.runtime.sweeps import SweepRunner, run_sweeps


class Inspector(Protocol):
    """Looks at a run's buffers between its steps."""

    def before(self, step: Step, buffers: Sequence[Buffer]) -> SweepRunner | None:
        """For a circuit, it may return something to run each sweep with."""

    def after(self, step: Step, buffers: Sequence[Buffer]) -> None: ...


class Executor:
    """A program, loaded on a device. Arguments must be in the device's space."""

    def __init__(self, program: Program, device: Device, donated: Collection[int] = ()):
        self.device = device
        self.schedule = schedule = program.schedule
        launches = [launch for step in schedule.steps for launch in step.launches]
        self.kernels: dict[str, Kernel] = {}
        for unit, binary in program.binaries.items():
            entries = {launch.entry for launch in launches if launch.unit == unit}
            self.kernels |= device.load(binary, sorted(entries))
        self._own = [
            (
                None if spec.data is None else device.upload(np.frombuffer(spec.data, U8)),
                spec.nbytes,
                spec.zeroed,
            )
            for spec in schedule.buffers[schedule.arguments :]
        ]
        self._nbytes = sum(nbytes for constant, nbytes, _ in self._own if constant is None)
        self._checked = [
            step for step in walk(schedule.steps) if isinstance(step, Launch) and step.checks
        ]
        self._first_overwriting = next(
            (
                step
                for step in schedule.steps
                if any(number in donated for one in step.launches for number in one.buffers)
                # A body may hand a buffer to a kernel under another number.
                or (donated and isinstance(step, Control))
            ),
            None,
        )
        is_plain = all(isinstance(step, Launch) for step in schedule.steps)
        # Only a pipeline without `buffers` returns a constant.
        is_plain &= all(schedule.buffers[number].data is None for number in schedule.results)
        self._may_record = is_plain and hasattr(device, "record_launches")
        self._has_run = False
        self._replay: Replay | None = None

    def _raise_failed_check(self, buffers: Sequence[Buffer], launches: Iterable[Launch]) -> None:
        """A failed check yields a harmless value, so it is safe to look only later."""
        for step in launches:
            raise_failed_check(step, buffers[step.buffers[-1]].read())

    def _record(self) -> Replay:
        schedule, first = self.schedule, self._first_overwriting
        launches = [step for step in schedule.steps if isinstance(step, Launch)]
        own = enumerate(self._own, schedule.arguments)
        constants = {number: constant for number, (constant, _, _) in own if constant}
        cut = next((number for number, step in enumerate(launches) if step is first), None)
        return Replay(schedule, launches, self.kernels, cast(Recorder, self.device), constants, cut)

    def _sweep(self, step: Sweeps, buffers: list[Buffer], runner: SweepRunner | None) -> None:
        def launch(one: Launch) -> None:
            self.kernels[one.entry](one, buffers)

        run_sweeps(step, self.device, buffers, launch, runner)

    def _steer(
        self, outermost: Control, buffers: list[Buffer], inspector: Inspector | None
    ) -> None:
        def run_step(step: Step, steering: Steering) -> None:
            interrupts.check()
            runner = inspector.before(step, buffers) if inspector else None
            if isinstance(step, Launch):
                self.kernels[step.entry](step, buffers)
            elif isinstance(step, Sweeps):
                self._sweep(step, buffers, runner)
            elif isinstance(step, Control | Clear):
                steering.run(step)
            if inspector:
                inspector.after(step, buffers)

        look = partial(self._raise_failed_check, buffers)
        Steering(self.device, buffers, run_step, look, self._checked).run(outermost)

    def run(
        self,
        arguments: Sequence[Buffer],
        overwriting: Callable[[], None] | None = None,
        inspector: Inspector | None = None,
    ) -> list[Buffer]:
        """The donated arguments are intact until `overwriting` is called."""
        # IREE leaves our kernels' mode behind in a thread that was flushing subnormals already.
        if not is_default():
            return default_rounding(self.run)(arguments, overwriting, inspector)
        if self._may_record:
            # Recording would not pay for a program that runs once.
            if self._has_run and inspector is None:
                self._replay = self._replay or self._record()
                if (replayed := self._replay.run(arguments, overwriting)) is not None:
                    return replayed
            self._has_run = True
        device = self.device
        if self._nbytes > ALWAYS_FITS:
            device.require_memory(self._nbytes)
        buffers = [*arguments]
        for constant, nbytes, zeroed in self._own:
            buffers.append(constant or device.allocate(nbytes, zeroed))
        for step in self.schedule.steps:
            if step is self._first_overwriting and overwriting:
                self._raise_failed_check(buffers, self._checked)
                overwriting()
            runner = inspector.before(step, buffers) if inspector else None
            if isinstance(step, Launch):
                self.kernels[step.entry](step, buffers)
            elif isinstance(step, Sweeps):
                self._sweep(step, buffers, runner)
            elif isinstance(step, Control):
                self._steer(step, buffers, inspector)
            if inspector:
                inspector.after(step, buffers)
        if self._checked:
            self._raise_failed_check(buffers, self._checked)
        results = []
        # A comprehension is a call, which counts here.
        for number in self.schedule.results:
            results.append(buffers[number])
        return results
