"""The `circuit` dialect. States and gate matrices are ordinary tensors."""

from xdsl.ir import Dialect

from samebits.ir import ops
from samebits.ir.dialects.attributes import GateTableAttr, PlanAttr
from samebits.ir.dialects.base import DefinedOp


class BasisOp(DefinedOp, definition=ops.BASIS): ...


class MatricesOp(DefinedOp, definition=ops.MATRICES): ...


class ApplyOp(DefinedOp, definition=ops.APPLY): ...


class SampleOp(DefinedOp, definition=ops.SAMPLE): ...


class ExpectOp(DefinedOp, definition=ops.EXPECT): ...


CIRCUIT = Dialect(
    "circuit", [BasisOp, MatricesOp, ApplyOp, SampleOp, ExpectOp], [GateTableAttr, PlanAttr]
)
