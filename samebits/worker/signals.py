"""Stops a running job as Ctrl-C would, and notices when the whole worker must stop."""

import os
import select
import signal
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import TypeVar

from samebits.worker.tasks import Cancelled, Task

Result = TypeVar("Result")

_SOON, _AGAIN = 1e-4, 0.01
_STOPPING = (signal.SIGINT, signal.SIGTERM)
_DELICATE = ("__del__", "__enter__", "__exit__")


def _may_raise_in(frame: FrameType | None) -> bool:
    """Not in an import, which could stay half done, nor while something is being cleaned up."""
    while frame is not None:
        code = frame.f_code
        if code.co_name in _DELICATE or code.co_filename.startswith("<frozen importlib"):
            return False
        frame = frame.f_back
    return not isinstance(sys.exception(), Cancelled)


class Interrupts:
    """For jobs, which run on the main thread. A loop or a parser has no place to look at a flag."""

    def __init__(self) -> None:
        self._task: Task | None = None
        signal.signal(signal.SIGALRM, self._on_timer)

    def _on_timer(self, number: int, frame: FrameType | None) -> None:
        if self._task is None or not self._task.is_cancelled:
            signal.setitimer(signal.ITIMER_REAL, 0)
            # Another thread may have cancelled the job, and set the timer, just now.
            if self._task is not None and self._task.is_cancelled:
                self.send()
        elif _may_raise_in(frame):
            raise Cancelled

    def send(self) -> None:
        """From any thread, once the running job is marked. It repeats until that has stopped."""
        signal.setitimer(signal.ITIMER_REAL, _SOON, _AGAIN)

    def run(self, task: Task, work: Callable[[], Result]) -> Result:
        try:
            self._task = task
            task.check()
            result = work()
            self._task = None
            return result
        except BaseException:
            self._task = None
            raise

    def close(self) -> None:
        """Python puts the default handler back as it ends, and that would kill the process."""
        signal.signal(signal.SIGALRM, signal.SIG_IGN)


def watch(output: int, stop: Callable[[int], None], hang_up: Callable[[], None]) -> None:
    """
    Calls `stop` with an exit status on Ctrl-C or SIGTERM, and `hang_up` if `output` is closed.

    A thread does so, because Python's handlers would wait for the main thread's kernel to end.
    """
    heard, told = os.pipe()
    os.set_blocking(told, False)
    signal.set_wakeup_fd(told, warn_on_full_buffer=False)
    for number in _STOPPING:
        # A shell's background jobs are meant to ignore Ctrl-C.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    poll = select.poll()
    poll.register(heard, select.POLLIN)
    poll.register(output, 0)

    def wait() -> None:
        while True:
            for descriptor, event in poll.poll():
                if descriptor == heard:
                    if numbers := [one for one in os.read(heard, 4096) if one in _STOPPING]:
                        return stop(128 + numbers[0])
                    continue
                poll.unregister(output)
                # This is what macOS says of a terminal.
                if not event & select.POLLNVAL:
                    hang_up()

    threading.Thread(target=wait, name="samebits signals", daemon=True).start()
