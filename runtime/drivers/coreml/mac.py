"""Whether this machine can have a Neural Engine. Asking loads neither coremltools nor xDSL."""

import platform

from samebits.ir.errors import UnavailableError

# The first to have compute plans.
_OLDEST = (14, 4)
_EMULATE = "coreml:emulated runs the same packages on any machine"


def require_mac() -> str:
    """Gives the name and the version of the system."""
    system, machine = platform.system(), platform.machine()
    if system != "Darwin":
        message = f"it needs macOS on Apple silicon, and this is {system} on {machine}"
        raise UnavailableError(message, hint=_EMULATE)
    if machine != "arm64":
        raise UnavailableError(
            f"it needs Apple silicon, and this Python is built for {machine}",
            hint="on Apple silicon, use an arm64 Python, not one under Rosetta",
        )
    release = platform.mac_ver()[0]
    if tuple(int(part) for part in release.split(".") if part.isdigit()) < _OLDEST:
        raise UnavailableError(
            f"it needs macOS {_OLDEST[0]}.{_OLDEST[1]} or later, and this is macOS {release}",
            hint="earlier versions cannot say whether a model runs on the Neural Engine",
        )
    return f"macOS {release}"
