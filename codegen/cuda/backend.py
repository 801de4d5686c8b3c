"""The CUDA backend. An `arch` is `sm_90`, `compute_90`, or `emulated-` and the host's machine."""

from collections.abc import Sequence
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from samebits.codegen.cuda import emulation, nvrtc
from samebits.codegen.cuda.grids import map_kernel, reduce_kernel
from samebits.codegen.cuda.sweep import sweep_kernel
from samebits.codegen.kernels import Grid, SweepCode
from samebits.codegen.program import Source, Target
from samebits.codegen.schedule import emit_source
from samebits.ir.dialects.kernel import GridOp, ReduceKernelOp, SweepOp
from samebits.ir.plan import Tiling
from samebits.passes.hints import Hints


class _Emitter:
    def grid_kernel(self, op: GridOp) -> tuple[str, Grid]:
        return reduce_kernel(op) if isinstance(op, ReduceKernelOp) else map_kernel(op)

    def sweep_kernel(self, op: SweepOp) -> SweepCode:
        return sweep_kernel(op)

    def unit(self, kernels: Sequence[str]) -> str:
        return "\n\n".join([Path(__file__).with_name("prelude.cuh").read_text(), *kernels]) + "\n"


class CudaBackend:
    def hints(self, target: Target) -> Hints:
        """A tile has 64 KB, the most that every card since Turing gives a block."""
        single, double = Tiling(13, 4, 4, 0), Tiling(12, 3, 4, 0)
        return Hints(reduce_block=1024, q30=single, c64=single, c128=double)

    def passes(self, target: Target) -> Sequence[ModulePass]:
        return ()

    def emit(self, module: ModuleOp, target: Target) -> Source:
        return emit_source(module, target, _Emitter())

    def toolchain(self, target: Target) -> str:
        if target.arch.startswith(emulation.ARCH_PREFIX):
            return emulation.toolchain()
        return " ".join(["nvrtc", nvrtc.version(), *nvrtc.OPTIONS])

    def build(self, text: str, target: Target) -> bytes:
        if target.arch.startswith(emulation.ARCH_PREFIX):
            return emulation.build_library(text)
        return nvrtc.compile_source(text, target.arch)
