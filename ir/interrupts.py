"""
Stops work in other threads, as Ctrl-C reaches only the main one.

Long work calls `check` between its pieces. Python waits for its threads as it exits, so without
this an interrupted process would linger until their work was done.
"""

import functools
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import ParamSpec

Arguments = ParamSpec("Arguments")

# A thread that waits looks this often, in seconds.
PATIENCE = 0.05
_IS_UNWANTED: ContextVar[Callable[[], bool] | None] = ContextVar("unwanted", default=None)
_ending = threading.Event()


def abandon_all() -> None:
    """For a process that is about to exit."""
    _ending.set()


def _has_main_ended() -> bool:
    return not threading.main_thread().is_alive()


def check() -> None:
    """Ends this thread quietly, by SystemExit, if nobody waits for its work any more."""
    if (is_unwanted := _IS_UNWANTED.get()) and is_unwanted():
        raise SystemExit
    # Python keeps the exception that ended the script there.
    was_interrupted = type(sys.__dict__.get("last_value")) is KeyboardInterrupt
    if _ending.is_set() or (was_interrupted and _has_main_ended()):
        if threading.current_thread() is not threading.main_thread():
            raise SystemExit


def abandon_when(is_unwanted: Callable[[], bool]) -> None:
    """For the rest of this context."""
    _IS_UNWANTED.set(is_unwanted)


def dispensable(work: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """Marks a thread's function as one that is not worth waiting for at exit."""

    @functools.wraps(work)
    def marked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        token = _IS_UNWANTED.set(_has_main_ended)
        try:
            work(*args, **kwargs)
        finally:
            _IS_UNWANTED.reset(token)

    return marked


@contextmanager
def workers(count: int | None = None) -> Iterator[ThreadPoolExecutor]:
    """A pool that finishes its work as the block ends, or abandons it if the block raises."""
    stop = threading.Event()

    def start() -> None:
        _IS_UNWANTED.set(stop.is_set)

    pool = ThreadPoolExecutor(count, initializer=start)
    try:
        yield pool
        pool.shutdown()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
