"""Room for recursion over deeply nested programs, of which Python's own limit allows too little."""

import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from functools import wraps
from typing import ParamSpec, TypeVar

Params = ParamSpec("Params")
Result = TypeVar("Result")

_FRAMES = 200_000
# A frame that passes through C takes under half of this share.
_STACK_BYTES = 1 << 28
_HAS_ROOM: ContextVar[bool] = ContextVar("has_room", default=False)


class _Room:
    """Python has one limit for all threads, so it stays raised until the last of ours is done."""

    lock = threading.Lock()
    users = 0
    usual = 0

    def __enter__(self) -> None:
        with _Room.lock:
            _Room.usual = _Room.usual if _Room.users else sys.getrecursionlimit()
            _Room.users += 1
            sys.setrecursionlimit(max(_FRAMES, _Room.usual))

    def __exit__(self, *_: object) -> None:
        with _Room.lock:
            _Room.users -= 1
            if not _Room.users:
                sys.setrecursionlimit(_Room.usual)


def _on_large_stack(work: Callable[[], Result]) -> Result:
    results, errors = list[Result](), list[BaseException]()

    def run() -> None:
        _HAS_ROOM.set(True)
        with _Room():
            try:
                results.append(work())
            except BaseException as error:
                errors.append(error.with_traceback(None))

    thread = threading.Thread(target=copy_context().run, args=(run,), daemon=True)
    with _Room.lock:
        usual = threading.stack_size(_STACK_BYTES)
        try:
            thread.start()
        finally:
            threading.stack_size(usual)
    thread.join()
    if errors:
        raise errors[0]
    return results[0]


def with_room(function: Callable[Params, Result]) -> Callable[Params, Result]:
    """If the stack runs out, calls it again on a larger one. So it must be safe to start again."""

    @wraps(function)
    def call(*args: Params.args, **kwargs: Params.kwargs) -> Result:
        try:
            return function(*args, **kwargs)
        except RecursionError:
            if _HAS_ROOM.get():
                raise
        return _on_large_stack(lambda: function(*args, **kwargs))

    return call
