"""Writes files that appear whole or not at all."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from samebits.ir.errors import TraceError
from samebits.ir.types import DType, Shape

_OPEN_FILES = Path("/proc/self/fd")


def _nameless(folder: Path, mode: int) -> int | None:
    """On Linux a draft needs no name, so that even a killed process leaves nothing behind."""
    if hasattr(os, "O_TMPFILE") and _OPEN_FILES.is_dir():
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, mode)
    return None


@contextmanager
def drafting(path: Path, mode: int = 0o666, durable: bool = True) -> Iterator[BinaryIO]:
    """
    The core of `replacing`, which raises OSError and follows no link.

    A `durable` file is on the disk before it takes the old one's place, lest a crash lose both.
    """
    draft = path.with_name(f".samebits-{os.urandom(8).hex()}.draft")
    nameless = _nameless(path.parent, mode)
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    try:
        with open(os.open(draft, flags, mode) if nameless is None else nameless, "wb") as file:
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
            if nameless is not None:
                # The path is absolute. The folder's descriptor only makes Python follow the link.
                os.link(_OPEN_FILES / str(nameless), draft, src_dir_fd=nameless)
        os.replace(draft, path)
    finally:
        with suppress(OSError):
            draft.unlink()


def _own_stream(facts: os.stat_result) -> int | None:
    """Standard output or error, if it goes there. To replace `/dev/stdout` would lose a log."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(facts, os.fstat(descriptor)):
                return descriptor
    return None


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """
    A file that takes the place of `path` when the block ends, unless the block raises.

    Enter it before long work, to find a bad path early. An earlier file hands on its permissions,
    and a link stays a link. A pipe, a device or standard output is written to directly.
    """
    if "\0" in os.fspath(path):
        raise TraceError(f"cannot write {os.fspath(path)!r}: a path cannot hold a NUL")
    try:
        try:
            facts = os.stat(path)
            earlier, own = facts.st_mode, _own_stream(facts)
        except FileNotFoundError:
            earlier, own = None, None
        if earlier is not None and stat.S_ISDIR(earlier):
            raise IsADirectoryError(0, "it is a folder")
        if earlier is not None and not stat.S_ISREG(earlier):
            with open(path, "wb") as stream:
                yield stream
            return
        if own is not None:
            with open(own, "wb", closefd=False) as stream:
                yield stream
            return
        if earlier is not None and not os.access(path, os.W_OK):
            raise PermissionError(0, "it is read-only")
        with drafting(Path(os.path.realpath(path))) as file:
            if earlier is not None:
                with suppress(OSError):
                    os.fchmod(file.fileno(), stat.S_IMODE(earlier))
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        reason = error.strerror or error
        raise TraceError(f"cannot write {os.fspath(path)!r}: {reason}") from None


def write_whole(path: str | os.PathLike[str], data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def write_npy_header(file: BinaryIO, dtype: DType, shape: Shape) -> None:
    """The elements must follow, in C order."""
    header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
