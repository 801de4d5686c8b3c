"""`kernel.map` with a thread for each few points, and rows and blocks with a team of warps each."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from xdsl.ir import SSAValue

from samebits.codegen.cuda.expressions import c_type, literal, signature
from samebits.codegen.cuda.packs import PACK, Packs, can_pack
from samebits.codegen.kernels import Grid
from samebits.codegen.phases import Phase, phases_of
from samebits.ir.dialects.attributes import dtype_of
from samebits.ir.dialects.kernel import (
    GridOp,
    ReduceKernelOp,
    RowsKernelOp,
    StoreOp,
    TotalOp,
    yielded,
)

_THREADS = 256
_WARP = 32
_MOST_WARPS = 32
# Teams of one warp share a block.
_LONE_WARPS = 4
# With fewer points than this the card has threads to spare, so each takes as few as it can.
_BUSY = 1 << 18
# A thread's chunks are unrolled, so a longer body gets as few as will do.
_MOST_UNROLLED_OPS = 250
# The shared memory in which the warps of a team pool one total.
_SLOT_BYTES = 256
# The largest team then holds 16 elements in each thread, which leaves registers to compute with.
LONGEST_ROW = 16384

Totalling = ReduceKernelOp | TotalOp


@cache
def header() -> str:
    return Path(__file__).with_name("grids.cuh").read_text()


def _finish(packs: Packs, sizes: Sequence[str], threads: int) -> str:
    scalars = (*sizes, *(f"s{k}" for k in range(len(packs.op.scalars))))
    return "\n".join([signature(packs.bindings, scalars, [threads]) + " {", *packs.code.lines, "}"])


def _locate(packs: Packs, flat: str, inner: Sequence[int | str]) -> list[str]:
    """Names the body's arguments, and gives the coordinates of `flat` in extents ending so."""
    op, code = packs.op, packs.code
    index = dtype_of(op.body.args[0])
    unsigned = "u" + c_type(index)[1:]
    rest, point = code.variable(index, flat), []
    for extent in reversed(inner):
        point.append(code.variable(index, f"({unsigned}){rest} % ({unsigned}){extent}"))
        rest = code.variable(index, f"({unsigned}){rest} / ({unsigned}){extent}")
    point = [rest, *reversed(point)]
    scalars = [code.variable(index, f"s{k}") for k in range(len(op.scalars))]
    packs.shared.update(zip(op.body.args, point))
    packs.shared.update(zip(op.body.args[len(op.extents) :], scalars))
    return point


def _map_kernel(op: GridOp) -> tuple[str, Grid]:
    points = math.prod(op.extents)
    packs = Packs(op, PACK if points >= _BUSY and can_pack(op) else 1)
    packs.code.line(f"i64 point = ((i64)blockIdx.x * {_THREADS} + threadIdx.x) * {packs.width};")
    packs.code.line("if (point >= points) return;")
    packs.start(_locate(packs, "point", op.extents[1:])[-1])
    packs.run(list(op.body.ops)[:-1])
    grid = Grid((points, *op.scalars), -(-points // (_THREADS * packs.width)), _THREADS)
    return _finish(packs, ["points"], _THREADS), grid


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


class _Layout(NamedTuple):
    """A warp holds `chunks` neighbouring chunks of a row, and a thread `width` points of each."""

    width: int
    chunks: int
    warps: int

    @staticmethod
    def of(op: GridOp, length: int, chunks: int) -> "_Layout":
        """A thread's loads are in flight together, so `chunks` of them fill the memory's pipe."""
        is_busy = math.prod(op.extents) >= _BUSY
        wants_packs = length >= (_WARP * PACK if is_busy else 2 * _THREADS)
        width = PACK if wants_packs and can_pack(op) else 1
        needed = -(-length // (_WARP * width))
        is_short = sum(1 for _ in op.body.walk()) <= _MOST_UNROLLED_OPS
        chunks = min(chunks * (2 if width == 1 else 1), needed) if is_busy and is_short else 1
        chunks = _power_of_two(max(chunks, -(-needed // _MOST_WARPS)))
        assert chunks <= _WARP, "the hints allow no longer row"
        return _Layout(width, chunks, -(-needed // chunks))

    @property
    def points(self) -> int:
        return self.width * self.chunks * self.warps * _WARP

    @property
    def threads(self) -> int:
        return _WARP * (self.warps if self.warps > 1 else _LONE_WARPS)


class _Team:
    """The warps that work on one `item`: a row, or a block of one."""

    def __init__(self, op: GridOp, length: int, chunks: int):
        self.layout = layout = _Layout.of(op, length, chunks)
        self.packs = Packs(op, layout.width)
        self.code = code = self.packs.code
        self.slots = 0
        size = layout.warps * _WARP
        code.line(f"i64 item = (i64)blockIdx.x * {layout.threads // size} + threadIdx.x / {size};")
        code.line("if (item >= items) return;")
        code.line(f"int member = threadIdx.x % {size};")
        of_warp = f"member / {_WARP} * {_WARP * layout.chunks}"
        code.line(f"int first = ({of_warp} + member % {_WARP}) * {layout.width};")

    def grid(self, items: int, *scalars: int) -> Grid:
        threads = self.layout.threads
        groups = -(-items * self.layout.warps * _WARP // threads)
        return Grid((items, *scalars), groups, threads, self.slots * _SLOT_BYTES)

    def _combiner(self, op: Totalling) -> str:
        code, kind = self.code, c_type(op.identity.dtype)
        name = code.new_name()
        code.line(f"auto {name} = []({kind} a, {kind} b) {{")
        code.line(f"return {code.evaluate(op.regions[-1].block, ['a', 'b'])[0]};")
        code.line("};")
        return name

    def _total(self, op: Totalling, parts: str, combine: str) -> str:
        code, dtype, warps = self.code, op.identity.dtype, self.layout.warps
        order = "ordered" if op.param("ordered") else "unordered"
        total = code.variable(dtype, f"{order}_total({parts}, {combine})")
        if warps == 1:
            return total
        identity = code.variable(dtype, literal(op.identity))
        arguments = f"{total}, {identity}, {self.slots}, {combine}"
        self.slots += 1
        return code.variable(dtype, f"across_warps<{warps}, {_power_of_two(warps)}>({arguments})")

    def sweep(
        self,
        start: str,
        length: int | str | None,
        visit: Callable[[], None],
        terms: dict[Totalling, SSAValue],
    ) -> list[str]:
        """Visits the points from `start` that lie below `length`, and totals their `terms`."""
        code, chunks = self.code, self.layout.chunks
        combiners, parts = [self._combiner(op) for op in terms], [code.new_name() for _ in terms]
        for op, name in zip(terms, parts):
            code.line(f"{c_type(op.identity.dtype)} {name}[{chunks}];")
        code.line(f"UNROLL for (int chunk = 0; chunk < {chunks}; chunk++) {{")
        for op, name in zip(terms, parts):
            code.line(f"{name}[chunk] = {literal(op.identity)};")
        index = dtype_of(self.packs.op.body.args[0])
        column = code.variable(index, f"{start} + first + chunk * {_WARP * self.layout.width}")
        if length is not None:
            code.line(f"if ({column} >= {length}) continue;")
        self.packs.start(column)
        visit()
        for term, name, combine in zip(terms.values(), parts, combiners):
            level = list(self.packs.names(term))
            while len(level) > 1:
                level = [f"{combine}({a}, {b})" for a, b in zip(level[::2], level[1::2])]
            code.line(f"{name}[chunk] = {level[0]};")
        code.line("}")
        return [self._total(*each) for each in zip(terms, parts, combiners)]


def _reduce_kernel(op: ReduceKernelOp, chunks: int) -> tuple[str, Grid]:
    block, length = op.param("block"), op.extents[-1]
    team = _Team(op, block, chunks)
    packs, code = team.packs, team.code
    code.line(f"i64 blocks = (length + {block - 1}) / {block};")
    number = _locate(packs, "item", [*op.extents[1:-1], "blocks"])[-1]
    assert team.layout.points == block
    (total,) = team.sweep(
        f"{number} * {block}",
        "length" if length % block else None,
        lambda: packs.run(list(op.body.ops)[:-1]),
        {op: yielded(op.body)[0]},
    )
    result = f"(({c_type(op.identity.dtype)}*)b{packs.bindings.of_slot[len(op.operands)]})"
    code.line(f"if (member == 0) {result}[item] = {total};")
    items = math.prod(op.extents[:-1]) * -(-length // block)
    text = _finish(packs, ["items", "length"], team.layout.threads)
    return text, team.grid(items, length, *op.scalars)


def _rows_kernel(op: RowsKernelOp, chunks: int) -> tuple[str, Grid]:
    """What one phase keeps for a later one stays in the thread's registers."""
    length = op.extents[-1]
    team = _Team(op, length, chunks)
    packs, code, layout = team.packs, team.code, team.layout
    _locate(packs, "item", op.extents[1:-1])
    registers: dict[SSAValue, str] = {}

    def run(phase: Phase) -> None:
        def visit() -> None:
            for k, point in enumerate(packs.points):
                point |= {value: f"{registers[value]}[chunk][{k}]" for value in phase.recalled}
            packs.run(phase.each)
            for value in phase.kept:
                for k, name in enumerate(packs.names(value)):
                    code.line(f"{registers[value]}[chunk][{k}] = {name};")

        for inner in phase.once:
            if isinstance(inner, StoreOp):
                code.line("if (member == 0) {")
                code.run(inner)
                code.line("}")
            else:
                code.run(inner)
        for value in phase.kept:
            name = registers[value] = code.new_name()
            code.line(f"{c_type(dtype_of(value))} {name}[{layout.chunks}][{layout.width}];")
        terms: dict[Totalling, SSAValue] = {total: total.args[0] for total in phase.totals}
        if phase.each or terms:
            totals = team.sweep("0", length if length < layout.points else None, visit, terms)
            packs.shared.update(zip((total.results[0] for total in phase.totals), totals))

    for phase in phases_of(op):
        run(phase)
    grid = team.grid(math.prod(op.extents[:-1]), *op.scalars)
    return _finish(packs, ["items"], layout.threads), grid


def grid_kernel(op: GridOp, chunks: int) -> tuple[str, Grid]:
    if isinstance(op, RowsKernelOp):
        return _rows_kernel(op, chunks)
    return _reduce_kernel(op, chunks) if isinstance(op, ReduceKernelOp) else _map_kernel(op)
