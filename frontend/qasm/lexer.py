"""Cuts OpenQASM into tokens, one at a time."""

import re
import unicodedata
from typing import NamedTuple

from samebits.frontend.qasm.source import Source
from samebits.ir.errors import QasmError

SPACE = r"(?:\s++|//[^\n]*+|/\*(?s:.*?)\*/)*+"
_TOKEN = re.compile(
    SPACE
    + r"""(?:
        (?P<directive>\#?pragma\b|@[^\W\d])
      | (?P<name>[^\W\d]\w*)
      | (?P<radix>0[xX][0-9a-fA-F_]+|0[oO][0-7_]+|0[bB][01_]+)
      | (?P<number>(?:[0-9][0-9_]*(?:\.[0-9_]*)?|\.[0-9][0-9_]*)(?:[eE][+-]?[0-9][0-9_]*)?)
      | (?P<physical>\$[0-9]+)
      | (?P<string>"[^"\n]*"|'[^'\n]*')
      | (?P<unclosed>/\*)
      | (?P<symbol>\#dim\b|->|\*\*=?|\+\+|<<=?|>>=?|&&|\|\||[-+*/%^&|<>=!~]=?|[()\[\]{},;:@])
      | (?P<end>\Z)
      | (?P<stray>.)
    )""",
    re.VERBOSE,
)
_LOOKALIKES = {
    **dict.fromkeys("−–—‐‑‒―－", "-"),
    **dict.fromkeys("“”„‟‘’‚‛«»″′", '"'),
    **dict.fromkeys("×·∗", "*"),
    **dict(zip("÷；，（）", "/;,()")),
}


class Token(NamedTuple):
    kind: str
    text: str
    offset: int

    def __str__(self) -> str:
        return "the end of the file" if self.kind == "end" else repr(self.text[:40])


class Lexer:
    """`token` is the next token, and `consumed` is where the one before it ended."""

    def __init__(self, source: Source):
        self.source = source
        self.seek(0)

    def seek(self, offset: int) -> None:
        match = _TOKEN.match(self.source.text, offset)
        assert match is not None and match.lastgroup is not None
        kind = match.lastgroup
        self.consumed, self.token = offset, Token(kind, match[kind], match.start(kind))
        if kind == "unclosed":
            raise self.fault("this comment is never closed", "end it with */")
        if kind == "stray":
            raise self._stray(self.token.text)

    def _stray(self, char: str) -> QasmError:
        if char in "\"'":
            return self.fault("this string is never closed", f"end it with {char} on the same line")
        name = unicodedata.name(char, f"U+{ord(char):04X}").lower()
        if char in _LOOKALIKES:
            return self.fault(f"found a typographic {name}", f"type a plain {_LOOKALIKES[char]}")
        return self.error(f"unexpected character: {name}", "remove it, or is this not OpenQASM?")

    def error(self, message: str, hint: str) -> QasmError:
        return self.source.error(self.token.offset, message, hint)

    def fault(self, message: str, hint: str) -> QasmError:
        """An error whose message holds no text from the file."""
        return self.source.error(self.token.offset, message, hint, cause=message)

    def expected(self, what: str, hint: str, offset: int | None = None) -> QasmError:
        offset, cause = self.token.offset if offset is None else offset, f"expected {what}"
        return self.source.error(offset, f"{cause}, found {self.token}", hint, cause)

    def advance(self) -> Token:
        token = self.token
        self.seek(token.offset + len(token.text))
        return token

    def rest_of_line(self) -> str:
        """From the start of the next token."""
        text, start = self.source.text, self.token.offset
        end = text.find("\n", start)
        return text[start:] if end < 0 else text[start:end]

    def accept(self, text: str) -> bool:
        if self.token.text != text:
            return False
        self.advance()
        return True

    def expect(self, text: str) -> None:
        # In `ctrl @x`, `@x` would pass for the start of an annotation.
        if text == "@" and self.token.text.startswith("@"):
            self.seek(self.token.offset + 1)
        elif not self.accept(text):
            offset = self.consumed if text == ";" else self.token.offset
            hint = "each statement ends with ;" if text == ";" else f"add {text} here"
            raise self.expected(repr(text), hint, offset)

    def name(self, what: str) -> Token:
        if self.token.kind != "name":
            raise self.expected(what, "a name starts with a letter")
        return self.advance()
