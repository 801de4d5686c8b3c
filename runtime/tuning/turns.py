"""Lets a race share its device, by giving it up between launches."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from time import perf_counter
from typing import Any, TypeAlias

from samebits.codegen.program import Launch, Step
from samebits.codegen.sweep_steps import Sweeps, on_tiles
from samebits.runtime import host, machine, settings
from samebits.runtime.device import Buffer, Device
from samebits.runtime.sweeps import SweepRunner

# Gives a context in which the device is the caller's alone. It should let waiting work go first.
Turn: TypeAlias = Callable[[], AbstractContextManager[Any]]

# A turn ends at the first chance after this long. Chances should come at least this often.
SLICE_SECONDS = 0.2
# Amplitudes times gates in the first piece of a sweep. Moving a tile counts as a few gates.
_FIRST_PIECE, _MOVING = 1 << 24, 8
# Tiles of zeros take no time, so a quick piece says little of the next. These bound every piece.
_MOST_FOR_A_THREAD, _MOST_FOR_A_CARD = 1 << 26, 1 << 33


class Turns:
    """With no `turn`, the device is never given up. As an inspector, it pauses a long run."""

    def __init__(self, device: Device, turn: Turn | None):
        self.is_shared = turn is not None
        self._device, self._turn = device, turn
        self._held = ExitStack()
        self._since, self._waited = perf_counter(), 0.0
        self._piece, self._largest = _FIRST_PIECE, _MOST_FOR_A_CARD
        if device.space == host.SPACE:
            self._largest = _MOST_FOR_A_THREAD * (settings.threads() or machine.processors())

    def now(self) -> float:
        """A clock that stands still while others have the device."""
        return perf_counter() - self._waited

    @contextmanager
    def waiting(self) -> Iterator[None]:
        started = perf_counter()
        yield
        self._waited += perf_counter() - started

    def _take(self) -> None:
        with self.waiting():
            self._held.close()
            if self._turn:
                self._held.enter_context(self._turn())
            self._device.synchronize()
        self._since = self.now()

    @contextmanager
    def holding(self) -> Iterator[None]:
        with self._held:
            self._take()
            yield
            self._device.synchronize()

    def offer(self) -> None:
        if self.is_shared:
            self._device.synchronize()
            if self.now() - self._since >= SLICE_SECONDS:
                self._take()

    def before(self, step: Step, buffers: Sequence[Buffer]) -> SweepRunner | None:
        return partial(self._sweep, step) if isinstance(step, Sweeps) else None

    def after(self, step: Step, buffers: Sequence[Buffer]) -> None:
        self.offer()

    def _sweep(self, step: Sweeps, sweep: int, launch: Callable[[Launch], None]) -> None:
        self.in_pieces(step, sweep, launch, step.sweeps[sweep])

    def in_pieces(
        self, step: Sweeps, sweep: int, launch: Callable[[Launch], None], part: Launch
    ) -> None:
        """Tiles are independent, so a long sweep, or a `part` of one, can run some at a time."""
        first, last = step.plan.step_bounds[sweep : sweep + 2]
        tile, spread, fixed = part.scalars[:3]
        work = step.entries * (int(last - first) + _MOVING) << tile.bit_count()
        left = [(spread, fixed)]
        while left:
            spread, fixed = left.pop()
            size = work << spread.bit_count()
            if spread and size > self._piece:
                highest = 1 << spread.bit_length() - 1
                left += [(spread ^ highest, fixed | highest), (spread ^ highest, fixed)]
                continue
            started = self.now()
            launch(part if spread == part.scalars[1] else on_tiles(part, spread, fixed))
            self.offer()
            if (seconds := self.now() - started) > SLICE_SECONDS:
                self._piece = size // 2
            elif seconds < SLICE_SECONDS / 4:
                self._piece = min(max(self._piece, 2 * size), self._largest)
