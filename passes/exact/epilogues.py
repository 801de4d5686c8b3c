"""Moves the elementwise kernel that reads a product into the product's own kernel."""

from collections import Counter as Tally
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from samebits.ir.builder import IRBuilder, functions_of, replace
from samebits.ir.dialects.attributes import array_type, dtype_of
from samebits.ir.dialects.control import blocks_within
from samebits.ir.dialects.kernel import UNTIED, LoadOp, LoopOp, MapKernelOp, StoreOp
from samebits.ir.dialects.products import DotKernelOp
from samebits.ir.kernel_builder import BodyBuilder
from samebits.passes.exact.bodies import Elements
from samebits.passes.exact.grouping import MOST_BUFFERS, is_alias, underlying
from samebits.passes.exact.indexing import Counter, Division, Index, flat_index

_AXES = ("matrix", "row", "column")


def _divides_columns(index: Index, is_divided: bool = False) -> bool:
    return any(
        _divides_columns(atom.index, True)
        if isinstance(atom, Division)
        else is_divided and atom.name == _AXES[-1]
        for atom, _ in index.terms
    )


def _point_of(reader: MapKernelOp, dot: DotKernelOp) -> list[Index] | None:
    """The reader's point at the product's. None if neighbouring columns would need divisions."""
    counters = [Index.of(Counter(name, extent)) for name, extent in zip(_AXES, dot.extents)]
    rest, point = flat_index(counters, dot.extents), []
    for extent in reader.extents[:0:-1]:
        rest, coordinate = rest.divided(extent)
        point.append(coordinate)
    point.append(rest)
    return None if any(map(_divides_columns, point)) else point[::-1]


def _epilogue(reader: MapKernelOp, slot: int, point: list[Index]) -> Region:
    """The reader's own ops, with the total in place of the loads of `slot`."""
    old = reader.body
    indices = [dtype_of(old.args[0])] * (len(_AXES) + len(reader.scalars))
    body = BodyBuilder([*indices, dtype_of(reader.operands[slot])], reader.location)
    *arguments, total = body.args
    elements = Elements((), body, [])
    elements.counters.update(zip(_AXES, arguments))
    for argument, new in zip(old.args, [*map(elements.position, point), *arguments[len(_AXES) :]]):
        argument.replace_all_uses_with(new.handle)
    for op in list(old.ops):
        if isinstance(op, LoadOp) and op.slot == slot:
            replace(op, [total.handle])
            continue
        if isinstance(op, LoadOp | StoreOp):
            op.set_param("slot", op.slot + 2 - (op.slot > slot))
        body.block.add_op(old.detach_op(op))
    return Region(body.block)


def _erase_unread(value: SSAValue) -> None:
    """Erases a value's op, and the reshapes of it."""
    for use in list(value.uses):
        _erase_unread(use.operation.results[0])
    assert isinstance(value.owner, Operation)
    Rewriter.erase_op(value.owner)


def _merge(dot: DotKernelOp, reader: MapKernelOp, slot: int, point: list[Index]) -> None:
    merged = DotKernelOp.make(
        [*dot.args, *reader.args[:slot], *reader.args[slot + 1 :]],
        [array_type(kind) for kind in reader.result_types],
        [_epilogue(reader, slot, point), *map(dot.detach_region, dot.regions[1:])],
        scalars=reader.scalars,
        ties=reader.ties,
    )
    merged.properties = dot.properties | merged.properties
    IRBuilder.ahead_of(reader).insert(merged)
    merged.location = dot.location
    replace(reader, merged.results)
    _erase_unread(dot.results[0])


def _is_plain(reader: MapKernelOp) -> bool:
    return (
        set(reader.ties) == {UNTIED}
        and len(reader.operands) + len(reader.results) <= MOST_BUFFERS
        and not any(isinstance(op, LoopOp) for op in reader.body.ops)
    )


def _fuse_epilogues(block: Block) -> None:
    dots: dict[SSAValue, DotKernelOp] = {
        op.results[0]: op for op in block.ops if isinstance(op, DotKernelOp)
    }
    if not dots:
        return
    reads = Tally(underlying(x) for op in block.ops if not is_alias(op) for x in op.operands)
    for reader in [op for op in block.ops if isinstance(op, MapKernelOp) and _is_plain(op)]:
        for slot, source in enumerate(map(underlying, reader.operands)):
            if source in dots and reads[source] == 1 and slot in reader.param("in_step"):
                if (point := _point_of(reader, dots[source])) is not None:
                    _merge(dots[source], reader, slot, point)
                    break


@dataclass(frozen=True)
class Epilogues(ModulePass):
    """Exact: each total meets the same ops, without a trip through memory."""

    name = "epilogues"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_of(op):
            for block in blocks_within(function.body.block):
                _fuse_epilogues(block)
