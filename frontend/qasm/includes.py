"""Finds included files, within the limits and the folder that are allowed."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from samebits.frontend.circuit.library import HQSLIB, STANDARD, Gate
from samebits.frontend.qasm import syntax
from samebits.frontend.qasm.lexer import SPACE
from samebits.frontend.qasm.parser import Parser, declared_version
from samebits.frontend.qasm.source import PastLimit, Source
from samebits.frontend.qasm.spelling import suggestion
from samebits.ir.errors import QasmError
from samebits.runtime.allowance import allowed
from samebits.runtime.reading import decode, read_limited

BUILT_IN: dict[str, dict[str, Gate]] = {"qelib1.inc": {}, "stdgates.inc": {}, "hqslib1.inc": HQSLIB}
_INCLUDE = re.compile(
    r"(?://|\bpragma\b|@[^\W\d])[^\n]*+|/\*(?s:.*?)(?:\*/|\Z)"
    rf"""|\binclude{SPACE}("[^"\n]*"|'[^'\n]*')"""
)


def _is_telltale(node: object) -> bool:
    """A line such as `password hunter2;` parses too, as a call of a gate."""
    if isinstance(node, syntax.GateCall):
        return node.name.text in STANDARD and bool(node.operands)
    if isinstance(node, syntax.Include):
        return node.path.lower().endswith((".inc", ".qasm"))
    if isinstance(node, syntax.Declaration):
        return node.type.name in ("qubit", "bit", "angle")
    return isinstance(node, syntax.GateDefinition | syntax.Subroutine | syntax.Measure)


def _is_openqasm(text: str, version: int) -> bool:
    """Whether all of it parses, and some of it could hardly be anything else."""
    source = Source(text, "", Path())
    try:
        declared = declared_version(source)
        parser, is_sure = Parser(source, declared or version), declared is not None
        while parser.token.kind != "end":
            statement = parser.statement()
            is_sure = is_sure or any(map(_is_telltale, syntax.walk(statement)))
    except QasmError:
        return False
    return is_sure


class Found(NamedTuple):
    real_path: str
    source: Source


class _Total(NamedTuple):
    files: int
    size: int


class Includes:
    """Reads each file once, however often it is included."""

    def __init__(self, main: Source, version: int):
        self._main, self._version, self._allowed = main, version, allowed()
        self._found: dict[tuple[Path, str], Found | None] = {}
        self._totals: dict[tuple[str, str], _Total] = {}
        self._size = len(main.text)
        self._opened = _Total(0, self._size)

    def _read(self, folder: Path, path: str) -> Found | None:
        """A file outside the allowed folder is not opened, and looks like one that is absent."""
        within, name = self._allowed.includes, str(folder / path)
        try:
            real = os.path.realpath(name)
            if not (within is True or (within and Path(real).is_relative_to(within))):
                return None
            if not os.path.isfile(real):
                return None
            with open(real, "rb") as file:
                text = decode(read_limited(file, name, PastLimit))
        except PastLimit:
            raise
        except (OSError, ValueError):
            return None
        self._size += len(text)
        source = Source(text, name, Path(name).parent, lambda: _is_openqasm(text, self._version))
        return Found(real, source)

    def find(self, source: Source, path: str) -> Found | None:
        if (key := (source.folder, path)) not in self._found:
            # Qiskit's reader of version 2 looks in the working directory, so files rely on it.
            self._found[key] = self._read(*key) or (
                self._read(Path(), path) if self._version == 2 else None
            )
        return self._found[key]

    def _require_within(self, total: _Total, source: Source, offset: int) -> None:
        if total.files > (most := self._allowed.include_count):
            message = f"this makes over {most:,} includes"
            raise source.past("include_count", offset, message, "include each file once")
        if max(total.size, self._size) > (most := self._allowed.file_bytes):
            message = f"with its includes, this has over {most:,} bytes"
            raise source.past("file_bytes", offset, message, "include each file once")

    def _total(self, source: Source, chain: list[str]) -> _Total:
        """Of a file and all that it includes. Each file is searched once, so a bomb stays small."""
        files, size, limits = 0, len(source.text), self._allowed
        for match in _INCLUDE.finditer(source.text) if "include" in source.text else ():
            if not match[1] or (path := match[1][1:-1]) in BUILT_IN:
                continue
            found = self.find(source, path)
            if found is None or found.real_path in chain or len(chain) > limits.include_depth:
                break
            real, inner = found
            # A link's own includes resolve beside the link.
            key = real, os.path.realpath(inner.folder)
            if key not in self._totals:
                self._totals[key] = self._total(inner, [*chain, real])
            files, size = files + 1 + self._totals[key].files, size + self._totals[key].size
            self._require_within(_Total(files, size), source, match.start())
        return _Total(files, size)

    def open(self, node: syntax.Include, source: Source, chain: list[str]) -> Found:
        """`chain` has a real path for each file that is being read."""
        if not self._opened.files:
            self._total(self._main, [""])
        if (found := self.find(source, node.path)) is None:
            hint = suggestion(node.path, BUILT_IN, self._hint(), close=False)
            raise source.error(node.offset, f"cannot read the include {node.path!r}", hint)
        if found.real_path in chain:
            message = f"{node.path!r} includes itself"
            raise source.error(node.offset, message, "remove one of the includes")
        if len(chain) > (most := self._allowed.include_depth):
            message = f"includes nest over {most} deep"
            raise source.past("include_depth", node.offset, message, "flatten them")
        self._opened = _Total(self._opened.files + 1, self._opened.size + len(found.source.text))
        self._require_within(self._opened, source, node.offset)
        return found

    def _hint(self) -> str:
        built_in = ", ".join(BUILT_IN)
        if self._allowed.includes is False:
            return f"only {built_in} may be included here, so paste its text in"
        if self._allowed.includes is True:
            return f"put it beside this file; {built_in} are built in"
        return f"put it inside the folder that includes are confined to; {built_in} are built in"
