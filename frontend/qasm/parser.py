"""Parses statements, one at a time, so that a long file is never held as a tree."""

import re

from samebits.frontend.qasm import syntax
from samebits.frontend.qasm.expression_parser import NUMBER_TYPES, ExpressionParser
from samebits.frontend.qasm.lexer import SPACE, Token
from samebits.frontend.qasm.source import Source
from samebits.frontend.qasm.syntax import Statement

MATRIX_ANNOTATION = "@samebits.matrix"
_MODIFIERS = ("inv", "pow", "ctrl", "negctrl")
_OLD_INCLUDE = re.compile(
    r"""//[^\n]*+|/\*(?s:.*?)(?:\*/|\Z)|(include\s*+["'](?:qelib1|hqslib1)\.inc["'])"""
)
_VERSION_LINE = re.compile(SPACE + r"OPENQASM\b")
_STATIC_ONLY = "only circuits with a fixed list of gates can be read"
_REFUSED = {
    **dict.fromkeys(("if", "else", "while", "switch", "def", "break", "continue"), _STATIC_ONLY),
    **dict.fromkeys(("return", "end", "array", "complex"), _STATIC_ONLY),
    "input": "declare it as a const, with its value",
    "extern": "a simulator has no outside functions to call",
    **dict.fromkeys(("defcal", "cal", "defcalgrammar"), "pulses cannot be simulated as gates"),
}
# A gate of one of these names could be defined, but a call of it would be read as something else.
_OLD_KEYWORDS = set("OPENQASM include qreg creg gate opaque measure reset barrier if".split())
_KEYWORDS = {
    *"qubit bit const output let for box delay nop duration stretch".split(),
    *(*_OLD_KEYWORDS, *_REFUSED, *_MODIFIERS, *NUMBER_TYPES),
}
# Unlike other pragmas, these change the state.
_ACTIVE_PRAGMA = re.compile(r"#?pragma\s+braket\s+(unitary|noise)\b")
_CLOSERS = (")", "]", "}")


def version_of(source: Source) -> int:
    """Without a version line, it is 2 if the file includes one of version 2's libraries."""
    if not (match := _VERSION_LINE.match(source.text)):
        return 2 if any(found[1] for found in _OLD_INCLUDE.finditer(source.text)) else 3
    parser = ExpressionParser(source, 3)
    parser.seek(match.end())
    if not re.fullmatch(r"2(\.0)?|3(\.[0-9]+)?", parser.token.text):
        raise parser.error(f"OpenQASM version {parser.token} is not known", "use 2.0 or 3.0")
    return int(parser.token.text[0])


class Parser(ExpressionParser):
    def __init__(self, source: Source, version: int):
        super().__init__(source, version)
        if self.accept("OPENQASM"):
            if self.token.text.partition(".")[0] != str(version):
                message = f"an OpenQASM {version} program cannot include version {self.token}"
                raise self.error(message, "the versions read expressions differently, so use one")
            self.advance()
            self.expect(";")

    def statement(self) -> Statement:
        matrix = None
        while self.token.kind == "directive":
            line = self.rest_of_line()
            if line.split()[0] == MATRIX_ANNOTATION:
                matrix = self._matrix(line)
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
        if keyword == "if" or (self.version == 3 and keyword in _REFUSED):
            raise self.source.refusal(offset, f"`{keyword}`", _REFUSED[keyword])
        if keyword == "OPENQASM":
            raise self.error("the version line must come first", "move it to the top")
        if keyword in ("gate", "opaque"):
            return self._definition()
        if self.version == 3 and keyword in ("{", "box", "for"):
            return self._compound()
        statement = self._simple(keyword, offset)
        self.expect(";")
        return statement

    def _simple(self, keyword: str, offset: int) -> Statement:
        if self.accept("include"):
            if self.token.kind != "string":
                raise self.error(f"expected a file name, found {self.token}", "put it in quotes")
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
        qualified = self.accept("const") or self.accept("output")
        if self.accept("duration") or self.accept("stretch"):
            self._skip_until(";")
            return syntax.Block(offset, [])
        if self.token.text in ("qubit", "bit", *NUMBER_TYPES):
            return self._declaration()
        if qualified:
            raise self.error(
                f"expected a type, found {self.token}", "use int, uint, float or angle"
            )
        return None

    def _declaration(self) -> Statement:
        kind, name = self.type(), self.name("a name to declare")
        if self.token.text == "[":
            hint = f"write {kind.name}[size] {name.text}"
            raise self.error("a size goes after the type, not after the name", hint)
        declaration = syntax.Declaration(name.offset, kind, name.text)
        if kind.name == "qubit" or not self.accept("="):
            return declaration
        if self.accept("measure"):
            bits = syntax.Reference(name.offset, name.text, [])
            measure = syntax.Measure(name.offset, self.reference(), bits)
            return syntax.Block(name.offset, [declaration, measure], scoped=False)
        if kind.name == "bit":
            raise self.source.refusal(name.offset, "giving bits a value", _STATIC_ONLY)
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
        name = self.name("a statement")
        if self.version == 3 and not modifiers and self._assigns():
            self.seek(offset)
            bits = self.reference()
            if not (self.accept("=") and self.accept("measure")):
                raise self.source.refusal(offset, "assigning to a variable", _STATIC_ONLY)
            return syntax.Measure(offset, self.reference(), bits)
        params = self.arguments(self.expression)
        if self.version == 3:
            self._skip_timing()
        return syntax.GateCall(offset, modifiers, name, params, self.listed(self.reference, ";"))

    def _assigns(self) -> bool:
        start = self.consumed
        while self.token.text == "[":
            self._skip_timing()
        found = self.token.kind == "symbol" and self.token.text.endswith("=")
        self.seek(start)
        return found

    def _block(self) -> list[Statement]:
        opening, body = self.token, []
        self.expect("{")
        with self.nested():
            while not self.accept("}"):
                if self.token.kind == "end":
                    raise self.source.error(opening.offset, "this { is never closed", "add a }")
                body.append(self.statement())
        return body

    def _definition(self) -> Statement:
        opaque, name = self.advance().text == "opaque", self.name("a gate's name")
        if not opaque and name.text in (_KEYWORDS if self.version == 3 else _OLD_KEYWORDS):
            raise self.source.error(name.offset, f"{name} is a keyword", "rename the gate")
        params = self.arguments(lambda: self.name("a parameter's name"))
        qubits = self.listed(lambda: self.name("a qubit's name"), "{", ";")
        if opaque:
            self.expect(";")
        body = None if opaque else self._block()
        return syntax.GateDefinition(name.offset, name.text, params, qubits, body)

    def _compound(self) -> Statement:
        offset = self.token.offset
        if not self.accept("for"):
            if self.accept("box"):
                self._skip_timing()
            return syntax.Block(offset, self._block())
        kind = self.type() if self.token.text in NUMBER_TYPES else None
        variable = self.name("the loop's variable").text
        self.expect("in")
        bracketed = self.accept("[")
        start, values = self.token.offset, self.selection()
        if not isinstance(values, syntax.Range | syntax.Listed):
            hint = "write [first:last] or {a, b, c}"
            raise self.source.error(start, "a loop runs over a range or a set", hint)
        if bracketed:
            self.expect("]")
        if self.token.kind == "end":
            raise self.source.error(offset, "this loop has no body", "is the file cut short?")
        with self.nested():
            return syntax.For(offset, kind, variable, values, self.statement())
