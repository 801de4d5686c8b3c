"""Reads users' files: up to a limit, and as text however an editor saved them."""

import io
from typing import BinaryIO

from samebits.ir.errors import Error, Place, TraceError
from samebits.runtime.allowance import allowed, or_raise

_CHUNK = 1 << 20


def too_long(name: str, kind: type[Error] = TraceError) -> Error:
    message = f"this has over {allowed().file_bytes:,} bytes"
    hint = or_raise("file_bytes", "check that it is the right file")
    return kind(message, where=Place(name, 1, text=""), hint=hint)


def read_limited(stream: BinaryIO, name: str, kind: type[Error] = TraceError) -> bytes:
    """A device or a pipe may have no end, and so no size to ask for."""
    most, data = allowed().file_bytes, io.BytesIO()
    while chunk := stream.read(_CHUNK):
        if data.tell() + len(chunk) > most:
            raise too_long(name, kind)
        data.write(chunk)
    return data.getvalue()


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, and failing those Windows-1252, with any line ends as newlines."""
    from json import detect_encoding

    try:
        text = data.decode(encoding := detect_encoding(data))
    except UnicodeDecodeError:
        text = data.decode("cp1252" if encoding == "utf-8" else encoding, errors="replace")
    return with_newlines(text)


def with_newlines(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
