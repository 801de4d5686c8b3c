"""Runs the loops and branches of a schedule. The host steers, and the device does each step."""

import math
import time
from collections.abc import Callable, Iterable

from samebits.codegen.control_steps import Branch, Clear, Control, Region, Repeat, While
from samebits.codegen.program import Launch, Step
from samebits.ir.types import I64
from samebits.runtime.device import Buffer, Device

# Looking at the checks waits for the device, so a counted loop does it only this often.
_TRIPS_BETWEEN_LOOKS = 1024
_FIRST_WAIT = 2
_SECONDS_AHEAD = 0.1


class Steering:
    """
    One run of a control step. `run_step` runs any step, and comes back here for control steps.

    A value that follows a failed check means nothing, so `look` raises before the host reads one.
    """

    def __init__(
        self,
        device: Device,
        buffers: list[Buffer],
        run_step: Callable[[Step, "Steering"], None],
        look: Callable[[Iterable[Launch]], None],
        unseen: Iterable[Launch],
    ):
        self._device = device
        self._buffers = buffers
        self._run_step = run_step
        self._look = look
        self._unseen = {id(launch): launch for launch in unseen}

    def _look_at_checks(self) -> None:
        if self._unseen:
            self._look(self._unseen.values())
            self._unseen.clear()

    def _is_set(self, flag: int) -> bool:
        self._look_at_checks()
        return bool(self._buffers[flag].read()[0])

    def _trips(self, step: Repeat) -> int:
        if step.count is None:
            return step.trips or 0
        self._look_at_checks()
        return int(self._buffers[step.count].read().view(I64)[0])

    def _region(self, region: Region) -> None:
        buffers = self._buffers
        for step in region.steps:
            self._run_step(step, self)
            if isinstance(step, Launch) and step.checks:
                self._unseen[id(step)] = step
        for number, buffer in [(number, buffers[source]) for number, source in region.moves]:
            buffers[number] = buffer

    def _repeat(self, body: Region, trips: int) -> None:
        """Ctrl-C cannot take back what a card has queued, so the host stays only a little ahead."""
        started, next_wait = time.perf_counter(), _FIRST_WAIT
        for trip in range(1, trips + 1):
            self._region(body)
            if not trip % _TRIPS_BETWEEN_LOOKS:
                self._look_at_checks()
            if trip == next_wait < trips:
                self._device.synchronize()
                each = (time.perf_counter() - started) / trip
                next_wait += math.ceil(_SECONDS_AHEAD / max(each, 1e-9))

    def run(self, step: Control | Clear) -> None:
        if isinstance(step, Repeat):
            self._repeat(step.body, self._trips(step))
        elif isinstance(step, While):
            while self._is_set(step.flag):
                self._region(step.body)
        elif isinstance(step, Branch):
            self._region(step.if_true if self._is_set(step.flag) else step.if_false)
        elif isinstance(step, Clear):
            # The old buffer goes first, so that its memory can serve again.
            nbytes = self._buffers.pop(step.buffer).nbytes
            self._buffers.insert(step.buffer, self._device.allocate(nbytes, True))
