"""
Programs, and other plain data, as versioned bytes. Nothing is pickled.

After a header line come the length of a JSON outline, the outline, and the raw bytes that it
points into. The only classes that it can name are the dataclasses and named tuples of `codegen`
and `ir`, so a new kind of step needs no code here.
"""

import dataclasses
import importlib
import json
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from samebits.ir.errors import TraceError
from samebits.ir.types import ALL, U8, Data, DType

VERSION = 1
_HEADER = re.compile(rb"samebits data ([0-9]{1,9})\n")
_LENGTH_BYTES = 8
_RECORD = re.compile(r"(samebits\.(?:codegen|ir)(?:\.[a-z]\w*)+):(\w+)")
_DTYPES = {dtype.name: dtype for dtype in ALL}


def _field_names(kind: Any) -> list[str] | None:
    if not isinstance(kind, type):
        return None
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind) if field.init]
    return list(kind._fields) if issubclass(kind, tuple) and hasattr(kind, "_fields") else None


def _spell_dtype(dtype: DType) -> Any:
    if dtype.fields is not None:
        return [[name, _spell_dtype(field[0])] for name, field in dtype.fields.items()]
    if dtype not in ALL:
        raise TypeError(f"an array of {dtype} is not plain data")
    return dtype.name


def _read_dtype(spelled: Any) -> DType:
    if isinstance(spelled, str):
        return _DTYPES[spelled]
    return np.dtype([(name, _read_dtype(field)) for name, field in spelled])


def _outline(value: Any, raw: bytearray) -> Any:
    """A JSON array is a tuple. Any other container is an object, whose one key gives its kind."""
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, float):
        return {"float": value.hex()}
    if isinstance(value, bytes):
        raw += value
        return {"bytes": [len(raw) - len(value), len(raw)]}
    if isinstance(value, np.dtype):
        return {"dtype": _spell_dtype(value)}
    if isinstance(value, np.ndarray):
        return {"array": _outline((value.dtype, value.shape, value.tobytes()), raw)}
    name = f"{type(value).__module__}:{type(value).__qualname__}"
    if (fields := _field_names(type(value))) is not None and _RECORD.fullmatch(name):
        return {name: {field: _outline(getattr(value, field), raw) for field in fields}}
    if type(value) is tuple:
        return [_outline(item, raw) for item in value]
    if type(value) is list:
        return {"list": _outline(tuple(value), raw)}
    if isinstance(value, Mapping):
        return {"mapping": _outline(tuple(value.items()), raw)}
    raise TypeError(f"a {name} is not plain data")


@cache
def _record_class(name: str) -> Any:
    match = _RECORD.fullmatch(name)
    kind = getattr(importlib.import_module(match[1]), match[2], None) if match else None
    # A module also holds the classes that it has imported from elsewhere.
    if kind is None or _field_names(kind) is None or f"{kind.__module__}:{kind.__name__}" != name:
        raise ValueError(f"{name} is not a kind of record")
    return kind


def _slice(raw: memoryview, start: int, stop: int) -> memoryview:
    if not 0 <= start <= stop <= len(raw):
        raise ValueError("it is cut short")
    return raw[start:stop]


def _value(outline: Any, raw: memoryview) -> Any:
    if isinstance(outline, list):
        return tuple([_value(item, raw) for item in outline])
    if not isinstance(outline, dict):
        return outline
    ((kind, body),) = outline.items()
    if kind == "float":
        return float.fromhex(body)
    if kind == "bytes":
        return bytes(_slice(raw, *body))
    if kind == "dtype":
        return _read_dtype(body)
    if kind == "array":
        dtype, shape, data = body
        flat = np.frombuffer(_slice(raw, *data["bytes"]), U8)
        array: Data = flat.view(_read_dtype(dtype["dtype"])).reshape(shape)
        return array
    if kind in ("list", "mapping"):
        return (list if kind == "list" else dict)(_value(body, raw))
    return _record_class(kind)(**{field: _value(item, raw) for field, item in body.items()})


def encode(value: Any) -> bytes:
    """
    Takes scalars, bytes, arrays, tuples, lists, mappings and records.

    >>> decode(encode({"a": (1, -0.0, b"b")}))
    {'a': (1, -0.0, b'b')}
    """
    raw = bytearray()
    outline = json.dumps(_outline(value, raw), separators=(",", ":")).encode()
    header = f"samebits data {VERSION}\n".encode()
    return b"".join([header, len(outline).to_bytes(_LENGTH_BYTES, "little"), outline, raw])


def decode(data: bytes) -> Any:
    """Arrays are read-only views of `data`. A record may lack the fields that have defaults."""
    if not (header := _HEADER.match(data)):
        raise TraceError("these bytes are not samebits data")
    if int(header[1]) != VERSION:
        message = f"this data has version {int(header[1])}, and this release reads {VERSION}"
        raise TraceError(message, hint="upgrade samebits")
    start = header.end() + _LENGTH_BYTES
    stop = start + int.from_bytes(data[header.end() : start], "little")
    try:
        return _value(json.loads(data[start:stop]), memoryview(data)[stop:])
    except (ValueError, TypeError, LookupError, AttributeError, ImportError, RecursionError) as e:
        raise TraceError(f"this data is damaged, or is from another release: {e}") from None
