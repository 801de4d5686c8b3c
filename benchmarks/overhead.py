"""
What Python adds: a cached compiled call, recording an op, and the growth of time with a graph.

    python -m benchmarks.overhead
"""

import gc
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

import samebits as sb

CALL_BOUND = 30.0
RECORD_BOUND = 10.0
# Ten times the ops may take this many times as long.
GROWTH_BOUND = 13.0
A, B = np.linspace(1, 2, 16, dtype=np.float32), np.linspace(0.5, 0.9, 16, dtype=np.float32)


def microseconds(action: Callable[[], Any]) -> float:
    """The least of many short runs, with the garbage collector on."""
    return min(timeit.repeat(action, gc.enable, number=50, repeat=1000)) / 50 * 1e6


def check(result: Any, expected: np.ndarray) -> None:
    if np.asarray(result).tobytes() != expected.tobytes():
        sys.exit("a result is wrong")


def calls() -> dict[str, float]:
    function = sb.compile(lambda a, b: a * b + a, device="cpu")
    times = {}
    for name, (a, b) in {"sb arrays": map(sb.asarray, (A, B)), "NumPy arrays": (A, B)}.items():
        check(function(a, b), A * B + A)
        times[name] = microseconds(lambda: function(a, b))  # noqa: B023
    return times


def recordings() -> dict[str, float]:
    a, b = sb.asarray(A), sb.asarray(B)
    check(a * b, A * B)
    check(a + 1.5, A + 1.5)
    return {"a * b": microseconds(lambda: a * b), "a + 1.5": microseconds(lambda: a + 1.5)}


def chain(x: Any, factor: Any, ops: int) -> Any:
    for _ in range(ops // 2):
        x = x * factor + 0.25
    return x


def chain_seconds(run: Callable[[int], Any], ops: int, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        gc.collect()
        started = time.perf_counter()
        result = np.asarray(run(ops))
        times.append(time.perf_counter() - started)
        check(result, chain(A, B, ops))
    return min(times)


def lazily(ops: int) -> Any:
    return chain(sb.asarray(A, device="cpu"), sb.asarray(B), ops)


def first_call(ops: int) -> Any:
    return sb.compile(lambda x, factor: chain(x, factor, ops), device="cpu")(A, B)


def main() -> None:
    missed = []

    def report(what: str, value: float, unit: str, bound: float) -> None:
        print(f"{what}: {value:.1f} {unit} (bound {bound:g})")
        missed.extend([what] * (value >= bound))

    for name, value in calls().items():
        report(f"a cached compiled call on {name}", value, "µs", CALL_BOUND)
    for name, value in recordings().items():
        report(f"recording {name}", value, "µs", RECORD_BOUND)
    # The least time is that of a run which finds its binaries in the cache.
    for name, run, repeats in (
        ("recording and evaluating", lazily, 10),
        ("tracing, lowering and calling", first_call, 4),
    ):
        short, long = (chain_seconds(run, ops, repeats) for ops in (1_000, 10_000))
        what = f"{name} 1,000 ops takes {short * 1e3:.0f} ms, and 10,000 take {long * 1e3:.0f} ms"
        report(what, long / short, "times as long", GROWTH_BOUND)
    sys.exit(f"missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
