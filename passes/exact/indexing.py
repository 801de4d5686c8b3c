"""
Positions in arrays as linear sums over a kernel's loop counters.

Keeping them linear lets backends see which loads are contiguous. A division appears only where
a view cuts across a counter that cannot be split to suit it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from samebits.ir.types import Shape, c_strides, merged_axes


@dataclass(frozen=True)
class Counter:
    """Runs from 0 to `extent` - 1. Kernels bind its `name` to a value."""

    name: object
    extent: int
    splittable: bool = False


@dataclass(frozen=True)
class Division:
    """The quotient or remainder (`fn` is quot or rem) of an index that is never negative."""

    fn: str
    index: Index
    divisor: int
    extent: int


class Split(Exception):
    """Asks for `counter` to become two, of which the inner has this `factor` as its extent."""

    def __init__(self, counter: Counter, factor: int):
        self.counter = counter
        self.factor = factor

    def apply(self, extents: list[list[int]]) -> None:
        """`extents` has a list for each axis. The counter is named (axis, place in that list)."""
        assert isinstance(self.counter.name, tuple)
        axis, k = self.counter.name
        extents[axis][k : k + 1] = [self.counter.extent // self.factor, self.factor]


class Index(NamedTuple):
    terms: tuple[tuple[Counter | Division, int], ...] = ()
    offset: int = 0

    @staticmethod
    def of(atom: Counter | Division) -> Index:
        return Index(((atom, 1),) if atom.extent > 1 else ())

    def plus(self, other: Index, scale: int = 1) -> Index:
        terms = dict(self.terms)
        for atom, coefficient in other.terms:
            terms[atom] = terms.get(atom, 0) + coefficient * scale
        kept = tuple(term for term in terms.items() if term[1])
        return Index(kept, self.offset + other.offset * scale)

    def divided(self, divisor: int) -> tuple[Index, Index]:
        """The quotient and the remainder."""
        whole = tuple((atom, c // divisor) for atom, c in self.terms if c % divisor == 0)
        rest = tuple((atom, c) for atom, c in self.terms if c % divisor)
        reaches = [c * (atom.extent - 1) for atom, c in rest]
        carry = (self.offset + sum(min(reach, 0) for reach in reaches)) // divisor
        quotient, remainder = Index(whole, carry), Index(rest, self.offset - carry * divisor)
        highest = remainder.offset + sum(max(reach, 0) for reach in reaches)
        if highest < divisor:
            return quotient, remainder
        for atom, coefficient in rest:
            factor = divisor // math.gcd(divisor, coefficient)
            if isinstance(atom, Counter) and atom.splittable:
                if atom.extent > factor and atom.extent % factor == 0:
                    raise Split(atom, factor)
        above = Division("quot", remainder, divisor, highest // divisor + 1)
        below = Division("rem", remainder, divisor, divisor)
        return quotient.plus(Index.of(above)), Index.of(below)

    def through(self, shape: Shape, strides: Shape, offset: int) -> Index:
        """Where element `self` of a view lies in the view's operand."""
        result, rest = Index((), offset), self
        axes = merged_axes(shape, strides)
        for extent, stride in axes[:0:-1]:
            rest, coordinate = rest.divided(extent)
            result = result.plus(coordinate, stride)
        return result.plus(rest, axes[0][1]) if axes else result


def flat_index(indices: list[Index], shape: Shape) -> Index:
    """The position in C order of the element at `indices`."""
    total = Index()
    for index, stride in zip(indices, c_strides(shape)):
        total = total.plus(index, stride)
    return total
