"""Samples and expectations in plain array ops, over the partial sums that their kernels store."""

import math

from samebits.ir import ops
from samebits.ir.composites.philox import philox
from samebits.ir.composites.weights import dot, widen
from samebits.ir.formats import WEIGHT_BITS
from samebits.ir.types import F64, I64, U32, U64
from samebits.ir.value import Value, call, where


def sample(state: Value, stream: Value, shots: int, blocks: list[int]) -> tuple[Value, list[Value]]:
    """The outcomes, and the weights summed in blocks of each size. The last is a whole state."""
    builder, entries = state.builder, math.prod(state.shape[:-2])
    levels = [call("weight", state.column(0), state.column(1))]
    widths = [block // smaller for smaller, block in zip([1, *blocks], blocks)]
    for width in widths:
        terms = levels[-1].reshape(levels[-1].type.size // width, width)
        levels.append(terms.reduce("add_saturating", 1))

    shape, each = (entries, shots), 3 * (stream.type.size > 3)
    seed, first, draw = (stream.view(shape, (each, 0), k) for k in range(3))
    number = first + builder.iota((shots,)).broadcast(shape).convert(U64)
    counter = [word.convert(U32) for word in (number, number >> 32, draw, draw.like(0))]
    low, high, _, _ = (word.convert(U64) for word in philox(counter, seed))
    left = call("mulhi", low | high << 32, levels[-1].view(shape, (1, 0)))
    node = builder.iota((entries,)).view(shape, (1, 0))
    for level, width in zip(levels[-2::-1], widths[::-1]):
        wide = (*shape, width)
        children = node.view(wide, (shots, 1, 0)) * width + builder.iota((width,)).broadcast(wide)
        weights = level.gather(children)
        running = builder.apply(ops.SCAN, weights, fn="add", axis=2)
        passed = running <= left.view(wide, (shots, 1, 0))
        left = left - where(passed, weights, 0).reduce("add", 2)
        node = node * width + passed.convert(I64).reduce("add", 2)
    return node & state.shape[-2] - 1, levels[1:]


def expect(state: Value, paulis: Value, block: int) -> tuple[Value, Value]:
    """The expectations, and their integer sums by entry, block and string."""
    amplitudes, entries = state.shape[-2], math.prod(state.shape[:-2])
    shape = (entries, amplitudes // block, paulis.shape[0], block)
    index = state.builder.iota((entries * amplitudes,)).view(shape, (amplitudes, block, 0, 1))
    flips, signs = (paulis.view(shape, (0, 0, 2, 0), k) for k in (0, 1))
    own, (re, im) = (
        [widen(state.gather(at * 2 + k)) for k in (0, 1)] for at in (index, index ^ flips)
    )
    # Y is i X Z, so the partner is multiplied by a power of i.
    turns = call("popcount", flips & signs) + call("popcount", (index ^ flips) & signs) * 2
    odd = (turns & 1).ne(0)
    product = call(
        "astype", dot(own[0], own[1], where(odd, -im, re), where(odd, re, im)), dtype=I64
    )
    sums = where((turns & 2).ne(0), -product, product).reduce("add", 3)
    return sums.reduce("add", 1).convert(F64) * 2.0**-WEIGHT_BITS, sums
