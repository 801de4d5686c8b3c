"""
The objects that cores receive and send, which the kernel and the driver must agree on.

An object is int32 words: a header, then planes with a word for each lane. A value of 64 bits takes
two planes, the low one first, and a narrower one is widened.
"""

from collections.abc import Sequence
from typing import NamedTuple

from samebits.ir.types import DType

# The lanes of a vector. It is 64 bytes long, and npu2 loads it only from a multiple of that.
VECTOR = 16
HEADER = VECTOR
# In: how many lanes or gates there are, and a stamp. Out: the first gate to fail, and that stamp.
COUNT = FAILED = 0
STAMP = 1
NO_FAILURE = -1
# The objects that each core gets in one run.
ROUNDS = 2
# Two objects each way then fit in a core, beside the stack.
MOST_PLANES = 190
_MOST_LANES = 256

# Each lane holds a tile of its own, so a gate's partner is in the same lane of another vector.
TILE_QUBITS = 6
ROWS = 1 << TILE_QUBITS
MOST_GATES = 32
# A gate: the distance in rows to the partner, two bits whose parity picks the row of the matrix,
# the controls, and eight words.
GATE_WORDS = 12
# Then come the index of each lane's first amplitude, what each row adds to it, and the amplitudes.
GATES_AT = HEADER
LANES_AT = GATES_AT + MOST_GATES * GATE_WORDS
ROWS_AT = LANES_AT + VECTOR
AMPLITUDES_AT = ROWS_AT + ROWS
AMPLITUDE_WORDS = ROWS * 2 * VECTOR
# An index is one word.
MOST_QUBITS = 31
# After it, each line of a unit is a kernel's name, "sweep" or "checked", and its design.
GATES_HEADER = "samebits aie gates 1\n"


class Layout(NamedTuple):
    """The lanes of an object, and the words of one that goes in and of one that comes out."""

    lanes: int
    source: int
    sink: int


GATES = Layout(VECTOR, AMPLITUDES_AT + AMPLITUDE_WORDS, HEADER + AMPLITUDE_WORDS)


def planes(dtypes: Sequence[DType]) -> int:
    return sum(1 + (dtype.itemsize == 8) for dtype in dtypes)


def map_layout(operands: Sequence[DType], results: Sequence[DType]) -> Layout:
    source, sink = planes(operands), planes(results)
    lanes = min(_MOST_LANES, max(MOST_PLANES // max(source, sink), 1) * VECTOR)
    return Layout(lanes, HEADER + source * lanes, HEADER + sink * lanes)
