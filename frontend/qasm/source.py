"""A program's text, with line numbers for errors."""

from collections.abc import Callable
from functools import cached_property
from itertools import accumulate, repeat
from pathlib import Path

from samebits.ir.errors import Place, QasmError, UnsupportedError
from samebits.runtime.allowance import or_raise
from samebits.runtime.reading import with_newlines

# Lines are counted up to each block of this many characters. A list of them all could be huge.
_BLOCK = 256


class QasmRefusal(QasmError, UnsupportedError):
    """Valid OpenQASM that samebits does not run."""


class PastLimit(QasmError):
    """A program asks for more than is allowed."""


class Source:
    """
    Includes resolve in `folder`.

    An include can name any file, so errors show nothing of one unless it `is_openqasm`.
    """

    def __init__(
        self, text: str, name: str, folder: Path, is_openqasm: Callable[[], bool] = lambda: True
    ):
        self.text = with_newlines(text)
        self.name = name
        self.folder = folder
        self._is_openqasm = is_openqasm

    @cached_property
    def may_be_quoted(self) -> bool:
        return self._is_openqasm()

    def _lines_from(self, first: int, offsets: range | list[int]) -> list[int]:
        counts = map(self.text.count, repeat("\n"), offsets, offsets[1:])
        return list(accumulate(counts, initial=first))

    @cached_property
    def _block_lines(self) -> list[int]:
        return self._lines_from(1, range(0, len(self.text) + 1, _BLOCK))

    def line(self, offset: int) -> int:
        block = min(offset, len(self.text)) // _BLOCK
        return self._block_lines[block] + self.text.count("\n", block * _BLOCK, offset)

    def lines(self, offsets: list[int]) -> list[int]:
        """Of rising offsets."""
        return self._lines_from(self.line(offsets[0]), offsets)

    def place(self, offset: int) -> Place:
        start, end = self.text.rfind("\n", 0, offset) + 1, self.text.find("\n", offset)
        text = self.text[start : None if end < 0 else end] if self.may_be_quoted else ""
        return Place(self.name, self.line(offset), offset - start + 1, text)

    def error(
        self,
        offset: int,
        message: str,
        hint: str,
        cause: str | None = None,
        kind: type[QasmError] = QasmError,
    ) -> QasmError:
        """`cause` is as much of the message as holds nothing from the file."""
        if not self.may_be_quoted:
            message = "this included file is not OpenQASM" + (f": {cause}" if cause else "")
            hint = "its text is not shown; to see the fault, load the file by itself"
        return kind(message, where=self.place(offset), hint=hint)

    def refusal(self, offset: int, what: str, hint: str) -> QasmError:
        return self.error(offset, f"{what} is not supported", hint, kind=QasmRefusal)

    def past(self, limit: str, offset: int, message: str, advice: str) -> QasmError:
        """The message must hold nothing from the file."""
        return PastLimit(message, where=self.place(offset), hint=or_raise(limit, advice))
