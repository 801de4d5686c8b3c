"""A program's text, with line numbers for errors."""

import codecs
from pathlib import Path

import numpy as np

from samebits.ir.errors import Place, QasmError, UnsupportedError
from samebits.ir.types import Data

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


class QasmRefusal(QasmError, UnsupportedError):
    """Valid OpenQASM that samebits does not run."""


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, and failing those Windows-1252, which only comments can be in."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    if encoding is None and b"\0" in data[:2]:
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    try:
        return data.decode(encoding or "utf-8")
    except UnicodeDecodeError:
        return data.decode(encoding or "cp1252", errors="replace")


class Source:
    """Includes resolve in `folder`."""

    def __init__(self, text: str, name: str, folder: Path):
        self.text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        self.name = name
        self.folder = folder
        self._starts = np.cumsum([-1, *map(len, self.text.split("\n"))]) + 1
        self._starts += np.arange(len(self._starts))

    def line(self, offset: int) -> int:
        return int(self._starts.searchsorted(offset, "right"))

    def lines(self, offsets: list[int]) -> Data:
        return np.asarray(self._starts.searchsorted(offsets, "right"))

    def place(self, offset: int) -> Place:
        line = self.line(offset)
        start, end = int(self._starts[line - 1]), int(self._starts[line]) - 1
        return Place(self.name, line, offset - start + 1, self.text[start:end])

    def error(self, offset: int, message: str, hint: str) -> QasmError:
        return QasmError(message, where=self.place(offset), hint=hint)

    def refusal(self, offset: int, what: str, hint: str) -> QasmError:
        return QasmRefusal(f"{what} is not supported", where=self.place(offset), hint=hint)
