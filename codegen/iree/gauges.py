"""The kernels of `codegen.gauges`, for a CPU."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce

from samebits.codegen import gauges
from samebits.codegen.gauges import Gauge
from samebits.codegen.iree.processors import Processor
from samebits.codegen.iree.writer import Index, Writer, type_name
from samebits.codegen.kernels import NAME
from samebits.ir.types import FLOATS, U32, U64, DType, unsigned_like

_TABLE, _RESULTS = range(2)
_STREAM = Gauge(32, steps=2048)
# A thread reads from this many places at once, since one stream leaves the prefetcher idle.
_STREAMS = 4
# A thread takes turns among this many walks, which is more reads than a core keeps in flight.
_WALKS = 64


class _Kernel:
    """It computes on `lanes` values of `dtype`, or with no lanes on one."""

    def __init__(self, processor: Processor, dtype: DType, lanes: int):
        self.writer = writer = Writer(processor, 2, len(gauges.SCALARS))
        self.scalars = dict(zip(gauges.SCALARS, writer.scalars))
        self.dtype, self.lanes, self.type = dtype, lanes, type_name(dtype, lanes)
        self.table, self.results = writer.memory(_TABLE, U32), writer.memory(_RESULTS, dtype)

    def op(self, name: str, a: str, b: str | int) -> str:
        b = b if isinstance(b, str) else self.writer.constant(b, self.dtype, self.lanes)
        return self.writer.op(f"arith.{name} {a}, {b} : {self.type}")

    def value(self, index: Index) -> str:
        scalar = self.writer.from_index(index, self.dtype)
        return self.writer.splat(scalar, self.dtype, self.lanes) if self.lanes else scalar

    def counting_from(self, index: Index) -> str:
        numbers = self.writer.constant([*range(self.lanes)], self.dtype, self.lanes)
        return self.op("addi", self.value(index), numbers)

    def total(self, values: Sequence[str]) -> str:
        return reduce(partial(self.op, "addi"), values)

    def mix(self, x: str) -> str:
        for factor, shift in gauges.MIX:
            x = self.op("muli", x, factor)
            x = self.op("xori", x, self.op("shrui", x, shift))
        return x

    @contextmanager
    def groups(self) -> Iterator[str]:
        with self.writer.loop(*self.writer.share(self.scalars["groups"])) as loop:
            yield loop.counter


def _stream(processor: Processor, kind: str) -> str:
    kernel = _Kernel(processor, U32, lanes := _STREAM.lanes)
    writer, table, part = kernel.writer, kernel.table, lanes * _STREAM.steps // _STREAMS
    with kernel.groups() as group:
        first = writer.arith("muli", group, part * _STREAMS)
        zeros = (writer.constant(0, U32, lanes), kernel.type)
        with writer.loop(first, writer.arith("addi", first, part), lanes, [zeros]) as loop:
            loop.following = loop.carried
            places = [writer.arith("addi", loop.counter, k * part) for k in range(_STREAMS)]
            if kind == "read":
                loaded = [table.load(at, lanes) for at in places]
                loop.following = [kernel.total([*loaded, *loop.carried])]
            for at in places:
                if kind == "fill":
                    table.store(kernel.mix(kernel.counting_from(at)), at, lanes)
                elif kind == "update":
                    table.store(kernel.op("ori", table.load(at, lanes), gauges.MARK), at, lanes)
        if kind == "read":
            kernel.results.store(loop.results[0], writer.arith("muli", group, lanes), lanes)
    return writer.finish({_RESULTS if kind == "read" else _TABLE})


def _walk(processor: Processor, width: int, is_dependent: bool) -> str:
    kernel, words = _Kernel(processor, U32, 0), width // 4
    writer, table, lanes = kernel.writer, kernel.table, kernel.scalars["lanes"]
    # The writer makes one array for each length.
    states, totals = writer.stack(_WALKS, U32), writer.stack(_WALKS + 1, U32)
    seed, shift = (kernel.value(kernel.scalars[name]) for name in ("seed", "shift"))

    def row_at(x: str) -> str:
        row = writer.op(f"arith.index_castui {kernel.op('shrui', x, shift)} : i32 to index")
        return writer.arith("muli", row, words)

    def row_total(at: str) -> str:
        if words == 1:
            return table.load(at)
        row = table.load(at, words)
        return writer.op(f"vector.reduction <add>, {row} : {type_name(U32, words)} into i32")

    with kernel.groups() as group:
        first = writer.arith("muli", group, lanes)

        @contextmanager
        def walks() -> Iterator[tuple[str, str]]:
            with writer.loop(0, lanes) as loop:
                yield loop.counter, writer.arith("addi", first, loop.counter)

        with walks() as (lane, item):
            states.store(kernel.mix(kernel.op("xori", kernel.value(item), seed)), lane)
            totals.store(writer.constant(0, U32), lane)
        with writer.loop(0, kernel.scalars["steps"]), walks() as (lane, item):
            x = states.load(lane)
            total = row_total(row_at(x))
            if is_dependent:
                x = kernel.total([x, kernel.value(item), total])
            else:
                totals.store(kernel.total([totals.load(lane), total]), lane)
                x = kernel.op("addi", kernel.op("muli", x, gauges.STRIDE), 1)
            states.store(x, lane)
            table.prefetch(row_at(x))
        with walks() as (lane, item):
            kernel.results.store((states if is_dependent else totals).load(lane), item)
    return writer.finish({_RESULTS})


def _arithmetic(processor: Processor, dtype: DType, lanes: int) -> str:
    kernel, vector = _Kernel(processor, unsigned_like(dtype), lanes), type_name(dtype, lanes)
    writer = kernel.writer
    a, b = (kernel.value(kernel.scalars[name]) for name in ("seed", "shift"))

    def start(item: str, chain: int) -> str:
        number = kernel.op("andi", kernel.counting_from(writer.arith("addi", item, chain)), 1023)
        x = kernel.op("addi", number, 1)
        return writer.op(f"arith.sitofp {x} : {kernel.type} to {vector}") if dtype in FLOATS else x

    def step(x: str) -> str:
        if dtype == U32:
            return kernel.op("addi", kernel.op("muli", x, a), b)
        if dtype == U64:
            low, factor = (kernel.op("andi", y, 2**32 - 1) for y in (x, b))
            return kernel.op("addi", kernel.op("muli", low, factor), x)
        factor, term = (writer.constant(y, dtype, lanes) for y in (gauges.FACTOR, gauges.TERM))
        return writer.op(f"vector.fma {x}, {factor}, {term} : {vector}")

    with kernel.groups() as group:
        item = writer.arith("muli", group, lanes)
        firsts = [(start(item, chain), vector) for chain in range(gauges.CHAINS)]
        with writer.loop(0, kernel.scalars["steps"], carried=firsts) as loop:
            loop.following = [*map(step, loop.carried)]
        bits = [writer.op(f"arith.bitcast {x} : {vector} to {kernel.type}") for x in loop.results]
        kernel.results.store(kernel.total(bits), item, lanes)
    return writer.finish({_RESULTS})


def kernels(processor: Processor) -> tuple[list[str], dict[str, Gauge]]:
    made = {kind: (_stream(processor, kind), _STREAM) for kind in ("fill", "read", "update")}
    for width in gauges.WIDTHS:
        made[f"dependent_{width}"] = _walk(processor, width, True), Gauge(_WALKS)
        made[f"independent_{width}"] = _walk(processor, width, False), Gauge(_WALKS)
    for name, dtype in gauges.ARITHMETIC.items():
        lanes = processor.vector_bytes // dtype.itemsize
        made[name] = _arithmetic(processor, dtype, lanes), Gauge(lanes)
    texts = [text.replace(NAME, f"gauge_{name}") for name, (text, _) in made.items()]
    return texts, {name: gauge for name, (_, gauge) in made.items()}
