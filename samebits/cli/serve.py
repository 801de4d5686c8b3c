"""`samebits serve`."""

from pathlib import Path
from typing import Annotated

import typer


def serve(
    device: Annotated[str | None, typer.Option(help="See `samebits devices`.")] = None,
    includes: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Let OpenQASM include files from here.")
    ] = None,
    trust: Annotated[
        str | None,
        typer.Option(metavar="PUBLIC_KEY", help="Load only packs that this key has signed."),
    ] = None,
    key: Annotated[Path | None, typer.Option(help="Sign receipts with this private key.")] = None,
    memory: Annotated[
        int, typer.Option(min=0, metavar="MIB", help="Evict idle programs above this.")
    ] = 1024,
    max_line: Annotated[
        int, typer.Option(min=1, max=1 << 16, metavar="MIB", help="The longest request.")
    ] = 64,
) -> None:
    """Keep a device warm, and answer jobs as JSON lines on standard input and output."""
    from samebits.worker import start

    raise typer.Exit(start.serve(device, includes, trust, key, memory << 20, max_line << 20))
