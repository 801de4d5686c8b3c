"""Runs the exercises of a pack's self-test."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from blake3 import blake3

from samebits.codegen.known_answers import Answer, Captured, Exercise, Input, Made
from samebits.codegen.linking import with_binaries
from samebits.codegen.program import Program, Step
from samebits.ir.types import U8, Data, canonical
from samebits.runtime.device import Buffer, Device
from samebits.runtime.execute import Executor


def digest_of(runs: Iterable[Data]) -> str:
    hasher = blake3()
    for words in runs:
        hasher.update(canonical(np.array(words)).tobytes())
    return hasher.hexdigest()


def repeated(words: Data, size: int) -> Data:
    return np.tile(words, -(-size // len(words)))[:size] if size else words[:0]


def bytes_needed(program: Program, inputs: Sequence[Input]) -> int:
    made = [bytes_needed(*one) for one in inputs if isinstance(one, Made)]
    return max([sum(spec.nbytes for spec in program.schedule.buffers), *made])


class _Run:
    """An `Inspector` that notes the answers that differ."""

    def __init__(self, exercise: Exercise, device: Device, members: Mapping[str, bytes]):
        self._device, self._members, self.wrong = device, members, list[Answer]()
        steps = exercise.program.schedule.steps
        self._due: dict[int | None, list[Answer]] = defaultdict(list)
        for answer in exercise.answers:
            self._due[None if answer.step is None else id(steps[answer.step])].append(answer)

    def _buffer(self, given: Input) -> Buffer:
        if isinstance(given, Made):
            return self.results(*given)[0]
        if isinstance(given, Captured):
            return self._device.upload(np.frombuffer(self._members[given.member], U8))
        return self._device.upload(repeated(*given))

    def results(self, program: Program, inputs: Sequence[Input]) -> list[Buffer]:
        executor = Executor(with_binaries(program, self._members), self._device)
        return executor.run(list(map(self._buffer, inputs)), None, self)

    def compare(self, when: int | None, buffers: Sequence[Buffer]) -> None:
        for answer in self._due.get(when, ()):
            width, buffer = answer.dtype.itemsize, buffers[answer.buffer]
            runs = (buffer.read(a * width, b * width).view(answer.dtype) for a, b in answer.runs)
            if digest_of(runs) != answer.digest:
                self.wrong.append(answer)

    def before(self, step: Step, buffers: Sequence[Buffer]) -> None:
        pass

    def after(self, step: Step, buffers: Sequence[Buffer]) -> None:
        self.compare(id(step), buffers)


def wrong_answers(exercise: Exercise, device: Device, members: Mapping[str, bytes]) -> list[Answer]:
    device.require_memory(bytes_needed(exercise.program, exercise.inputs), "the pack's self-test")
    run = _Run(exercise, device, members)
    run.compare(None, run.results(exercise.program, exercise.inputs))
    return run.wrong
