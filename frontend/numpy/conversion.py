"""Makes arrays from what is not one yet: Python numbers, NumPy arrays and nested lists."""

from __future__ import annotations

from typing import Any

import numpy as np

from samebits.frontend.array import Array, asarray
from samebits.frontend.evaluate import leaf
from samebits.frontend.graph import caller
from samebits.frontend.numpy import views
from samebits.frontend.numpy.arguments import MAX_RANK, PYTHON_NUMBERS, as_dtype
from samebits.ir.errors import Error, TraceError
from samebits.ir.float_mode import default_rounding
from samebits.ir.types import BF16, COMPLEX, INTEGERS, Data, DType, with_plain_bools


class NumberTooLargeError(TraceError, OverflowError):
    """A Python number does not fit the dtype that it is given."""


def _holds_arrays(value: Any, depth: int = 0) -> bool:
    if not isinstance(value, list | tuple):
        return isinstance(value, Array)
    if depth > MAX_RANK:
        raise TraceError("cannot make an array: the lists are nested too deep", where=caller())
    if PYTHON_NUMBERS.issuperset(map(type, value)):
        return False
    return any(_holds_arrays(item, depth + 1) for item in value)


def _numpy_converts_exactly(source: DType, target: DType) -> bool:
    """Its float-to-integer casts vary with the machine, and bfloat16 may be rounded twice."""
    if BF16 in (source, target) or (source in COMPLEX and target not in COMPLEX):
        return False
    return source.kind in "biu" or target not in INTEGERS


@default_rounding
def _host_data(value: Any, dtype: DType | None) -> Data:
    """`value` in `dtype`, or in its own dtype if our `astype` must do the conversion."""
    try:
        data = np.asarray(value)
        if dtype is not None and data.dtype != dtype:
            is_python = isinstance(value, int | float | complex | list | tuple | range)
            with np.errstate(all="ignore"):
                if data.dtype == object and dtype not in INTEGERS:
                    data = np.array([1.0 * item for item in data.flat]).reshape(data.shape)
                is_lossy = dtype in INTEGERS or (data.dtype in COMPLEX and dtype not in COMPLEX)
                if is_python and is_lossy and not isinstance(value, np.generic):
                    # This refuses the numbers that do not fit.
                    data = np.asarray(value, dtype)
                elif _numpy_converts_exactly(as_dtype(data.dtype), dtype):
                    data = data.astype(dtype)
    except Error:
        raise
    except OverflowError as error:
        raise NumberTooLargeError(f"cannot make an array: {error}", where=caller()) from None
    except (ValueError, TypeError) as error:
        raise TraceError(f"cannot make an array: {error}", where=caller()) from None
    if isinstance(value, np.ma.MaskedArray):
        raise TraceError("masked arrays are not supported", where=caller(), hint="use .filled()")
    return with_plain_bools(data.astype(as_dtype(data.dtype), copy=False))


def from_host(value: Any, dtype: DType | None, device: str | None) -> Array:
    if _holds_arrays(value):
        from samebits.frontend.numpy.joining import stack

        return stack([asarray(item, dtype, device) for item in value])
    array = Array(leaf(_host_data(value, dtype), device))
    return array if dtype is None or array.dtype == dtype else array.astype(dtype)


def filling(value: Any, dtype: DType | None) -> Array:
    """Like `asarray`, but a number becomes a constant of the program and not one of its inputs."""
    if type(value) not in PYTHON_NUMBERS and not isinstance(value, np.generic):
        return asarray(value, dtype)
    data = _host_data(value, dtype)
    array = views.literal(data[()], data.dtype)
    return array if dtype is None or array.dtype == dtype else array.astype(dtype)
