"""
The worker: small jobs a second, its memory, and how long a race holds up a job.

    python -m benchmarks.worker [rate] [memory] [eviction] [race] [--device D]

Every job has a seed of its own, and new inputs where its program has any.
"""

import argparse
import json
import random
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import samebits as sb
from samebits.worker import Client

HEAD = 'OPENQASM 3;\ninclude "stdgates.inc";\n'
SMALL = (
    HEAD
    + """input float a; input float b; qubit[5] q; bit[5] c;
h q[0]; ry(a) q[1]; cx q[0], q[1]; cx q[1], q[2]; rz(a / 2 - b) q[2]; h q[2];
rx(b) q[3]; cx q[3], q[4]; cx q[2], q[3]; t q[0]; c = measure q;"""
)
SHOTS, CHECKED = 100, 250
LEAST_RATE, MOST_GROWTH, LONGEST_WAIT = 1000, 2e6, 1.0


def layer(x: Any) -> Any:
    return np.tanh(x * x).sum(axis=-1)


def inputs_of(number: int) -> dict[str, float]:
    return {"a": number * 1e-3, "b": 1 / (1 + number)}


def require_right(number: int, answer: dict[str, Any]) -> None:
    """All are looked at, and some are computed again by the interpreter."""
    assert answer["seed"] == number and sum(answer["counts"].values()) == SHOTS, answer
    if number % CHECKED == 0:
        circuit = sb.Circuit.from_qasm(SMALL, inputs_of(number))
        assert answer["digest"] == sb.simulate(circuit, device="interpreter").digest()
        assert answer["counts"] == sb.sample(circuit, SHOTS, number, device="interpreter")


def resident(process: subprocess.Popen[bytes]) -> int:
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith("VmRSS:"))


def piped(device: str, count: int, look: Callable[[int, Any], None]) -> float:
    """The seconds from the first line sent to the last answer, on a worker that is prepared."""
    command = [sys.executable, "-m", "samebits", "serve", "--device", device]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        first = {"type": "prepare", "qasm": SMALL, "inputs": inputs_of(1), "shots": SHOTS}
        process.stdin.write(json.dumps(first | {"race": 0}).encode() + b"\n")
        process.stdin.flush()
        job = {"type": "run", "program": json.loads(process.stdout.readline())["program"]}
        jobs = (
            job | {"id": k, "seed": k, "shots": SHOTS, "inputs": inputs_of(k)} for k in range(count)
        )
        lines = [json.dumps(each).encode() + b"\n" for each in jobs]

        def send() -> None:
            process.stdin.writelines(lines)
            process.stdin.flush()

        started, answers = time.perf_counter(), []
        threading.Thread(target=send).start()
        for number in range(1, count + 1):
            answers.append(process.stdout.readline())
            look(number, process)
        seconds = time.perf_counter() - started
    assert process.returncode == 0
    parsed = [json.loads(answer) for answer in answers]
    for number, answer in enumerate(parsed):
        require_right(number, answer)
    assert len({answer["digest"] for answer in parsed}) == count
    return seconds


def rate(device: str) -> Iterator[bool]:
    found = 5000 / piped(device, 5000, lambda *_: None)
    print(f"5 qubits, 10 gates, 2 inputs, 100 shots: {found:,.0f} jobs/s (bound {LEAST_RATE:,})")
    yield found >= LEAST_RATE
    with Client(device) as worker:
        program = worker.prepare(SMALL, inputs_of(1), shots=SHOTS, race=0)
        started = time.perf_counter()
        answers = [worker.run(program, inputs_of(k), shots=SHOTS, seed=k) for k in range(2000)]
        seconds = time.perf_counter() - started
    for number, answer in enumerate(answers):
        require_right(number, answer)
    print(f"one at a time, through the Python client: {len(answers) / seconds:,.0f} jobs/s")

    def with_values(number: int) -> str:
        text = SMALL
        for name, value in inputs_of(number).items():
            text = text.replace(f"input float {name};", f"float {name} = {value!r};")
        return text

    with Client(device) as worker:
        worker.run(with_values(1000), shots=SHOTS)
        started = time.perf_counter()
        futures = [worker.submit(with_values(k), shots=SHOTS, seed=k) for k in range(1000)]
        answers = [future.result() for future in futures]
        seconds = time.perf_counter() - started
    for number, answer in enumerate(answers):
        require_right(number, answer)
    print(f"each a new text, with its angles written in: {len(answers) / seconds:,.0f} jobs/s")

    rows = np.random.default_rng(0).standard_normal((5000, 8, 16), np.float32)
    with Client(device) as worker:
        program = worker.prepare(sb.pack(layer, rows[0], targets=device), [rows[0]])
        started = time.perf_counter()
        futures = [worker.submit(program, [x], inline=True) for x in rows]
        outputs = [future.result()["outputs"][0]["data"] for future in futures]
        found = len(rows) / (time.perf_counter() - started)
    assert sb.digest(np.stack(outputs)) == sb.digest(layer(sb.asarray(rows, device="interpreter")))
    print(f"a packed function of 128 floats, through the client: {found:,.0f} jobs/s")
    yield found >= LEAST_RATE


def memory(device: str) -> Iterator[bool]:
    sizes = []

    def look(done: int, process: Any) -> None:
        if done % 10_000 == 0:
            sizes.append(resident(process))

    piped(device, 100_000, look)
    print("MB after each 10,000 jobs:", *(f"{size / 1e6:.1f}" for size in sizes))
    yield max(sizes) - sizes[0] <= MOST_GROWTH


def layers(qubits: int, depth: int, seed: int) -> str:
    rng, lines = random.Random(seed), [HEAD, f"qubit[{qubits}] q;"]
    for _ in range(depth):
        lines += [f"U({rng.random()}, {rng.random()}, 1) q[{k}];" for k in range(qubits)]
        lines += ["cx q[{}], q[{}];".format(*rng.sample(range(qubits), 2)) for _ in range(qubits)]
    return "\n".join(lines)


def eviction(device: str) -> Iterator[bool]:
    sizes = []
    with Client(device, memory=16) as worker:
        for number in range(1, 201):
            worker.run(layers(6, 40, number), shots=10)
            if number % 40 == 0:
                sizes.append(resident(worker.process))
        evicted = worker.status()["evicted"]
    print(f"200 programs under 16 MiB, {evicted} evicted. MB after each 40:", end=" ")
    print(*(f"{size / 1e6:.1f}" for size in sizes))
    yield max(sizes) - sizes[0] <= 16 << 20


def race(device: str) -> Iterator[bool]:
    qubits, waits = 30 if device.startswith("cuda") else 24, {"prepare": [], "race": []}
    large = layers(qubits, 2, seed=0)
    with Client(device) as worker:
        small, done = worker.prepare(SMALL, inputs_of(1), shots=SHOTS, race=0), []
        threading.Thread(target=lambda: done.append(worker.prepare(large, race=20))).start()
        answers = []
        while not (done and done[0].raced.done()):
            number, phase, started = (
                len(answers),
                "race" if done else "prepare",
                time.perf_counter(),
            )
            answers.append(worker.run(small, inputs_of(number), shots=SHOTS, seed=number))
            waits[phase].append(time.perf_counter() - started)
            # With longer pauses the race rests less, and so takes more turns.
            time.sleep(0.002 if len(answers) % 20 else 1.1)
        raced = done[0].raced.result()
        after = worker.run(done[0])
    for number, answer in enumerate(answers):
        require_right(number, answer)
    assert after["digest"] == sb.simulate(sb.Circuit.from_qasm(large), device=device).digest()
    variants = [one for heat in raced["families"].values() for one in heat["variants"].values()]
    timed = sum(one["status"] == "timed" for one in variants)
    print(f"a race on {qubits} qubits timed {timed} variants in {raced['seconds']:.0f} s")
    for phase, times in waits.items():
        median = sorted(times)[len(times) // 2]
        print(f"  {phase}: {len(times)} jobs, median {median:.4f} s, longest {max(times):.2f} s")
    yield timed > 1 and max(waits["race"]) <= LONGEST_WAIT


def main() -> None:
    parts = {part.__name__: part for part in (rate, memory, eviction, race)}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; all by default")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    held = [ok for name in options.parts or parts for ok in parts[name](options.device)]
    sys.exit(0 if all(held) else "a bound failed")


if __name__ == "__main__":
    main()
