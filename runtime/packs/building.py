"""Builds a pack's binaries for one target, and gives them exercises. It needs no device."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from blake3 import blake3
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from samebits.codegen import encoding, linking
from samebits.codegen.control_steps import Branch, walk
from samebits.codegen.known_answers import Answer, Build, Exercise, Input, Made, Pattern
from samebits.codegen.program import BufferSpec, Launch, Program, Schedule, Source, Target
from samebits.codegen.sweep_steps import Sweeps
from samebits.ir.builder import IRBuilder
from samebits.ir.dialects.circuit import ApplyOp
from samebits.ir.dialects.control import CondOp, LoopOp
from samebits.ir.errors import UnsupportedError
from samebits.ir.types import I64, U8
from samebits.passes.pipeline import Pipeline
from samebits.runtime import costs, drivers, lowering, probe
from samebits.runtime.operands import noise
from samebits.runtime.packs import answers, circuits
from samebits.runtime.packs.container import Members
from samebits.runtime.packs.inputs import pattern_of
from samebits.runtime.packs.targets import optional_types
from samebits.runtime.trials import known_data, lower_cases
from samebits.runtime.tuning.choices import lower_copy

Inputs = tuple[Input, ...]
_SHORT_LOOP = 3
_DEEPEST_BRANCH = 3


@dataclass(eq=False)
class Wanted:
    """
    A semantic module that a pack must be able to run. All targets share its answers.

    `choices` has a list of inputs for each exercise, of which the first that works is taken.
    `large` are the inputs in case the interpreter cannot run the whole of it.
    """

    name: str
    module: ModuleOp
    choices: Sequence[Sequence[Inputs]]
    large: Inputs | None = None
    donated: tuple[int, ...] = ()
    _found: list[tuple[Inputs, tuple[Answer, ...]]] | None = field(default=None, init=False)

    @cached_property
    def short(self) -> "Wanted | None":
        if (module := _shortened(self.module)) is None:
            return None
        return Wanted(f"{self.name}, with short loops", module, self.choices)

    @cached_property
    def other_ways(self) -> list["Wanted"]:
        name, modules = (
            f"{self.name}, down other branches",
            _other_ways((self.short or self).module),
        )
        return [Wanted(name, module, self.choices[:1]) for module in modules]

    def whole(self, members: Members) -> list[tuple[Inputs, tuple[Answer, ...]]]:
        if self._found is None:
            found = []
            for choice in self.choices if answers.is_small(self.module) else ():
                for inputs in choice:
                    if (known := answers.whole_answers(self.module, inputs, members)) is not None:
                        found.append((inputs, known))
                        break
            self._found = found
        return self._found


@cache
def _as_wanted(small: circuits.Small) -> Wanted:
    return Wanted(small.name, small.module, [[small.inputs]])


@cache
def _overflow(small: circuits.Small) -> int | None:
    return answers.overflowing_gate(small.module, small.overflowing)


def _shortened(module: ModuleOp) -> ModuleOp | None:
    """With a few trips in each counted loop, if that changes anything."""
    short = module.clone()
    loops = [op for op in short.walk() if isinstance(op, LoopOp) and costs.trips(op) > _SHORT_LOOP]
    for op in loops:
        op.operands[0] = IRBuilder.ahead_of(op).constant(_SHORT_LOOP, I64).handle
    return short if loops else None


def _depth(op: Operation) -> int:
    """How many branches it lies in."""
    parent = op.parent_op()
    return _depth(parent) + isinstance(parent, CondOp) if parent else 0


def _other_ways(module: ModuleOp) -> Iterator[ModuleOp]:
    """Copies whose branches are exchanged at some depths, so that one input reaches them all."""
    depths = [_depth(op) + 1 for op in module.walk() if isinstance(op, CondOp)]
    for exchanged in range(1, 1 << min(max(depths, default=0), _DEEPEST_BRANCH)):
        copy = module.clone()
        for op in copy.walk():
            if isinstance(op, CondOp) and exchanged >> _depth(op) & 1:
                op.regions = op.regions[::-1]
        yield copy


def _renumbered(module: ModuleOp) -> ModuleOp:
    """A copy whose gates are numbered by their rows, so that a plan tells where each went."""
    copy = module.clone()
    for op in copy.walk():
        if isinstance(op, ApplyOp):
            op.set_param("gates", replace(op.param("gates"), sources=None))
    return copy


class Builder:
    """`members` gets the binaries. A `pipeline` has only exact passes of the user's."""

    def __init__(self, target: Target, members: Members, pipeline: Pipeline | None = None):
        self._target, self._members, self._pipeline = target, members, pipeline or Pipeline()
        self._stock: dict[str, str] = {}
        self._exercises: list[Exercise] = []
        self._covered: set[str] = set()
        self._small: set[circuits.Small] = set()

    def lower(self, module: ModuleOp, donated: tuple[int, ...] = ()) -> Source:
        return lower_copy(module, self._target, self._pipeline, donated)[1]

    def link(self, source: Source, stock: dict[str, str] | None = None) -> Program:
        """Compiles only the units that have a new kernel."""
        stock = self._stock if stock is None else stock
        units = {unit: source.units[unit] for unit in linking.missing_units(source.schedule, stock)}
        built = lowering.build(replace(source, units=units)).binaries
        digests = {unit: self._members.add(binary) for unit, binary in built.items()}
        for launch in linking.launches_of(source.schedule):
            if launch.entry not in stock:
                stock[launch.entry] = digests[launch.unit]
        return linking.link(source, stock)

    def lacks(self, schedule: Schedule) -> bool:
        """Whether one of its kernels has no exercise yet."""
        kernels = linking.kernels_of(schedule) - linking.range_kernels_of(schedule.steps)
        return not kernels <= self._covered

    def exercise(
        self, name: str, program: Program, inputs: Inputs, known: Iterable[Answer]
    ) -> None:
        programs = [program, *(given.program for given in inputs if isinstance(given, Made))]
        kernels = {entry for one in programs for entry in linking.kernels_of(one.schedule)}
        # While no word leaves the range, the answers are the same if the check never fails.
        kernels -= linking.range_kernels_of([s for one in programs for s in one.schedule.steps])
        self._exercises.append(Exercise(name, program, inputs, tuple(known), (*sorted(kernels),)))
        self._covered |= kernels

    def _exercise_whole(self, wanted: Wanted, source: Source) -> bool:
        for inputs, known in (found := wanted.whole(self._members)):
            self.exercise(wanted.name, self.link(source), inputs, known)
        return bool(found)

    def _exercise_sweep(self, small: circuits.Small) -> None:
        """The range check of its size would cause the sweep's binary to be compiled again."""
        source = self.lower(small.module, small.donated)
        steps = tuple(
            replace(step, norm=None, checked=None) if isinstance(step, Sweeps) else step
            for step in source.schedule.steps
        )
        schedule = replace(source.schedule, steps=steps)
        self._exercise_whole(_as_wanted(small), replace(source, schedule=schedule))

    def _exercise_range_check(self, small: circuits.Small) -> None:
        source = self.lower(small.module, small.donated)
        kernels = linking.range_kernels_of(source.schedule.steps)
        if kernels <= self._stock.keys() and self._exercise_whole(_as_wanted(small), source):
            name, program = f"{small.name}, out of range", self.link(source)
            if (gate := _overflow(small)) is not None:
                own = (*sorted(kernels),)
                self._exercises.append(Exercise(name, program, small.overflowing, (), own, gate))

    def _exercise_circuit(self, step: Sweeps) -> None:
        for small in circuits.circuits_for(step):
            if small not in self._small:
                self._small.add(small)
                (self._exercise_range_check if small.overflowing else self._exercise_sweep)(small)

    def _exercise_parts(self, wanted: Wanted, inputs: Inputs) -> None:
        module = _renumbered(wanted.module)
        kernels, source = lower_copy(module, self._target, self._pipeline, wanted.donated)
        schedule, known = answers.sliced_answers(
            module, kernels, source.schedule, inputs, self._members, self._covered
        )
        if known:
            unused = Pattern(np.zeros(0, U8), 0)
            given = tuple(x if spec.nbytes else unused for x, spec in zip(inputs, schedule.buffers))
            self.exercise(wanted.name, self.link(replace(source, schedule=schedule)), given, known)

    def add(self, wanted: Wanted) -> Program:
        source = self.lower(wanted.module, wanted.donated)
        program, schedule = self.link(source), source.schedule
        for step in walk(schedule.steps):
            if isinstance(step, Sweeps):
                self._exercise_circuit(step)
        if self.lacks(schedule) and not self._exercise_whole(wanted, source):
            if short := wanted.short:
                self._exercise_whole(short, self.lower(short.module, wanted.donated))
            if self.lacks(schedule) and wanted.large is not None:
                self._exercise_parts(wanted, wanted.large)
        if any(isinstance(step, Branch) for step in walk(schedule.steps)):
            for other in wanted.other_ways:
                self._exercise_whole(other, self.lower(other.module, wanted.donated))
        return program

    def _probe(self) -> dict[str | None, tuple[tuple[Program, str], ...]]:
        optional, parts = optional_types(self._target), {}
        for part in (None, *optional):
            lowered, _ = lower_cases([*probe.cases_of(part, optional)], self._target, Pipeline())
            parts[part] = tuple(
                (self.link(source, {}), self._members.add(encoding.encode(known_data(cases))))
                for cases, source in lowered
            )
        if not any(parts.values()):
            raise UnsupportedError(f"{self._target.backend} runs none of the probe's cases")
        return parts

    def _take(self) -> dict[str, str]:
        """A card's driver gathers the words of a spot check with a kernel of its own."""
        if not self._target.arch.startswith(("sm_", "compute_")):
            return {}
        text = Path(drivers.__file__).with_name("cuda_take.cu").read_text()
        words, index = noise(512, 1), (noise(300, 2) % 512).astype(I64)
        specs = tuple(BufferSpec(data.nbytes) for data in (words, index, index))
        launch = Launch("take", "take", (0, 1, 2), (len(index), words.itemsize), 2, 256)
        source = Source(self._target, {"take": text}, Schedule(2, specs, (launch,), (2,)))
        known = answers.answer(None, 0, ((0, len(index)),), words[index])
        self.exercise("take", self.link(source), (pattern_of(words), pattern_of(index)), [known])
        return {blake3(text.encode()).hexdigest(): self._stock["take"]}

    def finish(self, program: Program | None) -> str:
        """The member that describes the build."""
        units, probed = self._take(), self._probe()
        build = Build(self._stock, units, probed, tuple(self._exercises), program)
        return self._members.add(encoding.encode(build))
