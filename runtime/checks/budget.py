"""How much time a spot check may take, and what it has covered."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from samebits.runtime.device import Device

# The promise is 50 ms or 10% of the first run. The rest is left for errors in the estimates.
_ALWAYS_ALLOWED = 0.025
_SHARE = 0.05


class Budget:
    """`before` is the time that this run has spent already, on lowering and building."""

    def __init__(self, device: Device, before: float):
        self._device = device
        self._started = time.perf_counter() - before
        self.expected = 0.0
        self.spent = 0.0
        self.own_seconds = 0.0
        # This thread's own time, so that a busy machine checks no less than an idle one.
        self._worked = 0.0
        self.covered: Counter[str] = Counter()
        self.random = np.random.default_rng()

    @property
    def _allowed(self) -> float:
        elapsed = time.perf_counter() - self._started - self.own_seconds
        return max(_ALWAYS_ALLOWED, _SHARE * max(elapsed, self.expected))

    @property
    def left(self) -> float:
        """`spent` is estimated, and partly ahead of time. On a slow machine the clock counts."""
        return self._allowed - max(self.spent, self._worked)

    @property
    def is_overdrawn(self) -> bool:
        return self._worked > self._allowed

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Keeps the check's own time apart from the program's."""
        self._device.synchronize()
        started, worked = time.perf_counter(), time.thread_time()
        try:
            with np.errstate(all="ignore"):
                yield
        finally:
            self.own_seconds += time.perf_counter() - started
            self._worked += time.thread_time() - worked
