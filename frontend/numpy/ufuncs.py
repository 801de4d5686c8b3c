"""
Makes elementwise functions from primitives and composites.

A rule takes the kinds of the operands and names the one dtype that they are converted to, as
NumPy's choice of a loop does.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias, TypeVar

from samebits.frontend.array import Array, asarray
from samebits.frontend.graph import Node, caller, record
from samebits.frontend.numpy.maps import broadcast_together
from samebits.frontend.numpy.promotion import (
    EXACT,
    PYTHON_NUMBERS,
    Kind,
    cast,
    common_dtype,
    constant_node,
    kind_of,
    operand,
    weakened,
)
from samebits.ir import functions, ops
from samebits.ir.errors import TraceError
from samebits.ir.types import BOOL, F16, F64, I8, I64, DType, Scalar

Rule: TypeAlias = Callable[..., DType]
Function = TypeVar("Function", bound=Callable[..., Any])

_BOOL_OPERATORS = ("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_invert")


def at_least_int8(*kinds: Kind) -> DType:
    dtype = common_dtype(*kinds)
    return I8 if dtype == BOOL else dtype


def inexact(*kinds: Kind) -> DType:
    """Integers become the smallest float type that holds each of them."""
    dtype = common_dtype(*kinds)
    if dtype not in EXACT:
        return dtype
    dtypes = [kind for kind in kinds if not isinstance(kind, type)]
    if all(own == BOOL for own in dtypes):
        dtypes = [dtype]
    return common_dtype(*(common_dtype(own, F16) for own in dtypes))


def true_division(*kinds: Kind) -> DType:
    dtype = common_dtype(*kinds)
    return F64 if dtype in EXACT else dtype


def unsupported(name: str, kinds: Sequence[Kind]) -> TraceError:
    listed = " and ".join(kind.__name__ if isinstance(kind, type) else kind.name for kind in kinds)
    return TraceError(f"{name} is not defined for {listed}", where=caller())


def _resolver(name: str, fn: str, rule: Rule) -> Callable[..., tuple[DType, DType]]:
    @cache
    def resolve(*kinds: Kind) -> tuple[DType, DType]:
        dtype = rule(*kinds)
        if not functions.is_defined(fn, dtype):
            raise unsupported(name, kinds)
        return dtype, functions.result_dtype(fn, (dtype,) * len(kinds), None)

    return resolve


def _named(function: Function, name: str, doc: str) -> Function:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def _node_and_kind(value: Any) -> tuple[Any, Kind]:
    """A Python number has no node yet, and stands for itself. Every op comes through here."""
    if type(value) is Array:
        node = value.node
        return node, kind_of(value) if node.weak else node.type.dtype
    if type(value) in PYTHON_NUMBERS:
        return value, type(value)
    return _node_and_kind(asarray(value))


def _converted(x: Node | Scalar, dtype: DType) -> Node:
    return cast(Array(x), dtype).node if isinstance(x, Node) else constant_node(x, dtype)


def unary(name: str, fn: str, rule: Rule, doc: str) -> Callable[[Any], Array]:
    resolve = _resolver(name, fn, rule)

    def function(x: Any, /) -> Array:
        node, kind = _node_and_kind(x)
        dtype, result = resolve(kind)
        if kind is not dtype:
            node = _converted(node, dtype)
        return Array(record(ops.MAP, node, fn=fn, dtype=result))

    return _named(function, name, doc)


def binary(name: str, fn: str, rule: Rule, doc: str) -> Callable[[Any, Any], Array]:
    resolve = _resolver(name, fn, rule)

    def function(x1: Any, x2: Any, /) -> Array:
        (a, first), (b, second) = _node_and_kind(x1), _node_and_kind(x2)
        dtype, result = resolve(first, second)
        if first is not dtype:
            a = _converted(a, dtype)
        if second is not dtype:
            b = _converted(b, dtype)
        if a.type.shape != b.type.shape and a.type.shape and b.type.shape:
            a, b = (x.node for x in broadcast_together(name, (Array(a), Array(b))))
        return Array(record(ops.MAP, a, b, fn=fn, dtype=result))

    return _named(function, name, doc)


def operate(name: str, function: Callable[..., Array], *values: Any) -> Array:
    """An operator with a weak operand. As in Python, numbers alone give a number."""
    operands = [operand(value) for value in values]
    kinds = [kind_of(x) for x in operands]
    if not all(isinstance(kind, type) for kind in kinds):
        return function(*operands)
    if common_dtype(*kinds) == BOOL and name not in _BOOL_OPERATORS:
        operands = [cast(x, I64) for x in operands]
    if name == "pow" and type(exponent := operands[1]) is int and exponent < 0:
        operands[1] = float(exponent)
    return weakened(function(*operands))
