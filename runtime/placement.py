"""Which device `auto` picks. The bits are the same on all, so this is only about time."""

import copy
from collections.abc import Callable, Iterable
from functools import cache
from typing import TypeVar

from samebits.ir.errors import (
    BuildError,
    DeviceError,
    Error,
    TooLargeError,
    UnavailableError,
    UnsupportedError,
)
from samebits.runtime.device import Device
from samebits.runtime.devices import AUTO, auto_names, open_device
from samebits.runtime.packs.active import SHELF, SelfTestError

Outcome = TypeVar("Outcome")

INTERPRETER = "interpreter"
# Absent, too small, unable or failing. A mismatch is none of these.
REASONS_TO_MOVE_ON = (UnavailableError, TooLargeError, UnsupportedError, BuildError, DeviceError)
# Below this, a card's launches and transfers cost more than it saves.
_WORTH_A_CARD = 1 << 20


class Stay(Exception):
    """Wraps a failure after which no other device may try, as an argument is already lost."""


def candidates(nbytes: int) -> list[str]:
    """The fastest first, for work whose largest array has this size."""
    names = auto_names(nbytes >= _WORTH_A_CARD)
    if shelf := SHELF.get():
        # A pack is there to save the compiler, so the devices that it was built for come first.
        names.sort(key=lambda name: not shelf.serves(name))
    return [*names, INTERPRETER]


def _try_opening(name: str) -> Device | Error:
    try:
        device = open_device(name)
    except Error as error:
        if isinstance(error, SelfTestError):
            raise
        # A device that failed its probe is passed over like one that is absent.
        return UnavailableError(error.message, hint=error.hint)
    if device.provenance != "silicon":
        return UnavailableError(f"{name} is emulated")
    return device


_opened_or_why_not = cache(_try_opening)


def _opened(name: str) -> Device | Error:
    """Without a compiler, whether a device opens depends on the pack that probes it."""
    if (shelf := SHELF.get()) is None:
        return _opened_or_why_not(name)
    return shelf.opened.get(name) or shelf.opened.setdefault(name, _try_opening(name))


def first_that_works(
    names: Iterable[str], attempt: Callable[[Device], Outcome]
) -> tuple[Outcome, tuple[tuple[str, str], ...]]:
    """What the first device to succeed gave, and the reason for each one before it."""
    failures: dict[str, Error] = {}
    for name in dict.fromkeys(names):
        try:
            if isinstance(device := _opened(name), Error):
                raise copy.copy(device)
            outcome = attempt(device)
        except REASONS_TO_MOVE_ON as error:
            # A copy has no traceback, which would keep the attempt's buffers alive.
            failures[name] = copy.copy(error)
        except Stay as stay:
            raise stay.args[0] from None
        else:
            return outcome, tuple((name, error.message) for name, error in failures.items())
    tried = [error for name, error in failures.items() if name != INTERPRETER]
    telling = [error for error in tried if not isinstance(error, UnavailableError)]
    raise (telling or list(failures.values()))[-1]


def fastest(name: str, nbytes: int, what: str = "the program", touched: int = 0) -> Device:
    """
    The named device, or under auto the fastest real one that has `nbytes` free.

    `touched` is the size of the largest array, if that need not be stored.
    """

    def with_room(device: Device) -> Device:
        device.require_memory(nbytes, what)
        return device

    if name != AUTO:
        return with_room(open_device(name))
    return first_that_works(candidates(max(nbytes, touched)), with_room)[0]
