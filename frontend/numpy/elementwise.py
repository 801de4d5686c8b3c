"""Elementwise functions, with NumPy's promotion and broadcasting."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from samebits.frontend.array import Array, as_dtype, asarray
from samebits.frontend.graph import caller, record
from samebits.frontend.numpy import views
from samebits.ir import functions, ops
from samebits.ir.errors import TraceError
from samebits.ir.types import BOOL, F64, INTEGERS, DType

_PYTHON_NUMBERS = (bool, int, float, complex)


def apply(fn: str, *operands: Array, dtype: DType | None = None) -> Array:
    """Records the primitive or composite `fn` on operands that already have the right dtypes."""
    try:
        shape = np.broadcast_shapes(*(operand.shape for operand in operands))
        dtype = functions.result_dtype(fn, tuple(operand.dtype for operand in operands), dtype)
    except TraceError as error:
        raise TraceError(error.message, where=caller()) from None
    except ValueError:
        shapes = " and ".join(str(operand.shape) for operand in operands)
        raise TraceError(f"{fn} cannot broadcast {shapes}", where=caller()) from None
    nodes = [(views.broadcast(x, shape) if x.shape else x).node for x in operands]
    return Array(record(ops.MAP, *nodes, fn=fn, dtype=dtype))


def astype(x: Any, dtype: Any) -> Array:
    x, dtype = asarray(x), as_dtype(dtype)
    return x if x.dtype == dtype else apply("astype", x, dtype=dtype)


def _promote(values: Sequence[Any], inexact: bool = False) -> list[Array]:
    """Python numbers take the type of the arrays beside them, as in NumPy 2."""
    values = [value if type(value) in _PYTHON_NUMBERS else asarray(value) for value in values]
    dtype = np.result_type(*(getattr(value, "dtype", value) for value in values))
    if inexact and dtype.kind in "biu":
        dtype = F64
    for value in values:
        if dtype in INTEGERS and type(value) is int:
            if not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
                raise TraceError(f"{value} does not fit in {dtype}", where=caller())
    return [
        astype(value, dtype) if isinstance(value, Array) else views.constant(value, dtype)
        for value in values
    ]


def _function(fn: str, inexact: bool = False) -> Callable[..., Array]:
    def function(*operands: Any) -> Array:
        return apply(fn, *_promote(operands, inexact))

    return function


def where(condition: Any, x: Any, y: Any) -> Array:
    return apply("where", astype(condition, BOOL), *_promote((x, y)))


add, subtract, multiply, negative = map(_function, ("add", "sub", "mul", "neg"))
minimum, maximum, abs = map(_function, ("minimum", "maximum", "abs"))
bitwise_and, bitwise_or, bitwise_xor, mulhi = map(_function, ("and", "or", "xor", "mulhi"))
equal, not_equal, less, less_equal = map(_function, ("eq", "ne", "lt", "le"))
floor, ceil, trunc, rint = map(_function, ("floor", "ceil", "trunc", "rint"))
divide, fma, sqrt, exp, log, pow = (
    _function(fn, inexact=True) for fn in ("div", "fma", "sqrt", "exp", "log", "pow")
)
sin, cos, tan, asin, acos, atan = (
    _function(fn, inexact=True) for fn in ("sin", "cos", "tan", "asin", "acos", "atan")
)
