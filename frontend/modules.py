"""A graph as an xDSL module. Importing this loads xDSL, so it is put off until something runs."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Region

from samebits.frontend.graph import Body, Listing, all_steps
from samebits.ir import ops
from samebits.ir.builder import IRBuilder, module_of, new_block
from samebits.ir.control import RESULT, RegionDef
from samebits.ir.dialects.attributes import location
from samebits.ir.errors import Place
from samebits.ir.types import ArrayType, DType, Shape
from samebits.ir.value import Value


def _positions(offset: Value, shape: Shape, strides: Shape) -> Value:
    positions = offset.broadcast(shape)
    for axis, (extent, stride) in enumerate(zip(shape, strides)):
        along = tuple(int(other == axis) for other in range(len(shape)))
        positions = positions + offset.builder.iota((extent,)).view(shape, along) * stride
    return positions


def _with_scalar(op: ops.OpDef, operands: list[Value], params: dict[str, Any], at: Value) -> Value:
    """A constant, a view or an update whose value or offset is known only when it runs."""
    if op is ops.CONSTANT:
        return at
    if op is ops.VIEW:
        return operands[0].gather(_positions(at, params["shape"], params["strides"]))
    x, values = operands
    rows = _positions(at, values.shape, params["strides"]).reshape(values.type.size)
    columns = x.reshape(x.type.size, 1), rows, values.reshape(values.type.size, 1)
    return x.builder.apply(ops.SCATTER, *columns, fn="set").reshape(*x.shape)


def _build(
    listing: Listing,
    builder: IRBuilder,
    arguments: Sequence[Value],
    scalars: Mapping[int, Value],
    places: Iterator[Place | None],
) -> list[Value]:
    def region(body: Body) -> Region:
        inner = IRBuilder(new_block(body.arguments))
        inner.expands = False
        own = [inner.wrap(argument) for argument in inner.block.args]
        return inner.close(_build(body.listing, inner, own, {}, places))

    values: list[Any] = []
    unused = iter(arguments)
    for number, (op, params, sources) in enumerate(listing.steps):
        builder.location = location(next(places))
        operands = [values[source] for source in sources]
        if op is None:
            values.append(next(unused))
        elif op is RESULT:
            values.append(operands[0][dict(params)["index"]])
        elif isinstance(op, RegionDef):
            rest = dict(params)
            regions = [region(rest.pop(name)) for name in op.bodies]
            values.append(builder.control(op, operands, regions, **rest))
        elif number in scalars:
            values.append(_with_scalar(op, operands, dict(params), scalars[number]))
        else:
            values.append(builder.apply(op, *operands, **dict(params)))
    return [values[result] for result in listing.results]


def to_module(
    listing: Listing,
    lifted: Mapping[int, DType] | None = None,
    places: Iterator[Place | None] | None = None,
) -> ModuleOp:
    """
    The traced module.

    The `lifted` steps take their value or offset from further arguments: one vector for each
    dtype, in the order of the mapping. `places` replaces those of `all_steps`.
    """
    lifted = lifted or {}
    counts = Counter(lifted.values())
    types = [params for op, params, _ in listing.steps if op is None]
    vectors = [ArrayType((count,), dtype) for dtype, count in counts.items()]
    builder = IRBuilder(new_block([*types, *vectors]))
    builder.expands = False
    arguments = [builder.wrap(argument) for argument in builder.block.args]
    packed = dict(zip(counts, arguments[len(types) :]))
    slots = {dtype: iter(range(count)) for dtype, count in counts.items()}
    scalars = {
        step: packed[dtype].view((), (), next(slots[dtype])) for step, dtype in lifted.items()
    }
    places = places or (place for _, place in all_steps(listing))
    results = _build(listing, builder, arguments, scalars, places)
    return module_of(builder.block, [result.handle for result in results])
