"""Circuits under `vmap` and `grad`. Every circuit op takes a batch as its leading axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from samebits.frontend.array import Array
from samebits.frontend.numpy import reductions, views
from samebits.frontend.numpy.maps import apply
from samebits.frontend.transforms.replay import recorded
from samebits.frontend.transforms.rules import Applied, stacked, vjp_rule, vmap_rule
from samebits.ir import ops
from samebits.ir.errors import UnsupportedError
from samebits.ir.formats import NOT_UNITARY
from samebits.ir.gates import KINDS
from samebits.ir.table import GateTable
from samebits.ir.types import I32, Shape

Mapped = tuple[bool, ...]

_HAS_ANGLES = np.array([kind.parameters > 0 and kind.name != "matrix" for kind in KINDS])


def _shared_or_own(x: Array, is_mapped: bool, batch: Shape, rank: int) -> Array:
    """An operand with `rank` axes of its own. It has either no batch, or all of it."""
    if x.ndim == rank:
        return x
    if is_mapped:
        missing = (1,) * (len(batch) + rank - x.ndim)
        x = views.reshaped(x, (batch[0], *missing, *x.shape[1:]))
    return views.broadcast(x, (*batch, *x.shape[-rank:]))


def _require_shared(is_mapped: bool, what: str) -> None:
    if is_mapped:
        raise UnsupportedError(f"under vmap, all examples must have the same {what}")


def _by_values(op: ops.OpDef) -> None:
    @vmap_rule(op)
    def rule(size: int, mapped: Mapped, kinds: Array, slots: Array, *rest: Array) -> Array:
        _require_shared(any(mapped[:2]), "gates")
        return recorded(op, kinds, slots, *(stacked(*x, size) for x in zip(rest, mapped[2:])))


def _by_gates(op: ops.OpDef) -> None:
    @vmap_rule(op)
    def rule(size: int, mapped: Mapped, *inputs: Array, **params: Any) -> Array:
        states = [stacked(*x, size) for x in zip(inputs[:-1], mapped)]
        matrices = _shared_or_own(inputs[-1], mapped[-1], states[0].shape[:-2], 2)
        return recorded(op, *states, matrices, **params)


def _by_strings(op: ops.OpDef) -> None:
    @vmap_rule(op)
    def rule(size: int, mapped: Mapped, state: Array, paulis: Array, *rest: Array) -> Array:
        _require_shared(mapped[1], "Pauli strings")
        weights = (stacked(*x, size) for x in zip(rest, mapped[2:]))
        return recorded(op, stacked(state, mapped[0], size), paulis, *weights)


for _op in (ops.MATRICES, ops.ANGLE_COTANGENTS):
    _by_values(_op)
for _op in (ops.APPLY, ops.OPTIMIZED, ops.MATRIX_COTANGENTS, ops.STATE_COTANGENT):
    _by_gates(_op)
for _op in (ops.EXPECT, ops.PAULI_SUM):
    _by_strings(_op)


@vmap_rule(ops.SAMPLE)
def _sample(size: int, mapped: Mapped, state: Array, stream: Array, *, shape: Shape) -> Array:
    state = stacked(state, mapped[0], size)
    stream = _shared_or_own(stream, mapped[1], state.shape[:-2], 1)
    return recorded(ops.SAMPLE, state, stream, shape=(size, *shape))


def _require_floats(state: Array) -> None:
    if state.dtype == I32:
        raise UnsupportedError(
            "a circuit in q30 has no gradient, as its words are integers that cannot hold one",
            hint='simulate it with format="c64" or format="c128"',
        )


def _marked(gates: GateTable) -> bytes:
    """The gates whose matrices may have a use for a cotangent. Each one's sums are its own."""
    return gates.varying or _HAS_ANGLES[gates.kinds].tobytes()


@vjp_rule(ops.APPLY, ops.OPTIMIZED, fixed_point=True)
def _apply(step: Applied, g: Array) -> Sequence[Array | None]:
    """After a recipe too, the way back is through the gates as written."""
    gates, (state, matrices) = step.params["gates"], step.inputs
    _require_floats(state)
    if gates.not_unitary is not None:
        place = gates.place(gates.not_unitary)
        added = f"it was added at {place.file}:{place.line}; " if place else ""
        raise UnsupportedError(
            NOT_UNITARY.format(gates.not_unitary),
            hint=f"{added}use unitary gates, or put this one in an earlier, constant simulation",
        )
    if not len(gates):
        return [g, None]
    by_state = by_matrices = None
    if step.active[0]:
        by_state = recorded(ops.STATE_COTANGENT, g, matrices, gates=gates)
    if step.active[1] and 1 in (marked := _marked(gates)):
        operands = step.result, g, matrices
        by_matrices = recorded(ops.MATRIX_COTANGENTS, *operands, gates=gates, marked=marked)
        if by_matrices.ndim > matrices.ndim:
            by_matrices = reductions.sum(by_matrices, tuple(range(state.ndim - 2)))
    return [by_state, by_matrices]


@vjp_rule(ops.MATRICES)
def _matrices(step: Applied, g: Array) -> Sequence[Array | None]:
    return [None, None, recorded(ops.ANGLE_COTANGENTS, *step.inputs, g)]


@vjp_rule(ops.EXPECT)
def _expect(step: Applied, g: Array) -> Sequence[Array | None]:
    return [recorded(ops.PAULI_SUM, *step.inputs, apply("add", g, g)), None]


@vjp_rule(ops.PAULI_SUM, ops.MATRIX_COTANGENTS, ops.STATE_COTANGENT, ops.ANGLE_COTANGENTS)
def _again(step: Applied, g: Array) -> Sequence[Array | None]:
    raise UnsupportedError(
        "a circuit has no second derivative, as the adjoint method keeps no states to go back over",
        hint="take finite differences or parameter shifts of the gradient",
    )
