"""
The requests that wait or are under way, and whose turn it is.

Three threads take tasks from here: one runs jobs, one prepares programs, and one races them.
"""

import itertools
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from samebits.worker.protocol import Fields, Id, Request, RequestError, quoted
from samebits.worker.shelf import Entry

RUN, PREPARE, RACE = "run", "prepare", "race"
MOST_TASKS = 8192
# A full queue is filled again by this many, as waking a thread for each job would slow them all.
_READ_AT_ONCE = 64
_MOST_BYTES = 256 << 20
_MOST_RACES = 64
# While jobs keep coming, a race waits this many times as long as its last turn took.
_REST, _RECENTLY = 3, 1.0


class Cancelled(BaseException):
    """It is no Exception, so that nothing on its way takes it for a failure."""


@dataclass(eq=False, slots=True)
class Task:
    """`nbytes` is what its request holds. Once it `is_decided`, its answer is certain."""

    lane: str
    request: Request
    entry: Entry
    nbytes: int
    serial: int = 0
    is_cancelled: bool = False
    is_decided: bool = False

    def check(self, *_: int) -> None:
        if self.is_cancelled:
            raise Cancelled


@dataclass(eq=False)
class _Turn:
    """A place among the jobs. So a turn goes ahead of no job, and a job waits for one at most."""

    is_granted: bool = False
    is_over: bool = False


class Tasks:
    def __init__(self) -> None:
        lock = threading.Lock()
        # One for each kind of waiter, so that a job wakes no thread but the one that runs it.
        self._wanted = {lane: threading.Condition(lock) for lane in (RUN, PREPARE, RACE)}
        self._room, self._turns = threading.Condition(lock), threading.Condition(lock)
        self._lock = lock
        self._waiting: dict[str, deque[Task | _Turn]] = {lane: deque() for lane in self._wanted}
        self.active: dict[str, Task | None] = dict.fromkeys(self._wanted)
        self._by_id: dict[Id, Task] = {}
        self._preparing: dict[Entry, list[int]] = {}
        self._serials = itertools.count()
        self._count = self._nbytes = 0
        self._is_closed = self._is_stopped = False
        self._last_job = self._next_turn = 0.0

    def wait_for_room(self) -> None:
        with self._lock:
            while self._count >= MOST_TASKS or self._nbytes >= _MOST_BYTES:
                self._room.wait()

    def require_free(self, id: Id) -> None:
        if id in self._by_id:
            raise RequestError(f"the id {quoted(id)} belongs to a request that is not finished")

    def _append(self, task: Task) -> None:
        if task.request.id is not None:
            self._by_id[task.request.id] = task
        self._waiting[task.lane].append(task)
        if self._is_ready(task):
            self._wanted[task.lane].notify()

    def add(self, task: Task) -> None:
        with self._lock:
            task.serial = next(self._serials)
            task.is_cancelled = self._is_stopped
            self._count, self._nbytes = self._count + 1, self._nbytes + task.nbytes
            if task.lane == PREPARE:
                self._preparing.setdefault(task.entry, []).append(task.serial)
            self._append(task)

    def has_room_for(self, race: Task) -> bool:
        """Races take long, so they have a limit of their own, and never fill the queue."""
        with self._lock:
            held = [task.nbytes for task in self._waiting[RACE] if isinstance(task, Task)]
            is_full = len(held) >= _MOST_RACES or sum(held) + race.nbytes > _MOST_BYTES
            return not is_full and not self._is_closed

    def hand_on(self, task: Task, race: Task) -> bool:
        """Like `decide`, for a prepare whose id passes to its race."""
        with self._lock:
            if is_ours := self._decide(task):
                self._append(race)
            return is_ours

    def _is_ready(self, item: Task | _Turn) -> bool:
        """A job waits for each earlier `prepare` of its program, and lets other jobs pass."""
        if isinstance(item, _Turn) or item.lane != RUN or item.entry not in self._preparing:
            return True
        return item.serial < self._preparing[item.entry][0]

    def take(self, lane: str) -> Task | None:
        """The next of that lane. None once input has ended, and all else but races is done."""
        waiting = self._waiting[lane]
        with self._lock:
            self.active[lane] = None
            while True:
                item = next(filter(self._is_ready, waiting), None)
                if item is None:
                    if self._is_closed and not self._count:
                        return None
                    self._wanted[lane].wait()
                    continue
                waiting.remove(item)
                if isinstance(item, Task):
                    self.active[lane] = item
                    return item
                item.is_granted = True
                self._turns.notify_all()
                while not item.is_over:
                    self._turns.wait()

    def _decide(self, task: Task) -> bool:
        if task.is_decided:
            return False
        task.is_decided = True
        self._by_id.pop(task.request.id, None)
        return True

    def decide(self, task: Task) -> bool:
        """Whether the caller is the one to answer. If so, the task can no longer be cancelled."""
        with self._lock:
            return self._decide(task)

    def release(self, task: Task) -> None:
        """Once for each task but a race, after its answer and the end of its work."""
        with self._lock:
            if self.active[task.lane] is task:
                self.active[task.lane] = None
            self._count, self._nbytes = self._count - 1, self._nbytes - task.nbytes
            if task.lane == RUN:
                self._last_job = time.monotonic()
            else:
                self._preparing[task.entry].remove(task.serial)
                if not self._preparing[task.entry]:
                    del self._preparing[task.entry]
                self._wanted[RUN].notify()
            if self._count <= MOST_TASKS - _READ_AT_ONCE:
                self._room.notify()
            if self._is_closed and not self._count:
                self._wake_all()

    def _wake_all(self) -> None:
        for condition in self._wanted.values():
            condition.notify()

    def find(self, id: Id) -> Task | None:
        return self._by_id.get(id)

    def all_of(self, *lanes: str) -> list[Task]:
        with self._lock:
            items = [item for lane in lanes for item in (self.active[lane], *self._waiting[lane])]
            return [item for item in items if isinstance(item, Task) and not item.is_decided]

    def cancel(self, task: Task) -> bool | None:
        """Whether it was still waiting. None if it is too late. If not, the caller answers."""
        with self._lock:
            if not self._decide(task):
                return None
            task.is_cancelled = True
            self._turns.notify_all()
            if is_waiting := self.active[task.lane] is not task:
                # A whole queue is cancelled from its end, and `remove` searches from its start.
                waiting = self._waiting[task.lane]
                waiting.pop() if waiting[-1] is task else waiting.remove(task)
            return is_waiting

    def close(self, stop: bool = False) -> None:
        """No more will come. With `stop`, one that still does is cancelled."""
        with self._lock:
            self._is_closed, self._is_stopped = True, self._is_stopped or stop
            self._wake_all()

    @contextmanager
    def turn(self, task: Task) -> Iterator[None]:
        """No job runs in here, and all that waited before have run."""
        turn = _Turn()
        with self._lock:
            if task.lane == RACE:
                self._turns.wait_for(lambda: task.is_cancelled, self._next_turn - time.monotonic())
            task.check()
            self._waiting[RUN].append(turn)
            self._wanted[RUN].notify()
            self._turns.wait_for(lambda: turn.is_granted or task.is_cancelled)
            if not turn.is_granted:
                self._waiting[RUN].remove(turn)
                raise Cancelled
        started = time.monotonic()
        try:
            yield
        finally:
            with self._lock:
                turn.is_over, now = True, time.monotonic()
                if task.lane == RACE:
                    is_busy = bool(self._waiting[RUN]) or started - self._last_job < _RECENTLY
                    self._next_turn = now + _REST * (now - started) * is_busy
                self._turns.notify_all()

    def status(self) -> Fields:
        def ids(lane: str) -> list[Id]:
            return [task.request.id for task in self.all_of(lane)]

        running = self.active[RUN]
        return {
            "running": running.request.id if running and not running.is_decided else None,
            "jobs": ids(RUN),
            "preparing": ids(PREPARE),
            "racing": ids(RACE),
        }
