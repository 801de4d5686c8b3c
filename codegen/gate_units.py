"""
The emitter for a device whose driver walks a plan's steps itself (see `drivers/gate_units.py`).

A unit of gates is a header and then a line for each kernel: its name, "sweep" or "checked", and
what the backend calls the gates' arithmetic. All other kernels are listings.
"""

from collections.abc import Callable, Sequence

from samebits.codegen.kernels import NAME, Grid, SweepCode
from samebits.codegen.listings import listed_kernel, listed_unit
from samebits.codegen.sweep_plans import grids_by_steps
from samebits.ir.dialects.kernel import GridOp, SweepOp


class GateEmitter:
    def __init__(self, header: str, arithmetic_of: Callable[[SweepOp], str]):
        self._header, self._arithmetic_of = header, arithmetic_of
        self._arithmetic = ""
        self._batch: tuple[int, ...] = ()

    def grid_kernel(self, op: GridOp) -> tuple[str, Grid]:
        if op.parent_op() is not None:
            return listed_kernel(op)
        # Only the last sweep's kernel for one checked gate is in no module.
        scalars = (*self._batch, *op.scalars[-3:])
        return f"{NAME} checked {self._arithmetic}", Grid(scalars, groups=1)

    def sweep_kernel(self, op: SweepOp) -> SweepCode:
        plan, self._arithmetic = op.plan, self._arithmetic_of(op)
        self._batch = plan.gates.qubits, op.entries, op.matrix_rows
        grids, marks = grids_by_steps(op)
        return SweepCode(f"{NAME} sweep {self._arithmetic}", plan.steps.tobytes(), grids, marks)

    def unit(self, kernels: Sequence[str]) -> str:
        if kernels[0].startswith("{"):
            return listed_unit(kernels)
        return self._header + "".join(f"{kernel}\n" for kernel in kernels)
