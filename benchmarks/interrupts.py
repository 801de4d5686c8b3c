"""
How soon a process has ended after Ctrl-C, at each stage of the work.

    python -m benchmarks.interrupts [--device D] [STAGE ...]

Each stage runs in a process of its own, which is sent SIGINT once it is inside the function that
the stage names. The signal goes to that process alone, so it must stop its compilers by itself.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

BOUND = 1.0
_WATCHED = """
import os, signal, sys, threading, time
signal.signal(signal.SIGINT, signal.default_int_handler)

def watch():
    while True:
        for frame in sys._current_frames().values():
            while frame:
                if frame.f_code.co_name in {inside!r}.split():
                    return os.write(1, b"inside\\n")
                frame = frame.f_back
        time.sleep(0.005)

import numpy as np, samebits as sb
from samebits.cli import main
start = threading.Thread(target=watch, daemon=True).start
"""


class Stage(NamedTuple):
    """`work` is Python, or a circuit and options for `samebits run`."""

    inside: str
    work: str
    options: str | None = None
    wait: float = 0.3
    is_cold: bool = False


def _layers(qubits: int, count: int) -> str:
    layer = f"for int k in [0:{qubits - 2}] {{ ry(0.3) q[k]; cx q[k], q[k + 1]; }}"
    return f"qubit[{qubits}] q; h q; for int i in [1:{count}] {{ {layer} }}"


_ROW = "x = sb.asarray(np.random.default_rng(0).random(1 << 26, np.float32))"
_BIG = "x = sb.asarray(np.ones((12288, 12288), np.float32))"
STAGES = {
    "reading": Stage("read_text", "qubit[9] q;" + "rx(sin(0.1) + 2) q[1];\n" * 400_000, ""),
    "lowering": Stage("lower_semantic", _layers(20, 6000), "--optimize 0", 0.05),
    "compiling": Stage("run_process _compile_or_cancel", _layers(20, 1), "", 0.2, is_cold=True),
    "sweep": Stage("run_sweeps", _layers(28, 40), "--check probe", 3),
    "checks": Stage("_compare_whole", _layers(22, 40), "--check full", 1),
    "sampling": Stage("count_outcomes", _layers(20, 1), "--shots 900000000", 2),
    "digest": Stage("digest", "x = sb.zeros(1 << 28) + 1; sb.eval(x)\nwhile 1: sb.digest(x)"),
    "matmul": Stage("_timed", f"{_BIG}\nwhile 1: sb.eval(x @ x)", wait=2),
    "sort": Stage("_timed", f"{_ROW}\nwhile 1: sb.eval(sb.sort(x))", wait=2),
    "in place": Stage(
        "run_sweeps",
        f"c = sb.Circuit.from_qasm({_layers(26, 40)!r})\n"
        "sb.eval(sb.simulate(c, initial=sb.zeros((1 << 26, 2), sb.int32) + 999).words)",
        wait=2,
    ),
    "background": Stage(
        "run_process _compile_or_cancel",
        "os.environ['SAMEBITS_DEVICE'] = 'auto'\n"
        "f = sb.compile(lambda x: sb.tanh(x) ** x)\nwhile 1: f(np.ones(9))",
        wait=0.1,
        is_cold=True,
    ),
}


def _is_alive(group: int) -> bool:
    listed = subprocess.run(["ps", "-A", "-o", "pgid=,stat="], capture_output=True, text=True)
    rows = (line.split() for line in listed.stdout.splitlines())
    return any(int(number) == group and state[0] != "Z" for number, state in rows)


def measure(stage: Stage, device: str, folder: Path) -> tuple[float, list[str]]:
    """The seconds until the process had ended, and what was wrong with its end."""
    script, arguments = _WATCHED.format(inside=stage.inside) + "start()\n", []
    if stage.options is None:
        script += stage.work
    else:
        (folder / "circuit.qasm").write_text(stage.work)
        script += "main()"
        arguments = ["run", str(folder / "circuit.qasm"), *stage.options.split()]
    environment = os.environ | {"SAMEBITS_DEVICE": device}
    if stage.is_cold:
        environment["SAMEBITS_CACHE"] = str(folder / "cache")
    command, pipe = [sys.executable, "-c", script, *arguments], subprocess.PIPE
    with subprocess.Popen(
        command, stdout=pipe, stderr=pipe, env=environment, process_group=0
    ) as job:
        try:
            assert job.stdout is not None
            was_reached = job.stdout.readline() == b"inside\n"
            time.sleep(stage.wait)
            job.send_signal(signal.SIGINT)
            started = time.perf_counter()
            log = job.communicate(timeout=30)[1].decode()
            seconds = time.perf_counter() - started
        finally:
            job.kill()
    # Python itself ends an interrupted script with one traceback.
    is_script = stage.options is None
    faults = {
        "the stage was not reached": not was_reached,
        f"status {job.returncode}": job.returncode != (-signal.SIGINT if is_script else 130),
        f"it printed {log[-300:]!r}": not log.endswith("KeyboardInterrupt\n") if is_script else log,
        "a process was left": _is_alive(job.pid),
        f"over {BOUND} s": seconds > BOUND,
    }
    return seconds, [fault for fault, is_found in faults.items() if is_found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=", ".join(STAGES))
    parser.add_argument("--device", default="cpu")
    options, has_failed = parser.parse_args(), False
    for name in options.stages or STAGES:
        with tempfile.TemporaryDirectory() as folder:
            seconds, faults = measure(STAGES[name], options.device, Path(folder))
        print(f"{name:12}{seconds:5.2f} s  {'; '.join(faults)}", flush=True)
        has_failed |= bool(faults)
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
