"""Array ops into kernels."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from samebits.ir.builder import IRBuilder, functions_of
from samebits.ir.dialects import array, kernel
from samebits.ir.dialects.attributes import array_type
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.dialects.control import blocks_within
from samebits.ir.kernel_builder import zeros
from samebits.passes.exact.frames import Frame
from samebits.passes.exact.grouping import Group, Grouping, is_alias, underlying
from samebits.passes.exact.indexing import Index
from samebits.passes.exact.reductions import reduction_kernels
from samebits.passes.exact.rows import Rows, merge_rows, rows_kernel
from samebits.passes.hints import Hints


def _map(group: Group) -> list[SSAValue]:
    built = Frame(group, (group.domain.size,), lambda index: index)
    built.visit(built.point[0], 0, None)
    in_step = built.in_step(built.point[0])
    return built.finish(kernel.MapKernelOp, [], [built.body.finish()], in_step=in_step)


def _update(group: Group) -> list[SSAValue]:
    base, values = group.root.args

    def destination(index: Index) -> Index:
        return index.through(group.domain.shape, **group.root.params)

    def locate(index: Index) -> Index:
        destination(index)
        return index

    built = Frame(group, (group.domain.size,), locate, tied=base)
    parts = built.visit(built.point[0], 1, values)
    built.store(0, destination(built.point[0]), parts)
    ties = (0, *(kernel.UNTIED for _ in group.stored))
    regions = [built.body.finish()]
    return built.finish(kernel.MapKernelOp, [group.root.type], regions, ties=ties, in_step=())


def _fuse(block: Block, hints: Hints) -> None:
    originals = [op for op in block.ops if isinstance(op, DefinedOp)]
    replacements: dict[SSAValue, SSAValue] = {}
    for group in merge_rows(Grouping(block), hints.longest_row):
        if isinstance(group, Rows):
            replacements.update(rows_kernel(group))
        elif isinstance(group.root, array.ReduceOp):
            results = reduction_kernels(group, hints)
            replacements.update(zip([group.root.result, *group.stored], results))
        elif isinstance(group.root, array.UpdateOp):
            replacements.update(zip([group.root.result, *group.stored], _update(group)))
        else:
            replacements.update(zip(group.stored, _map(group)))

    for op in reversed(originals):
        if is_alias(op):
            op.args[0].name_hint = op.args[0].name_hint or op.result.name_hint
    for old, stored in replacements.items():
        stored.name_hint = old.name_hint
    for op in originals:
        if op.type.size == 0:
            replacements[op.result] = zeros(IRBuilder.ahead_of(op), op.type).handle
    # A stored value may now appear later than its reshapes did, so each is made again at its use.
    for user in list(block.ops):
        if not isinstance(user, DefinedOp):
            builder = IRBuilder.ahead_of(user)
            for number, operand in enumerate(user.operands):
                old = operand if operand in replacements else underlying(operand)
                new = builder.wrap(replacements.get(old, old))
                user.operands[number] = new.reshape(*array_type(operand.type).shape).handle
    for op in reversed(originals):
        if op.result.first_use is None:
            Rewriter.erase_op(op)


@dataclass(frozen=True)
class Fuse(ModulePass):
    """
    Exact: each element is computed by the same ops, whether or not it passes through memory.

    A reduction is cut into aligned blocks of a power of two, which are subtrees of its tree.
    """

    name = "fuse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_of(op):
            for block in blocks_within(function.body.block):
                _fuse(block, Hints.of(op))
