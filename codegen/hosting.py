"""
Schedules a module for a device that leaves parts of a circuit's work to the host.

Those kernels go into units of their own, as listings. Such a unit builds to its own text, and a
driver loads it with `runtime.listings.load`. The units' names say what the host did.
"""

from collections.abc import Callable, Iterable, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from samebits.codegen.kernels import Emitter, Grid, SweepCode
from samebits.codegen.listings import listed_kernel, listed_unit
from samebits.codegen.program import Launch, Source, Target
from samebits.codegen.schedule import Scheduler
from samebits.ir.builder import main_of
from samebits.ir.dialects.array import MapOp
from samebits.ir.dialects.attributes import dtype_of
from samebits.ir.dialects.circuit import ApplyOp, BasisOp, ExpectOp, SampleOp
from samebits.ir.dialects.kernel import GridOp, LoadOp, LoopOp, StoreOp, SweepOp
from samebits.ir.types import BOOLS, I32, INTEGERS
from samebits.passes.exact.grouping import underlying
from samebits.passes.host_parts import COLLAPSE, MATRICES, READOUT, host_part

# Whether the device could run a kernel.
IsAble = Callable[[GridOp], bool]

_NORM = "norm"
_WORK = {
    f"host_{MATRICES}": "gate matrices, with their angles and their rounding to words",
    f"host_{READOUT}": "reading the state: shots, expectations, probabilities or amplitudes",
    f"host_{COLLAPSE}": "rescaling the words that a measurement keeps",
    f"host_{_NORM}": "the bound on the state's norm",
}


def host_work(units: Iterable[str]) -> tuple[str, ...]:
    """What the host does in a program with these units."""
    return tuple(_WORK[unit] for unit in _WORK if unit in units)


def _is_whole(op: Operation) -> bool:
    return all(dtype_of(value) in INTEGERS | BOOLS for value in (*op.operands, *op.results))


def supports_integers(op: Operation) -> bool:
    """A plug-in's `supports`, if its device has only integers, bools and q30 gates."""
    if isinstance(op, ApplyOp | SampleOp | ExpectOp):
        return dtype_of(op.args[0]) == I32
    if host_part(op):
        return True
    return _is_whole(op) and (op.dialect_name() != "circuit" or isinstance(op, BasisOp))


def is_whole_kernel(op: GridOp) -> bool:
    """The `is_able` of such a device."""
    return all(_is_whole(inner) for region in op.regions for inner in region.walk())


def positions_of(kernel: GridOp) -> set[SSAValue]:
    """The values that only the host can know in time: those behind a position or a trip count."""
    steered = LoadOp | StoreOp | LoopOp
    waiting = [op.operands[0] for op in kernel.walk() if isinstance(op, steered)]
    found: set[SSAValue] = set()
    while waiting:
        if (value := waiting.pop()) not in found:
            found.add(value)
            waiting += value.owner.operands if isinstance(value.owner, MapOp) else ()
    return found


def _makes_words(op: GridOp) -> bool:
    sweeps = (user for user in op.parent.ops if isinstance(user, SweepOp)) if op.parent else ()
    return any(underlying(sweep.args[1]).owner is op for sweep in sweeps)


def hosted_as(op: GridOp, is_able: IsAble) -> str | None:
    """The part under which the host runs a kernel. With None, the device runs or refuses it."""
    if (part := host_part(op)) or is_able(op):
        return part
    if op.parent_op() is None:
        # The kernels behind a sweep's range check are in no module.
        return _NORM
    if _makes_words(op):
        return MATRICES
    return next(filter(None, map(host_part, op.walk())), None)


class _Routing:
    """An emitter that lists the hosted kernels, and hands the others on."""

    def __init__(self, emitter: Emitter, is_able: IsAble):
        self.emitter, self.is_able = emitter, is_able

    def grid_kernel(self, op: GridOp) -> tuple[str, Grid]:
        return (listed_kernel if hosted_as(op, self.is_able) else self.emitter.grid_kernel)(op)

    def sweep_kernel(self, op: SweepOp) -> SweepCode:
        return self.emitter.sweep_kernel(op)

    def unit(self, kernels: Sequence[str]) -> str:
        return self.emitter.unit(kernels)


class _Scheduler(Scheduler):
    emitter: _Routing

    def launch(self, unit: str, op: GridOp, *buffers: int) -> Launch:
        part = hosted_as(op, self.emitter.is_able)
        return super().launch(f"host_{part}" if part else unit, op, *buffers)

    def unit_text(self, unit: str, kernels: Sequence[str]) -> str:
        return listed_unit(kernels) if unit in _WORK else super().unit_text(unit, kernels)


def emit_with_host(module: ModuleOp, target: Target, emitter: Emitter, is_able: IsAble) -> Source:
    """Like `emit_source`."""
    return _Scheduler(main_of(module).body.block, _Routing(emitter, is_able)).source(target)
