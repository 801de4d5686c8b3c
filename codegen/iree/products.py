"""`kernel.dot` on a CPU: packed and blocked for the registers, or streamed if it is thin."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from samebits.codegen.iree.factors import Product, Reader
from samebits.codegen.iree.processors import Processor
from samebits.codegen.iree.writer import Index, Writer
from samebits.codegen.kernels import Bindings, Grid
from samebits.ir.dialects.products import RUN, THIN, DotKernelOp

# Waking the worker threads costs about as much as this many terms, or reading this many bytes.
_TERMS_OF_A_GROUP = 1 << 21
_BYTES_OF_A_GROUP = 1 << 19
# The usual number of groups on a small machine. With few rows, each should get whole blocks.
_EVEN_BLOCKS = 8
_ROWS_AHEAD = 8


class Blocking(NamedTuple):
    """
    A tile that is `vectors` wide stays in registers for a run. A run of the right factor, packed
    `row_bytes` wide, stays in the second-level cache while `most_rows` pass over it.
    """

    vectors: int = 2
    row_bytes: int = 1024
    most_rows: int = 1056


def _ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def _even(total: int, most: int) -> int:
    """The size of the fewest equal parts of at most `most` that cover `total`."""
    return _ceil_div(total, _ceil_div(total, most))


@contextmanager
def _shared(writer: Writer, lines: int, length: int, most: int) -> Iterator[tuple[str, str, str]]:
    """Loops over this group's share of `lines` of items: a line, and a range of at most `most`."""
    first, last = writer.share(lines * length)
    with writer.loop(writer.arith("divui", first, length), writer.ceil_div(last, length)) as line:
        before = writer.arith("muli", line.counter, length)
        start = writer.arith("maxsi", writer.arith("subi", first, before), 0)
        stop = writer.arith("minsi", writer.arith("subi", last, before), length)
        with writer.loop(start, stop, most) as part:
            end = writer.arith("minui", writer.arith("addi", part.counter, most), stop)
            yield line.counter, part.counter, end


class _Packed:
    """Groups share out (matrix, block of columns, band of rows). A block is made of panels."""

    def __init__(self, product: Product, blocking: Blocking):
        self.product, self.writer = product, product.writer
        # AVX-512 has twice the registers. So has AArch64, but there a vector takes two of them.
        sums = 24 if self.writer.processor.vector_bytes == 64 else 12
        self.height = _even(product.rows, sums // blocking.vectors)
        self.vectors = min(blocking.vectors, _ceil_div(product.columns, product.lanes))
        self.width = self.vectors * product.lanes
        self.bands = _ceil_div(product.rows, self.height)
        panels = _ceil_div(product.columns, self.width)
        blocks = _ceil_div(
            panels, max(blocking.row_bytes // product.dtype.itemsize // self.width, 1)
        )
        if product.matrices == 1 and product.rows < product.columns:
            blocks = _ceil_div(blocks, _EVEN_BLOCKS) * _EVEN_BLOCKS
        self.panels = max(_ceil_div(panels, blocks), min(panels, 4))
        self.blocks = _ceil_div(panels, self.panels)
        # With one run, a band is finished at once, and needs no room of its own.
        self.has_runs = product.depth > RUN
        self.most_bands = self.bands
        if self.has_runs:
            self.most_bands = _even(self.bands, _ceil_div(blocking.most_rows, self.height))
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
        return min(product.matrices * self.blocks * self.bands, terms // _TERMS_OF_A_GROUP)

    def write(self) -> None:
        product, writer, lines = self.product, self.writer, self.product.matrices * self.blocks
        with _shared(writer, lines, self.bands, self.most_bands) as (line, first, last):
            matrix, block = (writer.arith(op, line, self.blocks) for op in ("divui", "remui"))
            left, right = product.readers(matrix)
            column = writer.arith("muli", block, self.panels * self.width)
            remaining = writer.arith("subi", product.columns, column)
            columns = writer.arith("minui", remaining, self.panels * self.width)
            panels = writer.ceil_div(columns, self.width)
            with writer.loop(0, product.depth, RUN) as run:
                start, length = run.counter, product.run_length(run.counter)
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
                    with writer.block(
                        f"scf.if {writer.compare('sge', start, product.depth - RUN)}"
                    ):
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
            part = _ceil_div(self.run, line * self.panels) * line
            first = writer.linear(start, (panel, part))
            last = writer.arith(
                "minui", writer.arith("addi", first, part), writer.arith("addi", start, self.run)
            )
            with writer.loop(first, last, line) as depth:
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


class _Thin:
    """Reads the right factor once, in its own order. Groups share out its strips of columns."""

    # Rows of the right factor that are read side by side, and the bytes of each.
    _STREAMS = 8
    _SPAN_BYTES = 8192
    _SHORTEST_SPAN_BYTES = 1024

    def __init__(self, product: Product):
        self.product, self.writer = product, product.writer
        # A second vector gives a lone row another chain to overlap with.
        self.vectors = 2 if product.rows == 1 and product.columns > product.lanes else 1
        self.width = self.vectors * product.lanes
        self.strips = _ceil_div(product.columns, self.width)
        most = self._SPAN_BYTES // product.dtype.itemsize // self.width // product.rows
        self.most_strips = _even(self.strips, most)
        self.span = self.most_strips * self.width
        starts = [product.reserve(product.rows * self.span) for _ in range(2)]
        self.totals, self.sums = map(product.own, starts)

    @property
    def groups(self) -> int:
        product = self.product
        row_bytes = product.columns * product.dtype.itemsize
        parts = self.strips
        if product.op.factors[not product.is_swapped].free.stride == 1:
            parts = 1 << max(row_bytes // self._SHORTEST_SPAN_BYTES, 1).bit_length() - 1
        nbytes = product.matrices * row_bytes * product.depth
        return min(product.matrices * parts, nbytes // _BYTES_OF_A_GROUP)

    def write(self) -> None:
        product, writer = self.product, self.writer
        with _shared(writer, product.matrices, self.strips, self.most_strips) as (matrix, *strips):
            left, right = product.readers(matrix)
            column, end = (writer.arith("muli", strip, self.width) for strip in strips)
            columns = writer.arith("subi", writer.arith("minui", end, product.columns), column)
            stream = self._by_rows if right.is_contiguous else self._by_columns
            stream(left, right, column, columns)
            with writer.loop(0, product.rows) as row, writer.loop(0, columns, product.lanes) as one:
                at = writer.linear(self.totals, (row.counter, self.span), (one.counter, 1))
                total = product.scratch.load(at, product.lanes)
                product.finish(
                    matrix, row.counter, writer.arith("addi", column, one.counter), total
                )

    def _terms(
        self, left: Reader, row: Index, depth: str, rights: Sequence[str], so_far: str
    ) -> str:
        line = left.line(row)
        for k, right in enumerate(rights):
            at = left.at(line, self.writer.arith("addi", depth, k))
            so_far = self.product.term(self.product.splat(left.memory, at), right, so_far)
        return so_far

    def _by_rows(self, left: Reader, right: Reader, column: str, columns: str) -> None:
        """The sums of a long span wait in the first-level cache while a few rows stream by."""
        product, writer = self.product, self.writer
        scratch, lanes, size = product.scratch, product.lanes, product.rows * self.span
        with writer.loop(0, size, lanes) as one:
            for start in (self.totals, self.sums):
                scratch.store(product.zero, writer.arith("addi", start, one.counter), lanes)
        with writer.loop(0, product.depth, RUN) as run:

            def step(offset: str, count: int, _: list[str]) -> list[str]:
                depth = writer.arith("addi", run.counter, offset)
                with writer.loop(0, columns, lanes) as one:
                    first = writer.arith("addi", column, one.counter)
                    for k in range(count, 2 * count):
                        ahead = writer.arith("addi", depth, k)
                        right.memory.prefetch(right.at(right.line(first), ahead))
                    rights = right.vectors(first, depth, count)
                    for row in range(product.rows):
                        at = writer.arith("addi", self.sums, one.counter, row * self.span)
                        so_far = self._terms(left, row, depth, rights, scratch.load(at, lanes))
                        scratch.store(so_far, at, lanes)
                return []

            product.along_run(product.run_length(run.counter), self._STREAMS, step)
            with writer.loop(0, size, lanes) as one:
                places = [writer.arith("addi", at, one.counter) for at in (self.totals, self.sums)]
                total = product.gather(*(scratch.load(at, lanes) for at in places))
                scratch.store(total, places[0], lanes)
                scratch.store(product.zero, places[1], lanes)

    def _by_columns(self, left: Reader, right: Reader, column: str, columns: str) -> None:
        """The sums of one strip stay in registers, while its columns are read from end to end."""
        product, writer = self.product, self.writer
        lanes = range(0, self.width, product.lanes)
        places = [(row, lane) for lane in lanes for row in range(product.rows)]
        zeros = [product.zero] * len(places)
        with writer.loop(0, columns, self.width) as strip:
            first = writer.arith("addi", column, strip.counter)
            with writer.loop(0, product.depth, RUN, [(x, product.vector) for x in zeros]) as run:

                def step(offset: str, count: int, sums: list[str]) -> list[str]:
                    depth = writer.arith("addi", run.counter, offset)
                    if count > 1:
                        self._prefetch_strip(right, first, depth, count)
                    rights = {
                        lane: right.vectors(writer.arith("addi", first, lane), depth, count)
                        for lane in lanes
                    }
                    return [
                        self._terms(left, row, depth, rights[lane], so_far)
                        for (row, lane), so_far in zip(places, sums)
                    ]

                sums = product.along_run(product.run_length(run.counter), right.side, step, zeros)
                run.following = [*map(product.gather, run.carried, sums)]
            for (row, lane), total in zip(places, run.results):
                at = writer.arith("addi", self.totals, strip.counter, row * self.span + lane)
                product.scratch.store(total, at, product.lanes)

    def _prefetch_strip(self, right: Reader, first: str, depth: str, count: int) -> None:
        """Where columns follow each other, asks for the next strip in one stream."""
        writer = self.writer
        if right.factor.free.stride == self.product.depth:
            line = right.line(writer.arith("addi", first, self.width))
            for offset in range(0, count * self.width, self.product.line):
                right.memory.prefetch(writer.linear(line, (depth, self.width), (offset, 1)))


def dot_kernel(op: DotKernelOp, processor: Processor, blocking: Blocking) -> tuple[str, Grid]:
    bindings, (_, rows, columns) = Bindings(op), op.extents
    writer = Writer(processor, bindings.count + 1, 2 + len(op.scalars))
    product = Product(op, writer, is_swapped=columns < rows and columns <= THIN)
    kernel = _Thin(product) if product.rows <= THIN else _Packed(product, blocking)
    kernel.write()
    scalars = (*(factor.offset for factor in op.factors), *op.scalars)
    grid = Grid(scalars, max(kernel.groups, 1), 1, product.scratch_size * op.dtype.itemsize)
    return writer.finish(bindings.written | {bindings.count}), grid
