"""Some of a module's ops, as a module of their own."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from samebits.ir.builder import module_of
from samebits.ir.dialects.base import DefinedOp


def excerpt(
    ops: Sequence[Operation], results: Sequence[SSAValue]
) -> tuple[ModuleOp, list[SSAValue]]:
    """The module, and the values that became its arguments. Constants are copied along."""
    block, arguments = Block(), list[SSAValue]()
    copies: dict[SSAValue, SSAValue] = {}
    for op in ops:
        for operand in op.operands:
            if operand in copies:
                continue
            if isinstance(source := operand.owner, DefinedOp) and not source.operands:
                block.add_op(source.clone(copies))
            else:
                copies[operand] = block.insert_arg(operand.type, len(arguments))
                arguments.append(operand)
        if not any(result in copies for result in op.results):
            block.add_op(op.clone(copies))
    return module_of(block, [copies[result] for result in results]), arguments
