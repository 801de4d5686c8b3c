"""A plan as the table that `sweep.cuh` reads, and the routines that the table names."""

from functools import cache

import numpy as np

from samebits.codegen.cuda.sweep_stages import slot_of, thread_order
from samebits.codegen.kernels import Positions, pack_bits
from samebits.codegen.sweep_plans import DOTS, first_sums, split_forms
from samebits.ir.gates import Form, Overlap
from samebits.ir.plan import TURN, Plan
from samebits.ir.table import bits_of
from samebits.ir.types import I64, U32, Data
from samebits.passes.exact.specialize import PAIR_ROWS

REGISTER_QUBITS = 4
_REGISTERS = range(1 << REGISTER_QUBITS)
_ALL = (1 << len(_REGISTERS)) - 1
# The last register qubit of an adjoint kernel is never a target.
_FLIPS = [1 << qubit for qubit in range(REGISTER_QUBITS - 1)]
# The table is addressed in units of 16 bytes.
_UNIT = 4
# For each mask of register qubits: the registers that have all of them, and those of odd parity.
_HAVE_ALL = np.array([sum((j & mask == mask) << j for j in _REGISTERS) for mask in _REGISTERS])
_ODD = np.array([sum((j & mask).bit_count() % 2 << j for j in _REGISTERS) for mask in _REGISTERS])


def _routine(form: int, target: int, controls: int) -> str:
    """The call for a gate with these register qubits. Common cases get their masks as constants."""
    if form in (Form.NEGATE, Form.PHASE) and (target | controls).bit_count() <= 2:
        row = "negate" if form == Form.NEGATE else "diagonal"
        return f"phase<{target | controls}, {row}>(a, matrix.m + 6)"
    if form == Form.DIAGONAL and not controls and target.bit_count() <= 2:
        return f"by_parity(a, matrix.m, IS_ODD, {_ALL:#x}, {_ODD[target]:#x})"
    if form < Form.FLIP or target.bit_count() != 1:
        return "by_parity(a, matrix.m, IS_ODD, step.on, step.odd)"
    if form == TURN:
        return f"turn<{target}>(a, &matrix)"
    on = "step.on" if controls else f"{_ALL:#x}"
    if form == Form.FLIP:
        return f"flip<{target}>(a, {on})"
    top, bottom = PAIR_ROWS[Form.DENSE if controls else Form(form)]
    return f"pairs<{target}, {top}, {bottom}>(a, matrix, {on})"


@cache
def routines(turns: bool) -> tuple[list[str], Data]:
    """The distinct calls, and which of them serves each form, target and controls."""
    calls: dict[str, int] = {}
    numbers = np.zeros((len(Form) + turns, len(_REGISTERS), len(_REGISTERS)), I64)
    for form, target, controls in np.ndindex(numbers.shape):
        call = _routine(form, target, controls)
        numbers[form, target, controls] = calls.setdefault(call, len(calls))
    return list(calls), numbers


def overlap_routines() -> list[str]:
    """The calls that an adjoint kernel has after those: for each overlap, one for each target."""
    return [
        f"overlap<{flip if overlap != Overlap.OWN else 0}, {DOTS[overlap]}>(a, step, totals)"
        for overlap in Overlap
        for flip in _FLIPS[: 1 if overlap == Overlap.OWN else None]
    ]


def _layout(registers: int, tile_bits: int, amplitude_bytes: int) -> list[int]:
    def entry(bit: int) -> int:
        return 1 << bit | slot_of(1 << bit, amplitude_bytes) << 16

    def combinations(bits: list[int], count: int) -> list[int]:
        entries = [0]
        for bit in bits:
            entries += [earlier ^ entry(bit) for earlier in entries]
        return entries + [0] * (count - len(entries))

    order = thread_order(bits_of((1 << tile_bits) - 1 & ~registers), amplitude_bytes)
    threads = combinations(order[:5], 32) + combinations(order[5:], 16)
    return [entry(bit) for bit in bits_of(registers)] + threads


def _instructions(plan: Plan, positions: Positions, turns: bool) -> Data:
    (forms, overlaps), registers = split_forms(plan), positions.stages[plan.stage_of_step]
    targets, controls = (pack_bits(m, registers) for m in (positions.targets, positions.controls))
    one_sided = (forms == Form.NEGATE) | (forms == Form.PHASE)
    outer_targets = positions.targets & ~registers
    calls, numbers = routines(turns)
    paired = 1 + (overlaps - 1) * len(_FLIPS) + np.bitwise_count(targets - 1)
    summing = len(calls) + np.where(overlaps == Overlap.OWN, 0, paired)
    head = [
        np.where(overlaps < 0, numbers[forms, targets, controls], summing),
        np.where(overlaps < 0, plan.steps["gate"], first_sums(plan)),
        _HAVE_ALL[np.where(one_sided, targets | controls, controls)],
        np.where(one_sided, _ALL, _ODD[targets]),
    ]
    masks = [
        positions.controls & ~registers | np.where(one_sided, outer_targets, 0),
        np.where(one_sided, 0, outer_targets),
    ]
    return np.hstack([np.stack(head, axis=1).astype(U32), np.stack(masks, axis=1).view(U32)])


def encode(plan: Plan, amplitude_bytes: int, turns: bool) -> tuple[Data, list[int], Data]:
    """The table (stages, instructions, layouts), the bounds of each sweep's stages, and marks."""
    positions = Positions.of(plan)
    step_bounds = [*plan.stages["first_step"].tolist(), len(plan.steps)]
    planned = list(zip(positions.stages.tolist(), step_bounds, step_bounds[1:]))
    stage_bounds = [*plan.sweeps["first_stage"].tolist(), len(planned)]
    tile_bits = int(plan.sweeps["qubits"][0]).bit_count()
    highest = ((1 << REGISTER_QUBITS) - 1) << tile_bits - REGISTER_QUBITS

    layouts: dict[int, int] = {}
    stages, bounds = [], [0]
    for tile, first, last in zip(plan.sweeps["qubits"].tolist(), stage_bounds, stage_bounds[1:]):
        own = planned[first:last]
        # With the two lowest qubits in registers, a warp would use only part of each sector.
        if own[0][0] & 3 and not highest & 3:
            own.insert(0, (highest, 0, 0))
        if own[-1][0] & 3 and not highest & 3:
            own.append((highest, 0, 0))
        qubits = bits_of(tile)
        for registers, first_step, last_step in own:
            packed = sum(qubits[bit] << 8 * k for k, bit in enumerate(bits_of(registers)))
            stages.append(
                (layouts.setdefault(registers, len(layouts)), first_step, last_step, packed)
            )
        bounds.append(len(stages))

    layout_rows = np.array([_layout(mask, tile_bits, amplitude_bytes) for mask in layouts], U32)
    instructions, stage_rows = _instructions(plan, positions, turns), np.array(stages, U32)
    first_layout = len(stages) + instructions.size // _UNIT
    stage_rows[:, 0] = first_layout + stage_rows[:, 0] * (layout_rows.shape[1] // _UNIT)
    owners = np.repeat(np.arange(len(stages)), stage_rows[:, 2] - stage_rows[:, 1])
    starts = len(stages) + np.arange(len(owners) + 1) * (instructions.shape[1] // _UNIT)
    stage_rows[:, 1:3] = starts[stage_rows[:, 1:3]]
    table = np.concatenate([part.ravel() for part in (stage_rows, instructions, layout_rows)])
    return table, bounds, np.stack([np.append(owners, len(stages)), starts], axis=1)
