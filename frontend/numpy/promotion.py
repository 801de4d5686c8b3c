"""
Dtypes: NumPy 2's promotion, conversions, and the functions that describe a dtype.

A Python number is weak: it takes the dtype of the arrays beside it, if that is of its kind or a
higher one. A traced Python number, whose node is `weak`, does the same.
"""

import warnings
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from samebits.frontend.array import Array, asarray
from samebits.frontend.graph import Node, caller
from samebits.frontend.numpy import views
from samebits.frontend.numpy.arguments import PYTHON_NUMBERS, as_dtype, one_of
from samebits.frontend.numpy.maps import apply, checked
from samebits.ir.errors import OutOfRangeError, TraceError
from samebits.ir.float_mode import default_rounding
from samebits.ir.types import (
    ALL,
    BF16,
    BOOL,
    BOOLS,
    COMPLEX,
    F16,
    F32,
    F64,
    FLOATS,
    HALVES,
    INTEGERS,
    SIGNED,
    UNSIGNED,
    DType,
    Scalar,
    Shape,
    part_of,
)

__all__ = ["astype", "can_cast", "finfo", "iinfo", "isdtype", "promote_types", "result_type"]

Operand: TypeAlias = Array | Scalar
# The dtype of an array, or the Python type of a weak operand.
Kind: TypeAlias = DType | type

EXACT = BOOLS | INTEGERS
REAL_FLOATS = HALVES | FLOATS
RANGES = {dtype: range(np.iinfo(dtype).min, np.iinfo(dtype).max + 1) for dtype in INTEGERS}

_WEAK_KINDS = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
_REMEMBERED_CONSTANTS = 1024
_constants: dict[tuple[Any, DType], Node] = {}


def operand(value: Any) -> Operand:
    """An array, unless the value is a Python number."""
    if type(value) is Array or type(value) in PYTHON_NUMBERS:
        return value  # type: ignore[no-any-return]
    return asarray(value)


def kind_of(x: Operand) -> Kind:
    if not isinstance(x, Array):
        return type(x)
    node = x.node
    return _WEAK_KINDS[node.type.dtype.kind] if node.weak else node.type.dtype


@cache
def common_dtype(*kinds: Kind) -> DType:
    """bfloat16 promotes as float16 does, and the two together give float32."""
    dtypes = {kind for kind in kinds if not isinstance(kind, type)}
    numbers = [kind() for kind in kinds if isinstance(kind, type)]
    result: DType = np.result_type(*(F16 if dtype == BF16 else dtype for dtype in dtypes), *numbers)
    if result == F16 and BF16 in dtypes:
        return F32 if F16 in dtypes else BF16
    return result


def _with_sticky_bit(numerator: int, digits: int) -> int:
    """Cuts to `digits` bits, the last of them odd if anything was lost, ready to round again."""
    magnitude = abs(numerator)
    cut = max(magnitude.bit_length() - digits, 0)
    kept = (magnitude >> cut | bool(magnitude & (1 << cut) - 1)) << cut
    return -kept if numerator < 0 else kept


@default_rounding
def _new_constant(value: Scalar, dtype: DType) -> Array:
    if isinstance(value, complex) and dtype not in COMPLEX | BOOLS:
        raise TraceError(f"{value} is not a {dtype}", where=caller())
    if dtype in INTEGERS and not RANGES[dtype][0] <= value.real <= RANGES[dtype][-1]:
        raise OutOfRangeError(f"{value} does not fit in {dtype}", where=caller())
    if dtype not in EXACT:
        # NumPy rounds twice here: an int by way of float64, and to bfloat16 by way of float32.
        if dtype == BF16 and not isinstance(value, complex) and 0 < abs(value) < 2.0**128:
            numerator, denominator = value.as_integer_ratio()
            value = _with_sticky_bit(numerator, 16) / denominator
        elif isinstance(value, int):
            is_double = (part_of(dtype) if dtype in COMPLEX else dtype) == F64
            try:
                value = float(value if is_double else _with_sticky_bit(value, 53))
            except OverflowError:
                message = f"an int of {int(value).bit_length()} bits is too large for a float"
                raise OutOfRangeError(message, where=caller()) from None
    return views.literal(value, dtype)


# Where the caller flushes subnormals, `repr` calls them 0.0.
_exact_repr = default_rounding(repr)


def constant_node(value: Scalar, dtype: DType) -> Node:
    """A Python number, rounded once. Recording each anew would double the cost of `a * 2.0`."""
    # Equality cannot tell the zeros apart, and finds no NaN.
    is_plain = value and value == value and type(value) is not complex
    key = (value if is_plain else _exact_repr(value), dtype)
    found = _constants.get(key)
    if found is None or found.op is None:
        if len(_constants) >= _REMEMBERED_CONSTANTS:
            _constants.clear()
        found = _constants[key] = _new_constant(value, dtype).node
    return found


def constant(value: Scalar, dtype: DType) -> Array:
    return Array(constant_node(value, dtype))


def filled(value: Scalar, shape: Shape, dtype: DType, *sources: Array) -> Array:
    """A result that the values of its `sources` do not affect. It is still on their device."""
    scalar = views.literal(value, dtype)
    scalar.node.device = next((x.node.device for x in sources if x.node.device), None)
    return Array(views.broadcast(scalar, shape).node)


def _checked_to_fit(x: Array, dtype: DType) -> Array:
    own, wanted = RANGES[x.dtype], RANGES[dtype]
    low, high = (constant(n, x.dtype) for n in (max(own[0], wanted[0]), min(own[-1], wanted[-1])))
    fits = apply("and", apply("le", low, x), apply("le", x, high))
    return checked(x, fits, f"{{}} does not fit in {dtype}")


def cast(x: Operand, dtype: DType) -> Array:
    """Converts an operand to the dtype that it promotes to. A weak int has to fit."""
    if not isinstance(x, Array):
        return constant(x, dtype)
    own = x.node.type.dtype
    if own is dtype or own == dtype:
        return x
    if x.node.weak and own in INTEGERS and dtype in INTEGERS:
        x = _checked_to_fit(x, dtype)
    return apply("astype", x, dtype=dtype)


def unchanged(x: Array) -> Array:
    """`x` as a result: it is not weak, and assigning to it leaves `x` alone."""
    return Array((views.view(x, (), ()) if x.node.weak else x).node)


def weakened(x: Array) -> Array:
    """A scalar as a Python number."""
    number = views.view(x, (), ())
    number.node.weak = True
    return number


def promote(*values: Any) -> list[Array]:
    operands = [operand(value) for value in values]
    dtype = common_dtype(*map(kind_of, operands))
    return [cast(x, dtype) for x in operands]


def widened(x: Array) -> Array:
    """The 16-bit floats as float32, in which they compute."""
    return cast(x, F32) if x.dtype in HALVES else x


def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: str | None = None) -> Array:
    """Rounds once. A float becomes an integer by truncating and saturating, and NaN becomes 0."""
    array, dtype = asarray(x, device=device), as_dtype(dtype)
    own = array.dtype
    if own == dtype:
        return array
    if own in COMPLEX and dtype not in COMPLEX | BOOLS:
        message = f"converting {array.dtype} to {dtype} discards the imaginary part"
        place = caller()
        warnings.warn_explicit(message, np.exceptions.ComplexWarning, place.file, place.line)
    return apply("astype", array, dtype=dtype)


def _dtype_of(value: Any) -> DType:
    """The dtype of an array, or the one that a value names."""
    return as_dtype(value.dtype if isinstance(value, Array | np.ndarray | np.generic) else value)


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that arrays, dtypes and Python numbers promote to."""
    if not arrays_and_dtypes:
        raise TraceError("result_type needs at least one array or dtype", where=caller())
    return common_dtype(
        *(
            kind_of(value) if type(value) in PYTHON_NUMBERS | {Array} else _dtype_of(value)
            for value in arrays_and_dtypes
        )
    )


def promote_types(first: Any, second: Any, /) -> DType:
    return common_dtype(as_dtype(first), as_dtype(second))


def can_cast(from_: Any, to: Any, /, casting: str = "safe") -> bool:
    """Whether NumPy's rule `casting` allows the conversion."""
    source, target = _dtype_of(from_), as_dtype(to)
    one_of(casting, ("no", "equiv", "safe", "same_kind", "unsafe"), "casting")
    if {source, target} == HALVES:
        return casting in ("same_kind", "unsafe")
    source, target = (F16 if dtype == BF16 else dtype for dtype in (source, target))
    return bool(np.can_cast(source, target, casting))  # type: ignore[arg-type]


_FAMILIES = {
    "bool": BOOLS,
    "signed integer": SIGNED,
    "unsigned integer": UNSIGNED,
    "integral": INTEGERS,
    "real floating": REAL_FLOATS,
    "complex floating": COMPLEX,
    "numeric": ALL - {BOOL},
}


def isdtype(dtype: Any, kind: Any) -> bool:
    """`kind` is a dtype, the name of a family such as "integral", or a tuple of those."""
    if isinstance(kind, tuple):
        return any([isdtype(dtype, one) for one in kind])
    if not isinstance(kind, str):
        return as_dtype(dtype) == as_dtype(kind)
    return as_dtype(dtype) in _FAMILIES[one_of(kind, list(_FAMILIES), "kind")]


@dataclass(frozen=True)
class FloatInfo:
    bits: int
    nmant: int
    nexp: int
    minexp: int
    maxexp: int
    precision: int
    eps: float
    epsneg: float
    max: float
    min: float
    resolution: float
    smallest_normal: float
    smallest_subnormal: float
    tiny: float
    dtype: DType


@dataclass(frozen=True)
class IntegerInfo:
    bits: int
    max: int
    min: int
    dtype: DType


def finfo(type: Any, /) -> FloatInfo:
    """The limits of a float type, or of a complex type's parts, as Python numbers."""
    dtype = _dtype_of(type)
    if dtype in EXACT:
        raise TraceError(f"finfo takes a float or complex type, not {dtype}", where=caller())
    dtype = part_of(dtype) if dtype in COMPLEX else dtype
    limits = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    fields = FloatInfo.__annotations__.items()
    numbers = {name: kind(getattr(limits, name)) for name, kind in fields if name != "dtype"}
    return FloatInfo(**numbers, dtype=dtype)


def iinfo(type: Any, /) -> IntegerInfo:
    """The limits of an integer type."""
    dtype = _dtype_of(type)
    if dtype not in INTEGERS:
        raise TraceError(f"iinfo takes an integer type, not {dtype}", where=caller())
    return IntegerInfo(dtype.itemsize * 8, RANGES[dtype][-1], RANGES[dtype][0], dtype)
