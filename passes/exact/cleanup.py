"""Common subexpressions and dead code."""

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.traits import Pure

from samebits.ir.builder import replace
from samebits.ir.dialects.base import DefinedOp


@dataclass(frozen=True)
class CommonSubexpressions(ModulePass):
    """Exact: every op is a function of its operands, and constants are compared by their bits."""

    name = "cse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in list(op.walk_blocks()):
            seen: dict[Hashable, DefinedOp] = {}
            for candidate in list(block.ops):
                if isinstance(candidate, DefinedOp):
                    key = (candidate.definition, *candidate.args, *candidate.params.values())
                    first = seen.setdefault(key, candidate)
                    if first is not candidate:
                        replace(candidate, first.results)


def remove_dead_code(root: Operation | Block) -> None:
    for op in list(root.walk(reverse=True)):
        if all(result.first_use is None for result in op.results) and op.has_trait(Pure):
            Rewriter.erase_op(op)


@dataclass(frozen=True)
class DeadCode(ModulePass):
    """Exact: no result depends on what is removed. Checks stay, because they can fail."""

    name = "dce"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        remove_dead_code(op)
