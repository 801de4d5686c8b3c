"""Turns a module of kernels into source units and a schedule, for any backend's emitter."""

from collections import defaultdict

from blake3 import blake3
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from samebits.codegen.kernels import NAME, Bindings, Emitter
from samebits.codegen.program import BufferSpec, Check, Launch, Schedule, Source, Sweeps, Target
from samebits.codegen.range_kernels import checked_kernel, norm_kernel
from samebits.ir.builder import main_of
from samebits.ir.dialects.array import TableOp
from samebits.ir.dialects.attributes import array_type, place_of
from samebits.ir.dialects.kernel import UNTIED, GridOp, KernelOp, SweepOp, ZerosOp
from samebits.ir.errors import UnsupportedError
from samebits.ir.formats import format_name
from samebits.passes.exact.bodies import underlying
from samebits.passes.exact.grouping import is_alias


class _Scheduler:
    def __init__(self, block: Block, emitter: Emitter):
        self.emitter = emitter
        self.units: dict[str, dict[str, str]] = defaultdict(dict)
        self.specs: list[BufferSpec] = []
        self.steps: list[Launch | Sweeps] = []
        self.buffers: dict[SSAValue, int] = {
            arg: self._new(BufferSpec(_nbytes(arg))) for arg in block.args
        }
        self.idle: dict[int, list[int]] = defaultdict(list)
        self.reusable: set[int] = set()

        last_users = {underlying(operand): op for op in block.ops for operand in op.operands}
        *body, terminator = block.ops
        for op in body:
            self._add(op)
            kept = {self.buffers.get(result) for result in op.results}
            for value in dict.fromkeys(map(underlying, op.operands)):
                buffer = self.buffers[value]
                if last_users[value] is op and buffer in self.reusable and buffer not in kept:
                    self.idle[self.specs[buffer].nbytes].append(buffer)
        self.results = self._operands(terminator)

    def _new(self, spec: BufferSpec) -> int:
        self.specs.append(spec)
        return len(self.specs) - 1

    def _temporary(self, nbytes: int) -> int:
        buffer = self.idle[nbytes].pop() if self.idle[nbytes] else self._new(BufferSpec(nbytes))
        self.reusable.add(buffer)
        return buffer

    def _operands(self, op: Operation) -> tuple[int, ...]:
        return tuple(self.buffers[underlying(operand)] for operand in op.operands)

    def _entry(self, unit: str, prefix: str, text: str) -> str:
        name = f"{prefix}_{blake3(text.encode()).hexdigest(8)}"
        self.units[unit][name] = text.replace(NAME, name)
        return name

    def _add(self, op: Operation) -> None:
        if isinstance(op, TableOp):
            self.buffers[op.result] = self._new(BufferSpec(op.type.nbytes, data=op.param("data")))
        elif isinstance(op, ZerosOp):
            self.buffers[op.results[0]] = self._new(BufferSpec(_nbytes(op.results[0]), zeroed=True))
        elif isinstance(op, KernelOp):
            buffers = list(self._operands(op))
            for result, tie in zip(op.results, op.ties):
                if tie == UNTIED:
                    buffers.append(self._temporary(_nbytes(result)))
                self.buffers[result] = buffers[tie]
            if isinstance(op, SweepOp):
                self.steps.append(self._sweeps(op, *buffers))
            else:
                assert isinstance(op, GridOp)
                self.steps.append(self._launch("arrays", op, *buffers))
        elif not is_alias(op):
            message = f"{op.name} was not lowered to a kernel"
            raise UnsupportedError(message, where=place_of(op.location))

    def _launch(self, unit: str, op: GridOp, *buffers: int) -> Launch:
        text, grid = self.emitter.grid_kernel(op)
        checks = tuple(
            Check(check.param("error"), check.param("message"), check.place)
            for check in Bindings(op).checks
        )
        if checks:
            buffers += (self._new(BufferSpec(16 * len(checks), zeroed=True)),)
        entry = self._entry(unit, op.name.removeprefix("kernel."), text)
        return Launch(unit, entry, buffers, *grid, checks)

    def _sweeps(self, op: SweepOp, state: int, words: int, matrices: int) -> Sweeps:
        if "enter" not in op.bodies:
            raise UnsupportedError("a kernel.sweep needs the specialize pass", where=op.place)
        name = format_name(op.state.dtype)
        unit = f"sweep_{name}"
        code = self.emitter.sweep_kernel(op)
        entry = self._entry(unit, "sweep", code.text)
        buffers = (state, words, self._new(BufferSpec(len(code.table), data=code.table)))
        norm = norm_kernel(op)
        return Sweeps(
            gates=op.plan.gates,
            format=name,
            matrices=matrices,
            unit_norm=bool(op.param("unit_norm")),
            first_gates=tuple(op.plan.sweeps["first_gate"].tolist()),
            launches=tuple(Launch(unit, entry, buffers, *grid) for grid in code.grids),
            norm=self._launch(unit, norm, state, self._new(BufferSpec(_nbytes(norm.results[0])))),
            checked=self._launch(unit, checked_kernel(op), state, words),
        )


def _nbytes(value: SSAValue) -> int:
    return array_type(value.type).nbytes


def emit_source(module: ModuleOp, target: Target, emitter: Emitter) -> Source:
    block = main_of(module).body.block
    done = _Scheduler(block, emitter)
    units = {name: emitter.unit(list(kernels.values())) for name, kernels in done.units.items()}
    schedule = Schedule(len(block.args), tuple(done.specs), tuple(done.steps), done.results)
    return Source(target, units, schedule)
