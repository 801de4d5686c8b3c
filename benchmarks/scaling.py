"""
Time against qubits beside the peers, on Brick, which is the circuit that suits us least.

    python -m benchmarks.scaling [--draw-only]

It measures `cpu` into docs/scaling/cpu.json, and draws docs/scaling.svg with a panel for each
file of that folder. A file has a `version`, a `title`, and `seconds` by label and then by width.
"""

import argparse
import json
import sys
from pathlib import Path

from benchmarks.circuits import AER, QSIM, compare
from benchmarks.workloads import brick, to_circuit
from samebits.runtime.machine import processors

DOCS = Path(__file__).parent.parent / "docs"
VERSION = 1
WIDTHS = range(14, 25, 2)
# Each peer, its label, and our modes of the same precision.
RIVALS = (
    (QSIM, "qsim, complex64", [("q30", 0), ("c64", 0), ("c64", 1)]),
    (AER, "Aer, complex128", [("c128", 1)]),
)
COLOURS = {
    "q30": "#D55E00",
    "c64": "#56B4E9",
    "c64, optimize=1": "#0072B2",
    "c128, optimize=1": "#009E73",
}


def measure() -> dict[str, dict[int, float]]:
    seconds: dict[str, dict[int, float]] = {}
    for qubits in WIDTHS:
        gates = brick(qubits)
        for peer, name, modes in RIVALS:
            repeats = 3 if qubits < 21 else 1
            for result in compare(to_circuit(gates, qubits), gates, modes, peer, repeats):
                if not result.is_right:
                    sys.exit(f"at {qubits} qubits, {result.mode} differs from {name}")
                label = result.mode[0] + ", optimize=1" * result.mode[1]
                for key, value in ((label, result.warm), (name, result.peer)):
                    seconds.setdefault(key, {})[qubits] = float(f"{value:.3g}")
        print(qubits, {label: times[qubits] for label, times in seconds.items()}, flush=True)
    return seconds


def draw() -> None:
    import matplotlib
    from matplotlib.figure import Figure

    panels = [json.loads(file.read_text()) for file in sorted(DOCS.glob("scaling/*.json"))]
    figure = Figure((5.2 * len(panels), 3.8), layout="constrained")
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels):
        if panel["version"] != VERSION:
            sys.exit(f"the data of {panel['title']} is not of version {VERSION}")
        for label, times in sorted(panel["seconds"].items(), key=lambda row: row[0] not in COLOURS):
            style = "o-" if label in COLOURS else "s:" if "128" in label else "^--"
            points = [*map(int, times)], [*times.values()]
            axes.semilogy(*points, style, color=COLOURS.get(label, "#444444"), label=label, ms=4)
            axes.set_xticks(sorted({*points[0], *map(int, axes.lines[0].get_xdata())}))
        axes.set(title=panel["title"], xlabel="qubits", ylabel="seconds")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
        axes.grid(color="#E5E5E5")
        axes.legend(frameon=False, fontsize="small")
    # Text stays text, and equal data gives an equal file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "samebits"}):
        figure.savefig(DOCS / "scaling.svg", metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draw-only", action="store_true")
    if not parser.parse_args().draw_only:
        title = f"Brick on cpu, {processors()} threads"
        data = {"version": VERSION, "title": title, "seconds": measure()}
        (DOCS / "scaling").mkdir(exist_ok=True)
        (DOCS / "scaling" / "cpu.json").write_text(json.dumps(data, indent=1) + "\n")
    draw()


if __name__ == "__main__":
    main()
