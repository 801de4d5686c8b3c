"""
Watches one run of a large program, and checks slices of what each kernel writes.

A slice's expected words come from the semantic ops, and from the real contents of the buffers that
the kernel reads. They are computed before anything overwrites those.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from samebits.codegen.control_steps import Clear, Control, Region, walk
from samebits.codegen.program import Launch, Schedule, Step
from samebits.codegen.sweep_steps import Sweeps
from samebits.ir.builder import main_of
from samebits.ir.dialects.attributes import array_type
from samebits.ir.dialects.circuit import ApplyOp, BasisOp, OverlapsOp
from samebits.ir.dialects.control import handed_on
from samebits.ir.errors import Error
from samebits.ir.names import SWEPT, name_values, part_named
from samebits.ir.types import Data
from samebits.passes.exact.grouping import underlying
from samebits.runtime.checks.budget import Budget
from samebits.runtime.checks.cases import Difference, Found
from samebits.runtime.checks.circuits import CircuitCheck
from samebits.runtime.checks.parts import split_sums
from samebits.runtime.checks.slice_rules import TooCostly, fan_in
from samebits.runtime.checks.slices import Reader, Slicer
from samebits.runtime.checks.words import Words, first_difference, read_words
from samebits.runtime.device import Buffer, Device
from samebits.runtime.replay import raise_failed_check
from samebits.runtime.sweeps import SweepRunner

_LONGEST, _NEIGHBOURS = 1024, 64
# Generous, so that there is time left for starting each op.
_SECONDS_EACH = 5e-8
# An element this near the start is cheap even in a long scan.
_EARLY = 4096
# Without a circuit's matrices there is no scan, so they get this much time in any case.
_MATRICES_SECONDS = 0.01


@dataclass(eq=False)
class _Claim:
    """That `buffer` holds `value` after a step."""

    value: SSAValue
    buffer: int
    kernel: str
    elements: int = 1
    is_tried: bool = False
    expected: Words | None = None
    inputs: dict[SSAValue, Words] | None = None


def _positions(size: int, length: int, random: np.random.Generator) -> Data:
    """A run, which has every lane of a vector; the end, where loops have tails; and strays."""
    if size <= length:
        return np.arange(size)
    start = int(random.integers(size - length // 2))
    parts = (start + np.arange(length // 2), size - 1 - np.arange(length // 4))
    return np.unique(np.concatenate([*parts, random.integers(size, size=-(-length // 4))]))


class Spot:
    """An `Inspector` for one run. It takes over `module`."""

    def __init__(
        self,
        module: ModuleOp,
        schedule: Schedule,
        arguments: Sequence[Buffer],
        device: Device,
        budget: Budget,
        has_other_passes: bool,
    ):
        self._device, self._budget, self._has_other_passes = device, budget, has_other_passes
        self._specs = schedule.buffers
        self._named = name_values(module)
        regions = [Region(schedule.steps, (), schedule.held)]
        regions += [
            r for step in walk(schedule.steps) if isinstance(step, Control) for r in step.regions
        ]
        split_sums(self._named, (held.name or "" for r in regions for held in r.held))
        block = main_of(module).body.block
        self._known: dict[SSAValue, Buffer] = {}
        self._readers: dict[SSAValue, Reader] = {}
        self._holds: dict[Buffer, list[SSAValue]] = defaultdict(list)
        for argument, buffer in zip(block.args, arguments):
            self._hold(argument, buffer)
        self._ends_of_trips = {id(r.steps[-1]): list(walk(r.steps)) for r in regions if r.steps}
        self._writes: dict[int, list[int]] = defaultdict(list)
        self._claims: dict[int, list[_Claim]] = defaultdict(list)
        self._users: dict[SSAValue, list[_Claim]] = defaultdict(list)
        self._stored = set(self._known)
        self._waiting = 0
        self._kernels: set[str] = set()
        self._circuits: dict[int, ApplyOp | OverlapsOp | None] = {}
        self._circuit: CircuitCheck | None = None
        self._statuses: dict[int, tuple[Launch, Buffer]] = {}
        self._add(regions[0], list(zip(schedule.results, handed_on(block))))
        budget.covered.update(arrays=self._waiting)

    def _add(self, region: Region, results: Sequence[tuple[int, SSAValue]] = ()) -> None:
        """A result's buffer must hold the semantic result, whatever name the passes left on it."""
        steps, held = region.steps, region.held
        last_writes = {one.buffer: one for one in held}
        values: dict[int, dict[SSAValue, int]] = defaultdict(dict)
        for one in held:
            if not isinstance(steps[one.step], Control):
                self._writes[id(steps[one.step])].append(one.buffer)
            if one.name in self._named and not isinstance(self._named[one.name], BlockArgument):
                values[one.step].setdefault(self._named[one.name], one.buffer)
        for buffer, value in results:
            if buffer in last_writes:
                named = values[last_writes[buffer].step]
                if named.get(underlying(value)) != buffer:
                    named[value] = buffer
        for number, step in enumerate(steps):
            kernel = step.entry if isinstance(step, Launch) else ""
            claims = [
                _Claim(value, buffer, kernel)
                for value, buffer in values[number].items()
                if 0 < array_type(value.type).nbytes == self._specs[buffer].nbytes
                and not isinstance(value.owner, BasisOp)
            ]
            for claim in claims:
                # Windows check what sweeps compute.
                claim.is_tried = isinstance(claim.value.owner, OverlapsOp) or (
                    isinstance(step, Sweeps) and isinstance(claim.value.owner, ApplyOp)
                )
                if not claim.is_tried:
                    self._waiting += 1
                    self._note_inputs(claim)
            if isinstance(step, Sweeps):
                names = [one.name for one in held if one.step == number and one.name]
                self._circuits[id(step)] = self._circuit_op(names, values[number])
            for inner in step.regions if isinstance(step, Control) else ():
                self._add(inner)
            self._claims[id(step)] = claims
            self._stored.update(claim.value for claim in claims)

    def _circuit_op(
        self, names: list[str], values: Iterable[SSAValue]
    ) -> ApplyOp | OverlapsOp | None:
        wholes = [part.whole for part in map(part_named, names) if part and part.kind == SWEPT]
        owners = [value.owner for value in (*values, *filter(None, map(self._named.get, wholes)))]
        return next((op for op in owners if isinstance(op, ApplyOp | OverlapsOp)), None)

    def _note_inputs(self, claim: _Claim) -> None:
        """Also guesses how many elements of other values go into one of the claim's."""
        waiting, needed = [claim.value], {claim.value: 1}
        while waiting:
            if (value := waiting.pop()) not in self._stored and isinstance(value.owner, Operation):
                count = needed[value] * fan_in(value.owner)
                for source in value.owner.operands:
                    if needed.get(source, 0) < (own := min(count, array_type(source.type).size)):
                        needed[source] = own
                        waiting.append(source)
        claim.elements = sum(needed.values())
        for value in self._stored.intersection(needed):
            self._users[value].append(claim)

    def _compute(
        self, value: SSAValue, index: Data | None, seconds: float
    ) -> tuple[Data, Slicer] | None:
        slicer = Slicer(self._readers, seconds)
        try:
            return slicer.at(value, index), slicer
        except (TooCostly, Error):
            return None
        finally:
            self._budget.spent += slicer.spent

    def _expect(self, claim: _Claim) -> None:
        """A kernel that has not been checked yet may take all the time that is left."""
        if claim.is_tried:
            return
        budget, type = self._budget, array_type(claim.value.type)
        share = budget.left / max(self._waiting, 1.5)
        claim.is_tried, self._waiting = True, self._waiting - 1
        longest = int(min(max(share / (_SECONDS_EACH * claim.elements), 1), _LONGEST))
        attempts = [(type.size, longest, 2 * share)]
        if claim.kernel not in self._kernels:
            attempts = [(type.size, longest, budget.left), (min(type.size, _EARLY), 1, budget.left)]
        tried = [(_positions(size, length, budget.random), most) for size, length, most in attempts]
        if longest < _NEIGHBOURS < type.size:
            # Neighbours may share most of what they need, as a row shares its total.
            start = int(budget.random.integers(type.size // _NEIGHBOURS)) * _NEIGHBOURS
            tried.insert(0, (start + np.arange(_NEIGHBOURS), share))
        for index, seconds in tried:
            if outcome := self._compute(claim.value, index, min(seconds, budget.left)):
                claim.expected = Words(type, index, outcome[0])
                claim.inputs = outcome[1].seen(only_read=True)
                self._kernels.add(claim.kernel)
                return

    def _elements(self, value: SSAValue, index: Data | None) -> Data | None:
        outcome = self._compute(value, index, max(self._budget.left, _MATRICES_SECONDS))
        return outcome[0] if outcome else None

    def before(self, step: Step, buffers: Sequence[Buffer]) -> SweepRunner | None:
        claims = self._claims.get(id(step), ())
        written = [step.buffer] if isinstance(step, Clear) else self._writes.get(id(step), ())
        dying = [value for number in written for value in self._holds.pop(buffers[number], ())]
        if not claims and not dying and id(step) not in self._circuits:
            return None
        runner = None
        with self._budget.checking():
            for claim in (*claims, *(claim for value in dying for claim in self._users[value])):
                self._expect(claim)
            if isinstance(step, Sweeps) and id(step) in self._circuits:
                op = self._circuits.pop(id(step))
                self._circuit = CircuitCheck(step, op, self._device, self._budget)
                runner = self._circuit.start(
                    buffers, self._known, self._elements, self._has_other_passes
                )
        for value in dying:
            self._known.pop(value, None)
            self._readers.pop(value, None)
        return runner

    def _compare(self, claim: _Claim, buffer: Buffer) -> None:
        if (expected := claim.expected) is not None and claim.inputs is not None:
            actual = read_words(buffer, expected.type, expected.index)
            if (at := first_difference(expected.data, actual)) is not None:
                # What follows a failed check means nothing, and the user's own error is the news.
                for launch, status in self._statuses.values():
                    raise_failed_check(launch, status.read())
                seen = ([expected.position(at)], expected.data[at], actual[at])
                raise Found(Difference(claim.value, *seen, claim.inputs))
            self._budget.covered.update(words=len(actual), arrays_checked=1)

    def _hold(self, value: SSAValue, buffer: Buffer) -> None:
        self._known[value] = buffer
        self._readers[value] = partial(read_words, buffer, array_type(value.type))
        self._holds[buffer].append(value)

    def after(self, step: Step, buffers: Sequence[Buffer]) -> None:
        if isinstance(step, Launch) and step.checks:
            self._statuses[id(step)] = step, buffers[step.buffers[-1]]
        if self._circuit is not None:
            with self._budget.checking():
                self._circuit.finish(buffers)
            self._circuit = None
        if claims := self._claims.pop(id(step), None):
            with self._budget.checking():
                for claim in claims:
                    self._compare(claim, buffers[claim.buffer])
                    self._hold(claim.value, buffers[claim.buffer])
        # A body's arguments are known on its first trip only.
        for skipped in self._ends_of_trips.pop(id(step), ()):
            self._circuits.pop(id(skipped), None)
            for claim in self._claims.pop(id(skipped), ()):
                claim.is_tried = True
