"""Connects code that is written over `Value`, as composites and formulas are, to the lazy graph."""

from collections.abc import Sequence
from typing import Any

from samebits.frontend.array import Array
from samebits.frontend.graph import record
from samebits.ir.ops import OpDef
from samebits.ir.value import Builder, Value


class GraphBuilder(Builder):
    expands = False

    def record(self, op: OpDef, operands: Sequence[Value], params: dict[str, Any]) -> Value:
        node = record(op, *(operand.handle for operand in operands), **params)
        return Value(self, node, node.type)

    def wrap(self, x: Array) -> Value:
        return Value(self, x.node, x.node.type)
