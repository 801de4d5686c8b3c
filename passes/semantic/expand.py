"""Composites into primitives."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from samebits.ir.builder import IRBuilder, rewrite
from samebits.ir.dialects.array import MapOp
from samebits.ir.dialects.attributes import array_type
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.primitives import is_primitive
from samebits.ir.value import Value


def _expand(op: DefinedOp, builder: IRBuilder) -> Value | None:
    if isinstance(op, MapOp):
        if is_primitive(op.fn, array_type(op.args[-1].type).dtype):
            return None
    elif op.definition.reference is not None:
        return None
    return builder.apply(op.definition, *map(builder.wrap, op.args), **op.params)


@dataclass(frozen=True)
class Expand(ModulePass):
    """Rewrites one op at a time, so a result cannot depend on what was evaluated with it."""

    name = "expand"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, _expand)
