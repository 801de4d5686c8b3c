"""For each op: which elements of its operands some of its own need, and its reference on those."""

from __future__ import annotations

import math
from collections.abc import Generator
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import Operation, SSAValue

from samebits.ir import ops
from samebits.ir.dialects.attributes import array_type
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.dialects.control import ControlOp, LoopOp, ScanOp, handed_on
from samebits.ir.reference import arrays
from samebits.ir.reference.interpreter import reference_of
from samebits.ir.reference.philox import philox
from samebits.ir.reference.scalars import fma
from samebits.ir.types import F64, FLOATS, I64, U32, U64, Data, c_strides
from samebits.runtime import costs
from samebits.runtime.checks.cones import Cone, cube, words_of

# Flat positions, or None for all of them.
Index: TypeAlias = Data | None
# A rule asks for elements of values, and is sent them. It asks for time with a number of seconds.
Rule: TypeAlias = Generator[tuple[SSAValue, Index] | float, Any, Data]

# Seconds: to ask for some elements, and for each one that is gathered.
REQUEST = 1.5e-5
GATHERED = 1e-8


class TooCostly(Exception):
    """The elements take more time than was allowed, or an input that no longer exists."""


def _map(op: DefinedOp, index: Data) -> Rule:
    yield costs.map_seconds(op, len(index))
    operands = []
    for operand in op.args:
        operands.append((yield operand, index if array_type(operand.type).shape else None))
    assert op.definition.reference is not None
    return np.broadcast_to(op.definition.reference(*operands, **op.params), len(index))


def _check(op: DefinedOp, index: Data) -> Rule:
    if not (yield op.args[1], index).all():
        # The run is about to report that.
        raise TooCostly
    result: Data = yield op.args[0], index
    return result


def _iota(op: DefinedOp, index: Data) -> Rule:
    yield 0.0
    return index.astype(op.type.dtype)


def _view(op: DefinedOp, index: Data) -> Rule:
    params, source = op.params, array_type(op.args[0].type)
    if not ops.is_reshape(source, **params):
        yield 3 * GATHERED * len(index)
        point = np.unravel_index(index, (1, *params["shape"]))
        index = np.array((0, *params["strides"])) @ np.stack(point) + params["offset"]
    result: Data = yield op.args[0], index
    return result


def _update(op: DefinedOp, index: Data) -> Rule:
    base, values = op.args
    shape, strides = array_type(values.type).shape, op.param("strides")
    axes = sorted(zip(shape, strides, c_strides(shape)), key=lambda axis: -abs(axis[1]))
    axes = [axis for axis in axes if axis[0] != 1]
    spans = [(extent - 1) * abs(stride) for extent, stride, _ in axes]
    if 0 in shape or any(sum(spans[k + 1 :]) >= abs(axis[1]) for k, axis in enumerate(axes)):
        return (yield from whole(op, op.result, index))
    left = index - op.param("offset") - sum(min(0, (n - 1) * stride) for n, stride, _ in axes)
    inside, position = left >= 0, np.zeros_like(index)
    for extent, stride, step in axes:
        along, left = np.divmod(left, abs(stride))
        inside &= along < extent
        position += (along if stride > 0 else extent - 1 - along) * step
    inside &= left == 0
    result = np.empty(len(index), op.type.dtype)
    result[inside] = yield values, position[inside]
    result[~inside] = yield base, index[~inside]
    return result


def _gather(op: DefinedOp, index: Data) -> Rule:
    positions = yield op.args[1], index
    if positions.min() < 0 or positions.max() >= array_type(op.args[0].type).size:
        # A check has failed, which the run is about to report.
        raise TooCostly
    result: Data = yield op.args[0], positions.astype(I64)
    return result


def _lines(op: DefinedOp, firsts: Data, length: int, step: int) -> Rule:
    """A row of the operand's elements from each of `firsts`."""
    yield 2 * GATHERED * len(firsts) * length
    terms: Data = yield op.args[0], (firsts[:, None] + np.arange(length) * step).reshape(-1)
    return terms.reshape(len(firsts), length)


def _axis(op: DefinedOp) -> tuple[int, int]:
    shape, axis = array_type(op.args[0].type).shape, op.param("axis")
    return shape[axis], math.prod(shape[axis + 1 :])


def _reduce(op: DefinedOp, index: Data) -> Rule:
    length, inner = _axis(op)
    yield REQUEST * length.bit_length()
    terms = yield from _lines(op, index // inner * length * inner + index % inner, length, inner)
    return arrays.reduce(terms, fn=op.param("fn"), axis=1)


def _scan(op: DefinedOp, index: Data) -> Rule:
    length, inner = _axis(op)
    along = index // inner % length
    firsts, line = np.unique(index - along * inner, return_inverse=True)
    reach = int(along.max()) + 1
    yield (2 * REQUEST + GATHERED * reach * len(firsts)) * reach.bit_length()
    terms = yield from _lines(op, firsts, reach, inner)
    return np.asarray(arrays.scan(terms, fn=op.param("fn"), axis=1)[line, along])


def _dot(op: DefinedOp, index: Data) -> Rule:
    """Each run is a product of its own, so that all go through the reference side by side."""
    dtype, (_, rows, columns) = op.type.dtype, op.type.shape
    depth = array_type(op.args[0].type).shape[2]
    run = min(depth, arrays.DOT_RUN) if dtype in FLOATS else depth
    yield costs.product_seconds(dtype, run, len(index) * depth) + 2 * GATHERED * len(index) * depth
    left = yield from _lines(op, index // columns * depth, depth, 1)
    firsts = index // (rows * columns) * depth * columns + index % columns
    right = yield op.args[1], (firsts[:, None] + np.arange(depth) * columns).reshape(-1)
    a, b = (np.pad(x.reshape(-1, depth), ((0, 0), (0, -depth % run))) for x in (left, right))
    runs = arrays.dot(a.reshape(-1, 1, run), b.reshape(-1, run, 1)).reshape(len(index), -1)
    return np.asarray(np.add.accumulate(runs, axis=1, dtype=dtype)[:, -1])


def _argsort(op: DefinedOp, index: Data) -> Rule:
    length = op.type.shape[1]
    rows, line = np.unique(index // length, return_inverse=True)
    yield GATHERED * len(rows) * length * length.bit_length()
    keys = yield from _lines(op, rows * length, length, 1)
    return np.asarray(arrays.argsort(keys)[line, index % length])


def _scatter(op: DefinedOp, index: Data) -> Rule:
    x, rows, values = op.args
    columns, (wanted, back) = op.type.shape[1], np.unique(index, return_inverse=True)
    yield (REQUEST + 1e-9 * array_type(rows.type).size) * len(wanted)
    targets = yield rows, None
    updates = [np.flatnonzero(targets == row) for row in (wanted // columns).tolist()]
    counts = list(map(len, updates))
    yield 4 * REQUEST * max(counts) + GATHERED * sum(counts) * max(counts)
    slots = np.repeat(np.arange(len(wanted)), counts)
    base = yield x, wanted
    terms = yield values, np.concatenate(updates) * columns + wanted[slots] % columns
    result = arrays.scatter(base[:, None], slots, terms[:, None], fn=op.param("fn"))
    return np.asarray(result[back, 0])


def _philox(op: DefinedOp, index: Data) -> Rule:
    yield 20 * (REQUEST + GATHERED * len(index))
    (key,) = yield op.args[0], None
    row = (index // 4).astype(U64)
    blocks = np.stack(philox([row & 0xFFFFFFFF, row >> 32, 0, op.param("stream")], int(key)), 1)
    return np.asarray(blocks[np.arange(len(index)), index % 4], U32)


def _basis(op: DefinedOp, index: Data) -> Rule:
    yield 0.0
    assert op.definition.reference is not None
    unit = op.definition.reference(**op.params | {"index": 0, "shape": (1, 2)})[0, 0]
    return np.asarray((index % (2 * op.type.shape[-2]) == 2 * op.param("index")) * unit)


def _apply(op: DefinedOp, index: Data) -> Rule:
    gates, dtype, rows = op.param("gates"), op.type.dtype, array_type(op.args[1].type)
    result, entries = np.empty(len(index), dtype), index >> gates.qubits + 1
    for entry in np.unique(entries).tolist():
        yield len(gates) * costs.gate_seconds(dtype, 0)
        own = index[entries == entry]
        anchor = int(own[0]) >> 1
        watched = int(np.bitwise_or.reduce(own >> 1 ^ anchor))
        cone = Cone(gates, anchor, watched)
        yield cone.seconds(dtype)
        state = yield op.args[0], words_of(cube(anchor, cone.needed))
        first = entry * 8 * rows.shape[-2] % max(rows.size, 1)
        matrices = yield op.args[1], first + np.arange(8 * len(gates))
        # A state reads back without -0.0, also where no gate has touched it.
        words = cone.replay(state, matrices.reshape(-1, 8)) + 0
        result[entries == entry] = words[np.searchsorted(words_of(cube(anchor, watched)), own)]
    return result


def _pauli_sum(op: DefinedOp, index: Data) -> Rule:
    paulis = (yield op.args[1], None).reshape(-1, 2)
    yield costs.product_seconds(F64, len(paulis), len(paulis) * len(index))
    flips, signs = paulis.T[:, :, None]
    partners, turns = index >> 1 ^ flips, np.bitwise_count(flips & signs)
    # Y is i X Z. Each factor i exchanges the parts, and negates what becomes the real one.
    parts = yield op.args[0], (2 * partners + (index + turns) % 2).reshape(-1)
    negative = (np.bitwise_count(partners & signs) + (turns + 1 - index % 2) // 2) % 2 == 1
    images = parts.reshape(negative.shape).astype(F64)
    firsts = index // (2 * op.type.shape[-2]) * len(paulis)
    weights = yield op.args[2], (firsts + np.arange(len(paulis))[:, None]).reshape(-1)
    total = np.zeros(len(index))
    for weight, image in zip(weights.reshape(images.shape), np.where(negative, -images, images)):
        total = fma(weight, image, total)
    return np.asarray(total.astype(op.type.dtype) + 0)


def _varying(op: ControlOp, size: int) -> list[DefinedOp] | None:
    """The ops that change from trip to trip, if each lane of `size` goes its own way."""
    body = op.blocks[0]
    changing, found = set[SSAValue](body.args[: op.carried]), []
    for inner in list(body.ops)[:-1]:
        if changing.intersection(inner.operands):
            if not isinstance(inner, DefinedOp) or inner.definition not in POINTWISE:
                return None
            source = array_type(inner.args[0].type)
            if inner.definition is ops.VIEW:
                is_lanewise = source.size == 1 or ops.is_reshape(source, **inner.params)
            elif inner.definition is ops.GATHER:
                is_lanewise = inner.args[0] not in changing
            else:
                is_lanewise = inner.definition in (ops.MAP, ops.CHECK)
            if not is_lanewise:
                return None
            changing.add(inner.result)
            found.append(inner)
    return found if all(array_type(value.type).size in (1, size) for value in changing) else None


def lanes(op: ControlOp, value: SSAValue, index: Data) -> Rule:
    """A few lanes of a loop, through all its trips."""
    is_counted = isinstance(op, LoopOp) or (isinstance(op, ScanOp) and op.is_plain)
    if not is_counted or (varying := _varying(op, array_type(value.type).size)) is None:
        return (yield from whole(op, value, index))
    trips = op.param("length") if isinstance(op, ScanOp) else int((yield op.args[0], None)[0])
    maps = [inner for inner in varying if inner.definition is ops.MAP]
    yield max(trips, 0) * sum(costs.map_seconds(inner, len(index)) for inner in maps)

    body, values = op.blocks[0], dict[SSAValue, Data]()
    changing = {inner.result for inner in varying}
    read = [x for inner in varying for x in inner.args[inner.definition is ops.GATHER :]]
    for source in (*body.args[: op.carried], *read, *handed_on(body)):
        if source not in changing:
            values[source] = yield source, index if array_type(source.type).size > 1 else None
    steps = [(inner.definition, reference_of(inner), inner.args, inner.result) for inner in varying]
    for _ in range(trips):
        for definition, reference, args, result in steps:
            if definition is ops.GATHER:
                values[result] = yield args[0], values[args[1]].astype(I64)
            elif definition is ops.VIEW:
                values[result] = values[args[0]]
            else:
                values[result] = reference(*np.broadcast_arrays(*(values[x] for x in args)))
        values.update(zip(body.args, [values[x] for x in handed_on(body)]))
    return np.broadcast_to(values[body.args[op.results.index(value)]], len(index))


def whole(op: Operation, value: SSAValue, index: Index) -> Rule:
    yield costs.interpreter_seconds(op)
    operands = []
    for operand in op.operands:
        operands.append((yield operand, None).reshape(array_type(operand.type).shape))
    results = reference_of(op)(*operands)
    result: Data = results if isinstance(op, DefinedOp) else results[op.results.index(value)]
    result = result.reshape(-1)
    return result if index is None else result[index]


def fan_in(op: Operation) -> int:
    """Roughly how many elements of an operand each element of the result needs."""
    definition = op.definition if isinstance(op, DefinedOp) else None
    if definition is ops.PAULI_SUM:
        return array_type(op.operands[1].type).size
    if definition in POINTWISE:
        return 1
    if isinstance(op, ControlOp):
        return int(min(costs.trips(op), 1e6)) * len(op.blocks[0].ops)
    if isinstance(op, DefinedOp) and definition in (ops.REDUCE, ops.SCAN):
        return _axis(op)[0]
    return array_type(op.operands[0].type).shape[-1] if definition in COLLECTIVE else 1


POINTWISE = {
    ops.MAP: _map,
    ops.CHECK: _check,
    ops.IOTA: _iota,
    ops.VIEW: _view,
    ops.UPDATE: _update,
    ops.GATHER: _gather,
    ops.PHILOX: _philox,
    ops.BASIS: _basis,
    ops.PAULI_SUM: _pauli_sum,
}
# These read many elements for each of theirs, so a large share is cheaper to compute whole.
COLLECTIVE = {
    ops.REDUCE: _reduce,
    ops.SCAN: _scan,
    ops.DOT: _dot,
    ops.ARGSORT: _argsort,
    ops.SCATTER: _scatter,
    ops.APPLY: _apply,
}
