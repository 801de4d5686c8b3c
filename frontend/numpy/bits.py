"""Functions of the bits of integers, and casts that keep the bits."""

from typing import Any

from samebits.frontend.array import Array, asarray
from samebits.frontend.graph import caller, record
from samebits.frontend.numpy import elementwise, views
from samebits.frontend.numpy.arguments import as_dtype
from samebits.frontend.numpy.maps import apply
from samebits.frontend.numpy.promotion import EXACT, cast, common_dtype, constant, unchanged
from samebits.frontend.numpy.ufuncs import at_least_int8, binary, unsupported
from samebits.ir import ops
from samebits.ir.errors import TraceError
from samebits.ir.types import BOOL, COMPLEX, INTEGERS, U8, DType, part_of, unsigned_like, width

__all__ = """
    bitcast bitwise_and bitwise_count bitwise_invert bitwise_left_shift bitwise_not bitwise_or
    bitwise_right_shift bitwise_xor invert left_shift mulhi right_shift rotl
""".split()

bitwise_and = binary("bitwise_and", "and", common_dtype, "x1 & x2.")
bitwise_or = binary("bitwise_or", "or", common_dtype, "x1 | x2.")
bitwise_xor = binary("bitwise_xor", "xor", common_dtype, "x1 ^ x2.")
bitwise_left_shift = binary("bitwise_left_shift", "shift_left", at_least_int8, "x1 << x2.")
bitwise_right_shift = binary("bitwise_right_shift", "shift_right", at_least_int8, "x1 >> x2.")
mulhi = binary("mulhi", "mulhi", at_least_int8, "The high half of the exact product.")


def _with_bits(name: str, x: Any) -> Array:
    array = asarray(x)
    if array.dtype not in EXACT:
        raise unsupported(name, [array.dtype])
    return array


def bitwise_invert(x: Any, /) -> Array:
    """~x."""
    array = _with_bits("bitwise_invert", x)
    all_set = -1 if array.dtype.kind == "i" else (1 << width(array.dtype)) - 1
    return apply("xor", array, constant(all_set, array.dtype))


def rotl(x: Any, count: Any, /) -> Array:
    """Rotates x left by `count` bits, modulo its width. The result has the dtype of x."""
    array = asarray(x)
    turns = asarray(count) if type(count) is not int else constant(count % 64, U8)
    if array.dtype not in INTEGERS or turns.dtype not in EXACT:
        raise unsupported("rotl", [array.dtype, turns.dtype])
    return apply("rotl", array, cast(unchanged(turns), array.dtype))


def bitwise_count(x: Any, /) -> Array:
    """The number of set bits in abs(x), as uint8."""
    array = _with_bits("bitwise_count", x)
    return cast(array if array.dtype == BOOL else apply("popcount", elementwise.abs(array)), U8)


def _to_words(x: Array) -> Array:
    """The bits as unsigned integers, with a new last axis for the words of each element."""
    if x.dtype in COMPLEX:
        real, imag = (_to_words(apply(part, x)) for part in ("real", "imag"))
        return apply("where", cast(views.iota(2), BOOL), imag, real)
    words = cast(x, U8) if x.dtype == BOOL else apply("bitcast", x, dtype=unsigned_like(x.dtype))
    return views.reshaped(words, (*x.shape, 1))


def _shifts(count: int, narrow: DType, wide: DType) -> Array:
    return cast(elementwise.multiply(views.iota(count), width(narrow)), wide)


def _resized(words: Array, dtype: DType) -> Array:
    """The same little-endian bytes as a row of words of another width."""
    if words.dtype.itemsize > dtype.itemsize:
        shifts = _shifts(words.dtype.itemsize // dtype.itemsize, dtype, words.dtype)
        words = cast(apply("shr", views.reshaped(words, (words.size, 1)), shifts), dtype)
    elif words.dtype != dtype:
        count = dtype.itemsize // words.dtype.itemsize
        pieces = cast(views.reshaped(words, (words.size // count, count)), dtype)
        placed = apply("shl", pieces, _shifts(count, words.dtype, dtype))
        words = Array(record(ops.REDUCE, placed.node, fn="or", axis=1))
    return words


def bitcast(x: Any, dtype: Any, /) -> Array:
    """
    The same bytes as another dtype, with every NaN the positive quiet one.

    Between dtypes of different sizes the last axis grows or shrinks, as in NumPy's `view`.
    """
    array, dtype = asarray(x), as_dtype(dtype)
    shape = array.shape
    if dtype == array.dtype:
        return unchanged(array)
    if dtype.itemsize != array.dtype.itemsize:
        if not shape or shape[-1] * array.dtype.itemsize % dtype.itemsize:
            message = f"the last axis of a {array.node.type} cannot be cut into {dtype} elements"
            raise TraceError(message, where=caller())
        shape = (*shape[:-1], shape[-1] * array.dtype.itemsize // dtype.itemsize)
    part = part_of(dtype) if dtype in COMPLEX else dtype
    words = _resized(_to_words(array), unsigned_like(part))
    values = cast(words, BOOL) if dtype == BOOL else apply("bitcast", words, dtype=part)
    if dtype in COMPLEX:
        values = apply(
            "complex", *(views.view(values, (values.size // 2,), (2,), index) for index in (0, 1))
        )
    return views.reshaped(values, shape)


bitwise_not = invert = bitwise_invert
left_shift, right_shift = bitwise_left_shift, bitwise_right_shift
