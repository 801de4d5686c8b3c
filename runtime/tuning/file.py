"""
The tuning file, version 1: JSON with an entry for each device model and kernel family.

People edit it and other releases share it, so a write keeps every field that it does not know.
"""

import json
import os
import stat
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from blake3 import blake3

from samebits.ir.errors import Error, TraceError, UnsupportedError
from samebits.runtime import settings
from samebits.runtime.documents import parse_json
from samebits.runtime.outputs import write_whole
from samebits.runtime.tuning import TuningWarning

KIND, VERSION = "samebits tuning", 1

Fields = dict[str, Any]


class Entry(NamedTuple):
    winner: str | None = None
    pin: str | None = None
    order: tuple[str, ...] = ()


class _Damaged(Exception):
    """Says how."""


def _empty() -> Fields:
    return {"kind": KIND, "version": VERSION, "devices": {}}


def _entry(fields: Any) -> Entry:
    if not isinstance(fields, dict):
        raise _Damaged('it is not an object, such as {"pin": "base"}')
    for name in ("winner", "pin"):
        if not isinstance(fields.get(name), str | None):
            raise _Damaged(f"its {name} is not a name")
    order = fields.get("order", [])
    if not isinstance(order, list) or not all(isinstance(name, str) for name in order):
        raise _Damaged("its order is not a list of names")
    return Entry(fields.get("winner"), fields.get("pin"), tuple(order))


def _decoded(data: bytes, path: Path) -> Fields:
    """JSON's reader knows each encoding that an editor may save in."""
    # A file that an editor has emptied may still have a byte-order mark.
    if not data.decode(json.detect_encoding(data), "replace").strip():
        return _empty()
    try:
        fields, repeated = parse_json(data)
        json.dumps([[[[fields]]]], indent=1)
    except (ValueError, RecursionError) as error:
        raise _Damaged(f"it is not JSON: {error}") from None
    if not isinstance(fields, dict) or fields.get("kind") != KIND:
        raise _Damaged(f'it lacks "kind": "{KIND}"')
    if type(version := fields.get("version")) is not int or version < VERSION:
        raise _Damaged("it has no valid version")
    if version > VERSION:
        raise UnsupportedError(
            f"the tuning file {path} has version {version}, and this release reads {VERSION}",
            hint="upgrade samebits, or name another file in SAMEBITS_TUNING",
        )
    if repeated:
        raise _Damaged(f"it has the field {repeated[0]!r} twice")
    if not isinstance(fields.setdefault("devices", {}), dict):
        raise _Damaged("its devices are not an object")
    return fields


def warn(message: str) -> None:
    warnings.warn(message, TuningWarning, stacklevel=2)


class Tuning:
    """One state of the file. It warns once of each part that cannot be read."""

    def __init__(self, path: Path, devices: Fields):
        self.path = path
        self._devices = devices
        self._entries: dict[tuple[str, str], Entry] = {}

    def __bool__(self) -> bool:
        return bool(self._devices)

    def entry(self, model: str, family: str) -> Entry:
        if (model, family) not in self._entries:
            self._entries[model, family] = Entry()
            families = self._devices.get(model, {})
            try:
                own = families.get(family, {}) if isinstance(families, dict) else families
                self._entries[model, family] = _entry(own)
            except _Damaged as damage:
                warn(f"the entry for {family} on {model} in {self.path} is ignored, as {damage}")
        return self._entries[model, family]


@lru_cache(maxsize=1)
def _read(path: Path, mode: int, *_: int) -> Tuning:
    """The other arguments tell one state of the file from the next."""
    try:
        if not stat.S_ISREG(mode) and path != Path(os.devnull):
            raise _Damaged("it is not a file")
        return Tuning(path, _decoded(path.read_bytes(), path)["devices"])
    except UnsupportedError as error:
        warn(f"{error.message}, so it is ignored")
    except (_Damaged, OSError) as error:
        reason = f"it cannot be read: {error.strerror}" if isinstance(error, OSError) else error
        warn(f"the tuning file {path} is ignored, as {reason}")
    return Tuning(path, {})


def read() -> Tuning:
    path = settings.tuning_file()
    try:
        facts = path.stat()
    except OSError:
        return Tuning(path, {})
    return _read(path, facts.st_mode, facts.st_ino, facts.st_size, facts.st_ctime_ns)


@contextmanager
def _locked() -> Iterator[tuple[Path, bytes]]:
    """The file behind any link, and its bytes. No other process of ours writes it meanwhile."""
    from filelock import FileLock

    path = Path(os.path.realpath(settings.tuning_file()))
    hint = "name another file in SAMEBITS_TUNING, or do not save the winners"
    try:
        if path.exists() and not path.is_file():
            raise TraceError(f"the tuning file {path} is not a file", hint=hint)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            if path.exists() and not os.access(path, os.W_OK):
                raise PermissionError(0, "it is read-only")
            yield path, path.read_bytes() if path.exists() else b""
    except OSError as error:
        raise Error(f"cannot write the tuning file {path}: {error.strerror}", hint=hint) from None


def require_writable() -> None:
    """Finds out before a race what would go wrong after it."""
    with _locked() as (path, data):
        try:
            _decoded(data, path)
        except _Damaged:
            return


def store(model: str, family: str, result: Mapping[str, Any]) -> None:
    """Sets these fields of one entry. If that loses anything, the old file is kept beside it."""
    with _locked() as (path, data):
        is_lossy = False
        try:
            fields = _decoded(data, path)
        except _Damaged:
            fields, is_lossy = _empty(), True
        if not isinstance(fields["devices"].setdefault(model, {}), dict):
            fields["devices"][model], is_lossy = {}, True
        families = fields["devices"][model]
        try:
            _entry(families.setdefault(family, {}))
        except _Damaged:
            families[family], is_lossy = {}, True
        families[family].update(result)
        if is_lossy:
            kept = path.with_name(f"{path.name}.damaged-{blake3(data).hexdigest(4)}")
            write_whole(kept, data)
        write_whole(path, json.dumps(fields, indent=2).encode() + b"\n")
        _read.cache_clear()
    if is_lossy:
        warn(f"the damaged tuning file was kept as {kept}")
