"""
Kernels that measure a device's limits. A backend that has them offers `gauges(target)`.

Each takes a table of uint32 and a buffer of results, and the scalars `SCALARS`. Its work is
`groups` times `lanes` items, and item number i writes result number i.

    fill        Word k of the table becomes mix(k).
    read        An item adds up its words. Step s of lane l in group g has the `words` that start
                at ((g * steps + s) * lanes + l) * words.
    update      The same words each get the bits of `MARK` set.
    dependent   x starts as mix(i ^ seed). A step adds i to it, and the words of row x >> shift.
    independent The same, but those words go to the result, and x becomes x * STRIDE + 1.
    arithmetic  `CHAINS` values start as 1 + (i + chain) % 1024. A step multiplies each by a
                constant and adds another, in one instruction. The result is the sum of their bits.
                The integers' constants are `seed` and `shift`, so that no compiler folds two steps.
"""

from collections.abc import Mapping
from typing import NamedTuple

from samebits.ir.types import F32, F64, U32, U64

SCALARS = ("groups", "lanes", "steps", "seed", "shift")
# The bytes of a row.
WIDTHS = (4, 16, 64)
# Multiply by the first, add by xor the word shifted down by the second, and so on.
MIX = ((0x9E3779B1, 15), (0x85EBCA77, 13))
STRIDE = 1664525
MARK = 0x0F0F0F0F
# Enough to hide an instruction's latency, and few enough for sixteen registers.
CHAINS = 12
# `int64` adds the whole product of the value's low half and the second constant to the value.
ARITHMETIC = {"int32": U32, "int64": U64, "float32": F32, "float64": F64}
FACTOR, TERM = 1 - 2.0**-14, 0.1015625


class Gauge(NamedTuple):
    """
    `threads` is for each lane, or 0 where one thread does a whole group.

    A streaming kernel that `wraps` may be launched on a multiple of `groups`, to pass over the
    table that often. A card streams a small table in less time than a launch takes.
    """

    lanes: int
    threads: int = 0
    words: int = 1
    steps: int = 0
    wraps: bool = False


class Gauges(NamedTuple):
    """`text` is a unit with the kernel `gauge_<name>` for each name of `kernels`."""

    text: str
    kernels: Mapping[str, Gauge]
