"""Gives a sweep a body for a whole pair of amplitudes, whose products are one call of a model."""

from xdsl.ir import Block, SSAValue

from samebits.codegen.coreml.arithmetic import Arithmetic, narrow_factors
from samebits.codegen.coreml.models import Models
from samebits.codegen.coreml.sums import split_block
from samebits.codegen.listings import listed_kernel
from samebits.codegen.unrolling import inline
from samebits.ir.builder import IRBuilder, new_block
from samebits.ir.dialects.array import ConstantOp, MapOp
from samebits.ir.dialects.attributes import dtype_of
from samebits.ir.dialects.kernel import GridOp, SweepOp
from samebits.ir.errors import UnsupportedError
from samebits.ir.kernel_builder import BodyBuilder, map_kernel
from samebits.ir.types import BOOLS, I32, I64, INTEGERS, ArrayType
from samebits.ir.value import Value
from samebits.passes.exact.cleanup import remove_dead_code
from samebits.passes.exact.simplify import known
from samebits.passes.exact.specialize import ROW_WORDS

# The body that a sweep gains. From two amplitudes and eight words, it yields both new amplitudes.
PAIR = "pair"
_AMPLITUDE_WORDS = 4


def _gather_products(pair: Block, models: Models) -> None:
    """All products of a word, or a constant, with a part of an amplitude become one matmul."""
    parts = pair.args[:_AMPLITUDE_WORDS]
    assert pair.first_op is not None
    builder = IRBuilder.ahead_of(pair.first_op)
    words: list[SSAValue] = [*pair.args[_AMPLITUDE_WORDS:]]
    found: dict[MapOp, tuple[int, int]] = {}
    for op in list(pair.ops):
        if isinstance(op, MapOp) and (factors := narrow_factors(builder.wrap(op.result))):
            for word, part in (factors, factors[::-1]):
                is_constant = isinstance(word.handle.owner, ConstantOp)
                if part.handle in parts and (word.handle in words or is_constant):
                    handle = builder.constant(known(word), word.dtype) if is_constant else word
                    words += [handle.handle] * (handle.handle not in words)
                    found[op] = words.index(handle.handle), parts.index(part.handle)
    if not found:
        return
    used = sorted({word for word, _ in found.values()})
    pairs = [k for word, part in found.values() for k in (used.index(word), len(used) + part)]
    operands = [*map(builder.wrap, (*(words[k] for k in used), *parts))]
    dtypes = [op.type.dtype for op in found]
    for op, product in zip(
        found, Arithmetic(builder, models).calls("gate", operands, dtypes, pairs)
    ):
        op.result.replace_all_uses_with(product.handle)


def split_sweep(sweep: SweepOp, models: Models) -> None:
    row = sweep.bodies["row"]
    is_whole = all(dtype_of(x) in INTEGERS | BOOLS for op in row.walk() for x in op.results)
    if sweep.state.dtype != I32 or len(sweep.written) > 1 or not is_whole:
        raise UnsupportedError("coreml runs only q30 circuits, in integers", where=sweep.place)
    pair = BodyBuilder([I32] * 12, sweep.location)
    a, b, words = pair.args[:2], pair.args[2:4], pair.args[4:]
    new = [
        part.convert(I64)
        for own, other, order in zip((a, b), (b, a), ROW_WORDS)
        for part in pair.replay(row, [*own, *other, *(words[k] for k in order)])
    ]
    sweep.add_region(pair.finish(new))
    sweep.set_param("bodies", (*sweep.param("bodies"), PAIR))
    _gather_products(pair.block, models)
    remove_dead_code(pair.block)
    others = {op.result for op in pair.block.ops if isinstance(op, MapOp) and op.fn != "mul"}
    split_block(pair.block, models, others)
    remove_dead_code(pair.block)


def pair_listing(sweep: SweepOp) -> str:
    """From int32 (pairs, 4) and a gate's eight words, the new pairs as int64."""
    builder = IRBuilder(new_block([ArrayType((4,), I32)] * 2))

    def body(inner: BodyBuilder, point: Value) -> None:
        places = [point * 4 + k for k in range(4)]
        loads = [inner.load(0, place, I32) for place in places]
        loads += [inner.load(1, point.like(k), I32) for k in range(8)]
        for place, new in zip(places, inline(inner, sweep.bodies[PAIR], loads)):
            inner.store(2, place, new)

    inputs = [*map(builder.wrap, builder.block.args)]
    kernel = map_kernel(builder, (1,), inputs, [ArrayType((4,), I64)], body)[0].handle.owner
    assert isinstance(kernel, GridOp)
    return listed_kernel(kernel)[0]
