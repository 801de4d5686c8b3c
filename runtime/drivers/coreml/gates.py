"""Picks the pairs of amplitudes that each gate acts on. Their arithmetic is the pair kernel's."""

from collections.abc import Iterator, Sequence

import numpy as np

from samebits.codegen.program import Launch
from samebits.ir.gates import Form
from samebits.ir.types import I32, I64, Data
from samebits.runtime import host
from samebits.runtime.device import Kernel
from samebits.runtime.drivers.gate_units import Work, lowest_bits, subsets

# Tiles are taken together, up to this many qubits' amplitudes.
_QUBITS_AT_ONCE = 16


def _groups(work: Work) -> Iterator[Data]:
    """The amplitudes of some whole tiles at a time."""
    along = lowest_bits(work.spread, _QUBITS_AT_ONCE - work.tile.bit_count())
    inside = subsets(work.tile | along) | work.fixed
    return (inside | first for first in subsets(work.spread ^ along))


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


def run_gates(kernel: Kernel, work: Work) -> bool:
    """Applies a plan's steps in place, and says whether every result fitted."""
    fitted = True
    for rows in _groups(work):
        together = 1 if work.matrix_rows else max(1, (1 << _QUBITS_AT_ONCE) // len(rows))
        for entry in range(0, len(work.states), together):
            states = work.states[entry : entry + together]
            for step in work.steps.tolist():
                fitted &= _apply(kernel, states, work.words[entry * work.matrix_rows :], rows, step)
    return fitted
