"""
What Python adds: a cached compiled call, recording an op, and the growth of time with a graph.

    python -m benchmarks.overhead

Some calls record several ops, as a matrix product does with the views around it. The bound is on
the time for each op, and the whole call's time is shown too. Constants do not count as ops.
"""

import gc
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

import samebits as sb
from samebits.frontend.graph import count_uses

CALL_BOUND = 30.0
RECORD_BOUND = 10.0
# Ten times the ops may take this many times as long.
GROWTH_BOUND = 13.0
A, B = np.linspace(1, 2, 16, dtype=np.float32), np.linspace(0.5, 0.9, 16, dtype=np.float32)
# Sums and products of these are exact, so NumPy's results have the same bits.
OPERANDS = {
    "a": np.arange(1, 17, dtype=np.float32) ** 2,
    "b": np.full(16, 2, np.float32),
    "z": np.zeros(16, np.float32),
    "i": np.arange(16),
    "c": np.arange(16) % 3 == 0,
    "m": np.arange(16, dtype=np.float32).reshape(4, 4),
    "r": np.arange(4, dtype=np.float32),
}
# `v` is a view, the transpose of `m`.
RECORDED = """
    a + b; a - b; a * b; a / b; a % b; a + 1.5; 2 * a; 1 / a; i + 1; i // 3; i & i; -a; abs(a)
    m + r; a * i; i * 0.5
    a < b; a >= b; a == b; a > 0; a != 1.5; i < i; i >= 3
    a ** 2; a ** 3; a ** 0.5; a ** b; i ** 2; 2 ** b
    sb.exp(z); np.exp(z); sb.sqrt(a); np.sqrt(a); sb.tanh(z); np.sin(z); np.floor(a); np.square(a)
    np.maximum(a, 0); np.add(a, b)
    a[3]; a[-1]; a[2:9]; a[::2]; m[1]; m[1, 2]; m[:, 1]; m[1:, :2]; a[:, None]; m[..., 0]; v[1:]
    a.reshape(4, 4); m.reshape(-1); np.reshape(a, (2, 8)); m.T; m.transpose(1, 0); np.transpose(m)
    a.sum(); sb.sum(a); np.sum(a); m.sum(); m.sum(axis=1); np.sum(m, axis=0, keepdims=True); a.max()
    m @ m; m @ r; np.matmul(m, m); np.dot(r, r)
    sb.where(c, a, b); np.where(c, a, 0); a.astype(np.int32); a.astype(sb.float64)
"""


def microseconds(action: Callable[[], Any], repeats: int = 1000) -> float:
    """The least of many short runs, with the garbage collector on."""
    return min(timeit.repeat(action, gc.enable, number=50, repeat=repeats)) / 50 * 1e6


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


def recordings() -> dict[str, tuple[float, int]]:
    """The time of each call, and the number of ops that it records."""
    plain = {**OPERANDS, "v": OPERANDS["m"].T, "np": np, "sb": np}
    ours = {name: sb.asarray(data, device="interpreter") for name, data in OPERANDS.items()}
    ours |= {"v": ours["m"].T, "np": np, "sb": sb}
    times = {}
    for text in filter(None, map(str.strip, RECORDED.replace("\n", ";").split(";"))):
        action = eval(f"lambda: {text}", ours)
        ops = sum(bool(node.inputs) for node in count_uses([action().node]))
        check(action(), eval(text, plain))
        times[text] = microseconds(action, 100), ops
    return times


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
    for name, (value, ops) in recordings().items():
        several = f", which is {ops} ops in {value:.1f} µs, for each" if ops > 1 else ""
        report(f"recording {name}{several}", value / ops, "µs", RECORD_BOUND)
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
