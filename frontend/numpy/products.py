"""Matrix products. Each is one stack of matrices times another, as `ops.DOT` orders it."""

from collections.abc import Sequence
from typing import Any

from samebits.frontend.array import Array, asarray
from samebits.frontend.graph import caller, record
from samebits.frontend.numpy import (
    elementwise,
    manipulation,
    rearrange,
    recordings,
    reductions,
    views,
)
from samebits.frontend.numpy.arguments import as_axes, as_int
from samebits.frontend.numpy.maps import apply, common_shape
from samebits.frontend.numpy.promotion import cast, filled, promote, unchanged, widened
from samebits.ir import ops
from samebits.ir.errors import TraceError
from samebits.ir.types import BOOL, COMPLEX, I32, I64

__all__ = ["dot", "inner", "matmul", "outer", "tensordot", "trace", "vdot", "vecdot"]


def factors(*values: Any) -> list[Array]:
    """Arrays of one dtype. As in NumPy's products, Python numbers are not weak here."""
    return promote(*(unchanged(asarray(value)) for value in values))


def stacked_product(a: Array, b: Array) -> Array:
    """(batch, m, k) times (batch, k, n), both of one dtype."""
    shape = (*a.shape[:2], b.shape[2])
    if not (a.size and b.size):
        return filled(0, shape, a.dtype, a, b)
    if a.dtype in COMPLEX:
        (a_re, a_im), (b_re, b_im) = ((apply("real", x), apply("imag", x)) for x in (a, b))
        real = apply("sub", stacked_product(a_re, b_re), stacked_product(a_im, b_im))
        imag = apply("add", stacked_product(a_re, b_im), stacked_product(a_im, b_re))
        return apply("complex", real, imag)
    counter = I32 if a.shape[2] < 1 << 32 else I64
    nodes = [(cast(x, counter) if x.dtype == BOOL else widened(x)).node for x in (a, b)]
    return cast(Array(record(ops.DOT, *nodes)), a.dtype)


def _mismatch(name: str, a: Array, b: Array, reason: str) -> TraceError:
    message = f"{name} cannot multiply shapes {a.shape} and {b.shape}: {reason}"
    return TraceError(message, where=caller())


def _contract(name: str, a: Array, b: Array, a_axes: Sequence[int], b_axes: Sequence[int]) -> Array:
    extents = [a.shape[axis] for axis in a_axes], [b.shape[axis] for axis in b_axes]
    if extents[0] != extents[1]:
        raise _mismatch(name, a, b, "the summed axes have sizes {} and {}".format(*extents))
    rows, columns = rearrange.other_axes(a, a_axes), rearrange.other_axes(b, b_axes)
    result = stacked_product(
        rearrange.grouped(a, [], rows, a_axes), rearrange.grouped(b, [], b_axes, columns)
    )
    return views.reshaped(result, (*(a.shape[i] for i in rows), *(b.shape[i] for i in columns)))


def _batched(name: str, a: Array, b: Array) -> Array:
    """The product of matrices whose leading axes broadcast."""
    batch = common_shape(name, [a.shape[:-2], b.shape[:-2]])
    groups = range(len(batch)), [len(batch)], [len(batch) + 1]
    stacks = [rearrange.grouped(views.broadcast(x, batch + x.shape[-2:]), *groups) for x in (a, b)]
    return views.reshaped(stacked_product(*stacks), (*batch, a.shape[-2], b.shape[-1]))


def matmul(x1: Any, x2: Any, /) -> Array:
    """x1 @ x2."""
    return recordings.follow(_matmul, (asarray(x1), asarray(x2)))


def _matmul(x1: Array, x2: Array) -> Array:
    a, b = factors(x1, x2)
    if not (a.ndim and b.ndim):
        raise _mismatch("matmul", a, b, "use * for a scalar")
    if a.ndim == 1 or b.ndim <= 2 or a.shape[-1] != b.shape[-2]:
        return _contract("matmul", a, b, [a.ndim - 1], [max(b.ndim - 2, 0)])
    return _batched("matmul", a, b)


def dot(a: Any, b: Any) -> Array:
    """Sums over the last axis of `a` and the last but one of `b`. Scalars just multiply."""
    return recordings.follow(_dot, (asarray(a), asarray(b)))


def _dot(a: Array, b: Array) -> Array:
    a, b = factors(a, b)
    if not (a.ndim and b.ndim):
        return elementwise.multiply(a, b)
    return _contract("dot", a, b, [a.ndim - 1], [max(b.ndim - 2, 0)])


def inner(a: Any, b: Any, /) -> Array:
    """Sums over the last axis of each. Scalars just multiply."""
    a, b = factors(a, b)
    if not (a.ndim and b.ndim):
        return elementwise.multiply(a, b)
    return _contract("inner", a, b, [a.ndim - 1], [b.ndim - 1])


def _conjugated(x: Array) -> Array:
    return apply("conj", x) if x.dtype in COMPLEX else x


def vdot(a: Any, b: Any, /) -> Array:
    """The dot product of conj(a) and b, both flattened."""
    a, b = (views.reshaped(x, (x.size,)) for x in factors(a, b))
    return _contract("vdot", _conjugated(a), b, [0], [0])


def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Array:
    """The dot products of conj(x1) and x2 along an axis. The other axes broadcast."""
    x1, x2 = factors(x1, x2)
    a, b = (manipulation.moveaxis(x, as_int(axis, "an axis"), -1) for x in (_conjugated(x1), x2))
    if a.shape[-1] != b.shape[-1]:
        raise _mismatch("vecdot", x1, x2, f"their sizes differ along axis {axis}")
    rows = views.reshaped(a, (*a.shape[:-1], 1, a.shape[-1]))
    result = _batched("vecdot", rows, views.reshaped(b, (*b.shape, 1)))
    return views.reshaped(result, result.shape[:-2])


def outer(a: Any, b: Any) -> Array:
    """a[i] * b[j], with both flattened."""
    a, b = factors(a, b)
    rows, columns = views.reshaped(a, (a.size, 1)), views.reshaped(b, (b.size,))
    return elementwise.multiply(rows, columns)


def tensordot(x1: Any, x2: Any, /, axes: Any = 2) -> Array:
    """Sums over pairs of axes, which are flattened in the order given."""
    a, b = factors(x1, x2)
    if not isinstance(axes, Sequence) and not getattr(axes, "ndim", 0):
        count = as_int(axes, "axes")
        if not 0 <= count <= min(a.ndim, b.ndim):
            raise _mismatch("tensordot", a, b, f"they do not both have {count} axes")
        axes = range(-count, 0), range(count)
    if len(axes) != 2:
        raise TraceError(f"axes must be an int or a pair, not {axes!r}", where=caller())
    return _contract("tensordot", a, b, as_axes(axes[0], a.ndim), as_axes(axes[1], b.ndim))


def trace(x: Any, /, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Array:
    """The `sum` of a diagonal."""
    return reductions.sum(manipulation.diagonal(asarray(x), offset, axis1, axis2), -1, dtype)
