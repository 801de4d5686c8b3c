"""The recipe's new gates. They depend on the old ones' kinds and qubits, and on the format."""

from functools import lru_cache

import numpy as np

from samebits.ir.gates import CODES
from samebits.ir.recipe import rows
from samebits.ir.recipe.merging import Gate, Merged, Term
from samebits.ir.recipe.ordering import in_order
from samebits.ir.recipe.rows import Factor, Rewritten, Row, Run
from samebits.ir.table import GateTable, bits_of
from samebits.ir.types import F64, I32, I64, U8, DType

# A shear lengthens a state by at most the root of 2. This many share one gate that scales it back.
_SHEARS_TO_A_SCALE = 64


def _is_swap(gates: list[Gate]) -> bool:
    kind, target, controls = gates[0]
    mirrored = (kind, controls.bit_length() - 1, 1 << target)
    return kind == CODES["x"] and controls.bit_count() == 1 and gates[1:] == [mirrored, gates[0]]


def without_swaps(gates: list[Gate], qubits: int) -> tuple[list[Gate], list[int]]:
    """Each gate on the qubits where its own end up, and where each qubit ends up from the start."""
    swaps, number = set(), 0
    while number < len(gates):
        if is_swap := _is_swap(gates[number : number + 3]):
            swaps.add(number + 2)
        number += 3 if is_swap else 1
    places, renamed, number = list(range(qubits)), gates.copy(), len(gates) - 1
    while swaps and number >= 0:
        kind, target, controls = gates[number]
        if number in swaps:
            other = controls.bit_length() - 1
            places[target], places[other] = places[other], places[target]
            renamed[number - 2 : number + 1] = [(CODES["id"], 0, 0)] * 3
            number -= 3
        else:
            renamed[number] = kind, places[target], sum(1 << places[q] for q in bits_of(controls))
            number -= 1
    return renamed, places


def _swaps(places: list[int]) -> list[Row]:
    """They bring each qubit to its place."""
    held, swaps = places.copy(), []
    for here in range(len(held)):
        if (there := held.index(here)) != here:
            held[here], held[there] = here, held[here]
            pairs = (there, here), (here, there), (there, here)
            swaps += [Row("x", target, 1 << control, 0, rows.FLIP) for target, control in pairs]
    return swaps


def _placed(terms: list[Term]) -> list[Row]:
    new = [row for term in terms if not term.is_placed for row in term.rows]
    for term in terms:
        term.is_placed = True
    return new


def _rows(merged: Merged, word: DType) -> list[Row]:
    new: list[Row] = []
    # Where each scale goes, and its factors. The first has those of the whole circuit.
    scales: list[tuple[int, list[Factor]]] = [(0, list(merged.common))]
    shears = 0
    for mixer in in_order(merged.mixers, *((12, 3) if word == F64 else (13, 4))):
        new += _placed(mixer.terms)
        if mixer.common is not None:
            if word != I32 and shears and shears % _SHEARS_TO_A_SCALE == 0:
                scales.append((len(new), []))
            scales[-1][1].append(mixer.common)
            shears += 1
        new += mixer.rows
    new += _placed(merged.last_terms)
    for at, factors in reversed(scales):
        if factors:
            source = new[at].source if new else 0
            new.insert(at, Row("scale", 0, 0, source, rows.SCALE, 0, tuple(factors)))
    return new


def new_rows(gates: list[Gate], qubits: int, word: DType) -> tuple[list[Row], list[Run]]:
    """For any number of qubits, even more than a table can have."""
    gates, places = without_swaps(gates, qubits)
    merged = Merged(gates, qubits, word != I32)
    return _swaps(places) + _rows(merged, word), merged.runs


@lru_cache(maxsize=16)
def _rewritten(table: GateTable, word: DType) -> tuple[list[Row], list[Run]]:
    return new_rows(table.as_tuples(), table.qubits, word)


def rewrite(table: GateTable, word: DType) -> Rewritten:
    new, runs = _rewritten(table, word)
    origins, sources = table.origins, np.array([row.source for row in new], I64)
    gates = GateTable(
        table.qubits,
        np.array([CODES[row.kind] for row in new], U8),
        np.array([row.target for row in new], U8),
        np.array([row.controls for row in new], I64),
        None if origins is None else origins[sources],
        table.files,
        sources=sources,
    )
    return Rewritten(gates, new, runs)
