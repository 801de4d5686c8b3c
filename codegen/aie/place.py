"""Spreads each design's function over every core."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from samebits.codegen.aie.layout import GATES, ROUNDS, Layout, map_layout
from samebits.ir.dialects.aie import (
    COLUMNS,
    CORE_ROWS,
    MEMORY_ROW,
    SHIM_ROW,
    DesignOp,
    FifoOp,
    FunctionOp,
    LinkOp,
    TileOp,
    TransferOp,
    WorkerOp,
)

# One object travels while the core works on the other.
_DEPTH = 2
# Room to spill a vector for each op of the longest function. An object of gates shares its bank.
_STACK_BYTES = 7680


def layout_of(function: FunctionOp) -> Layout:
    return GATES if function.param("form") == "gates" else map_layout(*function.signature)


def _column(column: int, layout: Layout) -> Iterator[Operation]:
    """A shim has two channels each way, so a memory tile stands between it and the four cores."""
    shim, memory = f"shim_{column}", f"memory_{column}"
    cores = {f"core_{column}_{row}": row for row in CORE_ROWS}
    for name, row in {shim: SHIM_ROW, memory: MEMORY_ROW, **cores}.items():
        yield TileOp.make(name=name, column=column, row=row)

    ways = ("to", "split", "fill", layout.source), ("from", "join", "drain", layout.sink)
    for buffer, (way, link, transfer, words) in enumerate(ways):
        whole, total = f"{way}_{memory}", words * len(cores)
        parts = {f"{way}_{core}": ((memory, core), words) for core in cores}
        for name, (ends, length) in {whole: ((shim, memory), total), **parts}.items():
            first, last = ends if way == "to" else ends[::-1]
            yield FifoOp.make(name=name, producer=first, consumer=last, words=length, depth=_DEPTH)
        offsets = tuple(range(0, total, words))
        yield LinkOp.make(kind=link, whole=whole, parts=tuple(parts), offsets=offsets)
        span = {"offset": column * ROUNDS * total, "words": ROUNDS * total}
        yield TransferOp.make((), (), (), kind=transfer, fifo=whole, buffer=buffer, **span)
    for core in cores:
        yield WorkerOp.make(tile=core, source=f"to_{core}", sink=f"from_{core}", stack=_STACK_BYTES)


@dataclass(frozen=True)
class Place(ModulePass):
    """Exact: it adds no arithmetic, and each object passes through one core."""

    name = "aie-place"
    generation: str = "npu2"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for design in op.ops:
            if isinstance(design, DesignOp) and "generation" not in design.properties:
                layout, columns = layout_of(design.function), COLUMNS[self.generation]
                for column in range(columns):
                    design.regions[0].block.add_ops(_column(column, layout))
                objects = columns * ROUNDS * len(CORE_ROWS)
                design.set_param("generation", self.generation)
                design.set_param("buffers", (objects * layout.source, objects * layout.sink))
