"""
Circuits on an NVIDIA card against their bounds, beside cuStateVec.

    python -m benchmarks.card [table] [shots] [widths] [--json FILE]

Where cuStateVec cannot be loaded, its times are those recorded on an H100.
"""

import argparse
import contextlib
import json
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import samebits as sb
from benchmarks import custatevec
from benchmarks.workloads import WORKLOADS, Gates, to_circuit
from samebits.runtime import takeover
from samebits.runtime.devices import open_device

Row = dict[str, Any]

QUBITS = 30
# For each format and recipe: the peer's format, and the most that our time may be over the peer's.
BOUNDS = {
    ("c128", 1): ("c128", (1.0, 1.0, 1.0)),
    ("c64", 1): ("c64", (0.33, 0.33, 0.33)),
    ("q30", 0): ("c64", (0.85, 1.8, 1.0)),
}
# Seconds, of cuStateVec 1.16 on an H100 80GB HBM3.
RECORDED = {"c64": (0.152, 0.182, 0.240), "c128": (0.236, 0.226, 0.351)}
# The root mean square error of an amplitude, as a share of an average amplitude.
TOLERANCES = {"c128": 1e-12, "c64": 1e-4, "q30": 1e-2}
COMPARED = 1 << 12
SHOTS, SHOTS_BOUND = 10**6, 0.1
WIDTHS = (20, 22, 24, 26, 28, 30, 32, 33)


class Card:
    def __init__(self, device: str, repeats: int):
        self.name, self.device, self.repeats = device, open_device(device), repeats

    def timed(self, run: Callable[[], Any]) -> float:
        self.device.synchronize()
        started = time.perf_counter()
        run()
        self.device.synchronize()
        return time.perf_counter() - started

    def best(self, run: Callable[[], Any]) -> float:
        return min(self.timed(run) for _ in range(self.repeats))

    def peer(self, gates: Gates, qubits: int, format: str) -> tuple[float, Any]:
        """Its time, without clearing its state, and its first amplitudes."""
        # Asking for too much makes our driver give back the memory that it keeps for reuse.
        with contextlib.suppress(sb.TooLargeError):
            self.device.allocate(1 << 44)
        with contextlib.closing(custatevec.Simulator(gates, qubits, format)) as simulator:
            times = []
            for _ in range(self.repeats):
                simulator.reset()
                times.append(self.timed(simulator.run))
            return min(times), simulator.first_amplitudes(COMPARED)

    def ours(self, gates: Gates, qubits: int, format: str, optimize: int) -> tuple[Row, Any]:
        """Warm runs have their specialised kernels, and must give the first run's words."""
        circuit, index = to_circuit(gates, qubits), custatevec.places(gates, COMPARED)
        run = partial(sb.simulate, circuit, format, self.name, optimize=optimize)
        spread = np.append(index, np.random.default_rng(0).integers(1 << qubits, size=1 << 16))
        states: list[sb.State] = []

        def kept(context: Any) -> tuple[float, Any]:
            with context:
                seconds = self.timed(lambda: states.append(run()))
            # A check of this small gather would bring the whole state to the host.
            with sb.checking("probe"):
                return seconds, np.asarray(states.pop().words[spread])

        first, words = kept(contextlib.nullcontext())
        second = self.timed(run) if qubits <= QUBITS else None
        specialising, later = kept(takeover.at_once())
        row = {"qubits": qubits, "format": format, "optimize": optimize, "seconds": self.best(run)}
        row |= {"first": first, "second": second, "specialising": specialising}
        row["same_words"] = words.tobytes() == later.tobytes()
        return row, words[:COMPARED] @ [1, 1j] / (2**30 if format == "q30" else 1)


def _error(found: Any, expected: Any, qubits: int) -> float:
    return float(np.sqrt(np.mean(abs(found - expected) ** 2) * 2.0**qubits))


def table(card: Card) -> Iterator[Row]:
    for column, (name, workload) in enumerate(WORKLOADS.items()):
        gates, expected = workload(QUBITS), None
        peers = {format: times[column] for format, times in RECORDED.items()}
        for format in peers if custatevec.library() else ():
            peers[format], expected = card.peer(gates, QUBITS, format)
        for (format, optimize), (theirs, bounds) in BOUNDS.items():
            row, found = card.ours(gates, QUBITS, format, optimize)
            expected = found if expected is None else expected
            ratio, error = row["seconds"] / peers[theirs], _error(found, expected, QUBITS)
            holds = ratio <= bounds[column] and error < TOLERANCES[format] and row["same_words"]
            row |= {"peer": peers[theirs], "ratio": ratio, "bound": bounds[column], "error": error}
            yield {"circuit": name, **row, "holds": holds}


def shots(card: Card) -> Iterator[Row]:
    """The share of shots in which a qubit is 1 must agree with its expectation."""
    circuit = to_circuit(WORKLOADS["QFT"](QUBITS), QUBITS)
    for format, optimize in (("c64", 1), ("q30", 0)):
        state = sb.simulate(circuit, format, card.name, optimize=optimize)

        def draw(state: sb.State = state) -> Any:
            return np.asarray(state.sample(SHOTS, seed=1))

        first, seconds = card.timed(draw), card.best(draw)
        drawn = 1 - 2 * float(np.mean(draw() >> QUBITS - 1))
        error = abs(drawn - float(state.expectation(f"Z{QUBITS - 1}")))
        row = {"qubits": QUBITS, "format": format, "shots": SHOTS, "seconds": seconds}
        holds = seconds < SHOTS_BOUND and error < 5 / SHOTS**0.5
        yield row | {"first": first, "bound": SHOTS_BOUND, "error": error, "holds": holds}


def widths(card: Card) -> Iterator[Row]:
    """The brick circuit, up to what an 80 GB card holds. With no peer, q30 is held to c64."""
    for qubits in WIDTHS:
        gates = WORKLOADS["Brick"](qubits)
        peer, expected = card.peer(gates, qubits, "c64") if custatevec.library() else (None, None)
        for format, optimize in (("c64", 1), ("q30", 0)):
            row, found = card.ours(gates, qubits, format, optimize)
            expected = found if expected is None else expected
            error = _error(found, expected, qubits)
            holds = error < TOLERANCES[format] and row["same_words"]
            yield {"circuit": "Brick", **row, "peer": peer, "error": error, "holds": holds}


def main() -> None:
    parts = {"table": table, "shots": shots, "widths": widths}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*parts], help="all, if none is named")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", type=Path, help="writes every row here")
    args = parser.parse_args()
    if unknown := {*args.parts} - {*parts}:
        parser.error(f"there is no part {unknown.pop()}")
    card, rows = Card(args.device, args.repeats), []
    peer = "timed in this run" if custatevec.library() else "NOT LOADED, so its times are recorded"
    print(f"{card.device.description}. Times are in seconds. cuStateVec: {peer}")
    for part in args.parts:
        for row in parts[part](card):
            rows.append({"part": part, **row})
            print(*(f"{k}={f'{v:.3g}' if isinstance(v, float) else v}" for k, v in row.items()))
            if args.json:
                report = {"version": 1, "device": card.device.description, "peer": peer}
                args.json.write_text(json.dumps(report | {"rows": rows}, indent=1))
    sys.exit(0 if all(row["holds"] for row in rows) else "a bound or a check failed")


if __name__ == "__main__":
    main()
