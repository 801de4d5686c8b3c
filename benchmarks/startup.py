"""
The time of `import samebits` in a new process, beside that of NumPy, which it includes.

    python -m benchmarks.startup
"""

import statistics
import subprocess
import sys

BOUND = 0.4
_SCRIPT = "import time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"


def import_seconds(module: str) -> float:
    """The median of nine runs, after one that writes the bytecode."""
    command = [sys.executable, "-c", _SCRIPT.format(module)]
    return statistics.median([float(subprocess.check_output(command)) for _ in range(10)][1:])


def main() -> None:
    ours, numpy = import_seconds("samebits"), import_seconds("numpy")
    print(f"import samebits: {ours:.3f} s (bound {BOUND}); import numpy alone: {numpy:.3f} s")
    sys.exit(0 if ours < BOUND else "the bound failed")


if __name__ == "__main__":
    main()
