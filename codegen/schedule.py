"""Turns a module of kernels into source units and a schedule, for any backend's emitter."""

from collections import defaultdict
from collections.abc import Sequence

from blake3 import blake3
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from samebits.codegen.control_steps import Branch, Clear, Region, Repeat, While
from samebits.codegen.kernels import NAME, Bindings, Emitter
from samebits.codegen.program import BufferSpec, Check, Held, Launch, Schedule, Source, Step, Target
from samebits.codegen.sweep_steps import sweeps_step
from samebits.ir.builder import main_of
from samebits.ir.dialects.array import TableOp
from samebits.ir.dialects.attributes import array_type, place_of
from samebits.ir.dialects.control import CondOp, ControlOp, LoopOp, ScanOp, WhileOp
from samebits.ir.dialects.kernel import UNTIED, GridOp, KernelOp, SweepOp, ZerosOp
from samebits.ir.errors import UnsupportedError
from samebits.passes.exact.grouping import is_alias, underlying


class Scheduler:
    def __init__(self, block: Block, emitter: Emitter):
        self.emitter, self.arguments = emitter, len(block.args)
        self.units: dict[str, dict[str, str]] = defaultdict(dict)
        self.specs: list[BufferSpec] = []
        self.steps: list[Step] = []
        self.held: list[Held] = []
        self.buffers: dict[SSAValue, int] = {
            arg: self.new(BufferSpec(_nbytes(arg))) for arg in block.args
        }
        self.idle: dict[int, list[int]] = defaultdict(list)
        self.reusable: set[int] = set()
        self.depth = 0
        self.results = self._add_block(block)

    def _add_block(self, block: Block, borrowed: Sequence[SSAValue] = ()) -> tuple[int, ...]:
        """The buffers of its results. Those of the `borrowed` arguments never become idle."""
        last_users = {underlying(operand): op for op in block.ops for operand in op.operands}
        *body, terminator = block.ops
        last_users |= dict.fromkeys(borrowed, terminator)
        for op in body:
            self._add(op)
            kept = {self.buffers.get(result) for result in op.results}
            for value in dict.fromkeys(map(underlying, op.operands)):
                buffer = self.buffers[value]
                if last_users[value] is op and buffer in self.reusable and buffer not in kept:
                    self.idle[self.specs[buffer].nbytes].append(buffer)
        return self._operands(terminator)

    def _region(self, op: ControlOp, block: Block, targets: Sequence[int]) -> Region:
        """A body, which ends with its results in the buffers `targets`."""
        self.buffers.update(zip(block.args, self._operands(op)[op.steering :]))
        outer, idle = self.steps, [buffer for some in self.idle.values() for buffer in some]
        outer_held, first_new = self.held, len(self.specs)
        self.steps, self.held = [], []
        self.depth += 1
        results = self._add_block(block, block.args[op.carried :])
        self.depth -= 1
        steps, self.steps = tuple(self.steps), outer
        held, self.held = tuple(self.held), outer_held
        self.idle.clear()
        for buffer in (*idle, *self.reusable.intersection(range(first_new, len(self.specs)))):
            self.idle[self.specs[buffer].nbytes].append(buffer)

        def size(buffer: int) -> int:
            return self.specs[buffer].nbytes

        moves = {to: source for to, source in zip(targets, results) if to != source and size(to)}
        # What the results push out takes their places, so that every number keeps a buffer.
        vacated = sorted(sorted({*moves.values()} - {*moves}), key=size)
        displaced = sorted(sorted({*moves} - {*moves.values()}), key=size)
        return Region(steps, (*moves.items(), *zip(vacated, displaced, strict=True)), held)

    def _add_control(self, op: ControlOp) -> None:
        operands = self._operands(op)
        if isinstance(op, CondOp):
            targets = tuple(self._temporary(_nbytes(result)) for result in op.results)
        else:
            targets = operands[op.steering :][: op.carried]
        regions = [self._region(op, block, targets) for block in op.blocks]
        for result, buffer in zip(op.results, targets):
            self._hold(result, buffer)
        if isinstance(op, CondOp):
            self.steps.append(Branch(operands[0], *regions))
        elif isinstance(op, WhileOp):
            self.steps.append(While(regions[0], operands[0]))
        elif isinstance(op, LoopOp):
            self.steps.append(Repeat(regions[0], None, operands[0]))
        else:
            self.steps.append(Repeat(regions[0], op.param("length")))

    def _hold(self, value: SSAValue, buffer: int) -> None:
        """Notes where the next step leaves a value."""
        self.buffers[value] = buffer
        self.held.append(Held(len(self.steps), buffer, value.name_hint))

    def new(self, spec: BufferSpec) -> int:
        self.specs.append(spec)
        return len(self.specs) - 1

    def _temporary(self, nbytes: int) -> int:
        buffer = self.idle[nbytes].pop() if self.idle[nbytes] else self.new(BufferSpec(nbytes))
        self.reusable.add(buffer)
        return buffer

    def _operands(self, op: Operation) -> tuple[int, ...]:
        return tuple(self.buffers[underlying(operand)] for operand in op.operands)

    def entry(self, unit: str, prefix: str, text: str) -> str:
        name = f"{prefix}_{blake3(text.encode()).hexdigest(8)}"
        self.units[unit][name] = text.replace(NAME, name)
        return name

    def _add(self, op: Operation) -> None:
        if isinstance(op, TableOp):
            self.buffers[op.result] = self.new(BufferSpec(op.type.nbytes, data=op.param("data")))
        elif isinstance(op, ZerosOp):
            nbytes = _nbytes(op.results[0])
            self.buffers[op.results[0]] = self.new(BufferSpec(nbytes, zeroed=not self.depth))
            if self.depth and nbytes:
                self.steps.append(Clear(self.buffers[op.results[0]]))
        elif isinstance(op, ControlOp) and (not isinstance(op, ScanOp) or op.is_plain):
            self._add_control(op)
        elif isinstance(op, KernelOp):
            buffers = list(self._operands(op))
            for result, tie in zip(op.results, op.ties):
                if tie == UNTIED:
                    buffers.append(self._temporary(_nbytes(result)))
                self._hold(result, buffers[tie])
            if isinstance(op, SweepOp):
                self.steps.append(sweeps_step(self, op, *buffers))
            else:
                assert isinstance(op, GridOp)
                self.steps.append(self.launch("arrays", op, *buffers))
        elif not is_alias(op):
            message = f"{op.name} was not lowered to a kernel"
            raise UnsupportedError(message, where=place_of(op.location))

    def launch(self, unit: str, op: GridOp, *buffers: int) -> Launch:
        text, grid = self.emitter.grid_kernel(op)
        checks = tuple(
            Check(check.param("error"), check.param("message"), check.place)
            for check in Bindings(op).checks
        )
        if checks:
            buffers += (self.new(BufferSpec(16 * len(checks), zeroed=True)),)
        entry = self.entry(unit, op.name.removeprefix("kernel."), text)
        return Launch(unit, entry, buffers, *grid, checks)

    def unit_text(self, unit: str, kernels: Sequence[str]) -> str:
        return self.emitter.unit(kernels)

    def source(self, target: Target) -> Source:
        units = {name: self.unit_text(name, [*one.values()]) for name, one in self.units.items()}
        specs, steps = tuple(self.specs), tuple(self.steps)
        schedule = Schedule(self.arguments, specs, steps, self.results, tuple(self.held))
        return Source(target, units, schedule)


def _nbytes(value: SSAValue) -> int:
    return array_type(value.type).nbytes


def emit_source(module: ModuleOp, target: Target, emitter: Emitter) -> Source:
    return Scheduler(main_of(module).body.block, emitter).source(target)
