"""Keeps freed blocks of memory for the next allocation of their size."""

import weakref
from collections import defaultdict
from collections.abc import Callable
from itertools import count
from typing import Any, Generic, TypeVar

Block = TypeVar("Block")
_LARGE = 2 << 20
_every: "weakref.WeakSet[Pool[Any]]" = weakref.WeakSet()


def capacity_for(nbytes: int) -> int:
    """
    Small blocks are powers of two, and large ones whole huge pages. A card clears whole words.

    >>> capacity_for(0), capacity_for(65)
    (64, 128)
    """
    if nbytes > _LARGE:
        return -(-nbytes // _LARGE) * _LARGE
    return 1 << max(nbytes - 1, 63).bit_length()


class Pool(Generic[Block]):
    """
    Holds up to `limit` bytes, and makes room by freeing the sizes that have waited longest.

    It takes no lock, as finalizers call it. Lists pop atomically, and `held` is only a guide.
    """

    def __init__(self, limit: int, free: Callable[[Block], None] = lambda block: None):
        self.limit = limit
        self.held = 0
        self._free = free
        self._idle: dict[int, list[Block]] = defaultdict(list)
        self._clock = count()
        self._last_given: dict[int, int] = {}
        _every.add(self)

    def shelf(self, capacity: int) -> list[Block]:
        """The idle blocks of a size, for a caller that bounds them itself, to save time."""
        return self._idle[capacity]

    def take(self, capacity: int) -> Block | None:
        try:
            block = self._idle[capacity].pop()
        except IndexError:
            return None
        self.held -= capacity
        return block

    def give(self, block: Block, capacity: int) -> None:
        if capacity > self.limit:
            self._free(block)
            return
        self._last_given[capacity] = next(self._clock)
        if self.held + capacity > self.limit:
            self.shrink(self.limit - capacity)
        self.held += capacity
        self._idle[capacity].append(block)

    def shrink(self, most: int) -> None:
        """Frees blocks until it holds at `most` that many bytes."""
        ages = self._last_given.copy()
        for capacity in sorted(ages, key=ages.__getitem__):
            while (not most or self.held > most) and (block := self.take(capacity)) is not None:
                self._free(block)


def empty_all() -> None:
    """Frees the idle blocks of the host and of every card."""
    for pool in list(_every):
        pool.shrink(0)
