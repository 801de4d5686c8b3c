"""
Kernels that apply many Pauli strings in one pass over a state. The strings are data.

Neighbouring points take a run of neighbouring amplitudes. A string that flips no qubit within the
run finds their partners side by side too, so each kernel has a loop for that case, and one that
gathers. The one that does not apply makes no trips.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

from samebits.ir.builder import IRBuilder
from samebits.ir.composites.weights import dot, widen
from samebits.ir.dialects.kernel import UNTIED, WIDE, ReduceKernelOp
from samebits.ir.kernel_builder import BodyBuilder, index_type, map_kernel
from samebits.ir.types import F64, I64, ArrayType
from samebits.ir.value import Value, call, fma, where

_STATE, _PAULIS, _WEIGHTS = range(3)
# All strings visit a block of this many amplitudes while it is in the cache.
_BLOCK = 4096


def expect_block(amplitudes: int, terms: int) -> int:
    """With many terms, longer blocks keep the partial sums small beside the state."""
    return min(amplitudes, max(_BLOCK, 64 << terms.bit_length()))


def _is_odd(bits: Value) -> Value:
    return (call("popcount", bits) & 1).ne(0)


class _String:
    """One string, as a kernel sees it from `lane` of a run. Y is i X Z."""

    def __init__(self, body: BodyBuilder, term: Value, lane: Value, state: ArrayType):
        self.body, self.lane, self.word = body, lane, state.dtype
        self.is_wide, low = state.shape[-2] >= WIDE, min(state.shape[-2], WIDE) - 1
        flips, self.signs = (
            body.load(_PAULIS, term * 2 + k, I64).convert(term.dtype) for k in (0, 1)
        )
        self.inner, self.outer = flips & low, flips & ~low
        turns = call("popcount", flips & self.signs)
        self.swapped = turns & 1
        self.negates_lane = _is_odd((lane ^ self.inner) & self.signs) ^ (turns & 2).ne(0)

    def partner(self, run: Value, lane: Value) -> list[Value]:
        """The amplitude that the string moves here, with its parts in their new places."""
        first = ((run ^ self.outer) + lane) * 2
        return [
            widen(self.body.load(_STATE, first + (self.swapped ^ k), self.word)) for k in (0, 1)
        ]

    def factors(self, run: Value, scale: Value) -> list[Value]:
        """`scale` with the sign that each part takes throughout a run."""
        signed = where(_is_odd((run ^ self.outer) & self.signs), -scale, scale)
        return [where(self.swapped.ne(0), -signed, signed), signed]

    def loop(
        self, count: Value, first: Sequence[Value], step: Callable[..., Sequence[Value]]
    ) -> list[Value]:
        """`step` takes the partner's lane, the counter and the carried values."""
        if self.is_wide:
            in_order = where(self.inner.eq(0), count, 0)
            first = self.body.loop(in_order, first, partial(step, self.lane))
            count = count - in_order
        return self.body.loop(count, first, partial(step, self.lane ^ self.inner))


def block_sums(builder: IRBuilder, state: Value, paulis: Value) -> Value:
    """For each entry, block and string, the wrapping sum of `dot(a[i], (P a)[i])`."""
    amplitudes, terms = state.shape[-2], paulis.shape[0]
    block, width = expect_block(amplitudes, terms), min(amplitudes, WIDE)
    sums = ArrayType((math.prod(state.shape[:-2]), amplitudes // block, terms), I64)
    index = index_type(state.type.size, WIDE * sums.size)
    body, adder = (
        BodyBuilder([index] * 4, builder.location),
        BodyBuilder([I64] * 2, builder.location),
    )
    item, lane, count, runs = body.args
    string = _String(body, call("rem", item, count), lane, state.type)
    start = call("quot", item, count) * runs

    def add_run(partner_lane: Value, trip: Value, total: Value) -> list[Value]:
        run = (start + trip) * width
        own = [widen(body.load(_STATE, (run + lane) * 2 + k, state.dtype)) for k in (0, 1)]
        signs = string.factors(run, own[0].like(1))
        re, im = (part * sign for part, sign in zip(string.partner(run, partner_lane), signs))
        return [total + dot(own[0], own[1], re, im)]

    (total,) = string.loop(runs, [body.constant(0, I64)], add_run)
    kernel = ReduceKernelOp.make(
        [state.handle, paulis.handle],
        [sums],
        [
            body.finish([where(string.negates_lane, -total, total)]),
            adder.finish([adder.args[0] + adder.args[1]]),
        ],
        extents=(sums.size, width),
        scalars=(terms, block // width),
        ties=(UNTIED,),
        block=WIDE,
        identity="0",
        ordered=False,
    )
    return builder.insert(kernel)[0]


def weighted_sum(builder: IRBuilder, state: Value, paulis: Value, weights: Value) -> Value:
    """`circuit.pauli_sum`."""
    amplitudes = state.shape[-2]
    width = min(amplitudes, WIDE)

    def amplitude(body: BodyBuilder, number: Value, lane: Value, terms: Value, runs: Value) -> None:
        run, first_weight = number * width, call("quot", number, runs) * terms

        def add_term(term: Value, *totals: Value) -> list[Value]:
            string = _String(body, term, lane, state.type)
            signed = string.factors(run, body.load(_WEIGHTS, first_weight + term, F64))
            factors = [where(string.negates_lane, -factor, factor) for factor in signed]

            def add(partner_lane: Value, _: Value, *totals: Value) -> list[Value]:
                return list(map(fma, factors, string.partner(run, partner_lane), totals))

            return string.loop(term.like(1), totals, add)

        totals = body.loop(terms, [body.constant(0.0, F64)] * 2, add_term)
        body.store(3, run + lane, *(total.convert(state.dtype) + 0.0 for total in totals))

    extents, scalars = (
        (state.type.size // (2 * width), width),
        (paulis.shape[0], amplitudes // width),
    )
    inputs = [state, paulis, weights]
    return map_kernel(builder, extents, inputs, [state.type], amplitude, scalars=scalars)[0]
