"""`samebits run`."""

import json
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from samebits.cli import checkpoints, display, files, mpi, receipts
from samebits.frontend.circuit import report as reports
from samebits.frontend.circuit.simulate import MAX_TRIPS
from samebits.frontend.circuit.state import State
from samebits.ir.errors import Error
from samebits.runtime.evidence import SPOT


def _show(report: dict[str, Any], state: State | None) -> None:
    emulated = " (emulated)" if report["provenance"] == "emulated" else ""
    ranks = f" with {report['ranks']} ranks" if report.get("ranks", 1) > 1 else ""
    print(
        f"{report['qubits']} qubits, {report['gates']} gates, {report['format']} "
        f"on {report['device']}{emulated}{ranks}, {report['seconds']:.3g} s"
    )
    print(f"digest {report['digest'] or 'none, as the circuit is dynamic'}")
    if "counts" in report:
        counts = sorted(report["counts"].items(), key=lambda item: -item[1])
        outcomes = f"{len(counts)} outcome{'s' * (len(counts) != 1)}"
        print(f"{report['shots']} shots with seed {report['seed']}, {outcomes}")
        rows = [(key, count, str(count)) for key, count in counts[: display.ROWS]]
    else:
        assert state is not None
        print("likeliest basis states")
        rows = [(key, chance, f"{chance:.6g}") for key, chance in display.likeliest(state)]
    print("\n".join([*display.bar_chart(rows), str(reports.evidence_in(report))]))
    if "resumed" in report["coverage"]:
        print(checkpoints.describe(report["coverage"]["resumed"]))


@mpi.on_ranks
def run(
    file: files.CircuitFile,
    device: Annotated[str | None, typer.Option(help="See `samebits devices`.")] = None,
    format: files.Format = "q30",
    optimize: files.Optimize = 0,
    shots: Annotated[int | None, typer.Option(min=0, help="Sample this many outcomes.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**64 - 1, help="The shots' seed.")] = 0,
    check: Annotated[str, typer.Option(help="probe, spot or full.")] = SPOT,
    save: Annotated[Path | None, typer.Option(help="Write the state's words as .npy.")] = None,
    plot: display.Plot = None,
    receipt: receipts.Written = None,
    key: receipts.Key = None,
    inputs: files.Inputs = None,
    max_trips: Annotated[int, typer.Option(min=0, help="Of a loop, in one shot.")] = MAX_TRIPS,
    checkpoint: checkpoints.Folder = None,
    checkpoint_every: checkpoints.Every = None,
    use_mpi: mpi.Mpi = False,
    plan: mpi.Plan = False,
    ranks: mpi.Ranks = None,
    as_json: files.Json = False,
) -> None:
    """Simulate a circuit, and print its digest and its likeliest outcomes."""
    circuit = files.read_circuit(file, inputs)
    is_dynamic = circuit.is_dynamic
    if save and is_dynamic:
        hint = "in Python, simulate(circuit, seed=, shot=) gives the last state of one shot"
        raise Error("a dynamic circuit has no single state to save", hint=hint)
    with (
        receipts.issuing(receipt, key, file, save) as issue,
        files.replacing(save) if save else nullcontext() as saved,
        display.plotting(plot) as chart,
        checkpoints.keeping(checkpoint, checkpoint_every, circuit, format, optimize) as kept,
    ):
        with display.progress_bar("shots" if is_dynamic else "gates") as advance:
            report, state = reports.run(
                circuit,
                format=format,
                device=device,
                optimize=optimize,
                shots=shots,
                seed=seed,
                check=check,
                max_trips=max_trips,
                advance=advance,
                checkpoint=kept,
                comm=mpi.communicator(use_mpi),
            )
        if saved and state is not None:
            mpi.write_state(saved, state)
        chart(report.get("counts", state))
        issue(circuit, report, state, optimize=optimize, max_trips=max_trips)
    if as_json:
        print(json.dumps(report))
    else:
        _show(report, state)
