"""
The cases of a certificate, version 1.

Stored certificates hold the digests of their answers, so no case may be added, dropped, renamed or
changed. That is why ops and types are spelled out here, and not read from their tables.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from samebits.ir import ops
from samebits.ir.formats import FORMATS
from samebits.ir.gates import CODES
from samebits.ir.table import GateTable
from samebits.ir.types import (
    BF16,
    BOOL,
    C64,
    C128,
    F16,
    F32,
    F64,
    I32,
    I64,
    U8,
    U32,
    U64,
    Data,
    DType,
    signed_like,
    unsigned_like,
    width,
)
from samebits.ir.value import EagerBuilder, Value, call, where
from samebits.runtime.operands import moderate, noise, triples
from samebits.runtime.trials import Case

VERSION = 1
# A prime, so that every width of vector leaves a remainder.
_ROWS = 4099
_INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
_NATIVE = [BOOL, *_INTEGERS, F32, F64]
_COMPARISONS = "eq ne lt le"
_GATES = "id x y z h s sdg t tdg sx sxdg rx ry rz p u gphase matrix".split()
# More than any backend's tile holds.
_WIDE = 16


def _case(name: str, compute: Callable[..., Value], *operands: Data, also: str = "") -> Case:
    dtype = operands[0].dtype.name
    return Case(f"{dtype} {name}", (dtype, *also.split()), operands, compute)


def _primitives(dtype: DType, arity: int, names: str) -> Iterator[Case]:
    for name in names.split():
        yield _case(name, partial(call, name), *triples(dtype, _ROWS)[:arity])


def _cast(fn: str, source: DType, result: DType) -> Case:
    compute, a = partial(call, fn, dtype=result), triples(source, _ROWS)[0]
    return _case(f"{'to' if fn == 'astype' else 'bits as'} {result}", compute, a, also=result.name)


def _where(dtype: DType) -> Case:
    a, b, _ = triples(dtype, _ROWS)
    return _case("where", lambda a, b, mask: where(mask, a, b), a, b, triples(BOOL, _ROWS)[0])


def _dividing(fn: str, a: Value, b: Value) -> Value:
    return call(fn, a, where(b.eq(0) | b.eq(-1), 7, b))


def _shifting(fn: str, a: Value, b: Value) -> Value:
    return call(fn, a, b & width(a.dtype) - 1)


def _integers() -> list[Case]:
    cases = [*_primitives(BOOL, 2, f"and or xor {_COMPARISONS}"), _where(BOOL)]
    for dtype in _INTEGERS:
        a, b, _ = triples(dtype, _ROWS)
        cases += _primitives(
            dtype, 2, f"add sub mul mulhi minimum maximum and or xor {_COMPARISONS}"
        )
        cases += [*_primitives(dtype, 1, "neg popcount"), _where(dtype)]
        cases += [_case(fn, partial(_dividing, fn), a, b) for fn in ("quot", "rem")]
        cases += [_case(fn, partial(_shifting, fn), a, b) for fn in ("shl", "shr")]
        other = unsigned_like(dtype) if dtype.kind == "i" else signed_like(dtype)
        cases.append(_cast("bitcast", dtype, other))
    whole = [BOOL, *_INTEGERS]
    return cases + [_cast("astype", old, new) for old in whole for new in whole if old != new]


def _floats() -> list[Case]:
    cases: list[Case] = []
    for dtype in (F32, F64):
        a, b, c = triples(dtype, _ROWS)
        cases += _primitives(dtype, 2, f"add sub mul div minimum maximum complex {_COMPARISONS}")
        cases += [*_primitives(dtype, 1, "sqrt neg abs floor rint"), *_primitives(dtype, 3, "fma")]
        cases += [_case("a*a + b", lambda a, b: a * a + b, a, c), _where(dtype)]
        cases.append(_case("a*a + a", lambda a: a * a + a, b))
        cases += [_cast("astype", dtype, other) for other in _NATIVE if other != dtype]
        cases += [_cast("astype", other, dtype) for other in (BOOL, *_INTEGERS)]
    for dtype in (F16, BF16):
        cases += [_cast("astype", dtype, F32), _cast("astype", F32, dtype), _where(dtype)]
    for dtype in (F16, BF16, F32, F64):
        bits = unsigned_like(dtype)
        cases += [_cast("bitcast", dtype, bits), _cast("bitcast", bits, dtype)]
    for dtype in (C64, C128):
        cases += [*_primitives(dtype, 1, "real imag"), _where(dtype)]
    return cases


def _op(op: ops.OpDef, **params: object) -> Callable[..., Value]:
    return lambda *operands: operands[0].builder.apply(op, *operands, **params)


def _numbers(dtype: DType, shape: tuple[int, ...], stream: int) -> Data:
    count = int(np.prod(shape))
    if dtype.kind == "f":
        return moderate(count, dtype, stream, spread=12).reshape(shape)
    return noise(count, stream).astype(dtype).reshape(shape)


def _structure() -> list[Case]:
    cases = []
    for dtype in (I32, F32, F64):
        x = _numbers(dtype, (7, _ROWS), 10)
        a, b = _numbers(dtype, (1, 9, 600), 11), _numbers(dtype, (1, 600, 19), 12)
        cases += [
            _case("sum of rows", _op(ops.REDUCE, fn="add", axis=1), x),
            _case("sum of columns", _op(ops.REDUCE, fn="add", axis=0), x),
            _case("matmul", _op(ops.DOT), a, b),
        ]
    x, updates = _numbers(F32, (5, 13), 13), _numbers(F32, (11, 13), 14)
    words, rows = _numbers(U32, (5, 13), 15), (noise(11, 16) % 5).astype(I64)
    return [
        *cases,
        _case("max", _op(ops.REDUCE, fn="maximum", axis=1), x),
        _case("cumsum", _op(ops.SCAN, fn="add", axis=1), x),
        _case("scatter add", _op(ops.SCATTER, fn="add"), x, rows, updates),
        _case("argsort", _op(ops.ARGSORT), words),
        _case("gather", _op(ops.GATHER), words, rows),
        _case("transpose", _op(ops.VIEW, shape=(13, 5), strides=(1, 13), offset=0), words),
        _case("philox", _op(ops.PHILOX, shape=(67, 4), stream=1), noise(1, 17).reshape(())),
    ]


@cache
def _circuit(qubits: int, rounds: int) -> tuple[GateTable, Data]:
    """Each round has every kind of gate. Targets take turns, and there are up to two controls."""
    count = rounds * len(_GATES)
    number = np.arange(count)
    kinds = np.array([CODES[name] for name in _GATES] * rounds, U8)
    targets = (7 * number + 1) % qubits
    controls = np.zeros(count, I64)
    for k in range(2):
        qubit = (targets + 1 + (noise(count, 20 + k) % (qubits - 1)).astype(I64)) % qubits
        controls |= np.where((number + number // len(_GATES)) % 3 > k, 1 << qubit, 0)
    controls[kinds == CODES["gphase"]] = targets[kinds == CODES["gphase"]] = 0

    def matrices(kinds: Data, values: Data) -> Data:
        builder = EagerBuilder()
        operands = map(builder.wrap, (kinds.astype(I64), 8 * number, values))
        return np.array(builder.apply(ops.MATRICES, *operands).handle)

    angles = moderate(8 * count + 8, F64, stream=22, exponent=2, spread=3)
    words, general = matrices(kinds, angles), kinds == CODES["matrix"]
    # With its columns exchanged, a u is still unitary, and its first entry is complex.
    words[general] = matrices(np.full(count, CODES["u"]), angles)[general][
        :, [2, 3, 0, 1, 6, 7, 4, 5]
    ]
    return GateTable(qubits, kinds, targets.astype(U8), controls), words


def _state(word: DType, qubits: int, exponent: int) -> Data:
    """Random words below 2^exponent."""
    count = 2 << qubits
    if word == I32:
        return np.reshape(noise(count, 23).astype(I32) >> 1 - exponent, (-1, 2))
    return moderate(count, word, 23, exponent).reshape(-1, 2)


def _circuits(format: str) -> list[Case]:
    word = FORMATS[format]

    def case(name: str, compute: Callable[..., Value], *operands: Data) -> Case:
        return Case(f"{format} {name}", (word.name,), operands, compute)

    def gates(name: str, qubits: int, rounds: int, exponent: int) -> Case:
        table, matrices = _circuit(qubits, rounds)
        return case(name, _op(ops.APPLY, gates=table), _state(word, qubits, exponent), matrices)

    def from_basis(matrices: Value) -> Value:
        builder = matrices.builder
        first = builder.apply(ops.BASIS, index=37, shape=(1 << 6, 2), dtype=word)
        return builder.apply(ops.APPLY, first, matrices, gates=_circuit(6, 6)[0])

    # The smallest q30 words, and floats that straddle the subnormal ones.
    tiny = -24 if word == I32 else int(np.finfo(word).minexp) + 2
    state, paulis = _state(word, 6, -4), (noise(10, 24) % 64).astype(I64).reshape(5, 2)
    return [
        gates("every gate", 6, 6, -4),
        gates("every gate, across tiles", _WIDE, 1, -9),
        gates("every gate, on tiny words", 6, 1, tiny),
        # No bound on the norm proves these in range, so they reach the kernel that checks.
        gates("every gate, on large words", 6, 1, -1 if word == I32 else np.finfo(word).maxexp - 2),
        case("every gate, from a basis state", from_basis, _circuit(6, 6)[1]),
        case("shots", _op(ops.SAMPLE, shape=(257,)), state, np.array([7, 0, 0], U64)),
        case("expectations", _op(ops.EXPECT), state, paulis),
    ]


# Each group is one program, where the backend allows it.
GROUPS: dict[str, Callable[[], list[Case]]] = {
    "integers": _integers,
    "floats": _floats,
    "structure": _structure,
    **{format: partial(_circuits, format) for format in ("q30", "c64", "c128")},
}
