"""Rough guesses at times, good enough to choose between interpreting and compiling."""

import math
from collections.abc import Sequence

from xdsl.ir import Block, Operation

from samebits.ir import ops
from samebits.ir.dialects.array import ConstantOp
from samebits.ir.dialects.attributes import array_type
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.dialects.control import CondOp, ControlOp, LoopOp, ScanOp, blocks_within
from samebits.ir.types import F32, F64, FLOATS, I32, DType

# For one step of the reference: the seconds to start it, and those for each element.
_PLAIN = (5e-6, 5e-9)
_FMA = {F32: (2e-5, 1e-8), F64: (1e-4, 6e-8)}
_GATE = {I32: (1.2e-4, 3e-8), F32: (3.5e-4, 6e-8), F64: (1.3e-3, 2e-7)}
_SORT = (2e-5, 1e-8)


def _seconds(steps: int, elements: int, cost: tuple[float, float]) -> float:
    return steps * cost[0] + elements * cost[1]


def gate_seconds(word: DType, words: int) -> float:
    return _seconds(1, words, _GATE[word])


def product_seconds(dtype: DType, steps: int, terms: int) -> float:
    return _seconds(steps, terms, _FMA[dtype]) if dtype in FLOATS else _seconds(1, terms, _PLAIN)


def map_seconds(op: DefinedOp, elements: int) -> float:
    return _seconds(1, elements, _FMA[op.type.dtype] if op.param("fn") == "fma" else _PLAIN)


def interpreter_seconds(op: Operation) -> float:
    if isinstance(op, ControlOp) and (count := trips(op)):
        return count * (_PLAIN[0] + max(map(block_seconds, op.blocks)))
    if not isinstance(op, DefinedOp):
        return 0.0
    definition, size = op.definition, op.type.size
    operands = [array_type(value.type) for value in op.args]
    if definition is ops.APPLY:
        return len(op.param("gates")) * gate_seconds(op.type.dtype, size)
    if definition is ops.SAMPLE:
        return 3e-7 * max(size, operands[0].size)
    if definition is ops.EXPECT or definition is ops.PAULI_SUM:
        return operands[1].shape[0] * (2e-4 + 3e-7 * operands[0].size)
    if definition is ops.OVERLAPS:
        return 4 * len(op.param("gates")) * gate_seconds(operands[0].dtype, operands[0].size)
    if definition is ops.DOT:
        depth = operands[0].shape[2]
        return product_seconds(op.type.dtype, depth, depth * size)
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
    return map_seconds(op, size) if definition is ops.MAP else _seconds(1, size, _PLAIN)


def trips(op: ControlOp) -> float:
    """A count that is not known yet may be of any size."""
    if isinstance(op, ScanOp):
        return int(op.param("length"))
    if isinstance(op, LoopOp) and isinstance(count := op.args[0].owner, ConstantOp):
        return max(int(count.value), 0)
    return 1 if isinstance(op, CondOp) else math.inf


def block_seconds(block: Block) -> float:
    """The interpreter's time for a whole program, with its loops."""
    return sum(map(interpreter_seconds, block.ops))


def defined_ops(block: Block) -> list[DefinedOp]:
    """Those in bodies too, each once."""
    return [op for one in blocks_within(block) for op in one.ops if isinstance(op, DefinedOp)]


def largest_array(program: Sequence[DefinedOp]) -> int:
    return max((op.type.nbytes for op in program if op.definition is not ops.VIEW), default=0)


def interpreter_bytes(program: Sequence[DefinedOp]) -> int:
    """It holds several wide temporaries for each array that it works on."""
    return 16 * largest_array(program)


def compile_seconds(program: Sequence[DefinedOp]) -> float:
    return 0.5 + 1e-3 * len(program)
