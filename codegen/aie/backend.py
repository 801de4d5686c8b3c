"""
The AIE backend. An `arch` is `npu1` or `npu2`, after `emulated-` if it is built for the host.

Each design is a unit, so that programs share its costly build. The other units are the host's.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from samebits.codegen import encoding
from samebits.codegen.aie import emulation, toolchain
from samebits.codegen.aie.folders import Built, as_unit, design_name, files_of
from samebits.codegen.aie.iron import iron_program
from samebits.codegen.aie.kernel import kernel_source, packaged
from samebits.codegen.aie.layout import GATES_HEADER, TILE_QUBITS
from samebits.codegen.aie.outline import Outline
from samebits.codegen.aie.place import Place
from samebits.codegen.aie.unroll import Unroll
from samebits.codegen.hosting import emit_with_host, is_whole_kernel
from samebits.codegen.kernels import NAME, Grid, SweepCode
from samebits.codegen.listings import listed_kernel, listed_unit
from samebits.codegen.program import Source, Target
from samebits.codegen.sweep_plans import grids_by_steps
from samebits.ir.dialects.aie import DesignOp
from samebits.ir.dialects.kernel import GridOp, SweepOp
from samebits.ir.plan import Tiling
from samebits.passes.hints import Hints

EMULATED_PREFIX = "emulated-"


class _Emitter:
    def __init__(self) -> None:
        self._sweep: SweepOp | None = None

    def grid_kernel(self, op: GridOp) -> tuple[str, Grid]:
        if op.parent_op() is not None or (sweep := self._sweep) is None:
            return listed_kernel(op)
        # This is the last sweep's kernel for one checked gate. Its design has that check already.
        scalars = (*_batch(sweep), *op.scalars[-3:])
        return f"{NAME} checked {sweep.param('design')}", Grid(scalars, groups=1)

    def sweep_kernel(self, op: SweepOp) -> SweepCode:
        self._sweep, plan = op, op.plan
        grids, marks = grids_by_steps(op)
        return SweepCode(f"{NAME} sweep {op.param('design')}", plan.steps.tobytes(), grids, marks)

    def unit(self, kernels: Sequence[str]) -> str:
        if kernels[0].startswith("{"):
            return listed_unit(kernels)
        return GATES_HEADER + "".join(f"{kernel}\n" for kernel in kernels)


def _batch(op: SweepOp) -> tuple[int, int, int]:
    return op.plan.gates.qubits, op.entries, op.matrix_rows


def _design_unit(design: DesignOp) -> str:
    sources = {"design.py": iron_program(design), "kernel.cc": kernel_source(design)}
    return as_unit(sources | {"build.py": packaged("build.py")})


@dataclass(frozen=True)
class AieBackend:
    """`python` has the toolchain, if this one does not. `scalar` leaves out the vector API."""

    python: str | None = None
    scalar: bool = False

    def hints(self, target: Target) -> Hints:
        return Hints(q30=Tiling(TILE_QUBITS, 0, TILE_QUBITS, 0))

    def passes(self, target: Target) -> Sequence[ModulePass]:
        return Unroll(), Outline(), Place(target.arch.removeprefix(EMULATED_PREFIX))

    def emit(self, module: ModuleOp, target: Target) -> Source:
        source = emit_with_host(module, target, _Emitter(), is_whole_kernel)
        designs = {op.param("name"): op for op in module.ops if isinstance(op, DesignOp)}
        units = {name: _design_unit(design) for name, design in designs.items()}
        return replace(source, units=units | dict(source.units))

    def toolchain(self, target: Target) -> str:
        if target.arch.startswith(EMULATED_PREFIX):
            return emulation.toolchain()
        return toolchain.versions(self.python or sys.executable) + "\nscalar" * self.scalar

    def build(self, text: str, target: Target) -> bytes:
        if not (files := files_of(text)):
            return text.encode()
        if target.arch.startswith(EMULATED_PREFIX):
            outputs = emulation.build(files)
        else:
            outputs = toolchain.build(files, self.python or sys.executable, self.scalar)
        return encoding.encode(Built(design_name(files), outputs))
