"""Parses expressions, and the references to qubits and bits that hold them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from samebits.frontend.qasm import limits, syntax
from samebits.frontend.qasm.lexer import Lexer, Token
from samebits.frontend.qasm.source import Source

Item = TypeVar("Item")

NUMBER_TYPES = ("int", "uint", "float", "angle", "bool")
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {symbol: level for level, group in enumerate(_LEVELS) for symbol in group.split()}
_OLD_PRECEDENCE = {symbol: _PRECEDENCE[symbol] for symbol in "+-*/"}


class ExpressionParser(Lexer):
    def __init__(self, source: Source, version: int):
        super().__init__(source)
        self.version = version
        self._depth = 0

    @contextmanager
    def nested(self) -> Iterator[None]:
        if self._depth >= limits.NESTING:
            raise self.error(f"this is nested over {limits.NESTING} deep", "flatten it")
        self._depth += 1
        yield
        self._depth -= 1

    def listed(self, parse: Callable[[], Item], *closers: str) -> list[Item]:
        """Items between commas, up to but not including one of the closers."""
        items = []
        while self.token.text not in closers:
            items.append(parse())
            if not self.accept(","):
                break
        return items

    def arguments(self, parse: Callable[[], Item]) -> list[Item]:
        """A list in parentheses, if one comes next."""
        if not self.accept("("):
            return []
        items = self.listed(parse, ")")
        self.expect(")")
        return items

    def expression(self, lowest: int = 0) -> syntax.Expression:
        precedence = _PRECEDENCE if self.version == 3 else _OLD_PRECEDENCE
        offset, first, rest = self.token.offset, self._operand(), []
        while (level := precedence.get(self.token.text, -1)) >= lowest:
            rest.append((self.advance(), self.expression(level + 1)))
        return syntax.Chain(offset, first, rest) if rest else first

    def _operand(self) -> syntax.Expression:
        """A power binds tighter than a sign on its left, and groups to the right."""
        with self.nested():
            token = self.token
            if token.text in ("-", "+", "!", "~"):
                return syntax.Unary(self.advance().offset, token.text, self._operand())
            if self.accept("("):
                base = self.expression()
                self.expect(")")
            else:
                base = self._atom()
            if self.token.text == ("**" if self.version == 3 else "^"):
                power = self.advance()._replace(text="**")
                return syntax.Chain(token.offset, base, [(power, self._operand())])
            return base

    def _number(self, token: Token) -> int | float:
        text = token.text.replace("_", "")
        if token.kind == "number" and (self.version == 2 or not text.isdecimal()):
            return float(text)
        if len(text) > limits.INTEGER_BITS // 2:
            raise self.error("this integer is too long", "write it as a float")
        try:
            return int(text, 0 if token.kind == "radix" else 10)
        except ValueError:
            raise self.error(f"{token} is not a number", "add its digits") from None

    def _atom(self) -> syntax.Expression:
        token = self.token
        if token.kind in ("number", "radix"):
            value = self._number(token)
            return syntax.Literal(self.advance().offset, value)
        if token.kind != "name":
            raise self.error(f"expected a value, found {token}", "write a number or a name here")
        if self.version == 3 and token.text in ("true", "false"):
            return syntax.Literal(self.advance().offset, token.text == "true")
        if self.version == 3 and token.text in NUMBER_TYPES:
            return syntax.Call(token.offset, self.type(), self.arguments(self.expression))
        reference = self.reference()
        if self.token.text == "(" and not reference.indices:
            return syntax.Call(token.offset, token.text, self.arguments(self.expression))
        return reference

    def designator(self) -> syntax.Expression | None:
        if not self.accept("["):
            return None
        width = self.expression()
        self.expect("]")
        return width

    def type(self) -> syntax.Type:
        return syntax.Type(self.advance().text, self.designator())

    def selection(self) -> syntax.Selection:
        """What stands between brackets: an index, a range or a set."""
        offset = self.token.offset
        if self.accept("{"):
            items = self.listed(self.expression, "}")
            self.expect("}")
            return syntax.Listed(offset, items)
        parts: list[syntax.Expression | None] = []
        while not parts or (len(parts) < 3 and self.accept(":")):
            omitted = self.token.text == ":" or (bool(parts) and self.token.text == "]")
            parts.append(None if omitted else self.expression())
        if len(parts) == 1 and parts[0] is not None:
            return parts[0]
        return syntax.Range(offset, parts[0], parts[1] if len(parts) == 3 else None, parts[-1])

    def reference(self) -> syntax.Reference:
        token = self.advance() if self.token.kind == "physical" else self.name("a qubit or a bit")
        indices = []
        while self.accept("["):
            indices.append(self.selection())
            self.expect("]")
        return syntax.Reference(token.offset, token.text, indices)
