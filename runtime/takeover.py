"""
Lets specialised kernels take a circuit's sweeps over from the data-driven one, where that pays.

They are compiled in the background once a circuit has come again, or while a very long one runs.
Each waits until the time that it would have saved covers its loading and its checks, and is dropped
if it then proves slower.
"""

import time
import warnings
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from blake3 import blake3

from samebits.codegen.control_steps import walk
from samebits.codegen.program import Launch, Schedule, Target
from samebits.codegen.sweep_steps import Special, Specialiser, Sweeps, on_tiles
from samebits.ir.errors import DeviceError, MismatchError, TooLargeError
from samebits.ir.formats import FORMATS
from samebits.ir.types import I64
from samebits.runtime import background, cache, costs
from samebits.runtime.device import Buffer, Device, Kernel
from samebits.runtime.locks import Lock

# All in seconds. A sweep must gain more than its constants cost in each run.
_LEAST_GAIN = 2e-4
# Compiling starts once earlier runs could have saved this much, or if this run could.
_MISSED_TO_START, _AHEAD_TO_START = 0.05, 3.0
_LOADING, _CHECKING = 3e-3, 5e-3
# The host keeps in step with the card only for sweeps so long that the wait does not show.
_LONG_SWEEP = 0.02
_NOISE = 1.05
_RECORD = "specialised sweep 1"

Launcher = Callable[[Launch], None]
_AT_ONCE = ContextVar("at_once", default=False)


@contextmanager
def at_once() -> Iterator[None]:
    """For timing: a run waits for its specialised kernels, and they take over straight away."""
    token = _AT_ONCE.set(True)
    try:
        yield
    finally:
        _AT_ONCE.reset(token)


@dataclass(eq=False)
class _Candidate:
    """`missed` is the time that it would have saved so far. `plain` is a time that was measured."""

    gain: float
    seconds: float
    missed: float = 0.0
    plain: float | None = None
    special: Special | None = None
    binary: Future[bytes] | None = None
    kernels: dict[str, Kernel] | None = None
    jobs: Buffer | None = None
    record: str = ""
    is_recorded: bool = False
    is_in_use: bool = False


def _write(candidate: _Candidate, specialiser: Specialiser, sweep: int) -> str:
    special = specialiser.special(sweep)
    candidate.special = special._replace(text="")
    return special.text


def _cancel(candidates: dict[int, _Candidate]) -> None:
    for candidate in candidates.values():
        if candidate.binary:
            candidate.binary.cancel()


class _History:
    """What outlasts a run. It must not refer to the step, whose end ends the compiling."""

    def __init__(self, specialiser: Specialiser, target: Target):
        self._specialiser, self._target = specialiser, target
        plain, special = specialiser.seconds()
        gains = plain - special
        self.candidates = {
            sweep: _Candidate(float(gains[sweep]), float(plain[sweep]))
            for sweep in np.flatnonzero(gains > _LEAST_GAIN).tolist()
        }
        self.runs, self.has_started, self.lock = 0, False, Lock()
        self.loaded: dict[bytes, dict[str, Kernel]] = {}
        weakref.finalize(self, _cancel, self.candidates).atexit = False

    @property
    def is_worth_compiling(self) -> bool:
        waiting = list(self.candidates.values())
        is_long = sum(candidate.gain for candidate in waiting) >= _AHEAD_TO_START
        return is_long or sum(candidate.missed for candidate in waiting) >= _MISSED_TO_START

    def start(self) -> None:
        with self.lock():
            # The data-driven kernel starts at the first sweep, so the compilers start at the last.
            for sweep, candidate in () if self.has_started else reversed(self.candidates.items()):
                write = partial(_write, candidate, self._specialiser, sweep)
                candidate.binary = background.build(write, self._specialiser.builder, self._target)
            self.has_started = True


_histories: weakref.WeakKeyDictionary[Sweeps, dict[str, _History]] = weakref.WeakKeyDictionary()


def _history_of(step: Sweeps, device: Device) -> _History:
    histories = _histories.setdefault(step, {})
    if device.name not in histories:
        assert step.specialiser and device.target
        histories[device.name] = _History(step.specialiser, device.target)
    return histories[device.name]


def compile_ahead(schedule: Schedule, device: Device) -> list[tuple[bytes, Launch]]:
    """Waits for the specialised kernels, and gives those that built. It leaves the device alone."""
    steps = [step for step in walk(schedule.steps) if isinstance(step, Sweeps) and step.specialiser]
    histories = [_history_of(step, device) for step in steps]
    for history in histories:
        history.start()
    return [
        (candidate.binary.result(), candidate.special.sweep)
        for history in histories
        for candidate in list(history.candidates.values())
        if candidate.binary and not candidate.binary.exception() and candidate.special
    ]


class Takeover:
    """One run of a step that has a specialiser. `plain` launches on `buffers`."""

    def __init__(self, step: Sweeps, device: Device, buffers: list[Buffer], plain: Launcher):
        self._step, self._device, self._buffers, self._plain = step, device, buffers, plain
        self._history = history = _history_of(step, device)
        self._launches: dict[int, Launch] = {}
        self._is_first, self._is_hurried = not history.runs, _AT_ONCE.get()
        history.runs += 1
        if not history.has_started and (self._is_hurried or history.is_worth_compiling):
            history.start()

    def _special_launch(self, sweep: int, candidate: _Candidate) -> Launch:
        """Reading constants waits for the card, so those of all later sweeps are read with them."""
        if sweep not in self._launches:
            later = {
                number: other
                for number, other in list(self._history.candidates.items())
                if number > sweep and other.is_in_use and number not in self._launches
            }
            self._prepare({sweep: candidate} | later)
        return self._launches[sweep]

    def _prepare(self, candidates: dict[int, _Candidate]) -> None:
        specials = {sweep: c.special for sweep, c in candidates.items() if c.special}
        firsts = np.cumsum([0, *(special.length for special in specials.values())]).tolist()
        constants = self._device.allocate(8 * firsts[-1] + 8)
        words = self._buffers[self._step.sweeps[0].buffers[1]]
        for candidate, special, first in zip(candidates.values(), specials.values(), firsts):
            assert candidate.kernels and candidate.jobs
            launch = replace(special.prepare, scalars=(*special.prepare.scalars, first))
            candidate.kernels[launch.entry](launch, (words, candidate.jobs, constants))
        values = constants.read().view(I64).tolist()
        for (sweep, special), first, last in zip(specials.items(), firsts, firsts[1:]):
            scalars = (*special.sweep.scalars, *values[first:last])
            self._launches[sweep] = replace(special.sweep, scalars=scalars)

    def _drop(self, sweep: int, reason: str | None = None) -> None:
        self._history.candidates.pop(sweep, None)
        if reason:
            message = f"a specialised kernel is not used on {self._device.name}: {reason}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)

    def _is_due(self, sweep: int, candidate: _Candidate) -> bool:
        if not candidate.binary or not (self._is_hurried or candidate.binary.done()):
            return False
        if error := candidate.binary.exception():
            self._drop(sweep, str(error))
            return False
        step, device = self._step, self._device
        if not candidate.record:
            binary = blake3(candidate.binary.result()).hexdigest()
            place = (step.plan.digest, str(sweep), device.name, device.description, device.driver)
            candidate.record = cache.key_of(_RECORD, binary, *place)
            candidate.is_recorded = cache.peek(candidate.record) is not None
        first, last = step.plan.step_bounds[sweep : sweep + 2]
        each = costs.gate_seconds(FORMATS[step.format], 2 << step.sweeps[0].scalars[0].bit_count())
        cost = _LOADING + (0 if candidate.is_recorded else _CHECKING + each * (last - first))
        is_timed = self._is_first or candidate.plain is not None
        return self._is_hurried or (is_timed and candidate.missed >= cost)

    def _load(self, sweep: int, candidate: _Candidate) -> bool:
        """Whether the kernel runs here, and agrees with the data-driven one."""
        from samebits.runtime.checks.specialised import agrees

        assert candidate.binary and candidate.special
        device, special, loaded = self._device, candidate.special, self._history.loaded
        if (binary := candidate.binary.result()) not in loaded:
            loaded[binary] = device.load(binary, [special.prepare.entry, special.sweep.entry])
        candidate.kernels, candidate.jobs = loaded[binary], device.upload(special.jobs)
        launch, kernel = self._special_launch(sweep, candidate), loaded[binary][special.sweep.entry]
        return candidate.is_recorded or agrees(
            self._step, sweep, device, self._buffers, self._plain, kernel, launch
        )

    def _run_special(self, sweep: int, candidate: _Candidate, part: Launch) -> None:
        assert candidate.kernels
        launch = on_tiles(self._special_launch(sweep, candidate), *part.scalars[1:3])
        candidate.kernels[launch.entry](launch, [self._buffers[self._step.state]])

    def _timed(self, run: Callable[[], None]) -> float:
        self._device.synchronize()
        started = time.perf_counter()
        run()
        self._device.synchronize()
        return time.perf_counter() - started

    def _adopt(self, sweep: int, candidate: _Candidate, part: Launch) -> bool:
        """Whether the new kernel has done this launch."""
        from samebits.runtime.checks.specialised import watch_tile

        try:
            if not self._load(sweep, candidate):
                self._drop(sweep, "it differs from the data-driven kernel")
                return False
            compare = None
            if not candidate.is_recorded:
                compare = watch_tile(self._step, sweep, self._device, self._buffers, part)
        except (DeviceError, TooLargeError) as error:
            self._drop(sweep, str(error))
            return False
        seconds = self._timed(partial(self._run_special, sweep, candidate, part))
        if compare:
            try:
                compare()
            except MismatchError:
                self._drop(sweep)
                raise
            cache.store(candidate.record, b"passed")
        candidate.is_in_use = True
        if not self._is_hurried and candidate.plain and seconds > _NOISE * candidate.plain:
            self._drop(sweep)
        return True

    def launch(self, sweep: int, part: Launch) -> None:
        """`part` is the sweep's launch, or one on fewer tiles, or a window."""
        whole, candidate = self._step.sweeps[sweep], self._history.candidates.get(sweep)
        plain = partial(self._plain, part)
        if candidate is None or part.scalars[3:] != whole.scalars[3:]:
            return plain()
        if candidate.is_in_use:
            return self._run_special(sweep, candidate, part)
        candidate.missed += candidate.gain * part.groups / whole.groups
        if self._is_first and candidate.binary and candidate.seconds >= _LONG_SWEEP:
            # Or the whole run would be queued before any kernel is ready.
            self._device.synchronize()
        with self._history.lock():
            if self._is_due(sweep, candidate) and self._adopt(sweep, candidate, part):
                return None
        # Timing waits for the card, which is slow while threads of ours are still writing sources.
        is_built = candidate.binary is not None and candidate.binary.done()
        if self._is_first or not is_built or candidate.plain or part is not whole:
            return plain()
        candidate.plain = self._timed(plain)
        return None
