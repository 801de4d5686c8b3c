"""Which integers in a kernel's body step evenly along the last extent. Loads at them can merge."""

import math
from typing import NamedTuple

from xdsl.ir import SSAValue

from samebits.codegen.divisions import DIVISIONS, natural_divisions
from samebits.ir.dialects.array import ConstantOp, MapOp
from samebits.ir.dialects.attributes import dtype_of
from samebits.ir.dialects.kernel import GridOp, TotalOp
from samebits.ir.types import I32, I64


class Stride(NamedTuple):
    """Among neighbouring points, the kth has `first + k * step`, and `multiple` divides `first`."""

    step: int
    multiple: int = 1


def _number(value: SSAValue) -> int | None:
    is_index = isinstance(value.owner, ConstantOp) and dtype_of(value) in (I32, I64)
    return int(value.owner.value) if isinstance(value.owner, ConstantOp) and is_index else None


def _linear(op: MapOp, first: Stride, last: Stride, lanes: int, is_natural: bool) -> Stride | None:
    if not {op.type.dtype, dtype_of(op.args[0])} <= {I32, I64}:
        return None
    number, is_run = _number(op.args[-1]), first == (1, lanes)
    if op.fn in ("add", "sub"):
        step = first.step + (last.step if op.fn == "add" else -last.step)
        return Stride(step, math.gcd(first.multiple, last.multiple))
    if op.fn == "mul" and number is not None:
        return Stride(first.step * number, math.gcd(first.multiple * number, lanes))
    # An aligned run can neither straddle a multiple of its length, nor wrap.
    if op.fn in DIVISIONS and is_natural and is_run and number is not None and number % lanes == 0:
        return Stride(0) if op.fn == "quot" else first
    return first if op.fn == "convert" and (is_run or first.step == 0) else None


def strides(op: GridOp, lanes: int) -> dict[SSAValue, Stride]:
    """For aligned runs of `lanes` points, which is a power of two. Other values are left out."""
    point = [*[Stride(0)] * (len(op.extents) - 1), Stride(1, lanes)]
    scalars = [Stride(0, math.gcd(scalar, lanes)) for scalar in op.scalars]
    found: dict[SSAValue, Stride] = dict(zip(op.body.args, point + scalars))
    natural = natural_divisions(op)
    for inner in op.body.ops:
        if len(inner.results) != 1:
            continue
        result, known = inner.results[0], [found[x] for x in inner.operands if x in found]
        if isinstance(inner, TotalOp):
            found[result] = Stride(0)
        elif (number := _number(result)) is not None:
            found[result] = Stride(0, math.gcd(number, lanes))
        elif len(known) == len(inner.operands) and not inner.regions:
            if isinstance(inner, MapOp) and (
                stride := _linear(inner, known[0], known[-1], lanes, inner in natural)
            ):
                found[result] = stride
            elif not any(stride.step for stride in known):
                found[result] = Stride(0)
    return found
