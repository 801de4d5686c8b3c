"""The programs that the worker knows, by name, under a limit on their memory."""

import gc
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable

from samebits.runtime import pool
from samebits.worker.programs import Loaded
from samebits.worker.protocol import Fields

# Freeing takes a search for garbage, so each eviction makes room for more than one program.
_AFTER_EVICTING = 0.75
_WORTH_SHEDDING = 64 << 20


class Entry:
    """A program, which is loaded by the first task that needs it. `users` counts its tasks."""

    def __init__(self, name: str, load: Callable[[], Loaded], nbytes: int):
        self.name, self.nbytes = name, nbytes
        self.users = 0
        self.has_worked = self.is_dropped = False
        self.raced: set[Hashable] = set()
        self.loaded: Loaded | None = None
        self._load: Callable[[], Loaded] | None = load
        self._loading = threading.Lock()

    def program(self) -> Loaded:
        with self._loading:
            if self.loaded is None:
                assert self._load is not None
                self.loaded, self._load = self._load(), None
            return self.loaded


class Shelf:
    def __init__(self, limit: int):
        self.limit = limit
        self._entries: OrderedDict[str, Entry] = OrderedDict()
        self._lock = threading.Lock()
        self._nbytes = self._evicted = 0

    def take(self, name: str, new: Entry | None = None) -> Entry | None:
        """The entry of that name, or else `new`. It stays until it is given back."""
        with self._lock:
            if new and name not in self._entries:
                self._entries[name] = new
                self._nbytes += new.nbytes
            if entry := self._entries.get(name):
                entry.users += 1
                self._entries.move_to_end(name)
            return entry

    def _measure(self, entry: Entry) -> None:
        if entry.loaded and self._entries.get(entry.name) is entry:
            before, entry.nbytes = entry.nbytes, entry.loaded.nbytes
            self._nbytes += entry.nbytes - before

    def _drop(self, entry: Entry) -> None:
        del self._entries[entry.name]
        self._nbytes -= entry.nbytes
        entry.is_dropped = True

    def give_back(self, entry: Entry) -> bool:
        """Whether that leaves something to `free`."""
        with self._lock:
            entry.users -= 1
            self._measure(entry)
            if not entry.users and not entry.has_worked:
                self._drop(entry)
            if self._nbytes <= self.limit:
                return False
            before = self._nbytes
            for idle in [one for one in self._entries.values() if not one.users]:
                # The one that was just used goes only if nothing else will do.
                if self._nbytes > self.limit * (1 if idle is entry else _AFTER_EVICTING):
                    self._drop(idle)
                    self._evicted += 1
            # Inputs can give a program that is never idle new code without end.
            if entry.loaded and entry.users and entry.nbytes > max(self.limit, _WORTH_SHEDDING):
                entry.loaded.shed()
                self._measure(entry)
            return self._nbytes < before

    def free(self) -> None:
        """IR is full of cycles, and buffers go to a pool first."""
        gc.collect()
        pool.empty_all()

    def status(self) -> Fields:
        with self._lock:
            programs = [
                {"program": entry.name, "bytes": entry.nbytes, "idle": not entry.users}
                for entry in self._entries.values()
            ]
            return {"programs": programs, "bytes": self._nbytes, "evicted": self._evicted}
