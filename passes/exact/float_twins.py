"""
Gives a q30 row a twin that multiplies in float64, so that a kernel can keep two pipes busy.

A twin takes and yields int32 like its row. Each product is one fma into an accumulator near
1.5 * 2^52, and the result is the low half of that accumulator's bits. That is exact but for ties,
and as `float_products` shows, amplitudes that are smaller than the words' reach never tie.
"""

from functools import partial, reduce

from xdsl.ir import Block

from samebits.ir.builder import IRBuilder
from samebits.ir.composites.floats import ROUNDER
from samebits.ir.dialects.attributes import dtype_of
from samebits.ir.dialects.kernel import yielded
from samebits.ir.formats import FRACTION_BITS
from samebits.ir.kernel_builder import BodyBuilder
from samebits.ir.types import F64, I32, U32, U64
from samebits.ir.value import Value, call, fma, where
from samebits.passes.exact.float_products import (
    NoMatch,
    Term,
    operands_of,
    scaled,
    terms_of,
)


def _reach(word: Value) -> Value:
    fraction = word & (1 << FRACTION_BITS) - 1
    lowest = call("maximum", fraction & -fraction, 1).reinterpret(U32)
    return where(fraction.eq(0), 1 << 31, call("quot", 1 << FRACTION_BITS - 1, lowest))


def _sum(terms: list[Term], args: list[Value]) -> Value:
    total = args[0].builder.constant(ROUNDER, F64)
    for sign, value, place in terms:
        if place is None:
            raise NoMatch
        word = scaled(args[place])
        total = fma(word if sign > 0 else -word, args[value].convert(F64), total)
    return total.reinterpret(U64).convert(U32).reinterpret(I32)


def twin_of(block: Block) -> Block | None:
    """
    It yields a third value, of the words alone: the reach, which every |word| of both amplitudes
    must be below. None for a row without products, or one that a pass has altered.
    """
    reader, row = IRBuilder(block), BodyBuilder([I32] * 8)
    if any(dtype_of(arg) != I32 for arg in block.args):
        return None
    try:
        wide = [operands_of(reader.wrap(part), "convert")[0] for part in yielded(block)]
        parts = [terms_of(part, 1) for part in wide]
        sums = [_sum(terms, row.args) for terms in parts]
    except NoMatch:
        return None
    places = sorted({term.word for terms in parts for term in terms if term.word is not None})
    reaches = [_reach(row.args[place]) for place in places]
    return row.finish([*sums, reduce(partial(call, "minimum"), reaches)]).block if places else None
