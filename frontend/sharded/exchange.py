"""Moves amplitudes between ranks, in place and in messages of a bounded size."""

from collections.abc import Sequence

import numpy as np

from samebits.frontend.array import Array
from samebits.frontend.sharded.chunks import Editor
from samebits.ir.types import U8, Data
from samebits.passes.exact.shares import Exchange
from samebits.runtime.ranks.group import Group

# A message stays in the processor's cache between its packing and its sending.
MESSAGE_BYTES = 2 << 20
# A chunk is read once and holds a message for each partner that its own positions choose.
LARGEST_CHUNK = 32 << 20


def _chunk_qubits(positions: Sequence[int], local: int, amplitude_bytes: int) -> int:
    """All ranks must agree on it, whatever their devices."""
    qubits, most = (
        (size // amplitude_bytes).bit_length() - 1 for size in (MESSAGE_BYTES, LARGEST_CHUNK)
    )
    for position in positions:
        qubits += position < qubits
    return min(qubits, most, local)


def _selection(chunk: Data, positions: Sequence[int], value: int, amplitude_bytes: int) -> Data:
    """A view of the runs of amplitudes whose bits at the positions spell `value`."""
    size = amplitude_bytes << positions[0]
    # NumPy copies numbers half again as fast as opaque items of their size.
    runs = chunk.view("u8" if size == 8 else f"V{size}")
    shape: list[int] = []
    index: list[int | slice] = []
    for number, (position, above) in enumerate(zip(positions, [*positions[1:], None])):
        shape[:0] = -1 if above is None else 1 << above - position - 1, 2
        index[:0] = slice(None), value >> number & 1
    return runs.reshape(shape)[tuple(index)]


def _spread(value: int, positions: Sequence[int]) -> int:
    return sum((value >> number & 1) << position for number, position in enumerate(positions))


def exchanged(group: Group, words: Array, exchange: Exchange) -> Array:
    """Two partners come to each other at the same point, as both count how their values differ."""
    positions, partners, own = exchange
    amplitude_bytes = 2 * words.dtype.itemsize
    qubits = _chunk_qubits(positions, len(words).bit_length() - 1, amplitude_bytes)
    inner = [position for position in positions if position < qubits]
    outer = [position - qubits for position in positions[len(inner) :]]
    editor = Editor(words, amplitude_bytes << qubits)
    outgoing, incoming = np.empty((2, editor.chunk_bytes >> len(inner)), U8)

    def trade(chunk: Data, value: int) -> None:
        partner = partners[value]
        if not inner:
            group.transfer(chunk, partner, incoming, partner)
            chunk[...] = incoming
            return
        runs = _selection(chunk, inner, value, amplitude_bytes)
        outgoing.view(runs.dtype).reshape(runs.shape)[...] = runs
        group.transfer(outgoing, partner, incoming, partner)
        runs[...] = incoming.view(runs.dtype).reshape(runs.shape)

    with group.transferring():
        chosen = _spread(-1, outer)
        for first in (number for number in range(editor.count) if not number & chosen):
            for start in range(0, len(partners), 1 << len(inner)):
                if differences := range(max(start, 1), start + (1 << len(inner))):
                    number = first | _spread((own ^ start) >> len(inner), outer)
                    with editor.chunk(number) as chunk:
                        for difference in differences:
                            trade(chunk, own ^ difference)
    return editor.words


def handed_on(group: Group, words: Array, to: int, source: int) -> Array:
    """Gives the whole share to one rank, and takes that of another."""
    editor = Editor(words, MESSAGE_BYTES)
    incoming = np.empty(editor.chunk_bytes, U8)
    with group.transferring():
        for number in range(editor.count if to != group.rank else 0):
            with editor.chunk(number) as chunk:
                group.transfer(chunk, to, incoming, source)
                chunk[...] = incoming
    return editor.words
