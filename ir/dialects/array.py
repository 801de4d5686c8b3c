"""The `array` dialect. Kernel bodies use its maps and constants too, at rank 0."""

from xdsl.ir import Dialect
from xdsl.irdl import traits_def

from samebits.ir import ops
from samebits.ir.dialects.attributes import BytesAttr
from samebits.ir.dialects.base import DefinedOp, classes_of
from samebits.ir.types import Data, read_scalar


class ConstantOp(DefinedOp, definition=ops.CONSTANT):
    headline = "value"

    @property
    def value(self) -> Data:
        return read_scalar(self.param("value"), self.type.dtype)


class MapOp(DefinedOp, definition=ops.MAP):
    headline = "fn"

    @property
    def fn(self) -> str:
        return str(self.param("fn"))


class TableOp(DefinedOp, definition=ops.TABLE): ...


class IotaOp(DefinedOp, definition=ops.IOTA): ...


class ViewOp(DefinedOp, definition=ops.VIEW): ...


class UpdateOp(DefinedOp, definition=ops.UPDATE): ...


class GatherOp(DefinedOp, definition=ops.GATHER): ...


class CheckOp(DefinedOp, definition=ops.CHECK):
    # It can fail, so it must run even if nothing uses its result.
    traits = traits_def()


class ReduceOp(DefinedOp, definition=ops.REDUCE):
    headline = "fn"


class ScanOp(DefinedOp, definition=ops.SCAN):
    headline = "fn"


class DotOp(DefinedOp, definition=ops.DOT): ...


class ScatterOp(DefinedOp, definition=ops.SCATTER):
    headline = "fn"


ARRAY = Dialect("array", classes_of("array"), [BytesAttr])
