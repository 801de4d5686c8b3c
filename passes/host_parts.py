"""
Marks the parts of a circuit's program that the host may do for a device that cannot.

Once composites are expanded, a gate's sine looks like any user's. So the mark is a name around the
op's location, which every pass hands on to the ops and kernels that it makes.
"""

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp, NameLoc, StringAttr
from xdsl.ir import Operation, SSAValue, Use

from samebits.ir.circuit_types import is_state
from samebits.ir.dialects.array import GatherOp, MapOp, ReduceOp, ViewOp
from samebits.ir.dialects.attributes import array_type, dtype_of
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.dialects.circuit import (
    ApplyOp,
    BasisOp,
    ExpectOp,
    MatricesOp,
    OptimizedOp,
    SampleOp,
)
from samebits.ir.types import F64, I32, ArrayType

PARTS = MATRICES, READOUT, COLLAPSE = ("matrices", "readout", "collapse")


def host_part(op: Operation) -> str | None:
    """One of PARTS, or None for the user's own array work and for gates."""
    name = op.location.desc.data if isinstance(op.location, NameLoc) else None
    # A recipe expands to new matrices and to gates, which both inherit its mark.
    return name if name in PARTS and not isinstance(op, ApplyOp | BasisOp) else None


def _is_map(op: object, *names: str) -> bool:
    return isinstance(op, MapOp) and op.fn in names


def _sources(op: Operation) -> Iterator[SSAValue]:
    """Its operands, seen through views."""
    for value in op.operands:
        while isinstance(value.owner, ViewOp):
            value = value.owner.args[0]
        yield value


def _is_scaled_state(value: SSAValue) -> bool:
    """Whether these are q30 words in float64, times one number."""
    if not isinstance(product := value.owner, MapOp) or product.fn != "mul":
        return False
    # In lazy code the number is an argument, so its value is not known here.
    cast, (_, unit) = next(_sources(product)).owner, product.args
    if not isinstance(cast, MapOp) or array_type(unit.type) != ArrayType((), F64):
        return False
    (words, *_), is_cast = cast.args, _is_map(cast, "astype", "convert")
    return is_cast and dtype_of(words) == I32 and is_state(array_type(words.type))


def _is_weighted_sum(op: Operation) -> bool:
    """Of expectations, as `State.expectation` spells it."""
    if not isinstance(op, ReduceOp) or op.param("fn") != "add":
        return False
    (terms,) = (source.owner for source in _sources(op))
    if not isinstance(terms, MapOp) or terms.fn != "mul":
        return False
    return any(isinstance(source.owner, ExpectOp) for source in _sources(terms))


def _is_collapse(op: DefinedOp) -> bool:
    """The last op in rescaling the q30 words that a measurement keeps."""
    if not _is_map(op, "astype", "convert") or op.type.dtype != I32:
        return False
    rounded = op.args[0].owner
    return isinstance(rounded, MapOp) and rounded.fn == "rint" and _is_scaled_state(rounded.args[0])


def _own_part(op: DefinedOp) -> str | None:
    if isinstance(op, MatricesOp | OptimizedOp):
        return MATRICES
    if _is_collapse(op):
        return COLLAPSE
    is_amplitudes = _is_map(op, "complex") and all(map(_is_scaled_state, _sources(op)))
    is_read = isinstance(op, SampleOp | ExpectOp) or _is_map(op, "probability")
    return READOUT if is_read or is_amplitudes or _is_weighted_sum(op) else None


def _part_of_use(use: Use) -> str | None:
    if isinstance(use.operation, ApplyOp | OptimizedOp):
        return MATRICES if use.index else None
    return host_part(use.operation)


def _served_part(op: DefinedOp) -> str | None:
    """The part that all its uses belong to, as with angles. A state is the device's work."""
    parts = [_part_of_use(use) for use in op.result.uses]
    if not parts or not all(parts) or op.dialect_name() == "circuit":
        return None
    is_read = _is_map(op, "astype", "convert", "rint") or _is_scaled_state(op.result)
    return None if parts[0] != MATRICES and is_state(op.type) and not is_read else parts[0]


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
        if isinstance(op, ViewOp | GatherOp) and dtype_of(op.result).kind in "fc":
            source = op.args[0].owner
            _mark(op, host_part(source) if isinstance(source, Operation) else None)
    for op in reversed(program):
        _mark(op, _served_part(op))
