"""The adjoint method, around the integer sums of `circuit.overlaps`. See numerics-circuits.md."""

from typing import NamedTuple

import numpy as np

from samebits.ir import ops
from samebits.ir.composites.floats import BIAS, FRACTION_BITS
from samebits.ir.formats import NOT_UNITARY, WEIGHT_BITS
from samebits.ir.functions import expansion
from samebits.ir.gates import CODES, UNITARY_TOLERANCE, Overlap, gaps_from_unitary
from samebits.ir.table import GateTable
from samebits.ir.types import F64, I64, c_strides
from samebits.ir.value import Value, call, fma, lookup, where

_LARGEST_EXPONENT = 1000
# Word k of the conjugate transpose, but for its sign.
_TRANSPOSED = np.array([0, 1, 4, 5, 2, 3, 6, 7], I64)


def _exponent(x: Value) -> Value:
    """The least e for which a normal `x` is below 2^e."""
    return (x.reinterpret(I64) >> FRACTION_BITS & 0x7FF) - (BIAS - 1)


def _power_of_two(exponent: Value) -> Value:
    return (exponent + BIAS << FRACTION_BITS).reinterpret(F64)


def _each(numbers: Value, x: Value) -> Value:
    """A number for each entry of a batch, in the shape of `x`."""
    ones = (1,) * (len(x.shape) - len(numbers.shape))
    return numbers.reshape(*numbers.shape, *ones).broadcast(x.shape)


class _Scaled(NamedTuple):
    """A cotangent of norm at most 1, and the factors that restore it. NaN stands for no number."""

    words: Value
    factors: list[Value]

    def restore(self, x: Value) -> Value:
        for factor in self.factors:
            x = x * _each(factor, x)
        return x


def _scale(cotangent: Value) -> _Scaled:
    batch = cotangent.shape[:-2]
    words = cotangent.reshape(*batch, 2 * cotangent.shape[-2]).convert(F64)
    factors = []
    # The squares of float32 fit as they are, so for them this first step would change nothing.
    if cotangent.dtype == F64:
        rough = _exponent(abs(words).reduce("maximum", len(batch)))
        rough = call("maximum", call("minimum", rough, _LARGEST_EXPONENT), -_LARGEST_EXPONENT)
        words = words * _each(_power_of_two(-rough), words)
        factors.append(_power_of_two(rough))
    squares = (words * words).reduce("add", len(batch))
    finite, fine = squares < np.inf, _exponent(squares) + 1 >> 1
    words = where(_each(finite, words), words * _each(_power_of_two(-fine), words), 0.0)
    factors.insert(0, where(finite, _power_of_two(fine), np.nan))
    return _Scaled(words.convert(cotangent.dtype).reshape(*cotangent.shape), factors)


def _rows(matrices: Value, count: int, first: int, step: int) -> Value:
    strides = (*c_strides(matrices.shape)[:-2], 8 * step, 1)
    return matrices.view((*matrices.shape[:-2], count, 8), strides, 8 * first)


def _check_unitary(matrices: Value, gates: GateTable) -> None:
    """Even `u` can fail to be, where its last two angles are so large that their sum rounds."""
    if not np.isin(gates.kinds, (CODES["u"], CODES["matrix"])).any():
        return
    m = [_rows(matrices, len(gates), 0, 1).column(k) for k in range(8)]
    culprit = matrices.builder.constant(len(gates), I64)
    for gap in gaps_from_unitary(m):
        numbers = matrices.builder.iota((len(gates),)).broadcast(gap.shape)
        culprit = where(abs(gap) > UNITARY_TOLERANCE, numbers, culprit)
    first = culprit.reshape(culprit.type.size).reduce("minimum", 0)
    holds = first.eq(len(gates))
    matrices.builder.apply(ops.CHECK, first, holds, error="unsupported", message=NOT_UNITARY)


def _inverses(matrices: Value, gates: GateTable, first: int) -> Value:
    """The matrices of `gates.inverse(first)`."""
    _check_unitary(matrices, gates)
    backward = _rows(matrices, len(gates) - first, len(gates) - 1, -1)
    position = matrices.builder.iota(backward.shape)
    moved = backward.gather((position & ~7) + lookup(_TRANSPOSED, position & 7))
    return where((position & 1).ne(0), -moved, moved)


@expansion("circuit.state_cotangent")
def state_cotangent(cotangent: Value, matrices: Value, *, gates: GateTable) -> Value:
    scaled, inverses = _scale(cotangent), _inverses(matrices, gates, 0)
    undone = cotangent.builder.apply(ops.APPLY, scaled.words, inverses, gates=gates.inverse())
    return scaled.restore(undone.convert(F64)).convert(cotangent.dtype)


@expansion("circuit.matrix_cotangents")
def matrix_cotangents(
    state: Value, cotangent: Value, matrices: Value, *, gates: GateTable, marked: bytes
) -> Value:
    builder, batch, first = state.builder, state.shape[:-2], marked.index(1)
    scaled, count = _scale(cotangent), len(gates) - first
    sums = builder.apply(
        ops.OVERLAPS,
        state,
        scaled.words,
        _inverses(matrices, gates, first),
        gates=gates.inverse(first),
        marked=marked[first:][::-1],
    )
    shape = (*batch, count, 8)
    *outer, row, pair, _ = c_strides(sums.shape)

    def total(overlap: Overlap, bit: int) -> Value:
        return sums.view(shape, (*outer, -row, 0), (count - 1) * row + overlap * pair + bit)

    def number(units: Value, scale: float = 1.0) -> Value:
        return units.convert(F64) * (scale * 2.0**-WEIGHT_BITS)

    # The cotangent is [[i d0, -y + i x], [y + i x, i d1]] times the gate's matrix.
    d0, d1 = (number(total(Overlap.OWN, bit)) for bit in (0, 1))
    x = number(total(Overlap.TURNED, 0) + total(Overlap.TURNED, 1), 0.5)
    y = number(total(Overlap.PARTNER, 1) - total(Overlap.PARTNER, 0), 0.5)
    position, own = builder.iota(shape), _rows(matrices, count, first, 1).broadcast(shape)
    imaginary, lower = (position & 1).ne(0), (position & 4).ne(0)

    def turned(distance: int) -> Value:
        other_part = own.gather(position ^ (distance | 1))
        return where(imaginary, other_part, -other_part)

    words = where(lower, d1, d0) * turned(0)
    words = fma(where(lower, y, -y), own.gather(position ^ 4), fma(x, turned(4), words))
    whole = (*batch, *matrices.shape[-2:])
    zeros, strides = words.like(0.0).broadcast(whole), c_strides(whole)
    return builder.apply(
        ops.UPDATE, zeros, scaled.restore(words), strides=strides, offset=8 * first
    )
