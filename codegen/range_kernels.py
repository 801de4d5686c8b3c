"""The two kernels that stand behind a sweep's missing range check. Sizes arrive at launch."""

from xdsl.ir import Block

from samebits.ir import ops
from samebits.ir.builder import IRBuilder, new_block
from samebits.ir.dialects.kernel import MapKernelOp, SweepOp
from samebits.ir.kernel_builder import BodyBuilder, map_kernel
from samebits.ir.types import F64, FLOATS, I64, ArrayType
from samebits.ir.value import Value, call, fma, where
from samebits.passes.exact.specialize import ROW_WORDS

_MOST_PARTIAL_SUMS = 1 << 16


def _placeholders(*types: ArrayType) -> tuple[IRBuilder, list[Value]]:
    builder = IRBuilder(new_block(types))
    return builder, [builder.wrap(arg) for arg in builder.block.args]


def _only_kernel(block: Block) -> MapKernelOp:
    assert isinstance(block.first_op, MapKernelOp)
    return block.first_op


def norm_kernel(sweep: SweepOp) -> MapKernelOp:
    """From the state, partial sums of its words' squares. A batch's are entry after entry."""
    state, entries, size = sweep.state, sweep.entries, 2 * sweep.amplitudes
    count = min(size, max(1, _MOST_PARTIAL_SUMS >> (entries - 1).bit_length()))
    builder, inputs = _placeholders(state)

    def body(inner: BodyBuilder, point: Value, stride: Value, trips: Value) -> None:
        first = point if entries == 1 else point + (point & -stride) * (trips - 1)

        def step(trip: Value, total: Value) -> list[Value]:
            word = inner.load(0, trip * stride + first, state.dtype).convert(F64)
            return [fma(word, word, total)]

        inner.store(1, point, *inner.loop(trips, [inner.constant(0.0, F64)], step))

    sums, scalars = ArrayType((entries * count,), F64), (count, size // count)
    map_kernel(builder, sums.shape, inputs, [sums], body, scalars=scalars, index=I64)
    return _only_kernel(builder.block)


def checked_kernel(sweep: SweepOp) -> MapKernelOp:
    """Applies one gate with the sweep's general row, and fails if a result does not fit."""
    state, word = sweep.state, sweep.state.dtype
    builder, inputs = _placeholders(state, ArrayType((8,), word))

    def body(inner: BodyBuilder, pair: Value, *scalars: Value) -> None:
        *batch, gate, target, controls = scalars
        first = pair + (pair & -target)
        if batch:
            qubits, matrix_rows = batch
            gate = gate + (first >> qubits) * matrix_rows
        rows = (first, first | target)
        applies = (first & controls).eq(controls)
        old = [[inner.load(0, row * 2 + k, word) for k in (0, 1)] for row in rows]
        words = [inner.load(1, gate * 8 + k, word) for k in range(8)]
        holds = applies | ~applies
        for row, own, other, order in zip(rows, old, old[::-1], ROW_WORDS):
            wide = inner.replay(sweep.bodies["row"], [*own, *other, *(words[k] for k in order)])
            new = [part + 0.0 if word in FLOATS else part.convert(word) for part in wide]
            for part, narrow in zip(wide, new):
                fits = call("isfinite", part) if word in FLOATS else narrow.convert(I64).eq(part)
                holds = holds & (fits | ~applies)
            inner.store(2, row, *(where(applies, a, b) for a, b in zip(new, own)))
        inner.apply(ops.CHECK, pair, holds, error="range", message="a result does not fit")

    batch = (sweep.plan.gates.qubits, sweep.matrix_rows) if sweep.entries > 1 else ()
    extents, scalars = (state.size // 4,), (*batch, 0, 1, 0)
    map_kernel(builder, extents, inputs, [state], body, scalars=scalars, ties=(0,), index=I64)
    return _only_kernel(builder.block)
