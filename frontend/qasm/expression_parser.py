"""Parses expressions, and the references to qubits and bits that hold them."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import TypeVar

from samebits.frontend.classical.arithmetic import as_float
from samebits.frontend.classical.expressions import Constant
from samebits.frontend.classical.types import COMPLEX, Type
from samebits.frontend.qasm import syntax
from samebits.frontend.qasm.lexer import Lexer, Token
from samebits.frontend.qasm.source import Source
from samebits.runtime.allowance import allowed

Item = TypeVar("Item")

SCALAR_TYPES = ("int", "uint", "float", "angle", "bool", "bit", "complex")
_LEVELS = ("++", "||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %")
PRECEDENCE = {symbol: level for level, group in enumerate(_LEVELS) for symbol in group.split()}
_OLD_PRECEDENCE = {symbol: PRECEDENCE[symbol] for symbol in "+-*/"}


class ExpressionParser(Lexer):
    def __init__(self, source: Source, version: int):
        super().__init__(source)
        self.version = version
        self._allowed = allowed()
        self._depth = 0

    @contextmanager
    def nested(self) -> Iterator[None]:
        if self._depth >= (most := self._allowed.nesting):
            message = f"this is nested over {most:,} deep"
            raise self.source.past("nesting", self.token.offset, message, "flatten it")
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
        precedence = PRECEDENCE if self.version == 3 else _OLD_PRECEDENCE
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
            if self.version == 3 and self.token.text == "[":
                base = syntax.Indexed(token.offset, base, self._indices())
            if self.token.text == ("**" if self.version == 3 else "^"):
                power = self.advance()._replace(text="**")
                return syntax.Chain(token.offset, base, [(power, self._operand())])
            return base

    def _number(self, token: Token) -> int | float:
        text = token.text.replace("_", "")
        if token.kind == "number" and (self.version == 2 or not text.isdecimal()):
            return float(text)
        most = self._allowed.integer_bits
        try:
            # Converting takes quadratic time, so an endless row of digits is refused by its length.
            if token.kind == "radix" or len(text.lstrip("0")) <= most:
                number = int(text, 0) if token.kind == "radix" else int(Decimal(text))
                if number.bit_length() <= most or len(text) <= most // 2:
                    return number
        except ValueError:
            raise self.error(f"{token} is not a number", "add its digits") from None
        message = f"this integer is too long, at over {most:,} bits"
        raise self.source.past("integer_bits", token.offset, message, "write it as a float")

    def _bit_string(self, token: Token) -> syntax.Literal:
        if len(token.text) - token.text.count("_") - 2 > (most := self._allowed.width):
            raise self.source.past("width", token.offset, f"this has over {most:,} bits", "cut it")
        if not re.fullmatch(r"[01](_?[01])*+", token.text[1:-1]):
            raise self.error(f"{token} is not a string of bits", "write zeros and ones")
        digits = self.advance().text[1:-1].replace("_", "")
        return syntax.Literal(token.offset, Constant(int(digits, 2), Type("bit", len(digits))))

    def _atom(self) -> syntax.Expression:
        token = self.token
        if token.kind in ("number", "radix"):
            value = self._number(token)
            self.advance()
            if self.version == 3 and self.accept("im"):
                return syntax.Literal(token.offset, Constant(complex(0, as_float(value)), COMPLEX))
            return syntax.Literal(token.offset, value)
        if self.version == 3 and token.kind == "string":
            return self._bit_string(token)
        if self.version == 3 and self.accept("{"):
            items = self.listed(self.expression, "}")
            self.expect("}")
            return syntax.Listed(token.offset, items)
        if self.version == 3 and self.accept("measure"):
            return syntax.Measured(token.offset, self.reference())
        if token.kind != "name":
            raise self.expected("a value", "write a number or a name here")
        if self.version == 3 and token.text in ("true", "false"):
            return syntax.Literal(self.advance().offset, token.text == "true")
        if self.version == 3 and token.text in SCALAR_TYPES:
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

    def type(self, *others: str) -> syntax.Type:
        if self.token.text not in (*SCALAR_TYPES, *others):
            hint = f"use {', '.join(SCALAR_TYPES)}"
            if self.token.text in ("duration", "stretch"):
                what = "a duration as a parameter, a result, an element or a loop's variable"
                raise self.source.refusal(self.token.offset, what, "it has no effect, so drop it")
            raise self.expected("a type", hint)
        name = self.advance().text
        if name == "array":
            self.expect("[")
            kind = self.type()
            self.expect(",")
            if self.accept("#dim"):
                self.expect("=")
                kind.rank = self.expression()
            else:
                kind.shape = [self.expression()]
                kind.shape += self.listed(self.expression, "]") if self.accept(",") else []
        elif name == "complex" and self.accept("["):
            self.expect("float")
            kind = syntax.Type(name, self.designator())
        else:
            return syntax.Type(name, self.designator())
        self.expect("]")
        return kind

    def selection(self) -> syntax.Range | syntax.Expression:
        """What stands between brackets: an index, a range or a set."""
        offset = self.token.offset
        if self.accept("{"):
            items = self.listed(self.expression, "}")
            self.expect("}")
            return syntax.Listed(offset, items)
        parts: list[syntax.Expression | None] = []
        while not parts or (len(parts) < 3 and self.accept(":")):
            omitted = self.token.text == ":" or (bool(parts) and self.token.text in ("]", ","))
            parts.append(None if omitted else self.expression())
        if len(parts) == 1 and parts[0] is not None:
            return parts[0]
        return syntax.Range(offset, parts[0], parts[1] if len(parts) == 3 else None, parts[-1])

    def reference(self) -> syntax.Reference:
        token = self.advance() if self.token.kind == "physical" else self.name("a qubit or a bit")
        return syntax.Reference(token.offset, token.text, self._indices())

    def _indices(self) -> list[syntax.Selection]:
        indices: list[syntax.Selection] = []
        while self.accept("["):
            axes: list[syntax.Selection] = [self.selection()]
            if self.version == 3 and self.accept(","):
                axes += self.listed(self.selection, "]")
            indices.append(syntax.Axes(axes[0].offset, axes) if axes[1:] else axes[0])
            self.expect("]")
        return indices
