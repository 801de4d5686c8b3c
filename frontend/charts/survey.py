"""Finds a state's likeliest basis states and its outline, in one pass and with no copy of it."""

from functools import singledispatch
from typing import NamedTuple

import numpy as np

from samebits.frontend.circuit.state import State
from samebits.frontend.evaluate import buffer_of
from samebits.ir.formats import one
from samebits.ir.types import F64, Data

_OUTLINE_QUBITS = 8
# So many amplitudes' weights stay in the processor's cache.
_ROWS_AT_ONCE = 1 << 14


class Peak(NamedTuple):
    key: str
    probability: float
    amplitude: complex


class Survey(NamedTuple):
    """`outline` has a probability for each value of the highest qubits."""

    peaks: list[Peak]
    nonzero: int
    outline: Data


@singledispatch
@np.errstate(over="ignore", under="ignore")
def survey(state: State, most: int) -> Survey:
    """The peaks start with the likeliest, and among equals with the lowest index."""
    qubits, word = state.num_qubits, state.words.dtype
    outline = np.zeros(1 << min(qubits, _OUTLINE_QUBITS))
    span = (1 << qubits) // len(outline)
    best: list[tuple[float, int, complex]] = []
    first = nonzero = 0
    for chunk in buffer_of(state.words.node).chunks():
        rows = chunk.view(word).reshape(-1, 2)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            words = rows[start : start + _ROWS_AT_ONCE]
            squares = np.square(words, dtype=F64)
            weights = squares[:, 0] + squares[:, 1]
            sums = weights.reshape(-1, min(span, len(weights))).sum(axis=1)
            outline[first // span : first // span + len(sums)] += sums
            nonzero += int(np.count_nonzero(weights > 0))
            above = np.flatnonzero(weights > (-best[-1][0] if len(best) == most else 0))
            for k in above[np.argsort(-weights[above], kind="stable")[:most]].tolist():
                best.append((-float(weights[k]), first + k, complex(*words[k].tolist())))
            best, first = sorted(best)[:most], first + len(words)
    unit = one(word)
    peaks = [Peak(f"{i:0{qubits}b}", -weight / unit**2, z / unit) for weight, i, z in best]
    return Survey(peaks, nonzero, outline / unit**2)
