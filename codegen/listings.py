"""
Kernels as listings: plain data, which `runtime/listings.py` runs on the host with NumPy.

A unit is a header line and then a line of JSON for each kernel. Values are numbered. A block is
its arguments, its instructions and what it yields. An instruction is its kind, its results, its
operands, and then the details of that kind.
"""

import json
from collections.abc import Sequence
from typing import Any

from xdsl.ir import Block, Operation, SSAValue

from samebits.codegen.kernels import NAME, Bindings, Grid
from samebits.ir.dialects.array import CheckOp, ConstantOp, MapOp
from samebits.ir.dialects.attributes import dtype_of, place_of
from samebits.ir.dialects.base import Op
from samebits.ir.dialects.kernel import GridOp, LoadOp, LoopOp, ReduceKernelOp, StoreOp, yielded
from samebits.ir.errors import UnsupportedError

HEADER = "samebits listings 1\n"


class _Lister:
    def __init__(self, op: GridOp):
        self.bindings = Bindings(op)
        self.numbers: dict[SSAValue, int] = {}

    def _numbered(self, values: Sequence[SSAValue]) -> list[int]:
        return [self.numbers.setdefault(value, len(self.numbers)) for value in values]

    def block(self, block: Block) -> list[Any]:
        arguments, instructions = self._numbered(block.args), []
        for op in list(block.ops)[:-1]:
            kind, *details = self._details(op)
            values = self._numbered(op.results), self._numbered(op.operands)
            instructions.append([kind, *values, *details])
        return [arguments, instructions, self._numbered(yielded(block))]

    def _details(self, op: Operation) -> list[Any]:
        bindings, dtypes = self.bindings, [dtype_of(result).name for result in op.results]
        if isinstance(op, ConstantOp):
            return ["constant", op.value.tobytes().hex(), *dtypes]
        if isinstance(op, MapOp):
            return ["map", op.fn, *dtypes]
        if isinstance(op, LoadOp):
            return ["load", bindings.of_slot[op.slot], *dtypes]
        if isinstance(op, StoreOp):
            return ["store", bindings.of_slot[op.slot]]
        if isinstance(op, CheckOp):
            return ["check", bindings.status, bindings.checks.index(op)]
        if isinstance(op, LoopOp):
            return ["loop", self.block(op.body)]
        if isinstance(op, Op) and "callee" in op.properties:
            return ["call", op.param("callee"), dtypes]
        message = f"{op.name} cannot appear in this kernel body"
        raise UnsupportedError(message, where=place_of(op.location))


def listed_kernel(op: GridOp) -> tuple[str, Grid]:
    """
    An op with a `callee` becomes a call of a function that the driver provides.

    A reduction's `callee` takes a whole block, in place of the tree of its combiner.
    """
    lister = _Lister(op)
    kernel: dict[str, object] = {
        "name": NAME,
        "index": dtype_of(op.body.args[0]).name,
        "extents": op.extents[1:],
        "body": lister.block(op.body),
    }
    if isinstance(op, ReduceKernelOp):
        kernel["reduce"] = {
            "block": op.param("block"),
            "identity": [op.identity.tobytes().hex(), op.identity.dtype.name],
            "combine": lister.block(op.regions[1].block),
            "buffer": lister.bindings.of_slot[len(op.operands)],
            "callee": op.param("callee") if "callee" in op.properties else None,
        }
    return json.dumps(kernel, separators=(",", ":")), Grid((op.extents[0], *op.scalars), groups=1)


def listed_unit(kernels: Sequence[str]) -> str:
    return HEADER + "".join(f"{kernel}\n" for kernel in kernels)
