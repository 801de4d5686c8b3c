"""A `kernel.dot` with few rows, which reads its right factor once, in that factor's own order."""

from collections.abc import Sequence

from samebits.codegen.iree.factors import Product, Reader, even, shared
from samebits.codegen.kernels import ceil_div
from samebits.ir.dialects.products import RUN

# Waking the worker threads costs about as much as reading this many bytes.
_BYTES_OF_A_GROUP = 1 << 19
# The sums that wait in the first-level cache.
_SUMS_BYTES = 16384
# The processor's own prefetching starts anew on each page, and rows that lie whole pages apart
# compete for one set of the first-level cache.
_PAGE = 4096


class Thin:
    """Groups share out (matrix, strip), where a strip is one vector of columns."""

    def __init__(self, product: Product):
        self.product, self.writer = product, product.writer
        self.itemsize = product.dtype.itemsize
        self.strips = ceil_div(product.columns, product.lanes)
        most = _SUMS_BYTES // self.itemsize // product.lanes // product.rows
        self.most_strips = even(self.strips, most)
        self.span = self.most_strips * product.lanes
        starts = [product.reserve(product.rows * self.span) for _ in range(2)]
        self.totals, self.sums = map(product.own, starts)

    @property
    def groups(self) -> int:
        product, parts = self.product, self.strips
        row_bytes = product.columns * self.itemsize
        if product.pose.right.free.stride == 1:
            pages = max(row_bytes // _PAGE, 2 if row_bytes >= _PAGE // 4 else 1)
            parts = 1 << pages.bit_length() - 1
        nbytes = product.matrices * row_bytes * product.depth
        return min(product.matrices * parts, nbytes // _BYTES_OF_A_GROUP)

    def write(self) -> None:
        product, writer = self.product, self.writer
        with shared(writer, product.matrices, self.strips, self.most_strips) as (matrix, *strips):
            left, right = product.readers(matrix)
            column, end = (writer.arith("muli", strip, product.lanes) for strip in strips)
            columns = writer.arith("subi", end, column)
            stream = self._by_rows if right.is_contiguous else self._by_columns
            stream(left, right, column, columns)
            with writer.loop(0, product.rows) as row, writer.loop(0, columns, product.lanes) as one:
                at = writer.linear(self.totals, (row.counter, self.span), (one.counter, 1))
                total = product.scratch.load(at, product.lanes)
                product.finish(
                    matrix, row.counter, writer.arith("addi", column, one.counter), total
                )

    def _lefts(self, left: Reader, row: int, first: str, depth: str, count: int) -> list[str]:
        """What meets the columns from `first`, at each of `count` depths."""
        if self.product.pose.is_paired:
            return left.vectors(first, depth, count)
        depths = (self.writer.arith("addi", depth, k) for k in range(count))
        return [self.product.splat(left.memory, left.at(left.line(row), k)) for k in depths]

    def _terms(self, lefts: Sequence[str], rights: Sequence[str], so_far: str) -> str:
        for left, right in zip(lefts, rights):
            so_far = self.product.term(left, right, so_far)
        return so_far

    def _by_rows(self, left: Reader, right: Reader, column: str, columns: str) -> None:
        """The sums of a long span wait in the first-level cache while a few rows stream by."""
        product, writer = self.product, self.writer
        scratch, lanes, size = product.scratch, product.lanes, product.rows * self.span
        streams = 8 if right.factor.depth.stride * self.itemsize % _PAGE else 4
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
                        right.memory.prefetch(right.at(right.line_inside(first), ahead))
                    rights = right.vectors(first, depth, count)
                    for row in range(product.rows):
                        own = self._lefts(left, row, first, depth, count)
                        at = writer.arith("addi", self.sums, one.counter, row * self.span)
                        scratch.store(self._terms(own, rights, scratch.load(at, lanes)), at, lanes)
                return []

            product.along_run(product.run_length(run.counter), streams, step)
            with writer.loop(0, size, lanes) as one:
                places = [writer.arith("addi", at, one.counter) for at in (self.totals, self.sums)]
                total = product.gather(*(scratch.load(at, lanes) for at in places))
                scratch.store(total, places[0], lanes)
                scratch.store(product.zero, places[1], lanes)

    def _by_columns(self, left: Reader, right: Reader, column: str, columns: str) -> None:
        """The sums of one strip stay in registers, while its columns are read from end to end."""
        product, writer, lanes = self.product, self.writer, self.product.lanes
        zeros = [product.zero] * product.rows
        # Short columns that follow each other are prefetched as one stream, a strip ahead.
        is_stream = right.factor.free.stride == product.depth < _PAGE // self.itemsize
        with writer.loop(0, columns, lanes) as strip:
            first = writer.arith("addi", column, strip.counter)
            following = right.line(writer.arith("addi", first, lanes))
            with writer.loop(0, product.depth, RUN, [(x, product.vector) for x in zeros]) as run:

                def step(offset: str, count: int, sums: list[str]) -> list[str]:
                    depth = writer.arith("addi", run.counter, offset)
                    for part in range(0, count * lanes * is_stream, product.line):
                        right.memory.prefetch(writer.linear(following, (depth, lanes), (part, 1)))
                    rights = right.vectors(first, depth, count)
                    return [
                        self._terms(self._lefts(left, row, first, depth, count), rights, so_far)
                        for row, so_far in enumerate(sums)
                    ]

                sums = product.along_run(product.run_length(run.counter), right.side, step, zeros)
                run.following = [*map(product.gather, run.carried, sums)]
            for row, total in enumerate(run.results):
                at = writer.arith("addi", self.totals, strip.counter, row * self.span)
                product.scratch.store(total, at, lanes)
