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


class MatrixCotangentsOp(DefinedOp, definition=ops.MATRIX_COTANGENTS): ...


class StateCotangentOp(DefinedOp, definition=ops.STATE_COTANGENT): ...


class AngleCotangentsOp(DefinedOp, definition=ops.ANGLE_COTANGENTS): ...


CIRCUIT = Dialect("circuit", classes_of("circuit"), [GateTableAttr, PlanAttr])
