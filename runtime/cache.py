"""
Binaries on disk, keyed by everything that went into them.

An entry is a header, the BLAKE3 digest of its key and binary, and the binary. The cache only
saves time, so a folder that cannot be written to is no error.
"""

import contextlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from blake3 import blake3

from samebits.runtime import settings

_HEADER = b"samebits cache 1\n"
_SUFFIX = ".bin"
_RECORD = ".record"


def key_of(*parts: str) -> str:
    hasher = blake3()
    for part in parts:
        hasher.update(blake3(part.encode()).digest())
    return hasher.hexdigest()


def folder() -> Path:
    return settings.cache_folder() / "binaries"


def _seal(key: str, binary: bytes) -> bytes:
    return _HEADER + blake3(key.encode()).update(binary).digest()


def _read(path: Path) -> bytes | None:
    try:
        with path.open("rb", buffering=0) as file:
            seal, binary = file.read(len(_HEADER) + blake3.digest_size), file.readall()
    except OSError:
        return None
    return binary if seal == _seal(path.stem, binary) else None


def _write(path: Path, binary: bytes) -> None:
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=path.stem, suffix=".draft")
    try:
        with open(descriptor, "wb") as file:
            file.write(_seal(path.stem, binary) + binary)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def fetch(key: str, build: Callable[[], bytes]) -> bytes:
    """The stored binary, or a new one if there is none or it is damaged."""
    path = folder() / (key + _SUFFIX)
    if (binary := _read(path)) is not None:
        return binary

    from filelock import FileLock

    with contextlib.ExitStack() as held:
        # The lock only saves a second process from building too. The rename is what is atomic.
        with contextlib.suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            held.enter_context(FileLock(path.with_suffix(".lock")))
        if (binary := _read(path)) is None:
            binary = build()
            with contextlib.suppress(OSError):
                _write(path, binary)
    return binary


def peek(key: str) -> bytes | None:
    """A record that `store` has kept."""
    return _read(folder() / (key + _RECORD))


def store(key: str, record: bytes) -> None:
    with contextlib.suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        _write(folder() / (key + _RECORD), record)


def usage() -> tuple[int, int]:
    """The number of entries, and their bytes."""
    sizes = []
    for path in folder().glob("*" + _SUFFIX):
        with contextlib.suppress(FileNotFoundError):
            sizes.append(path.stat().st_size)
    return len(sizes), sum(sizes)


def clear() -> None:
    """Removes only files of our own naming, as the user may have pointed us at any folder."""
    for suffix in (_SUFFIX, _RECORD, ".lock", "*.draft"):
        for path in folder().glob("[0-9a-f]" * 2 * blake3.digest_size + suffix):
            path.unlink(missing_ok=True)
