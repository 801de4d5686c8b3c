"""A placed design as a Python program for IRON, the interface of mlir-aie 1.4."""

from collections.abc import Iterator

from samebits.ir.dialects.aie import DesignOp, FifoOp, LinkOp, TileOp, TransferOp, WorkerOp

_HEAD = '''\
"""A design from samebits. Run with mlir-aie 1.4, it prints its MLIR."""

import numpy as np
from aie.helpers.taplib import TensorAccessPattern
from aie.iron import Kernel, ObjectFifo, Program, Runtime, TaskGroup, Worker
from aie.iron.device import {device}, Tile


def words(count):
    return np.ndarray[(count,), np.dtype[np.int32]]


def span(total, offset, count):
    return TensorAccessPattern((1, total), offset, [1, 1, 1, count], [0, 0, 0, 1])


def work(source, sink, function):
    function(source.acquire(1), sink.acquire(1))
    source.release(1)
    sink.release(1)

'''


def _fifos(design: DesignOp, fifos: dict[str, FifoOp]) -> Iterator[str]:
    parts = {part for link in design.parts(LinkOp) for part in link.param("parts")}
    for name, fifo in fifos.items():
        if name not in parts:
            words, depth = fifo.param("words"), fifo.param("depth")
            yield f'{name} = ObjectFifo(words({words}), depth={depth}, name="{name}")'
    for link in design.parts(LinkOp):
        kind, whole, names = link.param("kind"), link.param("whole"), link.param("parts")
        handle, end = ("cons", "consumer") if kind == "split" else ("prod", "producer")
        types = ", ".join(f"words({fifos[name].param('words')})" for name in names)
        yield f"[{', '.join(names)}] = {whole}.{handle}().{kind}("
        yield f"    {list(link.param('offsets'))},"
        yield f"    tile={fifos[whole].param(end)},"
        yield f"    depths={[fifos[name].param('depth') for name in names]},"
        yield f"    obj_types=[{types}],"
        yield f"    names={list(names)},".replace("'", '"')
        yield ")"


def _workers(design: DesignOp, fifos: dict[str, FifoOp]) -> Iterator[str]:
    workers = design.parts(WorkerOp)
    ends = (fifos[workers[0].param(end)] for end in ("source", "sink"))
    types = ", ".join(f"words({fifo.param('words')})" for fifo in ends)
    yield f'function = Kernel("{design.param("name")}", "kernel.o", [{types}])'
    yield "workers = ["
    for worker in workers:
        tile, source, sink, stack = map(worker.param, ("tile", "source", "sink", "stack"))
        arguments = f"[{source}.cons(), {sink}.prod(), function]"
        yield f"    Worker(work, {arguments}, tile={tile}, stack_size={stack}),"
    yield "]"


def _runtime(design: DesignOp, fifos: dict[str, FifoOp]) -> Iterator[str]:
    buffers, transfers = design.param("buffers"), design.parts(TransferOp)
    handles = {}
    for op in transfers:
        name = op.param("fifo")
        handle, end = ("prod", "producer") if op.param("kind") == "fill" else ("cons", "consumer")
        handles[name] = f"{name}.{handle}(tile={fifos[name].param(end)})"
    yield "def sequence("
    yield from (
        f"    {name}," for name in (*(f"buffer_{k}" for k in range(len(buffers))), *handles)
    )
    yield "):"
    yield "    group = TaskGroup()"
    for op in transfers:
        kind, fifo, buffer = map(op.param, ("kind", "fifo", "buffer"))
        tap = f"span({buffers[buffer]}, {op.param('offset')}, {op.param('words')})"
        wait = ", wait=True" * (kind == "drain")
        yield f"    {fifo}.{kind}(buffer_{buffer}, tap={tap}{wait}, group=group)"
    yield "    group.finish()\n\n"
    yield "arguments = ["
    yield from (f"    {x}," for x in (*(f"words({words})" for words in buffers), *handles.values()))
    yield "]"


def iron_program(design: DesignOp) -> str:
    device = design.param("generation").upper()
    fifos = {op.param("name"): op for op in design.parts(FifoOp)}
    tiles = [
        f"{op.param('name')} = Tile({op.param('column')}, {op.param('row')})"
        for op in design.parts(TileOp)
    ]
    return "\n".join(
        [
            _HEAD.format(device=device),
            *(*tiles, "", *_fifos(design, fifos), "", *_workers(design, fifos), "\n"),
            *_runtime(design, fifos),
            f"program = Program({device}(), Runtime(sequence, arguments), workers=workers)",
            "print(program.resolve_program())\n",
        ]
    )
