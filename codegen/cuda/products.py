"""`kernel.dot` on a card: the sizes, layouts and arithmetic that `products.cuh` is filled with."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from xdsl.ir import Block

from samebits.codegen.cuda.expressions import Statements, c_type, signature
from samebits.codegen.kernels import NAME, Bindings, Grid, ceil_div
from samebits.codegen.poses import Pose
from samebits.ir.dialects.attributes import array_type, dtype_of
from samebits.ir.dialects.products import RUN, Axis, DotKernelOp, Factor
from samebits.ir.kernel_builder import index_type

_PACK_BYTES = 16
_PAIRS = 8
# The most that every card since Turing gives a block.
_SHARED_BYTES = 64 << 10
# Those of an H100. Another count would only change which tile is fastest.
_PROCESSORS = 132
# While a block starts and ends, its processor could have done this many terms of another block.
_IDLE_TERMS = 128
# An epilogue of at most this many ops is repeated, so that its loads overlap.
_SHORT_EPILOGUE = 48


class Tile(NamedTuple):
    """
    A block computes `height` by `width` outputs, `slab` terms between two barriers, and a thread
    `down` by `across` of them. Registers are rationed so that `resident` blocks run together.
    """

    height: int
    width: int
    slab: int
    down: int
    across: int
    resident: int

    @property
    def name(self) -> str:
        return f"tile{self.height}x{self.width}x{self.slab}_{self.down}x{self.across}"

    @property
    def threads(self) -> int:
        return self.height * self.width // (self.down * self.across)


# Each with its relative speed on large products, on an H100. The last two are estimates.
TILES = {
    Tile(128, 128, 16, 8, 8, 1): 1.0,
    Tile(128, 64, 16, 8, 8, 3): 0.91,
    Tile(64, 128, 16, 8, 8, 3): 0.91,
    Tile(64, 64, 16, 8, 4, 4): 0.86,
    Tile(32, 64, 16, 4, 4, 4): 0.55,
    Tile(16, 32, 16, 4, 4, 8): 0.35,
}


class _Plan(NamedTuple):
    """The name of a function in the header, its constants, and its launch."""

    function: str
    constants: dict[str, int]
    blocks: int
    threads: int
    resident: int
    shared: int


@cache
def _header() -> str:
    return Path(__file__).with_name("products.cuh").read_text()


def _blocks(op: DotKernelOp, tile: Tile) -> int:
    matrices, rows, columns = op.extents
    return matrices * ceil_div(rows, tile.height) * ceil_div(columns, tile.width)


def _fits(op: DotKernelOp, tile: Tile) -> bool:
    """Wide elements take two registers each."""
    return op.dtype.itemsize == 4 or tile.down * tile.across <= 16


def _best_tile(op: DotKernelOp) -> Tile:
    """The one with which the busiest processor ends first."""

    def time(tile: Tile) -> float:
        terms = op.depth + (_IDLE_TERMS if tile.resident == 1 else 0)
        blocks = ceil_div(_blocks(op, tile), _PROCESSORS)
        return blocks * tile.height * tile.width * terms / TILES[tile]

    return min((tile for tile in TILES if _fits(op, tile)), key=time)


def _tiled(op: DotKernelOp, tile: Tile) -> _Plan:
    constants = {name.upper(): size for name, size in tile._asdict().items()}
    constants["TOGETHER"] = 4 if len(op.body.ops) <= _SHORT_EPILOGUE else 1
    elements = 2 * max(tile.slab * (tile.height + tile.width + 8), tile.threads * tile.across)
    shared = elements * op.dtype.itemsize
    return _Plan("tiled", constants, _blocks(op, tile), tile.threads, tile.resident, shared)


def _thin(op: DotKernelOp, pose: Pose, width: int | None) -> _Plan:
    matrices, rows, columns = pose[:3]
    line = RUN * op.dtype.itemsize + _PACK_BYTES
    # Eight columns make whole sectors. More share the rows, if there are blocks to spare.
    width = width or (16 if matrices * columns >= 100 * _PROCESSORS else 8)
    width = _PAIRS if pose.is_paired else width
    lines = width + (width if pose.is_paired else rows)
    room = (_SHARED_BYTES - RUN * op.dtype.itemsize) // line
    runs = ceil_div(op.depth, RUN)
    runs = ceil_div(runs, ceil_div(runs, min(room // lines, RUN // (rows * width))))
    shared = runs * lines * line + RUN * op.dtype.itemsize
    blocks = matrices * ceil_div(columns, width)
    constants = {"WIDTH": width, "RUNS": runs, "PAIRED": pose.is_paired}
    return _Plan("thin", constants, blocks, RUN, 1, shared)


def _offset(axis: Axis) -> str:
    """Of index `i`, which is never negative."""
    terms, inner = [], 1
    for level, (extent, stride) in reversed(list(enumerate(axis.levels))):
        quotient = f"(U)i / {inner}" if inner > 1 else "(U)i"
        terms.append(f"(I)({quotient}{f' % {extent}' if level else ''}) * {stride}")
        inner *= extent
    return " + ".join(terms) or "0"


def _vector(factor: Factor, along: Axis, width: int) -> int:
    """How many neighbours along an axis can be read at once. Buffers are aligned."""
    strides = [stride for axis in factor.axes for _, stride in axis.levels]
    if along.stride != 1:
        return 1
    strides.remove(1)
    is_aligned = all(n % width == 0 for n in (factor.offset, along.levels[-1][0], *strides))
    return width if is_aligned else 1


def _constants(constants: dict[str, int]) -> str:
    listed = ", ".join(f"{name} = {int(value)}" for name, value in constants.items())
    return f"static constexpr I {listed};"


def _layout(name: str, factor: Factor, op: DotKernelOp, plan: _Plan) -> list[str]:
    along_depth = 0 < abs(factor.depth.stride) < abs(factor.free.stride)
    # A thin kernel spreads only a power of two of lines over its threads.
    along_depth |= name == "Left" and plan.constants.get("PAIRED") is False
    along = factor.depth if along_depth else factor.free
    constants = {
        "EXTENT": factor.free.extent,
        "ALONG_DEPTH": along_depth,
        "VECTOR": _vector(factor, along, _PACK_BYTES // op.dtype.itemsize),
        "LINEAR": factor.depth.is_linear_in(plan.constants.get("SLAB", 1)),
    }
    functions = [
        f"  static INLINE I {function}(I i) {{ return {_offset(axis)}; }}"
        for function, axis in zip(("batch", "free", "depth"), factor.axes)
    ]
    return [f"struct {name} {{", "  " + _constants(constants), *functions, "};"]


def _function(
    name: str, block: Block, parameters: Sequence[str], order: Sequence[str]
) -> list[str]:
    code = Statements()
    code.line(f"return {code.evaluate(block, order)[0]};")
    listed = ", ".join(f"T {parameter}" for parameter in parameters)
    return [f"static INLINE T {name}({listed}) {{", *code.lines, "}"]


def _description(op: DotKernelOp, pose: Pose, plan: _Plan) -> list[str]:
    sizes = [array_type(value.type).size for value in op.operands[:2]]
    index = c_type(index_type(*sizes, *op.extents, op.depth))
    is_large = plan.constants.get("DOWN", 0) * plan.constants.get("ACROSS", 0) > 32
    members = [
        f"using T = {c_type(op.dtype)};",
        f"using Total = {'volatile ' * is_large}T;",
        f"using I = {index};",
        f"using U = u{index[1:]};",
        _constants({"DEPTH": op.depth, "THREADS": plan.threads} | plan.constants),
        *_layout("Left", pose.left, op, plan),
        *_layout("Right", pose.right, op, plan),
        *_function("term", op.term, ["a", "b", "sum"], [*pose.pair("a", "b"), "sum"]),
        *_function("gather", op.gather, ["total", "sum"], ["total", "sum"]),
    ]
    return [f"struct {NAME}_product {{", *("  " + line for line in members), "};"]


def dot_kernel(op: DotKernelOp, tile: Tile | None, width: int | None) -> tuple[str, Grid]:
    """`tile`, or the `width` of a thin kernel, overrides the choice by shape."""
    pose, bindings = Pose.of(op), Bindings(op)
    if pose.is_thin:
        plan = _thin(op, pose, width)
    else:
        plan = _tiled(op, tile if tile and _fits(op, tile) else _best_tile(op))
    element, index = c_type(op.dtype), c_type(dtype_of(op.body.args[0]))
    scalars = [f"s{k}" for k in range(len(op.scalars))]

    code = Statements(bindings)
    code.line(f"auto finish = [&]({index} matrix, {index} i, {index} j, {element} total) {{")
    narrowed = [code.variable(dtype_of(op.body.args[0]), scalar) for scalar in scalars]
    code.evaluate(op.body, [*pose.point("matrix", "i", "j"), *narrowed, "total"])
    code.line("};")
    factors = ", ".join([f"(const {element}*)b{k} + offset{k}" for k in pose.pair(0, 1)])
    code.line(f"products::{plan.function}<{NAME}_product>({factors}, finish);")

    head = signature(bindings, ("offset0", "offset1", *scalars), (plan.threads, plan.resident))
    lines = [*_description(op, pose, plan), head + " {", *code.lines, "}"]
    offsets = (factor.offset for factor in op.factors)
    grid = Grid((*offsets, *op.scalars), plan.blocks, plan.threads, plan.shared)
    return "\n".join([_header(), *lines]), grid
