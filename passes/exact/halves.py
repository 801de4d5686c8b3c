"""Conversions of the 16-bit floats as integer arithmetic, as compilers drop their roundings."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from samebits.ir.builder import IRBuilder, rewrite
from samebits.ir.dialects.array import MapOp
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.types import BF16, F16, F32, I32, U16, U32
from samebits.ir.value import Value, where

_INFINITY = 0x7F800000
# The two formats' exponent biases differ by this, and their fractions by 13 bits.
_REBIAS = (127 - 15) << 23


def _drop_bits(bits: Value, count: int) -> Value:
    """To nearest even. A carry out of the fraction rightly raises the exponent."""
    return (bits + ((1 << count - 1) - 1) + (bits >> count & 1)) >> count


def _to_float16(x: Value) -> Value:
    magnitude = abs(x).reinterpret(U32)
    # Near 0.5, a float32's last place is worth 2^-24, which is a float16's smallest subnormal.
    subnormal = (abs(x) + 0.5).reinterpret(U32) & 0x7FF
    finite = where(abs(x) < 2.0**-14, subnormal, _drop_bits(magnitude - _REBIAS, 13))
    huge = where(magnitude > _INFINITY, 0x7E00, magnitude.like(0x7C00))
    return where(abs(x) < 2.0**16, finite, huge) | x.reinterpret(U32) >> 16 & 0x8000


def _from_float16(bits: Value) -> Value:
    magnitude = bits & 0x7FFF
    subnormal = (magnitude.convert(I32).convert(F32) * 2.0**-24).reinterpret(U32)
    finite = where(magnitude < 0x400, subnormal, (magnitude << 13) + _REBIAS)
    return where(magnitude < 0x7C00, finite, magnitude << 13 | _INFINITY) | (bits & 0x8000) << 16


def _to_bfloat16(x: Value) -> Value:
    bits = x.reinterpret(U32)
    return where(bits & 0x7FFFFFFF > _INFINITY, 0x7FC0, _drop_bits(bits, 16))


def _convert(op: DefinedOp, builder: IRBuilder) -> Value | None:
    if not (isinstance(op, MapOp) and op.fn == "convert"):
        return None
    x, result = builder.wrap(op.args[0]), op.type.dtype
    if x.dtype == F32 and result in (F16, BF16):
        bits = _to_float16(x) if result == F16 else _to_bfloat16(x)
        return bits.convert(U16).reinterpret(result)
    if result == F32 and x.dtype in (F16, BF16):
        bits = x.reinterpret(U16).convert(U32)
        return (_from_float16(bits) if x.dtype == F16 else bits << 16).reinterpret(F32)
    return None


@dataclass(frozen=True)
class Halves(ModulePass):
    """Exact: each conversion rounds once, to nearest even, and keeps subnormals."""

    name = "halves"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, _convert)
