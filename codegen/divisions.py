"""
Which divisions in a kernel's body never meet a negative dividend.

Only there do aligned neighbours share a quotient. Below zero, -8 / 8 is -1, but -7 / 8 is 0.
"""

import numpy as np
from xdsl.ir import Operation, SSAValue

from samebits.ir.dialects.array import ConstantOp, MapOp
from samebits.ir.dialects.attributes import dtype_of
from samebits.ir.dialects.kernel import GridOp, LoadOp, StoreOp
from samebits.ir.types import I32, I64

DIVISIONS = ("quot", "rem")
# What positions in arrays are made of.
_ARITHMETIC = ("add", "sub", "mul", "convert", *DIVISIONS)

# The least and the greatest value.
_Span = tuple[int, int]


def _span(fn: str, first: _Span, last: _Span) -> _Span | None:
    if fn in DIVISIONS:
        if first[0] < 0 or last[0] < 1:
            return None
        return (0, last[1] - 1) if fn == "rem" else (first[0] // last[1], first[1] // last[0])
    if fn == "convert":
        return first
    ends = [{"add": a + b, "sub": a - b, "mul": a * b}[fn] for a in first for b in last]
    return min(ends), max(ends)


def _spans(kernel: GridOp, arithmetic: list[MapOp]) -> dict[SSAValue, _Span]:
    """Of the values that follow from the point and from constants, and that never wrap."""
    given = [(0, extent - 1) for extent in kernel.extents] + [(s, s) for s in kernel.scalars]
    spans: dict[SSAValue, _Span] = dict(zip(kernel.body.args, given))
    for op in kernel.body.walk():
        if isinstance(op, ConstantOp) and op.type.dtype in (I32, I64):
            spans[op.result] = int(op.value), int(op.value)
    for op in arithmetic:
        if all(arg in spans for arg in op.args):
            span = _span(op.fn, spans[op.args[0]], spans[op.args[-1]])
            limits = np.iinfo(op.type.dtype.name)
            if span and limits.min <= span[0] and span[1] <= limits.max:
                spans[op.result] = span
    return spans


def _addressing(arithmetic: list[MapOp]) -> set[Operation]:
    """
    The ops whose results serve only as addresses. Passes divide no negative position.

    A user's index is not among them: it meets a check, a clip or a select first.
    """
    found: set[Operation] = set()
    for op in reversed(arithmetic):
        if all(
            use.index == 0
            if isinstance(use.operation, LoadOp | StoreOp)
            else use.operation in found
            for use in op.result.uses
        ):
            found.add(op)
    return found


def natural_divisions(kernel: GridOp) -> set[Operation]:
    arithmetic = [
        op
        for op in kernel.body.walk()
        if isinstance(op, MapOp) and op.fn in _ARITHMETIC and dtype_of(op.result) in (I32, I64)
    ]
    if not (divisions := [op for op in arithmetic if op.fn in DIVISIONS]):
        return set()
    spans, addressing = _spans(kernel, arithmetic), _addressing(arithmetic)
    return {op for op in divisions if op in addressing or spans.get(op.args[0], (-1, -1))[0] >= 0}
