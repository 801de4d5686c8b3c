"""`samebits run`."""

import json
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from samebits.cli import display, files
from samebits.frontend.circuit.simulate import count_outcomes, simulate
from samebits.frontend.circuit.state import State
from samebits.runtime.evidence import SPOT, checking
from samebits.runtime.progress import watching


def _show(report: dict[str, Any], state: State) -> None:
    emulated = " (emulated)" if report["provenance"] == "emulated" else ""
    print(
        f"{report['qubits']} qubits, {report['gates']} gates, {report['format']} "
        f"on {report['device']}{emulated}, {report['seconds']:.3g} s"
    )
    print(f"digest {report['digest']}")
    if "counts" in report:
        counts = sorted(report["counts"].items(), key=lambda item: -item[1])
        print(f"{report['shots']} shots with seed {report['seed']}, {len(counts)} outcomes")
        rows = [(key, count, str(count)) for key, count in counts[: display.ROWS]]
    else:
        print("likeliest basis states")
        rows = [(key, chance, f"{chance:.6g}") for key, chance in display.likeliest(state)]
    print("\n".join(display.bar_chart(rows)))


def run(
    file: files.CircuitFile,
    device: Annotated[str | None, typer.Option(help="See `samebits devices`.")] = None,
    format: files.Format = "q30",
    optimize: files.Optimize = 0,
    shots: Annotated[int | None, typer.Option(min=0, help="Sample this many outcomes.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**64 - 1, help="The shots' seed.")] = 0,
    check: Annotated[str, typer.Option(help="probe, spot or full.")] = SPOT,
    save: Annotated[Path | None, typer.Option(help="Write the state's words as .npy.")] = None,
    as_json: files.Json = False,
) -> None:
    """Simulate a circuit, and print its digest and its likeliest outcomes."""
    circuit = files.read_circuit(file)
    with files.replacing(save) if save else nullcontext() as saved:
        with display.progress_bar() as advance, watching(advance) as watcher:
            state = simulate(circuit, format, device, optimize=optimize, check=check)
        if saved:
            files.write_array(saved, state.words)
    assert state.evidence is not None
    report: dict[str, Any] = {
        "qubits": circuit.num_qubits,
        "gates": len(circuit),
        "format": format,
        **state.evidence.to_json(),
        "digest": state.digest(),
        "seconds": watcher.running,
    }
    if shots is not None:
        with checking(check):
            counts = count_outcomes(circuit, state, shots, seed)
        report |= {"shots": shots, "seed": seed, "counts": counts}
    if as_json:
        print(json.dumps(report))
    else:
        _show(report, state)
