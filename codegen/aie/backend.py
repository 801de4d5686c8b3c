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
from samebits.codegen.aie.folders import Built, as_unit, design_name, files_of, packaged
from samebits.codegen.aie.iron import iron_program
from samebits.codegen.aie.kernel import kernel_source
from samebits.codegen.aie.layout import GATES_HEADER, TILE_QUBITS
from samebits.codegen.aie.outline import Outline
from samebits.codegen.aie.place import Place
from samebits.codegen.aie.unroll import Unroll
from samebits.codegen.gate_units import GateEmitter
from samebits.codegen.hosting import emit_with_host, is_whole_kernel
from samebits.codegen.program import Source, Target
from samebits.ir.dialects.aie import DesignOp
from samebits.ir.plan import Tiling
from samebits.passes.hints import Hints

EMULATED_PREFIX = "emulated-"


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
        emitter = GateEmitter(GATES_HEADER, lambda sweep: str(sweep.param("design")))
        source = emit_with_host(module, target, emitter, is_whole_kernel)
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
