"""Locks that a forked child finds free."""

from __future__ import annotations

# It has hooks for forks too, which would go wrong if they were added while a fork waits for us.
import concurrent.futures.thread  # noqa: F401
import os
import threading
import weakref

_every: weakref.WeakSet[Lock] = weakref.WeakSet()
_delaying: weakref.WeakSet[Lock] = weakref.WeakSet()
_forking = threading.local()


class Lock:
    """
    Re-entrant. A child gets a new one, since the thread that held it may not exist there.

    If it guards work that a child must not find half done, it `delays_forks` until that ends.
    """

    def __init__(self, delays_forks: bool = False):
        self.inner = threading.RLock()
        _every.add(self)
        if delays_forks:
            _delaying.add(self)

    def __call__(self) -> threading.RLock:
        """Use as `with lock():`. An `__exit__` written in Python could be interrupted."""
        return self.inner


def _before_fork() -> None:
    _forking.held = []
    for lock in list(_delaying):
        lock().acquire()
        _forking.held.append(lock())


def _in_parent() -> None:
    while _forking.held:
        _forking.held.pop().release()


def _in_child() -> None:
    for lock in _every:
        lock.inner = threading.RLock()


os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
