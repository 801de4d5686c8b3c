"""Turns the source in a request into an entry for the shelf."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from samebits.ir.errors import MismatchError, TraceError
from samebits.runtime.devices import open_device
from samebits.runtime.packs import container
from samebits.runtime.placement import INTERPRETER
from samebits.runtime.reading import read_limited
from samebits.worker import arrays
from samebits.worker.circuits import CircuitSource
from samebits.worker.programs import Loaded
from samebits.worker.protocol import Request, name_of
from samebits.worker.shelf import Entry


def _read(path: str) -> bytes:
    with arrays.reading(path) as file:
        is_pack = container.is_pack(file.read(1))
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        if not is_pack:
            return read_limited(file, path)
        if size > (most := container.LARGEST_PACK + 2 * container.LARGEST_MANIFEST):
            raise TraceError(f"{path!r} has {size:,} bytes, and no pack has over {most:,}")
        # A pack is copied once as it is taken apart.
        open_device(INTERPRETER).require_memory(2 * size, repr(path))
        return file.read(size)


@dataclass(frozen=True)
class Sources:
    """`includes` is the only folder that OpenQASM may read, and `trust` every program's signer."""

    device: str
    includes: Path | None
    trust: str | None

    def entry(self, request: Request) -> Entry | None:
        """None if the request only names its program."""
        source = request.data if request.qasm is None else request.qasm.encode()
        if request.file is not None:
            source = _read(request.file)
        if source is None:
            return None
        name = name_of(source)
        if request.program not in (None, name):
            raise MismatchError(f"this source has the digest {name}, not {request.program}")
        return Entry(name, partial(self._load, source), len(source))

    def _load(self, source: bytes) -> Loaded:
        if container.is_pack(source):
            from samebits.worker import packs

            return packs.load(source, self.device, self.trust)
        if self.trust is not None:
            raise TraceError("--trust demands a signed pack, and this is no pack")
        return CircuitSource(source, self.device, self.includes)
