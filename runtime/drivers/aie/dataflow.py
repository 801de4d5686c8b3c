"""Moves objects through a modelled design. Cores, links and transfers take turns until all wait."""

from collections import deque
from collections.abc import Callable, Generator, Iterator

import numpy as np

from samebits.ir.types import I32, Data
from samebits.runtime.drivers.aie.iron import (
    Handle,
    Link,
    ObjectFifo,
    Program,
    Transfer,
    Worker,
    require,
)

# From the addresses of its two objects and the length of the second, why it failed, if it did.
CoreFunction = Callable[[int, int, int], str | None]
# Yields the end of a FIFO at which it has to wait.
_Process = Iterator[Handle]

_GUARD = 16
# A core's memory starts with any contents.
_LITTER = 0x5A5A5A5A


class _Object:
    """In a core's memory: aligned as a vector, with a guard on each side."""

    def __init__(self, words: int):
        memory = np.full(words + 3 * _GUARD, _LITTER, I32)
        start = -memory.ctypes.data % (4 * _GUARD) // 4 + _GUARD
        self.words = memory[start : start + words]
        self.address = self.words.ctypes.data
        self._guards = memory[:start].data, memory[start + words :].data
        self._intact = [*map(bytes, self._guards)]

    def is_intact(self) -> bool:
        return [*map(bytes, self._guards)] == self._intact


class Array:
    """Like the hardware, it keeps its cores and links going from one run to the next."""

    def __init__(self, program: Program, function: CoreFunction):
        self._program, self._function = program, function
        self._queues: dict[ObjectFifo, deque[Data]] = {fifo: deque() for fifo in program.fifos}
        self._standing = [*map(self._link, program.links), *map(self._core, program.workers)]
        self._moves = 0

    def _get(self, end: Handle) -> Generator[Handle, None, Data]:
        while not self._queues[end.fifo]:
            yield end
        self._moves += 1
        return self._queues[end.fifo].popleft()

    def _room(self, end: Handle) -> _Process:
        while len(self._queues[end.fifo]) >= end.fifo.depth:
            yield end

    def _put(self, end: Handle, words: Data) -> _Process:
        yield from self._room(end)
        self._moves += 1
        self._queues[end.fifo].append(words)

    def _link(self, link: Link) -> _Process:
        while link.whole.produces:
            whole = np.empty(link.whole.fifo.words, I32)
            for offset, part in link.parts:
                whole[offset : offset + part.words] = yield from self._get(part.ends[False])
            yield from self._put(link.whole, whole)
        while True:
            whole = yield from self._get(link.whole)
            for offset, part in link.parts:
                yield from self._put(part.ends[True], whole[offset : offset + part.words])

    def _core(self, worker: Worker) -> _Process:
        objects = {end: _Object(end.fifo.words) for end in worker.handles}
        held: set[Handle] = set()
        while True:
            moves = self._moves
            for kind, end, *others in worker.steps:
                if kind == "acquire":
                    # Acquiring what is held already gives the same object again.
                    if end not in held and end.produces:
                        yield from self._room(end)
                    elif end not in held:
                        objects[end].words[:] = yield from self._get(end)
                    held.add(end)
                    continue
                require(held >= {end, *others}, f"{end.fifo.name} is used without being acquired")
                if kind == "call":
                    self._call(worker, objects[end], objects[others[0]])
                    continue
                held.remove(end)
                if end.produces:
                    yield from self._put(end, objects[end].words.copy())
            if moves == self._moves:
                yield worker.handles[0]

    def _call(self, worker: Worker, source: _Object, sink: _Object) -> None:
        why = self._function(source.address, sink.address, len(sink.words))
        if not why and not (source.is_intact() and sink.is_intact()):
            why = "it wrote outside its objects"
        if why:
            require(False, f"the kernel failed at {worker.tile}: {why}")

    def _transfer(self, transfer: Transfer, buffer: Data) -> _Process:
        end = transfer.handle
        for words in buffer[transfer.span.start : transfer.span.stop].reshape(-1, end.fifo.words):
            if end.produces:
                yield from self._put(end, words)
            else:
                words[:] = yield from self._get(end)

    def run(self, buffers: list[Data]) -> None:
        runtime = self._program.runtime
        require([*map(len, buffers)] == runtime.buffers, "the host's buffers have other sizes")
        for group in runtime.groups:
            open_ = {one: self._transfer(one, buffers[one.buffer]) for one in group.transfers}
            while any(transfer.wait for transfer in open_):
                moves, busy = self._moves, set()
                for transfer, process in list(open_.items()):
                    # A channel does its transfers in order.
                    if transfer.handle not in busy and next(process, None) is None:
                        del open_[transfer]
                    else:
                        busy.add(transfer.handle)
                for process in self._standing:
                    next(process)
                if moves == self._moves and busy:
                    names = ", ".join(sorted(end.fifo.name for end in busy))
                    require(False, f"deadlock, with the host waiting on {names}")
            for transfer in open_:
                require(False, f"nothing waits for the transfer of {transfer.handle.fifo.name}")
        for fifo, queue in self._queues.items():
            require(not queue, f"data is left in {fifo.name} after the run")
