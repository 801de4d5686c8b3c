"""Runs a semantic module, op by op."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from samebits.ir.builder import main_of
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.errors import Error, UnsupportedError
from samebits.ir.types import Data


class Interpreter:
    """Reads a module once, so that later calls touch no IR."""

    def __init__(self, module: ModuleOp):
        block = main_of(module).body.block
        *body, terminator = block.ops
        numbers: dict[SSAValue, int] = {arg: number for number, arg in enumerate(block.args)}
        last_users = {operand: op for op in block.ops for operand in op.operands}
        self._steps = []
        for op in body:
            if not isinstance(op, DefinedOp) or op.definition.reference is None:
                raise UnsupportedError(f"the interpreter cannot run {op.name}")
            operands = [numbers[operand] for operand in op.operands]
            dead = [numbers[operand] for operand in op.operands if last_users[operand] is op]
            run = partial(op.definition.reference, **op.params)
            self._steps.append((run, operands, dead, op.place))
            numbers[op.result] = len(numbers)
        self._results = [numbers[operand] for operand in terminator.operands]

    def __call__(self, args: Sequence[Data]) -> list[Data]:
        values = list(args)
        with np.errstate(all="ignore"):
            for run, operands, dead, place in self._steps:
                try:
                    values.append(run(*[values[operand] for operand in operands]))
                except Error as error:
                    error.where = error.where or place
                    raise
                for number in dead:
                    values[number] = _RELEASED
        return [values[result] for result in self._results]


_RELEASED = np.empty(0)
