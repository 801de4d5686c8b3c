"""
Makes elementwise functions from primitives and composites.

A rule takes the kinds of the operands and names the one dtype that they are converted to, as
NumPy's choice of a loop does.
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeAlias, TypeVar

from samebits.frontend.array import Array
from samebits.frontend.graph import Node, Params, caller, record_typed
from samebits.frontend.numpy.arguments import PYTHON_NUMBERS
from samebits.frontend.numpy.maps import apply
from samebits.frontend.numpy.promotion import (
    EXACT,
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
from samebits.ir.types import BOOL, F16, F64, I8, I64, ArrayType, DType

Rule: TypeAlias = Callable[..., DType]
Function = TypeVar("Function", bound=Callable[..., Any])

_REMEMBERED_SHORTCUTS = 256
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


class _Shortcut(NamedTuple):
    """An op whose arrays need no converting or broadcasting. Numbers become `dtype` constants."""

    dtype: DType
    params: Params
    result: ArrayType


def _paths(
    name: str, fn: str, rule: Rule
) -> tuple[Callable[..., Array], Callable[..., _Shortcut | None]]:
    """
    The function for any operands, and a search for a shortcut.

    The search takes the array type of each strong array, and the class of anything else.
    """

    @cache
    def resolve(*kinds: Kind) -> tuple[DType, DType]:
        dtype = rule(*kinds)
        if not functions.is_defined(fn, dtype):
            raise unsupported(name, kinds)
        return dtype, functions.result_dtype(fn, (dtype,) * len(kinds), None)

    def general(*values: Any) -> Array:
        operands = [*map(operand, values)]
        dtype, _ = resolve(*map(kind_of, operands))
        return apply(fn, *[cast(x, dtype) for x in operands], name=name)

    @lru_cache(maxsize=_REMEMBERED_SHORTCUTS)
    def shortcut(*types: ArrayType | type) -> _Shortcut | None:
        arrays = [item for item in types if isinstance(item, ArrayType)]
        if not arrays or not PYTHON_NUMBERS.issuperset(set(types) - set(arrays)):
            return None
        dtype, result = resolve(*(t.dtype if isinstance(t, ArrayType) else t for t in types))
        shape = max((array.shape for array in arrays), key=len)
        if any(array not in ((shape, dtype), ((), dtype)) for array in arrays):
            return None
        return _Shortcut(dtype, (("fn", fn), ("dtype", result)), ArrayType(shape, result))

    return general, shortcut


def named(function: Function, name: str, doc: str) -> Function:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


# Most ops pass through the next two, where every call costs a twentieth of recording one.


def unary(name: str, fn: str, rule: Rule, doc: str) -> Callable[[Any], Array]:
    general, shortcut = _paths(name, fn, rule)

    def function(x: Any, /) -> Array:
        if type(x) is Array and not (node := x.node).weak and (found := shortcut(node.type)):
            return Array(record_typed(ops.MAP, (node,), found.params, found.result))
        return general(x)

    return named(function, name, doc)


def binary(name: str, fn: str, rule: Rule, doc: str) -> Callable[[Any, Any], Array]:
    general, shortcut = _paths(name, fn, rule)

    def function(x1: Any, x2: Any, /) -> Array:
        a: Any = x1.node if type(x1) is Array else x1
        b: Any = x2.node if type(x2) is Array else x2
        found = shortcut(
            a.type if type(a) is Node and not a.weak else type(a),
            b.type if type(b) is Node and not b.weak else type(b),
        )
        if found is None:
            return general(x1, x2)
        dtype, params, result = found
        a = a if type(a) is Node else constant_node(a, dtype)
        b = b if type(b) is Node else constant_node(b, dtype)
        return Array(record_typed(ops.MAP, (a, b), params, result))

    return named(function, name, doc)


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
