"""`samebits verify`."""

import json
from typing import Annotated

import typer

from samebits.cli import files, plugins
from samebits.frontend.verify import verify as verify_circuit
from samebits.runtime.evidence import FULL


def verify(
    file: files.CircuitFile,
    device: Annotated[
        list[str] | None, typer.Option(help="May be repeated. By default, all that are found.")
    ] = None,
    format: files.Format = "q30",
    optimize: files.Optimize = 0,
    check: Annotated[str, typer.Option(help="spot is quicker for a large circuit.")] = FULL,
    inputs: files.Inputs = None,
    plugin: plugins.Option = None,
    as_json: files.Json = False,
) -> None:
    """Run a circuit on devices, and compare each with the interpreter."""
    report = verify_circuit(
        files.read_circuit(file, inputs),
        devices=device or None,
        check=check,
        pipeline=plugins.pipeline_in(plugins.load(plugin)),
        format=format,
        optimize=optimize,
    )
    print(json.dumps(report.to_json()) if as_json else report)
    if not report.ok:
        raise typer.Exit(1)
