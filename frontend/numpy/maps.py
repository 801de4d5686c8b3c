"""Records elementwise ops, with broadcasting but no promotion."""

from collections.abc import Sequence

from samebits.frontend.array import Array
from samebits.frontend.graph import caller, record
from samebits.frontend.numpy import views
from samebits.ir import functions, ops
from samebits.ir.errors import TraceError
from samebits.ir.types import DType, Shape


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


def broadcast_together(name: str, operands: Sequence[Array]) -> Sequence[Array]:
    """Operands of rank 0 stay as they are, since a map broadcasts those by itself."""
    shapes = [x.node.type.shape for x in operands]
    if len({*shapes, ()}) <= 2:
        return operands
    shape = common_shape(name, shapes)
    return [views.broadcast(x, shape) if x.shape else x for x in operands]


def apply(fn: str, *operands: Array, dtype: DType | None = None) -> Array:
    """Records the primitive or composite `fn` on operands that already have the right dtypes."""
    try:
        dtype = functions.result_dtype(fn, tuple([x.node.type.dtype for x in operands]), dtype)
    except TraceError as error:
        raise TraceError(error.message, where=caller()) from None
    nodes = [x.node for x in broadcast_together(fn, operands)]
    return Array(record(ops.MAP, *nodes, fn=fn, dtype=dtype))


def checked(x: Array, holds: Array, message: str, error: str = "range") -> Array:
    """`x`, but evaluating it fails unless `holds` does everywhere. "{}" shows the culprit."""
    return Array(record(ops.CHECK, x.node, holds.node, error=error, message=message))
