"""`samebits tune` and `samebits bench`."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from samebits.cli import files
from samebits.frontend.tune import BUDGET
from samebits.frontend.tune import tune as tune_circuit
from samebits.ir.errors import Error

Device = Annotated[str | None, typer.Option(help="See `samebits devices`.")]


def tune(
    file: files.CircuitFile,
    device: Device = None,
    format: files.Format = "q30",
    optimize: files.Optimize = 0,
    budget: Annotated[float, typer.Option(metavar="SECONDS", help="The time to take.")] = BUDGET,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Do not save the winners.")] = False,
    inputs: files.Inputs = None,
    as_json: files.Json = False,
) -> None:
    """Race the variants of a circuit's kernels, and keep the fastest for this model of device."""
    if not budget > 0:
        raise Error(f"--budget takes a positive number of seconds, got {budget:g}")
    circuit = files.read_circuit(file, inputs)
    report = tune_circuit(
        circuit, device=device, budget=budget, save=not dry_run, format=format, optimize=optimize
    )
    print(json.dumps(report.to_json()) if as_json else report)


def _device_line(report: dict[str, Any]) -> str:
    emulated = " (emulated)" if report["provenance"] == "emulated" else ""
    return f"{report['device']}{emulated}: {report['description']}"


def _limit_lines(report: dict[str, Any]) -> Iterator[str]:
    tables = [table for table in report["tables"] if not table["skipped"]]

    def row(label: str, scale: float, *path: str) -> str:
        cells = tables
        for name in path:
            cells = [cell[name] for cell in cells]
        numbers: list[Any] = cells
        return f"{label:42}" + "".join(f"{number / scale:10,.1f}" for number in numbers)

    yield _device_line(report)
    yield row("table, MiB", 2**20, "bytes")
    yield row("streaming read, GB/s", 1e9, "bytes_per_second", "read")
    yield row("streaming read and write, GB/s", 1e9, "bytes_per_second", "update")
    for kind, widths in tables[0]["reads_per_second"].items() if tables else ():
        for width in widths:
            label = f"{kind} reads of {width} bytes, million/s"
            yield row(label, 1e6, "reads_per_second", kind, width)
    yield row("one dependent read alone, ns", 1e-9, "latency_seconds")
    yield from (f"left out: {table['skipped']}" for table in report["tables"] if table["skipped"])
    for name, rate in report["multiply_adds_per_second"].items():
        yield f"{f'{name} multiply-adds, billion/s':42}{rate / 1e9:10,.1f}"


def _circuit_lines(report: dict[str, Any]) -> Iterator[str]:
    yield "{qubits} qubits, {gates} gates, {format}, optimize {optimize}".format(**report)
    yield _device_line(report)
    runs, floor, products = report["runs"], report["floor"], report["multiply_adds"]
    rows = {
        "digest": report["digest"] or "none, as the circuit is dynamic",
        "variants": ", ".join(map(" ".join, report["variants"].items())) or "the bases",
        "compile": f"{report['compile_seconds']:.3g} s with no cache",
        "first run": f"{report['first_seconds']:.3g} s with the cache as it was, and the checks",
        "run": f"{report['seconds']:.3g} s, the median of {len(runs)} "
        f"from {min(runs):.3g} to {max(runs):.3g}",
        "sweeps": f"{report['sweeps']}, with {report['bytes'] / 1e9:.3g} GB moved "
        f"and {products / 1e9:.3g} billion multiply-adds",
    }
    if report["registers"] is not None:
        rows["kernel"] = (
            "{registers} registers, {local_bytes} bytes of local memory, {threads} threads, "
            "{shared_bytes} shared bytes, occupancy {occupancy:.0%}"
        ).format(**report)
    if floor:
        rows["memory"] = "no limit, as the state may stay in a cache"
        if rate := floor["bytes_per_second"]:
            rows["memory"] = f"{floor['memory_seconds']:.3g} s at {rate / 1e9:,.0f} GB/s"
        rate = floor["multiply_adds_per_second"]
        rows["arithmetic"] = (
            f"{floor['arithmetic_seconds']:.3g} s at {rate / 1e9:,.0f} billion/s in {floor['unit']}"
        )
    if report["distance"]:
        rows["distance"] = f"{report['distance']:,.2f} times the limit of {floor['bound']}"
    yield from (f"{label:12}{text}" for label, text in rows.items())


def bench(
    file: Annotated[str | None, typer.Argument(help="An OpenQASM file, or -.")] = None,
    memory: Annotated[bool, typer.Option("--memory", help="Measure the device's limits.")] = False,
    device: Device = None,
    format: files.Format = "q30",
    optimize: files.Optimize = 0,
    runs: Annotated[int, typer.Option(min=1, help="How often to time the circuit.")] = 5,
    table: Annotated[
        list[int] | None,
        typer.Option(metavar="MIB", help="For --memory, in place of 4, 64 and 1024. Repeat it."),
    ] = None,
    inputs: files.Inputs = None,
    as_json: files.Json = False,
) -> None:
    """Time a circuit beside the device's limits, or with --memory measure those."""
    if memory == (file is not None):
        raise Error("bench takes either a file or --memory")
    if file is None:
        from samebits.runtime import meter

        report = meter.measure(device, [size << 20 for size in table] if table else meter.TABLES)
    else:
        from samebits.frontend.circuit.bench import bench as time_circuit

        if table:
            raise Error("--table goes with --memory, and not with a file")
        circuit = files.read_circuit(file, inputs)
        report = time_circuit(circuit, format=format, device=device, optimize=optimize, runs=runs)
    lines = _limit_lines if memory else _circuit_lines
    print(json.dumps(report) if as_json else "\n".join(lines(report)))
