"""Arrays in lines and in .npy files. Their bytes travel, so that no bit is lost to decimals."""

import base64
import io
import math
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from samebits.frontend.array import Array
from samebits.frontend.evaluate import pieces
from samebits.ir.errors import TraceError
from samebits.ir.types import ALL, BF16, BOOL, U8, ArrayType, Data, canonical
from samebits.runtime.outputs import write_npy_header
from samebits.worker import protocol
from samebits.worker.protocol import Fields, RequestError

_DTYPES = {dtype.name: dtype for dtype in ALL}
# NumPy takes some microseconds to spell one.
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}
_MOST_AXES = 64


@contextmanager
def reading(path: str) -> Iterator[BinaryIO]:
    """Only a plain file, as a pipe could hold the worker for ever."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise OSError(0, "it is not a file")
        with open(path, "rb") as file:
            yield file
    except OSError as error:
        raise TraceError(f"cannot read {path!r}: {error.strerror or error}") from None


def type_fields(array: Array | Data | ArrayType) -> Fields:
    return {"dtype": _NAMES[array.dtype], "shape": list(array.shape)}


def inline(data: Data) -> Fields:
    if (native := data.dtype.newbyteorder("=")) not in ALL:
        raise TraceError(f"samebits has no type {data.dtype}")
    data = data.astype(native, copy=False)
    return type_fields(data) | {"data": base64.b64encode(data.tobytes()).decode()}


def from_inline(fields: Fields, what: str) -> Data:
    name, shape = fields["dtype"], fields["shape"]
    if not isinstance(name, str) or name not in _DTYPES:
        raise protocol.wrong(f"the dtype of {what}", f"one of {', '.join(sorted(_DTYPES))}", name)
    is_short = isinstance(shape, list) and len(shape) <= _MOST_AXES
    if not is_short or not all(type(extent) is int and 0 <= extent < 1 << 63 for extent in shape):
        raise protocol.wrong(f"the shape of {what}", "a list of whole numbers", shape)
    data, dtype = protocol.base64(f"the data of {what}", fields["data"]), _DTYPES[name]
    if len(data) != (needed := math.prod(shape) * dtype.itemsize):
        raise RequestError(f"{what} has {len(data)} bytes, and a {name}{shape} needs {needed}")
    try:
        return np.frombuffer(data, dtype).reshape(shape)
    except ValueError as error:
        raise RequestError(f"{what} cannot be a {name}{shape}: {error}") from None


def _from_file(path: str) -> Data:
    with reading(path) as file:
        try:
            data: Data = np.lib.format.read_array(file, allow_pickle=False)
        except (OSError, MemoryError):
            raise
        except Exception:
            # NumPy's parser raises many kinds, and its messages quote the file.
            raise TraceError(f"{path!r} is not a whole .npy file of numbers") from None
    # This is what NumPy makes of bfloat16.
    if data.dtype == np.dtype("V2"):
        return data.view(BF16)
    if (native := data.dtype.newbyteorder("=")) not in ALL:
        raise TraceError(f"{path!r} holds {data.dtype}, and samebits has no such type")
    return data.astype(native, copy=False)


def read(given: Any, what: str) -> Data:
    names = sorted(given) if isinstance(given, dict) else None
    if names == ["file"]:
        data = _from_file(protocol.path(f"the file of {what}", given["file"]))
    elif names == ["data", "dtype", "shape"]:
        data = from_inline(given, what)
    else:
        raise protocol.wrong(what, "an object with dtype, shape and data, or with file", given)
    if data.dtype == BOOL and data.view(U8).max(initial=0) > 1:
        raise TraceError(f"{what} has a bool that is neither 0 nor 1")
    return data


def _write_elements(file: BinaryIO, array: Array) -> None:
    """A piece at a time, so that a state on a card needs no copy here."""
    for piece in pieces(array.node):
        file.write(canonical(piece).view(U8).data)


def write(file: BinaryIO, array: Array) -> None:
    write_npy_header(file, array.dtype, array.shape)
    _write_elements(file, array)


def encoded(array: Array) -> str:
    _write_elements(memory := io.BytesIO(), array)
    return base64.b64encode(memory.getbuffer()).decode()
