"""Turns an array kernel's arithmetic into calls, with as many terms in each as a model takes."""

from collections.abc import Sequence

from xdsl.ir import Block, SSAValue
from xdsl.rewriter import Rewriter

from samebits.codegen.coreml.arithmetic import Arithmetic, narrow_factors
from samebits.codegen.coreml.models import Models
from samebits.codegen.hosting import positions_of
from samebits.codegen.unrolling import loops_of, trips_of, unroll
from samebits.ir.builder import IRBuilder, replace
from samebits.ir.dialects.array import MapOp
from samebits.ir.dialects.kernel import GridOp, LoopOp, ReduceKernelOp, yielded
from samebits.ir.value import Value
from samebits.passes.exact.cleanup import remove_dead_code
from samebits.passes.exact.simplify import made_by

# In radix 32, a digit is at most 16. So these many digits, or products of two, reach 2048.
LONGEST_SUM, DOT_TERMS = 128, 8
# The terms of a sum that a loop makes.
_LOOP_TERMS = 16
# Fewer terms than this are added one at a time.
_FEWEST_TERMS = 4


def _terms_at_once(loop: LoopOp) -> int:
    """How many trips fill one model, if all that the loop does is to add to what it carries."""
    wrap, counts = IRBuilder(loop.body).wrap, set()
    for carried, result in zip(loop.body.args[1:], yielded(loop.body)):
        terms = made_by(wrap(result), "add") or []
        if len(others := [term for term in terms if term.handle is not carried]) != 1:
            return 1
        counts.add(DOT_TERMS if made_by(others[0], "mul") else _LOOP_TERMS)
    return min(counts, default=1)


def _owned(value: Value, fn: str, block: Block) -> list[Value] | None:
    """Its operands, if `fn` makes it in this block for one use."""
    op = value.handle.owner
    is_owned = isinstance(op, MapOp) and op.parent is block and value.handle.has_one_use()
    return made_by(value, fn) if is_owned else None


def _sum(op: MapOp, arithmetic: Arithmetic) -> Value:
    """A whole tree of additions, with the products among its leaves."""
    assert op.parent is not None
    waiting, terms, products = [*map(arithmetic.builder.wrap, op.args)], [], []
    while waiting:
        term = waiting.pop()
        if parts := _owned(term, "add", op.parent):
            waiting += parts
        elif _owned(term, "mul", op.parent) and (factors := narrow_factors(term)):
            products.append(factors)
        else:
            terms.append(term)
    dtype = op.type.dtype
    while len(products) >= _FEWEST_TERMS:
        some, products = products[:DOT_TERMS], products[DOT_TERMS:]
        sides = [x for side in zip(*some) for x in _padded(side, DOT_TERMS)]
        terms.append(arithmetic.call("dot", sides, dtype))
    terms += [arithmetic.call("product", factors, dtype) for factors in products]
    while len(terms) >= _FEWEST_TERMS:
        some_terms, terms = _padded(terms[:_LOOP_TERMS], _LOOP_TERMS), terms[_LOOP_TERMS:]
        terms.append(arithmetic.call("sum", some_terms, dtype))
    return arithmetic.total(terms)


def _padded(values: Sequence[Value], count: int) -> list[Value]:
    return [*values, *[values[0].like(0)] * (count - len(values))]


def split_block(block: Block, models: Models, positions: set[SSAValue]) -> None:
    """Users come first, so that a sum takes in its terms before they become calls."""
    for op in reversed(list(block.ops)):
        if isinstance(op, MapOp) and op.result.first_use is None:
            Rewriter.erase_op(op)
        elif isinstance(op, MapOp) and op.result not in positions:
            arithmetic = Arithmetic(IRBuilder.ahead_of(op), models)
            new = _sum(op, arithmetic) if op.fn == "add" else arithmetic.primitive(op)
            if new is not None:
                replace(op, [new.handle])


def _adds(combiner: Block) -> bool:
    op = yielded(combiner)[0].owner
    return isinstance(op, MapOp) and op.fn == "add" and set(op.args) == set(combiner.args)


def split_kernel(kernel: GridOp, models: Models) -> None:
    regions = kernel.regions
    if isinstance(kernel, ReduceKernelOp) and _adds(regions[1].block):
        kernel.set_param("callee", models.name("sum", kernel.param("block")))
        regions = regions[:1]
    for loop in loops_of(kernel):
        if (trips := trips_of(loop)) is not None and (factor := _terms_at_once(loop)) > 1:
            unroll(loop, trips, factor)
    positions = positions_of(kernel)
    for region in regions:
        for block in list(region.block.walk_blocks()):
            split_block(block, models, positions)
        remove_dead_code(region.block)
