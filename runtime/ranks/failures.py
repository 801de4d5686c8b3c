"""An exception as JSON, so that one rank's failure can be raised on the others."""

import json

from samebits.ir import errors
from samebits.ir.errors import DeviceError, Error, Place, TooLargeError

_LONGEST_TEXT = 2000
# No description is longer, even if each character takes JSON's longest escape.
MOST_BYTES = 12 * 4 * _LONGEST_TEXT + 1024


def _as_ours(error: BaseException) -> Error:
    if isinstance(error, Error):
        return error
    if isinstance(error, MemoryError):
        return TooLargeError(str(error) or "out of memory")
    if isinstance(error, OSError):
        return Error(str(error))
    if isinstance(error, KeyboardInterrupt):
        return DeviceError("it was interrupted")
    return DeviceError(f"{type(error).__name__}: {error}")


def describe(error: BaseException) -> bytes:
    ours = _as_ours(error)
    kind = next(kind for kind in type(ours).__mro__ if vars(errors).get(kind.__name__) is kind)
    file, line, column, text = ours.where or (None, 0, 0, None)
    texts = [part and part[:_LONGEST_TEXT] for part in (ours.message, ours.hint, file, text)]
    return json.dumps([kind.__name__, getattr(ours, "gate", None), line, column, *texts]).encode()


def rebuild(description: bytes, rank: int) -> Error:
    kind, gate, line, column, message, hint, file, text = json.loads(description)
    where = None if file is None else Place(file, line, column, text)
    error: Error = vars(errors)[kind](f"on rank {rank}: {message}", where=where, hint=hint)
    if isinstance(error, errors.OutOfRangeError | errors.MismatchError):
        error.gate = gate
    return error
