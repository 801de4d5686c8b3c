"""Parses branches, loops, jumps and subroutines."""

from abc import ABC, abstractmethod

from samebits.frontend.qasm import syntax
from samebits.frontend.qasm.expression_parser import SCALAR_TYPES, ExpressionParser
from samebits.frontend.qasm.syntax import Statement

_JUMPS = ("break", "continue", "return", "end")
FLOW_KEYWORDS = ("if", "else", "for", "while", "switch", "def", *_JUMPS)


class FlowParser(ExpressionParser, ABC):
    @abstractmethod
    def statement(self) -> Statement: ...

    def block(self) -> list[Statement]:
        opening, body = self.token, []
        self.expect("{")
        with self.nested():
            while not self.accept("}"):
                if self.token.kind == "end":
                    raise self.source.error(opening.offset, "this { is never closed", "add a }")
                body.append(self.statement())
        return body

    def flow(self) -> Statement:
        """The statement that one of `FLOW_KEYWORDS` starts."""
        if self.token.text == "else":
            raise self.error("this else has no if", "put braces around the statements of the if")
        _, keyword, offset = self.advance()
        if keyword in _JUMPS:
            value = self.expression() if keyword == "return" and self.token.text != ";" else None
            self.expect(";")
            return syntax.Jump(offset, keyword, value)
        if keyword == "while":
            return syntax.While(offset, self._condition(), self._body(offset, "loop"))
        parse = {"if": self._if, "for": self._for, "switch": self._switch, "def": self._subroutine}
        return parse[keyword](offset)

    def _condition(self) -> syntax.Expression:
        # Version 2 has only floats elsewhere, which could not hold the value of a wide register.
        version, self.version = self.version, 3
        self.expect("(")
        if version == 2 and self.token.text in SCALAR_TYPES and self._is_compared():
            register, equals = self.reference(), self.advance()
            rest = [(equals, self.expression())]
            condition: syntax.Expression = syntax.Chain(register.offset, register, rest)
        else:
            condition = self.expression()
        if self.token.text == "=":
            raise self.error("a condition cannot assign", "compare with ==")
        self.version = version
        self.expect(")")
        return condition

    def _is_compared(self) -> bool:
        """In version 2, a register may be called `bit` or `angle`."""
        offset = self.advance().offset
        found = self.token.text == "=="
        self.seek(offset)
        return found

    def _body(self, offset: int, what: str) -> syntax.Block:
        if self.token.kind == "end":
            raise self.source.error(offset, f"this {what} has no body", "is the file cut short?")
        if self.token.text == "{":
            return syntax.Block(self.token.offset, self.block())
        with self.nested():
            return syntax.Block(self.token.offset, [self.statement()])

    def _if(self, offset: int) -> Statement:
        node = syntax.If(offset, [(self._condition(), self._body(offset, "if"))])
        while self.version == 3 and node.arms[-1][0] is not None and self.accept("else"):
            condition = self._condition() if self.accept("if") else None
            node.arms.append((condition, self._body(offset, "else")))
        return node

    def _for(self, offset: int) -> Statement:
        kind = self.type() if self.token.text in SCALAR_TYPES else None
        variable = self.name("the loop's variable").text
        self.expect("in")
        bracketed = self.accept("[")
        start, values = self.token.offset, self.selection()
        if bracketed and not isinstance(values, syntax.Range | syntax.Listed):
            hint = "write [first:last] or {a, b, c}"
            raise self.source.error(start, "a loop runs over a range or a set", hint)
        if bracketed:
            self.expect("]")
        return syntax.For(offset, kind, variable, values, self._body(offset, "loop"))

    def _switch(self, offset: int) -> Statement:
        node, defaults = syntax.Switch(offset, self._condition(), []), list[Statement]()
        self.expect("{")
        while not self.accept("}"):
            start = self.token.offset
            if not defaults and self.accept("default"):
                defaults.append(syntax.Block(start, self.block()))
            elif self.accept("case"):
                labels = [self.expression()]
                labels += self.listed(self.expression, "{") if self.accept(",") else []
                node.cases.append((labels, syntax.Block(start, self.block())))
            else:
                hint = "a switch holds `case 1, 2 { }`, and at most one `default { }`"
                raise self.expected("a case", hint)
        node.cases += [([], body) for body in defaults]
        if not node.cases:
            raise self.source.error(offset, "this switch has no case", "add one, or remove it")
        return node

    def _parameter(self) -> syntax.Declaration:
        if self.token.text in ("qreg", "creg"):
            element = "qubit" if self.advance().text == "qreg" else "bit"
            name = self.name("a parameter's name")
            return syntax.Declaration(
                name.offset, syntax.Type(element, self.designator()), name.text
            )
        access = self.advance().text if self.token.text in ("readonly", "mutable") else ""
        if bool(access) != (self.token.text == "array"):
            hint = "write `readonly array[...] a` or `mutable array[...] a`"
            raise self.error("an array parameter, and no other, is readonly or mutable", hint)
        kind, name = self.type("qubit", "array"), self.name("a parameter's name")
        return syntax.Declaration(name.offset, kind, name.text, qualifier=access)

    def _subroutine(self, offset: int) -> Statement:
        name, params = self.name("a subroutine's name"), self.arguments(self._parameter)
        if len({param.name for param in params}) < len(params):
            raise self.source.error(offset, "two parameters have one name", "rename one")
        result = self.type() if self.accept("->") else None
        return syntax.Subroutine(name.offset, name.text, params, result, self.block())
