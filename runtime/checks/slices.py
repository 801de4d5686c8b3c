"""Chosen elements of a semantic value, from the reference ops and only the inputs they need."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np
from xdsl.ir import BlockArgument, Operation, SSAValue

from samebits.ir import ops
from samebits.ir.dialects.attributes import array_type
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.dialects.control import ControlOp
from samebits.ir.types import Data
from samebits.runtime.checks.slice_rules import (
    COLLECTIVE,
    GATHERED,
    POINTWISE,
    REQUEST,
    Index,
    Rule,
    TooCostly,
    lanes,
    whole,
)
from samebits.runtime.checks.words import Words

Reader: TypeAlias = Callable[[Index], Data]


def _first_trip(argument: BlockArgument, index: Index) -> Rule:
    """A body's argument starts as an operand, or as a row of one."""
    op, size = argument.block.parent_op(), array_type(argument.type).size
    if not isinstance(op, ControlOp):
        raise TooCostly
    operand = op.operands[op.steering + argument.index]
    if later_rows := array_type(operand.type).size - size:
        index = (np.arange(size) if index is None else index) + later_rows * op.param("reverse")
    result: Data = yield operand, index
    return result


class Slicer:
    """
    Works back from a value until it meets those that it can read. `seconds` is what it may spend.

    Time is counted from estimates, before the work is done.
    """

    def __init__(self, readers: Mapping[SSAValue, Reader], seconds: float = math.inf):
        self._readers = readers
        self._allowed = seconds
        self.spent = 0.0
        self._indices: dict[bytes, Data] = {}
        self._identities: set[int] = {id(None)}
        self._results: dict[tuple[SSAValue, int], Data] = {}
        self._pieces: dict[SSAValue, list[tuple[Index, Data]]] = defaultdict(list)

    def _spend(self, seconds: float) -> None:
        if self.spent + seconds > self._allowed:
            raise TooCostly
        self.spent += seconds

    def _shared(self, index: Index) -> Index:
        """Equal indices become one object, so that an element is computed once for all users."""
        if index is not None and id(index) not in self._identities:
            index = self._indices.setdefault(index.tobytes(), index)
            self._identities.add(id(index))
        return index

    def _read(self, value: SSAValue, index: Index) -> Rule:
        yield GATHERED * len(index) if index is not None else 1e-9 * array_type(value.type).size
        return self._readers[value](index)

    def _compute(self, value: SSAValue, index: Index) -> Rule:
        op, type = value.owner, array_type(value.type)
        if index is not None and not len(index):
            return np.empty(0, type.dtype)
        yield REQUEST
        if value in self._readers:
            return (yield from self._read(value, index))
        if isinstance(value, BlockArgument):
            return (yield from _first_trip(value, index))
        assert isinstance(op, Operation)
        if index is not None and type.size == 1:
            return np.repeat((yield value, None), len(index))
        if index is not None and isinstance(op, ControlOp):
            return (yield from lanes(op, value, index))
        definition = op.definition if isinstance(op, DefinedOp) else None
        if index is not None and isinstance(op, DefinedOp):
            if definition in POINTWISE:
                return (yield from POINTWISE[definition](op, index))
            if definition in COLLECTIVE and len(distinct := np.unique(index)) < len(index):
                # A row's total is asked for once by each element of the row.
                return np.asarray((yield value, distinct)[np.searchsorted(distinct, index)])
            if definition in COLLECTIVE and 4 * len(index) < type.size:
                return (yield from COLLECTIVE[definition](op, index))
        if definition in (ops.VIEW, ops.GATHER) and index is None and type.size:
            assert isinstance(op, DefinedOp)
            yield GATHERED * type.size
            return (yield from POINTWISE[definition](op, np.arange(type.size)))
        return (yield from whole(op, value, index))

    def at(self, value: SSAValue, index: Index) -> Data:
        """Chains of any length are walked without recursion."""
        index = self._shared(index)
        waiting = [(value, index, self._compute(value, index))]
        answer = None
        with np.errstate(all="ignore"):
            while waiting:
                value, index, rule = waiting[-1]
                try:
                    request = rule.send(answer)
                except StopIteration as finished:
                    answer = self._results[value, id(index)] = finished.value
                    self._pieces[value].append((index, answer))
                    waiting.pop()
                    continue
                if isinstance(request, tuple):
                    operand, index = request[0], self._shared(request[1])
                    if (answer := self._results.get((operand, id(index)))) is None:
                        waiting.append((operand, index, self._compute(operand, index)))
                else:
                    self._spend(request)
                    answer = None
        assert answer is not None
        return np.asarray(answer)

    def seen(self, only_read: bool = False) -> dict[SSAValue, Words]:
        """Every element that it has read or computed."""
        return {
            value: Words.joined(array_type(value.type), pieces)
            for value, pieces in self._pieces.items()
            if not only_read or value in self._readers
        }
