"""
Circuits on `cpu` against their bounds, beside qsim and Aer on the same threads.

    python -m benchmarks.circuits [qsim] [aer] [corpus] [--repeats N] [--only TEXT]

`corpus` reads QASMBench from the folder that SAMEBITS_CORPUS names.
"""

import argparse
import math
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import samebits as sb
from benchmarks import peers
from benchmarks.workloads import WORKLOADS, Gates, to_circuit
from samebits.runtime.machine import processors

QUBITS = 24
# A format, and the level of `optimize`.
Mode = tuple[str, int]
# Our time over the peer's at its best fusion, for each of the workloads.
QSIM_BOUNDS = {
    ("q30", 0): (0.35, 2.0, 1.0),
    ("c64", 0): (0.2, 0.9, 0.5),
    ("c64", 1): (0.2, 0.45, 0.35),
}
AER_BOUNDS = {("c128", 1): (1.0, 1.0, 1.0)}
# On each file of these widths, and in the geometric mean.
CORPUS_QUBITS, FILE_BOUND, MEAN_BOUND = range(20, 29), 1.0, 0.5
# The distance between two states that only rounding separates.
TOLERANCES = {"q30": 1e-3, "c64": 1e-4, "c128": 1e-11}
_COMPARED_AT_ONCE = 1 << 20
_LONG_RUN = 2.0


class Peer(NamedTuple):
    name: str
    prepare: Callable[[Gates, int, int, int], Callable[[], Any]]
    fusions: tuple[int, ...]


# Aer takes long, so it runs only at its default fusion.
QSIM, AER = Peer("qsim", peers.qsim, (2, 3, 4)), Peer("Aer", peers.aer, (5,))


class Result(NamedTuple):
    """Seconds, and the distance from the peer's state."""

    mode: Mode
    warm: float
    first: float
    peer: float
    fusion: int
    distance: float

    @property
    def ratio(self) -> float:
        return self.warm / self.peer

    @property
    def is_right(self) -> bool:
        return self.distance < TOLERANCES[self.mode[0]]


def _with_time(run: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = run()
    if isinstance(result, sb.State):
        sb.eval(result.words)
    return time.perf_counter() - started, result


def timed(run: Callable[[], Any]) -> float:
    return _with_time(run)[0]


def best_times(runs: dict[Any, Callable[[], Any]], repeats: int) -> dict[Any, float]:
    """The runs take turns, so that a noisy moment hits all alike."""
    rounds = [{name: timed(run) for name, run in runs.items()} for _ in range(repeats)]
    return {name: min(times[name] for times in rounds) for name in runs}


def _distance(state: sb.State, expected: Any) -> float:
    words, squares = np.asarray(state.words), 0.0
    unit = 2.0**-30 if words.dtype == np.int32 else 1.0
    for start in range(0, len(words), _COMPARED_AT_ONCE):
        part = slice(start, start + _COMPARED_AT_ONCE)
        ours = (words[part] * np.float64(unit)).view(np.complex128)[:, 0]
        squares += np.linalg.norm(ours - expected[part]) ** 2
    return float(squares**0.5)


def compare(
    circuit: sb.Circuit, gates: Gates, modes: list[Mode], peer: Peer, repeats: int
) -> list[Result]:
    """The peer runs once at each fusion. Unless that is long, its best then takes turns with us."""
    ours = {mode: partial(sb.simulate, circuit, mode[0], "cpu", 0, mode[1]) for mode in modes}
    theirs = {k: peer.prepare(gates, circuit.num_qubits, k, processors()) for k in peer.fusions}
    first, trials = best_times(ours, 1), {}
    for size, run in theirs.items():
        trials[size], expected = _with_time(run)
    distances = {mode: _distance(run(), expected) for mode, run in ours.items()}
    del expected
    fusion = min(trials, key=trials.__getitem__)
    again = {fusion: theirs[fusion]} if trials[fusion] < _LONG_RUN else {}
    times = best_times({**ours, **again}, repeats)
    least = min(times.get(fusion, math.inf), trials[fusion])
    return [
        Result(mode, times[mode], first[mode], least, fusion, distances[mode]) for mode in modes
    ]


def _holds(name: str, peer: Peer, result: Result, bound: float) -> bool:
    print(
        f"{name:25}{result.mode[0]:5}optimize={result.mode[1]} {result.warm:7.4f} s  "
        f"first run {result.first:.2f} s  {peer.name} {result.peer:7.4f} s (fusion {result.fusion})"
        f"  ratio {result.ratio:.3f} (bound {bound})  distance {result.distance:.1e}",
        flush=True,
    )
    return result.is_right and result.ratio <= bound


def workloads(
    peer: Peer, bounds: dict[Mode, tuple[float, float, float]], only: str, repeats: int
) -> Iterator[bool]:
    for column, (name, workload) in enumerate(WORKLOADS.items()):
        if only in name:
            gates = workload(QUBITS)
            for result in compare(to_circuit(gates, QUBITS), gates, list(bounds), peer, repeats):
                yield _holds(name, peer, result, bounds[result.mode][column])


def _unitary_files(only: str) -> Iterator[tuple[Path, sb.Circuit]]:
    """A file's name has its width."""
    folder = Path(os.environ.get("SAMEBITS_CORPUS", ""), "qasmbench")
    for file in sorted(file for n in CORPUS_QUBITS for file in folder.glob(f"*_n{n}[._]*")):
        if only in file.name and not (circuit := sb.Circuit.load(file)).is_dynamic:
            yield file, circuit


def corpus(only: str, repeats: int) -> Iterator[bool]:
    ratios = []
    for file, circuit in _unitary_files(only):
        (result,) = compare(circuit, peers.read_gates(file), [("c64", 1)], QSIM, repeats)
        ratios.append(result.ratio)
        yield _holds(file.stem, QSIM, result, FILE_BOUND)
    if not ratios:
        sys.exit("found no such files; set SAMEBITS_CORPUS to the folder that holds qasmbench/")
    mean = statistics.geometric_mean(ratios)
    print(f"geometric mean of {len(ratios)} ratios {mean:.3f} (bound {MEAN_BOUND})")
    yield mean <= MEAN_BOUND


PARTS: dict[str, Callable[[str, int], Iterator[bool]]] = {
    "qsim": partial(workloads, QSIM, QSIM_BOUNDS),
    "aer": partial(workloads, AER, AER_BOUNDS),
    "corpus": corpus,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="the circuits whose names contain this")
    args = parser.parse_args()
    if unknown := [name for name in args.parts if name not in PARTS]:
        parser.error(f"there is no part called {unknown[0]}")
    print(*(f"{d.name}: {d.detail}" for d in sb.devices() if d.name == "cpu"))
    held = [holds for name in args.parts or PARTS for holds in PARTS[name](args.only, args.repeats)]
    if not held:
        sys.exit(f"no circuit's name contains {args.only!r}")
    sys.exit(0 if all(held) else "a bound or a check failed")


if __name__ == "__main__":
    main()
