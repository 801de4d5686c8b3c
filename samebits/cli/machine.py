"""`samebits devices` and `samebits cache`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from samebits.cli import files
from samebits.ir.errors import TraceError, printable
from samebits.runtime import cache as binaries
from samebits.runtime import settings
from samebits.runtime.inventory import devices as list_devices
from samebits.runtime.machine import describe_bytes


def devices(as_json: files.Json = False) -> None:
    """List the devices that were found, refused or absent."""
    listed = list_devices()
    if as_json:
        print(json.dumps([asdict(device) for device in listed]))
        return
    width = max(len(device.name) for device in listed) + 2
    for device in listed:
        first, *rest = [*device.detail.splitlines(), *filter(None, [device.hint])] or [""]
        print(printable(f"{device.name:{width}}{device.status:9}{first}"))
        for line in rest:
            print(" " * (width + 9) + printable(line))


def cache(
    action: Annotated[str | None, typer.Argument(help="`clear` empties the cache.")] = None,
    as_json: files.Json = False,
) -> None:
    """Show where compiled kernels are kept, and how much they take."""
    if action not in (None, "clear"):
        raise TraceError(f"cache cannot {action!r}", hint="use `cache` or `cache clear`")
    if action:
        binaries.clear()
    entries, nbytes = binaries.usage()
    folder, limit = str(binaries.folder()), settings.cache_limit()
    if as_json:
        print(json.dumps({"folder": folder, "entries": entries, "bytes": nbytes, "limit": limit}))
    else:
        print(f"{printable(folder)}: {entries} entries, {describe_bytes(nbytes)}")
        print(f"its limit is {describe_bytes(limit)}, which SAMEBITS_CACHE_LIMIT sets")
