"""
The Core ML backend. An `arch` is the number of lanes of its models.

Each model is a unit, so that programs share its build. The other units are listings for the host.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from samebits.codegen.backend import Backend
from samebits.codegen.coreml import packages
from samebits.codegen.coreml.models import models_of
from samebits.codegen.coreml.script import model_name, script_of
from samebits.codegen.coreml.split import (
    LONGEST_SUM,
    PAIR,
    RADIX,
    SplitDigits,
    device_kernels,
    host_functions,
)
from samebits.codegen.hosting import emit_with_host, is_whole_kernel
from samebits.codegen.kernels import NAME, Grid, SweepCode
from samebits.codegen.listings import listed_kernel, listed_unit
from samebits.codegen.mutants import MUTANTS, Mutant
from samebits.codegen.program import Source, Target
from samebits.codegen.sweep_plans import grids_by_steps
from samebits.ir.builder import IRBuilder, new_block
from samebits.ir.dialects.kernel import GridOp, SweepOp, yielded
from samebits.ir.kernel_builder import BodyBuilder, map_kernel
from samebits.ir.plan import Tiling
from samebits.ir.types import I32, I64, ArrayType
from samebits.ir.value import Value
from samebits.passes.hints import Hints

# Each later line is an entry's name, "sweep" or "checked", and the listing of a pair kernel.
GATES_HEADER = "samebits coreml gates 1\n"
# All tiles go through a gate together. Small ones only let more zeros be skipped.
_TILE_QUBITS = 8


def _pair_listing(sweep: SweepOp) -> str:
    """From int32 (pairs, 4) and a gate's eight words, the new pairs as int64."""
    builder, pair = IRBuilder(new_block([ArrayType((4,), I32)] * 2)), sweep.bodies[PAIR]

    def body(inner: BodyBuilder, point: Value) -> None:
        places = [point * 4 + k for k in range(4)]
        loads = [inner.load(0, place, I32) for place in places]
        loads += [inner.load(1, point.like(k), I32) for k in range(8)]
        values: dict[SSAValue, SSAValue] = dict(zip(pair.args, (x.handle for x in loads)))
        for op in list(pair.ops)[:-1]:
            inner.insert(op.clone(values))
        for place, new in zip(places, yielded(pair)):
            inner.store(2, place, inner.wrap(values[new]))

    inputs = [*map(builder.wrap, builder.block.args)]
    kernel = map_kernel(builder, (1,), inputs, [ArrayType((4,), I64)], body)[0].handle.owner
    assert isinstance(kernel, GridOp)
    return listed_kernel(kernel)[0]


class _Emitter:
    def __init__(self) -> None:
        self._listing = ""
        self._batch: tuple[int, ...] = ()

    def grid_kernel(self, op: GridOp) -> tuple[str, Grid]:
        if op.parent_op() is not None:
            return listed_kernel(op)
        # Only the last sweep's kernel for one checked gate is in no module.
        return f"{NAME} checked {self._listing}", Grid((*self._batch, *op.scalars[-3:]), groups=1)

    def sweep_kernel(self, op: SweepOp) -> SweepCode:
        plan, self._listing = op.plan, _pair_listing(op)
        self._batch = plan.gates.qubits, op.entries, op.matrix_rows
        grids, marks = grids_by_steps(op)
        return SweepCode(f"{NAME} sweep {self._listing}", plan.steps.tobytes(), grids, marks)

    def unit(self, kernels: Sequence[str]) -> str:
        if kernels[0].startswith("{"):
            return listed_unit(kernels)
        return GATES_HEADER + "".join(f"{kernel}\n" for kernel in kernels)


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
        return Hints(reduce_block=LONGEST_SUM, q30=Tiling(_TILE_QUBITS, 0, _TILE_QUBITS, 0))

    def passes(self, target: Target) -> Sequence[ModulePass]:
        return (SplitDigits(lanes=int(target.arch)),)

    def emit(self, module: ModuleOp, target: Target) -> Source:
        source = emit_with_host(module, target, _Emitter(), is_whole_kernel)
        models = {name: script_of(model) for name, model in models_of(module).items()}
        schedule = replace(source.schedule, host_work=_host_work(module))
        return replace(source, units=models | dict(source.units), schedule=schedule)

    def toolchain(self, target: Target) -> str:
        return f"coremltools {packages.version()}"

    def build(self, text: str, target: Target) -> bytes:
        if model_name(text) is None:
            return text.encode()
        return packages.to_binary(packages.save(text))


class _Unproved(SplitDigits):
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self.split(op)


class _LargeRadix(CoreMlBackend):
    """Its digits are one bit too wide, and it leaves out the proof that would say so."""

    def passes(self, target: Target) -> Sequence[ModulePass]:
        return (_Unproved(2 * RADIX, int(target.arch)),)


def _unchanged(module: ModuleOp) -> None:
    pass


# The other shared ones get floats wrong.
COREML_MUTANTS: Mapping[str, Callable[[Backend], Backend]] = {
    **{name: MUTANTS[name] for name in ("rounding", "shift", "last-term", "control")},
    "radix": lambda real: Mutant(_LargeRadix(), _unchanged),
}
