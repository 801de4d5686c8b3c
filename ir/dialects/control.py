"""The `control` dialect: loops and branches, whose regions hold whole-array ops or kernels."""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

from xdsl.ir import Block, Dialect, SSAValue
from xdsl.irdl import traits_def
from xdsl.traits import IsolatedFromAbove, IsTerminator
from xdsl.utils.exceptions import VerifyException

from samebits.ir import control
from samebits.ir.control import RegionDef, Types
from samebits.ir.dialects.attributes import array_type
from samebits.ir.dialects.base import Op

CONTROL_CLASSES: dict[RegionDef, type["ControlOp"]] = {}


class YieldOp(Op):
    name = "control.yield"
    traits = traits_def(IsTerminator())


def handed_on(block: Block) -> tuple[SSAValue, ...]:
    """The results of a function's block, or of a body."""
    assert block.last_op is not None
    return tuple(block.last_op.operands)


class BlockSignature(NamedTuple):
    arguments: Types
    results: Types

    @staticmethod
    def of(block: Block) -> "BlockSignature":
        results = tuple(array_type(value.type) for value in handed_on(block))
        return BlockSignature(tuple(map(array_type, block.arg_types)), results)


class ControlOp(Op):
    """An op that has a record in `samebits.ir.control`. It may fail, so it is never dropped."""

    traits = traits_def(IsolatedFromAbove())
    definition: ClassVar[RegionDef]
    # How many operands steer the op, and are not passed to its bodies.
    steering: ClassVar[int] = 0

    def __init_subclass__(cls, definition: RegionDef) -> None:
        cls.definition = definition
        cls.name = definition.name
        cls.__doc__ = definition.doc
        CONTROL_CLASSES[definition] = cls

    @property
    def blocks(self) -> list[Block]:
        return [region.block for region in self.regions]

    @property
    def carried(self) -> int:
        """How many of the body's arguments each trip replaces."""
        return len(self.results)

    @property
    def params(self) -> dict[str, Any]:
        """All but the bodies."""
        names = self.definition.params[len(self.definition.bodies) :]
        return {name: self.param(name) for name in names}

    def check(self) -> None:
        names = self.definition.bodies
        ends = [isinstance(block.last_op, YieldOp) for block in self.blocks]
        if ends != [True] * len(names):
            raise VerifyException(f"{self.name} needs {' and '.join(names)}, with a control.yield")
        bodies = dict(zip(names, map(BlockSignature.of, self.blocks)))
        operands = map(array_type, self.operand_types)
        inferred = self.definition.infer_results(*operands, **bodies, **self.params)
        if inferred != tuple(map(array_type, self.result_types)):
            raise VerifyException(f"{self.name} gives ({', '.join(map(str, inferred))})")


class LoopOp(ControlOp, definition=control.LOOP):
    steering = 1


class WhileOp(ControlOp, definition=control.WHILE): ...


class ScanOp(ControlOp, definition=control.SCAN):
    @property
    def carried(self) -> int:
        return int(self.param("carried"))

    @property
    def is_plain(self) -> bool:
        """Whether it only repeats its body, with no rows to take or to stack."""
        return not self.param("sliced") and self.carried == len(self.results)


class CondOp(ControlOp, definition=control.COND):
    steering = 1

    @property
    def carried(self) -> int:
        return 0


def blocks_within(block: Block) -> Iterator[Block]:
    """The bodies in a block, innermost first, and then the block. Kernels' bodies are not these."""
    for op in list(block.ops):
        if isinstance(op, ControlOp):
            for body in op.blocks:
                yield from blocks_within(body)
    yield block


CONTROL = Dialect("control", [YieldOp, *CONTROL_CLASSES.values()])
