"""
Makes elementwise functions from primitives and composites.

A rule takes the kinds of the operands and names the one dtype that they are converted to, as
NumPy's choice of a loop does.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias, TypeVar

from samebits.frontend.array import Array
from samebits.frontend.graph import caller, record
from samebits.frontend.numpy.maps import broadcast_together
from samebits.frontend.numpy.promotion import EXACT, Kind, cast, common_dtype, kind_of, operand
from samebits.ir import functions, ops
from samebits.ir.errors import TraceError
from samebits.ir.types import BOOL, F16, F64, I8, DType

Rule: TypeAlias = Callable[..., DType]
Function = TypeVar("Function", bound=Callable[..., Any])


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


def unary(name: str, fn: str, rule: Rule, doc: str) -> Callable[[Any], Array]:
    resolve = _resolver(name, fn, rule)

    def function(x: Any, /) -> Array:
        x = operand(x)
        dtype, result = resolve(kind_of(x))
        return Array(record(ops.MAP, cast(x, dtype).node, fn=fn, dtype=result))

    return _named(function, name, doc)


def binary(name: str, fn: str, rule: Rule, doc: str) -> Callable[[Any, Any], Array]:
    resolve = _resolver(name, fn, rule)

    def function(x1: Any, x2: Any, /) -> Array:
        x1, x2 = operand(x1), operand(x2)
        dtype, result = resolve(kind_of(x1), kind_of(x2))
        x1, x2 = cast(x1, dtype), cast(x2, dtype)
        first, second = x1.node.type.shape, x2.node.type.shape
        if first != second and first and second:
            x1, x2 = broadcast_together(name, (x1, x2))
        return Array(record(ops.MAP, x1.node, x2.node, fn=fn, dtype=result))

    return _named(function, name, doc)
