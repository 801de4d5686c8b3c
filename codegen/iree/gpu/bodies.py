"""Runs the bodies of the kernel IR in a shader, whose types may stand in for the IR's."""

import math
from collections.abc import Iterable, Sequence

from xdsl.ir import Block, Operation, SSAValue

from samebits.codegen.iree.gpu import floats
from samebits.codegen.iree.gpu.integers import on_integers
from samebits.codegen.iree.gpu.shader import Shader
from samebits.codegen.iree.writer import Memory
from samebits.codegen.kernels import Bindings
from samebits.ir.dialects.array import CheckOp, ConstantOp, MapOp
from samebits.ir.dialects.attributes import dtype_of, place_of
from samebits.ir.dialects.kernel import LoadOp, LoopOp, StoreOp, YieldOp, yielded
from samebits.ir.errors import UnsupportedError
from samebits.ir.types import (
    BOOL,
    F32,
    F64,
    FLOATS,
    HALVES,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    Data,
    DType,
)
from samebits.ir.value import Value, where

_ROUNDING = ("add", "sub", "mul", "div", "sqrt")


class Arithmetic:
    """If the target `has_float64`, that holds its float32 too. If not, float64 is only moved."""

    def __init__(self, shader: Shader, has_float64: bool):
        self.shader, self._has_float64 = shader, has_float64
        self.values: dict[SSAValue, Value] = {}

    def _is_widened(self, dtype: DType) -> bool:
        return self._has_float64 and dtype == F32

    def held_as(self, dtype: DType) -> DType:
        if dtype == F64 and not self._has_float64:
            return U64
        return U16 if dtype in HALVES else F64 if self._is_widened(dtype) else dtype

    def stored_as(self, dtype: DType) -> DType:
        return U8 if dtype == BOOL else U32 if self._is_widened(dtype) else self.held_as(dtype)

    def from_stored(self, value: Value, dtype: DType) -> Value:
        if self._is_widened(dtype):
            return floats.widened(value.reinterpret(U32))
        return value.convert(BOOL) if dtype == BOOL else value.reinterpret(self.held_as(dtype))

    def to_stored(self, value: Value, dtype: DType) -> Value:
        if self._is_widened(dtype):
            return floats.narrowed(value)
        return value.convert(self.stored_as(dtype))

    def memory(self, buffer: int, dtype: DType) -> Memory:
        return self.shader.text.memory(buffer, self.stored_as(dtype))

    def load(self, buffer: int, index: Value, dtype: DType) -> Value:
        return self.from_stored(self.shader.load(self.memory(buffer, dtype), index), dtype)

    def store(self, buffer: int, index: Value, value: Value, dtype: DType) -> None:
        self.shader.store(self.memory(buffer, dtype), index, self.to_stored(value, dtype))

    def constant(self, number: Data, dtype: DType) -> Value:
        held = self.held_as(dtype)
        number = number.astype(held) if self._is_widened(dtype) else number.view(held)
        value = self.shader.named(self.shader.text.constant(number, held), held)
        # Drivers drop `x + 0.0` and fold `x * 0.0`, even in an op that is marked as exact.
        is_special = held in FLOATS and not 0 < abs(float(number)) < math.inf
        return self.shader.hidden(value) if is_special else value

    def _convert(self, value: Value, source: DType, result: DType) -> Value:
        if result not in FLOATS or not self._has_float64:
            return value.convert(result)
        wide = value if source in FLOATS else floats.from_integer(value, result)
        return floats.rounded(wide) if result == F32 else wide

    def _map(self, op: MapOp, args: Sequence[Value]) -> Value:
        fn, source, result = op.fn, dtype_of(op.args[-1]), op.type.dtype
        if fn == "where":
            return where(*args)
        if fn == "reinterpret":
            return self.from_stored(self.to_stored(args[0], source), result)
        for dtype in (source, result):
            if dtype in HALVES or (dtype == F64 and not self._has_float64):
                raise UnsupportedError(f"this GPU has no {fn} on {dtype}", where=op.place)
        if fn == "convert":
            return self._convert(args[0], source, result)
        if source not in FLOATS:
            return on_integers(fn, args)
        if self._is_widened(source) and fn == "fma":
            return floats.rounded(floats.sticky_fma(*args))
        value = floats.on_floats(fn, args)
        return floats.rounded(value) if self._is_widened(source) and fn in _ROUNDING else value

    def run(self, op: Operation, args: list[Value]) -> Sequence[Value]:
        if isinstance(op, ConstantOp):
            return [self.constant(op.value, op.type.dtype)]
        if isinstance(op, MapOp):
            return [self._map(op, args)]
        if isinstance(op, YieldOp):
            return []
        raise UnsupportedError(f"{op.name} cannot be in a shader", where=place_of(op.location))

    def evaluate(self, block: Block, args: Iterable[Value]) -> list[Value]:
        self.values.update(zip(block.args, args))
        for op in block.ops:
            results = self.run(op, [self.values[operand] for operand in op.operands])
            self.values.update(zip(op.results, results))
        return [self.values[value] for value in yielded(block)]


class Body(Arithmetic):
    """Adds memory, checks and loops. With loops, one more buffer follows the kernel's own."""

    def __init__(self, shader: Shader, has_float64: bool, bindings: Bindings):
        super().__init__(shader, has_float64)
        self._bindings = bindings

    def run(self, op: Operation, args: list[Value]) -> Sequence[Value]:
        if isinstance(op, LoadOp):
            return [self.load(self._bindings.of_slot[op.slot], args[0], dtype_of(op.results[0]))]
        if isinstance(op, StoreOp):
            index, *parts = args
            for offset, part in enumerate(parts):
                at = index * len(parts) + offset
                self.store(self._bindings.of_slot[op.slot], at, part, dtype_of(op.args[1]))
            return []
        if isinstance(op, CheckOp):
            return [self._check(self._bindings.checks.index(op), *args)]
        if isinstance(op, LoopOp):
            return self._loop(op, args[0], args[1:])
        return super().run(op, args)

    def _check(self, number: int, value: Value, holds: Value) -> Value:
        shader, status = self.shader, self._bindings.status
        at = shader.constant(2 * number, I32)
        # In a loop, the first failure is the one to report.
        with shader.when(~holds), shader.when(self.load(status, at, I64).eq(0)):
            self.store(status, at, shader.constant(1, I64), I64)
            self.store(status, at + 1, value.convert(I64), I64)
        return where(holds, value, 0)

    def _loop(self, op: LoopOp, count: Value, first: Sequence[Value]) -> list[Value]:
        """Trips are counted, as lavapipe silently ends a thread's loops after 65,535 in all."""

        def step(trip: Value, done: Value, *carried: Value) -> list[Value]:
            return [done + 1, *self.evaluate(op.body, [trip.convert(count.dtype), *carried])]

        zero = self.shader.constant(0, I32)
        done, *results = self.shader.loop((zero, count, 1), step, [zero, *first])
        with self.shader.when(done.convert(count.dtype) < count):
            self.store(self._bindings.count, zero, zero + 1, I32)
        return results
