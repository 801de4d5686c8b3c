"""
Marks the parts of a circuit's program that the host may do for a device that cannot.

Once composites are expanded, a gate's sine looks like any user's. So the mark is a name around the
op's location, which every pass hands on to the ops and kernels that it makes.
"""

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp, NameLoc, StringAttr
from xdsl.ir import Operation, SSAValue

from samebits.ir.dialects.array import ConstantOp, MapOp, ReduceOp, ViewOp
from samebits.ir.dialects.attributes import array_type, dtype_of
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.dialects.circuit import ApplyOp, ExpectOp, MatricesOp, SampleOp
from samebits.ir.formats import one
from samebits.ir.types import F64, I32

MATRICES, READOUT = "matrices", "readout"


def host_part(op: Operation) -> str | None:
    """MATRICES, READOUT, or None for the user's own array work and for gates."""
    name = op.location.desc.data if isinstance(op.location, NameLoc) else None
    return name if name in (MATRICES, READOUT) else None


def _is_map(op: object, *names: str) -> bool:
    return isinstance(op, MapOp) and op.fn in names


def _sources(op: Operation) -> Iterator[SSAValue]:
    """Its operands, seen through views."""
    for value in op.operands:
        while isinstance(value.owner, ViewOp):
            value = value.owner.args[0]
        yield value


def _is_state(value: SSAValue) -> bool:
    shape, dtype = array_type(value.type)
    return dtype == I32 and len(shape) >= 2 and shape[-1] == 2 and shape[-2].bit_count() == 1


def _is_scaled_state(value: SSAValue) -> bool:
    """Whether these are the values of q30 words, as `State.amplitudes` spells them."""
    if not isinstance(product := value.owner, MapOp) or product.fn != "mul":
        return False
    cast, unit = (source.owner for source in _sources(product))
    if not isinstance(unit, ConstantOp) or unit.type.dtype != F64 or unit.value != 1 / one(I32):
        return False
    return (
        isinstance(cast, MapOp) and _is_map(cast, "astype", "convert") and _is_state(cast.args[0])
    )


def _is_weighted_sum(op: Operation) -> bool:
    """Of expectations, as `State.expectation` spells it."""
    if not isinstance(op, ReduceOp) or op.param("fn") != "add":
        return False
    (terms,) = (source.owner for source in _sources(op))
    if not isinstance(terms, MapOp) or terms.fn != "mul":
        return False
    return any(isinstance(source.owner, ExpectOp) for source in _sources(terms))


def _own_part(op: DefinedOp) -> str | None:
    if isinstance(op, MatricesOp):
        return MATRICES
    is_amplitudes = _is_map(op, "complex") and all(map(_is_scaled_state, _sources(op)))
    is_read = isinstance(op, SampleOp | ExpectOp) or _is_map(op, "probability")
    return READOUT if is_read or is_amplitudes or _is_weighted_sum(op) else None


def _served_part(op: DefinedOp) -> str | None:
    """The part that all its uses belong to, as with angles. A state is the device's work."""
    parts = [
        MATRICES if isinstance(use.operation, ApplyOp) and use.index else host_part(use.operation)
        for use in op.result.uses
    ]
    return parts[0] if parts and all(parts) and not _is_state(op.result) else None


def _mark(op: Operation, part: str | None) -> None:
    if part and not host_part(op):
        op.location = NameLoc(StringAttr(part), op.location)


def mark_host_parts(module: ModuleOp) -> None:
    """Takes a traced module."""
    program = [op for op in module.walk() if isinstance(op, DefinedOp)]
    if not any(op.dialect_name() == "circuit" or _own_part(op) for op in program):
        return
    for op in program:
        _mark(op, _own_part(op))
        # Picking some of the host's floats computes nothing.
        if isinstance(op, ViewOp) and dtype_of(op.result).kind in "fc":
            source = op.args[0].owner
            _mark(op, host_part(source) if isinstance(source, Operation) else None)
    for op in reversed(program):
        _mark(op, _served_part(op))
