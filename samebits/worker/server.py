"""Reads requests, hands them to three threads, and writes each answer once."""

import contextlib
import gc
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextvars import Context
from functools import partial
from typing import Any

import samebits
from samebits.frontend.graph import caller
from samebits.ir import interrupts
from samebits.ir.errors import Error
from samebits.runtime import background
from samebits.runtime.device import Device
from samebits.runtime.documents import NUMERICS
from samebits.worker import jobs, protocol, signals
from samebits.worker.lines import Answers, Lines
from samebits.worker.protocol import Fields, Id, Request, RequestError
from samebits.worker.shelf import Shelf
from samebits.worker.sources import Sources
from samebits.worker.tasks import MOST_TASKS, PREPARE, RACE, RUN, Cancelled, Task, Tasks

# In seconds: from a signal to the exit, and for a race's compiler to end.
_GRACE, _PATIENCE = 0.6, 5.0
# A job gives up the interpreter's lock many times. By default, a thread that is lowering a program
# would keep it for 5 ms each time.
_SWITCH_INTERVAL = 2e-4
_YOUNG_OBJECTS = 20_000
_ANSWERS = {RUN: "result", PREPARE: "prepared", RACE: "raced"}


def _failure(error: Exception) -> Fields:
    if not isinstance(error, Error | MemoryError | OSError | Warning):
        with contextlib.suppress(OSError):
            traceback.print_exception(error)
    # The nearest line that is not ours is no line of the user's.
    if isinstance(error, Error) and error.where and error.where.file == caller().file:
        error.where = None
    return protocol.error_fields(error)


class Server:
    """Make it and run it on the main thread. `key` signs receipts."""

    def __init__(self, lines: Lines, device: Device, sources: Sources, memory: int, key: Any):
        self._lines, self._device, self._sources, self._key = lines, device, sources, key
        self._shelf, self._tasks = Shelf(memory), Tasks()
        self._answers = Answers(lines.output, self._cannot_write)
        self._interrupts = signals.Interrupts()
        self._quit: Request | None = None
        self._status, self._done = 0, 0
        self._stopping = threading.Lock()
        # Held while a race is under way, and while a prepare is handed on to its race.
        self._racing, self._handing_on = threading.Lock(), threading.RLock()

    def _send(self, kind: str, id: Id, fields: Fields) -> None:
        try:
            line = protocol.encode(kind, id, fields)
        except MemoryError as error:
            line = protocol.encode("error", id, _failure(error))
        self._answers.send(line)

    def _cannot_write(self, error: OSError) -> None:
        is_closed = isinstance(error, ConnectionError)
        if not is_closed and not self._status:
            with contextlib.suppress(OSError):
                print(f"error: cannot write the answers: {error.strerror}", file=sys.stderr)
        self.stop(1 if is_closed else 2)

    def _leave(self) -> None:
        background.close()
        os._exit(self._status)

    def stop(self, status: int) -> None:
        """Cancels all work. The process ends shortly, even inside a kernel or a blocked write."""
        if self._stopping.acquire(blocking=False):
            self._status = status
            interrupts.abandon_all()
            for delay, action in ((_GRACE, self._leave), (0, self._cancel_everything)):
                timer = threading.Timer(delay, action)
                timer.daemon = True
                timer.start()

    def _hang_up(self) -> None:
        """A client that has all its answers may close the two pipes in either order."""
        if self._tasks.all_of(RUN, PREPARE):
            self.stop(1)

    def _cancel_everything(self) -> None:
        self._tasks.close(stop=True)
        # The last first, so that none starts when the one before it stops.
        for task in reversed(self._tasks.all_of(RACE, PREPARE, RUN)):
            self._cancel(task)

    def _cancel(self, task: Task) -> bool:
        with self._handing_on:
            if (was_waiting := self._tasks.cancel(task)) is None:
                return False
            if task.lane == RUN and not was_waiting:
                self._interrupts.send()
            self._send("cancelled", task.request.id, {})
        if was_waiting and task.lane != RACE:
            has_evicted = self._shelf.give_back(task.entry)
            self._tasks.release(task)
            if has_evicted:
                self._free()
        return True

    def _free(self) -> None:
        for race in self._tasks.all_of(RACE):
            if race.entry.is_dropped:
                self._cancel(race)
        self._shelf.free()

    def _queue(self, request: Request, nbytes: int) -> None:
        self._tasks.require_free(request.id)
        entry = self._shelf.take(request.program) if request.program else None
        if entry is None and (new := self._sources.entry(request)):
            entry, nbytes = self._shelf.take(new.name, new), max(nbytes, new.nbytes)
        if entry is None:
            return self._send("need", request.id, {"program": request.program})
        self._tasks.add(Task(request.type, request, entry, nbytes))

    def _take_in(self, request: Request, nbytes: int) -> None:
        if request.type == "cancel":
            with self._handing_on:
                task = self._tasks.find(request.job)
                self._send("ack", request.id, {"found": bool(task and self._cancel(task))})
        elif request.type == "status":
            fields = {"device": self._device.name, **self._tasks.status(), "done": self._done}
            self._send("status", request.id, fields | self._shelf.status())
        elif request.type == "quit":
            self._quit = request
        else:
            self._tasks.wait_for_room()
            self._queue(request, nbytes)

    def _read_line(self, line: bytes | None) -> None:
        id: Id = None
        try:
            if line is None:
                message = f"this line is longer than the limit of {self._lines.longest:,} bytes"
                raise RequestError(message, hint="send large things as files, or raise --max-line")
            fields = protocol.decode(line)
            id = fields["id"] if protocol.is_id(fields.get("id")) else None
            self._take_in(protocol.request_in(fields), len(line))
        except Exception as error:
            self._send("error", id, _failure(error))

    def _read(self) -> None:
        try:
            for line in self._lines:
                self._read_line(line)
                if self._quit or self._status:
                    break
        except (OSError, MemoryError) as error:
            reason = str(error) or "out of memory"
            print(f"error: cannot read the requests: {reason}", file=sys.stderr)
            self._status = self._status or 2
        finally:
            if self._quit and self._quit.now:
                self._cancel_everything()
            with self._handing_on:
                self._tasks.close()
                for race in self._tasks.all_of(RACE):
                    self._cancel(race)

    def _run(self, task: Task, commit: Callable[[], None]) -> Fields:
        work = partial(jobs.run, task, self._key, self._lines.longest, commit)
        try:
            return self._interrupts.run(task, work)
        except MemoryError:
            if not (race := self._tasks.active[RACE]) or task.is_decided:
                raise
        # A job must not fail for want of the memory that a race holds.
        self._cancel(race)
        if self._racing.acquire(timeout=_PATIENCE):
            self._racing.release()
        self._shelf.free()
        return self._interrupts.run(task, work)

    def _race_after(self, task: Task) -> Task | None:
        entry, request = task.entry, task.request
        race, key = Task(RACE, request, entry, task.nbytes), entry.program().race_key(request)
        is_possible = self._device.target is not None and key is not None and not entry.is_dropped
        if not (request.race and is_possible and self._tasks.has_room_for(race)):
            return None
        others = [other.request for other in self._tasks.all_of(RACE) if other.entry is entry]
        return None if key in (*entry.raced, *map(entry.program().race_key, others)) else race

    def _work(self, task: Task, commit: Callable[[], None]) -> Fields:
        if task.lane == RUN:
            return self._run(task, commit)
        task.check()
        interrupts.abandon_when(lambda: task.is_cancelled)
        turn = partial(self._tasks.turn, task)
        if task.lane == PREPARE:
            return jobs.prepare(task, self._device, turn)
        with self._racing:
            try:
                fields: Fields | None = jobs.race(task, self._device, turn)
            except (Cancelled, SystemExit):
                # Its traceback holds the race's memory.
                fields = None
        if fields is None:
            raise Cancelled
        task.entry.raced.add(task.entry.program().race_key(task.request))
        return fields

    def _serve(self, task: Task) -> bool:
        """Whether there is memory to free."""
        is_ours = False

        def commit() -> None:
            nonlocal is_ours
            if not (is_ours := self._tasks.decide(task)):
                raise Cancelled

        try:
            kind, fields = _ANSWERS[task.lane], Context().run(self._work, task, commit)
        except (Cancelled, SystemExit):
            kind, fields = "cancelled", {}
        except Exception as error:
            kind, fields = "error", _failure(error)
        # Before the answer, so that the client's next line meets the shelf as it will stay.
        has_evicted = task.lane != RACE and self._shelf.give_back(task.entry)
        if kind == "prepared":
            with self._handing_on:
                if race := self._race_after(task):
                    is_ours = self._tasks.hand_on(task, race)
                if is_ours or self._tasks.decide(task):
                    self._send(kind, task.request.id, fields | {"racing": is_ours})
        elif task.lane == RACE:
            with self._handing_on:
                if self._tasks.decide(task):
                    self._send(kind, task.request.id, fields)
        elif is_ours or self._tasks.decide(task):
            self._done += kind == "result"
            self._send(kind, task.request.id, fields)
        if task.lane != RACE:
            self._tasks.release(task)
        return has_evicted

    def _serve_lane(self, lane: str) -> None:
        while task := self._tasks.take(lane):
            has_evicted = self._serve(task)
            # Or an idle thread would keep an evicted program alive.
            del task
            if has_evicted:
                self._free()

    def serve(self) -> int:
        """Until input ends or a `quit` comes. Gives the exit status."""
        device = self._device
        sys.setswitchinterval(_SWITCH_INTERVAL)
        # What is here by now stays, and a search for garbage would spend 0.1 s on it.
        gc.collect()
        gc.freeze()
        gc.set_threshold(_YOUNG_OBJECTS)
        signals.watch(self._lines.output, self.stop, self._hang_up)
        limits = {"line": self._lines.longest, "queue": MOST_TASKS, "memory": self._shelf.limit}
        about = {name: getattr(device, name) for name in ("provenance", "description")}
        versions = {"release": samebits.__version__, "numerics": NUMERICS}
        self._send("ready", None, {"device": device.name, **about, **versions, "limits": limits})

        threading.Thread(target=self._read, daemon=True).start()
        threads = [
            threading.Thread(target=self._serve_lane, args=[lane], daemon=True)
            for lane in (PREPARE, RACE)
        ]
        for thread in threads:
            thread.start()
        self._serve_lane(RUN)
        # The last answers of other threads come first.
        with self._handing_on:
            for race in self._tasks.all_of(RACE):
                self._cancel(race)
            if self._quit:
                self._send("bye", self._quit.id, {})
        interrupts.abandon_all()
        self._answers.flush()
        deadline = time.monotonic() + _PATIENCE
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
            if thread.is_alive():
                self._leave()
        self._interrupts.close()
        return self._status
