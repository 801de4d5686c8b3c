"""
Loops on `cpu`: compile time against the trip count, the cost of a trip, and a fused table walk.

    python -m benchmarks.loops
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import samebits as sb
from benchmarks.overhead import check

# A hundred million times the trips may take this many times as long to compile.
GROWTH_BOUND = 1.5
TRIPS = 10_000
READS = 128
MULTIPLIER = np.uint32(2654435761)


def seconds(action: Callable[[], Any], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return min(times)


def first_call(trips: int) -> float:
    """The loop lies in a branch that is not taken, so that the time is the compiler's alone."""

    def program(run: Any, x: Any) -> Any:
        return sb.cond(run, lambda: sb.fori_loop(0, trips, lambda i, y: y[::-1] + i, x), lambda: x)

    x = np.arange(16)
    with tempfile.TemporaryDirectory() as os.environ["SAMEBITS_CACHE"]:
        return seconds(lambda: check(sb.compile(program, device="cpu")(False, x), x), 1)


def trips() -> dict[str, float]:
    """Microseconds for one trip on 16 elements."""

    def counted(x: Any) -> Any:
        return sb.fori_loop(0, TRIPS, lambda i, y: y[::-1] + 1, x)

    def tested(x: Any) -> Any:
        return sb.while_loop(lambda y: y[0] < TRIPS, lambda y: y + 1, x)

    def fused(x: Any) -> Any:
        return sb.fori_loop(0, TRIPS, lambda i, y: y + (y < 2 * TRIPS), x)

    times, x = {}, np.arange(16)
    for name, function in {"fori_loop": counted, "while_loop": tested, "fused": fused}.items():
        run = partial(sb.compile(function, device="cpu"), x)
        check(run(), x + TRIPS)
        times[name] = seconds(run) / TRIPS * 1e6
    return times


def table_walk() -> tuple[float, float]:
    """Seconds for us and for NumPy, with 2^18 lanes and a table of 64 MiB."""
    table = np.random.default_rng(0).integers(0, 1 << 32, 1 << 24, np.uint32)
    first = np.arange(1 << 18, dtype=np.uint32)

    def step(table: Any, _: Any, state: Any) -> Any:
        mixed = state * MULTIPLIER
        return (mixed << 7 | mixed >> 25) ^ table[mixed >> 8]

    def in_numpy() -> Any:
        state = first
        for trip in range(READS):
            state = step(table, trip, state)
        return state

    ours = sb.compile(lambda t, x: sb.fori_loop(0, READS, partial(step, t), x), device="cpu")
    check(ours(table, first), in_numpy())
    return seconds(lambda: ours(table, first)), seconds(in_numpy)


def main() -> None:
    for name, micros in trips().items():
        print(f"a trip of {name}: {micros:.3f} us")
    ours, theirs = table_walk()
    print(f"table walk: {ours:.3f} s, NumPy {theirs:.3f} s")
    few, many = first_call(10), first_call(10**9)
    print(f"first call, empty cache: {few:.2f} s for 10 trips, {many:.2f} s for 10^9")
    if many > GROWTH_BOUND * few:
        sys.exit("compile time grows with the trips")


if __name__ == "__main__":
    main()
