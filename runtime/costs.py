"""Rough guesses at times, good enough to choose between interpreting and compiling."""

import math
from collections.abc import Sequence

from xdsl.ir import Block

from samebits.ir import ops
from samebits.ir.dialects.array import ConstantOp
from samebits.ir.dialects.attributes import array_type
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.dialects.control import CondOp, ControlOp, LoopOp, ScanOp, blocks_within
from samebits.ir.types import FLOATS

# For one step of the reference: the seconds to start it, and those for each element.
_PLAIN = (5e-6, 5e-9)
_FMA = (1e-4, 1e-7)
_SORT = (2e-5, 1e-8)


def _seconds(steps: int, elements: int, cost: tuple[float, float]) -> float:
    return steps * cost[0] + elements * cost[1]


def interpreter_seconds(op: DefinedOp) -> float:
    definition, size = op.definition, op.type.size
    operands = [array_type(value.type) for value in op.args]
    if definition is ops.APPLY:
        return len(op.param("gates")) * (3e-4 + 1e-7 * size)
    if definition is ops.SAMPLE:
        return 3e-7 * max(size, operands[0].size)
    if definition is ops.EXPECT:
        return 3e-7 * size * operands[0].size
    if definition is ops.DOT:
        depth = operands[0].shape[2]
        if op.type.dtype in FLOATS:
            return _seconds(depth, depth * size, _FMA)
        return _seconds(1, depth * size, _PLAIN)
    if definition is ops.SCAN or definition is ops.REDUCE:
        levels = operands[0].shape[op.param("axis")].bit_length()
        passes = 2 * levels if definition is ops.SCAN else 2
        return _seconds(2 * levels, passes * operands[0].size, _PLAIN)
    if definition is ops.ARGSORT:
        return _seconds(1, size * op.type.shape[1].bit_length(), _SORT)
    if definition is ops.SCATTER:
        # Each round sorts the updates that are left, and takes one for each row.
        updates = operands[1].size
        rounds = 1 if op.param("fn") == "set" else 1 + 2 * updates // max(op.type.shape[0], 1)
        sorting = _seconds(3 * rounds, rounds * updates * updates.bit_length() // 2, _SORT)
        return sorting + _seconds(1, size + operands[2].size, _PLAIN)
    if definition is ops.PHILOX:
        return _seconds(100, 20 * size, _PLAIN)
    is_fma = definition is ops.MAP and op.param("fn") == "fma"
    return _seconds(1, size, _FMA if is_fma else _PLAIN)


def _trips(op: ControlOp) -> float:
    """A count that is not known yet may be of any size."""
    if isinstance(op, ScanOp):
        return int(op.param("length"))
    if isinstance(op, LoopOp) and isinstance(count := op.args[0].owner, ConstantOp):
        return max(int(count.value), 0)
    return 1 if isinstance(op, CondOp) else math.inf


def block_seconds(block: Block) -> float:
    """The interpreter's time for a whole program, with its loops."""
    total = 0.0
    for op in block.ops:
        if isinstance(op, DefinedOp):
            total += interpreter_seconds(op)
        elif isinstance(op, ControlOp) and (trips := _trips(op)):
            total += trips * (_PLAIN[0] + max(map(block_seconds, op.blocks)))
    return total


def defined_ops(block: Block) -> list[DefinedOp]:
    """Those in bodies too, each once."""
    return [op for one in blocks_within(block) for op in one.ops if isinstance(op, DefinedOp)]


def compile_seconds(program: Sequence[DefinedOp]) -> float:
    return 0.5 + 1e-3 * len(program)
