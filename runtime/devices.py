"""Finds devices by name, and opens each once."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator

from samebits.ir.errors import DeviceError, Error, MismatchError, TraceError, UnavailableError
from samebits.ir.float_mode import default_float_mode
from samebits.runtime import host, plugins, settings
from samebits.runtime.device import Device
from samebits.runtime.drivers.families import BUILT_IN
from samebits.runtime.locks import Lock
from samebits.runtime.packs.active import SelfTestError
from samebits.runtime.plugins import AUTO as AUTO
from samebits.runtime.plugins import EMULATED, DevicePlugin, Name, blaming

for _plugin in BUILT_IN:
    plugins.add(_plugin)

_spellings = {AUTO: AUTO}
# A driver is opened once, and its mutants share it.
_drivers: dict[str, Device] = {}
_opened: dict[str, Device] = {}
_refusals: dict[str, Error] = {}
_opening: dict[str, Lock] = {}


def register_device(plugin: DevicePlugin | type[DevicePlugin]) -> None:
    """Adds a backend and its driver to this process, as an entry point would."""
    plugin = plugins.as_plugin(plugin)
    name = plugin.name
    if any(name == own.name for own in BUILT_IN):
        raise TraceError(f"{name} is the name of a built-in device", hint="choose another name")
    # Programs that were compiled for the earlier plug-in would live on.
    if any(Name.parse(used).family == name for used in _opened):
        hint = "choose another name, or start a new process"
        raise TraceError(f"a device called {name} is already in use", hint=hint)
    plugins.add(plugin)
    for known in (_spellings, _drivers, _refusals):
        for stale in [key for key in known if Name.parse(key).family == name]:
            del known[stale]


def names_of(plugin: DevicePlugin) -> list[str]:
    with blaming(plugin.name):
        return [str(Name(plugin.name, variant)) for variant in plugin.variants()]


def _working_names() -> Iterator[tuple[DevicePlugin, str]]:
    for plugin in plugins.working():
        with contextlib.suppress(Error):
            yield from ((plugin, name) for name in names_of(plugin))


def _spell(text: object) -> str:
    name = Name.parse(text if isinstance(text, str) else "")
    plugin = plugins.find(name.family) if str(name) == text else None
    with blaming(name.family):
        variant = plugin.spell(name.variant) if plugin else None
        if plugin is None or variant is None:
            known = ", ".join([AUTO, *(known for _, known in _working_names())])
            message = f"there is no device called {text!r}"
            raise UnavailableError(message, hint=f"the names are {known}")
        if name.mutant and name.mutant not in plugin.mutants():
            hint = f"its mutants are {', '.join(plugin.mutants()) or 'none'}"
            raise UnavailableError(f"{name.family} has no mutant {name.mutant!r}", hint=hint)
    return str(name._replace(variant=variant))


def device_name(name: object) -> str:
    """The usual spelling of a device's name. None stands for the default."""
    name = settings.default_device() if name is None else name
    if not isinstance(name, str):
        return _spell(name)
    return _spellings.get(name) or _spellings.setdefault(name, _spell(name))


def is_card(name: str) -> bool:
    """Whether the device has memory of its own."""
    return name != AUTO and open_device(name).space != host.SPACE


def auto_names(is_large: bool) -> list[str]:
    """The devices that auto may pick, the fastest first. Only large work is worth a search."""
    if not is_large:
        return ["cpu"]
    speeds = {
        name: plugin.speed
        for plugin, name in _working_names()
        if plugin.speed is not None and Name.parse(name).variant != EMULATED
    }
    return sorted(speeds, key=lambda name: -speeds[name])


def mutants_of(name: str) -> list[str]:
    """The names of a device's mutants."""
    parts = Name.parse(device_name(name))
    plugin = plugins.find(parts.family)
    return [str(parts._replace(mutant=kind)) for kind in (plugin.mutants() if plugin else ())]


def unprobed(name: str) -> Device:
    """The device, before any probe."""
    parts = Name.parse(name)
    with _opening.setdefault(name, Lock())():
        if name in _drivers:
            return _drivers[name]
        if parts.mutant:
            from samebits.runtime.drivers.mutant import MutantDevice

            real = unprobed(str(parts._replace(mutant="")))
            real = open_device(real.name) if real.may_withhold else real
            device: Device = MutantDevice(real, parts.mutant)
        else:
            plugin = plugins.find(parts.family)
            assert plugin is not None
            with blaming(parts.family):
                device = plugin.open(parts.variant)
            if not isinstance(device, Device):
                raise DeviceError(f"the plug-in {parts.family} opened {device!r}, not a Device")
            for attribute in ("description", "space", "target"):
                # A property is not called, as a card's description would load its compiler.
                if not hasattr(type(device), attribute) and not hasattr(device, attribute):
                    raise DeviceError(f"the device of the plug-in {name} has no {attribute}")
        device.name = name
        if parts.variant == EMULATED:
            device.provenance = EMULATED
        return _drivers.setdefault(name, device)


def _probed(device: Device) -> Device:
    if device.target is not None:
        from samebits.runtime import probe

        with blaming(Name.parse(device.name).family):
            probe.probe(device)
    return device


def open_device(name: str) -> Device:
    """A device that has passed its probe. `name` is a result of `device_name`, other than auto."""
    return _opened.get(name) or _open(name)


@default_float_mode
def _open(name: str) -> Device:
    """A driver's threads inherit the floating-point mode of the one that starts them."""
    with _opening.setdefault(name, Lock())():
        if name in _refusals:
            raise copy.copy(_refusals[name])
        if name not in _opened:
            try:
                _opened[name] = _probed(unprobed(name))
            except SelfTestError:
                raise
            except MismatchError as error:
                _refusals[name] = copy.copy(error)
                raise
            except UnavailableError as error:
                message = f"{name} is not available: {error.message}"
                raise UnavailableError(message, hint=error.hint) from error
        return _opened[name]


def has_verdict(name: str) -> bool:
    """Whether the device has passed or failed its probe."""
    return name in _opened or name in _refusals
