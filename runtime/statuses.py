"""The exit status that an error calls for."""

from samebits.ir import errors

# 1: a check failed or a result left its range. 2: bad input. 3: the device cannot do it.
_STATUSES: tuple[tuple[type[BaseException], int], ...] = (
    (errors.OutOfRangeError, 1),
    (errors.MismatchError, 1),
    (errors.UnavailableError, 3),
    (errors.BuildError, 3),
    (errors.DeviceError, 3),
    (MemoryError, 3),
)


def status_of(error: errors.Error | MemoryError | OSError | Warning) -> int:
    return next((status for kind, status in _STATUSES if isinstance(error, kind)), 2)
