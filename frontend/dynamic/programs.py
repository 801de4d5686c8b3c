"""
The device's part of a dynamic circuit, in ordinary ops.

Qubits, outcomes, factors and angles are data, so a circuit needs one program for each distinct
stretch of gates, and a few more.
"""

from contextvars import ContextVar
from typing import Any

import numpy as np

from samebits.frontend.array import Array
from samebits.frontend.circuit.nodes import applied
from samebits.frontend.compile import compile
from samebits.frontend.graph import record
from samebits.frontend.numpy import elementwise
from samebits.ir import ops
from samebits.ir.table import GateTable
from samebits.ir.types import F64, I32, I64, Shape


def positions(shape: Shape, largest: int = 0) -> Array:
    """In the narrower type, if that holds them and `largest`."""
    dtype = I32 if max(int(np.prod(shape)), largest) < 1 << 31 else I64
    return Array(record(ops.IOTA, shape=shape, dtype=dtype))


def _sum(weights: Array) -> Array:
    return Array(record(ops.REDUCE, weights.node, fn="add_saturating", axis=0))


def apply(words: Array, matrices: Array, table: bytes, optimize: int) -> Array:
    return Array(applied(words.node, matrices.node, GateTable.from_bytes(table), optimize))


def weights(words: Array) -> Array:
    return elementwise.apply("weight", words[:, 0], words[:, 1])


def halves(words: Array, mask: Array) -> tuple[Array, Array]:
    """The weights where the qubit of the mask is 0, and where it is 1. They saturate."""
    index = positions((len(words),))
    is_one = index & mask.astype(index.dtype) != 0
    zero = np.uint64(0)
    # Float weights that both sums used would be stored. A sign changes none, and keeps them apart.
    again = words if words.dtype == I32 else -words
    return (
        _sum(elementwise.where(is_one, zero, weights(words))),
        _sum(elementwise.where(is_one, weights(again), zero)),
    )


def collapse(words: Array, mask: Array, kept: Array, factor: Array) -> Array:
    """Scales the amplitudes whose index has `kept` under the mask, and zeroes the others."""
    index = positions(words.shape) >> 1
    scaled = words.astype(F64) * factor
    if words.dtype == I32:
        scaled = elementwise.apply("rint", scaled)
    is_kept = index & mask.astype(index.dtype) == kept.astype(index.dtype)
    # Adding zero turns -0.0 into 0.0.
    result: Array = elementwise.where(is_kept, scaled.astype(words.dtype) + 0, 0)
    return result


def sample(words: Array, stream: Array, count: int) -> Array:
    return Array(record(ops.SAMPLE, words.node, stream.node, shape=(count,)))


def compiled_apply() -> Any:
    return compile(apply, static=("table", "optimize"), donate="words")


# It keeps the code of every stretch, so a caller that wants to free that sets one of its own.
APPLY: ContextVar[Any] = ContextVar("apply", default=compiled_apply())  # noqa: B039
WEIGHTS = compile(weights)
HALVES = compile(halves)
COLLAPSE = compile(collapse, donate="words")
SAMPLE = compile(sample, static="count")
