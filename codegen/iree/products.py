"""`kernel.dot` on a CPU: packed and blocked for the registers and the caches."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from samebits.codegen.iree.factors import Product, Reader, even, shared
from samebits.codegen.iree.processors import Processor
from samebits.codegen.iree.thin_products import Thin
from samebits.codegen.iree.writer import Index, Writer
from samebits.codegen.kernels import Bindings, Grid, ceil_div
from samebits.ir.dialects.products import RUN, DotKernelOp

# Waking the worker threads costs about as much as this many terms.
_TERMS_OF_A_GROUP = 1 << 21
# The usual number of groups on a small machine. With few rows, each should get whole blocks.
_EVEN_BLOCKS = 8
# Each group packs for itself, which must be worth it.
_FEWEST_ROWS = 64
_ROWS_AHEAD = 8


class Blocking(NamedTuple):
    """
    A tile that is `vectors` wide stays in registers for a run. A run of the right factor, packed
    `row_bytes` wide, stays in the second-level cache while `most_rows` pass over it.
    """

    vectors: int = 2
    row_bytes: int = 1024
    most_rows: int = 1056


class _Packed:
    """Groups share out (matrix, block of columns, band of rows). A block is made of panels."""

    def __init__(self, product: Product, blocking: Blocking):
        self.product, self.writer = product, product.writer
        # AVX-512 has twice the registers. So has AArch64, but there a vector takes two of them.
        sums = 24 if self.writer.processor.vector_bytes == 64 else 12
        self.height = even(product.rows, sums // blocking.vectors)
        self.vectors = min(blocking.vectors, ceil_div(product.columns, product.lanes))
        self.width = self.vectors * product.lanes
        self.bands = ceil_div(product.rows, self.height)
        panels = ceil_div(product.columns, self.width)
        blocks = ceil_div(panels, blocking.row_bytes // (product.dtype.itemsize * self.width))
        if product.matrices == 1 and product.rows <= product.columns:
            blocks = ceil_div(blocks, _EVEN_BLOCKS) * _EVEN_BLOCKS
        self.panels = max(ceil_div(panels, blocks), min(panels, 4))
        self.blocks = ceil_div(panels, self.panels)
        # With one run, a band is finished at once, and needs no room of its own.
        self.has_runs = product.depth > RUN
        self.most_bands = self.bands
        if self.has_runs:
            self.most_bands = even(self.bands, ceil_div(blocking.most_rows, self.height))
        self.tile = self.height * self.width
        self.run = min(product.depth, RUN)
        # One more line between panels keeps their rows in different sets of the cache.
        self.panel_size = self.run * self.width + product.line
        sizes = (
            self.panels * self.panel_size,
            self.height * self.run,
            self.panels * self.tile * (self.most_bands if self.has_runs else 1),
        )
        self.right, self.left, self.totals = map(product.own, [*map(product.reserve, sizes)])

    @property
    def groups(self) -> int:
        product = self.product
        terms = product.matrices * product.rows * product.columns * product.depth
        parts = product.matrices * self.blocks * ceil_div(product.rows, _FEWEST_ROWS)
        return min(parts, terms // _TERMS_OF_A_GROUP)

    def write(self) -> None:
        product, writer, lines = self.product, self.writer, self.product.matrices * self.blocks
        with shared(writer, lines, self.bands, self.most_bands) as (line, first, last):
            matrix, block = (writer.arith(op, line, self.blocks) for op in ("divui", "remui"))
            left, right = product.readers(matrix)
            column = writer.arith("muli", block, self.panels * self.width)
            remaining = writer.arith("subi", product.columns, column)
            columns = writer.arith("minui", remaining, self.panels * self.width)
            panels = writer.ceil_div(columns, self.width)
            with writer.loop(0, product.depth, RUN) as run:
                start, length = run.counter, product.run_length(run.counter)
                is_last = writer.compare("sge", start, product.depth - RUN)
                self._pack_right(right, column, panels, start, length)
                with writer.loop(first, last) as band:
                    row = writer.arith("muli", band.counter, self.height)
                    kept = writer.arith("subi", band.counter, first) if self.has_runs else 0
                    totals = writer.linear(self.totals, (kept, self.panels * self.tile))
                    self._pack_left(left, row, start, length)
                    following = left.lines(writer.arith("addi", row, self.height), self.height)
                    with writer.loop(0, panels) as panel:
                        self._prefetch_left(left, following, start, panel.counter)
                        self._multiply(panel.counter, totals, start, length)
                    with writer.block(f"scf.if {is_last}"):
                        self._finish(matrix, row, column, columns, totals)

    def _pack_right(
        self, right: Reader, column: str, panels: str, start: str, length: Index
    ) -> None:
        """As (panel, depth, column). The loops follow the factor's own order in memory."""
        product, writer = self.product, self.writer

        def copy(panel: str, offset: str, count: int) -> list[str]:
            depth = writer.arith("addi", start, offset)
            for lane in range(0, self.width, product.lanes):
                first = writer.linear(column, (panel, self.width), (lane, 1))
                if product.columns % self.width:
                    first = writer.arith("minui", first, product.last_vector)
                if right.is_contiguous and lane % product.line == 0:
                    ahead = writer.arith("addi", depth, _ROWS_AHEAD)
                    right.memory.prefetch(right.at(right.line(first), ahead))
                to = writer.linear(self.right, (panel, self.panel_size), (offset, self.width))
                for k, vector in enumerate(right.vectors(first, depth, count)):
                    at = writer.arith("addi", to, k * self.width + lane)
                    product.scratch.store(vector, at, product.lanes)
            return []

        if right.is_contiguous:
            with writer.loop(0, length) as depth, writer.loop(0, panels) as panel:
                copy(panel.counter, depth.counter, 1)
            return
        with writer.loop(0, panels) as panel:
            following = writer.linear(column, (panel.counter, self.width), (self.width, 1))
            if right.side > 1:
                with writer.loop(0, self.width) as one, writer.loop(0, length, product.line) as k:
                    line = right.line(writer.arith("addi", following, one.counter))
                    right.memory.prefetch(right.at(line, writer.arith("addi", start, k.counter)))
            product.along_run(length, right.side, lambda k, n, _: copy(panel.counter, k, n))

    def _pack_left(self, left: Reader, row: str, start: str, length: Index) -> None:
        """As (row, depth)."""
        product, writer, lines = self.product, self.writer, left.lines(row, self.height)

        def copy(offset: str, count: int, _: list[str]) -> list[str]:
            lanes = count if count > 1 else 0
            for k, line in enumerate(lines):
                value = left.memory.load(left.at(line, writer.arith("addi", start, offset)), lanes)
                to = writer.arith("addi", self.left, offset, k * self.run)
                product.scratch.store(value, to, lanes)
            return []

        is_contiguous = left.factor.depth.is_contiguous_in(product.lanes)
        product.along_run(length, product.lanes if is_contiguous else 1, copy)

    def _prefetch_left(self, left: Reader, lines: Sequence[str], start: str, panel: str) -> None:
        """Each panel asks for a part of the next band."""
        writer, line = self.writer, self.product.line
        if left.factor.depth.stride == 1:
            part = ceil_div(self.run, line * self.panels) * line
            first = writer.linear(start, (panel, part))
            ends = writer.arith("addi", first, part), writer.arith("addi", start, self.run)
            with writer.loop(first, writer.arith("minui", *ends), line) as depth:
                for one in lines:
                    left.memory.prefetch(left.at(one, depth.counter))

    def _multiply(self, panel: str, totals: str, start: str, length: Index) -> None:
        product, writer, scratch = self.product, self.writer, self.product.scratch
        lanes, tile = product.lanes, writer.linear(totals, (panel, self.tile))
        packed = writer.linear(self.right, (panel, self.panel_size))
        for offset in range(0, self.tile * self.has_runs, product.line):
            scratch.prefetch(writer.arith("addi", tile, offset))

        def step(depth: str, count: int, sums: list[str]) -> list[str]:
            sums = list(sums)
            for k in range(count):
                at = writer.linear(packed, (depth, self.width), (k, self.width))
                rights = [
                    scratch.load(writer.arith("addi", at, lane), lanes)
                    for lane in range(0, self.width, lanes)
                ]
                for row in range(self.height):
                    at = writer.arith("addi", self.left, depth, row * self.run + k)
                    left = product.splat(scratch, at)
                    for number, right in enumerate(rights, row * self.vectors):
                        sums[number] = product.term(left, right, sums[number])
            return sums

        zeros = [product.zero] * (self.height * self.vectors)
        sums = product.along_run(length, math.gcd(product.depth, 2), step, zeros)
        is_first = writer.compare("eq", start, 0)
        for number, run in enumerate(sums):
            at, total = writer.arith("addi", tile, number * lanes), product.zero
            if self.has_runs:
                earlier = scratch.load(at, lanes)
                total = writer.op(f"arith.select {is_first}, {total}, {earlier} : {product.vector}")
            scratch.store(product.gather(total, run), at, lanes)

    def _finish(self, matrix: str, row: str, column: str, columns: str, totals: str) -> None:
        product, writer = self.product, self.writer
        rows = writer.arith("minui", writer.arith("subi", product.rows, row), self.height)
        with writer.loop(0, rows) as down, writer.loop(0, columns, product.lanes) as across:
            panel, lane = (
                writer.arith(op, across.counter, self.width) for op in ("divui", "remui")
            )
            at = writer.linear(totals, (panel, self.tile), (down.counter, self.width), (lane, 1))
            point = (
                writer.arith("addi", row, down.counter),
                writer.arith("addi", column, across.counter),
            )
            product.finish(matrix, *point, product.scratch.load(at, product.lanes))


def dot_kernel(op: DotKernelOp, processor: Processor, blocking: Blocking) -> tuple[str, Grid]:
    bindings = Bindings(op)
    writer = Writer(processor, bindings.count + 1, 2 + len(op.scalars))
    product = Product(op, writer)
    kernel = Thin(product) if product.pose.is_thin else _Packed(product, blocking)
    kernel.write()
    scalars = (*(factor.offset for factor in op.factors), *op.scalars)
    grid = Grid(scalars, max(kernel.groups, 1), 1, product.scratch_size * op.dtype.itemsize)
    return writer.finish(bindings.written | {bindings.count}), grid
