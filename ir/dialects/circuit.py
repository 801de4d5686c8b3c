"""The `circuit` dialect. States and gate matrices are ordinary tensors."""

from xdsl.ir import Dialect

from samebits.ir import ops
from samebits.ir.dialects.attributes import GateTableAttr, PlanAttr
from samebits.ir.dialects.base import DefinedOp, classes_of


class BasisOp(DefinedOp, definition=ops.BASIS): ...


class MatricesOp(DefinedOp, definition=ops.MATRICES): ...


class ApplyOp(DefinedOp, definition=ops.APPLY): ...


class OptimizedOp(DefinedOp, definition=ops.OPTIMIZED): ...


class SampleOp(DefinedOp, definition=ops.SAMPLE): ...


class ExpectOp(DefinedOp, definition=ops.EXPECT): ...


class PauliSumOp(DefinedOp, definition=ops.PAULI_SUM): ...


class OverlapsOp(DefinedOp, definition=ops.OVERLAPS): ...


CIRCUIT = Dialect("circuit", classes_of("circuit"), [GateTableAttr, PlanAttr])
