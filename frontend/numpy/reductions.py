"""Reductions and scans. Each combines adjacent pairs, level by level."""

import builtins
import math
from typing import Any

from samebits.frontend.array import Array, asarray
from samebits.frontend.graph import caller, record
from samebits.frontend.numpy import (
    elementwise,
    joining,
    logic,
    manipulation,
    rearrange,
    recordings,
    transcendental,
    views,
)
from samebits.frontend.numpy.arguments import as_axes, as_axis, as_dtype, as_int, as_ints
from samebits.frontend.numpy.maps import apply
from samebits.frontend.numpy.promotion import (
    EXACT,
    astype,
    cast,
    common_dtype,
    filled,
    operand,
    unchanged,
    widened,
)
from samebits.ir import ops
from samebits.ir.errors import TraceError
from samebits.ir.types import BOOL, COMPLEX, F64, I64, U64, UNSIGNED, DType, Shape, part_of

__all__ = """
    all allclose amax amin any argmax argmin array_equal count_nonzero cumprod cumsum
    cumulative_prod cumulative_sum diff max mean min prod ptp softmax std sum var
""".split()

_IDENTITIES = {"add": 0, "mul": 1}
_ON_BOOLS = {"add": "or", "mul": "and", "maximum": "or", "minimum": "and"}


def _axes(axis: Any, x: Array) -> list[int]:
    return list(range(x.ndim) if axis is None else as_axes(axis, x.ndim))


def _result_shape(x: Array, axes: list[int], keepdims: bool) -> Shape:
    extents = enumerate(x.shape)
    return tuple(1 if i in axes else n for i, n in extents if keepdims or i not in axes)


def _flattened(x: Array, axes: list[int]) -> tuple[Array, int]:
    """`x` with the axes made one, in C order, and the position of that axis."""
    others = rearrange.other_axes(x, axes)
    before = [[axis] for axis in others if not axes or axis < builtins.max(axes)]
    after = [[axis] for axis in others[len(before) :]]
    return rearrange.grouped(x, *before, sorted(axes), *after), len(before)


def _reduce(fn: str, x: Array, axis: Any, keepdims: bool, initial: Any = None) -> Array:
    if initial is not None or x.node.weak:
        return _tree(x, fn, axis, keepdims, initial)
    axis = axis if axis is None else as_ints(axis, "an axis")
    return recordings.follow(_tree, (x,), fn, axis, bool(keepdims))


def _tree(x: Array, fn: str, axis: Any, keepdims: bool, initial: Any = None) -> Array:
    axes = _axes(axis, x)
    shape, wide = _result_shape(x, axes, keepdims), widened(x)
    first = None if initial is None else widened(cast(_scalar(initial), x.dtype))
    if builtins.all(x.shape[axis] for axis in axes):
        rows, position = _flattened(wide, axes)
        step = _ON_BOOLS[fn] if x.dtype == BOOL else fn
        result = Array(record(ops.REDUCE, rows.node, fn=step, axis=position))
        result = result if first is None else apply(step, first, result)
    elif first is not None:
        result = views.broadcast(first, shape)
    elif fn in _IDENTITIES:
        result = filled(_IDENTITIES[fn], shape, x.dtype, x)
    else:
        raise TraceError(f"an empty axis of a {x.node.type} has no {fn}", where=caller())
    return views.reshaped(cast(result, x.dtype), shape)


def _scalar(initial: Any) -> Any:
    value = operand(initial)
    if isinstance(value, Array) and value.shape:
        raise TraceError(f"initial must be a scalar, not a {value.node.type}", where=caller())
    return value


def _terms(x: Any, dtype: Any) -> Array:
    """Without a dtype, bools and integers are added and multiplied in 64 bits."""
    array = asarray(x)
    if dtype is None and array.dtype in EXACT:
        dtype = U64 if array.dtype in UNSIGNED else I64
    return array if dtype is None else astype(array, dtype)


def _mask(x: Array, where: Any) -> Array:
    mask = asarray(where)
    if mask.dtype != BOOL:
        raise TraceError(f"where= takes bools, not a {mask.node.type}", where=caller())
    return asarray(manipulation.broadcast_to(mask, x.shape))


def _chosen(x: Array, where: Any, neutral: Any) -> Array:
    """`x`, with `neutral` for the elements that `where` leaves out."""
    if where is True:
        return x
    return apply("where", _mask(x, where), x, cast(_scalar(neutral), x.dtype))


def sum(
    x: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    """The sum, as a tree of adjacent pairs. `initial` is added last."""
    return _reduce("add", _chosen(_terms(x, dtype), where, 0), axis, keepdims, initial)


def prod(
    x: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    """The product, by the same tree as `sum`."""
    return _reduce("mul", _chosen(_terms(x, dtype), where, 1), axis, keepdims, initial)


def _extreme(fn: str, x: Any, axis: Any, keepdims: bool, initial: Any, where: Any) -> Array:
    if where is not True and initial is None:
        hint = "give initial=, which is the result where nothing is chosen"
        raise TraceError(f"a {fn} with where= needs a first value", where=caller(), hint=hint)
    return _reduce(fn, _chosen(asarray(x), where, initial), axis, keepdims, initial)


def min(
    x: Any, /, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Array:
    """The least element. NaN wins, and -0.0 is below 0.0."""
    return _extreme("minimum", x, axis, keepdims, initial, where)


def max(
    x: Any, /, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Array:
    """The greatest element. NaN wins, and -0.0 is below 0.0."""
    return _extreme("maximum", x, axis, keepdims, initial, where)


def ptp(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """max(x) - min(x)."""
    x = asarray(x)
    return elementwise.subtract(max(x, axis, keepdims=keepdims), min(x, axis, keepdims=keepdims))


def all(x: Any, /, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Array:
    """Whether no element is zero."""
    return prod(x, axis, BOOL, keepdims=keepdims, where=where)


def any(x: Any, /, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Array:
    """Whether some element is not zero."""
    return sum(x, axis, BOOL, keepdims=keepdims, where=where)


def count_nonzero(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """The number of elements that are not zero."""
    return sum(astype(x, BOOL), axis, keepdims=keepdims)


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Array:
    """Whether `isclose` holds everywhere."""
    return all(logic.isclose(a, b, rtol, atol, equal_nan))


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Array:
    """Whether the shapes and all the elements are equal."""
    a, b = unchanged(asarray(a1)), unchanged(asarray(a2))
    if a.shape != b.shape:
        return filled(False, (), BOOL, a, b)
    same = logic.equal(a, b)
    return all(same | (logic.isnan(a) & logic.isnan(b)) if equal_nan else same)


def _samples(x: Any, dtype: Any) -> tuple[Array, DType]:
    """The array in the type that statistics compute in, and the type that they round to."""
    array = asarray(x)
    if dtype is not None and as_dtype(dtype) in EXACT:
        message = f"a mean or variance needs a float or complex dtype, not {as_dtype(dtype)}"
        raise TraceError(message, where=caller())
    array = astype(
        array, (F64 if array.dtype in EXACT else array.dtype) if dtype is None else dtype
    )
    return widened(array), array.dtype


def _count(x: Array, axis: Any, keepdims: bool, where: Any) -> Array | int:
    if where is True:
        return math.prod(x.shape[index] for index in _axes(axis, x))
    return sum(_mask(x, where), axis, keepdims=keepdims)


def mean(
    x: Any, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Array:
    """sum(x) / n."""
    samples, dtype = _samples(x, dtype)
    total = sum(samples, axis, keepdims=keepdims, where=where)
    count = cast(_count(samples, axis, keepdims, where), total.dtype)
    return cast(elementwise.divide(total, count), dtype)


def _variance(
    x: Any, axis: Any, dtype: Any, ddof: Any, correction: Any, keepdims: bool, where: Any
) -> tuple[Array, DType]:
    if correction is not None and ddof != 0:
        raise TraceError("give either ddof or correction, not both", where=caller())
    array = asarray(x)
    if dtype is not None and array.dtype in COMPLEX and as_dtype(dtype) not in EXACT:
        dtype = common_dtype(as_dtype(dtype), complex)
    samples, dtype = _samples(array, dtype)
    deviations = elementwise.subtract(samples, mean(samples, axis, keepdims=True, where=where))
    deviations = _chosen(deviations, where, 0)
    squares = elementwise.square(elementwise.real(deviations))
    if dtype in COMPLEX:
        squares = elementwise.add(squares, elementwise.square(elementwise.imag(deviations)))
        dtype = part_of(dtype)
    freedom = elementwise.subtract(
        _count(samples, axis, keepdims, where), ddof if correction is None else correction
    )
    divisor = cast(elementwise.maximum(freedom, 0), squares.dtype)
    return elementwise.divide(sum(squares, axis, keepdims=keepdims), divisor), dtype


def var(
    x: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    correction: Any = None,
    keepdims: bool = False,
    where: Any = True,
) -> Array:
    """sum(d * d) / (n - ddof), with d = x - mean(x). `correction` is another name for `ddof`."""
    return cast(*_variance(x, axis, dtype, ddof, correction, keepdims, where))


def std(
    x: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    correction: Any = None,
    keepdims: bool = False,
    where: Any = True,
) -> Array:
    """The square root of `var`."""
    variance, dtype = _variance(x, axis, dtype, ddof, correction, keepdims, where)
    return cast(elementwise.sqrt(variance), dtype)


def softmax(x: Any, /, axis: Any = -1) -> Array:
    """e / sum(e), with e = exp(x - max(x))."""
    samples, dtype = _samples(x, None)
    largest = max(samples, axis, keepdims=True, initial=None if samples.size else 0)
    if largest.node.trace is not None:
        # The shift cancels, so its gradient would be rounding errors alone.
        largest = apply("stop_gradient", largest)
    weights = transcendental.exp(elementwise.subtract(samples, largest))
    return cast(elementwise.divide(weights, sum(weights, axis, keepdims=True)), dtype)


def _first_winner(fn: str, x: Array, axis: Any, keepdims: bool) -> Array:
    axes = _axes(None if axis is None else as_int(axis, "an axis"), x)
    rows, position = _flattened(widened(x), axes)
    count = rows.shape[position]
    if not count:
        raise TraceError(f"an empty axis of a {x.node.type} has no {fn}", where=caller())
    wins = logic.equal(rows, _reduce(fn, rows, position, keepdims=True))
    if x.dtype not in EXACT:
        wins = logic.logical_or(wins, logic.isnan(rows))
    shape = (count,) + (1,) * (rows.ndim - position - 1)
    indices = elementwise.where(wins, views.reshaped(views.iota(count), shape), count)
    return views.reshaped(min(indices, position), _result_shape(x, axes, keepdims))


def argmin(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """The index of the first NaN, or else of the first element that equals the least."""
    return _first_winner("minimum", asarray(x), axis, keepdims)


def argmax(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """The index of the first NaN, or else of the first element that equals the greatest."""
    return _first_winner("maximum", asarray(x), axis, keepdims)


def _scan(fn: str, x: Array, axis: Any, include_initial: bool = False) -> Array:
    if axis is None or not x.ndim:
        x = views.reshaped(x, (x.size,))
    axis, result = as_axis(0 if axis is None else axis, x.ndim), unchanged(x)
    if x.size:
        # Bools have no arithmetic in a scan, so they are counted.
        wide = cast(x, I64) if x.dtype == BOOL else widened(x)
        result = cast(Array(record(ops.SCAN, wide.node, fn=fn, axis=axis)), x.dtype)
    if include_initial:
        first = filled(_IDENTITIES[fn], rearrange.with_extent(x.shape, axis, 1), x.dtype)
        result = joining.concat([first, result], axis)
    return result


def cumsum(x: Any, /, axis: Any = None, dtype: Any = None) -> Array:
    """Element i is sum(x[:i + 1]), bit for bit. Without an axis, x is flattened."""
    return _scan("add", _terms(x, dtype), axis)


def cumprod(x: Any, /, axis: Any = None, dtype: Any = None) -> Array:
    """Element i is prod(x[:i + 1]), bit for bit. Without an axis, x is flattened."""
    return _scan("mul", _terms(x, dtype), axis)


def _require_axis(name: str, x: Array, axis: Any) -> Any:
    if axis is None and x.ndim > 1:
        raise TraceError(f"{name} needs an axis for a {x.node.type}", where=caller())
    return axis


def cumulative_sum(
    x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    """Like `cumsum`. With `include_initial`, a 0 comes first."""
    x = _terms(x, dtype)
    return _scan("add", x, _require_axis("cumulative_sum", x, axis), include_initial)


def cumulative_prod(
    x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    """Like `cumprod`. With `include_initial`, a 1 comes first."""
    x = _terms(x, dtype)
    return _scan("mul", x, _require_axis("cumulative_prod", x, axis), include_initial)


def _border(value: Any, x: Array, axis: int) -> Array:
    border, shape = unchanged(asarray(value)), rearrange.with_extent(x.shape, axis, 1)
    return border if border.ndim else views.broadcast(border, shape)


def diff(x: Any, /, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Array:
    """Each element minus the one before it, `n` times over. Bools are compared instead."""
    result, n = unchanged(asarray(x)), as_int(n, "n")
    axis = as_axis(axis, result.ndim)
    if n < 0:
        raise TraceError(f"diff cannot have the negative order {n}", where=caller())
    if n and (prepend is not None or append is not None):
        pieces = [piece for piece in (prepend, result, append) if piece is not None]
        result = joining.concat([_border(piece, result, axis) for piece in pieces], axis)
    step = logic.not_equal if result.dtype == BOOL else elementwise.subtract
    for count in reversed(range(result.shape[axis])[-n:] if n else ()):
        later, earlier = (rearrange.window(result, axis, start, count) for start in (1, 0))
        result = step(later, earlier)
    return result


amin, amax = min, max
