"""The IREE backend for CPUs."""

import contextlib
import importlib.util
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from samebits.codegen.gauges import Gauges
from samebits.codegen.iree import variants
from samebits.codegen.iree.grids import LONGEST_ROW, grid_kernel
from samebits.codegen.iree.processors import PROCESSORS, Processor
from samebits.codegen.iree.products import dot_kernel
from samebits.codegen.iree.sweep_launches import sweep_kernel
from samebits.codegen.kernels import Grid, SweepCode
from samebits.codegen.program import Source, Target
from samebits.codegen.schedule import emit_source
from samebits.codegen.tools import run_tool
from samebits.codegen.variants import Family
from samebits.ir.dialects.kernel import GridOp, SweepOp
from samebits.ir.dialects.products import DotKernelOp
from samebits.ir.errors import UnavailableError
from samebits.ir.extras import install_hint
from samebits.ir.formats import format_name
from samebits.passes.exact.float_products import FloatProducts
from samebits.passes.hints import Hints

FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-debug-symbols=false",
    # test_iree_traps.py::test_float64_is_not_demoted
    "--iree-input-demote-f64-to-f32=false",
    # test_iree_traps.py::test_constant_evaluation_keeps_subnormals
    "--iree-opt-const-eval=false",
    # test_iree_traps.py::test_kernels_assume_no_alignment
    "--iree-stream-resource-min-offset-alignment=1",
)

# The first line of our own units. Any other module takes IREE's whole pipeline.
_HEADER = "// Kernels of samebits, in IREE's flow dialect.\n"
# IREE puts all of these in every binary. Our kernels call none, so they need not be optimised.
_UNUSED_LIBRARY = """
    __extendhfdf2 __extendhfsf2 __gnu_f2h_ieee __gnu_h2f_ieee __truncdfhf2 __truncsfhf2 ceilf exp
    expf floor floorf fmaf fmodf frexpf iree_f2h_ieee iree_h2f_ieee ldexpf log powf rintf round
    roundf scalbnf specialcase
""".split()
# These halve the time of a compilation.
# test_iree_traps.py::test_quick_compilation_leaves_the_kernels_as_they_are
_QUICK_FLAGS = (
    "--compile-from=flow",
    # The input is still verified, but not again after each pass.
    "--verify=false",
    "--iree-llvmcpu-link-ukernel-bitcode=false",
    *(
        f"--force-attribute={name}:{how}"
        for name in _UNUSED_LIBRARY
        for how in ("noinline", "optnone")
    ),
)
# Each thread sets up passes of its own, which pays only with several kernels and cores.
_WORTH_THREADS = 4


@dataclass(frozen=True)
class _Emitter:
    processor: Processor
    target: Target

    def grid_kernel(self, op: GridOp) -> tuple[str, Grid]:
        if isinstance(op, DotKernelOp):
            return dot_kernel(op, self.processor, variants.DOT.chosen(self.target))
        return grid_kernel(op, self.processor, variants.CHAINS.chosen(self.target))

    def sweep_kernel(self, op: SweepOp) -> SweepCode:
        prefetch = variants.PREFETCH[format_name(op.state.dtype)].chosen(self.target)
        return sweep_kernel(op, self.processor, prefetch)

    def unit(self, kernels: Sequence[str]) -> str:
        return _HEADER + "\n\n".join(kernels) + "\n"


@cache
def compiler() -> tuple[Path, str]:
    """Its path and version, found without importing its package, which is slow."""
    spec = None
    with contextlib.suppress(ImportError):
        spec = importlib.util.find_spec("iree.compiler")
    for folder in (spec.submodule_search_locations or ()) if spec else ():
        for path in Path(folder, "_mlir_libs").glob("iree-compile*"):
            return path, Path(folder, "version.py").read_text()
    raise UnavailableError("IREE's compiler is missing", hint=install_hint())


def flags(target: Target) -> list[str]:
    processor = PROCESSORS[target.arch]
    triple = f"--iree-llvmcpu-target-triple={processor.triple}"
    return [*FLAGS, triple, f"--iree-llvmcpu-target-cpu={processor.cpu}"]


def _quick_flags(text: str) -> list[str]:
    if not text.startswith(_HEADER):
        return []
    width = min(text.count("\nstream.executable "), os.cpu_count() or 1)
    return [*_QUICK_FLAGS, *(["--mlir-disable-threading"] if width < _WORTH_THREADS else [])]


class IreeBackend:
    def hints(self, target: Target) -> Hints:
        sweeps = variants.sweeps(target.arch)
        return Hints(
            reduce_block=variants.REDUCE.chosen(target),
            product_outputs=variants.DOT_SPLIT.chosen(target),
            strip_block=variants.COLUMNS.chosen(target),
            longest_row=LONGEST_ROW,
            q30=sweeps["q30"].chosen(target),
            c64=sweeps["c64"].chosen(target),
            c128=sweeps["c128"].chosen(target),
        )

    def passes(self, target: Target) -> Sequence[ModulePass]:
        return (FloatProducts(),) if variants.PRODUCT_Q30.chosen(target) else ()

    def families(self, target: Target) -> Sequence[Family[Any]]:
        return variants.families(target.arch)

    def gauges(self, target: Target) -> Gauges:
        from samebits.codegen.iree.gauges import kernels

        emitter = _Emitter(PROCESSORS[target.arch], target)
        texts, shapes = kernels(emitter.processor)
        return Gauges(emitter.unit(texts), shapes)

    def emit(self, module: ModuleOp, target: Target) -> Source:
        return emit_source(module, target, _Emitter(PROCESSORS[target.arch], target))

    def toolchain(self, target: Target) -> str:
        return " ".join(["iree", compiler()[1], *flags(target)])

    def build(self, text: str, target: Target) -> bytes:
        # test_install.py::test_iree_compiles_from_a_folder_whose_name_a_shell_would_split
        linker = shlex.quote(str(compiler()[0].with_name("iree-lld")))
        linking = f"--iree-llvmcpu-embedded-linker-path={linker}"
        command = [str(compiler()[0]), "-", *flags(target), *_quick_flags(text), linking]
        return run_tool("iree-compile", command, text)
