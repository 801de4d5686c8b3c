"""The norms of `np.linalg`. Like NumPy's, they do not scale to avoid an overflow."""

from math import inf
from typing import Any

from samebits.frontend.array import Array, asarray
from samebits.frontend.graph import caller
from samebits.frontend.numpy import elementwise, reductions, views
from samebits.frontend.numpy.arguments import as_axes, missing
from samebits.frontend.numpy.promotion import EXACT, cast, widened
from samebits.ir.errors import TraceError
from samebits.ir.float_mode import default_rounding
from samebits.ir.types import COMPLEX, F64, DType, Shape, part_of


def _prepared(x: Array) -> tuple[Array, DType]:
    """The array in the type that a norm computes in, and the type that it rounds to."""
    x = cast(x, F64) if x.dtype in EXACT else x
    return widened(x), part_of(x.dtype) if x.dtype in COMPLEX else x.dtype


def _of_vectors(x: Array, order: float, axes: Shape) -> Array:
    """The axes are kept."""
    if order == 2:
        squares = elementwise.square(elementwise.real(x))
        if x.dtype in COMPLEX:
            squares = squares + elementwise.square(elementwise.imag(x))
        return elementwise.sqrt(reductions.sum(squares, axes, keepdims=True))
    if order == 0:
        return reductions.count_nonzero(x, axes, keepdims=True)
    sizes = elementwise.abs(x)
    if order == inf:
        return reductions.max(sizes, axes, keepdims=True, initial=None if x.size else 0)
    if order == -inf:
        return reductions.min(sizes, axes, keepdims=True)
    if order == 1:
        return reductions.sum(sizes, axes, keepdims=True)
    return reductions.sum(sizes**order, axes, keepdims=True) ** (1 / order)


def _of_matrices(x: Array, order: Any, rows: int, columns: int) -> Array:
    if order in ("fro", "f"):
        return _of_vectors(x, 2, (rows, columns))
    if order in (2, -2, "nuc"):
        raise missing(f"the matrix norm of order {order!r}, which needs singular values")
    if order not in (1, -1, inf, -inf):
        raise TraceError(f"a matrix has no norm of order {order!r}", where=caller())
    summed, compared = (rows, columns) if abs(order) == 1 else (columns, rows)
    return _of_vectors(_of_vectors(x, 1, (summed,)), order * inf, (compared,))


def _as_number(order: Any) -> float:
    if isinstance(order, str) or not hasattr(order, "__float__") or order != order:
        raise TraceError(f"a vector has no norm of order {order!r}", where=caller())
    return float(order)


def _finished(result: Array, dtype: DType, axes: Shape, keepdims: bool) -> Array:
    shape = tuple(n for axis, n in enumerate(result.shape) if keepdims or axis not in axes)
    return views.reshaped(cast(result, dtype), shape)


@default_rounding
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Array:
    """sum(abs(x) ** ord) ** (1 / ord), over all the axes or those given."""
    array, dtype = _prepared(asarray(x))
    axes = as_axes(range(array.ndim) if axis is None else axis, array.ndim)
    return _finished(_of_vectors(array, _as_number(ord), axes), dtype, axes, keepdims)


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    """As `np.linalg.norm`: of vectors along one axis, or of matrices along two."""
    array = asarray(x)
    axes = as_axes(range(array.ndim) if axis is None else axis, array.ndim)
    if len(axes) == 1 or (ord is None and (axis is None or len(axes) == 2)):
        return vector_norm(array, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        message = f"this norm takes one or two axes of a {array.node.type}, not {len(axes)}"
        raise TraceError(message, where=caller(), hint="use np.linalg.vector_norm")
    array, dtype = _prepared(array)
    return _finished(_of_matrices(array, ord, *axes), dtype, axes, keepdims)
