"""Writes one compute shader. Each thread works on scalars, which are `Value`s of rank 0."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from samebits.codegen.iree.arithmetic import EXPLICIT_ROUNDING, primitive
from samebits.codegen.iree.gpu import THREADS
from samebits.codegen.iree.writer import Dispatch, Memory, type_name
from samebits.ir import ops
from samebits.ir.types import BOOL, I32, I64, INTEGERS, ArrayType, DType, read_scalar, unsigned_like
from samebits.ir.value import Builder, Value

# Every device takes 65,535 workgroups along an axis, so more are laid out in rows.
_ROW = 1 << 15
# Positions are int32.
MOST_POINTS = (1 << 31) - _ROW * THREADS


class _Text(Dispatch):
    translation = (
        "#iree_codegen.translation_info<pipeline = #iree_codegen.no_pipeline"
        f" workgroup_size = [{THREADS}, 1, 1]>"
    )
    workgroups = (
        f"%row = arith.constant {_ROW} : index",
        "%columns = arith.minui %count, %row : index",
        "%last = arith.subi %count, %one : index",
        "%full = arith.divui %last, %row : index",
        "%rows = arith.addi %full, %one : index",
        "stream.return %columns, %rows, %one : index, index, index",
    )
    ample = (1 << 31) - 1


class Shader(Builder):
    """Each primitive becomes one op. Workgroups beyond the launch's own may be started."""

    def __init__(self, buffers: int, scalars: int):
        self.text = text = _Text(buffers, scalars)
        self.scalars = [self.named(f"%s{k}", I64) for k in range(scalars)]
        self.thread = self._from_index(text.op("gpu.thread_id x"))
        row = self._from_index(text.op("stream.dispatch.workgroup.id[1] : index"))
        self.group = row * _ROW + self._from_index(text.group_id())

    def named(self, name: str, dtype: DType) -> Value:
        return Value(self, name, ArrayType((), dtype))

    def _from_index(self, name: str) -> Value:
        return self.named(self.text.from_index(name, I32), I32)

    def _index(self, value: Value) -> str:
        return self.text.to_index(value.convert(I32).handle, I32)

    def record(self, op: ops.OpDef, operands: Sequence[Value], params: dict[str, Any]) -> Value:
        dtype = params["dtype"]
        if op is ops.CONSTANT:
            return self.named(self.text.constant(read_scalar(params["value"], dtype), dtype), dtype)
        names, source = [operand.handle for operand in operands], operands[-1].dtype
        result = self.named(primitive(self.text, params["fn"], names, source, dtype, 0), dtype)
        if source == BOOL and dtype in INTEGERS:
            # IREE would fold this into a cast of a bool to a position, which it cannot lower.
            return self.hidden(result)
        return result

    def hidden(self, value: Value) -> Value:
        """The same bits, which no compiler can know: it is not told that a scalar is positive."""
        bits = value.reinterpret(unsigned_like(value.dtype))
        return (bits | (self.scalars[0] >> 63).convert(bits.dtype)).reinterpret(value.dtype)

    def shared(self, length: int, dtype: DType) -> Memory:
        memref = f"memref<{length}x{type_name(dtype)}, #gpu.address_space<workgroup>>"
        return Memory(self.text, self.text.op(f"memref.alloc() : {memref}"), memref, dtype)

    def load(self, memory: Memory, index: Value) -> Value:
        return self.named(memory.load(self._index(index)), memory.dtype)

    def store(self, memory: Memory, index: Value, value: Value) -> None:
        memory.store(value.handle, self._index(index))

    def barrier(self) -> None:
        self.text.line("gpu.barrier")

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        with self.text.block(f"scf.if {condition.handle}"):
            yield

    def loop(
        self,
        span: tuple[Value, Value, int],
        step: Callable[..., Sequence[Value] | None],
        first: Sequence[Value] = (),
    ) -> list[Value]:
        """`span` is a start, a stop and a stride. `step` takes the counter and what is carried."""
        start, stop, stride = span
        carried = [(value.handle, type_name(value.dtype)) for value in first]
        with self.text.loop(self._index(start), self._index(stop), stride, carried) as loop:
            inner = [self.named(name, value.dtype) for name, value in zip(loop.carried, first)]
            following = step(self._from_index(loop.counter), *inner)
            loop.following = [value.handle for value in following or ()]
        return [self.named(name, value.dtype) for name, value in zip(loop.results, first)]

    def finish(self, written: set[int]) -> str:
        # SPIR-V takes no rounding mode on an op. The build forbids contraction in its own way.
        return self.text.finish(written).replace(EXPLICIT_ROUNDING, "")
