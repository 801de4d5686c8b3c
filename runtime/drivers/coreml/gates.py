"""Picks the pairs of amplitudes that each gate acts on. Their arithmetic is the pair kernel's."""

from collections.abc import Iterator, Sequence

import numpy as np

from samebits.codegen.program import Launch
from samebits.ir.gates import Form
from samebits.ir.plan import STEP
from samebits.ir.types import I32, I64, Data
from samebits.runtime import host
from samebits.runtime.device import Buffer, Kernel
from samebits.runtime.listings import memory_of

# Tiles are taken together, up to this many qubits' amplitudes.
_QUBITS_AT_ONCE = 16


def _lowest(mask: int, count: int) -> int:
    """The lowest `count` of its set bits."""
    rest = mask
    for _ in range(count):
        rest &= rest - 1
    return mask ^ rest


def _subsets(mask: int) -> Data:
    numbers = np.zeros(1, I64)
    for bit in range(mask.bit_length()):
        if mask >> bit & 1:
            numbers = np.concatenate([numbers, numbers | 1 << bit])
    return numbers


def _groups(tile: int, spread: int, fixed: int) -> Iterator[Data]:
    """The amplitudes of some whole tiles at a time."""
    along = _lowest(spread, _QUBITS_AT_ONCE - tile.bit_count())
    inside = _subsets(tile | along) | fixed
    return (inside | first for first in _subsets(spread ^ along))


def _apply(kernel: Kernel, states: Data, words: Data, rows: Data, step: Sequence[int]) -> bool:
    """One step on some rows of states that share their words. Says whether all results fit."""
    form, gate, target, controls = step
    rows = rows[rows & controls == controls]
    is_second = np.bitwise_count(rows & target) & 1 == 1
    firsts = rows[~is_second]
    # A diagonal's partner may lie in another tile. Its words for that are zero, so any will do.
    seconds = rows[is_second] if form < Form.FLIP else firsts | target
    old = np.zeros((len(states), max(len(firsts), len(seconds)), 2, 2), I32)
    if not old.size:
        return True
    for side, own in enumerate((firsts, seconds)):
        old[:, : len(own), side] = states[:, own]
    buffers = [host.copy_of(old), host.copy_of(words[gate]), host.allocate(2 * old.nbytes)]
    kernel(Launch("", "", (0, 1, 2), (old.size // 4,), groups=1), buffers)
    new = buffers[2].read().view(I64).reshape(old.shape)
    for side, own in enumerate((firsts, seconds)):
        states[:, own] = new[:, : len(own), side]
    return bool((new == new.astype(I32)).all())


def _run(
    kernel: Kernel, memory: Sequence[Data], steps: Data, masks: Sequence[int], batch: Sequence[int]
) -> bool:
    (qubits, entries, matrix_rows), (tile, spread, fixed) = batch, masks
    states = memory[0].view(I32).reshape(entries, 1 << qubits, 2)
    words, fits = memory[1].view(I32).reshape(-1, 8), True
    for rows in _groups(tile & (1 << qubits) - 1, spread, fixed):
        together = 1 if matrix_rows else max(1, (1 << _QUBITS_AT_ONCE) // len(rows))
        for entry in range(0, entries, together):
            some, own = states[entry : entry + together], words[entry * matrix_rows :]
            for step in steps.tolist():
                fits &= _apply(kernel, some, own, rows, step)
    return fits


def sweep(kernel: Kernel, launch: Launch, buffers: Sequence[Buffer]) -> None:
    """It runs only where the norm proves that every result fits."""
    memory, (*_, start, stop) = memory_of(launch, buffers), launch.scalars
    _run(kernel, memory, memory[2].view(STEP)[start:stop], launch.scalars[:3], launch.scalars[3:6])


def checked(kernel: Kernel, launch: Launch, buffers: Sequence[Buffer]) -> None:
    memory, (*batch, gate, target, controls) = memory_of(launch, buffers), launch.scalars
    steps = np.array([(Form.DENSE, gate, target, controls)], STEP)
    if not _run(kernel, memory, steps, (target, (1 << batch[0]) - 1 ^ target, 0), batch):
        memory[2].view(I64)[0] = 1
