"""The backends for Vulkan and Metal. They differ in float64, and in IREE's flags."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from xdsl.dialects.builtin import LocationAttr, ModuleOp, NameLoc
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from samebits.codegen import listings
from samebits.codegen.hosting import emit_with_host
from samebits.codegen.iree.backend import compiler
from samebits.codegen.iree.gpu import THREADS
from samebits.codegen.iree.gpu.grids import grid_kernel
from samebits.codegen.iree.gpu.sweep import MOST_QUBITS, sweep_kernel, tiling
from samebits.codegen.kernels import Grid, SweepCode
from samebits.codegen.program import Source, Target
from samebits.codegen.tools import run_tool
from samebits.ir.dialects.attributes import dtype_of
from samebits.ir.dialects.circuit import ApplyOp, OverlapsOp
from samebits.ir.dialects.kernel import GridOp, SweepOp
from samebits.ir.types import C128, F32, F64, I32
from samebits.passes.hints import Hints
from samebits.passes.host_parts import host_part

_COMMON_FLAGS = (
    # As for the CPU. Here even float32 is held in float64.
    "--iree-input-demote-f64-to-f32=false",
    "--mlir-disable-threading",
)
_VULKAN_FLAGS = (
    "--iree-hal-target-device=vulkan",
    # The default lacks 64-bit numbers. Only the types are taken from this one, which has them all.
    "--iree-vulkan-target=sm_80",
    "--iree-vulkan-target-features=spirv:v1.3,cap:Shader",
    "--iree-vulkan-dispatch-abi=descriptors",
)
# Without Apple's tools, the module holds source, which the driver compiles as it loads.
_METAL_FLAGS = ("--iree-hal-target-device=metal", "--iree-metal-compile-to-metallib=false")
_FLOAT_OP = re.compile(r"(= spirv\.F(?:Add|Sub|Mul|Div) [^:]*):")
_UNCONTRACTED = r"\1{no_contraction} :"


def _has_float64(op: Operation) -> bool:
    return any(dtype_of(value) in (F64, C128) for value in (*op.operands, *op.results))


def _needs_no_float64(kernel: GridOp) -> bool:
    return not any(_has_float64(inner) for region in kernel.regions for inner in region.walk())


@dataclass(frozen=True)
class GpuBackend:
    """Its own emitter. Metal has no float64."""

    is_metal: bool

    def supports(self, op: Operation) -> bool:
        if isinstance(op, ApplyOp):
            fits = op.param("gates").qubits <= MOST_QUBITS
            return fits and not (self.is_metal and op.type.dtype == F64)
        if isinstance(op, OverlapsOp):
            return False
        return not self.is_metal or bool(host_part(op)) or not _has_float64(op)

    def hints(self, target: Target) -> Hints:
        c64 = tiling(F32 if self.is_metal else F64)
        return Hints(reduce_block=THREADS, q30=tiling(I32), c64=c64, c128=tiling(F64))

    def passes(self, target: Target) -> Sequence[ModulePass]:
        return ()

    def grid_kernel(self, op: GridOp) -> tuple[str, Grid]:
        return grid_kernel(op, not self.is_metal)

    def sweep_kernel(self, op: SweepOp) -> SweepCode:
        return sweep_kernel(op, not self.is_metal)

    def unit(self, kernels: Sequence[str]) -> str:
        return "\n\n".join(kernels) + "\n"

    def emit(self, module: ModuleOp, target: Target) -> Source:
        """Of a circuit's chores, only those with float64 go to the host: the state stays put."""
        module = module.clone()
        for op in module.walk():
            if isinstance(op, GridOp) and host_part(op) and _needs_no_float64(op):
                op.location = cast(LocationAttr, cast(NameLoc, op.location).location)
        return emit_with_host(module, target, self, _needs_no_float64)

    def _flags(self) -> tuple[str, ...]:
        return (*_COMMON_FLAGS, *(_METAL_FLAGS if self.is_metal else _VULKAN_FLAGS))

    def toolchain(self, target: Target) -> str:
        return " ".join(["iree", compiler()[1], *self._flags(), _FLOAT_OP.pattern, _UNCONTRACTED])

    def _compile(self, text: str, *more: str) -> bytes:
        """IREE cannot mark an op as exact, so that is done to its SPIR-V, halfway."""
        command, halfway = [str(compiler()[0]), "-", *self._flags()], "executable-targets"
        first = [*command, "--compile-from=flow", f"--compile-to={halfway}"]
        exact = _FLOAT_OP.sub(_UNCONTRACTED, run_tool("iree-compile", first, text).decode())
        return run_tool("iree-compile", [*command, f"--compile-from={halfway}", *more], exact)

    def build(self, text: str, target: Target) -> bytes:
        return text.encode() if text.startswith(listings.HEADER) else self._compile(text)

    def products(self, text: str) -> dict[str, bytes]:
        """A unit's IREE module, and each shader as SPIR-V or as Metal's source, by file name."""
        with TemporaryDirectory() as folder:
            dump = f"--iree-hal-dump-executable-binaries-to={folder}"
            made = {"module.vmfb": self._compile(text, dump)}
            for path in sorted(Path(folder).glob("*.metal" if self.is_metal else "*.spv")):
                made[path.name.removeprefix("module_")] = path.read_bytes()
        return made
