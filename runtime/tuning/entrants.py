"""One build of a job: it must give the known answers, and then it can be timed."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from blake3 import blake3

from samebits.codegen import encoding
from samebits.codegen.program import Program, Source, Target
from samebits.ir.builder import main_of
from samebits.ir.dialects.attributes import array_type
from samebits.ir.dialects.control import handed_on
from samebits.ir.errors import MismatchError
from samebits.ir.types import U8, canonical
from samebits.passes.pipeline import Pipeline
from samebits.runtime import lowering, machine, takeover, trials
from samebits.runtime.corpus import GROUPS
from samebits.runtime.device import Buffer
from samebits.runtime.execute import Executor
from samebits.runtime.tuning.choices import lower_copy
from samebits.runtime.tuning.jobs import Job
from samebits.runtime.tuning.turns import SLICE_SECONDS, Turns

# A short program is repeated for this long, to be timed once.
_SHORTEST_TIMING = 0.01


@cache
def known_cases(pattern: str) -> list[trials.Case]:
    return [case for group in GROUPS.values() for case in group() if re.search(pattern, case.name)]


def code_digest(source: Source) -> bytes:
    return blake3(encoding.encode((source.units, source.schedule))).digest()


def _on_zeros(program: Program) -> Program:
    """Memory from the pool may hold another variant's right answer, and hide a missing write."""
    buffers = tuple(replace(spec, zeroed=True) for spec in program.schedule.buffers)
    return replace(program, schedule=replace(program.schedule, buffers=buffers))


class Entrant:
    """`answers` selects cases of the corpus. Making one only lowers, and needs no device."""

    def __init__(self, job: Job, arguments: Sequence[Buffer], target: Target, answers: str):
        self._job, self._arguments, self._answers = job, arguments, answers
        self._source = lower_copy(job.module, target, job.pipeline, job.donated)[1]
        self.code = code_digest(self._source)
        # Of one run, as last seen.
        self.seconds = 0.0

    @property
    def timing(self) -> float:
        """About how long `time` takes."""
        return max(self.seconds, 1.5 * _SHORTEST_TIMING)

    def build(self) -> None:
        """Needs no device either."""
        cases = [case for case in known_cases(self._answers) if self._is_offered(case)]
        lowered, _ = trials.lower_cases(cases, self._source.target, Pipeline())
        self._trials = [trials.build_trial(*group) for group in lowered]
        self._program = lowering.build(self._source)
        takeover.compile_ahead(self._program.schedule, self._job.device)

    def _is_offered(self, case: trials.Case) -> bool:
        return not any(name in self._job.device.withheld for name in case.types)

    def require_known_answers(self, turns: Turns) -> None:
        for trial in self._trials:
            trial = trial._replace(program=_on_zeros(trial.program))
            with turns.holding():
                results = trials.run_trial(trial, self._job.device)
            for number, result in enumerate(results):
                if wrong := trials.difference(trial, number, result):
                    raise MismatchError(f"it misses a known answer: {wrong}")

    def first_run(self, turns: Turns) -> str:
        """The digest of its results, as a user would read them."""
        job, hasher = self._job, blake3(max_threads=machine.processors())
        with turns.holding(), takeover.at_once():
            executor = Executor(_on_zeros(self._program), job.device, job.donated)
            arguments, started = job.spared(self._arguments), turns.now()
            results = executor.run(arguments, None, turns if turns.is_shared else None)
            job.device.synchronize()
            self.seconds = turns.now() - started
            for value, buffer in zip(handed_on(main_of(job.module).body.block), results):
                for chunk in buffer.chunks():
                    hasher.update(canonical(chunk.view(array_type(value.type).dtype)).view(U8).data)
                    turns.offer()
        return hasher.hexdigest()

    def warm_up(self, turns: Turns) -> None:
        """An executor records its launches in its second run, which would show in a short one."""
        job = self._job
        with turns.holding():
            self._executor = Executor(self._program, job.device, job.donated)
            for _ in range(2 if self.seconds < SLICE_SECONDS else 0):
                arguments, started = job.spared(self._arguments), turns.now()
                self._executor.run(arguments)
                job.device.synchronize()
                self.seconds = turns.now() - started
                turns.offer()

    def time(self, turns: Turns) -> float:
        job, spent, runs = self._job, 0.0, 0
        pauses = turns if turns.is_shared and self.seconds > SLICE_SECONDS else None
        with turns.holding():
            while spent < _SHORTEST_TIMING:
                # A card works ahead, unless each run needs new copies of what it overwrites.
                count = 1 if job.donated else max(runs, 1)
                arguments = job.spared(self._arguments)
                job.device.synchronize()
                started = turns.now()
                for _ in range(count):
                    self._executor.run(arguments, None, pauses)
                job.device.synchronize()
                spent, runs = spent + turns.now() - started, runs + count
                turns.offer()
        self.seconds = spent / runs
        return self.seconds
