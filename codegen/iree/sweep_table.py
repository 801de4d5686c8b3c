"""A plan as the table of int64 that the CPU's sweep kernel reads."""

import numpy as np

from samebits.codegen.kernels import Positions
from samebits.codegen.sweep_plans import first_sums, split_forms
from samebits.ir.gates import CODES, Form, Overlap
from samebits.ir.plan import FIRST_OVERLAP, Plan
from samebits.ir.types import I64, Data

# An instruction works on the vectors whose position has the bits `want` under the mask `care`.
# Qubits that lie within a vector are handled lane by lane: `lane_controls` must all be set, and
# the parity of `lane_parity`, plus `odd`, picks a diagonal's entry. `stretch` is 1 for a gate that
# is unitary, and otherwise bounds how much longer it can make a state. For an overlap, `words`
# is the position of its sums, and `target` leads to the partner.
FIELDS = tuple("routine words care want target lane_controls lane_parity odd stretch".split())
_MOST_STRETCH = 6
STAGE_FIELDS = ("qubits", "first", "last")
ACROSS_VECTORS = -1


def routines(lane_bits: int) -> list[tuple[Form, int]]:
    """The kernel's loops: a form, and the lane bit that is its target."""
    pair_forms = [form for form in Form if form >= Form.FLIP]
    targets = range(ACROSS_VECTORS, lane_bits)
    diagonals = [(Form.NEGATE, ACROSS_VECTORS), (Form.DIAGONAL, ACROSS_VECTORS)]
    return diagonals + [(form, target) for form in pair_forms for target in targets]


def overlap_routines(lane_bits: int) -> list[tuple[Overlap, int]]:
    """The loops that an adjoint kernel has after those."""
    paired, targets = (Overlap.TURNED, Overlap.PARTNER), range(ACROSS_VECTORS, lane_bits)
    return [(Overlap.OWN, ACROSS_VECTORS), *((kind, bit) for kind in paired for bit in targets)]


def encode(plan: Plan, lane_bits: int) -> tuple[Data, Data]:
    """The table (the stages, then the instructions), and the steps' marks."""
    positions, lanes = Positions.of(plan), (1 << lane_bits) - 1
    (forms, overlaps), targets = split_forms(plan), positions.targets
    one_sided = (forms == Form.NEGATE) | (forms == Form.PHASE)
    controls = positions.controls | np.where(one_sided, targets, 0)
    parity = np.where(forms == Form.DIAGONAL, targets, 0)
    pair_targets = np.where((forms >= Form.FLIP) | (overlaps > Overlap.OWN), targets, 0)

    numbers = np.zeros((FIRST_OVERLAP + len(Overlap), lane_bits + 1), I64)
    summing = [(FIRST_OVERLAP + overlap, bit) for overlap, bit in overlap_routines(lane_bits)]
    for number, (form, target) in enumerate([*routines(lane_bits), *summing]):
        numbers[form, target] = number
    numbers[Form.PHASE] = numbers[Form.DIAGONAL]
    lane_target = np.where(pair_targets & lanes, np.bitwise_count(pair_targets - 1).astype(I64), -1)

    # A diagonal becomes one instruction for each value of its one or two bits outside the lanes.
    outer_parity = parity & ~lanes
    copies = 1 << np.bitwise_count(outer_parity).astype(I64)
    firsts = np.concatenate([[0], np.cumsum(copies)])
    step = np.repeat(np.arange(len(forms)), copies)
    case = np.arange(len(step)) - firsts[step]
    lowest = (outer_parity & -outer_parity)[step]
    chosen = (case & 1) * lowest | (case >> 1) * (outer_parity[step] ^ lowest)
    is_raw = plan.gates.kinds[plan.steps["gate"]] == CODES["matrix"]
    columns = {
        "routine": numbers[plan.steps["form"], lane_target][step],
        "words": np.where(overlaps < 0, 8 * plan.steps["gate"], first_sums(plan))[step],
        "care": ((controls | parity) & ~lanes)[step],
        "want": (controls & ~lanes)[step] | chosen,
        "target": (pair_targets & ~lanes)[step],
        "lane_controls": (controls & lanes)[step],
        "lane_parity": (parity & lanes)[step],
        "odd": (case ^ case >> 1 ^ one_sided[step]) & 1,
        "stretch": np.where(is_raw, _MOST_STRETCH, 1)[step],
    }
    instructions = np.stack([columns[name] for name in FIELDS], axis=1)

    starts = firsts * len(FIELDS) + len(STAGE_FIELDS) * len(plan.stages)
    bounds = starts[np.append(plan.stages["first_step"], len(forms))]
    stages = np.stack([positions.stages, bounds[:-1], bounds[1:]], axis=1)
    marks = np.stack([np.append(plan.stage_of_step, len(stages)), starts], axis=1)
    return np.concatenate([stages.ravel(), instructions.ravel()]).astype(I64), marks
