"""
`samebits run --mpi` on two ranks of one thread, beside one process of two threads.

    python -m benchmarks.mpi [--qubits 28] [--format q30] [--optimize 0] [--circuit QFT ...]

Both give a digest and 100,000 shots, which must agree. The bound on time holds for the simulation
alone, and for the whole command.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.command import ghz_file
from benchmarks.workloads import WORKLOADS, to_circuit
from samebits.ir.formats import FORMATS

SLOWEST = 1.5
# In a virtual machine, first touching a state's pages can take a second more in one run than the
# next. So short runs take turns a few times, and the best of each counts.
MOST_ROUNDS, ENOUGH_SECONDS = 3, 25
# Runs the command, and then writes its peak to a file of its own in the folder that comes first.
MEASURED = """
import atexit, os, pathlib, resource, sys
from samebits.cli import main
path = pathlib.Path(sys.argv.pop(1), str(os.getpid()))
atexit.register(lambda: path.write_text(str(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)))
main()
"""


def launcher(ranks: int) -> list[str]:
    """The mpiexec beside this Python belongs to the MPI that mpi4py finds first."""
    found = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    if found is None:
        sys.exit("there is no mpiexec: install the extra mpi")
    return [found, "-n", str(ranks)]


def run(ranks: int, threads: int, *arguments: str) -> tuple[dict[str, Any], float, int]:
    """The report, the command's seconds, and the highest peak of a rank in bytes."""
    with tempfile.TemporaryDirectory() as peaks:
        command = [sys.executable, "-c", MEASURED, peaks, "run", *arguments, "--json"]
        command = [*launcher(ranks), *command, "--mpi"] if ranks > 1 else command
        started, environment = time.perf_counter(), os.environ | {"SAMEBITS_THREADS": str(threads)}
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=environment).stdout
        seconds = time.perf_counter() - started
        found = [int(path.read_text()) for path in Path(peaks).iterdir()]
    assert len(found) == ranks
    return json.loads(output), seconds, max(found) * (1 if sys.platform == "darwin" else 1024)


def compare(name: str, qubits: int, options: list[str], allowed: float) -> bool:
    times: list[tuple[float, ...]] = []
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "circuit.qasm")
        path.write_text(to_circuit(WORKLOADS[name](qubits), qubits).to_qasm())
        while len(times) < MOST_ROUNDS and time.perf_counter() - started < ENOUGH_SECONDS:
            one, one_seconds, _ = run(1, 2, str(path), *options)
            two, two_seconds, highest = run(2, 1, str(path), *options)
            assert (one["digest"], one["counts"]) == (two["digest"], two["counts"])
            times.append((two["seconds"], one["seconds"], two_seconds, one_seconds))
            peak = max(peak, highest)
    best = [min(column) for column in zip(*times)]
    pairs = {"simulation": best[:2], "command": best[2:]}
    parts = [f"{what} {a:.2f} s against {b:.2f} ({a / b:.2f})" for what, (a, b) in pairs.items()]
    print(f"{name}: {', '.join(parts)}, peak {peak / 1e6:.0f} MB", flush=True)
    return all(a <= SLOWEST * b for a, b in pairs.values()) and peak <= allowed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qubits", type=int, default=28)
    parser.add_argument("--format", choices=FORMATS, default="q30")
    parser.add_argument("--optimize", default="0")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--circuit", choices=WORKLOADS, nargs="+", default=list(WORKLOADS))
    parser.add_argument("--warm", action="store_true", help="the kernels are in the cache already")
    chosen = parser.parse_args()
    options = ["--format", chosen.format, "--optimize", chosen.optimize]
    options += ["--device", chosen.device, "--shots", "100000"]
    allowed = 1.25 * (FORMATS[chosen.format].itemsize << chosen.qubits) + 300e6
    if not chosen.warm:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "circuit.qasm")
            path.write_text(ghz_file(chosen.qubits) + "\nh q;")
            for ranks in (1, 2):
                run(ranks, 2 // ranks, str(path), *options)
    print(f"bounds: {SLOWEST} times as long, and {allowed / 1e6:.0f} MB for a rank", flush=True)
    results = [compare(name, chosen.qubits, options, allowed) for name in chosen.circuit]
    sys.exit(0 if all(results) else "a bound failed")


if __name__ == "__main__":
    main()
