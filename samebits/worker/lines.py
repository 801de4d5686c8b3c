"""The worker's two streams, which carry the protocol and nothing else."""

import os
import select
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator

_SKIPPED_AT_ONCE = 1 << 20
_MOST_UNREAD = 32 << 20


class Lines:
    """It takes over standard input and output. What else is printed goes to standard error."""

    def __init__(self, longest: int):
        self.longest = longest
        sys.stdout.flush()
        # Children do not inherit these, and native libraries know only 0 and 1.
        self._input, self.output = open(os.dup(0), "rb"), os.dup(1)
        for descriptor in (self._input.fileno(), self.output):
            os.set_blocking(descriptor, True)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr

    def __iter__(self) -> Iterator[bytes | None]:
        """None stands for a line that is too long, which is never held whole."""
        while line := self._input.readline(self.longest + 1):
            if len(line) > self.longest and not line.endswith(b"\n"):
                while line and not line.endswith(b"\n"):
                    line = self._input.readline(_SKIPPED_AT_ONCE)
                yield None
            elif not line.isspace():
                yield line


class Answers:
    """
    Writes lines in order, and tells `fail` of each that it cannot write.

    Those that the pipe has no room for are kept, or a client that writes all its requests before it
    reads would wait for the worker while the worker waits for it.
    """

    def __init__(self, output: int, fail: Callable[[OSError], None]):
        self._output, self._fail = output, fail
        self._room = select.poll()
        self._room.register(output, select.POLLOUT)
        self._changed = threading.Condition(threading.Lock())
        self._kept: deque[bytes] = deque()
        self._nbytes = 0
        threading.Thread(target=self._write_kept, daemon=True).start()

    def _write(self, line: bytes) -> None:
        rest = memoryview(line)
        try:
            while rest:
                rest = rest[os.write(self._output, rest) :]
        except OSError as error:
            self._fail(error)

    def _write_kept(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._kept)
            self._write(self._kept[0])
            with self._changed:
                self._nbytes -= len(self._kept.popleft())
                self._changed.notify_all()

    def send(self, line: bytes) -> None:
        with self._changed:
            # This cannot block, and saves a change of threads.
            if not self._kept and len(line) <= select.PIPE_BUF and self._room.poll(0):
                return self._write(line)
            self._kept.append(line)
            self._nbytes += len(line)
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._nbytes <= _MOST_UNREAD)

    def flush(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._kept)
