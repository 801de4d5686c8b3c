"""Lists the devices: what was found, and why the others were not."""

from __future__ import annotations

from dataclasses import dataclass

from samebits.ir.errors import Error, UnavailableError
from samebits.runtime import plugins
from samebits.runtime.devices import has_verdict, names_of, open_device
from samebits.runtime.drivers.families import BUILT_IN
from samebits.runtime.plugins import DevicePlugin, Name, blaming


@dataclass(frozen=True)
class DeviceInfo:
    """
    `status` is found, refused or absent, or `present` for a device that is probed only when it is
    first used. `detail` describes the device, or gives the reason.
    """

    name: str
    status: str
    detail: str
    provenance: str | None = None
    hint: str | None = None


def describe(name: str) -> DeviceInfo:
    try:
        device = open_device(name)
    except Error as error:
        if not isinstance(error, UnavailableError):
            return DeviceInfo(name, "refused", error.message, hint=error.hint)
        cause = error.__cause__ if isinstance(error.__cause__, Error) else error
        return DeviceInfo(name, "absent", cause.message, hint=error.hint)
    return DeviceInfo(name, "found", device.description, device.provenance)


def _listed(plugin: DevicePlugin, name: str) -> DeviceInfo:
    try:
        with blaming(plugin.name):
            seen = None if has_verdict(name) else plugin.sight(Name.parse(name).variant)
    except Error as error:
        status = "absent" if isinstance(error, UnavailableError) else "refused"
        return DeviceInfo(name, status, error.message, hint=error.hint)
    if seen is None:
        return describe(name)
    return DeviceInfo(name, "present", *seen, hint="it is probed when it is first used")


def devices() -> list[DeviceInfo]:
    """What was found, what was refused and why, and what is absent and why."""
    listed = []
    for family in plugins.families():
        try:
            plugin = plugins.find(family)
            assert plugin is not None
            listed += [_listed(plugin, name) for name in names_of(plugin)]
        except Error as error:
            listed.append(DeviceInfo(family, "refused", error.message, hint=error.hint))
    for own in BUILT_IN:
        for claim in plugins.claims_on(own.name):
            listed.append(DeviceInfo(claim, "refused", f"{own.name} is a built-in device's name"))
    return listed
