"""Verifies a module, including the order of its values, which xDSL leaves unchecked."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsolatedFromAbove
from xdsl.utils.exceptions import DiagnosticException


def _undefined_use(parent: Operation, outer: set[SSAValue]) -> str | None:
    for block in (block for region in parent.regions for block in region.blocks):
        defined = {*block.args} if parent.has_trait(IsolatedFromAbove) else {*outer, *block.args}
        for op in block.ops:
            for number, operand in enumerate(op.operands):
                if operand not in defined:
                    return f"operand {number} of {op.name} is not defined before it, in its scope"
            if op.regions and (problem := _undefined_use(op, defined)):
                return problem
            defined.update(op.results)
    return None


def verify(module: ModuleOp) -> str | None:
    """What is wrong with the module, if anything."""
    if problem := _undefined_use(module, set()):
        return problem
    try:
        module.verify()
    except (DiagnosticException, ValueError) as error:
        return str(error).strip().splitlines()[0]
    return None
