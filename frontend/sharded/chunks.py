"""Reads and overwrites a share a chunk at a time, through the host's memory if it is on a card."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from samebits.frontend.array import Array
from samebits.frontend.evaluate import buffer_of
from samebits.frontend.graph import Node
from samebits.frontend.segments import is_only_holder
from samebits.frontend.sharded import programs
from samebits.ir.errors import TraceError
from samebits.ir.types import I64, U8, ArrayType, Data
from samebits.runtime import host
from samebits.runtime.device import CHUNK_BYTES, Buffer
from samebits.runtime.devices import is_card, open_device


def host_memory(buffer: Buffer) -> Data | None:
    """The bytes themselves, to write to."""
    return buffer.block.memory[: buffer.nbytes] if isinstance(buffer, host.HostBuffer) else None


class Editor:
    """It takes `words` over if nothing else holds them, and otherwise works on a copy."""

    def __init__(self, words: Array, chunk_bytes: int):
        is_ours = is_only_holder(words)
        buffer = buffer_of(words.node)
        if not is_ours:
            on_card = buffer.space != host.SPACE
            buffer = open_device(buffer.space if on_card else "interpreter").duplicate(buffer)
        node = Node(words.node.type, words.node.device, buffer)
        node.evidence, buffer.copies = words.node.evidence, None
        # The donation of the result must find no other holder.
        words.node = node
        self.words = words
        self.chunk_bytes = min(chunk_bytes, buffer.nbytes)
        self.count = buffer.nbytes // self.chunk_bytes

    def _range(self, number: int) -> tuple[int, int]:
        return number * self.chunk_bytes, (number + 1) * self.chunk_bytes

    def write(self, number: int, data: Data) -> None:
        if (memory := host_memory(buffer_of(self.words.node))) is not None:
            memory[slice(*self._range(number))] = data
        else:
            chunk = data.view(self.words.dtype)
            self.words = programs.PUT(self.words, np.array([number], I64), chunk)

    @contextmanager
    def chunk(self, number: int) -> Iterator[Data]:
        """Bytes to change."""
        if (memory := host_memory(buffer_of(self.words.node))) is not None:
            yield memory[slice(*self._range(number))]
        else:
            data = buffer_of(self.words.node).read(*self._range(number)).copy()
            yield data
            self.write(number, data)


def from_pieces(share: ArrayType, device: str | None, pieces: Iterable[Any]) -> Array:
    """A share from its bytes, in pieces of any lengths."""
    allocate = open_device(device).allocate if device and is_card(device) else host.allocate
    editor = Editor(Array(Node(share, device, allocate(share.nbytes))), CHUNK_BYTES)
    chunk, taken = np.empty(editor.chunk_bytes, U8), 0
    for piece in pieces:
        data = np.frombuffer(piece, U8)
        while len(data):
            number, start = divmod(taken, len(chunk))
            part, data = data[: len(chunk) - start], data[len(chunk) - start :]
            chunk[start : start + len(part)], taken = part, taken + len(part)
            if taken % len(chunk) == 0 and number < editor.count:
                editor.write(number, chunk)
    if taken != share.nbytes:
        raise TraceError(f"a {share} has {share.nbytes:,} bytes, got {taken:,}")
    return editor.words
