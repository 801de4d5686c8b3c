"""
Plans the sweeps of a circuit. Gates that round stay in program order.

Three exact shortcuts apply. A swap after a basis state only renames qubits. `cx; diagonal; cx` is
one diagonal chosen by parity. Tiles that are known to be zero stay zero, so they are skipped,
and sweeps are cut so that this saves most.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, reduce
from operator import or_

import numpy as np

from samebits.ir.gates import CODES, KINDS, OVERLAPS_OF, Form, Overlap
from samebits.ir.plan import FIRST_OVERLAP, STAGE, STEP, SWEEP, TURN, Plan, Tiling
from samebits.ir.table import GateTable
from samebits.ir.types import I64, Data

_FORMS = np.array([kind.form for kind in KINDS], I64)
# Progress and interrupts are seen between sweeps, so none may be very long.
_LONGEST_SWEEP = 2048
# The work for one amplitude: of a step by its form, and of loading and storing it.
_WORK = np.array([0, 2, 3, 5, 3, 5, 5, 8, 9, 5])
_PASS_WORK = 60
# Launching a sweep takes as long as a pass over this many qubits' amplitudes.
_LAUNCH_QUBITS = 17


def _triples(starts: Data) -> Iterator[int]:
    """Those of the flagged rows that begin three rows of their own."""
    free = 0
    for row in np.flatnonzero(starts).tolist():
        if row >= free:
            free = row + 3
            yield row


def _sandwiches(gates: GateTable) -> Data:
    """For each row but the last two: is it a cx, with the same cx two rows on?"""
    is_cx = (gates.kinds == CODES["x"]) & (np.bitwise_count(gates.controls) == 1)
    same = (gates.targets[:-2] == gates.targets[2:]) & (gates.controls[:-2] == gates.controls[2:])
    return np.asarray(is_cx[:-2] & is_cx[2:] & same)


def _move_bits(masks: Data, destinations: list[int]) -> Data:
    moved = masks
    for source, destination in enumerate(destinations):
        if source != destination:
            moved = moved & ~(1 << destination) | (masks >> source & 1) << destination
    return moved


def rename_swaps(gates: GateTable, initial: int) -> tuple[GateTable, int]:
    """Moves every swap to the front, where it only changes which basis state comes first."""
    bits = 1 << gates.targets.astype(I64)
    reversed_cx = (gates.controls[1:-1] == bits[:-2]) & (bits[1:-1] == gates.controls[:-2])
    swaps = list(_triples(_sandwiches(gates) & reversed_cx & (gates.kinds[1:-1] == CODES["x"])))
    kinds, targets, controls = gates.kinds.copy(), gates.targets.copy(), gates.controls.copy()
    names = list(range(gates.qubits))
    for swap, previous in zip(swaps[::-1], [*swaps[-2::-1], -3]):
        a, b = int(gates.targets[swap]), int(gates.targets[swap + 1])
        names[a], names[b] = names[b], names[a]
        kinds[swap : swap + 3] = CODES["id"]
        rows = slice(previous + 3, swap)
        targets[rows] = np.array(names)[targets[rows]]
        if controls[rows].any():
            controls[rows] = _move_bits(controls[rows], names)
    renamed = replace(gates, kinds=kinds, targets=targets, controls=controls)
    return renamed, sum((initial >> qubit & 1) << name for qubit, name in enumerate(names))


def steps_of(gates: GateTable, turns: bool = False) -> tuple[Data, Data]:
    """The steps, and for each the first gate that it stands for."""
    steps = np.zeros(len(gates), STEP)
    steps["form"], steps["gate"] = _FORMS[gates.kinds], np.arange(len(gates))
    steps["target"], steps["controls"] = 1 << gates.targets.astype(I64), gates.controls

    middle = steps[1:-1]
    diagonal = np.isin(middle["form"], (Form.PHASE, Form.DIAGONAL)) & (middle["controls"] == 0)
    on_target = middle["target"] == steps["target"][:-2]
    rows = np.fromiter(_triples(_sandwiches(gates) & diagonal & on_target), I64)
    steps["form"][rows], steps["gate"][rows] = Form.DIAGONAL, rows + 1
    steps["target"][rows] |= steps["controls"][rows]
    steps["controls"][rows] = 0
    steps["form"][rows + 1] = steps["form"][rows + 2] = Form.IDENTITY

    if turns:
        is_pair = (gates.kinds[:-1] == CODES["lead"]) & (gates.kinds[1:] == CODES["shear"])
        is_pair &= (gates.targets[:-1] == gates.targets[1:]) & (
            gates.controls[:-1] | gates.controls[1:] == 0
        )
        steps["form"][:-1][is_pair], steps["form"][1:][is_pair] = TURN, Form.IDENTITY

    kept = np.flatnonzero(steps["form"] != Form.IDENTITY)
    return steps[kept], kept


def _runs(needs: list[int], always: int, size: int, longest: int) -> Iterator[tuple[int, int, int]]:
    """Cuts steps into the fewest runs whose targets fit in `size` qubits: (start, end, qubits)."""
    start, qubits = 0, always
    for step, need in enumerate(needs):
        if (need & ~qubits and qubits.bit_count() >= size) or step - start == longest:
            yield start, step, qubits
            start, qubits = step, always
        qubits |= need
    yield start, len(needs), qubits


def _tiles(needs: list[int], tiling: Tiling) -> Iterator[tuple[int, int, int]]:
    return _runs(needs, (1 << tiling.tile_low) - 1, tiling.tile, _LONGEST_SWEEP)


def count_sweeps(needs: list[int], tiling: Tiling) -> int:
    return sum(1 for _ in _tiles(needs, tiling))


def _fill(qubits: int, size: int, *pools: int) -> int:
    """Adds the lowest qubits of each pool in turn, until there are `size`."""
    for pool in pools:
        pool &= ~qubits
        while pool and qubits.bit_count() < size:
            qubits |= pool & -pool
            pool &= pool - 1
    return qubits


def _track(steps: Data, known: int, bits: int) -> tuple[int, int]:
    """Which qubits have one value in every nonzero amplitude after `steps`, and those values."""
    for form, _, target, controls in steps.tolist() if known else ():
        if form < Form.FLIP or controls & known & ~bits:
            continue
        if form == Form.FLIP and controls & ~known == 0:
            bits ^= target
        else:
            known &= ~target
    return known, bits


def _cheapest_end(steps: Data, needs: list[int], busy: int, tile: int) -> int:
    """
    How many of a sweep's steps to take first. `busy` are the qubits that its tiles span anyway.

    Each further qubit doubles the amplitudes, so earlier steps may be cheaper in their own sweep.
    """
    ends, sizes = [], []
    for step, need in enumerate(needs):
        if need & ~busy:
            ends.append(step)
            sizes.append(2.0 ** max(busy.bit_count(), tile))
        busy |= need
    ends.append(len(needs))
    sizes.append(2.0 ** max(busy.bit_count(), tile))
    work = np.cumsum([0, *_WORK[steps["form"]] / 2.0 ** np.bitwise_count(steps["controls"])])

    @cache
    def best(start: int) -> tuple[float, int]:
        launch = _PASS_WORK * 2.0**_LAUNCH_QUBITS
        return min(
            (
                (launch + (_PASS_WORK + work[end] - work[start]) * size + best(end)[0], end)
                for end, size in zip(ends, sizes)
                if end > start
            ),
            default=(0.0, start),
        )

    return best(0)[1]


def plan_sweeps(gates: GateTable, tiling: Tiling, initial: int | None) -> Plan:
    """`initial` is the index of the first state, if that is a basis state."""
    steps, first_gates = steps_of(gates, bool(tiling.turns))
    needs = np.where(steps["form"] >= Form.FLIP, steps["target"], 0).tolist()
    # A state smaller than a stage is padded with qubits that stay 0.
    real = (1 << gates.qubits) - 1
    everything = real | (1 << max(tiling.stage_low, min(tiling.stage, 4))) - 1
    known, bits = (0, 0) if initial is None else (real, initial)
    tile_low, stage_low = (1 << tiling.tile_low) - 1 & everything, (1 << tiling.stage_low) - 1

    stages: list[tuple[int, int]] = []
    sweeps: list[tuple[int, ...]] = []
    end = 0
    while end < len(steps) or not sweeps:
        start = end
        end += next(_tiles(needs[start : start + _LONGEST_SWEEP], tiling))[1]
        if known and gates.qubits > _LAUNCH_QUBITS:
            busy = real & ~known | tile_low
            end = start + _cheapest_end(steps[start:end], needs[start:end], busy, tiling.tile)
        tile = _fill(
            reduce(or_, needs[start:end], tile_low), tiling.tile, everything & ~known, everything
        )
        first_gate = int(first_gates[start]) if start else 0
        sweeps.append((len(stages), first_gate, tile, real & ~tile & ~known, bits & known & ~tile))
        # Stages that hold the low qubits want to be contiguous. Others leave them to threads.
        spare = tile if stage_low else tile & ~tile_low
        for first, _, stage in _runs(needs[start:end], stage_low, tiling.stage, _LONGEST_SWEEP):
            stages.append((start + first, _fill(stage, tiling.stage, spare, tile)))
        known, bits = _track(steps[start:end], known, bits)
    return Plan(gates, steps, np.array(stages, STAGE), np.array(sweeps, SWEEP))


def plan_adjoint(gates: GateTable, tiling: Tiling, marked: bytes) -> Plan:
    """Two states share each tile and stage. A marked gate's overlaps come just before it."""
    halved = tiling._replace(tile=tiling.tile - 1, stage=tiling.stage - 1, turns=0)
    plan = plan_sweeps(gates, halved, None)
    taken = np.array([[k in OVERLAPS_OF.get(form, ()) for k in Overlap] for form in Form])
    is_marked = np.frombuffer(marked, bool)[plan.steps["gate"], None]
    present = taken[_FORMS[gates.kinds[plan.steps["gate"]]]] & is_marked
    owners, columns = np.nonzero(np.pad(present, ((0, 0), (0, 1)), constant_values=True))
    steps, stages = plan.steps[owners], plan.stages.copy()
    steps["form"] = np.where(columns < len(Overlap), FIRST_OVERLAP + columns, steps["form"])
    stages["first_step"] = np.searchsorted(owners, stages["first_step"])
    return replace(plan, steps=steps, stages=stages)
