"""Leaves only loops that repeat their body: each becomes one kernel, or moves its rows itself."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from samebits.ir import control
from samebits.ir.builder import IRBuilder, functions_of, new_block, replace
from samebits.ir.dialects.array import ConstantOp
from samebits.ir.dialects.attributes import array_type
from samebits.ir.dialects.control import LoopOp, ScanOp, blocks_within, handed_on
from samebits.ir.kernel_builder import BodyBuilder, index_type, map_kernel, zeros
from samebits.ir.types import I64, U8, U32
from samebits.ir.value import Value
from samebits.passes.exact.loop_kernels import fuse_loop


def _with_fixed_count(op: LoopOp, trips: int) -> ScanOp:
    builder = IRBuilder.ahead_of(op)
    new = ScanOp.make(
        op.args[1:],
        [array_type(kind) for kind in op.result_types],
        [op.detach_region(0)],
        carried=len(op.results),
        sliced=0,
        length=max(trips, 0),
        reverse=0,
    )
    builder.insert(new)
    replace(op, new.results)
    return new


def _row(x: Value, number: Value, builder: IRBuilder) -> Value:
    index, row = index_type(x.type.size), x.type._replace(shape=x.shape[1:])
    if not row.size:
        return zeros(builder, row)
    return x.gather(builder.iota(row.shape, index) + number.convert(index) * row.size)


def _with_row(stack: Value, number: Value, row: Value, builder: IRBuilder) -> Value:
    unit = U8 if row.type.nbytes % 4 else U32
    units = row.type.nbytes // unit.itemsize

    def body(inner: BodyBuilder, at: Value, stride: Value) -> None:
        start = inner.load(1, at.like(0), I64).convert(at.dtype) * stride
        inner.store(3, start + at, inner.load(2, at, unit))

    if not units:
        return stack
    inputs, index = [stack, number, row], index_type(stack.type.nbytes // unit.itemsize)
    return map_kernel(
        builder, (units,), inputs, [stack.type], body, scalars=(units,), ties=(0,), index=index
    )[0]


def _move_rows(op: ScanOp) -> list[Value]:
    """The stacks and the number of the row become carried values."""
    outer, (old,) = IRBuilder.ahead_of(op), op.blocks
    carried, length = op.carried, op.param("length")
    operands = [outer.wrap(operand) for operand in op.args]
    stacks = [zeros(outer, array_type(kind)) for kind in op.result_types[carried:]]
    if not length:
        return operands[:carried] + stacks
    first, step = (length - 1, -1) if op.param("reverse") else (0, 1)
    added = [outer.constant(first, I64), *stacks]

    inner = IRBuilder(new_block([value.type for value in added + operands]), loc=op.location)
    number, *arguments = map(inner.wrap, inner.block.args)
    stacks, arguments = arguments[: len(stacks)], arguments[len(stacks) :]
    for k in range(carried, carried + op.param("sliced")):
        arguments[k] = _row(arguments[k], number, inner)
    Rewriter.inline_block(
        old, InsertPoint.at_end(inner.block), [value.handle for value in arguments]
    )
    results = [inner.wrap(value) for value in handed_on(inner.block)]
    assert inner.block.last_op is not None
    Rewriter.erase_op(inner.block.last_op)
    stacks = [_with_row(stack, number, row, inner) for stack, row in zip(stacks, results[carried:])]

    body = inner.close([number + step, *stacks, *results[:carried]])
    params = {"carried": len(added) + carried, "sliced": 0, "length": length, "reverse": 0}
    last = outer.control(control.SCAN, added + operands, [body], **params)
    return last[len(added) :] + last[1 : len(added)]


def _lower(op: LoopOp | ScanOp) -> None:
    if isinstance(op, LoopOp) and isinstance(count := op.args[0].owner, ConstantOp):
        op = _with_fixed_count(op, int(count.value))
    results = fuse_loop(op)
    if results is None and isinstance(op, ScanOp) and not op.is_plain:
        results = _move_rows(op)
    if results is not None:
        replace(op, [result.handle for result in results])


@dataclass(frozen=True)
class Loops(ModulePass):
    """
    Exact: each element meets the same ops in the same order. A loop becomes one kernel only if no
    element of its state reads another, so that each may take all its trips by itself.
    """

    name = "loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_of(op):
            for block in blocks_within(function.body.block):
                for inner in list(block.ops):
                    if isinstance(inner, LoopOp | ScanOp):
                        _lower(inner)
