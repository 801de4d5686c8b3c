"""
Runs a kernel's body on a vector of neighbouring points.

Each value is tracked as the same in all lanes, as linear across them, or as arbitrary. That is
what turns a load into a broadcast, a contiguous load or a gather.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from samebits.codegen.divisions import DIVISIONS, natural_divisions
from samebits.codegen.iree.arithmetic import primitive
from samebits.codegen.iree.writer import Memory, Writer, type_name
from samebits.codegen.kernels import Bindings
from samebits.ir.dialects.array import CheckOp, ConstantOp, MapOp
from samebits.ir.dialects.attributes import array_type, place_of
from samebits.ir.dialects.kernel import LoadOp, LoopOp, StoreOp, YieldOp, yielded
from samebits.ir.errors import UnsupportedError
from samebits.ir.types import BOOL, I32, I64, U8, DType, width

_INDICES = (I32, I64)
_FAR_BYTES = 4 << 20


class Lanes(NamedTuple):
    """
    With a `stride`, `name` is a scalar, and lane k holds name + k * stride. Else it is a vector.

    `number` is the value of an integer constant, and `aligned` says that the scalar is a
    multiple of the count of lanes.
    """

    name: str
    dtype: DType
    stride: int | None = None
    number: int | None = None
    aligned: bool = False


class Arithmetic:
    """Evaluates bodies of primitives and constants."""

    def __init__(self, writer: Writer, lanes: int):
        self.writer = writer
        self.lanes = lanes
        self.values: dict[SSAValue, Lanes] = {}

    def vector(self, value: Lanes) -> str:
        if value.stride is None:
            return value.name
        splat = self.writer.splat(value.name, value.dtype, self.lanes)
        if value.stride == 0:
            return splat
        # Sums of strides may wrap, as the lanes' values do.
        half = 1 << width(value.dtype) - 1
        ramp = [(lane * value.stride + half) % (2 * half) - half for lane in range(self.lanes)]
        steps = self.writer.constant(ramp, value.dtype, self.lanes)
        return primitive(self.writer, "add", [splat, steps], value.dtype, value.dtype, self.lanes)

    def constant(self, value: object, dtype: DType) -> Lanes:
        number = int(value) if dtype in _INDICES else None  # type: ignore[call-overload]
        aligned = number is not None and number % self.lanes == 0
        return Lanes(self.writer.constant(value, dtype), dtype, 0, number, aligned)

    def _linear(self, fn: str, args: Sequence[Lanes], dtype: DType) -> tuple[int, bool] | None:
        """The result's stride and alignment, if its first lane can be computed alone."""
        first, last = args[0], args[-1]
        if first.stride is None or last.stride is None:
            return None
        if dtype in _INDICES and first.dtype in _INDICES:
            if fn in ("add", "sub"):
                sign = 1 if fn == "add" else -1
                return first.stride + sign * last.stride, first.aligned and last.aligned
            if (
                fn == "mul"
                and last.number is not None
                and abs(first.stride * last.number) < 1 << 24
            ):
                return first.stride * last.number, first.aligned or last.aligned
            # Neighbouring lanes cannot straddle a multiple of the divisor.
            whole = first.stride == 1 and first.aligned and last.number is not None and last.aligned
            if fn in DIVISIONS and whole:
                return (0, False) if fn == "quot" else (1, True)
            # Widening is linear unless the lanes wrap, which aligned ones cannot.
            if fn == "convert" and (dtype == I32 or (first.stride == 1 and first.aligned)):
                return first.stride, first.aligned
        return (0, False) if all(arg.stride == 0 for arg in args) else None

    def call(self, fn: str, *args: Lanes, dtype: DType | None = None) -> Lanes:
        source = args[-1].dtype
        dtype = source if dtype is None else dtype
        if linear := self._linear(fn, args, dtype):
            name = primitive(self.writer, fn, [arg.name for arg in args], source, dtype, 0)
            return Lanes(name, dtype, linear[0], None, linear[1])
        vectors = [self.vector(arg) for arg in args]
        return Lanes(primitive(self.writer, fn, vectors, source, dtype, self.lanes), dtype)

    def run(self, op: Operation) -> None:
        if isinstance(op, ConstantOp):
            self.values[op.result] = self.constant(op.value, op.type.dtype)
        elif isinstance(op, MapOp):
            args = [self.values[operand] for operand in op.args]
            self.values[op.result] = self.call(op.fn, *args, dtype=op.type.dtype)
        elif not isinstance(op, YieldOp):
            message = f"{op.name} cannot appear in this kernel body"
            raise UnsupportedError(message, where=place_of(op.location))

    def evaluate(self, block: Block, args: Iterable[Lanes]) -> list[Lanes]:
        self.values.update(zip(block.args, args))
        for op in block.ops:
            self.run(op)
        return [self.values[value] for value in yielded(block)]


def stored_as(dtype: DType) -> DType:
    return U8 if dtype == BOOL else dtype


def _waits_for_memory(load: LoadOp) -> bool:
    """Whether a load is a link in a chain, and its table is too large for the nearer caches."""
    kernel = load.parent_op()
    kernel = kernel.parent_op() if isinstance(kernel, LoopOp) else None
    if kernel is None or "latency_bound" not in kernel.properties:
        return False
    return array_type([*kernel.operands, *kernel.results][load.slot].type).nbytes >= _FAR_BYTES


class Body(Arithmetic):
    """Adds memory and loops. Only the first `active` lanes may touch memory, or with None, all."""

    def __init__(self, writer: Writer, lanes: int, bindings: Bindings, active: str | None):
        super().__init__(writer, lanes)
        self.bindings = bindings
        self.active = active
        self.mask = writer.constant(True, BOOL, lanes)
        if active is not None:
            self.mask = writer.op(f"vector.create_mask {active} : {type_name(BOOL, lanes)}")

    def run(self, op: Operation) -> None:
        args = [self.values[operand] for operand in op.operands]
        if isinstance(op, LoadOp):
            dtype = array_type(op.results[0].type).dtype
            if args[0].stride is None and _waits_for_memory(op):
                self._prefetch(self._memory(op.slot, dtype), args[0])
            loaded = self._load(self._memory(op.slot, dtype), args[0])
            if dtype == BOOL:
                loaded = self.call("convert", loaded, dtype=BOOL)
            self.values[op.results[0]] = loaded
        elif isinstance(op, StoreOp):
            memory = self._memory(op.slot, args[1].dtype)
            stored = [self.call("convert", value, dtype=memory.dtype) for value in args[1:]]
            self._store(memory, args[0], stored)
        elif isinstance(op, CheckOp):
            self.values[op.result] = self._check(self.bindings.checks.index(op), *args)
        elif isinstance(op, LoopOp):
            self.values.update(zip(op.results, self._loop(op, args[0], args[1:])))
        elif isinstance(op, MapOp) and op.fn in DIVISIONS:
            self.values[op.result] = self._divide(op, *args)
        else:
            super().run(op)

    @cached_property
    def _natural_divisions(self) -> set[Operation]:
        return natural_divisions(self.bindings.kernel)

    def _divide(self, op: MapOp, dividend: Lanes, divisor: Lanes) -> Lanes:
        if divisor.stride != 0:
            # Idle lanes load zeros, which would trap if an earlier kernel guarded the divisor.
            one = self.constant(1, divisor.dtype)
            divisor = self.call("where", Lanes(self.mask, BOOL), divisor, one)
        if dividend.aligned and op not in self._natural_divisions:
            dividend = dividend._replace(aligned=False)
        return self.call(op.fn, dividend, divisor)

    def _memory(self, slot: int, dtype: DType) -> Memory:
        return self.writer.memory(self.bindings.of_slot[slot], stored_as(dtype))

    def _prefetch(self, memory: Memory, index: Lanes) -> None:
        """Unlike a gather's loads, these do not hold up the processor, so more are in flight."""
        writer, dtype = self.writer, index.dtype
        types = f"{type_name(dtype)} from {type_name(dtype, self.lanes)}"
        for lane in range(self.lanes):
            at = writer.to_index(writer.op(f"vector.extract {index.name}[{lane}] : {types}"), dtype)
            memory.prefetch(at)

    def _scattered(self, memory: Memory, index: Lanes) -> tuple[str, str]:
        """The operands and the types that gathers and scatters share."""
        vectors = (type_name(dtype, self.lanes) for dtype in (index.dtype, BOOL, memory.dtype))
        operands = f"{memory.at(0)} [{self.vector(index)}], {self.mask}"
        return operands, ", ".join([memory.memref, *vectors])

    def _load(self, memory: Memory, index: Lanes) -> Lanes:
        writer, lanes, dtype = self.writer, self.lanes, memory.dtype
        vector = type_name(dtype, lanes)
        if index.stride not in (0, 1, 2):
            operands, types = self._scattered(memory, index)
            zeros = writer.constant(0, dtype, lanes)
            gathered = writer.op(f"vector.gather {operands}, {zeros} : {types} into {vector}")
            return Lanes(gathered, dtype)
        start = writer.to_index(index.name, index.dtype)
        if index.stride == 0:
            return Lanes(memory.load(start), dtype, 0)
        if index.stride == 1 and self.active is None:
            return Lanes(memory.load(start, lanes), dtype)
        active = self.active or writer.index(lanes)
        if index.stride == 1:
            return Lanes(memory.load_first(active, start, lanes), dtype)
        # The two loads overlap by one element, so that the second stops at the last one wanted.
        span = writer.arith("subi", writer.arith("muli", active, 2), 1)
        low = memory.load_first(span, start, lanes)
        rest = writer.arith("subi", span, lanes - 1)
        high = memory.load_first(rest, writer.arith("addi", start, lanes - 1), lanes)
        picks = [2 * lane + (2 * lane >= lanes) for lane in range(lanes)]
        return Lanes(writer.shuffle(low, high, picks, vector), dtype)

    def _store(self, memory: Memory, index: Lanes, values: list[Lanes]) -> None:
        writer, lanes, count = self.writer, self.lanes, len(values)
        if all(value.stride == 0 for value in (index, *values)):
            start = writer.arith("muli", writer.to_index(index.name, index.dtype), count)
            for part, value in enumerate(values):
                memory.store(value.name, writer.arith("addi", start, part))
            return
        vectors = [self.vector(value) for value in values]
        if index.stride == 1:
            joined = vectors[0]
            if count == 2:
                picks = [k // 2 + k % 2 * lanes for k in range(2 * lanes)]
                joined = writer.shuffle(joined, vectors[1], picks, type_name(memory.dtype, lanes))
            start = writer.arith("muli", writer.to_index(index.name, index.dtype), count)
            if self.active is None:
                memory.store(joined, start, lanes * count)
            else:
                active = writer.arith("muli", self.active, count)
                memory.store_first(active, joined, start, lanes * count)
            return
        first = self.call("mul", index, self.constant(count, index.dtype))
        for part, vector in enumerate(vectors):
            position = self.call("add", first, self.constant(part, index.dtype))
            operands, types = self._scattered(memory, position)
            writer.line(f"vector.scatter {operands}, {vector} : {types}")

    def _check(self, number: int, value: Lanes, holds: Lanes) -> Lanes:
        writer, lanes = self.writer, self.lanes
        failed = self.call("lt", holds, Lanes(self.mask, BOOL))
        any_failed = writer.op(f"vector.reduction <or>, {failed.name} : vector<{lanes}xi1> into i1")
        with writer.block(f"scf.if {any_failed}"):
            wide = self.call("convert", value, dtype=I64)
            culprits = self.call("where", failed, wide, self.constant(-(1 << 63), I64)).name
            culprit = writer.op(
                f"vector.reduction <maxsi>, {culprits} : vector<{lanes}xi64> into i64"
            )
            status = writer.memory(self.bindings.status, I64)
            # In a loop, the first failure is the one to report.
            zero = writer.constant(0, I64)
            is_first = writer.op(f"arith.cmpi eq, {status.load(2 * number)}, {zero} : i64")
            with writer.block(f"scf.if {is_first}"):
                status.store(writer.constant(1, I64), 2 * number)
                status.store(culprit, 2 * number + 1)
        return self.call("where", holds, value, self.constant(0, value.dtype))

    def _loop(self, op: LoopOp, count: Lanes, first: list[Lanes]) -> list[Lanes]:
        if count.stride != 0:
            raise UnsupportedError("a kernel.loop needs one count for all points", where=op.place)
        writer = self.writer
        carried = [(self.vector(value), type_name(value.dtype, self.lanes)) for value in first]
        with writer.loop(0, writer.to_index(count.name, count.dtype), carried=carried) as loop:
            counter = Lanes(writer.from_index(loop.counter, count.dtype), count.dtype, 0)
            inner = [Lanes(name, value.dtype) for name, value in zip(loop.carried, first)]
            loop.following = [self.vector(v) for v in self.evaluate(op.body, [counter, *inner])]
        return [Lanes(name, value.dtype) for name, value in zip(loop.results, first)]
