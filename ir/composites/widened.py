"""The float32 functions that round the result of their float64 namesake."""

from samebits.ir.composites.floats import SINGLE
from samebits.ir.functions import composite
from samebits.ir.types import F32, F64
from samebits.ir.value import Value, call


def _define_unary(name: str) -> None:
    @composite(name, SINGLE)
    def body(x: Value) -> Value:
        return call(name, x.convert(F64)).convert(F32)


def _define_binary(name: str) -> None:
    @composite(name, SINGLE)
    def body(x: Value, y: Value) -> Value:
        return call(name, x.convert(F64), y.convert(F64)).convert(F32)


for _name in ("asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh", "cbrt"):
    _define_unary(_name)
for _name in ("atan2", "logaddexp"):
    _define_binary(_name)
