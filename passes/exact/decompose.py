"""Scans, sorts, scatters, products and random bits, as simpler ops or as general kernels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from samebits.ir import ops
from samebits.ir.builder import IRBuilder, rewrite
from samebits.ir.composites.philox import philox
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.dialects.products import RUN
from samebits.ir.kernel_builder import BodyBuilder, map_kernel
from samebits.ir.types import (
    BOOL,
    COMPLEX,
    FLOATS,
    I64,
    U8,
    U32,
    U64,
    ArrayType,
    signed_like,
    width,
)
from samebits.ir.value import Value, call, where
from samebits.passes.exact import scatters
from samebits.passes.exact.products import term
from samebits.passes.exact.scans import around, scan
from samebits.passes.hints import Hints

_DOT_ROWS = 8


def _reduce(builder: IRBuilder, x: Value, *, fn: str, axis: int) -> Value | None:
    """Kernels reduce only real numbers."""
    if x.dtype not in COMPLEX:
        return None
    if fn == "add":
        return call("complex", *(call(part, x).reduce(fn, axis) for part in ("real", "imag")))
    level = around(x, axis)
    while level.shape[1] > 1:
        outer, length, inner = level.shape
        shape, strides = (outer, (length + 1) // 2, inner), (length * inner, 2 * inner, 1)
        paired = builder.iota((length,)).view(shape, (0, 2, 0)) < length - 1
        position = builder.iota(level.shape).view(shape, strides)
        first, second = level.view(shape, strides), level.gather(where(paired, position + inner, 0))
        level = where(paired, call(fn, first, second), first)
    return level.reshape(*x.shape[:axis], *x.shape[axis + 1 :])


def _dot(builder: IRBuilder, a: Value, b: Value) -> Value:
    """Each point computes one column of a few rows, whose chains of fma then overlap."""
    (batch, rows, depth), columns, dtype = a.shape, b.shape[2], a.dtype
    height = min(rows, _DOT_ROWS)

    def body(inner: BodyBuilder, matrix: Value, band: Value, column: Value) -> None:
        # The last band overlaps the one before it, and writes the same values again.
        top = matrix * rows + call("minimum", band * height, rows - height)
        zeros = [inner.constant(0, dtype)] * height

        def add_run(start: Value, length: int, totals: Sequence[Value]) -> list[Value]:
            def step(offset: Value, *sums: Value) -> list[Value]:
                k = start + offset
                right = inner.load(1, (matrix * depth + k) * columns + column, dtype)
                lefts = (inner.load(0, (top + row) * depth + k, dtype) for row in range(height))
                return [term(left, right, sum) for left, sum in zip(lefts, sums)]

            run = inner.loop(band.like(length), zeros, step)
            return [total + part for total, part in zip(totals, run)]

        whole, rest = divmod(depth, RUN)
        totals = zeros
        if whole:
            totals = inner.loop(
                band.like(whole), zeros, lambda k, *sums: add_run(k * RUN, RUN, sums)
            )
        if rest:
            totals = add_run(band.like(whole * RUN), rest, totals)
        for row, total in enumerate(totals):
            inner.store(2, (top + row) * columns + column, total)

    result = ArrayType((batch, rows, columns), dtype)
    return map_kernel(builder, (batch, -(-rows // height), columns), [a, b], [result], body)[0]


def _as_ordered_integers(keys: Value) -> Value:
    if keys.dtype not in FLOATS:
        return keys.convert(U8) if keys.dtype == BOOL else keys
    bits = keys.reinterpret(signed_like(keys.dtype))
    largest = (1 << width(keys.dtype) - 1) - 1
    return where(keys.eq(keys), where(bits < 0, -(bits & largest), bits), largest)


def _argsort(builder: IRBuilder, keys: Value) -> Value:
    """A merge sort. Each element finds its place by a binary search of the run beside its own."""
    keys, order = _as_ordered_integers(keys), builder.iota(keys.shape[1:]).broadcast(keys.shape)
    length, dtype = keys.shape[1], keys.dtype

    def merge(inner: BodyBuilder, row: Value, at: Value, run: Value, probes: Value) -> None:
        first = row * length
        key, origin = inner.load(0, first + at, dtype), inner.load(1, first + at, I64)
        is_later, beside = (at & run).ne(0), (at ^ run) & -run

        def probe(number: Value, passed: Value) -> list[Value]:
            further = passed + (run >> number)
            place = beside + further - 1
            other = inner.load(0, first + call("minimum", place, length - 1), dtype)
            comes_first = (other < key) | (is_later & other.eq(key))
            return [where(comes_first & (further <= run) & (place < length), further, passed)]

        (passed,) = inner.loop(probes, [at.like(0)], probe)
        inner.store(2, first + (at & ~run) + passed, key)
        inner.store(3, first + (at & ~run) + passed, origin)

    for level in range((length - 1).bit_length()):
        results, scalars = [keys.type, order.type], (1 << level, level + 1)
        keys, order = map_kernel(
            builder, keys.shape, [keys, order], results, merge, scalars=scalars
        )
    return order


def _scatter(
    hints: Hints, builder: IRBuilder, x: Value, rows: Value, values: Value, *, fn: str
) -> Value:
    if not values.type.size:
        return x
    if not 0 < hints.sorted_updates <= rows.type.size:
        return scatters.in_turn(builder, x, rows, values, fn)
    order = _argsort(builder, rows.reshape(1, *rows.shape)).reshape(*rows.shape)
    return scatters.by_rows(builder, x, rows, values, fn, order)


def _philox(builder: IRBuilder, key: Value, *, shape: tuple[int, int], stream: int) -> Value:
    def body(inner: BodyBuilder, row: Value) -> None:
        number = row.convert(U64)
        counter = [number, number >> 32, number.like(0), number.like(stream)]
        seed = inner.load(0, row.like(0), U64)
        a, b, c, d = (word.convert(U64) for word in philox([x.convert(U32) for x in counter], seed))
        inner.store(1, row, a | b << 32, c | d << 32)

    return map_kernel(builder, shape[:1], [key], [ArrayType(shape, U32)], body)[0]


_RULES: dict[ops.OpDef, Callable[..., Any]] = {
    ops.SCAN: scan,
    ops.REDUCE: _reduce,
    ops.DOT: _dot,
    ops.ARGSORT: _argsort,
    ops.PHILOX: _philox,
}


def _decompose(hints: Hints, op: DefinedOp, builder: IRBuilder) -> Value | None:
    rule = partial(_scatter, hints) if op.definition is ops.SCATTER else _RULES.get(op.definition)
    if rule is None or not op.type.size:
        return None
    result: Value | None = rule(builder, *map(builder.wrap, op.args), **op.params)
    return result


@dataclass(frozen=True)
class Decompose(ModulePass):
    """Exact: each rule does the op's own roundings, in the order that the numerics fix."""

    name = "decompose"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, partial(_decompose, Hints.of(op)))
