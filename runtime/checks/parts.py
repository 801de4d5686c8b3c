"""
Gives the partial results of long sums a meaning, so that each level can be checked alone.

An aligned block is a subtree of the sum's tree, so it is the same op on a view of the operand.
"""

import math
from collections import defaultdict
from collections.abc import Iterable

from xdsl.ir import Block, Operation, SSAValue

from samebits.ir import ops
from samebits.ir.builder import IRBuilder, replace
from samebits.ir.dialects.array import ReduceOp
from samebits.ir.dialects.attributes import array_type
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.dialects.circuit import ExpectOp, SampleOp
from samebits.ir.names import EXPECTED, REDUCED, WEIGHED, part_named
from samebits.ir.value import Value
from samebits.runtime.checks import readouts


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


def _split_reduction(op: ReduceOp, blocks: list[int]) -> list[Value]:
    builder, axis, levels = IRBuilder.ahead_of(op), op.param("axis"), []
    before, (length, *after) = op.type.shape[:axis], array_type(op.args[0].type).shape[axis:]
    terms = builder.wrap(op.args[0]).reshape(math.prod(before), length, math.prod(after))
    for smaller, block in zip([1, *blocks], blocks):
        levels.append(terms := _level(terms, op.param("fn"), block // smaller))
    op.operands[0] = terms.reshape(*before, terms.shape[1], *after).handle
    return levels


def _split(
    op: Operation | Block, kind: str, blocks: list[int], length: int
) -> tuple[Value | None, list[Value]]:
    """What takes the op's place, if anything does, and the partial results for each block."""
    if not isinstance(op, ReduceOp | SampleOp | ExpectOp):
        return None, []
    first, *others = map(IRBuilder.ahead_of(op).wrap, op.args)
    if isinstance(op, ReduceOp):
        fits = kind == REDUCED and blocks[-1] < length == first.shape[op.param("axis")]
        return None, _split_reduction(op, blocks) if fits else []
    if isinstance(op, SampleOp) and kind == WEIGHED and length == first.shape[-2]:
        return readouts.sample(first, others[0], op.type.shape[-1], sorted({*blocks, length}))
    if isinstance(op, ExpectOp) and kind == EXPECTED and length == first.shape[-2]:
        result, sums = readouts.expect(first, others[0], blocks[0])
        return result, [sums]
    return None, []


def split_sums(named: dict[str, SSAValue], names: Iterable[str]) -> None:
    """Adds ops for the parts among `names`, and their values to `named`."""
    parts: dict[tuple[str, str, int], dict[int, str]] = defaultdict(dict)
    for name in names:
        if (part := part_named(name)) and part.whole in named:
            parts[part.whole, part.kind, part.length][part.block] = name
    for (whole, kind, length), names_by_block in parts.items():
        op, blocks = named[whole].owner, sorted(names_by_block)
        result, levels = _split(op, kind, blocks, length)
        named.update((names_by_block[block], level.handle) for block, level in zip(blocks, levels))
        if result is not None and isinstance(op, DefinedOp):
            named[whole] = result.reshape(*op.type.shape).handle
            replace(op, [named[whole]])
