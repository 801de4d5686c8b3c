"""
The three circuits against their bounds: on `cpu` beside qsim, or on a card in milliseconds.

    python -m benchmarks.circuits [--device cuda]
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import samebits as sb
from benchmarks import peers
from benchmarks.workloads import WORKLOADS, Gates, to_circuit
from samebits.runtime.machine import processors

# Our time over qsim's at its best fusion, at 24 qubits.
CPU_BOUNDS = {"q30": (0.5, 2.8, 1.3), "c64": (0.25, 1.1, 0.7)}
# Milliseconds on an H100, at 30 qubits.
CARD_BOUNDS = {"q30": (300, 750, 550)}
# The distance between two states that only rounding separates.
TOLERANCE = 1e-3


def timed(run: Callable[[], Any]) -> float:
    started = time.perf_counter()
    result = run()
    if isinstance(result, sb.State):
        sb.eval(result.words)
    return time.perf_counter() - started


def best_times(runs: dict[Any, Callable[[], Any]], repeats: int) -> dict[Any, float]:
    """The runs take turns, so that a noisy moment hits all alike."""
    rounds = [{name: timed(run) for name, run in runs.items()} for _ in range(repeats)]
    return {name: min(times[name] for times in rounds) for name in runs}


def on_cpu(name: str, column: int, gates: Gates, repeats: int) -> Iterator[bool]:
    circuit = to_circuit(gates, 24)
    ours = {fmt: partial(sb.simulate, circuit, fmt, "cpu") for fmt in CPU_BOUNDS}
    theirs = {size: peers.qsim(gates, 24, size, processors()) for size in (2, 3, 4)}
    first = {fmt: timed(run) for fmt, run in ours.items()}
    times = best_times({**ours, **theirs}, repeats)
    fusion = min(theirs, key=times.__getitem__)
    expected = theirs[fusion]()
    for fmt, run in ours.items():
        distance = np.linalg.norm(np.asarray(run().amplitudes) - expected)
        ratio, bound = times[fmt] / times[fusion], CPU_BOUNDS[fmt][column]
        print(
            f"{name:6}{fmt:5}{times[fmt]:6.3f} s  qsim {times[fusion]:.3f} s (fusion {fusion})  "
            f"ratio {ratio:.2f} (bound {bound})  first run {first[fmt]:.2f} s  "
            f"distance {distance:.1e}"
        )
        yield bool(ratio <= bound and distance < TOLERANCE)


def on_card(device: str, name: str, column: int, gates: Gates, repeats: int) -> Iterator[bool]:
    """The formats check each other at full size, and the interpreter checks each at 16 qubits."""
    circuit, small = to_circuit(gates, 30), to_circuit(WORKLOADS[name](16), 16)
    heads = {}
    for fmt in ("c128", "c64", "q30"):
        run = partial(sb.simulate, circuit, fmt, device)
        first, best = timed(run), best_times({fmt: run}, repeats)[fmt]
        heads[fmt] = np.asarray(sb.State(run().words[:: 1 << 10]).amplitudes)
        distance = np.linalg.norm(heads[fmt] - heads["c128"]) / np.linalg.norm(heads["c128"])
        exact = len({sb.simulate(small, fmt, on).digest() for on in (device, "interpreter")}) == 1
        bound = CARD_BOUNDS[fmt][column] if fmt in CARD_BOUNDS else None
        print(
            f"{name:6}{fmt:5}{best * 1e3:6.0f} ms (bound {bound})  first run {first:.2f} s  "
            f"distance {distance:.1e}  exact at 16 qubits: {exact}"
        )
        yield bool(exact and distance < 10 * TOLERANCE and (bound is None or best * 1e3 <= bound))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print(*(f"{d.name}: {d.detail}" for d in sb.devices() if d.name == args.device))
    held: list[bool] = []
    for column, (name, workload) in enumerate(WORKLOADS.items()):
        if args.device == "cpu":
            held += on_cpu(name, column, workload(24), args.repeats)
        else:
            held += on_card(args.device, name, column, workload(30), args.repeats)
    sys.exit(0 if all(held) else "a bound or a check failed")


if __name__ == "__main__":
    main()
