"""The worker's two streams, which carry the protocol and nothing else."""

import os
import sys
import threading
from collections.abc import Iterator

_SKIPPED_AT_ONCE = 1 << 20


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
        self._writing = threading.Lock()

    def __iter__(self) -> Iterator[bytes | None]:
        """None stands for a line that is too long, which is never held whole."""
        while line := self._input.readline(self.longest + 1):
            if len(line) > self.longest and not line.endswith(b"\n"):
                while line and not line.endswith(b"\n"):
                    line = self._input.readline(_SKIPPED_AT_ONCE)
                yield None
            elif not line.isspace():
                yield line

    def write(self, line: bytes) -> None:
        with self._writing:
            rest = memoryview(line)
            while rest:
                rest = rest[os.write(self.output, rest) :]
