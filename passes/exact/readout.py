"""Samples and expectations as sums and kernels that need no second copy of the state."""

from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from samebits.ir import ops
from samebits.ir.builder import IRBuilder, rewrite
from samebits.ir.composites.philox import philox
from samebits.ir.composites.weights import dot, widen
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.dialects.circuit import ExpectOp, SampleOp
from samebits.ir.formats import BAD_WEIGHT, WEIGHT_BITS
from samebits.ir.kernel_builder import BodyBuilder, index_type, map_kernel
from samebits.ir.types import BOOL, F64, I64, U32, U64, ArrayType
from samebits.ir.value import Value, call, where

# Sampling descends a tree of summed weights. Wide leaves keep it under 2% of the state.
_LEAF = 64
_BRANCHES = 8
# All Pauli strings visit a block of this many amplitudes while it is in the cache.
_BLOCK = 4096


def _weights(state: Value) -> Value:
    return call("weight", state.column(0), state.column(1))


def _checked(total: Value) -> Value:
    in_range = total.reinterpret(I64) > 0
    return total.builder.apply(ops.CHECK, total, in_range, error="range", message=BAD_WEIGHT)


def _threshold(body: BodyBuilder, stream_slot: int, shot: Value, total: Value) -> Value:
    seed, first, draw = (body.load(stream_slot, shot.like(k), U64) for k in range(3))
    number = first + shot.convert(U64)
    counter = [word.convert(U32) for word in (number, number >> 32, draw, draw.like(0))]
    low, high, _, _ = philox(counter, seed)
    return call("mulhi", low.convert(U64) | high.convert(U64) << 32, total)


def _sample(state: Value, stream: Value, shots: ArrayType, builder: IRBuilder) -> Value:
    levels, widths = [_weights(state)], list[int]()
    while not widths or levels[-1].type.size > 1:
        size = levels[-1].type.size
        widths.append(min(size, _BRANCHES if widths else _LEAF))
        levels.append(
            levels[-1].reshape(size // widths[-1], widths[-1]).reduce("add_saturating", 1)
        )
    inputs = [state, *levels[1:-1], _checked(levels[-1]), stream]

    def descend(body: BodyBuilder, shot: Value) -> None:
        def weight(level: int, index: Value) -> Value:
            if level:
                return body.load(level, index, U64)
            return call("weight", *(body.load(0, index * 2 + k, state.dtype) for k in (0, 1)))

        def step(level: int, _: Value, node: Value, left: Value, going: Value) -> list[Value]:
            here = weight(level, node)
            going = going & (left >= here)
            return [node + going.convert(node.dtype), where(going, left - here, left), going]

        node = shot.like(0)
        left = _threshold(body, len(inputs) - 1, shot, body.load(len(inputs) - 2, node, U64))
        for level in reversed(range(len(widths))):
            # The last child needs no test, which also keeps a bad total from leaving the tree.
            first = [node * widths[level], left, body.constant(True, BOOL)]
            node, left, _ = body.loop(shot.like(widths[level] - 1), first, partial(step, level))
        body.store(len(inputs), shot, node.convert(I64))

    return map_kernel(builder, shots.shape, inputs, [shots], descend)[0]


def _expect(state: Value, paulis: Value, builder: IRBuilder) -> Value:
    _checked(_weights(state).reduce("add_saturating", 0))
    size, terms = state.shape[0], paulis.shape[0]
    # With many terms, longer blocks keep the partial sums small beside the state.
    block = min(size, max(_BLOCK, 64 << terms.bit_length()))
    shape = (size // block, terms, block)
    index_dtype = index_type(2 * size)

    index = builder.iota((size,), index_dtype).view(shape, (block, 0, 1))
    flips, signs = (paulis.view(shape, (0, 2, 0), k).convert(index_dtype) for k in (0, 1))
    own = [widen(state.view(shape, (2 * block, 0, 2), k)) for k in (0, 1)]
    partner = index ^ flips
    re, im = (widen(state.gather(partner * 2 + k)) for k in (0, 1))
    # Y is i X Z, so the partner is multiplied by a power of i.
    quarter_turns = call("popcount", flips & signs) + call("popcount", partner & signs) * 2
    odd = (quarter_turns & 1).ne(0)
    product = dot(own[0], own[1], where(odd, -im, re), where(odd, re, im))
    product = call("astype", product, dtype=I64)
    product = where((quarter_turns & 2).ne(0), -product, product)
    return product.reduce("add", 2).reduce("add", 0).convert(F64) * 2.0**-WEIGHT_BITS


def _lower(op: DefinedOp, builder: IRBuilder) -> Value | None:
    if isinstance(op, SampleOp):
        return _sample(builder.wrap(op.args[0]), builder.wrap(op.args[1]), op.type, builder)
    if isinstance(op, ExpectOp):
        return _expect(builder.wrap(op.args[0]), builder.wrap(op.args[1]), builder)
    return None


@dataclass(frozen=True)
class Readout(ModulePass):
    """Exact: weights are integers, so they may be summed in any order."""

    name = "readout"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, _lower)
