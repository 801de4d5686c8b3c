"""Where a tile's amplitudes lie in each stage: in which register, thread and slot."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from samebits.ir.gates import Form
from samebits.ir.table import bits_of

_BANKS_BYTES = 128
_SECTOR_BYTES = 32


class Step(NamedTuple):
    """A step of a plan. Its masks are of positions: see `kernels.TILE_POSITION_BITS`."""

    form: int
    gate: int
    target: int
    controls: int

    @property
    def need(self) -> int:
        return self.target if self.form >= Form.FLIP else 0

    @property
    def conditions(self) -> int:
        """The bits that are 1 in every amplitude that it changes."""
        return self.controls | (self.target if self.form <= Form.PHASE else 0)


class Stage(NamedTuple):
    """The bits of the tile that the bits of a register's and of a thread's number stand for."""

    registers: list[int]
    threads: list[int]
    steps: Sequence[Step]


def _bank_bits(amplitude_bytes: int) -> int:
    return (_BANKS_BYTES // amplitude_bytes).bit_length() - 1


def slot_of(index: int, amplitude_bytes: int) -> int:
    """
    A slot in shared memory is the index, with every higher group of bits added into the lowest by
    xor. A group is as wide as the banks.

    >>> hex(slot_of(0x1230, 8))
    '0x1230'
    >>> hex(slot_of(0x0230, 8))
    '0x231'
    """
    width, slot = _bank_bits(amplitude_bytes), index
    while index := index >> width:
        slot ^= index & (1 << width) - 1
    return slot


def thread_order(free: list[int], amplitude_bytes: int) -> list[int]:
    """Neighbouring threads hit different banks, if their first bits fall in different columns."""
    firsts = {bit % _bank_bits(amplitude_bytes): bit for bit in reversed(free)}.values()
    return sorted(free, key=lambda bit: bit not in firsts)


def _runs(steps: Sequence[Step], size: int, sector: int) -> Iterator[tuple[int, Sequence[Step]]]:
    """The first and the last leave the bits within a sector to threads, to move whole sectors."""
    start, needs, barred = 0, 0, sector
    for at, step in enumerate(steps):
        if step.need & barred or (needs | step.need).bit_count() > size:
            yield needs, steps[start:at]
            start, needs, barred = at, 0, 0
        needs |= step.need
    yield needs, steps[start:]
    if needs & sector:
        yield 0, ()


def stages_of(steps: Sequence[Step], tile: int, size: int, amplitude_bytes: int) -> list[Stage]:
    """
    Stages with `size` of the `tile` bits in registers.

    A control costs nothing in a register, and half of the work among a warp's lanes. So spare
    registers go to the busiest controls, and lanes to the idlest.
    """
    runs = list(_runs(steps, size, _SECTOR_BYTES // amplitude_bytes - 1))
    stages = []
    for number, (needs, own) in enumerate(runs):
        uses = [sum(step.conditions >> bit & 1 for step in own) for bit in range(tile)]
        if number in (0, len(runs) - 1):
            # Neighbours in memory stay neighbours in a warp.
            uses[: _bank_bits(amplitude_bytes)] = [-1] * _bank_bits(amplitude_bytes)
        free = sorted(bits_of((1 << tile) - 1 & ~needs), key=uses.__getitem__)
        registers = sorted(bits_of(needs) + free[tile - size :])
        stages.append(Stage(registers, thread_order(free[: tile - size], amplitude_bytes), own))
    return stages
