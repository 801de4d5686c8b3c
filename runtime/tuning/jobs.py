"""Notes which programs a piece of work runs, so that they can be raced or measured."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from samebits.passes.pipeline import Pipeline
from samebits.runtime.device import Buffer, Device
from samebits.runtime.progress import watching


@dataclass(frozen=True)
class Job:
    """A semantic module on a device."""

    module: ModuleOp
    pipeline: Pipeline = field(compare=False)
    donated: tuple[int, ...]
    device: Device

    def spared(self, arguments: Sequence[Buffer]) -> list[Buffer]:
        """Arguments that a run may be given without harm to these."""
        copy = self.device.duplicate
        return [copy(one) if k in self.donated else one for k, one in enumerate(arguments)]


@dataclass
class Recording:
    """`chosen` is the last of the jobs that weigh most, and `arguments` are those of its call."""

    weigh: Callable[[Job], Any] | None
    calls: Counter[Job] = field(default_factory=Counter)
    chosen: Job | None = None
    arguments: Sequence[Buffer] = ()

    def add(self, job: Job, arguments: Sequence[Buffer]) -> None:
        self.calls[job] += 1
        if self.weigh and self.calls[job] == 1:
            if self.chosen is None or self.weigh(job) >= self.weigh(self.chosen):
                self.chosen, self.arguments = job, job.spared(arguments)


RECORDING: ContextVar[Recording | None] = ContextVar("recording", default=None)


@contextmanager
def recording(weigh: Callable[[Job], Any] | None = None) -> Iterator[Recording]:
    """Under auto, work in here never starts on the interpreter to save time."""
    token = RECORDING.set(found := Recording(weigh))
    try:
        # A call that is watched takes no shortcut past the recording.
        with watching():
            yield found
    finally:
        RECORDING.reset(token)
