"""What the backends' sweep kernels share in reading a plan."""

from dataclasses import replace

import numpy as np

from samebits.codegen.kernels import Grid
from samebits.ir.dialects.kernel import AdjointOp, SweepOp
from samebits.ir.gates import Form, Overlap
from samebits.ir.plan import FIRST_OVERLAP, Plan
from samebits.ir.table import MAX_QUBITS
from samebits.ir.types import Data

# To an adjoint kernel, its two states are one with a further qubit, which is 1 in the cotangent.
COTANGENT = 1 << MAX_QUBITS
# The region that computes each overlap.
DOTS = {Overlap.OWN: "turned_dot", Overlap.TURNED: "turned_dot", Overlap.PARTNER: "dot"}


def kernel_plan(op: SweepOp) -> Plan:
    """An adjoint plan has left room for that qubit, as the highest of every tile and stage."""
    if not isinstance(op, AdjointOp):
        return op.plan
    stages, sweeps = op.plan.stages.copy(), op.plan.sweeps.copy()
    stages["qubits"] |= COTANGENT
    sweeps["qubits"] |= COTANGENT
    return replace(op.plan, stages=stages, sweeps=sweeps)


def batch_scalars(op: SweepOp) -> tuple[int, ...]:
    """The entries and the rows between their words; for an adjoint, its shards and their length."""
    if not isinstance(op, AdjointOp):
        return op.entries, op.matrix_rows
    entries, shards, *_ = op.sums.shape
    return entries, op.matrix_rows, shards, op.sums.size // (entries * shards)


def split_forms(plan: Plan) -> tuple[Data, Data]:
    """
    Each step's form, and its overlap or a negative number.

    An overlap takes the form of a diagonal, as it visits the same amplitudes and goes by parity.
    """
    overlaps = plan.steps["form"] - FIRST_OVERLAP
    return np.where(overlaps < 0, plan.steps["form"], Form.DIAGONAL), overlaps


def first_sums(plan: Plan) -> Data:
    """For an overlap step, the position of its two sums within a shard."""
    return np.asarray((plan.steps["gate"] * len(Overlap) + plan.steps["form"] - FIRST_OVERLAP) * 2)


def grids_by_steps(op: SweepOp, threads: int = 1) -> tuple[list[Grid], Data]:
    """The grids and marks for a kernel whose instructions are the plan's own steps."""
    plan, batch = op.plan, (op.plan.gates.qubits, op.entries, op.matrix_rows)
    steps, stages = plan.step_bounds, [*plan.sweeps["first_stage"].tolist(), len(plan.stages)]
    grids = [
        Grid(
            (tile, spread, fixed, *batch, *stages[k : k + 2], *steps[k : k + 2]),
            op.entries << spread.bit_count(),
            threads,
        )
        for k, (_, _, tile, spread, fixed) in enumerate(plan.sweeps.tolist())
    ]
    owners = np.append(plan.stage_of_step, len(plan.stages))
    return grids, np.column_stack([owners, np.arange(len(owners))])
