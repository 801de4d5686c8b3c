"""Builds xDSL ops through `Value`s, and rewrites modules with them."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter

from samebits.ir.control import RegionDef
from samebits.ir.dialects import array, circuit  # noqa: F401 (they fill OP_CLASSES)
from samebits.ir.dialects.attributes import array_type, location, tensor_type
from samebits.ir.dialects.base import FROM_RESULT, OP_CLASSES, DefinedOp
from samebits.ir.dialects.control import CONTROL_CLASSES, BlockSignature, YieldOp
from samebits.ir.errors import TraceError
from samebits.ir.ops import OpDef
from samebits.ir.types import ArrayType
from samebits.ir.value import Builder, Value


class IRBuilder(Builder):
    """Adds ops to `block`, at its end or ahead of `before`. It never adds the same op twice."""

    def __init__(
        self, block: Block, before: Operation | None = None, loc: LocationAttr | None = None
    ):
        self.block = block
        self.before = before
        self.location = loc or (location(None) if before is None else before.location)
        self.recorded: dict[Hashable, tuple[SSAValue, ArrayType]] = {}

    @classmethod
    def ahead_of(cls, op: Operation) -> "IRBuilder":
        assert op.parent is not None
        return cls(op.parent, op)

    def wrap(self, value: SSAValue) -> Value:
        return Value(self, value, array_type(value.type))

    def insert(self, op: Operation) -> list[Value]:
        op.location = self.location
        if self.before is None:
            self.block.add_op(op)
        else:
            self.block.insert_op_before(op, self.before)
        return [self.wrap(result) for result in op.results]

    def record(self, op: OpDef, operands: Sequence[Value], params: dict[str, Any]) -> Value:
        handles = [operand.handle for operand in operands]
        key = (op, *handles, *params.items())
        if key not in self.recorded:
            result = op.infer(*(operand.type for operand in operands), **params)
            stored = {name: param for name, param in params.items() if name not in FROM_RESULT}
            new = OP_CLASSES[op].make(handles, [result], **stored)
            self.recorded[key] = self.insert(new)[0].handle, result
        return Value(self, *self.recorded[key])

    def close(self, results: Sequence[Value]) -> Region:
        """Ends the block, as the body of a loop or a branch."""
        self.insert(YieldOp.make([result.handle for result in results]))
        return Region(self.block)

    def control(
        self, op: RegionDef, operands: Sequence[Value], regions: Sequence[Region], **params: int
    ) -> list[Value]:
        bodies = {name: BlockSignature.of(one.block) for name, one in zip(op.bodies, regions)}
        results = op.infer_results(*(operand.type for operand in operands), **bodies, **params)
        handles = [operand.handle for operand in operands]
        return self.insert(CONTROL_CLASSES[op].make(handles, results, regions, **params))

    def replay(self, block: Block, args: Sequence[Value]) -> list[Value]:
        """Builds a straight-line block's ops again on `args`, and gives what it hands on."""
        values: dict[SSAValue, Value] = dict(zip(block.args, args))
        *body, terminator = block.ops
        for op in body:
            if not isinstance(op, DefinedOp):
                raise TraceError(f"{op.name} cannot appear in this body")
            operands = [values[operand] for operand in op.operands]
            values[op.result] = self.apply(op.definition, *operands, **op.params)
        return [values[operand] for operand in terminator.operands]


def new_block(arguments: Sequence[ArrayType]) -> Block:
    return Block(arg_types=[tensor_type(argument) for argument in arguments])


def module_of(block: Block, results: Sequence[SSAValue]) -> ModuleOp:
    """A module whose one function, `main`, is `block`."""
    block.add_op(ReturnOp(*results))
    signature = (block.arg_types, [result.type for result in results])
    return ModuleOp([FuncOp("main", signature, Region(block))])


def functions_of(module: ModuleOp) -> Iterator[FuncOp]:
    return (op for op in module.ops if isinstance(op, FuncOp) and op.body.blocks)


def main_of(module: ModuleOp) -> FuncOp:
    for function in functions_of(module):
        if function.sym_name.data == "main":
            return function
    raise TraceError("the module has no function called main")


def replace(op: Operation, results: Sequence[SSAValue]) -> None:
    for old, new in zip(op.results, results, strict=True):
        old.replace_all_uses_with(new)
    Rewriter.erase_op(op)


Rule = Callable[[DefinedOp, IRBuilder], Value | None]


def rewrite(module: ModuleOp, rule: Rule) -> None:
    """Offers each op to `rule` once, in order. New ops inherit the old one's location."""
    for op in list(module.walk()):
        if isinstance(op, DefinedOp):
            new = rule(op, IRBuilder.ahead_of(op))
            if new is not None:
                replace(op, [new.handle])
