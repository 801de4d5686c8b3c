"""Functions that have a name of their own only because of their derivatives."""

from samebits.ir.functions import composite
from samebits.ir.types import COMPLEX, FLOATS, HALVES
from samebits.ir.value import Value, call


@composite("stop_gradient", HALVES | FLOATS | COMPLEX)
def stop_gradient(x: Value) -> Value:
    return x


@composite("relu", FLOATS)
def relu(x: Value) -> Value:
    """Its slope at zero is 0, where that of `maximum` is 1/2."""
    return call("maximum", x, 0.0)
