"""Buffers in the host's memory, which every device that runs on the host shares."""

import contextlib
import mmap
from typing import Any

import numpy as np

from samebits.ir.errors import TooLargeError
from samebits.ir.types import U8, Data
from samebits.runtime import machine
from samebits.runtime.device import ALWAYS_FITS, Buffer, Device
from samebits.runtime.pool import Pool, capacity_for

SPACE = "host"
_CACHE_LINE = 64
_MAPPED_FROM = 1 << 20
# For buffers up to this size the pool's accounting would be most of the cost, and so would
# borrowing. Their blocks go straight to and from its shelves.
_SMALL = 4096
_SHELF_LENGTH = 256


class Block:
    """Memory, and the `handle` under which a driver has imported it."""

    __slots__ = ("_address", "bytes", "handle", "memory", "shelf")

    def __init__(self, memory: Data):
        self.memory = memory
        self.bytes = memory.data
        self.handle: Any = None
        self.shelf: list[Block] | None = None
        self._address = 0

    @property
    def address(self) -> int:
        self._address = self._address or self.memory.__array_interface__["data"][0]
        return self._address


_pool: Pool[Block] = Pool(256 << 20)
_shelves = [_pool.shelf(capacity_for(nbytes)) for nbytes in range(_SMALL + 1)]


def _too_large(nbytes: int) -> TooLargeError:
    needed, free = map(machine.describe_bytes, (nbytes, machine.free_memory()))
    return TooLargeError(f"cannot allocate {needed} on the host, which has {free} free")


def _zeros(capacity: int) -> Data:
    """Large blocks are mapped, so pages that nothing touches cost nothing."""
    if capacity < _MAPPED_FROM:
        padded = np.zeros(capacity + _CACHE_LINE, U8)
        return padded[-padded.ctypes.data % _CACHE_LINE :][:capacity]
    # Linux grants more than it has, and kills the process once that is touched.
    if capacity > ALWAYS_FITS and capacity > machine.free_memory():
        raise MemoryError
    pages = mmap.mmap(-1, capacity, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    with contextlib.suppress(AttributeError, OSError):
        pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, U8)


def _new_block(nbytes: int) -> Block:
    for _ in range(2):
        with contextlib.suppress(MemoryError, OSError, OverflowError):
            block = Block(_zeros(capacity_for(nbytes)))
            block.shelf = _shelves[nbytes] if nbytes <= _SMALL else None
            return block
        _pool.shrink(0)
    raise _too_large(nbytes)


class HostBuffer(Buffer):
    """Whatever `read` returns holds on to the buffer, so its memory is not reused too early."""

    __slots__ = ("block", "pooled")
    space = SPACE
    # Python clears the module's own names as it exits, before the last finalizers.
    pool = _pool

    def __init__(self, block: Block, nbytes: int, pooled: bool):
        self.block = block
        self.nbytes = nbytes
        self.pooled = pooled
        self.copies = None

    def __del__(self) -> None:
        if not self.pooled:
            return
        if (shelf := self.block.shelf) is None:
            self.pool.give(self.block, len(self.block.memory))
        elif len(shelf) < _SHELF_LENGTH:
            shelf.append(self.block)

    @property
    def is_ours(self) -> bool:  # type: ignore[override]
        return self.pooled

    @property
    def address(self) -> int:
        return self.block.address

    @property
    def __array_interface__(self) -> dict[str, Any]:
        data = (self.block.address, True)
        return {"shape": (self.nbytes,), "typestr": "|u1", "data": data, "version": 3}

    def read(self, start: int = 0, stop: int | None = None) -> Data:
        return np.asarray(self)[start:stop]


def allocate(nbytes: int, zeroed: bool = False) -> HostBuffer:
    block: Block | None
    if nbytes <= _SMALL:
        try:
            block = _shelves[nbytes].pop()
        except IndexError:
            block = None
    else:
        block = _pool.take(capacity_for(nbytes))
    if block is None:
        if nbytes > _pool.limit:
            _pool.shrink(0)
        block = _new_block(nbytes)
    elif zeroed:
        block.memory[:nbytes] = 0
    return HostBuffer(block, nbytes, True)


def copy_of(data: Data) -> HostBuffer:
    buffer = allocate(data.nbytes)
    np.ndarray(data.shape, data.dtype, buffer.block.memory)[...] = data
    return buffer


def from_bytes(data: bytes) -> HostBuffer:
    buffer = allocate(nbytes := len(data))
    buffer.block.bytes[:nbytes] = data
    return buffer


class _SeemsWritable:
    """IREE refuses to import read-only memory, even for a kernel that only reads it."""

    def __init__(self, data: Data):
        self.data = data
        address, _ = data.__array_interface__["data"]
        self.__array_interface__ = data.__array_interface__ | {"data": (address, False)}


def borrow(data: Data) -> HostBuffer:
    """The memory of `data` itself if it is large and in C order, and otherwise a copy."""
    if (nbytes := data.nbytes) <= _SMALL:
        try:
            block = _shelves[nbytes].pop()
        except IndexError:
            block = _new_block(nbytes)
        block.bytes[:nbytes] = data.tobytes()
        return HostBuffer(block, nbytes, True)
    flags = data.flags
    if not flags.c_contiguous:
        return copy_of(data)
    memory = data.ravel().view(U8)
    if not flags.writeable:
        memory = np.asarray(_SeemsWritable(memory))
    return HostBuffer(Block(memory), nbytes, False)


class HostDevice(Device):
    space = SPACE

    allocate = staticmethod(allocate)

    def upload(self, data: Data) -> Buffer:
        return copy_of(data)

    def free_bytes(self) -> int:
        return machine.free_memory() + _pool.held
