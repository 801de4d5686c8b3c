"""Gate matrices from angles, and back. The kinds are data, so one kernel serves every circuit."""

from functools import cache

import numpy as np

from samebits.ir import ops
from samebits.ir.composites.constants import ROOT_HALF
from samebits.ir.functions import expansion
from samebits.ir.gates import CODES, FACTORS, KINDS
from samebits.ir.types import F64, I64, Data
from samebits.ir.value import Value, call, lookup, where

_CONSTANTS = np.array([0.0, 1.0, 0.5, ROOT_HALF])
# FACTORS starts with the cosines of this many angles, and then their sines.
_ANGLES = 5
_PARAMETERS = 3
# The number of angles that `_angles_of_values` makes of each value.
_USES = 3
# The derivative of each of those angles by each parameter.
_RATES = ((0.5, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 1, 1))


def _factors(word: str) -> tuple[float, int, int]:
    """The sign, and the positions in FACTORS of two factors."""
    first, second = map(FACTORS.index, (word.lstrip("-") + "*1").split("*")[:2])
    return -1.0 if word[0] == "-" else 1.0, first, second


def _slope(word: str, parameter: int) -> tuple[float, int, int]:
    """A word's derivative, in the same form. At most one factor depends on each parameter."""
    sign, *factors = _factors(word)
    for own, other in (factors, factors[::-1]):
        if own < 2 * _ANGLES and (rate := _RATES[own % _ANGLES][parameter]):
            if own < _ANGLES:
                return -sign * rate, own + _ANGLES, other
            return sign * rate, own - _ANGLES, other
    return _factors("0")


@cache
def _recipes(slopes: bool) -> list[Data]:
    """Three columns, with a row for each kind and word, or for each kind, parameter and word."""
    words = [kind.words.split() for kind in KINDS]
    if slopes:
        rows = [_slope(word, k) for own in words for k in range(_PARAMETERS) for word in own]
    else:
        rows = [_factors(word) for own in words for word in own]
    return [np.array(column, dtype) for column, dtype in zip(zip(*rows), (F64, I64, I64))]


class _Gates:
    """Arrays with the batch's axes, an axis for the gates, and some columns."""

    def __init__(self, kinds: Value, slots: Value, values: Value):
        self.kinds, self.slots, self.values = kinds, slots, values
        self.builder, self.batch = kinds.builder, values.shape[:-1]
        self.shape = (*self.batch, *kinds.shape)

    def by_gate(self, x: Value, columns: int) -> Value:
        return x.reshape(*x.shape, 1).broadcast((*self.shape, columns))

    def by_column(self, columns: int) -> Value:
        return self.builder.iota((columns,)).broadcast((*self.shape, columns))

    def first_parameter(self, columns: int) -> Value:
        slots = self.by_gate(self.slots, columns)
        if not self.batch:
            return slots
        entries = self.by_gate(self.builder.iota((*self.batch, 1)), columns)
        return slots + entries * self.values.shape[-1]

    def _angles_of_gates(self) -> Value:
        theta, phi, lam = (self.values.gather(self.first_parameter(_ANGLES) + k) for k in range(3))
        angles = phi + lam
        for position, angle in enumerate((theta * 0.5, theta, phi, lam)):
            angles = where(self.by_column(_ANGLES).eq(position), angle, angles)
        return angles

    def _angles_of_values(self) -> Value:
        """For each value: its half, itself, and the sum of the next two."""
        values, shape = self.values, (_USES, *self.values.shape)
        position, last = self.builder.iota(values.shape), values.type.size - 1
        phi, lam = (values.gather(call("minimum", position + k, last)) for k in (1, 2))
        use = self.builder.iota((_USES,) + (1,) * len(values.shape)).broadcast(shape)
        half, whole, both = (x.broadcast(shape) for x in (values * 0.5, values, phi + lam))
        return where(use.eq(0), half, where(use.eq(1), whole, both))

    def products(self, recipes: list[Data]) -> Value:
        """Sines are costly, so they go by gate or by value, whichever makes fewer."""
        columns, size = len(recipes[0]) // len(KINDS), self.values.type.size
        by_value = _USES * self.values.shape[-1] < _ANGLES * self.shape[-1]
        angles = self._angles_of_values() if by_value else self._angles_of_gates()
        cosines, sines = call("cos", angles), call("sin", angles)

        def factor(position: Value) -> Value:
            angle = call("rem", position, _ANGLES)
            if by_value:
                places = np.array([0, size, size + 1, size + 2, 2 * size], I64)
                own = self.first_parameter(columns) + lookup(places, angle)
            else:
                own = self.by_gate(self.builder.iota(self.shape), columns) * _ANGLES + angle
            constant = lookup(_CONSTANTS, call("maximum", position - 2 * _ANGLES, 0))
            trigonometric = where(position < _ANGLES, cosines.gather(own), sines.gather(own))
            return where(position < 2 * _ANGLES, trigonometric, constant)

        recipe = self.by_gate(self.kinds, columns) * columns + self.by_column(columns)
        scale, first, second = (lookup(column, recipe) for column in recipes)
        return scale * factor(first) * factor(second)


@expansion("circuit.matrices")
def matrices(kinds: Value, slots: Value, values: Value) -> Value:
    """Each row of `values` ends in eight spare elements, so that any gate may read that many."""
    gates = _Gates(kinds, slots, values)
    computed = gates.products(_recipes(slopes=False))
    given = values.gather(gates.first_parameter(8) + gates.by_column(8))
    return where(gates.by_gate(kinds, 8).eq(CODES["matrix"]), given, computed)


@expansion("circuit.angle_cotangents")
def angle_cotangents(kinds: Value, slots: Value, values: Value, cotangent: Value) -> Value:
    """Each angle belongs to one gate. The words of a `matrix` are constants, and get zero."""
    length, (rows,) = values.shape[-1], kinds.shape
    entries = values.type.size // length
    slopes = _Gates(kinds, slots, values).products(_recipes(slopes=True))
    shape = (entries, rows, _PARAMETERS, 8)
    terms = cotangent.reshape(entries, rows, 1, 8).broadcast(shape) * slopes.reshape(*shape)
    updates = rows * _PARAMETERS
    sums = terms.reduce("add", 3).view((updates, entries), (1, updates))

    plain = _Gates(kinds, slots, kinds)
    counts = np.array([0 if kind.name == "matrix" else kind.parameters for kind in KINDS], I64)
    parameter = plain.by_column(_PARAMETERS)
    exists = parameter < lookup(counts, plain.by_gate(kinds, _PARAMETERS))
    # The others go to one more row, which is dropped.
    places = where(exists, plain.first_parameter(_PARAMETERS) + parameter, length)
    zeros = sums.like(0.0).broadcast((length + 1, entries))
    placed = sums.builder.apply(ops.SCATTER, zeros, places.reshape(updates), sums, fn="set")
    return placed.view((entries, length), (1, entries)).reshape(*values.shape)
