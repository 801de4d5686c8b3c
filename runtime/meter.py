"""Measures how fast a device can read, write and multiply. NumPy checks a sample of each result."""

import secrets
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from samebits.codegen import gauges
from samebits.codegen.program import Launch
from samebits.ir.errors import MismatchError, TooLargeError, TraceError, UnsupportedError
from samebits.ir.types import FLOATS, I64, U32, U64, Data, DType, unsigned_like
from samebits.ir.value import EagerBuilder, fma
from samebits.runtime import lowering
from samebits.runtime.device import Buffer, Device
from samebits.runtime.devices import device_name
from samebits.runtime.placement import fastest

TABLES = (4 << 20, 64 << 20, 1 << 30)
# Rows are numbered in 32 bits, and a streaming kernel takes whole groups.
_SMALLEST_TABLE, _LARGEST_TABLE = 1 << 20, 1 << 33
# A timing lasts at least this long, and the best of several counts.
SECONDS = 0.02
_TIMINGS = 7
_SAMPLES = 64
_WALK_STEPS, _LONE_STEPS, _ARITHMETIC_STEPS = 256, 8192, 1024


def _mix(x: Data) -> Data:
    x = x.astype(U32)
    for factor, shift in gauges.MIX:
        x = x * np.uint32(factor)
        x ^= x >> shift
    return x


def _sample(count: int) -> Data:
    return np.unique([0, count - 1, *np.random.default_rng().integers(count, size=_SAMPLES)])


def _walked(items: Data, steps: int, seed: int, shift: int, words: int, dependent: bool) -> Data:
    items, within = items.astype(U32), np.arange(words, dtype=U32)
    x, totals = _mix(items ^ seed), np.zeros(len(items), U32)
    for _ in range(steps):
        row = _mix((x >> shift)[:, None] * words + within).sum(axis=1, dtype=U32)
        totals += row
        x = x + row + items if dependent else x * gauges.STRIDE + 1
    return x if dependent else totals


def _computed(items: Data, dtype: DType, a: int, b: int) -> Data:
    x = (1 + (items[:, None] + np.arange(gauges.CHAINS)) % 1024).astype(dtype)
    if dtype in FLOATS:
        value = EagerBuilder().wrap(x)
        for _ in range(_ARITHMETIC_STEPS):
            value = fma(value, gauges.FACTOR, gauges.TERM)
        x = np.asarray(value.handle)
    else:
        for _ in range(_ARITHMETIC_STEPS):
            x = (x & 2**32 - 1) * b + x if dtype == U64 else x * a + b
    bits = unsigned_like(dtype)
    return np.asarray(x.view(bits).sum(axis=1, dtype=bits))


def _require_table_size(nbytes: int) -> None:
    if not _SMALLEST_TABLE <= nbytes <= _LARGEST_TABLE or nbytes.bit_count() != 1:
        raise TraceError(
            f"a table's size must be a power of two from 1 to {_LARGEST_TABLE >> 20} MiB, "
            f"got {nbytes >> 20}"
        )


class Meter:
    """A device with its gauges loaded. It keeps one table at a time."""

    def __init__(self, device: Device):
        target = device.target
        if target is None or not hasattr(backend := lowering.backend_for(target), "gauges"):
            hint = "cpu and cuda can be measured"
            raise UnsupportedError(f"{device.name} has no kernels to measure it with", hint=hint)
        text, self._gauges = backend.gauges(target)
        entries = [f"gauge_{name}" for name in self._gauges]
        self._kernels = device.load(lowering.build_unit(text, target), entries)
        self.device = device
        self._table = device.allocate(4)

    def _time(self, name: str, results: Buffer, scalars: Sequence[int], repeats: int = 1) -> float:
        entry, (groups, lanes, *_) = f"gauge_{name}", scalars
        if (gauge := self._gauges[name]).wraps:
            groups, repeats = groups * repeats, 1
        launch = Launch("", entry, (0, 1), (*scalars,), groups, lanes * gauge.threads)
        self.device.synchronize()
        started = time.perf_counter()
        for _ in range(repeats):
            self._kernels[entry](launch, (self._table, results))
        self.device.synchronize()
        return time.perf_counter() - started

    def _require(self, name: str, buffer: Buffer, at: Data, expected: Data) -> None:
        found = buffer.take(at.astype(I64), expected.itemsize).view(expected.dtype)
        for index, actual, wanted in zip(at, found, expected):
            if actual != wanted:
                raise MismatchError(
                    f"on {self.device.name}, the kernel that measures {name} "
                    f"gave {actual:#x}, not {wanted:#x}, at index {index}"
                )

    def _stream_scalars(self, name: str) -> tuple[int, ...]:
        lanes, _, words, steps, _ = self._gauges[name]
        return self._table.nbytes // (4 * lanes * words * steps), lanes, steps, 0, 0

    def _fill(self) -> None:
        self._time("fill", self.device.allocate(4), self._stream_scalars("fill"))

    def use_table(self, nbytes: int) -> None:
        _require_table_size(nbytes)
        self._table = self.device.allocate(4)
        self.device.require_memory(nbytes + nbytes // 8, "the table")
        self._table = self.device.allocate(nbytes)
        self._fill()

    def _best_rate(self, run: Callable[[int], float]) -> tuple[float, int]:
        """`run` times so many units of work. Gives the units a second, and the last count."""
        count = 1
        while (seconds := min(run(count), run(count))) < SECONDS:
            count *= 8 if seconds < SECONDS / 8 else 2
        return count / min(seconds, *(run(count) for _ in range(_TIMINGS))), count

    def streaming(self, name: str) -> float:
        """Bytes a second of `read` or `update`. The second counts both directions."""
        groups, lanes, steps, *_ = scalars = self._stream_scalars(name)
        results = self.device.allocate(4 * groups * lanes, zeroed=True)
        rate = self._best_rate(partial(self._time, name, results, scalars))[0] * self._table.nbytes
        if name == "update":
            at = _sample(self._table.nbytes // 4)
            self._require(name, self._table, at, _mix(at) | gauges.MARK)
            self._fill()
            return 2 * rate
        items, words = _sample(groups * lanes), self._gauges[name].words
        group, lane = np.divmod(items[:, None], lanes)
        firsts = ((group * steps + np.arange(steps)) * lanes + lane) * words
        totals = _mix(firsts[..., None] + np.arange(words)).sum(axis=(1, 2), dtype=U32)
        self._require(name, results, items, totals)
        return rate

    def _item_rate(
        self, name: str, steps: int, shift: int, answers: Callable[[Data, int], Data]
    ) -> float:
        """Steps a second, over all items. A new seed each time leaves nothing useful in a cache."""
        lanes, last = self._gauges[name].lanes, list[tuple[Buffer, int]]()

        def run(groups: int) -> float:
            results, seed = self.device.allocate(8 * groups * lanes, zeroed=True), _seed()
            last[:] = [(results, seed)]
            return self._time(name, results, (groups, lanes, steps, seed, shift))

        rate, groups = self._best_rate(run)
        ((results, seed),), items = last, _sample(groups * lanes)
        self._require(name, results, items, answers(items, seed))
        return float(rate * lanes * steps)

    def _shift(self, width: int) -> int:
        return 33 - (self._table.nbytes // width).bit_length()

    def random_reads(self, width: int, dependent: bool) -> float:
        """Reads a second, with as many walks at once as the device can use."""
        if width not in gauges.WIDTHS:
            raise TraceError(f"a read has 4, 16 or 64 bytes, got {width!r}")
        name, shift = f"{'' if dependent else 'in'}dependent_{width}", self._shift(width)

        def answers(items: Data, seed: int) -> Data:
            return _walked(items, _WALK_STEPS, seed, shift, width // 4, dependent)

        return self._item_rate(name, _WALK_STEPS, shift, answers)

    def latency(self) -> float:
        """The seconds of one read in a walk that runs alone."""
        name, shift, results = "dependent_4", self._shift(4), self.device.allocate(4, zeroed=True)
        seeds, item = [_seed() for _ in range(_TIMINGS)], np.zeros(1, I64)
        idle, busy = (
            min(self._time(name, results, (1, 1, steps, seed, shift)) for seed in seeds)
            for steps in (0, _LONE_STEPS)
        )
        self._require(name, results, item, _walked(item, _LONE_STEPS, seeds[-1], shift, 1, True))
        return max(busy - idle, 0.0) / _LONE_STEPS

    def multiply_adds(self, name: str) -> float:
        """In a second, for a name of `gauges.ARITHMETIC`."""
        dtype, term = gauges.ARITHMETIC[name], 123456790

        def answers(items: Data, seed: int) -> Data:
            return _computed(items, dtype, seed, term)

        return gauges.CHAINS * self._item_rate(name, _ARITHMETIC_STEPS, term, answers)


def _seed() -> int:
    """It is a factor too. An even one would shift all that is checked out of an int32."""
    return secrets.randbits(31) | 1


def _meter(device: str | None) -> Meter:
    return Meter(fastest(device_name(device), 0, touched=TABLES[-1]))


def read_rate(
    device: str | None, table_bytes: int = 1 << 30, width: int = 4, dependent: bool = True
) -> float:
    """Random reads a second, as `samebits bench --memory` reports them."""
    meter = _meter(device)
    meter.use_table(table_bytes)
    return meter.random_reads(width, dependent)


def _table_limits(meter: Meter, nbytes: int) -> dict[str, Any]:
    try:
        meter.use_table(nbytes)
    except TooLargeError as error:
        return {"bytes": nbytes, "skipped": error.message}
    return {
        "bytes": nbytes,
        "skipped": None,
        "bytes_per_second": {name: meter.streaming(name) for name in ("read", "update")},
        "reads_per_second": {
            kind: {str(k): meter.random_reads(k, kind == "dependent") for k in gauges.WIDTHS}
            for kind in ("dependent", "independent")
        },
        "latency_seconds": meter.latency(),
    }


def measure(device: str | None, tables: Sequence[int] = TABLES) -> dict[str, Any]:
    """What `samebits bench --memory --json` prints."""
    for nbytes in tables:
        _require_table_size(nbytes)
    meter = _meter(device)
    return {
        "device": meter.device.name,
        "description": meter.device.description,
        "provenance": meter.device.provenance,
        "tables": [_table_limits(meter, nbytes) for nbytes in tables],
        "multiply_adds_per_second": {name: meter.multiply_adds(name) for name in gauges.ARITHMETIC},
    }
