"""The functions of `sb.random`, which are apart so that it shows no other name."""

import math
from typing import Any

from samebits.frontend.array import Array, asarray
from samebits.frontend.graph import caller, record
from samebits.frontend.numpy import (
    elementwise,
    logic,
    transcendental,
    views,
)
from samebits.frontend.numpy.arguments import as_dtype, as_shape
from samebits.frontend.numpy.maps import apply, checked, common_shape
from samebits.frontend.numpy.promotion import (
    RANGES,
    REAL_FLOATS,
    Operand,
    cast,
    constant,
    filled,
    finfo,
    operand,
    unchanged,
)
from samebits.ir import ops
from samebits.ir.errors import OutOfRangeError, TraceError
from samebits.ir.types import F32, F64, I64, INTEGERS, U32, U64, UNSIGNED, DType, Shape, width

_BITS_STREAM, _SPLIT_STREAM = 1, 2


def _as_uint64(value: Any, what: str, device: str | None = None) -> Array:
    if type(value) is int:
        if not -(1 << 63) <= value < 1 << 64:
            raise OutOfRangeError(f"{what} {value} does not fit in 64 bits", where=caller())
        return asarray(value % (1 << 64), U64, device=device)
    array = unchanged(asarray(value, device=device))
    if array.dtype not in INTEGERS or array.shape:
        raise TraceError(f"{what} must be one integer, not a {array.node.type}", where=caller())
    return cast(array, U64)


def _checked_key(key: Any) -> Array:
    array = asarray(key)
    if array.dtype != U64 or array.shape:
        hint = "make one with sb.random.key(seed), or take one of the keys from sb.random.split"
        raise TraceError(f"a {array.node.type} is not a key", where=caller(), hint=hint)
    return array


def _checked_dtype(name: str, dtype: Any, allowed: frozenset[DType]) -> DType:
    if as_dtype(dtype) not in allowed:
        hint = f"it makes {', '.join(sorted(map(str, allowed)))}"
        raise TraceError(f"{name} cannot make {as_dtype(dtype)}", where=caller(), hint=hint)
    return as_dtype(dtype)


def _checked_bound(value: Any, shape: Shape) -> Operand:
    bound = operand(value)
    if isinstance(bound, Array) and common_shape("a draw", [bound.shape, shape]) != shape:
        raise TraceError(f"bounds of shape {bound.shape} do not fit {shape}", where=caller())
    return bound


def _joined(low: Array, high: Array) -> Array:
    return apply("or", cast(low, U64), apply("shl", cast(high, U64), constant(32, U64)))


def _draws(key: Any, shape: Shape, dtype: DType, each: int, stream: int) -> list[Array]:
    """`each` consecutive uint32 or uint64 of the key's stream, for every element."""
    key, size, words = _checked_key(key), math.prod(shape), each * dtype.itemsize // 4
    if not size:
        return [filled(0, shape, dtype, key)] * each
    rows = Array(record(ops.PHILOX, key.node, shape=(-(-size * words // 4), 4), stream=stream))
    drawn = [views.view(rows, (size,), (words,), index) for index in range(words)]
    if dtype == U64:
        drawn = list(map(_joined, drawn[::2], drawn[1::2]))
    return [views.reshaped(draw, shape) for draw in drawn]


def key(seed: Any, *, device: str | None = None) -> Array:
    """The key for an integer seed, which is the seed modulo 2^64. Draws run on its device."""
    return _as_uint64(seed, "the seed", device)


def split(key: Any, num: Any = 2) -> Array:
    """An array of `num` new keys."""
    return _draws(key, as_shape(num), U64, 1, _SPLIT_STREAM)[0]


def fold_in(key: Any, data: Any) -> Array:
    """A new key for each value of the integer `data`, such as a step's number."""
    return apply("fold_in", _checked_key(key), _as_uint64(data, "the data"))


def _word(dtype: DType) -> DType:
    return U64 if dtype.itemsize == 8 else U32


def bits(key: Any, shape: Any = (), dtype: Any = U32) -> Array:
    """Unsigned integers whose bits are all random."""
    dtype = _checked_dtype("bits", dtype, UNSIGNED)
    return cast(_draws(key, as_shape(shape), _word(dtype), 1, _BITS_STREAM)[0], dtype)


def _fraction(words: Array, dtype: DType) -> Array:
    """The words' top bits as a float in [0, 1), exactly."""
    digits = finfo(dtype).nmant + 1
    top = apply("shr", words, constant(width(words.dtype) - digits, words.dtype))
    return cast(cast(top, F64 if dtype == F64 else F32) * math.ldexp(1, -digits), dtype)


def uniform(
    key: Any, shape: Any = (), dtype: Any = F64, minval: Any = 0.0, maxval: Any = 1.0
) -> Array:
    """Floats spread evenly from `minval` up to, but without, `maxval`."""
    shape, dtype = as_shape(shape), _checked_dtype("uniform", dtype, REAL_FLOATS)
    fraction = _fraction(_draws(key, shape, _word(dtype), 1, _BITS_STREAM)[0], dtype)
    low, high = (cast(_checked_bound(bound, shape), dtype) for bound in (minval, maxval))
    result = elementwise.fma(fraction, high - low, low)
    return apply("where", logic.equal(result, high), elementwise.nextafter(high, low), result)


def normal(key: Any, shape: Any = (), dtype: Any = F64) -> Array:
    """Floats with mean 0 and variance 1, by the method of Box and Muller."""
    shape, dtype = as_shape(shape), _checked_dtype("normal", dtype, REAL_FLOATS)
    wide = F64 if dtype == F64 else F32
    first, second = _draws(key, shape, _word(dtype), 2, _BITS_STREAM)
    # The whole word is used, so that the tails reach further than a float's digits would.
    positive = (cast(first, wide) + 1) * math.ldexp(1, -width(wide))
    radius = elementwise.sqrt(transcendental.log(positive) * -2)
    return cast(radius * transcendental.cos(_fraction(second, wide) * math.tau), dtype)


def _wrapped(bound: Operand) -> Array:
    if isinstance(bound, Array) and bound.dtype in INTEGERS:
        return cast(unchanged(bound), U64)
    if isinstance(bound, int):
        return constant(bound % (1 << 64), U64)
    raise TraceError(f"the bounds must be integers, not {asarray(bound).dtype}", where=caller())


def integers(key: Any, shape: Any, minval: Any, maxval: Any, dtype: Any = I64) -> Array:
    """Integers from `minval` up to, but without, `maxval`. The dtype does not affect them."""
    shape, dtype = as_shape(shape), _checked_dtype("integers", dtype, INTEGERS)
    low, high = _checked_bound(minval, shape), _checked_bound(maxval, shape)
    start, allowed = _wrapped(low), RANGES[dtype]
    span = _wrapped(high) - start
    rule = f"the bounds must have {allowed.start} <= minval < maxval <= {allowed.stop}"
    if isinstance(low, int) and isinstance(high, int):
        if not allowed.start <= low < high <= allowed.stop:
            raise OutOfRangeError(f"{rule}, got {low} and {high}", where=caller())
    else:
        holds = logic.less(low, high) & logic.less_equal(allowed.start, low)
        holds = holds & logic.less_equal(high, allowed.stop)
        span = checked(span, holds, rule)
    # The top word of the span times a 128-bit fraction. A span of 2^64 has wrapped to 0.
    fine, coarse = _draws(key, shape, U64, 2, _BITS_STREAM)
    carry = apply("mulhi", fine, span)
    offset = apply("mulhi", coarse, span) + (coarse * span + carry < carry)
    return cast(start + elementwise.where(span, offset, coarse), dtype)
