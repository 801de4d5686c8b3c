"""Says when lazy arrays are computed, and digests their values."""

import os
import threading
from collections import deque
from contextvars import Context, ContextVar, copy_context
from typing import Any, Self

import numpy as np
from blake3 import blake3

from samebits.frontend import trees
from samebits.frontend.array import Array, asarray
from samebits.frontend.describe import describe
from samebits.frontend.evaluate import evaluate, pieces, pieces_of, require_concrete
from samebits.frontend.graph import Node, caller
from samebits.frontend.transforms.context import peeked
from samebits.ir.errors import TraceError
from samebits.ir.types import ALL, canonical, with_plain_bools
from samebits.runtime.devices import open_device

__all__ = ["Stream", "async_eval", "describe", "digest", "eval"]


def _nodes(arrays: Any) -> list[Node]:
    return [peeked(item.node) for item in trees.flatten(arrays)[0] if isinstance(item, Array)]


def _compute(nodes: list[Node]) -> None:
    evaluate(nodes)
    for name in {node.ran_on for node in nodes if node.ran_on}:
        open_device(name).synchronize()


def eval(*arrays: Any) -> None:
    """Returns once the arrays are computed. They may be nested in tuples, lists and dicts."""
    _compute(_nodes(arrays))


class Stream:
    """
    A queue of evaluations, which run in order while Python goes on.

    Inside `with stream:` it is the one that `async_eval` uses, and leaving waits for it.
    """

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._changed = threading.Condition()
        # The work that is running is still at the front. Each has its caller's settings.
        self._queue: deque[tuple[Context, list[Node]]] = deque()
        self._error: Exception | None = None
        self._process = os.getpid()

    def _condition(self) -> threading.Condition:
        # A forked child has no worker. The arrays that were waiting are still lazy there.
        if self._process != os.getpid():
            self._reset()
        return self._changed

    def _submit(self, nodes: list[Node]) -> None:
        with self._condition():
            if not self._queue:
                threading.Thread(target=self._work, name="samebits stream").start()
            self._queue.append((copy_context(), nodes))

    def _work(self) -> None:
        """It ends with the queue, so an idle stream holds no thread."""
        with self._changed:
            is_busy = bool(self._queue)
        while is_busy:
            try:
                self._queue[0][0].run(_compute, self._queue[0][1])
            except Exception as error:
                self._error = self._error or error.with_traceback(None)
            with self._changed:
                self._queue.popleft()
                is_busy = bool(self._queue)
                self._changed.notify_all()

    def synchronize(self) -> None:
        """Waits for all the work so far, and raises the first failure since the last such wait."""
        with self._condition():
            self._changed.wait_for(lambda: not self._queue)
            error, self._error = self._error, None
        if error is not None:
            raise error

    def __enter__(self) -> Self:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        _entered.set(_entered.get()[:-1])
        if kind is None:
            self.synchronize()


_entered: ContextVar[tuple[Stream, ...]] = ContextVar("streams", default=(Stream(),))  # noqa: B039


def async_eval(*arrays: Any, stream: Stream | None = None) -> None:
    """Starts computing the arrays, and returns at once. Using a value waits for it."""
    if not isinstance(stream, Stream | None):
        raise TraceError(f"stream= takes an sb.Stream, got {stream!r}", where=caller())
    nodes = _nodes(arrays)
    for node in nodes:
        require_concrete(node)
    (stream or _entered.get()[-1])._submit(nodes)


def digest(value: Any) -> str:
    """BLAKE3 of the little-endian bytes in C order, as 64 hex digits."""
    if hasattr(value, "words") and hasattr(value, "digest"):
        # A circuit's state, whose words may lie on several ranks.
        return str(value.digest())
    is_plain = type(value) is np.ndarray and value.dtype in ALL
    hasher = blake3(max_threads=1)
    for piece in (
        pieces_of(with_plain_bools(value)) if is_plain else pieces(peeked(asarray(value).node))
    ):
        hasher.update(canonical(piece).view(np.uint8).data)
    return hasher.hexdigest()
