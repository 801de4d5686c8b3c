"""A CPU's sweep kernel, with the table that it reads and a launch for each sweep."""

from collections.abc import Hashable

import numpy as np
from xdsl.ir import Block

from samebits.codegen.iree.processors import Processor
from samebits.codegen.iree.sweep import SweepKernel
from samebits.codegen.iree.sweep_adjoint import AdjointKernel
from samebits.codegen.iree.sweep_table import encode, paces
from samebits.codegen.iree.sweep_tiles import RUN
from samebits.codegen.kernels import Grid, SweepCode
from samebits.codegen.sweep_plans import batch_scalars, kernel_plan
from samebits.ir.dialects.attributes import array_type, decode
from samebits.ir.dialects.kernel import AdjointOp, SweepOp

_MOST_TEXTS = 16
_TEXTS: dict[Hashable, str] = {}


def _spelling(block: Block) -> tuple[Hashable, ...]:
    """It is equal for equal bodies. Parameters are names, whole numbers and bytes."""
    values = [*block.args, *(result for op in block.ops for result in op.results)]
    numbers = {value: number for number, value in enumerate(values)}
    ops = (
        (op.name, *map(decode, op.properties.values()), *(numbers[x] for x in op.operands))
        for op in block.ops
    )
    return (*(array_type(value.type) for value in values), *ops)


def _text(kernel: SweepKernel, op: SweepOp, processor: Processor) -> str:
    """Circuits differ only in their tables, and writing is two fifths of lowering one."""
    bodies = ((name, _spelling(block)) for name, block in op.bodies.items())
    key = (type(kernel), processor, kernel.word, *bodies)
    if (text := _TEXTS.get(key)) is None:
        if len(_TEXTS) >= _MOST_TEXTS:
            _TEXTS.clear()
        text = _TEXTS[key] = kernel.write()
    return text


def sweep_kernel(op: SweepOp, processor: Processor, prefetch: int) -> SweepCode:
    kernel = (AdjointKernel if isinstance(op, AdjointOp) else SweepKernel)(op, processor)
    plan = kernel_plan(op)
    last_stages = np.append(plan.sweeps["first_stage"][1:], len(plan.stages)).tolist()
    table, marks = encode(plan, kernel.lane_bits, kernel.has_turns)
    grids = []
    for (first_stage, _, tile, spread, fixed), last_stage, pace in zip(
        plan.sweeps.tolist(), last_stages, paces(plan, table, RUN).clip(max=prefetch).tolist()
    ):
        length = kernel.scratch_length(1 << tile.bit_count())
        window = (first_stage, last_stage, 0, len(table))
        tiles = op.entries << spread.bit_count()
        geometry = (tile, spread, fixed, op.amplitudes, length)
        scalars = (*geometry, *batch_scalars(op), pace if tiles > 1 else 0, *window)
        grids.append(Grid(scalars, tiles, scratch=length * kernel.work.itemsize))
    return SweepCode(_text(kernel, op, processor), table.tobytes(), grids, marks)
