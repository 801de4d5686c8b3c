"""`kernel.map` and `kernel.reduce` as shaders, with a thread for each point."""

import math
from collections.abc import Sequence

from samebits.codegen.iree.gpu import THREADS
from samebits.codegen.iree.gpu.bodies import Body
from samebits.codegen.iree.gpu.shader import MOST_POINTS, Shader
from samebits.codegen.kernels import Bindings, Grid
from samebits.ir.dialects.attributes import dtype_of
from samebits.ir.dialects.kernel import GridOp, LoopOp, ReduceKernelOp
from samebits.ir.errors import UnsupportedError
from samebits.ir.types import BOOL, I32, U32, width
from samebits.ir.value import Value, call

# Every device takes 128 bytes of push constants.
_MOST_SCALARS = 16


def _coordinates(flat: Value, inner: Sequence[Value | int]) -> list[Value]:
    """`inner` are all the extents but the first."""
    coordinates, rest = [], flat.convert(U32)
    for extent in reversed(inner):
        divisor = extent.convert(U32) if isinstance(extent, Value) else extent
        coordinates.append(call("rem", rest, divisor))
        rest = call("quot", rest, divisor)
    return [value.convert(I32) for value in (rest, *reversed(coordinates))]


def _evaluate(op: GridOp, body: Body, point: Sequence[Value]) -> list[Value]:
    scalars, index = body.shader.scalars, dtype_of(op.body.args[0])
    arguments = (*point, *scalars[len(scalars) - len(op.scalars) :])
    return body.evaluate(op.body, [value.convert(index) for value in arguments])


def _map(op: GridOp, body: Body) -> None:
    shader = body.shader
    flat = shader.group * THREADS + shader.thread
    with shader.when(flat < shader.scalars[0].convert(I32)):
        _evaluate(op, body, _coordinates(flat, op.extents[1:]))


def _reduce(op: ReduceKernelOp, body: Body, bindings: Bindings) -> None:
    """A workgroup takes whole blocks, and adds each up as the tree of adjacent pairs."""
    shader, block, dtype = body.shader, op.param("block"), op.identity.dtype
    thread, held = shader.thread, body.held_as(dtype)
    terms = shader.shared(THREADS, I32 if held == BOOL or width(held) < 32 else held)
    items, length = (scalar.convert(I32) for scalar in shader.scalars[:2])
    shift, offset = block.bit_length() - 1, thread & block - 1
    item = shader.group * (THREADS // block) + (thread >> shift)
    *row, number = _coordinates(item, [*op.extents[1:-1], length + (block - 1) >> shift])
    position = number * block + offset

    def put(value: Value) -> None:
        shader.store(terms, thread, value.convert(terms.dtype))

    def term(distance: int) -> Value:
        return shader.load(terms, thread + distance).convert(held)

    put(body.constant(op.identity, dtype))
    with shader.when((item < items) & (position < length)):
        put(*_evaluate(op, body, [*row, position]))
    for distance in (1 << level for level in range(shift)):
        shader.barrier()
        with shader.when((thread & 2 * distance - 1).eq(0)):
            put(*body.evaluate(op.regions[1].block, [term(0), term(distance)]))
    with shader.when((item < items) & offset.eq(0)):
        body.store(bindings.of_slot[len(op.operands)], item, term(0), dtype)


def grid_kernel(op: GridOp, has_float64: bool) -> tuple[str, Grid]:
    """A grid with `scratch` has loops. The driver adds a buffer that says if one was cut short."""
    bindings, points = Bindings(op), math.prod(op.extents)
    own: tuple[int, ...] = (points,)
    if isinstance(op, ReduceKernelOp):
        block, length = op.param("block"), op.extents[-1]
        own = (points // length * -(-length // block), length)
        points = own[0] * block
    scalars = (*own, *op.scalars)
    for count, most, what in (
        (points, MOST_POINTS, "points"),
        (len(scalars), _MOST_SCALARS, "sizes"),
    ):
        if count > most:
            message = f"a shader takes at most {most} {what}, and this kernel has {count}"
            raise UnsupportedError(message, where=op.place)

    has_loops = any(isinstance(inner, LoopOp) for inner in op.walk())
    shader = Shader(bindings.count + has_loops, len(scalars))
    body = Body(shader, has_float64, bindings)
    if isinstance(op, ReduceKernelOp):
        _reduce(op, body, bindings)
    else:
        _map(op, body)
    text = shader.finish(bindings.written | ({bindings.count} if has_loops else set()))
    return text, Grid(scalars, -(-points // THREADS), THREADS, int(has_loops))
