"""
The three circuits on `vulkan`, beside another device. Their whole states must have one digest.

    python -m benchmarks.vulkan [--beside cuda] [--qubits 26]
"""

import argparse
import sys
from functools import partial

import samebits as sb
from benchmarks.circuits import best_times
from benchmarks.workloads import WORKLOADS, to_circuit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", default="cuda")
    parser.add_argument("--qubits", type=int, default=26)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    names, agreed = ("vulkan", args.beside), []
    print(*(f"{d.name}: {d.detail}" for d in sb.devices() if d.name in names), sep="\n")
    for fmt in ("q30", "c64"):
        for name, workload in WORKLOADS.items():
            circuit = to_circuit(workload(args.qubits), args.qubits)
            runs = {device: partial(sb.simulate, circuit, fmt, device) for device in names}
            agreed.append(len({run().digest() for run in runs.values()}) == 1)
            ours, theirs = best_times(runs, args.repeats).values()
            print(
                f"{name:6}{fmt:5}vulkan {ours * 1e3:7.1f} ms  {args.beside} {theirs * 1e3:7.1f} ms"
                f"  ratio {ours / theirs:.1f}  same digest: {agreed[-1]}"
            )
    sys.exit(0 if all(agreed) else "the devices disagree")


if __name__ == "__main__":
    main()
