"""Which device `auto` picks. The bits are the same on all, so this is only about time."""

from functools import cache

from samebits.ir.errors import Error, TooLargeError
from samebits.runtime.device import Device
from samebits.runtime.devices import AUTO, open_device

# Below this, a card's launches and transfers cost more than it saves.
_WORTH_A_CARD = 1 << 20


@cache
def _usable(name: str) -> Device | None:
    try:
        return open_device(name)
    except Error:
        return None


def fastest(name: str, nbytes: int, what: str = "the program", touched: int = 0) -> Device:
    """
    The named device, or under auto the fastest real one that has `nbytes` free.

    `touched` is the size of the largest array, if that need not be stored.
    """
    if name != AUTO:
        found = [open_device(name)]
    else:
        names = ("cuda", "cpu") if max(nbytes, touched) >= _WORTH_A_CARD else ("cpu",)
        found = [device for device in map(_usable, names) if device is not None]
        found = found or [open_device("interpreter")]
    for device in found[:-1]:
        try:
            device.require_memory(nbytes, what)
        except TooLargeError:
            continue
        return device
    found[-1].require_memory(nbytes, what)
    return found[-1]
