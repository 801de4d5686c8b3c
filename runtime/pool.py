"""Keeps freed blocks of memory for the next allocation of their size."""

from collections import defaultdict
from typing import Generic, TypeVar

Block = TypeVar("Block")
_LARGE = 2 << 20


def capacity_for(nbytes: int) -> int:
    """Small blocks are powers of two, and large ones whole huge pages."""
    return -(-nbytes // _LARGE) * _LARGE if nbytes > _LARGE else 1 << (nbytes - 1 | 63).bit_length()


class Pool(Generic[Block]):
    """It takes no lock, as finalizers call it. Lists pop atomically, and `held` is only a guide."""

    def __init__(self, limit: int):
        self.limit = limit
        self.held = 0
        self._idle: dict[int, list[Block]] = defaultdict(list)

    def take(self, capacity: int) -> Block | None:
        try:
            block = self._idle[capacity].pop()
        except IndexError:
            return None
        self.held -= capacity
        return block

    def give(self, block: Block, capacity: int) -> bool:
        """False if the pool is full, and the block remains the caller's."""
        if self.held + capacity > self.limit:
            return False
        self.held += capacity
        self._idle[capacity].append(block)
        return True

    def drain(self) -> list[Block]:
        blocks = []
        for capacity in list(self._idle):
            while (block := self.take(capacity)) is not None:
                blocks.append(block)
        return blocks
