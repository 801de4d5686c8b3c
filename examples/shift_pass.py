"""A pass that turns integer products with a power of two into shifts. See docs/extending.md."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

import samebits as sb
from samebits.ir.builder import IRBuilder, rewrite
from samebits.ir.dialects.array import MapOp
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.types import INTEGERS
from samebits.ir.value import Value
from samebits.passes.exact.simplify import known


def as_shift(op: DefinedOp, builder: IRBuilder) -> Value | None:
    if not (isinstance(op, MapOp) and op.fn == "mul" and op.type.dtype in INTEGERS):
        return None
    x, y = map(builder.wrap, op.args)
    factor = known(y)
    if factor is None or factor <= 0 or int(factor).bit_count() != 1:
        return None
    return (x << int(factor).bit_length() - 1).broadcast(op.type.shape)


@dataclass(frozen=True)
class MulToShift(ModulePass):
    """Exact: integers wrap, so both keep the low bits of the same product."""

    name = "mul-to-shift"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, as_shift)


pipeline = sb.default_pipeline().insert(MulToShift(), after="simplify")

if __name__ == "__main__":
    scale = sb.compile(lambda x: x * 8 + 1, pipeline=pipeline)
    x = np.array([1, -2, 2**30], np.int32)
    print(scale.lower(x).stages["mul-to-shift"])
    result = scale(x)
    print(result.tolist(), "on", result.device, "checked by", result.evidence.check)
