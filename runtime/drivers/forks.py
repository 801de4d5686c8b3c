"""For a device whose vendor's library cannot be used in a forked child."""

import os

from samebits.ir.errors import DeviceError


def refuse_fork(device: str, opener: int) -> None:
    """`opener` is the id of the process that opened it."""
    if os.getpid() != opener:
        hint = "start processes with multiprocessing's spawn method"
        raise DeviceError(f"{device} was opened before this process was forked", hint=hint)
