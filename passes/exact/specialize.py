"""Derives a sweep's cheaper rows from its one general row, by binding the words that are known."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Region
from xdsl.passes import ModulePass

from samebits.ir import ops
from samebits.ir.dialects.kernel import SweepOp
from samebits.ir.formats import one
from samebits.ir.gates import Form
from samebits.ir.kernel_builder import BodyBuilder
from samebits.ir.types import FLOATS, I32, I64
from samebits.ir.value import Value
from samebits.passes.exact.cleanup import remove_dead_code
from samebits.passes.exact.simplify import known, made_by, simplify_call

# The known words of each row, in units of 1.
ROWS: dict[str, tuple[int | None, ...]] = {
    "dense": (None, None, None, None),
    "real_corner": (None, 0, None, None),
    "real": (None, 0, None, 0),
    "cross": (None, 0, 0, None),
    "diagonal": (None, None, 0, 0),
    "negate": (-1, 0, 0, 0),
}
# For a step of the form `plan.TURN`, which only floats have.
FLOAT_ROWS: dict[str, tuple[int | None, ...]] = {"shear": (1, 0, None, 0)}
# The rows for the amplitudes whose target is 0 and 1. The second covers the first.
PAIR_ROWS = {
    Form.REAL: ("real", "real"),
    Form.CROSS: ("cross", "cross"),
    Form.REAL_CORNER: ("real_corner", "dense"),
    Form.DENSE: ("dense", "dense"),
}
# Where each of those two amplitudes finds its four words, its own two first.
ROW_WORDS = ((0, 1, 2, 3), (6, 7, 4, 5))


def _whole_multiple(total: Value, shift: Value) -> Value | None:
    """(-2^k x + c) >> k is -x, when 0 <= c < 2^k and x has only 32 of the 64 bits."""
    terms, bits = made_by(total, "add"), known(shift)
    factors = terms and made_by(terms[0], "mul")
    if not terms or not factors or bits is None or total.dtype != I64 or bits > 31:
        return None
    bias, scale, source = known(terms[1]), known(factors[0]), made_by(factors[1], "convert")
    if bias is None or scale is None or not source or source[0].dtype != I32:
        return None
    return -factors[1] if scale == -(1 << int(bits)) and 0 <= bias < 1 << int(bits) else None


def _drop_zeros(fn: str, args: Sequence[Value]) -> Value | None:
    """These hold in a sweep alone: its values are finite, and the sign of a zero is never seen."""
    constants = [known(arg) for arg in args]
    zero = [constant is not None and bool(constant == 0) for constant in constants]
    if fn == "mul" and any(zero):
        return args[0].like(0.0)
    if fn == "mul" and constants[0] in (-1, 1):
        return args[1] if constants[0] == 1 else -args[1]
    if fn == "fma" and any(zero):
        return args[2] if zero[0] or zero[1] else args[0] * args[1]
    return None


class _Folder(BodyBuilder):
    def record(self, op: ops.OpDef, operands: Sequence[Value], params: dict[str, Any]) -> Value:
        if op is ops.MAP:
            fn, dtype = params["fn"], params["dtype"]
            simpler = simplify_call(fn, operands, dtype)
            if simpler is None and dtype in FLOATS:
                simpler = _drop_zeros(fn, operands)
            if simpler is None and fn == "shr":
                simpler = _whole_multiple(*operands)
            if simpler is not None:
                return simpler
        return super().record(op, operands, params)


def set_bodies(sweep: SweepOp, bodies: dict[str, Region]) -> None:
    """Replaces every region but those that the sweep was made with."""
    while len(sweep.regions) > len(sweep.written):
        sweep.detach_region(len(sweep.written))
    for region in bodies.values():
        sweep.add_region(region)
    sweep.set_param("bodies", (*sweep.written, *bodies))


def _specialize(sweep: SweepOp) -> None:
    word = sweep.state.dtype
    enter, leave = BodyBuilder([word], sweep.location), BodyBuilder([word], sweep.location)
    bodies = {
        "enter": enter.finish(enter.args),
        # Adding zero turns -0.0 into 0.0.
        "leave": leave.finish([leave.args[0] + 0.0] if word in FLOATS else leave.args),
    }
    for name, bound in (ROWS | FLOAT_ROWS if word in FLOATS else ROWS).items():
        row = _Folder([word] * 8, sweep.location)
        words = [
            arg if units is None else arg.like(units * one(word))
            for arg, units in zip(row.args[4:], bound)
        ]
        wide = row.replay(sweep.bodies["row"], [*row.args[:4], *words])
        bodies[name] = row.finish([part.convert(word) for part in wide])
        remove_dead_code(row.block)
    set_bodies(sweep, bodies)


@dataclass(frozen=True)
class Specialize(ModulePass):
    """
    Exact: a zero word adds nothing, and -1 only negates.

    The new rows do not check the range, so they run only where the norm proves that idle. They
    compute on a working type: `enter` turns a word of the state into it, and `leave` turns it back.
    """

    name = "specialize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for sweep in [inner for inner in op.walk() if isinstance(inner, SweepOp)]:
            _specialize(sweep)
