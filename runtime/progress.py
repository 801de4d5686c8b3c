"""Tells a watcher how far a circuit has come, and how long it took."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class Watcher:
    """`advance` gets the gates done and their total. `running` adds up time without compiling."""

    advance: Callable[[int, int], None] | None = None
    running: float = 0.0


WATCHER: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watching(advance: Callable[[int, int], None] | None = None) -> Iterator[Watcher]:
    watcher = Watcher(advance)
    token = WATCHER.set(watcher)
    try:
        yield watcher
    finally:
        WATCHER.reset(token)


@contextmanager
def counting_shots() -> Iterator[Callable[[int, int], None]]:
    """Takes over the watcher's `advance`, so that stretches of gates do not report to it."""
    watcher = WATCHER.get() or Watcher()
    advance, watcher.advance = watcher.advance, None
    try:
        yield advance or (lambda done, total: None)
    finally:
        watcher.advance = advance
