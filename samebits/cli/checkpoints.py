"""The options of `samebits run` that save its progress."""

from __future__ import annotations

import signal
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from samebits.ir.errors import TraceError

if TYPE_CHECKING:
    from samebits.frontend.checkpoints.resume import Checkpoint
    from samebits.frontend.circuit.circuit import Circuit

Folder = Annotated[
    Path | None,
    typer.Option("--checkpoint", metavar="DIR", help="Save progress here, and go on from it."),
]
Every = Annotated[
    float | None,
    typer.Option(
        "--checkpoint-every",
        metavar="SECONDS",
        help="Between saves; 0 saves after every gate. By default it grows from 1 to 600.",
    ),
]


@contextmanager
def keeping(
    folder: Path | None, every: float | None, circuit: Circuit, format: str, optimize: int
) -> Iterator[Checkpoint | None]:
    if folder is None:
        if every is not None:
            raise TraceError("--checkpoint-every needs a folder", hint="add --checkpoint DIR")
        yield None
        return
    if every is not None and not every >= 0:
        raise TraceError(f"--checkpoint-every takes a number of seconds from 0 up, got {every}")

    from samebits.frontend.checkpoints.resume import Checkpoint, Stopped

    # Under `python -W error`, these would cost a result, or the way past a damaged save.
    warnings.filterwarnings("always", module=r"samebits\.frontend\.checkpoints\.")
    try:
        yield Checkpoint(folder, every, circuit, format, optimize)
    except Stopped as stopped:
        print(stopped, file=sys.stderr)
        # As a shell reports a process that the signal ended.
        raise typer.Exit(128 + signal.SIGTERM) from None


def describe(resumed: Mapping[str, Any]) -> str:
    position = resumed["position"]
    devices = dict.fromkeys(run["device"] for run in resumed["runs"] if run["to"] <= position)
    return f"resumed from a checkpoint after {position} {resumed['unit']} on {', '.join(devices)}"
