"""
Binaries on disk, keyed by everything that went into them.

An entry is a header, the BLAKE3 digest of its key and binary, and the binary. The cache only
saves time, so a folder that cannot be written to is no error, and nor is an entry that vanishes.
"""

import os
import re
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from blake3 import blake3

from samebits.ir import interrupts
from samebits.runtime import settings
from samebits.runtime.outputs import drafting

_HEADER = b"samebits cache 1\n"
_BINARY, _RECORD, _LOCK = ".bin", ".record", ".lock"
_OUR_NAMES = re.compile(r"[0-9a-f]{64}\.(bin|record|lock)|\.samebits-[0-9a-f]{16}\.draft")
# Each writer appends a byte to this file for each block that it adds. Its size then tells, with
# no lock and no listing, when the folder has outgrown the limit.
_TALLY = ".samebits-tally"
_BLOCK = 4096
# Trimming to this share of the limit leaves room for many entries before the next listing.
_KEPT = 0.8
# In seconds: how exactly an entry's last use is known, how long another process's build is waited
# for, and the age at which a lock or a draft is taken to have been left by a dead process.
_RECENT, _LONGEST_WAIT, _STALE = 60, 120, 24 * 3600


def key_of(*parts: str) -> str:
    hasher = blake3()
    for part in parts:
        hasher.update(blake3(part.encode(errors="surrogatepass")).digest())
    return hasher.hexdigest()


def folder() -> Path:
    return settings.cache_folder() / "binaries"


def _seal(key: str, binary: bytes) -> bytes:
    return _HEADER + blake3(key.encode()).update(binary).digest()


def _without_waiting(path: str, flags: int) -> int:
    """Opening a named pipe would otherwise wait for ever."""
    return os.open(path, flags | os.O_NONBLOCK, 0o600)


def _read(path: Path) -> bytes | None:
    try:
        with open(path, "rb", buffering=0, opener=_without_waiting) as file:
            if not stat.S_ISREG((facts := os.fstat(file.fileno())).st_mode):
                return None
            seal, binary = file.read(len(_HEADER) + blake3.digest_size), file.readall()
    except OSError:
        return None
    if seal != _seal(path.stem, binary):
        return None
    if time.time() - facts.st_mtime > _RECENT:
        with suppress(OSError):
            os.utime(path)
    return binary


class _File(NamedTuple):
    used: float
    path: Path
    nbytes: int


def _is_ours(path: Path, facts: os.stat_result) -> bool:
    """The user may have pointed us at any folder, so a name alone is not enough."""
    if not (_OUR_NAMES.fullmatch(path.name) and stat.S_ISREG(facts.st_mode)):
        return False
    if path.suffix == _LOCK:
        return not facts.st_size
    with path.open("rb", buffering=0) as file:
        return _HEADER.startswith(file.read(len(_HEADER)))


def _our_files() -> Iterator[_File]:
    with suppress(OSError):
        for path in folder().iterdir():
            with suppress(OSError):
                if _is_ours(path, facts := path.lstat()):
                    yield _File(facts.st_mtime, path, facts.st_size)


def _blocks(nbytes: int) -> int:
    return -(-nbytes // _BLOCK)


def _trim(limit: int) -> int:
    """Removes what was used longest ago, if the entries exceed `limit`. Gives the blocks left."""
    entries = []
    for file in sorted(_our_files()):
        if file.path.suffix in (_BINARY, _RECORD):
            entries.append(file)
        elif time.time() - file.used > _STALE:
            with suppress(OSError):
                file.path.unlink()
    blocks = sum(_blocks(file.nbytes) for file in entries)
    for file in entries if blocks * _BLOCK > limit else ():
        if blocks * _BLOCK <= _KEPT * limit:
            break
        with suppress(OSError):
            file.path.unlink(missing_ok=True)
            blocks -= _blocks(file.nbytes)
    return blocks


def _count(nbytes: int, limit: int) -> None:
    with open(folder() / _TALLY, "ab", buffering=0, opener=_without_waiting) as tally:
        is_new = not tally.tell()
        tally.write(bytes(_blocks(nbytes)))
        if is_new or tally.tell() * _BLOCK > limit:
            before = tally.tell()
            left = _trim(limit)
            # What others have added meanwhile may be counted twice, which only hastens a listing.
            tally.truncate(left + max(os.fstat(tally.fileno()).st_size - before, 0))


def _write(path: Path, binary: bytes, limit: int) -> None:
    seal = _seal(path.stem, binary)
    nbytes = len(seal) + len(binary)
    with suppress(OSError):
        if _blocks(nbytes) * _BLOCK <= _KEPT * limit:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # The seal finds out an entry that a crash has cut short.
            with drafting(path, 0o600, durable=False) as file:
                file.writelines((seal, binary))
            _count(nbytes, limit)


@contextmanager
def alone(key: str, longest_wait: float) -> Iterator[None]:
    """Keeps other processes out, if it can. Nothing but time may depend on that."""
    from filelock import FileLock, Timeout

    path = folder() / (key + _LOCK)

    def remove() -> None:
        with suppress(OSError):
            path.unlink()

    with ExitStack() as held:
        with suppress(OSError, NotImplementedError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock, deadline = FileLock(path), time.monotonic() + longest_wait
            while not lock.is_locked and time.monotonic() < deadline:
                interrupts.check()
                with suppress(Timeout):
                    held.enter_context(lock.acquire(timeout=interrupts.PATIENCE))
            held.callback(remove)
        yield


def fetch(key: str, build: Callable[[], bytes]) -> bytes:
    """The stored binary, or a new one if there is none or it is damaged."""
    path, limit = folder() / (key + _BINARY), settings.cache_limit()
    if (binary := _read(path)) is None:
        with alone(key, _LONGEST_WAIT):
            if (binary := _read(path)) is None:
                _write(path, binary := build(), limit)
    return binary


def peek(key: str) -> bytes | None:
    """A record that `store` has kept."""
    return _read(folder() / (key + _RECORD))


def store(key: str, record: bytes) -> None:
    _write(folder() / (key + _RECORD), record, settings.cache_limit())


def usage() -> tuple[int, int]:
    """The number of binaries, and their bytes."""
    sizes = [file.nbytes for file in _our_files() if file.path.suffix == _BINARY]
    return len(sizes), sum(sizes)


def clear() -> None:
    for file in list(_our_files()):
        file.path.unlink(missing_ok=True)
    with suppress(OSError):
        (folder() / _TALLY).unlink()
