"""Parses statements, one at a time, so that a long file is never held as a tree."""

import re
from copy import copy
from typing import Self

from samebits.frontend.qasm import syntax
from samebits.frontend.qasm.expression_parser import PRECEDENCE, SCALAR_TYPES, ExpressionParser
from samebits.frontend.qasm.flow_parser import FLOW_KEYWORDS, FlowParser
from samebits.frontend.qasm.lexer import SPACE, Token
from samebits.frontend.qasm.source import Source
from samebits.frontend.qasm.spelling import suggestion
from samebits.frontend.qasm.syntax import Statement
from samebits.ir.errors import QasmError

MATRIX_ANNOTATION = "@samebits.matrix"
KEPT_ANNOTATION = "@samebits.dynamic"
_MODIFIERS = ("inv", "pow", "ctrl", "negctrl")
_OLD_INCLUDE = re.compile(
    r"""//[^\n]*+|/\*(?s:.*?)(?:\*/|\Z)|(include\s*+["'](?:qelib1|hqslib1)\.inc["'])"""
)
_VERSION_LINE = re.compile(SPACE + r"OPENQASM\b")
_ASSIGNMENTS = ("=", "+=", "-=", "*=", "/=", "%=", "**=", "&=", "|=", "^=", "<<=", ">>=")
_REFUSED = {
    "extern": "a simulator has no outside functions to call",
    **dict.fromkeys(("defcal", "cal", "defcalgrammar"), "pulses cannot be simulated as gates"),
}
# A gate of one of these names could be defined, but a call of it would be read as something else.
_OLD_KEYWORDS = set("OPENQASM include qreg creg gate opaque measure reset barrier if".split())
KEYWORDS = {
    *"qubit bit const output let for box delay nop duration stretch".split(),
    *("input", "array", *FLOW_KEYWORDS),
    *(*_OLD_KEYWORDS, *_REFUSED, *_MODIFIERS, *SCALAR_TYPES),
}
# Unlike other pragmas, these change the state.
_ACTIVE_PRAGMA = re.compile(r"#?pragma\s+braket\s+(unitary|noise)\b")
_LITERALS = ("number", "radix", "string")
_CLOSERS = (")", "]", "}")


def version_of(source: Source) -> int:
    """Without a version line, it is 2 if the file includes one of version 2's libraries."""
    if version := declared_version(source):
        return version
    return 2 if any(found[1] for found in _OLD_INCLUDE.finditer(source.text)) else 3


def declared_version(source: Source) -> int | None:
    if not (match := _VERSION_LINE.match(source.text)):
        return None
    parser = ExpressionParser(source, 3)
    parser.seek(match.end())
    if not re.fullmatch(r"2(\.0)?|3(\.[0-9]+)?", parser.token.text):
        raise parser.error(f"OpenQASM version {parser.token} is not known", "use 2.0 or 3.0")
    return int(parser.token.text[0])


class Parser(FlowParser):
    def __init__(self, source: Source, version: int):
        super().__init__(source, version)
        self._durations: set[str] = set()
        if self.accept("OPENQASM"):
            if self.token.text.partition(".")[0] != str(version):
                message = f"an OpenQASM {version} program cannot include version {self.token}"
                raise self.error(message, "the versions read expressions differently, so use one")
            self.advance()
            self.expect(";")

    def copy(self) -> Self:
        twin = copy(self)
        twin._durations = set(self._durations)
        return twin

    def statement(self) -> Statement:
        matrix, is_kept = None, False
        while self.token.kind == "directive":
            line = self.rest_of_line()
            if line.split()[0] == MATRIX_ANNOTATION:
                matrix = self._matrix(line)
            elif line.split()[0] == KEPT_ANNOTATION:
                is_kept = True
            elif match := _ACTIVE_PRAGMA.match(line):
                hint = "it would change the state, so write it as gates or remove it"
                raise self.source.refusal(self.token.offset, f"Braket's {match[1]} pragma", hint)
            self.seek(self.token.offset + len(line))
        token = self.token
        statement = self._statement(token)
        if matrix is not None:
            if not isinstance(statement, syntax.GateCall):
                raise self.source.error(token.offset, "a matrix annotates a gate", "remove it")
            statement.matrix = matrix
        if is_kept and isinstance(statement, syntax.Declaration | syntax.If | syntax.While):
            statement.is_kept = True
        return statement

    def _matrix(self, line: str) -> tuple[float, ...]:
        try:
            words = tuple(map(float, line.split()[1:]))
        except ValueError:
            words = ()
        if len(words) != 8:
            raise self.error("a matrix is eight numbers", "give each entry's two parts, by rows")
        return words

    def _statement(self, token: Token) -> Statement:
        keyword, offset = token.text, token.offset
        if token.kind == "end" or self.accept(";"):
            return syntax.Block(offset, [])
        if self.version == 3 and keyword in _REFUSED:
            raise self.source.refusal(offset, f"`{keyword}`", _REFUSED[keyword])
        if keyword == "OPENQASM":
            raise self.error("the version line must come first", "move it to the top")
        if keyword in ("gate", "opaque"):
            return self._definition()
        if keyword == "if" or (self.version == 3 and keyword in FLOW_KEYWORDS):
            return self.flow()
        if self.version == 3 and keyword in ("{", "box"):
            if self.accept("box"):
                self._skip_timing()
            return syntax.Block(offset, self.block())
        try:
            statement = self._simple(keyword, offset)
            self.expect(";")
        except QasmError as error:
            if keyword not in KEYWORDS and self.source.may_be_quoted:
                error.hint = suggestion(keyword, KEYWORDS, error.hint or "", close=False)
            raise
        return statement

    def _simple(self, keyword: str, offset: int) -> Statement:
        if self.accept("include"):
            if self.token.kind != "string":
                raise self.expected("a file name", "put it in quotes")
            return syntax.Include(offset, self.advance().text[1:-1])
        if keyword in ("qreg", "creg"):
            self.advance()
            name = self.name("a register's name")
            kind = syntax.Type("qubit" if keyword == "qreg" else "bit", self.designator())
            return syntax.Declaration(name.offset, kind, name.text)
        if self.accept("measure"):
            qubits = self.reference()
            return syntax.Measure(offset, qubits, self.reference() if self.accept("->") else None)
        if self.accept("reset"):
            return syntax.Reset(offset, self.reference())
        if self.accept("barrier"):
            return syntax.Idle(offset, self.listed(self.reference, ";"))
        if self.version == 3 and (statement := self._simple_of_version_3(keyword, offset)):
            return statement
        return self._call_or_assignment(offset)

    def _simple_of_version_3(self, keyword: str, offset: int) -> Statement | None:
        if keyword in ("delay", "nop"):
            self.advance()
            self._skip_timing()
            return syntax.Idle(offset, self.listed(self.reference, ";"))
        if self.accept("let"):
            name = self.name("an alias's name")
            self.expect("=")
            parts = [self.reference()]
            while self.accept("++"):
                parts.append(self.reference())
            return syntax.Alias(name.offset, name.text, parts)
        qualifier = self.advance().text if keyword in ("const", "input", "output") else ""
        if self.accept("duration") or self.accept("stretch") or self._assigns_duration():
            self._durations.add(self.token.text)
            self._skip_until(";")
            return syntax.Block(offset, [])
        if qualifier or self.token.text in ("qubit", "array", *SCALAR_TYPES):
            return self._declaration(qualifier)
        return None

    def _assigns_duration(self) -> bool:
        if (token := self.token).text not in self._durations:
            return False
        self.advance()
        found = self.token.text in _ASSIGNMENTS
        self.seek(token.offset)
        return found

    def _declaration(self, qualifier: str) -> Statement:
        kind, name = self.type("qubit", "array"), self.name("a name to declare")
        self._durations.discard(name.text)
        if self.token.text == "[":
            hint = f"write {kind.name}[size] {name.text}"
            raise self.error("a size goes after the type, not after the name", hint)
        declaration = syntax.Declaration(name.offset, kind, name.text, qualifier=qualifier)
        if kind.name == "qubit" or qualifier == "input" or not self.accept("="):
            return declaration
        if self.accept("measure"):
            bits = syntax.Reference(name.offset, name.text, [])
            measure = syntax.Measure(name.offset, self.reference(), bits)
            return syntax.Block(name.offset, [declaration, measure], scoped=False)
        declaration.value = self.expression()
        return declaration

    def _skip_until(self, closer: str) -> None:
        """Durations take no time in a simulation, so their expressions are passed over."""
        depth, after_value = 0, False
        while self.token.kind != "end":
            kind, text, _ = self.token
            # A name after a value starts the next statement, which must not be passed over too.
            if not depth and (text in (closer, *_CLOSERS) or (after_value and kind == "name")):
                return
            depth += (text in ("(", "[", "{")) - (text in _CLOSERS)
            after_value = kind == "name" or text in _CLOSERS
            self.advance()

    def _skip_timing(self) -> None:
        if self.accept("["):
            self._skip_until("]")
            self.expect("]")

    def _call_or_assignment(self, offset: int) -> Statement:
        modifiers = []
        while self.version == 3 and self.token.text in _MODIFIERS:
            token, arguments = self.advance(), self.arguments(self.expression)
            if len(arguments) not in {"inv": (0,), "pow": (1,)}.get(token.text, (0, 1)):
                hint = "write inv @, pow(k) @, ctrl @ or ctrl(n) @"
                raise self.source.error(token.offset, f"wrong arguments for {token.text}", hint)
            modifiers.append(syntax.Modifier(token.offset, token.text, next(iter(arguments), None)))
            self.expect("@")
        is_open = self.version == 3 and not modifiers
        if is_open and (self.token.kind in _LITERALS or self.token.text in ("(", "-", "!", "~")):
            return syntax.Unused(offset, self.expression())
        name = self.name("a statement")
        if is_open and self._after_indices() in _ASSIGNMENTS:
            self.seek(offset)
            return self._assignment()
        params, is_indexed = self.arguments(self.expression), self.token.text == "["
        if self.version == 3:
            following = self._after_indices()
            is_value = is_indexed and following == ";" and name.text != "gphase"
            if is_open and (is_value or following in PRECEDENCE or following == "**"):
                self.seek(offset)
                return syntax.Unused(offset, self.expression())
            self._skip_timing()
        return syntax.GateCall(offset, modifiers, name, params, self.listed(self.reference, ";"))

    def _assignment(self) -> Statement:
        target = self.reference()
        token = self.advance()
        if token.text == "=" and self.accept("measure"):
            return syntax.Measure(target.offset, self.reference(), target)
        operator = None if token.text == "=" else token._replace(text=token.text[:-1])
        return syntax.Assignment(target.offset, target, operator, self.expression())

    def _after_indices(self) -> str:
        """The next token that is not in brackets."""
        if self.token.text != "[":
            return self.token.text
        start, depth = self.consumed, 0
        while self.token.kind != "end" and (depth or self.token.text == "["):
            text = self.advance().text
            depth += (text == "[") - (text == "]")
        found = self.token.text
        self.seek(start)
        return found

    def _definition(self) -> Statement:
        opaque, name = self.advance().text == "opaque", self.name("a gate's name")
        if not opaque and name.text in (KEYWORDS if self.version == 3 else _OLD_KEYWORDS):
            raise self.source.error(name.offset, f"{name} is a keyword", "rename the gate")
        params = self.arguments(lambda: self.name("a parameter's name"))
        qubits = self.listed(lambda: self.name("a qubit's name"), "{", ";")
        if opaque:
            self.expect(";")
        body = None if opaque else self.block()
        return syntax.GateDefinition(name.offset, name.text, params, qubits, body)
