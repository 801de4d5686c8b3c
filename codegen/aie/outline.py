"""
Moves the kernels' arithmetic into the functions of designs.

A core sees only streams. So a kernel keeps its positions, loads, stores and loops, which the host
runs, and its arithmetic becomes `aie.call`s of straight-line pieces that fit a core.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from blake3 import blake3
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from samebits.codegen.aie.layout import MOST_PLANES
from samebits.codegen.hosting import hosted_as, is_whole_kernel, positions_of
from samebits.ir.builder import IRBuilder
from samebits.ir.dialects.aie import CallOp, DesignOp, FunctionOp
from samebits.ir.dialects.array import ConstantOp, MapOp
from samebits.ir.dialects.attributes import array_type, dtype_of
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.dialects.kernel import GridOp, LoadOp, StoreOp, SweepOp
from samebits.ir.errors import UnsupportedError
from samebits.ir.kernel_builder import BodyBuilder
from samebits.ir.types import I32, I64
from samebits.passes.exact.cleanup import remove_dead_code

# A value takes at most two planes, and one more op adds at most three operands, so a piece's
# objects fit. Each op then has about 170 of the 16,384 bytes of a core's program memory.
MOST_OPS = MOST_PLANES // 2
MOST_OPERANDS = MOST_OPS - 3


class _Designs:
    """A design is named after its function's digest, so equal functions share one."""

    def __init__(self, module: ModuleOp):
        self._module = module
        self._names = {op.param("name") for op in module.ops if isinstance(op, DesignOp)}

    def add(self, form: str, body: Region) -> str:
        numbers = {value: number for number, value in enumerate(body.block.args)}
        lines: list[object] = [dtype_of(value) for value in numbers]
        for op in body.block.ops:
            params = op.params if isinstance(op, DefinedOp) else None
            lines.append((op.name, params, [numbers[value] for value in op.operands]))
            numbers.update({value: len(numbers) for value in op.results})
        name = f"{form}_{blake3(repr(lines).encode()).hexdigest(8)}"
        if name not in self._names:
            self._names.add(name)
            function = FunctionOp.make(regions=[body], form=form)
            design = DesignOp.make(regions=[Region(Block([function]))], name=name)
            self._module.body.block.add_op(design)
        return name


def _pieces(block: Block, positions: set[SSAValue]) -> Iterator[tuple[list[MapOp], list[StoreOp]]]:
    """Runs of arithmetic, each with the stores that have to wait for it."""
    piece: dict[MapOp, None] = {}
    stores: list[StoreOp] = []
    operands: set[SSAValue] = set()
    for op in list(block.ops):
        is_arithmetic = isinstance(op, MapOp) and op.result not in positions
        is_full = len(piece) >= MOST_OPS or len(operands) > MOST_OPERANDS
        is_free = isinstance(op, ConstantOp | MapOp | LoadOp | StoreOp)
        if piece and (is_full if is_arithmetic else not is_free):
            yield [*piece], stores
            piece, stores, operands = {}, [], set()
        if is_arithmetic:
            assert isinstance(op, MapOp)
            outside = (value for value in op.operands if value.owner not in piece)
            operands.update(x for x in outside if not isinstance(x.owner, ConstantOp))
            piece[op] = None
        elif isinstance(op, StoreOp) and piece:
            stores.append(op)


def _outline(piece: Sequence[MapOp], stores: Sequence[StoreOp], designs: _Designs) -> None:
    inside: set[object] = set(piece)
    used = dict.fromkeys(x for op in piece for x in op.operands if x.owner not in inside)
    # A stream needs a plane, even if the function has only constants.
    operands = [x for x in used if not isinstance(x.owner, ConstantOp)] or [*used][:1]
    results = [op.result for op in piece if any(u.operation not in inside for u in op.result.uses)]

    function = BodyBuilder([dtype_of(value) for value in operands], piece[-1].location)
    values: dict[SSAValue, SSAValue] = dict(zip(operands, function.block.args))
    constants = [x.owner for x in used if x not in values and isinstance(x.owner, Operation)]
    for op in (*constants, *piece):
        function.block.add_op(op.clone(values))
    callee = designs.add("map", function.finish([function.wrap(values[x]) for x in results]))

    types = [array_type(value.type) for value in results]
    block, call = piece[0].parent, CallOp.make(operands, types, callee=callee)
    assert block is not None
    last = max((*piece[-1:], *stores[-1:]), key=block.get_operation_index)
    assert last.next_op is not None
    builder = IRBuilder(block, last.next_op, last.location)
    for old, new in zip(results, builder.insert(call)):
        old.replace_all_uses_with(new.handle)
    for store in stores:
        block.detach_op(store)
        builder.insert(store)
    for op in reversed(piece):
        Rewriter.erase_op(op)


def _gate_function(sweep: SweepOp) -> Region:
    function = BodyBuilder([I32] * 8, sweep.location)
    wide = [part.convert(I64) for part in function.replay(sweep.bodies["row"], function.args)]
    re, im = (part.convert(I32) for part in wide)
    fits = re.convert(I64).eq(wide[0]) & im.convert(I64).eq(wide[1])
    body = function.finish([re, im, fits])
    remove_dead_code(body.block)
    return body


@dataclass(frozen=True)
class Outline(ModulePass):
    """
    Exact: each op runs once on the same operands. A store is only put off past other positions.

    A sweep gets the `design` that has its row, with the range check.
    """

    name = "aie-outline"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        designs = _Designs(op)
        for kernel in [inner for inner in op.walk() if isinstance(inner, GridOp | SweepOp)]:
            if isinstance(kernel, SweepOp):
                if kernel.state.dtype != I32 or len(kernel.written) > 1:
                    raise UnsupportedError("aie runs only q30 circuits", where=kernel.place)
                kernel.set_param("design", designs.add("gates", _gate_function(kernel)))
            elif not hosted_as(kernel, is_whole_kernel):
                if not is_whole_kernel(kernel):
                    raise UnsupportedError("aie cannot run floats", where=kernel.place)
                for region in kernel.regions:
                    remove_dead_code(region.block)
                positions = positions_of(kernel)
                for block in list(kernel.walk_blocks()):
                    for piece, stores in list(_pieces(block, positions)):
                        _outline(piece, stores, designs)
                    remove_dead_code(block)
