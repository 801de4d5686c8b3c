"""A plan as the table of int64 that the CPU's sweep kernel reads."""

import numpy as np

from samebits.codegen.kernels import Positions
from samebits.codegen.sweep_plans import first_sums, split_forms
from samebits.ir.gates import CODES, Form, Overlap
from samebits.ir.plan import FIRST_OVERLAP, TURN, Plan
from samebits.ir.types import I64, Data

# An instruction works on the vectors whose position has the bits `want` under the mask `care`.
# Qubits that lie within a vector are handled lane by lane: `lane_controls` must all be set. The
# parity of the position's bits under `parity`, plus `odd`, picks a diagonal's entry. `stretch` is 1
# for a gate that is unitary, and otherwise bounds how much longer it can make a state. For an
# overlap, `words` is the position of its sums, and `target` leads to the partner.
# Two diagonals in a row share a load and a store, if the window has both. `twin` is then the
# distance from an instruction of one to that of the other for the same vectors.
FIELDS = tuple("routine words care want target lane_controls parity odd stretch twin".split())
_MOST_STRETCH = 6
STAGE_FIELDS = ("qubits", "first", "last")
ACROSS_VECTORS = -1


def routines(lane_bits: int, has_turns: bool) -> list[tuple[int, int]]:
    """The kernel's loops: a form, and the lane bit that is its target."""
    pair_forms = range(Form.FLIP, TURN + has_turns)
    targets = range(ACROSS_VECTORS, lane_bits)
    diagonals = [(Form.NEGATE, ACROSS_VECTORS), (Form.DIAGONAL, ACROSS_VECTORS)]
    return [*diagonals, *((form, target) for form in pair_forms for target in targets)]


def overlap_routines(lane_bits: int) -> list[tuple[Overlap, int]]:
    """The loops that an adjoint kernel has after those."""
    paired, targets = (Overlap.TURNED, Overlap.PARTNER), range(ACROSS_VECTORS, lane_bits)
    return [(Overlap.OWN, ACROSS_VECTORS), *((kind, bit) for kind in paired for bit in targets)]


def _first_twins(plan: Plan) -> Data:
    """The steps that share their pass with the next one."""
    is_plain = (plan.steps["form"] == Form.DIAGONAL) & (plan.steps["controls"] == 0)
    joins = np.flatnonzero(is_plain[:-1] & is_plain[1:] & (np.diff(plan.stage_of_step) == 0))
    heads = np.maximum.accumulate(np.where(np.diff(joins, prepend=-2) > 1, joins, 0))
    return np.asarray(joins[(joins - heads) % 2 == 0])


def _deposit(numbers: Data, masks: Data) -> Data:
    """Each number's bits, in the places that its mask has."""
    placed = np.zeros_like(masks)
    while numbers.any():
        placed |= (numbers & 1) * (masks & -masks)
        numbers, masks = numbers >> 1, masks & masks - 1
    return placed


def encode(plan: Plan, lane_bits: int, has_turns: bool) -> tuple[Data, Data]:
    """The table (the stages, then the instructions), and the steps' marks."""
    positions, lanes = Positions.of(plan), (1 << lane_bits) - 1
    (forms, overlaps), targets = split_forms(plan), positions.targets
    one_sided = (forms == Form.NEGATE) | (forms == Form.PHASE)
    controls = positions.controls | np.where(one_sided, targets, 0)
    parity = np.where(forms == Form.DIAGONAL, targets, 0)
    pair_targets = np.where((forms >= Form.FLIP) | (overlaps > Overlap.OWN), targets, 0)

    numbers = np.zeros((FIRST_OVERLAP + len(Overlap), lane_bits + 1), I64)
    summing = [(FIRST_OVERLAP + overlap, bit) for overlap, bit in overlap_routines(lane_bits)]
    for number, (form, target) in enumerate([*routines(lane_bits, has_turns), *summing]):
        numbers[form, target] = number
    numbers[Form.PHASE] = numbers[Form.DIAGONAL]
    lane_target = np.where(pair_targets & lanes, np.bitwise_count(pair_targets - 1).astype(I64), -1)

    # A diagonal becomes one instruction for each value of its bits that vary from vector to vector
    # within the stage. So does an overlap, for all its bits outside the lanes.
    split = parity & np.where(overlaps < 0, positions.stages[plan.stage_of_step], -1) & ~lanes
    twins, direction = _first_twins(plan), np.zeros(len(forms), I64)
    split[twins] = split[twins + 1] = split[twins] | split[twins + 1]
    direction[twins], direction[twins + 1] = 1, -1
    copies = 1 << np.bitwise_count(split).astype(I64)
    firsts = np.concatenate([[0], np.cumsum(copies)])
    step = np.repeat(np.arange(len(forms)), copies)
    chosen = _deposit(np.arange(len(step)) - firsts[step], split[step])
    is_raw = plan.gates.kinds[plan.steps["gate"]] == CODES["matrix"]
    columns = {
        "routine": numbers[plan.steps["form"], lane_target][step],
        "words": np.where(overlaps < 0, 8 * plan.steps["gate"], first_sums(plan))[step],
        "care": (controls & ~lanes | split)[step],
        "want": (controls & ~lanes)[step] | chosen,
        "target": (pair_targets & ~lanes)[step],
        "lane_controls": (controls & lanes)[step],
        "parity": parity[step],
        "odd": one_sided[step],
        "stretch": np.where(is_raw, _MOST_STRETCH, 1)[step],
        "twin": (direction * copies * len(FIELDS))[step],
    }
    instructions = np.stack([columns[name] for name in FIELDS], axis=1)

    starts = firsts * len(FIELDS) + len(STAGE_FIELDS) * len(plan.stages)
    bounds = starts[np.append(plan.stages["first_step"], len(forms))]
    stages = np.stack([positions.stages, bounds[:-1], bounds[1:]], axis=1)
    marks = np.stack([np.append(plan.stage_of_step, len(stages)), starts], axis=1)
    return np.concatenate([stages.ravel(), instructions.ravel()]).astype(I64), marks


def paces(plan: Plan, table: Data, run: int) -> Data:
    """For each sweep, how many runs of that length its tile has for each instruction that runs."""
    stages = table[: len(STAGE_FIELDS) * len(plan.stages)].reshape(-1, len(STAGE_FIELDS))
    qubits, first, last = stages.T
    # An instruction runs once for each part of the tile.
    per_amplitude = np.maximum((last - first) // len(FIELDS), 1) / 2.0 ** np.bitwise_count(qubits)
    per_run = run * np.add.reduceat(per_amplitude, plan.sweeps["first_stage"])
    return np.asarray(np.ceil(1 / per_run), I64)
