"""Builds a pack's binaries for one target, and gives them exercises. It needs no device."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np
from blake3 import blake3
from xdsl.dialects.builtin import ModuleOp

from samebits.codegen import encoding, linking
from samebits.codegen.control_steps import walk
from samebits.codegen.known_answers import Answer, Build, Exercise, Input, Made, Pattern
from samebits.codegen.program import BufferSpec, Launch, Program, Schedule, Source, Target
from samebits.codegen.sweep_steps import Sweeps
from samebits.ir.builder import IRBuilder
from samebits.ir.dialects.circuit import ApplyOp
from samebits.ir.dialects.control import LoopOp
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


def _shortened(module: ModuleOp) -> ModuleOp | None:
    """With a few trips in each counted loop, if that changes anything."""
    short = module.clone()
    loops = [op for op in short.walk() if isinstance(op, LoopOp) and costs.trips(op) > _SHORT_LOOP]
    for op in loops:
        op.operands[0] = IRBuilder.ahead_of(op).constant(_SHORT_LOOP, I64).handle
    return short if loops else None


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
        return not linking.kernels_of(schedule) <= self._covered

    def exercise(
        self, name: str, program: Program, inputs: Inputs, known: Iterable[Answer]
    ) -> None:
        programs = [program, *(given.program for given in inputs if isinstance(given, Made))]
        kernels = {entry for one in programs for entry in linking.kernels_of(one.schedule)}
        self._exercises.append(Exercise(name, program, inputs, tuple(known), (*sorted(kernels),)))
        self._covered |= kernels

    def _exercise_whole(self, wanted: Wanted, source: Source) -> bool:
        for inputs, known in (found := wanted.whole(self._members)):
            self.exercise(wanted.name, self.link(source), inputs, known)
        return bool(found)

    def add_small(self, small: circuits.Small) -> None:
        """
        The range check's two kernels vary with a state's size, and share the sweep's binary. Lest
        that be compiled again, a circuit goes without them, or is left out if it needs them.
        """
        if small in self._small:
            return
        self._small.add(small)
        source = self.lower(small.module, small.donated)
        if not small.is_guarded:
            steps = tuple(
                replace(step, norm=None, checked=None) if isinstance(step, Sweeps) else step
                for step in source.schedule.steps
            )
            source = replace(source, schedule=replace(source.schedule, steps=steps))
        if not (small.is_guarded and linking.missing_units(source.schedule, self._stock)):
            self._exercise_whole(_as_wanted(small), source)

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
            for small in circuits.circuits_for(step) if isinstance(step, Sweeps) else ():
                self.add_small(small)
        if not self.lacks(schedule) or self._exercise_whole(wanted, source):
            return program
        if (short := _shortened(wanted.module)) is not None:
            brief = Wanted(f"{wanted.name}, with short loops", short, wanted.choices)
            self._exercise_whole(brief, self.lower(short, wanted.donated))
        if self.lacks(schedule) and wanted.large is not None:
            self._exercise_parts(wanted, wanted.large)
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
