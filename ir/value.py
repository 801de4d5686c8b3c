"""
`Value`, the handle that composites and passes compute with, and the builders behind it.

Values are strict. Operands have one dtype, and one shape or rank 0. A Python number takes the
dtype of the value beside it.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from samebits.ir import functions, ops
from samebits.ir.layouts import stretched
from samebits.ir.ops import OpDef
from samebits.ir.primitives import is_primitive
from samebits.ir.types import BOOL, F32, I64, ArrayType, Data, DType, Shape, c_strides, spell

Operand: TypeAlias = "Value | bool | int | float"


class Builder(ABC):
    """Records or runs ops. If it `expands`, composites reach `record` as primitives."""

    expands = True

    @abstractmethod
    def record(self, op: OpDef, operands: Sequence[Value], params: dict[str, Any]) -> Value: ...

    def apply(self, op: OpDef, *operands: Value, **params: Any) -> Value:
        if self.expands:
            if op is ops.MAP and not is_primitive(params["fn"], operands[-1].dtype):
                return _expand_call(params["fn"], operands, params["dtype"])
            if op.reference is None:
                functions.load_library()
                result: Value = functions.EXPANSIONS[op.name](*operands, **params)
                return result
        return self.record(op, operands, params)

    def constant(self, value: Any, dtype: DType) -> Value:
        return self.apply(ops.CONSTANT, value=spell(value, dtype), dtype=dtype)

    def table(self, data: Data) -> Value:
        return self.apply(ops.TABLE, data=data.tobytes(), shape=data.shape, dtype=data.dtype)

    def iota(self, shape: Shape, dtype: DType = I64) -> Value:
        return self.apply(ops.IOTA, shape=shape, dtype=dtype)


def _expand_call(fn: str, operands: Sequence[Value], dtype: DType) -> Value:
    definition = functions.find_composite(fn, operands[-1].dtype)
    if definition is None:
        return call(fn, *(operand.convert(F32) for operand in operands)).convert(dtype)
    result: Value = definition.body(*operands, *([dtype] if definition.result is None else []))
    assert result.dtype == dtype, f"{fn} gave {result.dtype}, not {dtype}"
    # A body may ignore an operand, and with it the only shape.
    return result.broadcast(max((operand.shape for operand in operands), key=len))


def call(fn: str, *args: Operand, dtype: DType | None = None) -> Value:
    """Applies the primitive or composite `fn`."""
    typed = args[1:] if fn == "where" else args
    model = next(arg for arg in typed if isinstance(arg, Value))
    operands = [arg if isinstance(arg, Value) else model.like(arg) for arg in args]
    result = functions.result_dtype(fn, tuple(operand.dtype for operand in operands), dtype)
    return model.builder.apply(ops.MAP, *operands, fn=fn, dtype=result)


def where(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    return call("where", condition, if_true, if_false)


def fma(a: Operand, b: Operand, c: Operand) -> Value:
    return call("fma", a, b, c)


def lookup(table: Data, index: Value) -> Value:
    return index.builder.table(table).gather(index)


class Value:
    """`handle` is whatever the builder keeps: an SSA value, or the data itself."""

    __slots__ = ("builder", "handle", "type")

    def __init__(self, builder: Builder, handle: Any, type: ArrayType):
        self.builder = builder
        self.handle = handle
        self.type = type

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    def like(self, number: Any) -> Value:
        return self.builder.constant(number, self.dtype)

    def convert(self, dtype: DType) -> Value:
        return self if dtype == self.dtype else call("convert", self, dtype=dtype)

    def reinterpret(self, dtype: DType) -> Value:
        return self if dtype == self.dtype else call("reinterpret", self, dtype=dtype)

    def view(self, shape: Shape, strides: Shape, offset: int = 0) -> Value:
        return self.builder.apply(ops.VIEW, self, shape=shape, strides=strides, offset=offset)

    def reshape(self, *shape: int) -> Value:
        assert math.prod(shape) == self.type.size
        return self if shape == self.shape else self.view(shape, c_strides(shape))

    def broadcast(self, shape: Shape) -> Value:
        return self if shape == self.shape else self.view(*stretched(self.shape, shape))

    def column(self, index: int) -> Value:
        """`self[..., index]`."""
        return self.view(self.shape[:-1], c_strides(self.shape)[:-1], index)

    def gather(self, indices: Value) -> Value:
        return self.builder.apply(ops.GATHER, self, indices)

    def reduce(self, fn: str, axis: int) -> Value:
        return self.builder.apply(ops.REDUCE, self, fn=fn, axis=axis)

    def eq(self, other: Operand) -> Value:
        return call("eq", self, other)

    def ne(self, other: Operand) -> Value:
        return call("ne", self, other)

    def __bool__(self) -> bool:
        raise TypeError("a Value has no truth; use where")

    def __neg__(self) -> Value:
        return call("neg", self)

    def __abs__(self) -> Value:
        return call("abs", self)

    def __invert__(self) -> Value:
        return call("xor", self, True if self.dtype == BOOL else -1)

    def __add__(self, other: Operand) -> Value:
        return call("add", self, other)

    def __radd__(self, other: Operand) -> Value:
        return call("add", other, self)

    def __sub__(self, other: Operand) -> Value:
        return call("sub", self, other)

    def __rsub__(self, other: Operand) -> Value:
        return call("sub", other, self)

    def __mul__(self, other: Operand) -> Value:
        return call("mul", self, other)

    def __rmul__(self, other: Operand) -> Value:
        return call("mul", other, self)

    def __truediv__(self, other: Operand) -> Value:
        return call("div", self, other)

    def __rtruediv__(self, other: Operand) -> Value:
        return call("div", other, self)

    def __and__(self, other: Operand) -> Value:
        return call("and", self, other)

    def __or__(self, other: Operand) -> Value:
        return call("or", self, other)

    def __xor__(self, other: Operand) -> Value:
        return call("xor", self, other)

    def __lshift__(self, other: Operand) -> Value:
        return call("shl", self, other)

    def __rlshift__(self, other: Operand) -> Value:
        return call("shl", other, self)

    def __rshift__(self, other: Operand) -> Value:
        return call("shr", self, other)

    def __lt__(self, other: Operand) -> Value:
        return call("lt", self, other)

    def __le__(self, other: Operand) -> Value:
        return call("le", self, other)

    def __gt__(self, other: Operand) -> Value:
        return call("lt", other, self)

    def __ge__(self, other: Operand) -> Value:
        return call("le", other, self)


class EagerBuilder(Builder):
    """Runs each op at once with its reference, and builds no IR."""

    def record(self, op: OpDef, operands: Sequence[Value], params: dict[str, Any]) -> Value:
        assert op.reference is not None
        with np.errstate(all="ignore"):
            return self.wrap(op.reference(*(operand.handle for operand in operands), **params))

    def wrap(self, data: Data) -> Value:
        return Value(self, data, ArrayType(data.shape, data.dtype))


def evaluate(fn: str, *args: Data, dtype: DType | None = None) -> Data:
    """
    An elementwise function of NumPy arrays, with the interpreter's bits.

    >>> float(evaluate("cos", np.array(1.0)))
    0.5403023058681398
    """
    builder = EagerBuilder()
    result: Data = call(fn, *map(builder.wrap, args), dtype=dtype).handle
    return result
