"""Samples and expectations as sums and kernels that need no second copy of the state."""

import math
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from samebits.ir import ops
from samebits.ir.builder import IRBuilder, rewrite
from samebits.ir.composites.philox import philox
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.dialects.circuit import ExpectOp, PauliSumOp, SampleOp
from samebits.ir.formats import BAD_WEIGHT, WEIGHT_BITS
from samebits.ir.kernel_builder import BodyBuilder, map_kernel
from samebits.ir.names import EXPECTED, WEIGHED, name_part
from samebits.ir.types import BOOL, F64, I64, U32, U64
from samebits.ir.value import Value, call, where
from samebits.passes.exact import paulis

# Sampling descends a tree of summed weights. Wide leaves keep it under 2% of the state.
_LEAF = 64
_BRANCHES = 8


def _weights(state: Value) -> Value:
    return call("weight", state.column(0), state.column(1))


def _checked(total: Value) -> Value:
    in_range = total.reinterpret(I64) > 0
    return total.builder.apply(ops.CHECK, total, in_range, error="range", message=BAD_WEIGHT)


def check_weight(state: Value) -> None:
    _checked(_weights(state).reduce("add_saturating", len(state.shape) - 2))


def _threshold(body: BodyBuilder, slot: int, stream: Value, shot: Value, total: Value) -> Value:
    seed, first, draw = (body.load(slot, stream * 3 + k, U64) for k in range(3))
    number = first + shot.convert(U64)
    counter = [word.convert(U32) for word in (number, number >> 32, draw, draw.like(0))]
    low, high, _, _ = philox(counter, seed)
    return call("mulhi", low.convert(U64) | high.convert(U64) << 32, total)


def _sample(state: Value, stream: Value, op: SampleOp, builder: IRBuilder) -> Value:
    """A batch is a forest: each level has the nodes of one entry after another."""
    entries, shots = math.prod(state.shape[:-2]), op.type
    levels, widths = [_weights(state)], list[int]()
    while not widths or levels[-1].type.size > entries:
        size = levels[-1].type.size
        widths.append(min(size // entries, _BRANCHES if widths else _LEAF))
        levels.append(
            levels[-1].reshape(size // widths[-1], widths[-1]).reduce("add_saturating", 1)
        )
        name_part(levels[-1].handle, op.result, WEIGHED, math.prod(widths), state.shape[-2])
    inputs = [state, *levels[1:-1], _checked(levels[-1]), stream]

    def descend(body: BodyBuilder, point: Value, each: Value | None = None) -> None:
        def weight(level: int, index: Value) -> Value:
            if level:
                return body.load(level, index, U64)
            return call("weight", *(body.load(0, index * 2 + k, state.dtype) for k in (0, 1)))

        def step(level: int, _: Value, node: Value, left: Value, going: Value) -> list[Value]:
            here = weight(level, node)
            going = going & (left >= here)
            return [node + going.convert(node.dtype), where(going, left - here, left), going]

        node, shot = point.like(0), point
        if each is not None:
            node, shot = call("quot", point, each), call("rem", point, each)
        own_stream = node if len(stream.shape) > 1 else point.like(0)
        total = body.load(len(inputs) - 2, node, U64)
        left = _threshold(body, len(inputs) - 1, own_stream, shot, total)
        for level in reversed(range(len(widths))):
            # The last child needs no test, which also keeps a bad total from leaving the tree.
            first = [node * widths[level], left, body.constant(True, BOOL)]
            node, left, _ = body.loop(point.like(widths[level] - 1), first, partial(step, level))
        outcome = node if each is None else node & state.shape[-2] - 1
        body.store(len(inputs), point, outcome.convert(I64))

    scalars = shots.shape[-1:] if entries > 1 else ()
    return map_kernel(builder, (shots.size,), inputs, [shots], descend, scalars=scalars)[0]


def _lower(op: DefinedOp, builder: IRBuilder) -> Value | None:
    if not isinstance(op, SampleOp | ExpectOp | PauliSumOp):
        return None
    state, *others = map(builder.wrap, op.args)
    if isinstance(op, SampleOp):
        return _sample(state, others[0], op, builder)
    if isinstance(op, PauliSumOp):
        return paulis.weighted_sum(builder, state, *others)
    check_weight(state)
    sums, amplitudes = paulis.block_sums(builder, state, others[0]), state.shape[-2]
    name_part(sums.handle, op.result, EXPECTED, amplitudes // sums.shape[1], amplitudes)
    totals = sums.reduce("add", 1)
    return totals.reshape(*op.type.shape).convert(F64) * 2.0**-WEIGHT_BITS


@dataclass(frozen=True)
class Readout(ModulePass):
    """Exact: weights are integers, so they may be summed in any order."""

    name = "readout"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, _lower)
