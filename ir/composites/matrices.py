"""Gate matrices from angles. The kinds are data, so one kernel serves every circuit."""

from functools import cache

import numpy as np

from samebits.ir.functions import expansion
from samebits.ir.gates import CODES, FACTORS, KINDS
from samebits.ir.types import I64, Data
from samebits.ir.value import Value, call, lookup, where

_ROOT_HALF = 0.7071067811865476
_CONSTANTS = np.array([0.0, 1.0, 0.5, _ROOT_HALF])
# FACTORS starts with the cosines of this many angles, and then their sines.
_ANGLES = 5


@cache
def _recipes() -> tuple[Data, Data, Data]:
    """For each kind and word: the sign, and the positions in FACTORS of two factors."""
    words = [word for kind in KINDS for word in kind.words.split()]
    factors = [(word.lstrip("-") + "*1").split("*")[:2] for word in words]
    first, second = np.array([[FACTORS.index(name) for name in pair] for pair in factors], I64).T
    return np.array([-1.0 if word[0] == "-" else 1.0 for word in words]), first, second


@expansion("circuit.matrices")
def matrices(kinds: Value, slots: Value, values: Value) -> Value:
    """`values` ends in eight spare elements, so that any gate may read that many."""
    builder, (gates,) = kinds.builder, kinds.shape

    def by_gate(x: Value, columns: int) -> Value:
        return x.view((gates, columns), (1, 0))

    def by_column(columns: int) -> Value:
        return builder.iota((columns,)).broadcast((gates, columns))

    theta, phi, lam = (values.gather(by_gate(slots, _ANGLES) + k) for k in range(3))
    angles = phi + lam
    for position, angle in enumerate((theta * 0.5, theta, phi, lam)):
        angles = where(by_column(_ANGLES).eq(position), angle, angles)
    cosines, sines = call("cos", angles), call("sin", angles)

    def factor(position: Value) -> Value:
        own = by_gate(builder.iota((gates,)), 8) * _ANGLES + call("rem", position, _ANGLES)
        constant = lookup(_CONSTANTS, call("maximum", position - 2 * _ANGLES, 0))
        trigonometric = where(position < _ANGLES, cosines.gather(own), sines.gather(own))
        return where(position < 2 * _ANGLES, trigonometric, constant)

    recipe = by_gate(kinds, 8) * 8 + by_column(8)
    sign, first, second = (lookup(column, recipe) for column in _recipes())
    given = values.gather(by_gate(slots, 8) + by_column(8))
    computed = sign * factor(first) * factor(second)
    return where(by_gate(kinds, 8).eq(CODES["matrix"]), given, computed)
