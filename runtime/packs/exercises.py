"""Runs the exercises of a pack's self-test."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from blake3 import blake3

from samebits.codegen.known_answers import Answer, Captured, Exercise, Input, Made
from samebits.codegen.linking import with_binaries
from samebits.codegen.program import Launch, Program, Step
from samebits.ir.errors import BoundsError, OutOfRangeError
from samebits.ir.types import U8, Data, canonical
from samebits.runtime.device import Buffer, Device, Kernel
from samebits.runtime.execute import Executor
from samebits.runtime.progress import WATCHER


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
    """An `Inspector` that notes the answers that differ, and the kernels that were launched."""

    def __init__(self, exercise: Exercise, device: Device, members: Mapping[str, bytes]):
        self._device, self._members, self.wrong = device, members, list[Answer]()
        self.launched: set[str] = set()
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

    def _noting(self, kernel: Kernel) -> Kernel:
        def launch(step: Launch, buffers: Sequence[Buffer]) -> None:
            self.launched.add(step.entry)
            kernel(step, buffers)

        return launch

    def results(self, program: Program, inputs: Sequence[Input]) -> list[Buffer]:
        executor = Executor(with_binaries(program, self._members), self._device)
        executor.kernels = {name: self._noting(one) for name, one in executor.kernels.items()}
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

    def fault(self, exercise: Exercise) -> str | None:
        try:
            self.compare(None, self.results(exercise.program, exercise.inputs))
        except (BoundsError, OutOfRangeError) as error:
            if isinstance(error, OutOfRangeError) and error.gate == exercise.overflow is not None:
                return None
            return f"the error {error.message!r} is wrong"
        if exercise.overflow is not None:
            return f"gate {exercise.overflow} stays in range, which is wrong"
        count = f"{len(self.wrong)} of {len(exercise.answers)}"
        return f"{count} answers are wrong" if self.wrong else None


def run(
    exercise: Exercise, device: Device, members: Mapping[str, bytes]
) -> tuple[str | None, set[str]]:
    """What is wrong, if anything, and the kernels tested. A branch that was not taken has none."""
    device.require_memory(bytes_needed(exercise.program, exercise.inputs), "the pack's self-test")
    # Nobody waits for these gates.
    token, attempt = WATCHER.set(None), _Run(exercise, device, members)
    try:
        return attempt.fault(exercise), attempt.launched.intersection(exercise.kernels)
    finally:
        WATCHER.reset(token)
