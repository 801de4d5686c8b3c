"""Finds devices by name, and lists them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from samebits.ir.errors import Error, UnavailableError
from samebits.runtime import settings
from samebits.runtime.device import Device
from samebits.runtime.locks import Lock

AUTO = "auto"
_NAMES = ("interpreter", "cpu", "cuda", "cuda:emulated")
_CARD = re.compile(r"cuda(?::([0-9]{1,4}))?")
_opened: dict[str, Device] = {}
_opening = Lock()


def device_name(name: object) -> str:
    """The usual spelling of a device's name. None stands for the default."""
    name = settings.default_device() if name is None else name
    if name == AUTO or name in _NAMES:
        return str(name)
    if card := _CARD.fullmatch(str(name)):
        return f"cuda:{int(card[1])}" if int(card[1]) else "cuda"
    known = ", ".join([AUTO, *_NAMES, "cuda:N"])
    raise UnavailableError(f"there is no device called {name!r}", hint=f"the names are {known}")


def is_card(name: str) -> bool:
    """Whether the device has memory of its own."""
    return _CARD.fullmatch(name) is not None


def _open(name: str) -> Device:
    if name == "interpreter":
        from samebits.runtime.drivers.reference import ReferenceDevice

        return ReferenceDevice()
    if name == "cpu":
        from samebits.runtime.drivers.iree import CpuDevice

        return CpuDevice()
    if name == "cuda:emulated":
        from samebits.runtime.drivers.cuda_emulated import EmulatedCudaDevice

        return EmulatedCudaDevice()
    from samebits.runtime.drivers.cuda import CudaDevice

    return CudaDevice(int(name.partition(":")[2] or 0))


def open_device(name: str) -> Device:
    """`name` is a result of `device_name`, other than auto."""
    if name not in _opened:
        with _opening():
            if name not in _opened:
                try:
                    _opened[name] = _open(name)
                except UnavailableError as error:
                    message = f"{name} is not available: {error.message}"
                    raise UnavailableError(message, hint=error.hint) from error
    return _opened[name]


@dataclass(frozen=True)
class DeviceInfo:
    """`status` is found, refused or absent. `detail` describes the device, or gives the reason."""

    name: str
    status: str
    detail: str
    provenance: str | None = None
    hint: str | None = None


def _describe(name: str) -> DeviceInfo:
    try:
        device = open_device(name)
    except Error as error:
        cause = error.__cause__ if isinstance(error.__cause__, Error) else error
        status = "absent" if isinstance(error, UnavailableError) else "refused"
        return DeviceInfo(name, status, cause.message, hint=error.hint)
    return DeviceInfo(name, "found", device.description, device.provenance)


def _names() -> Iterator[str]:
    for name in _NAMES:
        yield name
        if name == "cuda" and name in _opened:
            from samebits.runtime.drivers.cuda import card_count

            yield from (f"cuda:{ordinal}" for ordinal in range(1, card_count()))


def devices() -> list[DeviceInfo]:
    """What was found, what was refused and why, and what is absent and why."""
    return [_describe(name) for name in _names()]
