"""Walks a program's steps on a device."""

from collections.abc import Sequence

import numpy as np

from samebits.codegen.program import Launch, Program, Sweeps
from samebits.ir.ops import check_failure
from samebits.ir.types import I64, U8
from samebits.runtime.device import Buffer, Device, Kernel
from samebits.runtime.sweeps import run_sweeps


def _launches(step: Launch | Sweeps) -> Sequence[Launch]:
    return [step] if isinstance(step, Launch) else [*step.launches, step.norm, step.checked]


class Executor:
    """A program, loaded on a device. Arguments must be in the device's space."""

    def __init__(self, program: Program, device: Device):
        self.device = device
        self.schedule = schedule = program.schedule
        launches = [launch for step in schedule.steps for launch in _launches(step)]
        self.kernels: dict[str, Kernel] = {}
        for unit, binary in program.binaries.items():
            entries = {launch.entry for launch in launches if launch.unit == unit}
            self.kernels |= device.load(binary, sorted(entries))
        self._own = [
            (spec, None if spec.data is None else device.upload(np.frombuffer(spec.data, U8)))
            for spec in schedule.buffers[schedule.arguments :]
        ]
        self._nbytes = sum(spec.nbytes for spec, constant in self._own if constant is None)
        self._checked = [
            step for step in schedule.steps if isinstance(step, Launch) and step.checks
        ]

    def __call__(self, arguments: Sequence[Buffer]) -> list[Buffer]:
        device, kernels = self.device, self.kernels
        device.require_memory(self._nbytes)
        buffers = list(arguments)
        for spec, constant in self._own:
            buffers.append(constant or device.allocate(spec.nbytes, spec.zeroed))
        for step in self.schedule.steps:
            if isinstance(step, Launch):
                kernels[step.entry](step, buffers)
            else:
                run_sweeps(step, device, buffers, lambda one: kernels[one.entry](one, buffers))
        # A failed check yields a harmless value, so it is safe to look only now.
        for step in self._checked:
            status = buffers[step.buffers[-1]].read().view(I64).reshape(-1, 2).tolist()
            for check, (failed, value) in zip(step.checks, status):
                if failed:
                    error = check_failure(check.error, check.message, value)
                    error.where = check.place
                    raise error
        return [buffers[result] for result in self.schedule.results]
