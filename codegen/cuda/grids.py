"""`kernel.map` with a thread for each point, and `kernel.reduce` with a warp for each block."""

import math
from collections.abc import Sequence

from samebits.codegen.cuda.expressions import Statements, c_type, literal
from samebits.codegen.kernels import NAME, Bindings, Grid
from samebits.ir.dialects.attributes import dtype_of
from samebits.ir.dialects.kernel import GridOp, ReduceKernelOp

_THREADS = 256
_WARP = 32
_THREAD_NUMBER = f"(i64)blockIdx.x * {_THREADS} + threadIdx.x"


def _finish(op: GridOp, code: Statements, bindings: Bindings, sizes: Sequence[str]) -> str:
    buffers = [
        f"{'' if k in bindings.written else 'const '}void* __restrict__ b{k}"
        for k in range(bindings.count)
    ]
    scalars = [f"i64 {name}" for name in (*sizes, *(f"s{k}" for k in range(len(op.scalars))))]
    head = f'extern "C" __global__ void __launch_bounds__({_THREADS}) {NAME}'
    return "\n".join([f"{head}({', '.join(buffers + scalars)}) {{", *code.lines, "}"])


def _arguments(op: GridOp, code: Statements, flat: str, inner: Sequence[int | str]) -> list[str]:
    """The coordinates of `flat` in extents that end with `inner`, then the scalars."""
    index = dtype_of(op.body.args[0])
    unsigned = "u" + c_type(index)[1:]
    rest, point = code.variable(index, flat), []
    for extent in reversed(inner):
        point.append(code.variable(index, f"({unsigned}){rest} % ({unsigned}){extent}"))
        rest = code.variable(index, f"({unsigned}){rest} / ({unsigned}){extent}")
    scalars = [code.variable(index, f"s{k}") for k in range(len(op.scalars))]
    return [rest, *reversed(point), *scalars]


def map_kernel(op: GridOp) -> tuple[str, Grid]:
    bindings, points = Bindings(op), math.prod(op.extents)
    code = Statements(bindings)
    code.line(f"i64 point = {_THREAD_NUMBER};")
    code.line("if (point >= points) return;")
    code.evaluate(op.body, _arguments(op, code, "point", op.extents[1:]))
    grid = Grid((points, *op.scalars), -(-points // _THREADS), _THREADS)
    return _finish(op, code, bindings, ["points"]), grid


def reduce_kernel(op: ReduceKernelOp) -> tuple[str, Grid]:
    """A warp reads 32 neighbours at a time. In order, lane k keeps the total of the kth read."""
    bindings, block, axis = Bindings(op), op.param("block"), len(op.extents) - 1
    assert _WARP <= block <= _WARP * _WARP
    code, dtype = Statements(bindings), op.identity.dtype

    def combine(into: str, other: str) -> None:
        code.line(f"{into} = {code.evaluate(op.regions[1].block, [into, other])[0]};")

    def across_warp(name: str) -> None:
        # Both lanes of a pair get the same total, because every reduction commutes.
        code.line(f"UNROLL for (int distance = 1; distance < {_WARP}; distance *= 2) {{")
        combine(name, code.variable(dtype, f"__shfl_xor_sync(~0u, {name}, distance)"))
        code.line("}")

    code.line(f"i64 item = ({_THREAD_NUMBER}) / {_WARP};")
    code.line(f"int lane = threadIdx.x % {_WARP};")
    code.line("if (item >= items) return;")
    code.line(f"i64 blocks = (length + {block - 1}) / {block};")
    args = _arguments(op, code, "item", [*op.extents[1:-1], "blocks"])
    code.line(f"i64 start = (i64){args[axis]} * {block};")
    neutral = literal(op.identity)
    total = code.variable(dtype, neutral)
    code.line(f"for (int read = 0; read < {block // _WARP} && start < length; read++) {{")
    args[axis] = code.variable(dtype_of(op.body.args[0]), "start + lane")
    element = code.variable(dtype, neutral)
    code.line("if (start + lane < length) {")
    code.line(f"{element} = {code.evaluate(op.body, args)[0]};")
    code.line("}")
    if op.param("ordered"):
        across_warp(element)
        code.line(f"if (lane == read) {total} = {element};")
    else:
        combine(total, element)
    code.line(f"start += {_WARP};")
    code.line("}")
    across_warp(total)
    result = f"(({c_type(dtype)}*)b{bindings.of_slot[len(op.operands)]})"
    code.line(f"if (lane == 0) {result}[item] = {total};")

    items = math.prod(op.extents[:-1]) * -(-op.extents[-1] // block)
    grid = Grid((items, op.extents[-1], *op.scalars), -(-items * _WARP // _THREADS), _THREADS)
    return _finish(op, code, bindings, ["items", "length"]), grid
