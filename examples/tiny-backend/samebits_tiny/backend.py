"""Writes each `kernel.map` as a function that computes all its points at once with NumPy."""

import marshal
import sys
from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

import samebits as sb
from samebits.codegen.kernels import NAME, Bindings, Grid, SweepCode
from samebits.codegen.program import Source, Target
from samebits.codegen.schedule import emit_source
from samebits.ir.dialects.array import ConstantOp, IotaOp, MapOp, TableOp, ViewOp
from samebits.ir.dialects.attributes import dtype_of
from samebits.ir.dialects.kernel import GridOp, LoadOp, StoreOp, SweepOp
from samebits.ir.types import BOOLS, INTEGERS
from samebits.passes.hints import Hints

# One row for each primitive. The numbers are its operands.
_PRIMITIVES = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "neg": "-{0}",
    "quot": "({0} - np.fmod({0}, {1})) // {1}",
    "rem": "np.fmod({0}, {1})",
    "minimum": "np.minimum({0}, {1})",
    "maximum": "np.maximum({0}, {1})",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "shl": "{0} << {1}",
    "shr": "{0} >> {1}",
    "eq": "{0} == {1}",
    "ne": "{0} != {1}",
    "lt": "{0} < {1}",
    "le": "{0} <= {1}",
    "where": "np.where({0}, {1}, {2})",
    "convert": "{0}.astype(np.{dtype})",
    "reinterpret": "{0}.view(np.{dtype})",
}


def supports(op: Operation) -> bool:
    if any(dtype_of(value) not in INTEGERS | BOOLS for value in (*op.operands, *op.results)):
        return False
    if isinstance(op, MapOp):
        return op.fn in _PRIMITIVES
    return isinstance(op, ConstantOp | IotaOp | TableOp | ViewOp)


class _Emitter:
    def grid_kernel(self, op: GridOp) -> tuple[str, Grid]:
        slots, index = Bindings(op).of_slot, dtype_of(op.body.args[0])
        names: dict[SSAValue, str] = {arg: f"v{k}" for k, arg in enumerate(op.body.args)}
        lines = [
            f"def {NAME}(buffers, first, *scalars):",
            f"point = np.indices((first, *{op.extents[1:]}), np.{index})",
            f"{', '.join(names.values())}, = *point, *map(np.{index}, scalars)",
        ]
        for inner in op.body.ops:
            args = [names[operand] for operand in inner.operands]
            if isinstance(inner, StoreOp):
                array = f"buffers[{slots[inner.slot]}].view(np.{dtype_of(inner.operands[1])})"
                lines.append(f"{array}[{args[0]}] = {args[1]}")
            for result in inner.results:
                names[result], dtype = f"v{len(names)}", dtype_of(result)
                if isinstance(inner, LoadOp):
                    value = f"buffers[{slots[inner.slot]}].view(np.{dtype})[{args[0]}]"
                elif isinstance(inner, ConstantOp):
                    value = f"np.{dtype}({inner.value.item()})"
                elif isinstance(inner, MapOp) and inner.fn in _PRIMITIVES:
                    value = _PRIMITIVES[inner.fn].format(*args, dtype=dtype)
                else:
                    raise sb.UnsupportedError(f"tiny cannot run {inner.name} in a kernel")
                lines.append(f"{names[result]} = {value}")
        return "\n    ".join(lines), Grid((op.extents[0], *op.scalars), groups=1)

    def sweep_kernel(self, op: SweepOp) -> SweepCode:
        raise sb.UnsupportedError("tiny cannot run circuits", where=op.place)

    def unit(self, kernels: Sequence[str]) -> str:
        return "\n\n".join(["import numpy as np", *kernels]) + "\n"


class TinyBackend:
    def hints(self, target: Target) -> Hints:
        return Hints()

    def passes(self, target: Target) -> Sequence[ModulePass]:
        return ()

    def emit(self, module: ModuleOp, target: Target) -> Source:
        return emit_source(module, target, _Emitter())

    def toolchain(self, target: Target) -> str:
        return sys.version

    def build(self, text: str, target: Target) -> bytes:
        return marshal.dumps(compile(text, "<tiny>", "exec"))
