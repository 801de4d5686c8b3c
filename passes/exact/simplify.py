"""Local rewrites that hold for every input."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from samebits.ir import ops
from samebits.ir.builder import IRBuilder, rewrite
from samebits.ir.dialects.array import ConstantOp, MapOp, ViewOp
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.primitives import is_primitive
from samebits.ir.types import INTEGERS, Data, DType
from samebits.ir.value import Value


def known(value: Value) -> Data | None:
    """The value of a constant, broadcast or not."""
    op = value.handle.owner
    while isinstance(op, ViewOp):
        op = op.args[0].owner
    return op.value if isinstance(op, ConstantOp) else None


def made_by(value: Value, fn: str) -> list[Value] | None:
    """The operands of `value`, if it is the result of the function `fn`."""
    op = value.handle.owner
    if not (isinstance(op, MapOp) and op.fn == fn):
        return None
    assert isinstance(value.builder, IRBuilder)
    return [value.builder.wrap(operand) for operand in op.args]


def _is(value: Value, number: int) -> bool:
    constant = known(value)
    return constant is not None and bool(constant == number)


def simplify_call(fn: str, args: Sequence[Value], dtype: DType) -> Value | None:
    """A simpler equal of a primitive's result, perhaps of rank 0 where that has a shape."""
    first = args[0]
    constants = [known(arg) for arg in args]
    if all(constant is not None for constant in constants):
        assert ops.MAP.reference is not None
        with np.errstate(all="ignore"):
            return first.builder.constant(ops.MAP.reference(*constants, fn=fn, dtype=dtype), dtype)
    if fn == "where" and constants[0] is not None:
        return args[1] if constants[0] else args[2]
    if fn == "neg" and (inner := made_by(first, "neg")):
        return inner[0]
    if fn in ("real", "imag") and (parts := made_by(first, "complex")):
        return parts[fn == "imag"]
    if fn == "reinterpret" and (inner := made_by(first, "reinterpret")):
        return inner[0].reinterpret(dtype)
    if fn in ("mul", "div") and _is(args[1], 1):
        return first
    if fn == "mul" and _is(first, 1):
        return args[1]
    # Not for floats: -0.0 + 0.0 is 0.0, and infinity times 0 is NaN.
    if dtype in INTEGERS:
        if fn in ("add", "sub", "or", "xor", "shl", "shr") and _is(args[1], 0):
            return first
        if fn in ("add", "or", "xor") and _is(first, 0):
            return args[1]
        if fn in ("mul", "and") and (_is(first, 0) or _is(args[1], 0)):
            return first.like(0)
    return None


def _simplify_view(x: Value, builder: IRBuilder, params: dict[str, Any]) -> Value | None:
    if ops.is_reshape(x.type, **params) and params["shape"] == x.shape:
        return x
    inner = x.handle.owner
    if isinstance(inner, ViewOp):
        base = builder.wrap(inner.args[0])
        if ops.is_reshape(base.type, **inner.params):
            simpler = _simplify_view(base, builder, params)
            return base.view(**params) if simpler is None else simpler
    return None


def _simplify(op: DefinedOp, builder: IRBuilder) -> Value | None:
    if isinstance(op, ViewOp):
        return _simplify_view(builder.wrap(op.args[0]), builder, op.params)
    if isinstance(op, MapOp) and op.type.size:
        args = [builder.wrap(operand) for operand in op.args]
        if is_primitive(op.fn, args[-1].dtype):
            simpler = simplify_call(op.fn, args, op.type.dtype)
            return None if simpler is None else simpler.broadcast(op.type.shape)
    return None


@dataclass(frozen=True)
class Simplify(ModulePass):
    """Exact: constants fold with the interpreter's arithmetic, and no identity here rounds."""

    name = "simplify"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, _simplify)
