"""Exponentials, logarithms, and the circular and hyperbolic functions."""

from math import pi
from typing import Any

from samebits.frontend.array import Array, asarray
from samebits.frontend.numpy import elementwise
from samebits.frontend.numpy.promotion import cast, common_dtype, widened
from samebits.frontend.numpy.ufuncs import binary, inexact, unary
from samebits.ir.types import COMPLEX

__all__ = """
    acos acosh angle arccos arccosh arcsin arcsinh arctan arctan2 arctanh asin asinh atan atan2
    atanh cbrt cos cosh erf exp exp2 expm1 hypot log log10 log1p log2 logaddexp logaddexp2 sigmoid
    sin sinc sinh tan tanh
""".split()

exp = unary("exp", "exp", inexact, "e ** x.")
exp2 = unary("exp2", "exp2", inexact, "2 ** x.")
expm1 = unary("expm1", "expm1", inexact, "e ** x - 1, accurate near zero.")
log = unary("log", "log", inexact, "The natural logarithm.")
log2 = unary("log2", "log2", inexact, "The logarithm to base 2.")
log10 = unary("log10", "log10", inexact, "The logarithm to base 10.")
log1p = unary("log1p", "log1p", inexact, "log(1 + x), accurate near zero.")
cbrt = unary("cbrt", "cbrt", inexact, "The cube root.")
erf = unary("erf", "erf", inexact, "The error function.")
sigmoid = unary("sigmoid", "sigmoid", inexact, "The logistic function, 1 / (1 + e ** -x).")
sin = unary("sin", "sin", inexact, "The sine.")
cos = unary("cos", "cos", inexact, "The cosine.")
tan = unary("tan", "tan", inexact, "The tangent.")
sinh = unary("sinh", "sinh", inexact, "The hyperbolic sine.")
cosh = unary("cosh", "cosh", inexact, "The hyperbolic cosine.")
tanh = unary("tanh", "tanh", inexact, "The hyperbolic tangent.")
asin = arcsin = unary("asin", "asin", inexact, "The inverse sine.")
acos = arccos = unary("acos", "acos", inexact, "The inverse cosine.")
atan = arctan = unary("atan", "atan", inexact, "The inverse tangent.")
asinh = arcsinh = unary("asinh", "asinh", inexact, "The inverse hyperbolic sine.")
acosh = arccosh = unary("acosh", "acosh", inexact, "The inverse hyperbolic cosine.")
atanh = arctanh = unary("atanh", "atanh", inexact, "The inverse hyperbolic tangent.")
atan2 = arctan2 = binary("atan2", "atan2", inexact, "The angle of the point (x2, x1).")
hypot = binary("hypot", "hypot", inexact, "The length of the vector (x1, x2).")
logaddexp = binary("logaddexp", "logaddexp", inexact, "log(e ** x1 + e ** x2).")
logaddexp2 = binary("logaddexp2", "logaddexp2", inexact, "log2(2 ** x1 + 2 ** x2).")


def sinc(x: Any, /) -> Array:
    """sin(pi x) / (pi x), and 1 at zero."""
    array = asarray(x)
    dtype = common_dtype(array.dtype, float)
    turn = widened(cast(array, dtype)) * pi
    # The divisor is never zero, so the derivative at zero is not NaN.
    is_zero = turn == 0
    turn = elementwise.where(is_zero, 1, turn)
    return cast(elementwise.where(is_zero, 1, sin(turn) / turn), dtype)


def angle(z: Any, /, deg: bool = False) -> Array:
    """The argument of a complex number, in radians or degrees."""
    z = asarray(z)
    radians = atan2(elementwise.imag(z) if z.dtype in COMPLEX else 0, elementwise.real(z))
    return elementwise.rad2deg(radians) if deg else radians
