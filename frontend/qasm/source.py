"""A program's text, with line numbers for errors."""

import codecs
from bisect import bisect_right
from itertools import accumulate
from pathlib import Path

from samebits.ir.errors import Place, QasmError, UnsupportedError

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
        self._starts = [0, *accumulate(len(line) + 1 for line in self.text.split("\n"))]

    def line(self, offset: int) -> int:
        return bisect_right(self._starts, offset)

    def place(self, offset: int) -> Place:
        line = self.line(offset)
        start, end = self._starts[line - 1], self._starts[line] - 1
        return Place(self.name, line, offset - start + 1, self.text[start:end])

    def error(self, offset: int, message: str, hint: str) -> QasmError:
        return QasmError(message, where=self.place(offset), hint=hint)

    def refusal(self, offset: int, what: str, hint: str) -> QasmError:
        return QasmRefusal(f"{what} is not supported", where=self.place(offset), hint=hint)
