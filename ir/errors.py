"""The errors that users see. Each gives the place, the rule and, where there is one, a way out."""

import linecache
from pathlib import Path
from typing import NamedTuple

_LONGEST_QUOTE = 120


def printable(text: str, kept: str = "") -> str:
    r"""
    With escapes in place of the characters that could steer a terminal, other than those `kept`.

    >>> print(printable("é\x1b[2J"))
    é\x1b[2J
    """
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or char in kept else repr(char)[1:-1] for char in text
    )


class Place(NamedTuple):
    """A position in a user's file. `text` is that line, when it cannot be read from disk."""

    file: str
    line: int
    column: int = 0
    text: str | None = None

    def __str__(self) -> str:
        return f"{printable(self.file)}:{self.line}" + (f":{self.column}" if self.column else "")

    def quote(self) -> list[str]:
        """The source line, cut to a readable width, and a caret under the column."""
        text = linecache.getline(self.file, self.line) if self.text is None else self.text
        if not text.strip():
            return []
        start = max(len(text) - len(text.lstrip()), self.column - _LONGEST_QUOTE // 2)
        if self.column:
            start = min(start, self.column - 1)
        shown = text[start : start + _LONGEST_QUOTE].rstrip()
        lines = ["    " + "".join(char if char.isprintable() else " " for char in shown)]
        if self.column:
            lines.append("    " + " " * (self.column - 1 - start) + "^")
        return lines


class Error(Exception):
    """The base of every samebits error."""

    def __init__(self, message: str, *, where: Place | None = None, hint: str | None = None):
        super().__init__(message)
        self.message = message
        self.where = where
        self.hint = hint

    def __str__(self) -> str:
        lines = [self.message]
        if self.where is not None:
            lines = [f"{self.where}: {self.message}", *self.where.quote()]
        if self.hint is not None:
            lines.append(f"hint: {self.hint}")
        return printable("\n".join(lines), kept="\n\t")


class TraceError(Error, TypeError, ValueError):
    """A program is malformed: a bad shape, dtype, qubit or argument."""


class BoundsError(TraceError, IndexError):
    """An index or an axis is out of range."""


class QasmError(Error, ValueError):
    """An OpenQASM program cannot be read."""


class UnsupportedError(Error, NotImplementedError):
    """The program is valid, but cannot be run exactly here."""


class UnavailableError(Error, RuntimeError):
    """The device or its toolchain is missing."""


class BuildError(Error, RuntimeError):
    """A pass or a backend's compiler failed."""


class DeviceError(Error, RuntimeError):
    """A device failed while running."""


class TooLargeError(Error, MemoryError):
    """The work does not fit in the device's memory."""


class OutOfRangeError(Error, OverflowError):
    """A value left its format's range. `gate` counts expanded gates from 0."""

    def __init__(
        self,
        message: str,
        *,
        gate: int | None = None,
        where: Place | None = None,
        hint: str | None = None,
    ):
        super().__init__(message, where=where, hint=hint)
        self.gate = gate


class MismatchError(Error, RuntimeError):
    """
    A device's bits differ from the interpreter's.

    `culprit` names the pass or the device at fault. `op` is the first op or gate that differs, and
    `gate` that gate's number. `expected` and `actual` are the words at `index`, in hex.
    `reproducer` is a script that shows the difference by itself.
    """

    device: str | None = None
    culprit: str | None = None
    op: str | None = None
    gate: int | None = None
    index: tuple[int, ...] | None = None
    expected: str | None = None
    actual: str | None = None
    reproducer: Path | None = None


class QasmWarning(UserWarning):
    """An OpenQASM program is valid, but probably does not mean what its author thinks."""
