"""
Gives the partial results of a long reduction a meaning, so that each level can be checked alone.

An aligned block is a subtree of the sum's tree, so it is the same op on a view of the operand.
"""

import math
from collections import defaultdict
from collections.abc import Iterable

from xdsl.ir import SSAValue

from samebits.ir import ops
from samebits.ir.builder import IRBuilder
from samebits.ir.dialects.array import ReduceOp
from samebits.ir.dialects.attributes import array_type
from samebits.ir.names import REDUCED, part_named
from samebits.ir.value import Value


def _level(terms: Value, fn: str, block: int) -> Value:
    """From (outer, length, inner) to (outer, blocks, inner). The last block may be short."""
    outer, length, inner = terms.shape
    whole, rest = divmod(length, block)
    row = length * inner
    sums = terms.view((outer, whole, block, inner), (row, block * inner, inner, 1)).reduce(fn, 2)
    if not rest:
        return sums
    last = terms.view((outer, rest, inner), (row, inner, 1), whole * block * inner).reduce(fn, 1)
    level, row = terms.like(0).broadcast((outer, whole + 1, inner)), (whole + 1) * inner
    level = terms.builder.apply(ops.UPDATE, level, sums, strides=(row, inner, 1), offset=0)
    return terms.builder.apply(ops.UPDATE, level, last, strides=(row, 1), offset=whole * inner)


def split_reductions(named: dict[str, SSAValue], names: Iterable[str]) -> None:
    """Adds ops for the parts among `names`, and their values to `named`."""
    levels: dict[str, dict[int, str]] = defaultdict(dict)
    for name in names:
        part = part_named(name)
        if part and part.kind == REDUCED and part.whole in named:
            op = named[part.whole].owner
            if isinstance(op, ReduceOp):
                length = array_type(op.args[0].type).shape[op.param("axis")]
                if part.block < part.length == length:
                    levels[part.whole][part.block] = name
    for whole, blocks in levels.items():
        op = named[whole].owner
        assert isinstance(op, ReduceOp)
        builder, axis, done = IRBuilder.ahead_of(op), op.param("axis"), 1
        before, (length, *after) = op.type.shape[:axis], array_type(op.args[0].type).shape[axis:]
        terms = builder.wrap(op.args[0]).reshape(math.prod(before), length, math.prod(after))
        for block, name in sorted(blocks.items()):
            terms, done = _level(terms, op.param("fn"), block // done), block
            named[name] = terms.handle
        op.operands[0] = terms.reshape(*before, terms.shape[1], *after).handle
