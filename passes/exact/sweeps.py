"""Circuits into `kernel.sweep`. The kernels' gate arithmetic is written here, and only here."""

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Region
from xdsl.passes import ModulePass

from samebits.ir import ops
from samebits.ir.builder import IRBuilder, rewrite
from samebits.ir.composites.weights import dot, widen
from samebits.ir.dialects.array import ViewOp
from samebits.ir.dialects.attributes import dtype_of
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.dialects.circuit import ApplyOp, BasisOp, OverlapsOp
from samebits.ir.dialects.kernel import AdjointOp, SweepOp, ZerosOp
from samebits.ir.formats import FRACTION_BITS, format_name, one
from samebits.ir.kernel_builder import BodyBuilder, map_kernel
from samebits.ir.names import SWEPT, name_part
from samebits.ir.plan import Tiling
from samebits.ir.types import I32, I64, ArrayType, Data, DType, c_strides
from samebits.ir.value import Value, call, fma
from samebits.passes.exact.cleanup import remove_dead_code
from samebits.passes.exact.flips import gather_flips
from samebits.passes.exact.planner import plan_adjoint, plan_sweeps, rename_swaps
from samebits.passes.exact.readout import check_weight
from samebits.passes.hints import Hints

_MOST_SHARDS = 64


def _fixed_row(own: list[Value], other: list[Value], words: list[Value]) -> list[Value]:
    def term(word: int, value: Value) -> Value:
        product = words[word].convert(I64) * value.convert(I64)
        return (product + (1 << FRACTION_BITS - 1)) >> FRACTION_BITS

    return [
        term(0, own[0]) - term(1, own[1]) + term(2, other[0]) - term(3, other[1]),
        term(0, own[1]) + term(1, own[0]) + term(2, other[1]) + term(3, other[0]),
    ]


def _float_row(own: list[Value], other: list[Value], words: list[Value]) -> list[Value]:
    re, im = words[0] * own[0], words[0] * own[1]
    re, im = fma(-words[1], own[1], re), fma(words[1], own[0], im)
    re, im = fma(words[2], other[0], re), fma(words[2], other[1], im)
    return [fma(-words[3], other[1], re), fma(words[3], other[0], im)]


def _words(matrices: Value, word: DType) -> Value:
    """A word that does not fit is never used: the runtime finds it in the matrices first."""
    if word != I32:
        return matrices.convert(word)
    return call("astype", call("rint", matrices * float(one(word))), dtype=word)


def _row(word: DType, builder: IRBuilder) -> Region:
    row = BodyBuilder([word] * 8, builder.location)
    arithmetic = _fixed_row if word == I32 else _float_row
    return row.finish(arithmetic(row.args[:2], row.args[2:4], row.args[4:]))


def _dot(word: DType, builder: IRBuilder, turned: bool) -> Region:
    body = BodyBuilder([word] * 4, builder.location)
    a_re, a_im, re, im = map(widen, body.args)
    return body.finish([dot(a_re, a_im, -im, re) if turned else dot(a_re, a_im, re, im)])


def _basis_behind(state: Value) -> BasisOp | None:
    """The op that makes the state, or each entry of the batch, if that is a basis state."""
    op = state.handle.owner
    while isinstance(op, ViewOp) and isinstance(source := op.args[0].owner, BasisOp | ViewOp):
        *outer, rows, parts = op.param("strides")
        whole = source.type.shape[-2:] == state.shape[-2:] and (rows, parts) == (2, 1)
        if not whole or any(k % (2 * state.shape[-2]) for k in (*outer, op.param("offset"))):
            return None
        op = source
    return op if isinstance(op, BasisOp) else None


def _rows(matrices: Value, order: Data) -> Value:
    """`matrices[..., order, :]`."""
    builder, shape = matrices.builder, (*matrices.shape[:-2], len(order), 8)
    firsts = builder.iota(matrices.shape).view(shape, (*c_strides(matrices.shape)[:-2], 0, 1))
    return matrices.gather(firsts + builder.table(8 * order[:, None]).broadcast(shape))


def _lower_apply(op: ApplyOp, builder: IRBuilder, tiling: Tiling, moves_flips: bool) -> Value:
    state, matrices = map(builder.wrap, op.args)
    gates, initial, word = op.param("gates"), None, state.dtype
    if basis := _basis_behind(state):
        gates, initial = rename_swaps(gates, basis.param("index"))
        state = builder.apply(ops.BASIS, index=initial, shape=state.shape, dtype=word)
    elif word != I32:
        # Gates that run one at a time leave other amplitudes alone, so -0.0 has to go first.
        state = state + 0.0

    if moves_flips and (order := gather_flips(gates, tiling)) is not None:
        gates, matrices = gates.rows(order), _rows(matrices, order)

    sweep = SweepOp.make(
        [state.handle, _words(matrices, word).handle, matrices.handle],
        [state.type],
        [_row(word, builder)],
        plan=plan_sweeps(gates, tiling, initial),
        bodies=SweepOp.written,
        ties=SweepOp.tied,
        unit_norm=initial is not None,
    )
    return builder.insert(sweep)[0]


def _lower_overlaps(op: OverlapsOp, builder: IRBuilder, tiling: Tiling) -> Value:
    state, cotangent, matrices = map(builder.wrap, op.args)
    word, plan = state.dtype, plan_adjoint(op.param("gates"), tiling, op.param("marked"))
    check_weight(state)
    # Tiles that run at once add to different shards, where those are small beside the state.
    tiles = 1 << int(plan.sweeps["spread"][0]).bit_count()
    shards = max(1, min(tiles, _MOST_SHARDS, state.type.nbytes // (16 * op.type.nbytes)))
    sums = ArrayType((math.prod(state.shape[:-2]), shards, *op.type.shape[-3:]), I64)
    (zeros,) = builder.insert(ZerosOp.make(results=[sums]))
    sweep = AdjointOp.make(
        [value.handle for value in (state, _words(matrices, word), matrices, cotangent, zeros)],
        [state.type, state.type, sums],
        [_row(word, builder), _dot(word, builder, False), _dot(word, builder, True)],
        plan=plan,
        bodies=AdjointOp.written,
        ties=AdjointOp.tied,
        unit_norm=False,
    )
    name_part(sweep.results[0], op.result, SWEPT, 1, 1)
    return builder.insert(sweep)[2].reduce("add", 1).reshape(*op.type.shape)


def _lower_gates(
    op: DefinedOp, builder: IRBuilder, hints: Hints, moves_flips: bool
) -> Value | None:
    if not isinstance(op, ApplyOp | OverlapsOp):
        return None
    tiling = getattr(hints, format_name(dtype_of(op.args[0])))
    if isinstance(op, ApplyOp):
        return _lower_apply(op, builder, tiling, moves_flips)
    return _lower_overlaps(op, builder, tiling)


def _lower_basis(op: DefinedOp, builder: IRBuilder) -> Value | None:
    if not isinstance(op, BasisOp):
        return None
    state = op.type

    def set_one(body: BodyBuilder, entry: Value, length: Value, position: Value) -> None:
        body.store(1, entry * length + position, body.constant(one(state.dtype), state.dtype))

    zeros = builder.insert(ZerosOp.make(results=[state]))
    entries, scalars = math.prod(state.shape[:-2]), (2 * state.shape[-2], 2 * op.param("index"))
    (result,) = map_kernel(
        builder, (entries,), zeros, [state], set_one, scalars=scalars, ties=(0,), index=I64
    )
    return result


@dataclass(frozen=True)
class Sweeps(ModulePass):
    """Exact: tiles are independent, and each sees every gate in program order."""

    name = "sweeps"
    # That saves sweeps, but reordering the matrices takes a kernel that a pack may lack.
    moves_flips: bool = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not any(isinstance(inner, ApplyOp | OverlapsOp | BasisOp) for inner in op.walk()):
            return
        hints = Hints.of(op)
        rewrite(op, lambda inner, builder: _lower_gates(inner, builder, hints, self.moves_flips))
        remove_dead_code(op)
        rewrite(op, _lower_basis)
