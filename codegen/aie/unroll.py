"""Unrolls loops, since the host steers them and each trip would be a run of the device."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from samebits.codegen.aie.outline import MOST_OPERANDS, MOST_OPS
from samebits.codegen.hosting import hosted_as, is_whole_kernel, positions_of
from samebits.codegen.unrolling import loops_of, trips_of, unroll
from samebits.ir.dialects.array import MapOp
from samebits.ir.dialects.kernel import GridOp, LoadOp, LoopOp


def _unroll(loop: LoopOp, positions: set[SSAValue]) -> None:
    """As far as its arithmetic and its loads still fit in one function."""
    body_ops, carried = list(loop.body.ops), len(loop.results)
    arithmetic = sum(isinstance(op, MapOp) and op.result not in positions for op in body_ops)
    loads = sum(isinstance(op, LoadOp) for op in body_ops)
    most = min(MOST_OPS // max(arithmetic, 1), (MOST_OPERANDS - carried) // max(loads, 1))
    if (trips := trips_of(loop)) is not None and most >= 2:
        # A power of two divides the usual counts, so that the rest needs no other function.
        unroll(loop, trips, 1 << most.bit_length() - 1 if trips > most else trips + 1)


@dataclass(frozen=True)
class Unroll(ModulePass):
    """Exact: the same ops run in the same order."""

    name = "aie-unroll"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in [inner for inner in op.walk() if isinstance(inner, GridOp)]:
            if not hosted_as(kernel, is_whole_kernel):
                for loop in loops_of(kernel):
                    _unroll(loop, positions_of(kernel))
