"""The CUDA backend. An `arch` is `sm_90`, `compute_90`, or `emulated-` and the host's machine."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from samebits.codegen.cuda import emulation, grids, nvrtc, variants
from samebits.codegen.cuda.products import dot_kernel
from samebits.codegen.cuda.sweep import sweep_kernel
from samebits.codegen.cuda.sweep_special import CudaSpecialiser, specialiser
from samebits.codegen.gauges import Gauges
from samebits.codegen.kernels import Grid, SweepCode
from samebits.codegen.program import Source, Target
from samebits.codegen.schedule import emit_source
from samebits.codegen.variants import Family
from samebits.ir.dialects.kernel import GridOp, SweepOp
from samebits.ir.dialects.products import DotKernelOp
from samebits.ir.errors import UnsupportedError
from samebits.ir.formats import format_name
from samebits.passes.hints import Hints

# Along a grid's first axis, which is the only one in use.
_MOST_BLOCKS = (1 << 31) - 1


@dataclass(frozen=True)
class _Emitter:
    target: Target

    def grid_kernel(self, op: GridOp) -> tuple[str, Grid]:
        if isinstance(op, DotKernelOp):
            tile, width = variants.DOT.chosen(self.target), variants.DOT_THIN.chosen(self.target)
            text, grid = dot_kernel(op, tile, width)
        else:
            text, grid = grids.grid_kernel(op, variants.CHUNKS.chosen(self.target))
        if grid.groups > _MOST_BLOCKS:
            message = f"a CUDA launch has at most {_MOST_BLOCKS:,} blocks, not {grid.groups:,}"
            raise UnsupportedError(message, where=op.place, hint="work on a part at a time")
        return text, grid

    def sweep_kernel(self, op: SweepOp) -> SweepCode:
        code = sweep_kernel(op)
        tiling, registers = variants.SWEEPS[format_name(op.state.dtype)].chosen(self.target)
        if registers is None:
            return code
        threads = 1 << tiling.tile - tiling.stage
        return code._replace(text=nvrtc.limit_registers(code.text, threads, registers))

    def specialiser(self, op: SweepOp) -> CudaSpecialiser | None:
        return specialiser(op, variants.style_of(format_name(op.state.dtype), self.target))

    def unit(self, kernels: Sequence[str]) -> str:
        prelude = Path(__file__).with_name("prelude.cuh").read_text()
        return "\n\n".join([prelude, grids.header(), *kernels]) + "\n"


class CudaBackend:
    def hints(self, target: Target) -> Hints:
        return Hints(
            reduce_block=variants.REDUCE.chosen(target),
            product_outputs=variants.DOT_SPLIT.chosen(target),
            column_block=variants.COLUMNS.chosen(target),
            longest_row=grids.LONGEST_ROW,
            sorted_updates=256,
            q30=variants.SWEEPS["q30"].chosen(target).tiling,
            c64=variants.SWEEPS["c64"].chosen(target).tiling,
            c128=variants.SWEEPS["c128"].chosen(target).tiling,
        )

    def families(self, target: Target) -> Sequence[Family[Any]]:
        return variants.FAMILIES

    def passes(self, target: Target) -> Sequence[ModulePass]:
        return ()

    def gauges(self, target: Target) -> Gauges:
        from samebits.codegen.cuda.gauges import kernels

        texts, shapes = kernels()
        return Gauges(_Emitter(target).unit(texts), shapes)

    def emit(self, module: ModuleOp, target: Target) -> Source:
        return emit_source(module, target, _Emitter(target))

    def toolchain(self, target: Target) -> str:
        if target.arch.startswith(emulation.ARCH_PREFIX):
            return emulation.toolchain()
        return " ".join(["nvrtc", nvrtc.version(), *nvrtc.OPTIONS])

    def build(self, text: str, target: Target) -> bytes:
        if target.arch.startswith(emulation.ARCH_PREFIX):
            return emulation.build_library(text)
        return nvrtc.compile_source(text, target.arch)
