"""`kernel.dot`: a matrix product that reads its factors where they lie, and has an epilogue."""

import math
from typing import NamedTuple

from xdsl.ir import Block

from samebits.ir.dialects.attributes import array_type, dtype_of
from samebits.ir.dialects.base import require
from samebits.ir.dialects.kernel import GridOp, KernelOp, yielded
from samebits.ir.layouts import Layout
from samebits.ir.types import I32, I64, DType, Shape

# Each run of this many terms is one chain of fma.
RUN = 256
# With at most this many rows or columns, a product is bound by reading the other factor.
THIN = 8


class Axis(NamedTuple):
    """Where an axis leads in memory: the extent and the stride of each level, outermost first."""

    levels: tuple[tuple[int, int], ...]

    @property
    def extent(self) -> int:
        return math.prod(extent for extent, _ in self.levels)

    @property
    def stride(self) -> int:
        """Between neighbours in the innermost level."""
        return self.levels[-1][1] if self.levels else 0

    def is_linear_in(self, width: int) -> bool:
        """Whether each aligned group of `width` indices lies in the innermost level."""
        return len(self.levels) <= 1 or self.levels[-1][0] % width == 0

    def is_contiguous_in(self, width: int) -> bool:
        return self.stride == 1 and self.is_linear_in(width)


class Factor(NamedTuple):
    """`free` is the left factor's rows, or the right one's columns. `depth` is summed."""

    offset: int
    batch: Axis
    free: Axis
    depth: Axis

    @property
    def axes(self) -> tuple[Axis, Axis, Axis]:
        return self.batch, self.free, self.depth

    @property
    def layout(self) -> Layout:
        levels = [level for axis in self.axes for level in axis.levels]
        return Layout(tuple(n for n, _ in levels), tuple(step for _, step in levels), self.offset)

    def encoded(self) -> Shape:
        """The offset, and for each axis the count of its levels and then the levels."""
        numbers = [self.offset]
        for axis in self.axes:
            numbers += [len(axis.levels), *(number for level in axis.levels for number in level)]
        return tuple(numbers)

    @staticmethod
    def decoded(numbers: Shape) -> "Factor":
        (offset, *rest), axes = numbers, []
        while rest:
            levels, rest = rest[1 : 1 + 2 * rest[0]], rest[1 + 2 * rest[0] :]
            axes.append(Axis(tuple(zip(levels[::2], levels[1::2], strict=True))))
        return Factor(offset, *axes)


class DotKernelOp(GridOp):
    """
    Multiplies its first two operands, whose layouts are `left` and `right`.

    The extents are (batch, rows, columns). The body is the epilogue, which stores the results: it
    takes the point, the scalars and last the point's total. `term` maps an element of each factor
    and a run's sum so far to the next sum. `gather` adds a run's sum to the total. Sums and totals
    start from zero, and a backend may append terms whose elements are zero.
    """

    name = "kernel.dot"

    @property
    def factors(self) -> tuple[Factor, Factor]:
        return Factor.decoded(self.param("left")), Factor.decoded(self.param("right"))

    @property
    def depth(self) -> int:
        return self.factors[0].depth.extent

    @property
    def dtype(self) -> DType:
        return dtype_of(self.operands[0])

    @property
    def term(self) -> Block:
        return self.regions[1].block

    @property
    def gather(self) -> Block:
        return self.regions[2].block

    def check(self) -> None:
        KernelOp.check(self)
        require(len(self.regions) == len(self.extents) == 3, "needs three regions and extents")
        *indices, total = map(dtype_of, self.body.args)
        count = 3 + len(self.scalars)
        require(indices in ([I32] * count, [I64] * count), f"the body takes {count} indices")
        require(total == self.dtype == dtype_of(self.operands[1]), "the factors' types differ")
        for block, arity in ((self.term, 3), (self.gather, 2)):
            dtypes = [dtype_of(value) for value in (*block.args, *yielded(block))]
            require(dtypes == [total] * (arity + 1), f"needs a function of {arity} {total}")
        for factor, operand, free in zip(self.factors, self.operands, self.extents[1:]):
            extents = [axis.extent for axis in factor.axes]
            require(extents == [self.extents[0], free, self.depth], "a layout does not fit")
            fits = factor.layout.fits(array_type(operand.type).size)
            require(fits, "a layout leaves its operand")
