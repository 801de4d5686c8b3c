"""Unrolls a kernel's loops. That is exact, since the same ops run in the same order."""

from collections.abc import Sequence

from xdsl.ir import Block, SSAValue

from samebits.ir.builder import IRBuilder, replace
from samebits.ir.dialects.kernel import GridOp, LoopOp, yielded
from samebits.ir.kernel_builder import BodyBuilder
from samebits.ir.value import Value
from samebits.passes.exact.simplify import known


def inline(builder: IRBuilder, body: Block, arguments: Sequence[Value]) -> list[Value]:
    """Copies a body's ops, which may use values from outside it, and gives what it yields."""
    values: dict[SSAValue, SSAValue] = dict(zip(body.args, (x.handle for x in arguments)))
    for op in list(body.ops)[:-1]:
        builder.insert(op.clone(values))
    return [builder.wrap(values.get(value, value)) for value in yielded(body)]


def loops_of(kernel: GridOp) -> list[LoopOp]:
    """Inner loops come first."""
    return [op for op in kernel.walk(region_first=True) if isinstance(op, LoopOp)]


def trips_of(loop: LoopOp) -> int | None:
    """None if it cannot be unrolled: its count is no constant, or it holds another loop."""
    count = known(IRBuilder.ahead_of(loop).wrap(loop.args[0]))
    return None if count is None or any(op.regions for op in loop.body.ops) else max(int(count), 0)


def unroll(loop: LoopOp, trips: int, factor: int) -> None:
    """A new loop makes `factor` trips at a time, and those that are left follow it."""
    builder = IRBuilder.ahead_of(loop)
    count, *carried = map(builder.wrap, loop.args)
    if rounds := trips // factor:
        operands = [count.like(rounds), *carried]
        body = BodyBuilder([value.dtype for value in operands], loop.location)
        counter, *passed = body.args
        for offset in range(factor):
            passed = inline(body, loop.body, [counter * factor + offset, *passed])
        handles, types = [x.handle for x in operands], [x.type for x in carried]
        carried = builder.insert(LoopOp.make(handles, types, [body.finish(passed)]))
    for trip in range(rounds * factor, trips):
        carried = inline(builder, loop.body, [count.like(trip), *carried])
    replace(loop, [value.handle for value in carried])
