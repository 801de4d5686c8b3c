"""Builds kernels and their bodies through `Value`s."""

import math
from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Region

from samebits.ir.builder import IRBuilder, new_block
from samebits.ir.dialects.kernel import (
    UNTIED,
    LoadOp,
    LoopOp,
    MapKernelOp,
    StoreOp,
    YieldOp,
    ZerosOp,
)
from samebits.ir.types import I32, I64, ArrayType, DType, Shape
from samebits.ir.value import Value


class BodyBuilder(IRBuilder):
    """Builds one region of a kernel. `args` are its arguments, all of rank 0."""

    def __init__(self, arguments: Sequence[DType], loc: LocationAttr | None = None):
        super().__init__(new_block([ArrayType((), dtype) for dtype in arguments]), loc=loc)
        self.args = [self.wrap(arg) for arg in self.block.args]

    def finish(self, results: Sequence[Value] = ()) -> Region:
        self.insert(YieldOp.make([result.handle for result in results]))
        return Region(self.block)

    def load(self, slot: int, index: Value, dtype: DType) -> Value:
        return self.insert(LoadOp.make([index.handle], [ArrayType((), dtype)], slot=slot))[0]

    def store(self, slot: int, index: Value, *values: Value) -> None:
        self.insert(StoreOp.make([value.handle for value in (index, *values)], slot=slot))

    def loop(
        self, count: Value, first: Sequence[Value], step: Callable[..., Sequence[Value]]
    ) -> list[Value]:
        """Calls `step(counter, *carried)` once, to build the loop's body."""
        operands = [count, *first]
        outer, recorded = self.block, self.recorded
        self.block, self.recorded = new_block([value.type for value in operands]), dict(recorded)
        body = self.finish(step(*map(self.wrap, self.block.args)))
        self.block, self.recorded = outer, recorded
        handles = [value.handle for value in operands]
        return self.insert(LoopOp.make(handles, [value.type for value in first], [body]))


def index_type(*sizes: int) -> DType:
    """int32 is faster everywhere. The margin covers two parts for each element, and padding."""
    return I32 if max(sizes) < 1 << 29 else I64


def zeros(builder: IRBuilder, array: ArrayType) -> Value:
    return builder.insert(ZerosOp.make(results=[array]))[0]


def map_kernel(
    builder: IRBuilder,
    extents: Shape,
    inputs: Sequence[Value],
    outputs: Sequence[ArrayType],
    body: Callable[..., object],
    *,
    scalars: Shape = (),
    ties: Shape | None = None,
    index: DType | None = None,
) -> list[Value]:
    """Adds a `kernel.map`, whose body is built by `body(builder, *point, *scalars)`."""
    if index is None:
        sizes = [array.size for array in (*(value.type for value in inputs), *outputs)]
        index = index_type(math.prod(extents), *scalars, *sizes)
    inner = BodyBuilder([index] * (len(extents) + len(scalars)), builder.location)
    body(inner, *inner.args)
    kernel = MapKernelOp.make(
        [value.handle for value in inputs],
        outputs,
        [inner.finish()],
        extents=extents,
        scalars=scalars,
        ties=(UNTIED,) * len(outputs) if ties is None else ties,
        in_step=(),
    )
    return builder.insert(kernel)
