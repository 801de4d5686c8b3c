"""Turns a `kernel.dot` so that its long side is the columns, along which every backend reads."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from samebits.ir.dialects.products import THIN, Axis, DotKernelOp, Factor

T = TypeVar("T")


class Pose(NamedTuple):
    """
    If `is_swapped`, this is the transposed product, whose left factor is the second operand.

    If `is_paired`, the op's matrices are single numbers, and here they are the columns of one row.
    Each column then has a line of the left factor to itself.
    """

    matrices: int
    rows: int
    columns: int
    left: Factor
    right: Factor
    is_swapped: bool = False
    is_paired: bool = False

    @staticmethod
    def of(op: DotKernelOp) -> "Pose":
        (matrices, rows, columns), (left, right) = op.extents, op.factors
        if rows == columns == 1:
            left, right = (x._replace(batch=Axis(()), free=x.batch) for x in (left, right))
            return Pose(1, 1, matrices, left, right, is_paired=True)
        if columns < rows and columns <= THIN:
            return Pose(matrices, columns, rows, right, left, is_swapped=True)
        return Pose(matrices, rows, columns, left, right)

    @property
    def is_thin(self) -> bool:
        return self.rows <= THIN

    def pair(self, first: T, second: T) -> Sequence[T]:
        """From the order of the operands to that of the factors here, or back."""
        return (second, first) if self.is_swapped else (first, second)

    def point(self, matrix: T, row: T, column: T) -> Sequence[T]:
        """The op's own point."""
        return (column, matrix, row) if self.is_paired else (matrix, *self.pair(row, column))
