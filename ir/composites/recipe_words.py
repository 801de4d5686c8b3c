"""
The matrices of the recipe's gates, from those of the gates as written.

Everything is a gather from a table of positions, so the same few kernels serve every circuit.
"""

from collections.abc import Callable, Sequence

import numpy as np

from samebits.ir import ops
from samebits.ir.composites.constants import ROOT_HALF
from samebits.ir.functions import expansion
from samebits.ir.recipe.rewrite import rewrite
from samebits.ir.recipe.rows import HADAMARD, Part, Rewritten
from samebits.ir.table import GateTable
from samebits.ir.types import BOOL, C128, I32, I64, Data
from samebits.ir.value import Value, call, where

# A smaller square may have lost digits, and the number is then too small to matter.
_TINY_SQUARE = 2.0**-900
_PHASES = (Part.COMMON, Part.AFTER, Part.AFTER_CONJUGATE, Part.BEFORE)


def _column(like: Value, data: Data) -> Value:
    """A table with one row, repeated for each entry of the batch."""
    return like.builder.table(np.ascontiguousarray(data)).broadcast((like.shape[0], len(data)))


def _take(x: Value, positions: Data) -> Value:
    """`x[:, positions]`."""
    index = _column(x, positions.astype(I64))
    if x.shape[0] > 1:
        index = index + x.builder.iota((x.shape[0],)).view(index.shape, (1, 0)) * x.shape[1]
    return x.gather(index)


def _choose(parts: dict[Part, Value], which: Data, runs: Data) -> Value:
    chosen = _column(parts[Part.COMMON], which.astype(I32))
    constants = {Part.ZERO: 0, Part.ONE: 1, Part.MINUS_ONE: -1}
    result = _column(
        chosen, np.select([which == k for k in constants], [*constants.values()]).astype(C128)
    )
    for part, values in parts.items():
        result = where(chosen.eq(int(part)), _take(values, runs), result)
    return result


def _trees(
    x: Value, lengths: Data, width: int, times: Callable[[Value, Data, Data], Value]
) -> Value:
    """
    Multiplies each stretch of items as a tree of adjacent pairs. An item has `width` numbers.

    `times` gets the positions of the later and the earlier item's first number.
    """
    while True:
        halved = (lengths + 1) // 2
        owners = np.repeat(np.arange(len(lengths)), halved)
        within = 2 * (np.arange(len(owners)) - (np.cumsum(halved) - halved)[owners])
        earlier = np.repeat((np.cumsum(lengths) - lengths)[owners] + within, width) * width
        is_paired = np.repeat(within + 1 < lengths[owners], width)
        product = times(x, earlier + width * is_paired, earlier)
        carried = _take(x, earlier + np.arange(len(earlier)) % width)
        x, lengths = where(_column(x, is_paired), product, carried), halved
        if lengths.max() == 1:
            return x


def _matrix_product(x: Value, later: Data, earlier: Data) -> Value:
    row, column = np.divmod(np.arange(len(later)) % 4, 2)
    first, second = (
        _take(x, later + 2 * row + k) * _take(x, earlier + 2 * k + column) for k in (0, 1)
    )
    return first + second


def _run_matrices(matrices: Value, runs: Sequence[Sequence[int]]) -> list[Value]:
    gates = np.repeat([gate for run in runs for gate in run], 4)
    entries = np.arange(len(gates)) % 4
    first = np.maximum(gates, 0) * 8 + 2 * entries
    given = call("complex", _take(matrices, first), _take(matrices, first + 1))
    hadamard = np.where(entries == 3, -ROOT_HALF, ROOT_HALF).astype(C128)
    given = where(_column(given, gates == HADAMARD), _column(given, hadamard), given)
    products = _trees(given, np.array(list(map(len, runs))), 4, _matrix_product)
    return [_take(products, np.arange(len(runs)) * 4 + k) for k in range(4)]


def _polar(z: Value) -> tuple[Value, Value]:
    re, im = call("real", z), call("imag", z)
    square = re * re + im * im
    length = call("sqrt", square)
    direction = call("complex", re / length, im / length)
    return length, where(square < _TINY_SQUARE, z.like(1), direction)


def _over(z: Value, direction: Value) -> Value:
    return z * call("conj", direction)


def _parts(entries: list[Value], is_factored: Data, is_float: bool) -> dict[Part, Value]:
    a, b, c, d = entries
    (cosine, of_a), (sine, of_b), (_, of_c), (_, of_d) = map(_polar, entries)
    flips, zero = cosine < sine, cosine.like(0.0)

    def real(x: Value) -> Value:
        return call("complex", x, zero).broadcast(a.shape)

    common, after_flip = of_a, _over(of_c, of_a)
    if is_float:
        larger = where(flips, sine, cosine)
        common = call("complex", larger * call("real", of_a), larger * call("imag", of_a))
        cosine, sine = cosine.like(1.0), where(flips, cosine, sine) / larger
    else:
        after_flip = -after_flip
    factored = _column(a, is_factored.astype(BOOL))
    after = where(factored, where(flips, after_flip, _over(of_d, of_b)), _over(c + d, a + b))
    return {
        **dict(zip((Part.A, Part.B, Part.C, Part.D), entries)),
        Part.COMMON: where(factored, common, a + b),
        Part.AFTER: after,
        Part.AFTER_CONJUGATE: call("conj", after),
        Part.BEFORE: _over(of_b, of_a),
        Part.COSINE: real(cosine),
        Part.SINE: real(sine),
        Part.MINUS_SINE: real(-sine),
        Part.STAYS: real(where(flips, zero, 1.0)),
        Part.FLIPS: real(where(flips, 1.0, zero)),
    }


def _matrices(matrices: Value, new: Rewritten, is_float: bool) -> Value:
    runs = [run.gates for run in new.runs] or [(HADAMARD,)]
    is_factored = np.array([run.is_factored for run in new.runs] or [False])
    parts = _parts(_run_matrices(matrices, runs), is_factored, is_float)

    lists = [row.factors or ((Part.ONE, 0),) for row in new.rows]
    which, owners = np.array([factor for factors in lists for factor in factors]).T
    phases = _trees(
        _choose({part: parts[part] for part in _PHASES}, which, owners),
        np.array(list(map(len, lists))),
        1,
        lambda x, later, earlier: _take(x, later) * _take(x, earlier),
    )

    rows = np.repeat(np.arange(len(new.rows)), 4)
    which = np.array([row.shape.entries for row in new.rows]).reshape(-1)
    entries = _choose(parts, which, np.array([row.run for row in new.rows])[rows])
    is_phased = [bool(row.factors) and k in row.shape.phased for row in new.rows for k in range(4)]
    entries = where(_column(entries, np.array(is_phased)), entries * _take(phases, rows), entries)
    words = _take(entries, np.arange(8 * len(new.rows)) // 2)
    is_real = _column(words, np.arange(words.shape[1]) % 2 == 0)
    return where(is_real, call("real", words), call("imag", words))


@expansion("circuit.optimized")
def optimized(state: Value, matrices: Value, *, gates: GateTable, recipe: int) -> Value:
    new, batch = rewrite(gates, state.dtype), matrices.shape[:-2]
    if new.rows:
        flat = matrices.reshape(
            matrices.type.size // (8 * matrices.shape[-2]), 8 * matrices.shape[-2]
        )
        matrices = _matrices(flat, new, state.dtype != I32).reshape(*batch, len(new.rows), 8)
    return state.builder.apply(ops.APPLY, state, matrices, gates=new.gates)
