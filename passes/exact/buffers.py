"""Decides which kernels work in place, and copies what they must not overwrite."""

from collections.abc import Container
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass

from samebits.ir.builder import IRBuilder, functions_of
from samebits.ir.dialects.attributes import array_type, decode, encode
from samebits.ir.dialects.control import CondOp, ControlOp
from samebits.ir.dialects.kernel import UNTIED, KernelOp, MapKernelOp, RowsKernelOp, ZerosOp
from samebits.ir.kernel_builder import BodyBuilder, map_kernel
from samebits.ir.types import U8, U32
from samebits.ir.value import Value
from samebits.passes.exact.grouping import underlying

_DONATED = "kernel.donated"


def donate(function: FuncOp, arguments: tuple[int, ...]) -> None:
    """Lets the program overwrite these arguments."""
    if arguments:
        function.attributes[_DONATED] = encode(arguments)


def _copy(user: Operation, number: int) -> None:
    builder = IRBuilder.ahead_of(user)
    source = builder.wrap(user.operands[number])
    unit = U8 if source.type.nbytes % 4 else U32

    def body(inner: BodyBuilder, index: Value) -> None:
        inner.store(1, index, inner.load(0, index, unit))

    if source.type.nbytes:
        extents = (source.type.nbytes // unit.itemsize,)
        (copied,) = map_kernel(builder, extents, [source], [source.type], body)
        user.operands[number] = copied.handle


def _assign(block: Block, donated: Container[int]) -> None:
    last_users = {underlying(operand): op for op in block.ops for operand in op.operands}

    def is_ours(value: SSAValue) -> bool:
        if isinstance(value, BlockArgument):
            return value.index in donated
        return isinstance(value.owner, KernelOp | ZerosOp | ControlOp)

    def may_overwrite(op: Operation, number: int) -> bool:
        sources = [underlying(operand) for operand in op.operands]
        source = sources[number]
        return is_ours(source) and last_users.get(source) is op and sources.count(source) == 1

    for op in list(block.ops):
        if isinstance(op, CondOp):
            spare = [k - 1 for k in range(1, len(op.operands)) if may_overwrite(op, k)]
            for branch in op.blocks:
                _assign(branch, spare)
        elif isinstance(op, ControlOp):
            for number in range(op.steering, op.steering + op.carried):
                if not may_overwrite(op, number):
                    _copy(op, number)
            _assign(op.blocks[0], range(op.carried))
        if isinstance(op, KernelOp):
            for tie in op.ties:
                if tie != UNTIED and not may_overwrite(op, tie):
                    _copy(op, tie)
        if isinstance(op, MapKernelOp | RowsKernelOp):
            ties, count = list(op.ties), len(op.operands)
            in_step = op.param("in_step")
            for result in (slot - count for slot in in_step if slot >= count):
                size = array_type(op.results[result].type).nbytes
                for slot in in_step:
                    free = slot < count and slot not in ties and ties[result] == UNTIED
                    if free and array_type(op.operands[slot].type).nbytes == size:
                        ties[result] = slot if may_overwrite(op, slot) else UNTIED
            op.set_param("ties", tuple(ties))

    # Each result gets a buffer of its own, which its holder may later overwrite.
    returned: set[SSAValue] = set()
    assert block.last_op is not None
    for number, operand in enumerate(block.last_op.operands):
        if not is_ours(underlying(operand)) or underlying(operand) in returned:
            _copy(block.last_op, number)
        returned.add(underlying(operand))


@dataclass(frozen=True)
class Buffers(ModulePass):
    """Exact: a buffer is overwritten only by its last reader, and each element after its read."""

    name = "buffers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_of(op):
            donated = function.attributes.get(_DONATED)
            _assign(function.body.block, () if donated is None else decode(donated))
