"""
`samebits run` as a whole process: its time on long files, and its peak memory on a wide one.

    python -m benchmarks.command
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

HEAD = 'OPENQASM 2.0;\ninclude "qelib1.inc";\nqreg q[{}];\n'


def long_file(gates: int) -> str:
    rng, lines = random.Random(0), [HEAD.format(10)]
    for _ in range(gates):
        a, b = rng.sample(range(10), 2)
        angles = [rng.uniform(-3, 3) for _ in range(3)]
        calls = (f"h q[{a}];", f"cx q[{a}],q[{b}];", f"rz({angles[0]}) q[{a}];")
        lines.append(rng.choice((*calls, f"u3({','.join(map(str, angles))}) q[{a}];")))
    return "\n".join(lines)


def ghz_file(qubits: int) -> str:
    chain = (f"cx q[{qubit}],q[{qubit + 1}];" for qubit in range(qubits - 1))
    return "\n".join([HEAD.format(qubits), "h q[0];", *chain])


def run(text: str, *options: str) -> tuple[dict[str, Any], float, int]:
    """The report, the seconds and the peak bytes of a second run, which finds the cache warm."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "circuit.qasm")
        path.write_text(text)
        command = [sys.executable, "-m", "samebits", "run", str(path), "--json", *options]
        first = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            report = json.load(process.stdout)
            peak = os.wait4(process.pid, 0)[2].ru_maxrss * 1024
        assert report["digest"] == first["digest"]
        return report, time.perf_counter() - started, peak


def main() -> None:
    (_, short, _), (_, long, _) = (run(long_file(gates)) for gates in (100_000, 1_000_000))
    print(f"100,000 gates on 10 qubits: {short:.2f} s (bound 3)")
    print(f"1,000,000 gates: {long:.2f} s, or {long / short:.1f} times as long (bound 12)")

    report, _, peak = run(ghz_file(28), "--device", "cpu", "--shots", "100000")
    allowed = 1.15 * (8 << 28) + 300e6
    print(f"28 qubits with digest and shots: peak {peak / 1e6:.0f} MB (bound {allowed / 1e6:.0f})")
    assert set(report["counts"]) == {"0" * 28, "1" * 28}
    sys.exit(0 if short <= 3 and long <= 12 * short and peak <= allowed else "a bound failed")


if __name__ == "__main__":
    main()
