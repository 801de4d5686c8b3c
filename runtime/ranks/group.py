"""
A power-of-two number of ranks that take each step together, and fail together.

Ranks meet in `gather`. One that fails brings its error to the next meeting in place of a value, so
all raise it and the group can go on. One that cannot come, because it exits or fails in the middle
of a transfer, sends a notice instead. That spreads to every rank that waits, and ends the group.

Only nonblocking sends and receives are used. A blocking call would keep a processor busy, hold off
Ctrl-C, and be deaf to notices.
"""

import copy
import json
import os
import struct
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from samebits.ir.errors import DeviceError, Error, Place, TraceError
from samebits.ir.types import I64, U8, Data
from samebits.runtime.ranks import failures

_DATA, _NOTICE = 1, 2
_VALUE, _FAILURE = b"v", b"f"
# The meetings that the rank came to, its number, and the length of its failure.
_HEADER = struct.Struct("<qqq")
# Far below 2^31, which is the most that an MPI before version 4 can count.
_LONGEST_MESSAGE = 64 << 20
# A transfer needs both sides to keep asking, so a wait starts to sleep only after this long.
_EAGER_SECONDS = 2e-3
_LONGEST_SLEEP = 5e-3


class Request(Protocol):
    def Test(self) -> bool: ...

    def Cancel(self) -> None: ...


class Channel(Protocol):
    """What a group needs of an mpi4py communicator, which nothing else may use."""

    def Isend(self, buf: Data, dest: int, tag: int) -> Request: ...

    def Irecv(self, buf: Data, source: int, tag: int) -> Request: ...


def patiently() -> Iterator[float]:
    """The seconds waited so far, again and again, with the processor given up in between."""
    started = time.perf_counter()
    while True:
        yield (waited := time.perf_counter() - started)
        if waited < _EAGER_SECONDS:
            os.sched_yield()
        else:
            time.sleep(min(waited / 16, _LONGEST_SLEEP))


def require_power_of_two(ranks: int, where: Place | None = None) -> None:
    if ranks < 1 or ranks.bit_count() != 1:
        lower = 1 << max(ranks, 1).bit_length() - 1
        raise TraceError(
            f"a state is shared among a power-of-two number of ranks, got {ranks}",
            where=where,
            hint=f"use {lower} or {2 * lower}",
        )


class Group:
    """With no arguments, it is one process on its own. One thread at a time may use it."""

    def __init__(self, channel: Channel | None = None, rank: int = 0, size: int = 1):
        self.rank, self.size = rank, size
        # Why the group has ended.
        self.failure: Error | None = None
        self._channel = channel
        self._meetings = 0
        self._neighbours = [rank ^ 1 << bit for bit in range(size.bit_length() - 1)]
        self._notices: list[bytes] = []
        # MPI may use a request's memory until it is done, so each is kept with its array.
        self._sending: list[tuple[Request, Data]] = []
        self._receiving: list[tuple[Request, Data]] = []
        self._listening: list[tuple[Request, Data]] = []
        for neighbour in self._neighbours:
            assert channel is not None
            notice = np.zeros(_HEADER.size + failures.MOST_BYTES, U8)
            self._listening.append((channel.Irecv(notice, neighbour, _NOTICE), notice))

    def _listen(self) -> None:
        for request, notice in self._listening.copy():
            if request.Test():
                self._listening = [item for item in self._listening if item[1] is not notice]
                length = _HEADER.size + _HEADER.unpack_from(notice.data)[2]
                self._notices.append(notice[:length].tobytes())

    def _end(self, notice: bytes) -> None:
        if self.failure is None and self._channel is not None:
            self.failure = failures.rebuild(notice[_HEADER.size :], _HEADER.unpack_from(notice)[1])
            data = np.frombuffer(notice, U8)
            for neighbour in self._neighbours:
                self._sending.append((self._channel.Isend(data, neighbour, _NOTICE), data))
            for request, _ in self._receiving:
                request.Cancel()

    def leave(self, error: BaseException | None = None) -> None:
        """Ends the group. The other ranks raise the error when they next wait for anything."""
        hint = "every rank must make the same calls, in the same order"
        reason = failures.describe(error or DeviceError("it has left", hint=hint))
        self._end(_HEADER.pack(self._meetings, self.rank, len(reason)) + reason)

    def is_quiet(self) -> bool:
        """After `leave`: whether the neighbours have left too, and no message is under way."""
        self._listen()
        for waiting in (self._sending, self._receiving):
            waiting[:] = [item for item in waiting if not item[0].Test()]
        return not (self._listening or self._sending or self._receiving)

    def stop_listening(self) -> None:
        for request, _ in self._listening:
            request.Cancel()
            request.Test()

    def _wait(self) -> None:
        for waited in patiently():
            for waiting in (self._receiving, self._sending):
                if waiting and waiting[0][0].Test():
                    waiting.clear()
            if not (self._sending or self._receiving):
                return
            if waited > _EAGER_SECONDS:
                self._listen()
            for notice in self._notices:
                # A rank may leave while others are still in a meeting that it has come to.
                if _HEADER.unpack_from(notice)[0] <= self._meetings:
                    self._end(notice)
                    self._require_open()

    def _require_open(self) -> None:
        if self.failure is not None:
            raise copy.copy(self.failure)

    def transfer(self, outgoing: Data | None, to: int, incoming: Data | None, source: int) -> None:
        """Sends and receives rows of uint8, inside `transferring`."""
        self._require_open()
        assert self._channel is not None
        longest = max(len(data) for data in (outgoing, incoming) if data is not None)
        for start in range(0, longest, _LONGEST_MESSAGE):
            if incoming is not None and len(part := incoming[start : start + _LONGEST_MESSAGE]):
                self._receiving.append((self._channel.Irecv(part, source, _DATA), part))
            if outgoing is not None and len(part := outgoing[start : start + _LONGEST_MESSAGE]):
                self._sending.append((self._channel.Isend(part, to, _DATA), part))
            self._wait()

    @contextmanager
    def _unbroken(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.leave(error)
            raise

    @contextmanager
    def transferring(self) -> Iterator[None]:
        """For a series of transfers, which every rank enters. A failure inside ends the group."""
        self.gather(None)
        with self._unbroken():
            yield

    def _meet(self, record: bytes) -> list[bytes]:
        """Each rank trades all that it has with each neighbour in turn."""
        records = [record]
        with self._unbroken():
            for neighbour in self._neighbours:
                lengths = np.array(list(map(len, records)), I64)
                theirs = np.empty_like(lengths)
                self.transfer(lengths.view(U8), neighbour, theirs.view(U8), neighbour)
                data = np.empty(theirs.sum(), U8)
                self.transfer(np.frombuffer(b"".join(records), U8), neighbour, data, neighbour)
                more = [part.tobytes() for part in np.split(data, np.cumsum(theirs)[:-1])]
                records = records + more if self.rank < neighbour else more + records
            self._meetings += 1
        return records

    def _first_failure(self, records: list[bytes]) -> int | None:
        return next((k for k, record in enumerate(records) if record[:1] == _FAILURE), None)

    def _as_shared(self, error: Exception) -> Exception:
        """The error is marked and not kept, as its traceback holds on to states."""
        vars(error)["_shared_at"] = id(self), self._meetings
        return error

    def _is_shared(self, error: BaseException | None) -> bool:
        """Whether every rank is raising it, or the error that it was raised for."""
        while error is not None and vars(error).get("_shared_at") != (id(self), self._meetings):
            error = error.__context__
        return error is not None

    def gather_bytes(self, data: bytes) -> list[bytes]:
        records = self._meet(_VALUE + data)
        if (failed := self._first_failure(records)) is not None:
            raise self._as_shared(failures.rebuild(records[failed][1:], failed))
        return [record[1:] for record in records]

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value, by rank. It travels as JSON."""
        return list(map(json.loads, self.gather_bytes(json.dumps(value).encode())))

    @contextmanager
    def together(self) -> Iterator[None]:
        """If any rank raises inside, all do: the error of the first that failed."""
        try:
            yield
            self.gather(None)
        except Exception as error:
            if self.failure or self.size == 1 or self._is_shared(error):
                raise
            records = self._meet(own := _FAILURE + failures.describe(error))
            failed = self._first_failure(records)
            assert failed is not None
            if records[failed] == own:
                self._as_shared(error)
                raise
            raise self._as_shared(failures.rebuild(records[failed][1:], failed)) from error
        except BaseException as error:
            self.leave(error)
            raise

    def require_same(self, facts: Mapping[str, Any], where: Place | None = None) -> None:
        """Ranks that disagree would wait for each other in vain, or give wrong bits."""
        first, *others = self.gather(facts)
        for rank, other in enumerate(others, 1):
            if name := next((k for k in {**first, **other} if first.get(k) != other.get(k)), None):
                raise TraceError(
                    f"the ranks differ in {name}: rank 0 has {first.get(name)}, "
                    f"and rank {rank} has {other.get(name)}",
                    where=where,
                    hint="every rank must make the same calls, with the same circuit and options",
                )
