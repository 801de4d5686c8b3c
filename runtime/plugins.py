"""
The door for backends: what a plug-in is, and the table that every family of devices is in.

Entry points are read only for a name that the table lacks, or to list them all.
"""

from __future__ import annotations

import os
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING, Any, NamedTuple

from samebits.codegen.program import Target
from samebits.ir.errors import DeviceError, Error, TraceError, UnsupportedError
from samebits.runtime.locks import Lock

if TYPE_CHECKING:
    from pathlib import Path

    from xdsl.ir import Operation

    from samebits.codegen.backend import Backend
    from samebits.runtime.device import Device

GROUP = "samebits.devices"
AUTO = "auto"
EMULATED = "emulated"
_NAME = re.compile(r"[a-z][a-z0-9_-]*")


class DevicePlugin(ABC):
    """
    A backend and its driver. Its devices are called `name`, or `name:variant`.

    Import the driver inside `open` and the compiler inside `backend`, so that each loads only
    where it is needed.
    """

    name: str
    # Compared with cpu, roughly. Auto tries the fastest first, and never one that has None.
    speed: float | None = None
    # For the source files that SAMEBITS_DUMP writes.
    source_suffix = ".txt"

    @abstractmethod
    def open(self, variant: str) -> Device:
        """Raises UnavailableError if the device is absent."""

    def variants(self) -> Iterable[str]:
        """The devices to list, present or not. "" is the plain name."""
        return ("",)

    def sight(self, variant: str) -> tuple[str, str] | None:
        """
        For a device that is too costly to open only to list it: its description and provenance.

        Raises UnavailableError if it is absent. With None, a listing opens and probes it.
        """
        return None

    def spell(self, variant: str) -> str | None:
        """The usual spelling of a variant, or None if there can be no such device."""
        return variant if variant in self.variants() else None

    def backend(self) -> Backend:
        """It serves each Target whose `backend` is this plug-in's name."""
        raise UnsupportedError(f"{self.name} has no backend")

    def targets(self) -> Iterable[str]:
        """The variants that source can be emitted for, with no device."""
        return self.variants()

    def target(self, variant: str) -> Target:
        return Target(self.name, variant)

    def supports(self, op: Operation, target: Target) -> bool:
        """Whether the backend can run this op of the semantic module exactly."""
        return True

    def files(self, units: Mapping[str, str]) -> dict[str, str]:
        """What `emit -o` writes for a program's units, by path."""
        return {unit + self.source_suffix: text for unit, text in units.items()}

    def save_built(self, files: Mapping[str, str], folder: Path) -> Iterable[Path]:
        """Once `emit -o` has written `files`, adds what only a tool can make of them."""
        return ()

    def mutants(self) -> Mapping[str, Callable[[Backend], Backend]]:
        """The ways to build the backend wrong on purpose. See `samebits.codegen.mutants`."""
        return {}


class Name(NamedTuple):
    """The parts of `family:variant+mutant`."""

    family: str
    variant: str = ""
    mutant: str = ""

    @staticmethod
    def parse(text: str) -> Name:
        real, _, mutant = text.partition("+")
        family, _, variant = real.partition(":")
        return Name(family, variant, mutant)

    def __str__(self) -> str:
        real = f"{self.family}:{self.variant}" if self.variant else self.family
        return f"{real}+{self.mutant}" if self.mutant else real


_table: dict[str, DevicePlugin] = {}
_failures: dict[str, Error] = {}
_loading = Lock()


@contextmanager
def blaming(family: str, kind: type[Error] = DeviceError) -> Iterator[None]:
    """Whatever goes wrong in another package's plug-in becomes an error of ours."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        if type(_table.get(family)).__module__.startswith("samebits."):
            raise
        raise kind(f"the plug-in {family} raised {type(error).__name__}: {error}") from error


def as_plugin(given: Any) -> DevicePlugin:
    is_class = isinstance(given, type) and issubclass(given, DevicePlugin)
    with blaming(repr(given)):
        plugin = given() if is_class else given
    if not isinstance(plugin, DevicePlugin):
        raise TraceError(f"a plug-in is a samebits.DevicePlugin, got {given!r}")
    name = getattr(plugin, "name", None)
    if not isinstance(name, str) or not _NAME.fullmatch(name) or name == AUTO:
        hint = "use lower-case letters, digits, - and _, starting with a letter"
        raise TraceError(f"a plug-in cannot have the name {name!r}", hint=hint)
    if not (plugin.speed is None or isinstance(plugin.speed, int | float)):
        raise TraceError(f"the speed of {name} is a number or None, got {plugin.speed!r}")
    return plugin


def add(plugin: DevicePlugin) -> None:
    _table[plugin.name] = plugin


def _may_be_installed() -> bool:
    """Most machines have no plug-in, and asking importlib.metadata would cost them 30 ms."""
    if any(hasattr(one, "find_distributions") for one in sys.meta_path if one is not PathFinder):
        return True
    for folder in sys.path:
        if not isinstance(folder, str) or folder.endswith(".egg") or os.path.isfile(folder):
            return True
        names: list[str] = []
        with suppress(OSError, ValueError):
            names = [name for name in os.listdir(folder or ".") if name.endswith("-info")]
        for name in names:
            path = os.path.join(folder, name, "entry_points.txt")
            with suppress(OSError), open(path, "rb") as file:
                if GROUP.encode() in file.read():
                    return True
    return False


@cache
def _entry_points() -> dict[str, list[Any]]:
    if not _may_be_installed():
        return {}
    from importlib.metadata import distributions

    found: dict[str, dict[str, Any]] = {}
    for distribution in distributions():
        try:
            for entry in distribution.entry_points.select(group=GROUP):
                found.setdefault(entry.name, {}).setdefault(entry.value, entry)
        except (OSError, TypeError, ValueError):
            # One package's damaged metadata must not hide the others.
            continue
    return {name: list(found[name].values()) for name in sorted(found)}


def _load(family: str) -> DevicePlugin:
    entry, *others = _entry_points()[family]
    if others:
        values = " and ".join(one.value for one in (entry, *others))
        raise DeviceError(f"{values} both claim the name {family}", hint="uninstall one")
    try:
        with blaming(family):
            plugin = as_plugin(entry.load())
    except SystemExit:
        raise DeviceError(f"the plug-in {family} raised SystemExit as it loaded") from None
    if plugin.name != family:
        raise DeviceError(f"the entry point {family} gives a plug-in called {plugin.name}")
    return plugin


def find(family: str) -> DevicePlugin | None:
    """Raises if the plug-in is installed but broken."""
    if family not in _table and family in _entry_points():
        with _loading():
            if family not in _table and family not in _failures:
                try:
                    add(_load(family))
                except Error as error:
                    _failures[family] = error
        if family not in _table:
            failure = _failures[family]
            raise DeviceError(failure.message, hint=failure.hint) from failure
    return _table.get(family)


def families() -> list[str]:
    return list(dict.fromkeys([*_table, *_entry_points()]))


def working() -> Iterator[DevicePlugin]:
    """Every plug-in that loads."""
    for family in families():
        try:
            if plugin := find(family):
                yield plugin
        except Error:
            continue


def claims_on(family: str) -> list[str]:
    """The entry points that have this name."""
    return [entry.value for entry in _entry_points().get(family, ())]
