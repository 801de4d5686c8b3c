"""Keeps Python's collector from going over a large module again and again while it grows."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEVER = 1 << 30


@contextmanager
def without_full_collections() -> Iterator[None]:
    """Young objects are still collected. Of several threads, the first puts the setting back."""
    *young, old = gc.get_threshold()
    try:
        if old != _NEVER:
            gc.set_threshold(young[0], young[1], _NEVER)
        yield
    finally:
        *young, now = gc.get_threshold()
        if now == _NEVER != old:
            gc.set_threshold(young[0], young[1], old)
