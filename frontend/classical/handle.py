"""`Classical`: an expression with Python's operators."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

import numpy as np

from samebits.frontend.classical import expressions
from samebits.frontend.classical.arithmetic import ClassicalError
from samebits.frontend.classical.expressions import Expression, Operation, operate, type_of
from samebits.frontend.classical.types import BIT, FLOAT, Type
from samebits.frontend.graph import caller
from samebits.ir.errors import TraceError
from samebits.ir.internals import internal

# A deeper one is almost surely a sum that a loop builds by mistake.
_DEEPEST = 256


@contextmanager
def at_caller() -> Iterator[None]:
    try:
        yield
    except ClassicalError as error:
        error.where = error.where or caller()
        raise


def expression_of(value: Any) -> Expression:
    if isinstance(value, Classical):
        return value.expression
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    message = f"expected a number, or a circuit's bits or variable, got {type(value).__name__}"
    raise TraceError(message, where=caller())


def _operator(op: str, reflected: bool = False) -> Callable[..., Classical]:
    def method(*operands: Any) -> Classical:
        args = [expression_of(operand) for operand in operands][:: -1 if reflected else 1]
        with at_caller():
            if max(map(expressions.depth_of, args)) >= _DEEPEST:
                hint = "gather a part of it with add_var"
                raise ClassicalError(
                    f"this expression is over {_DEEPEST} operations deep", hint=hint
                )
            if op == "/":
                args[0] = expressions.cast(args[0], FLOAT)
            return Classical(operate("/" if op == "//" else op, *args))

    return method


@internal("expression")
class Classical:
    """A value that each shot computes for itself. `//` and `%` round toward zero."""

    __slots__ = ("expression",)
    __array_ufunc__ = None

    def __init__(self, expression: Expression):
        self.expression = expression

    def __repr__(self) -> str:
        return f"<Classical {type_of(self.expression)}>"

    def __bool__(self) -> bool:
        hint = "use `with circuit.if_test(...)`, and & | ~ for and, or, not"
        raise TraceError("this value is not known until a shot runs", where=caller(), hint=hint)

    def __len__(self) -> int:
        if not (sizes := expressions.extents(type_of(self.expression))):
            raise TraceError(f"a {type_of(self.expression)} has no length", where=caller())
        return sizes[0]

    def __iter__(self) -> Iterator[Classical]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, key: Any) -> Classical:
        base = self.expression
        chosen = tuple(range(len(self))[key]) if isinstance(key, slice) else expression_of(key)
        if chosen == ():
            raise TraceError("this slice is empty", where=caller())
        with at_caller():
            if not isinstance(base, Operation):
                return Classical(expressions.index(base, chosen))
            if isinstance(chosen, tuple):
                hint = "store it in a variable first"
                raise ClassicalError("a computed value cannot be sliced", hint=hint)
            if isinstance(chosen, int):
                chosen = expressions.position(chosen, len(self))
            shifted = expressions.cast(operate(">>", base, chosen), Type("uint", 1))
            return Classical(expressions.cast(shifted, BIT))

    __add__, __radd__ = _operator("+"), _operator("+", True)
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __mul__, __rmul__ = _operator("*"), _operator("*", True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", True)
    __floordiv__, __rfloordiv__ = _operator("//"), _operator("//", True)
    __mod__, __rmod__ = _operator("%"), _operator("%", True)
    __pow__, __rpow__ = _operator("**"), _operator("**", True)
    __and__, __rand__ = _operator("&"), _operator("&", True)
    __or__, __ror__ = _operator("|"), _operator("|", True)
    __xor__, __rxor__ = _operator("^"), _operator("^", True)
    __lshift__, __rlshift__ = _operator("<<"), _operator("<<", True)
    __rshift__, __rrshift__ = _operator(">>"), _operator(">>", True)
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("<", "<=", ">", ">="))
    __eq__ = _operator("==")  # type: ignore[assignment]
    __ne__ = _operator("!=")  # type: ignore[assignment]
    __neg__, __invert__ = _operator("neg"), _operator("~")
