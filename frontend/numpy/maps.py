"""Records elementwise ops, with broadcasting but no promotion."""

from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter

from samebits.frontend.array import Array
from samebits.frontend.graph import Params, caller, record, record_typed
from samebits.frontend.numpy import views
from samebits.ir import functions, ops
from samebits.ir.errors import TraceError
from samebits.ir.types import ArrayType, DType, Shape

_NODE, _TYPE = attrgetter("node"), attrgetter("type")


def common_shape(name: str, shapes: Sequence[Shape]) -> Shape:
    """The shape that the operands of the function `name` broadcast to."""
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, extent in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = extent
            elif extent not in (1, result[axis]):
                listed = " and ".join(map(str, shapes))
                raise TraceError(f"{name} cannot broadcast {listed}", where=caller())
    return tuple(result)


@lru_cache(maxsize=1024)
def _common_shape(name: str, *shapes: Shape) -> Shape:
    return common_shape(name, shapes)


def broadcast_together(name: str, operands: Sequence[Array]) -> Sequence[Array]:
    """Operands of rank 0 stay as they are, since a map broadcasts those by itself."""
    shape = _common_shape(name, *[x.shape for x in operands])
    return [views.broadcast(x, shape) if x.shape else x for x in operands]


@lru_cache(maxsize=4096)
def _inferred(
    name: str, fn: str, dtype: DType | None, *types: ArrayType
) -> tuple[Params, ArrayType, bool]:
    """The parameters, the result's type, and whether some operand has to be broadcast."""
    try:
        dtype = functions.result_dtype(fn, tuple(one.dtype for one in types), dtype)
    except TraceError as error:
        raise TraceError(error.message, where=caller()) from None
    shape = common_shape(name, [one.shape for one in types])
    differ = any(one.shape not in (shape, ()) for one in types)
    return (("fn", fn), ("dtype", dtype)), ArrayType(shape, dtype), differ


def apply(fn: str, *operands: Array, dtype: DType | None = None, name: str = "") -> Array:
    """
    Records the primitive or composite `fn` on operands that already have the right dtypes.

    An error in their shapes calls it `name`.
    """
    nodes = tuple(map(_NODE, operands))
    params, result, differ = _inferred(name or fn, fn, dtype, *map(_TYPE, nodes))
    if differ:
        nodes = tuple(map(_NODE, broadcast_together(fn, operands)))
    return Array(record_typed(ops.MAP, nodes, params, result))


def checked(x: Array, holds: Array, message: str, error: str = "range") -> Array:
    """`x`, but evaluating it fails unless `holds` does everywhere. "{}" shows the culprit."""
    return Array(record(ops.CHECK, x.node, holds.node, error=error, message=message))
