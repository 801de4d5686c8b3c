"""A difference that a check has seen, and small programs that may show it again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from samebits.ir import ops
from samebits.ir.builder import IRBuilder, main_of, new_block
from samebits.ir.dialects.attributes import array_type
from samebits.ir.table import GateTable
from samebits.ir.types import F64, FLOATS, ArrayType, Data
from samebits.passes.pipeline import Pipeline
from samebits.runtime import lowering
from samebits.runtime.checks.excerpts import excerpt
from samebits.runtime.checks.slices import Slicer
from samebits.runtime.checks.words import Words, first_difference, read_words
from samebits.runtime.device import Buffer, Device
from samebits.runtime.execute import Executor
from samebits.runtime.tuning.choices import tuned_target


@dataclass(frozen=True)
class Difference:
    """
    One of the `positions` of a semantic value is wrong, given the `inputs` that it came from.

    The value may be a window of a circuit. A plan in an illegal order is refused before any
    `actual` word is seen.
    """

    value: SSAValue
    positions: Sequence[int]
    expected: Data | None
    actual: Data | None
    inputs: Mapping[SSAValue, Words]
    is_window: bool = False


class Found(Exception):
    """Ends a run, so that its buffers are free before the search for the cause begins."""

    def __init__(self, difference: Difference):
        self.difference = difference


def found_in_gates(
    state: Words,
    gates: GateTable,
    matrices: Data,
    positions: Sequence[int],
    expected: Data | None = None,
    actual: Data | None = None,
) -> Difference:
    rows = Words(ArrayType(matrices.shape, F64), None, matrices.reshape(-1))
    builder = IRBuilder(new_block([state.type, rows.type]))
    result = builder.apply(ops.APPLY, *map(builder.wrap, builder.block.args), gates=gates)
    inputs: dict[SSAValue, Words] = dict(zip(builder.block.args, (state, rows)))
    return Difference(result.handle, positions, expected, actual, inputs, is_window=True)


def found_in_op(
    op: ops.OpDef, operands: list[Data], position: int, expected: Data, actual: Data, **params: Any
) -> Difference:
    words = [Words(ArrayType(data.shape, data.dtype), None, data.reshape(-1)) for data in operands]
    builder = IRBuilder(new_block([one.type for one in words]))
    result = builder.apply(op, *map(builder.wrap, builder.block.args), **params)
    return Difference(
        result.handle, [position], expected, actual, dict(zip(builder.block.args, words))
    )


def history(
    value: SSAValue, positions: Sequence[int], inputs: Mapping[SSAValue, Words]
) -> dict[SSAValue, Words]:
    """All the elements on the way from the inputs to some elements of the value."""
    slicer = Slicer({source: words.at for source, words in inputs.items()})
    slicer.at(value, np.array(positions))
    return slicer.seen()


class Wrong(NamedTuple):
    result: int
    position: int
    expected: Data
    actual: Data


def _filled(words: Words, argument: SSAValue) -> Data:
    """Integers that do not matter still have to be valid, as indices and as divisors."""
    if words.index is None:
        return words.data
    is_state = any(use.operation.dialect_name() == "circuit" for use in argument.uses)
    if is_state or words.type.dtype in FLOATS:
        data = np.zeros(words.type.size, words.type.dtype)
    else:
        data = np.full(words.type.size, words.data[0] if len(words.data) else 1, words.type.dtype)
    data[words.index] = words.data
    return data


def run_once(
    module: ModuleOp, device: Device, pipeline: Pipeline, arguments: Sequence[Buffer]
) -> list[Buffer]:
    source = lowering.lower_semantic(module.clone(), tuned_target(device, module), pipeline)
    return Executor(lowering.build(source), device).run(arguments)


@dataclass(frozen=True)
class Case:
    """A module, the elements of its arguments that matter, and what those should lead to."""

    module: ModuleOp
    arguments: Sequence[Words]
    expected: Sequence[Words]

    @staticmethod
    def of(
        chosen: Sequence[Operation], results: Sequence[SSAValue], known: Mapping[SSAValue, Words]
    ) -> Case:
        def words(value: SSAValue) -> Words:
            type = array_type(value.type)
            return known.get(value) or Words(type, np.empty(0, int), np.empty(0, type.dtype))

        module, arguments = excerpt(chosen, results)
        return Case(module, list(map(words, arguments)), list(map(words, results)))

    def interpreted(self, module: ModuleOp) -> list[Data]:
        """What the interpreter makes of `module`, at the expected elements."""
        block = main_of(module).body.block
        assert block.last_op is not None
        slicer = Slicer({arg: words.at for arg, words in zip(block.args, self.arguments)})
        return [
            slicer.at(result, words.index)
            for result, words in zip(block.last_op.operands, self.expected)
        ]

    def computed(
        self, device: Device, pipeline: Pipeline, module: ModuleOp | None = None
    ) -> list[Data]:
        """What the device makes of it. `module` may be the case's own, after some passes."""
        arguments = [
            device.upload(_filled(words, argument))
            for words, argument in zip(self.arguments, main_of(self.module).body.block.args)
        ]
        results = run_once(module or self.module, device, pipeline, arguments)
        return [
            read_words(one, words.type, words.index) for one, words in zip(results, self.expected)
        ]

    def wrong(self, results: Sequence[Data]) -> Wrong | None:
        for number, (words, actual) in enumerate(zip(self.expected, results)):
            if (at := first_difference(words.data, actual)) is not None:
                return Wrong(number, words.position(at), words.data[at], actual[at])
        return None
