"""Unrolls loops, since the host steers them and each trip would be a run of the device."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from samebits.codegen.aie.outline import MOST_OPERANDS, MOST_OPS
from samebits.codegen.hosting import hosted_as, is_whole_kernel, positions_of
from samebits.ir.builder import IRBuilder, replace
from samebits.ir.dialects.array import MapOp
from samebits.ir.dialects.kernel import GridOp, LoadOp, LoopOp, yielded
from samebits.ir.kernel_builder import BodyBuilder
from samebits.ir.value import Value
from samebits.passes.exact.simplify import known


def _trip(
    builder: IRBuilder, loop: LoopOp, counter: Value, carried: Sequence[Value]
) -> list[Value]:
    values: dict[SSAValue, SSAValue] = {
        arg: value.handle for arg, value in zip(loop.body.args, (counter, *carried))
    }
    for op in list(loop.body.ops)[:-1]:
        builder.insert(op.clone(values))
    return [builder.wrap(values.get(value, value)) for value in yielded(loop.body)]


def _unroll(loop: LoopOp, positions: set[SSAValue]) -> None:
    """As far as its arithmetic and its loads still fit in one function."""
    builder = IRBuilder.ahead_of(loop)
    count, *carried = map(builder.wrap, loop.args)
    body_ops = list(loop.body.ops)
    arithmetic = sum(isinstance(op, MapOp) and op.result not in positions for op in body_ops)
    loads = sum(isinstance(op, LoadOp) for op in body_ops)
    most = min(MOST_OPS // max(arithmetic, 1), (MOST_OPERANDS - len(carried)) // max(loads, 1))
    if (trips := known(count)) is None or most < 2 or any(op.regions for op in body_ops):
        return
    # A power of two divides the usual counts, so that no other function is needed for the rest.
    factor = 1 << most.bit_length() - 1
    rounds = int(trips) // factor if trips > most else 0
    if rounds:
        operands = [count.like(rounds), *carried]
        body = BodyBuilder([value.dtype for value in operands], loop.location)
        counter, *passed = body.args
        for offset in range(factor):
            passed = _trip(body, loop, counter * factor + offset, passed)
        handles, types = [x.handle for x in operands], [x.type for x in carried]
        carried = builder.insert(LoopOp.make(handles, types, [body.finish(passed)]))
    for trip in range(rounds * factor, int(trips)):
        carried = _trip(builder, loop, count.like(trip), carried)
    replace(loop, [value.handle for value in carried])


@dataclass(frozen=True)
class Unroll(ModulePass):
    """Exact: the same ops run in the same order."""

    name = "aie-unroll"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in [inner for inner in op.walk() if isinstance(inner, GridOp)]:
            if not hosted_as(kernel, is_whole_kernel):
                # Inner loops come first.
                for loop in [x for x in kernel.walk(region_first=True) if isinstance(x, LoopOp)]:
                    _unroll(loop, positions_of(kernel))
