"""The error function."""

from samebits.ir.composites import coefficients
from samebits.ir.composites.floats import (
    DOUBLE,
    SINGLE,
    at_most,
    clamp,
    horner,
    interleaved,
    times_sign,
)
from samebits.ir.functions import composite
from samebits.ir.types import F32, F64
from samebits.ir.value import Value, call, fma, where


@composite("erf", DOUBLE)
def erf(x: Value) -> Value:
    small = fma(x, interleaved(x * x, coefficients.ERF, serial=2), x)
    log_of_rest = interleaved(at_most(abs(x), 6.0) - 1.0, coefficients.LOG_ERFC, serial=2)
    return where(abs(x) < 1.0, small, times_sign(1.0 - call("exp", log_of_rest), x))


@composite("erf", SINGLE)
def erf32(x: Value) -> Value:
    t = clamp(x, -4.0, 4.0).convert(F64)
    z = t * t
    return (t * horner(z, coefficients.ERF_32_P) / horner(z, coefficients.ERF_32_Q)).convert(F32)
