"""
The Core ML backend. An `arch` is the number of lanes of its models.

Each model is a unit, so that programs share its build. The other units are listings for the host.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from samebits.codegen.coreml import packages
from samebits.codegen.coreml.models import models_of
from samebits.codegen.coreml.pairs import pair_listing
from samebits.codegen.coreml.script import model_name, script_of
from samebits.codegen.coreml.split import SplitDigits, device_kernels, host_functions
from samebits.codegen.coreml.sums import LONGEST_SUM
from samebits.codegen.gate_units import GateEmitter
from samebits.codegen.hosting import emit_with_host, is_whole_kernel
from samebits.codegen.program import Source, Target
from samebits.ir.dialects.kernel import GridOp, SweepOp
from samebits.ir.plan import Tiling
from samebits.passes.hints import Hints

# Each later line is an entry's name, "sweep" or "checked", and the listing of a pair kernel.
GATES_HEADER = "samebits coreml gates 1\n"
# All tiles go through a gate together. Small ones only let more zeros be skipped.
TILE_QUBITS = 8


def _host_work(module: ModuleOp) -> tuple[str, ...]:
    kernels = device_kernels(module)
    in_gates, in_arrays = (
        sorted({fn for op in kernels if isinstance(op, kind) for fn in host_functions(op)})
        for kind in (SweepOp, GridOp)
    )
    gates = f"each gate's rounding, sums and range check ({', '.join(in_gates)})"
    return (*[gates] * bool(in_gates), *(f"integer {fn} in arrays" for fn in in_arrays))


@dataclass(frozen=True)
class CoreMlBackend:
    def hints(self, target: Target) -> Hints:
        return Hints(reduce_block=LONGEST_SUM, q30=Tiling(TILE_QUBITS, 0, TILE_QUBITS, 0))

    def passes(self, target: Target) -> Sequence[ModulePass]:
        return (SplitDigits(lanes=int(target.arch)),)

    def emit(self, module: ModuleOp, target: Target) -> Source:
        emitter = GateEmitter(GATES_HEADER, pair_listing)
        source = emit_with_host(module, target, emitter, is_whole_kernel)
        models = {name: script_of(model) for name, model in models_of(module).items()}
        schedule = replace(source.schedule, host_work=_host_work(module))
        return replace(source, units=models | dict(source.units), schedule=schedule)

    def toolchain(self, target: Target) -> str:
        return f"coremltools {packages.version()}"

    def build(self, text: str, target: Target) -> bytes:
        if model_name(text) is None:
            return text.encode()
        return packages.to_binary(packages.save(text))
