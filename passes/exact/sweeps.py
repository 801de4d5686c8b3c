"""Circuits into `kernel.sweep`. The kernels' gate arithmetic is written here, and only here."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from samebits.ir import ops
from samebits.ir.builder import IRBuilder, rewrite
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.dialects.circuit import ApplyOp, BasisOp
from samebits.ir.dialects.kernel import SweepOp, ZerosOp
from samebits.ir.formats import FRACTION_BITS, format_name, one
from samebits.ir.kernel_builder import BodyBuilder, map_kernel
from samebits.ir.types import I32, I64, DType
from samebits.ir.value import Value, call, fma
from samebits.passes.exact.cleanup import remove_dead_code
from samebits.passes.exact.planner import plan_sweeps, rename_swaps
from samebits.passes.hints import Hints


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


def _lower_apply(op: DefinedOp, builder: IRBuilder, hints: Hints) -> Value | None:
    if not isinstance(op, ApplyOp):
        return None
    state, matrices = map(builder.wrap, op.args)
    gates, initial, word = op.param("gates"), None, state.dtype
    if isinstance(basis := state.handle.owner, BasisOp):
        gates, initial = rename_swaps(gates, basis.param("index"))
        state = builder.apply(ops.BASIS, **basis.params | {"index": initial})
    elif word != I32:
        # Gates that run one at a time leave other amplitudes alone, so -0.0 has to go first.
        state = state + 0.0

    row = BodyBuilder([word] * 8, builder.location)
    arithmetic = _fixed_row if word == I32 else _float_row
    sweep = SweepOp.make(
        [state.handle, _words(matrices, word).handle, matrices.handle],
        [state.type],
        [row.finish(arithmetic(row.args[:2], row.args[2:4], row.args[4:]))],
        plan=plan_sweeps(gates, getattr(hints, format_name(word)), initial),
        bodies=("row",),
        ties=(0,),
        unit_norm=initial is not None,
    )
    return builder.insert(sweep)[0]


def _lower_basis(op: DefinedOp, builder: IRBuilder) -> Value | None:
    if not isinstance(op, BasisOp):
        return None
    state = op.type

    def set_one(body: BodyBuilder, _: Value, position: Value) -> None:
        body.store(1, position, body.constant(one(state.dtype), state.dtype))

    zeros = builder.insert(ZerosOp.make(results=[state]))
    position = (2 * op.param("index"),)
    (result,) = map_kernel(
        builder, (1,), zeros, [state], set_one, scalars=position, ties=(0,), index=I64
    )
    return result


@dataclass(frozen=True)
class Sweeps(ModulePass):
    """Exact: tiles are independent, and each sees every gate in program order."""

    name = "sweeps"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not any(isinstance(inner, ApplyOp | BasisOp) for inner in op.walk()):
            return
        hints = Hints.of(op)
        rewrite(op, lambda inner, builder: _lower_apply(inner, builder, hints))
        remove_dead_code(op)
        rewrite(op, _lower_basis)
