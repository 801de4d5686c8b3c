"""
What `run --checkpoint` costs in time and memory, beside a plain run, and how soon SIGTERM stops it.

    python -m benchmarks.checkpoints [--device cuda --qubits 30 --repeats 100]

It saves in a temporary folder, so TMPDIR chooses the disk.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.workloads import brick, to_circuit

EXTRA_BYTES = 100e6


class Outcome(NamedTuple):
    """`seconds` are the process's, from the signal if it got one."""

    report: dict[str, Any]
    seconds: float
    peak: int


def run(*args: Any, stop_after: float | None = None) -> Outcome:
    command = [sys.executable, "-m", "samebits", "run", "--json", *map(str, args)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        if stop_after is not None:
            time.sleep(stop_after)
            process.terminate()
        started = time.perf_counter()
        report = json.loads(process.stdout.read() or "{}")
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == (0 if stop_after is None else 143)
    return Outcome(report, time.perf_counter() - started, usage.ru_maxrss * 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--qubits", type=int, default=26)
    parser.add_argument("--repeats", type=int, default=1, help="of the circuit's ten layers")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, qubits = Path(name), options.qubits
        (file := folder / "brick.qasm").write_text(
            to_circuit(brick(qubits) * options.repeats, qubits).to_qasm()
        )
        args = file, "--device", options.device
        plain = run(*args)
        kept = run(*args, "--checkpoint", folder / "unbroken")
        stopped = run(*args, "--checkpoint", folder / "broken", stop_after=plain.seconds / 2)
        resumed = run(*args, "--checkpoint", folder / "broken")
        (last,) = (folder / "unbroken").glob("save-*")
    assert plain.report["digest"] == kept.report["digest"] == resumed.report["digest"]
    print(f"{qubits} qubits and {plain.report['gates']} gates on {plain.report['device']}")
    position = resumed.report["coverage"]["resumed"]["position"]
    for what, (report, seconds, peak) in {
        "plain": plain,
        f"with {int(last.name[5:])} saves": kept,
        f"resumed from gate {position}": resumed,
    }.items():
        print(f"{what}: {seconds:.1f} s, {report['seconds']:.1f} s simulating, {peak / 1e6:.0f} MB")
    print(f"SIGTERM stopped it in {stopped.seconds:.1f} s")
    extra = max(kept.peak, stopped.peak, resumed.peak) - plain.peak
    print(f"extra memory: {extra / 1e6:.0f} MB (bound {EXTRA_BYTES / 1e6:.0f})")
    sys.exit(0 if extra <= EXTRA_BYTES else "the bound failed")


if __name__ == "__main__":
    main()
