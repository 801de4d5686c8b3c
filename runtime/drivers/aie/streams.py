"""Packs points and tiles into the objects of `codegen/aie/layout.py`, and unpacks what returns."""

from collections.abc import Callable, Sequence

import numpy as np

from samebits.codegen.aie import layout
from samebits.codegen.aie.layout import COUNT, HEADER, ROWS, VECTOR, Layout
from samebits.ir.gates import Form
from samebits.ir.types import I32, I64, Data, DType
from samebits.runtime.drivers.gate_units import Work, deposit, subsets

# One run of a design: from objects, at most as many as the device takes, those that come back.
Exchange = Callable[[Layout, Data], Data]


def _as_planes(values: Sequence[Data]) -> Data:
    wide = (np.ascontiguousarray(x).view(I32) if x.itemsize == 8 else x for x in values)
    return np.concatenate([x.astype(I32).reshape(len(values[0]), -1).T for x in wide])


def _from_planes(planes: Data, dtypes: Sequence[DType]) -> list[Data]:
    values = []
    for dtype in dtypes:
        own, planes = np.split(planes, [layout.planes([dtype])])
        values.append(own.T.ravel().view(dtype) if len(own) == 2 else own[0].astype(dtype))
    return values


def run_map(
    exchange: Exchange, cores: int, operands: Sequence[Data], dtypes: Sequence[DType]
) -> list[Data]:
    """Few points are still spread over all the cores, a vector at a time."""
    sizes, planes = layout.map_layout([x.dtype for x in operands], dtypes), _as_planes(operands)
    points = planes.shape[1]
    lanes = min(sizes.lanes, -(-points // (cores * VECTOR)) * VECTOR)
    count = -(-points // lanes)
    # Spare lanes repeat the last point, since other values might divide by zero.
    padded = planes[:, np.minimum(np.arange(count * lanes), points - 1)]
    objects = np.zeros((count, sizes.source), I32)
    objects[:, COUNT] = lanes
    by_object = padded.reshape(-1, count, lanes).swapaxes(0, 1)
    objects[:, HEADER:].reshape(count, -1, sizes.lanes)[:, :, :lanes] = by_object
    step = cores * layout.ROUNDS
    made = np.concatenate([exchange(sizes, objects[k : k + step]) for k in range(0, count, step)])
    results = made[:, HEADER:].reshape(count, -1, sizes.lanes)[:, :, :lanes].swapaxes(0, 1)
    return _from_planes(results.reshape(-1, count * lanes)[:, :points], dtypes)


def _gate_heads(steps: Data, tile: int) -> Data:
    """What each gate has before its words."""
    targets = steps["target"]
    lowest = targets & -targets
    rank = np.bitwise_count(tile & lowest - 1).astype(I64)
    distances = np.where(steps["form"] >= Form.FLIP, 1 << rank, 0)
    return np.column_stack([distances, lowest, targets ^ lowest, steps["controls"]])


def run_gates(exchange: Exchange, cores: int, work: Work) -> bool:
    """Applies a plan's steps in place, and says whether every result fitted."""
    state, words, matrix_rows, steps, tile, spread, fixed = work
    entries, rows, tiles = len(state), subsets(tile), 1 << spread.bit_count()
    heads, each, fitted = _gate_heads(steps, tile), -(-tiles // VECTOR), True
    for start in range(0, entries * each, capacity := cores * layout.ROUNDS):
        entry, group = np.divmod(np.arange(start, min(start + capacity, entries * each)), each)
        # Spare lanes repeat the last tile, and spare rows are zeros.
        lanes = deposit(np.minimum(group[:, None] * VECTOR + np.arange(VECTOR), tiles - 1), spread)
        where = entry[:, None, None], rows[:, None] | lanes[:, None] | fixed
        objects = np.zeros((len(entry), layout.GATES.source), I32)
        objects[:, layout.LANES_AT :][:, :VECTOR] = lanes | fixed
        objects[:, layout.ROWS_AT :][:, : len(rows)] = rows
        planes = objects[:, layout.AMPLITUDES_AT :].reshape(-1, ROWS, 2, VECTOR)
        planes[:, : len(rows)] = state[where].swapaxes(2, 3)
        gates = objects[:, layout.GATES_AT : layout.LANES_AT]
        gates = gates.reshape(len(entry), -1, layout.GATE_WORDS)
        for first in range(0, len(steps), layout.MOST_GATES):
            numbers = steps["gate"][first : first + layout.MOST_GATES]
            objects[:, COUNT] = count = len(numbers)
            gates[:, :count, :-8] = heads[first : first + count]
            gates[:, :count, -8:] = words[entry[:, None] * matrix_rows + numbers]
            made = exchange(layout.GATES, objects)
            fitted &= bool((made[:, layout.FAILED] == layout.NO_FAILURE).all())
            planes[...] = made[:, HEADER:].reshape(planes.shape)
        state[where] = planes[:, : len(rows)].swapaxes(2, 3)
    return fitted
