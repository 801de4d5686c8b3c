"""
Repeats a schedule of plain launches from a recording, which on a card is a CUDA graph.

A recording holds addresses. The temporaries lie in one arena, and the arguments seldom move, so a
repeat usually changes only the few launches that touch a new result.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from samebits.codegen.program import Launch, Schedule
from samebits.ir.ops import check_failure
from samebits.ir.types import I64, Data
from samebits.runtime.device import Buffer, Kernel

_ALIGNMENT = 256
# An arena up to this size stays with its recording. A larger one goes back to the pool.
_KEPT_ARENA = 4 << 20


class Recording(Protocol):
    def bind(self, number: int, addresses: Sequence[int]) -> None:
        """Gives a launch its buffers, from the next start on."""

    def start(self) -> None:
        """Runs the launches in order. It may return before they are done."""


class Recorder(Protocol):
    """A device that can record launches. Its buffers have an `address`."""

    def record_launches(self, launches: Sequence[tuple[Kernel, Launch]]) -> Recording: ...

    def allocate(self, nbytes: int, zeroed: bool = False) -> Buffer: ...

    def clear(self, buffer: Any, nbytes: int) -> None:
        """Zeros the first bytes of a buffer."""


def raise_failed_check(launch: Launch, status: Data) -> None:
    """`status` starts with the bytes of the launch's last buffer."""
    words = status[: 16 * len(launch.checks)].view(I64).reshape(-1, 2).tolist()
    for check, (failed, value) in zip(launch.checks, words):
        if failed:
            error = check_failure(check.error, check.message, value)
            error.where = check.place
            raise error


class _Part(NamedTuple):
    """Launches that start together. The host looks at their checks before it goes on."""

    recording: Recording
    checked: list[Launch]
    overwrites: bool


class Replay:
    """
    `constants` has the buffers that never change, by number. From the launch `overwriting` on,
    the donated arguments may change.
    """

    def __init__(
        self,
        schedule: Schedule,
        launches: Sequence[Launch],
        kernels: Mapping[str, Kernel],
        device: Recorder,
        constants: Mapping[int, Any],
        overwriting: int | None,
    ):
        self._device = device
        self._lock = threading.Lock()
        self._specs, given = schedule.buffers, range(schedule.arguments)
        self._fresh = [number for number in dict.fromkeys(schedule.results) if number not in given]
        # The buffers of one call: its arguments, its new results, and the arena.
        slots = {number: slot for slot, number in enumerate((*given, *self._fresh))}
        self._results = [slots[number] for number in schedule.results]
        # Each buffer's slot and offset. A constant has no slot, and its address as the offset.
        self._places: dict[int, tuple[int | None, int]]
        self._places = {number: (None, buffer.address) for number, buffer in constants.items()}
        self._places |= {number: (slot, 0) for number, slot in slots.items()}
        self._lay_out_arena(len(slots), {one.buffers[-1] for one in launches if one.checks})
        self._arena = device.allocate(self._nbytes) if self._nbytes <= _KEPT_ARENA else None

        cut = overwriting or 0
        cut = cut if any(launch.checks for launch in launches[:cut]) else 0
        self._parts: list[_Part] = []
        self._launches: list[tuple[Recording, int, Launch]] = []
        for some, is_last in ((launches[:cut], False), (launches[cut:], True)):
            if some:
                recording = device.record_launches([(kernels[one.entry], one) for one in some])
                checked = [one for one in some if one.checks]
                self._parts.append(_Part(recording, checked, is_last and overwriting is not None))
                self._launches += [(recording, number, one) for number, one in enumerate(some)]
        self._users: dict[int | None, set[int]] = defaultdict(set)
        for position, launch in enumerate(launches):
            for number in launch.buffers:
                self._users[self._places[number][0]].add(position)
        self._bound: list[int] = []

    def _lay_out_arena(self, slot: int, statuses: set[int]) -> None:
        """The statuses come first, so that one read has them all, and then the other zeros."""
        specs = self._specs
        self._nbytes = self._status_bytes = self._zeroed_bytes = 0
        numbers = [number for number in range(len(specs)) if number not in self._places]
        for number in sorted(numbers, key=lambda k: (k not in statuses, not specs[k].zeroed)):
            self._places[number] = (slot, self._nbytes)
            self._nbytes += -(-specs[number].nbytes // _ALIGNMENT) * _ALIGNMENT
            if number in statuses:
                self._status_bytes = self._nbytes
            if specs[number].zeroed:
                self._zeroed_bytes = self._nbytes

    def _bind(self, bases: list[int]) -> None:
        # If this is interrupted, the next call binds everything.
        bound, self._bound = self._bound, []
        stale = set() if bound else set(range(len(self._launches)))
        for slot, (old, new) in enumerate(zip(bound, bases)):
            if old != new:
                stale |= self._users[slot]
        for position in stale:
            recording, number, launch = self._launches[position]
            places = map(self._places.__getitem__, launch.buffers)
            recording.bind(number, [at if k is None else bases[k] + at for k, at in places])
        self._bound = bases

    def _look(self, arena: Buffer, launches: Sequence[Launch]) -> None:
        if (statuses := arena.read(0, self._status_bytes)).any():
            for launch in launches:
                raise_failed_check(launch, statuses[self._places[launch.buffers[-1]][1] :])

    def run(
        self, arguments: Sequence[Buffer], overwriting: Callable[[], None] | None
    ) -> list[Buffer] | None:
        """None if another thread is using the recording."""
        if not self._lock.acquire(blocking=False):
            return None
        try:
            device, specs = self._device, self._specs
            buffers: list[Any] = [*arguments]
            for number in self._fresh:
                buffers.append(device.allocate(specs[number].nbytes, specs[number].zeroed))
            buffers.append(arena := self._arena or device.allocate(self._nbytes))
            if self._zeroed_bytes:
                device.clear(arena, self._zeroed_bytes)
            if (bases := [buffer.address for buffer in buffers]) != self._bound:
                self._bind(bases)
            for recording, checked, overwrites in self._parts:
                if overwrites and overwriting:
                    overwriting()
                recording.start()
                if checked:
                    self._look(arena, checked)
            return [buffers[slot] for slot in self._results]
        finally:
            self._lock.release()
