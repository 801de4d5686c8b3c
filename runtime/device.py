"""What a device is, and its buffers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from samebits.codegen.program import Launch, Target
from samebits.ir.errors import TooLargeError
from samebits.ir.types import U8, Data
from samebits.runtime.machine import describe_bytes

# Asking how much is free takes longer than a small call.
ALWAYS_FITS = 32 << 20
CHUNK_BYTES = 16 << 20


class Buffer(ABC):
    """Bytes in one `space`: the host's memory, or one card's."""

    __slots__ = ("copies", "nbytes")
    space: str
    nbytes: int
    # False for memory that was only lent to us, which is never written to.
    is_ours = True
    # The same bytes in other spaces, so that an array travels once however often it is used.
    copies: dict[str, Buffer] | None

    @abstractmethod
    def read(self, start: int = 0, stop: int | None = None) -> Data:
        """A range of the bytes, as a read-only uint8 array. On the host it is no copy."""

    def take(self, index: Data, width: int) -> Data:
        """The bytes of chosen elements, each `width` long."""
        first = int(index.min())
        span = self.read(first * width, (int(index.max()) + 1) * width)
        return np.asarray(span.view(f"V{width}")[index - first]).view(U8)

    def chunks(self) -> Iterator[Data]:
        for start in range(0, self.nbytes, CHUNK_BYTES):
            yield self.read(start, min(start + CHUNK_BYTES, self.nbytes))


# Starts a launch on the program's buffers. It may return before the work is done.
Kernel: TypeAlias = Callable[[Launch, Sequence[Buffer]], None]


class Device(ABC):
    """`provenance` is silicon or emulated. Only the interpreter has no `target`."""

    name: str
    description: str
    provenance = "silicon"
    space: str
    target: Target | None
    # What its probe covered, once it has passed.
    probed: Mapping[str, int] = {}
    # The software under the driver, with its version.
    driver: str = ""
    # The float types that the probe may take from it, where another device would be refused.
    may_withhold: tuple[str, ...] = ()
    # Those that it took, each with the reason.
    withheld: Mapping[str, str] = {}
    # Whether the host does a circuit's float64 work for it, so that circuits need no such type.
    hosts_circuit_parts = False
    # The arithmetic that the host does for it.
    host_work: tuple[str, ...] = ()

    @abstractmethod
    def allocate(self, nbytes: int, zeroed: bool = False) -> Buffer: ...

    @abstractmethod
    def upload(self, data: Data) -> Buffer:
        """A copy of `data`, in C order."""

    @abstractmethod
    def load(self, binary: bytes, entries: Sequence[str]) -> dict[str, Kernel]: ...

    @abstractmethod
    def free_bytes(self) -> int: ...

    def synchronize(self) -> None:  # noqa: B027 (most devices never run ahead)
        """Waits for every launch so far."""

    def require_memory(self, nbytes: int, what: str = "the program") -> None:
        if nbytes > ALWAYS_FITS and nbytes > (free := self.free_bytes()):
            raise TooLargeError(
                f"{what} needs {describe_bytes(nbytes)}, "
                f"but {self.name} has {describe_bytes(free)} free"
            )

    def duplicate(self, buffer: Buffer) -> Buffer:
        """A copy of a buffer that is in this device's space."""
        return self.upload(buffer.read())

    def receive(self, buffer: Buffer) -> Buffer:
        """`buffer`, or its copy in this device's space."""
        if buffer.space == self.space:
            return buffer
        if buffer.copies is None:
            buffer.copies = {}
        if self.space not in buffer.copies:
            self.require_memory(buffer.nbytes, "an argument")
            buffer.copies[self.space] = self.upload(buffer.read())
        return buffer.copies[self.space]
