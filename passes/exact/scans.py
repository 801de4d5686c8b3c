"""
Sklansky's scan. Element i starts as x[i]. For each set bit k of i, from the lowest up, the total of
the aligned block of 2^k elements just before i's own joins it from the left.
"""

import math
from itertools import accumulate
from typing import Any

import numpy as np

from samebits.ir.builder import IRBuilder
from samebits.ir.kernel_builder import BodyBuilder, index_type, map_kernel
from samebits.ir.types import ArrayType, Shape
from samebits.ir.value import Value, call, where
from samebits.passes.exact.elements import choose, load_element, store_element

# A pass for each level is the least to compile. It serves while those are few, or stay in cache.
_FEW_LEVELS = 3
_SMALL = 1 << 14


def around(x: Value, axis: int) -> Value:
    """`x` as (everything before the axis, the axis, everything after it)."""
    return x.reshape(math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :]))


def _in_passes(builder: IRBuilder, x: Value, fn: str, levels: int) -> Value:
    _, length, inner = x.shape
    index = index_type(x.type.size)
    position = builder.iota(x.shape, index)
    along = builder.iota((length,), index).view(x.shape, (0, 1, 0))
    for level in range(levels):
        # As a table, not a constant, so that all levels share one kernel.
        half = builder.table(np.array(1 << level, index))
        second = (along & half).ne(0)
        before = position - where(second, (along & half - 1) + 1, 0) * inner
        x = where(second, call(fn, x.gather(before), x), x)
    return x


class _Pyramid:
    """
    The totals of the blocks of 2, 4, 8 and more elements, one level after another in one buffer.

    Rows are padded to a power of two, so that one kernel makes every level but the first. No result
    uses a total that includes padding.
    """

    def __init__(self, builder: IRBuilder, x: Value, fn: str, levels: int):
        self.builder, self.x, self.fn, self.levels = builder, x, fn, levels
        self.outer, self.length, self.inner = x.shape
        self.counts = [self.outer << levels - level for level in range(1, levels)]
        *self.starts, total = accumulate(self.counts, initial=0)
        self.type = ArrayType((total, self.inner), x.dtype)

    def _run(
        self, extents: Shape, inputs: list[Value], result: ArrayType, body: Any, **options: Any
    ) -> Value:
        """The last extent is left out of the grid where it is 1, so that lanes follow the axis."""
        if self.inner > 1:
            return map_kernel(
                self.builder, (*extents, self.inner), inputs, [result], body, **options
            )[0]

        def without_column(inner: BodyBuilder, *point: Value) -> None:
            body(inner, *point[: len(extents)], point[0].like(0), *point[len(extents) :])

        return map_kernel(self.builder, extents, inputs, [result], without_column, **options)[0]

    def _load(self, body: BodyBuilder, slot: int, at: Value, column: Value) -> Value:
        return load_element(body, slot, at * self.inner + column, self.x.dtype)

    def _first(self, body: BodyBuilder, row: Value, pair: Value, column: Value) -> None:
        places = [pair * 2, pair * 2 + 1]
        if self.length != 1 << self.levels:
            places = [call("minimum", place, self.length - 1) for place in places]
        terms = (self._load(body, 0, row * self.length + place, column) for place in places)
        at = row * (1 << self.levels - 1) + pair
        store_element(body, 1, at * self.inner + column, call(self.fn, *terms))

    def _next(
        self, body: BodyBuilder, pair: Value, column: Value, below: Value, own: Value
    ) -> None:
        terms = (self._load(body, 0, below + pair * 2 + k, column) for k in (0, 1))
        store_element(body, 1, (own + pair) * self.inner + column, call(self.fn, *terms))

    def _join(self, body: BodyBuilder, row: Value, along: Value, column: Value) -> None:
        own = row * self.length + along
        total = self._load(body, 0, own, column)
        for level in range(self.levels):
            # As a quotient, which backends know to be the same for neighbouring lanes.
            block = call("quot", along, 1 << level)
            before = call("maximum", block - 1, 0)
            if level:
                first = row * (1 << self.levels - level) + self.starts[level - 1]
                earlier = self._load(body, 1, first + before, column)
            else:
                earlier = self._load(body, 0, row * self.length + before, column)
            longer = call(self.fn, earlier, total)
            total = choose((block & 1).ne(0), longer, total)
        store_element(body, 2, own * self.inner + column, total)

    def scan(self) -> Value:
        totals = self._run((self.outer, 1 << self.levels - 1), [self.x], self.type, self._first)
        for count, below, own in zip(self.counts[1:], self.starts, self.starts[1:]):
            totals = self._run(
                (count,), [totals], self.type, self._next, scalars=(below, own), ties=(0,)
            )
        return self._run((self.outer, self.length), [self.x, totals], self.x.type, self._join)


def scan(builder: IRBuilder, x: Value, *, fn: str, axis: int) -> Value:
    levels, rows = (x.shape[axis] - 1).bit_length(), around(x, axis)
    if levels <= _FEW_LEVELS or x.type.size < _SMALL:
        return _in_passes(builder, rows, fn, levels).reshape(*x.shape)
    return _Pyramid(builder, rows, fn, levels).scan().reshape(*x.shape)
