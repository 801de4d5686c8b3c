"""
A checkpoint's folder: whose it is, which save to go on from, and how a new one replaces the old.

A save is written under a draft's name and then renamed. The save before it is not touched until the
next one begins, so there is always a whole one, and never more than two.

Every rank makes every call. Rank 0 alone lists, locks, renames and deletes.
"""

import errno
import fcntl
import os
import re
import shutil
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from samebits.frontend.checkpoints import saves
from samebits.frontend.checkpoints.saves import Damaged, Manifest, Save
from samebits.ir.errors import TraceError
from samebits.ir.types import Data
from samebits.runtime.ranks.group import Group

LOCK = "samebits.lock"
_DRAFT = ".draft"
_OURS = re.compile(r"save-([0-9]{6,18})(\.draft)?")
_ANOTHER = "name another folder, or delete this one to start again"


class Folder:
    """`program` has the fields that say whose it is."""

    def __init__(self, path: Path, program: Mapping[str, Any], group: Group):
        self._path, self._program, self._group = path, program, group
        self.name = repr(str(path))
        self._last_number = 0
        self._kept: str | None = None

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            message = f"cannot write a checkpoint to {self.name}: {error.strerror}"
            hint = "the last one is whole: mend this, and run the same command to go on from there"
            raise TraceError(message, hint=hint if self._kept else None) from None

    def _entries(self) -> list[str]:
        """Our saves and drafts, the newest first."""
        matches = filter(None, map(_OURS.fullmatch, os.listdir(self._path)))
        return [match[0] for match in sorted(matches, key=lambda match: -int(match[1]))]

    def _saved(self) -> list[str]:
        return [name for name in self._entries() if not name.endswith(_DRAFT)]

    def _require_ours(self, manifest: Manifest) -> None:
        if manifest["program"] != self._program["program"]:
            other = {name: manifest[name] for name in ("qubits", "format", "optimize")}
            differences = [
                f"{name} {value!r}, not {self._program[name]!r}"
                for name, value in other.items()
                if value != self._program[name]
            ]
            how = "; ".join(differences) or "other gates, angles or measurements"
            message = f"{self.name} holds a checkpoint of another program: it has {how}"
            raise TraceError(message, hint=_ANOTHER)

    def _all_damaged(self, faults: Mapping[str, str]) -> TraceError:
        listed = "; ".join(f"in {name}, {fault}" for name, fault in faults.items())
        return TraceError(f"the checkpoint in {self.name} is damaged: {listed}", hint=_ANOTHER)

    def _inspect(self) -> None:
        """Refuses the folder, unless it is empty or this program's."""
        saved, faults = self._saved(), {}
        for name in saved:
            try:
                self._require_ours(Save.open(self._path / name).manifest)
            except Damaged as fault:
                faults[name] = str(fault)
        if saved and len(faults) == len(saved):
            raise self._all_damaged(faults)
        # File systems and file managers leave these in folders that people call empty.
        names = [name for name in os.listdir(self._path) if name[0] != "." and name != "lost+found"]
        if names and not saved and LOCK not in names:
            message = f"{self.name} holds no checkpoint, but other files, such as {min(names)!r}"
            raise TraceError(message, hint="name a new or empty folder")

    def _lock(self, descriptor: int) -> None:
        """The system lets go of it when the process ends, however that happens."""
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            hint = "wait for that run to end, or name another folder"
            raise TraceError(f"another run is using {self.name}", hint=hint) from None
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP):
                raise
            message = f"{self.name} cannot be locked, so make sure that no other run uses it"
            warnings.warn(message, stacklevel=1)

    def _claim(self, stack: ExitStack) -> None:
        if not self._path.is_dir():
            if self._path.exists():
                raise TraceError(f"{self.name} is not a folder", hint="name a new or empty folder")
            self._path.mkdir(parents=True, exist_ok=True)
            saves.sync_names(self._path.parent)
        if not (self._path / LOCK).exists():
            # A folder that is refused must not even get a lock.
            self._inspect()
        descriptor = os.open(self._path / LOCK, os.O_RDWR | os.O_CREAT, 0o666)
        stack.callback(os.close, descriptor)
        self._lock(descriptor)
        self._inspect()

    @contextmanager
    def claimed(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self._group.rank == 0:
                with self._writing():
                    self._claim(stack)
            self._group.gather(None)
            # Now is a better time to learn this than at the first save.
            if not (self._path / LOCK).exists():
                hint = "name a folder on a file system that all the ranks share"
                raise TraceError(f"rank {self._group.rank} cannot see {self.name}", hint=hint)
            yield

    def restore(self, load: Callable[[Save], None]) -> Manifest | None:
        """Of the newest save that every rank's `load` takes without raising Damaged."""
        entries = self._group.gather(None if self._group.rank else self._entries())[0]
        self._last_number = int(entries[0].removesuffix(_DRAFT)[len("save-") :]) if entries else 0
        faults: dict[str, str] = {}
        for name in (name for name in entries if not name.endswith(_DRAFT)):
            fault = None
            try:
                load(save := Save.open(self._path / name))
            except Damaged as error:
                fault = str(error)
            if found := [fault for fault in self._group.gather(fault) if fault]:
                faults[name] = found[0]
                continue
            for newer, why in faults.items() if self._group.rank == 0 else ():
                message = f"{newer} in {self.name} is damaged, so this goes on from {name}: {why}"
                warnings.warn(message, stacklevel=1)
            self._kept = name
            return save.manifest
        if faults:
            raise self._all_damaged(faults)
        return None

    def prune(self) -> None:
        """Leaves only the save that was last restored or written."""
        if self._group.rank == 0:
            with suppress(OSError):
                for name in set(self._entries()) - {self._kept}:
                    shutil.rmtree(self._path / name, ignore_errors=True)

    def _everywhere(self, action: Callable[[], Any]) -> list[Any]:
        """Each rank's result. All raise if the disk refuses any, and so can still act together."""
        result = failure = None
        try:
            result = action()
        except OSError as error:
            failure = error.errno, error.strerror
        outcomes = self._group.gather([result, failure])
        for _, failure in outcomes:
            if failure:
                raise OSError(*failure)
        return [result for result, _ in outcomes]

    def save(self, fields: Mapping[str, Any], share: int, chunks: Iterable[Data]) -> None:
        """`chunks` are this rank's `share` bytes. Shares are equal, or only rank 0 has one."""
        self._last_number += 1
        final = self._path / f"save-{self._last_number:06}"
        draft, rank = final.with_suffix(_DRAFT), self._group.rank
        # A state's share is a power of two, so it fills its files.
        size = saves.FILE_BYTES if share and share % saves.FILE_BYTES == 0 else share

        def begin() -> None:
            self.prune()
            if rank == 0:
                draft.mkdir()

        def write() -> list[str]:
            return saves.write_files(draft, rank * share // size, size, chunks) if share else []

        def publish(files: list[str]) -> None:
            if rank == 0:
                data = {"file_bytes": size, "files": files}
                saves.write_manifest(draft, {**self._program, **fields, **data})
                draft.rename(final)
                saves.sync_names(self._path)

        with self._writing():
            try:
                self._everywhere(begin)
                files = [digest for digests in self._everywhere(write) for digest in digests]
                self._everywhere(lambda: publish(files))
            except OSError:
                if rank == 0:
                    shutil.rmtree(draft, ignore_errors=True)
                raise
        self._kept = final.name
