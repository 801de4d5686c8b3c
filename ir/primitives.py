"""
The elementwise primitives: all the arithmetic that a backend has to provide.

Some are partial, as their `doc` says. Composites guard them, so no backend has to.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from samebits.ir.reference import scalars
from samebits.ir.types import (
    ALL,
    BOOL,
    BOOLS,
    COMPLEX,
    FLOATS,
    INTEGERS,
    NATIVE,
    DType,
    complex_of,
    part_of,
)

ResultRule = Callable[[DType], DType]


def same(dtype: DType) -> DType:
    return dtype


def boolean(dtype: DType) -> DType:
    return BOOL


@dataclass(frozen=True)
class Primitive:
    """`dtypes` are those of the last operand. Without a `result` rule, the caller names one."""

    name: str
    doc: str
    arity: int
    dtypes: frozenset[DType]
    reference: Callable[..., Any]
    result: ResultRule | None = same


_NUMBERS = INTEGERS | FLOATS
_BITS = BOOLS | INTEGERS

PRIMITIVES = {
    primitive.name: primitive
    for primitive in (
        Primitive("add", "Rounds once, or wraps.", 2, _NUMBERS, np.add),
        Primitive("sub", "Rounds once, or wraps.", 2, _NUMBERS, np.subtract),
        Primitive("mul", "Rounds once, or wraps.", 2, _NUMBERS, np.multiply),
        Primitive("div", "Rounds once.", 2, FLOATS, np.divide),
        Primitive("fma", "a*b + c, rounded once.", 3, FLOATS, scalars.fma),
        Primitive("sqrt", "Rounds once. The root of -0.0 is -0.0.", 1, FLOATS, np.sqrt),
        Primitive("neg", "Flips the sign bit, or wraps.", 1, _NUMBERS, np.negative),
        Primitive("abs", "Clears the sign bit.", 1, FLOATS, np.abs),
        Primitive("floor", "Rounds down to a whole number.", 1, FLOATS, np.floor),
        Primitive("rint", "Rounds to a whole number, ties to even.", 1, FLOATS, np.rint),
        Primitive("minimum", "NaN wins, and -0.0 is below 0.0.", 2, _NUMBERS, scalars.minimum),
        Primitive("maximum", "NaN wins, and -0.0 is below 0.0.", 2, _NUMBERS, scalars.maximum),
        Primitive("quot", "Truncating division, if it has a result.", 2, INTEGERS, scalars.quot),
        Primitive("rem", "What `quot` leaves.", 2, INTEGERS, scalars.rem),
        Primitive("mulhi", "The high half of the exact product.", 2, INTEGERS, scalars.mulhi),
        Primitive("and", "Bit by bit.", 2, _BITS, np.bitwise_and),
        Primitive("or", "Bit by bit.", 2, _BITS, np.bitwise_or),
        Primitive("xor", "Bit by bit.", 2, _BITS, np.bitwise_xor),
        Primitive("shl", "Shifts left, by less than the width.", 2, INTEGERS, scalars.shl),
        Primitive("shr", "Shifts right, by less than the width.", 2, INTEGERS, scalars.shr),
        Primitive("popcount", "Counts the set bits.", 1, INTEGERS, scalars.popcount),
        Primitive("eq", "False for NaN.", 2, NATIVE, np.equal, boolean),
        Primitive("ne", "True for NaN.", 2, NATIVE, np.not_equal, boolean),
        Primitive("lt", "False for NaN.", 2, NATIVE, np.less, boolean),
        Primitive("le", "False for NaN.", 2, NATIVE, np.less_equal, boolean),
        Primitive("where", "The second operand if the first, else the third.", 3, ALL, np.where),
        Primitive(
            "convert",
            "Rounds once, or wraps. A float must fit the integer type that it is truncated to, "
            "and the 16-bit floats convert only to and from float32.",
            1,
            ALL - COMPLEX,
            scalars.convert,
            None,
        ),
        Primitive(
            "reinterpret",
            "The same bits as another type. A NaN's sign and payload are unspecified.",
            1,
            ALL - COMPLEX - BOOLS,
            scalars.reinterpret,
            None,
        ),
        Primitive("real", "The real part.", 1, COMPLEX, np.real, part_of),
        Primitive("imag", "The imaginary part.", 1, COMPLEX, np.imag, part_of),
        Primitive("complex", "Joins two parts.", 2, FLOATS, scalars.join, complex_of),
    )
}


def is_primitive(fn: str, dtype: DType) -> bool:
    return fn in PRIMITIVES and dtype in PRIMITIVES[fn].dtypes
