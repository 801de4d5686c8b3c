"""
One save: a folder with a manifest, and with data in files of equal size under their digests.

Nothing in it depends on who wrote it, so any range of the data can be read by any process.
"""

import errno
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from blake3 import blake3

from samebits.ir.errors import Error, MismatchError, TraceError
from samebits.ir.types import U8, Data
from samebits.runtime.device import CHUNK_BYTES
from samebits.runtime.documents import NUMERICS, Document, parse_json
from samebits.runtime.evidence import WEAKEST_FIRST

MANIFEST = "checkpoint.json"
# A reader that wants part of a file must hash all of it.
FILE_BYTES = 1 << 30


class Damaged(Error):
    """The save cannot be used, but an older one may do. The text says why."""


class Manifest(Document):
    NOUN = "checkpoint"
    VERSION = 1
    FIELDS = {
        **dict.fromkeys(("program", "format", "unit"), str),
        **dict.fromkeys(("qubits", "optimize", "position", "length", "file_bytes"), int),
        **dict.fromkeys(("files", "runs"), list),
    }
    TELLTALE = frozenset({"program", "position", "files", "checksum"})


def _file(folder: Path, number: int) -> Path:
    return folder / f"data-{number:06}"


def _is_record(run: Any) -> bool:
    """Of an earlier run. Its text is printed, and goes into receipts."""
    kinds = {"device": str, "provenance": str, "coverage": dict, "host_work": list, "to": int}
    return (
        isinstance(run, dict)
        and all(isinstance(run.get(name), kind) for name, kind in kinds.items())
        and run.get("check") in WEAKEST_FIRST
        and all(isinstance(run["coverage"].get(name, 0), int) for name in ("words", "ranks"))
        and all(
            isinstance(text, str) and text.isprintable()
            for text in (run["device"], run["provenance"], *run["host_work"])
        )
    )


def parse_manifest(data: bytes, folder: Path = Path()) -> Manifest:
    """Raises Damaged, or TraceError if the format is a newer one."""
    try:
        fields, _ = parse_json(data)
    except (ValueError, RecursionError):
        raise Damaged(f"{MANIFEST} is not JSON") from None
    try:
        manifest = Manifest.loads(data, MANIFEST)
    except Error as error:
        is_ours = isinstance(fields, dict) and fields.get("kind") == "samebits checkpoint"
        if is_ours and not isinstance(error, MismatchError):
            if (fields.get("version"), fields.get("numerics")) != (Manifest.VERSION, NUMERICS):
                message = f"in {str(folder)!r}, {error.message}"
                raise TraceError(message, hint=error.hint) from None
        raise Damaged(error.message) from None
    runs, is_placed = manifest["runs"], 0 <= manifest["position"] <= manifest["length"]
    if not (is_placed and manifest["file_bytes"] > 0 and runs and all(map(_is_record, runs))):
        raise Damaged(f"{MANIFEST} has fields that make no sense")
    return manifest


@dataclass(frozen=True)
class Save:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> "Save":
        try:
            return cls(folder, parse_manifest((folder / MANIFEST).read_bytes(), folder))
        except OSError as error:
            raise Damaged(f"{MANIFEST} cannot be read: {error.strerror}") from None

    @property
    def nbytes(self) -> int:
        return int(len(self.manifest["files"]) * self.manifest["file_bytes"])

    def _file_chunks(self, number: int) -> Iterator[Data]:
        path, size = _file(self.folder, number), self.manifest["file_bytes"]
        with open(path, "rb") as file:
            if (found := os.fstat(file.fileno()).st_size) != size:
                raise Damaged(f"{path.name} has {found:,} bytes, not {size:,}")
            hasher = blake3()
            while chunk := file.read(min(CHUNK_BYTES, size)):
                hasher.update(chunk)
                yield np.frombuffer(chunk, U8)
        if hasher.hexdigest() != self.manifest["files"][number]:
            raise Damaged(f"{path.name} does not have its digest")

    def read(self, start: int, stop: int) -> Iterator[Data]:
        """A range of the data. Exhaust it before trusting it: it may raise Damaged at its end."""
        size = self.manifest["file_bytes"]
        for number in range(start // size, -(-stop // size)):
            at = number * size
            try:
                for chunk in self._file_chunks(number):
                    if len(wanted := chunk[max(start - at, 0) : max(stop - at, 0)]):
                        yield wanted
                    at += len(chunk)
            except OSError as error:
                name = _file(self.folder, number).name
                raise Damaged(f"{name} cannot be read: {error.strerror}") from None


def write_files(folder: Path, first: int, file_bytes: int, chunks: Iterable[Data]) -> list[str]:
    """Writes durable files from number `first` on, and gives their digests."""
    digests: list[str] = []
    source = iter(chunks)
    chunk = next(source, None)
    while chunk is not None:
        hasher, room = blake3(), file_bytes
        with open(_file(folder, first + len(digests)), "xb") as file:
            while chunk is not None and room:
                part = chunk[:room].data
                file.write(part)
                hasher.update(part)
                room -= len(part)
                chunk = chunk[len(part) :] if len(part) < len(chunk) else next(source, None)
            assert not room, "the data must fill its files"
            file.flush()
            os.fsync(file.fileno())
        digests.append(hasher.hexdigest())
    return digests


def sync_names(folder: Path) -> None:
    """A file's name reaches the disk with its folder, not with its bytes."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some network file systems cannot do this, and need not.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


def write_manifest(folder: Path, fields: Mapping[str, Any]) -> None:
    with open(folder / MANIFEST, "xb") as file:
        file.write(Manifest._issue(fields, None).dumps().encode())
        file.flush()
        os.fsync(file.fileno())
    sync_names(folder)
