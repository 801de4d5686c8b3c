"""Version 1 of the worker's lines. docs/worker.md states it, and it never changes."""

import binascii
import json
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from blake3 import blake3

from samebits.ir import errors
from samebits.runtime.evidence import check_level
from samebits.runtime.statuses import status_of

VERSION = 1
Fields = dict[str, Any]
Id = str | int | None

SOURCES = ("qasm", "file", "data")
_LONGEST_ID, _LONGEST_QUOTE = 256, 60
_NAME = re.compile("[0-9a-f]{64}")
# The most specific first.
_CODES = (
    *("QasmError", "BoundsError", "TraceError", "UnsupportedError", "UnavailableError"),
    *("BuildError", "DeviceError", "TooLargeError", "OutOfRangeError", "MismatchError"),
)


class RequestError(errors.TraceError):
    """A line breaks the protocol."""


class Request(NamedTuple):
    """A field that is left out, or null, has its default."""

    type: str
    id: Id = None
    program: str | None = None
    qasm: str | None = None
    file: str | None = None
    data: bytes | None = None
    inputs: Fields | list[Any] | None = None
    format: str | None = None
    optimize: int | None = None
    shots: int | None = None
    seed: int | None = None
    max_trips: int | None = None
    check: str | None = None
    save: list[str | None] | None = None
    inline: bool = False
    receipt: bool = False
    race: float = 60.0
    job: Id = None
    now: bool = False


def name_of(source: bytes) -> str:
    return blake3(source).hexdigest()


def quoted(value: Any) -> str:
    """Only a short value is shown, and a nested one could be too deep to print."""
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    text = json.dumps(value[: 2 * _LONGEST_QUOTE] if isinstance(value, str) else value)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."


def wrong(name: str, wanted: str, value: Any, hint: str | None = None) -> RequestError:
    return RequestError(f"{name} must be {wanted}, got {quoted(value)}", hint=hint)


def _of_type(kind: Any, wanted: str) -> Callable[[str, Any], Any]:
    def read(name: str, value: Any) -> Any:
        if not isinstance(value, kind):
            raise wrong(name, wanted, value)
        return value

    return read


def is_id(value: Any) -> bool:
    if type(value) is int:
        return abs(value) < 1 << 53
    return type(value) is str and len(value) <= _LONGEST_ID


def _id(name: str, value: Any) -> Any:
    if not is_id(value):
        wanted = f"a string of at most {_LONGEST_ID} characters, or an integer below 2^53"
        raise wrong(name, wanted, value)
    return value


def _whole(name: str, value: Any) -> int:
    number = value
    if type(value) is str and value.isascii() and value.isdecimal() and len(value) <= 20:
        number = int(value)
    if type(number) is not int or not 0 <= number < 1 << 64:
        hint = "write digits alone, as a string if your JSON library would round them"
        raise wrong(name, "a whole number from 0 to 2^64 - 1", value, hint)
    return number


def _seconds(name: str, value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value < 1e9:
        raise wrong(name, "a number of seconds, or 0 for none", value)
    return float(value)


def _program(name: str, value: Any) -> str:
    if not isinstance(value, str) or not _NAME.fullmatch(value):
        hint = "send OpenQASM as qasm, or a path as file"
        raise wrong(name, "the BLAKE3 of the program's bytes, in lower-case hex", value, hint)
    return value


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise wrong(name, "a string", value)
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise RequestError(f"{name} has a lone surrogate at position {error.start}") from None
    return value


def path(name: str, value: Any) -> str:
    if not _text(name, value) or "\0" in value:
        raise wrong(name, "a path", value)
    return str(value)


def base64(name: str, value: Any) -> bytes:
    try:
        return binascii.a2b_base64(value, strict_mode=True)
    except (TypeError, ValueError):
        raise wrong(name, "base64, with padding and no line breaks", value) from None


def _paths(name: str, value: Any) -> list[str | None]:
    listed = value if isinstance(value, list) else [value]
    return [None if item is None else path(name, item) for item in listed]


_flag = _of_type(bool, "true or false")
_JOB: dict[str, Callable[[str, Any], Any]] = {
    "program": _program,
    "qasm": _text,
    "file": path,
    "data": base64,
    "inputs": _of_type(dict | list, "an object for a circuit, or a list for a function"),
    "format": _text,
    **dict.fromkeys(("optimize", "shots", "seed", "max_trips"), _whole),
    "check": lambda name, value: check_level(_text(name, value)),
}
_READERS: dict[str, dict[str, Callable[[str, Any], Any]]] = {
    "prepare": {"id": _id, **_JOB, "race": _seconds},
    "run": {"id": _id, **_JOB, "save": _paths, "inline": _flag, "receipt": _flag},
    "cancel": {"id": _id, "job": _id},
    "status": {"id": _id},
    "quit": {"id": _id, "now": _flag},
}


def _as_object(pairs: list[tuple[str, Any]]) -> Fields:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        unseen = set(fields)
        for name, _ in pairs:
            if name not in unseen:
                raise ValueError(f"it has the field {quoted(name)} twice")
            unseen.remove(name)
    return fields


def _finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(f"{text[:_LONGEST_QUOTE]} is not a finite float64")
    return value


_decoder = json.JSONDecoder(
    object_pairs_hook=_as_object, parse_float=_finite, parse_constant=_finite
)
_encoder = json.JSONEncoder(separators=(",", ":"), check_circular=False)


def decode(line: bytes) -> Fields:
    try:
        fields = _decoder.decode(line.decode().removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        reason = "it is nested too deeply" if isinstance(error, RecursionError) else error
        hint = 'send one object on each line, in UTF-8, such as {"type": "status"}'
        raise RequestError(f"this line is not valid JSON: {reason}", hint=hint) from None
    if not isinstance(fields, dict):
        raise wrong("a line", "a JSON object", fields)
    return fields


def request_in(fields: Fields) -> Request:
    """An unknown field is refused, since a misspelt `seed` must not pass for seed 0."""
    version, kind = fields.get("version"), fields.get("type")
    if version is not None and (type(version) is not int or version != VERSION):
        message = f"this line has version {quoted(version)}, and this worker speaks {VERSION}"
        raise RequestError(message, hint="upgrade samebits")
    if not isinstance(kind, str) or kind not in _READERS:
        hint = 'name the request in the field type, as in {"type": "status"}'
        raise wrong("type", f"one of {', '.join(_READERS)}", kind, hint)
    readers, values = _READERS[kind], {}
    for name, value in fields.items():
        if reader := readers.get(name):
            if value is not None:
                values[name] = reader(name, value)
        elif name not in ("type", "version"):
            hint = f"its fields are {', '.join(readers)}"
            raise RequestError(f"{kind} has no field {quoted(name)}", hint=hint)
    if "program" in readers:
        sources = [name for name in SOURCES if name in values]
        if len(sources) > 1:
            raise RequestError(f"{kind} takes one source, got {' and '.join(sources)}")
        if not sources and "program" not in values:
            raise RequestError(f"{kind} needs program, or one of {', '.join(SOURCES)}")
    elif kind == "cancel" and "job" not in values:
        if "id" not in values:
            raise RequestError("cancel needs job, which is the id of the run or prepare to stop")
        values["job"] = values["id"]
    return Request(kind, **values)


def encode(kind: str, id: Id, fields: Fields) -> bytes:
    return _encoder.encode({"version": VERSION, "type": kind, "id": id, **fields}).encode() + b"\n"


def error_fields(error: Exception) -> Fields:
    if isinstance(error, errors.Error):
        codes = (code for code in _CODES if isinstance(error, getattr(errors, code)))
        code = "RequestError" if isinstance(error, RequestError) else next(codes, "Error")
        where = error.where and dict(zip(("file", "line", "column"), error.where))
        fields = {"code": code, "status": status_of(error), "message": error.message}
        return fields | {"hint": error.hint, "where": where, "gate": getattr(error, "gate", None)}
    if isinstance(error, MemoryError):
        return error_fields(errors.TooLargeError(str(error) or "out of memory"))
    # Under `python -W error`, a warning is raised.
    if isinstance(error, OSError | Warning):
        return error_fields(errors.Error(str(error)))
    fields = error_fields(errors.Error(f"{type(error).__name__}: {error}"))
    return fields | {"code": "InternalError", "status": 3}
