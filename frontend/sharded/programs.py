"""The device's part in keeping and reading a share, in ordinary ops."""

from functools import lru_cache, partial
from typing import Any

from samebits.frontend.array import Array
from samebits.frontend.compile import compile
from samebits.frontend.dynamic import programs
from samebits.frontend.graph import record
from samebits.frontend.numpy import elementwise, maps, views
from samebits.ir import ops
from samebits.ir.formats import WEIGHT_BITS
from samebits.ir.table import GateTable
from samebits.ir.types import F64, I32, I64, DType
from samebits.runtime.evidence import PROBE


def from_basis(matrices: Array, table: bytes, index: int, word: DType) -> Array:
    """One program, so that sweeps know which tiles are zero."""
    shape = (1 << GateTable.from_bytes(table).qubits, 2)
    first = Array(record(ops.BASIS, index=index, shape=shape, dtype=word))
    return programs.apply(first, matrices, table, 0)


def put(words: Array, number: Array, chunk: Array) -> Array:
    """Replaces one of the equal chunks. `number` has one element."""
    rows, row = (views.reshaped(x, (x.size // chunk.size, chunk.size)) for x in (words, chunk))
    result = Array(record(ops.SCATTER, rows.node, number.node, row.node, fn="set"))
    return views.reshaped(result, words.shape)


def block_weights(words: Array, block: int) -> Array:
    """They saturate."""
    blocks = views.reshaped(programs.weights(words), (len(words) // block, block))
    return Array(record(ops.REDUCE, blocks.node, fn="add_saturating", axis=1))


def _amplitudes(words: Array, index: Array, swapped: Array | int = 0) -> list[Array]:
    places = (index * 2 + (swapped ^ part) for part in (0, 1))
    return [Array(record(ops.GATHER, words.node, place.node)) for place in places]


def weights_within(words: Array, blocks: Array, block: int) -> Array:
    """A row for each of these blocks."""
    index = blocks[:, None] * block + views.iota(block)
    return elementwise.apply("weight", *_amplitudes(words, index))


def dots(words: Array, others: Array, string: Array) -> Array:
    """
    The wrapping sum of `dot(words[first + j], b)`, where b is `others[j ^ flips]`, negated for each
    1 of `j & signs`, and times i if `turned`. `string` has those four numbers.
    """
    index = programs.positions((len(others),), words.size)
    first, flips, signs, turned = (string[k].astype(index.dtype) for k in range(4))
    wide = I64 if words.dtype == I32 else F64
    a_re, a_im = (part.astype(wide) for part in _amplitudes(words, index + first))
    # Each value is used once, so that none is stored.
    b_re, b_im = (part.astype(wide) for part in _amplitudes(others, index ^ flips, turned))
    b_re = b_re * (1 - 2 * turned).astype(wide)
    if wide == I64:
        products = a_re * b_re + a_im * b_im
    else:
        scaled = elementwise.apply("fma", a_im, b_im, a_re * b_re) * 2.0**WEIGHT_BITS
        products = elementwise.apply("rint", scaled).astype(I64)
    signed = products * (1 - 2 * (maps.apply("popcount", index & signs) & 1)).astype(I64)
    return Array(record(ops.REDUCE, signed.node, fn="add", axis=0))


def new_code(table: bytes, start: int | None) -> Any:
    """For these gates alone, from that basis state or from given words, so that it can be freed."""
    if start is None:
        return partial(programs.compiled_apply(), table=table, optimize=0)
    return partial(compile(from_basis, static=("table", "index", "word")), table=table, index=start)


# A program takes about a megabyte, and a script may run any number of circuits.
recent_code = lru_cache(64)(new_code)
# It only moves words. A full check would compare the whole share again for each chunk.
PUT = compile(put, donate="words", check=PROBE)
BLOCK_WEIGHTS = compile(block_weights, static="block")
WEIGHTS_WITHIN = compile(weights_within, static="block")
DOTS = compile(dots)
