"""
Integers as balanced digits, and how those lie in the inputs and the output of a float16 model.

The proof of a model's bound and the host's packing read the same tables, so they cannot disagree.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from samebits.ir.types import F32, I64, Data, Shape

# float16 holds every integer up to this one.
EXACT = 2048
# Operands of this width are one digit, whatever the radix.
BYTE = 8
# In a table of picks, the place that is always zero.
_ZERO = -1


class Layout(NamedTuple):
    """
    What a model takes and gives, for `lanes` points at once.

    Its `arity` operands are integers of up to `width` bits, signed or not. The forms are these:

    - each: an input for each operand, and an output of as many digits;
    - sum: the operands side by side, and their sum for each digit;
    - product: two inputs with every pair of digits, and a sum for each power of the radix;
    - dot: the same for the two halves of the operands, and a sum for each pair of digits;
    - matrix: for each of `pairs`, a product. Its first factor is the same at every point, and all
      such factors come first among the operands. They form a matrix of Toeplitz blocks.
    """

    form: str
    radix: int
    width: int
    arity: int
    lanes: int
    pairs: tuple[int, ...] = ()

    @property
    def bits(self) -> int:
        return self.radix.bit_length() - 1

    @property
    def digits(self) -> int:
        return 1 if self.width == BYTE else -(-self.width // self.bits)

    @property
    def results(self) -> int:
        return len(self.pairs) // 2 or 1


class Port(NamedTuple):
    """An input. `picks` numbers the digits of its `operands`. A uniform one has no lanes."""

    operands: range
    picks: Data
    is_uniform: bool = False

    def shape(self, lanes: int) -> Shape:
        return self.picks.shape if self.is_uniform else (*self.picks.shape, lanes)


def _matrix_ports(layout: Layout) -> list[Port]:
    count, powers = layout.digits, 2 * layout.digits - 1
    firsts, seconds = layout.pairs[::2], layout.pairs[1::2]
    uniform = max(firsts) + 1
    # A power of two, so that the contraction suits the hardware.
    pitch, varying = 1 << (count - 1).bit_length(), layout.arity - uniform
    vectors = np.full((varying, pitch), _ZERO)
    vectors[:, :count] = np.arange(varying * count).reshape(varying, count)
    matrix = np.full((len(firsts), powers, varying, pitch), _ZERO)
    i, j = np.indices((count, count))
    for row, (first, second) in enumerate(zip(firsts, seconds)):
        matrix[row, i + j, second - uniform, j] = first * count + i
    return [
        Port(range(uniform), matrix.reshape(1, 1, -1, varying * pitch), is_uniform=True),
        Port(range(uniform, layout.arity), vectors.reshape(1, 1, -1)),
    ]


@cache
def ports(layout: Layout) -> list[Port]:
    count, operands = layout.digits, layout.arity
    digit, both = np.arange(count), np.indices((count, count)).reshape(2, 1, -1)
    if layout.form == "each":
        return [Port(range(k, k + 1), digit[None, None]) for k in range(operands)]
    if layout.form == "sum":
        return [Port(range(operands), digit[None, :, None] + count * np.arange(operands))]
    if layout.form == "product":
        return [Port(range(k, k + 1), both[k][None]) for k in (0, 1)]
    if layout.form == "dot":
        half = operands // 2
        terms = count * np.arange(half)
        return [Port(range(k * half, (k + 1) * half), both[k][..., None] + terms) for k in (0, 1)]
    if layout.form == "matrix":
        return _matrix_ports(layout)
    raise ValueError(f"there is no form called {layout.form!r}")


def powers(layout: Layout) -> Data:
    """The power of the radix that each output row of one result stands for."""
    digit = np.arange(layout.digits)
    if layout.form == "dot":
        return np.add.outer(digit, digit).ravel()
    return digit if layout.form in ("each", "sum") else np.arange(2 * len(digit) - 1)


def _offset(layout: Layout) -> int:
    """Adding this moves each digit but the last from [-radix/2, radix/2) to [0, radix)."""
    return sum(layout.radix // 2 << layout.bits * k for k in range(layout.digits - 1))


def split(layout: Layout, values: Data) -> Data:
    """From int64 (operands, points), their digits (operands, digits, points), modulo 2^64."""
    shifts = layout.bits * np.arange(layout.digits)[:, None]
    digits: Data = (values + _offset(layout))[:, None] >> shifts
    digits[:, :-1] &= layout.radix - 1
    digits[:, :-1] -= layout.radix // 2
    return digits


def largest_digits(layout: Layout) -> Data:
    """The greatest magnitude of each digit of an operand."""
    ends = [-(1 << layout.width - 1), (1 << layout.width) - 1]
    ends = [end + _offset(layout) for end in ends] if layout.width < 64 else ends[:1]
    last = max(abs(end >> layout.bits * (layout.digits - 1)) for end in ends)
    return np.array([*[layout.radix // 2] * (layout.digits - 1), last])


def _laid_out(port: Port, digits: Data) -> Data:
    rows = np.zeros((digits.shape[0] * digits.shape[1] + 1, digits.shape[2]), F32)
    rows[:_ZERO] = digits.reshape(-1, digits.shape[2])
    return np.asarray(rows[port.picks, 0] if port.is_uniform else rows[port.picks])


def bounds(layout: Layout) -> list[Data]:
    """The greatest magnitude of each element of each input, for one lane."""
    largest = largest_digits(layout)[:, None]
    return [_laid_out(port, np.tile(largest, (len(port.operands), 1, 1))) for port in ports(layout)]


def pack(layout: Layout, operands: Sequence[Data]) -> list[Data]:
    """The model's inputs, with a lane for each point. float32 holds them, as Core ML prefers."""
    inputs = []
    for port in ports(layout):
        values = [operands[k][: 1 if port.is_uniform else None].astype(I64) for k in port.operands]
        inputs.append(_laid_out(port, split(layout, np.stack(values))))
    return inputs


def join(layout: Layout, output: Data) -> Data:
    """From the model's output, its int64 (results, points), modulo 2^64."""
    rows = output.astype(I64).reshape(layout.results, -1, output.shape[-1])
    return np.asarray(np.einsum("r,krp->kp", 1 << layout.bits * powers(layout), rows))
