"""Loads the units of `codegen/gate_units.py`, and turns their launches into steps on arrays."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from samebits.codegen.program import Launch
from samebits.ir.gates import Form
from samebits.ir.plan import STEP
from samebits.ir.table import bits_of
from samebits.ir.types import I32, I64, Data
from samebits.runtime.device import Buffer, Kernel
from samebits.runtime.listings import memory_of


class Work(NamedTuple):
    """
    Steps of a plan, for the tiles that the masks of `plan.SWEEP` give.

    `states` is (entries, amplitudes, 2), and `words` is (gates, 8). Each entry's gates lie
    `matrix_rows` after the last one's.
    """

    states: Data
    words: Data
    matrix_rows: int
    steps: Data
    tile: int
    spread: int
    fixed: int


# Applies the steps in place, and says whether every result fitted.
Apply = Callable[[Work], bool]


def lowest_bits(mask: int, count: int) -> int:
    return sum(1 << bit for bit in bits_of(mask)[:count])


def deposit(numbers: Data, mask: int) -> Data:
    """Moves the numbers' low bits to the places of the mask's."""
    moved = np.zeros_like(numbers)
    for source, bit in enumerate(bits_of(mask)):
        moved |= (numbers >> source & 1) << bit
    return moved


def subsets(mask: int) -> Data:
    """In ascending order."""
    return deposit(np.arange(1 << mask.bit_count()), mask)


def _arrays(
    memory: Sequence[Data], qubits: int, entries: int, matrix_rows: int
) -> tuple[Data, Data, int]:
    states = memory[0].view(I32).reshape(entries, 1 << qubits, 2)
    return states, memory[1].view(I32).reshape(-1, 8), matrix_rows


def _sweep(apply: Apply, launch: Launch, buffers: Sequence[Buffer]) -> None:
    """It runs only where the norm proves that every result fits."""
    tile, spread, fixed, qubits, entries, matrix_rows, _, _, start, stop = launch.scalars
    memory = memory_of(launch, buffers)
    arrays, steps = _arrays(memory, qubits, entries, matrix_rows), memory[2].view(STEP)[start:stop]
    apply(Work(*arrays, steps, tile & (1 << qubits) - 1, spread, fixed))


def _checked(apply: Apply, tile_qubits: int, launch: Launch, buffers: Sequence[Buffer]) -> None:
    qubits, entries, matrix_rows, gate, target, controls = launch.scalars
    memory, others = memory_of(launch, buffers), (1 << qubits) - 1 & ~target
    arrays = _arrays(memory, qubits, entries, matrix_rows)
    steps = np.array([(Form.DENSE, gate, target, controls)], STEP)
    tile = target | lowest_bits(others, tile_qubits - 1)
    if not apply(Work(*arrays, steps, tile, others & ~tile, 0)):
        memory[2].view(I64)[0] = 1


def load(binary: bytes, tile_qubits: int, applying: Callable[[str], Apply]) -> dict[str, Kernel]:
    """The kernels of a unit, by name. `applying` gets what each line calls its arithmetic."""
    kernels: dict[str, Kernel] = {}
    for line in binary.decode().splitlines()[1:]:
        entry, kind, arithmetic = line.split(" ", 2)
        apply = applying(arithmetic)
        kernels[entry] = (
            partial(_sweep, apply) if kind == "sweep" else partial(_checked, apply, tile_qubits)
        )
    return kernels
