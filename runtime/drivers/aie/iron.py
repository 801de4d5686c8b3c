"""
A strict model of the part of IRON 1.4 that our designs use. It knows only the program's text.

As in IRON, a worker's body and the sequence run once, and that records what they do. Whatever is
not modelled is an error.
"""

from __future__ import annotations

import builtins
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, get_args

import numpy as np

from samebits.ir.dialects import aie
from samebits.ir.errors import DeviceError


def require(holds: object, rule: str) -> None:
    if not holds:
        raise DeviceError(f"the design is wrong: {rule}")


def _words(kind: Any) -> int:
    shape, dtype = get_args(kind)
    require(len(shape) == 1 and get_args(dtype) == (np.int32,), f"{kind} is not a row of int32")
    return int(shape[0])


@dataclass(frozen=True)
class Tile:
    col: int
    row: int

    @property
    def limits(self) -> aie.Limits:
        return aie.limits_of(self.row)


class TensorAccessPattern:
    def __init__(self, tensor_dims: Any, offset: int, sizes: list[int], strides: list[int]):
        is_run = sizes[:-1] == [1, 1, 1] and strides == [0, 0, 0, 1]
        require(is_run, "only contiguous transfers are modelled")
        self.total, self.span = int(np.prod(tensor_dims)), range(offset, offset + sizes[-1])
        require(0 <= offset < self.span.stop <= self.total, "a transfer leaves its buffer")


class ObjectFifo:
    def __init__(self, obj_type: Any, *, depth: int = 2, name: str):
        self.words, self.depth, self.name = _words(obj_type), depth, name
        self.ends: dict[bool, Handle] = {}

    def _end(self, produces: bool, tile: Tile | None) -> Handle:
        require(
            produces or False not in self.ends, f"{self.name} broadcasts, which is not modelled"
        )
        return self.ends.setdefault(produces, Handle(self, produces, tile))

    def prod(self, *, tile: Tile | None = None) -> Handle:
        return self._end(True, tile)

    def cons(self, *, tile: Tile | None = None) -> Handle:
        return self._end(False, tile)


@dataclass(eq=False)
class Link:
    whole: Handle
    parts: list[tuple[int, ObjectFifo]]


@dataclass(eq=False)
class Transfer:
    handle: Handle
    buffer: int
    span: range
    wait: bool


@dataclass(eq=False)
class Handle:
    """One end of a FIFO. Its `owner` is the worker, the link or the runtime that uses it."""

    fifo: ObjectFifo
    produces: bool
    tile: Tile | None
    owner: Any = None

    def bind(self, owner: object, tile: Tile | None, limits: aie.Limits) -> None:
        require(self.owner is None, f"one end of {self.fifo.name} has two users")
        require(tile and tile.limits is limits, f"{self.fifo.name} must end on a {limits.kind}")
        self.owner, self.tile = owner, tile

    def acquire(self, count: int) -> Handle:
        """The handle stands for its object."""
        require(isinstance(self.owner, Worker) and count == 1, "workers take one object at a time")
        self.owner.steps.append(("acquire", self))
        return self

    def release(self, count: int) -> None:
        require(isinstance(self.owner, Worker) and count == 1, "workers give one object at a time")
        self.owner.steps.append(("release", self))

    def _link(
        self, offsets: list[int], *, tile: Tile, depths: list[int], obj_types: Any, names: list[str]
    ) -> list[ObjectFifo]:
        columns = zip(obj_types, depths, names, strict=True)
        parts = [ObjectFifo(kind, depth=depth, name=name) for kind, depth, name in columns]
        link = Link(self, list(zip(offsets, parts, strict=True)))
        for end in (self, *(part._end(not self.produces, tile) for part in parts)):
            end.bind(link, tile, aie.MEMORY)
        spans = [range(offset, offset + part.words) for offset, part in link.parts]
        require_cover(spans, self.fifo.words, f"the objects of {self.fifo.name}")
        return parts

    def split(self, offsets: list[int], **options: Any) -> list[ObjectFifo]:
        require(not self.produces, "only a consumer can split")
        return self._link(offsets, **options)

    def join(self, offsets: list[int], **options: Any) -> list[ObjectFifo]:
        require(self.produces, "only a producer can join")
        return self._link(offsets, **options)

    def _transfer(
        self, buffer: int, *, tap: TensorAccessPattern, wait: bool = False, group: TaskGroup
    ) -> None:
        require(isinstance(self.owner, Runtime), f"{self.fifo.name} was not given to the runtime")
        require(tap.total == self.owner.buffers[buffer], "a pattern is for another buffer")
        require(len(tap.span) % self.fifo.words == 0, f"{self.fifo.name} gets part of an object")
        if group not in self.owner.groups:
            self.owner.groups.append(group)
        require(not group.is_finished, "a transfer joins a finished group")
        group.transfers.append(Transfer(self, buffer, tap.span, wait))

    def fill(self, buffer: int, **options: Any) -> None:
        require(self.produces, "only a producer can fill")
        self._transfer(buffer, **options)

    def drain(self, buffer: int, **options: Any) -> None:
        require(not self.produces, "only a consumer can drain")
        self._transfer(buffer, **options)


def require_cover(spans: Sequence[range], words: int, what: str) -> None:
    counts = np.zeros(max(words, *(span.stop for span in spans), 1), np.int8)
    for span in spans:
        counts[span.start : span.stop] += 1
    require(counts[:words].all(), f"word {counts.argmin()} of {what} is left uncovered")
    require(counts.sum() == words, f"parts of {what} overlap, or pass its end")


@dataclass(eq=False)
class TaskGroup:
    transfers: list[Transfer] = field(default_factory=list, init=False)
    is_finished: bool = field(default=False, init=False)

    def finish(self) -> None:
        self.is_finished = True


class Kernel:
    def __init__(self, name: str, object_file_name: str, arg_types: Sequence[Any]):
        require(object_file_name == "kernel.o", f"nothing builds {object_file_name}")
        self.words = [*map(_words, arg_types)]

    def __call__(self, source: Handle, sink: Handle) -> None:
        require([source.fifo.words, sink.fifo.words] == self.words, "a call has the wrong types")
        source.owner.steps.append(("call", source, sink))


class Worker:
    """It repeats its `steps` for ever."""

    def __init__(
        self,
        core_fn: Callable[..., None],
        fn_args: list[Any],
        *,
        tile: Tile,
        stack_size: int = 1024,
    ):
        self.tile, self.stack_size = tile, stack_size
        self.handles = [handle for handle in fn_args if isinstance(handle, Handle)]
        for handle in self.handles:
            handle.bind(self, tile, aie.CORE)
        self.steps: list[tuple[Any, ...]] = []
        core_fn(*fn_args)
        require(any(kind == "acquire" for kind, *_ in self.steps), "a worker waits for nothing")


class Runtime:
    """To the sequence, a buffer is its number."""

    def __init__(self, seq_fn: Callable[..., None], fn_args: list[Any]):
        self.handles = [handle for handle in fn_args if isinstance(handle, Handle)]
        self.buffers = [_words(kind) for kind in fn_args if not isinstance(kind, Handle)]
        for handle in self.handles:
            handle.bind(self, handle.tile, aie.SHIM)
        self.groups: list[TaskGroup] = []
        numbers = iter(range(len(self.buffers)))
        seq_fn(*(given if isinstance(given, Handle) else next(numbers) for given in fn_args))
        require(all(group.is_finished for group in self.groups), "a group is never finished")
        transfers = [transfer for group in self.groups for transfer in group.transfers]
        for number, words in enumerate(self.buffers):
            spans = [transfer.span for transfer in transfers if transfer.buffer == number]
            require_cover(spans, words, f"buffer {number}")


class Program:
    def __init__(self, device: str, rt: Runtime, *, workers: list[Worker]):
        self.generation, self.runtime, self.workers = device, rt, workers
        handles = [*rt.handles, *(handle for worker in workers for handle in worker.handles)]
        self.fifos = list(dict.fromkeys(handle.fifo for handle in handles))
        self.ends = [end for fifo in self.fifos for end in fifo.ends.values()]
        self.links = list(dict.fromkeys(e.owner for e in self.ends if isinstance(e.owner, Link)))

    def _needs(self) -> Counter[tuple[Any, str]]:
        needs: Counter[tuple[Any, str]] = Counter()
        for worker in self.workers:
            needs.update({(worker.tile, "bytes"): worker.stack_size, (worker.tile, "workers"): 1})
        for end in self.ends:
            fifo, owner = end.fifo, end.owner
            require(owner and len(fifo.ends) == 2, f"one end of {fifo.name} is loose")
            needs[end.tile, "outputs" if end.produces else "inputs"] += 1
            is_whole = isinstance(owner, Link) and owner.whole is end
            if isinstance(owner, Worker) or is_whole:
                needs[end.tile, "bytes"] += 4 * fifo.words * fifo.depth
            if isinstance(owner, Runtime):
                tasks = max(sum(t.handle is end for t in g.transfers) for g in owner.groups)
                require(tasks <= aie.QUEUED_TRANSFERS, f"{fifo.name} queues too many transfers")
                needs[end.tile, "descriptors"] += tasks
            else:
                needs[end.tile, "descriptors"] += fifo.depth * (len(owner.parts) if is_whole else 1)
        return needs

    def resolve_program(self) -> Program:
        require(len({fifo.name for fifo in self.fifos}) == len(self.fifos), "FIFOs share a name")
        for (tile, what), count in self._needs().items():
            exists = aie.has_tile(self.generation, tile.col, tile.row)
            require(exists, f"{self.generation} has no {tile}")
            kind, nbytes, channels, descriptors, _ = tile.limits
            most = {"bytes": nbytes, "descriptors": descriptors, "workers": 1}.get(what, channels)
            require(count <= most, f"the {kind} at {tile} is overfull: {count} {what} of {most}")
        return self


_MODULES: dict[str, dict[str, Any]] = {
    "aie.helpers.taplib": {"TensorAccessPattern": TensorAccessPattern},
    "aie.iron": {x.__name__: x for x in (Kernel, ObjectFifo, Program, Runtime, TaskGroup, Worker)},
    "aie.iron.device": {"Tile": Tile, "NPU1": lambda: "npu1", "NPU2": lambda: "npu2"},
}


def execute(text: str) -> Program:
    """Runs an IRON program, and gives the design that it prints."""
    printed: list[object] = []

    def load(name: str, *_: object) -> object:
        return np if name == "numpy" else SimpleNamespace(**_MODULES[name])

    own = vars(builtins) | {"__import__": load, "print": printed.append}
    try:
        exec(compile(text, "design.py", "exec"), {"__builtins__": own})
    except DeviceError:
        raise
    except Exception as error:
        raise DeviceError(f"the design raised {type(error).__name__}: {error}") from error
    require(len(printed) == 1, "it must print one program")
    (program,) = printed
    require(isinstance(program, Program), "it prints no program")
    assert isinstance(program, Program)
    return program
