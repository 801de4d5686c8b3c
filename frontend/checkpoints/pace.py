"""When to save, and how far to go before asking again. No result depends on either."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from samebits.runtime.ranks.group import Group

# With no interval given, it is a tenth of the run's age within these bounds, in seconds.
_SHORTEST, _LONGEST = 1.0, 600.0
# But saving takes at most about a tenth of the time. This speed is assumed until one is measured.
_BYTES_A_SECOND = 1e9
# A stride aims at this many seconds, which is how long SIGTERM waits for its save to begin.
_STRIDE_SECONDS = 5.0
_FIRST_STRIDE = 16
_GROWTH = 4
# Each stride has a fixed cost, which the quickest one shows. It must stay a small part.
_FIXED_COSTS_TO_A_STRIDE = 8


class Pace:
    """All ranks get the same answers, by rank 0's clock. `share` is the bytes that each saves."""

    def __init__(self, every: float | None, share: int, group: Group):
        self._every, self._group = every, group
        self._started = self._saved = self._asked = time.monotonic()
        self._save_seconds = share / _BYTES_A_SECOND
        self._quickest = float("inf")
        self._is_signalled = False
        self.is_stopping = False
        self.seconds_saving = 0.0
        self.stride = 1 if every == 0 else _FIRST_STRIDE

    @contextmanager
    def catching_sigterm(self) -> Iterator[None]:
        """The next save is then due at once, and the run `is_stopping`."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return

        def note(*_: object) -> None:
            self._is_signalled = True

        earlier = signal.signal(signal.SIGTERM, note)
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL if earlier is None else earlier)

    def _interval(self, now: float) -> float:
        if self._every is not None:
            return self._every
        by_age = min(max((now - self._started) / 10, _SHORTEST), _LONGEST)
        return max(by_age, 10 * self._save_seconds)

    def _next_stride(self, seconds: float, interval: float) -> int:
        self._quickest = min(self._quickest, seconds)
        aim = max(min(interval, _STRIDE_SECONDS), _FIXED_COSTS_TO_A_STRIDE * self._quickest)
        factor = _GROWTH if aim >= _GROWTH * seconds else aim / seconds
        return min(max(round(self.stride * factor), 1), 1 << 32) if interval else 1

    def is_due(self) -> bool:
        """Ask after each stride."""
        now = time.monotonic()
        interval, seconds = self._interval(now), now - self._asked
        # The nearest end of a stride, or one that just missed the interval would double it.
        own = now - self._saved + seconds / 2 >= interval, self._next_stride(seconds, interval)
        answers = self._group.gather([*own, self._is_signalled])
        is_late, self.stride, _ = answers[0]
        self.is_stopping = any(is_signalled for *_, is_signalled in answers)
        self._asked = now
        return bool(is_late) or self.is_stopping

    @contextmanager
    def saving(self) -> Iterator[None]:
        """After a signal that came meanwhile, there is no need to go on and save again."""
        began = time.monotonic()
        yield
        self.is_stopping = any(self._group.gather(self._is_signalled))
        self._saved = self._asked = time.monotonic()
        self._save_seconds = self._saved - began
        self.seconds_saving += self._save_seconds
