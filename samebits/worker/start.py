"""Opens the worker's device, and starts it."""

import contextlib
from pathlib import Path

from samebits.ir.errors import Error, TraceError, UnavailableError
from samebits.runtime import devices
from samebits.runtime.allowance import allowed
from samebits.runtime.device import Device
from samebits.runtime.documents import signing_key
from samebits.runtime.placement import INTERPRETER
from samebits.worker.lines import Lines
from samebits.worker.server import Server
from samebits.worker.sources import Sources


def _opened(name: str) -> Device:
    """With no compiler a device cannot be probed yet. The first pack brings the probe's binary."""
    try:
        return devices.open_device(name)
    except UnavailableError:
        with contextlib.suppress(UnavailableError):
            return devices.unprobed(name)
        raise


def _device(name: str) -> Device:
    """A worker keeps one device warm, so auto chooses once. It prefers one that has a compiler."""
    if name != devices.AUTO:
        return _opened(name)
    for open in (devices.open_device, _opened):
        for candidate in devices.auto_names(is_large=True):
            with contextlib.suppress(Error):
                if (device := open(candidate)).provenance == "silicon":
                    return device
    return devices.open_device(INTERPRETER)


def serve(
    device: str | None,
    includes: Path | None,
    trust: str | None,
    key: Path | None,
    memory: int,
    longest_line: int,
) -> int:
    """Gives the exit status. A bad option or setting is raised before `ready`."""
    lines = Lines(longest_line)
    allowed()
    if includes is not None and not includes.is_dir():
        raise TraceError(f"--includes takes a folder, and {str(includes)!r} is none")
    if trust is not None:
        from samebits.runtime.signing import public_key

        trust = public_key(trust)
    signer, opened = signing_key(key), _device(devices.device_name(device))
    sources = Sources(opened.name, includes and includes.resolve(), trust)
    return Server(lines, opened, sources, memory, signer).serve()
