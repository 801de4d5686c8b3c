"""Reads the arguments that must be known while tracing: integers, shapes, dtypes, devices."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from samebits.frontend.graph import caller
from samebits.ir.errors import BoundsError, Error, TraceError, UnsupportedError
from samebits.ir.types import ALL, DType, Shape
from samebits.runtime.devices import AUTO, device_name, open_device

# The interpreter is NumPy, which allows no more.
MAX_RANK = 64
ORDERS = ("C", "F", "A", "K")
PYTHON_NUMBERS = frozenset({bool, int, float, complex})
_ONLY_INT = frozenset({int})
_DTYPE_OF_CLASS = {dtype.type: dtype for dtype in ALL}


class MissingError(UnsupportedError, TraceError):
    """NumPy has the function or the argument, and samebits does not."""


def missing(what: str) -> MissingError:
    return MissingError(
        f"samebits does not have {what}",
        where=caller(),
        hint="outside compiled code, give NumPy np.asarray(x); its bits may vary by machine",
    )


def as_int(value: Any, what: str) -> int:
    try:
        return operator.index(value)
    except Error:
        raise
    except TypeError:
        raise TraceError(f"{what} must be an integer, got {value!r}", where=caller()) from None


def as_ints(value: Any, what: str) -> tuple[int, ...]:
    """One integer, or a sequence of them."""
    if type(value) is int:
        return (value,)
    if type(value) is tuple and _ONLY_INT.issuperset(map(type, value)):
        return value
    if isinstance(value, tuple | list | range) or getattr(value, "ndim", 0) > 0:
        return tuple([item if type(item) is int else as_int(item, what) for item in value])
    return (as_int(value, what),)


def as_shape(value: Any) -> Shape:
    shape = as_ints(value, "a size")
    if shape and min(shape) < 0:
        raise TraceError(f"the shape {shape} has a negative size", where=caller())
    if len(shape) > MAX_RANK:
        raise TraceError(f"{len(shape)} axes are more than {MAX_RANK}", where=caller())
    if math.prod(filter(None, shape)) >> 63:
        message = f"the shape {shape} has more elements than an int64 can count"
        raise TraceError(message, where=caller())
    return shape


def as_axis(axis: Any, ndim: int) -> int:
    number = as_int(axis, "an axis")
    if not -ndim <= number < ndim:
        raise BoundsError(f"axis {number} is out of range for rank {ndim}", where=caller())
    return number % ndim


def as_axes(axes: Any, ndim: int) -> tuple[int, ...]:
    """Distinct axes, in the order given."""
    found = tuple([as_axis(axis, ndim) for axis in as_ints(axes, "an axis")])
    if len(set(found)) < len(found):
        raise TraceError(f"an axis is repeated in {axes}", where=caller())
    return found


def as_dtype(dtype: Any) -> DType:
    if isinstance(dtype, np.dtype) and dtype in ALL:
        return dtype
    if type(dtype) is type and dtype in _DTYPE_OF_CLASS:
        return _DTYPE_OF_CLASS[dtype]
    try:
        found: DType = np.dtype(dtype).newbyteorder("=")
    except (TypeError, ValueError):
        raise TraceError(f"{dtype!r} is not a dtype", where=caller()) from None
    if found not in ALL:
        raise TraceError(f"arrays of {found} are not supported", where=caller())
    return found


def as_device(device: Any) -> str | None:
    """The usual spelling of a device that is present."""
    if device is None:
        return None
    name = device_name(device)
    if name != AUTO:
        open_device(name)
    return name


def one_of(value: Any, choices: Sequence[str], what: str) -> str:
    if not isinstance(value, str) or value not in choices:
        known = ", ".join(map(repr, choices))
        raise TraceError(f"{what} must be one of {known}, got {value!r}", where=caller())
    return value
