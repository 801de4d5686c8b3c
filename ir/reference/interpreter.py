"""Runs a semantic module, op by op."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from samebits.ir import control, interrupts
from samebits.ir.builder import main_of
from samebits.ir.dialects.attributes import array_type, place_of
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.dialects.control import ControlOp, ScanOp
from samebits.ir.errors import Error, TooLargeError, UnsupportedError
from samebits.ir.float_mode import default_float_mode
from samebits.ir.types import ArrayType, Data

_RELEASED = np.empty(0)


class _Block:
    def __init__(self, block: Block):
        *body, terminator = block.ops
        numbers: dict[SSAValue, int] = {arg: number for number, arg in enumerate(block.args)}
        last_users = {operand: op for op in block.ops for operand in op.operands}
        self._steps = []
        for op in body:
            operands = [numbers[operand] for operand in op.operands]
            dead = [numbers[operand] for operand in op.operands if last_users[operand] is op]
            several = isinstance(op, ControlOp)
            self._steps.append((reference_of(op), several, operands, dead, place_of(op.location)))
            for result in op.results:
                numbers[result] = len(numbers)
        self._results = [numbers[operand] for operand in terminator.operands]

    def __call__(self, *args: Data) -> list[Data]:
        interrupts.check()
        values = list(args)
        for run, several, operands, dead, place in self._steps:
            try:
                (values.extend if several else values.append)(run(*[values[k] for k in operands]))
            except Error as error:
                error.where = error.where or place
                raise
            for number in dead:
                values[number] = _RELEASED
        return [values[result] for result in self._results]


def _loop(body: _Block, count: Data, *operands: Data, results: Sequence[ArrayType]) -> list[Data]:
    state, captured = list(operands[: len(results)]), operands[len(results) :]
    for _ in range(int(count)):
        state = body(*state, *captured)
    return state


def _while(body: _Block, *operands: Data, results: Sequence[ArrayType]) -> list[Data]:
    state, captured = list(operands[: len(results)]), operands[len(results) :]
    while state[0]:
        state = body(*state, *captured)
    return state


def _stack(array: ArrayType) -> Data:
    try:
        return np.empty(*array)
    except (MemoryError, ValueError):
        raise TooLargeError(f"there is no room for a scan's result, a {array}") from None


def _scan(body: _Block, op: ScanOp) -> Callable[..., list[Data]]:
    carried, end = op.carried, op.carried + op.param("sliced")
    trips = range(op.param("length"))[:: -1 if op.param("reverse") else 1]
    stacked = [array_type(result) for result in op.result_types[carried:]]

    def run(*operands: Data) -> list[Data]:
        state, stacks = list(operands[:carried]), list(map(_stack, stacked))
        for trip in trips:
            results = body(*state, *(x[trip, ...] for x in operands[carried:end]), *operands[end:])
            state = results[:carried]
            for stack, row in zip(stacks, results[carried:]):
                stack[trip] = row
        return state + stacks

    return run


def _cond(if_true: _Block, if_false: _Block, flag: Data, *operands: Data) -> list[Data]:
    return (if_true if flag else if_false)(*operands)


def reference_of(op: Operation) -> Callable[..., Any]:
    """An op as a function of its operands' values. That of a `ControlOp` gives a list."""
    if isinstance(op, ControlOp):
        bodies = [_Block(block) for block in op.blocks]
        if isinstance(op, ScanOp):
            return _scan(bodies[0], op)
        if op.definition is control.COND:
            return partial(_cond, bodies[0], bodies[1])
        run = _loop if op.definition is control.LOOP else _while
        return partial(run, bodies[0], results=[array_type(kind) for kind in op.result_types])
    if not isinstance(op, DefinedOp) or op.definition.reference is None:
        raise UnsupportedError(f"the interpreter cannot run {op.name}")
    return partial(op.definition.reference, **op.params)


class Interpreter:
    """Reads a module once, so that later calls touch no IR."""

    def __init__(self, module: ModuleOp):
        self._main = _Block(main_of(module).body.block)

    @default_float_mode
    def __call__(self, args: Sequence[Data]) -> list[Data]:
        return self._main(*args)
