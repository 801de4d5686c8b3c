"""DLPack, both ways. It always copies, because consumers are free to ignore a read-only flag."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from samebits.frontend.array import Array, asarray
from samebits.frontend.graph import caller
from samebits.ir.errors import TraceError
from samebits.ir.types import BF16, U16

__all__ = ["from_dlpack"]

HOST = (1, 0)
_UINT, _BFLOAT = 1, 4
# Where a capsule of each name keeps its element type: a code, then the width in bits.
_TYPE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}


class ExchangeError(TraceError, BufferError):
    """Memory cannot be handed over in the way that was asked for."""


def _retype(capsule: Any, old: int, new: int) -> bool:
    """Changes the type code of a 16-bit tensor, since NumPy passes bfloat16 only as uint16."""
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    name = get_name(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    if name not in _TYPE_OFFSETS:
        return False
    address = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    element = (ctypes.c_uint8 * 2).from_address(address + _TYPE_OFFSETS[name])
    if tuple(element) != (old, 16):
        return False
    element[0] = new
    return True


def _refuse_sharing(copy: bool | None) -> None:
    if copy is False:
        message = "samebits arrays share no memory, so DLPack needs a copy"
        raise ExchangeError(message, where=caller(), hint="leave out copy=False")


def export(x: Array, stream: Any, max_version: Any, dl_device: Any, copy: bool | None) -> Any:
    _refuse_sharing(copy)
    if stream is not None or (dl_device is not None and tuple(dl_device) != HOST):
        raise ExchangeError("arrays are exported only to the host, with no stream", where=caller())
    data = np.array(x)
    if data.dtype != BF16:
        return data.__dlpack__(max_version=max_version)
    capsule = data.view(U16).__dlpack__(max_version=max_version)
    _retype(capsule, _UINT, _BFLOAT)
    return capsule


class _ForNumpy:
    """A producer whose bfloat16 reads as uint16."""

    def __init__(self, producer: Any):
        self._producer = producer
        self.is_bfloat16 = False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._producer.__dlpack__(**options)
        self.is_bfloat16 = _retype(capsule, _BFLOAT, _UINT)
        return capsule


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Array:
    """A copy of another library's array. One on a GPU comes by way of the host."""
    if isinstance(x, Array):
        return asarray(x, device=device, copy=copy)
    if not hasattr(x, "__dlpack__"):
        raise TraceError(f"a {type(x).__name__} does not support DLPack", where=caller())
    _refuse_sharing(copy)
    if isinstance(x, np.ndarray):
        return asarray(x, device=device)
    producer = _ForNumpy(x)
    try:
        on_host = x.__dlpack_device__()[0] == HOST[0]
        data = np.from_dlpack(producer, device=None if on_host else "cpu")
    except (BufferError, RuntimeError, TypeError) as error:
        raise ExchangeError(f"cannot import the array: {error}", where=caller()) from None
    return asarray(data.view(BF16) if producer.is_bfloat16 else data, device=device)
