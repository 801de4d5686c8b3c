"""
What the spot check adds to a program's first run, and to later ones.

    python -m benchmarks.checks [--device cuda]

The binaries are in the cache already, so that compiling hides nothing. The small program that
computes gate matrices serves all circuits of a like size, so another circuit has checked that.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import samebits as sb
from benchmarks.workloads import WORKLOADS, to_circuit
from samebits.frontend import memo
from samebits.runtime import cache

# Given a level, it makes the program anew, and returns a function that runs it.
Work = Callable[[str], Callable[[], sb.Array]]
MOST_SECONDS, MOST_SHARE = 0.05, 0.1


def circuits(device: str) -> Iterator[tuple[str, Work]]:
    qubits = 24 if device == "cpu" else 30
    for (name, workload), format in zip(WORKLOADS.items(), ("c64", "q30", "c128")):
        circuit = to_circuit(workload(qubits), qubits)
        sb.simulate(to_circuit(workload(qubits), qubits).x(0), format, device)

        def work(level: str, circuit: sb.Circuit = circuit, format: str = format) -> Any:
            memo._slot.cache_clear()
            return lambda: sb.simulate(circuit, format, device, check=level).words

        yield f"{name}, {qubits} qubits in {format}", work


def arrays(device: str) -> Iterator[tuple[str, Work]]:
    random = np.random.default_rng(0)
    large, square, small = (
        sb.asarray(random.random((n, n), np.float32), device=device) for n in (4096, 1024, 16)
    )
    for name, function, x in (
        ("softmax, 4096 by 4096", lambda x: sb.softmax(x, axis=1), large),
        ("sum, 4096 by 4096", lambda x: x.sum(), large),
        ("matmul, 1024 by 1024", lambda x: x @ x, square),
        ("tanh of a matmul, 16 by 16", lambda x: np.tanh(x @ x), small),
    ):

        def work(level: str, function: Any = function, x: sb.Array = x) -> Any:
            compiled = sb.compile(function, device=device, check=level)
            return lambda: compiled(x)

        yield name, work


def timed(run: Callable[[], sb.Array]) -> tuple[float, sb.Evidence]:
    started = time.perf_counter()
    sb.eval(result := run())
    return time.perf_counter() - started, result.evidence


def records() -> set[Path]:
    return set(cache.folder().glob("*.record"))


def measure(name: str, work: Work, repeats: int) -> bool:
    others = records()
    assert len({sb.digest(work(level)().reshape(-1)[::1001]) for level in ("probe", "spot")}) == 1
    first: dict[str, list[float]] = {"probe": [], "spot": []}
    runs = {}
    for _ in range(repeats):
        for level in first:
            for record in records() - others:
                record.unlink()
            runs[level] = work(level)
            seconds, evidence = timed(runs[level])
            first[level].append(seconds)
    # These come last, as a circuit that comes again starts compilers in the background.
    later: dict[str, list[float]] = {"probe": [], "spot": []}
    for _ in range(repeats):
        for level, run in runs.items():
            later[level].append(timed(run)[0])
    plain, checked = (min(times) for times in first.values())
    coverage = {key: value for key, value in evidence.coverage.items() if key != "probe"}
    bound = max(MOST_SECONDS, MOST_SHARE * plain)
    print(
        f"{name:32} first {plain * 1e3:6.0f} ms, {(checked - plain) * 1e3:+5.0f} with spot "
        f"(bound {bound * 1e3:.0f})  later {min(later['probe']) * 1e3:.2f} ms, "
        f"{min(later['spot']) * 1e3:.2f} with spot\n{'':32} {coverage}"
    )
    return checked - plain <= bound and coverage["words"] > 0 and not coverage["cited"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", choices=["circuits", "arrays"])
    args = parser.parse_args()
    for record in records():
        record.unlink()
    groups = [group for group in (circuits, arrays) if args.only in (None, group.__name__)]
    held = [measure(*work, args.repeats) for group in groups for work in group(args.device)]
    sys.exit(0 if all(held) else "a bound or a check failed")


if __name__ == "__main__":
    main()
